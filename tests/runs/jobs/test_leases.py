"""The lease operations, on each model that has a lease, and their release by a stopping cluster."""

from datetime import timedelta
from unittest.mock import Mock

import pytest
from django.utils import timezone

from claw_site.reviews.models import Study
from runs.jobs import leases
from runs.jobs.cluster import WorkerCluster
from runs.jobs.protocol import load_jobs
from runs.launching.demo import build_scripted_config
from runs.launching.launch import LaunchRequest, launch_run
from runs.lifecycle import run_states, trial_states
from runs.models import Trial
from runs.submissions.models import Upload


@pytest.fixture
def run(suite):
    return launch_run(LaunchRequest(config=build_scripted_config("careful"), suite="sample", trials=1))


def create_study(run):
    return Study.objects.create(run=run, endpoint={"model": "judge", "base_url": "http://127.0.0.1/v1"})


@pytest.fixture(params=[Trial, Upload, Study])
def rows(request, run):
    """A queryset that matches one row without a lease."""
    model = request.param
    Upload.objects.create(name="run.zip", suite="sample")
    create_study(run)
    return model.objects.filter(pk=model.objects.first().pk)


def expire_leases(rows):
    rows.update(lease_expires_at=timezone.now() - timedelta(seconds=1))


def test_only_the_first_worker_acquires_a_lease(rows):
    assert leases.acquire_leases(rows, "first") == 1
    assert leases.acquire_leases(rows, "second") == 0
    assert rows.get().lease_owner == "first"
    assert timedelta(0) < rows.get().lease_expires_at - timezone.now() <= leases.LEASE_DURATION


def test_only_the_owner_renews_a_lease(rows):
    leases.acquire_leases(rows, "first")
    expire_leases(rows)
    assert leases.renew_leases(rows, "second") == 0
    assert leases.filter_expired(rows).exists()
    assert leases.renew_leases(rows, "first") == 1
    assert not leases.filter_expired(rows).exists()
    assert not leases.filter_available(rows).exists()


def test_expired_lease_passes_to_another_worker(rows):
    leases.acquire_leases(rows, "first")
    expire_leases(rows)
    assert leases.acquire_leases(rows, "second") == 1
    assert leases.renew_leases(rows, "first") == 0


def test_released_row_is_available_and_not_expired(rows):
    leases.acquire_leases(rows, "first")
    assert leases.release_leases(rows) == 1
    assert leases.renew_leases(rows, "first") == 0
    assert leases.filter_available(rows).exists()
    assert not leases.filter_expired(rows).exists()


def test_retry_delay_postpones_the_next_lease(rows):
    leases.acquire_leases(rows, "first")
    leases.release_leases(rows, retry_delay=timedelta(minutes=1))
    assert rows.get().lease_owner == ""
    assert leases.acquire_leases(rows, "second") == 0


def test_stopping_a_cluster_releases_its_leases_and_no_others(run):
    run_states.start_run(run)
    for lease_owner in ("stopping", "other"):
        trial_states.claim_trials(run, lease_owner, max_count=1)
        Upload.objects.create(name="run.zip", suite="sample", attempt_count=1)
        leases.acquire_leases(Upload.objects.all(), lease_owner)
        create_study(run)
        leases.acquire_leases(Study.objects.all(), lease_owner)
    interrupted_trial = Trial.objects.get(lease_owner="stopping")
    cluster = WorkerCluster()
    cluster.name, cluster._process_group = "stopping", Mock()

    cluster.stop_workers()

    for model in (Trial, Upload, Study):
        leased_rows = model.objects.exclude(lease_expires_at=None)
        assert list(leased_rows.values_list("lease_owner", flat=True)) == ["other"]
    attempts = run.trials.filter(task=interrupted_trial.task).order_by("attempt")
    assert list(attempts.values_list("state", "counted")) == [("unscored", False), ("queued", True)]
    assert list(Upload.objects.values_list("attempt_count", flat=True)) == [1, 1]
    assert all(job.has_pending_work() for job in load_jobs().values())
