"""Conversion between the grader process's evidence references and a trial's citations."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath

from grading.evidence.call_links import is_error_status, link_requests_to_steps
from grading.evidence.citations import Citation, cite_item, deduplicate_citations
from grading.evidence.schema import Channel, Evidence
from grading.official.protocol import EvidenceRef, GraderInput, JudgeRequest
from mock_services.audit_log import ServiceRequest

TRACE_CITATION = Citation("trace")
MAX_CITATIONS_PER_CHANNEL = 24
# An item counts as part of a judge's input if that input contains a prefix of its text of this length.
MATCH_PREFIX_LENGTH = 120


class CitationMapper:
    """Converts between EvidenceRef and Citation for one trial's `evidence`."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self._step_by_request = link_requests_to_steps(evidence, strict=True)
        self._request_number_by_step = {
            step.n: request_number for request_number, step in self._step_by_request.items()
        }

    def build_citations(self, refs: Iterable[EvidenceRef]) -> list[Citation]:
        """Convert `refs` to unique citations. A tool call cites its audit-log request, then its step."""
        citations = []
        for ref in refs:
            if ref.kind == "call" and ref.number in self._request_number_by_step:
                citations.append(Citation("audit", self._request_number_by_step[ref.number]))
            channel: Channel = "snapshot" if ref.kind == "artifact" else "trace"
            citations.append(Citation(channel, ref.number, ref.quote))
        return deduplicate_citations(citations)

    def build_evidence_refs(self, citations: Iterable[Citation]) -> list[EvidenceRef]:
        """Convert `citations` to references, omitting those of a channel or of a request without a step."""
        refs = [self._convert_citation(citation) for citation in citations]
        return [ref for ref in refs if ref is not None]

    def cite_judge_input(self, request: JudgeRequest, grader_input: GraderInput) -> list[Citation]:
        """Cite the evidence that appears in `request`, or an entire channel if no item does."""
        input_text = _get_judge_input_text(request)
        citations = []
        for step in self.evidence.filter_steps("assistant", "simulated_user", "tool"):
            if _contains_prefix(input_text, step.text):
                citations.append(cite_item(step))
        for service_request in self.evidence.requests:
            if _contains_service_request(input_text, service_request):
                citations.append(cite_item(service_request))
        for entry in grader_input.snapshot.values():
            if not entry.artifact_number:
                continue
            content = entry.value.get("content") or entry.value.get("stdout") or ""
            if content in request.candidate_images or _contains_prefix(input_text, content):
                citations.append(Citation("snapshot", entry.artifact_number))
        if not citations:
            return [Citation("snapshot") if request.candidate_images else TRACE_CITATION]
        return collapse_citations(citations)

    def get_label(self, ref: EvidenceRef) -> str:
        """Return the name of `ref` for a verdict's title or reason: a tool name, a file name or a phrase."""
        match ref.kind:
            case "call":
                return self.evidence.steps[ref.number - 1].tool
            case "reply":
                return "the agent's words"
            case "media":
                return "the attachment"
            case "artifact":
                artifact = self.evidence.artifacts[ref.number - 1]
                return "verifier output" if artifact.kind == "verifier" else PurePosixPath(artifact.name).name

    def list_unique_labels(self, refs: Iterable[EvidenceRef]) -> list[str]:
        """Return the distinct labels of `refs`, in order of first occurrence."""
        return list(dict.fromkeys(self.get_label(ref) for ref in refs))

    def _convert_citation(self, citation: Citation) -> EvidenceRef | None:
        if citation.n is None:
            return None
        if citation.channel == "snapshot":
            return EvidenceRef("artifact", citation.n)
        if citation.channel == "audit":
            step = self._step_by_request.get(citation.n)
            return EvidenceRef("call", step.n) if step else None
        match self.evidence.steps[citation.n - 1].kind:
            case "tool":
                return EvidenceRef("call", citation.n)
            case "assistant":
                return EvidenceRef("reply", citation.n, citation.quote)
            case _:
                return EvidenceRef("media", citation.n)


def collapse_citations(citations: list[Citation]) -> list[Citation]:
    """Group `citations` by channel, and cite the channel itself if it has more than MAX_CITATIONS_PER_CHANNEL."""
    citations_by_channel: dict[Channel, list[Citation]] = defaultdict(list)
    for citation in citations:
        citations_by_channel[citation.channel].append(citation)
    collapsed_citations = []
    for channel, channel_citations in citations_by_channel.items():
        if len(channel_citations) > MAX_CITATIONS_PER_CHANNEL:
            collapsed_citations.append(Citation(channel))
        else:
            collapsed_citations += channel_citations
    return collapsed_citations


def _get_judge_input_text(request: JudgeRequest) -> str:
    """Return the text of `request` that can contain evidence. For a "chat" request, that is the prompt."""
    if request.method == "chat":
        return request.rubric
    return "\n".join(text for name, text in request.input_texts.items() if name != "task")


def _contains_prefix(input_text: str, item_text: str) -> bool:
    prefix = item_text.strip()[:MATCH_PREFIX_LENGTH]
    return bool(prefix) and prefix in input_text


def _contains_service_request(input_text: str, request: ServiceRequest) -> bool:
    """Return whether `input_text` has the endpoint or body of an agent's `request` that was not rejected."""
    if not request.call_id or is_error_status(request.status):
        return False
    if request.endpoint in input_text:
        return True
    return bool(request.body) and _contains_prefix(input_text, json.dumps(request.body, ensure_ascii=False))
