"""Real parts for tests to use. Only the model endpoint is fake."""
