"""In-process mock services that provide an agent's tools."""
