"""Every change to one analysis, evaluated exactly.

The paths that reach an analysis, times the value of going on from it, give all three characteristics for any timing and
boundaries of that analysis. The two boundaries add up separately, so cumulative sums give every pair of them at once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from casesplit.core.arrays import Floats, Ints
from casesplit.designs.optimal.problem import ALPHA, BETA, EXPECTED_CASES, FEW_LOOKS, Problem, recursion, step_of
from casesplit.sequential.bounds import Bounds, most_vaccine
from casesplit.sequential.recursion import Paths

# A trace of every count, so that those which no path now reaches still get a sensible boundary.
_TRACE = 1e-9
# An analysis may move this many strides either way in one step.
_SHIFTS = 9
_REMEMBERED = 96

# The onward values of a count: further cases under the null and the target, then the chance of success under each.
_FURTHER_CASES, _SUCCESSES = slice(0, 2), slice(2, 4)
_FALSE_SUCCESS, _TRUE_SUCCESS = 2, 3

# Paths in a form that can be a key: the first count, and the bytes of the chances.
_Frozen: TypeAlias = tuple[int, bytes]


@dataclass(frozen=True, eq=False)
class Moves:
    """A design's characteristics for every timing and pair of boundaries at one analysis, with the others fixed.

    Arrays are indexed by timing, then by a cut in the band of counts, then by figure. A cut c stands for the success
    boundary first + c - 1, and for the futility boundary first + c. The `success` part at one cut and the `futility`
    part at another add up to the characteristics, bar a constant.
    """

    cases: Ints
    first: int
    success: Floats
    futility: Floats
    success_barred: Floats  # 0 or infinity
    futility_barred: Floats
    no_futility: Ints  # the boundary that stands for none, at each timing

    def costs(self, prices: Floats) -> tuple[Floats, Floats]:
        return self.success @ prices + self.success_barred, self.futility @ prices + self.futility_barred

    def cheapest(self, prices: Floats) -> tuple[int, int, int]:
        """The timing, success cut and futility cut with the least priced cost."""
        low, high = self.costs(prices)
        timing, high_cut = divmod(int((np.minimum.accumulate(low, axis=1) + high).argmin()), low.shape[1])
        return timing, int(low[timing, : high_cut + 1].argmin()), high_cut

    def look(self, timing: Ints | int, low: Ints | int, high: Ints | int) -> Ints:
        """The cases and the two boundaries that a timing and two cuts stand for, along the last axis."""
        cases, top = self.cases[timing], self.success.shape[1] - 1
        success = np.where(np.equal(low, 0), -1, self.first + np.asarray(low) - 1)
        none = self.no_futility[timing]
        futility = np.where(np.equal(high, top), none, np.minimum(self.first + np.asarray(high), none))
        return np.stack([cases, success, futility], axis=-1)


def _timings(problem: Problem, cases: Ints, look: int, stride: int) -> tuple[int, ...]:
    """The numbers of cases to try for an analysis: a few strides either way, between its neighbours."""
    now = int(cases[look])
    if not problem.free_timing:
        return (now,)
    most = int(cases[look + 1]) - 1 if look + 1 < cases.size else problem.cap
    least = int(cases[look - 1]) + 1 if look else 1
    if look + 1 == cases.size and problem.plan.cases:
        least = most
    return tuple(sorted({min(max(now + stride * shift, least), most) for shift in range(-_SHIFTS, _SHIFTS + 1)}))


class Sweeper:
    """Gives each analysis's moves. A search comes back to the same neighbours again and again, so it remembers them."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        remember = lru_cache(maxsize=_REMEMBERED if problem.looks <= FEW_LOOKS else 0)
        self._cached_step, self._look = remember(self._step), remember(self._weigh)

    def sweep(self, bounds: Bounds, stride: int = 1) -> Iterator[tuple[int, Moves]]:
        """Each analysis's moves, from the last to the first. A change made to it in `bounds` is taken up."""
        flows = self.problem.flows(bounds)
        values: tuple[_Frozen, ...] = ()  # the four kinds of onward value, from each count at the next analysis
        for look in reversed(range(len(bounds))):
            timings = _timings(self.problem, bounds.cases, look, stride)
            running = tuple((flow[look].running.first, flow[look].running.chances.tobytes()) for flow in flows)
            cases_before = int(bounds.cases[look - 1]) if look else 0
            cases_after = int(bounds.cases[look + 1]) if values else 0
            moves, onward = self._look(look, timings, cases_before, running, cases_after, values)
            yield look, moves
            chosen = onward[:, timings.index(int(bounds.cases[look]))].copy()
            low, high = max(bounds.success[look] + 1 - moves.first, 0), max(bounds.futility[look] - moves.first, 0)
            chosen[_FURTHER_CASES, :low], chosen[_SUCCESSES, :low] = 0, 1
            chosen[_FURTHER_CASES, high:] = chosen[_TRUE_SUCCESS, high:] = 0
            if self.problem.plan.binding:  # alpha does not count on a stop that is not binding
                chosen[_FALSE_SUCCESS, high:] = 0
            values = tuple((moves.first, value.tobytes()) for value in chosen)

    def _step(self, paths: _Frozen, cases: tuple[int, ...], share: float, band: tuple[int, int], back: bool) -> Floats:
        first, chances = paths
        return recursion(
            Paths(first, np.frombuffer(chances)), cases, share, self.problem.plan.count, *band, backwards=back
        )

    def _weigh(
        self,
        look: int,
        timings: tuple[int, ...],
        cases_before: int,
        running: tuple[_Frozen, ...],
        cases_after: int,
        values: tuple[_Frozen, ...],
    ) -> tuple[Moves, Floats]:
        """The analysis's moves and onward values, from the paths `running` before it and the `values` after it."""
        problem = self.problem
        null, target = problem.shares
        band = first, size = problem.band(timings[0], timings[-1])
        reach, onward = np.empty((3, len(timings), size)), np.zeros((4, len(timings), size))
        since, further = (
            tuple(total - cases_before for total in timings),
            tuple(cases_after - total for total in timings),
        )
        for flow, share in enumerate((null, target, null)):
            reach[flow] = self._cached_step(running[flow], since, share, band, False)
            if not problem.free_timing:
                reach[flow] += _TRACE * step_of(timings[0], share, problem.plan.count).over(first, size)
        if values:
            for kind, share in enumerate((null, target, null, target)):
                onward[kind] = self._cached_step(values[kind], further, share, band, True)
            onward[_FURTHER_CASES] += np.array(further)[:, None]
        return _moves(problem, look, np.array(timings), cases_before, first, reach, onward), onward

    def descend(self, bounds: Bounds, prices: Floats, stride: int = 1) -> Bounds:
        """Give each analysis in turn the timing and boundaries with the least expected cases plus priced errors."""
        moved, priced = bounds.copy(), np.append(1, prices)
        for look, moves in self.sweep(moved, stride):
            moved.cases[look], moved.success[look], moved.futility[look] = moves.look(*moves.cheapest(priced))
        return self.problem.bounds(moved.cases, moved.success, moved.futility)


