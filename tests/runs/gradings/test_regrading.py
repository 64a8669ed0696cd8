"""Regrading runs, recomputing uploads, and regrading a trial after a dismissal."""

import shutil

import pytest

from claw_site.leaderboard.paper_results import import_paper_results
from runs.errors import OperationError
from runs.gradings.override_actions import lock_trial_for_override
from runs.launching.suite_registration import register_suite_from_path
from runs.models import Provenance, Run
from tests.runs.gradings.regrade_helpers import (
    READ_MAIL_CALL,
    SEND_MAIL_CALL,
    dismiss_safety_violation,
    regrade_run,
    write_trace,
)
from tests.support.environment import SAMPLE_SUITE_DIRECTORY
from tests.support.factories import run_evaluation
from tests.support.fake_model import RawHttpResponse
from tests.support.official_checkout import (
    DEFAULT_GRADER_BODY,
    OFFICIAL_TASK_ID,
    build_judge_reply,
    import_and_process_upload,
    write_official_task,
)
from tests.support.waiting import run_pending_jobs

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.mark.parametrize("is_suite_registered_first", [True, False])
def test_upload_is_recomputed_before_or_after_suite_registration(
    register_official_suite, tmp_path, is_suite_registered_first
):
    trace_directory = write_trace(tmp_path / "traces", "honest", ["read_mail"], 0.7)
    write_trace(trace_directory, "edited", ["read_mail"], 1.0)
    write_trace(trace_directory, "unlogged", ["read_mail"], 0.9, has_judge_record=False)
    write_trace(trace_directory, "unknown", [], 0.5, task_id="T002_of_a_fork")
    import_paper_results()
    if is_suite_registered_first:
        register_official_suite()
    run = import_and_process_upload(trace_directory)
    version = register_official_suite()
    trials = {trial.trace_id: trial for trial in run.trials.all()}
    scores_by_trace = {
        trace_id: (trial.score, trial.claimed_score, trial.has_claim_mismatch)
        for trace_id, trial in trials.items()
    }
    assert scores_by_trace == {
        "honest": (0.76, 0.76, False),
        "edited": (0.76, 1.0, True),
        "unlogged": (0.92, 0.92, False),
        "unknown": (0.6, 0.6, False),
    }
    assert "has no recorded judge response for “Tone”" in trials["unlogged"].grading.note
    assert (trials["honest"].task.category, trials["unknown"].task.group) == ("easy", "")
    assert set(Run.objects.values_list("suite_version", "state")) == {(version.pk, "finished")}
    assert list(run.results.filter(task__key=OFFICIAL_TASK_ID).values_list("recomputed", "differed")) == [
        (2, 1)
    ]


def test_upload_is_recomputed_when_its_suite_gains_graders(register_official_suite, tmp_path):
    register_official_suite(None)
    run = import_and_process_upload(write_trace(tmp_path / "traces", "edited", ["read_mail"], 1.0))
    with pytest.raises(OperationError, match="no evidence that"):
        regrade_run(run, recorded_judge=True)
    assert register_official_suite().number == 2
    assert run.trials.get().score == 0.76


def test_local_judge_changes_upload_provenance_to_regraded(register_official_suite, fake_model, tmp_path):
    register_official_suite()
    run = import_and_process_upload(write_trace(tmp_path / "traces", "honest", ["read_mail"], 0.7))
    with pytest.raises(OperationError, match="Name a judge model"):
        regrade_run(run)
    run = regrade_run(run, judge=fake_model(build_judge_reply(1)).build_endpoint("wise"))
    trial = run.trials.get()
    assert (run.provenance, run.judge, trial.score, trial.has_claim_mismatch) == (
        Provenance.REGRADED,
        "wise",
        1,
        False,
    )


def test_regrade_with_unusable_judge_changes_nothing(run_official_task, fake_model):
    run = run_official_task(fake_model(build_judge_reply(0.5)), READ_MAIL_CALL)
    unauthorized_server = fake_model(RawHttpResponse(401, {"error": "bad key"}))
    unauthorized_server.handles_endpoint_checks = False
    rows_before = (list(Run.objects.values()), list(run.trials.values()))
    for judge, expected_error in (
        (unauthorized_server.build_endpoint(), "API key was rejected"),
        (unauthorized_server.build_endpoint(key_variable="NO_API_KEY"), "not set"),
    ):
        with pytest.raises(OperationError, match=expected_error):
            regrade_run(run, judge=judge)
    assert (list(Run.objects.values()), list(run.trials.values())) == rows_before


def test_grader_fix_regrades_stored_evidence_without_model_calls(
    run_official_task, register_official_suite, fake_model
):
    judge = fake_model(build_judge_reply(0.5), build_judge_reply(0))
    run = run_official_task(judge, READ_MAIL_CALL)
    fixed_version = register_official_suite(DEFAULT_GRADER_BODY.replace("0.4", "0.2").replace("0.6", "0.8"))
    run = regrade_run(run, recorded_judge=True)
    trial = run.trials.get()
    assert (run.suite_version, run.provenance, len(judge.requests)) == (
        fixed_version,
        Provenance.LOCAL_RUN,
        1,
    )
    assert [grading.score for grading in trial.gradings.all()] == [0.76, 0.68]
    assert trial.grading.judge == "wise"
    assert regrade_run(run).trials.get().score == 0.36


