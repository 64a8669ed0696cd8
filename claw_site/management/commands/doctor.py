"""Check the database, storage, sandbox, workers and API keys, and suggest fixes."""

from argparse import Namespace
from dataclasses import asdict

from django.core.management.base import CommandParser

from claw_site.management import base
from claw_site.operations.doctor import DiagnosticResult, run_diagnostics
from runs.errors import OperationError


class Command(base.ClawboardCommand):
    requires_data_directory = False

    def add_command_arguments(self, parser: CommandParser) -> None:
        base.add_json_option(parser)

    def run_command(self, options: Namespace) -> None:
        results = run_diagnostics()
        broken_checks = dict.fromkeys(result.check for result in results if result.status == "broken")
        if options.json:
            self.print_json({"ok": not broken_checks, "checks": [asdict(result) for result in results]})
        else:
            self._print_result_table(results)
        if broken_checks:
            # The results must precede the error when both streams go to one file.
            self.stdout.flush()
            raise OperationError(f"Broken: {', '.join(broken_checks)}.")

    def _print_result_table(self, results: list[DiagnosticResult]) -> None:
        check_column_width = max(len(result.check) for result in results)
        for result in results:
            self.stdout.write(f"{result.status:<9}{result.check:<{check_column_width}}  {result.detail}")
