"""The trace format of the official Claw-Eval harness."""
