"""Runs the commands of official graders in the sandbox, because they pass an agent's files to ffmpeg."""

import asyncio
from collections.abc import Mapping

from grading.official.protocol import GraderCommand, GraderCommandResult
from runs.harness.sandbox.run_command import run_sandboxed_command

WORKSPACE_PREFIX = "/workspace/"


async def run_grader_commands(
    commands: list[GraderCommand], content_by_digest: Mapping[str, bytes]
) -> list[GraderCommandResult]:
    """Run each of `commands`, which must not be empty, and return the results in the same order."""
    # The first command runs alone, so that a missing program is reported once.
    first_result = await _run_grader_command(commands[0], content_by_digest)
    other_results = await asyncio.gather(
        *(_run_grader_command(command, content_by_digest) for command in commands[1:])
    )
    return [first_result, *other_results]


async def _run_grader_command(
    command: GraderCommand, content_by_digest: Mapping[str, bytes]
) -> GraderCommandResult:
    """Run `command` with its files in the workspace. Files that start empty are returned as its outputs."""
    files = {
        WORKSPACE_PREFIX + name: content_by_digest[digest] for name, digest in command.file_digests.items()
    }
    output_paths = [path for path, content in files.items() if not content]
    result = await run_sandboxed_command(command.arguments, files, output_paths)
    output_files = {
        path.removeprefix(WORKSPACE_PREFIX): result.files[path]
        for path in output_paths
        if path in result.files
    }
    return GraderCommandResult(result.exit_code, result.stdout.encode(), result.stderr.encode(), output_files)
