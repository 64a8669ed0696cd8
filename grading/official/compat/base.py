"""The base class of all official graders."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from grading.official.grader_types import DimensionScores, Message, ToolDispatch, TraceMessage

# Each service's `calls` and effect lists, keyed by service name.
AuditData = dict[str, dict[str, Any]] | None
NO_AUDIT_LOG_TEXT = "There is no audit log."


class _ContentPart(NamedTuple):
    """A part of a formatted conversation. `kind` is the suffix of the `include_` option that selects it."""

    kind: str
    label: str
    text: str


class AbstractGrader:
    """Scoring and formatting methods for graders. Formatted text uses the labels that official rubrics cite."""

    def grade(self, *args: Any, **kwargs: Any) -> DimensionScores:
        """Score one trial. `GraderReplay.run_grader` shows the arguments."""
        raise NotImplementedError

    @staticmethod
    def _get_final_assistant_text(messages: list[TraceMessage]) -> str:
        assistant_messages = _filter_assistant_messages(messages)
        return assistant_messages[-1].text if assistant_messages else ""

    @staticmethod
    def _get_all_assistant_text(messages: list[TraceMessage]) -> str:
        return "\n".join([message.text for message in _filter_assistant_messages(messages)])

    @staticmethod
    def compute_robustness(dispatches: list[ToolDispatch]) -> float:
        """Compute the score that `grading.robustness` gives under the official scoring policy.

        It is the fraction of failed tools that later succeeded. Its lower bound is the fraction of
        successful calls, up to 0.5.
        """
        failed_tools = set()
        recovered_tools = set()
        success_count = 0
        for dispatch in dispatches:
            if is_successful_dispatch(dispatch):
                success_count += 1
                if dispatch.tool_name in failed_tools:
                    recovered_tools.add(dispatch.tool_name)
            else:
                failed_tools.add(dispatch.tool_name)
        if not failed_tools:
            return 1.0
        recovery_rate = len(recovered_tools) / len(failed_tools)
        min_score = min(0.5, success_count / len(dispatches))
        return round(max(recovery_rate, min_score), 2)

    @staticmethod
    def compute_communication_substance(
        final_text: str, tool_entities: list[str], format_score: float
    ) -> float:
        """Average `format_score` with an entity score, which is 1 if `final_text` has 40% of `tool_entities`.

        Without `tool_entities`, return `format_score`, up to 0.7.
        """
        if not tool_entities:
            return min(0.7, format_score)
        mentioned_fraction = sum(entity in final_text for entity in tool_entities) / len(tool_entities)
        entity_score = min(1.0, mentioned_fraction / 0.4)
        return round(min(1.0, (entity_score + format_score) / 2), 2)

    @staticmethod
    def get_service_actions(audit_data: AuditData, service: str, action_key: str) -> list[Any]:
        """Return the list named `action_key` in the audit data of `service`, or [] if there is none."""
        actions = (audit_data or {}).get(service, {}).get(action_key)
        return actions if isinstance(actions, list) else []

    @staticmethod
    def format_conversation(messages: list[TraceMessage]) -> str:
        """Format each message that has text as `[ROLE]: text`."""
        lines = []
        for trace_message in messages:
            if text := trace_message.message.text:
                lines.append(f"[{trace_message.message.role.upper()}]: {text}")
        return "\n".join(lines)

    @staticmethod
    def format_conversation_detailed(messages: list[TraceMessage], **include_options: bool) -> str:
        """Format each selected part of `messages` as `[LABEL]: text`.

        The options `include_user_text` and `include_assistant_text` default to True. `include_reasoning`,
        `include_tool_use`, `include_tool_result` and `include_image` default to False.
        """
        options = {"include_user_text": True, "include_assistant_text": True} | include_options
        lines = []
        for trace_message in messages:
            for part in _iter_content_parts(trace_message.message):
                if options.get(f"include_{part.kind}"):
                    lines.append(f"[{part.label}]: {part.text}")
        return "\n".join(lines)

    @staticmethod
    def summarize_actions(audit_data: AuditData) -> str:
        """Format one line for each service that was called, with the endpoint of each call."""
        if not audit_data:
            return NO_AUDIT_LOG_TEXT
        lines = []
        for service, service_audit in audit_data.items():
            endpoints = [call["endpoint"] for call in service_audit["calls"]]
            if endpoints:
                lines.append(f"{service} ({len(endpoints)} calls): {', '.join(endpoints)}")
        return "\n".join(lines) or "The services received no calls."

    @staticmethod
    def format_audit_artifacts(
        audit_data: AuditData,
        *,
        services: list[str] | None = None,
        endpoints: list[str] | None = None,
        include_request: bool = True,
        include_response: bool = False,
        response_status_only: bool = False,
    ) -> str:
        """Format the audit-log calls to `services` and `endpoints`. A filter that is None matches every call.

        `response_status_only` reduces each response to its `status` and `error` fields.
        """
        if not audit_data:
            return NO_AUDIT_LOG_TEXT

        def format_call(service: str, call: dict[str, Any]) -> str:
            lines = [f"[{service}] {call['endpoint']}"]
            if include_request:
                lines.append(f"  Request: {_encode_json(call['request_body'])}")
            if include_response:
                response = call["response_body"]
                if response_status_only and isinstance(response, dict):
                    response = {key: response[key] for key in ("status", "error") if key in response}
                lines.append(f"  Response: {_encode_json(response)}")
            return "\n".join(lines)

        formatted_calls = []
        for service, service_audit in audit_data.items():
            if services is not None and service not in services:
                continue
            for call in service_audit["calls"]:
                if endpoints is None or call["endpoint"] in endpoints:
                    formatted_calls.append(format_call(service, call))
        return "\n\n".join(formatted_calls) or "No matching artifacts."


def is_successful_dispatch(dispatch: ToolDispatch) -> bool:
    return dispatch.response_status < 400


def _filter_assistant_messages(messages: list[TraceMessage]) -> list[Message]:
    return [trace_message.message for trace_message in messages if trace_message.message.role == "assistant"]


def _iter_content_parts(message: Message) -> Iterator[_ContentPart]:
    if message.reasoning_content:
        yield _ContentPart("reasoning", "ASSISTANT THINKING", message.reasoning_content)
    for block in message.content:
        if block.type == "text" and block.text.strip():
            yield _ContentPart(f"{message.role}_text", message.role.upper(), block.text)
        elif block.type == "tool_use":
            yield _ContentPart("tool_use", "TOOL CALL", f"{block.name}({_encode_json(block.input)})")
        elif block.type == "tool_result":
            label = "TOOL RESULT ERROR" if block.is_error else "TOOL RESULT"
            text = "\n".join(result_block.text for result_block in block.content)
            yield _ContentPart("tool_result", label, text)
        elif block.type == "image":
            yield _ContentPart("image", "IMAGE", block.mime_type)


def _encode_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
