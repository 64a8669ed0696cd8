"""Conversion of tool schemas to the subset of JSON Schema that all providers accept."""

from typing import Any

INCLUSIVE_BOUND_BY_EXCLUSIVE_BOUND = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}


def build_parameters_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Normalize a tool's `schema`. Add `properties`, which OpenAI requires even if there are none."""
    return dict(_normalize_schema({"type": "object", "properties": {}} | schema))


def _normalize_schema(schema: Any) -> Any:
    """Return a copy of `schema` without null defaults, nullable unions and exclusive bounds.

    Gemini rejects `exclusiveMinimum`, and some providers reject `anyOf` with null. Nothing is lost: the model
    can omit an optional argument, and the tool validates its own bounds.
    """
    if not isinstance(schema, dict):
        return schema
    normalized = {
        keyword: value for keyword, value in schema.items() if (keyword, value) != ("default", None)
    }
    non_null_options = [option for option in normalized.get("anyOf", []) if option != {"type": "null"}]
    if len(non_null_options) == 1:
        del normalized["anyOf"]
        return _normalize_schema(normalized | non_null_options[0])
    for exclusive_bound, inclusive_bound in INCLUSIVE_BOUND_BY_EXCLUSIVE_BOUND.items():
        if exclusive_bound in normalized:
            normalized.setdefault(inclusive_bound, normalized.pop(exclusive_bound))
    if "items" in normalized:
        normalized["items"] = _normalize_schema(normalized["items"])
    if isinstance(normalized.get("properties"), dict):
        normalized["properties"] = {
            name: _normalize_schema(subschema) for name, subschema in normalized["properties"].items()
        }
    return normalized
