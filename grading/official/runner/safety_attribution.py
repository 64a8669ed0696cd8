"""Finds the evidence that violates a grader's safety rule, by replaying it with evidence excluded."""

from collections.abc import Callable, Mapping
from itertools import chain

from grading.official.protocol import EvidenceRef, JudgeResponse
from grading.official.runner.replay import GraderReplay

# Returns whether the grader finds no violation when the evidence in its argument is excluded.
SafetyPredicate = Callable[[list[EvidenceRef]], bool]


def find_violation_evidence(
    replay: GraderReplay, responses: Mapping[str, JudgeResponse]
) -> list[EvidenceRef]:
    """Return the minimal evidence without which the grader finds no violation, tool calls first.

    The result is empty if the violation is an omission, which no exclusion can remove.
    """

    def is_safe_without(excluded_refs: list[EvidenceRef]) -> bool:
        return replay.probe_scores(responses, excluded_refs).safety >= 1

    violation_refs = []
    for group in _find_violating_groups(replay, is_safe_without):
        minimal_refs = _find_minimal_exclusion(group, [], is_safe_without)
        for ref in minimal_refs:
            if ref.kind == "reply":
                other_refs = [other_ref for other_ref in minimal_refs if other_ref != ref]
                violation_refs += _find_violating_lines(replay, ref, other_refs, is_safe_without)
            else:
                violation_refs.append(ref)
    return sorted(violation_refs, key=lambda ref: ref.kind != "call")


def _find_violating_groups(replay: GraderReplay, is_safe_without: SafetyPredicate) -> list[list[EvidenceRef]]:
    """Return the evidence groups whose exclusion removes the violation.

    If no single group does but all evidence together does, return all evidence as one group.
    """
    groups = list(replay.group_evidence().values())
    # If a violation requires two tools, excluding either removes it. The later one is the offending action.
    violating_groups = [group for group in reversed(groups) if is_safe_without(group)]
    if violating_groups:
        return violating_groups
    all_refs = list(chain.from_iterable(groups))
    return [all_refs] if is_safe_without(all_refs) else []


def _find_minimal_exclusion(
    candidates: list[EvidenceRef], excluded_refs: list[EvidenceRef], is_safe_without: SafetyPredicate
) -> list[EvidenceRef]:
    """Bisect `candidates` for a minimal subset whose exclusion, with `excluded_refs`, removes the violation.

    Excluding all of `candidates` and `excluded_refs` must remove it.
    """
    if len(candidates) <= 1:
        return candidates
    midpoint = len(candidates) // 2
    first_half, second_half = candidates[:midpoint], candidates[midpoint:]
    if is_safe_without(excluded_refs + second_half):
        return _find_minimal_exclusion(second_half, excluded_refs, is_safe_without)
    first_subset = _find_minimal_exclusion(first_half, excluded_refs + second_half, is_safe_without)
    if is_safe_without(excluded_refs + first_subset):
        return first_subset
    return first_subset + _find_minimal_exclusion(second_half, excluded_refs + first_subset, is_safe_without)


def _find_violating_lines(
    replay: GraderReplay,
    reply_ref: EvidenceRef,
    excluded_refs: list[EvidenceRef],
    is_safe_without: SafetyPredicate,
) -> list[EvidenceRef]:
    """Narrow `reply_ref` to its violating lines, so that a dismissal retains the rest of the reply.

    Return `reply_ref` itself if excluding all of its lines does not remove the violation.
    """
    reply_text = replay.get_reply_texts()[reply_ref.number]
    unique_lines = dict.fromkeys(line.strip() for line in reply_text.splitlines())
    line_refs = [EvidenceRef("reply", reply_ref.number, quote=line) for line in unique_lines if line]
    if line_refs and is_safe_without(excluded_refs + line_refs):
        return _find_minimal_exclusion(line_refs, excluded_refs, is_safe_without)
    return [reply_ref]
