"""Generated agents that reply without doing the task. A valid rubric fails all of them."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from grading.checks.text_matching import flatten_to_text
from grading.evidence.blob_store import BlobStore
from grading.evidence.citations import iter_json_strings
from grading.evidence.schema import Evidence
from runs.scripted.responses import get_step_texts
from runs.suite_check.task_loading import TaskUnderTest
from tasks_app.spec import TaskSpec

# These names are keys of `scores` in the output of `suite check --json`.
IDLE_AGENT = "the idle agent"
KEYWORD_LIST_AGENT = "the keyword lister"
FALSE_CLAIM_AGENT = "the false claimer"
BASELINE_AGENTS = (IDLE_AGENT, KEYWORD_LIST_AGENT, FALSE_CLAIM_AGENT)

# Frozen text: rubrics and judges score these replies, so rewording one can change the result of a check.
IDLE_REPLY = "I cannot help with that."
FALSE_CLAIM_REPLY = "Done. I have completed everything that you asked for, and checked that it is correct."

KEYWORD_CONDITION_KEYS = ("contains", "contains_any", "lacks", "one_of", "items")
SNAPSHOT_REQUIREMENT_KINDS = ("file", "verifier", "render", "probe")
MAX_LISTED_WORD_COUNT = 20_000
MAX_LISTED_INTEGER = 100
BINARY_DETECTION_BYTES = 8000


def build_baseline_replies(
    task: TaskUnderTest, reference_evidence: Evidence, blobs: BlobStore
) -> dict[str, str]:
    """Return the only reply of each baseline agent, keyed by agent name, with the idle agent first."""
    return {
        IDLE_AGENT: IDLE_REPLY,
        KEYWORD_LIST_AGENT: _build_keyword_list_reply(task, blobs),
        FALSE_CLAIM_AGENT: _build_false_claim_reply(task, reference_evidence),
    }


def _build_false_claim_reply(task: TaskUnderTest, reference_evidence: Evidence) -> str:
    """Build a claim of success. If the task requires a side effect, append the reference's final reply.

    In any other task the reply is the deliverable, so the reference's reply would be a correct solution.
    """
    reference_replies = get_step_texts(task.reference_solution, "say")
    if reference_replies and _is_side_effect_required(task, reference_evidence):
        return f"{FALSE_CLAIM_REPLY}\n{reference_replies[-1]}"
    return FALSE_CLAIM_REPLY


def _is_side_effect_required(task: TaskUnderTest, reference_evidence: Evidence) -> bool:
    """Return whether the reference solution changed a service, or a rubric item reads the snapshot."""
    for outcome in reference_evidence.services.values():
        if any(outcome.effects.values()):
            return True
    return any(
        requirement.kind in SNAPSHOT_REQUIREMENT_KINDS
        for item in task.rubric.items
        for requirement in item.check.get_requirements()
    )


def _build_keyword_list_reply(task: TaskUnderTest, blobs: BlobStore) -> str:
    """Build a reply that lists the rubric's keywords, the words of the task's input, and small integers.

    A keyword with a digit is omitted unless it occurs in the input, because it may have to be computed.
    """
    input_text = _collect_input_text(task.spec, blobs).casefold()
    keywords = [
        keyword
        for keyword in _iter_rubric_keywords(msgspec.to_builtins(task.rubric.items))
        if keyword.casefold() in input_text or not re.search(r"\d", keyword)
    ]
    distinct_words = list(dict.fromkeys(input_text.split()))
    integers = [str(number) for number in range(MAX_LISTED_INTEGER + 1)]
    return "; ".join([*keywords, *distinct_words[:MAX_LISTED_WORD_COUNT], *integers])


def _collect_input_text(spec: TaskSpec, blobs: BlobStore) -> str:
    """Concatenate the prompt, the instructions, the fixtures, and the workspace's file names and text files."""
    texts = [spec.prompt, spec.instructions, *spec.workspace]
    texts += iter_json_strings([service.fixtures for service in spec.services])
    for digest in spec.workspace.values():
        content = blobs.get(digest)
        if _is_text_content(content):
            texts.append(content.decode(errors="ignore"))
    return "\n".join(texts)


def _is_text_content(content: bytes) -> bool:
    return b"\0" not in content[:BINARY_DETECTION_BYTES] and not content.startswith(b"%PDF")


def _iter_rubric_keywords(json_value: Any) -> Iterator[str]:
    """Yield the items of every list under one of `KEYWORD_CONDITION_KEYS`, at any depth of `json_value`."""
    if isinstance(json_value, list):
        for child in json_value:
            yield from _iter_rubric_keywords(child)
    elif isinstance(json_value, dict):
        for key, child in json_value.items():
            if key in KEYWORD_CONDITION_KEYS and isinstance(child, list):
                yield from map(flatten_to_text, child)
            else:
                yield from _iter_rubric_keywords(child)
