"""Conversion of a trial's evidence to verdicts and scores. This package does not depend on Django."""
