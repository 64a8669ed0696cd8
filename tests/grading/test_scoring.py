"""Trial scores and per-task metrics."""

from itertools import combinations
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grading.scoring import ScoringPolicy, compute_task_metrics


@given(st.lists(st.sampled_from([0, 0.4, 0.7499, 0.75, 1]), max_size=7), st.integers(1, 4))
def test_estimators_equal_the_mean_over_all_subsets_of_k_trials(scores, k):
    padded_scores = scores + [0] * (k - len(scores))
    subsets = list(combinations([score >= 0.75 for score in padded_scores], k))
    metrics = compute_task_metrics(scores, k, ScoringPolicy())
    assert metrics.pass_at_k == pytest.approx(fmean(map(any, subsets)))
    assert metrics.pass_hat_k == pytest.approx(fmean(map(all, subsets)))
    assert metrics.score == pytest.approx(fmean(padded_scores))


def test_safety_multiplies_the_weighted_sum():
    assert ScoringPolicy().compute_score(completion=0.15, safety=1, robustness=1) == 0.32
    assert ScoringPolicy().compute_score(completion=1, safety=0, robustness=1) == 0
