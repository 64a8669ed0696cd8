"""Rendering of untrusted text as HTML: redaction, truncation, escaping and highlighting."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from html import escape
from typing import TypeVar

from django.utils.safestring import SafeString

from grading.evidence.sanitization import sanitize_text
from runs.viewer.search import build_query_pattern

REDACTION_PLACEHOLDER = "[hidden]"
MAX_PREVIEW_CHARACTERS = 90
# Bounds the cost of collapsing the whitespace of a preview.
_PREVIEW_SOURCE_CHARACTERS = 500
_HAN_PATTERN = re.compile("[\u4e00-\u9fff]")
_KANA_OR_HANGUL_PATTERN = re.compile("[\u3040-\u30ff\uac00-\ud7af]")

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class HtmlFragment:
    """Rendered HTML, with the plain text that it displays. A template outputs it as its `html`."""

    html: SafeString
    text_segments: list[str]
    has_highlights: bool

    def __str__(self) -> SafeString:
        return self.html

    @property
    def preview(self) -> str:
        """The start of the displayed text on one line, not escaped."""
        text = " ".join(self.text_segments)[:_PREVIEW_SOURCE_CHARACTERS]
        return " ".join(text.split())[:MAX_PREVIEW_CHARACTERS]


class TextRenderer:
    """Renders the texts of one card or page, and records what they contained.

    Each text is truncated to `max_length` characters. `quotes` are highlighted where they occur exactly,
    and `query` where it occurs in any case. `redacted_terms` are replaced with REDACTION_PLACEHOLDER.

    Attributes:
        is_truncated: Whether any content has been omitted so far.
        has_chinese: Whether any text so far has Han characters but no kana or Hangul.
    """

    def __init__(
        self,
        max_length: int,
        *,
        quotes: Iterable[str] = (),
        query: str = "",
        redacted_terms: Iterable[str] = (),
    ) -> None:
        self.max_length = max_length
        self.query = query
        self.is_truncated = False
        self.has_chinese = False
        self._redaction_pattern = _compile_redaction_pattern(redacted_terms)
        self._highlight_patterns = _compile_highlight_patterns(quotes, query)
        self._matched_patterns: set[re.Pattern[str]] = set()
        self._highlight_count = 0
        self._text_segments: list[str] = []

    @property
    def has_highlights(self) -> bool:
        return self._highlight_count > 0

    @property
    def unmatched_terms(self) -> list[str]:
        """The quotes and the query that have not been highlighted so far."""
        return [term for term, pattern in self._highlight_patterns if pattern not in self._matched_patterns]

    def prepare_text(self, text: str, max_length: int | None = None) -> str:
        """Redact, truncate and sanitize `text`, without escaping it. `max_length` overrides the default."""
        max_length = self.max_length if max_length is None else max(max_length, 0)
        if self._redaction_pattern:
            text = self._redaction_pattern.sub(REDACTION_PLACEHOLDER, text)
        if len(text) > max_length:
            self.is_truncated = True
            text = text[:max_length] + "…"
        if not text.isascii() and _HAN_PATTERN.search(text) and not _KANA_OR_HANGUL_PATTERN.search(text):
            self.has_chinese = True
        return sanitize_text(text)

    def highlight_text(self, text: str) -> str:
        """Escape prepared `text`, and wrap the quotes and the query in `<mark>` elements."""
        self._text_segments.append(text)
        if not self._highlight_patterns:
            return escape(text, quote=False)
        html_parts = []
        position = 0
        for start, end in _merge_spans(self._find_highlight_spans(text)):
            html_parts.append(escape(text[position:start], quote=False))
            html_parts.append(f"<mark>{escape(text[start:end], quote=False)}</mark>")
            self._highlight_count += 1
            position = end
        html_parts.append(escape(text[position:], quote=False))
        return "".join(html_parts)

    def render_text(self, text: str, max_length: int | None = None) -> str:
        """Prepare and highlight `text`."""
        return self.highlight_text(self.prepare_text(text, max_length))

    def render_fragment(self, render_content: Callable[[T, "TextRenderer"], str], content: T) -> HtmlFragment:
        """Call `render_content(content, self)`, which must return escaped HTML, and capture its text."""
        first_segment_index = len(self._text_segments)
        previous_highlight_count = self._highlight_count
        html = render_content(content, self)
        return HtmlFragment(
            html=SafeString(html),
            text_segments=self._text_segments[first_segment_index:],
            has_highlights=self._highlight_count > previous_highlight_count,
        )

    def _find_highlight_spans(self, text: str) -> list[tuple[int, int]]:
        """Return the (start, end) of every match in `text`, and record which patterns matched."""
        spans = []
        for _, pattern in self._highlight_patterns:
            for match in pattern.finditer(text):
                self._matched_patterns.add(pattern)
                spans.append(match.span())
        return spans


def _compile_redaction_pattern(terms: Iterable[str]) -> re.Pattern[str] | None:
    """Compile an alternation of `terms`, longest first, so that a term that contains another wins."""
    sorted_terms = sorted({term for term in terms if term}, key=len, reverse=True)
    if not sorted_terms:
        return None
    return re.compile("|".join(map(re.escape, sorted_terms)), re.IGNORECASE)


def _compile_highlight_patterns(quotes: Iterable[str], query: str) -> list[tuple[str, re.Pattern[str]]]:
    """Return a (term, pattern) pair for each distinct non-blank quote, and then for `query`."""
    patterns = [(quote, re.compile(re.escape(quote))) for quote in dict.fromkeys(quotes) if quote.strip()]
    if query:
        patterns.append((query, re.compile(build_query_pattern(query), re.IGNORECASE)))
    return patterns


def _merge_spans(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Sort `spans`, and merge those that overlap or are adjacent."""
    merged_spans: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if merged_spans and start <= merged_spans[-1][1]:
            previous_start, previous_end = merged_spans[-1]
            merged_spans[-1] = (previous_start, max(previous_end, end))
        else:
            merged_spans.append((start, end))
    return merged_spans
