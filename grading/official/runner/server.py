"""The main loop of the grader process."""

import os
import shutil
import signal
import tempfile
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import msgspec

from grading.official.protocol import GraderFailure, GraderJob
from grading.official.runner.job_execution import execute_job

MAX_ERROR_LENGTH = 500


def serve_jobs(file_descriptor: int, timeout_seconds: int) -> None:
    """Respond to jobs on the pipe `file_descriptor`, one at a time, until the worker closes it.

    A job that exceeds `timeout_seconds` terminates the process.
    """
    connection = Connection(file_descriptor)
    # Graders sleep only before they retry a judge request, and the stub judge responds immediately.
    time.sleep = lambda duration_seconds: None
    with suppress(EOFError, OSError), tempfile.TemporaryDirectory(prefix="clawboard-grader-") as directory:
        os.chdir(directory)
        tempfile.tempdir = str(Path.cwd())
        while True:
            encoded_job = connection.recv_bytes()
            # SIGALRM terminates this process even if the worker, which would kill it, has died.
            signal.alarm(timeout_seconds)
            encoded_response = _handle_job(encoded_job)
            signal.alarm(0)
            _clear_directory(Path(directory))
            connection.send_bytes(encoded_response)


def _handle_job(encoded_job: bytes) -> bytes:
    """Execute a job and return the encoded response. Any exception, even SystemExit, is a GraderFailure."""
    try:
        job = msgspec.json.decode(encoded_job, type=GraderJob)
        return msgspec.json.encode(execute_job(job))
    except BaseException as error:
        return msgspec.json.encode(GraderFailure(_format_grader_error(error)))


def _format_grader_error(error: BaseException) -> str:
    """Describe `error`, with the innermost line of grader code in its traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    grader_frames = [frame for frame in frames if frame.filename.endswith("/grader.py")]
    location = ""
    if grader_frames:
        location = f" at {grader_frames[-1].filename}, line {grader_frames[-1].lineno}"
    return f"The grader failed{location}: {repr(error)[:MAX_ERROR_LENGTH]}"


def _clear_directory(directory: Path) -> None:
    for path in directory.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
