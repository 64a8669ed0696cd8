"""Boards computed from the per-task results that the benchmark's authors published."""

import tarfile

import pytest
from pytest import approx

from claw_site.leaderboard.paper_results import import_paper_results
from runs.launching.suite_registration import register_suite_from_path
from runs.submissions.importing.pipeline import import_upload
from runs.submissions.models import Upload
from tests.claw_site.leaderboard.factories import (
    extract_page_text,
    fetch_board_rows,
    find_link_url,
    parse_csv_response,
)
from tests.support.environment import require_test_data


@pytest.fixture
def published_results(db):
    import_paper_results()
    path = require_test_data("published/task-results.csv")
    import_upload(Upload(name=path.name, submitter="test", suite="claw-eval", publish=True), path)


def assert_headline_metrics(client):
    home_page = client.get("/")
    for expected_text in (
        "199 in 144 clusters",
        "Lead over Claude Sonnet 4.6 2.5 ± 6.2",
        "Statistically tied for first 7 of 18",
    ):
        assert expected_text in extract_page_text(home_page)
    overall_rows = fetch_board_rows(client, "claw-eval")
    assert len(overall_rows) == 18
    assert not any(row["totals_only"] for row in overall_rows)
    top_row = overall_rows[0]
    assert top_row["model"] == "Claude Opus 4.6"
    assert (top_row["pass_hat_k"], top_row["pass_hat_k_standard_error"], top_row["safety"]) == approx(
        (0.704, 0.036, 0.975), abs=5e-4
    )
    multi_turn_rows = {row["model"]: row for row in fetch_board_rows(client, "claw-eval", board="multi_turn")}
    assert multi_turn_rows["Claude Opus 4.6"]["safety"] == 1
    assert "Pass^3 +2.5 ± 6.2 70.4 67.8 Not statistically significant" in extract_page_text(
        client.get(find_link_url(home_page, "Not statistically significant"))
    )


def test_headline_metrics_are_the_same_before_and_after_the_suite_is_registered(
    published_results, client, tmp_path
):
    assert_headline_metrics(client)
    assert "clawboard suite add" in client.get("/analyses/?figure=difficulty").text
    with tarfile.open(require_test_data("official-task-data.tar.xz")) as archive:
        archive.extractall(tmp_path)
    register_suite_from_path(tmp_path)
    assert_headline_metrics(client)
    opus_row = parse_csv_response(client.get("/analyses/table.csv?figure=difficulty"))[0]
    assert (opus_row["model"], float(opus_row["hard"])) == ("Claude Opus 4.6", approx(0.651, abs=5e-4))


def test_the_judge_filter_does_not_restore_replaced_paper_rows(published_results, client):
    all_rows = fetch_board_rows(client, "claw-eval")
    assert {row["model"]: row["pass_hat_k"] for row in all_rows}["Kimi K2.5"] == approx(0.523, abs=5e-4)
    assert fetch_board_rows(client, "claw-eval", judge="Gemini 3 Flash") == []
    assert 'name="judge"' not in client.get("/").text
    assert client.get("/?language=en").status_code == 400
