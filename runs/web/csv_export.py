"""CSV output that prevents a spreadsheet from evaluating untrusted text as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from django.http import HttpResponse
from django.utils.http import content_disposition_header

# Without it, Excel does not decode the file as UTF-8, which corrupts Chinese text.
BYTE_ORDER_MARK = "\ufeff"
_FORMULA_PREFIX_PATTERN = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")


def _escape_cell(value: object) -> object:
    """Format a boolean in lower case, and prefix an apostrophe to a string that starts like a formula."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str) and _FORMULA_PREFIX_PATTERN.match(value):
        return f"'{value}"
    return value


def unescape_cell(cell: str) -> str:
    """Remove the apostrophe that `format_csv` prefixes to a cell that starts like a formula."""
    is_escaped = cell.startswith("'") and _FORMULA_PREFIX_PATTERN.match(cell, pos=1)
    return cell[1:] if is_escaped else cell


def format_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Return `header` and `rows` as CSV text with a byte order mark. None becomes an empty cell."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(_escape_cell, header))
    writer.writerows(map(_escape_cell, row) for row in rows)
    return BYTE_ORDER_MARK + buffer.getvalue()


def build_csv_response(
    filename: str, header: Sequence[str], rows: Iterable[Iterable[object]]
) -> HttpResponse:
    """Return a response that downloads `header` and `rows` as the CSV file `filename`."""
    return HttpResponse(
        format_csv(header, rows),
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": content_disposition_header(as_attachment=True, filename=filename)},
    )
