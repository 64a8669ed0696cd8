"""The background job that imports uploads and publishes checked runs. It implements `runs.jobs.protocol.Job`.

The importing process leases the upload. If that process dies, the lease expires and a worker restarts the import.
"""

import logging
import os
import socket
import threading
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path, PurePosixPath

import psutil
from django.core.files.storage import default_storage
from django.db import connections, transaction
from django.db.models import F, QuerySet

from runs.errors import OperationError
from runs.jobs import leases
from runs.jobs.storage_retry import STORAGE_ERRORS, is_transient_storage_error
from runs.submissions.files.input_file import InputFile
from runs.submissions.importing.pipeline import ProgressCallback, ignore_progress, import_upload
from runs.submissions.models import Upload, UploadState
from runs.submissions.moderation import blob_cleanup, publication_requests
from runs.submissions.moderation.locking import acquire_import_lock
from tasks_app import blobs

logger = logging.getLogger(__name__)
MAX_IMPORT_ATTEMPTS = 10
LEASE_RENEWAL_INTERVAL = timedelta(seconds=0.5)
STORAGE_RETRY_DELAY = timedelta(seconds=5)


class UploadLeaseLostError(OperationError):
    def __init__(self) -> None:
        super().__init__("The lease on the upload was lost: another process has acquired it.")


class UploadLease:
    """One import attempt's lease on `upload`.

    `leased_queryset` matches the upload only until the attempt ends or another one acquires the lease. After
    that, an update or deletion through it has no effect.
    """

    def __init__(self, upload: Upload, on_progress: ProgressCallback = ignore_progress) -> None:
        self.upload = upload
        self.leased_queryset = Upload.objects.filter(
            pk=upload.pk,
            state=UploadState.WAITING,
            lease_owner=upload.lease_owner,
            attempt_count=upload.attempt_count,
        )
        self._on_progress = on_progress
        self._progress = 0.0

    def run_import(self, source: Path | InputFile) -> None:
        """Import the upload from `source`.

        A thread renews the lease, because a single step, such as fetching the file from S3, can outlast it.
        """
        stop_event = threading.Event()
        renewal_thread = threading.Thread(target=self._renew_until_stopped, args=[stop_event], daemon=True)
        renewal_thread.start()
        try:
            self._import_or_queue_blobs(source)
        finally:
            stop_event.set()
            renewal_thread.join()

    def _import_or_queue_blobs(self, source: Path | InputFile) -> None:
        """Import `source`. If that fails, queue the blobs that it has stored for deletion."""
        # This waits for a deletion in progress. No other one starts while the upload is waiting.
        with transaction.atomic():
            acquire_import_lock()
        with blobs.record_stored_digests() as stored_digests:
            try:
                import_upload(
                    self.upload, source, on_progress=self._set_progress, before_save=self._renew_lease
                )
            except BaseException:
                with suppress(*STORAGE_ERRORS):
                    blob_cleanup.queue_blobs(stored_digests)
                raise

    def _set_progress(self, progress: float) -> None:
        self._progress = progress
        self._on_progress(progress)

    def _renew_lease(self) -> None:
        """Extend the lease and store the progress, or raise UploadLeaseLostError."""
        renewed_count = leases.renew_leases(
            self.leased_queryset, self.upload.lease_owner, progress=self._progress, error=""
        )
        if not renewed_count:
            raise UploadLeaseLostError

    def _renew_until_stopped(self, stop_event: threading.Event) -> None:
        """Renew the lease periodically. Errors are ignored: the import renews it again before it saves."""
        while not stop_event.wait(LEASE_RENEWAL_INTERVAL.total_seconds()):
            try:
                self._renew_lease()
            except (UploadLeaseLostError, *STORAGE_ERRORS):
                connections.close_all()
        connections.close_all()


def has_pending_work() -> bool:
    """Return whether this host can import an upload, a publication is due, or files can be deleted."""
    return (
        _get_claimable_uploads().exists()
        or publication_requests.get_due_requests().exists()
        or _get_uploads_to_clean_up().exists()
        or blob_cleanup.is_cleanup_due()
    )


def process_pending_work(lease_owner: str) -> None:
    """Import the claimable uploads, oldest first, publish the checked runs, and delete unneeded files."""
    try:
        while upload := _get_claimable_uploads().order_by("id").first():
            if _claim_upload(upload, lease_owner):
                _process_upload(upload)
        publication_requests.publish_checked_runs()
        _delete_finished_upload_files()
        blob_cleanup.delete_orphaned_blobs()
    finally:
        connections.close_all()


def release_leased_work(lease_owner: str) -> None:
    """Release the uploads of `lease_owner`. The attempt still counts, since the import may have crashed the worker."""
    leased_uploads = Upload.objects.filter(state=UploadState.WAITING, lease_owner=lease_owner)
    leases.release_leases(leased_uploads, progress=0)


