"""Excerpts for the quotes and search matches that a card could not highlight in its content."""

from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from grading.evidence.citations import EvidenceItem
from runs.viewer.rendering.text_renderer import TextRenderer
from runs.viewer.search import find_query_hit, find_quote_hit

EXCERPT_CONTEXT_CHARACTERS = 100
# A card shows one excerpt, plus one for every this many characters of its length limit.
CHARACTERS_PER_EXCERPT = 500


def render_excerpts(item: EvidenceItem, renderer: TextRenderer) -> SafeString:
    """Render the terms that `renderer` did not highlight, because of truncation or formatting, in context."""
    max_count = 1 + renderer.max_length // CHARACTERS_PER_EXCERPT
    return format_html_join(
        "",
        '<blockquote class="excerpt"><small>{}</small>{}<mark>{}</mark>{}</blockquote>',
        (_build_excerpt(item, term, renderer) for term in renderer.unmatched_terms[:max_count]),
    )


def _build_excerpt(item: EvidenceItem, term: str, renderer: TextRenderer) -> tuple[str, str, str, str]:
    """Return a caption, the text before `term`, the match and the text after it."""
    if term == renderer.query:
        hit = find_query_hit(item, term, EXCERPT_CONTEXT_CHARACTERS)
        caption = "Found in the text"
    else:
        hit = find_quote_hit(item, term, EXCERPT_CONTEXT_CHARACTERS)
        caption = "Quoted from the text" if hit else "Quoted by a verdict"
    if hit is None:
        return caption, "", renderer.prepare_text(term), ""
    return (
        caption,
        renderer.prepare_text(hit.before),
        renderer.prepare_text(hit.match),
        renderer.prepare_text(hit.after),
    )
