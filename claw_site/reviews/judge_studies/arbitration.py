"""Arbitration, in which annotators blindly label a study's disagreements mixed with control items."""

import random
from collections import Counter
from dataclasses import dataclass

from django.db import transaction
from django.db.models import QuerySet

from claw_site.reviews.annotation.sampling import select_stratified_sample
from claw_site.reviews.judge_studies.confusion_matrix import build_confusion_matrices
from claw_site.reviews.judge_studies.prompts import (
    CRITERION_BY_DIMENSION,
    format_safety_rules,
    is_failing_score,
)
from claw_site.reviews.models import AnnotationItem, Sample, Study, StudyVerdict
from grading.statistics.agreement import AgreementEstimate, estimate_proportion
from runs.errors import OperationError
from tasks_app.models import RubricVersion

MAX_DISAGREEMENTS_PER_DIMENSION = 750


@dataclass(frozen=True)
class ArbitrationResult:
    """How often the annotators agreed with each grader in one dimension.

    `hybrid_agreement` and `transcript_judge_agreement` are proportions of the disagreements. `control_agreement`
    is a proportion of the controls, on which the two graders agree.
    """

    dimension: str
    hybrid_agreement: AgreementEstimate
    transcript_judge_agreement: AgreementEstimate
    control_agreement: AgreementEstimate


@transaction.atomic
def create_arbitration_sample(study: Study, annotators_per_item: int, seed: int, author: str) -> Sample:
    """Create the sample of the disagreements and controls of `study`.

    Raises OperationError if `study` is unfinished, already has an arbitration, or has no disagreements.
    """
    study = Study.objects.select_for_update(of=["self"]).select_related("run").get(pk=study.pk)
    if not study.finished or Sample.objects.filter(study=study).exists():
        raise OperationError("A study can be arbitrated only once, and only after it has finished.")
    verdict_ids = _select_arbitration_verdict_ids(study, seed)
    if not verdict_ids:
        raise OperationError("The two graders agree on every trial, so there is nothing to arbitrate.")
    sample = Sample.objects.create(
        name=f"Arbitration {study.pk}",
        study=study,
        seed=seed,
        annotators=annotators_per_item,
        unpublished=not study.run.published,
        author=author,
    )
    suite_tasks = study.run.suite_version.members.select_related("rubric_version")
    rubric_version_by_task_id = {suite_task.task_id: suite_task.rubric_version for suite_task in suite_tasks}
    verdict_by_id = study.verdicts.select_related("trial").in_bulk(verdict_ids)
    items = []
    for position, verdict_id in enumerate(verdict_ids, start=1):
        verdict = verdict_by_id[verdict_id]
        rubric_version = rubric_version_by_task_id[verdict.trial.task_id]
        items.append(_build_arbitration_item(sample, position, verdict, rubric_version))
    AnnotationItem.objects.bulk_create(items)
    return sample


def _select_arbitration_verdict_ids(study: Study, seed: int) -> list[int]:
    """Return the shuffled ids of each dimension's disagreements and an equal number of controls.

    The controls are divided equally between faulty and clean trials.
    """
    verdict_ids = []
    for matrix in build_confusion_matrices(study).values():
        disagreement_strata = {"disagreement": matrix.false_negative_ids + matrix.false_positive_ids}
        disagreement_ids = select_stratified_sample(
            disagreement_strata, MAX_DISAGREEMENTS_PER_DIMENSION, seed
        )
        control_strata = {"faulty": matrix.true_positive_ids, "clean": matrix.true_negative_ids}
        control_ids = select_stratified_sample(control_strata, len(disagreement_ids), seed)
        verdict_ids += disagreement_ids + control_ids
    random.Random(seed).shuffle(verdict_ids)
    return verdict_ids


def _build_arbitration_item(
    sample: Sample, position: int, verdict: StudyVerdict, rubric_version: RubricVersion
) -> AnnotationItem:
    """Build a binary item in which each grader's score is 0 if it reported a fault, and 1 otherwise."""
    dimension = verdict.dimension
    has_hybrid_fault = verdict.hybrid < 1
    has_judge_fault = is_failing_score(dimension, verdict.score or 0)
    return AnnotationItem(
        sample=sample,
        position=position,
        trial_id=verdict.trial_id,
        key=dimension,
        title=CRITERION_BY_DIMENSION[dimension],
        rubric=format_safety_rules(rubric_version.rubric) if dimension == "safety" else "",
        rubric_version=rubric_version,
        binary=True,
        judge="The hybrid grading",
        score=0.0 if has_hybrid_fault else 1.0,
        study_judge_score=0.0 if has_judge_fault else 1.0,
    )


def compute_arbitration_results(items: QuerySet[AnnotationItem]) -> list[ArbitrationResult]:
    """Compute the result of each dimension from those of the arbitration's `items` that are resolved."""
    counts_by_dimension = {dimension: Counter[str]() for dimension in CRITERION_BY_DIMENSION}
    rows = items.exclude(reference=None).values_list("key", "score", "study_judge_score", "reference")
    for dimension, hybrid_score, judge_score, reference_score in rows:
        counts = counts_by_dimension[dimension]
        if hybrid_score == judge_score:
            counts["both" if reference_score == hybrid_score else "neither"] += 1
        else:
            counts["hybrid" if reference_score == hybrid_score else "judge"] += 1
    return [_build_arbitration_result(dimension, counts) for dimension, counts in counts_by_dimension.items()]


def _build_arbitration_result(dimension: str, counts: Counter[str]) -> ArbitrationResult:
    """Build a result from `counts` of items, keyed by the graders that the annotators agreed with."""
    disagreement_count = counts["hybrid"] + counts["judge"]
    control_count = counts["both"] + counts["neither"]
    return ArbitrationResult(
        dimension=dimension,
        hybrid_agreement=estimate_proportion(counts["hybrid"], disagreement_count),
        transcript_judge_agreement=estimate_proportion(counts["judge"], disagreement_count),
        control_agreement=estimate_proportion(counts["both"], control_count),
    )
