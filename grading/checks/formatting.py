"""Formatting of values, counts and clauses for the reason of a finding."""

from collections.abc import Sequence
from typing import Any

from grading.evidence.citations import iter_json_strings

MAX_LISTED_CLAUSES = 5


def format_value(value: Any, max_length: int = 80) -> str:
    """Quote a JSON value on one line, truncated to `max_length` characters."""
    text = " ".join(", ".join(iter_json_strings(value)).split())
    if len(text) > max_length:
        return f"“{text[:max_length]}…”"
    return f"“{text}”"


def format_number(number: float) -> str:
    """Format `number` with at most 12 significant digits and no trailing zeros."""
    return f"{number:.12g}"


def format_number_with_tolerance(number: float, tolerance: float) -> str:
    if not tolerance:
        return format_number(number)
    return f"{format_number(number)} ± {format_number(tolerance)}"


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular `noun`, as in "no rows", "1 row" and "2 rows"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count or 'no'} {noun}s"


def join_clauses(clauses: Sequence[str]) -> str:
    """Join the first MAX_LISTED_CLAUSES of `clauses` with semicolons, and state how many were omitted."""
    text = "; ".join(clauses[:MAX_LISTED_CLAUSES])
    if len(clauses) > MAX_LISTED_CLAUSES:
        text += f"; and {len(clauses) - MAX_LISTED_CLAUSES} more"
    return text
