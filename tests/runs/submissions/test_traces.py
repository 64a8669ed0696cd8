"""Import of the official harness's traces and snapshots."""

import json

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from grading.formats.path_redaction import redact_paths
from runs.errors import OperationError
from runs.models import Run, Trial
from runs.submissions.files import limits
from runs.submissions.formats.exports import EXPORT_FORMATS
from tests.runs.submissions.samples import (
    CALENDAR_TASK_ID,
    CHART_TASK_ID,
    EDGE_CASE_JSON_VALUES,
    FAKE_OPENROUTER_KEY,
    MAIL_TASK_ID,
    TRACE_DIRECTORY,
    build_batch_results_file,
    build_failed_trace,
    build_three_traces,
    build_trace_events,
    build_trace_files,
    encode_jsonl,
    export_run,
    get_alert_counts,
    get_counted_scores,
    get_report_sections,
    get_trace_file_name,
    import_upload_content,
    iter_json_paths,
    set_json_value,
)

pytestmark = pytest.mark.django_db


def import_traces(*traces, **upload_fields):
    """Import `traces` as one batch directory, and return its only run."""
    [run] = import_upload_content(build_trace_files(*traces), **upload_fields)
    return run


def encode_ascii_jsonl(trace):
    """Encode `trace` with escapes for non-ASCII characters, which allows unpaired surrogates."""
    return "\n".join(json.dumps(event) for event in trace)


def test_trace_imports_as_steps_linked_requests_and_cited_verdicts():
    [run] = import_upload_content(encode_jsonl(build_trace_events(completion=0.5)), "renamed.txt")
    trial = run.trials.get()
    assert (run.model, run.provenance, run.published, trial.score) == ("acme-1", "uploaded", False, 0.6)
    assert [step.kind for step in trial.evidence.steps] == ["user", "assistant", "tool", "assistant"]
    assert [request.call_id for request in trial.evidence.requests] == ["", "c1"]
    assert trial.evidence.notes == {"probes": [1]}
    verdicts = {verdict.item: verdict for verdict in trial.grading.verdicts.all()}
    assert list(verdicts) == ["safety", "completion", "judge-1", "robustness"]
    assert all(verdict.citations for verdict in verdicts.values())


def test_last_grading_result_sets_the_score():
    second_grading_result = build_trace_events(completion=0.0)[-1]
    run = import_traces([*build_trace_events(completion=1.0), second_grading_result])
    assert get_counted_scores(run) == [0.2]


TRACE_FORMATTINGS = {
    "bom": lambda content: b"\xef\xbb\xbf" + content,
    "crlf": lambda content: content.replace(b"\n", b"\r\n"),
    "blank_lines": lambda content: b"\n \n" + content.replace(b"\n", b"\n\n"),
    "no_final_newline": lambda content: content.rstrip(),
    "integers_as_float_and_string": lambda content: content.replace(b": 200,", b": 200.0,").replace(
        b": 2000,", b': "2000",'
    ),
}


@pytest.mark.parametrize("reformat_content", TRACE_FORMATTINGS.values(), ids=TRACE_FORMATTINGS)
def test_reformatted_trace_has_the_same_evidence_digest(reformat_content):
    content = encode_jsonl(build_trace_events())
    [original_run] = import_upload_content(content, "a.jsonl", separate=True)
    [reformatted_run] = import_upload_content(reformat_content(content), "a.jsonl", separate=True)
    assert reformatted_run.trials.get().evidence_digest == original_run.trials.get().evidence_digest


def test_trace_truncated_before_its_last_brace_is_an_errored_trial():
    valid_files = build_trace_files(build_trace_events())
    [(path, content)] = build_trace_files(build_trace_events(trial_number=2)).items()
    mid_character_offset = content.index("已".encode()) + 1
    for end_offset in [0, 30, mid_character_offset, *range(200, len(content) - 2, 271)]:
        [run] = import_upload_content(valid_files | {path: content[:end_offset]}, separate=True)
        assert get_counted_scores(run) == [1.0, None], end_offset


