"""The progress of a run, and the reason why no worker can execute it."""

from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Count
from django.utils import timezone

from runs.jobs.workers import get_active_workers, get_missing_api_key_names
from runs.models import Run, TrialState


@dataclass(frozen=True)
class RunProgress:
    """The numbers of a run's counted trials, in total and by state."""

    total_count: int
    graded_count: int
    unscored_count: int
    running_count: int
    estimated_time_remaining: timedelta | None

    @property
    def finished_count(self) -> int:
        return self.graded_count + self.unscored_count


def compute_run_progress(run: Run) -> RunProgress:
    counted_trials = run.trials.filter(counted=True)
    counts_by_state = dict(counted_trials.values_list("state").annotate(Count("pk")).order_by())
    total_count = sum(counts_by_state.values())
    graded_count = counts_by_state.get(TrialState.GRADED, 0)
    unscored_count = counts_by_state.get(TrialState.UNSCORED, 0)
    return RunProgress(
        total_count=total_count,
        graded_count=graded_count,
        unscored_count=unscored_count,
        running_count=counts_by_state.get(TrialState.RUNNING, 0),
        estimated_time_remaining=_estimate_time_remaining(run, total_count - graded_count - unscored_count),
    )


def _estimate_time_remaining(run: Run, remaining_count: int) -> timedelta | None:
    """Extrapolate from the trials finished since `run.started_at`. Return None if inactive or there are none."""
    if not (run.is_active and run.started_at):
        return None
    finished_count = run.trials.filter(finished_at__gte=run.started_at).count()
    if not finished_count:
        return None
    return (timezone.now() - run.started_at) / finished_count * remaining_count


def get_blocked_reason(run: Run) -> str:
    """Return why no active worker can execute `run`, or "" if one can."""
    missing_keys_by_worker = [
        get_missing_api_key_names(run, worker.key_variables) for worker in get_active_workers()
    ]
    if not missing_keys_by_worker:
        return "No worker is running. Start one with `clawboard start` or `clawboard worker`."
    missing_keys = min(missing_keys_by_worker, key=len)
    return f"No worker has {' and '.join(missing_keys)} in its environment." if missing_keys else ""
