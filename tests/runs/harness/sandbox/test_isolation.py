"""Isolation and resource limits of the sandbox, on both backends.

A test of a limit requests at most twice SMALL_QUOTA, so it is harmless even if the limit is not enforced.
"""

import asyncio
import json
import os
import socket
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from runs.harness.requirements import get_unrunnable_reason
from runs.harness.sandbox import backend_selection
from runs.harness.sandbox.docker_backend import CONTAINER_LABEL, get_process_identity
from runs.harness.sandbox.run_command import run_sandboxed_command
from runs.harness.sandbox.session import open_sandbox
from tests.runs.harness.sandbox.trials import (
    SMALL_QUOTA,
    build_bash_call,
    create_task_spec,
    run_trial,
    write_single_task_suite,
)
from tests.support.environment import PROJECT_ROOT
from tests.support.fake_model import build_assistant_message, build_tool_call_message
from tests.support.waiting import wait_until

# Starts processes until the limit is reached, and prints how many it started.
SPAWN_SCRIPT = """
import subprocess
processes = []
try:
    for _ in range(80): processes.append(subprocess.Popen(['sleep', '30']))
finally:
    print(len(processes))
    for process in processes: process.kill(); process.wait()
"""
# Runs a sandbox that contains a process whose name is the format argument.
WORKER_SCRIPT = """
from tests.runs.harness.sandbox.trials import build_bash_call, run_trial
run_trial(build_bash_call("(exec -a %s sleep 60) & sleep 60"))
"""


def run_bash_commands(backend, *commands):
    """Run `commands` in one sandbox with SMALL_QUOTA, and return the response bodies."""

    async def send_commands():
        async with open_sandbox(backend, SMALL_QUOTA) as sandbox:
            return [await send_bash_request(sandbox, command) for command in commands]

    return asyncio.run(send_commands())


async def send_bash_request(sandbox, command):
    result = await sandbox.send_request("Bash", {"command": command, "timeout_seconds": 60})
    return result.body


def is_process_running(process_name):
    command_lines = (process.info["cmdline"] for process in psutil.process_iter(["cmdline"]))
    return any(command_line and command_line[0] == process_name for command_line in command_lines)


def has_container(backend, worker_pid):
    """Return whether a container created by the process `worker_pid` exists."""
    labels = [container["Labels"].get(CONTAINER_LABEL, "") for container in backend.api.containers(all=True)]
    return any(f"/{worker_pid}/" in label for label in labels)


def test_agent_is_unprivileged_and_can_write_only_to_sandbox_directories(backend):
    script = "id -u; grep CapEff /proc/self/status; find / /usr /etc /dev /workspace /tmp -prune -writable"
    (body,) = run_trial(build_bash_call(script)).response_bodies
    assert body["stdout"].split() == ["1000", "CapEff:", "0" * 16, "/workspace", "/tmp"]


def test_api_keys_data_directory_and_project_files_are_inaccessible(backend, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-canary")
    paths = [os.environ["CLAWBOARD_HOME"], PROJECT_ROOT / "fixtures"]
    environment_body, *listing_bodies = run_trial(
        build_bash_call("env; cat /proc/*/environ /proc/*/cmdline"),
        *(build_bash_call(f"ls {path}") for path in paths),
    ).response_bodies
    assert "HOME=/tmp" in environment_body["stdout"]
    assert "canary" not in environment_body["stdout"]
    assert all("No such file" in body["stderr"] for body in listing_bodies)


def test_data_directory_inside_a_shared_host_path_is_hidden(bubblewrap_backend, monkeypatch):
    assert run_trial(build_bash_call("ls /usr/share/doc")).response_bodies[0]["stdout"]
    monkeypatch.setenv("CLAWBOARD_HOME", "/usr/share/doc")
    (body,) = run_trial(build_bash_call("ls /usr/share/doc")).response_bodies
    assert body == {"exit_code": 0, "stdout": "", "stderr": ""}


def test_sandbox_has_no_network_access(backend):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect_command = f"echo >/dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        connect_body, routes_body = run_trial(
            build_bash_call(connect_command), build_bash_call("tail -n +2 /proc/net/route")
        ).response_bodies
    assert "Connection refused" in connect_body["stderr"]
    assert routes_body["stdout"] == ""


def test_files_do_not_persist_between_sandboxes(backend):
    run_trial(build_bash_call("touch a /tmp/a"))
    (body,) = run_trial(build_bash_call("ls /workspace /tmp")).response_bodies
    assert body["stdout"].split() == ["/tmp:", "/workspace:"]


def test_disk_processes_and_memory_are_limited(backend):
    allocate_command = "python3 -c 'import time; x = b\"x\" * (120 << 20); time.sleep(20)'"
    disk_body, spawn_body, single_process_body, two_process_body, final_body = run_bash_commands(
        backend,
        "head -c 12M /dev/zero >big",
        f'python3 -c "{SPAWN_SCRIPT}"',
        "python3 -c 'b\"x\" * (300 << 20)'",
        f"{allocate_command} & {allocate_command} & wait -n",
        "echo alive",
    )
    assert "No space left" in disk_body["stderr"]
    assert 20 < int(spawn_body["stdout"]) < 40
    assert "MemoryError" in single_process_body["stderr"]
    assert two_process_body["exit_code"] == 137
    assert final_body["stdout"] == "alive\n"


