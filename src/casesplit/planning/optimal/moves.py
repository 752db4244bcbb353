"""Every change to one look, evaluated exactly.

The paths that reach a look, times the value of going on from it, give all three figures for any timing and
bounds of that look. The two bounds add up separately, so cumulative sums give every pair of them at once.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from casesplit.core.arrays import Floats, Ints
from casesplit.planning.optimal.problem import Problem, carried_to, expected_from
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.recursion import START, Paths, binomial_step, reaching

# A trace of every count, so that those which no path now reaches still get a sensible bound.
_TRACE = 1e-9
_SHIFTS = 9


@dataclass(frozen=True, eq=False)
class Moves:
    """Indexed by timing, then by a cut in the band, then by figure. The two parts add up to the figures.

    A cut c stands for the success bound first + c - 1, and for the futility bound first + c.
    """

    cases: Ints
    first: int
    success: Floats
    futility: Floats
    success_barred: Floats  # 0 or infinity
    futility_barred: Floats

    def costs(self, prices: Floats) -> tuple[Floats, Floats]:
        return self.success @ prices + self.success_barred, self.futility @ prices + self.futility_barred

    def cheapest(self, prices: Floats) -> tuple[int, int, int]:
        low, high = self.costs(prices)
        timing, stop = divmod(int((np.minimum.accumulate(low, axis=1) + high).argmin()), low.shape[1])
        return timing, int(low[timing, : stop + 1].argmin()), stop

    def look(self, timing: Ints | int, low: Ints | int, high: Ints | int) -> Ints:
        """Cases and bounds, along the last axis."""
        cases, top = self.cases[timing], self.success.shape[1] - 1
        success = np.where(np.equal(low, 0), -1, self.first + np.asarray(low) - 1)
        futility = np.where(np.equal(high, top), cases + 1, np.minimum(self.first + np.asarray(high), cases + 1))
        return np.stack([cases, success, futility], axis=-1)


def _timings(problem: Problem, cases: Ints, look: int, stride: int) -> Ints:
    if not problem.free_timing:
        return cases[look : look + 1]
    near = cases[look] + stride * np.arange(-_SHIFTS, _SHIFTS + 1)
    most = cases[look + 1] - 1 if look + 1 < cases.size else problem.cap
    least = cases[look - 1] + 1 if look else 1
    if look + 1 == cases.size and problem.plan.cases:
        least = most
    return np.unique(np.clip(near, least, most))


def sweep(problem: Problem, bounds: Bounds, stride: int = 1) -> Iterator[tuple[int, Moves]]:
    """Each look's moves, from the last to the first. A change made to that look in `bounds` is taken up."""
    null, target = problem.shares
    ignoring = bounds if problem.plan.binding else bounds.without_futility()
    flows = [(bounds, null), (bounds, target), (ignoring, null)]
    running = [[START, *(paths.between(low, high) for paths, low, high in reaching(*flow))] for flow in flows]
    # From each count at the next look: further cases under each hypothesis, then false and true successes.
    values: list[Paths] = []
    for look in reversed(range(len(bounds))):
        timings = _timings(problem, bounds.cases, look, stride)
        before = int(bounds.cases[look - 1]) if look else 0
        first, size = problem.band(int(timings[0]), int(timings[-1]))
        reach, onward = np.zeros((3, timings.size, size)), np.zeros((4, timings.size, size))
        for index, total in enumerate(timings.tolist()):
            for flow, (_, share) in enumerate(flows):
                reach[flow, index] = carried_to(running[flow][look], total - before, share, first, size)
                if not problem.free_timing:
                    reach[flow, index] += _TRACE * binomial_step(total, share).over(first, size)
            for kind, value in enumerate(values):
                further = int(bounds.cases[look + 1]) - total
                onward[kind, index] = expected_from(value, further, (null, target)[kind % 2], first, size)
                onward[kind, index] += further * (kind < 2)
        yield look, _moves(problem, look, timings, before, first, reach, onward)
        chosen = onward[:, int(np.searchsorted(timings, bounds.cases[look]))]
        low, high = max(bounds.success[look] + 1 - first, 0), max(bounds.futility[look] - first, 0)
        chosen[:2, :low], chosen[2:, :low] = 0, 1
        chosen[slice(None) if problem.plan.binding else [0, 1, 3], high:] = 0
        values = [Paths(first, value) for value in chosen]


def _moves(problem: Problem, look: int, timings: Ints, before: int, first: int, reach: Floats, onward: Floats) -> Moves:
    (null_weight, target_weight), size = problem.weights, reach.shape[2]
    # What each count adds to the figures, beyond stopping there for futility, if it goes on or if it succeeds.
    go, succeed = np.zeros((2, timings.size, size + 1, 3))
    go[:, 1:, 0] = null_weight * reach[0] * onward[0] + target_weight * reach[1] * onward[1]
    go[:, 1:, 2] = -reach[1] * onward[3]
    succeed[:, 1:, 1], succeed[:, 1:, 2] = reach[2], -reach[1]
    later_alpha = reach[2] * onward[2]
    go[:, 0, 0] = (timings - before) * (null_weight * reach[0] + target_weight * reach[1]).sum(axis=1)
    succeed[:, 0, 0] = go[:, 0, 0]
    if problem.plan.binding:
        go[:, 1:, 1] = later_alpha
    else:
        go[:, 0, 1] = succeed[:, 0, 1] = later_alpha.sum(axis=1)
        succeed[:, 1:, 1] -= later_alpha
    cuts = np.arange(size + 1)
    too_lenient = (first + cuts - 1 > problem.ceiling[timings][:, None]) & (cuts > 0)
    forbidden = np.broadcast_to((cuts < size) & ~problem.futility_allowed[look], too_lenient.shape)
    barred = np.where([too_lenient, forbidden], np.inf, 0)
    return Moves(timings, first, (succeed - go).cumsum(axis=1), go.cumsum(axis=1), *barred)


def descend(problem: Problem, bounds: Bounds, prices: Floats, stride: int = 1) -> Bounds:
    """Give each look in turn the timing and bounds with the least expected cases plus priced errors."""
    moved = bounds.copy()
    for look, moves in sweep(problem, moved, stride):
        moved.cases[look], moved.success[look], moved.futility[look] = moves.look(*moves.cheapest(np.append(1, prices)))
    return Bounds.of(moved.cases, moved.success, moved.futility)
