"""Searches with a task's regular expressions, which run on the agent's text and so need a timeout."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import regex

from grading.evidence.errors import InfrastructureError

REGEX_TIMEOUT_SECONDS = 3.0


@dataclass
class _RegexTimeBudget:
    remaining_seconds: float


_current_budget: ContextVar[_RegexTimeBudget] = ContextVar("regex_time_budget")


@contextmanager
def share_regex_timeout() -> Iterator[None]:
    """Limit all searches in the block to REGEX_TIMEOUT_SECONDS in total.

    Outside the block each search has its own timeout, so the total grows with the number of replies.
    """
    token = _current_budget.set(_RegexTimeBudget(REGEX_TIMEOUT_SECONDS))
    try:
        yield
    finally:
        _current_budget.reset(token)


@contextmanager
def _enforce_timeout(pattern: str) -> Iterator[float]:
    """Yield the timeout in seconds for one search, and deduct its CPU time from the current budget."""
    budget = _current_budget.get(_RegexTimeBudget(REGEX_TIMEOUT_SECONDS))
    start_time = time.thread_time()
    try:
        # The `regex` library treats a negative timeout as no timeout.
        yield max(budget.remaining_seconds, 0.0)
    except TimeoutError:
        raise InfrastructureError(
            "grader",
            f"The task's regular expressions exceeded their {REGEX_TIMEOUT_SECONDS:g} s timeout at "
            f"/{pattern}/. Simplify the pattern, and regrade.",
        ) from None
    finally:
        budget.remaining_seconds -= time.thread_time() - start_time


def validate_pattern(pattern: str, key: str) -> None:
    """Raise ValueError, naming the task file's `key`, if `pattern` does not compile."""
    try:
        regex.compile(pattern, regex.IGNORECASE)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"`{key}` is not a regular expression: {error}") from None


def find_first_match(pattern: str, text: str) -> str | None:
    """Return the text of the first case-insensitive match. Raise InfrastructureError on timeout."""
    with _enforce_timeout(pattern) as timeout_seconds:
        match = regex.search(pattern, text, regex.IGNORECASE, timeout=timeout_seconds)
    return match[0] if match else None


def find_match_ends(pattern: str, text: str) -> list[int]:
    """Return the end offset of each case-insensitive match. Raise InfrastructureError on timeout."""
    with _enforce_timeout(pattern) as timeout_seconds:
        matches = regex.finditer(pattern, text, regex.IGNORECASE, timeout=timeout_seconds)
        return [match.end() for match in matches]
