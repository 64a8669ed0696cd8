"""Upload and export formats. Each is one package, listed in `registry`."""
