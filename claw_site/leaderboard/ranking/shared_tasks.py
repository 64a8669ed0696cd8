"""The comparison of an incomplete run with the ranked runs, on the tasks that they share."""

from collections.abc import Sequence
from math import fsum
from typing import NamedTuple

from claw_site.leaderboard.ranking.metrics import COMPARISON_DECIMALS, RunMetrics


class SharedTaskComparison(NamedTuple):
    """Values of Pass^k on the `task_count` tasks that an incomplete run covers.

    Of the `compared_count` ranked runs with task results, `higher_count` exceed the run's `pass_hat_k` on
    those tasks, and `best_run_id` has the highest value, `best_pass_hat_k`.
    """

    task_count: int
    pass_hat_k: float
    compared_count: int
    higher_count: int
    best_run_id: int
    best_pass_hat_k: float


def compare_on_shared_tasks(
    metrics: RunMetrics, ranked_metrics: Sequence[RunMetrics]
) -> SharedTaskComparison | None:
    """Compare `metrics` with `ranked_metrics`, which must have a result for every task of the same scope.

    Return None if there is nothing to compare, or if the run is excluded from rankings.
    """
    task_indexes = [index for index in metrics.results_by_task_index if metrics.covers_task(index)]
    if not (task_indexes and ranked_metrics) or metrics.run.unranked:
        return None

    def compute_pass_rate(run_metrics: RunMetrics) -> float:
        results = run_metrics.results_by_task_index
        return fsum([results[index].pass_hat_k for index in task_indexes]) / len(task_indexes)

    pass_rate = compute_pass_rate(metrics)
    ranked_rates = [compute_pass_rate(other) for other in ranked_metrics]
    best_rate = max(ranked_rates)
    return SharedTaskComparison(
        task_count=len(task_indexes),
        pass_hat_k=pass_rate,
        compared_count=len(ranked_rates),
        higher_count=sum(round(rate - pass_rate, COMPARISON_DECIMALS) > 0 for rate in ranked_rates),
        best_run_id=ranked_metrics[ranked_rates.index(best_rate)].run.pk,
        best_pass_hat_k=best_rate,
    )
