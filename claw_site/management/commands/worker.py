"""Start workers without the site, on any host that shares its database and storage."""

import time
from argparse import Namespace
from contextlib import suppress

from claw_site.management import base
from runs.jobs.cluster import WorkerCluster
from runs.jobs.process_group import SUPERVISION_INTERVAL_SECONDS, raise_interrupt_on_signals
from runs.jobs.storage_retry import suppress_storage_errors


class Command(base.ClawboardCommand):
    def run_command(self, options: Namespace) -> None:
        with suppress(KeyboardInterrupt), raise_interrupt_on_signals(), WorkerCluster() as cluster:
            self.stdout.write(f"The worker {cluster.name} is running (Ctrl-C stops it).")
            self.stdout.flush()
            while True:
                with suppress_storage_errors():
                    cluster.run_supervision_cycle()
                time.sleep(SUPERVISION_INTERVAL_SECONDS)
