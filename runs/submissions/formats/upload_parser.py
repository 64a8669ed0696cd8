"""Parsing of an unpacked upload into runs, by the readers of the registered formats."""

from collections.abc import Callable

from grading.scoring import ScoringPolicy
from runs.errors import OperationError
from runs.submissions.files import limits
from runs.submissions.files.archives import UnpackedUpload
from runs.submissions.formats.claimed_scores import flag_scores_without_messages
from runs.submissions.formats.detection import FileProbe
from runs.submissions.formats.parse_context import ParseContext
from runs.submissions.formats.parsed import ParsedRun
from runs.submissions.formats.registry import FORMATS

_MAX_LISTED_SKIPPED_FILES = 5


def parse_runs(
    upload: UnpackedUpload,
    policy: ScoringPolicy,
    default_model: str,
    on_progress: Callable[[float], None],
    declared_k: int | None = None,
) -> list[ParsedRun]:
    """Return the non-empty runs in `upload`, and add the files of unknown format to `upload.skipped_files`.

    `default_model` names the runs whose files name no model. `declared_k` overrides the k of the files.
    Raise OperationError, with one line for each invalid file, unless the entire upload is valid.
    """
    files = {path: upload.files[path] for path in sorted(upload.files, key=lambda path: path.parts)}
    context = ParseContext(files, upload.spool, policy, default_model, on_progress, declared_k)
    readers = [file_format.create_reader(context) for file_format in FORMATS]
    for file in files.values():
        probe = FileProbe(file, is_only_file=len(files) == 1)
        if not any(reader.accept_file(probe) for reader in readers):
            upload.skipped_files.append(f"{file.path.name}: {_get_skip_reason(probe)}")
    for reader in readers:
        reader.parse_accepted_files()
    if context.error_messages:
        raise OperationError("\n".join(context.error_messages))
    runs = [run for run in context.runs if run.trials or run.results or run.totals]
    if not runs:
        raise OperationError(_format_no_results_message(upload.skipped_files))
    _validate_result_counts(runs)
    for run in runs:
        flag_scores_without_messages(run)
    return runs


def _get_skip_reason(probe: FileProbe) -> str:
    if probe.has_untyped_json_lines:
        return (
            "its lines are JSON objects without a `type`, so it is not a trace. To import rows of scores, save "
            "them as CSV with the columns `model`, `task_id`, `trial` and `score`"
        )
    return "not a supported results file"


def _format_no_results_message(skipped_files: list[str]) -> str:
    """Return an error message with the accepted formats, and why the first files were skipped."""
    descriptions = "; ".join(file_format.description for file_format in FORMATS)
    lines = [f"The upload contains no results. Expected one of: {descriptions}."]
    lines += [f"Skipped {message}." for message in skipped_files[:_MAX_LISTED_SKIPPED_FILES]]
    return "\n".join(lines)


def _validate_result_counts(runs: list[ParsedRun]) -> None:
    """Raise OperationError if `runs` exceeds the limit on runs, results or task ids."""
    limits.validate_count(len(runs), limits.MAX_RUNS, "runs")
    task_keys: list[str] = []
    for run in runs:
        task_keys += [trial.task_key for trial in run.trials]
        task_keys += [result.task_key for result in run.results]
    limits.validate_count(len(task_keys), limits.MAX_RESULTS, "results")
    limits.validate_count(len(set(task_keys)), limits.MAX_TASKS, "task ids")
