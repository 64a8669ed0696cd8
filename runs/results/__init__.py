"""Data derived from trials: evidence columns, task results, summaries and progress."""
