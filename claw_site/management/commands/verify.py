"""Check the hash of every stored file, and rebuild derived results."""

from argparse import Namespace

from claw_site.management import base
from claw_site.operations.integrity_check import verify_and_repair_data
from runs.errors import OperationError


class Command(base.ClawboardCommand):
    def run_command(self, options: Namespace) -> None:
        report = verify_and_repair_data()
        for message in (*report.repair_messages, *report.error_messages):
            self.stdout.write(message)
        if report.error_messages:
            raise OperationError("Some evidence files are corrupt or missing. Restore them from a backup.")
        self.stdout.write(
            f"All {report.file_count} files match their hashes, and the results match the gradings."
        )
