"""Anonymous evidence cards for other pages: no verdicts, model name or link to the trial."""

from collections.abc import Callable, Mapping, Sequence

from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from grading.evidence.citations import EvidenceItem, cite_item, parse_anchor_id
from grading.evidence.schema import Evidence, Media
from runs.viewer.evidence_index import EvidenceIndex
from runs.viewer.links import TrialLinks
from runs.viewer.rendering.cards import CardRenderer
from runs.viewer.rendering.windowing import render_window

MAX_EMBEDDED_BYTES = 150_000
MAX_EMBEDDED_ITEMS = 60


def render_evidence_items(
    evidence: Evidence,
    items: Sequence[EvidenceItem] | None = None,
    *,
    media_url: Callable[[str], str],
    target_anchor: str = "",
    page_url: Callable[[str], str] | None = None,
    id_prefix: str = "",
    redacted_terms: Sequence[str] = (),
    references: Mapping[str, Media] | None = None,
) -> SafeString:
    """Render `items`, or all of `evidence`, as cards. The page must load viewer/evidence.css.

    Args:
        media_url: Builds the URL of a file from its digest.
        target_anchor: The anchor id of the item around which a long list is paginated.
        page_url: Builds the URL of the page that shows an anchor id. The default sets `at` on the same page.
        id_prefix: Prepended to each card's element id.
        redacted_terms: Case-insensitive terms to remove from all text.
        references: The rubric's files by name, shown beside image and video artifacts.
    """

    def build_same_page_url(anchor_id: str) -> str:
        return f"?at={anchor_id}#{id_prefix}{anchor_id}"

    if items is None:
        items = [*evidence.steps, *evidence.requests, *evidence.artifacts]
        included_anchors = None
    else:
        included_anchors = {cite_item(item).anchor_id for item in items}
    card_renderer = CardRenderer(
        evidence_index=EvidenceIndex(evidence),
        links=TrialLinks(build_anchor_url=page_url or build_same_page_url, build_media_url=media_url),
        target_anchor=target_anchor,
        references=references or {},
        id_prefix=id_prefix,
        redacted_terms=redacted_terms,
        included_anchors=included_anchors,
    )
    top_level_items = [item for item in items if not card_renderer.is_nested(item)]
    window = render_window(
        top_level_items,
        card_renderer.render_card,
        center_index=_find_target_index(card_renderer, top_level_items),
        max_bytes=MAX_EMBEDDED_BYTES,
        max_count=MAX_EMBEDDED_ITEMS,
    )
    context = {"links": card_renderer.links, "window": window, "item_noun": "item"}
    return SafeString(render_to_string("viewer/item_window.html", context))


def _find_target_index(card_renderer: CardRenderer, items: Sequence[EvidenceItem]) -> int:
    """Return the index of the item whose card shows the target, or 0 if there is none."""
    evidence_index = card_renderer.evidence_index
    target = evidence_index.get_cited_item(parse_anchor_id(card_renderer.target_anchor))
    if target and card_renderer.is_nested(target):
        target = evidence_index.get_containing_item(target)
    return next((index for index, item in enumerate(items) if item is target), 0)
