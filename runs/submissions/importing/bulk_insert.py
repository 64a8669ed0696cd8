"""Bulk insertion of rows with raw SQL, without a model instance for each row.

An import holds SQLite's only write lock while it inserts, and `bulk_create` spends most of that time in Python.
For a table of 5,000 trials, which is 10,000 rows, `insert_rows` takes 0.24 s of CPU time and `bulk_create`
1.4 s. That halves the CPU time of the entire import.
"""

from collections.abc import Sequence
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.backends.base.base import BaseDatabaseWrapper

from grading.evidence.sanitization import sanitize_text

ColumnValues = dict[str, Any]
# The database driver accepts the values of these fields without conversion.
_NUMERIC_FIELD_TYPES = (models.IntegerField, models.FloatField, models.BooleanField, models.ForeignKey)
# The limit for a backend that declares none, such as PostgreSQL.
_DEFAULT_MAX_QUERY_PARAMETERS = 30_000


def insert_rows(model: type[models.Model], rows: Sequence[ColumnValues]) -> list[int]:
    """Insert `rows` into the table of `model`, and return their ids in the same order.

    A row is keyed by attribute name, such as `run_id`. An omitted field gets its default value.
    """
    connection = connections[DEFAULT_DB_ALIAS]
    fields = [field for field in model._meta.fields if not field.primary_key]
    provided_names = set().union(*rows)
    unknown_names = provided_names - {field.attname for field in fields}
    if unknown_names:
        raise TypeError(f"{model.__name__} has no columns {sorted(unknown_names)}")
    columns = []
    for field in fields:
        if field.attname in provided_names:
            columns.append(_prepare_column_values(field, rows, connection))
        else:
            columns.append([field.get_db_prep_save(field.get_default(), connection)] * len(rows))
    records = list(zip(*columns, strict=True))
    batch_size = (connection.features.max_query_params or _DEFAULT_MAX_QUERY_PARAMETERS) // len(fields)
    row_ids: list[int] = []
    with connection.cursor() as cursor:
        for start in range(0, len(records), batch_size):
            batch = records[start : start + batch_size]
            statement = _build_insert_statement(model, fields, len(batch), connection)
            cursor.execute(statement, [value for record in batch for value in record])
            # Ids increase in the order of the rows, but RETURNING may yield them in any order.
            row_ids += sorted(row_id for (row_id,) in cursor.fetchall())
    return row_ids


def _prepare_column_values(
    field: "models.Field[Any, Any]", rows: Sequence[ColumnValues], connection: BaseDatabaseWrapper
) -> list[Any]:
    """Return the value of `field` in each of `rows`, converted for the database driver."""
    attribute_name = field.attname
    default = field.get_default()
    values = [row.get(attribute_name, default) for row in rows]
    if isinstance(field, _NUMERIC_FIELD_TYPES):
        return values
    if isinstance(field, models.CharField | models.TextField):
        return [sanitize_text(value) for value in values]
    return [field.get_db_prep_save(value, connection) for value in values]


def _build_insert_statement(
    model: type[models.Model],
    fields: "Sequence[models.Field[Any, Any]]",
    row_count: int,
    connection: BaseDatabaseWrapper,
) -> str:
    quote_name = connection.ops.quote_name
    table_name = quote_name(model._meta.db_table)
    column_names = ", ".join(quote_name(str(field.column)) for field in fields)
    row_placeholders = ", ".join(["%s"] * len(fields))
    all_placeholders = ", ".join([f"({row_placeholders})"] * row_count)
    return f"INSERT INTO {table_name} ({column_names}) VALUES {all_placeholders} RETURNING id"
