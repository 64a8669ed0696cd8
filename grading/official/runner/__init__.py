"""The code of the grader process. It has few imports, so that the process starts quickly."""
