"""Conditions on the fields of a record, as in a check's `where` and `expect`."""

from typing import Any

from grading.checks.conditions import Condition, describe_clauses, evaluate_expectation
from grading.checks.formatting import format_value
from grading.checks.text_matching import Scalar, flatten_to_text

# Maps a field path, as `get_field_value` takes it, to the expected value or a condition on it.
FieldConditions = dict[str, Scalar | Condition]

MISSING = object()
ROOT_PATH = "*"
MAX_FALLBACK_QUOTE_CHARACTERS = 120


def get_field_value(record: Any, path: str) -> Any:
    """Return the value at `path` in `record`, or MISSING.

    `path` is a key, a dotted path such as `a.0.b`, or `*` for the record itself. A key that contains
    dots takes precedence over a nested field.
    """
    if path == ROOT_PATH:
        return record
    if isinstance(record, dict) and path in record:
        return record[path]
    segment, _, remaining_path = path.partition(".")
    if isinstance(record, list) and segment.isdecimal() and int(segment) < len(record):
        return get_field_value(record[int(segment)], remaining_path or ROOT_PATH)
    if isinstance(record, dict) and segment in record:
        return get_field_value(record[segment], remaining_path)
    return MISSING


def find_mismatches(record: Any, conditions: FieldConditions) -> list[str]:
    """Return one description for each field of `record` that does not satisfy `conditions`."""
    mismatches = []
    for path, expected in conditions.items():
        value = get_field_value(record, path)
        if value is MISSING:
            mismatches.append(f"`{path}` is missing")
            continue
        unsatisfied = [clause for clause in evaluate_expectation(expected, value) if not clause.is_satisfied]
        if unsatisfied:
            mismatches.append(f"`{path}` must {describe_clauses(unsatisfied)}, and is {format_value(value)}")
    return mismatches


def matches_conditions(record: Any, conditions: FieldConditions) -> bool:
    return not find_mismatches(record, conditions)


def describe_conditions(conditions: FieldConditions) -> str:
    """Return a " where ..." phrase to append to a noun, or "" if `conditions` is empty."""
    if not conditions:
        return ""
    phrases = []
    for path, expected in conditions.items():
        subject = "the content" if path == ROOT_PATH else f"`{path}`"
        # A clause's description does not depend on the value.
        clauses = evaluate_expectation(expected, value="")
        phrases.append(f"{subject} would {describe_clauses(clauses)}")
    return f" where {', and '.join(phrases)}"


def find_matching_quote(record: Any, conditions: FieldConditions) -> str:
    """Return text from `record` that shows why it matches `conditions`, or "" if there is none."""
    for path, expected in conditions.items():
        value = get_field_value(record, path)
        if value is MISSING:
            continue
        text = flatten_to_text(value)
        if isinstance(expected, Condition) and (quote := expected.find_quote(text)):
            return quote
        if first_line := text.partition("\n")[0]:
            return first_line[:MAX_FALLBACK_QUOTE_CHARACTERS]
    return ""
