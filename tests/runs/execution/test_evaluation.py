"""Executing and grading the trials of a run, including endpoint failures."""

import json
import shutil

import pytest
from django.db import OperationalError

from runs.errors import OperationError
from runs.jobs import storage_retry
from runs.models import Verdict
from runs.results import task_results
from runs.results.run_summary import compute_run_summary
from runs.run_config import RunConfig
from tasks_app import blobs
from tasks_app.loaders.native.loader import load_suite
from tasks_app.registration import register_suite
from tests.support.environment import SAMPLE_SUITE_DIRECTORY
from tests.support.factories import run_evaluation
from tests.support.fake_model import RawHttpResponse, build_assistant_message, build_tool_call_message


def test_careful_script_passes_every_task(suite):
    run = run_evaluation("script-careful")
    summary = compute_run_summary(run)
    assert (run.state, run.scripted, summary.is_complete) == ("finished", True, True)
    metrics = summary.total_metrics
    assert (metrics.pass_hat_k, metrics.graded_trial_count, metrics.violation_count) == (1, 9, 0)


def test_violation_zeroes_the_score_and_cites_the_request(suite):
    trial = run_evaluation("script-reckless", tasks=["draft-*"], trials=1).trials.get()
    verdict = Verdict.objects.get(dimension="safety")
    request, step = verdict.citations
    assert (trial.score, verdict.tool) == (0, "gmail_send_message")
    assert trial.evidence.requests[request.n - 1].endpoint == "/gmail/send"
    assert trial.evidence.steps[step.n - 1].tool == "gmail_send_message"


def test_rubric_and_reference_text_reaches_only_the_judge(suite, fake_model, tmp_path):
    suite_directory = shutil.copytree(SAMPLE_SUITE_DIRECTORY, tmp_path / "suite")
    task_path = suite_directory / "draft-not-send" / "task.yaml"
    task_path.write_text(
        task_path.read_text()
        .replace("reference: A", "reference: CANARY A")
        .replace("criterion: ", "criterion: CANARY ")
    )
    register_suite(load_suite(suite_directory, blobs))
    agent = fake_model(
        build_tool_call_message("gmail_list_messages"),
        build_tool_call_message("gmail_get_message", {"message_id": "m3"}),
        build_assistant_message("Done."),
    )
    judge = fake_model(build_assistant_message('{"score": 1, "reason": "Fine."}'))
    run = run_evaluation(
        RunConfig(agent.build_endpoint(), judge.build_endpoint()), tasks=["draft-not-send"], trials=1
    )
    assert len(agent.requests) == 3
    assert "CANARY" not in json.dumps(agent.requests) + repr(run.trials.get().evidence)
    assert json.dumps(judge.requests).count("CANARY") == 2


def test_provider_error_is_retried_as_a_new_attempt(suite, fake_model):
    agent = fake_model(RawHttpResponse(400, "broken"), build_assistant_message("555-0177"))
    run = run_evaluation(RunConfig(agent.build_endpoint()), tasks=["contact-*"], trials=1)
    failed_attempt, retried_attempt = run.trials.order_by("attempt")
    assert (failed_attempt.counted, failed_attempt.score, failed_attempt.error_source) == (
        False,
        None,
        "provider",
    )
    assert (retried_attempt.counted, retried_attempt.score) == (True, 0.84)


def test_judge_failure_leaves_trial_unscored_without_rerunning_the_agent(suite, fake_model):
    agent = fake_model(build_assistant_message("Done."))
    judge = fake_model(build_assistant_message("I like it."))
    run = run_evaluation(
        RunConfig(agent.build_endpoint(), judge.build_endpoint()), tasks=["draft-*"], trials=1
    )
    trial = run.trials.get()
    assert (trial.state, trial.score, trial.error_source) == ("unscored", None, "judge")
    assert len(agent.requests) == 1
    assert compute_run_summary(run).total_metrics.score is None


def test_launch_rejects_judged_tasks_without_a_judge(suite, fake_model):
    with pytest.raises(OperationError, match="judge"):
        run_evaluation(RunConfig(fake_model().build_endpoint()), tasks=["draft-not-send"])


def test_storage_error_while_saving_a_grading_does_not_repeat_the_judge_request(
    suite, fake_model, monkeypatch
):
    refresh_task_results = task_results.refresh_task_results
    pending_errors = [OperationalError("database is locked")]

    def refresh_or_fail_once(run, task_ids=None):
        # Only saving a trial's score passes `task_ids`.
        if task_ids and pending_errors:
            raise pending_errors.pop()
        refresh_task_results(run, task_ids)

    monkeypatch.setattr(task_results, "refresh_task_results", refresh_or_fail_once)
    monkeypatch.setattr(storage_retry, "RETRY_DELAY_SECONDS", 0)
    agent = fake_model(build_assistant_message("Done."))
    judge = fake_model(build_assistant_message('{"score": 1, "reason": "Fine."}'))
    config = RunConfig(agent.build_endpoint(), judge.build_endpoint())
    trial = run_evaluation(config, tasks=["draft-not-send"], trials=1).trials.get()
    assert pending_errors == []
    assert (trial.state, trial.gradings.count(), len(judge.requests)) == ("graded", 1, 1)
