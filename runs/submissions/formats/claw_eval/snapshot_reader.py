"""Conversion of the snapshot directory that the official harness saves beside a trace into artifacts."""

import mimetypes
from pathlib import PurePosixPath
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from grading.evidence.schema import Artifact, Media
from grading.formats.path_redaction import redact_paths
from grading.official.program import OVERWRITTEN_FILE_ERROR
from runs.submissions.files.input_file import SNAPSHOT_DIRECTORY_SUFFIX, InputFile
from runs.submissions.files.json_parsing import convert_to_schema, load_json_file
from runs.submissions.files.secret_scan import scan_for_secrets
from runs.submissions.formats.parsed import Alert
from tasks_app import blobs

SNAPSHOT_INDEX_FILENAME = "snapshot_index.json"
# The official harness truncates a command's stdout and stderr to this many characters.
_TRUNCATED_OUTPUT_LENGTH = 2000
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
# This artifact error is part of the evidence, so rewording it changes its digest.
_MISSING_FILE_ERROR = "The upload does not hold this file."

# The files of one snapshot directory, by filename.
SnapshotFiles = dict[str, InputFile]


class SnapshotFileEntry(Struct, omit_defaults=True):
    """A file in the snapshot index. The official harness sets `size` only for a binary file."""

    container_path: str
    saved_as: str | None = None
    size: int | None = None
    error: str | None = None


class SnapshotCommandEntry(Struct):
    """A verifier command and its output in the snapshot index."""

    cmd: str
    exit_code: Annotated[int, Meta(ge=-(2**32), le=2**32)] | None = None
    stdout: str | None = None
    stderr: str | None = None
    error: str | None = None


class SnapshotIndex(Struct):
    """The content of `snapshot_index.json`."""

    files: list[SnapshotFileEntry] = []
    commands: list[SnapshotCommandEntry] = []


class ParsedSnapshot(NamedTuple):
    """A snapshot's artifacts. `is_complete` is true if it has an index and no artifact is missing or truncated."""

    artifacts: tuple[Artifact, ...]
    is_complete: bool
    alerts: list[Alert]


def get_snapshot_directory(trace_path: PurePosixPath) -> PurePosixPath:
    """Return the directory in which the harness saves the snapshot of the trace at `trace_path`."""
    return trace_path.with_name(trace_path.stem + SNAPSHOT_DIRECTORY_SUFFIX)


def read_and_store_snapshot(files: SnapshotFiles) -> ParsedSnapshot:
    """Store the snapshot's files as blobs, and return an artifact for each file and verifier command."""
    index = _load_snapshot_index(files)
    # The harness saves files without their directories, so the last of several with one name overwrites the others.
    last_entry_by_filename = {entry.saved_as: entry for entry in index.files}
    artifacts = []
    alerts = []
    for number, entry in enumerate(index.files, 1):
        path = entry.container_path
        if entry.error:
            artifact = Artifact(number, "file", path, error=_redact_other_paths(entry.error, path))
        elif last_entry_by_filename[entry.saved_as] is not entry:
            artifact = Artifact(number, "file", path, error=OVERWRITTEN_FILE_ERROR, is_truncated=True)
        elif entry.saved_as not in files:
            artifact = Artifact(number, "file", path, error=_MISSING_FILE_ERROR, is_truncated=True)
        else:
            content = files[entry.saved_as].read_bytes()
            artifact = _store_file_artifact(number, entry, content)
            alerts += scan_for_secrets(content)
        artifacts.append(artifact)
    for number, command in enumerate(index.commands, len(index.files) + 1):
        artifacts.append(_build_verifier_artifact(number, command))
    is_complete = SNAPSHOT_INDEX_FILENAME in files and not any(
        artifact.is_truncated for artifact in artifacts
    )
    return ParsedSnapshot(tuple(artifacts), is_complete, alerts)


def _load_snapshot_index(files: SnapshotFiles) -> SnapshotIndex:
    """Parse the index among `files`, or build one that lists all of them if there is none."""
    if index_file := files.get(SNAPSHOT_INDEX_FILENAME):
        return convert_to_schema(index_file, load_json_file(index_file), SnapshotIndex, strict=False)
    entries = [SnapshotFileEntry(name, saved_as=name, size=file.size) for name, file in files.items()]
    return SnapshotIndex(files=entries)


def _redact_other_paths(message: str, container_path: str) -> str:
    """Redact the paths in `message`, except `container_path`, which is in the sandbox and is not private."""
    placeholder = "\0"
    return redact_paths(message.replace(container_path, placeholder)).replace(placeholder, container_path)


def _store_file_artifact(number: int, entry: SnapshotFileEntry, content: bytes) -> Artifact:
    """Store `content` as a blob. The artifact is marked as truncated if the index declares a different size."""
    media = Media(blobs.put(content), _detect_mime_type(entry, content), len(content))
    is_truncated = entry.size is not None and entry.size != len(content)
    return Artifact(number, "file", entry.container_path, media=media, is_truncated=is_truncated)


def _detect_mime_type(entry: SnapshotFileEntry, content: bytes) -> str:
    # The harness converts images, and the first page of a PDF, to PNG without renaming them.
    if content.startswith(_PNG_SIGNATURE):
        return "image/png"
    extension = entry.container_path.rpartition(".")[2].lower()
    default_type = "text/plain" if entry.size is None else "application/octet-stream"
    return mimetypes.types_map.get(f".{extension}", default_type)


def _build_verifier_artifact(number: int, command: SnapshotCommandEntry) -> Artifact:
    stdout = command.stdout or ""
    stderr = command.stderr or ""
    return Artifact(
        number,
        kind="verifier",
        name=command.cmd,
        command=command.cmd,
        exit_code=command.exit_code,
        stdout=stdout,
        stderr=stderr,
        error=redact_paths(command.error or ""),
        is_truncated=_TRUNCATED_OUTPUT_LENGTH in (len(stdout), len(stderr)),
    )
