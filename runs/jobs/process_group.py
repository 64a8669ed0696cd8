"""Child processes that end with their supervisor, and the supervisor's signal handling."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from django.conf import settings
from django.core.files.storage import default_storage, storages
from django.db import connections

logger = logging.getLogger(__name__)
FORK_CONTEXT = multiprocessing.get_context("fork")
SUPERVISION_INTERVAL_SECONDS = 0.2


@contextmanager
def raise_interrupt_on_signals() -> Iterator[None]:
    """Raise KeyboardInterrupt on SIGINT, on SIGTERM and, unless it is ignored, on SIGHUP."""
    signal_numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal_numbers.append(signal.SIGHUP)
    previous_handlers = {}
    for signal_number in signal_numbers:
        previous_handlers[signal_number] = signal.signal(signal_number, signal.default_int_handler)
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)


class ProcessGroup:
    """Runs `target` in a new process group, which is killed when this process ends for any reason."""

    def __init__(self, target: Callable[[], object]) -> None:
        connections.close_all()
        self._process = FORK_CONTEXT.Process(target=self._run_group_leader, args=[target, os.getpid()])
        self._process.start()
        assert self._process.pid
        self.pid = self._process.pid

    @staticmethod
    def _run_group_leader(target: Callable[[], object], parent_pid: int) -> None:
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        # An S3 client pools connections, which a child must not share with its parent.
        default_storage._wrapped = storages.create_storage(settings.STORAGES["default"])  # type: ignore[attr-defined]

        def kill_group_after_parent_exits() -> None:
            while os.getppid() == parent_pid:
                time.sleep(SUPERVISION_INTERVAL_SECONDS)
            os.killpg(0, signal.SIGKILL)

        threading.Thread(target=kill_group_after_parent_exits, daemon=True).start()
        target()

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive()

    def kill_processes(self) -> None:
        """Send SIGKILL to the whole group, and wait for its leader to exit."""
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._process.kill()
        self._process.join()
