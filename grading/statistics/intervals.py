"""95% confidence intervals and descriptive statistics over tasks.

`clusters` gives each task a cluster label, and tasks with the same label are not independent. This
module imports numpy, so the site imports it on first use.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from grading.statistics.wilson import Z_CRITICAL, IntervalEstimate, compute_wilson_interval

FloatArray = NDArray[np.float64]

CONFIDENCE_LEVEL = 0.95
RESAMPLE_COUNT = 2000
BOOTSTRAP_SEED = 0
# With fewer differing clusters, a two-sided sign test gives p > 0.05 even if all favor the same side.
MIN_DIFFERING_CLUSTERS = 6
_INTEGRATION_STEP_COUNT = 20_000
_EPSILON = 1e-9


@dataclass(frozen=True)
class PairedDifference:
    """A mean difference, whose confidence interval is `value` ± `margin`."""

    value: float
    margin: float
    differing_cluster_count: int

    @property
    def has_too_few_clusters(self) -> bool:
        return self.differing_cluster_count < MIN_DIFFERING_CLUSTERS

    @property
    def is_significant(self) -> bool:
        return abs(self.value) > self.margin and not self.has_too_few_clusters


@dataclass(frozen=True)
class LinearFit:
    """A least-squares line, and Pearson's correlation coefficient `r`."""

    r: float
    slope: float
    intercept: float


@lru_cache(maxsize=256)
def compute_t_critical(degrees_of_freedom: int) -> float:
    """Compute the two-sided critical value of Student's t by numerical integration.

    With v degrees of freedom and t = sqrt(v) tan(a), the density of a is proportional to cos(a)^(v-1).
    """
    angles = np.linspace(0, np.pi / 2, _INTEGRATION_STEP_COUNT + 1)
    midpoints = (angles[1:] + angles[:-1]) / 2
    cumulative_mass = np.cumsum(np.cos(midpoints) ** (degrees_of_freedom - 1))
    critical_angle = np.interp(CONFIDENCE_LEVEL * cumulative_mass[-1], cumulative_mass, angles[1:])
    return float(sqrt(degrees_of_freedom) * np.tan(critical_angle))


def estimate_rate(values: Sequence[float], clusters: Sequence[int]) -> IntervalEstimate:
    """Estimate a pass rate, with a Wilson interval at the effective sample size.

    The effective size is the number of independent tasks that would give the clustered standard error.
    """
    cluster_sums, cluster_sizes = _compute_cluster_sums(values, clusters)
    cluster_count = len(cluster_sizes)
    rate = float(cluster_sums.sum() / cluster_sizes.sum())
    standard_error = _compute_standard_error(cluster_sums, cluster_sizes) if cluster_count > 1 else 0.0
    if standard_error > _EPSILON:
        effective_size = min(rate * (1 - rate) / standard_error**2, len(values))
    else:
        effective_size = cluster_count
    interval = compute_wilson_interval(rate, effective_size)
    return IntervalEstimate(rate, interval.low, interval.high, standard_error)


def estimate_mean(values: Sequence[float], clusters: Sequence[int]) -> IntervalEstimate | None:
    """Estimate the mean of scores from 0 to 1, with a Student's t interval. Return None for one cluster."""
    cluster_sums, cluster_sizes = _compute_cluster_sums(values, clusters)
    if len(cluster_sizes) < 2:
        return None
    mean = float(cluster_sums.sum() / cluster_sizes.sum())
    standard_error = _compute_standard_error(cluster_sums, cluster_sizes)
    margin = compute_t_critical(len(cluster_sizes) - 1) * standard_error
    return IntervalEstimate(mean, max(mean - margin, 0), min(mean + margin, 1), standard_error)


def compute_paired_difference(
    first_values: Sequence[float], second_values: Sequence[float], clusters: Sequence[int]
) -> PairedDifference | None:
    """Estimate the mean of `first_values` minus `second_values`, paired by task. Return None for one cluster."""
    differences = np.subtract(first_values, second_values).tolist()
    cluster_sums, cluster_sizes = _compute_cluster_sums(differences, clusters)
    if len(cluster_sizes) < 2:
        return None
    standard_error = _compute_standard_error(cluster_sums, cluster_sizes)
    return PairedDifference(
        value=float(cluster_sums.sum() / cluster_sizes.sum()),
        margin=compute_t_critical(len(cluster_sizes) - 1) * standard_error,
        differing_cluster_count=int((abs(cluster_sums) > _EPSILON).sum()),
    )


def _compute_cluster_sums(values: Sequence[float], clusters: Sequence[int]) -> tuple[FloatArray, FloatArray]:
    """Return the sum and the size of each cluster. Labels are small non-negative integers, and may have gaps."""
    labels = np.asarray(clusters)
    sums = np.bincount(labels, weights=values).astype(float)
    sizes = np.bincount(labels).astype(float)
    is_used_label = sizes > 0
    return sums[is_used_label], sizes[is_used_label]


def _compute_standard_error(cluster_sums: FloatArray, cluster_sizes: FloatArray) -> float:
    """Compute the cluster-robust standard error of the mean. It requires at least two clusters."""
    cluster_count = len(cluster_sizes)
    task_count = cluster_sizes.sum()
    residuals = cluster_sums - cluster_sizes * cluster_sums.sum() / task_count
    return float(sqrt(residuals @ residuals * cluster_count / (cluster_count - 1)) / task_count)


