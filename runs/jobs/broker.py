"""A django-q2 database broker that tolerates a database restart."""

from typing import Any

from django_q.brokers.orm import ORM

from runs.jobs.storage_retry import suppress_storage_errors


class RetryingBroker(ORM):  # type: ignore[misc]
    """Suppresses storage errors, each of which would end a process of the cluster and interrupt its trials."""

    def dequeue(self) -> Any:
        """Return the next tasks, or None after a storage error."""
        with suppress_storage_errors():
            return super().dequeue()

    def acknowledge(self, task_id: int) -> Any:
        """Remove the task from the queue, retrying until storage is available."""
        while True:
            with suppress_storage_errors():
                return super().acknowledge(task_id)
