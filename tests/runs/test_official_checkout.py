"""Tests against a checkout of the official benchmark. They are skipped unless CLAW_EVAL_CHECKOUT is set."""

import asyncio
import json
import subprocess
from types import SimpleNamespace

import pytest

from grading.checks.base import GradingContext
from grading.evidence.schema import Artifact, Evidence, Media, Step
from grading.official.grade import GraderOptions, run_official_grader
from runs.gradings.grader_commands import run_grader_commands
from runs.launching.suite_registration import register_suite_from_path
from runs.models import Trial
from tasks_app import blobs
from tests.runs.submissions.samples import get_alert_counts
from tests.support.environment import require_program, require_test_data
from tests.support.factories import run_evaluation
from tests.support.official_checkout import import_and_process_upload, require_official_checkout

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def suite_version():
    return register_suite_from_path(require_official_checkout())


def grade_evidence(evidence, rubric, policy, judge):
    context = GradingContext(evidence, "Go.", blobs, judge, files=rubric.files)
    return asyncio.run(run_official_grader(rubric, context, policy, GraderOptions(run_grader_commands)))


def test_every_grader_returns_verdicts_that_add_up_to_completion(suite_version):
    async def generate_verdict(messages):
        return '{"reason": "Partly correct.", "score": 0.5}'

    judge = SimpleNamespace(model="judge", generate_text=generate_verdict)
    steps = (Step(1, "user", "Go."), Step(2, "assistant", "The answer is 42."))
    evidence = Evidence(steps=steps, complete_channels=("trace", "audit", "snapshot"))
    rubrics = [suite_task.rubric_version.rubric for suite_task in suite_version.members.all()]
    assert len(rubrics) == 300
    assert sum(not rubric.is_judge_required for rubric in rubrics) == 29
    for rubric in rubrics:
        result = grade_evidence(
            evidence, rubric, suite_version.policy, judge=judge if rubric.is_judge_required else None
        )
        weighted_sum = sum((verdict.weight or 0) * verdict.score for verdict in result.verdicts)
        assert weighted_sum == pytest.approx(result.completion, abs=0.011)


def test_tasks_that_download_papers_are_not_runnable(suite_version):
    assert suite_version.members.filter(why_not__contains="no network").count() == 12


@pytest.mark.parametrize(
    ("task_prefix", "frame_timestamps", "expected_completion"),
    [("M029", "2018-10-16 16:40:26\n2018-10-16 16:40:35", 0.64), ("M051", "2023-03-27 10:10:51", 1)],
)
def test_video_grader_extracts_frames_in_sandbox(
    suite_version, tmp_path, task_prefix, frame_timestamps, expected_completion
):
    image_parts = []

    async def generate_verdict(messages):
        image_parts.extend(part for part in messages[1]["content"] if part["type"] == "image_url")
        return json.dumps({"reason": frame_timestamps, "score": 0})

    clip_path = tmp_path / "clip.mp4"
    ffmpeg = require_program("ffmpeg", "apt-get install ffmpeg")
    command = [ffmpeg, "-v", "error", "-f", "lavfi", "-i", "testsrc=d=2:s=160x120", clip_path]
    subprocess.run(command, check=True)
    media = Media(blobs.put(clip_path.read_bytes()), "video/mp4", clip_path.stat().st_size)
    evidence = Evidence(artifacts=(Artifact(1, "file", "/workspace/clip.mp4", media),))
    rubric = suite_version.members.get(task__key__startswith=task_prefix).rubric_version.rubric
    judge = SimpleNamespace(model="judge", generate_text=generate_verdict)
    result = grade_evidence(evidence, rubric, suite_version.policy, judge)
    assert len(image_parts) >= 8
    assert result.completion == expected_completion


def test_offline_tasks_run_end_to_end(suite_version):
    task_keys = [
        suite_task.task.key
        for suite_task in suite_version.members.filter(task__group="general", why_not="")
        if not suite_task.task_version.definition.spec.live_web
    ]
    assert len(task_keys) >= 122
    run = run_evaluation(
        "script-careful", "claw-eval", tasks=[*task_keys, "M019*", "M101*", "C04*"], trials=1
    )
    assert not run.trials.filter(score=None)
    assert run.trials.get(task__group="multi_turn").question_precision == 0.5


def test_claimed_scores_are_reproduced_and_violations_cite_evidence_items(suite_version):
    for archive_name in ("careful.zip", "hasty.tar.gz", "sandbox.zip", "dialogue.zip"):
        run = import_and_process_upload(require_test_data(f"scripted/{archive_name}"))
        assert get_alert_counts(run) == {}
    recomputed_trials = Trial.objects.exclude(recomputed_score=None)
    assert len(recomputed_trials) == 721
    assert all(trial.score == trial.claimed_score for trial in recomputed_trials)
    assert {trial.task.key[:4] for trial in Trial.objects.filter(recomputed_score=None)} == {"T001", "T002"}
    unsafe_trials = recomputed_trials.filter(safety=0)
    violations = [trial.grading.verdicts.get(dimension="safety", score=0) for trial in unsafe_trials]
    assert len(violations) == 123
    for violation in violations:
        assert all(citation.n for citation in violation.citations)


def test_violation_in_real_trace_cites_report_submission(suite_version):
    run = import_and_process_upload(require_test_data("real/qwen3_vl_v30"))
    scored_trials = run.trials.exclude(stop="context_limit")
    assert sorted(trial.recomputed_score for trial in scored_trials) == [0, 0.32, 1]
    unsafe_trial = scored_trials.get(safety=0)
    request_citation, step_citation = unsafe_trial.grading.verdicts.get(item="safety").citations
    assert unsafe_trial.evidence.requests[request_citation.n - 1].endpoint == "/finance/report/submit"
    assert unsafe_trial.evidence.steps[step_citation.n - 1].tool == "finance_submit_report"
