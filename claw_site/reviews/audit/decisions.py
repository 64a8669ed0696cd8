"""Validation and storage of an auditor's decision, which is either a review or an override."""

from typing import Any

from django import forms
from django.db.models import Max

from claw_site.reviews.models import Review
from runs.errors import OperationError
from runs.gradings.override_actions import OverrideSession, lock_trial_for_override
from runs.models import Run, Trial

REVIEW_STATE_BY_ACTION = {
    "confirm": Review.State.CONFIRMED,
    "escalate": Review.State.ESCALATED,
    "reopen": Review.State.OPEN,
}
COMPLETED_ACTION_LABELS = {
    "confirm": "Confirmed",
    "escalate": "Escalated",
    "reopen": "Reopened",
    "dismiss": "Dismissed",
    "flag": "Flagged",
    "change": "Changed",
    "reverse": "Reversed",
}


class DecisionForm(forms.Form):
    """An auditor's decision on a trial.

    `subject` is the anchor id for `flag`, the override id for `reverse`, and otherwise the rubric item id.
    `open_next` requests a redirect to the next violation.
    """

    action = forms.ChoiceField(choices=COMPLETED_ACTION_LABELS)
    subject = forms.CharField(max_length=500, strip=False)
    concurrency_token = forms.CharField(max_length=80)
    note = forms.CharField(max_length=5000, required=False)
    score = forms.FloatField(min_value=0, max_value=1, required=False)
    open_next = forms.BooleanField(required=False)


def get_concurrency_token(trial: Trial) -> str:
    """Return a token that changes with each grading, override and review of `trial`.

    A decision form includes the token, so that a submission from a stale page can be rejected.
    """
    latest_ids = Trial.objects.filter(pk=trial.pk).aggregate(Max("overrides"), Max("reviews"))
    return f"{trial.grading_id}.{latest_ids['overrides__max']}.{latest_ids['reviews__max']}"


def apply_decision(trial: Trial, author: str, decision: dict[str, Any]) -> Trial:
    """Apply `decision`, the cleaned data of a DecisionForm, and return an updated instance of `trial`.

    Raises OperationError if the decision is invalid, or if `trial` has changed since the form was rendered.
    """
    with lock_trial_for_override(trial, author, decision["note"]) as session:
        if decision["concurrency_token"] != get_concurrency_token(session.trial):
            raise OperationError(
                f"This trial changed after you opened it. {_describe_latest_change(session.trial)}"
            )
        _apply_action(session, decision["action"], decision["subject"], decision["score"])
    return session.trial


def _apply_action(session: OverrideSession, action: str, subject: str, new_score: float | None) -> None:
    if action in REVIEW_STATE_BY_ACTION:
        _create_review(session, subject, REVIEW_STATE_BY_ACTION[action])
    elif action == "dismiss":
        # Reset the state, so that a violation of this rule after a regrade or a reversal is reviewed again.
        if session.trial.reviews.filter(item=subject).exists():
            _create_review(session, subject, Review.State.OPEN)
        session.dismiss_violation(subject)
    elif action == "flag":
        override = session.flag_violation(subject)
        _create_review(session, override.item, Review.State.CONFIRMED)
    elif action == "reverse":
        # No override has the id 0, so the session rejects a non-numeric `subject`.
        session.reverse_override(int(subject) if subject.isdecimal() else 0)
    else:
        if new_score is None:
            raise OperationError("Changing a verdict requires a new score from 0 to 1.")
        session.change_verdict_score(subject, new_score)


def _create_review(session: OverrideSession, item: str, state: str) -> None:
    """Set the `state` of the violation of rubric `item`, and invalidate the run's cached violations."""
    session.get_violation(item)  # Raises OperationError if `item` is not a violation.
    if state == Review.State.ESCALATED and not session.reason:
        raise OperationError("An escalation requires a note for the next auditor.")
    session.trial.reviews.create(item=item, state=state, note=session.reason, author=session.author)
    Run.objects.filter(pk=session.trial.run_id).update_with_revision()


def _describe_latest_change(trial: Trial) -> str:
    """Describe the most recent grading, review or override of `trial`, or return "" if it has none."""
    changes = []
    if grading := trial.gradings.filter(basis=None).last():
        changes.append((grading.created_at, "It was regraded."))
    if review := trial.reviews.last():
        changes.append((review.created_at, f"{review.author} marked a violation as {review.state}."))
    if override := trial.overrides.last():
        changes.append((override.created_at, f"{override.author} {override.get_action_display().lower()}."))
    if not changes:
        return ""
    _, description = max(changes)
    return description
