"""Start the site and its workers."""

import socket
import time
from argparse import Namespace
from contextlib import ExitStack, suppress

from django.conf import settings
from django.core.management.base import CommandParser

from claw_site.bootstrap import create_first_admin
from claw_site.management import base
from claw_site.server import WebServer, create_listening_socket
from runs.jobs.cluster import WorkerCluster
from runs.jobs.process_group import SUPERVISION_INTERVAL_SECONDS, ProcessGroup, raise_interrupt_on_signals
from runs.jobs.storage_retry import suppress_storage_errors
from runs.launching.demo import create_demo_runs

# Limits the restart rate of a web server that fails on startup.
RESTART_DELAY_SECONDS = 1


class Command(base.ClawboardCommand):
    def add_command_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--port",
            type=int,
            default=8000,
            help="the port to listen on, or 0 for any free port (default: 8000)",
        )
        parser.add_argument(
            "--host", default="127.0.0.1", help="the IP address to listen on (default: 127.0.0.1)"
        )
        parser.add_argument("--no-demo", action="store_true", help="skip the demo runs on the first start")
        parser.add_argument(
            "--no-workers", action="store_true", help="serve only the site; `clawboard worker` starts workers"
        )

    def run_command(self, options: Namespace) -> None:
        with suppress(KeyboardInterrupt), raise_interrupt_on_signals(), ExitStack() as stack:
            listening_socket = stack.enter_context(create_listening_socket(options.host, options.port))
            self._initialize_new_site(create_demo=not options.no_demo)
            web_server = _WebServerSupervisor(listening_socket)
            stack.callback(web_server.kill_processes)
            cluster = None if options.no_workers else stack.enter_context(WorkerCluster())
            bound_port = listening_socket.getsockname()[1]
            self.stdout.write(f"Data directory: {settings.DATA_DIRECTORY}")
            self.stdout.write(
                f"Clawboard is running at http://{options.host}:{bound_port}/ (Ctrl-C stops it)."
            )
            self.stdout.flush()
            while True:
                web_server.restart_if_exited()
                if cluster:
                    with suppress_storage_errors():
                        cluster.run_supervision_cycle()
                time.sleep(SUPERVISION_INTERVAL_SECONDS)

    def _initialize_new_site(self, *, create_demo: bool) -> None:
        """On the first start, create the admin, print its password, and optionally queue the demo runs."""
        password = create_first_admin()
        if not password:
            return
        self.stdout.write(f"Log in as admin with the password {password} (shown only once).")
        self.stdout.flush()
        if create_demo:
            create_demo_runs()


class _WebServerSupervisor:
    """Runs the web server on `listening_socket` in a process group, which it replaces after an exit."""

    def __init__(self, listening_socket: socket.socket) -> None:
        self._listening_socket = listening_socket
        self._process_group = self._start_process_group()

    def restart_if_exited(self) -> None:
        if not self._process_group.is_alive:
            self.kill_processes()
            time.sleep(RESTART_DELAY_SECONDS)
            self._process_group = self._start_process_group()

    def kill_processes(self) -> None:
        self._process_group.kill_processes()

    def _start_process_group(self) -> ProcessGroup:
        return ProcessGroup(WebServer(self._listening_socket).run)
