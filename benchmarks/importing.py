"""Time, CPU and memory of `clawboard submit` for 900 and for 9,000 trials.

Also reports the longest wait of a concurrent writer, since an import ends by taking SQLite's write lock.
"""

import argparse
import os
import random
import sqlite3
import subprocess
import time
import uuid
from contextlib import closing
from itertools import cycle
from pathlib import Path
from statistics import fmean

from processes import BenchmarkSite, create_temporary_directory

MEAN_TRACE_BYTES = 50_000


def compute_mean_size(paths: list[Path]) -> float:
    return fmean(path.stat().st_size for path in paths)


def select_sample_traces(traces_directory: Path) -> list[Path]:
    """Drop the largest or smallest traces until the mean size is about MEAN_TRACE_BYTES, and shuffle the rest."""
    paths = sorted(traces_directory.rglob("*.jsonl"), key=lambda path: path.stat().st_size)
    while len(paths) > 1 and compute_mean_size(paths) > MEAN_TRACE_BYTES:
        paths.pop()
    while len(paths) > 1 and compute_mean_size(paths) < MEAN_TRACE_BYTES:
        paths.pop(0)
    random.Random(0).shuffle(paths)
    return paths


def write_batch(output_directory: Path, sample_paths: list[Path], trial_count: int) -> int:
    """Write `trial_count` copies of the samples, and return their total size in bytes.

    Each copy has a new trace id and new timestamps, so that neither trials nor blobs are deduplicated.
    """
    output_directory.mkdir()
    total_bytes = 0
    for index, sample_path in zip(range(trial_count), cycle(sample_paths)):
        text = sample_path.read_text()
        old_trace_id = text.split('"trace_id":"')[1].split('"')[0]
        new_trace_id = str(uuid.uuid4())
        text = text.replace(old_trace_id, new_trace_id).replace("+00:00", f"{index:04}+00:00")
        output_path = output_directory / f"{sample_path.stem[:-8]}{new_trace_id[:8]}.jsonl"
        total_bytes += output_path.write_bytes(text.encode())
    return total_bytes


def measure_write_lock_wait(database: sqlite3.Connection) -> float:
    start_time = time.monotonic()
    database.execute("BEGIN IMMEDIATE")
    database.rollback()
    return time.monotonic() - start_time


def report_import_cost(directory: Path, sample_paths: list[Path], trial_count: int) -> None:
    site = BenchmarkSite(directory / "home")
    site.run_command("suite", "list")  # Initializes the data directory.
    total_bytes = write_batch(directory / "batch", sample_paths, trial_count)
    command = [*site.command_prefix, "submit", directory / "batch"]
    max_wait_seconds = 0.0
    start_time = time.monotonic()
    process = subprocess.Popen(command, env=site.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    with closing(sqlite3.connect(directory / "home" / "clawboard.sqlite3", timeout=600)) as database:
        while True:
            exited_pid, exit_status, usage = os.wait4(process.pid, os.WNOHANG)
            if exited_pid:
                break
            max_wait_seconds = max(max_wait_seconds, measure_write_lock_wait(database))
            time.sleep(0.05)
        elapsed_seconds = time.monotonic() - start_time
        assert exit_status == 0
        assert database.execute("SELECT count(*) FROM runs_trial").fetchone() == (trial_count,)
    print(
        f"{trial_count} trials, {total_bytes / 1e6:.0f} MB: {elapsed_seconds:.1f} s, "
        f"CPU {usage.ru_utime + usage.ru_stime:.1f} s, peak {usage.ru_maxrss / 1024:.0f} MB, "
        f"other writers waited up to {max_wait_seconds:.1f} s"
    )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "traces", type=Path, help="a directory of the official harness's traces, which are repeated"
)
parser.add_argument("--trials", type=int, nargs="+", default=[900, 9000])
options = parser.parse_args()

for trial_count in options.trials:
    with create_temporary_directory() as directory:
        report_import_cost(directory, select_sample_traces(options.traces), trial_count)
