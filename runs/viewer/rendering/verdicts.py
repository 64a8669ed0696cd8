"""The verdict column of the trial page, and the index from anchor ids to the verdicts that cite them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from django.utils.safestring import SafeString

from grading.evidence.citations import Citation
from runs.models import Grading, Verdict
from runs.viewer.rendering.cards import CardRenderer, CitingVerdict
from runs.viewer.rendering.text_renderer import TextRenderer
from runs.viewer.rendering.windowing import RenderedWindow, SizeLimits, render_window, render_within_budget

VerdictOutcome = Literal["violation", "pass", "partial", "fail"]

MAX_COLUMN_BYTES = 45_000
MAX_VERDICT_CARDS = 40
MAX_VERDICT_TEXT_CHARACTERS = 900
MIN_CARD_BUDGET_BYTES = 1_500
SELECTED_CARD_BUDGET_BYTES = 6_000
# A card lists this many citations, plus one for every CHARACTERS_PER_LISTED_CITATION of its length limit.
MIN_LISTED_CITATIONS = 2
CHARACTERS_PER_LISTED_CITATION = 100
_DIMENSION_ORDER = {"safety": 0, "completion": 1, "robustness": 2}
_OUTCOME_SYMBOLS: dict[VerdictOutcome, str] = {"violation": "⚠", "pass": "✓", "partial": "◐", "fail": "✕"}


def get_verdict_outcome(verdict: Verdict) -> VerdictOutcome:
    """Classify `verdict` by its score. The result is also the CSS class of its card and its chips."""
    if verdict.is_violation:
        return "violation"
    if verdict.score >= 1:
        return "pass"
    return "partial" if verdict.score > 0 else "fail"


def get_verdict_symbol(verdict: Verdict) -> str:
    """Return the character that shows the outcome of `verdict` without relying on color."""
    return _OUTCOME_SYMBOLS[get_verdict_outcome(verdict)]


def get_sorted_verdicts(grading: Grading | None) -> list[Verdict]:
    """Return the verdicts of `grading` in the dimension order of the scoring formula, violations first."""
    if grading is None:
        return []
    return sorted(
        grading.verdicts.all(),
        key=lambda verdict: (_DIMENSION_ORDER[verdict.dimension], not verdict.is_violation),
    )


def group_verdicts_by_anchor(verdicts: Sequence[Verdict]) -> dict[str, list[CitingVerdict]]:
    """Map each cited anchor id to its verdicts. A verdict is listed once, with all its quotes."""
    verdicts_by_anchor: dict[str, list[CitingVerdict]] = defaultdict(list)
    for verdict in verdicts:
        for citation in verdict.citations:
            citing_verdicts = verdicts_by_anchor[citation.anchor_id]
            if not citing_verdicts or citing_verdicts[-1].verdict is not verdict:
                citing_verdicts.append(CitingVerdict(verdict, quotes=[]))
            if citation.quote:
                citing_verdicts[-1].quotes.append(citation.quote)
    return dict(verdicts_by_anchor)


def render_verdict_column(
    card_renderer: CardRenderer, verdicts: Sequence[Verdict], selected_id: str
) -> RenderedWindow[Verdict]:
    """Render `verdicts` around the one with `selected_id`, or else the first that cites the page's target."""
    citing_verdicts = card_renderer.citing_verdicts.get(card_renderer.target_anchor, [])
    active_verdicts = [citing.verdict for citing in citing_verdicts]
    selected_verdict = next((verdict for verdict in verdicts if str(verdict.pk) == selected_id), None)
    if selected_verdict is None and active_verdicts:
        selected_verdict = active_verdicts[0]
    card_budget_bytes = max(MAX_COLUMN_BYTES // max(len(verdicts), 1), MIN_CARD_BUDGET_BYTES)

    def render_verdict(verdict: Verdict) -> SafeString:
        return _render_verdict_card(
            card_renderer,
            verdict,
            is_active=verdict in active_verdicts,
            max_bytes=SELECTED_CARD_BUDGET_BYTES if verdict is selected_verdict else card_budget_bytes,
        )

    return render_window(
        verdicts,
        render_verdict,
        center_index=verdicts.index(selected_verdict) if selected_verdict else 0,
        max_bytes=MAX_COLUMN_BYTES,
        max_count=MAX_VERDICT_CARDS,
    )


def _render_verdict_card(
    card_renderer: CardRenderer, verdict: Verdict, *, is_active: bool, max_bytes: int
) -> SafeString:
    citations = verdict.citations
    css_classes = ["verdict", get_verdict_outcome(verdict)]
    if is_active:
        css_classes.append("active")

    def render_with_length_limit(max_length: int) -> SafeString:
        max_count = MIN_LISTED_CITATIONS + max_length // CHARACTERS_PER_LISTED_CITATION
        listed_citations = _select_citations(citations, max_count, card_renderer.target_anchor)
        context = {
            "verdict": verdict,
            "cited_items": [
                (citation, card_renderer.evidence_index.get_cited_item(citation))
                for citation in listed_citations
            ],
            "omitted_citation_count": len(citations) - len(listed_citations),
            "weighted_score": verdict.weight * verdict.score if verdict.weight else None,
        }
        return card_renderer.render_article(
            "viewer/verdict_card.html",
            context,
            TextRenderer(max_length),
            element_id=f"verdict-{verdict.pk}",
            css_classes=css_classes,
        )

    return render_within_budget(render_with_length_limit, SizeLimits(MAX_VERDICT_TEXT_CHARACTERS, max_bytes))


def _select_citations(citations: list[Citation], max_count: int, target_anchor: str) -> list[Citation]:
    """Return the first `max_count` citations, plus the first of the others that cites `target_anchor`."""
    for citation in citations[max_count:]:
        if citation.anchor_id == target_anchor:
            return [*citations[:max_count], citation]
    return citations[:max_count]
