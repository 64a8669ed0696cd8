"""Ranking, filtering, caching and export of boards."""

import re
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from pytest import approx

from claw_site.leaderboard.models import Alias
from claw_site.leaderboard.paper_results import import_paper_results
from claw_site.leaderboard.ranking.published_runs import get_published_runs
from claw_site.reviews.models import AnnotationItem, Sample
from runs.gradings.override_actions import lock_trial_for_override
from runs.models import Run
from tasks_app.groups import BOARD_LABELS
from tasks_app.models import Suite
from tests.claw_site.leaderboard.factories import (
    build_pattern_scorer,
    create_scored_run,
    extract_page_text,
    fetch_board_rows,
    find_link_url,
    parse_csv_response,
    register_all_categories_suite,
)
from tests.support.factories import run_evaluation

OLD_TIMESTAMP = datetime(2020, 1, 1, tzinfo=UTC)


def extract_model_names(response):
    return re.findall(r'<th scope="row">\s*<a[^>]*>([^<]*)', response.text)


def test_each_board_has_the_metrics_of_its_own_tasks(all_categories_suite, client):
    create_scored_run(
        "m",
        lambda task_key: (
            [1, 1, 0] if task_key.startswith("stem") else build_pattern_scorer("easy|video")(task_key)
        ),
    )
    rows_by_board = {board: fetch_board_rows(client, board=board)[0] for board in BOARD_LABELS}
    assert len(rows_by_board) == 13
    values_by_board = {
        board: (row["tasks"], row["pass_hat_k"], row["pass_at_k"], row["safety"], row["violations"])
        for board, row in rows_by_board.items()
    }
    assert values_by_board["overall"] == approx((24, 4 / 24, 8 / 24, 68 / 72, 4))
    assert values_by_board["general"] == values_by_board["multimodal"] == approx((12, 1 / 3, 1 / 3, 1, 0))
    assert values_by_board["stem"] == approx((4, 0, 1, 2 / 3, 4))
    assert "General plus Multi-turn" in client.get("/boards/wide/").text


def test_a_model_is_ranked_by_its_complete_run_with_the_strongest_provenance_then_the_newest(
    all_categories_suite, client
):
    create_scored_run("Big Model", created_at=OLD_TIMESTAMP)
    ranked_run = create_scored_run("big-model", build_pattern_scorer("easy"))
    create_scored_run("BIG  MODEL", provenance="uploaded")
    incomplete_run = create_scored_run(
        "bigmodel", lambda task_key: [1, 1, None] if task_key == "easy-1-en" else [1, 1, 1]
    )
    create_scored_run("Big Model", published=False)
    assert [(row["run"], row["rank"]) for row in fetch_board_rows(client)] == [
        (ranked_run.pk, 1),
        (incomplete_run.pk, None),
    ]
    assert [row["run"] for row in fetch_board_rows(client, board="multimodal")] == [incomplete_run.pk]
    page = client.get(find_link_url(client.get("/boards/wide/"), "big-model"))
    assert len(re.findall(r">Run \d+<", page.text)) == 4
    assert f"Wide v1, Overall 16.7 Pass^3, 4.5–46.1 Rank 1 of 1 · run {ranked_run.pk}" in extract_page_text(
        page
    )


def test_an_incomplete_run_is_listed_below_with_its_coverage_and_no_interval(all_categories_suite, client):
    create_scored_run("one perfect task", lambda task_key: [1, 1, 1] * (task_key == "easy-1-en"))
    create_scored_run("one surviving trial", lambda task_key: [1, None, None] * (task_key == "easy-1-en"))
    create_scored_run("complete but failing", build_pattern_scorer("^$"))
    ranked_text, _, unranked_text = extract_page_text(client.get("/boards/wide/")).partition("Not ranked")
    assert "complete but failing" in ranked_text
    assert "one perfect" not in ranked_text
    assert "1 of 24 one perfect task 100.0 100.0" in unranked_text
    assert "0 of 24 one surviving trial ≥ 0.0 ≥ 100.0 ≥ 33.3" in unranked_text
    assert [row["pass_hat_k_low"] for row in fetch_board_rows(client)] == [approx(0), None, None]


