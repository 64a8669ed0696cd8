"""Sandboxes for the agent's commands: Docker or bubblewrap, with the same guest program in either."""
