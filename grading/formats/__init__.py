"""Conversion between external trace formats and Evidence."""
