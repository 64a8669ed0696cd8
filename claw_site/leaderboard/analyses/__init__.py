"""The paper's analyses, computed from stored results."""
