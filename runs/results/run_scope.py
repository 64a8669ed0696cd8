"""A run's task results and metrics, restricted to the tasks of one board and language."""

from django.db.models import Q, QuerySet

from runs.errors import OperationError
from runs.models import Run, TaskResult
from runs.results.run_summary import AggregateMetrics, RunSummary, ScopedMetrics, compute_aggregate_metrics
from tasks_app.groups import BOARD_COVERAGE, GROUP_BY_CATEGORY, UNTAGGED_LANGUAGE
from tasks_app.models import SuiteVersion, Task


def compute_scoped_metrics(run: Run, summary: RunSummary, board_name: str, language: str) -> ScopedMetrics:
    """Return the metrics of `run` on the board `board_name` or, if that is empty, on its default board.

    Raise OperationError if the board does not exist, or if its tasks in `language` are unknown.
    """
    board_name = board_name or summary.default_scope.board_name
    if not board_name:
        return summary.default_scope
    if board_name not in BOARD_COVERAGE:
        raise OperationError(f"Invalid board “{board_name}”: expected one of {', '.join(BOARD_COVERAGE)}.")
    if not language and board_name not in GROUP_BY_CATEGORY:
        return ScopedMetrics(board_name, summary.metrics_by_board.get(board_name, AggregateMetrics()))
    version = run.suite_version
    if version.is_unregistered_official:
        raise OperationError(
            f"The task categories and languages of {version} are unknown until it is registered with "
            "`clawboard suite add`."
        )
    if language and not (language.isprintable() and _get_tasks(version, board_name, language).exists()):
        raise OperationError(f"Invalid language “{language}”: board “{board_name}” has no task in it.")
    task_count = (
        _get_tasks(version, board_name, language).count() if language else version.sizes.get(board_name, 0)
    )
    results = list(get_scoped_results(run, board_name, language))
    return ScopedMetrics(board_name, compute_aggregate_metrics(results, run.k, task_count), language)


def get_scoped_results(run: Run, board_name: str, language: str) -> QuerySet[TaskResult]:
    """Return the results of `run` on the board `board_name`. An empty `language` selects all languages."""
    return run.results.filter(task__in=_get_tasks(run.suite_version, board_name, language))


def _get_tasks(version: SuiteVersion, board_name: str, language: str) -> QuerySet[Task]:
    subsets = BOARD_COVERAGE[board_name]
    tasks = Task.objects.filter(Q(group__in=subsets) | Q(category__in=subsets), suite=version.suite_id)
    if version.is_registered:
        tasks = tasks.filter(memberships__suite_version=version)
    if language:
        tasks = tasks.filter(language="" if language == UNTAGGED_LANGUAGE else language)
    return tasks
