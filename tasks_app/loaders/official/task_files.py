"""Access to the files that an official task refers to, restricted to its checkout."""

import mimetypes
from dataclasses import dataclass, field
from pathlib import Path

from grading.evidence.blob_store import BlobStore
from grading.evidence.schema import Media
from tasks_app.loaders.yaml_parsing import TaskFileError

LFS_POINTER_PREFIX = b"version https://git-lfs.github.com/spec/"


@dataclass
class OfficialTaskFiles:
    """Reads the files of one task. `missing_files` collects the distinct paths that could not be read."""

    checkout_root: Path
    task_directory: Path
    blobs: BlobStore
    missing_files: list[str] = field(default_factory=list)

    @property
    def task_path(self) -> Path:
        return self.task_directory / "task.yaml"

    def resolve_path(self, relative_path: str) -> Path:
        """Join `relative_path` to the task directory, or to the checkout root if it starts with `tasks/`.

        Raise `TaskFileError` if it resolves outside the checkout, is absolute, or contains `..`.
        """
        base_directory = self.checkout_root if relative_path.startswith("tasks/") else self.task_directory
        path = base_directory / relative_path
        if not path.resolve().is_relative_to(self.checkout_root):
            raise TaskFileError(self.task_path, f"`{relative_path}` resolves outside the checkout")
        if Path(relative_path).is_absolute() or ".." in Path(relative_path).parts:
            raise TaskFileError(self.task_path, f"`{relative_path}` must be a relative path without `..`")
        return path

    def read_file(self, relative_path: str) -> bytes | None:
        """Return the content of a file. If it is absent or a Git LFS pointer, list it as missing and return None."""
        path = self.resolve_path(relative_path)
        if path.is_file():
            content = path.read_bytes()
            if not content.startswith(LFS_POINTER_PREFIX):
                return content
        display_path = relative_path.removeprefix(f"tasks/{self.task_directory.name}/")
        if display_path not in self.missing_files:
            self.missing_files.append(display_path)
        return None

    def read_text(self, relative_path: str) -> str:
        """Return the content of a file as text, or an empty string if the file is missing."""
        return (self.read_file(relative_path) or b"").decode(errors="replace")

    def store_file(self, relative_path: str) -> Media | None:
        """Store a file in `blobs` and return its reference, or None if the file is missing."""
        content = self.read_file(relative_path)
        if content is None:
            return None
        mime_type = mimetypes.guess_type(relative_path)[0] or "text/plain"
        return Media(digest=self.blobs.put(content), mime=mime_type, size=len(content), label=relative_path)

    def store_files(self, relative_paths: list[str]) -> dict[str, Media]:
        """Store files in `blobs` and return their references by path. Missing files are omitted."""
        media_by_path = {}
        for relative_path in relative_paths:
            if media := self.store_file(relative_path):
                media_by_path[relative_path] = media
        return media_by_path
