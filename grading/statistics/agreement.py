"""Inter-rater agreement statistics, with 95% confidence intervals."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from math import floor, fsum, sqrt
from typing import NamedTuple

from grading.statistics.wilson import Z_CRITICAL, compute_wilson_interval

SCORE_LEVELS = (0.0, 0.25, 0.5, 0.75, 1.0)
PASS_LEVEL = 0.75
# Values below these are rounding error around 0.
_MIN_TOTAL_DISAGREEMENT = 1e-9
_MIN_VARIANCE = 1e-12


@dataclass(frozen=True)
class AgreementEstimate:
    """A statistic of `n` observations, with its confidence interval.

    `value` is None if the statistic is undefined. The bounds are None if its variance cannot be estimated.
    """

    n: int
    value: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class JudgeAgreement:
    """The agreement of a judge with reference scores.

    `exact` and `pass_fail` are the proportions with the same level and the same outcome. `kappa` is
    computed on pass or fail, and `alpha` on levels. `confusion[i][j]` counts reference level i with judge
    level j.
    """

    exact: AgreementEstimate
    pass_fail: AgreementEstimate
    kappa: AgreementEstimate
    alpha: AgreementEstimate
    confusion: list[list[int]]

    @property
    def n(self) -> int:
        """The number of compared scores."""
        return self.exact.n


class _RatingSums(NamedTuple):
    """The sufficient statistics for Krippendorff's alpha, of one unit or summed over units."""

    rating_count: float
    rating_sum: float
    square_sum: float
    within_unit_disagreement: float


def round_to_score_level(score: float) -> float:
    """Round `score` to the nearest of SCORE_LEVELS, which annotators choose from. Ties round up."""
    return floor(score * 4 + 0.5) / 4


def compute_agreement(score_pairs: Iterable[tuple[float, float]]) -> JudgeAgreement:
    """Compute the agreement of (reference, judge) `score_pairs`, after rounding each score to its level."""
    level_pairs = [
        (round_to_score_level(reference), round_to_score_level(judge)) for reference, judge in score_pairs
    ]
    outcome_pairs = [(reference >= PASS_LEVEL, judge >= PASS_LEVEL) for reference, judge in level_pairs]
    return JudgeAgreement(
        exact=_estimate_equal_proportion(level_pairs),
        pass_fail=_estimate_equal_proportion(outcome_pairs),
        kappa=compute_cohen_kappa(outcome_pairs),
        alpha=compute_krippendorff_alpha(level_pairs),
        confusion=_build_confusion_matrix(level_pairs),
    )


def _build_confusion_matrix(level_pairs: list[tuple[float, float]]) -> list[list[int]]:
    pair_counts = Counter(level_pairs)
    matrix = []
    for reference_level in SCORE_LEVELS:
        matrix.append([pair_counts[reference_level, judge_level] for judge_level in SCORE_LEVELS])
    return matrix


def _estimate_equal_proportion(pairs: Sequence[tuple[Hashable, Hashable]]) -> AgreementEstimate:
    return estimate_proportion(sum(first == second for first, second in pairs), len(pairs))


def estimate_proportion(success_count: int, total_count: int) -> AgreementEstimate:
    """Estimate a proportion with its Wilson score interval. It is undefined if `total_count` is 0."""
    if not total_count:
        return AgreementEstimate(0)
    interval = compute_wilson_interval(success_count / total_count, total_count)
    return AgreementEstimate(total_count, interval.value, interval.low, interval.high)


