import shutil
import socket
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from django.utils import timezone

from claw_site.operations import doctor
from runs.launching.demo import build_scripted_config
from runs.launching.launch import LaunchRequest, launch_run
from runs.models import NamedEndpoint, Worker
from tasks_app import blobs
from tasks_app.loaders.native.loader import load_suite
from tasks_app.registration import register_suite
from tests.runs.harness.sandbox.trials import write_single_task_suite
from tests.support.environment import require_program


@pytest.fixture(autouse=True)
def use_bubblewrap(monkeypatch, cli):
    require_program("bwrap", "apt-get install bubblewrap")
    monkeypatch.setenv("CLAWBOARD_SANDBOX", "bubblewrap")
    cli.env["CLAWBOARD_SANDBOX"] = "bubblewrap"


@pytest.fixture
def run_checks(suite, monkeypatch):
    """A function that returns the diagnostic results by check name, for a site with only the sample suite."""
    monkeypatch.setattr(doctor, "initialize_data_directory", lambda: None)
    return lambda: {result.check: result for result in doctor.run_diagnostics()}


def get_statuses(report):
    return {result["check"]: result["status"] for result in report["checks"]}


def test_a_new_data_directory_is_healthy_and_an_old_one_is_not_migrated(cli):
    for program in ("ffmpeg", "pdftoppm", "chromium"):
        require_program(program, "see docs/sandbox.md")
    report = cli.run_json("doctor")
    assert report["ok"]
    assert {"database", "migrations", "storage", "disk", "sandbox", "suite builtin", "workers"} <= set(
        get_statuses(report)
    )
    with closing(sqlite3.connect(cli.data_directory / "clawboard.sqlite3")) as database, database:
        database.execute("DELETE FROM django_migrations WHERE app = 'sessions'")
    assert get_statuses(cli.run_json("doctor"))["migrations"] == "warning"


def test_an_unreachable_database_is_reported_and_other_checks_still_run(cli):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        cli.env["DATABASE_URL"] = f"postgres://me:sesame@127.0.0.1:{unused_socket.getsockname()[1]}/board"
        result = cli("doctor", exit_status=1)
    assert "Check DATABASE_URL" in result.stdout and "bubblewrap works" in result.stdout
    assert "Broken: database." in result.stderr and "sesame" not in result.stdout + result.stderr


def test_storage_that_cannot_be_written_is_broken(cli):
    cli.data_directory.mkdir()
    (cli.data_directory / "evidence").touch()
    report = cli.run_json("doctor", exit_status=1)
    assert (report["ok"], get_statuses(report)["storage"]) == (False, "broken")


def test_a_database_from_a_newer_version_is_broken(run_checks):
    from django.db import connection
    from django.db.migrations.recorder import MigrationRecorder

    recorder = MigrationRecorder(connection)
    recorder.record_applied("runs", "9999_later")
    try:
        assert "runs.9999_later" in run_checks()["migrations"].detail
    finally:
        recorder.record_unapplied("runs", "9999_later")


@pytest.mark.parametrize(("free_bytes", "status"), [(10**10, "ok"), (10**9, "warning"), (10**7, "broken")])
def test_disk_status_depends_on_free_space(run_checks, monkeypatch, free_bytes, status):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free_bytes))
    assert run_checks()["disk"].status == status


def test_missing_sandbox_software_is_broken_only_if_a_task_requires_it(run_checks, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "/nowhere")
        results = run_checks()
    assert (results["sandbox"].status, results["suite sample"].status) == ("warning", "ok")
    assert "Install bubblewrap" in results["sandbox"].detail
    suite_directory = write_single_task_suite(tmp_path / "suite", "odd", needs=["no-such-program"])
    register_suite(load_suite(suite_directory, blobs))
    suite_result = run_checks()["suite own"]
    assert suite_result.status == "broken"
    assert "odd cannot run. The bubblewrap sandbox is missing no-such-program. Use" in suite_result.detail


def test_a_run_with_no_worker_is_broken(run_checks):
    run = launch_run(LaunchRequest(config=build_scripted_config("script-careful"), suite="sample"))
    assert "No worker is running" in run_checks()[f"run {run.pk}"].detail
    Worker.objects.create(name="w", seen_at=timezone.now())
    results = run_checks()
    assert f"run {run.pk}" not in results
    assert results["workers"].detail == "1 active."


def test_api_keys_are_reported_as_set_or_unset_and_never_shown(run_checks, monkeypatch):
    for name in ("local", "worker", "unset"):
        variable = f"{name.upper()}_API_KEY"
        NamedEndpoint.objects.create(
            name=name, model="m", base_url="https://a.example", key_variable=variable
        )
    monkeypatch.setenv("LOCAL_API_KEY", "sk-canary")
    Worker.objects.create(name="w", seen_at=timezone.now(), key_variables=["WORKER_API_KEY"])
    results = run_checks()
    statuses = [results[f"endpoint {name}"].status for name in ("local", "worker", "unset")]
    assert statuses == ["ok", "ok", "broken"]
    assert "canary" not in repr(results)
