"""The background job that executes and grades trials. It implements `runs.jobs.protocol.Job`.

One call of the job serves all runs concurrently, in one event loop.
"""

import asyncio
import logging

from asgiref.sync import sync_to_async
from django.db import DatabaseError, connections
from django.db.models import Exists, OuterRef

from runs.errors import describe_unexpected_error
from runs.jobs.storage_retry import run_with_storage_retry
from runs.jobs.workers import get_api_key_names, get_missing_api_key_names
from runs.lifecycle import run_states, trial_states
from runs.models import Run, Trial
from runs.models.run import ACTIVE_RUN_STATES

logger = logging.getLogger(__name__)
POLL_INTERVAL_SECONDS = 0.25


def has_pending_work() -> bool:
    """Requeue expired trials and finalize idle runs, then return whether this process can execute a run."""
    trial_states.requeue_expired_trials()
    run_states.finalize_idle_runs()
    return bool(_get_executable_runs())


def process_pending_work(lease_owner: str) -> None:
    """Execute and grade trials until none is left that this process can claim."""
    asyncio.run(_execute_pending_runs(lease_owner))


def release_leased_work(lease_owner: str) -> None:
    """Requeue the trials of `lease_owner`."""
    trial_states.release_trials(Trial.objects.filter(lease_owner=lease_owner), "The worker was stopped.")


def _get_executable_runs() -> list[Run]:
    """Return the active runs that have claimable trials, and whose API keys this process has."""
    claimable_trials = trial_states.get_claimable_trials().filter(run=OuterRef("pk"))
    runs = Run.objects.filter(Exists(claimable_trials), state__in=ACTIVE_RUN_STATES)
    return [
        run
        for run in runs.select_related("suite_version")
        if not get_missing_api_key_names(run, get_api_key_names())
    ]


async def _execute_pending_runs(lease_owner: str) -> None:
    # Imported here so that the supervisor and the web server do not load the harness.
    from runs.execution.run_executor import execute_run

    run_by_future: dict[asyncio.Task[None], Run] = {}
    try:
        while True:
            for run in await run_with_storage_retry(_get_executable_runs):
                if run not in run_by_future.values():
                    run_by_future[asyncio.create_task(execute_run(run, lease_owner))] = run
            if not run_by_future:
                return
            done_futures, _ = await asyncio.wait(run_by_future, timeout=POLL_INTERVAL_SECONDS)
            for future in done_futures:
                run = run_by_future.pop(future)
                if error := future.exception():
                    await _handle_run_error(run, error)
    finally:
        await sync_to_async(connections.close_all)()


async def _handle_run_error(run: Run, error: BaseException) -> None:
    """Log `error` and pause `run`. After a database error the run stays active, so it is retried."""
    logger.error("run=%s unexpected error", run.pk, exc_info=error)
    if not isinstance(error, DatabaseError):
        await run_with_storage_retry(run_states.pause_run, run, describe_unexpected_error(error))
