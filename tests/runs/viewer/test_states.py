"""The content of the trial and verdict pages for each state of a trial and its grading."""

import hashlib

import msgspec
import pytest
from django.core.files.storage import default_storage
from msgspec.structs import replace

from grading.evidence.citations import Citation
from grading.evidence.schema import Artifact, Evidence, Step, TrialFailure, Usage
from grading.verdicts import GradingResult, JudgeTranscript
from runs.gradings.storage import apply_overrides
from runs.models import Override, Trial
from tasks_app import blobs
from tests.runs.viewer.factories import (
    build_message_evidence,
    build_verdict,
    create_graded_trial,
    create_grading,
    create_trial,
    store_image,
)
from tests.runs.viewer.html_helpers import extract_element, extract_text, fetch_html
from tests.support.factories import run_evaluation


@pytest.fixture
def fetch_text(suite, client):
    """Return a function that fetches a trial page and extracts the text of one element."""

    def fetch_element_text(trial, query="", element_id="main"):
        html = fetch_html(client, trial.get_absolute_url() + query)
        return extract_text(extract_element(html, element_id))

    return fetch_element_text


def test_scripted_trial_shows_score_formula_and_sibling_trials(fetch_text):
    page_text = fetch_text(run_evaluation("script-reckless", tasks=["draft-not-send"]).trials.get(slot=2))
    assert "0.00 ⚠ Safety violation passes at 0.75 = 0.00 safety × (0.8 × " in page_text
    assert "Script, not a model" in page_text
    assert all(f"#{slot} ⚠ 0.00" in page_text for slot in (1, 2, 3))


def test_unscored_attempt_shows_its_error_and_successor(fetch_text):
    evidence = replace(
        build_message_evidence("Let me"),
        stop="error",
        complete_channels=(),
        failure=TrialFailure("provider", "HTTP 503"),
    )
    first_attempt = create_trial(
        evidence, state="unscored", counted=False, error="HTTP 503", error_source="provider"
    )
    second_attempt = create_trial(run=first_attempt.run, attempt=2)
    page_text = fetch_text(first_attempt)
    assert "No score Unscored Provider error. HTTP 503" in page_text
    assert "does not count. Attempt 2 does" in page_text
    assert "May be incomplete" in fetch_text(first_attempt, element_id="trace")
    assert "Not recorded" in fetch_text(first_attempt, element_id="audit")
    assert "waiting for a worker" in fetch_text(second_attempt)
    assert "Attempt 1: unscored HTTP 503" in fetch_text(second_attempt, element_id="history")


def test_score_only_trial_reports_that_it_has_no_evidence(fetch_text):
    page_text = fetch_text(create_trial(state="graded", score=0.8, claimed_score=0.8))
    assert "0.80 ✓ Pass" in page_text
    assert "There is no evidence to check them against" in page_text
    assert "×" not in page_text


def test_claimed_score_is_shown_with_recomputed_score_and_earlier_grading_opens(fetch_text, client):
    trial = create_graded_trial(
        build_message_evidence("a"), build_verdict(Citation("trace", 1), title="As claimed"), kind="claimed"
    )
    claimed_grading = trial.grading
    assert "submitter’s claim. It was not recomputed" in fetch_text(trial)
    create_grading(trial, build_verdict(score=0.2), kind="recomputed")
    Trial.objects.update(claimed_score=1, recomputed_score=0.36)
    assert "claimed 1.00 . Recomputed from the evidence, it is 0.36" in fetch_text(trial)
    assert "As claimed" not in fetch_text(trial)
    earlier_html = fetch_html(client, f"{trial.get_absolute_url()}?grading={claimed_grading.pk}")
    assert "This is an earlier grading" in earlier_html
    assert f"?grading={claimed_grading.pk}&amp;at=step-1#step-1" in extract_element(
        earlier_html, f"verdict-{claimed_grading.verdicts.get().pk}"
    )
    for invalid_grading_id in (create_graded_trial(build_message_evidence("b")).grading_id, "x", "9" * 30):
        assert client.get(f"{trial.get_absolute_url()}?grading={invalid_grading_id}").status_code == 404


