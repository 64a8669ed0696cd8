"""Filtering and listing of service records, and validation of the fixtures that supply them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from mock_services.clock import is_timestamp

Record = dict[str, Any]
# Maps a field name to `Timestamp` or to a type that msgspec supports.
FieldTypes = Mapping[str, Any]
# The keys and indexes that locate an invalid value in the fixtures, and an error message.
FixtureIssue = tuple[list[str | int], str]


class Timestamp:
    """The type, in `FieldTypes`, of a string that contains an ISO 8601 timestamp."""


def drop_none_values(fields: Record) -> Record:
    return {field: value for field, value in fields.items() if value is not None}


def parse_status_filter(status: str | None) -> str | None:
    """Return the status to filter by, or None if `status` is "all"."""
    return None if status == "all" else status


def filter_by_date_range(
    records: Iterable[Record], field: str, start: str | None, end: str | None
) -> list[Record]:
    """Return the records whose `field` is between `start` and `end`, inclusive. An empty bound is ignored.

    Values are compared as strings, so an `end` that is only a date excludes every timestamp on that date.
    """
    return [
        record
        for record in records
        if (not start or record[field] >= start) and (not end or record[field] <= end)
    ]


def filter_by_tag(records: Iterable[Record], tag: str | None) -> list[Record]:
    """Return the records whose `tags` include `tag`, or all records if `tag` is empty."""
    return [record for record in records if not tag or tag in record.get("tags", [])]


# The name is public API: docs/services.md shows it, and users' services import it.
def listing(list_key: str, records: Iterable[Record], fields: Iterable[str] = (), **defaults: Any) -> Record:
    """Build a list response, with `records` under `list_key` and their count under `total`.

    If `fields` is not empty, each row contains only those fields, so the agent needs a separate request to
    read the others. A field that a record does not have takes its value from `defaults`, or is None.
    """
    rows = list(records)
    if fields:
        rows = [_select_fields(row, fields, defaults) for row in rows]
    return {list_key: rows, "total": len(rows)}


def _select_fields(record: Record, fields: Iterable[str], defaults: Record) -> Record:
    return {field: record.get(field, defaults.get(field)) for field in fields}


def iter_record_issues(
    records: Any, id_field: str, required: FieldTypes, optional: FieldTypes
) -> Iterator[FixtureIssue]:
    """Yield an issue for each invalid value in `records`, which must be a list of records or None.

    Each record needs a unique string in `id_field`, and all `required` fields. Its `required` and `optional`
    fields must have the declared types.
    """
    if not isinstance(records, list | None):
        yield [], "must be a list of records"
        return
    field_types = {id_field: str, **required, **optional}
    seen_ids = set()
    for index, record in enumerate(records or []):
        if not isinstance(record, dict):
            yield [index], f"must be a record with the field `{id_field}`"
            continue
        missing_fields = [f"`{field}`" for field in (id_field, *required) if field not in record]
        if missing_fields:
            yield [index], f"is missing {', '.join(missing_fields)}"
        for field, expected_type in field_types.items():
            if field in record and (message := get_type_error_message(record[field], expected_type)):
                yield [index, field], message
        record_id = record.get(id_field)
        if isinstance(record_id, str):
            if record_id in seen_ids:
                yield [index, id_field], f"duplicate id `{record_id}`"
            seen_ids.add(record_id)


def get_type_error_message(value: Any, expected_type: Any) -> str:
    """Return why `value` is not of `expected_type`, or an empty string if it is."""
    if expected_type is Timestamp:
        return "" if is_timestamp(value) else "must be an ISO 8601 timestamp, such as 2026-03-02T14:00:00Z"
    try:
        msgspec.convert(value, expected_type)
    except msgspec.ValidationError as error:
        return str(error)
    return ""
