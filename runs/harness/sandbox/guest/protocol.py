"""The protocol between the host and the guest.

A message is a length prefix, a JSON header of that length, and the files whose sizes the header lists.
"""

import json
import struct
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any, BinaryIO, NamedTuple

JsonObject = dict[str, Any]

LENGTH_PREFIX = struct.Struct("!I")


class InternalOperation(StrEnum):
    """The operations that only the harness requests. Every other operation is named after an agent's tool."""

    RENDER_PAGE = "render_and_save_frames"
    RUN_VERIFIER = "run_verifier"
    LIST_INSTALLED_SOFTWARE = "list_installed_software"
    WRITE_ENTRIES = "write_entries"
    REMOVE_MATCHING_PATHS = "remove_matching_paths"
    COLLECT_FILES = "collect_files"
    EXPORT_WORKSPACE = "export_workspace"


class ErrorCode(StrEnum):
    """The failures that the host must distinguish from an ordinary `error` in a result's body."""

    BROWSER_LAUNCH_FAILED = "browser_launch_failed"


class GuestOperationError(Exception):
    """An operation cannot be performed as requested. The message becomes the `error` of the result's body."""


class OperationRequest(NamedTuple):
    """A request to the guest. The handler of `operation` is called with `*files` and `**arguments`.

    The guest kills the operation after `timeout_seconds`. With `kill_other_processes`, it first kills every
    other process in the sandbox.
    """

    operation: str
    arguments: Mapping[str, Any]
    timeout_seconds: float
    kill_other_processes: bool
    files: Sequence[bytes] = ()


class OperationResult(NamedTuple):
    """The guest's response. If the operation failed, `body` has an `error` message.

    `error_code` is separate from `body`, because the body of a tool's result is passed to the agent.
    """

    body: JsonObject
    files: Sequence[bytes] = ()
    error_code: ErrorCode | None = None


def encode_message(message: OperationRequest | OperationResult) -> list[bytes]:
    """Serialize `message` as chunks to be written in order. The files are not copied."""
    fields = message._asdict()
    del fields["files"]
    header = json.dumps([fields, [len(content) for content in message.files]]).encode()
    return [LENGTH_PREFIX.pack(len(header)) + header, *message.files]


def decode_header(header: bytes) -> tuple[JsonObject, list[int]]:
    """Return a message's fields other than `files`, and the size of each file that follows `header`."""
    fields, file_sizes = json.loads(header)
    return fields, file_sizes


def build_operation_result(fields: JsonObject, files: Sequence[bytes]) -> OperationResult:
    """Build a result from the `fields` that `decode_header` returned and the `files` that followed."""
    error_code = ErrorCode(fields["error_code"]) if fields["error_code"] else None
    return OperationResult(fields["body"], files, error_code)


def read_request(stream: BinaryIO) -> OperationRequest | None:
    """Read the next request from `stream`. Return None if the host has closed it."""
    prefix = stream.read(LENGTH_PREFIX.size)
    if not prefix:
        return None
    (header_length,) = LENGTH_PREFIX.unpack(prefix)
    fields, file_sizes = decode_header(stream.read(header_length))
    return OperationRequest(**fields, files=[stream.read(size) for size in file_sizes])
