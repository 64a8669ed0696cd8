import json

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.core.management import CommandError, call_command

from claw_site.operations.integrity_check import verify_and_repair_data
from claw_site.operations.secret_purge import purge_secret
from runs.errors import OperationError
from runs.models import RunLogEntry, TaskResult, Trial, Verdict
from runs.run_config import RunConfig
from runs.submissions.models import Upload
from tasks_app import blobs
from tests.claw_site.operations.process_helpers import (
    assert_run_complete,
    count_graded_trials,
    enqueue_run,
    generate_slow_agent_reply,
    start_site_process,
)
from tests.support.cli import CliRunner
from tests.support.factories import run_evaluation
from tests.support.fake_model import build_assistant_message, build_tool_call_message
from tests.support.waiting import wait_until


def test_a_backup_taken_during_a_run_restores_and_resumes(cli, fake_model, tmp_path):
    run_id = enqueue_run(cli, fake_model(generate_slow_agent_reply), trial_count=100, concurrency=1)
    server = start_site_process(cli)
    backup = tmp_path / "backup.tar"
    wait_until(lambda: count_graded_trials(cli, run_id))
    cli("backup", backup)
    server.terminate()
    assert "not empty" in cli("restore", backup, exit_status=1).stderr

    restored = CliRunner(tmp_path / "restored")
    truncated_backup = tmp_path / "truncated.tar"
    truncated_backup.write_bytes(backup.read_bytes()[:-30_000])
    assert "not a complete" in restored("restore", truncated_backup, exit_status=1).stderr
    assert "paused" in restored("restore", backup).stdout
    restored("shell", "-c", "Run.objects.update(concurrency=50)")
    assert restored.run_json("resume", run_id)["trials_graded"] == 100
    assert_run_complete(restored, run_id, 100)


def test_verify_rebuilds_derived_results_and_reports_corrupt_evidence(suite):
    run = run_evaluation("script-careful")
    report = verify_and_repair_data()
    assert (report.error_messages, report.repair_messages) == ([], [])
    trial = run.trials.first()
    Trial.objects.filter(pk=trial.pk).update(score=0.1)
    TaskResult.objects.update(pass_hat_k=0)
    blob_path = blobs.get_blob_path(trial.evidence_digest)
    default_storage.save(blob_path, ContentFile(b"corrupt"))
    report = verify_and_repair_data()
    default_storage.delete(blob_path)
    assert report.repair_messages == [f"Run {run.pk}: rebuilt 4 derived rows that were wrong."]
    assert any(f"Trial {trial.pk} needs" in line for line in report.error_messages)
    assert {result.pass_hat_k for result in run.results.all()} == {1}


@pytest.mark.parametrize("secret", ["sk-live-0123456789qzxwvy", 'pa"ss\\wörd-0123456789'])
def test_purging_redacts_a_secret_everywhere_and_preserves_scores(suite, fake_model, client, secret):
    agent = fake_model(
        build_tool_call_message("gmail_save_draft", {"to": "a", "subject": "b", "body": secret}),
        build_assistant_message(f"It is {secret}."),
    )
    judge = fake_model(
        build_assistant_message(json.dumps({"score": 1, "reason": f"Said {secret}."}, ensure_ascii=False))
    )
    run = run_evaluation(
        RunConfig(agent.build_endpoint(), judge.build_endpoint()), tasks=["draft-not-send"], trials=1
    )
    before = run.trials.get()
    assert "0123456789" in client.get(before.get_absolute_url()).text
    purge_secret(secret, "admin", "A key leaked.")
    after = run.trials.get()
    assert (after.score, after.evidence.replies[0].text[:14]) == (before.score, "It is [purged]")
    assert not any(secret[-12:].encode() in blobs.get(digest) for digest in blobs.iter_stored_digests())
    assert secret[-12:] not in client.get(after.get_absolute_url()).text + str(list(Verdict.objects.values()))
    log_entry = RunLogEntry.objects.first()
    assert (log_entry.run, log_entry.detail) == (run, "A key leaked.")
    assert verify_and_repair_data().error_messages == []


def test_purging_deletes_the_file_of_a_failed_upload(transactional_db):
    name = default_storage.save("uploads/failed", ContentFile(b"sk-live-9876543210"))
    Upload.objects.create(name="run.zip", storage_name=name, state="failed")
    assert purge_secret("sk-live-9876543210", "admin", "A key leaked.") == (1, 0)
    assert not default_storage.exists(name)
    assert "Upload it again" in Upload.objects.get(state="refused", storage_name="").error


@pytest.mark.parametrize(
    "arguments", [["token", "\udcff"], ["suite", "check", "\udcff"], ["run", "--model", "caf\udce9"]]
)
def test_an_argument_that_is_not_text_is_a_usage_error(arguments):
    with pytest.raises(CommandError, match="is not UTF-8 text") as raised:
        call_command(*arguments)
    assert raised.value.returncode == 2


@pytest.mark.parametrize("secret", ["", "short1", "simulated_user"])
def test_purging_rejects_a_secret_that_could_match_ordinary_text(secret):
    with pytest.raises(OperationError):
        purge_secret(secret, "admin", "No.")


def test_a_public_site_passes_the_deployment_check(cli):
    cli.env["CLAWBOARD_HOST"] = "evals.example.org"
    assert "no issues" in cli("check", "--deploy", "--fail-level", "WARNING").stdout
