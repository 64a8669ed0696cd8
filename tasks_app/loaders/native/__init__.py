"""Clawboard's own task file format."""
