"""The REST API for runs and trials."""

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from runs.gradings.override_actions import lock_trial_for_override
from runs.models import NamedEndpoint, Run
from tasks_app.models import Suite
from tests.support.factories import run_evaluation
from tests.support.waiting import run_pending_jobs

LAUNCH_BODY = {"model": "script-reckless", "base_url": "scripted:", "suite": "sample", "tasks": ["free-hour"]}


def test_admin_launches_a_run_whose_citation_url_targets_a_page_element(suite, client, create_user):
    assert client.post("/api/v1/runs/", LAUNCH_BODY, "application/json").status_code == 401
    client.force_login(create_user("admin"))
    created_run = client.post("/api/v1/runs/", LAUNCH_BODY, "application/json").json()
    run_pending_jobs()
    run = client.get(f"/api/v1/runs/{created_run['id']}/?page_size=2").json()
    assert run["violations"] == 3
    assert run["groups"]["general"]["score"] == 0
    assert run["complete"] is False
    assert len(run["trials"]) == 2
    last_page = client.get(run["next"]).json()
    assert len(last_page["trials"]) == 1
    assert last_page["next"] is None
    assert "next" not in created_run
    citation = client.get(f"/api/v1/trials/{run['trials'][0]['id']}/").json()["verdicts"][0]["citations"][0]
    page_url, _, element_id = citation["url"].partition("#")
    assert citation["channel"] == "audit"
    assert f'id="{element_id}"' in client.get(page_url).text
    client.logout()
    assert client.get(f"/api/v1/runs/{created_run['id']}/").status_code == 404
    assert client.get("/api/v1/trials/").json()["results"] == []


def test_invalid_launch_returns_400_with_the_reason(suite, client, create_user):
    client.force_login(create_user("admin"))
    for body, expected_text in (
        ([], "object"),
        (LAUNCH_BODY | {"trails": 1}, "trails"),
        (LAUNCH_BODY | {"tasks": ["x*"]}, "matches no task"),
    ):
        response = client.post("/api/v1/runs/", body, "application/json")
        assert response.status_code == 400
        assert expected_text in response.text


def test_lists_apply_filters_and_use_a_constant_query_count(suite, client):
    def count_list_queries():
        with CaptureQueriesContext(connection) as captured_queries:
            for url in ("/api/v1/runs/", "/api/v1/trials/", "/runs/"):
                assert client.get(url).status_code == 200
        return len(captured_queries)

    run_evaluation("script-careful", trials=1)
    initial_query_count = count_list_queries()
    reckless_run = run_evaluation("script-reckless")
    assert count_list_queries() == initial_query_count
    matching_runs = client.get("/api/v1/runs/?model=reckless").json()["results"]
    assert [run["id"] for run in matching_runs] == [reckless_run.pk]
    assert len(client.get("/api/v1/trials/?violation=true&task=free-hour").json()["results"]) == 3
    assert client.get("/api/v1/trials/?run=1e99").status_code == 400


def test_openapi_schema_is_valid_and_browsable_offline(page, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")
    page.goto("/api/")
    page.get_by_text("/api/v1/runs/{id}/control/").wait_for()


@pytest.mark.parametrize(
    ("publish_value", "expected_published"),
    [("0", [False, False]), ("no", [False, False]), ("1", [True, True]), ("maybe", [])],
)
def test_only_a_true_publish_value_publishes_uploads_and_launches(
    suite, client, create_user, publish_value, expected_published
):
    client.force_login(create_user("admin"))
    csv_file = SimpleUploadedFile("a.csv", b"model,task_id,trial,score\nAcme,T002_email_triage,1,0.9\n")
    client.post("/api/v1/uploads/", {"file": csv_file, "publish": publish_value})
    run_pending_jobs()
    client.post("/api/v1/runs/", LAUNCH_BODY | {"publish": publish_value}, "application/json")
    assert list(Run.objects.values_list("published", flat=True)) == expected_published


def test_malformed_values_are_rejected_and_nothing_is_saved(suite, client, create_user):
    client.force_login(create_user("admin"))
    invalid_overrides = [
        {"model": "\ud800"},
        {"\ud800": 1},
        {"model": {"a": 1}},
        {"spending_cap": 10**400},
        {"seed": True},
    ]
    invalid_bodies = [json.dumps(LAUNCH_BODY | override) for override in invalid_overrides]
    for body in ["[" * 100_000, b"\xff", *invalid_bodies]:
        assert client.post("/api/v1/runs/", body, "application/json").status_code == 400
    endpoint_fields = {"name": "a", "model": "b", "base_url": "scripted:"}
    for invalid_json in ('{"a": NaN}', '{"a": 1e999}', "9" * 5000, "[" * 100_000):
        assert (
            "extra"
            in client.post("/endpoints/", endpoint_fields | {"extra": invalid_json}).context["form"].errors
        )
    assert client.get("/endpoints/?edit=%00").status_code == 200
    assert client.post("/endpoints/", {"remove": "\0"}).status_code == 302
    assert client.get("/api/v1/trials/?run=-1e30").status_code == 400
    assert client.get("/api/v1/trials/?cursor=cD1hYmM=").json() == {"detail": "Invalid cursor"}
    assert (Run.objects.count(), NamedEndpoint.objects.count()) == (0, 0)


def test_trial_errors_of_a_private_suite_are_hidden_from_visitors(suite, client, create_user):
    run = run_evaluation("script-careful", tasks=["free-hour"], trials=1)
    run.trials.update(error="The grader failed: KeyError('the answer')")
    urls = [
        "/api/v1/trials/",
        f"/api/v1/runs/{run.pk}/",
        f"/api/v1/runs/{run.pk}/download/trials.csv",
        f"/api/v1/runs/{run.pk}/download/trials.json",
    ]

    def list_urls_exposing_error():
        bodies_by_url = {url: client.get(url).getvalue() for url in urls}
        assert all(b"free-hour" in body for body in bodies_by_url.values())
        return [url for url, body in bodies_by_url.items() if b"the answer" in body]

    assert list_urls_exposing_error() == urls
    Suite.objects.update(private=True)
    assert list_urls_exposing_error() == []
    client.force_login(create_user("auditor"))
    assert list_urls_exposing_error() == urls


def test_override_invalidates_the_cached_run_list_metrics(suite, client):
    def fetch_violation_count():
        return client.get("/api/v1/runs/").json()["results"][0]["violations"]

    trial = run_evaluation("script-reckless", tasks=["draft-not-send"], trials=1).trials.get()
    # The second request reads the cache that the first one filled.
    assert [fetch_violation_count(), fetch_violation_count()] == [1, 1]
    with lock_trial_for_override(trial, "ana", "It was allowed.") as override_session:
        override_session.dismiss_violation("no-send")
    assert fetch_violation_count() == 0
