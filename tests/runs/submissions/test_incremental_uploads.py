"""Deduplication of repeated uploads, and the moderation actions on their runs."""

import pytest

from runs.errors import OperationError
from runs.gradings.override_actions import lock_trial_for_override
from runs.models import Run, RunLogEntry, Trial
from runs.submissions.moderation import actions
from runs.submissions.moderation.merging import merge_runs
from tests.runs.submissions.samples import (
    CALENDAR_TASK_ID,
    CHART_TASK_ID,
    MAIL_TASK_ID,
    TRACE_DIRECTORY,
    build_batch_results_file,
    build_failed_trace,
    build_tar_archive,
    build_three_traces,
    build_trace_events,
    build_trace_files,
    build_trial_table,
    encode_jsonl,
    get_alert_counts,
    get_counted_scores,
    get_trace_file_name,
    import_traces,
    import_upload_content,
)

pytestmark = pytest.mark.django_db


def test_repeated_upload_creates_no_runs_or_trials():
    traces = [*build_three_traces(), build_failed_trace()]
    batch_results_file = build_batch_results_file(*traces, build_failed_trace(CALENDAR_TASK_ID))
    files = build_trace_files(*traces) | batch_results_file
    trace_runs = import_upload_content(files)
    assert import_upload_content(build_tar_archive(files)) == trace_runs
    assert import_upload_content(encode_jsonl(build_trace_events()), "one.jsonl") == trace_runs
    csv_text = build_trial_table(1, 0.5)
    table_runs = import_upload_content(csv_text, "a.csv")
    assert import_upload_content(csv_text.replace(",", ";"), "b.csv") == table_runs
    assert (Run.objects.count(), Trial.objects.count()) == (2, 7)


def test_later_upload_adds_only_its_new_trials():
    second_trace = build_trace_events(trial_number=2)
    truncated_file = {
        f"{TRACE_DIRECTORY}/{get_trace_file_name(second_trace)}": encode_jsonl(second_trace)[:-20]
    }
    [run] = import_upload_content(
        build_trace_files(build_trace_events(), build_failed_trace()) | truncated_file
    )
    first_trial_id = run.trials.get(slot=1).pk
    assert import_traces(*build_three_traces(), build_failed_trace()) == run
    assert get_counted_scores(run) == [1.0, 0.6, 0.8]
    assert run.trials.get(slot=1, counted=True).pk == first_trial_id
    assert (run.trials.count(), run.results.get().graded) == (5, 3)


def test_batch_uploaded_in_two_parts_is_one_run_without_missing_traces():
    traces = build_three_traces()
    batch_results_file = build_batch_results_file(*traces)
    [run] = import_upload_content(build_trace_files(*traces[:1]) | batch_results_file)
    assert import_upload_content(build_trace_files(*traces[1:]) | batch_results_file) == [run]
    assert get_counted_scores(run) == [1.0, 0.6, 0.8]
    assert run.trials.count() == 3
    assert get_alert_counts(run) == {}


def test_table_extends_a_run_only_if_it_contains_all_of_its_rows():
    [run] = import_upload_content(build_trial_table(1, 0.5), "a.csv")
    assert import_upload_content(build_trial_table(1, 0.5, 1), "a.csv") == [run]
    assert get_counted_scores(run) == [1.0, 0.6, 1.0]
    assert import_upload_content(build_trial_table(1, 0, 0), "a.csv") != [run]


def test_traces_with_equal_ids_and_different_start_times_create_separate_runs():
    def import_trace_with_sequential_id(trial_number):
        # A fork of the harness may number its traces instead of generating random ids.
        trace = [event | {"trace_id": "0"} for event in build_trace_events(trial_number=trial_number)]
        return import_upload_content(encode_jsonl(trace), "0.jsonl")

    assert import_trace_with_sequential_id(1) != import_trace_with_sequential_id(2)


def test_new_trials_of_a_published_run_stay_in_a_continuation_run_until_published():
    run = import_traces(build_trace_events(), publish=True)
    continuation_run = import_traces(*build_three_traces()[:2])
    assert import_traces(*build_three_traces()) == continuation_run
    assert continuation_run.published is False
    assert get_counted_scores(continuation_run) == [0.6, 0.8]
    assert get_counted_scores(run) == [1.0]
    assert actions.publish_run(continuation_run, "ada") == run
    assert get_counted_scores(run) == [1.0, 0.6, 0.8]
    assert Run.objects.count() == 1
    assert import_traces(*build_three_traces(), build_trace_events(trial_number=4), publish=True) == run
    assert len(get_counted_scores(run)) == 4


def test_changed_scores_apply_only_when_a_separate_run_replaces_the_original():
    old_run = import_traces(build_trace_events(completion=0.5), publish=True)
    actions.update_run_details(old_run, "ada", {"display_name": "Acme One"})
    assert import_traces(build_trace_events()) == old_run
    assert get_counted_scores(old_run) == [0.6]
    assert get_alert_counts(old_run) == {"changed": 1}
    new_run = import_traces(build_trace_events(), separate=True)
    actions.replace_run(old_run, new_run, "bo")
    assert [(run.pk, run.name) for run in Run.objects.filter(published=True)] == [(new_run.pk, "Acme One")]
    logged_verbs = list(old_run.log_entries.values_list("verb", flat=True))
    assert logged_verbs == ["withdrawn", "edited", "published", "uploaded"]


