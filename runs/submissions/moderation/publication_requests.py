"""Publications that an upload requested, which are performed once the run's check has finished."""

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from runs.errors import OperationError
from runs.models import AlarmAcceptance, PublicationRequest, Run, RunLogEntry, Trial, TrialState
from runs.submissions.models import ImportBatch, Upload
from runs.submissions.moderation import actions
from runs.submissions.moderation.locking import acquire_import_lock


def update_publication_requests(upload: Upload, batches: list[ImportBatch]) -> None:
    """Request the publication of the runs of `batches` if `upload` asks for it, and perform those that are due.

    Call in the import's transaction. An earlier request does not cover new trials, so it is deleted.
    """
    extended_run_ids = {batch.run_id for batch in batches if batch.added_count}
    PublicationRequest.objects.filter(run__in=extended_run_ids).delete()
    if not upload.publish:
        return
    acceptance = AlarmAcceptance.ALL if upload.accept_alarms else AlarmAcceptance.NONE
    runs = Run.objects.filter(pk__in={batch.run_id for batch in batches}, published=False)
    for run in runs:
        PublicationRequest.objects.update_or_create(
            run=run, defaults={"author": upload.submitter, "acceptance": acceptance}
        )
    publish_checked_runs()


def get_due_requests() -> QuerySet[PublicationRequest]:
    """Return the requests for which neither the run, nor the run that it continues, is being checked."""
    waiting_trials = Trial.objects.filter(state=TrialState.AWAITING_GRADING)
    blocked_batches = ImportBatch.objects.filter(
        Exists(waiting_trials.filter(run=OuterRef("continued_run"))), run=OuterRef("run")
    )
    return PublicationRequest.objects.filter(
        ~Exists(waiting_trials.filter(run=OuterRef("run"))), ~Exists(blocked_batches)
    )


def publish_checked_runs() -> None:
    """Perform and delete each due request. If a run cannot be published, its log gets the reason."""
    while get_due_requests().exists():
        with transaction.atomic():
            acquire_import_lock()
            if request := get_due_requests().select_related("run").order_by("run").first():
                request.delete()
                _perform_request(request)


def _perform_request(request: PublicationRequest) -> None:
    acceptance = AlarmAcceptance(request.acceptance)
    try:
        # A held run was public until its recomputation began, so no withdrawal in its log is in effect.
        if acceptance != AlarmAcceptance.IMPORT and actions.has_withdrawn_trials(request.run):
            raise OperationError(
                f"Run {request.run_id} has withdrawn trials, which only its review page can publish again."
            )
        actions.publish_run(request.run, request.author, acceptance)
    except OperationError as error:
        RunLogEntry.objects.create(
            run_id=request.run_id,
            author=request.author,
            verb=RunLogEntry.Verb.NOT_PUBLISHED,
            detail=str(error),
        )
