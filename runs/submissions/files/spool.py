"""Temporary disk storage for data that is too large for an import to retain in memory."""

import io
import os
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO, Any, Self

READ_BUFFER_BYTES = 1 << 16


@dataclass(frozen=True, slots=True)
class SpoolSegment:
    """A byte range of a SpoolFile, readable for as long as that file is open."""

    file_descriptor: int
    start_offset: int
    size: int

    def read_bytes(self, offset: int = 0, max_bytes: int | None = None) -> bytes:
        """Read up to `max_bytes`, by default all that remain, from `offset` within the segment."""
        byte_count = max(0, self.size - offset)
        if max_bytes is not None:
            byte_count = min(byte_count, max_bytes)
        return os.pread(self.file_descriptor, byte_count, self.start_offset + offset)

    def open_stream(self) -> IO[bytes]:
        return io.BufferedReader(_SegmentReader(self), READ_BUFFER_BYTES)


class SpoolFile:
    """An append-only temporary file. It has no name, so a killed process leaves nothing on disk.

    Any thread may read segments, but only one may call `append_segment`.
    """

    def __enter__(self) -> Self:
        self._file = tempfile.TemporaryFile(prefix="clawboard-upload-")
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def append_segment(self, chunks: Iterable[bytes]) -> SpoolSegment:
        """Write `chunks` at the end of the file, and return the segment that contains them."""
        start_offset = self._file.tell()
        self._file.writelines(chunks)
        self._file.flush()
        return SpoolSegment(self._file.fileno(), start_offset, self._file.tell() - start_offset)


class _SegmentReader(io.RawIOBase):
    """A seekable raw stream over one segment, with a position of its own."""

    def __init__(self, segment: SpoolSegment) -> None:
        self._segment = segment
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._segment.size}
        self._position = max(0, origins[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        content = self._segment.read_bytes(self._position, len(buffer))
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)
