"""A suite's self-test: runs scripts through the real harness, and verifies that each rubric grades them correctly."""
