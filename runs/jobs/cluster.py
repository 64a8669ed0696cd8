"""A supervised django-q2 cluster that runs the background jobs."""

import logging
import uuid
from datetime import timedelta
from typing import Self

import psutil
from django.utils import timezone
from django_q.brokers import get_broker
from django_q.cluster import Sentinel
from django_q.conf import Conf
from django_q.models import OrmQ
from django_q.tasks import async_task

from runs.harness.sandbox import backend_selection
from runs.jobs.process_group import FORK_CONTEXT, ProcessGroup
from runs.jobs.protocol import load_jobs
from runs.jobs.storage_retry import suppress_storage_errors
from runs.jobs.workers import get_api_key_names
from runs.models import Worker

logger = logging.getLogger(__name__)
WORKER_HEARTBEAT_INTERVAL = timedelta(seconds=2)
STARTUP_TIMEOUT_SECONDS = 30


class WorkerCluster:
    """A context manager that starts and stops a cluster. Call `run_supervision_cycle` in a loop inside it.

    If any process of the cluster dies, all are replaced. django-q2 replaces single workers itself, but a
    worker that is killed while it reads the queue never releases the queue's lock.
    """

    def __enter__(self) -> Self:
        self.start_workers()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress_storage_errors():
            self.stop_workers()

    def start_workers(self) -> None:
        """Start the processes under a new `name`, which identifies the cluster's queue and its leases."""
        self.name = f"cluster-{uuid.uuid4().hex[:12]}"
        self._last_heartbeat_at = timezone.now() - WORKER_HEARTBEAT_INTERVAL
        start_event = FORK_CONTEXT.Event()

        def run_sentinel() -> None:
            Conf.CLUSTER_NAME = self.name
            stop_event = FORK_CONTEXT.Event()
            Sentinel(stop_event, start_event, uuid.uuid4(), get_broker(self.name))

        self._process_group = ProcessGroup(run_sentinel)
        start_event.wait(STARTUP_TIMEOUT_SECONDS)
        self._child_processes = psutil.Process(self._process_group.pid).children()
        if removed_count := backend_selection.remove_orphaned_containers():
            logger.warning("Removed %d orphaned containers of dead workers.", removed_count)

    def stop_workers(self) -> None:
        """Kill the processes, release their leases, and delete the cluster's queue and heartbeat."""
        self._process_group.kill_processes()
        for job in load_jobs().values():
            job.release_leased_work(self.name)
        OrmQ.objects.filter(key=self.name).delete()
        Worker.objects.filter(name=self.name).delete()

    def run_supervision_cycle(self) -> None:
        """Restart the cluster if a process has died, record a heartbeat, and enqueue the jobs that have work."""
        if not self._are_processes_running():
            logger.warning("A process of %s died. Starting a new cluster.", self.name)
            self.stop_workers()
            self.start_workers()
        self._record_heartbeat_if_due()
        self._enqueue_pending_jobs()

    def _are_processes_running(self) -> bool:
        return self._process_group.is_alive and all(map(_is_process_running, self._child_processes))

    def _record_heartbeat_if_due(self) -> None:
        now = timezone.now()
        if now - self._last_heartbeat_at >= WORKER_HEARTBEAT_INTERVAL:
            self._last_heartbeat_at = now
            Worker.objects.update_or_create(
                name=self.name, defaults={"seen_at": now, "key_variables": get_api_key_names()}
            )

    def _enqueue_pending_jobs(self) -> None:
        # An entry stays in the queue until its job returns, so a running job is not enqueued again.
        queued_function_paths = {entry.func() for entry in OrmQ.objects.filter(key=self.name)}
        for module_path, job in load_jobs().items():
            function_path = f"{module_path}.process_pending_work"
            if job.has_pending_work() and function_path not in queued_function_paths:
                async_task(function_path, self.name, broker=get_broker(self.name))


def _is_process_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
