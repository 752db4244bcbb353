"""What an optimal design must achieve, and the exact characteristics of any candidate."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from itertools import accumulate
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.designs.case_count import harm_for, power_of
from casesplit.plan.endpoint import EndpointPlan
from casesplit.plan.harm import HarmRule
from casesplit.sequential.bounds import Bounds, Counted, estimate_ceiling
from casesplit.sequential.recursion import START, Paths, binomial_step, negative_binomial_step
from casesplit.sequential.rules.counts import OptimalSuccess
from casesplit.sequential.schedule import Schedule

DEFAULT_MARGIN = 0.1
# With more analyses, a step of the search costs more and gains less, so fewer are taken and none is remembered.
FEW_LOOKS = 12
_FLOWS_KEPT = 4096
# A step's chances below this cannot change a figure's last digit.
_NEGLIGIBLE = 1e-20

# A candidate's characteristics lie along the last axis of an array. Limits and prices are for the two errors.
EXPECTED_CASES, ALPHA, BETA = range(3)
ERRORS = slice(ALPHA, BETA + 1)

# The cases, efficacy boundary and futility boundary of each analysis.
Looks: TypeAlias = tuple[tuple[int, int, int], ...]


def step_of(cases: int, share: float, count: Counted) -> Paths:
    return binomial_step(cases, share) if count == "all" else negative_binomial_step(cases, share)


class Flow(NamedTuple):
    """The trials that go on after some analyses, with the expected cases and the chance of success so far."""

    cases: int
    running: Paths
    expected_cases: float
    success: float

    def after(self, look: tuple[int, int, int], share: float, count: Counted) -> "Flow":
        cases, success, futility = look
        paths = self.running.advanced(step_of(cases - self.cases, share, count))
        expected = self.expected_cases + (cases - self.cases) * float(np.add.reduce(paths.chances))
        return Flow(cases, paths.between(success, futility), expected, self.success + paths.at_most(success))


_NO_LOOK = Flow(0, START, 0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Problem:
    """The search for the fewest expected cases within the plan's alpha and power, with at most `cap` cases.

    A candidate's characteristics are one array: weighted expected cases, alpha, and beta (1 - power). With
    `with_harm`, beta includes the trials that the harm boundary stops. The moves leave that out, since it takes nearly
    the same power from every candidate.
    """

    plan: EndpointPlan
    cap: int
    looks: int
    free_timing: bool
    with_harm: bool = False

    @cached_property
    def _any_schedule(self) -> Schedule:
        return Schedule.of(np.arange(1, self.looks + 1))

    @cached_property
    def _success_looks(self) -> Bools:
        return self.plan.success.tested(self._any_schedule)

    @cached_property
    def _futility_looks(self) -> Bools:
        rule = self.plan.futility_rule
        assert rule is not None
        return rule.tested(self._any_schedule)

    def highest_success(self, look: int, cases: Ints | int) -> Ints:
        """The highest efficacy boundary that the plan allows at that analysis, if it has those cases."""
        return self._ceiling[cases] if self._success_looks[look] else np.full_like(cases, -1)

    def may_stop(self, look: int, cases: Ints | int) -> Bools:
        """Whether the plan allows a stop for futility at that analysis, if it has those cases."""
        return self._futility_looks[look] & np.greater_equal(cases, self.plan.min_cases or 1)  # type: ignore[no-any-return]

    def bounds(self, cases: ArrayLike, success: ArrayLike, futility: ArrayLike | None = None) -> Bounds:
        return Bounds.of(cases, success, futility, self.plan.count)

    @cached_property
    def shares(self) -> tuple[float, float]:
        return self.plan.null_share, self.plan.target_share

    @cached_property
    def weights(self) -> tuple[float, float]:
        """The weight of each case that the analyses count, under the null and under the target.

        By Wald's identity, a control case brings 1 / (1 - share) cases in all.
        """
        assert isinstance(self.plan.success, OptimalSuccess)
        weight = self.plan.success.null_weight
        null, target = self.shares
        return (weight, 1 - weight) if self.plan.count == "all" else (weight / (1 - null), (1 - weight) / (1 - target))

    @cached_property
    def limits(self) -> Floats:
        """The most alpha and beta that a design may have."""
        return np.array([self.plan.alpha, 1 - self.plan.power])

    @cached_property
    def _ceiling(self) -> Ints:
        plan, cases = self.plan, np.arange(self.cap + 1)
        most = estimate_ceiling(cases, plan.ratio, plan.success.min_estimate, plan.count)
        return np.where(cases >= (plan.min_cases or 1), most, -1)

    @cached_property
    def _band_sds(self) -> float:
        """How many standard deviations out a tail is a ten-millionth of the smaller limit."""
        return math.sqrt(-2 * math.log(self.limits.min() * 1e-7))

    def band(self, fewest: int, most: int) -> tuple[int, int]:
        """The first vaccine count, and how many, that matter to either hypothesis at those numbers of cases."""
        null, target = self.shares
        if self.plan.count == "control":
            low, high = (self._band_sds * math.sqrt(most * share) / (1 - share) for share in (target, null))
            first = max(int(fewest * target / (1 - target) - low), 0)
            # The upper tail is geometric, and so longer than a normal's.
            return first, int(most * null / (1 - null) + high - self._band_sds**2 / 2 / math.log(null)) - first + 1
        first = max(int(fewest * target - self._band_sds * math.sqrt(most * target * (1 - target))) - 3, 0)
        last = min(int(most * null + self._band_sds * math.sqrt(most * null * (1 - null))) + 4, most)
        return first, last - first + 1

    @cached_property
    def _flows(self) -> Callable[[Looks, float], "Flow"]:
        """Neighbouring candidates share their early analyses, so a flow extends that of the earlier analyses."""

        @lru_cache(maxsize=_FLOWS_KEPT)
        def flow(looks: Looks, share: float) -> Flow:
            return flow(looks[:-1], share).after(looks[-1], share, self.plan.count) if looks else _NO_LOOK

        return flow

    def flow(self, bounds: Bounds, share: float, *, futility: bool = True) -> list["Flow"]:
        """The trials that are still running at that vaccine share: before the first analysis, and after each."""
        cases = bounds.cases.tolist()
        futility_bounds = (bounds.futility if futility else bounds.most + 1).tolist()
        looks = tuple(zip(cases, bounds.success.tolist(), futility_bounds, strict=True))
        if len(looks) <= FEW_LOOKS:
            return [self._flows(looks[:count], share) for count in range(len(looks) + 1)]
        return list(accumulate(looks, lambda flow, look: flow.after(look, share, self.plan.count), initial=_NO_LOOK))

    def flows(self, bounds: Bounds) -> list[list["Flow"]]:
        """The `flow` under the null, under the target, and under the null with only binding futility, as for alpha."""
        null, target = (self.flow(bounds, share) for share in self.shares)
        return [null, target, null if self.plan.binding else self.flow(bounds, self.plan.null_share, futility=False)]

    def characteristics(self, bounds: Bounds) -> Floats:
        """A candidate's weighted expected cases, alpha and beta, by the exact recursion."""
        null, target, for_alpha = (flow[-1] for flow in self.flows(bounds))
        null_weight, target_weight = self.weights
        expected = null_weight * null.expected_cases + target_weight * target.expected_cases
        power = target.success
        if self.with_harm:
            power = power_of(bounds, self._harm(int(bounds.cases[-1])), self.plan.target_share)
        return np.array([expected, for_alpha.success, 1 - power])

    @cached_property
    def _harm(self) -> Callable[[int], HarmRule | None]:
        return cache(partial(harm_for, self.plan))

    def allows(self, characteristics: Floats) -> Bools:
        return np.asarray((characteristics[..., ERRORS] <= self.limits).all(axis=-1))


