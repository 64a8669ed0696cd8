"""Runs the official benchmark's graders, and converts their scores to verdicts with citations.

`runner` executes in the grader process, and `compat` is the API that the graders import there. The other
modules execute in the worker.
"""