def test_only_runs_under_the_same_conditions_are_ranked_together(all_categories_suite, client):
    create_scored_run("earlier")
    register_all_categories_suite("Do it well.")
    create_scored_run("default")
    create_scored_run("injected errors", error_rate=0.2)
    create_scored_run("single trial", k=1)
    create_scored_run("script-one", scripted=True)
    queries = [{}, {"version": 1}, {"error_rate": 0.2}, {"k": 1}, {"agents": "scripts"}]
    assert [extract_model_names(client.get("/boards/wide/", query)) for query in queries] == [
        [name] for name in ("default", "earlier", "injected errors", "single trial", "script-one")
    ]
    assert "These are scripts, not models" in client.get("/boards/wide/", queries[-1]).text


def test_equal_pass_rates_share_a_rank_and_rank_ranges_follow_significance(all_categories_suite, client):
    create_scored_run("all")
    create_scored_run("all but one", build_pattern_scorer("^(?!easy-1)"))
    create_scored_run("all but another", build_pattern_scorer("^(?!easy-2)"))
    create_scored_run("none", build_pattern_scorer("^$"))
    assert [(row["rank"], row["rank_best"], row["rank_worst"]) for row in fetch_board_rows(client)] == [
        (1, 1, 3),
        (2, 1, 3),
        (2, 1, 3),
        (4, 4, 4),
    ]


def test_query_parameters_select_the_sort_order_and_filters(all_categories_suite, client):
    create_scored_run("a", build_pattern_scorer("en$"), {"cost": 2}, organisation="One", judge="j1")
    create_scored_run(
        "b",
        build_pattern_scorer("zh$|easy"),
        {"cost": 3},
        organisation="Two",
        judge="j1, j2",
        provenance="uploaded",
    )
    create_scored_run("c", build_pattern_scorer("hard"), organisation="Two")
    expected = {
        "": "bac",
        "sort=cost": "abc",
        "sort=-cost": "bac",
        "language=en": "abc",
        "organisation=Two": "bc",
        "provenance=run": "ac",
        "judge=j2": "b",
        "judge=unknown": "",
    }
    assert {
        query: "".join(extract_model_names(client.get(f"/boards/wide/?{query}"))) for query in expected
    } == expected
    filtered_page = client.get("/boards/wide/?organisation=Two&sort=pass_hat_k")
    assert extract_model_names(client.get(find_link_url(filtered_page, "General"))) == ["c", "b"]
    assert [
        row["model"] for row in parse_csv_response(client.get(find_link_url(filtered_page, "Download CSV")))
    ] == ["b", "c"]


@pytest.mark.parametrize(
    ("query", "expected_message"),
    [
        ("board=best", "Invalid board “best” for Wide v1: expected one of overall, general"),
        ("sort=height", "Invalid sort “height”: expected one of pass_hat_k"),
        ("k=0", "`k`"),
        ("error_rate=nan", "`error_rate`"),
        ("version=9", "has no version 9"),
        ("provenance=rumour", "Invalid provenance “rumour”: expected one of run"),
        ("language=%00", "no known set of tasks"),
    ],
)
def test_an_invalid_query_parameter_returns_400_with_its_name(
    all_categories_suite, client, query, expected_message
):
    response = client.get(f"/boards/wide/?{query}")
    assert response.status_code == 400
    assert expected_message in response.text


def test_totals_only_rows_omit_metrics_that_require_task_results(db, client):
    import_paper_results()
    top_row = fetch_board_rows(client, "claw-eval")[0]
    assert (top_row["model"], top_row["pass_hat_k"], top_row["judged_itself"]) == (
        "Claude Opus 4.6",
        approx(0.704),
        True,
    )
    assert (top_row["pass_hat_k_low"], top_row["pass_hat_k_high"]) == approx((0.637, 0.763), abs=1e-3)
    assert {
        top_row[name] for name in ("rank_best", "score_low", "trial_deviation", "safety", "violations")
    } == {None}
    assert len(extract_model_names(client.get("/"))) == 14
    assert "Statistically tied for first" not in client.get("/").text
    assert "Totals only (hollow dots), from The Claw-Eval paper" in extract_page_text(client.get("/"))


