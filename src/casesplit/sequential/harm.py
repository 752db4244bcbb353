"""Alarms for too many cases: a trial's harm boundary, and safety surveillance after licensure.

Each sounds when a count reaches its boundary, and the boundaries come from one threshold for a statistic of the count.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core import binomial
from casesplit.core.arrays import Bools, Floats, Ints, floats
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.recursion import START, Paths, binomial_step, futility_by_look
from casesplit.sequential.search import last_true, shortest_decimal

# Counts this many standard deviations below their mean have a chance under 1e-17, and are not carried along.
FAR_BELOW = 9
# Values this close are one value, reached by different arithmetic.
TIE = 1e-12
_SAME_STATISTIC = 1e-10
# The log of the false alarms falls by a little under 1 for each unit of a threshold, so this stride just overshoots.
_STRIDE = 1.3


def reaching_alarms(steps: Iterable[Paths], bounds: Ints, floors: Floats) -> Iterator[Paths]:
    """The paths that reach each analysis, while any do. Counts below `floors` are too unlikely to matter."""
    paths, lowest = START, (np.ceil(floors).astype(np.int64) - 1).tolist()
    for step, bound, floor in zip(steps, bounds.tolist(), lowest, strict=False):
        paths = paths.advanced(step)
        yield paths
        paths = paths.between(floor, bound)
        if not paths.chances.size:
            return


def first_alarms(steps: Iterable[Paths], bounds: Ints, floors: Floats) -> Floats:
    """The chance that the first alarm comes at each analysis."""
    chances = list(map(Paths.at_least, reaching_alarms(steps, bounds, floors), bounds.tolist()))
    return floats(chances + [0] * (bounds.size - len(chances)))


def alarm_chances(cases: Ints, bounds: Ints, share: float) -> Floats:
    """The probability that the first alarm comes at each analysis, when `share` of cases are in the vaccine arm."""
    # Where the boundary has risen by as much as the cases, no path that is still running can reach it.
    live = np.flatnonzero(np.diff(np.minimum(bounds, cases + 1), prepend=1) < np.diff(cases, prepend=0))
    steps = map(binomial_step, np.diff(cases[live], prepend=0).tolist(), repeat(share))
    chances = np.zeros(cases.size)
    chances[live] = first_alarms(steps, bounds[live], cases[live] * share - FAR_BELOW * np.sqrt(cases[live] / 4))
    return chances


def bracket(false_alarms: Callable[[float], float], allowed: float, guess: float) -> tuple[float | None, float]:
    """A threshold that gives more false alarms than are allowed, and one that does not.

    Thresholds are on the scale of a log likelihood ratio. The first is None if even the lowest keeps within `allowed`.
    """
    too_low = high_enough = None
    threshold, least_move = guess, 0.01
    while too_low is None or high_enough is None:
        rate = false_alarms(threshold)
        move = max(_STRIDE * abs(math.log(rate / allowed)) if rate > 0 else 1, least_move)
        least_move *= 3
        if rate > allowed:
            too_low = threshold
            threshold += move
        elif threshold < _SAME_STATISTIC:
            return None, threshold
        else:
            high_enough = threshold
            threshold = max(threshold - move, threshold / 8)
    return too_low, high_enough


@dataclass(frozen=True, eq=False)
class Alarms:
    """The boundaries that thresholds give. `statistic(looks, counts)` rises from the count `least` to `most`.

    `sizes` is the information at each analysis. A boundary above `most` cannot be reached.
    """

    statistic: Callable[[Ints, Ints], Floats]
    sizes: Floats | Ints
    least: Ints
    most: Ints

    def at(self, threshold: float) -> Ints:
        """At each analysis, the fewest counts whose statistic reaches `threshold`; `most` + 1 where none does."""

        def below_threshold(looks: Ints, counts: Ints) -> Bools:
            return self.statistic(looks, counts) < threshold

        return last_true(below_threshold, np.minimum(self.least - 1, self.most), self.most) + 1

    def thresholds(self, bounds: Ints) -> tuple[float, float]:
        """The thresholds that give these boundaries lie above the first value, and up to the second."""
        lowerable, reachable = np.flatnonzero(bounds > self.least), np.flatnonzero(bounds <= self.most)
        lowerable = lowerable[self.least[lowerable] <= self.most[lowerable]]
        return (
            float(self.statistic(lowerable, bounds[lowerable] - 1).max(initial=0)),
            float(self.statistic(reachable, bounds[reachable]).min(initial=np.inf)),
        )

    def most_sensitive(self, false_alarms: Callable[[Ints], float], allowed: float) -> Ints:
        """The boundaries of the least threshold whose false alarms add up to at most `allowed`."""
        tried: dict[float, tuple[Ints, float]] = {}

        def rate_at(threshold: float) -> float:
            bounds = self.at(threshold)
            known = (rate for other, rate in tried.values() if np.array_equal(other, bounds))
            rate = next(known, None) or false_alarms(bounds)
            tried[threshold] = bounds, rate
            return rate

        low, high = bracket(rate_at, allowed, first_threshold(allowed, self.sizes.size))
        if low is None:
            bounds, _ = tried[high]
            return bounds
        return self._between(tried[high], tried[low], false_alarms, allowed)

    def _between(
        self,
        strict: tuple[Ints, float],
        lenient: tuple[Ints, float],
        false_alarms: Callable[[Ints], float],
        allowed: float,
    ) -> Ints:
        """The lowest boundaries between two sets, each given with its false alarms, that keep within `allowed`.

        The strict boundaries are lowered one count at a time, in falling order of the statistic. How many of those
        steps can be taken is found by false position.
        """
        (strict_bounds, strict_rate), (lenient_bounds, lenient_rate) = strict, lenient
        gaps = strict_bounds - lenient_bounds
        looks = np.repeat(np.arange(gaps.size), gaps)  # the analysis whose boundary each step lowers
        earlier_steps = np.arange(looks.size) - (gaps.cumsum() - gaps)[looks]
        values = self.statistic(looks, strict_bounds[looks] - 1 - earlier_steps)
        order = np.argsort(-values, kind="stable")
        looks, values = looks[order], values[order]
        # Steps with the same statistic are taken together, so only these numbers of steps are possible.
        cuts = np.concatenate([[0], np.flatnonzero(-np.diff(values) > _SAME_STATISTIC) + 1, [looks.size]])
        # Roughly what each step adds to the false alarms. It only guides the search.
        weights = (np.diff(self.sizes, prepend=0) / self.sizes**1.5)[looks] * np.exp(values[-1] - values)
        added = np.append(0, weights.cumsum())[cuts]
        low, high = 0, cuts.size - 1
        low_excess, high_excess = strict_rate - allowed, lenient_rate - allowed
        best, last_moved = strict_bounds, None
        while high - low > 1:
            at_root = np.interp(0, [low_excess, high_excess], added[[low, high]])
            cut = int(np.clip(np.searchsorted(added, at_root), low + 1, high - 1))
            bounds = strict_bounds - np.bincount(looks[: cuts[cut]], minlength=gaps.size)
            excess = false_alarms(bounds) - allowed
            # Halving the end that has stayed twice is the Illinois rule, which keeps false position from creeping.
            if excess > 0:
                low_excess /= 2 if last_moved == "high" else 1
                high, high_excess, last_moved = cut, excess, "high"
            else:
                high_excess /= 2 if last_moved == "low" else 1
                low, low_excess, last_moved = cut, excess, "low"
                best = bounds
        return best


def first_threshold(allowed: float, looks: float) -> float:
    """Where a search starts: false alarms grow about as the log of the number of analyses."""
    return max(math.log((0.2 + 0.4 * math.log1p(looks)) / allowed), 0.1)


def harm_bounds(cases: Ints, share: ArrayLike, tail: float) -> Ints:
    """The fewest vaccine cases whose one-sided binomial tail is at most `tail`; cases + 1 where none is."""
    return _tail_alarms(cases, share).at(-math.log(tail) - TIE)


def _tail_alarms(cases: Ints, share: ArrayLike) -> Alarms:
    """Alarms whose statistic is minus the log of the one-sided binomial p-value for too many vaccine cases."""
    shares = np.broadcast_to(floats(share), cases.shape)

    def minus_log_p(looks: Ints, counts: Ints) -> Floats:
        with np.errstate(divide="ignore"):
            return -np.log(binomial.at_least(counts, cases[looks], shares[looks]))

    return Alarms(minus_log_p, cases, np.ones_like(cases), cases)


def calibrated_tail(cases: Ints, null_share: float, false_alarm: float) -> float:
    """The highest p-value threshold for each check whose false alarms, over all the checks, are at most
    `false_alarm`.
    """

    def false_alarms(bounds: Ints) -> float:
        # Harm is an upper boundary with no efficacy boundary. `alarm_chances` is quicker but rounds differently, which
        # could move a released boundary whose false alarms add up to exactly `false_alarm`.
        return float(futility_by_look(Bounds(cases, np.full_like(cases, -1), bounds), null_share).sum())

    boundaries = _tail_alarms(cases, null_share).most_sensitive(false_alarms, false_alarm)
    inside, outside = (binomial.at_least(counts, cases, null_share) for counts in (boundaries, boundaries - 1))
    return shortest_decimal(float(inside.max()), float(outside.min()))


class Watched(NamedTuple):
    """A test's boundaries with the harm boundary merged in.

    `bounds` has a further analysis, which can only stop the trial, for each harm check that may raise an alarm.
    `checks` marks those, and `looks` gives the test's own analysis, from 0, that each entry is or comes before.
    """

    bounds: Bounds
    checks: Bools
    looks: Ints


def watched(bounds: Bounds, cases: Ints, alarms: Ints) -> Watched:
    """Merge into `bounds` a harm rule that stops at `alarms` or more vaccine cases among `cases`, which rise one at
    a time.
    """
    # Where the boundary has just risen with the case, no trial can newly reach it.
    matters = (alarms <= cases) & (np.diff(alarms, prepend=alarms[:1]) <= 0)
    cases, alarms = cases[matters], alarms[matters]
    if bounds.count == "control":
        # A path meets the boundary while it has this many control cases, so before the next one.
        cases = np.maximum(cases - alarms + 1, 1)
    kept = cases <= bounds.cases[-1]
    cases, alarms = cases[kept], alarms[kept]
    places = bounds.cases.searchsorted(cases)
    merged = Bounds(
        np.insert(bounds.cases, places, cases),
        np.insert(bounds.success, places, -1),
        np.insert(bounds.futility, places, alarms),
        bounds.count,
    )
    checks = np.insert(np.zeros(len(bounds), dtype=bool), places, True)
    return Watched(merged, checks, np.insert(np.arange(len(bounds)), places, places))
