"""The trial page in a browser: navigation, live updates, untrusted content and accessibility."""

import base64
import json
import re
import socket
import subprocess

import msgspec
import pytest
from axe_playwright_python.sync_playwright import Axe
from msgspec.structs import replace
from playwright.sync_api import expect

from grading.evidence.citations import Citation
from grading.evidence.schema import Evidence, Step
from runs.models import LiveStep, Run, Trial
from runs.models.trial import build_citation_url
from runs.results.evidence_storage import store_evidence
from runs.run_config import RunConfig
from tests.runs.viewer.factories import (
    build_large_evidence,
    build_message_evidence,
    build_snapshot_evidence,
    build_verdict,
    create_graded_trial,
    create_grading,
    create_trial,
    store_file,
    store_image,
)
from tests.runs.viewer.html_helpers import MAX_EXPECTED_PAGE_BYTES
from tests.support.browser import log_in
from tests.support.environment import require_program
from tests.support.factories import run_evaluation
from tests.support.fake_model import build_assistant_message, build_tool_call_message


@pytest.fixture
def external_url():
    """Yield the URL of a loopback listener that represents another site. Any connection fails the test."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_citation_link_shows_item_and_verdict_without_javascript(suite, live_server, browser):
    citation = Citation("trace", 1500, "Page 1500.")
    trial = create_graded_trial(build_large_evidence(2000), build_verdict(citation))
    page = browser.new_context(base_url=live_server.url, java_script_enabled=False).new_page()
    page.goto(trial.get_absolute_url())
    page.get_by_role("link", name="step 1500 read_page").click()
    for selector in (":target mark", ".formula", ".verdict.active"):
        expect(page.locator(selector)).to_be_in_viewport()
    expect(page.locator(":target")).to_have_css("outline-style", "solid")
    page.get_by_role("link", name="later steps").click()
    expect(page.locator(":target")).to_have_id("step-1520")


def test_keyboard_shortcuts_navigate_citations_steps_and_sibling_trials(suite, page):
    run = run_evaluation("script-reckless", tasks=["draft-not-send"], trials=2)
    first_trial, second_trial = run.trials.order_by("slot")
    page.goto(first_trial.get_absolute_url())
    target = page.locator(".target")
    for key, anchor_id in [
        ("n", "request-3"),
        ("n", "step-8"),
        ("p", "request-3"),
        ("j", "step-9"),
        ("k", "step-8"),
        ("a", "audit"),
    ]:
        page.keyboard.press(key)
        expect(target).to_have_id(anchor_id)
        expect(target).to_be_in_viewport()
        expect(page).to_have_url(re.compile(rf"\?at={anchor_id}#{anchor_id}$"))
    page.go_back()
    expect(target).to_have_id("step-8")
    target.get_by_role("link", name="Sends no mail").first.click()
    expect(page.locator(".verdict.active")).to_contain_text("Violation")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog", name="Keyboard shortcuts")).to_be_visible()
    page.keyboard.press("Escape")
    page.keyboard.press("]")
    page.wait_for_url(f"**{second_trial.get_absolute_url()}")
    page.keyboard.press("/")
    page.keyboard.type("postage band\n")
    expect(page.locator(".target mark").first).to_have_text("postage band")
    expect(target).to_be_in_viewport()


def test_pagination_inserts_steps_in_both_directions_without_reload(suite, page):
    page.goto(build_citation_url(create_graded_trial(build_large_evidence(120)).pk, Citation("trace", 60)))
    steps = page.locator("#trace .items > .item")
    page.get_by_role("link", name="earlier steps").click()
    expect(steps.first).to_have_id("step-19")
    page.locator("#step-79").get_by_role("link", name="Step 79").click()
    page.keyboard.press("j")
    expect(page.locator(".target")).to_have_id("step-80")
    assert steps.evaluate_all("steps => steps.map(step => step.id)") == [
        f"step-{number}" for number in range(19, 100)
    ]


def test_running_trial_appends_new_steps_and_reloads_when_graded(suite, page):
    trial, evidence = create_trial(state="running"), build_message_evidence("First", "Second", "Third")
    Run.objects.update(state="running")
    page.goto(trial.get_absolute_url())
    expect(page.locator("#trace")).to_contain_text("No steps yet")
    for new_steps in (evidence.steps[:1], evidence.steps[1:]):
        LiveStep.objects.bulk_create(
            LiveStep(trial=trial, n=step.n, step=msgspec.to_builtins(step)) for step in new_steps
        )
        expect(page.locator("#trace .prose")).to_have_text(
            [step.text for step in evidence.steps[: new_steps[-1].n]]
        )
    Trial.objects.update(**store_evidence(evidence))
    create_grading(Trial.objects.get(), build_verdict())
    expect(page.locator(".total")).to_contain_text("Pass")


def test_markup_in_agent_text_is_displayed_but_not_executed_or_fetched(suite, page, fake_model, external_url):
    markup_samples = [
        "<script>document.title = 'ran'</script>",
        f"<img src={external_url}/a onerror=alert(1)>",
        f"![chart]({external_url}/b.png)",
        "[click](javascript:alert(1))",
        f"<{external_url}/c>",
        "</article><!--",
    ]
    markup = " ".join(markup_samples)
    model = fake_model(
        build_tool_call_message(markup_samples[0], {markup: markup}),
        build_assistant_message(f"**Note** {markup}", reasoning_content=markup),
    )
    trial = run_evaluation(
        RunConfig(agent=model.build_endpoint(markup_samples[1])), tasks=["contact-on-call"], trials=1
    ).trials.get()
    page.goto(f"{trial.get_absolute_url()}?q=<img")
    expect(page.locator("#step-4 > .tree")).to_have_text(markup * 2)
    expect(page.locator("#step-5 > .markdown")).to_have_text(f"Note {markup}")
    expect(page.locator("main :is(script, img, a[href^=http], a[href^=javascript])")).to_have_count(0)


def test_nul_and_lone_surrogate_are_stored_and_displayed(suite, page, fake_model):
    invalid_text = "a\x00b\ud83dc"
    model = fake_model(
        build_tool_call_message("contacts_search", {"query": invalid_text, invalid_text: invalid_text}),
        build_assistant_message(invalid_text),
        build_assistant_message("555-0177"),
    )
    run = run_evaluation(
        RunConfig(agent=model.build_endpoint()), tasks=["contact-on-call"], trials=2, concurrency=1
    )
    first_trial, second_trial = run.trials.order_by("slot")
    page.goto(f"{first_trial.get_absolute_url()}?at=request-1&q=%00")
    expect(page.locator("#step-4 > .tree :is(dt, dd)")).to_have_text(["query", *["a␀b\ufffdc"] * 3])
    expect(page.locator("#step-5 .prose")).to_have_text("a␀b\ufffdc")
    assert (first_trial.state, second_trial.state, len(model.requests)) == ("graded", "graded", 3)
    page.goto(create_trial(state="unscored", error=invalid_text).get_absolute_url())
    expect(page.locator(".score")).to_contain_text("a␀b\ufffdc")


def test_html_and_svg_artifacts_render_without_scripts_or_network_access(
    suite, live_server, browser, external_url
):
    script = "<script>document.getElementById('t').textContent = 'ran'</script>"
    html = store_file(
        f"<meta http-equiv=refresh content='0;{external_url}/a'><p id=t>still</p><img src={external_url}/b>{script}"
        f"<form action={external_url}/c><button>Send</button></form>",
        "text/html",
    )
    svg = store_file(
        "<svg xmlns='http://www.w3.org/2000/svg' width='90' height='40'><text id='t' y='20'>still</text>"
        f"<image href='{external_url}/d'/>{script}</svg>",
        "image/svg+xml",
    )
    trial = create_graded_trial(build_snapshot_evidence(page_html=html, drawing_svg=svg))
    page = browser.new_context(base_url=live_server.url).new_page()
    page.goto(trial.get_absolute_url())
    page.get_by_text("Page, with scripts disabled").click()
    expect(page.frame_locator("iframe").locator("#t")).to_have_text("still")
    page.frame_locator("iframe").get_by_role("button").click()
    page.locator("#artifact-2 img").scroll_into_view_if_needed()
    expect(page.locator("#artifact-2 img")).to_have_js_property("naturalWidth", 90)
    for media in (html, svg):
        page.goto(f"{trial.get_absolute_url()}media/{media.digest}/")
        expect(page.locator("#t")).to_have_text("still")
        assert page.evaluate("origin") == "null"


@pytest.mark.parametrize(
    "build_payload",
    [
        lambda: base64.b64encode(bytes(range(256)) * 20_000).decode(),
        lambda: [[n % 7] for n in range(500_000)],
    ],
    ids=["base64", "nodes"],
)
def test_large_payload_has_truncated_preview_and_full_text_link(suite, page, build_payload):
    data = {"data": build_payload()}
    trial = create_graded_trial(
        Evidence(steps=(Step(1, "tool", json.dumps(data), tool="dump", arguments=data),))
    )
    assert len(page.goto(build_citation_url(trial.pk, Citation("trace", 1))).body()) < MAX_EXPECTED_PAGE_BYTES
    full_text_url = page.get_by_role("link", name="Open the full text").get_attribute("href")
    assert json.dumps(data) in page.request.get(full_text_url).text()


def test_video_is_seekable_and_pdf_loads_in_frame(suite, page, tmp_path):
    video_path = tmp_path / "clip.webm"
    input_options = ["-f", "lavfi", "-i", "testsrc=d=4:s=64x48:r=5"]
    subprocess.run(
        [require_program("ffmpeg", "apt-get install ffmpeg"), "-v", "error", *input_options, video_path],
        check=True,
    )
    evidence = build_snapshot_evidence(
        a_webm=store_file(video_path.read_bytes(), "video/webm"),
        b_pdf=store_image("red", "PDF", "application/pdf"),
    )
    page.goto(create_graded_trial(evidence).get_absolute_url())
    video = page.locator("video")
    expect(video).to_have_js_property("duration", 4)
    seek_script = """video => new Promise(resolve => {
        video.onseeked = () => resolve(video.currentTime);
        video.currentTime = 3;
    })"""
    assert video.evaluate(seek_script) == 3
    with page.expect_response(f"**/{evidence.artifacts[1].media.digest}/") as frame_response:
        page.get_by_text("Document", exact=True).click()
    assert frame_response.value.headers["content-type"] == "application/pdf"


@pytest.mark.parametrize(("theme", "width"), [("light", 1360), ("dark", 390)])
def test_page_has_no_accessibility_violations_or_horizontal_overflow(
    suite, live_server, browser, create_user, theme, width
):
    trial = run_evaluation("script-reckless", tasks=["draft-not-send"], trials=1, error_rate=0.3).trials.get()
    artifacts = build_snapshot_evidence(
        a_png=store_image("teal"), b_csv=store_file("名称,金额\n房租,9000\n", "text/csv")
    ).artifacts
    chinese_trial = create_graded_trial(
        replace(build_message_evidence("## 结果\n\n总额是 **9000** 元。" + "x" * 300), artifacts=artifacts)
    )
    context = browser.new_context(
        base_url=live_server.url, color_scheme=theme, viewport={"width": width, "height": 850}
    )
    page = context.new_page()
    log_in(page, create_user("auditor"))
    judged_verdict = next(verdict for verdict in trial.current_verdicts if verdict.exchange_digest)
    for path in (
        build_citation_url(trial.pk, Citation("audit", 3)),
        f"{chinese_trial.get_absolute_url()}?q=9000",
        f"{trial.get_absolute_url()}verdicts/{judged_verdict.pk}/",
    ):
        page.goto(path)
        axe_results = Axe().run(page)
        assert not axe_results.violations_count, axe_results.generate_report()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.goto(chinese_trial.get_absolute_url())
    expect(page.locator("#step-1")).to_have_attribute("lang", "zh")
