"""The protocol of content-addressed storage."""

from typing import Protocol


class BlobStore(Protocol):
    """Content-addressed storage: `put` returns the SHA-256 digest that `get` takes."""

    def put(self, content: bytes) -> str: ...
    def get(self, digest: str) -> bytes: ...
