"""A safe PyYAML loader that resolves scalars as YAML 1.2 does and rejects duplicate keys."""

import re
from typing import Any

import yaml

_SCALAR_PATTERNS_BY_TAG = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]{0,99})",
    "float": r"-?[0-9]*\.[0-9]+([eE][-+]?[0-9]{1,2})?|-?[0-9]+[eE][-+][0-9]{1,2}",
    "merge": r"<<",
}


def build_yaml_error(message: str, node_or_event: Any) -> yaml.MarkedYAMLError:
    """Build a YAML error at the position where `node_or_event` starts."""
    return yaml.MarkedYAMLError(problem=message, problem_mark=node_or_event.start_mark)


class Yaml12Loader(yaml.CSafeLoader):
    """Loads `no`, `10:30`, `007` and dates as strings. PyYAML's YAML 1.1 rules would convert them."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen_keys = set()
        for key_node, _ in node.value:
            key = str(key_node.value)
            if key in seen_keys:
                raise build_yaml_error(f"duplicate key `{key}`", key_node)
            seen_keys.add(key)
        return super().construct_mapping(node, deep)


for _tag, _pattern in _SCALAR_PATTERNS_BY_TAG.items():
    Yaml12Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"^(?:{_pattern})$"), None)
