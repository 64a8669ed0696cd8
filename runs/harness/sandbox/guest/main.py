"""Process 1 of a sandbox: runs each operation in a child process, and exits when its input is closed.

The agent's processes have the same user id. However, no signal from inside the sandbox reaches process 1, and
a process that is not dumpable can be neither traced nor opened through /proc.
"""

import contextlib
import ctypes
import os
import resource
import select
import shutil
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NoReturn

from . import browser, files, media, shell, workspace
from .protocol import (
    ErrorCode,
    GuestOperationError,
    InternalOperation,
    OperationRequest,
    OperationResult,
    encode_message,
    read_request,
)

PR_SET_DUMPABLE = 4
STDIN_FD, STDOUT_FD, STDERR_FD = 0, 1, 2
MONITOR_INTERVAL_SECONDS = 0.1
# The agent reads this prefix in the result of BrowserScreenshot. The host uses the error code instead.
BROWSER_LAUNCH_ERROR_PREFIX = "Unstarted"
HANDLER_BY_OPERATION: dict[str, Callable[..., OperationResult]] = {
    "Bash": shell.run_bash_command,
    "Read": files.read_file,
    "Write": files.write_file,
    "Edit": files.edit_file,
    "Glob": files.list_matching_files,
    "Grep": files.search_file_contents,
    "Download": files.download_file,
    "ReadMedia": media.read_media,
    "BrowserScreenshot": browser.capture_page_screenshots,
    InternalOperation.RENDER_PAGE: browser.render_and_save_frames,
    InternalOperation.RUN_VERIFIER: shell.run_verifier,
    InternalOperation.LIST_INSTALLED_SOFTWARE: shell.list_installed_software,
    InternalOperation.WRITE_ENTRIES: workspace.write_entries,
    InternalOperation.REMOVE_MATCHING_PATHS: workspace.remove_matching_paths,
    InternalOperation.COLLECT_FILES: workspace.collect_files,
    InternalOperation.EXPORT_WORKSPACE: workspace.export_workspace,
}


def serve_requests(max_memory_bytes: int, max_processes: int, max_file_bytes: int) -> None:
    """Apply the resource limits, then handle requests from standard input until it is closed.

    BOOTSTRAP_SCRIPT in the host's backend.py calls this function. A `max_processes` of 0 sets no limit.
    """
    if os.getpid() != 1:
        sys.exit("The guest must be process 1 of a sandbox, because it kills every process that it can see.")
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _set_resource_limits(max_memory_bytes, max_processes, max_file_bytes)
    shell.prepare_shell_environment()
    os.chdir(workspace.WORKSPACE_DIRECTORY)
    while True:
        _monitor_processes_until_input(max_memory_bytes)
        request = read_request(sys.stdin.buffer)
        if request is None:
            return
        _handle_request(request, max_memory_bytes)
        del request  # Frees the request's files before the next request is read.
        sys.stdout.buffer.flush()


def _set_resource_limits(max_memory_bytes: int, max_processes: int, max_file_bytes: int) -> None:
    limits = {
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_DATA: max_memory_bytes,
        resource.RLIMIT_FSIZE: max_file_bytes,
    }
    if max_processes:
        limits[resource.RLIMIT_NPROC] = max_processes
    for resource_id, limit in limits.items():
        with contextlib.suppress(ValueError):  # The inherited hard limit is already lower.
            resource.setrlimit(resource_id, (limit, limit))


def _monitor_processes_until_input(max_memory_bytes: int) -> None:
    """Monitor background processes until standard input is readable or none of them remains."""
    while _monitor_processes(max_memory_bytes):
        readable_fds, _, _ = select.select([STDIN_FD], [], [], MONITOR_INTERVAL_SECONDS)
        if readable_fds:
            return


def _handle_request(request: OperationRequest, max_memory_bytes: int) -> None:
    """Run `request` in a child process, and write its result to standard output."""
    if request.kill_other_processes:
        _kill_all_processes()
    with os.fdopen(os.memfd_create("result"), "w+b") as result_file:
        try:
            child_pid = os.fork()
        except OSError:
            _kill_all_processes()
            error_message = "The sandbox ran out of processes, so all of them were ended. Try again."
        else:
            if child_pid == 0:
                _run_operation_and_exit(request, result_file)
            error_message = _wait_for_child(child_pid, request.timeout_seconds, max_memory_bytes)
        if error_message:
            sys.stdout.buffer.writelines(encode_message(OperationResult({"error": error_message})))
        else:
            result_file.seek(0)
            shutil.copyfileobj(result_file, sys.stdout.buffer)


