"""Waiting for a condition, and running background jobs in the test process."""

import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

from django.conf import settings


def wait_until(condition, timeout_seconds=180):
    """Poll `condition`, and return its first truthy value. The timeout only stops a broken test from hanging."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout_seconds} s"
        time.sleep(0.1)
    return value


def run_pending_jobs():
    """Process all pending background work, with the functions that the worker cluster calls."""
    with ThreadPoolExecutor(1) as executor:
        while jobs := [job for job in map(import_module, settings.JOB_MODULES) if job.has_pending_work()]:
            for job in jobs:
                executor.submit(job.process_pending_work, "test").result()
