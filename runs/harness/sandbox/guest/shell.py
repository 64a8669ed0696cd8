"""Command execution with a timeout and an output limit."""

import contextlib
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

from .protocol import JsonObject, OperationResult
from .workspace import write_entries

MAX_OUTPUT_BYTES = 30_000
MAX_VERIFIER_OUTPUT_BYTES = 1_000_000
READ_CHUNK_BYTES = 1 << 20
TIMEOUT_EXIT_CODE = -1
SHIM_DIRECTORY = Path("/tmp/.sandbox")
ENVIRONMENT_VARIABLES = {
    "PATH": f"/usr/local/bin:/usr/bin:/bin:{SHIM_DIRECTORY}",
    "HOME": "/tmp",
    "LANG": "C.UTF-8",
    "TZ": "UTC",
    "MPLBACKEND": "Agg",
    "PYTHONDONTWRITEBYTECODE": "1",
    # Each thread of a numerical library reserves memory and counts toward the process limit.
    "OMP_NUM_THREADS": "2",
}
# Puts a script's directory last on sys.path, so that a json.py in it cannot shadow the standard module.
SITECUSTOMIZE_SOURCE = """\
import os, sys
sys.path.append(os.path.dirname(os.path.abspath(sys.argv[0])))
"""


class HeadTailBuffer:
    """A buffer that retains the first and the last `max_bytes // 2` bytes of a stream."""

    def __init__(self, max_bytes: int) -> None:
        self._max_part_bytes = max_bytes // 2
        self._total_bytes = 0
        self._head = b""
        self._tail = b""

    @property
    def omitted_byte_count(self) -> int:
        return self._total_bytes - len(self._head) - len(self._tail)

    def append_chunk(self, chunk: bytes) -> None:
        free_head_bytes = self._max_part_bytes - len(self._head)
        self._total_bytes += len(chunk)
        self._head += chunk[:free_head_bytes]
        self._tail = (self._tail + chunk[free_head_bytes:])[-self._max_part_bytes :]

    def decode_text(self) -> str:
        """Return the retained text, with a marker in place of any omitted bytes."""
        marker = f"\n[{self.omitted_byte_count} bytes left out]\n" if self.omitted_byte_count else ""
        return (self._head + marker.encode() + self._tail).decode(errors="replace")


def prepare_shell_environment() -> None:
    """Set the environment variables, and recreate SHIM_DIRECTORY with `python` and sitecustomize.py."""
    os.environ.update(ENVIRONMENT_VARIABLES)
    write_entries(
        SITECUSTOMIZE_SOURCE.encode(),
        entries=[
            {"path": SHIM_DIRECTORY, "is_directory": True},
            {"path": SHIM_DIRECTORY / "python", "link_target": sys.executable},
            {"path": SHIM_DIRECTORY / "sitecustomize.py"},
        ],
    )


def run_bash_command(command: str, timeout_seconds: float) -> OperationResult:
    """Implement Bash: run `command` in a new shell."""
    return OperationResult(run_command(["bash", "-c", command], timeout_seconds))


def run_verifier(command: list[str], timeout_seconds: float) -> OperationResult:
    """Run `command` in an environment where the agent's files cannot shadow Python modules."""
    prepare_shell_environment()  # An earlier verifier may have run agent code that modified the shims.
    os.environ.update(PYTHONSAFEPATH="1", PYTHONNOUSERSITE="1", PYTHONPATH=str(SHIM_DIRECTORY))
    try:
        return OperationResult(run_command(command, timeout_seconds, MAX_VERIFIER_OUTPUT_BYTES))
    except FileNotFoundError:
        return OperationResult({"exit_code": 127, "stdout": "", "stderr": f"{command[0]}: command not found"})


def list_installed_software() -> OperationResult:
    """List the programs on PATH by name, and the top-level Python modules as `python:NAME`."""
    software: list[str] = []
    for directory in os.get_exec_path():
        software.extend(path.name for path in Path(directory).glob("*") if path.exists())
    for directory in sys.path[1:]:  # The first entry is the guest's archive.
        software.extend(f"python:{path.name.partition('.')[0]}" for path in Path(directory).glob("*"))
    return OperationResult({"software": software})


def run_command(
    command: list[str], timeout_seconds: float, max_output_bytes: int = MAX_OUTPUT_BYTES
) -> JsonObject:
    """Run `command`, and return its `exit_code`, `stdout` and `stderr`.

    Return as soon as the command exits; its background processes keep running. After `timeout_seconds`, kill
    its process group and report TIMEOUT_EXIT_CODE. `max_output_bytes` applies to each stream.
    """
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
    )
    assert process.stdout
    assert process.stderr
    stdout_buffer = HeadTailBuffer(max_output_bytes)
    stderr_buffer = HeadTailBuffer(max_output_bytes)
    buffer_by_fd = {process.stdout.fileno(): stdout_buffer, process.stderr.fileno(): stderr_buffer}
    open_fds = _read_output_and_get_open_fds(process, buffer_by_fd, timeout_seconds)
    exit_code = process.poll()
    if exit_code is None:
        os.killpg(process.pid, signal.SIGKILL)
        stderr_buffer.append_chunk(f"Timed out after {round(timeout_seconds, 1):g}s".encode())
        exit_code = TIMEOUT_EXIT_CODE
    for pipe_fd in open_fds:
        _discard_further_output(pipe_fd)
    body = {
        "exit_code": exit_code,
        "stdout": stdout_buffer.decode_text(),
        "stderr": stderr_buffer.decode_text(),
    }
    if stdout_buffer.omitted_byte_count or stderr_buffer.omitted_byte_count:
        body["truncated"] = True
    return body


def _read_output_and_get_open_fds(
    process: subprocess.Popen[bytes], buffer_by_fd: dict[int, HeadTailBuffer], timeout_seconds: float
) -> set[int]:
    """Copy each pipe to its buffer until `process` exits or times out. Return the pipes not yet at EOF."""
    open_fds = set(buffer_by_fd)
    process_pidfd = os.pidfd_open(process.pid)
    deadline = time.monotonic() + timeout_seconds
    while (remaining_seconds := deadline - time.monotonic()) > 0:
        # Poll before reading the pipes, so that the command's last output is never missed.
        has_exited = process.poll() is not None
        readable_fds, _, _ = select.select([process_pidfd, *open_fds], [], [], remaining_seconds)
        for pipe_fd in open_fds.intersection(readable_fds):
            if chunk := os.read(pipe_fd, READ_CHUNK_BYTES):
                buffer_by_fd[pipe_fd].append_chunk(chunk)
            else:
                open_fds.remove(pipe_fd)
        if has_exited:
            break
    return open_fds


def _discard_further_output(pipe_fd: int) -> None:
    """Start a process that drains `pipe_fd`, unless the pipe is at EOF.

    Without a reader, a background process would be killed by SIGPIPE at its next write.
    """
    readable_fds, _, _ = select.select([pipe_fd], [], [], 0)
    is_at_eof = bool(readable_fds) and not os.read(pipe_fd, 1)
    if not is_at_eof:
        with contextlib.suppress(OSError):
            subprocess.Popen(["cat"], stdin=pipe_fd, stdout=subprocess.DEVNULL)
