"""What an optimal design must achieve, and the exact figures of any candidate."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import NamedTuple, TypeAlias

import numpy as np

from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.planning.plan import Plan
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.recursion import START, Paths, binomial_step
from casesplit.sequential.thresholds import estimate_ceiling

DEFAULT_MARGIN = 0.1
# With more looks than this a step of the search costs more and gains less, so fewer are taken and none is remembered.
FEW_LOOKS = 12
_FLOWS_KEPT = 4096
# A step's chances below this cannot change a figure's last digit.
_NEGLIGIBLE = 1e-20

# The cases, success bound and futility bound of each look.
Looks: TypeAlias = tuple[tuple[int, int, int], ...]


class Flow(NamedTuple):
    """The trials that go on after some looks, with the expected cases and the chance of success so far."""

    cases: int
    running: Paths
    expected_cases: float
    success: float

    def after(self, look: tuple[int, int, int], share: float) -> "Flow":
        cases, success, futility = look
        paths = self.running.advanced(binomial_step(cases - self.cases, share))
        expected = self.expected_cases + (cases - self.cases) * float(np.add.reduce(paths.chances))
        return Flow(cases, paths.between(success, futility), expected, self.success + paths.at_most(success))


_NO_LOOK = Flow(0, START, 0.0, 0.0)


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

    @cached_property
    def _flows(self) -> Callable[[Looks, float], "Flow"]:
        """Neighbouring candidates share their early looks, so a flow is built on that of the looks before its last."""

        @lru_cache(maxsize=_FLOWS_KEPT)
        def flow(looks: Looks, share: float) -> Flow:
            return flow(looks[:-1], share).after(looks[-1], share) if looks else _NO_LOOK

        return flow

    def flow(self, bounds: Bounds, share: float, *, futility: bool = True) -> list["Flow"]:
        """Before the first look, and after each."""
        cases = bounds.cases.tolist()
        highs = bounds.futility.tolist() if futility else [total + 1 for total in cases]
        looks = tuple(zip(cases, bounds.success.tolist(), highs, strict=True))
        if len(looks) <= FEW_LOOKS:
            return [self._flows(looks[:count], share) for count in range(len(looks) + 1)]
        return list(accumulate(looks, lambda flow, look: flow.after(look, share), initial=_NO_LOOK))

    def flows(self, bounds: Bounds) -> list[list["Flow"]]:
        """Under the null, under the target, and under the null as alpha counts it."""
        null, target = (self.flow(bounds, share) for share in self.shares)
        return [null, target, null if self.plan.binding else self.flow(bounds, self.shares[0], futility=False)]

    def figures(self, bounds: Bounds) -> Floats:
        null, target, counted = (flow[-1] for flow in self.flows(bounds))
        expected = self.weights[0] * null.expected_cases + self.weights[1] * target.expected_cases
        return np.array([expected, counted.success, 1 - target.success])

    def allows(self, figures: Floats) -> Bools:
        return np.asarray((figures[..., 1:] <= self.limits).all(axis=-1))


@lru_cache(maxsize=2048)
def _step(cases: int, share: float, backwards: bool) -> tuple[int, Floats]:
    """A kernel to correlate with, and the count that its first term stands for, relative to the count in hand."""
    step = binomial_step(cases, share)
    kept = np.flatnonzero(step.chances > _NEGLIGIBLE)
    first, chances = step.between(step.first + int(kept[0]) - 1, step.first + int(kept[-1]) + 1)
    return (first, chances) if backwards else (1 - first - chances.size, chances[::-1].copy())


def stepped(paths: Paths, cases: Sequence[int], share: float, first: int, size: int, *, backwards: bool) -> Floats:
    """The recursion within a band of counts, with a row for each number of `cases`.

    Forwards, it gives the chances after that many more cases. Backwards, `paths` holds values, and it gives their
    mean after that many more cases from each count.
    """
    if len(cases) == 1:  # a look at every case comes here a hundred thousand times
        offset, kernel = _step(cases[0], share, backwards)
        return np.correlate(paths.over(first + offset, size + kernel.size - 1), kernel)[None]
    steps = [_step(more, share, backwards) for more in cases]
    least = min([offset for offset, _ in steps])
    padded = paths.over(first + least, size + max([offset + kernel.size for offset, kernel in steps]) - least)
    rows = np.empty((len(steps), size))
    for row, (offset, kernel) in enumerate(steps):
        rows[row] = np.correlate(padded[offset - least : offset - least + size + kernel.size - 1], kernel)
    return rows
