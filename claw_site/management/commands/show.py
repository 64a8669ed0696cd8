"""Print a run's results."""

from argparse import Namespace

from django.core.management.base import CommandParser

from claw_site.management import base
from claw_site.management.run_output import print_runs


class Command(base.ClawboardCommand):
    def add_command_arguments(self, parser: CommandParser) -> None:
        base.add_run_id_argument(parser)
        base.add_json_option(parser)

    def run_command(self, options: Namespace) -> None:
        print_runs(self, [base.get_run(options.run_id)], as_json=options.json)
