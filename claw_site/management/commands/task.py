"""Create a task from a working example, or print the JSON Schema of task files."""

import shlex
from argparse import Namespace
from pathlib import Path

from django.core.management.base import CommandParser

from claw_site.management import base
from runs.errors import OperationError
from tasks_app.loaders.native.scaffold import build_task_schema, scaffold_task


class Command(base.ClawboardCommand):
    requires_data_directory = False

    def add_command_arguments(self, parser: CommandParser) -> None:
        subparsers = parser.add_subparsers(dest="action", required=True)
        new_parser = subparsers.add_parser(
            "new", help="create a task, and a suite.yaml in its parent directory if there is none"
        )
        new_parser.add_argument("directory", type=Path, help="the task directory, such as mine/late-invoice")
        subparsers.add_parser("schema", help="print the JSON Schema of task.yaml")

    def run_command(self, options: Namespace) -> None:
        if options.action == "schema":
            self.print_json(build_task_schema())
        else:
            self._create_task(options.directory)

    def _create_task(self, task_directory: Path) -> None:
        try:
            written_paths = scaffold_task(task_directory)
        except OSError as error:
            raise OperationError(f"Cannot write {error.filename}: {error.strerror}.") from None
        for path in written_paths:
            self.stdout.write(f"Wrote {path}")
        self.stdout.write(
            f"Edit the task, then run: clawboard suite check {shlex.quote(str(task_directory))}"
        )
