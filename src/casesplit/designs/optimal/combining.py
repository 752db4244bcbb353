"""Changes to several analyses at once, chosen to use up alpha and beta exactly.

Prices alone leave some alpha and beta unused, or overspent, because counts are whole. The effects of changes
at different analyses nearly add up, so choosing among them is a knapsack problem with two limits.
"""

from collections.abc import Iterator

import numpy as np

from casesplit.core.arrays import Floats, Ints, floats
from casesplit.designs.optimal.moves import Moves, Sweeper
from casesplit.designs.optimal.problem import ALPHA, ERRORS, EXPECTED_CASES
from casesplit.sequential.bounds import Bounds

_BOUNDS_TRIED = 4
_WORK = 600_000  # combinations weighed in all, shared between the analyses
_RESOLUTION = 2e-4  # combinations this close in both errors, as parts of their limits, count as one
_CHANGES, _CHANGES_WITH_TIMING, _SAFE_CHANGES = 9, 60, 200  # the cheapest changes kept for each analysis
_NARROWEST_BEAM = 100
_SCREENED = 4  # times the beam, so that it is still full once those that count as one are merged
_EXCESS_CHARGE = 20  # times its price, so that near misses get a turn only after the safe choices
_ROUNDING = 1e-6  # kept back from each limit, since the effects are differences


def _least(values: Floats, most: int) -> Ints:
    """The positions of the least values, in order, with ties by position. It sorts only those that it must."""
    candidates = (
        np.flatnonzero(values <= np.partition(values, most)[most]) if values.size > most else np.arange(values.size)
    )
    return candidates[np.argsort(values[candidates], kind="stable")[:most]]


def _options(moves: Moves, current: Ints, prices: Floats, most: int) -> tuple[Ints, Floats]:
    """The cheapest changes to an analysis and their effects on the characteristics, with no change among them."""
    low_costs, high_costs = moves.costs(prices)
    lows, highs = (np.argsort(costs, axis=1, kind="stable")[:, :_BOUNDS_TRIED] for costs in (low_costs, high_costs))
    rows = np.arange(len(lows))[:, None]
    both = low_costs[rows, lows][:, :, None] + high_costs[rows, highs][:, None, :]
    costs = np.where(lows[:, :, None] <= highs[:, None, :], both, np.inf).ravel()
    timing, low, high = np.unravel_index(_least(costs, min(most, int(np.isfinite(costs).sum()))), both.shape)
    low, high = lows[timing, low], highs[timing, high]
    cases, success, futility = current.tolist()
    now, top = int(np.searchsorted(moves.cases, cases)), low_costs.shape[1] - 1
    low_now, high_now = (min(max(cut - moves.first, 0), top) for cut in (success + 1, futility))
    effects = (
        moves.success[timing, low]
        + moves.futility[timing, high]
        - moves.success[now, low_now]
        - moves.futility[now, high_now]
    )
    return np.vstack([current, moves.look(timing, low, high)]), np.vstack([np.zeros(3), effects])


def promising(
    sweeper: Sweeper, centre: Bounds, characteristics: Floats, prices: Floats, how_many: int
) -> Iterator[Bounds]:
    """Designs near `centre` that should keep both limits, with the fewest expected cases first.

    A beam search goes from the final analysis to the first, adding the effects of one change at each to
    `characteristics`.
    """
    problem, looks, priced = sweeper.problem, len(centre), np.append(1, prices)
    table = np.column_stack([centre.cases, centre.success, centre.futility])
    breadth = _CHANGES_WITH_TIMING if problem.free_timing else _CHANGES
    beam = max(_WORK // (looks * breadth), _NARROWEST_BEAM)
    totals, history = characteristics[None, :], []
    for look, moves in sweeper.sweep(centre):
        choices, effects = _options(moves, table[look], priced, breadth)
        matters = np.asarray((np.abs(effects[:, ERRORS]) > _RESOLUTION * problem.limits).any(axis=1))
        matters[0] = True  # the first choice is no change
        choices, effects = choices[matters], effects[matters]
        if look == 0:
            history.append((look, choices, _least(_scores(totals, effects, problem.limits, prices), how_many)))
        elif len(choices) > 1:
            kept, totals = _distinct_cheapest(totals, effects, priced, problem.limits, beam)
            history.append((look, choices, kept))
    _, _, best = history[-1]
    for index in range(best.size):
        design, position = table.copy(), index
        for look, choices, kept in reversed(history):
            position, option = divmod(int(kept[position]), len(choices))
            design[look] = choices[option]
        cases, success, futility = design.T
        if (np.diff(cases) > 0).all():
            yield problem.bounds(cases, success, futility)


def _scores(totals: Floats, effects: Floats, limits: Floats, prices: Floats) -> Floats:
    """For every pairing, the expected cases plus a charge on any excess error. In place, since they are many."""
    scores = np.add.outer(totals[:, EXPECTED_CASES], effects[:, EXPECTED_CASES])
    excess = np.empty_like(scores)
    for error, (limit, price) in enumerate(zip(limits, prices, strict=True), start=ALPHA):
        np.add.outer(totals[:, error], effects[:, error].copy(), out=excess)
        excess -= limit
        np.maximum(excess, 0, out=excess)
        excess *= _EXCESS_CHARGE * price
        scores += excess
    return floats(scores.ravel())


def _distinct_cheapest(
    totals: Floats, effects: Floats, priced: Floats, limits: Floats, most: int
) -> tuple[Ints, Floats]:
    """The `most` cheapest pairings of a total and an effect that differ in their errors, and their characteristics."""
    costs = np.add.outer(totals @ priced, effects @ priced).ravel()
    screened = min(_SCREENED * most, costs.size)
    candidates = np.flatnonzero(costs <= np.partition(costs, screened - 1)[screened - 1])
    total, effect = np.divmod(candidates, len(effects))
    sums = totals.take(total, axis=0) + effects.take(effect, axis=0)
    order = np.argsort(sums @ priced, kind="stable")
    alphas, betas = (
        np.round(sums[:, error].take(order) / (limit * _RESOLUTION)) for error, limit in enumerate(limits, start=ALPHA)
    )
    _, first_of_each = np.unique(alphas * 1e7 + betas, return_index=True)
    kept = order[np.sort(first_of_each)[:most]]
    return candidates[kept], sums.take(kept, axis=0)


def descend_within(sweeper: Sweeper, bounds: Bounds, characteristics: Floats, prices: Floats) -> Bounds:
    """As `descend`, from a design that keeps both limits and only by changes that still do."""
    moved, priced = bounds.copy(), np.append(1, prices)
    for look, moves in sweeper.sweep(moved):
        current = np.array([moved.cases[look], moved.success[look], moved.futility[look]])
        choices, effects = _options(moves, current, priced, _SAFE_CHANGES)
        inside = (characteristics[ERRORS] + effects[:, ERRORS] <= sweeper.problem.limits * (1 - _ROUNDING)).all(axis=1)
        best = int(np.where(inside, effects @ priced, 0).argmin())
        moved.cases[look], moved.success[look], moved.futility[look] = choices[best]
        characteristics = characteristics + effects[best]
    return sweeper.problem.bounds(moved.cases, moved.success, moved.futility)
