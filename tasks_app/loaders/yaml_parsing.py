"""Reads YAML and JSON files into typed values, and reports each error with its file and line."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from grading.evidence.sanitization import parse_untrusted_json, sanitize_text
from tasks_app.loaders.document_limits import MAX_DOCUMENT_BYTES, validate_json_limits, validate_yaml_limits
from tasks_app.loaders.error_hints import format_syntax_hint, format_validation_hint
from tasks_app.loaders.yaml12 import Yaml12Loader

T = TypeVar("T")
# The mapping keys and list indexes that lead from the root of a document to one value.
KeyPath = Sequence[str | int]
# One segment of a path in a msgspec error, such as `$.rubric[0].check.where[...]`.
_ERROR_PATH_SEGMENT_PATTERN = re.compile(r"\.(?P<field>\w+)|\[(?P<index>\d+)]|\[\.\.\.]")


class TaskFileError(ValueError):
    """An error in a file of a task or a suite. An error that concerns the entire file is reported at line 1."""

    def __init__(self, path: Path, message: str, *, line_number: int = 1) -> None:
        super().__init__(f"{path}, line {line_number}: {message}")


def read_yaml(path: Path, target_type: type[T]) -> T:
    """Parse the file at `path` and convert it to `target_type`. A `.json` file is parsed as JSON.

    Raise `TaskFileError` if the file is unreadable, malformed, too large, or does not match `target_type`.
    """
    document = _parse_file(path)
    try:
        return msgspec.convert(document, target_type)
    except msgspec.ValidationError as error:
        message = str(error).partition(" - at `")[0]
        location = list(_iter_error_path_keys(document, target_type, str(error)))
        location += re.findall(r"unknown field `(.*)`", message)
        hint = format_validation_hint(message, target_type)
        raise build_file_error(path, location, message + hint) from None


def build_file_error(path: Path, location: KeyPath, message: str) -> TaskFileError:
    """Build an error for the value at `location` in the file at `path`, with its key path and line number."""
    if location:
        dotted_location = ".".join(map(str, location))
        message = f"{dotted_location}: {message}"
    return TaskFileError(path, message, line_number=_find_line_number(path, location))


def _find_line_number(path: Path, location: KeyPath) -> int:
    """Return the 1-based line number of the deepest part of `location` that exists in the file at `path`."""
    try:
        node = yaml.compose(path.read_bytes(), Yaml12Loader)
    except yaml.YAMLError:
        return 1  # Some valid JSON is not valid YAML.
    line_index = 0
    for key in location:
        if isinstance(node, yaml.SequenceNode) and isinstance(key, int) and key < len(node.value):
            node = node.value[key]
            line_index = node.start_mark.line
        elif isinstance(node, yaml.MappingNode):
            for key_node, value_node in node.value:
                if key_node.value == key:
                    node = value_node
                    line_index = key_node.start_mark.line
    return line_index + 1


def _parse_file(path: Path) -> Any:
    content = _read_limited_bytes(path)
    try:
        if path.suffix.lower() == ".json":
            document = parse_untrusted_json(content)
            validate_json_limits(document)
            return document
        validate_yaml_limits(content)
        return sanitize_text(yaml.load(content, Yaml12Loader))
    except yaml.MarkedYAMLError as error:
        raise _build_syntax_error(path, content, error) from None
    except yaml.reader.ReaderError as error:
        line_number = content.count(b"\n", 0, error.position) + 1
        raise TaskFileError(
            path, f"is not plain UTF-8 text: {error.reason}", line_number=line_number
        ) from None
    except ValueError as error:
        raise TaskFileError(path, str(error), line_number=getattr(error, "lineno", 1)) from None


def _read_limited_bytes(path: Path) -> bytes:
    """Read the file at `path`. Raise `TaskFileError` if it is unreadable or exceeds `MAX_DOCUMENT_BYTES`."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_DOCUMENT_BYTES + 1)
    except OSError as error:
        raise TaskFileError(path, f"cannot be read: {error.strerror}") from None
    except ValueError as error:  # The operating system cannot represent the path.
        raise TaskFileError(path, str(error)) from None
    if len(content) > MAX_DOCUMENT_BYTES:
        raise TaskFileError(path, f"is larger than {MAX_DOCUMENT_BYTES:,} bytes")
    return content


def _build_syntax_error(path: Path, content: bytes, error: yaml.MarkedYAMLError) -> TaskFileError:
    line_number = error.problem_mark.line + 1 if error.problem_mark else 1
    message = str(error.problem)
    if error.context_mark:
        message += f" {error.context} from line {error.context_mark.line + 1}"
    return TaskFileError(path, message + format_syntax_hint(content, line_number), line_number=line_number)


def _iter_error_path_keys(document: Any, target_type: type, error_message: str) -> Iterator[str | int]:
    """Yield the keys and indexes that lead to the value that msgspec's `error_message` refers to.

    Entries are removed from `document` in the process.
    """
    _, separator, error_path = error_message.rpartition("`$")
    if not separator:
        return
    value = document
    for segment in _ERROR_PATH_SEGMENT_PATTERN.finditer(error_path):
        key: str | int
        if segment["field"]:
            key = segment["field"]
        elif segment["index"]:
            key = int(segment["index"])
        else:
            key = _isolate_invalid_entry(value, document, target_type, error_message)
        yield key
        value = value[key]


def _isolate_invalid_entry(
    mapping: dict[str, Any], document: Any, target_type: type, error_message: str
) -> str:
    """Reduce `mapping`, a part of `document`, to the entry that causes `error_message`, and return its key.

    msgspec reports every mapping key as `[...]`, so `document` is converted with one entry at a time.
    """
    for key, value in list(mapping.items()):
        mapping.clear()
        mapping[key] = value
        if _get_conversion_error_message(document, target_type) == error_message:
            break
    return next(iter(mapping))


def _get_conversion_error_message(document: Any, target_type: type) -> str:
    try:
        msgspec.convert(document, target_type)
    except msgspec.ValidationError as error:
        return str(error)
    return ""