def count_significant_rank_differences(
    rows: Sequence[Sequence[float]], clusters: Sequence[int]
) -> list[tuple[int, int]]:
    """For each row of per-task values, count the rows significantly above it and significantly below it.

    A row's paired differences from all other rows get simultaneous intervals, from a cluster bootstrap of
    the largest standardized difference.
    """
    if len(rows) < 2 or len(set(clusters)) < MIN_DIFFERING_CLUSTERS:
        return [(0, 0)] * len(rows)
    bootstrap = _RankBootstrap(rows, clusters)
    return [bootstrap.count_significant_differences(row_index) for row_index in range(len(rows))]


class _RankBootstrap:
    """A cluster bootstrap of the mean of each row. All rows share the same resamples."""

    def __init__(self, rows: Sequence[Sequence[float]], clusters: Sequence[int]) -> None:
        _, labels = np.unique(clusters, return_inverse=True)
        cluster_sizes = np.bincount(labels)
        cluster_count = len(cluster_sizes)
        self._task_count = cluster_sizes.sum()
        self._small_sample_factor = sqrt(cluster_count / (cluster_count - 1))
        self._t_critical = compute_t_critical(cluster_count - 1)
        # The sums and the residuals have the shape (rows, clusters).
        self._cluster_sums = np.array([np.bincount(labels, weights=row) for row in rows])
        self._means = self._cluster_sums.sum(axis=1) / self._task_count
        self._residuals = self._cluster_sums - np.outer(self._means, cluster_sizes)
        # Each resampled mean minus the observed mean, with the shape (rows, resamples).
        draw_counts = _generate_bootstrap_counts(cluster_count)
        self._deviations = (self._residuals @ draw_counts / (cluster_sizes @ draw_counts)).astype(np.float32)

    def count_significant_differences(self, row_index: int) -> tuple[int, int]:
        """Count the rows whose mean is significantly above, and significantly below, that of `row_index`."""
        residual_norms = np.linalg.norm(self._residuals - self._residuals[row_index], axis=1)
        standard_errors = residual_norms * self._small_sample_factor / self._task_count
        margins = self._compute_critical_value(row_index, standard_errors) * standard_errors + _EPSILON

        is_differing_cluster = abs(self._cluster_sums - self._cluster_sums[row_index]) > _EPSILON
        has_enough_clusters = is_differing_cluster.sum(axis=1) >= MIN_DIFFERING_CLUSTERS
        differences = self._means - self._means[row_index]
        above_count = (has_enough_clusters & (differences > margins)).sum()
        below_count = (has_enough_clusters & (differences < -margins)).sum()
        return int(above_count), int(below_count)

    def _compute_critical_value(self, row_index: int, standard_errors: FloatArray) -> float:
        """Compute the multiple of `standard_errors` that covers all differences from `row_index` at once."""
        inverse_errors = 1 / np.where(standard_errors > _EPSILON, standard_errors, np.inf)
        # This array is the largest, so it is updated in place.
        statistics = self._deviations - self._deviations[row_index]
        statistics *= inverse_errors.astype(np.float32)[:, None]
        max_statistics = np.abs(statistics, out=statistics).max(axis=0)
        quantile = np.sort(max_statistics)[int(CONFIDENCE_LEVEL * RESAMPLE_COUNT)]
        # A bootstrap of few clusters is too narrow, by about the ratio of the normal to Student's t.
        correction = self._small_sample_factor * self._t_critical / Z_CRITICAL
        return float(max(quantile * correction, self._t_critical))


@lru_cache(maxsize=16)
def _generate_bootstrap_counts(cluster_count: int) -> FloatArray:
    """Return how often each cluster (a row) is drawn in each resample (a column), from a fixed seed."""
    shape = (cluster_count, RESAMPLE_COUNT)
    drawn_clusters = np.random.default_rng(BOOTSTRAP_SEED).integers(cluster_count, size=shape)
    flat_indexes = drawn_clusters * RESAMPLE_COUNT + np.arange(RESAMPLE_COUNT)
    return np.bincount(flat_indexes.ravel(), minlength=flat_indexes.size).reshape(shape).astype(float)


def compute_trial_standard_deviation(scores_by_task: Sequence[Sequence[float]]) -> float | None:
    """Compute the standard deviation among the mean scores of all first trials, all second trials, and so on.

    Only trial positions that every task has are used. Return None if there are fewer than two.
    """
    trial_count = min(map(len, scores_by_task), default=0)
    if trial_count < 2:
        return None
    score_matrix = np.array([scores[:trial_count] for scores in scores_by_task])
    return float(score_matrix.mean(axis=0).std(ddof=1))


def compute_linear_fit(x_values: Sequence[float], y_values: Sequence[float]) -> LinearFit | None:
    """Fit a least-squares line. Return None for fewer than three points, or if a coordinate is constant."""
    if len(x_values) < 3 or np.ptp(x_values) < _EPSILON or np.ptp(y_values) < _EPSILON:
        return None
    slope, intercept = np.polyfit(x_values, y_values, deg=1)
    correlation = np.corrcoef(x_values, y_values)[0, 1]
    return LinearFit(r=float(correlation), slope=float(slope), intercept=float(intercept))


def compute_pareto_front(costs: Sequence[float], gains: Sequence[float]) -> list[int]:
    """Return the indexes of the non-dominated points, by ascending cost.

    A point is dominated if another is better in cost or in gain, and no worse in the other.
    """
    sorted_indexes = sorted(range(len(costs)), key=lambda index: (costs[index], -gains[index]))
    front = sorted_indexes[:1]
    for index in sorted_indexes[1:]:
        last_index = front[-1]
        is_duplicate = costs[index] == costs[last_index] and gains[index] == gains[last_index]
        if gains[index] > gains[last_index] or is_duplicate:
            front.append(index)
    return front