@lru_cache(maxsize=2048)
def _step(cases: int, share: float, count: Counted, backwards: bool) -> tuple[int, Floats]:
    """A kernel to correlate with, and the count that its first term stands for, relative to the count in hand."""
    step = step_of(cases, share, count)
    kept = np.flatnonzero(step.chances > _NEGLIGIBLE)
    first, chances = step.between(step.first + int(kept[0]) - 1, step.first + int(kept[-1]) + 1)
    return (first, chances) if backwards else (1 - first - chances.size, chances[::-1].copy())


def recursion(
    paths: Paths, cases: Sequence[int], share: float, count: Counted, first: int, size: int, *, backwards: bool
) -> Floats:
    """The recursion within a band of counts, with a row for each number of `cases`.

    Forwards, it gives the chances after that many more cases. Backwards, `paths` holds values, and it gives their
    mean after that many more cases from each count.
    """
    if len(cases) == 1:  # an analysis at every case comes here a hundred thousand times
        offset, kernel = _step(cases[0], share, count, backwards)
        return np.correlate(paths.over(first + offset, size + kernel.size - 1), kernel)[None]
    steps = [_step(more, share, count, backwards) for more in cases]
    least = min([offset for offset, _ in steps])
    padded = paths.over(first + least, size + max([offset + kernel.size for offset, kernel in steps]) - least)
    rows = np.empty((len(steps), size))
    for row, (offset, kernel) in enumerate(steps):
        rows[row] = np.correlate(padded[offset - least : offset - least + size + kernel.size - 1], kernel)
    return rows
