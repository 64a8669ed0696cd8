"""Add or remove the scripted demo runs."""

from argparse import Namespace

from django.core.management.base import CommandParser

from claw_site.management import base
from claw_site.management.run_monitor import wait_for_runs
from claw_site.management.run_output import validate_runs_scored
from runs.launching.demo import create_demo_runs, delete_demo_runs


class Command(base.ClawboardCommand):
    def add_command_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=["add", "remove"], help="run the demo, or delete its runs")

    def run_command(self, options: Namespace) -> None:
        if options.action == "remove":
            deleted_count = delete_demo_runs()
            self.stdout.write(f"Removed {deleted_count} demo runs.")
            return
        runs = create_demo_runs()
        wait_for_runs(runs)
        self.stdout.write(f"Added {len(runs)} demo runs.")
        validate_runs_scored(runs)
