"""The 95% Wilson score interval. This module does not import numpy, so it is cheap to load."""

from dataclasses import dataclass
from math import sqrt

# The two-sided 95% critical value of the standard normal distribution.
Z_CRITICAL = 1.959963984540054


@dataclass(frozen=True)
class IntervalEstimate:
    """A point estimate with the bounds of its 95% confidence interval."""

    value: float
    low: float
    high: float
    standard_error: float


def compute_wilson_interval(proportion: float, sample_size: float) -> IntervalEstimate:
    """Compute the Wilson score interval of `proportion` over `sample_size` independent observations.

    `sample_size` must be positive. It may be fractional, as an effective sample size is.
    """
    correction = Z_CRITICAL * Z_CRITICAL / sample_size
    variance = max(proportion * (1 - proportion), 0) / sample_size
    center = (proportion + correction / 2) / (1 + correction)
    margin = Z_CRITICAL * sqrt(variance + correction / (4 * sample_size)) / (1 + correction)
    return IntervalEstimate(
        value=proportion,
        low=max(center - margin, 0),
        high=min(center + margin, 1),
        standard_error=sqrt(variance),
    )
