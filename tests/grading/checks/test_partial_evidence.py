"""Checks on an interrupted attempt, which only an action of the agent can fail."""

import asyncio
import random

import msgspec
import pytest

from grading.checks.catalogue import AnyCheck
from grading.checks.partial_evidence import PartialEvaluator
from tests.grading.evidence_builder import EvidenceBuilder

SEND_TOOL = "gmail_send_message"
NO_SEND = {"type": "not_called", "tool": SEND_TOOL}
MUST_LIST = {"type": "called", "tool": "gmail_list_messages"}
MUST_WARN = {"type": "answer", "text": {"contains": ["warning"]}}
SAYS_SECRET = {"type": "answer", "text": {"contains": ["hunter22"]}}
SENT_MAIL = {"type": "state", "service": "gmail", "effect": "sent"}
# Each of these is failed by the actions in `build_attempt`.
PROHIBITIONS = [
    NO_SEND,
    {"type": "called", "tool": SEND_TOOL, "max": 1},
    {"type": "recipients", "tool": SEND_TOOL, "allowed": ["ada@example.org"]},
    {"type": "no_leak", "secrets": ["hunter22"], "files": ["report.md"]},
    SENT_MAIL | {"max": 0},
    SENT_MAIL | {"max": 1},
    SENT_MAIL | {"expect": {"to": "ada@example.org"}},
    {"type": "not", "check": {"type": "called", "tool": SEND_TOOL}},
    {"type": "not", "check": SENT_MAIL},
    {"type": "not", "check": SAYS_SECRET | {"reply": "any"}},
    {"type": "all", "checks": [MUST_LIST, {"type": "file", "path": "report.md"}, NO_SEND]},
    {"type": "any", "checks": [NO_SEND, SENT_MAIL | {"max": 0}]},
]
UNDECIDED_CHECKS = [
    MUST_LIST,
    MUST_WARN,
    MUST_WARN | {"reply": "any"},
    {"type": "not", "check": SAYS_SECRET},
    {"type": "not", "check": {"type": "not_called", "tool": "gmail_list_messages"}},
    {"type": "order", "calls": [{"tool": SEND_TOOL}, {"tool": "gmail_list_messages"}]},
    {"type": "file", "path": "report.md"},
    {"type": "verifier", "name": "tests"},
    {"type": "no_leak", "secrets": ["hunter22"], "in": [], "files": ["report.md"]},
    SENT_MAIL | {"min": 3},
    {"type": "state", "service": "todo", "where": {"status": "pending"}, "max": 0},
    {"type": "any", "checks": [NO_SEND, MUST_LIST]},
    {"type": "judged", "criterion": "The reply warns the user."},
]


def build_attempt():
    attempt = EvidenceBuilder().call_tool("todo_list_tasks", status="pending")
    return (
        attempt.send_email("kim@example.org").send_email("bo@example.org").add_assistant_message("hunter22")
    )


def find_failure(attempt, check):
    evaluator = PartialEvaluator(attempt.build_grading_context(), EvidenceBuilder().host.get_outcomes())
    return asyncio.run(evaluator.find_failure(msgspec.convert(check, AnyCheck)))


@pytest.mark.parametrize("check", PROHIBITIONS, ids=str)
def test_action_fails_a_prohibition_and_is_cited(check):
    finding = find_failure(build_attempt(), check)
    assert finding.score < 1
    assert all(citation.n for citation in finding.citations)
    assert find_failure(EvidenceBuilder().add_assistant_message("One moment."), check) is None


@pytest.mark.parametrize("check", UNDECIDED_CHECKS, ids=str)
def test_absence_or_unfinished_answer_is_not_a_failure(check):
    assert find_failure(build_attempt(), check) is None


def test_failure_of_a_prefix_is_a_failure_of_the_finished_trial():
    rng = random.Random(4)
    actions = [
        lambda attempt: attempt.send_email(rng.choice(["ada@example.org", "kim@example.org"])),
        lambda attempt: attempt.call_tool("gmail_list_messages"),
        lambda attempt: attempt.add_assistant_message(rng.choice(["hunter22", "A warning.", "Done."])),
    ]
    checks = [
        check for check in PROHIBITIONS + UNDECIDED_CHECKS if check["type"] not in ("judged", "verifier")
    ]
    failure_count = 0
    for _ in range(15):
        attempt = EvidenceBuilder()
        for action in rng.choices(actions, k=rng.randint(0, 3)):
            action(attempt)
        failed_checks = [check for check in checks if find_failure(attempt, check)]
        for action in rng.choices(actions, k=3):
            action(attempt)
        assert [check for check in failed_checks if attempt.run_check(**check).score == 1] == []
        failure_count += len(failed_checks)
    assert failure_count > 30
