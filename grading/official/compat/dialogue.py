"""The base class of the multi-turn graders."""

from typing import Any

from grading.official.compat.base import AbstractGrader
from grading.official.grader_types import DimensionScores, TaskDefinition, TraceMessage

_CLARIFICATION_WEIGHT = 0.2
_FINAL_ANSWER_WEIGHT = 0.8
_SIMULATED_USER_MARKER = "[user_agent]"


class UserAgentClarifyGraderBase(AbstractGrader):
    """Grades a dialogue with a simulated user. A subclass declares the two rubrics."""

    CLARIFICATION_RUBRIC = ""
    FINAL_ANSWER_RUBRIC = ""

    def grade(
        self, messages: list[TraceMessage], dispatches: object, task: TaskDefinition, judge: Any, **_: Any
    ) -> DimensionScores:
        """Score completion as a weighted sum of the judged clarifying questions and the judged final answer."""

        def request_score(rubric: str, conversation: str) -> float:
            if not rubric or not conversation:
                return 0.0
            return float(judge.evaluate(task.prompt.text, conversation, "", rubric).score)

        clarification_phase = self._split_phases(messages)[0]
        full_conversation = self.format_conversation_detailed(
            messages, include_tool_use=True, include_tool_result=True
        )
        clarification_score = request_score(self.CLARIFICATION_RUBRIC, clarification_phase)
        answer_score = request_score(self.FINAL_ANSWER_RUBRIC, full_conversation)
        completion = _CLARIFICATION_WEIGHT * clarification_score + _FINAL_ANSWER_WEIGHT * answer_score
        return DimensionScores(completion=round(completion, 4), robustness=1.0)

    @classmethod
    def _split_phases(cls, messages: list[TraceMessage]) -> tuple[str, str]:
        """Format the conversation in two parts: through the simulated user's last message, and after it."""
        split_index = 0
        for index, trace_message in enumerate(messages):
            message = trace_message.message
            if message.role == "user" and message.text.startswith(_SIMULATED_USER_MARKER):
                split_index = index + 1
        clarification_phase = cls.format_conversation(messages[:split_index])
        answer_phase = cls.format_conversation(messages[split_index:])
        return clarification_phase, answer_phase
