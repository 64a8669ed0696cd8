"""Restore a backup into a new data directory."""

from argparse import Namespace
from pathlib import Path

from django.core.management.base import CommandParser

from claw_site.bootstrap import initialize_data_directory
from claw_site.management import base
from claw_site.operations.backups import restore_backup
from runs.lifecycle import run_states
from runs.models import Run
from runs.models.run import ACTIVE_RUN_STATES


class Command(base.ClawboardCommand):
    requires_data_directory = False

    def add_command_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="a tar file from `clawboard backup`")

    def run_command(self, options: Namespace) -> None:
        restore_backup(options.file)
        initialize_data_directory()
        for run in Run.objects.filter(state__in=ACTIVE_RUN_STATES):
            run_states.pause_run(run, "The run was active when the backup was created.")
            self.stdout.write(f"Run {run.pk} is paused. To continue it, run `clawboard resume {run.pk}`.")
        self.stdout.write(f"Restored {Run.objects.count()} runs.")
