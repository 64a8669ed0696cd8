"""The import job: leases, storage errors, and recovery from a killed command."""

import errno
import signal
import subprocess
import sys
from datetime import timedelta

import pytest
from django.core.files.storage import default_storage
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command
from django.db import OperationalError, connections
from django.utils import timezone

from runs.models import Run
from runs.submissions import job
from runs.submissions.forms import UploadForm
from runs.submissions.importing import persistence
from runs.submissions.models import Upload
from tasks_app import blobs
from tests.runs.submissions.samples import (
    FAKE_OPENROUTER_KEY,
    build_three_traces,
    build_trace_events,
    build_trace_files,
    build_zip_archive,
    encode_jsonl,
    get_counted_scores,
    import_upload_content,
)
from tests.support.environment import PROJECT_ROOT
from tests.support.waiting import run_pending_jobs, wait_until

THREE_TRACE_ZIP = build_zip_archive(build_trace_files(*build_three_traces()))


def enqueue_upload(content):
    form = UploadForm({}, {"file": SimpleUploadedFile("run.zip", content)})
    assert form.is_valid()
    return form.enqueue_upload("ada")


def test_rejected_upload_stores_its_error_and_its_file_is_deleted(transactional_db):
    upload = enqueue_upload(THREE_TRACE_ZIP[:-30])
    run_pending_jobs()
    assert "run.zip is corrupt" in Upload.objects.get(state="refused").error
    assert not default_storage.exists(upload.storage_name)


def test_upload_is_claimable_after_lease_expiry_and_previous_owner_writes_nothing(transactional_db):
    upload = enqueue_upload(THREE_TRACE_ZIP)
    Upload.objects.update(
        lease_owner="slow", attempt_count=1, lease_expires_at=timezone.now() + timedelta(seconds=30)
    )
    upload.refresh_from_db()
    assert not job.has_pending_work()
    Upload.objects.update(lease_expires_at=timezone.now())
    assert job.has_pending_work()
    Upload.objects.update(lease_owner="next", attempt_count=2)
    job._process_upload(upload)
    assert not Run.objects.exists()
    run_pending_jobs()
    assert get_counted_scores(Run.objects.get()) == [1.0, 0.6, 0.8]
    assert not default_storage.exists(upload.storage_name)


def test_lease_is_renewed_while_storage_is_slow(transactional_db, monkeypatch):
    open_stored_file = default_storage.open

    def open_after_lease_renewal(name):
        initial_expiry = Upload.objects.get().lease_expires_at
        wait_until(lambda: Upload.objects.get().lease_expires_at > initial_expiry)
        return open_stored_file(name)

    enqueue_upload(THREE_TRACE_ZIP)
    monkeypatch.setattr(default_storage, "open", open_after_lease_renewal)
    run_pending_jobs()
    assert get_counted_scores(Run.objects.get()) == [1.0, 0.6, 0.8]


def run_failing_import(error, monkeypatch):
    """Run the job, raising `error` after the trials are inserted and before their gradings are."""

    def raise_error(trials_by_id):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(persistence, "_insert_gradings", raise_error)
        run_pending_jobs()
    assert not Run.objects.exists()


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), OperationalError("shutting down")])
def test_storage_errors_are_retried_without_counting_as_attempts(client, create_user, monkeypatch, error):
    upload = enqueue_upload(THREE_TRACE_ZIP)
    for _ in range(job.MAX_IMPORT_ATTEMPTS + 1):
        run_failing_import(error, monkeypatch)
        Upload.objects.update(lease_expires_at=timezone.now())
    client.force_login(create_user("admin"))
    assert "A storage error occurred" in client.get(upload.get_absolute_url()).text
    run_pending_jobs()
    assert get_counted_scores(Run.objects.get()) == [1.0, 0.6, 0.8]
    assert Upload.objects.get().error == ""


def test_upload_can_be_retried_after_a_server_error(client, create_user, monkeypatch):
    upload = enqueue_upload(THREE_TRACE_ZIP)
    run_failing_import(KeyError(), monkeypatch)
    client.force_login(create_user("admin"))
    assert "failed with a server error (KeyError)" in client.get(upload.get_absolute_url()).text
    client.post(f"/uploads/{upload.pk}/again/")
    run_pending_jobs()
    assert get_counted_scores(Run.objects.get()) == [1.0, 0.6, 0.8]


def test_no_transaction_is_open_while_evidence_is_stored(transactional_db, monkeypatch):
    put_blob = blobs.put
    import_connection = connections["default"]
    transaction_states = []

    def record_transaction_state(content):
        transaction_states.append(import_connection.in_atomic_block)
        return put_blob(content)

    monkeypatch.setattr(blobs, "put", record_transaction_state)
    import_upload_content(build_trace_files(*build_three_traces()))
    assert transaction_states == [False] * 3


# In mode "kill", the submit command is killed inside its transaction. The other modes print the number of runs,
# complete the import by a worker or by resubmitting, and print the trial count of each run.
CRASH_RECOVERY_SCRIPT = """
import os, signal, sys, django
from pathlib import Path
django.setup()
from django.core.management import call_command
from django.utils import timezone
from runs.submissions import job, models
from runs.submissions.importing import run_import
mode, path = sys.argv[1:]
if mode == "kill":
    run_import.refresh_derived_fields = lambda run: os.kill(os.getpid(), signal.SIGKILL)
    call_command("submit", path, "--separate")
print(models.Run.objects.filter(model="acme-1").count())
models.Upload.objects.update(lease_expires_at=timezone.now())
if mode == "resubmit":
    job.import_local_path(models.Upload(suite="claw-eval", separate=True), Path(path))
job.process_pending_work("worker")
print(*(run.trials.count() for run in models.Run.objects.filter(model="acme-1")))
"""


def test_killed_submit_leaves_no_run_and_a_worker_or_resubmission_imports_it_once(cli, tmp_path):
    path = tmp_path / "结果 1%.zip"
    path.write_bytes(THREE_TRACE_ZIP)

    def run_script(mode):
        command = [sys.executable, "-c", CRASH_RECOVERY_SCRIPT, mode, path]
        return subprocess.run(command, env=cli.env, cwd=PROJECT_ROOT, capture_output=True, text=True)

    assert run_script("kill").returncode == -signal.SIGKILL
    assert run_script("worker").stdout.split() == ["0", "3"]
    assert run_script("kill").returncode == -signal.SIGKILL
    assert run_script("resubmit").stdout.split() == ["1", "3", "3"]


def test_local_path_on_another_host_is_not_pending_work(transactional_db):
    Upload.objects.create(name="run", suite="claw-eval", path="file:///results/run", host="another-host")
    assert not job.has_pending_work()


def test_submit_command_fails_if_an_api_key_prevents_publishing(transactional_db, tmp_path, capsys):
    (tmp_path / "a.jsonl").write_bytes(encode_jsonl(build_trace_events(reply=FAKE_OPENROUTER_KEY)))
    with pytest.raises(CommandError, match="could be published"):
        call_command("submit", tmp_path / "a.jsonl", "--publish")
    assert "ALARM: API keys, detected by their format" in capsys.readouterr().err
    assert not Run.objects.get(model="acme-1").published
