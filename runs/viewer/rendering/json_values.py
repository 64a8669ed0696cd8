"""Rendering of JSON values and delimited text as HTML lists and tables.

A page has thousands of nodes, so the markup is built with f-strings instead of templates or `format_html`.
All content is escaped by the TextRenderer.
"""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

from pydantic_core import from_json

from runs.viewer.rendering.text_renderer import TextRenderer

MAX_TREE_DEPTH = 8
# What each node deducts from the character budget, in addition to its text.
NODE_COST_CHARACTERS = 10
MAX_TABLE_COLUMNS = 7
MAX_CELL_CHARACTERS = 60
MAX_CELL_LIST_LENGTH = 3
MAX_PARSED_CHARACTERS = 64_000
CSV_SAMPLE_CHARACTERS = 2000
CSV_DELIMITERS = ",;\t|"

T = TypeVar("T")


class NumberLiteral(str):
    """The source text of a JSON number, so that 1.10 is not displayed as 1.1."""


def _build_dict_with_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object. Raise ValueError on a duplicate key, which would hide a value."""
    json_object = dict(pairs)
    if len(json_object) < len(pairs):
        raise ValueError(f"Expected {len(pairs)} unique keys in a JSON object, got {len(json_object)}.")
    return json_object


def _has_container_delimiters(text: str) -> bool:
    """Return whether `text` starts and ends like a JSON object or array, without copying all of it."""
    first_character = text[:100].lstrip()[:1]
    last_character = text[-100:].rstrip()[-1:]
    return first_character + last_character in ("{}", "[]")


def parse_json_or_text(text: str, renderer: TextRenderer) -> Any:
    """Parse `text` as a JSON object or array, or return it unchanged if it is neither.

    Only the first MAX_PARSED_CHARACTERS are parsed. A longer text sets `renderer.is_truncated`.
    """
    if not _has_container_delimiters(text):
        return text
    try:
        if len(text) <= MAX_PARSED_CHARACTERS:
            return json.loads(
                text,
                object_pairs_hook=_build_dict_with_unique_keys,
                parse_float=NumberLiteral,
                parse_int=NumberLiteral,
            )
        renderer.is_truncated = True
        return from_json(text[:MAX_PARSED_CHARACTERS], allow_partial="trailing-strings")
    except (ValueError, RecursionError):
        return text


def render_json_value(value: Any, renderer: TextRenderer) -> str:
    """Render a string as preformatted text, and any other JSON value as a tree."""
    if isinstance(value, str):
        return f"<pre>{renderer.render_text(value)}</pre>"
    return f'<div class="tree">{_JsonTreeRenderer(renderer).render_node(value, depth=0)}</div>'


def render_csv_table(text: str, renderer: TextRenderer) -> str:
    """Render delimited `text` as a table, or as preformatted text if it cannot be parsed."""
    # newline=None converts every line ending to "\n".
    visible_text = io.StringIO(renderer.prepare_text(text), newline=None).read()
    try:
        dialect = csv.Sniffer().sniff(visible_text[:CSV_SAMPLE_CHARACTERS], CSV_DELIMITERS)
        rows = list(csv.reader(io.StringIO(visible_text), dialect))
    except csv.Error:
        return f"<pre>{renderer.highlight_text(visible_text)}</pre>"
    return _render_table([[renderer.highlight_text(cell) for cell in row] for row in rows if row])


def _render_table(html_rows: Sequence[Sequence[str]]) -> str:
    """Render rows of HTML cells, with the first as the header. Optional end tags are omitted to save bytes."""
    header = "".join(f"<th>{cell}</th>" if cell else "<td></td>" for cell in html_rows[0])
    body = "".join(f"<tr><td>{'<td>'.join(row)}" for row in html_rows[1:])
    return f'<div class="scroll" tabindex="0"><table><thead><tr>{header}<tbody>{body}</table></div>'


def _is_short_value(value: Any) -> bool:
    """Return whether `value` fits in a table cell or an inline list."""
    if isinstance(value, list | tuple):
        return len(value) <= MAX_CELL_LIST_LENGTH and all(
            isinstance(element, str) and _is_short_value(element) for element in value
        )
    return not isinstance(value, dict) and len(str(value)) <= MAX_CELL_CHARACTERS


def _is_tabular(rows: Sequence[Any]) -> bool:
    """Return whether `rows` are two or more objects with the same few keys and only short values."""
    first_row = rows[0]
    if len(rows) < 2 or not isinstance(first_row, dict) or not 0 < len(first_row) <= MAX_TABLE_COLUMNS:
        return False
    return all(
        isinstance(row, dict) and row.keys() == first_row.keys() and all(map(_is_short_value, row.values()))
        for row in rows
    )


class _JsonTreeRenderer:
    """Renders one value of any size, and stops when `text_renderer.max_length` characters are used."""

    def __init__(self, text_renderer: TextRenderer) -> None:
        self.text_renderer = text_renderer
        self.remaining_characters = text_renderer.max_length

    def render_node(self, value: Any, depth: int) -> str:
        self.remaining_characters -= NODE_COST_CHARACTERS
        # The exact type check excludes NumberLiteral.
        if type(value) is str and value:
            return self._render_text(value)
        if not isinstance(value, dict | list | tuple) or not value:
            literal = value if isinstance(value, NumberLiteral) else json.dumps(value)
            return f"<i>{self._render_text(literal)}</i>"
        if depth == MAX_TREE_DEPTH:
            self.text_renderer.is_truncated = True
            return "…"
        if isinstance(value, dict):
            return self._render_object(value, depth + 1)
        return self._render_array(value, depth + 1)

    def _render_object(self, json_object: dict[str, Any], depth: int) -> str:
        entries = "".join(
            f"<dt>{self._render_text(key)}</dt><dd>{self.render_node(value, depth)}</dd>"
            for key, value in self._iter_within_budget(json_object.items())
        )
        return f"<dl>{entries}</dl>"

    def _render_array(self, array: Sequence[Any], depth: int) -> str:
        max_count = max(self.remaining_characters, 0) // NODE_COST_CHARACTERS + 1
        elements = list(islice(array, max_count))
        if _is_tabular(elements):
            html, rendered_count = self._render_table_and_count_rows(elements, depth)
        else:
            html, rendered_count = self._render_list_and_count_elements(elements, depth)
        omitted_count = len(array) - rendered_count
        if not omitted_count:
            return html
        self.text_renderer.is_truncated = True
        return f"{html}<small>and {omitted_count:,} more</small>"

    def _render_table_and_count_rows(self, rows: Sequence[dict[str, Any]], depth: int) -> tuple[str, int]:
        """Return the HTML and the number of `rows` that fit in the budget."""
        keys = rows[0].keys()
        header = [self._render_text(key) for key in keys]
        body = [[self.render_node(row[key], depth) for key in keys] for row in self._iter_within_budget(rows)]
        return _render_table([header, *body]), len(body)

    def _render_list_and_count_elements(self, elements: Sequence[Any], depth: int) -> tuple[str, int]:
        """Return the HTML and the number of `elements` that fit in the budget."""
        entries = [
            f"<li>{self.render_node(element, depth)}</li>" for element in self._iter_within_budget(elements)
        ]
        start_tag = '<ol class="inline">' if all(map(_is_short_value, elements)) else "<ol>"
        return f"{start_tag}{''.join(entries)}</ol>", len(entries)

    def _iter_within_budget(self, elements: Iterable[T]) -> Iterator[T]:
        for element in elements:
            if self.remaining_characters <= 0:
                self.text_renderer.is_truncated = True
                return
            yield element

    def _render_text(self, text: str) -> str:
        html = self.text_renderer.render_text(text, max(self.remaining_characters, MAX_CELL_CHARACTERS))
        self.remaining_characters -= len(text)
        return html
