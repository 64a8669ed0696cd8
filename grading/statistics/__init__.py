"""Confidence intervals and inter-rater agreement."""