def import_local_path(upload: Upload, path: Path, on_progress: ProgressCallback = ignore_progress) -> None:
    """Save the new `upload` and import `path` in this process. Raise OperationError if it is rejected.

    If the import raises, `upload` is deleted. If this process is killed, a worker on this host imports `path`.
    """
    # A file name need not be valid UTF-8, and a file URL can encode any bytes.
    upload.path = path.absolute().as_uri()
    upload.host = socket.gethostname()
    upload.lease_owner = str(os.getpid())
    upload.lease_expires_at = leases.compute_lease_expiry()
    upload.attempt_count = 1
    _delete_orphaned_uploads(upload.path, upload.host)
    upload.save()
    lease = UploadLease(upload, on_progress)
    try:
        lease.run_import(path)
    finally:
        lease.leased_queryset.delete()


def _delete_orphaned_uploads(source_path: str, host: str) -> None:
    """Delete the waiting uploads of `source_path` whose command was killed, so that a worker does not repeat them."""
    for upload in Upload.objects.filter(state=UploadState.WAITING, path=source_path, host=host):
        is_leased_by_command = upload.lease_owner.isdigit()
        if is_leased_by_command and not psutil.pid_exists(int(upload.lease_owner)):
            UploadLease(upload).leased_queryset.delete()


def _get_local_waiting_uploads() -> QuerySet[Upload]:
    """Return the waiting uploads whose file this host can read."""
    return Upload.objects.filter(state=UploadState.WAITING, host__in=["", socket.gethostname()])


def _get_claimable_uploads() -> QuerySet[Upload]:
    return leases.filter_available(_get_local_waiting_uploads())


def _get_uploads_to_clean_up() -> QuerySet[Upload]:
    """Return the imported and rejected uploads whose file is still in storage."""
    finished_uploads = Upload.objects.filter(state__in=[UploadState.IMPORTED, UploadState.REJECTED])
    return finished_uploads.exclude(storage_name="")


def _delete_finished_upload_files() -> None:
    for upload_id, storage_name in _get_uploads_to_clean_up().values_list("pk", "storage_name"):
        default_storage.delete(storage_name)
        Upload.objects.filter(pk=upload_id).update(storage_name="")


def _claim_upload(upload: Upload, lease_owner: str) -> bool:
    """Lease `upload` for a new attempt, and update the instance. Return False if another worker was first."""
    unchanged_row = _get_local_waiting_uploads().filter(pk=upload.pk, attempt_count=upload.attempt_count)
    if not leases.acquire_leases(unchanged_row, lease_owner, attempt_count=F("attempt_count") + 1):
        return False
    upload.lease_owner = lease_owner
    upload.attempt_count += 1
    upload.error = ""
    return True


def _get_upload_source(upload: Upload) -> Path | InputFile:
    """Return the local path of a command's upload, or else its file in storage."""
    if upload.path:
        return upload.local_path
    open_file = partial(default_storage.open, upload.storage_name)
    return InputFile(PurePosixPath(upload.name), default_storage.size(upload.storage_name), open_file)


def _process_upload(upload: Upload) -> None:
    """Import the leased `upload`, or store the reason why it was not imported."""
    lease = UploadLease(upload)
    if upload.attempt_count > MAX_IMPORT_ATTEMPTS:
        lease.leased_queryset.update(
            state=UploadState.FAILED,
            error=f"The worker was interrupted {MAX_IMPORT_ATTEMPTS} times while importing the upload.",
        )
        return
    try:
        lease.run_import(_get_upload_source(upload))
    except OperationError as error:
        lease.leased_queryset.update(state=UploadState.REJECTED, error=str(error))
    except Exception as error:
        if is_transient_storage_error(error):
            _schedule_retry(lease, error)
        else:
            logger.exception("upload=%s import failed", upload.pk)
            lease.leased_queryset.update(
                state=UploadState.FAILED,
                error=f"The import failed with a server error ({_summarize_error(error)}).",
            )


def _schedule_retry(lease: UploadLease, storage_error: Exception) -> None:
    """Release `lease` with a retry delay. The attempt is not counted, because the upload did not cause the error.

    If storage fails during the release too, the lease expires instead.
    """
    logger.warning("upload=%s storage error, retrying: %s", lease.upload.pk, storage_error)
    connections.close_all()
    leases.release_leases(
        lease.leased_queryset,
        retry_delay=STORAGE_RETRY_DELAY,
        attempt_count=F("attempt_count") - 1,
        progress=0,
        error=f"A storage error occurred ({_summarize_error(storage_error)}).",
    )


def _summarize_error(error: Exception) -> str:
    """Return the `strerror` or the class name of `error`. Its full message can contain server paths."""
    return getattr(error, "strerror", None) or type(error).__name__
