"""Export a run as a bundle, which `submit` imports on another site, or in another format."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from django.core.management.base import CommandParser

from claw_site.management import base
from runs.errors import OperationError
from runs.submissions.formats.exports import EXPORT_FORMATS

DEFAULT_FORMAT_NAME = "bundle.zip"


class Command(base.ClawboardCommand):
    def add_command_arguments(self, parser: CommandParser) -> None:
        base.add_run_id_argument(parser)
        parser.add_argument("file", type=Path, help="the output file")
        parser.add_argument(
            "--as",
            dest="format_name",
            choices=EXPORT_FORMATS,
            help=f"the format (default: the trials for a .csv or .json file, otherwise {DEFAULT_FORMAT_NAME})",
        )

    def run_command(self, options: Namespace) -> None:
        run = base.get_run(options.run_id)
        output_path = options.file
        if output_path.exists() and not output_path.is_file():
            raise OperationError(f"{output_path} exists and is not a regular file.")
        export_format = EXPORT_FORMATS[options.format_name or _infer_format_name(output_path)]
        try:
            _write_file_atomically(output_path, export_format.iter_content(run))
        except OSError as error:
            raise OperationError(f"Cannot export to {output_path}: {error.strerror}.") from None
        self.stdout.write(f"Wrote run {run.pk} to {output_path}.")


def _infer_format_name(output_path: Path) -> str:
    """Return the trial table format for the suffix of `output_path`, or DEFAULT_FORMAT_NAME if there is none."""
    format_name = f"trials{output_path.suffix.lower()}"
    return format_name if format_name in EXPORT_FORMATS else DEFAULT_FORMAT_NAME


def _write_file_atomically(output_path: Path, chunks: Iterable[bytes]) -> None:
    """Write `chunks` through a temporary file, so that a failure leaves an existing `output_path` intact."""
    partial_path = output_path.with_name(f"{output_path.name}.partial")
    try:
        with partial_path.open("wb") as partial_file:
            partial_file.writelines(chunks)
        partial_path.replace(output_path)
    finally:
        if partial_path.is_file():
            partial_path.unlink()
