"""Answer matching for the OfficeQA tasks: numbers are compared within a tolerance, and units are ignored."""

import re

_NUMBER_PATTERN = re.compile(r"(-?\d+\.?\d*)%?")
_GROUPED_NUMBER_PATTERN = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_UNIT_PATTERN = re.compile(r"\b(?:(?:trillion|billion|million|thousand|hundred)s?|percent(?:age)?)\b")
_FINAL_ANSWER_PATTERN = re.compile(r"<final_answer>(.*?)</final_answer>", re.DOTALL | re.IGNORECASE)


def extract_final_answer(text: str) -> str:
    """Return the content of the first `<final_answer>` element, or all of `text` if there is none."""
    match = _FINAL_ANSWER_PATTERN.search(text)
    return match[1].strip() if match else text


def score_answer(ground_truth: str, predicted: str, tolerance: float = 0.05) -> float:
    """Return 1 if `predicted` matches `ground_truth`, and 0 otherwise. `tolerance` is a relative error.

    An empty `predicted` scores 0, whereas the official implementation raises an exception.
    """
    return 1.0 if predicted and _is_matching_answer(ground_truth, predicted, tolerance) else 0.0


def _is_matching_answer(ground_truth: str, predicted: str, tolerance: float) -> bool:
    expected_numbers = _parse_numbers(ground_truth)
    actual_numbers = _parse_numbers(predicted)
    if not expected_numbers or not actual_numbers:
        return _normalize_answer(ground_truth) in _normalize_answer(predicted)

    expected_text = _strip_numbers_and_units(ground_truth)
    actual_text = _strip_numbers_and_units(predicted)
    if expected_text and not _has_text_overlap(expected_text, actual_text):
        return False

    # A number that looks like a year is ignored, unless the ground truth could refer to a date.
    has_expected_year = any(_is_year(number) for number in expected_numbers)
    is_number_with_text = bool(expected_text) and len(expected_numbers) == 1
    if not has_expected_year and not is_number_with_text:
        actual_numbers = [number for number in actual_numbers if not _is_year(number)]
    return all(_contains_number(actual_numbers, expected, tolerance) for expected in expected_numbers)


def _has_text_overlap(expected_text: str, actual_text: str) -> bool:
    return bool(actual_text) and (expected_text in actual_text or actual_text in expected_text)


def _contains_number(numbers: list[float], expected: float, tolerance: float) -> bool:
    """Return whether one of `numbers` is within the relative `tolerance` of `expected`. Zero must be exact."""
    if expected == 0:
        return 0 in numbers
    return any(abs(expected - number) / abs(expected) <= tolerance for number in numbers)


def _is_year(number: float) -> bool:
    return 1900 <= number <= 2100 and number.is_integer()


def _parse_numbers(text: str) -> list[float]:
    """Parse every number in `text`, accepting thousands separators and the Unicode minus sign."""
    text = text.replace("\N{MINUS SIGN}", "-")
    text = _GROUPED_NUMBER_PATTERN.sub(lambda match: match[0].replace(",", ""), text)
    return [float(number) for number in _NUMBER_PATTERN.findall(text)]


def _strip_numbers_and_units(text: str) -> str:
    """Return the lower-case tokens of `text` other than numbers and units, or "" if under two characters."""
    text = text.replace("\N{MINUS SIGN}", "-").lower()
    text = _NUMBER_PATTERN.sub("", text).replace(",", "")
    text = _UNIT_PATTERN.sub("", text)
    text = re.sub(r"\b%\b", "", text)
    remaining_text = " ".join(re.findall(r"\w+", text))
    return remaining_text if len(remaining_text) > 1 else ""


def _normalize_answer(text: str) -> str:
    """Return `text` in lower case, without enclosing quotes or parenthesized parts."""
    unquoted_text = text.strip().lower().strip('"').strip("'")
    return re.sub(r"\([^)]*\)", "", unquoted_text).strip()
