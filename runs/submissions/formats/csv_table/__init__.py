"""CSV tables of trials, task results or totals."""