def _moves(problem: Problem, look: int, timings: Ints, before: int, first: int, reach: Floats, onward: Floats) -> Moves:
    """An analysis's moves, from the chance of reaching each count in each flow and the `onward` values of going on.

    The previous analysis has `before` cases, and the band of counts starts at `first`.
    """
    null_weight, target_weight = problem.weights
    under_null, under_target, for_alpha = reach
    null_cases, target_cases, false_success, true_success = onward
    size = under_null.shape[1]
    # What each count adds to the characteristics, beyond stopping there for futility, if it goes on or if it succeeds.
    # The entry before the first count holds what does not depend on the cuts.
    go, succeed = np.zeros((2, timings.size, size + 1, 3))
    go[:, 1:, EXPECTED_CASES] = null_weight * under_null * null_cases + target_weight * under_target * target_cases
    go[:, 1:, BETA] = -under_target * true_success
    succeed[:, 1:, ALPHA], succeed[:, 1:, BETA] = for_alpha, -under_target
    reached = (null_weight * under_null + target_weight * under_target).sum(axis=1)
    go[:, 0, EXPECTED_CASES] = succeed[:, 0, EXPECTED_CASES] = (timings - before) * reached
    later_alpha = for_alpha * false_success
    if problem.plan.binding:
        go[:, 1:, ALPHA] = later_alpha
    else:
        go[:, 0, ALPHA] = succeed[:, 0, ALPHA] = later_alpha.sum(axis=1)
        succeed[:, 1:, ALPHA] -= later_alpha
    cuts = np.arange(size + 1)
    too_lenient = (first + cuts - 1 > problem.highest_success(look, timings)[:, None]) & (cuts > 0)
    forbidden = (cuts < size) & ~problem.may_stop(look, timings)[:, None]
    success_barred, futility_barred = np.where([too_lenient, forbidden], np.inf, 0)
    none = most_vaccine(timings, problem.plan.count) + 1
    return Moves(
        timings, first, (succeed - go).cumsum(axis=1), go.cumsum(axis=1), success_barred, futility_barred, none
    )
