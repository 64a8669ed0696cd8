"""The task format of the official Claw-Eval benchmark."""
