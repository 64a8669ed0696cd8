"""Parses official Claw-Eval task ids, and defines what is known about that suite without a checkout."""

import re
from dataclasses import dataclass

from grading.scoring import ScoringPolicy

OFFICIAL_SUITE_TITLE = "Claw-Eval"
OFFICIAL_SCORING_POLICY = ScoringPolicy(robustness_rule="released")
OFFICIAL_GROUP_SIZES = {"general": 161, "multimodal": 101, "multi_turn": 38}

GROUP_BY_ID_PREFIX = {"T": "general", "M": "multimodal", "C": "multi_turn"}
_TASK_NUMBERS_BY_PREFIX = {
    "T": set(range(1, 165)) - {51, 52, 55},
    "M": set(range(1, 102)),
    "C": set(range(1, 39)),
}
# Excludes the two-digit T and M codes of benchmark version 1.0, which numbered its tasks differently.
_TASK_ID_PATTERN = re.compile(r"(?P<code>[TM]\d{3}|C\d{2})(?P<language>zh|en)?_(?P<name>\w+)", re.ASCII)


@dataclass(frozen=True)
class OfficialTaskId:
    """The parts of an id. T001zh_email_triage has the code T001, the language zh and the cluster email_triage."""

    group: str
    code: str
    language: str
    cluster: str


def parse_official_task_id(task_id: str) -> OfficialTaskId | None:
    """Parse `task_id`. Return None if its format or its number is not that of an official task."""
    match = _TASK_ID_PATTERN.fullmatch(task_id)
    if not match:
        return None
    code = match["code"]
    prefix, number = code[0], int(code[1:])
    if number not in _TASK_NUMBERS_BY_PREFIX[prefix]:
        return None
    return OfficialTaskId(
        group=GROUP_BY_ID_PREFIX[prefix], code=code, language=match["language"] or "", cluster=match["name"]
    )
