"""The template tags and filters of the trial viewer.

The `render_` filters escape their input and return HTML. They record truncation and highlights on their
`renderer` argument, so a template must read its state only after the last of them.
"""

import re
from typing import Any

from django import template
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString

from grading.evidence.citations import EvidenceItem, cite_item
from grading.evidence.schema import Media
from runs.viewer import extensions, media, search
from runs.viewer.links import TrialLinks
from runs.viewer.rendering import excerpts, json_values, markdown, verdicts
from runs.viewer.rendering.text_renderer import HtmlFragment, TextRenderer

MAX_NAME_CHARACTERS = 120
_INLINE_CODE_PATTERN = re.compile(r"`([^`\n]+)`")

register = template.Library()
register.filter(media.get_display_format)
register.filter(search.get_item_label)
register.filter(verdicts.get_verdict_outcome)
register.filter(verdicts.get_verdict_symbol)
register.simple_tag(excerpts.render_excerpts)


@register.filter
def get_anchor_id(item: EvidenceItem) -> str:
    return cite_item(item).anchor_id


@register.filter
def build_anchor_url(anchor_id: str, links: TrialLinks) -> str:
    return links.build_anchor_url(anchor_id)


@register.filter
def build_media_url(digest: str, links: TrialLinks) -> str:
    return links.build_media_url(digest)


@register.filter
def is_media(message_part: object) -> bool:
    return isinstance(message_part, Media)


@register.filter
def convert_ms_to_seconds(milliseconds: float) -> float:
    return milliseconds / 1000


@register.filter
def truncate_text(text: str, max_length: int) -> str:
    """Sanitize `text` and truncate it to `max_length` characters."""
    return TextRenderer(max_length).prepare_text(text)


@register.filter
def truncate_middle(text: str, edge_length: int) -> str:
    """Keep `edge_length` characters at each end of `text`. A prompt's restrictions usually come last."""
    if len(text) <= 2 * edge_length:
        return text
    return f"{text[:edge_length]} […] {text[-edge_length:]}"


@register.filter
def render_inline_code(text: str, renderer: TextRenderer | None = None) -> SafeString:
    """Render plain `text` with its backtick spans as `<code>`. With a `renderer`, also truncate it."""
    if renderer:
        text = renderer.prepare_text(text)
    html_parts = []
    # split() alternates between plain text and the content of a code span.
    for index, segment in enumerate(_INLINE_CODE_PATTERN.split(text)):
        html = renderer.highlight_text(segment) if renderer else escape(segment)
        html_parts.append(f"<code>{html}</code>" if index % 2 else html)
    return SafeString("".join(html_parts))


@register.filter
def render_name(text: str, renderer: TextRenderer) -> SafeString:
    """Render a name or title, truncated to at most MAX_NAME_CHARACTERS."""
    return SafeString(renderer.render_text(text, min(renderer.max_length, MAX_NAME_CHARACTERS)))


@register.filter
def render_text(text: str, renderer: TextRenderer) -> SafeString:
    return SafeString(renderer.render_text(text))


@register.filter
def render_markdown(text: str, renderer: TextRenderer) -> HtmlFragment:
    return renderer.render_fragment(markdown.render_markdown, text)


@register.filter
def render_json(value: Any, renderer: TextRenderer) -> HtmlFragment:
    """Render a JSON value, or a string that contains one, as a tree. Other strings are preformatted."""
    if isinstance(value, str):
        value = json_values.parse_json_or_text(value, renderer)
    return renderer.render_fragment(json_values.render_json_value, value)


@register.filter
def render_file_content(file: Media, renderer: TextRenderer) -> HtmlFragment | None:
    """Render a text file in its display format. Return None if `file` has no readable text."""
    text = media.read_media_text(file)
    if not text:
        return None
    match media.get_display_format(file):
        case "table":
            return renderer.render_fragment(json_values.render_csv_table, text)
        case "markdown":
            return render_markdown(text, renderer)
        case _:
            return render_json(text, renderer)


@register.simple_tag
def render_collapsible(
    title: str, fragment: HtmlFragment, collapse_at: int = 2500, force_open: bool = False
) -> SafeString:
    """Render `fragment` in a `<details>` element whose summary previews its text.

    It starts open if it has highlights, if its HTML is shorter than `collapse_at`, or with `force_open`.
    """
    is_open = force_open or fragment.has_highlights or len(fragment.html) < collapse_at
    return format_html(
        '<details class="collapsible"{}><summary>{} <span>{}</span></summary>{}</details>',
        " open" if is_open else "",
        title,
        fragment.preview,
        fragment.html,
    )


@register.simple_tag(takes_context=True)
def render_extension_point(
    context: template.Context, point: extensions.ExtensionPoint, *arguments: object
) -> SafeString:
    """Render the extensions that `settings.VIEWER_EXTENSIONS` lists for `point`."""
    return extensions.render_extensions(point, context["request"], *arguments)
