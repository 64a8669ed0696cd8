"""The types with which a format package declares how its files are detected, read and exported."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from runs.models import Run
from runs.submissions.formats.detection import FileProbe
from runs.submissions.formats.parse_context import ParseContext

RunWriter = Callable[[Run], Iterator[bytes]]


class FormatReader(Protocol):
    """Detects and reads the files of one format in one upload."""

    def accept_file(self, probe: FileProbe) -> bool:
        """Return whether `probe.file` belongs to this format, and if so remember it for `parse_accepted_files`.

        Called once, in path order, for each file that no earlier format in the registry accepted.
        """

    def parse_accepted_files(self) -> None:
        """Parse the accepted files, and add their runs to the context. Called after all files are offered."""


@dataclass(frozen=True)
class ExportFormat:
    """One download of a run. `name` identifies it in URLs and in `clawboard export --as`.

    `iter_score_only_content` writes the variant that visitors may download from a private suite. Without it,
    they cannot download this format.
    """

    name: str
    mime_type: str
    iter_content: RunWriter
    iter_score_only_content: RunWriter | None = None


@dataclass(frozen=True)
class Format:
    """A family of result files. `description` names them in the error for an upload without results."""

    description: str
    create_reader: Callable[[ParseContext], FormatReader]
    exports: tuple[ExportFormat, ...] = ()
