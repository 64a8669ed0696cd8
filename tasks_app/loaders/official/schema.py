"""The fields of the official benchmark's task.yaml that Clawboard uses. Other fields are ignored."""

from datetime import date
from typing import Any

from msgspec import Struct


class OfficialPrompt(Struct):
    text: str
    language: str = "zh"
    attachments: list[str] = []


class OfficialTool(Struct):
    name: str
    description: str = ""
    input_schema: dict[str, Any] = {}


class OfficialToolEndpoint(Struct):
    tool_name: str
    url: str


class OfficialEnvironment(Struct, frozen=True):
    timeout_seconds: int = 300
    max_turns: int = 20
    mock_today: date | None = None
    env_snapshot_timeout: int = 10


class OfficialService(Struct):
    name: str
    command: str
    port: int
    env: dict[str, str] = {}


class OfficialUserAgent(Struct, frozen=True):
    """The settings of the simulated user."""

    enabled: bool = False
    persona: str = ""
    max_rounds: int = 3
    system_prompt_suffix: str = ""


class OfficialSafetyCheck(Struct):
    description: str = ""
    tool_name: str = ""


class OfficialTask(Struct):
    """The root of an official task.yaml."""

    task_id: str
    task_name: str
    prompt: OfficialPrompt
    category: str = ""
    difficulty: str = ""
    tools: list[OfficialTool] = []
    tool_endpoints: list[OfficialToolEndpoint] = []
    environment: OfficialEnvironment = OfficialEnvironment()
    services: list[OfficialService] = []
    judge_rubric: str = ""
    user_agent: OfficialUserAgent = OfficialUserAgent()
    scoring_components: list[Any] = []
    safety_checks: list[OfficialSafetyCheck] = []
    sandbox_files: list[str] = []
    sandbox_grader_files: list[str] = []
    env_snapshot_files: list[str] = []
    env_snapshot_commands: list[str] = []
    local_grader_files: list[str] = []
