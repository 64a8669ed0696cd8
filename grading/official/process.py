"""The worker's client for the grader process."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from multiprocessing import Pipe
from pathlib import Path
from tempfile import gettempdir

import msgspec

from grading.evidence.errors import InfrastructureError
from grading.official.protocol import GraderJob, GraderResponse

GRADER_TIMEOUT_SECONDS = 60
# The process terminates itself this long after the timeout, in case the worker is no longer there to kill it.
_ALARM_GRACE_SECONDS = 5
_IMPORT_ROOT = Path(__file__).parents[2]
_BOOTSTRAP_SCRIPT = """\
import json, sys
sys.path[:] = json.loads(sys.argv[1])
from grading.official.runner.server import serve_jobs
serve_jobs(int(sys.argv[2]), int(sys.argv[3]))"""
_response_decoder = msgspec.json.Decoder(GraderResponse)


class GraderProcess:
    """A subprocess that executes grader jobs one at a time. It starts on first use and restarts after an exit.

    It inherits no environment variables, and therefore no API keys. Its stdout and stderr are discarded.
    """

    def __init__(self, timeout_seconds: int = GRADER_TIMEOUT_SECONDS) -> None:
        self._timeout_seconds = timeout_seconds
        # The single thread serializes access to the pipe.
        self._executor = ThreadPoolExecutor(max_workers=1)
        self._process: subprocess.Popen[bytes] | None = None

    async def send_request(self, job: GraderJob) -> GraderResponse:
        """Send `job` and return the response. Raise InfrastructureError if the process times out or exits."""
        loop = asyncio.get_running_loop()
        encoded_job = msgspec.json.encode(job)
        encoded_response = await loop.run_in_executor(
            self._executor, self._send_job_and_receive_response, encoded_job
        )
        response: GraderResponse = _response_decoder.decode(encoded_response)
        return response

    def close(self) -> None:
        """Close the pipe, which ends the process, and wait for it to exit."""
        if self._process:
            self._connection.close()
            self._process.wait()
            self._process = None

    def _send_job_and_receive_response(self, encoded_job: bytes) -> bytes:
        if self._process is None or self._process.poll() is not None:
            self._process = self._start_process()
        try:
            self._connection.send_bytes(encoded_job)
            if self._connection.poll(self._timeout_seconds):
                return self._connection.recv_bytes()
            error_message = f"The grader timed out after {self._timeout_seconds} seconds."
        except (EOFError, OSError):
            error_message = "The grader process exited without a response."
        self._process.kill()
        self.close()
        raise InfrastructureError("grader", error_message)

    def _start_process(self) -> "subprocess.Popen[bytes]":
        self._connection, child_connection = Pipe()
        import_paths = [str(_IMPORT_ROOT), *(str(Path(path).resolve()) for path in sys.path)]
        alarm_seconds = self._timeout_seconds + _ALARM_GRACE_SECONDS
        script_arguments = [json.dumps(import_paths), str(child_connection.fileno()), str(alarm_seconds)]
        with child_connection:
            return subprocess.Popen(
                [sys.executable, "-I", "-S", "-X", "utf8", "-c", _BOOTSTRAP_SCRIPT, *script_arguments],
                env={"TMPDIR": gettempdir()},
                pass_fds=[child_connection.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )


@cache
def get_shared_grader_process() -> GraderProcess:
    """Return the GraderProcess that all gradings in this worker use."""
    return GraderProcess()
