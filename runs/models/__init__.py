"""The database models of runs, trials and gradings."""

from runs.models.endpoint import NamedEndpoint
from runs.models.grading import Grading, Override, Verdict
from runs.models.lease import LeasedModel
from runs.models.publication import AlarmAcceptance, PublicationRequest
from runs.models.regrade import RegradeCheckpoint
from runs.models.result import ReportedTotal, TaskResult
from runs.models.run import Provenance, Run, RunLogEntry, RunState, UnrankedReason
from runs.models.trial import LiveStep, Trial, TrialState
from runs.models.worker import Worker

__all__ = [
    "AlarmAcceptance",
    "Grading",
    "LeasedModel",
    "LiveStep",
    "NamedEndpoint",
    "Override",
    "Provenance",
    "PublicationRequest",
    "RegradeCheckpoint",
    "ReportedTotal",
    "Run",
    "RunLogEntry",
    "RunState",
    "TaskResult",
    "Trial",
    "TrialState",
    "UnrankedReason",
    "Verdict",
    "Worker",
]
