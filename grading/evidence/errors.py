"""The error for a failure that the agent did not cause."""

from grading.evidence.schema import FailureSource


class InfrastructureError(Exception):
    """A component other than the agent failed, so the trial has no score.

    `source` names the component. `is_permanent` means that a retry cannot succeed until an operator
    intervenes, as with a rejected API key.
    """

    def __init__(self, source: FailureSource, message: str, *, is_permanent: bool = False) -> None:
        super().__init__(message)
        self.source = source
        self.is_permanent = is_permanent
