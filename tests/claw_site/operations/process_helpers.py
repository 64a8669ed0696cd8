"""Helpers that run a site as real processes and inspect it through its database."""

import os
import re
import sqlite3
import time
from contextlib import closing, suppress

import httpx2
import psutil

from tests.runs.submissions import samples
from tests.support.environment import PROJECT_ROOT, SAMPLE_SUITE_DIRECTORY
from tests.support.fake_model import build_assistant_message, build_tool_call_message

SAMPLE_WORKLOAD = SAMPLE_SUITE_DIRECTORY, "sample", "contact-on-call"
WORKBENCH_WORKLOAD = PROJECT_ROOT / "tests/runs/viewer/suite", "workbench", "tally"
MARKER_SLEEP_SECONDS = f"600.{os.getpid()}"

LAUNCH_SCRIPT_TEMPLATE = """
from runs.launching.forms import LaunchForm
form = LaunchForm({fields!r}, is_command_line=True)
assert form.is_valid(), form.errors
print(form.launch_runs("test")[0].pk)
"""


def generate_slow_agent_reply(request):
    time.sleep(0.15)
    if len(request["messages"]) > 4:
        return build_assistant_message("555-0177")
    return build_tool_call_message("contacts_search", {"query": "Dana"}, call_id=None)


def enqueue_run(cli, agent, trial_count, concurrency=4, workload=SAMPLE_WORKLOAD):
    """Queue a run without waiting for it, and return its id."""
    suite_directory, suite, task = workload
    cli("suite", "add", suite_directory)
    fields = {"model": "m", "base_url": agent.url, "suite": suite, "tasks": task}
    fields |= {"trials": trial_count, "concurrency": concurrency}
    return int(cli("shell", "-v0", "-c", LAUNCH_SCRIPT_TEMPLATE.format(fields=fields)).stdout)


def post_trace_archive(server, token, model, trial_count):
    """Upload an archive of `trial_count` traces. Return the response, or None if the server is unreachable."""
    traces = (samples.build_trace_events(f"{model}-task-{n}", model=model) for n in range(trial_count))
    file = ("upload.zip", samples.build_zip_archive(samples.build_trace_files(*traces, directory=model)))
    with suppress(httpx2.TransportError):
        headers = {"Authorization": f"Bearer {token}"}
        response = httpx2.post(
            f"{server.url}api/v1/uploads/", files={"file": file}, headers=headers, timeout=60
        )
        return response.raise_for_status()


def find_leaked_processes():
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if process.info["cmdline"] == ["sleep", MARKER_SLEEP_SECONDS]
    ]


def execute_sql(cli, sql):
    if url := cli.env.get("DATABASE_URL"):
        import psycopg

        connection = psycopg.connect(url)
    else:
        connection = sqlite3.connect(cli.data_directory / "clawboard.sqlite3", timeout=30)
    with closing(connection):
        return connection.execute(sql).fetchall()


def count_graded_trials(cli, run_id):
    sql = f"SELECT COUNT(*) FROM runs_trial WHERE run_id = {run_id} AND state = 'graded'"
    [(trial_count,)] = execute_sql(cli, sql)
    return trial_count


def is_run_finished(cli, run_id):
    return execute_sql(cli, f"SELECT state FROM runs_run WHERE id = {run_id}") == [("finished",)]


def assert_run_complete(cli, run_id, trial_count):
    """Assert that each slot has one counted trial with score 1, and that only failed attempts were repeated."""
    rows = execute_sql(
        cli, f"SELECT slot, counted, score, stop FROM runs_trial WHERE run_id = {run_id} ORDER BY slot"
    )
    counted_scores = [(slot, score) for slot, counted, score, _ in rows if counted]
    assert counted_scores == [(slot, 1) for slot in range(1, trial_count + 1)]
    assert {stop for _, counted, _, stop in rows if not counted} <= {"error"}
    assert "rebuilt" not in cli("verify").stdout


def count_uncounted_attempts(cli):
    [(attempt_count,)] = execute_sql(cli, "SELECT COUNT(*) FROM runs_trial WHERE NOT counted")
    return attempt_count


def start_site_process(cli):
    """Run `clawboard start`, and return the process with the site's URL as its `url` attribute."""
    process = cli.spawn_process("start", "--port", "0", "--no-demo")
    process.url = read_site_url(process)
    return process


def read_site_url(process):
    for line in process.stdout:
        if match := re.search(r"http://\S+/", line):
            return match[0]
    raise AssertionError("`clawboard start` exited without printing a URL")


def find_site_processes(cli):
    """Return every live process whose CLAWBOARD_HOME is the data directory of `cli`."""
    return [
        process
        for process in psutil.process_iter(["environ"])
        if (process.info["environ"] or {}).get("CLAWBOARD_HOME") == str(cli.data_directory)
    ]
