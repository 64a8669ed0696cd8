"""Setup and execution of one trial. This package has no access to rubrics."""
