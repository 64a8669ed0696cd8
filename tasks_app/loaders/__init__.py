"""Loaders that read a suite directory into task specs and rubrics."""
