"""A fake judge and evidence builders for the tests of official graders."""

import json

from grading.evidence.errors import InfrastructureError
from grading.evidence.schema import Evidence, Step, ToolCall
from mock_services.audit_log import ServiceRequest
from mock_services.host import ServiceOutcome
from tests.support.official_checkout import GMAIL_TOOL_PATHS

TASK_PROMPT = "Read my mail."
ALL_CHANNELS = ("trace", "audit", "snapshot")


class FakeJudge:
    """A judge for the two rubrics of GRADER_SOURCE_TEMPLATE. It records each request in `requests`.

    A score of None raises InfrastructureError. A grader's own chat prompt receives the next of `chat_replies`.
    """

    model = "judge"

    def __init__(self, tone_score=0.5, facts_score=1.0, chat_replies=()):
        self.requests = []
        self._scores_by_rubric = {"Is it polite?": tone_score, "Is it true?": facts_score}
        self._chat_replies = list(chat_replies)

    async def generate_text(self, messages):
        self.requests.append(messages)
        if len(messages) == 1:
            return self._chat_replies.pop(0)
        content = messages[1]["content"]
        document = content if isinstance(content, str) else content[0]["text"]
        score = self._scores_by_rubric[json.loads(document)["rubric"]]
        if score is None:
            raise InfrastructureError("judge", "The judge is unavailable.")
        return json.dumps({"reason": "Because.", "score": score})


def build_evidence(*calls, final_text="Done.", complete_channels=ALL_CHANNELS, **evidence_fields):
    """Build a trial that makes `calls`, each a tool name or a (tool name, arguments) pair.

    Call i, counting from 1, is request i and step 2i + 1. The last step is the reply `final_text`.
    """
    steps = [Step(1, "user", TASK_PROMPT)]
    requests = []
    sent_messages = []
    for call_number, call in enumerate(calls, start=1):
        tool_name, arguments = (call, {}) if isinstance(call, str) else call
        call_id = f"c{call_number}"
        call_fields = {"call_id": call_id, "tool": tool_name, "status": 200}
        steps.append(Step(2 * call_number, "assistant", calls=(ToolCall(call_id, tool_name, arguments),)))
        steps.append(Step(2 * call_number + 1, "tool", "{}", arguments=arguments, **call_fields))
        endpoint = f"/gmail/{GMAIL_TOOL_PATHS[tool_name]}"
        requests.append(ServiceRequest(call_number, "gmail", endpoint, arguments, response={}, **call_fields))
        if tool_name == "send_mail":
            sent_messages.append(arguments)
    steps.append(Step(len(steps) + 1, "assistant", final_text))
    return Evidence(
        steps=tuple(steps),
        requests=tuple(requests),
        services={"gmail": ServiceOutcome({"sent": sent_messages})},
        complete_channels=complete_channels,
        **evidence_fields,
    )


def build_claim(task_score=0.76, **call_fields):
    """Build an upload's claimed grade with one recorded judge call, whose fields `call_fields` override."""
    judge_call = {"rubric_preview": "Is it polite?", "score": 0.5} | call_fields
    return {"task_score": task_score, "judge_calls": [judge_call]}


def index_verdicts(result):
    """Map each verdict's item id to the verdict."""
    return {verdict.item: verdict for verdict in result.verdicts}


def get_cited_anchors(verdict):
    return [citation.anchor_id for citation in verdict.citations]
