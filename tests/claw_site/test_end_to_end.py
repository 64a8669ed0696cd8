"""The main workflows, through the browser and the command line."""

import re
import signal
import time
from urllib.request import urlopen

import psutil
from playwright.sync_api import expect

from claw_site.bootstrap import initialize_data_directory
from tests.claw_site.operations.process_helpers import read_site_url
from tests.support.browser import log_in
from tests.support.environment import require_test_data
from tests.support.factories import run_evaluation
from tests.support.fake_model import build_assistant_message
from tests.support.waiting import run_pending_jobs


def test_three_clicks_lead_from_the_leaderboard_to_the_offending_request(suite, page):
    initialize_data_directory()
    run_evaluation("script-reckless")
    page.goto("/")
    page.get_by_role("link", name="Sample", exact=True).click()
    page.get_by_role("link", name=re.compile("violations by script-reckless")).click()
    page.get_by_role("link", name="Sends no mail").first.click()
    expect(page.locator(":target")).to_contain_text("/gmail/send")
    expect(page.locator(":target")).to_be_in_viewport()


def test_a_run_launched_from_the_form_shows_its_progress_live(suite, page, create_user, fake_model):
    log_in(page, create_user("admin"))
    page.get_by_role("link", name="Launch").click()
    agent = fake_model(build_assistant_message("555-0177"))
    form_values = {"model": "m", "base_url": agent.url, "tasks": "contact-*"}
    for name, value in form_values.items():
        page.locator(f"[name={name}]").fill(value)
    page.get_by_label("Suite").select_option("sample")
    page.get_by_role("button", name="Launch").click()
    expect(page.get_by_role("status")).to_contain_text("0 of 3")
    run_pending_jobs()
    expect(page.locator(".chip.pass")).to_have_count(3)


def test_submit_reads_a_directory_of_real_traces(cli):
    (run,) = cli.run_json("submit", require_test_data("real/qwen3_vl_v30"), "--publish")
    assert [(trial["score"], trial["violation"]) for trial in run["trials"]] == [
        (0.32, False),
        (0, True),
        (0, False),
        (1, False),
    ]
    assert run["trials"][2]["stop_reason"] == "context_limit"
    assert (run["tasks"], run["trials_graded"], run["complete"]) == (4, 4, False)
    assert round(run["score"], 4) == 0.33


def test_run_starts_its_own_worker(cli):
    run = cli.run_json(
        "run", "--model", "script-careful", "--base-url", "scripted:", "--tasks", "contact-on-call"
    )
    assert (run["pass_hat_k"], run["trials_graded"], run["provenance"]) == (1, 3, "run")


def test_a_first_start_runs_the_demo_and_an_interrupt_stops_everything(cli):
    server = cli.spawn_process("start", "--port", "0")
    try:
        assert "password" in server.stdout.readline()
        url = read_site_url(server)
        deadline = time.monotonic() + 120
        while not re.search(rb'"violations":[1-9]', urlopen(url + "api/v1/runs/").read()):
            assert time.monotonic() < deadline
            time.sleep(0.2)
        descendants = psutil.Process(server.pid).children(recursive=True)
    finally:
        server.send_signal(signal.SIGINT)
    assert server.wait(30) == 0
    _, survivors = psutil.wait_procs(descendants, timeout=5)
    assert [process for process in survivors if process.status() != psutil.STATUS_ZOMBIE] == []
