"""Start-up times: `clawboard --help`, a first `scripts/start` with its demo, and later starts."""

import subprocess
from statistics import median
from urllib.request import urlopen

from measurement import measure_elapsed_seconds
from processes import (
    PROJECT_ROOT,
    BenchmarkSite,
    create_temporary_directory,
    find_free_port,
    start_process,
    wait_until,
)


def measure_start_seconds(site: BenchmarkSite, path: str, expected_content: bytes) -> float:
    """Run `scripts/start`, and measure the time until `path` contains `expected_content`."""
    port = find_free_port()

    def is_ready() -> bool:
        return expected_content in urlopen(f"http://127.0.0.1:{port}{path}").read()

    with start_process(
        [PROJECT_ROOT / "scripts/start", "--port", port], env=site.env, stdout=subprocess.DEVNULL
    ):
        return measure_elapsed_seconds(lambda: wait_until(is_ready, interval_seconds=0.02))


with create_temporary_directory() as directory:
    site = BenchmarkSite(directory / "home")
    help_seconds = [measure_elapsed_seconds(lambda: site.run_command("--help")) for _ in range(9)]
    print(f"--help: {median(help_seconds):.2f} s")
    first_start_seconds = measure_start_seconds(site, "/api/v1/trials/?violation=true", b"task")
    print(f"First start, to a violation: {first_start_seconds:.1f} s")
    site.run_command("demo", "remove")
    restart_seconds = [measure_start_seconds(site, "/", b"Pass") for _ in range(5)]
    print(f"Second start: {median(restart_seconds):.2f} s")
