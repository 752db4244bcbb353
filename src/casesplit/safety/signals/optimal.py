"""The boundary that signals soonest, at a given alpha, power and length.

Put a price on each false alarm and each miss. Backward induction then finds the cheapest boundary among all rules, so
its cost also proves how soon any rule could signal. A linear programme mixes the boundaries found so far, and its
prices ask for a better one. When none is left, the mixture is the best of all rules. A single boundary is then reached
by fixing, analysis by analysis, the counts on which the mixture's boundaries disagree.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy import special

from casesplit.core.arrays import Floats, Ints, floats
from casesplit.safety.signals.baseline import LEAST_MISS, NO_BOUND, Baseline, SignalBound, Testing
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
# The mixture aims this far inside alpha and the misses, so that boundaries near it meet both.
_MARGIN = 1e-3
# A branch is left once it cannot gain this share of the time.
_WORTH_HAVING = 1e-3
_SOLVED = 1e-5
# The search stops after this many boundaries. It is a count and not a time, so the answer is the same on any machine.
_MOST_BOUNDS = 400
# In units of the time to a signal. It keeps the programme solvable before any boundary meets both limits.
_HIGHEST_PRICE = 100.0
_WORST_RATIO = 1e4


class Prices(NamedTuple):
    """The Lagrange multipliers: what a false alarm and a missed signal each cost, in units of time."""

    false_alarm: float
    miss: float


class Limits(NamedTuple):
    """The least and the most that the boundary may be at each analysis."""

    least: Ints
    most: Ints


class Induction(ABC):
    """Finds the cheapest boundary at given prices, by backward induction."""

    def __init__(self, baseline: Baseline, testing: Testing, risk_ratio: float) -> None:
        self.baseline, self.testing, self.risk_ratio = baseline, testing, risk_ratio

    @property
    @abstractmethod
    def limits(self) -> Limits: ...

    @abstractmethod
    def cheapest(self, prices: Prices, limits: Limits) -> tuple[SignalBound, float]:
        """The boundary within `limits` of least cost, and that cost: the time to a signal, plus the priced errors."""

    def as_run(self, bound: SignalBound) -> SignalBound:
        """The boundary as it would be used, where the induction works on a grid."""
        return bound

    def judged(self, bound: SignalBound) -> "Candidate":
        """The boundary with its exact alpha, chance of a miss and time."""
        signals = self.baseline.signals(bound, self.testing, self.risk_ratio)
        alpha = self.baseline.power(bound, self.testing, self.baseline.null)
        return Candidate(bound, alpha, max(1 - float(signals.chances.sum()), 0), float(signals.times.sum()))


class _ByLook(Induction):
    """The state is the count at each analysis. Costs are means under the risk ratio that is to be detected."""

    sizes: Floats
    costs: Floats  # the time that a signal at each analysis is charged
    steps: list[Paths]
    null_log_odds: Floats  # the null's log likelihood ratio at no case; each case takes off log(risk ratio / null)
    states: Ints  # how many counts are followed at each analysis; higher ones are too rare under the null to matter

    @cached_property
    def limits(self) -> Limits:
        return Limits(np.minimum(self.testing.min_cases, self.states), np.full_like(self.states, NO_BOUND))

    @cached_property
    def _null_odds(self) -> list[Floats]:
        """At each analysis and count, the likelihood ratio of the null against the risk ratio to be detected."""
        per_case = np.log(self.risk_ratio / self.baseline.null)
        return [
            np.exp(np.minimum(odds - per_case * np.arange(size), _HIGHEST_LOG))
            for odds, size in zip(self.null_log_odds, self.states, strict=True)
        ]

    def cheapest(self, prices: Prices, limits: Limits) -> tuple[SignalBound, float]:
        counts = np.zeros(self.sizes.size, dtype=np.int64)
        cost_to_continue = np.full(self.states[-1], prices.miss)
        for look in reversed(range(counts.size)):
            cost = self.costs[look]
            least, most = limits.least[look], limits.most[look]
            cost_to_signal = cost + prices.false_alarm * self._null_odds[look]
            cheaper_to_signal = np.flatnonzero(cost_to_signal[least:most] <= cost_to_continue[least:most])
            if cheaper_to_signal.size:
                counts[look] = least + cheaper_to_signal[0]
            elif cost < prices.miss:  # signal at the first count that is not followed
                counts[look] = min(max(cost_to_signal.size, least), most)
            else:
                counts[look] = min(NO_BOUND, most)
            step = self.steps[look]
            size = self.states[look - 1] if look else 1
            # The counts that are not followed pay nothing for false alarms, which can only lower the cost.
            value = np.full(max(size + step.first + step.chances.size - 1, cost_to_signal.size), min(cost, prices.miss))
            value[: cost_to_signal.size] = cost_to_continue
            value[counts[look] : cost_to_signal.size] = cost_to_signal[counts[look] :]
            cost_to_continue = np.correlate(value[step.first :], step.chances)[:size]
        return SignalBound(self.sizes, counts), float(cost_to_continue[0])


class _ForSplit(_ByLook):
    baseline: Split

    def __init__(self, baseline: Split, testing: Testing, risk_ratio: float) -> None:
        super().__init__(baseline, testing, risk_ratio)
        self.sizes = self.costs = testing.looks()
        self.steps = [baseline.step(new, baseline.ratio * risk_ratio) for new in np.diff(self.sizes, prepend=0)]
        self.null_log_odds = self.sizes * (
            np.log1p(baseline.ratio * risk_ratio) - np.log1p(baseline.ratio * baseline.null)
        )
        far = self.sizes * baseline.share(baseline.null) + FAR_BELOW * np.sqrt(self.sizes / 4)
        self.states = np.minimum(np.maximum(far, testing.min_cases), self.sizes).astype(np.int64) + 1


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
        self.null_log_odds = self.sizes * (risk_ratio - baseline.null)
        self.states = far_above(self.sizes * baseline.null) + testing.min_cases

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
        self.counts = baseline.tested_counts(testing)
        last = int(testing.length)
        latest = (last + 10 * last**0.5 + 20) / baseline.null * baseline.cases
        latest /= special.gammaincinv(baseline.cases, 1e-6)
        self.log_times = np.linspace(np.log(1e-4 * testing.alpha / risk_ratio), np.log(latest), _POINTS)
        # The density of case k's log time is k times the chance of k cases by then.
        self.null_density, self.raised_density = (
            (baseline.pmf(last + 1, np.exp(self.log_times), ratio) * np.arange(last + 1)).T
            for ratio in (baseline.null, risk_ratio)
        )

    @cached_property
    def limits(self) -> Limits:
        return Limits(self.counts, self.counts)

    def cheapest(self, prices: Prices, limits: Limits) -> tuple[SignalBound, float]:
        from scipy.signal import lfilter

        gap = self.log_times[1] - self.log_times[0]
        latest = np.zeros(self.counts.size)
        final = int(self.testing.length)
        # The cost from each case on, without the cases so far.
        value = (prices.miss - final) * self.raised_density[final]
        for case in range(final, 0, -1):
            # The wait for the next case is exponential in log time; this sums it exactly between straight lines.
            decay, near = np.exp(-case * gap), 1 + np.expm1(-case * gap) / (case * gap)
            if case < final:
                value = self.raised_density[case] + lfilter([near, 1 - decay - near], [1, -decay], value[::-1])[::-1]
            if case in self.counts:
                extra_cost = prices.false_alarm * self.null_density[case] - value
                last = min(int(extra_cost.cumsum().argmin()), extra_cost.size - 2)
                before, after = extra_cost[last : last + 2]
                crossing = before / (before - after) if before < 0 < after else 0
                latest[self.counts == case] = np.exp(self.log_times[last] + gap * crossing)
                value = value + np.minimum(extra_cost, 0)
        # A count that adds nothing to the one before it keeps that one's time.
        bound = SignalBound(floats(np.maximum.accumulate(latest)), self.counts, continuous=True)
        return bound, 1 + float(value.sum() * gap)


_INDUCTIONS: dict[str, type[Induction]] = {"split": _ForSplit, "known_rate": _ForKnownRate, "historical": _ByCase}


class Candidate(NamedTuple):
    """`time` is the mean time to a signal, counting a miss as zero."""

    bound: SignalBound
    alpha: float
    miss: float
    time: float

    @property
    def time_to_signal(self) -> float:
        return self.time / (1 - self.miss) if self.miss < 1 else math.inf


class Branch(NamedTuple):
    """The best mixture of boundaries within `limits`: its mean `time` to a signal, and each one's `counts`."""

    time: float
    limits: Limits
    counts: Ints


