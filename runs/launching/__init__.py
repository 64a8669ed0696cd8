"""Validation of launch options, run creation, and cancel, resume and retry."""
