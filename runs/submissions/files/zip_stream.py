"""Streaming creation of zip archives, with memory use bounded by the largest member."""

import zipfile
from collections.abc import Iterable, Iterator
from typing import Any

ZIP_MIME_TYPE = "application/zip"
# A member's path and content.
ZipMember = tuple[str, bytes]


class _WriteBuffer:
    """A write-only, unseekable file object that collects zipfile's output until it is drained."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, chunk: bytes) -> int:
        self._chunks.append(chunk)
        return len(chunk)

    def flush(self) -> None:
        pass

    def drain_bytes(self) -> bytes:
        """Return and discard everything that was written since the previous call."""
        content = b"".join(self._chunks)
        self._chunks.clear()
        return content


def iter_zip_chunks(members: Iterable[ZipMember]) -> Iterator[bytes]:
    """Yield a zip archive of `members`: one chunk for each member, and a last one for the index."""
    buffer: Any = _WriteBuffer()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
        for path, content in members:
            archive.writestr(path, content)
            yield buffer.drain_bytes()
    yield buffer.drain_bytes()
