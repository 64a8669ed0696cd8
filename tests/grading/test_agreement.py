"""Agreement statistics, compared with statsmodels and the krippendorff package."""

import krippendorff
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import proportion_confint

from grading.statistics.agreement import (
    SCORE_LEVELS,
    AgreementEstimate,
    compute_agreement,
    compute_cohen_kappa,
    compute_krippendorff_alpha,
    estimate_proportion,
    round_to_score_level,
)

LEVEL_STRATEGY = st.sampled_from(SCORE_LEVELS)


def compute_reference_alpha(units):
    """Compute alpha with the krippendorff package, padding each unit to four raters with NaN."""
    table = np.array([[*unit, *[np.nan] * (4 - len(unit))] for unit in units]).T
    return krippendorff.alpha(table, level_of_measurement="interval")


@given(st.integers(0, 500), st.integers(0, 500))
def test_proportion_interval_matches_statsmodels(success_count, failure_count):
    assume(success_count + failure_count)
    estimate = estimate_proportion(success_count, success_count + failure_count)
    expected = proportion_confint(success_count, success_count + failure_count, method="wilson")
    assert (estimate.low, estimate.high) == pytest.approx(expected, abs=1e-9)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=3, max_size=60))
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_kappa_and_its_interval_match_statsmodels(pairs):
    assume(len({rating for pair in pairs for rating in pair}) > 1)
    contingency_table = np.zeros((3, 3))
    for row, column in pairs:
        contingency_table[row, column] += 1
    expected = cohens_kappa(contingency_table)
    estimate = compute_cohen_kappa(pairs)
    assert estimate.value == pytest.approx(expected.kappa, abs=1e-9)
    if expected.var_kappa > 1e-10:
        bounds = max(-1, expected.kappa_low), min(1, expected.kappa_upp)
        assert (estimate.low, estimate.high) == pytest.approx(bounds, abs=1e-6)
    else:
        assert estimate.low is None


@given(st.lists(st.lists(LEVEL_STRATEGY, min_size=1, max_size=4), min_size=2, max_size=40))
def test_alpha_with_missing_ratings_matches_the_krippendorff_package(units):
    assume(len({rating for unit in units if len(unit) > 1 for rating in unit}) > 1)
    assert compute_krippendorff_alpha(units).value == pytest.approx(compute_reference_alpha(units), abs=1e-9)


def test_alpha_interval_matches_a_jackknife_of_the_reference_alpha():
    units = [[0, 0.25], [1, 1], [1, 1], [0.5, 1, 0.75], [0, 0], [0.75, 0.25], [1, 0.75], [0, 0], [0.5, 0]]
    replicates = [compute_reference_alpha(units[:index] + units[index + 1 :]) for index in range(len(units))]
    standard_error = np.sqrt((len(units) - 1) * np.var(replicates))
    expected_low = compute_reference_alpha(units) - 1.959964 * standard_error
    assert compute_krippendorff_alpha(units).low == pytest.approx(expected_low)


def test_undefined_statistics_and_bounds_are_none():
    empty = compute_agreement([])
    assert empty.exact == empty.kappa == empty.alpha == AgreementEstimate(0)
    uniform = compute_agreement([(1, 1)] * 5)
    assert uniform.exact.value == 1
    assert uniform.kappa == uniform.alpha == AgreementEstimate(5)
    assert compute_agreement([(1, 1), (0, 0)] * 2).kappa == AgreementEstimate(4, 1.0)


def test_scores_are_rounded_to_the_nearest_level():
    assert [round_to_score_level(score) for score in (0.12, 0.125, 0.6, 0.7, 0.9)] == [0, 0.25, 0.5, 0.75, 1]
    agreement = compute_agreement([(1, 0.9), (1, 0.7), (0, 0.7), (0.25, 0)])
    assert agreement.exact.value == 0.25
    assert agreement.pass_fail.value == 0.75
    assert agreement.confusion[0][3] == 1
    assert agreement.confusion[3][0] == 0
