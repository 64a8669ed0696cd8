"""Grading, regrading and overrides. Writes Grading and Verdict rows."""
