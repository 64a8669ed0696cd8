"""CPU time of a trial on 12 official tasks with 1 to 6 services: 7 model calls, 12 tool calls, and judge calls."""

import argparse
import json
from pathlib import Path

from measurement import measure_command_cpu_seconds, measure_tree_cpu_seconds
from processes import PEER_ENV, BenchmarkSite, create_temporary_directory, start_fake_endpoint

TASK_NUMBERS = (2, 8, 18, 30, 32, 34, 110, 112, 116, 138, 148, 160)


def find_task_directories(checkout: Path) -> list[Path]:
    return [next(checkout.glob(f"tasks/T{number:03}*")) for number in TASK_NUMBERS]


def report_clawboard_cpu(checkout: Path, work_directory: Path, base_url: str) -> None:
    site = BenchmarkSite(work_directory / "home")
    site.run_command("suite", "add", checkout)
    launch_fields = {
        "model": "6x2",
        "base_url": base_url,
        "judge_model": "judge",
        "suite": "claw-eval",
        "concurrency": 16,
        "tasks": [path.name for path in find_task_directories(checkout)],
    }
    with site.start_server():
        for label, k in (("first run, with the SDK's and graders' start-up", 3), ("later run", 10)):
            initial_seconds = measure_tree_cpu_seconds(site.pid)
            graded_count = site.run_evaluation(**launch_fields, trials=k)["trials_graded"]
            cpu_seconds = measure_tree_cpu_seconds(site.pid) - initial_seconds
            print(f"Clawboard, {label}: {cpu_seconds / graded_count * 1000:.1f} ms a trial ({graded_count})")


def report_official_harness_cpu(
    executable: Path, checkout: Path, work_directory: Path, base_url: str
) -> None:
    # The official harness starts its services from the parent directory of --tasks-dir.
    for name in ("tasks", "mock_services"):
        (work_directory / name).symlink_to(checkout.resolve() / name)
    tasks_directory = work_directory / "selected"
    tasks_directory.mkdir()
    for path in find_task_directories(checkout):
        (tasks_directory / path.name).symlink_to(path.resolve())
    endpoint = {"api_key": "none", "base_url": base_url}
    config = {"model": endpoint | {"model_id": "6x2"}, "judge": endpoint | {"model_id": "judge"}}
    config_path = work_directory / "config.yaml"
    config_path.write_text(json.dumps(config))

    command = [executable, "batch", "--config", config_path, "--tasks-dir", tasks_directory]
    command += ["--trace-dir", work_directory / "traces", "--parallel", 2, "--trials", 3]
    env = PEER_ENV | {"PATH": f"{executable.parent}:{PEER_ENV['PATH']}"}
    cpu_seconds = measure_command_cpu_seconds(command, cwd=work_directory, env=env)
    graded_count = sum(
        "grading_result" in path.read_text() for path in work_directory.glob("traces/*/*.jsonl")
    )
    print(f"Official harness: {cpu_seconds / graded_count * 1000:.0f} ms a trial ({graded_count})")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("checkout", type=Path, help="a checkout of the official benchmark")
parser.add_argument(
    "--upstream", type=Path, help="the claw-eval command of an editable install of that checkout"
)
options = parser.parse_args()

with create_temporary_directory() as work_directory, start_fake_endpoint() as base_url:
    report_clawboard_cpu(options.checkout, work_directory, base_url)
    if options.upstream:
        report_official_harness_cpu(options.upstream, options.checkout, work_directory, base_url)
