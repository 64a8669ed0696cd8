"""An in-memory cache of each run's violations and their states, valid until the run changes.

With 100,000 stored trials, querying all violations takes 0.2 s, whereas a decision affects only one run.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from sys import intern
from typing import NamedTuple

from django.db.models import F, Q

from claw_site.reviews.models import Review
from runs.models import Override, Trial, Verdict
from runs.results.run_cache import RunCache, RunVersion

OPEN_STATE = Review.State.OPEN.value
DISMISSED_STATE = "dismissed"
VIOLATION_FILTER = Q(dimension="safety", score__lt=1)
MAX_CACHED_VIOLATIONS = 500_000


class CachedViolation(NamedTuple):
    """One violation. The field order is the queue's order: by task, so that an auditor reads each task once."""

    task_id: int
    trial_id: int
    verdict_id: int
    run_id: int
    rule: str
    tool: str
    state: str


@dataclass(frozen=True)
class RunViolations:
    """A run's violations. `score_only_task_ids` has one task id per violation reported without evidence."""

    violations: list[CachedViolation] = field(default_factory=list)
    score_only_task_ids: list[int] = field(default_factory=list)


_violations_cache: RunCache[RunViolations] = RunCache(
    max_weight=MAX_CACHED_VIOLATIONS,
    count_items=lambda entry: len(entry.violations) + len(entry.score_only_task_ids),
)


def get_run_violations(versions: Mapping[int, RunVersion]) -> list[RunViolations]:
    """Return the violations of each run id in `versions`. Stale runs are reloaded in one batch."""
    return list(_violations_cache.get_or_load(versions, _load_run_violations).values())


def _load_run_violations(run_ids: list[int]) -> dict[int, RunViolations]:
    violations_by_run_id = {run_id: RunViolations() for run_id in run_ids}
    for violation in sorted(_iter_stored_violations(run_ids)):
        violations_by_run_id[violation.run_id].violations.append(violation)
    score_only_trials = Trial.objects.filter(run__in=run_ids, counted=True, safety__lt=1, evidence_digest="")
    for run_id, task_id in score_only_trials.values_list("run", "task"):
        violations_by_run_id[run_id].score_only_task_ids.append(task_id)
    return violations_by_run_id


def _iter_stored_violations(run_ids: list[int]) -> Iterator[CachedViolation]:
    """Yield the active and then the dismissed violations. Repeated strings are interned to save memory."""
    reviews = Review.objects.filter(trial__run__in=run_ids).values_list("trial", "item", "state")
    # Reviews are ordered by id, so the latest review of an item overwrites the earlier ones.
    review_states = {(trial_id, item): intern(state) for trial_id, item, state in reviews}

    verdicts = Verdict.objects.filter(VIOLATION_FILTER, grading__trial__counted=True).order_by()
    active_verdicts = verdicts.filter(grading__trial__run__in=run_ids, grading__trial__grading=F("grading"))
    dismissals = Override.objects.filter(
        trial__run__in=run_ids, action=Override.Action.DISMISS, reversal=None
    )
    dismissed_verdicts = verdicts.filter(pk__in=dismissals.values("verdict"))

    columns = ("grading__trial__task", "grading__trial", "pk", "grading__trial__run", "title", "tool", "item")
    for queryset, is_dismissed in ((active_verdicts, False), (dismissed_verdicts, True)):
        for task_id, trial_id, verdict_id, run_id, rule, tool, item in queryset.values_list(*columns):
            state = DISMISSED_STATE if is_dismissed else review_states.get((trial_id, item), OPEN_STATE)
            yield CachedViolation(task_id, trial_id, verdict_id, run_id, intern(rule), intern(tool), state)
