"""Write the database and all evidence to one tar file. The site can keep running."""

from argparse import Namespace
from pathlib import Path

from django.core.management.base import CommandParser

from claw_site.management import base
from claw_site.operations.backups import create_backup


class Command(base.ClawboardCommand):
    def add_command_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="the tar file to create")

    def run_command(self, options: Namespace) -> None:
        file_count = create_backup(options.file)
        self.stdout.write(f"Wrote the database and {file_count} files to {options.file}.")
