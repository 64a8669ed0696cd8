"""Build the sandbox's Docker image."""

from argparse import Namespace

from django.core.management.base import CommandParser

from claw_site.management import base
from runs.errors import OperationError
from runs.harness.sandbox import backend_selection


class Command(base.ClawboardCommand):
    requires_data_directory = False

    def add_command_arguments(self, parser: CommandParser) -> None:
        subparsers = parser.add_subparsers(dest="action", required=True)
        build_parser = subparsers.add_parser("build", help="build the Docker image")
        build_parser.add_argument("--base", help="the Debian 12 base image (default: debian:bookworm-slim)")
        build_parser.add_argument("--network", help="the Docker network for the build, such as host")

    def run_command(self, options: Namespace) -> None:
        try:
            docker_backend = backend_selection.connect_docker_backend()
            for log_line in docker_backend.build_image(options.base, options.network):
                self.stdout.write(log_line, ending="")
        except OSError as error:
            raise OperationError(f"Docker could not build the image: {error}") from None
