"""The registry entry of the CSV table format, which also exports its tables as JSON."""

from functools import partial

from runs.submissions.formats.base import ExportFormat, Format
from runs.submissions.formats.csv_table.reader import CsvTableReader
from runs.submissions.formats.csv_table.writer import (
    TableBuilder,
    build_redacted_trial_table,
    build_task_table,
    build_trial_table,
    iter_csv_content,
    iter_json_content,
)


def _declare_table_exports(
    stem: str, build_table: TableBuilder, *, build_score_only_table: TableBuilder
) -> tuple[ExportFormat, ExportFormat]:
    """Return the exports STEM.csv and STEM.json of one table."""
    csv_export = ExportFormat(
        name=f"{stem}.csv",
        mime_type="text/csv; charset=utf-8",
        iter_content=partial(iter_csv_content, build_table),
        iter_score_only_content=partial(iter_csv_content, build_score_only_table),
    )
    json_export = ExportFormat(
        name=f"{stem}.json",
        mime_type="application/json",
        iter_content=partial(iter_json_content, build_table),
        iter_score_only_content=partial(iter_json_content, build_score_only_table),
    )
    return csv_export, json_export


CSV_TABLE = Format(
    description="a UTF-8 CSV table with a `task_id` column (save a workbook as CSV first)",
    create_reader=CsvTableReader,
    exports=(
        *_declare_table_exports(
            "trials", build_trial_table, build_score_only_table=build_redacted_trial_table
        ),
        *_declare_table_exports("tasks", build_task_table, build_score_only_table=build_task_table),
    ),
)
