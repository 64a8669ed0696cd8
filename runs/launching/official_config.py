"""Conversion of the official harness's config files to a RunConfig.

API keys stay in the environment: only the names of their variables are read.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from runs.launching.endpoint_resolution import (
    AGENT_ROLE,
    JUDGE_ROLE,
    SIMULATED_USER_ROLE,
    ModelRole,
    get_provider_key_variable,
)
from runs.launching.official_config_schema import (
    IGNORED_KEYS_BY_SECTION,
    AgentSection,
    EndpointSection,
    OfficialConfigFile,
)
from runs.llm.endpoint import Endpoint
from runs.run_config import RunConfig
from tasks_app.loaders.error_hints import format_name_suggestion
from tasks_app.loaders.yaml_parsing import build_file_error, read_yaml

OPENAI_BASE_URL = "https://api.openai.com/v1"
OPENROUTER_BASE_URL = "https://openrouter.ai/api/v1"
DEFAULT_AGENT_MODEL = "anthropic/claude-opus-4-6"
DEFAULT_JUDGE_AND_USER_MODEL = "google/gemini-3-flash-preview"
_VARIABLE_REFERENCE_PATTERN = re.compile(r"\$\{(\w+)}")


@dataclass(frozen=True)
class _SectionSpec:
    """A model section's YAML key, its role, and the official harness's defaults for it."""

    name: str
    role: ModelRole
    default_model: str
    default_base_url: str


_AGENT_SECTION = _SectionSpec("model", AGENT_ROLE, DEFAULT_AGENT_MODEL, OPENAI_BASE_URL)
_JUDGE_SECTION = _SectionSpec("judge", JUDGE_ROLE, DEFAULT_JUDGE_AND_USER_MODEL, OPENROUTER_BASE_URL)
_USER_SECTION = _SectionSpec(
    "user_agent_model", SIMULATED_USER_ROLE, DEFAULT_JUDGE_AND_USER_MODEL, OPENROUTER_BASE_URL
)


def load_official_config(path: Path) -> RunConfig:
    """Read the config file at `path`, with the official harness's defaults.

    Raise TaskFileError if the file is invalid.
    """
    config_file = read_yaml(path, OfficialConfigFile)
    _validate_ignored_sections(path, config_file)
    agent = _build_agent_endpoint(path, config_file.model)
    judge = user = None
    if config_file.judge and config_file.judge.enabled:
        judge = _build_endpoint(path, _JUDGE_SECTION, config_file.judge, temperature=JUDGE_ROLE.temperature)
    if config_file.user_agent_model:
        user = _build_user_endpoint(path, config_file.user_agent_model, judge)
    return RunConfig(agent=agent, judge=judge, user=user)


def _validate_ignored_sections(path: Path, config_file: OfficialConfigFile) -> None:
    """Reject an unknown key, such as a `base_url` that was indented under the wrong section."""
    for section_name, known_keys in IGNORED_KEYS_BY_SECTION.items():
        for key in getattr(config_file, section_name) or {}:
            if key not in known_keys:
                message = f"unknown field `{key}`{format_name_suggestion(key, known_keys)}"
                raise build_file_error(path, [section_name, key], message)


def _build_agent_endpoint(path: Path, section: AgentSection) -> Endpoint:
    if section.system_prompt_prefix:
        raise build_file_error(
            path,
            [_AGENT_SECTION.name, "system_prompt_prefix"],
            "Remove this line, and pass the prompt with --system-prompt FILE.",
        )
    extra_fields = dict(section.extra_body or {})
    if section.reasoning_effort:
        extra_fields["reasoning_effort"] = section.reasoning_effort
    return _build_endpoint(
        path, _AGENT_SECTION, section, temperature=section.temperature, extra_fields=extra_fields
    )


def _build_user_endpoint(path: Path, section: EndpointSection, judge: Endpoint | None) -> Endpoint:
    """Build the simulated user's endpoint. Without a key, it uses that of a `judge` with the same base URL."""
    user = _build_endpoint(path, _USER_SECTION, section, temperature=SIMULATED_USER_ROLE.temperature)
    if not user.key_variable and judge and judge.base_url == user.base_url:
        return replace(user, key_variable=judge.key_variable)
    return user


def _build_endpoint(
    path: Path,
    spec: _SectionSpec,
    section: EndpointSection,
    *,
    temperature: float | None,
    extra_fields: dict[str, Any] | None = None,
) -> Endpoint:
    model = _expand_variable(path, [spec.name, "model_id"], section.model_id or spec.default_model)
    base_url = _expand_variable(path, [spec.name, "base_url"], section.base_url or spec.default_base_url)
    key_variable = _parse_key_variable(path, spec, section)
    try:
        endpoint = Endpoint(model, base_url, key_variable, temperature=temperature, extra=extra_fields or {})
    except ValueError as error:
        raise build_file_error(path, [spec.name], str(error)) from None
    if not section.base_url and key_variable not in ("", get_provider_key_variable(endpoint)):
        raise build_file_error(
            path,
            [spec.name, "api_key"],
            f"`base_url` is missing, so {key_variable} would be sent to the default, {base_url}. "
            "Add the `base_url` that this key belongs to.",
        )
    return endpoint


def _expand_variable(path: Path, location: list[str], raw_value: str) -> str:
    """Return the value of the environment variable if `raw_value` is `${NAME}`, or else `raw_value` stripped."""
    text = raw_value.strip()
    reference = _VARIABLE_REFERENCE_PATTERN.fullmatch(text)
    if reference is None:
        return text
    variable_name = reference[1]
    if not os.environ.get(variable_name):
        raise build_file_error(path, location, f"{variable_name} is not set in the environment")
    return os.environ[variable_name]


def _parse_key_variable(path: Path, spec: _SectionSpec, section: EndpointSection) -> str:
    """Return the name of the variable that `section.api_key` references, or "" if there is no key."""
    if not section.api_key:
        return ""
    reference = _VARIABLE_REFERENCE_PATTERN.fullmatch(str(section.api_key).strip())
    if reference is None:
        problem = "an API key is never stored"
    elif not reference[1].endswith("_API_KEY"):
        problem = "API keys are read only from variables whose names end in _API_KEY"
    else:
        return reference[1]
    suggested_name = spec.role.default_key_variable
    raise build_file_error(
        path,
        [spec.name, "api_key"],
        f"{problem}. Set the environment variable {suggested_name}, and write `api_key: ${{{suggested_name}}}`. "
        "If the server requires no key, remove the line.",
    )
