"""The transitions of `Run.state`.

A launched run is created in CHECKING_ENDPOINTS, and an imported one in FINISHED. "Active" below means
CHECKING_ENDPOINTS or RUNNING.

    Function                 From                         To
    start_run                CHECKING_ENDPOINTS           RUNNING
    pause_run                active                       PAUSED
    cancel_run               active, PAUSED               CANCELLED; FINISHED if no trial is pending
    resume_run               PAUSED, CANCELLED, FINISHED  CHECKING_ENDPOINTS
    start_run_regrade        any                          RUNNING or CHECKING_ENDPOINTS
    reopen_run_for_grading   CANCELLED, FINISHED          RUNNING
    finalize_idle_runs       active                       FINISHED; CANCELLED if trials are suspended
"""

from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from runs.lifecycle import regrade_states
from runs.models import RegradeCheckpoint, Run, RunState, Trial, TrialState, UnrankedReason
from runs.models.run import ACTIVE_RUN_STATES
from runs.models.trial import PENDING_TRIAL_STATES


def start_run(run: Run) -> None:
    """Let workers claim the trials of `run`, whose endpoints have passed their check."""
    Run.objects.filter(pk=run.pk, state=RunState.CHECKING_ENDPOINTS).update_with_revision(
        state=RunState.RUNNING, started_at=timezone.now()
    )


def pause_run(run: Run, reason: str) -> None:
    """Stop workers from claiming the trials of `run`, if it is active. `reason` is shown on its page."""
    Run.objects.filter(pk=run.pk, state__in=ACTIVE_RUN_STATES).update_with_revision(
        state=RunState.PAUSED, cause=reason
    )


def cancel_run(run: Run, reason: str = "") -> None:
    """Cancel `run`, or finish it if none of its trials is pending. The caller must have locked its row."""
    has_pending_trials = run.trials.filter(state__in=PENDING_TRIAL_STATES).exists()
    state = RunState.CANCELLED if has_pending_trials else RunState.FINISHED
    Run.objects.filter(pk=run.pk).update_with_revision(state=state, cause=reason)


def resume_run(run: Run, spending_cap: float | None) -> None:
    """Activate `run` under `spending_cap`. An active run keeps its state. The caller must have locked its row."""
    Run.objects.filter(pk=run.pk).update_with_revision(
        state=run.state if run.is_active else RunState.CHECKING_ENDPOINTS,
        cause="",
        spending_cap=spending_cap,
        started_at=timezone.now(),
        finished_at=None,
    )


def start_run_regrade(run: Run, *, needs_endpoint_check: bool, changes: dict[str, Any]) -> None:
    """Activate `run` for a regrade. `changes` are the columns that record its new suite version and judges."""
    state = RunState.CHECKING_ENDPOINTS if needs_endpoint_check else RunState.RUNNING
    Run.objects.filter(pk=run.pk).update_with_revision(state=state, cause="", **changes)


def reopen_run_for_grading(run: Run) -> None:
    """Activate `run`, if it has ended, so that a worker grades a trial that was queued again."""
    Run.objects.filter(pk=run.pk, state__in=[RunState.FINISHED, RunState.CANCELLED]).update_with_revision(
        state=RunState.RUNNING, cause=""
    )


def finalize_idle_runs() -> None:
    """End every active run that has no trial left for a worker to process, and commit its regrade."""
    pending_trials = Trial.objects.filter(run=OuterRef("pk"), state__in=PENDING_TRIAL_STATES)
    idle_runs = Run.objects.filter(
        ~Exists(pending_trials.filter(is_suspended=False)), state__in=ACTIVE_RUN_STATES
    )
    # A run that becomes idle later is left to the next call, so that none ends without its commit.
    idle_run_ids = list(idle_runs.values_list("pk", flat=True))
    if not idle_run_ids:
        return
    idle_runs = idle_runs.filter(pk__in=idle_run_ids)
    fully_regraded_runs = idle_runs.filter(
        ~Exists(pending_trials.filter(state=TrialState.AWAITING_GRADING)),
        unranked_reason=UnrankedReason.PARTLY_REGRADED,
    )
    with transaction.atomic():
        for run in idle_runs.filter(
            Exists(RegradeCheckpoint.objects.filter(run=OuterRef("pk")))
        ).select_for_update():
            # Another process may have committed it while this one waited for the lock.
            if run.is_being_regraded():
                regrade_states.commit_regrade(run)
        fully_regraded_runs.update_with_revision(unranked_reason="")
        # Every pending trial of an idle run is suspended, so that run returns to CANCELLED.
        idle_runs.filter(Exists(pending_trials)).update_with_revision(state=RunState.CANCELLED)
        idle_runs.update_with_revision(
            state=RunState.FINISHED, finished_at=Coalesce("finished_at", Value(timezone.now()))
        )