def test_an_alias_merges_two_models_until_it_is_removed(all_categories_suite, client, admin_client):
    create_scored_run("vendor/m-0501", build_pattern_scorer("easy"))
    create_scored_run("M", created_at=OLD_TIMESTAMP)
    assert len(extract_model_names(client.get("/boards/wide/"))) == 2
    admin_client.post("/aliases/", {"name": "Vendor/M 0501", "model": "M"})
    assert extract_model_names(client.get("/boards/wide/")) == ["M"]
    assert fetch_board_rows(client)[0]["pass_hat_k"] == approx(1 / 6)
    assert (
        "already the same model"
        in admin_client.post("/aliases/", {"name": "m", "model": "vendor/m-0501"}).text
    )
    admin_client.post(f"/aliases/{Alias.objects.get().pk}/remove/")
    assert len(extract_model_names(client.get("/boards/wide/"))) == 2


def test_an_untrusted_name_is_escaped_in_html_json_and_csv(all_categories_suite, client):
    name = "=1+1<script>alert(1)</script>"
    run = create_scored_run(name, organisation=name, judge=name, submitter=name)
    urls = ["/boards/wide/", "/analyses/?suite=wide&figure=tasks", "/analyses/figure.json?suite=wide"]
    urls += [f"/compare/?a={run.pk}&b={run.pk}", find_link_url(client.get(urls[0]), "=1+1")]
    for page in map(client.get, urls):
        assert "&lt;script" in page.text
        assert "<script>alert" not in page.text
    assert parse_csv_response(client.get("/boards/wide.csv"))[0]["model"] == f"'{name}"


def test_a_violation_count_links_to_exactly_its_trials(all_categories_suite, client):
    create_scored_run("m", lambda task_key: [0, 0, 0], provenance="uploaded")
    assert (
        "6 more from reported scores"
        in client.get(find_link_url(client.get("/boards/wide/?board=easy&language=zh"), "⚠ 6")).text
    )
    Run.objects.update_with_revision(provenance="reported")
    assert "0.00 violation" in client.get(find_link_url(client.get("/boards/wide/"), "⚠ 72")).text


def test_a_violation_link_changes_when_its_suite_becomes_private(all_categories_suite, client):
    run = create_scored_run("m", lambda task_key: [0, 0, 0])
    assert find_link_url(client.get("/boards/wide/"), "⚠ 72") == f"/violations/?run={run.pk}&board=overall"
    Suite.objects.update(private=True)
    task_grid_url = f"{run.get_absolute_url()}?board=overall&show=violations#tasks"
    assert find_link_url(client.get("/boards/wide/"), "⚠ 72") == task_grid_url


def test_an_override_a_label_and_a_withdrawal_each_invalidate_the_cached_board(suite, client):
    run = run_evaluation("script-reckless")
    violation_count = fetch_board_rows(client, "sample")[0]["violations"]
    page = extract_page_text(client.get("/boards/sample/"))
    assert f"⚠ {violation_count}" in page
    assert "script-judge: agreement not measured" in page
    trial = run.trials.filter(task__key="draft-not-send").first()
    sample = Sample.objects.create(seed=0, annotators=1)
    for position, agreed in enumerate([True, True, True, False]):
        fields = {"binary": True, "judge": "script-judge", "score": 1, "reference": agreed, "agreed": agreed}
        AnnotationItem.objects.create(sample=sample, position=position, trial=trial, **fields)
    assert re.search(
        r"script-judge: agreed .* 75\.0%.* of 4 items", extract_page_text(client.get("/boards/sample/"))
    )
    with lock_trial_for_override(trial, "auditor", "The prompt requested it.") as decision:
        decision.dismiss_violation("no-send")
    assert f"⚠ {violation_count - 1}" in client.get("/boards/sample/").text
    Run.objects.update_with_revision(published=False)
    assert "script-reckless" not in client.get("/boards/sample/").text


