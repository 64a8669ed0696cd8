"""Rendering of evidence and verdicts as HTML."""
