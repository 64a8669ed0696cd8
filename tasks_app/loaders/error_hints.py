"""Hints that are appended to an error in a task file, to suggest a fix."""

import difflib
import re
import unicodedata
from collections.abc import Collection

import msgspec

# Each pattern is searched for in the message of a `msgspec.ValidationError`.
VALIDATION_HINTS = {
    r"Expected `str[^`]*`, got `(int|float|bool)`": "put it in quotes",
    r"Expected `array[^`]*`, got `(str|int|float)`": "put it in [brackets]",
    r"Expected `(int|float)[^`]*`, got `str`": "write a plain number, without quotes",
    r"got `null`": "it is empty",
    r"RFC3339 encoded date\b": "write it as year-month-day, such as 2026-03-10",
}
# Each pattern is searched for in the line at which the YAML parser failed, together with the previous line.
SYNTAX_HINTS = {
    r"(?m)^ *\t.*\Z": "indent with spaces, not tabs",
    r"(?m)^```": "remove the code fence",
    r":\xa0": "a no-break space follows a colon",
    r"(?m)^[ \w-]+: [^{\[\"'\n]*: .*\Z": "put a string that contains a colon in quotes",
}
MAX_SEARCHED_LINE_BYTES = 500
MIN_SCHEMA_NAME_SIMILARITY = 0.75
_INVALID_NAME_PATTERN = re.compile(r"(?:unknown field|Invalid (?:enum )?value) [`'](.*)[`']")


def format_syntax_hint(content: bytes, line_number: int) -> str:
    """Return a message suffix for a YAML syntax error at `line_number` of `content`. It may be empty."""
    context_lines = content.split(b"\n")[:line_number][-2:]
    context = b"\n".join(line[:MAX_SEARCHED_LINE_BYTES] for line in context_lines)
    return _format_first_matching_hint(SYNTAX_HINTS, context.decode(errors="replace"))


def format_validation_hint(message: str, target_type: type) -> str:
    """Return a suffix for the `message` of a failed conversion to `target_type`. It may be empty."""
    if hint := _format_first_matching_hint(VALIDATION_HINTS, message):
        return hint
    match = _INVALID_NAME_PATTERN.search(message)
    if not match:
        return ""
    invalid_name = match[1]
    normalized_name = unicodedata.normalize("NFKC", invalid_name).lower()
    close_matches = difflib.get_close_matches(
        normalized_name, _extract_schema_names(target_type), n=1, cutoff=MIN_SCHEMA_NAME_SIMILARITY
    )
    if not close_matches or close_matches[0] == invalid_name:
        return ""
    return f" (did you mean `{close_matches[0]}`?)"


def format_name_suggestion(invalid_name: str, valid_names: Collection[str]) -> str:
    """Return a message suffix that suggests the closest of `valid_names`. It is empty if none is similar."""
    close_matches = difflib.get_close_matches(invalid_name, valid_names, n=1)
    return f" (did you mean `{close_matches[0]}`?)" if close_matches else ""


def _format_first_matching_hint(hints_by_pattern: dict[str, str], text: str) -> str:
    for pattern, hint in hints_by_pattern.items():
        if re.search(pattern, text):
            return f"; {hint}"
    return ""


def _extract_schema_names(target_type: type) -> set[str]:
    """Return every one-word string in the JSON Schema of `target_type`, including its keys and enum values."""
    schema_json = msgspec.json.encode(msgspec.json.schema(target_type)).decode()
    return set(re.findall(r'"(\w+)"', schema_json))
