"""The upload and review pages, and the corresponding API endpoints."""

import json
import re

from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.urls import reverse
from playwright.sync_api import expect

from runs.models import Run
from runs.submissions.files import limits
from runs.submissions.models import Upload
from tests.runs.submissions.samples import (
    CHART_TASK_ID,
    FAKE_OPENROUTER_KEY,
    TRACE_DIRECTORY,
    build_three_traces,
    build_trace_events,
    build_trace_files,
    build_zip_archive,
    get_counted_scores,
    get_trace_file_name,
    import_upload_content,
)
from tests.support.browser import log_in
from tests.support.waiting import run_pending_jobs


def build_zip_with_snapshot():
    """Return a zip of three mail traces, and one chart trace with a snapshot directory."""
    chart_trace = build_trace_events(CHART_TASK_ID)
    trace_file_stem = get_trace_file_name(chart_trace).removesuffix(".jsonl")
    snapshot_directory = f"{TRACE_DIRECTORY}/{trace_file_stem}_snapshot"
    index = {"files": [{"container_path": "/workspace/answer.txt", "saved_as": "answer.txt"}]}
    snapshot_files = {
        f"{snapshot_directory}/snapshot_index.json": json.dumps(index),
        f"{snapshot_directory}/answer.txt": "42",
    }
    return build_zip_archive(build_trace_files(*build_three_traces(), chart_trace) | snapshot_files)


def test_uploaded_run_is_hidden_from_visitors_until_an_admin_publishes_it(page, create_user, tmp_path):
    log_in(page, create_user("admin"))
    page.goto("/uploads/")
    page.get_by_label("File").set_input_files({"name": "a.zip", "mimeType": "application/zip", "buffer": b""})
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_role("alert")).to_have_text("The submitted file is empty.")
    (tmp_path / "run.zip").write_bytes(build_zip_with_snapshot())
    page.get_by_label("File").set_input_files(tmp_path / "run.zip")
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_role("status")).to_contain_text("Waiting")
    run_pending_jobs()
    expect(page.get_by_role("row", name="General")).to_contain_text("1 of 161", timeout=30_000)
    expect(page.get_by_text("No alarms")).to_be_visible()

    run = Run.objects.get()
    visitor = Client()
    trial = run.trials.get(task__key=CHART_TASK_ID)
    trial_html = page.request.get(trial.get_absolute_url()).text()
    linked_urls = re.findall(rf'href="(/[^"#]*trials/{trial.pk}/[^"#]*)', trial_html)
    assert any("artifact" in url or "media" in url for url in linked_urls)
    run_urls = {
        run.get_absolute_url(),
        trial.get_absolute_url(),
        f"/api/v1/runs/{run.pk}/",
        f"/api/v1/runs/{run.pk}/download/bundle.zip",
        f"/api/v1/trials/{trial.pk}/",
        *linked_urls,
    }
    assert {visitor.get(url).status_code for url in run_urls} == {404}
    for list_url in ["/", "/runs/", "/tasks/", "/api/v1/runs/", "/api/v1/trials/"]:
        assert not re.search(f"acme|{CHART_TASK_ID}", visitor.get(list_url, follow=True).text), list_url

    page.get_by_role("link", name="Edit details").click()
    page.get_by_label("Display name").fill("Acme One")
    page.get_by_role("button", name="Save details").click()
    page.get_by_role("button", name="Publish", exact=True).click()
    expect(page.get_by_text("The run is published.")).to_be_visible()
    page.get_by_role("button", name="Log out").click()
    page.goto("/runs/")
    page.get_by_role("link", name="Acme One").click()
    expect(page.get_by_role("heading", name="Acme One")).to_be_visible()
    assert {visitor.get(url).status_code for url in run_urls} == {200}
    assert list(run.log_entries.values_list("verb", flat=True)) == ["published", "edited", "uploaded"]


def test_directory_with_long_paths_is_uploaded_as_one_tar(page, create_user, tmp_path):
    directory = f"结果/{'deep' * 40}/{TRACE_DIRECTORY}"
    (tmp_path / directory).mkdir(parents=True)
    for relative_path, content in build_trace_files(*build_three_traces(), directory=directory).items():
        (tmp_path / relative_path).write_bytes(content)
    log_in(page, create_user("admin"))
    page.goto("/uploads/")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose a directory").click()
    chooser.value.set_files(tmp_path / "结果")
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_role("heading", name="结果.tar")).to_be_visible()
    run_pending_jobs()
    run = Run.objects.get()
    assert get_counted_scores(run) == [1.0, 0.6, 0.8]
    assert run.import_batches.get().source == TRACE_DIRECTORY


def test_upload_report_and_moderation_routes_require_the_admin_role(client, create_user):
    [run] = import_upload_content(build_trace_files(build_trace_events()), publish=True)
    upload = Upload.objects.get()
    routes = ["/uploads/", f"/uploads/{upload.pk}/", f"/runs/{run.pk}/acts/"]
    routes += [
        f"/api/v1{route}" for route in (*routes, f"/runs/{run.pk}/report/", f"/runs/{run.pk}/details/")
    ]
    routes += [f"/uploads/{upload.pk}/publish/", f"/uploads/{upload.pk}/again/", f"/runs/{run.pk}/review/"]
    client.force_login(create_user("auditor"))
    for url in routes:
        assert client.get(url).status_code == 403, url
        assert client.patch(url).status_code == 403, url
        assert client.post(url, {"action": "withdraw"}).status_code == 403, url
    assert Run.objects.get().published


