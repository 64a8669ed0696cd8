"""The set of tasks that each board covers."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from django.db.models import Exists, OuterRef, QuerySet

from claw_site.leaderboard.ranking.published_runs import PublishedRuns, memoize_per_snapshot
from runs.models import TaskResult
from tasks_app.groups import (
    BOARD_COVERAGE,
    BOARD_LABELS,
    GROUP_BY_CATEGORY,
    UNTAGGED_LANGUAGE,
    format_scope_label,
    format_scope_query,
)
from tasks_app.models import SuiteVersion, Task
from tasks_app.official_ids import parse_official_task_id


class PlannedTask(NamedTuple):
    """One task of a suite version.

    Until the official suite is registered, `task_ids` lists every Task whose key has the same code, and
    `language` is empty, which means unknown: most official ids do not name their language.
    """

    key: str
    task_ids: tuple[int, ...]
    group: str
    category: str
    language: str
    cluster_index: int


@dataclass(frozen=True)
class TaskScope:
    """The tasks of one board, restricted to `language` unless that is empty.

    `planned_tasks` has fewer than `planned_task_count` items only while an unregistered suite has tasks
    for which no published run has a result.
    """

    board_name: str
    language: str
    planned_task_count: int
    planned_tasks: tuple[PlannedTask, ...]

    def __hash__(self) -> int:
        # Omits `planned_tasks`, which would be hashed again on every cache lookup.
        return hash((self.board_name, self.language, self.planned_task_count))

    @cached_property
    def index_by_task_id(self) -> dict[int, int]:
        """The index in `planned_tasks` of each task id."""
        return {task_id: index for index, task in enumerate(self.planned_tasks) for task_id in task.task_ids}

    @property
    def label(self) -> str:
        return format_scope_label(BOARD_LABELS[self.board_name], self.language)

    @cached_property
    def query_string(self) -> str:
        return format_scope_query(self.board_name, self.language)

    @property
    def has_all_tasks(self) -> bool:
        return len(self.planned_tasks) == self.planned_task_count

    @property
    def cluster_indexes(self) -> list[int]:
        """The cluster of each of `planned_tasks`."""
        return [task.cluster_index for task in self.planned_tasks]

    @property
    def cluster_count(self) -> int | None:
        """The number of clusters, or None unless all tasks are known."""
        return len(set(self.cluster_indexes)) if self.has_all_tasks else None

    @property
    def languages(self) -> list[str]:
        """The sorted language codes of the tasks. Empty unless the language of every task is known."""
        languages = {task.language for task in self.planned_tasks}
        return sorted(languages) if self.has_all_tasks and "" not in languages else []


def get_board_names(version: SuiteVersion) -> list[str]:
    """Return the names of the boards on which `version` has at least one task."""
    return [
        board_name
        for board_name, subsets in BOARD_COVERAGE.items()
        if any(version.sizes.get(subset) for subset in subsets)
    ]


def get_main_board_names(version: SuiteVersion) -> list[str]:
    """Return the overall and group boards of `version`, without the category boards."""
    return [board_name for board_name in get_board_names(version) if board_name not in GROUP_BY_CATEGORY]


@memoize_per_snapshot(max_size=256)
def get_task_scope(
    published_runs: PublishedRuns, version: SuiteVersion, board_name: str, language: str = ""
) -> TaskScope:
    """Return the tasks of `version` on the board `board_name`. An empty `language` selects all languages."""
    subsets = BOARD_COVERAGE[board_name]
    planned_tasks = tuple(
        task
        for task in _load_planned_tasks(published_runs, version)
        if (task.group in subsets or task.category in subsets) and language in ("", task.language)
    )
    if version.is_registered or language:
        planned_task_count = len(planned_tasks)
    else:
        planned_task_count = sum(version.sizes.get(subset, 0) for subset in subsets)
    return _intern_scope(TaskScope(board_name, language, planned_task_count, planned_tasks))


@lru_cache(maxsize=256)
def _intern_scope(scope: TaskScope) -> TaskScope:
    """Return one shared instance for equal scopes, so that cache lookups match by identity."""
    return scope


@memoize_per_snapshot(max_size=16)
def _load_planned_tasks(_published_runs: PublishedRuns, version: SuiteVersion) -> list[PlannedTask]:
    """Return all known tasks of `version`, ordered by key."""
    tasks = _get_known_tasks(version).order_by("key")
    rows = tasks.values_list("pk", "key", "group", "category", "language", "cluster")
    tasks_by_code: dict[str, PlannedTask] = {}
    index_by_cluster: dict[str, int] = {}
    for task_id, key, group, category, language, cluster in rows:
        code, language = key, language or UNTAGGED_LANGUAGE
        if version.is_unregistered_official:
            official_id = parse_official_task_id(key)
            if not official_id:
                continue
            code, group, category = official_id.code, official_id.group, ""
            language, cluster = "", official_id.cluster
        if code in tasks_by_code:
            task = tasks_by_code[code]
            tasks_by_code[code] = task._replace(task_ids=(*task.task_ids, task_id))
        else:
            cluster_index = index_by_cluster.setdefault(cluster, len(index_by_cluster))
            tasks_by_code[code] = PlannedTask(key, (task_id,), group, category, language, cluster_index)
    return list(tasks_by_code.values())


def _get_known_tasks(version: SuiteVersion) -> QuerySet[Task]:
    """Return the registered tasks of `version` or, if it is unregistered, those with a published result."""
    if version.is_registered:
        return Task.objects.filter(memberships__suite_version=version)
    published_results = TaskResult.objects.filter(
        task=OuterRef("pk"), run__published=True, run__suite_version=version
    )
    return Task.objects.filter(Exists(published_results), suite=version.suite_id)
