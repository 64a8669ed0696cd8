"""The agent loop, its image context and the simulated user."""
