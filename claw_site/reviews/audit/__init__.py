"""The audit queue of safety violations, auditors' decisions, and search in a run's evidence."""
