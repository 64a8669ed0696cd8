"""The sidebar of the trial page: an outline of the trace, or search results."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

from django.utils.html import format_html
from django.utils.safestring import SafeString

from grading.evidence.citations import EvidenceItem, cite_item
from grading.evidence.schema import Step
from runs.viewer.rendering.cards import CardRenderer, CitingVerdict, has_violation
from runs.viewer.rendering.text_renderer import TextRenderer
from runs.viewer.rendering.windowing import RenderedWindow, render_window
from runs.viewer.search import SearchHit, get_item_label

MAX_OUTLINE_CITED_STEPS = 12
# The approximate number of evenly spaced steps in the outline.
OUTLINE_SAMPLE_SIZE = 12
MAX_LABEL_CHARACTERS = 30
MAX_SEARCH_RESULTS = 40
MAX_SEARCH_RESULTS_BYTES = 14_000
MAX_MATCH_CHARACTERS = 60
MAX_CHARACTERS_BEFORE_MATCH = 29
MAX_CHARACTERS_AFTER_MATCH = 40


def render_outline(card_renderer: CardRenderer, visible_steps: Sequence[EvidenceItem]) -> SafeString:
    """Render links to `visible_steps`, the first cited steps, evenly spaced steps and the last step."""
    steps = card_renderer.evidence_index.evidence.steps
    visible_numbers = {step.n for step in visible_steps}
    stride = max(len(steps) // OUTLINE_SAMPLE_SIZE, 1)
    additional_steps = [*_find_first_cited_steps(card_renderer), *steps[::stride], *steps[-1:]]
    step_numbers = visible_numbers | {step.n for step in additional_steps}
    rows = [
        _render_outline_row(card_renderer, steps[number - 1], is_on_page=number in visible_numbers)
        for number in sorted(step_numbers)
        if number <= len(steps)
    ]
    return SafeString("".join(rows))


def _find_first_cited_steps(card_renderer: CardRenderer) -> list[Step]:
    if not card_renderer.citing_verdicts:
        return []
    steps = card_renderer.evidence_index.evidence.steps
    cited_steps = (step for step in steps if _list_citing_verdicts(card_renderer, step))
    return list(islice(cited_steps, MAX_OUTLINE_CITED_STEPS))


def _list_citing_verdicts(card_renderer: CardRenderer, step: Step) -> list[CitingVerdict]:
    """Return the verdicts that cite `step` or its nested request."""
    # This runs for every step of a trace, so it formats the anchor ids without building citations.
    citing_verdicts = card_renderer.citing_verdicts.get(f"step-{step.n}", [])
    if request := card_renderer.evidence_index.request_by_step.get(step.n):
        return citing_verdicts + card_renderer.citing_verdicts.get(f"request-{request.n}", [])
    return citing_verdicts


def _render_outline_row(card_renderer: CardRenderer, step: Step, *, is_on_page: bool) -> str:
    """Render the link to `step`, or "" for an uncited step on the page that only makes tool calls."""
    citing_verdicts = _list_citing_verdicts(card_renderer, step)
    if is_on_page and step.calls and not citing_verdicts and not step.text.strip():
        return ""
    anchor_id = cite_item(step).anchor_id
    return format_html(
        '<a class="{}" href="{}"><i>{}</i><span>{}</span>{}</a>',
        step.kind if is_on_page else f"{step.kind} off-page",
        f"#{anchor_id}" if is_on_page else card_renderer.links.build_anchor_url(anchor_id),
        step.n,
        TextRenderer(MAX_LABEL_CHARACTERS).prepare_text(get_item_label(step)),
        _render_outline_icon(step, citing_verdicts),
    )


def _render_outline_icon(step: Step, citing_verdicts: Sequence[CitingVerdict]) -> SafeString:
    if has_violation(citing_verdicts):
        return SafeString('<b class="bad" title="Violation">⚠</b>')
    if step.fault:
        return SafeString('<b class="warn" title="Injected fault">↯</b>')
    if citing_verdicts:
        return SafeString('<b title="Cited">❞</b>')
    return SafeString()


def render_search_results(
    card_renderer: CardRenderer, hits: Sequence[SearchHit]
) -> RenderedWindow[SearchHit]:
    """Render the `hits` around the one that is the page's target, or from the first."""
    target_anchor = card_renderer.target_anchor
    target_index = next(
        (index for index, hit in enumerate(hits) if hit.citation.anchor_id == target_anchor), 0
    )
    return render_window(
        hits,
        partial(_render_search_hit, card_renderer),
        center_index=target_index,
        max_bytes=MAX_SEARCH_RESULTS_BYTES,
        max_count=MAX_SEARCH_RESULTS,
    )


def _render_search_hit(card_renderer: CardRenderer, hit: SearchHit) -> SafeString:
    anchor_id = hit.citation.anchor_id
    renderer = TextRenderer(MAX_MATCH_CHARACTERS)
    before = hit.before
    if len(before) > MAX_CHARACTERS_BEFORE_MATCH:
        before = "…" + before[-(MAX_CHARACTERS_BEFORE_MATCH - 1) :]
    return format_html(
        '<a class="hit" href="{}"{}><small>{} · {}</small>{}<mark>{}</mark>{}</a>',
        card_renderer.links.build_anchor_url(anchor_id),
        SafeString(' aria-current="true"' if anchor_id == card_renderer.target_anchor else ""),
        hit.citation.label,
        renderer.prepare_text(hit.label, MAX_LABEL_CHARACTERS),
        renderer.prepare_text(before),
        renderer.prepare_text(hit.match),
        renderer.prepare_text(hit.after, MAX_CHARACTERS_AFTER_MATCH),
    )
