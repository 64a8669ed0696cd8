"""The leaderboard's pages in Chromium: small screens, charts and accessibility."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.claw_site.leaderboard.factories import (
    build_pattern_scorer,
    create_scored_run,
    register_all_categories_suite,
)

TRIAL_FIELDS = {
    "completion": 1,
    "robustness": 1,
    "input_tokens": 9,
    "output_tokens": 9,
    "cost": 1,
    "seconds": 9,
}
LONG_NAME = "some-vendor/a-very-long-model-name-397b-a17b-instruct"


@pytest.fixture
def runs(transactional_db):
    register_all_categories_suite()
    create_scored_run("unfinished", lambda task_key: [1, 0, None], TRIAL_FIELDS, provenance="uploaded")
    return [
        create_scored_run(
            LONG_NAME, build_pattern_scorer(""), TRIAL_FIELDS, organisation="One", judge=LONG_NAME
        ),
        create_scored_run("second", lambda task_key: [1, 1, 0], TRIAL_FIELDS, organisation="Two"),
        *(
            create_scored_run(f"model {number}", build_pattern_scorer("easy"), TRIAL_FIELDS)
            for number in range(12)
        ),
    ]


def test_a_phone_without_javascript_shows_rank_model_and_pass_rate(runs, browser, live_server):
    page = browser.new_context(java_script_enabled=False, viewport={"width": 390, "height": 844}).new_page()
    page.goto(f"{live_server.url}/boards/wide/")
    cells = page.locator(".board tbody tr").first.locator("> *")
    expect(cells).to_contain_text(["1", LONG_NAME, "100.0"])
    box = cells.nth(2).bounding_box()
    assert box["x"] + box["width"] <= 390 - 16
    assert box["y"] + box["height"] <= 844
    page.get_by_label("Organisation").select_option("Two")
    page.get_by_role("button", name="Filter").click()
    expect(page.get_by_role("rowheader")).to_have_text(["secondTwo"])


def test_plotly_is_fetched_only_when_a_chart_enters_the_viewport(runs, page):
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto("/boards/wide/", wait_until="networkidle")
    assert not [url for url in requested_urls if "plotly" in url or "figure.json" in url]
    page.locator(".chart").scroll_into_view_if_needed()
    expect(page.locator(".chart .point")).to_have_count(2 * len(runs), timeout=60_000)


def test_a_figure_downloads_and_its_cells_link_to_their_tasks(runs, page):
    page.goto("/analyses/?suite=wide&figure=tasks")
    with page.expect_download(timeout=60_000) as download:
        page.get_by_role("button", name="Figure as SVG").click(timeout=60_000)
    svg_text = download.value.path().read_text()
    assert "Tasks, easiest first" in svg_text
    assert "Wide v1, Overall, k = 3, error rate 0" in svg_text
    page.locator(".nsewdrag").click(position={"x": 5, "y": 10}, force=True)
    expect(page.locator(".crumbs")).to_contain_text("easy-1-en")


@pytest.mark.parametrize(("theme", "width"), [("light", 1280), ("dark", 390)])
def test_axe_finds_no_serious_violation_and_no_page_overflows_horizontally(runs, page, theme, width):
    page.emulate_media(color_scheme=theme)
    page.set_viewport_size({"width": width, "height": 900})
    run_a, run_b = runs[:2]
    paths = [
        "/boards/wide/?board=general",
        "/analyses/?suite=wide&figure=cost",
        "/method/",
        "/runs/",
        f"/compare/?a={run_a.pk}&b={run_b.pk}&board=easy",
        f"/models/?name={LONG_NAME}",
        run_b.get_absolute_url(),
        "/tasks/?category=easy",
        run_a.results.first().task.get_absolute_url(),
    ]
    for path in paths:
        page.goto(path)
        if "analyses" in path:
            page.locator(".main-svg").first.wait_for(timeout=60_000)
        violations = Axe().run(page).response["violations"]
        serious_violations = [
            (violation["id"], violation["nodes"][0]["html"])
            for violation in violations
            if violation["impact"] in ("serious", "critical")
        ]
        assert serious_violations == [], path
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
