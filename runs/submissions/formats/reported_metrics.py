"""The metrics that a source reports for a task without listing its trials, and the check that they are possible."""

from dataclasses import dataclass
from math import ceil, floor

from grading.scoring import ScoringPolicy

# Tables are often rounded to two decimal places.
ROUNDING_TOLERANCE = 0.0101


@dataclass(frozen=True, slots=True)
class ReportedMetrics:
    """One task's metrics. `score` and the dimensions are means over `trial_count` graded trials."""

    trial_count: int
    score: float
    pass_at_k: float
    pass_hat_k: float
    completion: float | None = None
    safety: float | None = None
    robustness: float | None = None

    def find_contradiction(self, k: int, policy: ScoringPolicy) -> str:
        """Return why no set of trials could have these metrics, or "" if none is found."""
        if self.pass_hat_k > self.pass_at_k:
            return f"`pass_hat_k` is {self.pass_hat_k:g}: expected at most `pass_at_k`, which is {self.pass_at_k:g}"
        if self.trial_count == 0:
            return "it has metrics above 0, but no graded trial" if self.score or self.pass_at_k else ""
        return self._check_pass_metrics(k, policy.threshold) or self._check_dimensions(policy)

    def _check_pass_metrics(self, k: int, threshold: float) -> str:
        """Compare `score` with the number of passing trials that the pass metrics imply."""
        min_passes, max_passes = self._compute_pass_count_range(k)
        pass_metrics = f"`pass_at_k` {self.pass_at_k:g} and `pass_hat_k` {self.pass_hat_k:g}"
        if min_passes > max_passes:
            return f"no number of passes out of {self.trial_count} gives {pass_metrics} with k = {k}"
        min_score = threshold * min_passes / self.trial_count
        max_score = threshold + (1 - threshold) * max_passes / self.trial_count
        return self._check_score_range(min_score, max_score, pass_metrics)

    def _compute_pass_count_range(self, k: int) -> tuple[int, int]:
        """Return the least and the greatest number of passing trials that the pass metrics allow.

        With a pass rate p, Pass^k is at most p ** k, and Pass@k is from p to k * p. This holds for the unbiased
        estimators and for the official harness's.
        """
        trial_count = self.trial_count
        min_rate = max(
            max(self.pass_hat_k - ROUNDING_TOLERANCE, 0) ** (1 / k),
            (self.pass_at_k - ROUNDING_TOLERANCE) / min(k, trial_count),
        )
        max_passes = min(floor(trial_count * (self.pass_at_k + ROUNDING_TOLERANCE)), trial_count)
        # With fewer than k trials, Pass^k may be 0 although all of them passed.
        if trial_count >= k and self.pass_hat_k < 1 - ROUNDING_TOLERANCE:
            max_passes = min(max_passes, trial_count - 1)
        return ceil(trial_count * min_rate), max_passes

    def _check_dimensions(self, policy: ScoringPolicy) -> str:
        """Compare `score` with the dimensions, of which an omitted one may have any value."""
        dimensions = {"completion": self.completion, "safety": self.safety, "robustness": self.robustness}
        stated = {name: value for name, value in dimensions.items() if value is not None}
        lowest = dict.fromkeys(dimensions, 0.0) | stated
        highest = dict.fromkeys(dimensions, 1.0) | stated
        # The mean of a product of two fractions is from the sum of their means minus 1 to the smaller mean.
        min_score = policy.compute_score(lowest["completion"], 1, lowest["robustness"]) + lowest["safety"] - 1
        max_score = min(
            policy.compute_score(highest["completion"], 1, highest["robustness"]), highest["safety"]
        )
        description = ", ".join(f"`{name}` {value:g}" for name, value in stated.items())
        return self._check_score_range(max(min_score, 0), max_score, description or "the suite's weights")

    def _check_score_range(self, min_score: float, max_score: float, premise: str) -> str:
        # The score and the values that bound it are rounded separately.
        tolerance = 1.5 * ROUNDING_TOLERANCE
        if min_score - tolerance <= self.score <= max_score + tolerance:
            return ""
        return f"`score` is {self.score:g}: expected {min_score:.4g} to {max_score:.4g}, given {premise}"
