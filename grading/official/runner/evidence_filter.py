"""Builds a grader's arguments with selected evidence excluded."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from grading.official.grader_types import Block, MediaLoad, ToolDispatch, TraceMessage
from grading.official.protocol import EvidenceRef, GraderInput


class AccessTrackingDict(dict[str, Any]):
    """A dict of incomplete evidence that appends `incomplete_reason` to `access_log` whenever it is read."""

    def __init__(self, content: dict[str, Any], incomplete_reason: str, access_log: list[str]) -> None:
        super().__init__(content)
        self._incomplete_reason = incomplete_reason
        self._access_log = access_log

    def __getattribute__(self, name: str) -> Any:
        if name in ("get", "items", "keys", "values"):
            self._access_log.append(self._incomplete_reason)
        return super().__getattribute__(name)

    # Operators bypass `__getattribute__`, so these delegate to the tracked methods.

    def __getitem__(self, key: str) -> Any:
        return self.get(key) if super().__contains__(key) else super().__getitem__(key)

    def __contains__(self, key: object) -> bool:
        return key in self.keys()

    def __len__(self) -> int:
        return len(self.keys())


class EvidenceFilter:
    """A view of `grader_input` without the evidence in `excluded_refs`."""

    def __init__(self, grader_input: GraderInput, excluded_refs: Iterable[EvidenceRef]) -> None:
        self._grader_input = grader_input
        self._excluded_call_steps: set[int] = set()
        self._excluded_media_steps: set[int] = set()
        self._excluded_artifact_numbers: set[int] = set()
        self._excluded_quotes_by_step: dict[int, list[str]] = {}
        for ref in excluded_refs:
            match ref.kind:
                case "call":
                    self._excluded_call_steps.add(ref.number)
                case "reply":
                    self._excluded_quotes_by_step.setdefault(ref.number, []).append(ref.quote)
                case "media":
                    self._excluded_media_steps.add(ref.number)
                case "artifact":
                    self._excluded_artifact_numbers.add(ref.number)

    def filter_dispatches(self) -> list[ToolDispatch]:
        dispatches = self._grader_input.dispatches
        return [dispatch for dispatch in dispatches if dispatch.step not in self._excluded_call_steps]

    def filter_media_events(self) -> list[MediaLoad]:
        return [event for event in self._grader_input.media if event.step not in self._excluded_media_steps]

    def filter_messages(self) -> list[TraceMessage]:
        """Return all messages, without the blocks of excluded calls and the text of excluded replies."""
        excluded_call_ids = {
            dispatch.tool_use_id
            for dispatch in self._grader_input.dispatches
            if dispatch.step in self._excluded_call_steps and dispatch.tool_use_id
        }
        return [self._filter_message(message, excluded_call_ids) for message in self._grader_input.messages]

    def filter_audit_data(self) -> dict[str, dict[str, Any]]:
        """Return each service's audit data, without the requests and effects of excluded calls."""
        audit_data = {}
        for service, service_audit in self._grader_input.audit.items():
            filtered_audit = dict(service_audit)
            for key, step_numbers in self._grader_input.audit_entry_steps[service].items():
                filtered_audit[key] = [
                    entry
                    for entry, step_number in zip(service_audit[key], step_numbers, strict=True)
                    if step_number not in self._excluded_call_steps
                ]
            audit_data[service] = filtered_audit
        return audit_data

    def filter_snapshot(self, access_log: list[str]) -> dict[str, Any] | None:
        """Return the snapshot with an error entry for each excluded artifact, or None if there is no snapshot.

        Reading incomplete evidence from the result appends its `incomplete_reason` to `access_log`.
        """
        snapshot: dict[str, Any] = {}
        for key, entry in self._grader_input.snapshot.items():
            is_excluded = entry.artifact_number in self._excluded_artifact_numbers
            value = {"error": "withheld"} if is_excluded else entry.value
            if entry.incomplete_reason:
                value = AccessTrackingDict(value, entry.incomplete_reason, access_log)
            snapshot[key] = value
        if self._grader_input.snapshot_incomplete_reason:
            return AccessTrackingDict(snapshot, self._grader_input.snapshot_incomplete_reason, access_log)
        return snapshot or None

    def _filter_message(self, trace_message: TraceMessage, excluded_call_ids: set[str]) -> TraceMessage:
        """Return a filtered copy of `trace_message`, or the same object if nothing in it is excluded."""
        blocks = original_blocks = trace_message.message.content
        if excluded_call_ids:
            blocks = [block for block in blocks if (block.id or block.tool_use_id) not in excluded_call_ids]
        quotes = self._excluded_quotes_by_step.get(trace_message.step, ())
        if not quotes and len(blocks) == len(original_blocks):
            return trace_message
        for quote in quotes:
            blocks = [_remove_quote_or_all_text(block, quote) for block in blocks]
        return replace(trace_message, message=replace(trace_message.message, content=blocks))


def _remove_quote_or_all_text(block: Block, quote: str) -> Block:
    """Return `block` without `quote` in its text. An empty `quote` removes all of the text."""
    if block.type != "text":
        return block
    return replace(block, text=block.text.replace(quote, "") if quote else "")
