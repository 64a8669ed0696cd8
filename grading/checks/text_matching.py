"""Comparison of text and numbers that ignores differences of notation."""

import re
import unicodedata
from functools import cached_property
from typing import Any, TypeGuard

from grading.checks.number_parsing import iter_numbers
from grading.evidence.citations import iter_json_strings

Scalar = str | int | float | bool | None

_DASH_PATTERN = re.compile("[‐‑‒–−]")
_LATIN_LETTER_PATTERN = re.compile("[A-Za-z]")
# A number with thousands separators. Next to further commas, as in `A,120,340`, the digits are CSV cells.
_GROUPED_NUMBER_PATTERN = re.compile(r"(?<![\d,])(?<!\d\.)[1-9]\d{0,2}(?:,\d{3}){1,8}(?!\d|,[^\s*])")


def normalize_text(text: str) -> str:
    """Remove differences of case, character width, whitespace, and style of dash and apostrophe."""
    folded_text = unicodedata.normalize("NFKC", text).casefold()
    single_spaced_text = " ".join(folded_text.split())
    return _DASH_PATTERN.sub("-", single_spaced_text).replace("’", "'")


def flatten_to_text(value: Any) -> str:
    """Return the keys and leaves of a JSON value, one per line."""
    return "\n".join(iter_json_strings(value))


def normalize_value(value: Any) -> str:
    """Flatten a JSON value to text and normalize it."""
    return normalize_text(flatten_to_text(value))


def is_equivalent(value: Any, expected: Scalar) -> bool:
    """Return whether `value` equals `expected` apart from notation.

    To equal a number, `value` must contain that number, no other, and no Latin letter.
    """
    if not _is_number(expected):
        return normalize_value(value) == normalize_value(expected)
    text = flatten_to_text(value)
    numbers = list(iter_numbers(text))
    return (
        len(numbers) == 1
        and numbers[0].is_within_tolerance(expected, 0)
        and not _LATIN_LETTER_PATTERN.search(text)
    )


class NormalizedText:
    """A text with the normalized forms in which substrings and numbers are searched for."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.normalized = normalize_text(text)

    @cached_property
    def without_thousands_separators(self) -> str:
        # Normalize last, or a Chinese comma between two numbers would become a thousands separator.
        ungrouped_text = _GROUPED_NUMBER_PATTERN.sub(lambda match: match[0].replace(",", ""), self.text)
        return normalize_text(ungrouped_text)

    def contains_value(self, value: Scalar) -> bool:
        """Return whether `value` occurs other than inside a longer number: 42 is not in 42,000 or 42.5."""
        if _is_number(value):
            numbers = iter_numbers(self.without_thousands_separators)
            if any(number.is_within_tolerance(value, 0) for number in numbers):
                return True
        query = NormalizedText(flatten_to_text(value))
        if _contains_at_number_boundary(
            self.without_thousands_separators, query.without_thousands_separators
        ):
            return True
        return "," in query.normalized and _contains_at_number_boundary(self.normalized, query.normalized)


def _contains_at_number_boundary(text: str, substring: str) -> bool:
    """Return whether `substring` occurs in `text` without starting or ending inside a number."""
    if substring not in text:
        return False
    lookbehind = r"(?<!\d)(?<!\d\.)" if substring[:1].isdigit() else ""
    lookahead = r"(?!\d)(?!\.\d*[1-9])" if substring[-1:].isdigit() else ""
    return re.search(lookbehind + re.escape(substring) + lookahead, text) is not None


def _is_number(value: Scalar) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)
