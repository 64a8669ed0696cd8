"""Redact a leaked secret from all evidence and rows, and log the purge.

The secret is read from standard input, so that it does not appear in the shell's history.
"""

import getpass
import sys
from argparse import Namespace

from django.core.management.base import CommandParser

from claw_site.management import base
from claw_site.operations.secret_purge import purge_secret


class Command(base.ClawboardCommand):
    def add_command_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--reason", required=True, help="the reason to log on each affected run")

    def run_command(self, options: Namespace) -> None:
        secret = getpass.getpass("Secret: ") if sys.stdin.isatty() else sys.stdin.readline()
        file_count, row_count = purge_secret(
            secret.strip(), author=base.get_operator_name(), reason=options.reason
        )
        self.stdout.write(
            f"Changed {file_count} files and {row_count} rows. "
            "Earlier backups and exports still contain the secret."
        )
