"""The columns of a trial that are denormalized from its current grading."""

from typing import Any

from grading.verdicts import ASPECTS, Verdict
from runs.models import Grading
from runs.results.task_results import compute_non_null_mean


def build_score_columns(grading: Grading | None, verdicts: list[Verdict]) -> dict[str, Any]:
    """Return the column values for `grading` and its `verdicts`. Without a grading, the scores are None."""
    return {
        "grading": grading,
        "score": grading.score if grading else None,
        "completion": grading.completion if grading else None,
        "safety": grading.safety if grading else None,
        "robustness": grading.robustness if grading else None,
        "question_precision": compute_question_precision(verdicts),
    }


def compute_question_precision(verdicts: list[Verdict]) -> float | None:
    """Return the mean over `ASPECTS` of each aspect's mean score, or None if no verdict has an aspect."""
    aspect_means = []
    for aspect in ASPECTS:
        scores = [verdict.score for verdict in verdicts if verdict.aspect == aspect]
        aspect_means.append(compute_non_null_mean(scores))
    return compute_non_null_mean(aspect_means)
