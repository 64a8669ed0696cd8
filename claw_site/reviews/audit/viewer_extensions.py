"""The audit controls on the trial page. `settings.VIEWER_EXTENSIONS` registers the public functions."""

from typing import Any, NamedTuple

from django.http import HttpRequest, QueryDict
from django.template.loader import render_to_string
from django.utils.html import format_html

from claw_site.permissions import get_user_roles
from claw_site.reviews.audit.decisions import get_concurrency_token
from claw_site.reviews.audit.queue import build_session_queue, build_violation_url, get_session_filters
from claw_site.reviews.audit.violation_cache import VIOLATION_FILTER
from claw_site.reviews.models import Review
from runs.gradings.override_actions import is_score_adjustable
from runs.gradings.overrides import has_grader_stopped_early
from runs.models import Override, Trial, TrialState, Verdict


class ReviewPanelViolation(NamedTuple):
    """A violation in the trial's current grading, with its reviews from oldest to newest."""

    verdict: Verdict
    state: str
    reviews: list[Review]
    url: str


def render_audit_assets(request: HttpRequest) -> str:
    """Render the stylesheet and script tags of the audit controls, for auditors only."""
    return render_to_string("reviews/viewer/assets.html") if _is_auditor(request) else ""


def render_audit_shortcuts(request: HttpRequest) -> str:
    """Render the audit entries of the keyboard shortcuts dialog, for auditors only."""
    return render_to_string("reviews/viewer/shortcuts.html") if _is_auditor(request) else ""


def render_review_panel(request: HttpRequest, trial: Trial) -> str:
    """Render the violations and active overrides of `trial`, or return "" if there is nothing to show.

    Only auditors see unreviewed violations, review notes and decision forms.
    """
    is_auditor = _is_auditor(request)
    # Read the token before the data that it covers, so that a decision saved in between makes the form stale.
    concurrency_token = get_concurrency_token(trial) if is_auditor else ""
    violations = _load_panel_violations(trial)
    if not is_auditor:
        violations = [violation for violation in violations if violation.reviews]
    overrides = Override.objects.filter(trial=trial, reverses=None, reversal=None).select_related("verdict")
    if not violations and not overrides:
        return ""

    context = {"trial": trial, "violations": violations, "overrides": overrides, "is_auditor": is_auditor}
    if is_auditor:
        query_string = get_session_filters(request)
        context |= {
            "concurrency_token": concurrency_token,
            "can_submit_decision": _can_submit_decision(request, trial),
            "dismissal_needs_regrade": trial.grading and has_grader_stopped_early(trial.grading.base_grading),
            "queue_query_string": query_string,
            "queue_filters": QueryDict(query_string),
            "pending_count": len(build_session_queue(request).get_pending_violations()),
        }
    return render_to_string("reviews/viewer/review_panel.html", context, request)


def render_change_action(request: HttpRequest, trial: Trial, verdict: Verdict) -> str:
    """Render the Change link of an adjustable `verdict`, or its form if the `change` parameter selects it."""
    is_current = verdict.grading_id == trial.grading_id
    if not (_can_submit_decision(request, trial) and is_current and is_score_adjustable(verdict)):
        return ""
    if request.GET.get("change") == str(verdict.pk):
        return _render_decision_form(request, "reviews/viewer/change_form.html", trial, verdict=verdict)
    return format_html('<a class="card-action" href="?change={}#new-score">Change</a>', verdict.pk)


def render_flag_action(request: HttpRequest, trial: Trial, anchor_id: str) -> str:
    """Render the Flag link of the evidence item `anchor_id`, or its form if the `flag` parameter selects it."""
    if not _can_submit_decision(request, trial):
        return ""
    if request.GET.get("flag") == anchor_id:
        return _render_decision_form(request, "reviews/viewer/flag_form.html", trial, anchor_id=anchor_id)
    return format_html('<a class="card-action" href="?flag={0}&amp;at={0}#flag-reason">Flag</a>', anchor_id)


def _is_auditor(request: HttpRequest) -> bool:
    return "auditor" in get_user_roles(request.user)


def _can_submit_decision(request: HttpRequest, trial: Trial) -> bool:
    return trial.state == TrialState.GRADED and bool(trial.evidence_digest) and _is_auditor(request)


def _render_decision_form(
    request: HttpRequest, template_name: str, trial: Trial, **extra_context: Any
) -> str:
    context = {"trial": trial, "concurrency_token": get_concurrency_token(trial), **extra_context}
    return render_to_string(template_name, context, request)


def _load_panel_violations(trial: Trial) -> list[ReviewPanelViolation]:
    """Load the violations of `trial`, open ones first because the keyboard shortcuts act on the first."""
    if trial.grading_id is None or not trial.has_violation:
        return []
    trial_reviews = list(trial.reviews.all())
    violations = []
    for verdict in Verdict.objects.filter(VIOLATION_FILTER, grading=trial.grading_id):
        reviews = [review for review in trial_reviews if review.item == verdict.item]
        state = reviews[-1].state if reviews else Review.State.OPEN
        violations.append(
            ReviewPanelViolation(verdict, state, reviews, build_violation_url(trial.pk, verdict))
        )
    return sorted(violations, key=lambda violation: violation.state != Review.State.OPEN)
