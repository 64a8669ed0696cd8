"""The state that the format readers share while they parse one upload."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath

from grading.scoring import ScoringPolicy
from runs.errors import OperationError
from runs.models import Provenance
from runs.submissions.files.input_file import InputFile
from runs.submissions.files.spool import SpoolFile
from runs.submissions.formats.parsed import ParsedRun

MAX_REPORTED_ERRORS = 20


class ParseContext:
    """An upload's files and options, and the runs and error messages that its readers have produced so far.

    `default_model` names the runs whose files name no model. `on_progress` receives the fraction of bytes read.
    `declared_k` is the k that the submitter specified, if any.
    """

    def __init__(
        self,
        files: dict[PurePosixPath, InputFile],
        spool: SpoolFile,
        policy: ScoringPolicy,
        default_model: str,
        on_progress: Callable[[float], None],
        declared_k: int | None,
    ) -> None:
        self.files = files
        self.spool = spool
        self.policy = policy
        self.default_model = default_model
        self.declared_k = declared_k
        self.runs: list[ParsedRun] = []
        self.error_messages: list[str] = []
        self._on_progress = on_progress
        self._total_bytes = sum(file.size for file in files.values())
        self._read_bytes = 0

    def add_run(self, run: ParsedRun) -> None:
        """Add `run`, with `declared_k`, and with `default_model` if it names no model.

        Raise OperationError if both names are empty.
        """
        run.model = run.model or self.default_model
        if not run.model:
            problem = "does not name its model"
            if run.provenance == Provenance.UPLOADED:
                problem = f"contains only empty or truncated traces, and {problem}"
            raise OperationError(f"“{run.source}” {problem}. Specify the model name (--model).")
        if self.declared_k:
            run.details["k"] = self.declared_k
        self.runs.append(run)

    @contextmanager
    def track_file(self, file: InputFile) -> Iterator[None]:
        """Wrap the parsing of `file`: record an OperationError instead of raising it, then report progress.

        One rejection can therefore list several invalid files. Parsing stops after MAX_REPORTED_ERRORS.
        """
        try:
            yield
        except OperationError as error:
            self.error_messages.append(str(error))
            if len(self.error_messages) == MAX_REPORTED_ERRORS:
                last_line = f"Parsing stopped after {MAX_REPORTED_ERRORS} errors."
                raise OperationError("\n".join([*self.error_messages, last_line])) from None
        self.report_file_read(file)

    def report_file_read(self, file: InputFile) -> None:
        """Add the size of `file` to the bytes read, and call `on_progress`."""
        self._read_bytes += file.size
        self._on_progress(self._read_bytes / (self._total_bytes or 1))
