"""Versioned tasks and suites."""