@dataclass
class _Search:
    """A branch-and-bound search over boundaries, with column generation in each branch.

    `miss` is the most that 1 - power may be, and `scale` is a typical time to a signal. `best` is the best boundary so
    far that meets alpha and the power. No rule that meets them is sooner than `proven`.
    """

    problem: Induction
    miss: float
    scale: float
    best: Candidate | None
    proven: float = 0
    candidates: list[Candidate] = field(default_factory=list)

    def _add(self, prices: Prices, limits: Limits) -> Candidate:
        """Find and keep the cheapest boundary at these prices, and update `best` and `proven`."""
        problem = self.problem
        alpha = problem.testing.alpha
        bound, cost = problem.cheapest(prices, limits)
        as_run = problem.judged(problem.as_run(bound))
        new = as_run._replace(bound=bound)
        self.candidates.append(new)
        meets = new.alpha <= alpha and new.miss <= self.miss
        if meets and (self.best is None or new.time_to_signal < self.best.time_to_signal):
            self.best = as_run
        if limits is problem.limits:
            # Any rule has time + price x alpha + price x miss >= cost. Divide by its power, which is at least ours.
            floor = (cost - prices.false_alarm * alpha - prices.miss * self.miss) / (1 - self.miss)
            self.proven = max(self.proven, min(floor, prices.miss))
        return new

    def _row(self, candidate: Candidate, to_beat: float) -> list[float]:
        """A boundary's terms in the linear programme: its excess over the time to beat, alpha and the misses."""
        ratios = candidate.alpha / self.problem.testing.alpha, candidate.miss / self.miss
        slower = (candidate.time - to_beat * (1 - candidate.miss)) / self.scale
        return [slower, *(min(ratio, _WORST_RATIO) - 1 + _MARGIN for ratio in ratios)]

    def _branch(self, limits: Limits) -> Branch:
        """The best mixture of boundaries within the limits; its time is infinite if the search gives up.

        The programme's variables are penalised slacks for alpha and the misses, and a weight for each boundary. Its
        dual prices ask for a new boundary, until that no longer improves it.
        """
        from scipy.optimize import linprog

        alpha = self.problem.testing.alpha
        to_beat = self.best.time_to_signal if self.best else self.scale
        parts = [
            part
            for part in self.candidates
            if (part.bound.counts >= limits.least).all() and (part.bound.counts <= limits.most).all()
        ] or [self._add(Prices(self.scale / alpha, 2 * self.scale + self.problem.testing.length), limits)]
        rows = [[_HIGHEST_PRICE, -1, 0], [_HIGHEST_PRICE, 0, -1], *(self._row(part, to_beat) for part in parts)]
        while len(self.candidates) < _MOST_BOUNDS:
            table = floats(rows).T
            solved = linprog(table[0], A_ub=table[1:], b_ub=[0, 0], A_eq=[[0, 0] + [1] * len(parts)], b_eq=[1])
            if not solved.success:
                break
            alpha_dual, miss_dual = np.maximum(-solved.ineqlin.marginals, 0)
            prices = Prices(alpha_dual * self.scale / alpha, miss_dual * self.scale / self.miss + to_beat)
            new = self._add(prices, limits)
            rows.append(self._row(new, to_beat))
            if np.array([1, alpha_dual, miss_dual]) @ rows[-1] >= solved.fun - _SOLVED:
                counts = np.array([part.bound.counts for part in parts])[solved.x[2:] > 1e-9]
                return Branch(to_beat + solved.fun * self.scale / (1 - self.miss), limits, counts)
            parts.append(new)
        return Branch(math.inf, limits, np.zeros((1, 1), dtype=np.int64))

    def run(self) -> None:
        """Follow the better of each two branches to its end, and then go back to the best that was left."""
        branches = [self._branch(self.problem.limits)]
        while branches and len(self.candidates) < _MOST_BOUNDS:
            time, limits, counts = branches.pop()
            unsettled = np.flatnonzero(np.ptp(counts, axis=0))
            worth_having = self.best.time_to_signal * (1 - _WORTH_HAVING) if self.best else math.inf
            if not unsettled.size or time >= worth_having:
                branches.sort(key=attrgetter("time"), reverse=True)
                continue
            look = unsettled[0]
            lower, higher = Limits(limits.least, limits.most.copy()), Limits(limits.least.copy(), limits.most)
            lower.most[look] = counts[:, look].min()
            higher.least[look] = lower.most[look] + 1
            branches += sorted(map(self._branch, (lower, higher)), key=attrgetter("time"), reverse=True)


def soonest(
    baseline: Baseline, testing: Testing, risk_ratio: float, power: float, known: SignalBound
) -> tuple[SignalBound | None, float]:
    """The boundary with the least mean time to a signal, within alpha and with that power, or None if none is
    found; and a time that no rule can beat.

    `known` is a boundary within alpha, which is kept if it has the power and none is sooner.
    """
    problem = _INDUCTIONS[baseline.name](baseline, testing, risk_ratio)
    first, miss = problem.judged(known), max(1 - power, LEAST_MISS)
    search = _Search(problem, miss, first.time_to_signal, first if first.miss <= miss else None)
    search.run()
    return search.best and search.best.bound, search.proven