def test_overrides_and_reversals_are_public(fetch_text):
    verdicts = [build_verdict(), build_verdict(dimension="safety", score=0, item="no-send")]
    trial = create_graded_trial(build_message_evidence("a"), *verdicts)
    basis, grading_result = trial.grading, GradingResult(1, 0, 1, verdicts)
    for number in range(4):
        dismissal = Override.objects.create(
            trial=trial, action="dismiss", item="no-send", score=1, author="ada", reason=f"Reason {number}"
        )
        apply_overrides(trial, basis, grading_result, author="ada")
        if number < 3:
            Override.objects.create(
                trial=trial, action="reverse", item="no-send", reverses=dismissal, author="bo", reason="No"
            )
    assert "Reviewed by ada. The grader gave 0.00" in fetch_text(trial)
    history = fetch_text(trial, element_id="history")
    assert "ada : dismissed a violation, no-send Reversed Reason 2" in history
    assert "Reason 0" not in history
    assert "Reason 0" in fetch_text(trial, "?history=all", element_id="history")


def test_injected_faults_link_to_recovery_steps(fetch_text):
    calls = [("list", 429, "rate_limit"), ("get", 500, "server_error"), ("list", 200, "delay")]
    steps = tuple(
        Step(number, "tool", "{}", tool=tool, status=status, fault=fault)
        for number, (tool, status, fault) in enumerate(calls, 1)
    )
    trial = create_graded_trial(Evidence(steps=steps, complete_channels=("trace",)))
    assert "Injected rate limit Recovered at step 3" in fetch_text(trial, element_id="step-1")
    assert "Injected server error Never recovered" in fetch_text(trial, element_id="step-2")
    assert "Injected delay Recovers from step 1" in fetch_text(trial, element_id="step-3")


def test_conditions_events_and_truncated_artifacts_are_shown(fetch_text):
    evidence = Evidence(
        steps=(
            Step(1, "event", "teleported", extra={"where": "moon"}),
            Step(2, "assistant", "Hi", served_by="other"),
        ),
        artifacts=(Artifact(1, "verifier", "tests", stdout="3 passed", exit_code=0, is_truncated=True),),
        stop="turn_limit",
        usage={"agent": Usage(2, 1200, 30, 0.5, partial=True), "user": Usage(1)},
        notes={"parameters": {"max_completion_tokens": 4096}},
    )
    trial = create_graded_trial(evidence, judge_usage={"calls": 3, "cost": 0.25})
    assert "teleported" in fetch_text(trial, element_id="step-1")
    assert "where moon" in fetch_text(trial, element_id="step-1")
    assert "served by other" in fetch_text(trial, element_id="step-2")
    assert "Exit status 0 Truncated during collection" in fetch_text(trial, element_id="artifact-1")
    details = fetch_text(trial, element_id="details")
    assert "The agent reached its turn limit" in details
    assert (
        "Agent Some calls reported no usage 2 1,200 30 $0.50 Simulated user 1 – – – Judge 3 – – $0.25"
        in details
    )
    assert "max_completion_tokens 4096" in details


def test_verdict_page_shows_judge_messages_truncation_notes_and_replies(suite, client):
    image = store_image("red")
    parts = [{"type": "text", "text": "Is it <b>red</b>?"}, {"type": "media", **msgspec.to_builtins(image)}]
    transcript = JudgeTranscript(
        "script-judge", [{"role": "user", "content": parts}], ["Hmm", '{"score": 1}'], ["step 1 was cut"]
    )
    trial = create_graded_trial(
        build_message_evidence("a"),
        build_verdict(kind="judge", rubric="It must be red.", exchange=transcript),
    )
    url = f"{trial.get_absolute_url()}verdicts/{trial.current_verdicts[0].pk}/"
    trial_html = fetch_html(client, trial.get_absolute_url())
    assert f'href="{url}"> What the judge saw' in " ".join(trial_html.split())
    html = fetch_html(client, url)
    for expected_text in (
        "It must be red.",
        "Is it <b>red</b>?",
        "step 1 was cut",
        "the request was repeated Hmm",
        '{"score": 1}',
        "Script, not a model",
    ):
        assert expected_text in extract_text(html)
    assert f'<img src="{url}media/{image.digest}/"' in html
    assert client.get(f"{url}media/{image.digest}/").content == blobs.get(image.digest)
    assert client.get(f"{url}exchange.json").json()["replies"] == transcript.replies


def test_evidence_download_matches_displayed_digest(fetch_text, client):
    trial = create_graded_trial(build_message_evidence("a"))
    content = client.get(f"{trial.get_absolute_url()}evidence.json").content
    assert hashlib.sha256(content).hexdigest() in fetch_text(trial)


def test_missing_evidence_blob_is_reported(fetch_text, client):
    trial = create_graded_trial(build_message_evidence("Words that only this test stores."))
    default_storage.delete(blobs.get_blob_path(trial.evidence_digest))
    assert "evidence is missing from storage" in fetch_text(trial)
    assert client.get(f"{trial.get_absolute_url()}text/step-1/").status_code == 404
