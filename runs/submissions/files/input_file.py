"""Read access to one file of an upload, whether it is on disk, in an archive or in storage."""

import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO

from runs.errors import OperationError
from runs.submissions.files import limits

SNAPSHOT_DIRECTORY_SUFFIX = "_snapshot"
CORRUPT_ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    gzip.BadGzipFile,
    lzma.LZMAError,
    zlib.error,
    EOFError,
)


@dataclass(frozen=True, slots=True)
class InputFile:
    """A file of an upload. `path` is its name within the upload, and is never opened as a filesystem path."""

    path: PurePosixPath
    size: int
    opener: Callable[[], IO[bytes]]

    def __str__(self) -> str:
        return format_short_path(self.path)

    @property
    def is_in_snapshot(self) -> bool:
        """Whether this is an agent's output file, which must not be unpacked or parsed as results."""
        return self.path.parent.name.endswith(SNAPSHOT_DIRECTORY_SUFFIX) and self.path.suffix != ".jsonl"

    def read_bytes(self) -> bytes:
        """Read the entire file. Raise OperationError if it is unreadable or exceeds MAX_FILE_BYTES."""
        self.validate_size(limits.MAX_FILE_BYTES)
        with self._open_stream() as stream:
            return stream.read()

    def read_prefix(self, max_bytes: int) -> bytes:
        """Read up to `max_bytes` from the start of a file of any size."""
        with self._open_stream() as stream:
            return stream.read(max_bytes)

    def iter_lines(self) -> Iterator[bytes]:
        """Yield each line with its terminator.

        An oversized line is split after MAX_LINE_BYTES + 1 bytes, so that the caller can detect and reject it.
        """
        self.validate_size(limits.MAX_FILE_BYTES)
        with self._open_stream() as stream:
            while line := stream.readline(limits.MAX_LINE_BYTES + 1):
                yield line

    def validate_size(self, max_bytes: int) -> None:
        validate_file_size(self.path, self.size, max_bytes)

    @contextmanager
    def _open_stream(self) -> Iterator[IO[bytes]]:
        """Open the file, and convert decompression and permission errors to OperationError."""
        try:
            with self.opener() as stream:
                yield stream
        except PermissionError as error:
            raise OperationError(f"Cannot read {self}: {error.strerror}.") from None
        except (*CORRUPT_ARCHIVE_ERRORS, UnicodeError, NotImplementedError) as error:
            raise OperationError(f"{self} is corrupt or unreadable ({type(error).__name__}).") from None


def format_short_path(path: PurePosixPath) -> str:
    """Return the last two components of `path`. Earlier ones may reveal the submitter's own directories."""
    return "/".join(path.parts[-2:])


def validate_file_size(path: PurePosixPath, size: int, max_bytes: int) -> None:
    """Raise OperationError, naming `path`, if `size` exceeds `max_bytes`."""
    if size > max_bytes:
        raise OperationError(
            f"{format_short_path(path)} is larger than {limits.format_byte_size(max_bytes)}, "
            "the limit for a file of this type."
        )
