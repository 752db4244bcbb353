"""The bound that signals soonest, at a given alpha, power and length.

A linear programme mixes the bounds found so far, and its prices ask backward induction for a better one. When none
is left, the mixture is the best of all rules. A single bound is then reached by fixing, look by look, the counts on
which the mixture's bounds disagree.
"""

import math
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from casesplit.core.arrays import Ints, floats
from casesplit.safety.signals.baseline import LEAST_MISS, Baseline, SignalBound, Testing
from casesplit.safety.signals.induction import Induction, Limits, Prices, induction

# The mixture aims this far inside alpha and the misses, so that bounds near it meet both.
_MARGIN = 1e-3
# A branch is left once it cannot gain this share of the time.
_WORTH_HAVING = 1e-3
_SOLVED = 1e-5
# The search stops after this many bounds. It is a count and not a time, so the answer is the same on any machine.
_MOST_BOUNDS = 400
# In units of the time to a signal. It keeps the programme solvable before any bound meets both limits.
_HIGHEST_PRICE = 100.0
_WORST_RATIO = 1e4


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
    """`time` is that of the best mixture within `limits`. `counts` has a row for each of its bounds."""

    time: float
    limits: Limits
    counts: Ints


class Optimum(NamedTuple):
    """No rule at all has a mean time to a signal below `proven`. `bound` is None if none was found."""

    bound: SignalBound | None
    proven: float


def _judged(baseline: Baseline, testing: Testing, risk_ratio: float, bound: SignalBound) -> Candidate:
    signals = baseline.signals(bound, testing, risk_ratio)
    alpha = baseline.power(bound, testing, baseline.null)
    return Candidate(bound, alpha, max(1 - float(signals.chances.sum()), 0), float(signals.times.sum()))


@dataclass
class _Search:
    problem: Induction
    miss: float
    scale: float
    best: Candidate | None
    proven: float = 0
    found: list[Candidate] = field(default_factory=list)

    def _add(self, prices: Prices, limits: Limits) -> Candidate:
        problem, alpha = self.problem, self.problem.testing.alpha
        bound, cost = problem.cheapest(prices, limits)
        new = _judged(problem.baseline, problem.testing, problem.risk_ratio, problem.as_run(bound))._replace(
            bound=bound
        )
        self.found.append(new)
        meets = new.alpha <= alpha and new.miss <= self.miss
        if meets and (self.best is None or new.time_to_signal < self.best.time_to_signal):
            self.best = new._replace(bound=problem.as_run(bound))
        if limits is problem.limits:
            # Any rule has time + price x alpha + price x miss >= cost. Divide by its power, which is at least ours.
            floor = (cost - prices.false_alarm * alpha - prices.miss * self.miss) / (1 - self.miss)
            self.proven = max(self.proven, min(floor, prices.miss))
        return new

    def _row(self, candidate: Candidate, to_beat: float) -> list[float]:
        """By how much it passes the time to beat, and each of the two limits; all near 1 in size."""
        ratios = candidate.alpha / self.problem.testing.alpha, candidate.miss / self.miss
        slower = (candidate.time - to_beat * (1 - candidate.miss)) / self.scale
        return [slower, *(min(ratio, _WORST_RATIO) - 1 + _MARGIN for ratio in ratios)]

    def _branch(self, limits: Limits) -> Branch:
        """The best mixture of bounds within the limits."""
        from scipy.optimize import linprog

        alpha, to_beat = self.problem.testing.alpha, self.best.time_to_signal if self.best else self.scale
        parts = [
            part
            for part in self.found
            if (part.bound.counts >= limits.least).all() and (part.bound.counts <= limits.most).all()
        ] or [self._add(Prices(self.scale / alpha, 2 * self.scale + self.problem.testing.length), limits)]
        rows = [[_HIGHEST_PRICE, -1, 0], [_HIGHEST_PRICE, 0, -1], *(self._row(part, to_beat) for part in parts)]
        while len(self.found) < _MOST_BOUNDS:
            table = floats(rows).T
            solved = linprog(table[0], table[1:], [0, 0], [[0, 0] + [1] * len(parts)], [1])
            if not solved.success:
                break
            prices = np.maximum(-solved.ineqlin.marginals, 0)
            new = self._add(
                Prices(prices[0] * self.scale / alpha, prices[1] * self.scale / self.miss + to_beat), limits
            )
            rows.append(self._row(new, to_beat))
            if np.append(1, prices) @ rows[-1] >= solved.fun - _SOLVED:
                counts = np.array([part.bound.counts for part in parts])[solved.x[2:] > 1e-9]
                return Branch(to_beat + solved.fun * self.scale / (1 - self.miss), limits, counts)
            parts.append(new)
        return Branch(math.inf, limits, np.zeros((1, 1), dtype=np.int64))

    def run(self) -> None:
        """Follow the better of each two branches to its end, and then go back to the best that was left."""
        branches = [self._branch(self.problem.limits)]
        while branches and len(self.found) < _MOST_BOUNDS:
            time, limits, counts = branches.pop()
            unsettled = np.flatnonzero(np.ptp(counts, axis=0))
            if not unsettled.size or time >= (
                self.best.time_to_signal * (1 - _WORTH_HAVING) if self.best else math.inf
            ):
                branches.sort(key=attrgetter("time"), reverse=True)
                continue
            look = unsettled[0]
            lower, higher = Limits(limits.least, limits.most.copy()), Limits(limits.least.copy(), limits.most)
            lower.most[look] = counts[:, look].min()
            higher.least[look] = lower.most[look] + 1
            branches += sorted(map(self._branch, (lower, higher)), key=attrgetter("time"), reverse=True)


def soonest(baseline: Baseline, testing: Testing, risk_ratio: float, power: float, known: SignalBound) -> Optimum:
    """`known` is a bound within alpha, which is kept if it has the power and none is sooner."""
    first = _judged(baseline, testing, risk_ratio, known)
    miss = max(1 - power, LEAST_MISS)
    problem = induction(baseline, testing, risk_ratio)
    search = _Search(problem, miss, first.time_to_signal, first if first.miss <= miss else None)
    search.run()
    return Optimum(search.best and search.best.bound, search.proven)
