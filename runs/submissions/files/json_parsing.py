"""Parsing of uploaded JSON, with limits on nesting depth and value count, and schema validation."""

import json
import re
from itertools import islice
from typing import Any, TypeVar

import msgspec

from grading.evidence.sanitization import parse_untrusted_json
from runs.errors import OperationError
from runs.submissions.files import limits
from runs.submissions.files.input_file import InputFile

T = TypeVar("T")
NOT_UTF8_MESSAGE = "is not UTF-8 text. Save the file again with UTF-8 encoding."
MAX_ERROR_DETAIL_LENGTH = 500
# Matches everything up to the next comma or opening bracket outside a string.
_JSON_VALUE_PATTERN = re.compile(rb'(?:"(?:[^"\\]++|\\.)*+"?|[^",\[{]++)*+(?:[,\[{]|\Z)', re.DOTALL)
# The location that ends a msgspec error message, such as "at `$[0].trials[2].task_score`".
_ERROR_PATH_PATTERN = re.compile(r" - at `\$((?:\.\w+|\[\d+\])+)`\Z")


class JsonDepthError(ValueError):
    def __init__(self) -> None:
        super().__init__(f"the JSON is nested more than {limits.MAX_JSON_DEPTH} levels deep")


class JsonValueLimiter:
    """A running count of one file's JSON values, limited to MAX_JSON_VALUES.

    Values are counted before they are parsed, because 3 bytes of JSON can allocate an 80-byte object.
    """

    def __init__(self, file: InputFile) -> None:
        self._file = file
        self._remaining_count = limits.MAX_JSON_VALUES

    def validate_value_count(self, content: bytes) -> None:
        """Add the values in `content` to the count. Raise OperationError if it exceeds the limit."""
        # Every value takes at least one byte, so a smaller file cannot exceed the limit.
        if self._file.size <= limits.MAX_JSON_VALUES:
            return
        matches = islice(_JSON_VALUE_PATTERN.finditer(content), self._remaining_count + 1)
        self._remaining_count -= sum(1 for _ in matches)
        if self._remaining_count < 0:
            raise OperationError(f"{self._file} exceeds the limit of {limits.MAX_JSON_VALUES:,} JSON values.")


def parse_json(content: bytes, extra_depth: int = 0) -> Any:
    """Parse `content`. Raise ValueError if it is invalid or nested deeper than MAX_JSON_DEPTH + `extra_depth`.

    `extra_depth` allows for the levels in which Clawboard's own export files wrap uploaded values.
    """
    value = _decode_json(content)
    max_possible_depth = content.count(b"[") + content.count(b"{")
    if max_possible_depth > limits.MAX_JSON_DEPTH:
        _validate_depth(value, limits.MAX_JSON_DEPTH + extra_depth)
    return value


def _decode_json(content: bytes) -> Any:
    # msgspec is faster, but it preserves NUL characters, and rejects the NaN and unpaired surrogates that
    # Python's json module writes.
    if b"\\u0000" in content:
        return parse_untrusted_json(content)
    try:
        return msgspec.json.decode(content)
    except RecursionError:
        raise JsonDepthError from None
    except msgspec.DecodeError:
        return parse_untrusted_json(content)


def _validate_depth(value: Any, max_depth: int) -> None:
    """Raise JsonDepthError if `value` has more than `max_depth` levels of objects and arrays."""
    containers = [value] if type(value) in (dict, list) else []
    for _ in range(max_depth):
        containers = _collect_child_containers(containers)
        if not containers:
            return
    raise JsonDepthError


def _collect_child_containers(containers: list[Any]) -> list[Any]:
    child_containers = []
    for container in containers:
        children = container.values() if type(container) is dict else container
        for child in children:
            if type(child) is dict or type(child) is list:
                child_containers.append(child)
    return child_containers


def load_json_file(file: InputFile, content: bytes | None = None, extra_depth: int = 0) -> Any:
    """Parse `file` as JSON, or raise an OperationError that names it.

    Pass `content` if the file has been read already; MAX_TABLE_BYTES then does not apply.
    """
    if content is None:
        file.validate_size(limits.MAX_TABLE_BYTES)
        content = file.read_bytes()
    if not content:
        raise OperationError(f"{file} is empty: expected a JSON document.")
    JsonValueLimiter(file).validate_value_count(content)
    try:
        return parse_json(content, extra_depth)
    except UnicodeError:
        raise OperationError(f"{file} {NOT_UTF8_MESSAGE}") from None
    except json.JSONDecodeError as error:
        raise OperationError(
            f"{file}, line {error.lineno}: invalid JSON ({error.msg}, column {error.colno})."
        ) from None
    except ValueError as error:
        raise OperationError(f"{file}: {error}.") from None


def convert_to_schema(file: InputFile, document: Any, schema: type[T], *, strict: bool = True) -> T:
    """Convert `document`, the parsed content of `file`, to `schema`, or raise an OperationError.

    With `strict=False`, 3.0 and "3" are accepted as 3, which is how data frames and other languages write it.
    """
    try:
        return msgspec.convert(document, schema, strict=strict)
    except msgspec.ValidationError as error:
        raise OperationError(f"{file}: {format_validation_error(error, document)}.") from None


def format_validation_error(error: Exception, document: Any) -> str:
    """Return the message of `error`, with the rejected value if the message locates a number in `document`.

    A rejected string is not quoted, because it may contain a secret.
    """
    message = str(error)[:MAX_ERROR_DETAIL_LENGTH]
    path_match = _ERROR_PATH_PATTERN.search(message)
    if not path_match:
        return message
    value = document
    for field_name, index in re.findall(r"\.(\w+)|\[(\d+)\]", path_match[1]):
        try:
            value = value[field_name or int(index)]
        except (LookupError, TypeError):
            return message
    if type(value) in (int, float):
        return f"{message} (the value is {str(value)[:40]})"
    return message
