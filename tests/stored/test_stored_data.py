"""The data directory and bundle of each released version open without loss."""

import json
import tarfile
from pathlib import Path

import httpx2
import pytest

from tests.claw_site.operations import process_helpers

VERSION_DIRECTORIES = sorted(path.parent for path in Path(__file__).parent.glob("*/home.tar.xz"))
RUN_FIELDS = (
    "model",
    "tasks",
    "trials_graded",
    "violations",
    "score",
    "pass_at_k",
    "pass_hat_k",
    "error_rate",
)
for_each_version = pytest.mark.parametrize(
    "version_directory", VERSION_DIRECTORIES, ids=lambda path: path.name
)


def extract_data_directory(version_directory, output_directory):
    """Extract a version's data directory, and return the expected values that were stored with it."""
    with tarfile.open(version_directory / "home.tar.xz") as archive:
        archive.extractall(output_directory, filter="data")
    return json.loads((output_directory / "expected.json").read_text())


def drop_added_fields(actual, expected):
    """Return `actual` without the fields that `expected`, from an earlier version, does not have."""
    if isinstance(expected, dict):
        return {name: drop_added_fields(actual[name], value) for name, value in expected.items()}
    if isinstance(expected, list):
        return [drop_added_fields(*pair) for pair in zip(actual, expected, strict=True)]
    return actual


def get_citation_urls(document):
    return {citation["url"] for verdict in document.get("verdicts", []) for citation in verdict["citations"]}


def test_the_current_version_has_stored_data(settings):
    versions = [path.name for path in VERSION_DIRECTORIES]
    assert settings.VERSION in versions, "run `python -m tests.stored.write`"


@for_each_version
def test_a_released_data_directory_migrates_without_data_loss(cli, version_directory):
    expected = extract_data_directory(version_directory, cli.data_directory)
    assert "rebuilt" not in cli("verify").stdout
    for table, row_count in expected["rows"].items():
        assert process_helpers.execute_sql(cli, f"SELECT COUNT(*) FROM {table}")[0][0] >= row_count, table
    server = process_helpers.start_site_process(cli)
    try:
        with httpx2.Client(base_url=server.url, timeout=60) as client:
            for path, document in expected["documents"].items():
                assert drop_added_fields(client.get(path).json(), document) == document
                assert client.get(document["url"]).status_code == 200
                for url in get_citation_urls(document):
                    assert f'id="{url.partition("#")[2]}"' in client.get(url).text
            headers = {"Authorization": f"Bearer {expected['token']}"}
            assert client.get("/api/v1/uploads/", headers=headers).json()["count"] == 1
    finally:
        server.terminate()
        server.wait()


@for_each_version
def test_a_released_bundle_imports_with_equal_metrics(cli, version_directory, tmp_path):
    expected = extract_data_directory(version_directory, tmp_path / "extracted")
    expected_run = expected["documents"][expected["bundled"]]
    [run] = cli.run_json("submit", version_directory / "bundle.zip")
    assert [run[name] for name in RUN_FIELDS] == [expected_run[name] for name in RUN_FIELDS]
    expected_scores = [(trial["task"], trial["score"]) for trial in expected_run["trials"]]
    assert [(trial["task"], trial["score"]) for trial in run["trials"]] == expected_scores
