"""The timeout on a task's regular expressions."""

import asyncio
import itertools

import msgspec
import pytest

from grading.checks import regex_timeout
from grading.evidence.errors import InfrastructureError
from grading.rubric import Rubric, grade_with_rubric
from grading.scoring import ScoringPolicy
from tests.grading.evidence_builder import EvidenceBuilder

EXPONENTIAL_PATTERN = "(a|aa)+$"
BACKTRACKING_INPUT = "a" * 200 + "!"


def grade_with_checks(trial, checks):
    items = [{"id": f"item-{index}", "title": "Item", "check": check} for index, check in enumerate(checks)]
    rubric = msgspec.convert({"items": items}, Rubric)
    return asyncio.run(grade_with_rubric(rubric, trial.build_grading_context(), ScoringPolicy()))


@pytest.mark.parametrize(
    "check",
    [
        {"type": "answer", "text": {"pattern": EXPONENTIAL_PATTERN}},
        {"type": "answer", "text": {"lacks_pattern": EXPONENTIAL_PATTERN}},
        {"type": "number", "value": 1, "after": EXPONENTIAL_PATTERN},
        {"type": "interval", "start": 1, "end": 2, "after": EXPONENTIAL_PATTERN},
        {
            "type": "not_called",
            "tool": "gmail_send_message",
            "where": {"body": {"pattern": EXPONENTIAL_PATTERN}},
        },
    ],
)
def test_regex_timeout_raises_an_error_that_names_the_pattern(monkeypatch, check):
    monkeypatch.setattr(regex_timeout, "REGEX_TIMEOUT_SECONDS", 0.05)
    trial = EvidenceBuilder().send_email("a@b.example", BACKTRACKING_INPUT)
    trial.add_assistant_message(BACKTRACKING_INPUT)
    with pytest.raises(InfrastructureError, match=r"/\(a\|aa\)\+\$/") as error_info:
        grade_with_checks(trial, [check])
    assert error_info.value.source == "grader"


def test_timeout_is_shared_within_a_trial_and_reset_for_the_next(monkeypatch):
    # Each search appears to take a fifth of the timeout.
    clock_readings = itertools.count(0, regex_timeout.REGEX_TIMEOUT_SECONDS / 5)
    monkeypatch.setattr(regex_timeout.time, "thread_time", lambda: next(clock_readings))
    trial = EvidenceBuilder().add_assistant_message("job 12")
    check = {"type": "answer", "text": {"pattern": r"job \d+"}}
    with pytest.raises(InfrastructureError):
        grade_with_checks(trial, [check] * 10)
    assert grade_with_checks(trial, [check]).completion == 1