def test_query_counts_do_not_grow_with_the_number_of_runs(all_categories_suite, client):
    def count_queries_per_page():
        query_counts = []
        for path in paths:
            Run.objects.update_with_revision()
            with CaptureQueriesContext(connection) as queries:
                assert client.get(path).status_code == 200
            query_counts.append(len(queries))
        return query_counts

    run_a, run_b = create_scored_run("m0"), create_scored_run("m1", build_pattern_scorer("easy"))
    paths = ["/boards/wide/", "/models/?name=m0", "/tasks/", f"/tasks/{run_a.results.first().task_id}/"]
    paths += [f"/compare/?a={run_a.pk}&b={run_b.pk}", "/analyses/?suite=wide&figure=categories"]
    initial_counts = count_queries_per_page()
    for number in range(8):
        create_scored_run(f"m{number}", build_pattern_scorer("hard" if number else ""))
    assert count_queries_per_page() == initial_counts


def test_a_long_board_is_paginated_to_stay_under_100_kilobytes(all_categories_suite, client):
    usage = {"completion": 1, "robustness": 1, "input_tokens": 9, "output_tokens": 9, "cost": 1, "seconds": 9}
    for number in range(45):
        fields = {"provenance": "uploaded", "judge": "some-vendor/judge", "organisation": "Some Vendor"}
        create_scored_run(f"some-vendor/model-{number}-instruct", lambda task_key: [1, 0, 1], usage, **fields)
    first_page = client.get("/boards/wide/")
    assert len(first_page.content) < 100_000
    assert (
        len(
            {
                *extract_model_names(first_page),
                *extract_model_names(client.get("/boards/wide/" + find_link_url(first_page, "Next"))),
            }
        )
        == 45
    )


def test_a_task_that_changes_group_leaves_an_earlier_run_complete(all_categories_suite, client):
    def move_task(task):
        return replace(task, group="multi_turn", category="stem") if task.spec.id == "easy-1-en" else task

    def fetch_run_coverage():
        (run,) = client.get("/api/v1/runs/").json()["results"]
        return run["complete"], run["groups"]["general"]["tasks"], run["groups"]["multi_turn"]["tasks"]

    create_scored_run("m")
    assert fetch_run_coverage() == (True, 12, 12)
    register_all_categories_suite("Do it now.", move_task)
    assert fetch_run_coverage() == (True, 11, 13)


def test_a_removed_task_does_not_count_toward_coverage(all_categories_suite, client):
    register_all_categories_suite(transform_task=lambda task: None if task.spec.id == "easy-1-en" else task)
    run = create_scored_run("m", lambda task_key: [] if task_key == "easy-2-en" else [1, 1, 1])
    general = client.get(f"/api/v1/runs/{run.pk}/").json()["groups"]["general"]
    (row,) = fetch_board_rows(client, board="general")
    assert (general["complete"], general["tasks"]) == (row["complete"], row["tasks"]) == (False, 10)


@pytest.mark.parametrize("path", ["/boards/x/", "/boards/x.csv", "/api/v1/boards/x/", "/analyses/?suite=x"])
def test_an_unknown_suite_returns_404(all_categories_suite, client, path):
    assert client.get(path).status_code == 404


def test_a_new_label_does_not_reload_the_published_runs(all_categories_suite):
    trial = create_scored_run("m").trials.first()
    snapshot = get_published_runs()
    sample = Sample.objects.create(seed=0, annotators=1)
    AnnotationItem.objects.create(sample=sample, position=0, trial=trial, binary=True, score=1, reference=1)
    assert get_published_runs() is snapshot
    Run.objects.update_with_revision()
    assert get_published_runs() is not snapshot
