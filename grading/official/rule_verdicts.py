"""Builds the completion verdicts for the points that a grader awards by rule."""

from math import fsum

from msgspec.structs import replace

from grading.evidence.citations import Citation
from grading.official.citation_mapping import TRACE_CITATION, CitationMapper, collapse_citations
from grading.official.protocol import RuleContribution
from grading.verdicts import Verdict

# Weights and scores are rounded to this precision, which removes floating-point noise.
VERDICT_DECIMALS = 8


def build_rule_verdicts(contributions: list[RuleContribution], mapper: CitationMapper) -> list[Verdict]:
    """Build a verdict for each contribution with points, or a single net verdict if any is a penalty."""
    nonzero_contributions = [contribution for contribution in contributions if contribution.points]
    if all(contribution.points > 0 for contribution in nonzero_contributions):
        return [_build_rule_verdict(contribution, mapper) for contribution in nonzero_contributions]
    return [_build_net_verdict(nonzero_contributions, mapper)]


def build_scaling_verdict(contribution: RuleContribution, mapper: CitationMapper) -> Verdict:
    """Build the unweighted verdict that cites the tool calls that scale the judged points."""
    is_gain = contribution.points > 0
    difference = f"{abs(contribution.points):.4g} {'less' if is_gain else 'more'}"
    return Verdict(
        item="rule-scaling",
        title="Tool use scales the judged points",
        dimension="completion",
        kind="rule",
        score=1.0 if is_gain else 0.0,
        reason=(
            f"Without these calls, the same judge responses would earn {difference}. "
            "The weights of the judged items include this effect."
        ),
        citations=_cite_contribution(contribution, mapper),
    )


def _build_rule_verdict(contribution: RuleContribution, mapper: CitationMapper) -> Verdict:
    if contribution.group_names:
        reason = f"Without this evidence, the grader's rules give {contribution.points:.4g} less."
    else:
        reason = "The grader gives these points even to a trial with no evidence."
    slug = "+".join(sorted(name.lstrip(":") for name in contribution.group_names)) or "given"
    return Verdict(
        item=f"rule-{slug}",
        title=f"Rule points for {_describe_evidence(contribution, mapper)}",
        dimension="completion",
        kind="rule",
        score=1.0,
        reason=reason,
        citations=_cite_contribution(contribution, mapper),
        weight=round(contribution.points, VERDICT_DECIMALS),
    )


def _build_net_verdict(contributions: list[RuleContribution], mapper: CitationMapper) -> Verdict:
    """Combine points and penalties in one verdict, because a weight cannot be negative."""
    evidence_refs = []
    point_descriptions = []
    for contribution in contributions:
        evidence_refs += contribution.evidence_refs
        point_descriptions.append(
            f"{contribution.points:+.4g} for {_describe_evidence(contribution, mapper)}"
        )
    net_points = max(0.0, fsum(contribution.points for contribution in contributions))
    verdict = _build_rule_verdict(RuleContribution(["net"], net_points, evidence_refs), mapper)
    return replace(
        verdict,
        title="Rule points, less penalties",
        score=1.0 if verdict.weight else 0.0,
        reason=f"By the grader's rules: {'; '.join(point_descriptions)}.",
    )


def _describe_evidence(contribution: RuleContribution, mapper: CitationMapper) -> str:
    return ", ".join(mapper.list_unique_labels(contribution.evidence_refs)) or "any trial"


def _cite_contribution(contribution: RuleContribution, mapper: CitationMapper) -> list[Citation]:
    citations = mapper.build_citations(contribution.evidence_refs)
    return collapse_citations(citations) or [TRACE_CITATION]
