"""Calls to the sandbox tools. The guest executes them; the host validates arguments and converts results."""

from dataclasses import replace
from typing import Any

import msgspec

from grading.evidence.blob_store import BlobStore
from grading.evidence.sanitization import sanitize_text
from grading.evidence.schema import ToolCall
from runs.harness.blob_io import store_media
from runs.harness.sandbox.guest.protocol import OperationResult
from runs.harness.sandbox.session import COMMAND_GRACE_SECONDS, Sandbox
from runs.harness.tools.result import ImageContent, ToolResult
from runs.harness.tools.sandbox_schemas import parse_tool_arguments

TOOL_TIMEOUT_SECONDS = 120
MIN_BASH_TIMEOUT_SECONDS = 1
MAX_DOWNLOAD_BYTES = 128 << 20


async def call_sandbox_tool(
    sandbox: Sandbox, call: ToolCall, timeout_seconds: float, blobs: BlobStore
) -> ToolResult:
    """Execute `call` in `sandbox`, and store any downloaded file in `blobs`.

    Invalid arguments give status 422. As in the official benchmark, a failed command or a missing file still
    gives status 200.
    """
    try:
        arguments = parse_tool_arguments(call.name, call.arguments)
    except msgspec.ValidationError as error:
        return ToolResult.from_body({"error": f"Bad arguments for {call.name}: {error}"}, status=422)
    if call.name == "Download":
        arguments["max_bytes"] = min(arguments["max_bytes"], MAX_DOWNLOAD_BYTES)
    if call.name == "Bash":
        result = await _send_bash_request(sandbox, arguments, timeout_seconds)
    else:
        result = await sandbox.send_request(
            call.name, arguments, timeout_seconds=min(timeout_seconds, TOOL_TIMEOUT_SECONDS)
        )
    return await _store_media_and_build_result(result, blobs)


async def _send_bash_request(
    sandbox: Sandbox, arguments: dict[str, Any], max_timeout_seconds: float
) -> OperationResult:
    requested_seconds = max(arguments["timeout"] / 1000, MIN_BASH_TIMEOUT_SECONDS)
    timeout_seconds = min(requested_seconds, max_timeout_seconds)
    return await sandbox.send_request(
        "Bash",
        {"command": arguments["command"], "timeout_seconds": timeout_seconds},
        timeout_seconds=timeout_seconds + COMMAND_GRACE_SECONDS,
    )


async def _store_media_and_build_result(result: OperationResult, blobs: BlobStore) -> ToolResult:
    """Convert the guest's `result`. Its files are images if the body has `labels`, and downloads if not."""
    body = sanitize_text(result.body)
    if "labels" in body:
        labeled_contents = zip(result.files, body.pop("labels"), strict=True)
        images = tuple(ImageContent(content, "image/jpeg", label) for content, label in labeled_contents)
        return replace(ToolResult.from_body(body | {"frame_count": len(images)}), images=images)
    files = [await store_media(blobs, content, body["mime_type"], body["path"]) for content in result.files]
    return replace(ToolResult.from_body(body), files=tuple(files))
