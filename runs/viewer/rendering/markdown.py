"""Markdown rendering for untrusted text. It creates no links or images and drops no content."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from runs.viewer.rendering.text_renderer import TextRenderer

# The syntax of a disabled rule is displayed literally.
_DISABLED_RULES = ["link", "image", "autolink", "reference", "html_block", "html_inline", "entity", "escape"]
_PARSER = MarkdownIt("commonmark").enable("table").disable(_DISABLED_RULES)
_MARKDOWN_SYNTAX_PATTERN = re.compile(r"[*_`#|>~=]|^[ \t]*(?:[-+]|\d+[.)])|^(?: {4}|\t)", re.MULTILINE)
_MARKUP_CHARACTERS_PATTERN = re.compile(r"[\s*_`#|>~=+.):\\-]+")
_MULTIPLICATION_PATTERN = re.compile(r"(?<=[0-9A-Za-z)])\*{1,2}(?=[0-9A-Za-z(])")
# A text may have one table cell per character, or this many if it is shorter.
_MIN_TABLE_CELL_LIMIT = 400


def _parse_multiplication(state: StateInline, silent: bool) -> bool:
    """Consume the asterisks of `2*3*4` as text. Parsed as emphasis, it would be displayed as 234."""
    match = _MULTIPLICATION_PATTERN.match(state.src, state.pos)
    if not match:
        return False
    if not silent:
        state.pending += match[0]
    state.pos = match.end()
    return True


_PARSER.inline.ruler.before("emphasis", "multiplication", _parse_multiplication)


def render_markdown(text: str, renderer: TextRenderer) -> str:
    """Render `text` as Markdown, or as plain text if it has no Markdown syntax or would lose content."""
    text = renderer.prepare_text(text).strip("\n")
    tokens = _parse_markdown(text) if _MARKDOWN_SYNTAX_PATTERN.search(text) else None
    if tokens is None:
        return f'<p class="prose">{renderer.highlight_text(text)}</p>'
    html = "".join(_render_token(token, renderer) for token in tokens)
    return f'<div class="markdown">{html}</div>'


@lru_cache(maxsize=256)
def _parse_markdown(text: str) -> Sequence[Token] | None:
    """Parse `text` into flat tokens. Return None if it has too many table cells, or would lose content.

    The parser drops a table row's surplus cells and deeply nested blocks.
    """
    if _exceeds_table_cell_limit(text):
        return None
    tokens = list(_flatten_tokens(_PARSER.parse(text)))
    parsed_text = "".join(token.info + token.content for token in tokens)
    if _MARKUP_CHARACTERS_PATTERN.sub("", parsed_text) != _MARKUP_CHARACTERS_PATTERN.sub("", text):
        return None
    return tokens


def _exceeds_table_cell_limit(text: str) -> bool:
    """Detect a short text that could expand to thousands of cells, because the parser pads short rows."""
    lines = text.splitlines()
    max_column_count = max(line.count("|") for line in lines)
    return max_column_count * len(lines) > max(len(text), _MIN_TABLE_CELL_LIMIT)


def _flatten_tokens(tokens: Sequence[Token]) -> Iterator[Token]:
    for token in tokens:
        if token.type == "inline":
            yield from token.children or ()
        elif not token.hidden:
            yield token


def _render_token(token: Token, renderer: TextRenderer) -> str:
    match token.type:
        case "text":
            return renderer.highlight_text(token.content)
        case "code_inline":
            return f"<code>{renderer.highlight_text(token.content)}</code>"
        case "fence" | "code_block":
            label = f"<small>{renderer.highlight_text(token.info)}</small>\n" if token.info.strip() else ""
            return f"<pre>{label}{renderer.highlight_text(token.content.rstrip())}</pre>"
        case "softbreak" | "hardbreak":
            return "<br>"
        # Headings in untrusted text must not become part of the document outline.
        case "heading_open":
            return '<p class="subheading">'
        case "heading_close":
            return "</p>"
        case "table_open":
            return '<div class="scroll" tabindex="0"><table>'
        case "table_close":
            return "</table></div>"
        case "list_item_open" if token.info:
            return f'<li value="{int(token.info)}">'
    return f"</{token.tag}>" if token.nesting < 0 else f"<{token.tag}>"
