"""Loads the tasks to check, from a directory or from a registered suite."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from grading.rubric import Rubric
from grading.scoring import ScoringPolicy
from runs.errors import OperationError
from runs.scripted.responses import ScriptSteps
from runs.scripted.script_registry import REFERENCE_SOLUTION_NAME, SolutionScripts
from tasks_app import blobs
from tasks_app.loaders.native.loader import (
    find_suite_or_task_directory,
    list_task_file_paths,
    load_suite_file,
    load_task,
)
from tasks_app.loaders.yaml_parsing import TaskFileError
from tasks_app.models import Suite
from tasks_app.spec import SnapshotPlan, TaskSpec


class InMemoryBlobStore:
    """A blob store that writes only to memory. Reads fall back to the site's persistent storage."""

    def __init__(self) -> None:
        self._content_by_digest: dict[str, bytes] = {}

    def put(self, content: bytes) -> str:
        digest = blobs.compute_digest(content)
        self._content_by_digest[digest] = content
        return digest

    def get(self, digest: str) -> bytes:
        if digest in self._content_by_digest:
            return self._content_by_digest[digest]
        return blobs.get(digest)


@dataclass(frozen=True)
class TaskUnderTest:
    """The parts of a task that are needed to run and grade its scripted solutions."""

    spec: TaskSpec
    snapshot: SnapshotPlan
    rubric: Rubric
    solutions: SolutionScripts

    @property
    def reference_solution(self) -> ScriptSteps:
        return self.solutions[REFERENCE_SOLUTION_NAME]


@dataclass(frozen=True)
class SuiteUnderTest:
    """The selected tasks of a suite. `tasks` maps each id to its task, or to the error from loading it."""

    slug: str
    policy: ScoringPolicy
    tasks: dict[str, TaskUnderTest | TaskFileError]


def load_suite_under_test(
    path_or_slug: str, globs: Sequence[str], blob_store: InMemoryBlobStore
) -> SuiteUnderTest:
    """Load the tasks whose ids match one of `globs`, or all tasks if `globs` is empty.

    `path_or_slug` is the directory or YAML file of a suite or a task, or the slug of a registered suite. For a
    single task, `globs` is ignored.
    """
    directory = find_suite_or_task_directory(path_or_slug)
    if directory is None:
        return _load_registered_suite(path_or_slug, globs)
    if (directory / "task.yaml").is_file():
        task_directory = directory.resolve()
        return _load_suite_directory(task_directory.parent, [task_directory.name], blob_store)
    return _load_suite_directory(directory, globs, blob_store)


def _load_registered_suite(slug: str, globs: Sequence[str]) -> SuiteUnderTest:
    suite = Suite.objects.filter(slug=slug).first()
    if suite is None or suite.current is None:
        known_slugs = ", ".join(Suite.objects.order_by("slug").values_list("slug", flat=True))
        raise OperationError(
            f"`{slug}` is neither a directory with a suite.yaml nor a registered suite ({known_slugs})."
        )
    suite_tasks = {suite_task.task.key: suite_task for suite_task in suite.current.members.select_related()}
    if not any(suite_task.solutions for suite_task in suite_tasks.values()):
        raise OperationError(f"The tasks of suite `{slug}` have no scripted solutions to check.")
    tasks: dict[str, TaskUnderTest | TaskFileError] = {}
    for task_id in _filter_task_ids(sorted(suite_tasks), globs):
        suite_task = suite_tasks[task_id]
        definition = suite_task.task_version.definition
        rubric = suite_task.rubric_version.rubric
        tasks[task_id] = TaskUnderTest(definition.spec, definition.snapshot, rubric, suite_task.solutions)
    return SuiteUnderTest(slug=slug, policy=suite.current.policy, tasks=tasks)


def _load_suite_directory(
    suite_directory: Path, globs: Sequence[str], blob_store: InMemoryBlobStore
) -> SuiteUnderTest:
    suite = load_suite_file(suite_directory)
    paths_by_task_id = {path.parent.name: path for path in list_task_file_paths(suite_directory)}
    tasks: dict[str, TaskUnderTest | TaskFileError] = {}
    for task_id in _filter_task_ids(list(paths_by_task_id), globs):
        try:
            task = load_task(paths_by_task_id[task_id], blob_store)
        except TaskFileError as error:
            tasks[task_id] = error
        else:
            tasks[task_id] = TaskUnderTest(task.spec, task.snapshot, task.rubric, task.solutions)
    return SuiteUnderTest(slug=suite.slug, policy=suite.scoring, tasks=tasks)


def _filter_task_ids(task_ids: list[str], globs: Sequence[str]) -> list[str]:
    """Return the `task_ids` that match one of `globs`, ignoring case. Every glob must match at least one."""
    selected_ids: set[str] = set()
    for glob in globs or ["*"]:
        matching_ids = {task_id for task_id in task_ids if fnmatchcase(task_id.casefold(), glob.casefold())}
        if not matching_ids:
            raise OperationError(f"`{glob}` matches no task of the suite.")
        selected_ids |= matching_ids
    return [task_id for task_id in task_ids if task_id in selected_ids]
