"""The audit queue page, its exports, the override log and the submission of decisions."""

from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.html import format_html
from django.views.decorators.http import require_POST

from claw_site import template_filters
from claw_site.permissions import get_user_roles
from claw_site.reviews.audit.decisions import COMPLETED_ACTION_LABELS, DecisionForm, apply_decision
from claw_site.reviews.audit.queue import (
    VIOLATION_STATE_LABELS,
    ViolationCounts,
    ViolationFilterForm,
    ViolationQueue,
    build_session_queue,
    build_violation_queue,
    build_violation_url,
    get_session_filters,
    save_session_filters,
)
from claw_site.reviews.audit.violation_rows import (
    VIOLATION_CSV_COLUMNS,
    iter_violation_csv_rows,
    iter_violation_rows,
    load_violation_rows,
)
from runs.errors import OperationError
from runs.models import Override, Run, Trial, Verdict
from runs.web.csv_export import build_csv_response
from tasks_app.models import Task

PAGE_SIZE = 50
MAX_VISIBLE_FACET_LINKS = 8
# The filters that have no input field or tab on the queue page, which shows them as chips.
CHIP_FILTER_NAMES = ("run", "suite", "board", "language")


class FacetLink(NamedTuple):
    """A value of a filter, and the URL of the queue restricted to that value."""

    value: str
    violation_count: int
    url: str


class Facet(NamedTuple):
    """The links of one filter in the queue's sidebar."""

    filter_name: str
    visible_links: list[FacetLink]
    collapsed_links: list[FacetLink]


def render_violation_queue_page(request: HttpRequest) -> HttpResponse:
    """List the violations that match the query parameters. Store an auditor's filters in the session."""
    form = ViolationFilterForm(request.GET)
    if not form.is_valid():
        return render(request, "reviews/invalid_filter.html", {"form": form}, status=400)
    if "auditor" in get_user_roles(request.user):
        save_session_filters(request, form.query_string)

    queue = ViolationQueue(request.user, form.cleaned_data)
    counts = queue.compute_counts()
    violations = sorted(queue.get_violations_in_state(queue.state))
    page = Paginator(violations, PAGE_SIZE).get_page(request.GET.get("page"))
    context = {
        "page": page,
        "rows": load_violation_rows(page),
        "counts": counts,
        "facets": _build_facets(counts, form.query_string),
        "state_rows": _build_state_rows(counts),
        "filters": queue.filters,
        "chip_filter_names": CHIP_FILTER_NAMES,
        "selected_task": _get_selected_task(queue),
        "selected_run_name": queue.model_name_by_run_id.get(queue.filters["run"]),
        "score_only_count": queue.count_score_only_violations(),
    }
    return render(request, "reviews/queue.html", context)


def download_violations_csv(request: HttpRequest) -> HttpResponse:
    """Export the filtered queue, with the latest decision on each violation, as CSV."""
    queue = build_violation_queue(request.user, request.GET)
    csv_rows = iter_violation_csv_rows(iter_violation_rows(queue), _get_site_url(request))
    return build_csv_response("findings.csv", VIOLATION_CSV_COLUMNS, csv_rows)


def download_violations_report(request: HttpRequest) -> HttpResponse:
    """Export the counts and the decided violations of the filtered queue as one HTML file."""
    queue = build_violation_queue(request.user, request.GET)
    counts = queue.compute_counts()
    context = {
        "counts": counts,
        "state_rows": _build_state_rows(counts),
        "filters": {name: value for name, value in queue.filters.items() if value},
        "rows": iter_violation_rows(queue, decided_only=True),
        "site_url": _get_site_url(request),
    }
    response = render(request, "reviews/violations_report.html", context)
    response["Content-Disposition"] = 'attachment; filename="findings.html"'
    return response


def render_override_log_page(request: HttpRequest) -> HttpResponse:
    """List the overrides in the runs that the user may read, newest first."""
    is_run_readable = Exists(Run.objects.filter_readable_by(request.user).filter(pk=OuterRef("trial__run")))
    overrides = Override.objects.filter(is_run_readable).select_related(
        "trial__run", "trial__task", "verdict", "reversal", "reverses__verdict"
    )
    page = Paginator(overrides.order_by("-id"), PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "reviews/override_log.html", {"page": page})


def redirect_to_next_violation(request: HttpRequest, after_trial_id: int = 0) -> HttpResponse:
    """Redirect to the pending violation after that trial, or to the first one if there is no such trial."""
    trial = Trial.objects.filter_readable_by(request.user).filter(pk=after_trial_id).first()
    return _build_next_violation_redirect(request, trial)


