"""Access to the files in a task directory, without following symbolic links."""

import mimetypes
from pathlib import Path

from grading.evidence.blob_store import BlobStore
from grading.evidence.schema import Media
from tasks_app.loaders.yaml_parsing import TaskFileError

# Installers and file managers create these next to a task's files.
IGNORED_FILE_NAMES = {"__pycache__", ".DS_Store", "Thumbs.db"}
MAX_DIRECTORY_FILE_COUNT = 10_000
MAX_DIRECTORY_BYTES = 1_000_000_000


def require_contained_path(directory: Path, path: Path) -> Path:
    """Return `path`. Raise `TaskFileError` if it is outside `directory`, is a special file or uses a symlink.

    A link that stays inside `directory` is rejected too, because it could expose the rubric in the workspace.
    """
    if not path.is_relative_to(directory) or ".." in path.relative_to(directory).parts:
        raise TaskFileError(path, f"is outside the directory {directory}")
    intermediate_directory_count = len(path.parts) - len(directory.parts) - 1
    for component in (path, *path.parents[:intermediate_directory_count]):
        if component.is_symlink():
            raise TaskFileError(component, "is a symbolic link; replace it with a copy of its target")
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise TaskFileError(path, "is neither a regular file nor a directory")
    return path


def resolve_task_path(task_path: Path, relative_path: str) -> Path:
    """Return the validated path of `relative_path` in the directory of the task.yaml at `task_path`."""
    return require_contained_path(task_path.parent, task_path.parent / relative_path)


def store_directory_files(task_path: Path, directory_name: str, blobs: BlobStore) -> dict[str, Media]:
    """Store all files under the task's subdirectory `directory_name`, and return them by relative path.

    The limits on file count and total size are enforced before any file is read.
    """
    directory = resolve_task_path(task_path, directory_name)
    paths = _list_file_paths(directory)
    total_bytes = sum(path.stat().st_size for path in paths)
    if len(paths) > MAX_DIRECTORY_FILE_COUNT or total_bytes > MAX_DIRECTORY_BYTES:
        raise TaskFileError(
            directory,
            f"contains more than {MAX_DIRECTORY_FILE_COUNT:,} files or {MAX_DIRECTORY_BYTES:,} bytes",
        )
    media_by_path = {}
    for path in paths:
        relative_path = path.relative_to(directory).as_posix()
        content = path.read_bytes()
        mime_type = mimetypes.guess_type(relative_path)[0] or "application/octet-stream"
        media_by_path[relative_path] = Media(
            digest=blobs.put(content), mime=mime_type, size=len(content), label=relative_path
        )
    return media_by_path


def _list_file_paths(directory: Path) -> list[Path]:
    """Return the sorted, validated paths of all files under `directory`, except `IGNORED_FILE_NAMES`."""
    file_paths = []
    for path in sorted(directory.rglob("*")):
        is_ignored = not IGNORED_FILE_NAMES.isdisjoint(path.relative_to(directory).parts)
        if not is_ignored and require_contained_path(directory, path).is_file():
            file_paths.append(path)
    return file_paths
