"""Import external results from a directory, an archive, a trace, a table or a bundle."""

from argparse import ArgumentTypeError, Namespace
from collections.abc import Iterator
from pathlib import Path

from django.core.management.base import CommandError, CommandParser
from django.urls import reverse
from rich.console import Console
from rich.progress import Progress

from claw_site.management import base
from claw_site.management.run_output import print_runs, strip_control_characters
from grading.evidence.sanitization import sanitize_text
from grading.scoring import MAX_K
from runs.errors import OperationError
from runs.jobs.process_group import raise_interrupt_on_signals
from runs.models import Run
from runs.submissions.importing.pipeline import get_upload_runs
from runs.submissions.job import import_local_path
from runs.submissions.models import Upload
from runs.submissions.moderation.blob_cleanup import delete_orphaned_blobs
from runs.submissions.moderation.report import build_import_report
from tasks_app.models import OFFICIAL_SUITE_SLUG

MAX_LISTED_ITEMS = 5


def parse_error_rate(text: str) -> float:
    error_rate = float(text)
    if not 0 <= error_rate <= 1:
        raise ArgumentTypeError(f"expected an error rate from 0 to 1, got {error_rate:g}")
    return error_rate


def parse_trial_count(text: str) -> int:
    trial_count = int(text)
    if not 1 <= trial_count <= MAX_K:
        raise ArgumentTypeError(f"expected a number of trials from 1 to {MAX_K:,}, got {trial_count}")
    return trial_count


class Command(base.ClawboardCommand):
    def add_command_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("path", type=Path, help="the directory, archive or file to import")
        parser.add_argument(
            "--publish", action="store_true", help="make the runs visible to visitors once they are checked"
        )
        parser.add_argument(
            "--accept-alarms", action="store_true", help="with --publish: publish despite alarms"
        )
        parser.add_argument(
            "--error-rate", type=parse_error_rate, help="the rate at which errors were injected (default: 0)"
        )
        parser.add_argument(
            "--trials",
            type=parse_trial_count,
            metavar="K",
            help="the number of trials per task that was run (default: read from the files)",
        )
        parser.add_argument("--model", default="", help="the model name for files that contain none")
        parser.add_argument(
            "--suite",
            default=OFFICIAL_SUITE_SLUG,
            help=f"the suite that was run (default: {OFFICIAL_SUITE_SLUG})",
        )
        parser.add_argument(
            "--separate",
            action="store_true",
            help="create new runs even for trials that are already imported",
        )
        base.add_json_option(parser)

    def run_command(self, options: Namespace) -> None:
        if options.accept_alarms and not options.publish:
            raise CommandError("--accept-alarms requires --publish.", returncode=2)
        upload = Upload(
            name=options.path.absolute().name,
            submitter=base.get_operator_name(),
            model=sanitize_text(options.model.strip()),
            publish=options.publish,
            accept_alarms=options.accept_alarms,
            error_rate=options.error_rate,
            trials=options.trials,
            suite=options.suite,
            separate=options.separate,
        )
        _import_with_progress(upload, options.path)
        _wait_for_recomputation(upload)
        runs = get_upload_runs(upload)
        print_runs(self, runs, as_json=options.json, as_list=True)
        for line in _iter_upload_report_lines(upload, runs):
            self.print_notice(strip_control_characters(line))
        if upload.publish and not all(run.published for run in runs):
            raise OperationError("The upload was imported, but not all of its runs could be published.")


def _import_with_progress(upload: Upload, path: Path) -> None:
    """Import `path` as `upload`, with a progress bar if standard error is a terminal."""
    console = Console(stderr=True)
    progress_display = Progress(console=console, transient=True, disable=not console.is_terminal)
    try:
        with raise_interrupt_on_signals(), progress_display:
            bar_id = progress_display.add_task("Importing", total=1)
            import_local_path(
                upload, path, lambda fraction: progress_display.update(bar_id, completed=fraction)
            )
    except OperationError as error:
        delete_orphaned_blobs()
        # The message can quote the uploaded files.
        message_lines = map(strip_control_characters, str(error).split("\n"))
        raise OperationError("\n".join(message_lines)) from None
    except KeyboardInterrupt:
        raise OperationError(
            "Interrupted. No partial run was stored, and the upload can be submitted again."
        ) from None


def _wait_for_recomputation(upload: Upload) -> None:
    active_runs = [run for run in get_upload_runs(upload) if run.is_active]
    if active_runs:
        # The worker cluster is slow to import, and most uploads do not require it.
        from claw_site.management.run_monitor import wait_for_runs

        wait_for_runs(active_runs)


def _iter_upload_report_lines(upload: Upload, runs: list[Run]) -> Iterator[str]:
    """Yield a summary of the skipped files, the duplicate results and the import report of each of `runs`."""
    for skipped_file_description in upload.skipped[:MAX_LISTED_ITEMS]:
        yield f"Skipped {skipped_file_description}."
    if duplicate_count := upload.count_duplicate_results():
        yield f"{duplicate_count:,} results were already imported, and were not added again."
    for run in runs:
        yield from _iter_run_report_lines(run)
        if not run.published and (upload.publish or len(runs) == 1):
            status = "withdrawn" if run.is_withdrawn else "not published"
            yield f"Run {run.pk} is {status}. Review it at {reverse('run-review', args=[run.pk])}"


def _iter_run_report_lines(run: Run) -> Iterator[str]:
    """Yield the entry count of each section of the import report, and the first entries of each alarm."""
    report = build_import_report(run)
    for section in report.sections:
        alarm_prefix = "ALARM: " if section.is_alarm else ""
        yield f"Run {run.pk}: {alarm_prefix}{section.title}: {section.entry_count:,}"
        if section.is_alarm:
            for entry in section.entries[:MAX_LISTED_ITEMS]:
                yield f"  {entry.subject} {entry.text}"
    if report.is_checking:
        yield f"Run {run.pk} is not fully checked: `clawboard resume {run.pk}` continues the check."
    elif report.alarm_sections and not run.published:
        yield f"To publish run {run.pk} despite its alarms, submit it with --publish --accept-alarms."
    if run.unranked:
        yield f"Run {run.pk} will not be ranked. {run.unranked}"
    if report.continued_run:
        yield (
            f"Run {run.pk} contains new trials of run {report.continued_run.pk}, "
            "and is merged into it when it is published."
        )
