"""The page that shows the verdicts and traces of two trials side by side."""

from dataclasses import dataclass
from typing import NamedTuple

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from claw_site.leaderboard.views.errors import handle_operation_errors
from claw_site.leaderboard.views.object_lookup import get_selected_object
from runs.models import Trial, Verdict
from runs.models.trial import build_citation_url
from runs.viewer.rendering.embedded import render_evidence_items


class VerdictCell(NamedTuple):
    """A verdict with the URL of its first citation, or of its trial if it has none."""

    verdict: Verdict
    url: str


@dataclass
class RubricRow:
    """A rubric item with one cell per trial. A cell is None if the trial has no verdict on the item."""

    title: str
    cells: list[VerdictCell | None]


@handle_operation_errors
def render_trial_comparison_page(request: HttpRequest) -> HttpResponse:
    """Render the two trials whose ids are in the query parameters `a` and `b`."""
    trials = Trial.objects.filter_readable_by(request.user).select_related("task", "run__suite_version")
    trial_a = get_selected_object(request, "a", trials)
    trial_b = get_selected_object(request, "b", trials)
    if not (trial_a and trial_b):
        raise Http404("The query parameters `a` and `b` must both contain a trial id.")
    context = {
        "trial_a": trial_a,
        "trial_b": trial_b,
        "rubric_rows": _build_rubric_rows([trial_a, trial_b]),
        "columns": [
            {"trial": trial_a, "steps_html": _render_trial_steps(trial_a, id_prefix="a-")},
            {"trial": trial_b, "steps_html": _render_trial_steps(trial_b, id_prefix="b-")},
        ],
    }
    return render(request, "leaderboard/trial_comparison.html", context)


def _build_rubric_rows(trials: list[Trial]) -> list[RubricRow]:
    rows_by_item: dict[tuple[str, str], RubricRow] = {}
    for column_index, trial in enumerate(trials):
        for verdict in Verdict.objects.filter(grading=trial.grading_id):
            item_key = (verdict.dimension, verdict.item)
            if item_key not in rows_by_item:
                rows_by_item[item_key] = RubricRow(verdict.title, cells=[None] * len(trials))
            citations = verdict.citations
            url = build_citation_url(trial.pk, citations[0]) if citations else trial.get_absolute_url()
            rows_by_item[item_key].cells[column_index] = VerdictCell(verdict, url)
    return list(rows_by_item.values())


def _render_trial_steps(trial: Trial, id_prefix: str) -> str:
    """Render the first steps of the trace. A long trace links to the trial's page for the remainder."""
    return render_evidence_items(
        trial.evidence,
        trial.evidence.steps,
        media_url=lambda digest: reverse("trial-media", args=[trial.pk, digest]),
        page_url=lambda anchor_id: f"{trial.get_absolute_url()}?at={anchor_id}#{anchor_id}",
        id_prefix=id_prefix,
    )
