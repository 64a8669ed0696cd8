"""Runs, trials, their evidence and gradings, and the jobs that produce them."""
