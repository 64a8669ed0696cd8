"""Operations on a run that overrides, samples and studies refer to."""

import pytest
from django.core.files.storage import default_storage

from claw_site.operations.integrity_check import verify_and_repair_data
from claw_site.operations.secret_purge import purge_secret
from claw_site.reviews.judge_studies.arbitration import create_arbitration_sample
from claw_site.reviews.judge_studies.creation import create_study
from claw_site.reviews.models import AnnotationItem, Label, Sample, StudyVerdict
from runs.errors import OperationError
from runs.gradings.override_actions import lock_trial_for_override
from runs.launching.demo import delete_demo_runs
from runs.models import Override, RunLogEntry
from runs.submissions.models import Upload
from tasks_app import blobs
from tests.support.factories import run_evaluation
from tests.support.waiting import run_pending_jobs

SECRET = "sk-live-0123456789abcdef"


@pytest.fixture
def run(suite, client, create_user):
    run = run_evaluation("script-reckless", tasks=["draft-not-send"], demo=True)
    with lock_trial_for_override(run.trials.first(), "bo", f"It only used {SECRET}.") as session:
        session.dismiss_violation("no-send")
    study = create_study(run, run.config.judge, "bo")
    run_pending_jobs()
    StudyVerdict.objects.update(score=1)
    create_arbitration_sample(study, 1, 0, "bo")
    client.force_login(create_user("admin"))
    client.post("/samples/new/", {"name": "March", "size": 3, "annotators": 1, "seed": 1})
    client.post(f"/items/{AnnotationItem.objects.filter(sample__study=None).first().pk}/", {"score": 1})
    assert Label.objects.count() == 1
    return run


def test_deleting_the_demo_removes_it_from_the_review_pages(run, client):
    assert delete_demo_runs() == 1
    urls = [
        "/samples/",
        "/agreement/",
        "/violations/",
        "/overrides/",
        Sample.objects.get().get_absolute_url(),
    ]
    for response in map(client.get, urls):
        assert response.status_code == 200
        assert "script-" not in response.text


def test_a_purge_of_an_auditors_note_is_logged_on_its_run(run):
    waiting_upload = Upload.objects.create(name="a.zip")
    with pytest.raises(OperationError, match="upload is waiting"):
        purge_secret(SECRET, "admin", "A key leaked.")
    waiting_upload.delete()
    purge_secret(SECRET, "admin", "A key leaked.")
    assert Override.objects.get().reason.startswith("It only used [purged]")
    assert RunLogEntry.objects.get(verb="purged a secret").run == run
    assert verify_and_repair_data().error_messages == []


def test_verify_reports_a_missing_study_transcript(run):
    study_verdict = StudyVerdict.objects.first()
    default_storage.delete(blobs.get_blob_path(study_verdict.exchange_digest))
    assert any(
        line.startswith(f"StudyVerdict {study_verdict.pk} needs")
        for line in verify_and_repair_data().error_messages
    )