def test_new_trials_with_a_different_error_rate_are_rejected():
    run = import_traces(build_trace_events(), error_rate=0.2)
    with pytest.raises(OperationError, match=r"whose error rate is 0\.2"):
        import_traces(*build_three_traces(), error_rate=0)
    assert get_counted_scores(run) == [1.0]


def test_merged_run_has_the_trials_and_fingerprints_of_both_runs():
    target = import_traces(*build_three_traces()[:2], build_failed_trace())
    source = import_traces(build_trace_events(CHART_TASK_ID), build_trace_events(trial_number=4))
    moved_trial_ids = set(source.trials.values_list("pk", flat=True))
    merge_runs(target, source, "ada")
    assert get_counted_scores(target) == [1.0, 1.0, 0.6, 1.0]
    assert moved_trial_ids < set(target.trials.values_list("pk", flat=True))
    assert dict(target.results.values_list("task__key", "graded")) == {MAIL_TASK_ID: 3, CHART_TASK_ID: 1}
    assert import_traces(build_trace_events(CHART_TASK_ID)) == target
    assert list(Run.objects.all()) == [target]
    assert target.log_entries.filter(verb="uploaded").count() == 2


@pytest.mark.parametrize(
    ("files", "upload_fields", "expected_message"),
    [
        (build_trace_files(build_trace_events(CHART_TASK_ID, model="other")), {}, "different models"),
        (build_trace_files(build_trace_events(CHART_TASK_ID)), {"error_rate": 0.2}, "error rates differ"),
        (build_trace_files(build_trace_events()), {"separate": True}, "share trials"),
        (build_trace_files(build_trace_events(CHART_TASK_ID)), {"publish": True}, "into unpublished run"),
        (build_batch_results_file(build_trace_events(CHART_TASK_ID)), {}, "only scores"),
    ],
)
def test_incompatible_runs_are_not_merged(files, upload_fields, expected_message):
    target = import_traces(build_trace_events())
    [source] = import_upload_content(files, **upload_fields)
    with pytest.raises(OperationError, match=expected_message):
        merge_runs(target, source, "ada")
    assert Run.objects.count() == 2


def test_updating_prices_and_error_rate_sets_costs_and_clears_the_unranked_reason():
    trace = build_trace_events()
    trace.insert(3, trace[3] | {"response_status": 429, "response_body": {"error": "rate_limit_exceeded"}})
    run = import_traces(trace)
    assert run.unranked
    assert run.results.get().cost is None
    actions.update_run_details(run, "ada", {"input_price": 5.0, "output_price": 20.0, "error_rate": 0.2})
    assert Run.objects.get().unranked == ""
    assert run.results.get().cost == pytest.approx(0.012)


def test_only_a_run_that_was_never_published_can_be_discarded():
    unpublished_run = import_traces(build_trace_events())
    published_run = import_traces(build_trace_events(trial_number=2), publish=True)
    actions.discard_run(unpublished_run, "ada")
    assert RunLogEntry.objects.first().verb == "discarded"
    assert get_counted_scores(import_traces(build_trace_events())) == [1.0]
    withdrawn_run = actions.withdraw_run(published_run, "ada")
    with pytest.raises(OperationError, match="never published"):
        actions.discard_run(withdrawn_run, "ada")


def test_run_cannot_be_discarded_while_a_review_lookup_matches_a_trial(settings):
    run = import_traces(build_trace_events())
    configured_lookups = settings.TRIAL_REVIEW_LOOKUPS
    settings.TRIAL_REVIEW_LOOKUPS = [*configured_lookups, "gradings__score"]
    with pytest.raises(OperationError, match="its trials have been audited or labeled"):
        actions.discard_run(run, "ada")
    settings.TRIAL_REVIEW_LOOKUPS = configured_lookups
    actions.discard_run(run, "ada")
    assert not Run.objects.exists()


def test_uploading_a_withdrawn_run_again_does_not_publish_it():
    run = import_traces(*build_three_traces(), publish=True)
    actions.withdraw_run(run, "ada", "It was edited by hand.")
    assert import_traces(*build_three_traces(), publish=True) == run
    assert not Run.objects.get().published


def test_later_upload_does_not_take_the_slot_of_a_trial_whose_score_was_cleared():
    second_trace, third_trace, fourth_trace = (
        build_trace_events(trial_number=number) for number in (2, 3, 4)
    )
    run = import_traces(build_trace_events(completion=0, safety=0.0), second_trace, third_trace)
    trial = run.trials.get(safety=0)
    with lock_trial_for_override(trial, "bo", "The user requested it.") as session:
        dismissal = session.dismiss_violation("safety")
    import_traces(third_trace, fourth_trace)
    with lock_trial_for_override(trial, "bo", "The user did not request it.") as session:
        session.reverse_override(dismissal.pk)
    result = run.results.get()
    assert (result.graded, result.violations, result.pass_hat_k) == (4, 1, 0.25)
