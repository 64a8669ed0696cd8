"""Rendering of one step, request or artifact as a card."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from django.http import HttpRequest
from django.template.loader import render_to_string
from django.utils.html import format_html
from django.utils.safestring import SafeString

from grading.evidence.citations import CHANNEL_ITEM_NOUNS, EvidenceItem, cite_item
from grading.evidence.schema import Artifact, Media, Step
from mock_services.audit_log import ServiceRequest
from runs.models import Trial, Verdict
from runs.viewer.evidence_index import EvidenceIndex
from runs.viewer.links import TrialLinks
from runs.viewer.media import COMPARABLE_FORMATS, get_display_format
from runs.viewer.rendering.text_renderer import TextRenderer
from runs.viewer.rendering.windowing import SizeLimits, render_within_budget
from tasks_app.spec import SANDBOX_TOOLS

DEFAULT_CARD_LIMITS = SizeLimits(max_text_length=4_000, max_bytes=14_000)
EXPANDED_CARD_LIMITS = SizeLimits(max_text_length=24_000, max_bytes=40_000)
# A list on a card has one entry, plus one for every this many characters of the card's length limit.
CHARACTERS_PER_LISTED_VERDICT = 500
CHARACTERS_PER_LISTED_CALL_OR_FILE = 150
MAX_FALLBACK_REFERENCES = 3
MAX_COMPARED_RESPONSE_CHARACTERS = 100_000


@dataclass(frozen=True)
class CitingVerdict:
    """A verdict that cites an item or a channel, with its quotes from it."""

    verdict: Verdict
    quotes: list[str]


def has_violation(citing_verdicts: Sequence[CitingVerdict]) -> bool:
    return any(citing.verdict.is_violation for citing in citing_verdicts)


@dataclass(frozen=True, kw_only=True)
class CardRenderer:
    """Renders the cards of one page.

    Attributes:
        target_anchor: The anchor id that the page opens at. Its card is expanded.
        references: The rubric's files by name, shown beside image and video artifacts.
        id_prefix: Prepended to each card's element id.
        redacted_terms: Case-insensitive terms to remove from all text.
        included_anchors: The anchor ids of the selected items, or None if no item is excluded.
        trial: None for anonymous cards, which reveal neither the trial nor its grading.
        citing_verdicts: The verdicts that cite each anchor id.
        matched_anchors: The anchor ids of the items that contain `query`.
    """

    evidence_index: EvidenceIndex
    links: TrialLinks
    target_anchor: str = ""
    references: Mapping[str, Media] = field(default_factory=dict)
    id_prefix: str = ""
    redacted_terms: Sequence[str] = ()
    included_anchors: Collection[str] | None = None
    trial: Trial | None = None
    request: HttpRequest | None = None
    citing_verdicts: Mapping[str, list[CitingVerdict]] = field(default_factory=dict)
    query: str = ""
    matched_anchors: Collection[str] = ()

    def includes_item(self, item: EvidenceItem) -> bool:
        return self.included_anchors is None or cite_item(item).anchor_id in self.included_anchors

    def is_nested(self, item: EvidenceItem) -> bool:
        """Return whether `item` is a request that is rendered inside the card of its step."""
        container = self.evidence_index.get_containing_item(item)
        return container is not item and self.includes_item(container)

    def render_card(self, item: EvidenceItem) -> SafeString:
        """Render `item` within its size limits. A step's card includes the card of its request."""
        citation = cite_item(item)
        anchor_id = citation.anchor_id
        template_name = f"viewer/{CHANNEL_ITEM_NOUNS[citation.channel]}_card.html"
        citing_verdicts = self.citing_verdicts.get(anchor_id, [])
        quotes = [quote for citing in citing_verdicts for quote in citing.quotes]
        query = self.query if anchor_id in self.matched_anchors else ""
        context = self._build_item_context(item, anchor_id, citing_verdicts)
        css_classes = _list_css_classes(item, context)
        # The content of a nested request is omitted unless it is highlighted, so a link to it must reload.
        requires_reload = context["is_nested"] and not context["is_highlighted"]
        nested_card = self._render_nested_card(item)

        def render_with_length_limit(max_length: int) -> SafeString:
            listed_verdicts = citing_verdicts[: 1 + max_length // CHARACTERS_PER_LISTED_VERDICT]
            limit_context = {
                "citing_verdicts": listed_verdicts,
                "omitted_verdict_count": len(citing_verdicts) - len(listed_verdicts),
                "max_list_length": 1 + max_length // CHARACTERS_PER_LISTED_CALL_OR_FILE,
            }
            return self.render_article(
                template_name,
                context | limit_context,
                TextRenderer(max_length, quotes=quotes, query=query, redacted_terms=self.redacted_terms),
                element_id=self.id_prefix + anchor_id,
                css_classes=css_classes,
                requires_reload=requires_reload,
                nested_card=nested_card,
            )

        # An anonymous card cannot link to its full text, so it shows more of it.
        limits = EXPANDED_CARD_LIMITS if context["is_target"] or not self.trial else DEFAULT_CARD_LIMITS
        # The nested card has a budget of its own.
        max_bytes = limits.max_bytes + len(nested_card.encode())
        return render_within_budget(render_with_length_limit, SizeLimits(limits.max_text_length, max_bytes))

    def render_article(
        self,
        template_name: str,
        context: dict[str, Any],
        renderer: TextRenderer,
        *,
        element_id: str,
        css_classes: Sequence[str],
        requires_reload: bool = False,
        nested_card: str = "",
    ) -> SafeString:
        """Render a template, followed by `nested_card`, as the content of an `<article>` element.

        The element is built last because its `lang`, which selects the glyphs and the line height, depends
        on the text that the template passes through `renderer`.
        """
        page_context = {
            "request": self.request,
            "trial": self.trial,
            "links": self.links,
            "target_anchor": self.target_anchor,
            "renderer": renderer,
        }
        content = render_to_string(template_name, page_context | context)
        return format_html(
            '<article id="{}" class="{}"{}{}>{}{}</article>\n',
            element_id,
            " ".join(css_classes),
            SafeString(' lang="zh"' if renderer.has_chinese else ""),
            SafeString(" data-reload" if requires_reload else ""),
            content,
            nested_card,
        )

    def _render_nested_card(self, item: EvidenceItem) -> SafeString:
        request = self.evidence_index.request_by_step.get(item.n) if isinstance(item, Step) else None
        if request and self.includes_item(request):
            return self.render_card(request)
        return SafeString()

    def _get_step_if_included(self, step: Step | None) -> Step | None:
        return step if step and self.includes_item(step) else None

    def _build_item_context(
        self, item: EvidenceItem, anchor_id: str, citing_verdicts: Sequence[CitingVerdict]
    ) -> dict[str, Any]:
        is_target = anchor_id == self.target_anchor
        is_violation = has_violation(citing_verdicts)
        context = {
            "item": item,
            "anchor_id": anchor_id,
            "is_target": is_target,
            "is_highlighted": is_target or anchor_id in self.matched_anchors or bool(citing_verdicts),
            "is_violation": is_violation,
            "is_nested": self.is_nested(item),
            "includes_all_items": self.included_anchors is None,
            "user_step": self.evidence_index.find_preceding_user_step(item) if is_violation else None,
        }
        if isinstance(item, Step):
            return context | self._build_step_context(item)
        if isinstance(item, ServiceRequest):
            return context | self._build_request_context(item)
        return context | self._build_artifact_context(item)

    def _build_step_context(self, step: Step) -> dict[str, Any]:
        index = self.evidence_index
        return {
            "calls": [
                (call, self._get_step_if_included(index.get_call_result(step, call))) for call in step.calls
            ],
            "failed_step": self._get_step_if_included(index.failure_by_recovery_step.get(step.n)),
            "recovery_step": self._get_step_if_included(index.recovery_by_failed_step.get(step.n)),
            "is_trace_complete": "trace" in index.evidence.complete_channels,
        }

    def _build_request_context(self, request: ServiceRequest) -> dict[str, Any]:
        step = self._get_step_if_included(self.evidence_index.step_by_request.get(request.n))
        probe_numbers = self.evidence_index.evidence.notes.get("probes")
        has_same_body = has_same_response = False
        if step and self.is_nested(request):
            has_same_body = step.arguments == request.body
            has_same_response = _is_serialized_response(step.text, request.response)
        return {
            "linked_step": step,
            "is_health_check": isinstance(probe_numbers, list) and request.n in probe_numbers,
            "has_same_body": has_same_body,
            "has_same_response": has_same_response,
        }

    def _build_artifact_context(self, artifact: Artifact) -> dict[str, Any]:
        is_rendering = artifact.kind == "render"
        return {
            "references": self._select_references(artifact),
            "stdout_title": "Probe" if is_rendering else "Output",
            "stderr_title": "Script errors" if is_rendering else "Error output",
        }

    def _select_references(self, artifact: Artifact) -> list[tuple[str, Media]]:
        """Return the references with the format and file stem of `artifact`, or else a few of its format."""
        display_format = get_display_format(artifact.media) if artifact.media else ""
        if display_format not in COMPARABLE_FORMATS:
            return []
        same_format = [
            (name, file)
            for name, file in self.references.items()
            if get_display_format(file) == display_format
        ]
        stem = PurePosixPath(artifact.name).stem
        same_stem = [(name, file) for name, file in same_format if PurePosixPath(name).stem == stem]
        return same_stem or same_format[:MAX_FALLBACK_REFERENCES]


def _list_css_classes(item: EvidenceItem, context: Mapping[str, Any]) -> list[str]:
    """Return the classes of a card's element, which evidence.css and viewer.js select on."""
    css_classes = ["item"]
    if isinstance(item, Step):
        css_classes.append(item.kind)
        if item.tool in SANDBOX_TOOLS:
            css_classes.append("sandboxed")
        if item.calls and not item.text.strip() and not item.reasoning:
            css_classes.append("calls-only")
    elif isinstance(item, ServiceRequest):
        css_classes.append("request")
    else:
        css_classes.append("artifact")
    if context["is_nested"]:
        css_classes.append("nested")
    if context["is_target"]:
        css_classes.append("target")
    if context["is_violation"]:
        css_classes.append("has-violation")
    return css_classes


def _is_serialized_response(text: str, response: Any) -> bool:
    """Return whether `text` is exactly the JSON of `response`. Long texts are not compared, for speed."""
    return len(text) < MAX_COMPARED_RESPONSE_CHARACTERS and text == json.dumps(response, ensure_ascii=False)
