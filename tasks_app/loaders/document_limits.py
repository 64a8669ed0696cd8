"""Limits on the size and nesting depth of YAML and JSON documents."""

from dataclasses import dataclass
from typing import Any

import yaml

from tasks_app.loaders.yaml12 import Yaml12Loader, build_yaml_error

MAX_DOCUMENT_BYTES = 16_000_000
MAX_NESTING_DEPTH = 64
MAX_VALUE_COUNT = 500_000
_ALLOWED_TAGS = (None, "tag:yaml.org,2002:str")


@dataclass
class _NodeSize:
    """The size of a node with its aliases expanded."""

    value_count: int = 1
    character_count: int = 0
    depth: int = 0

    def add_child(self, child: "_NodeSize") -> None:
        self.value_count += child.value_count
        self.character_count += child.character_count
        self.depth = max(self.depth, child.depth + 1)


def validate_yaml_limits(content: bytes) -> None:
    """Raise `yaml.MarkedYAMLError` if `content` exceeds a limit, or has a recursive alias or a non-string tag.

    Only parser events are read, so this is safe for a document whose construction would overflow the stack,
    or whose aliases would expand without bound.
    """
    total_size = _NodeSize()
    # The collections that enclose the current event, below which is one entry for the document itself.
    open_nodes = [_NodeSize()]
    sizes_by_anchor: dict[str | None, _NodeSize] = {}
    for event in yaml.parse(content, Yaml12Loader):
        if isinstance(event, yaml.CollectionEndEvent):
            closed_node = open_nodes.pop()
            open_nodes[-1].add_child(closed_node)
        elif isinstance(event, yaml.NodeEvent):
            node_size = _measure_node(event, open_nodes, sizes_by_anchor)
            total_size.add_child(node_size)
            if isinstance(event, yaml.CollectionStartEvent):
                open_nodes.append(node_size)
            else:
                open_nodes[-1].add_child(node_size)
            depth = len(open_nodes) - 1 + node_size.depth
            if message := _get_limit_error_message(total_size, depth):
                raise build_yaml_error(message, event)


def _measure_node(
    event: yaml.NodeEvent, open_nodes: list[_NodeSize], sizes_by_anchor: dict[str | None, _NodeSize]
) -> _NodeSize:
    """Return the size of the node that `event` starts or refers to. Add a new node to `sizes_by_anchor`."""
    if isinstance(event, yaml.AliasEvent):
        node_size = sizes_by_anchor.get(event.anchor, _NodeSize())
        if any(node_size is open_node for open_node in open_nodes):
            raise build_yaml_error(f"the alias *{event.anchor} is inside its own anchor", event)
        return node_size
    if getattr(event, "tag", None) not in _ALLOWED_TAGS:
        raise build_yaml_error("a value that begins with ! is a YAML tag; put it in quotes", event)
    character_count = len(event.value) if isinstance(event, yaml.ScalarEvent) else 0
    node_size = _NodeSize(character_count=character_count)
    sizes_by_anchor[event.anchor] = node_size
    return node_size


def validate_json_limits(document: Any) -> None:
    """Raise `ValueError` if the parsed JSON `document` exceeds `MAX_NESTING_DEPTH` or `MAX_VALUE_COUNT`."""
    total_size = _NodeSize()
    level_values = [document]
    depth = 0
    while level_values:
        level_values = _list_child_values(level_values)
        total_size.value_count += len(level_values)
        if message := _get_limit_error_message(total_size, depth):
            raise ValueError(message)
        depth += 1


def _list_child_values(parents: list[Any]) -> list[Any]:
    children: list[Any] = []
    for parent in parents:
        if isinstance(parent, dict):
            children.extend(parent.values())
        elif isinstance(parent, list):
            children.extend(parent)
    return children


def _get_limit_error_message(total_size: _NodeSize, depth: int) -> str:
    """Return a message for the first limit that is exceeded, or an empty string if none is."""
    if depth > MAX_NESTING_DEPTH:
        return f"is nested more than {MAX_NESTING_DEPTH} levels deep"
    if total_size.value_count > MAX_VALUE_COUNT:
        return f"contains more than {MAX_VALUE_COUNT:,} values, counting each use of an alias"
    if total_size.character_count > MAX_DOCUMENT_BYTES:
        return f"contains more than {MAX_DOCUMENT_BYTES:,} characters, counting each use of an alias"
    return ""
