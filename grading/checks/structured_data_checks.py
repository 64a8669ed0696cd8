"""Checks on JSON and CSV content."""

import csv
import io
import re
from typing import Annotated

from msgspec import Meta

from grading.checks.base import compute_partial_score
from grading.checks.field_conditions import (
    FieldConditions,
    describe_conditions,
    find_matching_quote,
    find_mismatches,
    matches_conditions,
)
from grading.checks.formatting import format_count, join_clauses
from grading.checks.sources import Passage, Reading
from grading.checks.text_matching import normalize_text
from grading.evidence.sanitization import parse_untrusted_json
from grading.verdicts import Finding

CsvRow = dict[str, str]

CSV_DELIMITERS = (",", ";", "\t")
_CODE_BLOCK_PATTERN = re.compile(r"```[A-Za-z]*[ \r]*\n(.*?)```", re.DOTALL)


def _extract_document_text(passage: Passage) -> str:
    """Return the last code block of a reply that has one. Any other passage must consist of the document."""
    if passage.item.kind != "assistant":
        return passage.text
    code_blocks: list[str] = _CODE_BLOCK_PATTERN.findall(passage.text)
    return code_blocks[-1] if code_blocks else passage.text


class JsonCheck(Reading, frozen=True, kw_only=True, tag="json"):
    """Passes if the text is JSON that satisfies `expect`, whose keys are paths such as `items.0.name`."""

    expect: Annotated[FieldConditions, Meta(min_length=1)]
    partial: bool = False

    def read(self, passage: Passage) -> Finding:
        try:
            document = parse_untrusted_json(_extract_document_text(passage))
        except ValueError as error:
            return passage.finding(0.0, f"is not JSON: {error}.")
        mismatches = find_mismatches(document, self.expect)
        if not mismatches:
            quote = find_matching_quote(document, self.expect)
            return passage.finding(1.0, f"has the expected {', '.join(self.expect)}.", quote)
        field_count = len(self.expect)
        correct_count = field_count - len(mismatches)
        score = compute_partial_score(correct_count, field_count, partial=self.partial)
        predicate = f"has {correct_count} of {field_count} fields right: {join_clauses(mismatches)}."
        return passage.finding(score, predicate)


class CsvCheck(Reading, frozen=True, kw_only=True, tag="csv"):
    """Passes if the text is a table with a distinct row for each entry of `rows`.

    Additional rows lower the score unless `extra_rows` is set. With `ordered`, the order must match.
    """

    rows: Annotated[list[Annotated[FieldConditions, Meta(min_length=1)]], Meta(min_length=1)]
    extra_rows: bool = False
    ordered: bool = False
    partial: bool = False

    def read(self, passage: Passage) -> Finding:
        expected_rows = [_normalize_column_names(row) for row in self.rows]
        columns = {column for row in expected_rows for column in row}
        try:
            table = _parse_csv_table(_extract_document_text(passage), columns)
        except csv.Error as error:
            return passage.finding(0.0, f"is not CSV: {error}.")
        if table is None:
            return passage.finding(0.0, f"has no header with the columns {', '.join(sorted(columns))}.")
        return self._evaluate_table(passage, table, expected_rows)

    def _evaluate_table(
        self, passage: Passage, table: list[CsvRow], expected_rows: list[FieldConditions]
    ) -> Finding:
        matched_indexes, missing_rows = self._match_rows(table, expected_rows)
        unmatched_rows = [row for index, row in enumerate(table) if index not in matched_indexes]
        problems = [_describe_missing_row(row, unmatched_rows) for row in missing_rows]
        expected_count = len(expected_rows)
        excess_count = 0 if self.extra_rows else max(0, len(table) - expected_count)
        if excess_count:
            problems.append(f"it has {format_count(excess_count, 'row')} too many")
        if not problems:
            return passage.finding(1.0, f"has the {format_count(expected_count, 'expected row')}.")

        score = compute_partial_score(
            len(matched_indexes), expected_count + excess_count, partial=self.partial
        )
        summary = f"has {len(matched_indexes)} of {expected_count} rows right"
        if self.ordered:
            summary += " in order"
        return passage.finding(score, f"{summary}: {join_clauses(problems)}.")

    def _match_rows(
        self, table: list[CsvRow], expected_rows: list[FieldConditions]
    ) -> tuple[list[int], list[FieldConditions]]:
        """Match each expected row to the first unused row of `table` that satisfies it.

        Return the indexes of the matched rows, and the expected rows that have no match.
        """
        matched_indexes: list[int] = []
        missing_rows = []
        for expected_row in expected_rows:
            start_index = matched_indexes[-1] + 1 if self.ordered and matched_indexes else 0
            for index in range(start_index, len(table)):
                if index not in matched_indexes and matches_conditions(table[index], expected_row):
                    matched_indexes.append(index)
                    break
            else:
                missing_rows.append(expected_row)
        return matched_indexes, missing_rows


def _normalize_column_names(row: FieldConditions) -> FieldConditions:
    return {normalize_text(column): expected for column, expected in row.items()}


def _parse_csv_table(text: str, columns: set[str]) -> list[CsvRow] | None:
    """Return the non-blank rows below the first line that has all `columns`, or None if no line does.

    Each of CSV_DELIMITERS is tried in turn.
    """
    for delimiter in CSV_DELIMITERS:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            header = [normalize_text(cell) for cell in cells]
            if columns <= set(header):
                return [dict(zip(header, row, strict=False)) for row in reader if "".join(row).strip()]
    return None


def _describe_missing_row(expected_row: FieldConditions, unmatched_rows: list[CsvRow]) -> str:
    if not unmatched_rows:
        return f"there is no row{describe_conditions(expected_row)}"
    fewest_mismatches = min((find_mismatches(row, expected_row) for row in unmatched_rows), key=len)
    if not fewest_mismatches:
        return "a row is out of order"
    return f"in the row nearest to an expected one, {join_clauses(fewest_mismatches)}"
