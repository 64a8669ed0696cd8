"""Clawboard's own bundle format."""
