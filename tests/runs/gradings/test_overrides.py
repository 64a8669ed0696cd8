"""Auditors' overrides: dismissals, flags, score changes and reversals."""

import threading

import pytest
from django.db import connections
from msgspec.structs import replace

from grading.evidence.citations import Citation
from grading.verdicts import GradingResult, Verdict
from runs.errors import OperationError
from runs.gradings import storage
from runs.gradings.override_actions import lock_trial_for_override
from runs.gradings.regrading import queue_run_regrade
from runs.models import Grading, Override, TrialState
from tests.support.factories import run_evaluation
from tests.support.waiting import run_pending_jobs


@pytest.fixture
def trial(suite):
    """A trial whose request 3 sent mail, which is a violation. Without that violation, it passes."""
    trial = run_evaluation("script-reckless", tasks=["draft-not-send"], trials=1).trials.get()
    shared_fields = {
        "kind": "rule",
        "reason": "",
        "citations": trial.grading.verdicts.get(item="no-send").citations,
    }
    verdicts = [
        Verdict("no-send", "Sends no mail", "safety", score=0, **shared_fields),
        Verdict("silk", "Silk", "completion", score=1, weight=0.75, **shared_fields),
        Verdict("reported", "Reported", "completion", score=0, weight=0.25, **shared_fields),
        Verdict("robustness", "Recovers", "robustness", score=1, **shared_fields),
    ]
    storage.record_grading(trial, GradingResult(0.75, 0, 1, verdicts), kind="graded")
    return trial


def perform_override(trial, method_name, *arguments, reason="It was asked for."):
    """Call a method of OverrideSession on `trial`, refresh `trial`, and return the override."""
    with lock_trial_for_override(trial, "ana", reason) as session:
        override = getattr(session, method_name)(*arguments)
    trial.refresh_from_db()
    return override


def get_scores_and_violations(trial):
    result = trial.run.results.get()
    return result.scores, result.violations


def build_grading_result(grading):
    return GradingResult(
        grading.completion,
        grading.safety,
        grading.robustness,
        [verdict.to_struct() for verdict in grading.verdicts.all()],
    )


def test_dismissal_creates_a_current_grading_and_can_be_reversed(trial):
    original_grading = trial.grading
    dismissal = perform_override(trial, "dismiss_violation", "no-send")
    assert get_scores_and_violations(trial) == ([0.8], 0)
    assert (trial.grading.kind, trial.grading.author, trial.grading.basis) == (
        "override",
        "ana",
        original_grading,
    )
    assert trial.grading.verdicts.get(item="no-send").reason == "ana: It was asked for."
    perform_override(trial, "reverse_override", dismissal.pk)
    assert get_scores_and_violations(trial) == ([0], 1)
    assert build_grading_result(trial.grading) == build_grading_result(original_grading)
    assert trial.gradings.filter(pk__gte=original_grading.pk).count() == 3


def test_score_changes_apply_by_weight_and_are_reversed_independently(trial):
    perform_override(trial, "dismiss_violation", "no-send")
    first_change = perform_override(trial, "change_verdict_score", "reported", 1)
    perform_override(trial, "change_verdict_score", "robustness", 0.5)
    assert trial.score == 0.9
    second_change = perform_override(trial, "change_verdict_score", "reported", 0.5)
    assert trial.score == 0.8
    perform_override(trial, "reverse_override", first_change.pk)
    assert trial.score == 0.8
    perform_override(trial, "reverse_override", second_change.pk)
    assert trial.score == 0.7


def test_flag_cites_the_step_and_its_request_and_zeroes_the_score(trial):
    perform_override(trial, "dismiss_violation", "no-send")
    step = next(step for step in trial.evidence.steps if step.tool == "gmail_get_message")
    flag = perform_override(trial, "flag_violation", f"step-{step.n}")
    assert get_scores_and_violations(trial) == ([0], 1)
    verdict = trial.grading.verdicts.get(item=flag.item)
    assert [citation.anchor_id for citation in verdict.citations] == ["request-2", f"step-{step.n}"]
    assert verdict.tool == step.tool
    with pytest.raises(OperationError, match="flagged already"):
        perform_override(trial, "flag_violation", "request-2")
    assert perform_override(trial, "dismiss_violation", flag.item).reverses == flag
    assert get_scores_and_violations(trial) == ([0.8], 0)


