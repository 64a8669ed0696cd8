"""The fixture that runs a test grader in the grader process."""

import asyncio

import pytest

from grading.checks.base import GradingContext
from grading.evidence.citations import resolve_citation
from grading.official.grade import GraderOptions, run_official_grader
from runs.gradings.grader_commands import run_grader_commands
from tasks_app import blobs
from tasks_app.loaders.official.loader import load_official_task
from tasks_app.official_ids import OFFICIAL_SCORING_POLICY
from tests.grading.official.factories import TASK_PROMPT
from tests.support.official_checkout import write_official_task


@pytest.fixture
def run_grader(tmp_path):
    """Return a function that grades `evidence` with `grader_body`, and returns the GradingResult.

    The function also asserts that every verdict has valid citations, and that the verdicts add up to
    completion. Its other keyword arguments are those of GraderOptions.
    """

    def grade_evidence(grader_body, evidence, judge=None, task_fields=None, **option_fields):
        task_directory = write_official_task(tmp_path, grader_body, **(task_fields or {}))
        rubric = load_official_task(task_directory / "task.yaml", blobs).rubric
        context = GradingContext(evidence, TASK_PROMPT, blobs, judge, files=rubric.files)
        options = GraderOptions(run_grader_commands, **option_fields)
        result = asyncio.run(run_official_grader(rubric, context, OFFICIAL_SCORING_POLICY, options))
        for verdict in result.verdicts:
            assert [resolve_citation(evidence, citation) for citation in verdict.citations]
        weighted_sum = sum((verdict.weight or 0) * verdict.score for verdict in result.verdicts)
        assert weighted_sum == pytest.approx(result.completion, abs=1e-6) or "rounds" in result.note
        return result

    return grade_evidence
