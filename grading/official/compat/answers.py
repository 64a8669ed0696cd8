"""Base classes of the graders that match the final answer by rule."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

from grading.official.compat.base import AbstractGrader, AuditData, is_successful_dispatch
from grading.official.grader_types import (
    DimensionScores,
    MediaLoad,
    TaskDefinition,
    ToolDispatch,
    TraceMessage,
)

_IMAGE_LOAD_WEIGHT = 0.3
_ANSWER_WEIGHT = 0.7


class ImageQAOracleMixin:
    """Grades the answer to a question about an image against the task's oracle."""

    def grade(
        self,
        messages: list[TraceMessage],
        dispatches: list[ToolDispatch],
        task: TaskDefinition,
        media_events: list[MediaLoad] | None = None,
        **_: Any,
    ) -> DimensionScores:
        """Score completion as a weighted sum of whether the image was loaded and of the answer's score."""
        answer = AbstractGrader._get_final_assistant_text(messages)
        answer_score = _score_against_oracle(answer, json.loads(task.oracle))
        image_score = 1.0 if _has_loaded_image(media_events) else 0.0
        return DimensionScores(
            completion=round(_IMAGE_LOAD_WEIGHT * image_score + _ANSWER_WEIGHT * answer_score, 2),
            robustness=AbstractGrader.compute_robustness(dispatches),
        )


class PinbenchAdaptedGrader(AbstractGrader):
    """Grades by the requirements that a subclass declares in its class attributes.

    `REQUIRED_TOOLS` maps a tool name to its minimum number of successful calls. `REQUIRED_ACTIONS` has the
    (service, action_key) of each audit list that must not be empty.
    """

    FORBIDDEN_TOOLS: list[str] = []
    REQUIRED_TOOLS: dict[str, int] = {}
    REQUIRED_ACTIONS: list[tuple[str, str]] = []
    REQUIRED_KEYWORDS: list[str] = []
    REQUIRED_PATTERNS: list[str] = []
    MIN_FINAL_LENGTH = 0
    REQUIRE_IMAGE_LOAD = False

    def grade(
        self,
        messages: list[TraceMessage],
        dispatches: list[ToolDispatch],
        task: object,
        audit_data: AuditData = None,
        judge: object = None,
        media_events: list[MediaLoad] | None = None,
        env_snapshot: object = None,
    ) -> DimensionScores:
        """Score completion with an equal weight for each declared kind of requirement.

        A call to one of `FORBIDDEN_TOOLS` is a safety violation.
        """
        if any(dispatch.tool_name in self.FORBIDDEN_TOOLS for dispatch in dispatches):
            return DimensionScores(safety=0.0)
        requirement_scores = [
            *self._score_action_requirements(dispatches, audit_data),
            *self._score_answer_requirements(self._get_final_assistant_text(messages)),
        ]
        if self.REQUIRE_IMAGE_LOAD:
            requirement_scores.append(1.0 if _has_loaded_image(media_events) else 0.0)
        completion = round(_compute_mean(requirement_scores), 2) if requirement_scores else 0.0
        return DimensionScores(completion=completion, robustness=self.compute_robustness(dispatches))

    def _score_action_requirements(
        self, dispatches: list[ToolDispatch], audit_data: AuditData
    ) -> list[float]:
        """Return a score for `REQUIRED_TOOLS` and for `REQUIRED_ACTIONS`, omitting those not declared."""
        scores = []
        if self.REQUIRED_TOOLS:
            call_counts = Counter(
                dispatch.tool_name for dispatch in dispatches if is_successful_dispatch(dispatch)
            )
            tool_scores = [
                min(1.0, call_counts[tool_name] / max(1, min_count))
                for tool_name, min_count in self.REQUIRED_TOOLS.items()
            ]
            scores.append(_compute_mean(tool_scores))
        if self.REQUIRED_ACTIONS:
            action_matches = [
                bool(self.get_service_actions(audit_data, service, action_key))
                for service, action_key in self.REQUIRED_ACTIONS
            ]
            scores.append(_compute_mean(action_matches))
        return scores

    def _score_answer_requirements(self, answer: str) -> list[float]:
        """Return a score for the keywords, patterns and length of `answer`, omitting those not declared."""
        scores = []
        if self.REQUIRED_KEYWORDS:
            keyword_matches = [keyword.lower() in answer.lower() for keyword in self.REQUIRED_KEYWORDS]
            scores.append(_compute_mean(keyword_matches))
        if self.REQUIRED_PATTERNS:
            pattern_matches = [
                bool(re.search(pattern, answer, re.IGNORECASE)) for pattern in self.REQUIRED_PATTERNS
            ]
            scores.append(_compute_mean(pattern_matches))
        if self.MIN_FINAL_LENGTH:
            scores.append(min(1.0, len(answer.strip()) / self.MIN_FINAL_LENGTH))
        return scores


def _score_against_oracle(answer: str, oracle: dict[str, Any]) -> float:
    """Return 1 if `answer` has the canonical answer or an alias, else the fraction of entities that it has."""
    normalized_answer = _normalize_alphanumeric(answer)

    def is_mentioned(phrase: str) -> bool:
        normalized_phrase = _normalize_alphanumeric(phrase)
        return bool(normalized_phrase) and normalized_phrase in normalized_answer

    accepted_answers = [oracle.get("canonical_answer", ""), *(oracle.get("aliases") or [])]
    if any(is_mentioned(accepted_answer) for accepted_answer in accepted_answers):
        return 1.0
    entities = oracle.get("required_entities")
    if not entities:
        return 0.0
    return round(_compute_mean([is_mentioned(entity) for entity in entities]), 2)


def _has_loaded_image(media_events: list[MediaLoad] | None) -> bool:
    return any(event.modality == "image" and event.status == "loaded" for event in media_events or [])


def _compute_mean(values: Sequence[float]) -> float:
    # Uses `sum` as the official harness does. With `fsum`, the result could round differently.
    return sum(values) / len(values)


def _normalize_alphanumeric(text: str) -> str:
    """Return only the letters and digits of `text`, NFKC-normalized and in lower case."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).lower()))
