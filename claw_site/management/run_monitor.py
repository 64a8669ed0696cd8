"""Waiting for runs in a command, which starts its own workers if no active worker can process them."""

import time
from contextlib import ExitStack

from django.core.management.base import CommandError
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from claw_site.management import base
from claw_site.management.run_output import print_runs, validate_runs_scored
from runs.jobs.cluster import WorkerCluster
from runs.jobs.process_group import SUPERVISION_INTERVAL_SECONDS, raise_interrupt_on_signals
from runs.jobs.storage_retry import suppress_storage_errors
from runs.jobs.workers import describe_missing_api_keys, get_api_key_names, get_missing_api_key_names
from runs.lifecycle import run_states
from runs.models import Run
from runs.models.run import ACTIVE_RUN_STATES
from runs.results.run_progress import compute_run_progress, get_blocked_reason
from runs.submissions.moderation.publication_requests import publish_checked_runs


def wait_and_print_runs(command: base.ClawboardCommand, runs: list[Run], *, as_json: bool) -> None:
    """Wait for `runs` and print them. Then raise CommandError unless all finished with every trial scored."""
    wait_for_runs(runs)
    # Publishing a continuation run merges it into another run.
    runs = [Run.objects.filter_merge_target(run.pk).first() or run for run in runs]
    print_runs(command, [base.get_run(run.pk) for run in runs], as_json=as_json)
    validate_runs_scored(runs)


def wait_for_runs(runs: list[Run]) -> None:
    """Block until none of `runs` is active, and then perform the publications that waited for them.

    Ctrl-C pauses the runs, so that a worker that starts later does not continue to spend money on them.
    """
    try:
        with raise_interrupt_on_signals(), ExitStack() as stack:
            _monitor_runs(runs, stack)
    except KeyboardInterrupt:
        for run in runs:
            run_states.pause_run(run, "The command was interrupted.")
        raise CommandError(f"Interrupted. To continue, run `clawboard resume {runs[0].pk}`.") from None
    publish_checked_runs()


def _monitor_runs(runs: list[Run], stack: ExitStack) -> None:
    """Poll `runs` until none is active. The progress display and any worker cluster are added to `stack`."""
    progress_display = _build_progress_display()
    bar_ids = {run.pk: progress_display.add_task(f"Run {run.pk}") for run in runs}
    is_terminal = progress_display.console.is_terminal
    if is_terminal:
        stack.enter_context(progress_display)
    run_ids = [run.pk for run in runs]
    cluster = None
    while True:
        with suppress_storage_errors():
            active_runs = list(Run.objects.filter(pk__in=run_ids, state__in=ACTIVE_RUN_STATES))
            if is_terminal:
                for run in runs:
                    _update_progress_bar(progress_display, bar_ids[run.pk], run)
            if not active_runs:
                return
            for run in filter(get_blocked_reason, active_runs):
                if missing_names := get_missing_api_key_names(run, get_api_key_names()):
                    run_states.pause_run(run, describe_missing_api_keys(missing_names))
                elif cluster is None:
                    cluster = stack.enter_context(WorkerCluster())
            if cluster:
                cluster.run_supervision_cycle()
        time.sleep(SUPERVISION_INTERVAL_SECONDS)


def _build_progress_display() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        # Automatic refresh uses a thread, which is unsafe because the cluster is forked from this process.
        auto_refresh=False,
    )


def _update_progress_bar(progress_display: Progress, bar_id: TaskID, run: Run) -> None:
    run_progress = compute_run_progress(run)
    progress_display.update(
        bar_id, total=run_progress.total_count, completed=run_progress.finished_count, refresh=True
    )
