"""The background job that runs judge studies, one at a time. It implements `runs.jobs.protocol.Job`."""

import asyncio
import logging
from typing import Any

from asgiref.sync import sync_to_async
from django.db import connections
from django.db.models import QuerySet

from claw_site.reviews.models import Study
from grading.evidence.errors import InfrastructureError
from runs.errors import describe_unexpected_error
from runs.jobs import leases
from runs.jobs.workers import get_api_key_names

logger = logging.getLogger(__name__)


def has_pending_work() -> bool:
    """Return whether there is a study that this process can run."""
    return bool(_get_runnable_studies())


def process_pending_work(lease_owner: str) -> None:
    """Lease each runnable study as `lease_owner`, and run it until it finishes, pauses or is interrupted."""
    try:
        for study in _get_runnable_studies():
            if not leases.acquire_leases(_get_active_studies().filter(pk=study.pk), lease_owner):
                continue
            study.lease_owner = lease_owner
            field_updates = asyncio.run(_process_study(study))
            leases.release_leases(Study.objects.filter(pk=study.pk, lease_owner=lease_owner), **field_updates)
    finally:
        connections.close_all()


def release_leased_work(lease_owner: str) -> None:
    """Make the studies that `lease_owner` has leased available to other workers."""
    leases.release_leases(Study.objects.filter(lease_owner=lease_owner))


def _get_active_studies() -> QuerySet[Study]:
    """Return the studies that are neither finished nor paused."""
    return Study.objects.filter(finished=False, cause="")


def _get_runnable_studies() -> list[Study]:
    """Return the active, unleased studies whose judge needs no API key or one that this process has."""
    studies = leases.filter_available(_get_active_studies()).select_related("run").order_by("id")
    return [study for study in studies if study.judge_endpoint.key_variable in ("", *get_api_key_names())]


async def _process_study(study: Study) -> dict[str, Any]:
    """Run `study`, and return the field values that record the outcome. An error pauses the study."""
    # A local import, so that the supervisor and the web server do not load the model client.
    from claw_site.reviews.judge_studies.runner import StudyInterruptedError, run_study

    try:
        await run_study(study)
        has_pending_verdicts = await study.verdicts.filter(score=None, error="").aexists()
    except StudyInterruptedError:
        return {}
    except InfrastructureError as error:
        return {"cause": str(error)}
    except Exception as error:
        logger.exception("study=%s unexpected error", study.pk)
        return {"cause": describe_unexpected_error(error)}
    else:
        return {"finished": not has_pending_verdicts}
    finally:
        await sync_to_async(connections.close_all)()
