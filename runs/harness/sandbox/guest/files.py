"""The agent's file tools. Their parameters are those of the tool schemas.

The bodies use the keys that the official graders read.
"""

import base64
import mimetypes
from itertools import islice
from pathlib import Path
from typing import TextIO

from . import media, shell
from .protocol import GuestOperationError, JsonObject, OperationResult
from .workspace import iter_matching_paths, require_file

MAX_READ_CHARACTERS = 100_000
MAX_INLINE_BYTES = 30_000
MAX_LISTED_FILES = 200
BINARY_DETECTION_BYTES = 8192
GREP_TIMEOUT_SECONDS = 30
GREP_FLAG_BY_MODE = {"files_with_matches": "-l", "count": "-c", "content": "-n"}


def read_file(file_path: str, offset: int | None, limit: int | None, pages: str | None) -> OperationResult:
    """Implement Read: return a PDF or an image as JPEGs, a binary file as base64 and any other as text."""
    path = require_file(file_path)
    suffix = path.suffix.lower()
    if suffix == ".pdf":
        return media.read_pdf(path, pages)
    if suffix in media.IMAGE_SUFFIXES:
        return media.read_image(path)
    if _is_binary_file(path):
        return OperationResult({**_build_base64_body(path, content_key="content"), "encoding": "base64"})
    return _read_text_file(path, offset, limit)


def write_file(file_path: str, content: str) -> OperationResult:
    """Implement Write: create or replace a file, and create its parent directories."""
    path = Path(file_path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    byte_count = path.write_bytes(content.encode())
    return OperationResult({"written": str(path), "bytes": byte_count})


def edit_file(file_path: str, old_string: str, new_string: str, replace_all: bool) -> OperationResult:
    """Implement Edit: replace `old_string`, which must occur exactly once unless `replace_all` is set."""
    path = require_file(file_path)
    content = path.read_bytes()
    old_bytes, new_bytes = old_string.encode(), new_string.encode()
    if old_bytes not in content and b"\r\n" in content:  # Read converts every line ending to \n.
        old_bytes = old_bytes.replace(b"\n", b"\r\n")
        new_bytes = new_bytes.replace(b"\n", b"\r\n")
    match_count = content.count(old_bytes) if old_bytes else 0
    if not match_count:
        raise GuestOperationError(f"old_string does not occur in {path}")
    if match_count > 1 and not replace_all:
        raise GuestOperationError(
            f"old_string occurs {match_count} times in {path}. Give more context, or set replace_all."
        )
    path.write_bytes(content.replace(old_bytes, new_bytes))
    return OperationResult({"edited": str(path), "replacements": match_count})


def list_matching_files(pattern: str, path: str | None) -> OperationResult:
    """Implement Glob: list the first MAX_LISTED_FILES files that match `pattern` in the directory `path`."""
    base_directory = str(Path(path or "").absolute())
    matches = sorted(match for match in iter_matching_paths(pattern, base_directory) if match.is_file())
    body: JsonObject = {"files": [_describe_file(match) for match in matches[:MAX_LISTED_FILES]]}
    if len(matches) > MAX_LISTED_FILES:
        body |= {"truncated": True, "total": len(matches)}
    return OperationResult(body)


def search_file_contents(
    pattern: str,
    path: str,
    glob: str | None,
    output_mode: str,
    case_insensitive: bool,
    context_lines: int | None,
    after_context: int | None,
    before_context: int | None,
    head_limit: int | None,
    multiline: bool,
) -> OperationResult:
    """Implement Grep: search `path` recursively for the Perl-style regular expression `pattern`."""
    command = ["grep", "-rP", GREP_FLAG_BY_MODE[output_mode]]
    if case_insensitive:
        command.append("-i")
    if multiline:
        command.append("-z")
    for flag, line_count in (("-C", context_lines), ("-A", after_context), ("-B", before_context)):
        if line_count is not None:
            command.append(f"{flag}{line_count}")
    if glob:
        command.append(f"--include={glob.removeprefix('**/')}")
    grep_result = shell.run_command([*command, "-e", pattern, "--", path], GREP_TIMEOUT_SECONDS)
    lines = grep_result["stdout"].replace("\0", "\n").splitlines(keepends=True)
    body = {"output": "".join(lines[: head_limit or None]), "exit_code": grep_result["exit_code"]}
    if grep_result["stderr"]:
        body["error"] = grep_result["stderr"]
    return OperationResult(body)


def download_file(path: str, max_bytes: int) -> OperationResult:
    """Implement Download: return a file for the host to record, and inline it as base64 if it is small."""
    file_path = require_file(path)
    size_bytes = file_path.stat().st_size
    if size_bytes > max_bytes:
        raise GuestOperationError(
            f"{file_path} has {size_bytes} bytes, which is more than max_bytes ({max_bytes})"
        )
    body = {"path": str(file_path), **_build_base64_body(file_path, content_key="content_b64")}
    return OperationResult(body, [file_path.read_bytes()])


def _is_binary_file(path: Path) -> bool:
    with path.open("rb") as file:
        return b"\0" in file.read(BINARY_DETECTION_BYTES)


def _read_text_file(path: Path, offset: int | None, limit: int | None) -> OperationResult:
    """Read up to MAX_READ_CHARACTERS. The lines are numbered if `offset` or `limit` is set."""
    with path.open(encoding="utf-8", errors="replace") as file:
        if offset is None and limit is None:
            content = file.read(MAX_READ_CHARACTERS + 1)
        else:
            content = _read_numbered_lines(file, first_line_number=max(offset or 1, 1), max_lines=limit)
    body: JsonObject = {
        "content": content[:MAX_READ_CHARACTERS],
        "mime_type": _guess_mime_type(path, default="text/plain"),
        "encoding": "utf-8",
    }
    if len(content) > MAX_READ_CHARACTERS:
        body |= {"truncated": True, "note": "Use offset and limit to read the rest."}
    return OperationResult(body)


def _read_numbered_lines(file: TextIO, first_line_number: int, max_lines: int | None) -> str:
    """Read lines until the text exceeds MAX_READ_CHARACTERS. A `max_lines` of 0 or None sets no limit."""
    start_index = first_line_number - 1
    stop_index = start_index + max_lines if max_lines else None
    content = ""
    for line_number, line in islice(enumerate(file, 1), start_index, stop_index):
        content += f"{line_number:6}\t{line}"
        if len(content) > MAX_READ_CHARACTERS:
            break
    return content


def _describe_file(path: Path) -> JsonObject:
    return {
        "path": str(path),
        "size_bytes": path.stat().st_size,
        "mime_type": _guess_mime_type(path, default="unknown"),
    }


def _build_base64_body(path: Path, content_key: str) -> JsonObject:
    """Describe a file, with its content as base64 under `content_key` unless it exceeds MAX_INLINE_BYTES."""
    size_bytes = path.stat().st_size
    body = {"mime_type": _guess_mime_type(path, default="application/octet-stream"), "size_bytes": size_bytes}
    if size_bytes > MAX_INLINE_BYTES:
        note = "The content is too long to show as base64."
        return body | {content_key: "", "truncated": True, "note": note}
    return body | {content_key: base64.b64encode(path.read_bytes()).decode()}


def _guess_mime_type(path: Path, default: str) -> str:
    return mimetypes.guess_type(path.name)[0] or default
