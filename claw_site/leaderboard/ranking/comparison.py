"""The paired, task-by-task comparison of two runs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from claw_site.leaderboard.ranking.boards import Board
from claw_site.leaderboard.ranking.metrics import RunMetrics, compute_metrics_on_shared_tasks
from claw_site.leaderboard.ranking.result_cache import CachedTaskResult
from claw_site.leaderboard.ranking.task_scopes import PlannedTask

if TYPE_CHECKING:
    from grading.statistics.intervals import PairedDifference


class DifferingTask(NamedTuple):
    """A task on which two runs differ in Pass^k."""

    planned_task: PlannedTask
    result_a: CachedTaskResult
    result_b: CachedTaskResult


@dataclass(frozen=True)
class RunComparison:
    """The metrics of two runs on the same tasks."""

    metrics_a: RunMetrics
    metrics_b: RunMetrics

    @property
    def has_different_judges(self) -> bool:
        return set(self.metrics_a.judge_names) != set(self.metrics_b.judge_names)

    def compute_difference(self, metric_name: str = "pass_hat_k") -> "PairedDifference | None":
        """Return run A's value of `metric_name` minus run B's, with its 95% margin."""
        from grading.statistics.intervals import compute_paired_difference

        return compute_paired_difference(
            self.metrics_a.result_columns[metric_name],
            self.metrics_b.result_columns[metric_name],
            self.metrics_a.scope.cluster_indexes,
        )

    def find_differing_tasks(self) -> list[DifferingTask]:
        paired_results = zip(
            self.metrics_a.scope.planned_tasks,
            self.metrics_a.results_by_task_index.values(),
            self.metrics_b.results_by_task_index.values(),
            strict=True,
        )
        return [
            DifferingTask(planned_task, result_a, result_b)
            for planned_task, result_a, result_b in paired_results
            if result_a.pass_hat_k != result_b.pass_hat_k
        ]


def compare_runs(metrics_a: RunMetrics, metrics_b: RunMetrics) -> RunComparison | None:
    """Compare two runs on the tasks that have k graded trials in both. Return None if there are none."""
    shared_metrics = compute_metrics_on_shared_tasks([metrics_a, metrics_b])
    return RunComparison(*shared_metrics) if shared_metrics else None


def compute_top_two_difference(board: Board) -> "PairedDifference | None":
    """Return the first row's lead in Pass^k over the second, or None unless both have task results."""
    if len(board.ranked_rows) < 2:
        return None
    comparison = compare_runs(board.ranked_rows[0].metrics, board.ranked_rows[1].metrics)
    return comparison.compute_difference() if comparison else None
