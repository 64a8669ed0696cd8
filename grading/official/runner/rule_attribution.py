"""Attributes a grader's rule-based points to evidence, by replaying it with that evidence excluded."""

from collections.abc import Callable, Mapping

from grading.official.protocol import EvidenceRef, JudgeResponse, RuleContribution
from grading.official.runner.judge_attribution import ROUNDING_TOLERANCE
from grading.official.runner.replay import GraderReplay

# The members of a larger group are not probed individually.
MAX_INDIVIDUAL_PROBES = 24
_LOSS_DECIMALS = 6
_LOSS_TOLERANCE = 1e-5

EvidenceGroups = dict[str, list[EvidenceRef]]
# Returns the points that are lost when the evidence in its argument is excluded.
LossFunction = Callable[[list[EvidenceRef]], float]


def attribute_rule_points(
    replay: GraderReplay, baseline_responses: Mapping[str, JudgeResponse], rule_points: float
) -> list[RuleContribution]:
    """Split `rule_points`, the completion under `baseline_responses`, into contributions that add up to it.

    The last contribution has no groups. It contains the points that the grader awards without any evidence.
    """

    def compute_loss(excluded_refs: list[EvidenceRef]) -> float:
        completion = replay.probe_scores(baseline_responses, excluded_refs).completion
        return round(rule_points - completion, _LOSS_DECIMALS)

    groups = replay.group_evidence()
    losses = {name: compute_loss(refs) for name, refs in groups.items()}
    interdependent_names: list[str] = []
    if rule_points:
        total_loss = compute_loss(_flatten_groups(groups))
        if _is_different(sum(losses.values()), total_loss):
            losses, interdependent_names = _resolve_interdependent_losses(groups, losses, compute_loss)

    # Each independent group has its own contribution, and the interdependent groups share one.
    name_lists = [[name] for name in groups if losses[name] and name not in interdependent_names]
    if interdependent_names:
        name_lists.append(interdependent_names)
    contributions = []
    for names in name_lists:
        points = sum(losses[name] for name in names)
        contributions.append(_build_contribution(names, points, groups, compute_loss))

    attributed_points = sum(contribution.points for contribution in contributions)
    unconditional_points = round(rule_points - attributed_points, _LOSS_DECIMALS)
    contributions.append(RuleContribution(group_names=[], points=unconditional_points, evidence_refs=[]))
    return contributions


def find_scaling_contribution(
    replay: GraderReplay,
    responses: Mapping[str, JudgeResponse],
    baseline_responses: Mapping[str, JudgeResponse],
) -> RuleContribution | None:
    """Find the tool calls that scale the judged points, or return None if there are none.

    For example, a grader may halve the judged points if the agent made too few lookups.
    """

    def compute_judged_points(excluded_refs: list[EvidenceRef]) -> float:
        completion = replay.probe_scores(responses, excluded_refs).completion
        return completion - replay.probe_scores(baseline_responses, excluded_refs).completion

    judged_points = compute_judged_points([])
    is_capped = replay.probe_scores(responses).completion >= 1

    def compute_loss(excluded_refs: list[EvidenceRef]) -> float:
        loss = round(judged_points - compute_judged_points(excluded_refs), _LOSS_DECIMALS)
        is_rounding_error = abs(loss) <= 2 * ROUNDING_TOLERANCE
        # When completion is capped at 1, removing rule points appears to add judged points.
        is_caused_by_cap = is_capped and loss < 0
        return 0.0 if is_rounding_error or is_caused_by_cap else loss

    calls_by_tool = {name: refs for name, refs in replay.group_evidence().items() if refs[0].kind == "call"}
    total_loss = compute_loss(_flatten_groups(calls_by_tool))
    if not total_loss:
        return None
    tool_names = []
    for tool_name, calls in calls_by_tool.items():
        # If either of two tools suffices, a tool has an effect only when all other tools are excluded.
        other_calls = _flatten_groups(calls_by_tool, except_name=tool_name)
        if compute_loss(calls) or compute_loss(other_calls) != total_loss:
            tool_names.append(tool_name)
    return _build_contribution(tool_names, total_loss, calls_by_tool, compute_loss)


def _resolve_interdependent_losses(
    groups: EvidenceGroups, individual_losses: dict[str, float], compute_loss: LossFunction
) -> tuple[dict[str, float], list[str]]:
    """Return losses that add up to the total, and the names of the groups whose loss depends on other groups."""
    forward_losses = _compute_incremental_losses(groups, compute_loss)
    reverse_losses = _compute_incremental_losses(dict(reversed(groups.items())), compute_loss)
    interdependent_names = [
        name
        for name, loss in individual_losses.items()
        if _is_different(forward_losses[name], loss) or _is_different(reverse_losses[name], loss)
    ]
    return forward_losses, interdependent_names


def _compute_incremental_losses(groups: EvidenceGroups, compute_loss: LossFunction) -> dict[str, float]:
    """Exclude `groups` cumulatively, in order, and return the additional loss that each one causes."""
    losses = {}
    excluded_refs: list[EvidenceRef] = []
    previous_loss = 0.0
    for name, refs in groups.items():
        excluded_refs += refs
        cumulative_loss = compute_loss(excluded_refs)
        losses[name] = round(cumulative_loss - previous_loss, _LOSS_DECIMALS)
        previous_loss = cumulative_loss
    return losses


def _build_contribution(
    group_names: list[str], points: float, groups: EvidenceGroups, compute_loss: LossFunction
) -> RuleContribution:
    evidence_refs = []
    for name in group_names:
        evidence_refs += _find_contributing_refs(groups[name], compute_loss)
    return RuleContribution(group_names, points, evidence_refs)


def _find_contributing_refs(refs: list[EvidenceRef], compute_loss: LossFunction) -> list[EvidenceRef]:
    """Return the `refs` whose individual exclusion changes the points, or all if they are interchangeable."""
    if not 1 < len(refs) <= MAX_INDIVIDUAL_PROBES:
        return refs
    return [ref for ref in refs if compute_loss([ref])] or refs


def _flatten_groups(groups: EvidenceGroups, except_name: str | None = None) -> list[EvidenceRef]:
    all_refs = []
    for name, refs in groups.items():
        if name != except_name:
            all_refs += refs
    return all_refs


def _is_different(first_loss: float, second_loss: float) -> bool:
    return abs(first_loss - second_loss) > _LOSS_TOLERANCE
