"""Cancel a run. Its graded trials are retained, and it can be resumed."""

from argparse import Namespace

from django.core.management.base import CommandParser

from claw_site.management import base
from runs.launching.run_control import apply_run_action


class Command(base.ClawboardCommand):
    def add_command_arguments(self, parser: CommandParser) -> None:
        base.add_run_id_argument(parser)

    def run_command(self, options: Namespace) -> None:
        run = base.get_run(options.run_id)
        apply_run_action(run, "cancel", author=base.get_operator_name())
        self.stdout.write(f"Cancelled run {run.pk}.")
