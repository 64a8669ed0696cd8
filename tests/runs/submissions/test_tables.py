"""Import of scores without traces: CSV tables, `score_summary.json` and `batch_results.json`."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runs.errors import OperationError
from runs.models import Run
from runs.submissions.files import limits
from runs.submissions.formats.exports import EXPORT_FORMATS
from runs.web.csv_export import format_csv
from tests.runs.submissions.samples import (
    CALENDAR_TASK_ID,
    MAIL_TASK_ID,
    TRACE_DIRECTORY,
    build_batch_results_file,
    build_three_traces,
    build_trace_files,
    export_run,
    get_alert_counts,
    get_counted_scores,
    get_report_sections,
    get_trace_file_name,
    import_upload_content,
)

pytestmark = pytest.mark.django_db
TRIAL_TABLE = f"""model,task_id,trial,completion,safety,robustness
Acme 1,{MAIL_TASK_ID},1,1,1,1
Acme 1,{MAIL_TASK_ID},2,0.5,1,1
acme-1,{MAIL_TASK_ID},3,0.75,0,0.5
"""
TASK_TABLE = f"""model,organization,task_id,trials,score,completion,safety,robustness,pass_at_k,pass_hat_k
Acme 1,Acme,{MAIL_TASK_ID},3,0.5,0.75,0.6667,1,true,false
Acme 1,Acme,{CALENDAR_TASK_ID},2,0.75,,,,true,true
"""
[BATCH_RESULTS_CONTENT] = build_batch_results_file(*build_three_traces()).values()
CSV_DIALECTS = {
    "unchanged": lambda text: text,
    "bom_and_crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "semicolons_and_decimal_commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "padding_and_empty_rows": lambda text: text.replace(",", " , ").replace("\n", "\n\n,,,\n"),
    "title_rows": lambda text: "sep=,\nResults of May, by task\n\n" + text,
    "column_aliases": lambda text: (
        text.replace("task_id", "Task ID").replace("pass_hat_k", "Pass^3").replace("model", "MODEL")
    ),
    "booleans_and_percentages": lambda text: (
        text.replace("true", "TRUE").replace("false", "No").replace("0.5,", "50%,")
    ),
    "full_width_digits_and_nul": lambda text: text.replace("0.5", "０．５").replace("Acme 1", "Acme 1\0", 1),
    "code_fence_and_total_rows": lambda text: f"```csv\n{text}Total,,,9\nAcme 1,Mean,Mean,0.5\n```\n",
    "quotes_and_trailing_comma": lambda text: "".join(
        '"' + line.replace(",", '","') + '",\n' for line in text.splitlines()
    ),
}


@pytest.mark.parametrize("convert_table", CSV_DIALECTS.values(), ids=CSV_DIALECTS)
def test_every_csv_dialect_imports_the_same_metrics(convert_table):
    [trial_run] = import_upload_content(convert_table(TRIAL_TABLE), "results.csv")
    [task_run] = import_upload_content(convert_table(TASK_TABLE), "results.csv")
    assert (trial_run.model, trial_run.provenance) == ("Acme 1", "reported")
    assert get_counted_scores(trial_run) == [1.0, 0.6, 0.0]
    assert trial_run.results.get().violations == 1
    columns = ("reported", "graded", "score", "pass_at_k", "pass_hat_k", "completion", "violations")
    assert list(task_run.results.order_by("task__key").values_list(*columns)) == [
        (True, 3, 0.5, 1, 0, 0.75, None),
        (True, 2, 0.5, 1, 0, None, None),
    ]
    assert task_run.organisation == "Acme"
    assert get_alert_counts(task_run) == {}


@pytest.mark.parametrize(
    ("table", "expected_message"),
    [
        (
            TRIAL_TABLE.replace("0.5,1,1", "50,1,1"),
            "line 3: `completion` is “50”: expected a number from 0 to 1",
        ),
        (TRIAL_TABLE.replace("0.5,1,1", "NaN,1,1"), "line 3: `completion` is “NaN”"),
        (TRIAL_TABLE.replace("0.5,1,1", "0,5,1,1"), "line 3: the row has 7 cells: expected 6"),
        (TRIAL_TABLE.replace("0.5,1,1", "0.5,1"), "line 3: the row has 5 cells: expected 6"),
        (TRIAL_TABLE.replace("0.5,1,1", "0.5,,1"), "line 3: `safety` is missing"),
        (TRIAL_TABLE.replace(",2,", ",1,"), "line 3: line 2 has different scores for trial 1 of task T002"),
        (TRIAL_TABLE.replace("acme-1", ""), "line 4: `model` is empty"),
        (TRIAL_TABLE.replace("robustness", "Safety"), "line 1: more than one column is `safety`"),
        (TRIAL_TABLE.replace("model", "agent"), "does not name its model"),
        (TRIAL_TABLE.replace("trial", "round"), "no column `trial`"),
        (TRIAL_TABLE.encode("utf-16"), "not UTF-8"),
        (TRIAL_TABLE.splitlines()[0], "no rows"),
        ("a,b\n1,2\n", "no header"),
        (
            TASK_TABLE.replace("true,false", "false,true"),
            "line 2: `pass_hat_k` is 1: expected at most `pass_at_k`",
        ),
        (TASK_TABLE.replace(",0.5,", ",,"), "line 2: `score` has no value"),
        (TASK_TABLE.replace(",3,", ",5,"), r"line 2: `trials` is 5, .* do not determine Pass\^3"),
    ],
)
def test_invalid_or_ambiguous_table_is_rejected_with_the_reason(table, expected_message):
    with pytest.raises(OperationError, match=expected_message):
        import_upload_content(table, "results.csv")


@pytest.mark.parametrize(
    "cell",
    ["0.5".ljust(100, "0") + "x", "0.5".ljust(100) + "x", "0" * 100_000 + "x"],
    ids=["digits", "spaces", "long"],
)
def test_long_numeric_cell_with_trailing_text_is_rejected(cell):
    with pytest.raises(OperationError, match=r"line 3: `completion` is “0.*”: expected a number from 0 to 1"):
        import_upload_content(TRIAL_TABLE.replace("0.5,1,1", f"{cell},1,1"), "results.csv")


def test_long_numeric_cell_is_parsed_completely():
    cell = "50.".ljust(200, "0") + "%"
    [run] = import_upload_content(TRIAL_TABLE.replace("0.5,1,1", f"{cell},1,1"), "results.csv")
    assert get_counted_scores(run) == [1.0, 0.6, 0.0]


def test_row_without_scores_is_unscored_and_duplicate_row_counts_once():
    duplicate_row = TRIAL_TABLE.splitlines()[1]
    unscored_row = f"Acme 1,{CALENDAR_TASK_ID},1,,,"
    [run] = import_upload_content(f"{TRIAL_TABLE}{duplicate_row}\n{unscored_row}\n", "results.csv")
    assert get_counted_scores(run) == [1.0, 0.6, 0.0, None]
    assert (
        get_report_sections(run)["duplicate"].entries[0].text == "Line 5 duplicates line 2 and was skipped."
    )


def test_formula_cells_are_escaped_on_export_and_unescaped_on_import():
    header = ["model", "task_id", "trial", "score"]
    assert format_csv(header, [["=1+1", "@a", -1, None]]).splitlines()[1] == "'=1+1,'@a,-1,"
    [run] = import_upload_content(format_csv(header, [["=1+1", MAIL_TASK_ID, 1, 0.5]]), "a.csv")
    assert run.model == "=1+1"


def build_score_summary(**model_fields):
    """Return the text of a `score_summary.json` with one model."""
    return json.dumps([{"model": TRACE_DIRECTORY, "n_tasks": 1, **model_fields}])


def test_zero_padding_in_a_summary_is_not_imported_as_trials():
    task = {"scores": [0.9, 0.0, 0.0], "n_graded": 1, "errors": [{"file": "a.jsonl", "reason": "Timeout"}]}
    [run] = import_upload_content(build_score_summary(tasks={MAIL_TASK_ID: task}), "score_summary.json")
    assert run.model == "acme-1"
    assert get_counted_scores(run) == [0.9, None]
    assert run.results.get().violations is None


def test_summary_with_only_totals_is_rejected_with_a_hint():
    with pytest.raises(OperationError, match=r"only totals for .* Upload its traces"):
        import_upload_content(build_score_summary(overall_avg_score=0.5), "score_summary.json")


def test_summary_uploaded_with_its_traces_creates_no_second_run():
    traces = build_three_traces()
    entries = [{"trace": get_trace_file_name(trace), "task_score": 1} for trace in traces]
    summary = build_score_summary(task_trials={MAIL_TASK_ID: entries})
    [run] = import_upload_content(build_trace_files(*traces) | {"score_summary.json": summary})
    assert run.provenance == "uploaded"


def test_batch_results_model_comes_from_the_directory_name_or_the_model_option():
    [run] = import_upload_content(BATCH_RESULTS_CONTENT, "batch_results.json")
    assert run.model == "acme-1"
    content_without_model = BATCH_RESULTS_CONTENT.replace(TRACE_DIRECTORY.encode(), b"out")
    [run] = import_upload_content(content_without_model, "batch_results.json", model="Specified")
    assert run.model == "Specified"
    with pytest.raises(OperationError, match="does not name its model"):
        import_upload_content(content_without_model, "batch_results.json")


@pytest.mark.parametrize(
    ("task_score", "expected_ending"),
    [(87, "`$[0].trials[0].task_score` (the value is 87)."), ("secret", "`$[0].trials[0].task_score`.")],
)
def test_schema_error_names_the_field_and_quotes_only_a_numeric_value(task_score, expected_ending):
    content = json.dumps([{"task_id": MAIL_TASK_ID, "trials": [{"task_score": task_score}]}])
    with pytest.raises(OperationError) as error_info:
        import_upload_content(content, "batch_results.json")
    assert str(error_info.value).endswith(expected_ending)


@pytest.mark.parametrize(
    ("limit_name", "plural_noun"),
    [("MAX_RESULTS", "results"), ("MAX_TASKS", "task ids"), ("MAX_RUNS", "runs")],
)
def test_too_many_rows_tasks_or_models_are_rejected(monkeypatch, limit_name, plural_noun):
    monkeypatch.setattr(limits, limit_name, 2)
    with pytest.raises(OperationError, match=f"exceeds the limit of 2 {plural_noun}"):
        import_upload_content("model,task_id,trial,score\na,x,1,1\nb,y,1,1\nc,z,1,1", "results.csv")


SUMMARY_TASK = {"scores": [0.9, 0.0], "n_graded": 1, "errors": [{"reason": "Timeout"}]}
VALID_FILES = {
    "trials.csv": TRIAL_TABLE.encode(),
    "tasks.csv": TASK_TABLE.encode(),
    "batch_results.json": BATCH_RESULTS_CONTENT,
    "score_summary.json": build_score_summary(tasks={MAIL_TASK_ID: SUMMARY_TASK}).encode(),
}
INSERTED_BYTES = [b"", b",", b";", b'"', b"\n", b"\0", b"\xff", b"-", b"9", b"1e999", b"[", b"null", b"NaN"]


@given(
    st.sampled_from(list(VALID_FILES)), st.floats(0, 1), st.integers(0, 12), st.sampled_from(INSERTED_BYTES)
)
def test_corrupt_table_or_summary_is_rejected_or_has_metrics_in_range(
    filename, relative_offset, deleted_byte_count, inserted_bytes
):
    content = VALID_FILES[filename]
    offset = int(relative_offset * len(content))
    corrupt_content = content[:offset] + inserted_bytes + content[offset + deleted_byte_count :]
    initial_run_count = Run.objects.count()
    try:
        runs = import_upload_content(corrupt_content, filename, separate=True)
    except OperationError:
        assert Run.objects.count() == initial_run_count
        return
    for run in runs:
        for result in run.results.all():
            assert 0 <= result.pass_hat_k <= result.pass_at_k <= 1
            assert result.score <= 1
        assert all(export_run(run, format_name) for format_name in EXPORT_FORMATS)
