"""Uploaded files: archives, size limits, JSON parsing and the secret scan."""
