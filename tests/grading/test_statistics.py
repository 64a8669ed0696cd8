"""Interval estimates, compared with SciPy, statsmodels and simulations with known parameters."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from grading.statistics import intervals
from grading.statistics.wilson import compute_wilson_interval

# The shape of the official Overall board: 55 clusters of two tasks and 89 of one.
CLUSTER_COUNT = 144
CLUSTERS = np.array([*np.repeat(range(55), 2), *range(55, CLUSTER_COUNT)])


def fit_clustered_mean(values, clusters):
    """Fit an intercept-only regression with cluster-robust errors."""
    model = sm.OLS(np.asarray(values, float), np.ones(len(values)))
    return model.fit(cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True)


def simulate_passes(rng, rates):
    """Return a row of 0s and 1s for each pass rate, correlated within a cluster and across rows."""
    cluster_effects = rng.normal(size=CLUSTER_COUNT)[CLUSTERS] * np.sqrt(0.5)
    model_effects = rng.normal(size=(len(rates), CLUSTER_COUNT))[:, CLUSTERS] * np.sqrt(0.4)
    noise = rng.normal(size=(len(rates), len(CLUSTERS))) * np.sqrt(0.1)
    return (cluster_effects + model_effects + noise < stats.norm.ppf(rates)[:, None]).astype(float)


@pytest.mark.parametrize("degrees_of_freedom", [1, 2, 5, 19, 143, 5000])
def test_t_critical_value_matches_scipy(degrees_of_freedom):
    expected = stats.t.ppf(0.975, degrees_of_freedom)
    assert intervals.compute_t_critical(degrees_of_freedom) == approx(expected, rel=1e-5)


@given(st.integers(1, 400), st.floats(0, 1))
def test_wilson_interval_matches_statsmodels(sample_size, proportion):
    success_count = round(sample_size * proportion)
    estimate = compute_wilson_interval(success_count / sample_size, sample_size)
    expected = proportion_confint(success_count, sample_size, method="wilson")
    assert (estimate.low, estimate.high) == approx(expected, abs=1e-9)


@given(st.integers(0, 1000), st.integers(3, 40))
def test_clustered_mean_and_paired_difference_match_statsmodels(seed, cluster_count):
    rng = np.random.default_rng(seed)
    clusters = np.repeat(range(0, 2 * cluster_count, 2), rng.integers(1, 4, cluster_count))
    first_scores, second_scores = rng.random((2, len(clusters)))

    estimate = intervals.estimate_mean(first_scores, clusters)
    expected = fit_clustered_mean(first_scores, clusters)
    assert (estimate.value, estimate.standard_error) == approx((expected.params[0], expected.bse[0]))
    assert (estimate.low, estimate.high) == approx(expected.conf_int()[0].clip(0, 1), abs=1e-5)

    difference = intervals.compute_paired_difference(first_scores, second_scores, clusters)
    bounds = (difference.value - difference.margin, difference.value + difference.margin)
    expected_bounds = fit_clustered_mean(first_scores - second_scores, clusters).conf_int()[0]
    assert bounds == approx(expected_bounds, abs=1e-5)


def test_identical_tasks_in_a_cluster_count_as_one_observation():
    passes = [1, 1, 1, 0, 0] * 8
    original = intervals.estimate_rate(passes, range(40))
    duplicated = intervals.estimate_rate(passes * 2, [*range(40)] * 2)
    assert (duplicated.low, duplicated.high) == approx((original.low, original.high))
    assert intervals.estimate_rate(passes * 2, range(80)).low > original.low + 0.03


@pytest.mark.parametrize("rate", [0.05, 0.4, 0.7])
def test_clustered_intervals_have_95_percent_coverage(rate):
    rng = np.random.default_rng(1)
    coverage_rows = []
    for _ in range(1500):
        baseline_passes, improved_passes = simulate_passes(rng, [rate, rate + 0.1])
        rate_estimate = intervals.estimate_rate(baseline_passes, CLUSTERS)
        difference = intervals.compute_paired_difference(improved_passes, baseline_passes, CLUSTERS)
        mean_estimate = intervals.estimate_mean((baseline_passes + improved_passes) / 2, CLUSTERS)
        unclustered_estimate = compute_wilson_interval(baseline_passes.mean(), len(baseline_passes))
        coverage_rows.append(
            [
                rate_estimate.low <= rate <= rate_estimate.high,
                abs(difference.value - 0.1) <= difference.margin,
                mean_estimate.low <= rate + 0.05 <= mean_estimate.high,
                unclustered_estimate.low <= rate <= unclustered_estimate.high,
            ]
        )
    *clustered_coverages, unclustered_coverage = np.mean(coverage_rows, axis=0)
    assert clustered_coverages == approx([0.95] * 3, abs=0.02)
    assert unclustered_coverage < clustered_coverages[0] - 0.01


def test_rank_differences_have_a_5_percent_false_positive_rate():
    rng = np.random.default_rng(2)
    difference_counts = []
    for _ in range(300):
        rows = simulate_passes(rng, [0.6] * 8)
        difference_counts += intervals.count_significant_rank_differences(rows, CLUSTERS)
    assert np.mean([counts == (0, 0) for counts in difference_counts]) == approx(0.95, abs=0.02)


def test_large_rank_differences_are_significant_and_deterministic():
    rows = simulate_passes(np.random.default_rng(3), [0.9, 0.5, 0.5, 0.1])
    expected = [(0, 3), (1, 1), (1, 1), (3, 0)]
    assert intervals.count_significant_rank_differences(rows, CLUSTERS) == expected
    intervals._generate_bootstrap_counts.cache_clear()
    assert intervals.count_significant_rank_differences(rows, CLUSTERS) == expected


@pytest.mark.parametrize(("task_count", "is_significant"), [(5, False), (6, True)])
def test_unanimous_difference_is_significant_only_if_a_sign_test_is(task_count, is_significant):
    assert (stats.binomtest(task_count, task_count).pvalue < 0.05) == is_significant
    rows = [[1] * task_count, [0] * task_count]
    clusters = range(task_count)
    assert intervals.compute_paired_difference(*rows, clusters).is_significant == is_significant
    expected_count = int(is_significant)
    assert intervals.count_significant_rank_differences(rows, clusters) == [
        (0, expected_count),
        (expected_count, 0),
    ]


def test_insufficient_data_gives_none_or_a_wide_interval():
    assert intervals.estimate_mean([0.2, 0.9], [0, 0]) is None
    assert intervals.compute_paired_difference([1], [0], [0]) is None
    assert intervals.compute_trial_standard_deviation([[0.5], [1]]) is None
    assert intervals.compute_linear_fit([1, 2], [3, 4]) is None
    assert intervals.compute_linear_fit([1, 1, 1], [1, 2, 3]) is None
    assert intervals.estimate_rate([1] * 10, range(10)).low == approx(0.7225, abs=1e-4)


def test_trial_standard_deviation_uses_the_means_of_complete_repetitions():
    assert intervals.compute_trial_standard_deviation([[1, 0, 0.5], [0, 1, 0.5]]) == 0
    assert intervals.compute_trial_standard_deviation([[1, 0, 0.5], [1, 0, 0.5, 1]]) == approx(0.5)


def test_linear_fit_matches_scipy():
    x_values, y_values = np.random.default_rng(4).random((2, 14))
    fit = intervals.compute_linear_fit(x_values, y_values)
    expected = stats.linregress(x_values, y_values)
    assert (fit.r, fit.slope, fit.intercept) == approx((expected.rvalue, expected.slope, expected.intercept))


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=12))
def test_pareto_front_equals_the_non_dominated_points(points):
    def is_dominated(point):
        return any(other != point and other[0] <= point[0] and other[1] >= point[1] for other in points)

    front = intervals.compute_pareto_front([cost for cost, _ in points], [gain for _, gain in points])
    assert sorted(front) == [index for index, point in enumerate(points) if not is_dominated(point)]
