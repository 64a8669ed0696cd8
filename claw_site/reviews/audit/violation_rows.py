"""Violations joined with their verdicts and decisions, for the queue page and its exports."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from claw_site.reviews.audit.queue import ANY_ACTIVE_STATE, ViolationQueue, build_violation_url
from claw_site.reviews.audit.violation_cache import DISMISSED_STATE, OPEN_STATE, CachedViolation
from claw_site.reviews.models import Review
from runs.models import Override, Trial, Verdict

VIOLATION_CSV_COLUMNS = (
    "model",
    "run",
    "task",
    "trial",
    "rule",
    "tool",
    "finding",
    "state",
    "auditor",
    "note",
    "date",
    "url",
)
QUERY_BATCH_SIZE = 500
# The fields that the queue page and the exports read. Reading any other field costs one query per row.
_VERDICT_FIELDS = (
    "item",
    "title",
    "tool",
    "reason",
    "cites",
    "grading__trial__slot",
    "grading__trial__score",
    "grading__trial__task__key",
    "grading__trial__run__model",
    "grading__trial__run__display_name",
    "grading__trial__run__scripted",
    "grading__trial__run__published",
)


@dataclass(frozen=True)
class ViolationRow:
    """A violation with its `decision`: the override if it is dismissed, and otherwise its latest review."""

    verdict: Verdict
    state: str
    decision: Review | Override | None = None

    @property
    def trial(self) -> Trial:
        return self.verdict.grading.trial

    @property
    def url(self) -> str:
        return build_violation_url(self.verdict.grading.trial_id, self.verdict)

    @property
    def note(self) -> str:
        """The override's reason or the review's note, or "" if there is no decision."""
        if isinstance(self.decision, Override):
            return self.decision.reason
        return self.decision.note if self.decision else ""


def load_violation_rows(violations: Iterable[CachedViolation]) -> list[ViolationRow]:
    """Load a row for each of `violations`, in order, omitting those whose verdict has been deleted."""
    state_by_verdict_id = {violation.verdict_id: violation.state for violation in violations}
    verdicts = (
        Verdict.objects.filter(pk__in=list(state_by_verdict_id))
        .select_related("grading__trial__task", "grading__trial__run")
        .only(*_VERDICT_FIELDS)
    )
    verdict_by_id = {verdict.pk: verdict for verdict in verdicts}
    trial_ids = {verdict.grading.trial_id for verdict in verdict_by_id.values()}
    reviews = Review.objects.filter(trial__in=trial_ids)
    latest_reviews = {(review.trial_id, review.item): review for review in reviews}
    dismissals = Override.objects.filter(verdict__in=list(verdict_by_id), reversal=None)
    dismissal_by_verdict_id = {dismissal.verdict_id: dismissal for dismissal in dismissals}

    rows = []
    for verdict_id, state in state_by_verdict_id.items():
        verdict = verdict_by_id.get(verdict_id)
        if verdict is None:
            continue
        decision: Review | Override | None
        if state == DISMISSED_STATE:
            decision = dismissal_by_verdict_id.get(verdict_id)
        else:
            decision = latest_reviews.get((verdict.grading.trial_id, verdict.item))
        rows.append(ViolationRow(verdict, state, decision))
    return rows


def iter_violation_rows(queue: ViolationQueue, *, decided_only: bool = False) -> Iterator[ViolationRow]:
    """Yield the rows in `queue.state` or, if no state is selected, the active and then the dismissed rows.

    With `decided_only`, open violations are omitted.
    """
    states = [queue.state] if queue.state else [ANY_ACTIVE_STATE, DISMISSED_STATE]
    for state in states:
        violations = queue.get_violations_in_state(state)
        if decided_only:
            violations = [violation for violation in violations if violation.state != OPEN_STATE]
        violations = sorted(violations)
        for start in range(0, len(violations), QUERY_BATCH_SIZE):
            yield from load_violation_rows(violations[start : start + QUERY_BATCH_SIZE])


def iter_violation_csv_rows(rows: Iterable[ViolationRow], site_url: str) -> Iterator[list[Any]]:
    """Yield the values of VIOLATION_CSV_COLUMNS for each of `rows`. `site_url` makes the URLs absolute."""
    for row in rows:
        trial = row.trial
        auditor = row.decision.author if row.decision else None
        decided_at = row.decision.created_at.isoformat(timespec="seconds") if row.decision else None
        yield [
            trial.run.name,
            trial.run_id,
            trial.task.key,
            trial.slot,
            row.verdict.title,
            row.verdict.tool,
            row.verdict.reason,
            row.state,
            auditor,
            row.note,
            decided_at,
            site_url + row.url,
        ]
