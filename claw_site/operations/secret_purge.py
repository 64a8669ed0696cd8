"""Redaction of a leaked secret from all blobs and rows. No other operation modifies stored evidence."""

import json
import re
from typing import Any

from django.apps import apps
from django.core.files.storage import default_storage
from django.db import connection, models, transaction

from runs.errors import OperationError
from runs.models import Run, RunLogEntry
from runs.models.run import ACTIVE_RUN_STATES
from runs.submissions.models import Upload, UploadState
from tasks_app import blobs

MIN_SECRET_LENGTH = 12
PURGED_APP_LABELS = ("tasks_app", "runs", "submissions", "reviews")
RUN_LOOKUPS_BY_FIELD = {"run": "run", "trial": "trial__run", "grading": "grading__trial__run"}
DIGEST_PATTERN = re.compile(rb"[0-9a-f]{64}")


class SecretRedactor:
    """Replaces a secret, and the digests of blobs that contained it: a redacted blob has a new digest."""

    def __init__(self, secret: str) -> None:
        # A tool result is JSON inside JSON, and a judge's request adds a third level of escaping.
        escaped_forms = [secret]
        for _ in range(3):
            escaped_forms.append(json.dumps(escaped_forms[-1], ensure_ascii=False)[1:-1])
        self._encoded_forms = [form.encode() for form in dict.fromkeys(reversed(escaped_forms))]
        self.replaced_digests: dict[bytes, bytes] = {}

    def redact_content(self, content: bytes) -> bytes:
        for form in self._encoded_forms:
            content = content.replace(form, b"[purged]".ljust(len(form), b"*"))
        if not self.replaced_digests:
            return content
        return DIGEST_PATTERN.sub(lambda match: self._resolve_digest(match[0]), content)

    def _resolve_digest(self, digest: bytes) -> bytes:
        """Follow `replaced_digests` from `digest` to its latest replacement."""
        while digest in self.replaced_digests:
            digest = self.replaced_digests[digest]
        return digest


def purge_secret(secret: str, author: str, reason: str) -> tuple[int, int]:
    """Redact `secret` from all stored data, and return the numbers of files and of rows that changed."""
    _validate_purge(secret)
    redactor = SecretRedactor(secret)
    # Redacting a blob changes its digest, which other blobs may contain, so repeat until none changes.
    while _redact_blobs(redactor):
        pass
    with transaction.atomic():
        changed_rows = []
        for app_label in PURGED_APP_LABELS:
            for model in apps.get_app_config(app_label).get_models():
                changed_rows += [(model, pk) for pk in _redact_rows(model, redactor)]
        _log_purge(changed_rows, author, redactor.redact_content(reason.encode()).decode())
        Run.objects.update_with_revision()
    for digest in redactor.replaced_digests:
        default_storage.delete(blobs.get_blob_path(digest.decode()))
    deleted_file_count = _delete_uploaded_files()
    _vacuum_database()
    return len(redactor.replaced_digests) + deleted_file_count, len(changed_rows)


def _validate_purge(secret: str) -> None:
    """Raise OperationError if `secret` could match ordinary data, or if pending work could store it again."""
    if len(secret) < MIN_SECRET_LENGTH or re.fullmatch(r"[a-z_]+|[\d.]+", secret):
        raise OperationError(
            f"A secret needs {MIN_SECRET_LENGTH} characters or more, and cannot be a plain word or number."
        )
    if Run.objects.filter(state__in=ACTIVE_RUN_STATES).exists():
        raise OperationError("Cancel the active runs first: they could store the secret again.")
    if Upload.objects.filter(state=UploadState.WAITING).exists():
        raise OperationError(
            "An upload is waiting to be imported, and could store the secret again. Retry after the import."
        )


def _log_purge(changed_rows: list[tuple[Any, int]], author: str, reason: str) -> None:
    """Add a log entry to each run related to `changed_rows`, or one entry without a run if there is none."""
    run_ids = set()
    for model, pk in changed_rows:
        run_ids.update(_get_related_run_ids(model, pk))
    for run in Run.objects.filter(pk__in=run_ids) or (None,):
        RunLogEntry.objects.create(run=run, author=author, verb=RunLogEntry.Verb.SECRET_PURGED, detail=reason)


def _delete_uploaded_files() -> int:
    """Delete the files that failed uploads retain for a retry, and return their number.

    Most are archives, which cannot be redacted.
    """
    uploads = Upload.objects.exclude(state=UploadState.WAITING).exclude(storage_name="")
    message = "The import failed, and a purge has since deleted the file. Upload it again."
    uploads.filter(state=UploadState.FAILED).update(state=UploadState.REJECTED, error=message)
    for stored_path in uploads.values_list("storage_name", flat=True):
        default_storage.delete(stored_path)
    return uploads.update(storage_name="")


def _get_related_run_ids(model: Any, pk: int) -> list[int]:
    """Return the id of the run that a row belongs to, or an empty list if `model` is not related to runs."""
    if model is Run:
        return [pk]
    field_names = {field.name for field in model._meta.fields}
    for field_name, lookup in RUN_LOOKUPS_BY_FIELD.items():
        if field_name in field_names:
            return list(model._default_manager.filter(pk=pk).values_list(lookup, flat=True))
    return []


def _redact_blobs(redactor: SecretRedactor) -> bool:
    """Store a redacted copy of each blob that needs one, and return whether there was any."""
    has_changes = False
    for digest in list(blobs.iter_stored_digests()):
        if digest.encode() in redactor.replaced_digests:
            continue
        content = blobs.get(digest)
        redacted_content = redactor.redact_content(content)
        if redacted_content != content:
            redactor.replaced_digests[digest.encode()] = blobs.put(redacted_content).encode()
            has_changes = True
    return has_changes


def _redact_rows(model: Any, redactor: SecretRedactor) -> list[int]:
    """Redact the text and JSON columns of `model`, and return the primary keys of the changed rows."""
    text_field_types = (models.TextField, models.CharField, models.JSONField)
    columns = [field.name for field in model._meta.fields if isinstance(field, text_field_types)]
    if not columns:
        return []
    values_by_pk = {}
    for row in model._default_manager.values("pk", *columns).iterator():
        pk = row.pop("pk")
        encoded_row = json.dumps(row, ensure_ascii=False).encode()
        redacted_row = redactor.redact_content(encoded_row)
        if redacted_row != encoded_row:
            values_by_pk[pk] = json.loads(redacted_row)
    for pk, values in values_by_pk.items():
        model._default_manager.filter(pk=pk).update(**values)
    return list(values_by_pk)


def _vacuum_database() -> None:
    """Rewrite the database files, where SQLite and PostgreSQL retain the old versions of updated rows."""
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("VACUUM")
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        else:
            cursor.execute("VACUUM FULL")