@require_POST
def submit_decision(request: HttpRequest, pk: int) -> HttpResponse:
    """Apply the posted decision to trial `pk`. Respond with 400 to an invalid form, and 409 to a rejection."""
    trial = get_object_or_404(Trial.objects.filter_readable_by(request.user).select_related("task"), pk=pk)
    form = DecisionForm(request.POST)
    if not form.is_valid():
        return _render_decision_error(request, trial, _format_form_errors(form), status=400)
    try:
        updated_trial = apply_decision(trial, request.user.get_username(), form.cleaned_data)
    except OperationError as error:
        return _render_decision_error(request, trial, str(error), status=409)

    messages.success(request, _format_decision_message(form.cleaned_data["action"], trial, updated_trial))
    if form.cleaned_data["open_next"]:
        return _build_next_violation_redirect(request, trial, include_current_trial=True)
    return redirect(trial)


def _get_site_url(request: HttpRequest) -> str:
    return request.build_absolute_uri("/").rstrip("/")


def _get_selected_task(queue: ViolationQueue) -> Task | None:
    """Return the task whose id is the `task` filter, if it has results in one of the queue's readable runs."""
    if queue.task_id is None:
        return None
    return Task.objects.filter(pk=queue.task_id, results__run__in=list(queue.model_name_by_run_id)).first()


def _build_state_rows(counts: ViolationCounts) -> list[tuple[str, str, int]]:
    """Return the filter value, the label and the violation count of each state."""
    return [(state, label, counts.by_state[state]) for state, label in VIOLATION_STATE_LABELS.items()]


def _build_facets(counts: ViolationCounts, query_string: str) -> list[Facet]:
    """Build the model, rule and tool facets, omitting empty ones. Links preserve the other filters."""
    counts_by_filter = {"model": counts.by_model, "rule": counts.by_rule, "tool": counts.by_tool}
    facets = []
    for filter_name, value_counts in counts_by_filter.items():
        other_filters = [(name, value) for name, value in parse_qsl(query_string) if name != filter_name]
        links = [
            FacetLink(value, count, url="?" + urlencode([*other_filters, (filter_name, value)]))
            for value, count in value_counts
        ]
        if links:
            facets.append(
                Facet(filter_name, links[:MAX_VISIBLE_FACET_LINKS], links[MAX_VISIBLE_FACET_LINKS:])
            )
    return facets


def _build_next_violation_redirect(
    request: HttpRequest, trial: Trial | None, *, include_current_trial: bool = False
) -> HttpResponse:
    """Redirect to the next violation in the auditor's queue, or to the queue page if none is pending."""
    queue = build_session_queue(request)
    violation = queue.get_next_violation(trial, include_current_trial=include_current_trial)
    if violation is None:
        messages.info(request, "No violations remain to be decided in this queue.")
        return redirect(f"{reverse('audit')}?{get_session_filters(request)}")
    verdict = Verdict.objects.get(pk=violation.verdict_id)
    return redirect(build_violation_url(violation.trial_id, verdict))


def _format_form_errors(form: DecisionForm) -> str:
    descriptions = []
    for field_name, errors in form.errors.items():
        error_text = " ".join(str(error) for error in errors)
        descriptions.append(f"{field_name}: {error_text}")
    return " ".join(descriptions)


def _render_decision_error(
    request: HttpRequest, trial: Trial, error_message: str, *, status: int
) -> HttpResponse:
    """Show `error_message` together with the posted note, so that the auditor can reuse the note."""
    context = {"trial": trial, "error_message": error_message, "note": request.POST.get("note", "")}
    return render(request, "reviews/decision_error.html", context, status=status)


def _format_decision_message(action: str, original_trial: Trial, updated_trial: Trial) -> str:
    """Return an HTML message that confirms `action` and states its effect on the trial's score."""
    if updated_trial.score is None:
        effect = f"It has no score yet. {updated_trial.error}"
    elif updated_trial.score == original_trial.score:
        effect = f"Its score remains {template_filters.score(updated_trial.score)}."
    else:
        effect = f"Its score is now {template_filters.score(updated_trial.score)}."
    return format_html(
        '{}: <a href="{}">{}</a>. {}',
        COMPLETED_ACTION_LABELS[action],
        original_trial.get_absolute_url(),
        original_trial,
        effect,
    )