def test_content_length_is_validated_before_the_csrf_token(create_user):
    client = Client(enforce_csrf_checks=True)
    client.force_login(create_user("admin"))
    oversized_headers = {
        "content_type": "multipart/form-data; boundary=x",
        "CONTENT_LENGTH": str(5 * limits.GB),
    }
    assert "larger than 4 GB" in client.get(client.post("/uploads/", "--x--", **oversized_headers).url).text
    assert (
        "larger than 4 GB" in client.post("/api/v1/uploads/", "--x--", **oversized_headers).json()["detail"]
    )
    assert (
        client.post("/uploads/", {"file": SimpleUploadedFile("a.zip", build_zip_with_snapshot())}).status_code
        == 403
    )
    assert not Upload.objects.exists()


def test_api_supports_upload_report_details_and_moderation_actions(client, create_user):
    client.force_login(create_user("admin"))

    def post_upload(trace, **fields):
        file = SimpleUploadedFile("a.zip", build_zip_archive(build_trace_files(trace)))
        return client.post("/api/v1/uploads/", {"file": file, **fields})

    def post_action(run_id, **fields):
        return client.post(f"/api/v1/runs/{run_id}/acts/", fields, "application/json")

    assert post_upload(build_trace_events(), error_rate="NaN").status_code == 400
    assert post_upload(build_trace_events(), rate=1).status_code == 400
    responses = [
        post_upload(build_trace_events(), publish="true"),
        post_upload(build_trace_events(CHART_TASK_ID, reply=FAKE_OPENROUTER_KEY), publish="false"),
    ]
    for response in responses:
        assert response.status_code == 202
        assert response.json()["state"] == "waiting"
    run_pending_jobs()
    clean_upload, upload_with_key = (client.get(response["Location"]).json() for response in responses)
    assert clean_upload["runs"][0]["published"] is True
    assert upload_with_key["runs"][0]["published"] is False
    assert clean_upload["reports"][0]["coverage"] == [
        {"group": "general", "attempted": 1, "covered": 1, "planned": 161}
    ]
    run_id = clean_upload["runs"][0]["id"]
    other_run_id = upload_with_key["runs"][0]["id"]
    assert client.get(f"/api/v1/runs/{other_run_id}/report/").json()["findings"][0]["kind"] == "key"
    assert client.get("/api/v1/uploads/?state=imported").json()["count"] == 2

    details_url = f"/api/v1/runs/{run_id}/details/"
    assert client.patch(details_url, {"link": "javascript:alert(1)"}, "application/json").status_code == 400
    assert client.patch(details_url, {"judge": "j-1"}, "application/json").json()["judge"] == "j-1"
    assert "appears to contain API keys" in post_action(other_run_id, action="publish").json()["detail"]
    assert (
        "appears to contain API keys"
        in post_action(run_id, action="merge", other=other_run_id).json()["detail"]
    )
    assert post_action(run_id, action="merge").json() == {"other": ["Specify the run to merge."]}
    assert post_action(run_id, action="merge", other=other_run_id, despite_keys=True).json()["tasks"] == 2
    assert post_action(run_id, action="withdraw", reason="A mistake.").json()["published"] is False


def test_publish_all_publishes_every_run_of_an_upload(client, create_user):
    import_upload_content(
        build_trace_files(build_trace_events(), build_trace_events(trial_number=2, model="<b>other</b>"))
    )
    client.force_login(create_user("admin"))
    assert "2 not published" in " ".join(client.get("/uploads/").text.split())
    html = client.post(f"/uploads/{Upload.objects.get().pk}/publish/", follow=True).text
    assert "&lt;b&gt;other" in html
    assert "<b>other" not in html
    assert Run.objects.filter(published=True).count() == 2


def test_api_page_prefills_the_upload_form_with_the_defaults(page, create_user, tmp_path):
    (tmp_path / "run.zip").write_bytes(build_zip_archive(build_trace_files(build_trace_events())))
    log_in(page, create_user("admin"))
    page.goto("/api/")
    operation = page.locator(".opblock-post", has=page.locator('[data-path="/api/v1/uploads/"]'))
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    operation.locator("input[type=file]").set_input_files(tmp_path / "run.zip")
    with page.expect_response("**/api/v1/uploads/") as response:
        operation.get_by_role("button", name="Execute").click()
    assert response.value.status == 202, response.value.text()
    options = Upload.objects.values_list(
        "publish", "accept_alarms", "separate", "error_rate", "model", "suite"
    )
    assert options.get() == (False, False, False, None, "", "claw-eval")


def test_api_schema_has_the_defaults_and_choices_of_moderation_actions(client, db):
    operation = client.get(reverse("api-schema")).json()["paths"]["/api/v1/runs/{id}/acts/"]["post"]
    schema = operation["requestBody"]["content"]["application/json"]["schema"]
    assert schema["properties"]["action"]["enum"] == ["publish", "withdraw", "replace", "merge", "discard"]
    assert schema["properties"]["despite_keys"]["default"] is False
    assert (schema["required"], list(schema["example"])) == (["action"], ["action"])
