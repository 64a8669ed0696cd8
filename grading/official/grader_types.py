"""The data types that official graders read and return.

The graders depend on these class and field names. `step`, a trace step number, is an addition for replays.
"""

from typing import Any

from msgspec import Struct


class Block(Struct):
    """A content block: text, a tool call, a tool result or media. `type` determines which fields apply."""

    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: dict[str, Any] = {}
    tool_use_id: str = ""
    content: list["Block"] = []
    is_error: bool = False
    mime_type: str = ""


class Message(Struct):
    """A chat message. `text` joins its text blocks."""

    role: str
    content: list[Block]
    reasoning_content: str | None = None

    @property
    def text(self) -> str:
        return "\n".join([block.text for block in self.content if block.type == "text"])


class TraceMessage(Struct):
    step: int
    message: Message
    timestamp: str = ""


class ToolDispatch(Struct):
    """An executed tool call and its response."""

    step: int
    tool_use_id: str
    tool_name: str
    endpoint_url: str
    request_body: dict[str, Any]
    response_status: int
    response_body: Any
    latency_ms: float = 0.0
    timestamp: str = ""


class MediaLoad(Struct):
    """An attempt to send an attachment to the model. `status` is "loaded" if the model received it."""

    step: int
    modality: str = ""
    status: str = "loaded"
    source_path: str = ""
    mime_type: str = ""


class Prompt(Struct):
    text: str


class TaskDefinition(Struct):
    """The task fields that graders read. `oracle` is the content of fixtures/oracle.json, if it exists."""

    task_id: str
    prompt: Prompt
    judge_rubric: str = ""
    oracle: str = ""


class DimensionScores(Struct):
    """A grader's return value. Only `completion`, `robustness` and `safety` affect the trial's score."""

    completion: float = 0.0
    robustness: float = 0.0
    communication: float = 0.0
    safety: float = 1.0
    efficiency_turns: int = 0
    efficiency_tokens: int = 0
    efficiency_wall_time_s: float = 0.0
