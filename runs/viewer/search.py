"""Text search in the evidence of one trial."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice

from grading.evidence.citations import Citation, EvidenceItem, cite_item, iter_json_strings
from grading.evidence.schema import Artifact, Evidence, Step
from runs.viewer.media import read_media_text

MAX_QUERY_CHARACTERS = 200
DEFAULT_CONTEXT_CHARACTERS = 60
STEP_KIND_LABELS = {
    "system": "System prompt",
    "user": "User",
    "simulated_user": "Simulated user",
    "assistant": "Agent",
    "tool": "Tool result",
    "media": "Shown to the agent",
    "event": "Event",
}


@dataclass(frozen=True, kw_only=True)
class SearchHit:
    """The first match in an item, with the text before and after it."""

    citation: Citation
    label: str
    before: str
    match: str
    after: str


def get_item_label(item: EvidenceItem) -> str:
    """Return a short name for `item`: its tool, event type, step kind, artifact name or endpoint."""
    if isinstance(item, Artifact):
        return item.name
    if not isinstance(item, Step):
        return item.endpoint
    event_type = item.text if item.kind == "event" else ""
    return item.tool or event_type or STEP_KIND_LABELS[item.kind]


def iter_item_fields(item: EvidenceItem) -> Iterator[tuple[str, object]]:
    """Yield the name and value of each content field of `item`, including empty ones."""
    if isinstance(item, Step):
        yield "tool", item.tool
        yield "arguments", item.arguments
        yield "reasoning", item.reasoning
        yield "text", item.text
        for call in item.calls:
            yield "call", [call.name, call.raw or call.arguments]
        if item.kind == "event":
            yield "details", item.extra
    elif isinstance(item, Artifact):
        yield "name", item.name
        yield "command", item.command
        yield "stdout", item.stdout
        yield "stderr", item.stderr
        yield "error", item.error
        yield "content", read_media_text(item.media)
    else:
        yield "tool", item.tool
        yield "endpoint", item.endpoint
        yield "body", item.body
        yield "response", item.response


def _iter_item_texts(item: EvidenceItem) -> Iterator[str]:
    for _, value in iter_item_fields(item):
        if value:
            yield value if isinstance(value, str) else "\n".join(iter_json_strings(value))


def normalize_query(query: str) -> str:
    """Strip `query` and truncate it to MAX_QUERY_CHARACTERS."""
    return query.strip()[:MAX_QUERY_CHARACTERS]


def build_query_pattern(query: str) -> str:
    """Build a regular expression that matches `query` literally, except for its whitespace.

    Text is often wrapped or JSON-escaped, so a space matches any whitespace and its escape sequences.
    """
    return r"(?:\s|\\[nrt])+".join(map(re.escape, query.split()))


def _convert_to_lowercase(text: str) -> str:
    """Lowercase `text` without changing its offsets. Only İ would become two characters."""
    return text.replace("İ", "i").lower()


@lru_cache(maxsize=32)
def _compile_query_variants(query: str) -> list[re.Pattern[str]]:
    """Compile lowercase patterns for `query` as typed and as it would be escaped in a JSON tool result."""
    query = query.replace("İ", "i")
    variants = [query]
    for spelling in (query, query.lower()):
        variants.append(json.dumps(spelling, ensure_ascii=False)[1:-1])
        variants.append(json.dumps(spelling, ensure_ascii=True)[1:-1])
    unique_variants = dict.fromkeys(variant.lower() for variant in variants)
    return [re.compile(build_query_pattern(variant)) for variant in unique_variants]


def find_query_hit(
    item: EvidenceItem, query: str, context_length: int = DEFAULT_CONTEXT_CHARACTERS
) -> SearchHit | None:
    """Find the first case-insensitive match of `query` in `item`."""
    patterns = _compile_query_variants(query)
    for text in _iter_item_texts(item):
        # Lowercasing the text is many times faster than matching with re.IGNORECASE.
        lowercase_text = _convert_to_lowercase(text)
        for pattern in patterns:
            if match := pattern.search(lowercase_text):
                return _build_search_hit(item, text, match.start(), match.end(), context_length)
    return None


def find_quote_hit(item: EvidenceItem, quote: str, context_length: int) -> SearchHit | None:
    """Find the first exact occurrence of `quote` in `item`."""
    for text in _iter_item_texts(item):
        start = text.find(quote)
        if start >= 0:
            return _build_search_hit(item, text, start, start + len(quote), context_length)
    return None


def _build_search_hit(item: EvidenceItem, text: str, start: int, end: int, context_length: int) -> SearchHit:
    """Build the hit for `text[start:end]`, with up to `context_length` characters on each side."""
    before = text[max(start - context_length, 0) : start]
    if start > context_length:
        before = "…" + before
    after = text[end : end + context_length]
    if end + context_length < len(text):
        after += "…"
    return SearchHit(
        citation=cite_item(item),
        label=get_item_label(item),
        before=before,
        match=text[start:end],
        after=after,
    )


def search_evidence(evidence: Evidence, query: str, limit: int | None = None) -> list[SearchHit]:
    """Return one hit for each item that contains `query`, up to `limit`: steps, requests, then artifacts."""
    query = normalize_query(query)
    if not query:
        return []
    items: Iterator[EvidenceItem] = chain(evidence.steps, evidence.requests, evidence.artifacts)
    hits = (find_query_hit(item, query) for item in items)
    return list(islice(filter(None, hits), limit))
