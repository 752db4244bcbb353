"""A historical count: the conditional MaxSPRT (Li and Kulldorff, Statistics in Medicine 2010).

Were the rate known, the c historical cases would have been expected to number Gamma(c) by the last of them, plus a
uniform part of the wait for the next. Averaging the Poisson over that allows for the count's own uncertainty.
The conservative boundary's type I error takes the whole of that wait, Gamma(c + 1), as the exact test of two Poisson
counts does. Its power is under the usual model, so that the two boundaries can be compared.

Given the number of cases so far, their times are uniform whatever the rate. So the chance of no signal given each
count comes from the recursion with Poisson steps, and serves for every risk ratio.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, special

from casesplit.core.arrays import Floats, Ints, floats
from casesplit.core.roots import solve
from casesplit.safety.signals.baseline import (
    NO_BOUND,
    Baseline,
    Counts,
    LowerTails,
    SignalBound,
    Signals,
    Tails,
    Testing,
    split_llr,
)
from casesplit.safety.signals.known_rate import KnownRate, far_above, timed_bound
from casesplit.sequential.recursion import Paths, poisson_pmf

# Counts whose square roots lie within this of a Poisson mean's have chances far above the smallest float.
_BAND = 10
# A boundary is sought up to about this many cases. Few historical cases and one vast week can put it beyond any count.
_HIGHEST_BOUND = 50_000


class Unsignalled(NamedTuple):
    """`given[k]` is the chance of no signal before `time`, given k cases by then; 0 beyond its end."""

    time: float
    given: Floats

    def later(self, time: float, size: int) -> "Unsignalled":
        """The state at a later `time` with no analysis between, for the counts below `size`.

        Given k cases by then, the number by this time is binomial. That average is taken as a convolution of Poissons,
        with a mean chosen for each band of counts so that nothing underflows.
        """
        if self.time == 0:
            return Unsignalled(time, np.ones(size))
        given = np.zeros(size)
        earlier = self.time / time  # the chance that a case came before this state's time
        for band in range(math.ceil(math.sqrt(size) / (2 * _BAND))):
            first, mean, end = (((2 * band + step) * _BAND) ** 2 for step in (0, 1, 2))
            stop = min(end, size)
            counts = np.arange(first, stop)
            known = self.given[:stop]
            rises = np.arange(min(stop, int(far_above(stop * (1 - earlier)))))
            paths = Paths(0, known * poisson_pmf(np.arange(known.size), mean * earlier))
            paths = paths.advanced(Paths(0, poisson_pmf(rises, mean * (1 - earlier))))
            given[counts] = paths.over(int(counts[0]), counts.size) / poisson_pmf(counts, mean)
        return Unsignalled(time, given)


_AT_FIRST = Unsignalled(0, np.ones(1))


def _negative_binomial(counts: Ints, shape: int, odds: Floats | float) -> Floats:
    """The chances of these counts, where the mean of a Poisson is `odds` times a Gamma(`shape`) variable."""
    log_ways = -np.log(counts + shape) - special.betaln(counts + 1, shape)
    return floats(np.exp(log_ways - counts * np.log1p(1 / odds) - shape * np.log1p(odds)))


@dataclass(frozen=True, kw_only=True)
class HistoricalCount(Baseline):
    """Sizes are the cases that the historical rate would lead one to expect."""

    cases: int
    conservative: bool = False

    name: ClassVar = "historical"
    longest: ClassVar = 1_000
    longest_optimal: ClassVar = 200

    def pmf(self, size: int, expected: ArrayLike, risk_ratio: float) -> Floats:
        """The chances of 0 to `size` - 1 cases, to within about 1e-16; a row for each of `expected`.

        The count is a negative binomial, for the history up to its last case, plus a term for the time after that case.
        """
        odds = floats(expected)[..., None] * risk_ratio / self.cases
        counts = np.arange(size)
        if self.conservative and risk_ratio <= self.null:
            return _negative_binomial(counts, self.cases + 1, odds)
        to_last_case = _negative_binomial(counts, self.cases, odds)
        terms = np.exp(-counts * np.log1p(1 / odds)) / np.maximum(counts, 1) * (counts > 0)
        after_it = (np.log1p(odds) - terms.cumsum(axis=-1)) / odds
        padded = fft.next_fast_len(2 * size, real=True)
        convolved = fft.irfft(fft.rfft(to_last_case, padded) * fft.rfft(after_it, padded), padded)
        return floats(convolved[..., :size].clip(0))

    def _unsignalled_pmf(self, state: Unsignalled, risk_ratio: float) -> Floats:
        """For each count, the chance of that many cases by the state's time and no signal."""
        return state.given * self.pmf(state.given.size, state.time, risk_ratio)

    def settings(self) -> dict[str, float]:
        return {"historical_cases": self.cases, "conservative": self.conservative}

    def end(self, bound: SignalBound, testing: Testing) -> float:
        """Beyond this, even the last case would come too late to signal."""
        return float(bound.sizes[-1])

    def tested_counts(self, testing: Testing) -> Ints:
        """The counts of cases at which an analysis is made."""
        counts = replace(testing, start=0).looks().astype(np.int64)
        return counts[counts >= testing.min_cases]

    def maxsprt(self, testing: Testing) -> SignalBound:
        return self._continuous_maxsprt(testing)

    def bound_at(self, testing: Testing, critical_value: float) -> SignalBound:
        """For each count tested, the latest time at which its log likelihood ratio reaches the critical value."""
        counts = self.tested_counts(testing)
        value = max(critical_value, 1e-9)

        def surplus(log_odds: Floats, observed: Floats) -> Floats:
            return split_llr(observed, observed + self.cases, np.exp(log_odds)) - value

        lowest = np.log(counts / (counts + self.cases)) - value / counts - 2
        latest = np.exp(solve(surplus, lowest, np.log(counts / self.cases), counts)) * self.cases / self.null
        return timed_bound(latest, counts, replace(testing, length=math.inf), critical_value)

    def _states(self, bound: SignalBound) -> Iterator[Unsignalled]:
        """The state just after each analysis of the boundary."""
        state = _AT_FIRST
        for size, count in zip(bound.sizes.tolist(), bound.counts.tolist(), strict=True):
            yield (state := state.later(size, count))

    def power(self, bound: SignalBound, testing: Testing, risk_ratio: float) -> float:
        states = list(self._states(bound))
        return max(1 - float(self._unsignalled_pmf(states[-1], risk_ratio).sum()), 0) if states else 0.0

    def signals(self, bound: SignalBound, testing: Testing, risk_ratio: float) -> Signals:
        """The chance of the first signal at each analysis. Time is counted in cases."""
        running = [1.0, *(self._unsignalled_pmf(state, risk_ratio).sum() for state in self._states(bound))]
        chances = -np.diff(np.minimum.accumulate(running))
        times = floats(chances * bound.counts)
        if testing.start and chances.size:  # more cases than were needed may have come by the first analysis
            more_than = 1 - self.pmf(int(testing.length), bound.sizes[0], risk_ratio).cumsum()
            times[0] += more_than[bound.counts[0] :].clip(0).sum()
        return Signals(chances, times)

    def fixed_period_alpha(self, testing: Testing) -> float:
        """The MaxSPRT's type I error if the history is a fixed calendar period, and expects the cases that it had.

        The historical count is then Poisson. Each count has its own design, whose chance of a signal at the true rate
        is that of a known rate; those chances are averaged. A count of 0 gives no design, and is left out.
        """
        spread = math.sqrt(self.cases)
        # The critical value is nearly linear in 1 / sqrt(count). It is solved where most false alarms arise.
        solved = np.unique(np.maximum(self.cases + spread * np.array([-4, -2.5, -1.5, -0.5, 2]), 1).round())
        values = [replace(self, cases=int(count)).maxsprt(testing).critical_value for count in solved]
        # Both the Poisson and the chance of a signal are smooth over this many counts, so fewer need be summed.
        step = max(int(min(spread, self.cases / math.sqrt(testing.length)) / 2), 1)
        counts = np.arange(max(int(self.cases - 6 * spread), 1), self.cases + 6 * spread + 3, step, dtype=np.int64)
        alarms = []
        for count, value in zip(counts.tolist(), np.interp(-(counts**-0.5), -(solved**-0.5), values), strict=True):
            bound = replace(self, cases=count).bound_at(testing, value)
            alarms.append(KnownRate(null=self.null).power(bound, testing, self.null * self.cases / count))
        return float(np.average(alarms, weights=poisson_pmf(counts, self.cases)))

    def information(self, risk_ratio: float) -> float:
        return math.log(risk_ratio / self.null) - 1 + self.null / risk_ratio

    def llr(self, counts: Counts, estimates: Floats | None = None) -> Floats:
        return split_llr(counts.cases, counts.cases + self.cases, counts.sizes * self.null / self.cases)

    def spend(self, counts: Counts, allowed: Floats, least: Ints) -> Iterator[tuple[int, float]]:
        state, spent = _AT_FIRST, 0.0
        for time, allowed_so_far, least_bound in zip(
            counts.sizes.tolist(), allowed.tolist(), least.tolist(), strict=True
        ):
            bound = NO_BOUND
            size = max(state.given.size, least_bound) + 8  # doubled until the boundary lies within it
            while allowed_so_far > 0 and bound == NO_BOUND and size < _HIGHEST_BOUND:
                reached = state.later(time, size)
                signalled = 1 - self._unsignalled_pmf(reached, self.null).cumsum()
                if (within := np.flatnonzero(signalled[least_bound - 1 :] <= allowed_so_far)).size:
                    bound = least_bound + int(within[0])
                    state = Unsignalled(time, reached.given[:bound])
                    spent = max(float(signalled[bound - 1]), spent)
                size *= 2
            yield bound, spent

    def lower_tails(self, counts: Counts, bounds: Ints) -> LowerTails:
        bounded = bounds < NO_BOUND
        sizes = np.append(counts.sizes[:-1][bounded], counts.sizes[-1])
        *_, state = self._states(SignalBound(sizes, np.append(bounds[bounded], counts.cases[-1] + 1)))

        def tails(risk_ratio: float) -> Tails:
            if self.conservative:  # each limit ends the history where that is cautious for it
                seen, odds = np.arange(state.given.size), state.time * risk_ratio / self.cases
                longest, shortest = (state.given * _negative_binomial(seen, self.cases + wait, odds) for wait in (1, 0))
                return Tails(float(longest[:-1].sum()), float(shortest.sum()))
            running = self._unsignalled_pmf(state, risk_ratio)
            return Tails(float(running[:-1].sum()), float(running.sum()))

        return tails

    def excess(self, counts: Counts, risk_ratio: float) -> float:
        """The excess cases, as for a split between the surveillance and the history."""
        odds = counts.sizes[-1] / self.cases
        return float((counts.cases[-1] + self.cases) * (1 - (1 + odds) / (1 + odds * risk_ratio)))
