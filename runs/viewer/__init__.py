"""The trial page: verdicts beside the evidence that they cite."""
