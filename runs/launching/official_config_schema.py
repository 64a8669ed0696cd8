"""The schema of the official harness's config files, from its `claw_eval/config.py`.

Upstream ignores a key that is not listed here, and so uses a default in place of a misspelled value. Clawboard
rejects it. A field of type `Any` is accepted and not read.
"""

from typing import Any

from msgspec import Struct


class _Section(Struct, frozen=True, forbid_unknown_fields=True):
    """The base of all sections."""


class EndpointSection(_Section, frozen=True):
    """The keys that every model's section has."""

    model_id: str | None = None
    base_url: str | None = None
    api_key: str | int | None = None


class AgentSection(EndpointSection, frozen=True):
    temperature: float | None = 0.0
    reasoning_effort: str | None = None
    extra_body: dict[str, Any] | None = None
    system_prompt_prefix: str | None = None
    input_modalities: Any = None
    context_window: Any = None


class JudgeSection(EndpointSection, frozen=True):
    enabled: bool = True


class OfficialConfigFile(_Section, frozen=True):
    model: AgentSection
    judge: JudgeSection | None = None
    user_agent_model: EndpointSection | None = None
    defaults: dict[str, Any] | None = None
    sandbox: dict[str, Any] | None = None
    prompt: dict[str, Any] | None = None
    media: dict[str, Any] | None = None


# The keys of the sections that Clawboard does not read.
IGNORED_KEYS_BY_SECTION = {
    "defaults": ("trace_dir", "tasks_dir"),
    "sandbox": (
        *("enabled", "image", "docker_host", "memory_limit", "cpu_limit", "sandbox_port"),
        *("container_timeout", "max_concurrent", "enable_browser", "enable_shell", "enable_file"),
    ),
    "prompt": ("enabled", "strict_file_check", "include_tool_schema", "files", "behavior_rules", "skills"),
    "media": (
        *("enabled", "strict_mode", "max_files", "max_bytes_per_file", "image_max_dimension"),
        *("inject_tool_media", "max_images_per_turn", "max_tool_images_total", "video_frame_budget"),
        *("tool_image_quality", "tool_image_max_dimension", "max_conversation_images"),
        "image_keep_recent_turns",
    ),
}