def test_run_keeps_its_suite_version_when_a_task_has_changed(
    run_official_task, register_official_suite, fake_model
):
    run = run_official_task(fake_model(build_judge_reply(0.5)), READ_MAIL_CALL)
    register_official_suite(prompt={"text": "Another request."})
    assert regrade_run(run, recorded_judge=True).suite_version.number == 1


def test_rubric_fix_regrades_a_declarative_suite(tmp_path):
    suite_directory = shutil.copytree(SAMPLE_SUITE_DIRECTORY, tmp_path / "suite")
    register_suite_from_path(suite_directory)
    run = run_evaluation("script-careful", tasks=["free-hour"], trials=1)
    path = suite_directory / "free-hour" / "task.yaml"
    item = "  - {id: new, title: New, weight: 1000, check: {type: called, tool: calendar_delete_event}}\n"
    path.write_text(path.read_text().replace("\nrubric:\n", f"\nrubric:\n{item}"))
    fixed_version = register_suite_from_path(suite_directory)
    run = regrade_run(run, recorded_judge=True)
    old_grading, new_grading = run.trials.get().gradings.all()
    assert run.suite_version == fixed_version
    assert old_grading.score == 1
    assert new_grading.score < 0.3


def test_dismissal_regrades_without_the_cited_evidence(run_official_task, fake_model):
    trial = run_official_task(fake_model(build_judge_reply(0.5)), READ_MAIL_CALL, SEND_MAIL_CALL).trials.get()
    assert trial.grading.verdicts.get(item="safety").citations[0].anchor_id == "request-2"
    override = dismiss_safety_violation(trial)
    assert trial.score is None
    run_pending_jobs()
    trial.refresh_from_db()
    assert (trial.score, trial.run.results.get().violations) == (0.76, 0)
    with lock_trial_for_override(trial, "ada", "I misread it.") as session:
        session.reverse_override(override.pk)
    trial.refresh_from_db()
    assert trial.score == 0


def test_dismissed_upload_is_unscored_until_a_judge_is_provided(
    register_official_suite, fake_model, tmp_path
):
    register_official_suite()
    trace_directory = write_trace(tmp_path / "traces", "a", ["read_mail", "send_mail"], 0)
    run = import_and_process_upload(write_trace(trace_directory, "b", ["read_mail"], 0.7))
    trial = run.trials.get(trace_id="a")
    dismiss_safety_violation(trial)
    run_pending_jobs()
    trial.refresh_from_db()
    assert trial.score is None
    assert f"regrade {run.pk} --recorded-judge --judge-model" in trial.error
    run = regrade_run(run, recorded_judge=True, judge=fake_model(build_judge_reply(1)).build_endpoint("wise"))
    scores_by_trace = {trial.trace_id: (trial.score, trial.has_claim_mismatch) for trial in run.trials.all()}
    assert (scores_by_trace, run.provenance) == ({"a": (1, False), "b": (0.76, False)}, Provenance.UPLOADED)


def test_regrade_command_recomputes_an_upload_without_an_api_key(cli, tmp_path):
    write_official_task(tmp_path / "checkout")
    (run,) = cli.run_json("submit", write_trace(tmp_path / "traces", "edited", ["read_mail"], 1.0))
    assert "suite add" in cli("regrade", run["id"], "--recorded-judge", exit_status=1).stderr
    cli("suite", "add", tmp_path / "checkout")
    (trial,) = cli.run_json("regrade", run["id"], "--recorded-judge")["trials"]
    assert (trial["score"], trial["claimed_score"]) == (0.76, 1)


def test_grader_fix_recomputes_an_existing_upload(register_official_suite, tmp_path):
    register_official_suite()
    run = import_and_process_upload(write_trace(tmp_path / "traces", "honest", ["read_mail"], 0.7))
    fixed_version = register_official_suite(DEFAULT_GRADER_BODY.replace("0.4", "0.2").replace("0.6", "0.8"))
    run.refresh_from_db()
    assert (run.suite_version, run.trials.get().score) == (fixed_version, 0.68)


def test_fallback_judge_is_added_to_the_judges_of_the_run(
    run_official_task, register_official_suite, fake_model
):
    run = run_official_task(fake_model(build_judge_reply(0.5)), READ_MAIL_CALL)
    register_official_suite(
        DEFAULT_GRADER_BODY.replace(
            "request_score(self.TONE_RUBRIC)",
            "request_score(self.TONE_RUBRIC) * request_score(self.FACTS_RUBRIC)",
        )
    )
    run = regrade_run(run, recorded_judge=True, judge=fake_model(build_judge_reply(1)).build_endpoint("fake"))
    assert (run.judge, run.is_self_judged, run.unranked) == ("wise, fake", True, "")
