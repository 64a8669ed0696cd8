"""Lookup of a snapshot's artifacts: collected files, verifier output and rendered frames."""

from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Literal

from grading.checks.base import GradingContext
from grading.checks.text_matching import flatten_to_text
from grading.checks.tool_calls import list_observed_calls
from grading.evidence.citations import Citation, cite_item
from grading.evidence.errors import InfrastructureError
from grading.evidence.sanitization import sanitize_text
from grading.evidence.schema import NO_SUCH_FILE_ERROR, Artifact, Evidence, Step
from grading.verdicts import Finding

WORKSPACE_PREFIX = "/workspace/"
READ_ONLY_TOOLS = ("Read", "Glob", "Grep", "ReadMedia", "Download", "BrowserScreenshot")


def strip_workspace_prefix(path: str) -> str:
    return path.removeprefix(WORKSPACE_PREFIX).removeprefix("./")


def matches_glob(glob: str, path: str) -> bool:
    """Return whether `path` matches `glob`. `*` matches within a directory, and `**` across directories."""
    return _matches_segments(strip_workspace_prefix(glob).split("/"), strip_workspace_prefix(path).split("/"))


def _matches_segments(patterns: list[str], segments: list[str]) -> bool:
    if not patterns or not segments:
        return not patterns and not segments
    pattern, *remaining_patterns = patterns
    if pattern == "**":
        if not remaining_patterns:
            return True
        return any(_matches_segments(remaining_patterns, segments[start:]) for start in range(len(segments)))
    # The equality test matches a name that contains glob characters, such as `[1].txt`.
    is_match = segments[0] == pattern or fnmatchcase(segments[0], pattern)
    return is_match and _matches_segments(remaining_patterns, segments[1:])


def find_matching_files(evidence: Evidence, glob: str) -> list[Artifact]:
    """Return the files that match `glob` and whose content was collected, even if truncated."""
    return [
        artifact
        for artifact in evidence.artifacts
        if artifact.kind == "file" and artifact.media and matches_glob(glob, artifact.name)
    ]


def find_incomplete_files(evidence: Evidence, glob: str) -> list[Artifact]:
    """Return the files that match `glob` and exist, but were truncated or could not be collected."""
    files = []
    for artifact in evidence.artifacts:
        is_existing_file = artifact.kind == "file" and artifact.error != NO_SUCH_FILE_ERROR
        is_incomplete = bool(artifact.error) or artifact.is_truncated
        if is_existing_file and is_incomplete and matches_glob(glob, artifact.name):
            files.append(artifact)
    return files


def get_named_artifacts(evidence: Evidence, kind: Literal["verifier", "render"], name: str) -> list[Artifact]:
    """Return a verifier's output or a render's frames. Raise InfrastructureError if there are none."""
    artifacts = [
        artifact for artifact in evidence.artifacts if artifact.kind == kind and artifact.name == name
    ]
    if not artifacts:
        raise InfrastructureError(
            "grader", f"The snapshot contains no {kind} `{name}`. Run the task again to collect it."
        )
    return artifacts


def read_artifact_text(context: GradingContext, artifact: Artifact) -> str:
    """Return the content of `artifact` decoded as UTF-8, or its stdout if it is a verifier or has none."""
    if artifact.kind == "verifier" or not artifact.media:
        return artifact.stdout
    content = context.blobs.get(artifact.media.digest)
    return sanitize_text(content.decode("utf-8-sig", "replace"))


def cite_last_file_write(evidence: Evidence, path: str) -> list[Citation]:
    """Cite the last call that could have modified `path` and that names the file or, failing that, a parent."""
    write_calls = [
        call
        for call in list_observed_calls(evidence)
        if isinstance(call.item, Step) and call.tool not in READ_ONLY_TOOLS
    ]
    for segment in reversed(PurePosixPath(strip_workspace_prefix(path)).parts):
        for call in reversed(write_calls):
            if segment in flatten_to_text(call.arguments):
                return call.build_citations(evidence, quote=segment)
    return []


def build_missing_file_finding(context: GradingContext, path: str) -> Finding:
    """Score 0 for a `path` with no collected content. Raise InfrastructureError if the snapshot is incomplete."""
    context.require_complete_channel("snapshot")
    if incomplete_files := find_incomplete_files(context.evidence, path):
        file = incomplete_files[0]
        return Finding(
            0.0, f"Expected the file {path}. It was not collected: {file.error}", [cite_item(file)]
        )
    return Finding(0.0, f"Expected the file {path}. It does not exist.", [Citation("snapshot")])