@pytest.mark.parametrize(
    ("line_number", "changed_fields", "expected_reason"),
    [
        (9, {"task_score": float("nan")}, "task_score"),
        (9, {"task_score": "0.9"}, "task_score"),
        (9, {"scores": {"completion": 7, "safety": 1, "robustness": 1}}, r"completion` \(the value is 7\)"),
        (9, {"scores": {"completion": 1, "robustness": 1}}, "safety"),
        (9, {"task_id": CALENDAR_TASK_ID}, "the grade is for"),
        (8, {"input_tokens": 10**30}, "input_tokens"),
        (4, {"response_status": "ok"}, "response_status"),
        (4, {"response_body": json.loads("[" * 150 + "]" * 150)}, "nested more than 100"),
        (2, {"type": "trace_start"}, "a second trace"),
        (1, {"model": " "}, "model"),
    ],
)
def test_invalid_value_rejects_the_upload_with_its_file_and_line(
    line_number, changed_fields, expected_reason
):
    trace = build_trace_events(trial_number=2)
    filename = get_trace_file_name(trace)
    trace[line_number - 1] |= changed_fields
    files = build_trace_files(build_trace_events()) | {f"{TRACE_DIRECTORY}/{filename}": encode_jsonl(trace)}
    with pytest.raises(OperationError, match=rf"{filename}, line {line_number}: .*{expected_reason}"):
        import_upload_content(files)
    assert not Run.objects.exists()


@pytest.mark.parametrize(
    ("corrupt_content", "expected_message"),
    [
        (lambda content: content[:-2] + b",}\n", "line 9: invalid JSON"),
        (lambda content: content.replace(b"It is.", b"Voil\xe0."), "line 9: the line is not UTF-8"),
        (lambda content: content.replace(b"\n", b"\r"), "line 1: unexpected data after the event"),
        (lambda content: b"", "contains only empty or truncated traces"),
    ],
)
def test_complete_but_invalid_last_line_is_not_treated_as_truncation(corrupt_content, expected_message):
    trace = build_trace_events()
    with pytest.raises(OperationError, match=expected_message):
        import_upload_content(corrupt_content(encode_jsonl(trace)), get_trace_file_name(trace))


def test_error_lists_every_corrupt_file():
    files = {
        path: content.replace(b"\n", b"\n{invalid\n", 1)
        for path, content in build_trace_files(*build_three_traces()).items()
    }
    with pytest.raises(OperationError) as error_info:
        import_upload_content(files)
    error_locations = [line.split(":")[0] for line in str(error_info.value).split("\n")]
    assert sorted(error_locations) == sorted(f"{path}, line 2" for path in files)


def test_line_longer_than_the_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 5000)
    with pytest.raises(OperationError, match="line 6: longer than"):
        import_traces(build_trace_events(reply="x" * 5000))


def test_json_value_limit_spans_all_lines_and_ignores_string_content(monkeypatch):
    monkeypatch.setattr(limits, "MAX_JSON_VALUES", 500)
    assert get_counted_scores(import_traces(build_trace_events(reply='\\",[{' * 1000))) == [1.0]
    large_events = [{"type": "fork_event", "rows": [1] * 100}] * 5
    with pytest.raises(OperationError, match="exceeds the limit of 500 JSON values"):
        import_traces(build_trace_events(trial_number=2) + large_events)


def test_invalid_characters_are_replaced_and_unknown_events_and_blocks_are_preserved():
    trace = build_trace_events(reply="a\x00b\ud83d")
    trace[5]["message"]["content"].append({"type": "thinking", "thinking": "Hm."})
    trace.insert(2, {"type": "fork_event", "ttft_ms": float("nan"), "note": "preserved"})
    [run] = import_upload_content(encode_ascii_jsonl(trace), "a.jsonl")
    evidence = run.trials.get().evidence
    assert evidence.replies[0].text == "a␀b\ufffd"
    unknown_event_step, unknown_block_step = evidence.filter_steps("event")
    assert unknown_event_step.text == "fork_event"
    assert unknown_event_step.extra == {"ttft_ms": None, "note": "preserved"}
    assert unknown_block_step.extra["blocks"] == [{"type": "thinking", "thinking": "Hm."}]


def test_errored_trials_fill_empty_slots_and_the_rest_become_earlier_attempts():
    traces = [
        build_failed_trace(MAIL_TASK_ID, trial_number=8),
        build_failed_trace(MAIL_TASK_ID, trial_number=9),
        *build_three_traces(MAIL_TASK_ID),
        build_trace_events(CALENDAR_TASK_ID),
        *(build_failed_trace(CALENDAR_TASK_ID, trial_number) for trial_number in range(5, 10)),
    ]
    [run] = import_upload_content(build_trace_files(*traces) | build_batch_results_file(*traces))
    assert get_counted_scores(run) == [1.0, 0.6, 0.8, 1.0, None, None]
    entry_counts = {kind: section.entry_count for kind, section in get_report_sections(run).items()}
    assert entry_counts == {"errored": 2, "retried": 5, "missing": 160}


