"""A known background rate: the Poisson MaxSPRT (Kulldorff and others, Sequential Analysis 2011)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from casesplit.core.arrays import Floats, Ints, floats
from casesplit.safety.signals.baseline import Counts, SignalBound, Signals, SteppedBaseline, Testing
from casesplit.sequential.bounds import MAX_CASES
from casesplit.sequential.harm import FAR_BELOW, TIE, Alarms, first_alarms, reaching_alarms
from casesplit.sequential.recursion import Paths, poisson_pmf, poisson_step

# Steps up to this mean are computed many at a time.
_SMALL_MEAN, _AT_A_TIME = 8, 256


def poisson_llr(cases: ArrayLike, expected: ArrayLike) -> Floats:
    """The Poisson log likelihood ratio for an excess over the expected cases; 0 where there is none."""
    observed, mean = floats(cases), floats(expected)
    return floats(np.where(observed > mean, special.kl_div(observed, mean), 0))


def far_above(mean: ArrayLike) -> Ints:
    """A count that a Poisson variable with this mean exceeds with a chance under 1e-17."""
    return np.asarray(floats(mean) + FAR_BELOW * np.sqrt(floats(mean)) + 12, dtype=np.int64)


def poisson_steps(means: Floats) -> Iterator[Paths]:
    """The Poisson distribution at each of the means."""
    for start in range(0, means.size, _AT_A_TIME):
        batch = means[start : start + _AT_A_TIME]
        small = np.where(batch <= _SMALL_MEAN, batch, 0)
        table = poisson_pmf(np.arange(int(far_above(small.max()))), small[:, None])
        for mean, chances in zip(batch.tolist(), table, strict=True):
            yield Paths(0, chances) if mean <= _SMALL_MEAN else poisson_step(mean)


@dataclass(frozen=True, kw_only=True)
class KnownRate(SteppedBaseline):
    """Cases are Poisson with a known mean. Sizes are the cases expected at the background rate."""

    name: ClassVar = "known_rate"
    length_keyword: ClassVar = "max_expected"
    unit: ClassVar = "expected case"
    whole_lengths: ClassVar = False
    longest: ClassVar = MAX_CASES
    longest_optimal: ClassVar = 1_000

    def alarms(self, testing: Testing) -> Alarms:
        sizes = testing.looks()
        means = sizes * self.null
        least = np.maximum((means * (1 + TIE)).astype(np.int64) + 1, testing.min_cases)
        most = np.maximum(far_above(means), least)
        return Alarms(lambda looks, observed: poisson_llr(observed, means[looks]), sizes, least, most)

    def maxsprt(self, testing: Testing) -> SignalBound:
        return super().maxsprt(testing) if testing.groups else self._continuous_maxsprt(testing)

    def bound_at(self, testing: Testing, critical_value: float) -> SignalBound:
        if testing.groups:
            return super().bound_at(testing, critical_value)
        mean = testing.length * self.null
        highest = int(mean + math.sqrt(2 * critical_value * mean) + critical_value) + 2
        counts = np.arange(testing.min_cases, max(highest, testing.min_cases) + 1)
        # The expected count at which each number of cases has just that log likelihood ratio.
        exponent = -1 - np.maximum(critical_value / counts, 1e-12)
        latest = -counts * special.lambertw(-np.exp(exponent)).real / self.null
        return timed_bound(latest, counts, testing, critical_value)

    def signals(self, bound: SignalBound, testing: Testing, risk_ratio: float) -> Signals:
        chances, times = np.zeros(bound.sizes.size), np.zeros(bound.sizes.size)
        for look, paths in enumerate(reaching_alarms(*self._recursion_inputs(bound, risk_ratio))):
            count, size = int(bound.counts[look]), float(bound.sizes[look])
            crossed = paths.between(count - 1, count + paths.chances.size + paths.first)
            chances[look] = crossed.chances.sum()
            times[look] = chances[look] * size
            if bound.continuous and size > testing.start:
                # The cases beyond the boundary came after the signal, at a known rate, so they tell when it was.
                beyond = crossed.chances @ np.arange(
                    crossed.first - count, crossed.first - count + crossed.chances.size
                )
                times[look] -= beyond / risk_ratio
        return Signals(chances, times)

    def power(self, bound: SignalBound, testing: Testing, risk_ratio: float) -> float:
        return min(float(first_alarms(*self._recursion_inputs(bound, risk_ratio)).sum()), 1.0)

    def _recursion_inputs(self, bound: SignalBound, risk_ratio: float) -> tuple[Iterator[Paths], Ints, Floats]:
        """The recursion's arguments: each step's new cases, its boundary, and the lowest count worth following."""
        means = bound.sizes * risk_ratio
        return poisson_steps(np.diff(means, prepend=0)), bound.counts, means - FAR_BELOW * np.sqrt(means)

    def information(self, risk_ratio: float) -> float:
        return float(poisson_llr(risk_ratio, self.null))

    def step(self, size: float, odds: float) -> Paths:
        return poisson_step(size * odds)

    def at_most(self, cases: Ints, size: float, odds: float) -> Floats:
        return floats(np.where(cases < 0, 0, special.gammaincc(np.maximum(cases, 0) + 1, size * odds)))

    def log_divisor(self, sizes: Floats, odds: Floats) -> float:
        return float(sizes @ odds)

    def _risk_ratio_for(self, counts: Counts, cases: int) -> float:
        return float((cases + 0.5) / counts.sizes[-1])

    def excess(self, counts: Counts, risk_ratio: float) -> float:
        return float((risk_ratio - 1) * counts.sizes[-1])

    def llr(self, counts: Counts, estimates: Floats | None = None) -> Floats:
        return poisson_llr(counts.cases, counts.sizes * self.null)


def timed_bound(latest: Floats, counts: Ints, testing: Testing, critical_value: float = math.nan) -> SignalBound:
    """The continuous boundary on which each count signals if it comes by its `latest`, cut to the start and length."""
    kept = slice(int(np.searchsorted(latest, testing.start)), int(np.searchsorted(latest, testing.length)) + 1)
    sizes, counts = np.minimum(latest[kept], testing.length), counts[kept]
    if testing.start and sizes.size and sizes[0] > testing.start:
        sizes, counts = np.append(testing.start, sizes), np.append(counts[0], counts)
    return SignalBound(sizes, counts, critical_value, continuous=True)