def test_command_duration_and_output_are_limited(backend):
    timeout_body, truncated_body = run_trial(
        build_bash_call("echo begun; sleep 9", timeout=1500), build_bash_call("seq 12000")
    ).response_bodies
    assert timeout_body == {"exit_code": -1, "stdout": "begun\n", "stderr": "Timed out after 1.5s"}
    assert truncated_body["truncated"]
    assert len(truncated_body["stdout"]) < 31_000
    assert truncated_body["stdout"].startswith("1\n2\n")
    assert truncated_body["stdout"].endswith("\n12000\n")


def test_background_process_survives_between_calls(backend):
    start_call = build_bash_call(
        "timeout 30 sh -c 'until test -e go; do sleep 0.02; done; echo words; touch done' &"
    )
    wait_call = build_bash_call("touch go; until test -e done; do sleep 0.02; done", timeout=30_000)
    assert [body["exit_code"] for body in run_trial(start_call, wait_call).response_bodies] == [0, 0]


def test_agent_cannot_kill_the_guest_or_write_to_its_stdout(backend):
    namespace_guard = f"test $(readlink /proc/self/ns/pid) != '{Path('/proc/self/ns/pid').readlink()}'"
    kill_body, forgery_body, final_body = run_trial(
        build_bash_call(f"{namespace_guard} && kill -9 1 $PPID"),
        build_bash_call(f"{namespace_guard} && echo x >/proc/1/fd/1"),
        build_bash_call("echo alive"),
    ).response_bodies
    assert "was killed" in kill_body["error"]
    assert "Permission denied" in forgery_body["stderr"]
    assert final_body["stdout"] == "alive\n"


def test_sandbox_exits_when_its_worker_is_killed(backend):
    process_name = uuid.uuid4().hex
    with subprocess.Popen([sys.executable, "-c", WORKER_SCRIPT % process_name], cwd=PROJECT_ROOT) as worker:
        try:
            wait_until(lambda: is_process_running(process_name))
        finally:
            worker.kill()
    wait_until(lambda: not is_process_running(process_name), 30)
    if backend.name == "docker":
        wait_until(lambda: not has_container(backend, worker.pid), 30)


def test_run_completes_without_leaked_sandboxes_after_workers_are_killed(backend, cli, fake_model, tmp_path):
    process_name = uuid.uuid4().hex
    model = fake_model(
        build_tool_call_message("Bash", {"command": f"(exec -a {process_name} sleep 120) & sleep 120"}),
        build_assistant_message("Done."),
    )
    cli("suite", "add", write_single_task_suite(tmp_path / "suite", "wait"))
    options = ["--model", "m", "--base-url", model.url, "--suite", "own", "--trials", 1, "--json"]
    with cli.spawn_process("run", *options) as command:
        try:
            wait_until(lambda: is_process_running(process_name))
            workers = [
                worker for cluster in psutil.Process(command.pid).children() for worker in cluster.children()
            ]
            if backend.name == "docker":  # Simulates a worker that died before starting its container.
                backend.api.create_container(
                    backend.image, "true", labels={CONTAINER_LABEL: get_process_identity(workers[0].pid)}
                )
            for worker in workers:
                with suppress(psutil.NoSuchProcess):
                    worker.kill()
            run = json.loads(command.communicate(timeout=100)[0])
        finally:
            command.kill()
    assert (run["trials_graded"], run["score"]) == (1, 1)
    assert not is_process_running(process_name)
    if backend.name == "docker":
        assert not [worker for worker in workers if has_container(backend, worker.pid)]


def test_orphan_removal_removes_only_containers_of_dead_workers(docker_backend):
    label = {CONTAINER_LABEL: f"{socket.gethostname()}/{os.getpid()}/-1"}
    orphan_id = docker_backend.api.create_container(docker_backend.image, "true", labels=label)["Id"]

    async def remove_orphans_while_sandbox_is_open():
        async with open_sandbox(docker_backend) as sandbox:
            backend_selection.remove_orphaned_containers()
            return await send_bash_request(sandbox, "echo alive")

    assert asyncio.run(remove_orphans_while_sandbox_is_open())["stdout"] == "alive\n"
    assert orphan_id not in str(docker_backend.api.containers(all=True))


def test_sandboxed_command_reads_input_files_and_returns_output_files(backend):
    content = os.urandom(3_000_000)
    result = asyncio.run(
        run_sandboxed_command(["cp", "-v", "in/a b", "out.bin"], {"in/a b": content}, ["*.bin", "absent"])
    )
    assert (result.exit_code, result.files) == (0, {"/workspace/out.bin": content})
    assert "out.bin" in result.stdout


@pytest.mark.parametrize(
    ("backend_name", "expected_message"), [("bubblewrap", "bwrap is not installed"), ("host", "must be")]
)
def test_unavailable_backend_is_explained_in_the_unrunnable_reason(
    monkeypatch, backend_name, expected_message
):
    monkeypatch.setenv("CLAWBOARD_SANDBOX", backend_name)
    monkeypatch.setenv("PATH", "/nowhere")
    assert expected_message in get_unrunnable_reason(create_task_spec())
