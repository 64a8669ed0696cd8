"""The base class and the shared arguments of the `clawboard` subcommands."""

import getpass
import json
import sys
from argparse import Namespace
from typing import Any, ClassVar

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import OperationalError

from claw_site.bootstrap import initialize_data_directory
from grading.evidence.sanitization import sanitize_text
from runs.errors import OperationError
from runs.models import Run
from tasks_app.loaders.yaml_parsing import TaskFileError

USAGE_ERROR_EXIT_STATUS = 2


class UsageError(CommandError):
    """An argument or option is invalid. The command exits with the same status as for an argparse error."""

    def __init__(self, message: str) -> None:
        super().__init__(message, returncode=USAGE_ERROR_EXIT_STATUS)


class ClawboardCommand(BaseCommand):
    """A subcommand, whose help text is the docstring of its module.

    A subclass implements `run_command`, and `add_command_arguments` if it has arguments. Unless it sets
    `requires_data_directory` to false, the data directory is initialized and migrated first.
    """

    requires_system_checks: ClassVar[list[str]] = []  # type: ignore[misc]
    suppressed_base_arguments = {
        "--version",
        "--verbosity",
        "--settings",
        "--pythonpath",
        "--traceback",
        "--no-color",
        "--force-color",
    }
    requires_data_directory = True

    def add_command_arguments(self, parser: CommandParser) -> None:
        """Add the subcommand's own arguments to `parser`. By default there are none."""

    def run_command(self, options: Namespace) -> None:
        """Execute the subcommand with the parsed `options`."""
        raise NotImplementedError

    def add_arguments(self, parser: CommandParser) -> None:
        parser.description = sys.modules[type(self).__module__].__doc__
        self.add_command_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        """Call `run_command`, and convert expected errors to CommandError, which prints no traceback."""
        try:
            _validate_utf8_options(options)
            if self.requires_data_directory:
                initialize_data_directory()
            self.run_command(Namespace(**options))
        except (OperationError, TaskFileError) as error:
            raise CommandError(error) from None
        except BrokenPipeError:
            # The reader of standard output, such as `head`, has exited.
            sys.exit(1)
        except OperationalError as error:
            raise CommandError(f"Database error: {error}") from error
        except OSError as error:
            raise CommandError(error) from error

    def print_json(self, value: Any) -> None:
        self.stdout.write(json.dumps(value, ensure_ascii=False, indent=2))

    def print_notice(self, message: str) -> None:
        """Write `message` to standard error, without the error color, so that `--json` output stays valid."""
        self.stderr.write(message, style_func=str)


def _validate_utf8_options(options: dict[str, Any]) -> None:
    """Raise UsageError if a string in `options` is not valid UTF-8. A Path may contain any bytes."""
    for name, option_value in options.items():
        values = option_value if isinstance(option_value, list) else [option_value]
        for value in values:
            if isinstance(value, str) and sanitize_text(value) != value:
                raise UsageError(f"The argument `{name}` is not UTF-8 text.")


def add_run_id_argument(parser: CommandParser) -> None:
    parser.add_argument("run_id", metavar="run", type=int, help="the id of the run")


def add_json_option(parser: CommandParser) -> None:
    parser.add_argument("--json", action="store_true", help="print only JSON on standard output")


def get_run(run_id: int) -> Run:
    """Return the run with its suite loaded. Raise OperationError if `run_id` does not exist."""
    run = Run.objects.select_related("suite_version__suite").filter(pk=run_id).first()
    if run is None:
        raise OperationError(f"There is no run with the id {run_id}.")
    return run


def get_operator_name() -> str:
    """Return the author name under which a command's actions are logged."""
    return f"{getpass.getuser()} (command line)"
