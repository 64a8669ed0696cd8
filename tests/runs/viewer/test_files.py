"""Access control and response headers of the viewer's routes and media files."""

import msgspec
import pytest

from grading.rubric import Rubric
from grading.verdicts import JudgeTranscript
from runs.models import Run
from runs.viewer.urls import ROUTES
from tasks_app import blobs
from tasks_app.models import RubricVersion, Suite, Task
from tests.runs.viewer.factories import (
    build_message_evidence,
    build_snapshot_evidence,
    build_verdict,
    create_graded_trial,
    store_file,
    store_image,
)
from tests.runs.viewer.html_helpers import extract_element, fetch_html


def build_media_url(trial, media):
    return f"{trial.get_absolute_url()}media/{media.digest}/"


@pytest.mark.parametrize("visibility", ["unpublished", "private"])
def test_all_routes_return_404_for_unreadable_trial(suite, client, create_user, visibility):
    image = store_image("red")
    transcript = JudgeTranscript(
        "j", [{"role": "user", "content": [{"type": "media", **msgspec.to_builtins(image)}]}], [""]
    )
    trial = create_graded_trial(build_snapshot_evidence(a_png=image), build_verdict(exchange=transcript))
    route_arguments = {
        "int:pk": trial.pk,
        "int:verdict_pk": trial.current_verdicts[0].pk,
        "slug:digest": image.digest,
        "slug:anchor_id": "step-1",
    }
    urls = [f"/{route.pattern}" for route in ROUTES["visitor"]]
    for name, value in route_arguments.items():
        urls = [url.replace(f"<{name}>", str(value)) for url in urls]

    def fetch_status_codes():
        return {client.get(url).status_code for url in urls}

    assert fetch_status_codes() == {200}
    Run.objects.update(published=visibility != "unpublished")
    Suite.objects.update(private=visibility == "private")
    assert fetch_status_codes() == {404}
    assert (b"private suite" in client.get(urls[0]).content) == (visibility == "private")
    client.force_login(create_user("auditor"))
    assert fetch_status_codes() == {200 if visibility == "private" else 404}
    client.force_login(create_user("admin"))
    assert fetch_status_codes() == {200}


def test_file_is_served_only_through_trial_that_contains_it(suite, client):
    image = store_image("green")
    owning_trial = create_graded_trial(build_snapshot_evidence(a_png=image))
    other_trial = create_graded_trial(build_message_evidence("Hi"))
    assert client.get(build_media_url(owning_trial, image)).status_code == 200
    assert client.get(build_media_url(other_trial, image)).status_code == 404
    assert (
        client.get(f"{other_trial.get_absolute_url()}media/{owning_trial.evidence_digest}/").status_code
        == 404
    )
    verdict_pk = owning_trial.current_verdicts[0].pk
    assert client.get(f"{other_trial.get_absolute_url()}verdicts/{verdict_pk}/").status_code == 404


def test_image_is_shown_with_its_reference_and_other_rubric_files_are_not_served(suite, client):
    files = {
        "map.png": store_image("blue"),
        "gold/chart.png": store_image("navy"),
        "grader.py": store_file("x = 1", "text/plain"),
    }
    digest = blobs.put(msgspec.json.encode(Rubric(files=files)))
    version = RubricVersion.objects.create(task=Task.objects.get(key="draft-not-send"), digest=digest)
    trial = create_graded_trial(
        build_snapshot_evidence(chart_png=store_image("teal")), rubric_version=version
    )
    card = extract_element(fetch_html(client, trial.get_absolute_url()), "artifact-1")
    assert [build_media_url(trial, media) in card for media in files.values()] == [False, True, False]
    assert [client.get(build_media_url(trial, media)).status_code for media in files.values()] == [
        200,
        200,
        404,
    ]


def test_range_requests_address_uncompressed_bytes_when_client_accepts_gzip(suite, client):
    content = b"0123456789" * 100
    video = store_file(content, "video/mp4")
    url = build_media_url(create_graded_trial(build_snapshot_evidence(a_mp4=video)), video)
    for range_header, status, content_range, body in [
        ("bytes=0-", 206, "bytes 0-999/1000", content),
        ("bytes=5-504", 206, "bytes 5-504/1000", content[5:505]),
        ("bytes=990-5000", 206, "bytes 990-999/1000", content[990:]),
        ("bytes=-3", 206, "bytes 997-999/1000", b"789"),
        ("bytes=1000-", 416, "bytes */1000", b""),
        ("bytes=-0", 416, "bytes */1000", b""),
        ("bytes=9-3", 200, None, content),
        ("bytes=-", 200, None, content),
        ("bytes=0-1,5-6", 200, None, content),
    ]:
        response = client.get(url, headers={"Range": range_header, "Accept-Encoding": "gzip"})
        assert (response.status_code, response.get("Content-Range"), response.content) == (
            status,
            content_range,
            body,
        )


@pytest.mark.parametrize(
    ("mime", "expected_content_type", "expected_disposition"),
    [
        ("text/javascript", "text/plain; charset=utf-8", "inline"),
        ("application/xhtml+xml", "text/plain; charset=utf-8", "inline"),
        ("TEXT/HTML; charset=utf-7", "text/html; charset=utf-8", "inline"),
        ("image/png\r\nSet-Cookie: a=b", "application/octet-stream", "attachment"),
        ("application/x-msdownload", "application/octet-stream", "attachment"),
    ],
)
def test_stored_mime_type_cannot_bypass_safe_response_headers(
    suite, client, mime, expected_content_type, expected_disposition
):
    media = store_file("alert(1)", mime)
    trial = create_graded_trial(build_snapshot_evidence(**{'报告\n"_js': media}))
    response = client.get(build_media_url(trial, media))
    assert response["Content-Type"] == expected_content_type
    assert response["Content-Disposition"].startswith(f"{expected_disposition}; filename*=utf-8''%E6%8A%A5")
    assert response["Content-Security-Policy"].startswith("sandbox; default-src 'none'")
    assert response["X-Content-Type-Options"] == "nosniff"
