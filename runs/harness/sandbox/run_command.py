"""Execution of a single command in a temporary sandbox."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from runs.harness.sandbox.backend_selection import require_backend
from runs.harness.sandbox.guest.protocol import InternalOperation
from runs.harness.sandbox.guest.shell import TIMEOUT_EXIT_CODE
from runs.harness.sandbox.session import COMMAND_GRACE_SECONDS, get_sandbox_capacity, open_sandbox


@dataclass(frozen=True)
class SandboxCommandResult:
    """The outcome of a command. `exit_code` is -1 after a timeout. `files` is keyed by absolute path."""

    exit_code: int
    stdout: str
    stderr: str
    files: dict[str, bytes]


async def run_sandboxed_command(
    command: Sequence[str],
    files: Mapping[str, bytes],
    output_patterns: Sequence[str] = (),
    timeout_seconds: float = 60,
) -> SandboxCommandResult:
    """Write `files` to a new sandbox, run `command`, and collect the files that match `output_patterns`.

    Paths and patterns must be under /workspace or /tmp. Raise InfrastructureError if the program
    `command[0]` is not installed.
    """
    backend = await require_backend(command[:1])
    async with open_sandbox(backend) as sandbox, get_sandbox_capacity().active_slots:
        await sandbox.write_files(files)
        command_result = await sandbox.send_request(
            InternalOperation.RUN_VERIFIER,
            {"command": list(command), "timeout_seconds": timeout_seconds},
            timeout_seconds=timeout_seconds + COMMAND_GRACE_SECONDS,
        )
        collected = await sandbox.run_internal_operation(
            InternalOperation.COLLECT_FILES, {"patterns": list(output_patterns)}
        )
    output_paths = [entry["path"] for entry in collected.body["entries"] if "error" not in entry]
    body = command_result.body
    return SandboxCommandResult(
        exit_code=body.get("exit_code", TIMEOUT_EXIT_CODE),
        stdout=body.get("stdout", ""),
        stderr=body["stderr"] if "stderr" in body else body["error"],
        files=dict(zip(output_paths, collected.files, strict=True)),
    )