def compute_cohen_kappa(rating_pairs: Iterable[tuple[Hashable, Hashable]]) -> AgreementEstimate:
    """Compute Cohen's kappa, with the large-sample variance of Fleiss, Cohen and Everitt.

    Kappa is undefined if all ratings are equal.
    """
    cell_counts = Counter(rating_pairs)
    pair_count = cell_counts.total()
    row_totals: Counter[Hashable] = Counter()
    column_totals: Counter[Hashable] = Counter()
    for (row, column), count in cell_counts.items():
        row_totals[row] += count
        column_totals[column] += count
    if len(row_totals | column_totals) < 2:
        return AgreementEstimate(pair_count)

    observed_agreement = sum(cell_counts[rating, rating] for rating in row_totals) / pair_count
    chance_agreement = (
        sum(row_totals[rating] * column_totals[rating] for rating in row_totals) / pair_count**2
    )
    kappa = (observed_agreement - chance_agreement) / (1 - chance_agreement)

    weighted_squares = []
    for (row, column), count in cell_counts.items():
        marginal_sum = (column_totals[row] + row_totals[column]) / pair_count
        influence = int(row == column) - marginal_sum * (1 - kappa)
        weighted_squares.append(count / pair_count * influence**2)
    mean_influence = kappa - chance_agreement * (1 - kappa)
    variance = (fsum(weighted_squares) - mean_influence**2) / (pair_count * (1 - chance_agreement) ** 2)
    return _build_normal_estimate(pair_count, kappa, variance)


def compute_krippendorff_alpha(units: Iterable[Sequence[float]]) -> AgreementEstimate:
    """Compute Krippendorff's alpha on the interval metric, with a jackknife variance over `units`.

    A unit is the ratings of one item. Units with a single rating are excluded.
    """
    # Equal units have equal sums, so each distinct unit is processed once and weighted by its count.
    count_by_unit = Counter(tuple(unit) for unit in units if len(unit) > 1)
    unit_count = count_by_unit.total()
    weighted_sums = [(_compute_unit_sums(unit), count) for unit, count in count_by_unit.items()]
    total_sums = _add_rating_sums(weighted_sums)
    alpha = _compute_alpha_from_sums(total_sums)
    if alpha is None:
        return AgreementEstimate(unit_count)

    replicates = []
    for unit_sums, count in weighted_sums:
        sums_without_unit = _add_rating_sums([(total_sums, 1), (unit_sums, -1)])
        replicate = _compute_alpha_from_sums(sums_without_unit)
        if replicate is None:
            return AgreementEstimate(unit_count, alpha)
        replicates.append((replicate, count))
    mean_replicate = fsum(replicate * count for replicate, count in replicates) / unit_count
    squared_deviation = fsum(count * (replicate - mean_replicate) ** 2 for replicate, count in replicates)
    return _build_normal_estimate(
        unit_count, alpha, variance=(unit_count - 1) / unit_count * squared_deviation
    )


def _compute_unit_sums(unit: Sequence[float]) -> _RatingSums:
    rating_count = len(unit)
    rating_sum = fsum(unit)
    square_sum = fsum(rating**2 for rating in unit)
    disagreement = (rating_count * square_sum - rating_sum**2) / (rating_count - 1)
    return _RatingSums(rating_count, rating_sum, square_sum, disagreement)


def _add_rating_sums(weighted_sums: list[tuple[_RatingSums, int]]) -> _RatingSums:
    """Return the field-wise sum of (sums, weight) pairs."""
    return _RatingSums(
        rating_count=fsum(weight * sums.rating_count for sums, weight in weighted_sums),
        rating_sum=fsum(weight * sums.rating_sum for sums, weight in weighted_sums),
        square_sum=fsum(weight * sums.square_sum for sums, weight in weighted_sums),
        within_unit_disagreement=fsum(
            weight * sums.within_unit_disagreement for sums, weight in weighted_sums
        ),
    )


def _compute_alpha_from_sums(sums: _RatingSums) -> float | None:
    """Return alpha, or None if all ratings are equal."""
    total_disagreement = sums.rating_count * sums.square_sum - sums.rating_sum**2
    if total_disagreement <= _MIN_TOTAL_DISAGREEMENT:
        return None
    return 1 - (sums.rating_count - 1) * sums.within_unit_disagreement / total_disagreement


def _build_normal_estimate(sample_size: int, value: float, variance: float) -> AgreementEstimate:
    """Attach a normal-approximation interval, clipped to [-1, 1], to `value`."""
    # A few ratings that all agree have no variance, and a zero-width interval would claim certainty.
    if variance < _MIN_VARIANCE:
        return AgreementEstimate(sample_size, value)
    margin = Z_CRITICAL * sqrt(variance)
    return AgreementEstimate(sample_size, value, low=max(-1.0, value - margin), high=min(1.0, value + margin))
