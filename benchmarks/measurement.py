"""Measurements of time, CPU and memory."""

import resource
import subprocess
import time
from collections.abc import Callable
from typing import Any

import psutil


def measure_elapsed_seconds(action: Callable[[], object]) -> float:
    start_time = time.monotonic()
    action()
    return time.monotonic() - start_time


def get_process_tree(pid: int) -> list[psutil.Process]:
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def measure_tree_cpu_seconds(pid: int) -> float:
    """Sum the user and system time of a process and all its descendants, including those that have exited."""
    total_seconds = 0.0
    for process in get_process_tree(pid):
        times = process.cpu_times()
        total_seconds += times.user + times.system + times.children_user + times.children_system
    return total_seconds


def measure_tree_memory_bytes(pid: int) -> int:
    """Sum the proportional set sizes of a process tree, so that pages shared after a fork count once."""
    return sum(process.memory_full_info().pss for process in get_process_tree(pid))


def measure_command_cpu_seconds(command: list[Any], **run_options: Any) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL, **run_options)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compute_p95(values: list[float]) -> float:
    return sorted(values)[-(len(values) // 20) - 1]