def _run_operation_and_exit(request: OperationRequest, result_file: BinaryIO) -> NoReturn:
    """In the child process, detach from the host's pipes, write the result to `result_file` and exit."""
    try:
        os.setsid()
        null_fd = os.open(os.devnull, os.O_RDWR)
        for standard_fd in (STDIN_FD, STDOUT_FD, STDERR_FD):
            os.dup2(null_fd, standard_fd)
        result_file.writelines(encode_message(_run_operation(request)))
        result_file.flush()
        os._exit(0)
    finally:
        os._exit(1)


def _run_operation(request: OperationRequest) -> OperationResult:
    """Call the operation's handler, and convert any exception to an error result."""
    try:
        return HANDLER_BY_OPERATION[request.operation](*request.files, **request.arguments)
    except GuestOperationError as error:
        return OperationResult({"error": str(error)})
    except browser.BrowserLaunchError as error:
        body = {"error": f"{BROWSER_LAUNCH_ERROR_PREFIX}: {error}"}
        return OperationResult(body, error_code=ErrorCode.BROWSER_LAUNCH_FAILED)
    except Exception as error:
        return OperationResult({"error": f"{type(error).__name__}: {error}"})


def _wait_for_child(child_pid: int, timeout_seconds: float, max_memory_bytes: int) -> str:
    """Wait for the child to exit, or kill it after `timeout_seconds`.

    Return an error message, or an empty string if the child exited normally.
    """
    deadline = time.monotonic() + timeout_seconds
    child_pidfd = os.pidfd_open(child_pid)
    try:
        while True:
            readable_fds, _, _ = select.select([STDIN_FD, child_pidfd], [], [], MONITOR_INTERVAL_SECONDS)
            if readable_fds:
                break
            if time.monotonic() > deadline:
                os.kill(child_pid, signal.SIGKILL)
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child_pid, signal.SIGKILL)
                return f"Timed out after {timeout_seconds:.0f}s"
            _monitor_processes(max_memory_bytes, unreaped_pid=child_pid)
    finally:
        os.close(child_pidfd)
    if STDIN_FD in readable_fds:  # The host sends nothing while it waits for a result, so this is EOF.
        os._exit(0)
    _, wait_status = os.waitpid(child_pid, 0)
    return "The tool's process was killed." if wait_status else ""


def _monitor_processes(max_memory_bytes: int, unreaped_pid: int = 0) -> bool:
    """Reap exited processes, and kill the largest ones until the total memory is within `max_memory_bytes`.

    The process `unreaped_pid` is left for the caller to reap. Return whether any other process remains.
    """
    memory_bytes_by_pid = {}
    for pid in _list_other_process_ids():
        if pid != unreaped_pid:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)
        with contextlib.suppress(OSError):
            memory_bytes_by_pid[pid] = _read_private_memory_bytes(pid)
    while sum(memory_bytes_by_pid.values()) > max_memory_bytes:
        largest_pid = max(memory_bytes_by_pid, key=memory_bytes_by_pid.__getitem__)
        del memory_bytes_by_pid[largest_pid]
        with contextlib.suppress(ProcessLookupError):
            os.kill(largest_pid, signal.SIGKILL)
    return bool(memory_bytes_by_pid)


def _list_other_process_ids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1"]  # noqa: PTH208


def _read_private_memory_bytes(pid: int) -> int:
    _, resident_pages, shared_pages, *_ = Path(f"/proc/{pid}/statm").read_bytes().split()
    return (int(resident_pages) - int(shared_pages)) * resource.getpagesize()


def _kill_all_processes() -> None:
    """Kill and reap every process in the sandbox except this one."""
    with contextlib.suppress(ProcessLookupError, ChildProcessError):
        while True:
            os.kill(-1, signal.SIGKILL)
            os.wait()
