"""What an optimal design must achieve, and the exact figures of any candidate."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.planning.plan import Plan
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.recursion import Paths, binomial_step, reaching, success_chance
from casesplit.sequential.thresholds import estimate_ceiling

DEFAULT_MARGIN = 0.1


@dataclass(frozen=True, eq=False)
class Problem:
    """Figures come as one array: weighted expected cases, alpha, and beta (1 - power)."""

    plan: Plan
    cap: int
    futility_allowed: Bools
    free_timing: bool

    @cached_property
    def shares(self) -> tuple[float, float]:
        return self.plan.null_share, self.plan.target_share

    @cached_property
    def weights(self) -> tuple[float, float]:
        return self.plan.success.null_weight, 1 - self.plan.success.null_weight

    @cached_property
    def limits(self) -> Floats:
        return np.array([self.plan.alpha, 1 - self.plan.power])

    @cached_property
    def ceiling(self) -> Ints:
        """The highest success bound allowed, by number of cases."""
        return estimate_ceiling(np.arange(self.cap + 1), self.plan.ratio, self.plan.success.min_estimate)

    @cached_property
    def _reach(self) -> float:
        return math.sqrt(-2 * math.log(self.limits.min() * 1e-7))

    def band(self, fewest: int, most: int) -> tuple[int, int]:
        """The first vaccine count, and how many, that matter to either hypothesis at those numbers of cases."""
        null, target = self.shares
        first = max(int(fewest * target - self._reach * math.sqrt(most * target * (1 - target))) - 3, 0)
        last = min(int(most * null + self._reach * math.sqrt(most * null * (1 - null))) + 4, most)
        return first, last - first + 1

    def figures(self, bounds: Bounds) -> Floats:
        expected, successes = 0.0, []
        new_cases = np.diff(bounds.cases, prepend=0).tolist()
        for share, weight in zip(self.shares, self.weights, strict=True):
            looks = list(reaching(bounds, share))
            expected += weight * sum(new * look[0].chances.sum() for new, look in zip(new_cases, looks, strict=True))
            successes.append(sum(paths.at_most(success) for paths, success, _ in looks))
        alpha = successes[0] if self.plan.binding else success_chance(bounds.without_futility(), self.shares[0])
        return np.array([expected, alpha, 1 - successes[1]])

    def allows(self, figures: Floats) -> Bools:
        return np.asarray((figures[..., 1:] <= self.limits).all(axis=-1))


@lru_cache(maxsize=2048)
def _step(cases: int, share: float) -> Paths:
    step = binomial_step(cases, share)
    kept = np.flatnonzero(step.chances > 1e-20)
    return step.between(step.first + int(kept[0]) - 1, step.first + int(kept[-1]) + 1)


def expected_from(values: Paths, cases: int, share: float, first: int, size: int) -> Floats:
    """The recursion backwards: the mean of `values` after that many more cases, from each count in a band."""
    step = _step(cases, share)
    return np.correlate(values.over(first + step.first, size + step.chances.size - 1), step.chances)


def carried_to(paths: Paths, cases: int, share: float, first: int, size: int) -> Floats:
    """The recursion forwards, within a band."""
    step = _step(cases, share)
    return np.convolve(
        paths.over(first - step.first - step.chances.size + 1, size + step.chances.size - 1), step.chances, "valid"
    )
