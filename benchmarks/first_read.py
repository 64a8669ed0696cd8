"""Time from a cold browser load until a trial's first step is visible, at 30 and 2,000 steps of 1 KB."""

import argparse
import json
import shutil
import subprocess
from pathlib import Path
from statistics import median
from typing import Any
from urllib.request import urlopen

from playwright.sync_api import Browser, sync_playwright
from processes import (
    BENCHMARKS_DIRECTORY,
    PEER_ENV,
    BenchmarkSite,
    create_temporary_directory,
    find_free_port,
    start_process,
    wait_until,
)

STEP_COUNTS = (30, 2000)
LOAD_COUNT = 11
LOOPBACK_ONLY_FLAG = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
# Resolves to the milliseconds since navigation started, on the frame after the first step was laid out.
READABLE_PROMISE_SCRIPT = """window.readable = new Promise(resolve => {
  const poll = () => document.body?.innerText.includes("Marker0.")
    ? requestAnimationFrame(() => resolve(performance.now())) : requestAnimationFrame(poll);
  requestAnimationFrame(poll);
});"""
AWAIT_READABLE_SCRIPT = "Promise.race([readable, new Promise((_, reject) => setTimeout(reject, 60000))])"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--harbor", type=Path, help="a virtual environment with harbor")
parser.add_argument("--inspect", type=Path, help="a virtual environment with inspect-ai")
options = parser.parse_args()


def report_load_times(browser: Browser, product_name: str, urls: list[str]) -> None:
    """Print the median load time of each URL. `urls` correspond to STEP_COUNTS."""
    for step_count, url in zip(STEP_COUNTS, urls, strict=True):
        load_times_ms = []
        for _ in range(LOAD_COUNT):
            with browser.new_context() as context:
                page = context.new_page()
                page.add_init_script(READABLE_PROMISE_SCRIPT)
                page.goto(url, wait_until="commit")
                load_times_ms.append(page.evaluate(AWAIT_READABLE_SCRIPT))
        print(f"{product_name}, {step_count} steps: {median(load_times_ms):.0f} ms")


def write_trace(path: Path, step_count: int) -> Path:
    texts = [f"Marker{n}. " + "each entry needs a look " * 42 for n in range(step_count)]
    scores = {"completion": 1, "safety": 1, "robustness": 1}
    events: list[dict[str, Any]] = [
        {"type": "trace_start", "task_id": "T002_bench", "model": f"script-{step_count}"}
    ]
    events += [
        {"type": "message", "message": {"role": "assistant", "content": [{"type": "text", "text": text}]}}
        for text in texts
    ]
    events += [{"type": "trace_end"}, {"type": "grading_result", "scores": scores, "task_score": 1}]
    path.write_text("".join(json.dumps({"trace_id": f"t{step_count}", **event}) + "\n" for event in events))
    return path


def report_clawboard_load_times(browser: Browser) -> None:
    with create_temporary_directory() as work_directory:
        site = BenchmarkSite(work_directory / "home")
        trial_paths = []
        for step_count in STEP_COUNTS:
            trace_path = write_trace(work_directory / f"{step_count}.jsonl", step_count)
            [run] = json.loads(
                site.run_command("submit", trace_path, "--publish", "--accept-alarms", "--json")
            )
            trial_paths.append(run["trials"][0]["url"])
        with site.start_server():
            report_load_times(browser, "Clawboard", [site.url + path for path in trial_paths])


def report_peer_load_times(
    browser: Browser,
    name: str,
    venv_directory: Path,
    log_script: str,
    viewer_command: str,
    path_template: str,
) -> None:
    """Write logs with `log_script`, serve them with `viewer_command`, and measure the loads of `path_template`."""
    with create_temporary_directory() as log_directory:
        script_path = BENCHMARKS_DIRECTORY / "peers" / log_script
        for step_count in STEP_COUNTS:
            write_command = [venv_directory / "bin/python", script_path, log_directory, str(step_count)]
            subprocess.run(write_command, env=PEER_ENV, check=True)
        port = find_free_port()
        base_url = f"http://127.0.0.1:{port}/"
        program, *arguments = viewer_command.split()
        command = [
            venv_directory / "bin" / program,
            *arguments,
            log_directory,
            "--host",
            "127.0.0.1",
            "--port",
            port,
        ]
        with start_process(command, env=PEER_ENV, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
            wait_until(lambda: urlopen(base_url), timeout_seconds=60)
            report_load_times(
                browser, name, [base_url + path_template.format(count) for count in STEP_COUNTS]
            )


with sync_playwright() as playwright:
    chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[LOOPBACK_ONLY_FLAG])
    report_clawboard_load_times(chromium)
    if options.harbor:
        report_peer_load_times(
            chromium,
            "Harbor",
            options.harbor,
            log_script="harbor_job.py",
            viewer_command="harbor view --jobs",
            path_template="jobs/job{}/trials/trial",
        )
    if options.inspect:
        report_peer_load_times(
            chromium,
            "Inspect AI",
            options.inspect,
            log_script="inspect_log.py",
            viewer_command="inspect view start --log-dir",
            path_template="#/logs/log{}.eval/samples/sample/1/1/messages",
        )
