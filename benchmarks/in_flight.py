"""500 concurrent trials at 5 s a model call: peak memory, throughput, and page latency during the run."""

import threading
import time
from urllib.request import urlopen

from measurement import compute_p95, measure_tree_memory_bytes
from processes import BenchmarkSite, create_temporary_directory, start_fake_endpoint
from suite_generator import write_suite

CONCURRENCY = 500
TRIAL_COUNT = 2000
TASK_COUNT = 100
CALLS_PER_TRIAL = 6
CALL_SECONDS = 5
IDEAL_SECONDS = TRIAL_COUNT / CONCURRENCY * CALLS_PER_TRIAL * CALL_SECONDS


class SiteMonitor(threading.Thread):
    """Samples a site's memory and page latencies once a second, until `stop_event` is set."""

    def __init__(self, site: BenchmarkSite) -> None:
        super().__init__()
        self.site = site
        self.stop_event = threading.Event()
        self.memory_bytes: list[int] = []
        self.latency_seconds: list[float] = []

    def run(self) -> None:
        while not self.stop_event.wait(1):
            self.memory_bytes.append(measure_tree_memory_bytes(self.site.pid))
            for path in ("/", "/boards/bench/", "/runs/", "/api/v1/trials/"):
                request_time = time.monotonic()
                urlopen(self.site.url + path).read()
                self.latency_seconds.append(time.monotonic() - request_time)


with create_temporary_directory() as directory, start_fake_endpoint(CALL_SECONDS) as base_url:
    site = BenchmarkSite(directory / "home")
    site.run_command("suite", "add", write_suite(directory / "suite", TASK_COUNT))
    with site.start_server():
        monitor = SiteMonitor(site)
        monitor.start()
        start_time = time.monotonic()
        try:
            k = TRIAL_COUNT // TASK_COUNT
            site.run_evaluation(
                model="5x1", base_url=base_url, suite="bench", trials=k, concurrency=CONCURRENCY
            )
        finally:
            elapsed_seconds = time.monotonic() - start_time
            monitor.stop_event.set()
            monitor.join()

print(
    f"{TRIAL_COUNT} trials in {elapsed_seconds:.1f} s: {IDEAL_SECONDS / elapsed_seconds:.1%} of the ideal rate"
)
print(f"Peak memory of site and workers: {max(monitor.memory_bytes) / 1e6:.0f} MB")
print(f"Page latency during the run: p95 {compute_p95(monitor.latency_seconds) * 1000:.0f} ms")