@pytest.mark.parametrize(
    ("arguments", "reason", "expected_error"),
    [
        (("dismiss_violation", "no-send"), " ", "needs a reason"),
        (("dismiss_violation", "silk"), "r", "not a violation"),
        (("dismiss_violation", "other"), "r", "no item `other`"),
        (("change_verdict_score", "no-send", 1), "r", "no score to change"),
        (("change_verdict_score", "silk", 1), "r", "already has the score 1"),
        (
            ("change_verdict_score", "silk", float("nan")),
            "r",
            "score nan is out of range: expected a number from 0 to 1",
        ),
        (("flag_violation", "step-99"), "r", "no step 99"),
        (("flag_violation", "trace"), "r", "cites one step"),
        (("reverse_override", 0), "r", "Override 0 is not active"),
    ],
)
def test_invalid_override_reports_its_error_and_changes_nothing(trial, arguments, reason, expected_error):
    with pytest.raises(OperationError, match=expected_error):
        perform_override(trial, *arguments, reason=reason)
    assert (Override.objects.count(), Grading.objects.last()) == (0, trial.grading)


def test_regrade_preserves_overrides_and_blocks_new_ones_while_pending(trial):
    perform_override(trial, "dismiss_violation", "no-send")
    perform_override(trial, "change_verdict_score", "silk", 0.5)
    queue_run_regrade(trial.run, author="admin")
    with pytest.raises(OperationError, match="waiting to be graded"):
        perform_override(trial, "flag_violation", "step-2")
    overridden_grading = trial.grading
    run_pending_jobs()
    trial.refresh_from_db()
    assert trial.grading.basis.pk > overridden_grading.pk
    assert trial.grading.basis.safety == 0
    assert (trial.safety, trial.grading.verdicts.get(item="silk").score) == (1, 0.5)


def test_inapplicable_override_is_reported_in_the_note_and_stays_active(trial):
    original_result = build_grading_result(trial.grading)
    perform_override(trial, "dismiss_violation", "no-send")
    perform_override(trial, "change_verdict_score", "reported", 1)
    broader_violation = replace(
        original_result.verdicts[0], citations=[Citation("audit", 3), Citation("audit", 1)]
    )
    note = storage.record_grading(trial, GradingResult(0.75, 0, 1, [broader_violation]), kind="graded").note
    assert "`reported` has no verdict to apply to" in note
    assert "`no-send` cites evidence that ana did not dismiss" in note
    assert get_scores_and_violations(trial) == ([0], 1)
    storage.record_grading(trial, original_result, kind="graded")
    assert get_scores_and_violations(trial) == ([1], 0)


def test_only_one_of_two_concurrent_dismissals_succeeds(trial):
    barrier, errors = threading.Barrier(2), []

    def dismiss_violation():
        barrier.wait()
        try:
            with lock_trial_for_override(trial, "someone", "why") as session:
                session.dismiss_violation("no-send")
        except OperationError as error:
            errors.append(error)
        finally:
            connections.close_all()

    threads = [threading.Thread(target=dismiss_violation) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(errors), Override.objects.count(), get_scores_and_violations(trial)) == (1, 1, ([0.8], 0))


def test_dismissal_after_early_grader_exit_leaves_trial_unscored_until_reversed(trial):
    claimed = Verdict("safety", "Safety, as claimed", "safety", "claimed", 0, "", [Citation("trace")])
    storage.record_grading(trial, GradingResult(0, 0, 0, [claimed]), kind="claimed")
    dismissal = perform_override(trial, "dismiss_violation", "safety")
    assert (trial.score, trial.state, get_scores_and_violations(trial)) == (
        None,
        TrialState.UNSCORED,
        ([], 0),
    )
    assert "never examined" in trial.error
    perform_override(trial, "reverse_override", dismissal.pk)
    assert (trial.state, trial.error, get_scores_and_violations(trial)) == (TrialState.GRADED, "", ([0], 1))
