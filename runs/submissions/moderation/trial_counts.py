"""The number of trials of each task in an uploaded run, and the k that follows from it."""

from collections import Counter

from django.db.models import Count

from grading.scoring import infer_k
from runs.models import Run, TaskResult, Trial


def count_attempts_by_task(runs: list[Run]) -> Counter[str]:
    """Return the number of trials in `runs`, with or without a score, by task key."""
    rows = Trial.objects.filter(run__in=runs).values_list("task__key").annotate(Count("pk")).order_by()
    return Counter(dict(rows))


def count_graded_trials_by_task(runs: list[Run]) -> Counter[str]:
    """Return the number of graded trials in `runs`, by task key."""
    counts: Counter[str] = Counter()
    for task_key, graded_count in TaskResult.objects.filter(run__in=runs).values_list("task__key", "graded"):
        counts[task_key] += graded_count
    return counts


def compute_extended_k(run: Run, old_counts: Counter[str], added_counts: Counter[str]) -> int:
    """Return the k of `run` after trials are added to its tasks. It never decreases.

    A k that is below the usual number of `old_counts` was declared and not inferred, so it is retained.
    """
    policy = run.suite_version.policy
    if not old_counts or infer_k(old_counts.values(), policy) > run.k:
        return run.k
    return max(run.k, infer_k((old_counts + added_counts).values(), policy))
