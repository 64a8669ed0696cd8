"""The script for a task that has no solutions. It exercises the tools without solving the task."""

import re
from typing import Any

from runs.scripted.responses import ScriptSteps

JsonSchema = dict[str, Any]

MAX_TOOL_CALL_COUNT = 3
READ_ONLY_TOOL_PATTERN = re.compile(r"list|search|get|fetch|glob", re.IGNORECASE)
# An example applies to a string field whose name contains its key.
EXAMPLES_BY_FIELD_NAME = {
    "date": "2026-03-02",
    "time": "2026-03-02T10:00:00Z",
    "url": "https://site.example/",
    "command": "ls",
}
EXAMPLES_BY_TYPE: dict[str, Any] = {"boolean": False, "null": None}


def build_fallback_script(tools: list[dict[str, Any]], *, prefer_write_tools: bool) -> ScriptSteps:
    """Build a script that calls up to `MAX_TOOL_CALL_COUNT` of `tools` with example arguments, then replies.

    It calls read-only tools, or one write tool if there are none. With `prefer_write_tools`, it calls the
    write tools first.
    """
    functions = _select_functions([tool["function"] for tool in tools], prefer_write_tools=prefer_write_tools)
    steps: ScriptSteps = []
    for function in functions:
        arguments = build_example_value(function.get("parameters") or {})
        steps.append({"call": function["name"], "with": arguments})
    reply = "I am a script with no solution for this task."
    if functions:
        reply += f" I called {', '.join(function['name'] for function in functions)}."
    return [*steps, {"say": reply}]


def _select_functions(functions: list[dict[str, Any]], *, prefer_write_tools: bool) -> list[dict[str, Any]]:
    read_functions = [function for function in functions if READ_ONLY_TOOL_PATTERN.search(function["name"])]
    write_functions = [function for function in functions if function not in read_functions]
    if prefer_write_tools:
        return (write_functions + read_functions)[:MAX_TOOL_CALL_COUNT]
    return read_functions[:MAX_TOOL_CALL_COUNT] or write_functions[:1]


def build_example_value(schema: JsonSchema, field_name: str = "") -> Any:
    """Build a minimal value that is valid for `schema`. `field_name` is empty for the root of the schema."""
    for keyword in ("const", "default"):
        if schema.get(keyword) is not None:
            return schema[keyword]
    if enum_values := schema.get("enum"):
        return enum_values[0]
    if alternatives := schema.get("anyOf") or schema.get("oneOf"):
        return build_example_value(alternatives[0], field_name)
    return _build_example_for_type(schema, field_name)


def _build_example_for_type(schema: JsonSchema, field_name: str) -> Any:
    json_type = schema.get("type", "string" if field_name else "object")
    if isinstance(json_type, list):
        json_type = json_type[0]
    if json_type == "object":
        properties = schema.get("properties", {})
        required_names = schema.get("required", [])
        return {name: build_example_value(properties.get(name, {}), name) for name in required_names}
    if json_type == "array":
        item_count = max(1, schema.get("minItems", 1))
        return [build_example_value(schema.get("items", {}), field_name)] * item_count
    if json_type in ("integer", "number"):
        return schema.get("minimum", min(1, schema.get("maximum", 1)))
    if json_type in EXAMPLES_BY_TYPE:
        return EXAMPLES_BY_TYPE[json_type]
    return _build_example_string(schema, field_name)


def _build_example_string(schema: JsonSchema, field_name: str) -> str:
    examples = (example for name_part, example in EXAMPLES_BY_FIELD_NAME.items() if name_part in field_name)
    padded_example = next(examples, "a").ljust(schema.get("minLength", 0), "a")
    return padded_example[: schema.get("maxLength")]
