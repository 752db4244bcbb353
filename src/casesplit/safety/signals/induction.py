"""The bound that costs least, where a signal costs its time and each false alarm and each miss has a price.

Backward induction finds it among all rules, so its cost also proves how soon any rule could signal.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from casesplit.core.arrays import Floats, Ints, floats
from casesplit.safety.signals.baseline import NO_BOUND, Baseline, SignalBound, Testing
from casesplit.safety.signals.historical import HistoricalCount
from casesplit.safety.signals.known_rate import KnownRate, far_above, poisson_steps
from casesplit.safety.signals.split import Split
from casesplit.sequential.harm import FAR_BELOW
from casesplit.sequential.recursion import Paths

# A known rate is watched at this many times, closer together early on. The proven limit allows for the gaps.
_TIMES = 600
# The points in log time over which a historical count's costs are summed.
_POINTS = 4000
_HIGHEST_LOG = 500


class Prices(NamedTuple):
    false_alarm: float
    miss: float


class Limits(NamedTuple):
    """The least and the most that the bound may be at each look."""

    least: Ints
    most: Ints


class Induction(ABC):
    def __init__(self, baseline: Baseline, testing: Testing, risk_ratio: float) -> None:
        self.baseline, self.testing, self.risk_ratio = baseline, testing, risk_ratio

    @property
    @abstractmethod
    def limits(self) -> Limits: ...

    @abstractmethod
    def cheapest(self, prices: Prices, limits: Limits) -> tuple[SignalBound, float]:
        """The bound and its cost."""

    def as_run(self, bound: SignalBound) -> SignalBound:
        return bound


class _ByLook(Induction):
    """The state is the count at each look. Costs are means under the risk ratio that is to be detected."""

    sizes: Floats
    costs: Floats
    steps: list[Paths]
    odds: Floats  # the log likelihood ratio of the null is `odds[look] - count * log(risk ratio / null)`
    followed: Ints  # counts from this one on are too rare under the null to be told apart

    @cached_property
    def limits(self) -> Limits:
        return Limits(np.minimum(self.testing.min_cases, self.followed), np.full_like(self.followed, NO_BOUND))

    @cached_property
    def _null_odds(self) -> list[Floats]:
        per_case = np.log(self.risk_ratio / self.baseline.null)
        return [
            np.exp(np.minimum(odds - per_case * np.arange(size), _HIGHEST_LOG))
            for odds, size in zip(self.odds, self.followed, strict=True)
        ]

    def cheapest(self, prices: Prices, limits: Limits) -> tuple[SignalBound, float]:
        counts = np.zeros(self.sizes.size, dtype=np.int64)
        onward = np.full(self.followed[-1], prices.miss)
        for look in reversed(range(counts.size)):
            cost, least, most = self.costs[look], limits.least[look], limits.most[look]
            stop = cost + prices.false_alarm * self._null_odds[look]
            worth = np.flatnonzero(stop[least:most] <= onward[least:most])
            otherwise = max(stop.size, least) if cost < prices.miss else NO_BOUND
            counts[look] = least + worth[0] if worth.size else min(otherwise, most)
            step, size = self.steps[look], self.followed[look - 1] if look else 1
            # The counts that are not followed pay nothing for false alarms, which can only lower the cost.
            value = np.full(max(size + step.first + step.chances.size - 1, stop.size), min(cost, prices.miss))
            value[: stop.size] = onward
            value[counts[look] : stop.size] = stop[counts[look] :]
            onward = np.correlate(value[step.first :], step.chances)[:size]
        return SignalBound(self.sizes, counts), float(onward[0])


class _ForSplit(_ByLook):
    baseline: Split

    def __init__(self, baseline: Split, testing: Testing, risk_ratio: float) -> None:
        super().__init__(baseline, testing, risk_ratio)
        self.sizes = self.costs = testing.looks()
        self.steps = [baseline.step(new, baseline.ratio * risk_ratio) for new in np.diff(self.sizes, prepend=0)]
        self.odds = self.sizes * (np.log1p(baseline.ratio * risk_ratio) - np.log1p(baseline.ratio * baseline.null))
        far = self.sizes * baseline.share(baseline.null) + FAR_BELOW * np.sqrt(self.sizes / 4)
        self.followed = np.minimum(np.maximum(far, testing.min_cases), self.sizes).astype(np.int64) + 1


class _ForKnownRate(_ByLook):
    def __init__(self, baseline: KnownRate, testing: Testing, risk_ratio: float) -> None:
        super().__init__(baseline, testing, risk_ratio)
        if testing.groups:
            self.sizes = self.costs = testing.looks()
        else:
            times = np.unique(np.linspace(testing.start**0.5, testing.length**0.5, _TIMES) ** 2)
            times[0], times[-1] = testing.start, testing.length
            self.sizes = times[times > 0]
            # A signal between two times is charged the earlier, so no rule costs less for being continuous.
            self.costs = np.append(testing.start, self.sizes[:-1])
        self.steps = list(poisson_steps(np.diff(self.sizes, prepend=0) * risk_ratio))
        self.odds = self.sizes * (risk_ratio - baseline.null)
        self.followed = far_above(self.sizes * baseline.null) + testing.min_cases

    def as_run(self, bound: SignalBound) -> SignalBound:
        """A count that will signal at a later time does so as soon as it is reached."""
        if self.testing.groups:
            return bound
        counts = np.minimum.accumulate(bound.counts[::-1])[::-1]
        kept = (np.diff(counts, append=NO_BOUND + 1) > 0) | (bound.sizes == self.testing.start)
        return SignalBound(bound.sizes[kept], counts[kept], continuous=True)


class _ByCase(Induction):
    """For a historical count. The state is the time of each case, and costs are densities over log time."""

    baseline: HistoricalCount

    def __init__(self, baseline: HistoricalCount, testing: Testing, risk_ratio: float) -> None:
        super().__init__(baseline, testing, risk_ratio)
        self.counts, last = baseline.tested_counts(testing), int(testing.length)
        latest = (last + 10 * last**0.5 + 20) / baseline.null * baseline.cases
        latest /= special.gammaincinv(baseline.cases, 1e-6)
        self.logs = np.linspace(np.log(1e-4 * testing.alpha / risk_ratio), np.log(latest), _POINTS)
        # The density of case k's log time is k times the chance of k cases by then.
        self.null, self.raised = (
            (baseline.pmf(last + 1, np.exp(self.logs) * ratio) * np.arange(last + 1)).T
            for ratio in (baseline.null, risk_ratio)
        )

    @cached_property
    def limits(self) -> Limits:
        return Limits(self.counts, self.counts)

    def cheapest(self, prices: Prices, limits: Limits) -> tuple[SignalBound, float]:
        from scipy.signal import lfilter

        gap, latest = self.logs[1] - self.logs[0], np.zeros(self.counts.size)
        final = int(self.testing.length)
        value = (prices.miss - final) * self.raised[final]  # the cost from each case on, without the cases so far
        for case in range(final, 0, -1):
            # The wait for the next case is exponential in log time; this sums it exactly between straight lines.
            decay, near = np.exp(-case * gap), 1 + np.expm1(-case * gap) / (case * gap)
            if case < final:
                value = self.raised[case] + lfilter([near, 1 - decay - near], [1, -decay], value[::-1])[::-1]
            if case in self.counts:
                gain = prices.false_alarm * self.null[case] - value
                last = min(int(gain.cumsum().argmin()), gain.size - 2)
                crossing = gain[last] / (gain[last] - gain[last + 1]) if gain[last] < 0 < gain[last + 1] else 0
                latest[self.counts == case] = np.exp(self.logs[last] + gap * crossing)
                value = value + np.minimum(gain, 0)
        # A count that adds nothing to the one before it keeps that one's time.
        bound = SignalBound(floats(np.maximum.accumulate(latest)), self.counts, continuous=True)
        return bound, 1 + float(value.sum() * gap)


def induction(baseline: Baseline, testing: Testing, risk_ratio: float) -> Induction:
    if isinstance(baseline, Split):
        return _ForSplit(baseline, testing, risk_ratio)
    if isinstance(baseline, KnownRate):
        return _ForKnownRate(baseline, testing, risk_ratio)
    assert isinstance(baseline, HistoricalCount)
    return _ByCase(baseline, testing, risk_ratio)
