"""Hides a published upload while its claims are recomputed."""

from runs.models import AlarmAcceptance, PublicationRequest, Run, RunLogEntry

HOLD_AUTHOR = "clawboard"


def hold_publication(run: Run) -> None:
    """Hide `run` if it is published, and request its publication for when its check has finished.

    Call in the transaction that queued its trials. The alarms of its import remain accepted.
    """
    if not Run.objects.filter(pk=run.pk, published=True).update_with_revision(published=False):
        return
    PublicationRequest.objects.update_or_create(
        run=run, defaults={"author": HOLD_AUTHOR, "acceptance": AlarmAcceptance.IMPORT}
    )
    RunLogEntry.objects.create(
        run=run,
        author=HOLD_AUTHOR,
        verb=RunLogEntry.Verb.HIDDEN,
        detail=f"Its scores are being recomputed on {run.suite_version}.",
    )
