"""The integrity check behind `clawboard verify`."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec
import zstandard
from django.db import transaction
from django.db.models import F, Model, Q

from claw_site.reviews.models import StudyVerdict
from grading.evidence.schema import Evidence
from runs.models import Run, Trial, Verdict
from runs.results import task_results
from tasks_app import blobs
from tasks_app.models import RubricVersion, TaskVersion

SCORE_FIELDS = ("score", "completion", "safety", "robustness")
BLOB_REFERENCE_COLUMNS = (
    (Trial, "evidence_digest"),
    (Verdict, "exchange_digest"),
    (StudyVerdict, "exchange_digest"),
    (TaskVersion, "digest"),
    (RubricVersion, "digest"),
)


@dataclass
class IntegrityReport:
    file_count: int = 0
    error_messages: list[str] = field(default_factory=list)
    repair_messages: list[str] = field(default_factory=list)


def verify_and_repair_data() -> IntegrityReport:
    """Report corrupt and missing blobs, and rebuild derived rows that differ from their sources."""
    # References are read before the blobs are listed, because a running site stores a blob before its row.
    references = list(_iter_blob_references())
    stored_digests = set(blobs.iter_stored_digests())
    valid_digests = set(filter(_is_blob_valid, stored_digests))

    report = IntegrityReport(file_count=len(stored_digests))
    for digest in stored_digests - valid_digests:
        report.error_messages.append(f"{blobs.get_blob_path(digest)} does not match its hash.")
    for model, pk, digest in references:
        required_digests = [digest]
        if model is Trial and digest in valid_digests:
            required_digests.extend(_iter_media_digests(digest))
        report.error_messages.extend(
            f"{model.__name__} {pk} needs {blobs.get_blob_path(required)}, which is corrupt or missing."
            for required in required_digests
            if required not in valid_digests
        )
    for run in Run.objects.select_related("suite_version"):
        if row_count := _repair_derived_rows(run):
            report.repair_messages.append(f"Run {run.pk}: rebuilt {row_count} derived rows that were wrong.")
    return report


def _iter_blob_references() -> Iterator[tuple[type[Model], int, str]]:
    """Yield the model, primary key and digest of each row that refers to a blob."""
    for model, column in BLOB_REFERENCE_COLUMNS:
        for pk, digest in model._default_manager.exclude(**{column: ""}).values_list("pk", column):
            yield model, pk, digest


def _is_blob_valid(digest: str) -> bool:
    try:
        return blobs.compute_digest(blobs.get(digest)) == digest
    except zstandard.ZstdError:
        return False


def _iter_media_digests(evidence_digest: str) -> Iterator[str]:
    evidence = msgspec.json.decode(blobs.get(evidence_digest), type=Evidence)
    yield from (media.digest for step in evidence.steps for media in step.media)
    yield from (artifact.media.digest for artifact in evidence.artifacts if artifact.media)


@transaction.atomic
def _repair_derived_rows(run: Run) -> int:
    """Lock `run`, repair its trials' score columns and its task results, and return how many were wrong."""
    Run.objects.filter(pk=run.pk).lock_rows()
    return _repair_trial_scores(run) + _repair_task_results(run)


def _repair_trial_scores(run: Run) -> int:
    """Copy the scores of each trial's current grading to the trial, and return how many differed."""
    matches_grading = Q()
    for name in SCORE_FIELDS:
        is_equal = Q((name, F(f"grading__{name}")))
        are_both_null = Q((name, None), (f"grading__{name}", None))
        matches_grading &= is_equal | are_both_null
    consistent_trials = run.trials.filter(matches_grading)
    stale_trials = list(run.trials.exclude(pk__in=consistent_trials).select_related("grading"))
    for trial in stale_trials:
        scores = {name: getattr(trial.grading, name, None) for name in SCORE_FIELDS}
        Trial.objects.filter(pk=trial.pk).update(**scores)
    return len(stale_trials)


def _repair_task_results(run: Run) -> int:
    """Recompute the task results of `run` if any differs from its trials, and return how many differed."""
    stored_values = {result.task_id: task_results.get_derived_values(result) for result in run.results.all()}
    stale_count = 0
    for expected in task_results.compute_task_results(run):
        if stored_values.get(expected.task_id) != task_results.get_derived_values(expected):
            stale_count += 1
    if stale_count:
        task_results.refresh_task_results(run)
    return stale_count
