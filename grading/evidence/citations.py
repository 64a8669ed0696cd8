"""References from a verdict to the items of a trial's evidence."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from grading.evidence.call_links import find_call_items
from grading.evidence.schema import Artifact, Channel, Evidence, Step
from mock_services.audit_log import ServiceRequest

EvidenceItem = Step | ServiceRequest | Artifact

CHANNEL_ITEM_NOUNS: dict[Channel, str] = {"trace": "step", "audit": "request", "snapshot": "artifact"}
CHANNEL_LABELS: dict[Channel, str] = {
    "trace": "whole trace",
    "audit": "whole audit log",
    "snapshot": "whole snapshot",
}
MAX_ITEM_NUMBER_DIGITS = 9


class InvalidCitationError(ValueError):
    """A citation refers to an item that the evidence does not contain."""


class Citation(Struct, frozen=True, omit_defaults=True):
    """A reference to item number `n` of `channel`, optionally to the text `quote` in it.

    Without `n` it refers to the entire channel, which is how a verdict cites the absence of something.
    """

    channel: Channel
    n: int | None = None
    quote: str = ""

    @property
    def anchor_id(self) -> str:
        """The HTML id of the cited element on the trial's page, such as `step-3` or `trace`."""
        if self.n is None:
            return self.channel
        return f"{CHANNEL_ITEM_NOUNS[self.channel]}-{self.n}"

    @property
    def label(self) -> str:
        """The link text, such as "step 3" or "whole trace"."""
        if self.n is None:
            return CHANNEL_LABELS[self.channel]
        return f"{CHANNEL_ITEM_NOUNS[self.channel]} {self.n}"


def parse_anchor_id(anchor_id: str) -> Citation | None:
    """Return the citation that has this `anchor_id`, or None if the id is malformed."""
    noun, _, digits = anchor_id.partition("-")
    is_item_number = digits.isascii() and digits.isdigit() and len(digits) <= MAX_ITEM_NUMBER_DIGITS
    for channel, channel_noun in CHANNEL_ITEM_NOUNS.items():
        if anchor_id == channel:
            return Citation(channel)
        if noun == channel_noun and is_item_number:
            return Citation(channel, int(digits))
    return None


def cite_item(item: EvidenceItem, quote: str = "") -> Citation:
    """Cite `item` in the channel that its type belongs to. `quote` is not verified."""
    if isinstance(item, Step):
        return Citation("trace", item.n, quote)
    if isinstance(item, ServiceRequest):
        return Citation("audit", item.n, quote)
    return Citation("snapshot", item.n, quote)


def cite_tool_call(evidence: Evidence, item: Step | ServiceRequest, quote: str = "") -> list[Citation]:
    """Cite the tool call of `item` in each channel that recorded it, the audit log first.

    `quote` is attached only to the items that contain it.
    """
    citations = []
    for call_item in find_call_items(evidence, item):
        contains_quote = bool(quote) and quote in get_item_text(call_item)
        citations.append(cite_item(call_item, quote if contains_quote else ""))
    return citations


def deduplicate_citations(citations: Iterable[Citation]) -> list[Citation]:
    """Return the distinct `citations` in order of first occurrence."""
    return list(dict.fromkeys(citations))


def resolve_citation(evidence: Evidence, citation: Citation) -> EvidenceItem | None:
    """Return the cited item, or None for an entire channel. Raise InvalidCitationError if it is missing."""
    if citation.n is None:
        return None
    items = evidence.get_channel_items(citation.channel)
    if not 1 <= citation.n <= len(items):
        raise InvalidCitationError(f"The evidence has no {citation.label}.")
    return items[citation.n - 1]


def get_item_text(item: EvidenceItem) -> str:
    """Return the text in which quotes from `item` are searched for. Content stored in blobs is excluded."""
    values: list[Any]
    if isinstance(item, Step):
        values = [item.text, item.reasoning, item.arguments]
        values += [call.raw or call.arguments for call in item.calls]
    elif isinstance(item, ServiceRequest):
        values = [item.endpoint, item.body, item.response]
    else:
        values = [item.name, item.stdout, item.stderr, item.error]
    return "\n".join(iter_json_strings([value for value in values if value]))


def iter_json_strings(value: Any) -> Iterator[str]:
    """Yield every key and leaf of a JSON value. A leaf that is not a string is serialized."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield key
            yield from iter_json_strings(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from iter_json_strings(item)
    else:
        yield value if isinstance(value, str) else json.dumps(value)
