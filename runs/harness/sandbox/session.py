"""The host's connection to a running sandbox, and the limits on concurrent sandboxes."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import psutil

from grading.evidence.errors import InfrastructureError
from grading.evidence.sanitization import sanitize_text
from runs.harness.sandbox.backend import (
    DEFAULT_QUOTA,
    SandboxBackend,
    SandboxPipes,
    SandboxQuota,
    build_guest_archive,
)
from runs.harness.sandbox.guest import protocol
from runs.harness.sandbox.guest.protocol import InternalOperation, OperationRequest, OperationResult

INTERNAL_OPERATION_TIMEOUT_SECONDS = 120
# A request's timeout exceeds its command's by this much, so that a timed-out command's output is returned.
COMMAND_GRACE_SECONDS = 5
# The host waits this much longer than a request's timeout before it treats the guest as unresponsive.
RESPONSE_GRACE_SECONDS = 60
MEMORY_BYTES_PER_SANDBOX = 256 << 20
MIN_OPEN_SANDBOXES = 2
MAX_OPEN_SANDBOXES = 200
MAX_STDERR_CHARACTERS = 500


class SandboxCapacity:
    """The concurrency limits for sandboxes.

    `open_slots` limits how many exist, according to the host's memory. `active_slots` limits how many run an
    operation, according to CLAWBOARD_SANDBOX_JOBS or the CPU count.
    """

    def __init__(self) -> None:
        max_active = int(os.environ.get("CLAWBOARD_SANDBOX_JOBS") or 2 * (os.cpu_count() or 1))
        max_open = psutil.virtual_memory().total // MEMORY_BYTES_PER_SANDBOX
        self.active_slots = asyncio.Semaphore(max(max_active, 1))
        self.open_slots = asyncio.Semaphore(min(max(max_open, MIN_OPEN_SANDBOXES), MAX_OPEN_SANDBOXES))


_capacity_by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, SandboxCapacity] = WeakKeyDictionary()


def get_sandbox_capacity() -> SandboxCapacity:
    """Return the limits shared by all sandboxes of the running event loop."""
    loop = asyncio.get_running_loop()
    if loop not in _capacity_by_loop:
        _capacity_by_loop[loop] = SandboxCapacity()
    return _capacity_by_loop[loop]


class Sandbox:
    """A client for the guest of one sandbox. It supports one request at a time."""

    def __init__(self, pipes: SandboxPipes, quota: SandboxQuota) -> None:
        self._pipes = pipes
        self.quota = quota

    async def send_request(
        self,
        operation: str,
        arguments: Mapping[str, Any],
        files: Sequence[bytes] = (),
        *,
        timeout_seconds: float = INTERNAL_OPERATION_TIMEOUT_SECONDS,
        kill_other_processes: bool = False,
    ) -> OperationResult:
        """Run `operation` in the guest. OperationRequest describes the parameters.

        A failed operation returns a body with an `error`. Raise InfrastructureError if the sandbox itself
        exits or does not respond.
        """
        request = OperationRequest(operation, arguments, timeout_seconds, kill_other_processes, files)
        try:
            async with asyncio.timeout(timeout_seconds + RESPONSE_GRACE_SECONDS):
                await self._write_request(request)
                return await self._read_result()
        except TimeoutError:
            message = f"The sandbox did not respond to the operation {operation}."
            raise InfrastructureError("sandbox", message) from None
        except (asyncio.IncompleteReadError, OSError):
            stderr = (await self._pipes.read_stderr()).decode(errors="replace").strip()
            message = f"The sandbox exited unexpectedly. {stderr[-MAX_STDERR_CHARACTERS:]}".strip()
            raise InfrastructureError("sandbox", message) from None

    async def run_internal_operation(
        self, operation: InternalOperation, arguments: Mapping[str, Any], files: Sequence[bytes] = ()
    ) -> OperationResult:
        """Kill the sandbox's other processes and run `operation`. Raise InfrastructureError if it fails."""
        result = await self.send_request(operation, arguments, files, kill_other_processes=True)
        if "error" in result.body:
            message = f"The sandbox operation {operation} failed: {sanitize_text(result.body['error'])}"
            raise InfrastructureError("sandbox", message)
        return result

    async def write_files(self, files: Mapping[str, bytes]) -> None:
        """Write `files`, replacing whatever exists at their paths. Relative paths are under /workspace."""
        entries = [{"path": path} for path in files]
        await self.run_internal_operation(
            InternalOperation.WRITE_ENTRIES, {"entries": entries}, list(files.values())
        )

    async def _write_request(self, request: OperationRequest) -> None:
        for chunk in protocol.encode_message(request):
            self._pipes.writer.write(chunk)
            await self._pipes.writer.drain()

    async def _read_result(self) -> OperationResult:
        reader = self._pipes.reader
        prefix = await reader.readexactly(protocol.LENGTH_PREFIX.size)
        (header_length,) = protocol.LENGTH_PREFIX.unpack(prefix)
        fields, file_sizes = protocol.decode_header(await reader.readexactly(header_length))
        files = [await reader.readexactly(size) for size in file_sizes]
        return protocol.build_operation_result(fields, files)


@contextlib.asynccontextmanager
async def open_sandbox(
    backend: SandboxBackend, quota: SandboxQuota = DEFAULT_QUOTA
) -> AsyncIterator[Sandbox]:
    """Wait for a free slot and start a sandbox. On exit, destroy it with all its processes and files."""
    capacity = get_sandbox_capacity()
    async with capacity.open_slots, contextlib.AsyncExitStack() as stack:
        async with capacity.active_slots:
            try:
                pipes = await stack.enter_async_context(backend.start_sandbox(quota))
            except OSError as error:
                raise InfrastructureError("sandbox", f"The sandbox did not start: {error}") from error
            pipes.writer.write(build_guest_archive())
            sandbox = Sandbox(pipes, quota)
            await sandbox.write_files({})  # An empty request waits until the guest is ready.
        yield sandbox
