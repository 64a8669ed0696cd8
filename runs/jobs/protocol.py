"""The interface between the worker cluster and the background jobs in `settings.JOB_MODULES`."""

from importlib import import_module
from typing import Protocol

from django.conf import settings


class Job(Protocol):
    """The functions that a job's module defines.

    Work is recorded in the rows that it concerns, not in django-q2's queue. `lease_owner` is the name under
    which the calling cluster leases those rows.
    """

    def has_pending_work(self) -> bool:
        """Return whether there is work that this host can do. The supervisor calls this in every cycle."""

    def process_pending_work(self, lease_owner: str) -> None:
        """Do all pending work in a worker process. This must be safe to deliver twice."""

    def release_leased_work(self, lease_owner: str) -> None:
        """Make the work of `lease_owner`, whose processes have ended, available to other workers at once."""


def load_jobs() -> dict[str, Job]:
    """Import the jobs in `settings.JOB_MODULES`, and return them by module path."""
    return {module_path: import_module(module_path) for module_path in settings.JOB_MODULES}
