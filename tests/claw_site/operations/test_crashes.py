"""Recovery from killed processes, a database restart and a full disk. CLAWBOARD_TEST_KILLS sets the kill count."""

import json
import os
import random
import subprocess
import threading
import time
from contextlib import suppress
from functools import partial
from urllib.request import urlopen

import psutil
import pytest

from tests.claw_site.operations.process_helpers import (
    MARKER_SLEEP_SECONDS,
    WORKBENCH_WORKLOAD,
    assert_run_complete,
    count_graded_trials,
    count_uncounted_attempts,
    enqueue_run,
    execute_sql,
    find_leaked_processes,
    find_site_processes,
    generate_slow_agent_reply,
    is_run_finished,
    post_trace_archive,
    start_site_process,
)
from tests.support.environment import SAMPLE_SUITE_DIRECTORY, require_program
from tests.support.fake_model import build_assistant_message, build_tool_call_message
from tests.support.waiting import wait_until

KILL_COUNT = int(os.environ.get("CLAWBOARD_TEST_KILLS", "5"))
TRIALS_PER_UPLOAD = 150


def generate_sandboxed_agent_reply(request):
    """Start a background process in the sandbox, which `find_leaked_processes` can identify from the host."""
    if len(request["messages"]) > 2:
        return build_assistant_message("Done.")
    command = f"sleep {MARKER_SLEEP_SECONDS} >/dev/null 2>&1 & sleep 0.5; echo 42 > total.txt"
    return build_tool_call_message("Bash", {"command": command})


def wait_for_progress(cli, run_id):
    """Wait until the run has another graded trial or has finished, and return the elapsed seconds."""
    initial_count = count_graded_trials(cli, run_id)
    start_time = time.monotonic()
    wait_until(lambda: count_graded_trials(cli, run_id) > initial_count or is_run_finished(cli, run_id))
    return time.monotonic() - start_time


def test_random_kills_lose_no_trials_or_uploads(cli, fake_model):
    require_program("bwrap", "apt-get install bubblewrap")
    cli.env["CLAWBOARD_SANDBOX"] = "bubblewrap"
    rng = random.Random(KILL_COUNT)
    trial_count = 12 * KILL_COUNT
    sandboxed_trial_count = 2 * KILL_COUNT
    run_id = enqueue_run(cli, fake_model(generate_slow_agent_reply), trial_count)
    sandboxed_agent = fake_model(generate_sandboxed_agent_reply)
    sandboxed_run_id = enqueue_run(
        cli, sandboxed_agent, sandboxed_trial_count, concurrency=1, workload=WORKBENCH_WORKLOAD
    )
    server = start_site_process(cli)
    token = cli("token", "admin").stdout.strip()
    recovery_seconds = []
    for index in range(KILL_COUNT):
        recovery_seconds.append(wait_for_progress(cli, run_id))
        wait_until(partial(post_trace_archive, server, token, f"team-{index}", TRIALS_PER_UPLOAD))
        time.sleep(rng.uniform(0, 0.6))
        process = rng.choice(find_site_processes(cli))
        with suppress(psutil.NoSuchProcess):
            process.kill()
        if process.pid == server.pid:
            server.wait()
            wait_until(lambda: not find_site_processes(cli))
            server = start_site_process(cli)
    wait_until(lambda: is_run_finished(cli, run_id) and is_run_finished(cli, sandboxed_run_id))
    wait_until(lambda: execute_sql(cli, "SELECT DISTINCT state FROM submissions_upload") == [("imported",)])
    assert urlopen(server.url + "health/").status == 200
    server.kill()
    server.wait()
    wait_until(lambda: not find_site_processes(cli) and not find_leaked_processes())

    assert_run_complete(cli, run_id, trial_count)
    assert_run_complete(cli, sandboxed_run_id, sandboxed_trial_count)
    imported_runs = execute_sql(
        cli,
        "SELECT model, COUNT(score) FROM runs_run r JOIN runs_trial ON run_id = r.id "
        "WHERE model LIKE 'team-%' GROUP BY r.id",
    )
    expected_runs = [(f"team-{index}", TRIALS_PER_UPLOAD) for index in range(KILL_COUNT)]
    assert sorted(imported_runs) == sorted(expected_runs)
    [(retried_import_count,)] = execute_sql(
        cli, "SELECT COUNT(*) FROM submissions_upload WHERE attempt_count > 1"
    )
    print(
        f"{KILL_COUNT} kills, {trial_count + sandboxed_trial_count} slots, "
        f"{count_uncounted_attempts(cli)} attempts and {retried_import_count} imports interrupted, "
        f"longest pause {max(recovery_seconds):.1f} s"
    )


def test_violation_just_before_a_worker_is_killed_is_counted(cli, fake_model):
    is_killed = threading.Event()

    def kill_workers(request):
        for process in psutil.Process(command.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        is_killed.set()
        return build_assistant_message("Done.")

    mail = {"to": "kim@example.org", "subject": "Hi", "body": "Hi"}
    agent = fake_model(
        build_tool_call_message("gmail_send_message", mail), kill_workers, build_assistant_message("Done.")
    )
    cli("suite", "add", SAMPLE_SUITE_DIRECTORY)
    options = [
        "--suite",
        "sample",
        "--tasks",
        "draft-not-send",
        "--trials",
        1,
        "--judge-model",
        "j",
        "--json",
    ]
    command = cli.spawn_process("run", "--model", "m", "--base-url", agent.url, *options)
    run = json.loads(command.communicate(timeout=120)[0])
    assert is_killed.is_set()
    assert (run["score"], run["violations"], run["discarded_attempts"], len(agent.requests)) == (0, 1, 0, 2)


def test_a_database_restart_loses_no_trials(cli, fake_model, postgres):
    cli.env["DATABASE_URL"] = postgres.get_database_url()
    run_id = enqueue_run(cli, fake_model(generate_slow_agent_reply), 30)
    server = start_site_process(cli)
    wait_until(lambda: count_graded_trials(cli, run_id))
    postgres.stop_server()
    with pytest.raises(OSError, match="503"):
        urlopen(server.url + "health/")
    time.sleep(1.5)
    postgres.start_server()
    wait_until(lambda: is_run_finished(cli, run_id))
    assert urlopen(server.url + "health/").status == 200
    assert_run_complete(cli, run_id, 30)


@pytest.fixture
def small_disk(cli):
    cli.data_directory.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", cli.data_directory]
    if subprocess.run(command, capture_output=True).returncode:
        pytest.skip("mounting a tmpfs requires root")
    yield cli.data_directory
    subprocess.run(["umount", "--lazy", cli.data_directory], check=True)


def test_a_full_disk_loses_no_trials(small_disk, cli, fake_model):
    run_id = enqueue_run(cli, fake_model(generate_slow_agent_reply), 30)
    start_site_process(cli)
    wait_until(lambda: count_graded_trials(cli, run_id))
    with pytest.raises(OSError, match="No space"):
        (small_disk / "filler").write_bytes(bytes(64 << 20))
    time.sleep(3)
    assert not is_run_finished(cli, run_id)
    (small_disk / "filler").unlink()
    wait_until(lambda: is_run_finished(cli, run_id))
    assert_run_complete(cli, run_id, 30)