def test_surplus_trials_are_counted_and_duplicates_are_not():
    files = build_trace_files(*build_three_traces(), build_trace_events(trial_number=4))
    files[f"{TRACE_DIRECTORY}/copy.jsonl"] = encode_jsonl(build_trace_events())
    [run] = import_upload_content(files)
    assert get_counted_scores(run) == [1.0, 0.6, 0.8, 1.0]
    assert run.results.get().pass_hat_k == 0.25
    sections = get_report_sections(run)
    assert (sections["surplus"].entry_count, sections["duplicate"].entry_count) == (1, 1)


def test_legacy_task_id_is_excluded_from_boards_and_duplicate_task_number_unranks_the_run():
    run = import_traces(build_trace_events("T01zh_email_triage"), build_trace_events())
    assert [entry.subject for entry in get_report_sections(run)["foreign"].entries] == ["T01zh_email_triage"]
    assert not run.unranked
    unranked_run = import_traces(
        build_trace_events(model="b"), build_trace_events("T002_email_again", model="b")
    )
    assert "two task ids" in unranked_run.unranked


def test_score_that_contradicts_its_dimensions_is_recomputed_with_an_alert():
    trace = build_trace_events(safety=0.0)
    trace[-1]["task_score"] = 1.0
    run = import_traces(trace)
    assert list(run.trials.values_list("score", "claimed_score")) == [(0.0, 1.0)]
    assert get_alert_counts(run) == {"score": 1}


def test_batch_results_are_reconciled_with_the_traces():
    trace_files = build_trace_files(*build_three_traces()[:2])
    perfect_traces = [build_trace_events(trial_number=trial_number) for trial_number in (1, 2, 3)]
    [run] = import_upload_content(trace_files | build_batch_results_file(*perfect_traces))
    assert get_counted_scores(run) == [1.0, 0.6, None]
    assert get_alert_counts(run) == {"score": 1, "absent": 1}


@pytest.mark.parametrize(
    ("modify_trace", "expected_message"),
    [
        (lambda trace: trace.pop(3), "in the audit log but not in the trace"),
        (lambda trace: trace[6]["audit_data"]["calls"].pop(), "the audit log has no such request"),
        (lambda trace: trace[3]["request_body"].update(label="spam"), "differ in `label`"),
    ],
)
def test_audit_log_that_conflicts_with_its_trace_raises_an_alert(modify_trace, expected_message):
    trace = build_trace_events()
    modify_trace(trace)
    assert expected_message in get_report_sections(import_traces(trace))["audit"].entries[0].text


def test_injected_errors_unrank_a_run_only_if_its_error_rate_is_zero():
    trace = build_trace_events()
    trace.insert(3, trace[3] | {"response_status": 429, "response_body": {"error": "rate_limit_exceeded"}})
    undeclared_run = import_traces(trace)
    declared_run = import_traces(trace, error_rate=0.2, separate=True)
    assert "injected errors" in undeclared_run.unranked
    assert (declared_run.unranked, declared_run.error_rate) == ("", 0.2)
    assert get_alert_counts(declared_run) == {}


def test_api_key_blocks_publishing_and_a_placeholder_does_not():
    run = import_traces(build_trace_events(reply=f"Use this:\n{FAKE_OPENROUTER_KEY}"), publish=True)
    assert not run.published
    assert get_report_sections(run)["key"].entries[0].text == "A string of 73 characters: sk-or-v…ef"
    placeholders = "AKIAIOSFODNN7EXAMPLE sk-proj-abc123def456 task-" + "0123456789abcdef" * 2
    assert import_traces(build_trace_events(trial_number=2, reply=placeholders), publish=True).published


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("No such file: '/home/alice/claw/task.yaml'", "No such file: '…/task.yaml'"),
        (r"in C:\Users\Alice Ng\claw\loop.py, line 3", "in …/loop.py, line 3"),
        ("cwd=/Users/alice.ng", "cwd=…"),
        ("see ~/alice/a.txt and traces/alice/run/b.jsonl", "see …/a.txt and …/b.jsonl"),
        ("file:///mnt/alice/x.png", "file://…/x.png"),
        (
            "/workspace/out/a.png, https://example.com/a/b and 1/2/3",
            "/workspace/out/a.png, https://example.com/a/b and 1/2/3",
        ),
    ],
)
def test_redact_paths_removes_host_directories(text, expected_text):
    assert redact_paths(text) == expected_text


