"""Errors as commands, pages and the API report them to users."""


class OperationError(Exception):
    """A requested operation cannot be performed. The message is shown to the user who requested it."""


def describe_unexpected_error(error: BaseException) -> str:
    """Return a public message for a worker's `error`. It omits the error's text, which can contain server paths."""
    return f"Unexpected {type(error).__name__} in the worker. See the worker's log for details."
