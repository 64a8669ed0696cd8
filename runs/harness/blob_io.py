"""Asynchronous reads and writes of files in the blob store."""

import asyncio
import mimetypes

from grading.evidence.blob_store import BlobStore
from grading.evidence.schema import Media


async def store_media(blobs: BlobStore, content: bytes, mime_type: str, label: str) -> Media:
    """Store `content` as a blob, and return the reference to record in the evidence."""
    digest = await asyncio.to_thread(blobs.put, content)
    return Media(digest, mime_type, len(content), label)


async def load_blob_files(blobs: BlobStore, digest_by_path: dict[str, str]) -> dict[str, bytes]:
    """Return the content of each blob in `digest_by_path`, by path."""

    def read_blobs() -> dict[str, bytes]:
        return {path: blobs.get(digest) for path, digest in digest_by_path.items()}

    return await asyncio.to_thread(read_blobs)


def guess_mime_type(file_name: str) -> str:
    # The leading slash prevents a name such as `data:text/html,x` from being parsed as a URL.
    return mimetypes.guess_type(f"/{file_name}")[0] or "application/octet-stream"
