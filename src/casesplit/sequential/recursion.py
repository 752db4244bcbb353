"""The one recursion: the chance of each vaccine count among the trials that are still running.

Between two analyses the count grows by an independent step, so moving on is a convolution. The step is binomial when
analyses count all cases, negative binomial when they count control cases, and Poisson against a known rate. At an
analysis, the counts beyond a boundary are cut away.
"""

import math
import sys
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from casesplit.core import binomial
from casesplit.core.arrays import Floats, Ints, floats
from casesplit.sequential.bounds import Bounds, Counted

_UNDERFLOW = 1e-305
_WORTH_TRIMMING = 1000
# A step with no highest count is listed until its tail is about e to minus this, and the last entry holds the rest.
_TAIL_EXPONENT = 50


class Paths(NamedTuple):
    """`chances[i]` belongs to the vaccine count `first + i`."""

    first: int
    chances: Floats

    def advanced(self, step: "Paths") -> "Paths":
        """After the count has grown by `step`, which holds the chance of each rise."""
        if not self.chances.size:
            return self
        return Paths(self.first + step.first, np.convolve(self.chances, step.chances)).trimmed()

    def trimmed(self) -> "Paths":
        """Without the counts at either end whose chances underflow, once there are enough for that to save time."""
        if self.chances.size <= _WORTH_TRIMMING:
            return self
        kept = np.flatnonzero(self.chances > _UNDERFLOW)
        return (
            self.between(self.first + int(kept[0]) - 1, self.first + int(kept[-1]) + 1) if kept.size else NONE_RUNNING
        )

    def between(self, success: int, futility: int) -> "Paths":
        """The counts strictly between the two boundaries."""
        start = max(success + 1 - self.first, 0)
        return Paths(self.first + start, self.chances[start : max(futility - self.first, 0)])

    def gathered(self, most: int) -> "Paths":
        """With every count from `most` up taken as that one."""
        below = self.between(self.first - 1, most)
        if below.chances.size == self.chances.size:
            return self
        return Paths(min(self.first, most), np.append(below.chances, self.at_least(most)))

    def at_most(self, count: int) -> float:
        return float(self.chances[: max(count + 1 - self.first, 0)].sum())

    def at_least(self, count: int) -> float:
        return float(self.chances[max(count - self.first, 0) :].sum())

    def over(self, first: int, size: int) -> Floats:
        """The chances of `size` counts from `first`, with zeros where there is no path."""
        values = np.zeros(size)
        shift = self.first - first
        start, stop = max(shift, 0), min(shift + self.chances.size, size)
        if start < stop:
            values[start:stop] = self.chances[start - shift : stop - shift]
        return values


START = Paths(0, np.ones(1))
NONE_RUNNING = Paths(0, np.zeros(0))


@lru_cache(maxsize=2048)
def binomial_step(cases: int, share: float) -> Paths:
    """The chance of each number of vaccine cases among that many more `cases`."""
    chances = np.array([1 - share, share]) if cases == 1 else binomial.pmf(cases, share)
    step = Paths(0, chances).trimmed()
    return Paths(step.first, step.chances.copy())


@lru_cache(maxsize=2048)
def negative_binomial_step(control_cases: int, share: float, most: int | None = None) -> Paths:
    """The vaccine cases that come before that many more control cases. The last entry is that count or more."""
    if control_cases == 0 or share == 0:
        return START
    odds = share / max(1 - share, 1e-300)
    mean = control_cases * odds
    last = _far_tail(mean, mean * (1 + odds), 1 + odds, most)
    counts = np.arange(last)
    logs = binomial.log_choose(counts + control_cases - 1, counts) + special.xlogy(counts, share)
    chances = np.exp(logs + special.xlog1py(control_cases, -share))
    return Paths(0, np.append(chances, binomial.at_least(last, last + control_cases - 1, share))).trimmed()


def poisson_pmf(counts: ArrayLike, mean: ArrayLike) -> Floats:
    seen, expected = floats(counts), floats(mean)
    return floats(np.exp(special.xlogy(seen, expected) - expected - special.gammaln(seen + 1)))


@lru_cache(maxsize=2048)
def poisson_step(mean: float, most: int | None = None) -> Paths:
    """The cases that come while `mean` are expected. The last entry is that count or more."""
    last = _far_tail(mean, mean, 1, most)
    counts = np.arange(last)
    chances = poisson_pmf(counts, mean)
    return Paths(0, np.append(chances, special.gammainc(last, mean))).trimmed()


def _far_tail(mean: float, variance: float, scale: float, most: int | None) -> int:
    """A count, up to `most`, beyond which the tail is negligible, by Bernstein's inequality.

    `scale` is that of the tail's exponential decay.
    """
    far = mean + math.sqrt(2 * _TAIL_EXPONENT * variance) + _TAIL_EXPONENT * scale
    return max(int(far if most is None else min(far, most)), 1)


def steps(cases: Ints, share: ArrayLike, count: Counted = "all", most: int | None = None) -> Iterator[Paths]:
    """The step before each analysis. `share` is one value, or one for each period. Counts from `most` are pooled."""
    totals = cases.tolist()
    shares = floats(share).tolist() if np.ndim(share) else [float(floats(share))] * len(totals)
    for before, now, p in zip([0, *totals], totals, shares, strict=False):
        yield binomial_step(now - before, p) if count == "all" else negative_binomial_step(now - before, p, most)


def reaching(bounds: Bounds, share: ArrayLike, start: Paths = START) -> Iterator[tuple[Paths, int, int]]:
    """At each analysis: the paths that reach it, and its two boundaries."""
    paths, futility, most = start, bounds.futility, None
    if bounds.count == "control":
        bounded = futility <= bounds.most
        most = int(max(bounds.success.max(), futility.max(where=bounded, initial=0))) + 2
        futility = np.where(bounded, futility, sys.maxsize)
    for step, success, futility_bound in zip(
        steps(bounds.cases, share, bounds.count, most), bounds.success.tolist(), futility.tolist(), strict=True
    ):
        paths = paths.advanced(step)
        if most:
            paths = paths.gathered(most)
        yield paths, success, futility_bound
        paths = paths.between(success, futility_bound)


def success_by_look(bounds: Bounds, share: ArrayLike) -> Floats:
    return floats([paths.at_most(success) for paths, success, _ in reaching(bounds, share)])


def futility_by_look(bounds: Bounds, share: ArrayLike) -> Floats:
    return floats([paths.at_least(futility) for paths, _, futility in reaching(bounds, share)])


def success_chance(bounds: Bounds, share: ArrayLike, start: Paths = START) -> float:
    return min(math.fsum(paths.at_most(success) for paths, success, _ in reaching(bounds, share, start)), 1.0)


def alpha_by_look(bounds: Bounds, share: ArrayLike, binding: bool) -> Floats:
    """The type I error spent at each analysis, at the null `share`. Futility boundaries count only if `binding`."""
    return success_by_look(bounds if binding else bounds.without_futility(), share)