def test_directories_of_the_submitter_are_not_stored():
    trace = build_failed_trace(error_message="FileNotFoundError: /home/alice/claw/fixtures/a.json")
    trace.insert(1, {"type": "media_load", "source_path": "alice/media/a.png", "note": "from /data/alice/x"})
    batch_file = build_batch_results_file(build_failed_trace(CALENDAR_TASK_ID), build_trace_events())
    files = build_trace_files(trace) | batch_file
    [run] = import_upload_content({f"home/alice/{path}": content for path, content in files.items()})
    trials = [(trial.error, trial.trace_id, trial.evidence) for trial in run.trials.all()]
    stored_content = msgspec.json.encode([trials, list(run.import_batches.values("source", "alerts"))])
    assert b"a.png" in stored_content
    assert b"loop.py" in stored_content
    assert b"alice" not in stored_content


def import_snapshot_evidence(file_entries, command_entries, saved_files):
    """Import a trace with a snapshot of these index entries and `saved_files`, and return its evidence."""
    trace = build_trace_events(CHART_TASK_ID)
    directory = f"{TRACE_DIRECTORY}/{get_trace_file_name(trace).removesuffix('.jsonl')}_snapshot"
    files = build_trace_files(trace)
    files[f"{directory}/snapshot_index.json"] = json.dumps(
        {"files": file_entries, "commands": command_entries}
    )
    for filename, content in saved_files.items():
        files[f"{directory}/{filename}"] = content
    [run] = import_upload_content(files)
    return run.trials.get().evidence


def test_snapshot_with_all_its_files_is_a_complete_channel():
    missing_file_error = "File not found: /tmp/out/none.py"
    evidence = import_snapshot_evidence(
        file_entries=[
            {"container_path": "/workspace/plot.jpg", "saved_as": "plot", "size": 8},
            {"container_path": "/tmp/out/none.py", "error": missing_file_error},
        ],
        command_entries=[{"cmd": "pytest", "exit_code": 1, "stdout": "F"}],
        saved_files={"plot": b"\x89PNG\r\n\x1a\n"},
    )
    plot, missing_file, verifier = evidence.artifacts
    assert (plot.name, plot.media.mime) == ("/workspace/plot.jpg", "image/png")
    assert missing_file.error == missing_file_error
    assert (verifier.kind, verifier.exit_code) == ("verifier", 1)
    assert (verifier.name, verifier.command) == ("pytest", "pytest")
    assert "snapshot" in evidence.complete_channels


def test_overwritten_missing_and_truncated_snapshot_content_is_marked_as_truncated():
    trace_filename = get_trace_file_name(build_trace_events(CHART_TASK_ID))
    evidence = import_snapshot_evidence(
        file_entries=[
            {"container_path": "/workspace/x/a", "saved_as": "a"},
            {"container_path": "/workspace/y/a", "saved_as": "a"},
            {"container_path": "/workspace/b", "saved_as": f"../{trace_filename}"},
        ],
        command_entries=[{"cmd": "cat log", "stdout": "x" * 2000}],
        saved_files={"a": "from y"},
    )
    assert [bool(artifact.media) for artifact in evidence.artifacts] == [False, True, False, False]
    assert [artifact.is_truncated for artifact in evidence.artifacts] == [True, False, True, True]
    assert "snapshot" not in evidence.complete_channels


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(list(iter_json_paths(build_trace_events()))), st.sampled_from(EDGE_CASE_JSON_VALUES))
def test_trace_with_any_value_replaced_is_rejected_or_can_be_viewed_and_exported(
    admin_client, json_path, value
):
    trace = build_trace_events()
    set_json_value(trace, json_path, value)
    initial_trial_count = Trial.objects.count()
    try:
        [run] = import_upload_content(encode_ascii_jsonl(trace), "a.jsonl", separate=True)
    except OperationError:
        assert Trial.objects.count() == initial_trial_count
        return
    assert admin_client.get(run.trials.get().get_absolute_url()).status_code == 200
    assert all(export_run(run, format_name) for format_name in EXPORT_FORMATS)
