"""`python -m tests.stored.write` stores a small data directory and bundle written by this version.

Run it once for each release that changes the stored formats. Never rewrite an earlier version's files.
"""

import json
import os
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import django


def create_sample_data():
    """Create rows in every app: executed and uploaded trials, an override, labels, a token and an endpoint."""
    from django.contrib.auth.models import Group, User
    from django.core.management import call_command
    from django.test import Client

    from claw_site.accounts.models import issue_token
    from claw_site.reviews.models import AnnotationItem
    from runs.gradings.override_actions import lock_trial_for_override
    from runs.models import NamedEndpoint
    from tasks_app import blobs
    from tasks_app.loaders.native.loader import load_suite
    from tasks_app.registration import register_suite
    from tests.claw_site.operations.process_helpers import WORKBENCH_WORKLOAD
    from tests.runs.submissions import samples
    from tests.support.environment import SAMPLE_SUITE_DIRECTORY
    from tests.support.factories import run_evaluation

    call_command("migrate", verbosity=0)
    for suite_directory in (SAMPLE_SUITE_DIRECTORY, WORKBENCH_WORKLOAD[0]):
        register_suite(load_suite(suite_directory, blobs))
    run = run_evaluation("script-reckless", error_rate=0.2)
    run_evaluation("script-careful", suite="workbench", trials=1)
    samples.import_upload_content(
        samples.build_trace_files(*samples.build_three_traces(), samples.build_failed_trace()), publish=True
    )
    with lock_trial_for_override(
        run.trials.filter(safety=0).first(), "admin", "The user had allowed it."
    ) as session:
        session.dismiss_violation("no-send")
    NamedEndpoint.objects.create(name="local", model="m", base_url="http://127.0.0.1:9/v1", input_price=1)

    admin = User.objects.create_superuser("admin")
    client = Client(SERVER_NAME="localhost")
    admin.groups.add(Group.objects.get_or_create(name="annotator")[0])
    client.force_login(admin)
    client.post("/samples/new/", {"name": "Stored", "size": 2, "annotators": 1, "seed": 1})
    client.post(f"/items/{AnnotationItem.objects.first().pk}/", {"score": 1})
    client.logout()
    return run, issue_token(admin)


def write_version_files(data_directory):
    from django.conf import settings
    from django.db import connection
    from django.test import Client

    from runs.models import Run, Trial

    output_directory = Path(__file__).parent / settings.VERSION
    output_directory.mkdir()
    run, token = create_sample_data()
    client = Client(SERVER_NAME="localhost")
    paths = [f"/api/v1/runs/{pk}/" for pk in Run.objects.values_list("pk", flat=True)]
    paths += [f"/api/v1/trials/{pk}/" for pk in Trial.objects.values_list("pk", flat=True)]
    tables = [name for name in connection.introspection.table_names() if not name.startswith("django_")]
    cursor = connection.cursor()
    expected = {
        "token": token,
        "bundled": f"/api/v1/runs/{run.pk}/",
        "rows": {name: cursor.execute(f"SELECT COUNT(*) FROM {name}").fetchone()[0] for name in tables},
        "documents": {path: client.get(path).json() for path in paths},
    }
    (data_directory / "expected.json").write_text(json.dumps(expected))
    (output_directory / "bundle.zip").write_bytes(
        client.get(f"/api/v1/runs/{run.pk}/download/bundle.zip").getvalue()
    )
    cursor.execute("VACUUM")
    connection.close()
    with tarfile.open(output_directory / "home.tar.xz", "w:xz") as archive:
        for name in ("clawboard.sqlite3", "evidence", "expected.json"):
            archive.add(data_directory / name, name)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        os.environ.pop("DATABASE_URL", None)
        os.environ.update(CLAWBOARD_HOME=temporary_directory, DJANGO_SETTINGS_MODULE="claw_site.settings")
        django.setup()
        write_version_files(Path(temporary_directory))
