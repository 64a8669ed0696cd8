"""Redacts the directories of a submitter's machine, which often contain user names, from uploaded text."""

import re
from typing import Any

_SEGMENT_REGEX = r"[^\s\\/'\"`<>|:;,()\[\]{}]+"
_EXTENSION_REGEX = r"\.(?:jsonl?|ya?ml|py|txt|md|csv|log|pdf|png|jpe?g|gif|webp|mp[34]|wav|html|db)"
# A directory name may contain spaces, as in C:\Users\Ann Lee\, but a path's last segment ends at a space.
_DIRECTORY_REGEX = rf"(?!{_SEGMENT_REGEX}{_EXTENSION_REGEX} ){_SEGMENT_REGEX}(?: {_SEGMENT_REGEX}){{0,3}}"
_PATH_PATTERN = re.compile(
    # The start of a path: a drive, a UNC host, ~/, ./, ../, a root other than /workspace, or a file:// URL.
    rf"(?:(?<![\w.~/:\\<>…-])(?:[A-Za-z]:[\\/]+|\\\\+|~/|(?:\.\.?/)+|/(?!workspace\b))|(?<=file://)/)"
    rf"(?:{_SEGMENT_REGEX}[\\/]+(?:{_DIRECTORY_REGEX}[\\/]+)*)(?P<last_segment>{_SEGMENT_REGEX})?"
    # A relative path in the official harness's output directory.
    rf"|(?<![\w./-])traces/(?:{_SEGMENT_REGEX}/)+(?P<last_trace_segment>{_SEGMENT_REGEX})?"
)
_SEPARATOR_PATTERN = re.compile(r"[\\/]")
_PATH_FIELD_PATTERN = re.compile(r"(?:^|_)(?:path|file|dir|directory|folder|cwd|root)s?$")
_FILENAME_PATTERN = re.compile(rf".*{_EXTENSION_REGEX}\.?")


def redact_paths(text: str) -> str:
    """Replace each path in `text` with an ellipsis, followed by its file name if it has one.

    Sandbox paths, which begin with /workspace, are retained.
    """
    if "/" not in text and "\\" not in text:
        return text
    return _PATH_PATTERN.sub(_format_redacted_match, text)


def redact_json_paths(value: Any, field_name: str = "") -> Any:
    """Return a copy of the JSON `value` with `redact_paths` applied to its keys and strings.

    `field_name` is the key of `value` in its parent object. If it denotes a path, as `output_dir` does, the
    entire string is treated as one, even if it is relative.
    """
    if isinstance(value, dict):
        return {redact_paths(key): redact_json_paths(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [redact_json_paths(item, field_name) for item in value]
    if not isinstance(value, str):
        return value
    if _PATH_FIELD_PATTERN.search(field_name) and not value.startswith("/workspace"):
        segments = _SEPARATOR_PATTERN.split(value)
        if len(segments) > 1:
            return _format_redacted_path(segments[-1])
    return redact_paths(value)


def _format_redacted_match(match: re.Match[str]) -> str:
    return _format_redacted_path(match["last_segment"] or match["last_trace_segment"])


def _format_redacted_path(last_segment: str | None) -> str:
    """Retain `last_segment` only if it is a file name.

    A file name helps to diagnose an error, whereas a directory name may be a user's name.
    """
    if last_segment and _FILENAME_PATTERN.fullmatch(last_segment):
        return f"…/{last_segment}"
    return "…"
