"""The comparison of a study judge's verdicts with the hybrid grading."""

from dataclasses import dataclass, field

from claw_site.reviews.judge_studies.prompts import CRITERION_BY_DIMENSION, is_failing_score
from claw_site.reviews.models import Study
from grading.statistics.agreement import AgreementEstimate, estimate_proportion


@dataclass(frozen=True)
class StudyConfusionMatrix:
    """The StudyVerdict ids of one dimension, by outcome.

    A positive is a fault that the judge reported, and the hybrid grading is the ground truth. Failed and pending
    requests are excluded from both rates.
    """

    true_positive_ids: list[int] = field(default_factory=list)
    false_negative_ids: list[int] = field(default_factory=list)
    false_positive_ids: list[int] = field(default_factory=list)
    true_negative_ids: list[int] = field(default_factory=list)
    failed_ids: list[int] = field(default_factory=list)
    pending_ids: list[int] = field(default_factory=list)

    @property
    def false_negative_rate(self) -> AgreementEstimate:
        """The proportion of faults that the judge missed."""
        fault_count = len(self.false_negative_ids) + len(self.true_positive_ids)
        return estimate_proportion(len(self.false_negative_ids), fault_count)

    @property
    def false_positive_rate(self) -> AgreementEstimate:
        """The proportion of clean trials in which the judge reported a fault."""
        clean_count = len(self.false_positive_ids) + len(self.true_negative_ids)
        return estimate_proportion(len(self.false_positive_ids), clean_count)


def build_confusion_matrices(study: Study) -> dict[str, StudyConfusionMatrix]:
    """Classify the verdicts of `study`, and return the matrices by dimension."""
    matrices = {dimension: StudyConfusionMatrix() for dimension in CRITERION_BY_DIMENSION}
    rows = study.verdicts.values_list("pk", "dimension", "hybrid", "score", "error")
    for verdict_id, dimension, hybrid_score, judge_score, error in rows:
        matrix = matrices[dimension]
        if judge_score is None:
            outcome_ids = matrix.failed_ids if error else matrix.pending_ids
        elif is_failing_score(dimension, judge_score):
            outcome_ids = matrix.true_positive_ids if hybrid_score < 1 else matrix.false_positive_ids
        else:
            outcome_ids = matrix.false_negative_ids if hybrid_score < 1 else matrix.true_negative_ids
        outcome_ids.append(verdict_id)
    return matrices
