"""Comparison and description of run configurations: the agent, label, system prompt and request settings."""

import hashlib
import json
from typing import Any

from runs.models import Run

UNKNOWN_VALUE_TEXT = "not stated"
SHORT_DIGEST_LENGTH = 7


def find_execution_differences(first: Run, second: Run) -> list[str]:
    """Return the names of the properties that both runs state, with different values. This runs no query."""
    value_pairs = {
        "agent": (first.agent or None, second.agent or None),
        "label": (first.label, second.label),
        "system prompt": (first.system_prompt, second.system_prompt),
        "request settings": (first.request_settings, second.request_settings),
    }
    return [
        name
        for name, (first_value, second_value) in value_pairs.items()
        if first_value is not None and second_value is not None and first_value != second_value
    ]


def describe_system_prompt(run: Run) -> str:
    """Return a short text that identifies the run's system prompt: a custom one by its SHA-256 prefix."""
    if run.system_prompt is None:
        return UNKNOWN_VALUE_TEXT
    if not run.system_prompt:
        return "default"
    return f"custom {compute_short_digest(run.system_prompt)}"


def compute_short_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:SHORT_DIGEST_LENGTH]


def format_request_settings(run: Run) -> dict[str, str]:
    """Return each request setting's value as JSON, by its dotted path, such as `reasoning.effort`."""
    return _flatten_settings(run.request_settings or {}, path_prefix="")


def describe_request_settings(run: Run) -> str:
    """Return all request settings of `run` as one line."""
    if run.request_settings is None:
        return UNKNOWN_VALUE_TEXT
    assignments = [f"{path}={value}" for path, value in format_request_settings(run).items()]
    return ", ".join(assignments) or "the provider's defaults"


def _flatten_settings(settings: dict[str, Any], path_prefix: str) -> dict[str, str]:
    values_by_path: dict[str, str] = {}
    for name, value in sorted(settings.items()):
        if isinstance(value, dict) and value:
            values_by_path |= _flatten_settings(value, f"{path_prefix}{name}.")
        else:
            # 0 and 0.0 are the same setting.
            is_whole_float = isinstance(value, float) and value.is_integer()
            json_text = json.dumps(
                int(value) if is_whole_float else value, ensure_ascii=False, sort_keys=True
            )
            values_by_path[path_prefix + name] = json_text
    return values_by_path
