"""Changes to several looks at once, chosen to use up alpha and beta exactly.

Prices alone leave some alpha and beta unused, or overspent, because counts are whole. The effects of changes
at different looks nearly add up, so choosing among them is a knapsack problem with two limits.
"""

from collections.abc import Iterator

import numpy as np

from casesplit.core.arrays import Floats, Ints
from casesplit.planning.optimal.moves import Moves, sweep
from casesplit.planning.optimal.problem import Problem
from casesplit.sequential.bounds import Bounds

_BOUNDS_TRIED = 4
_WORK = 600_000  # combinations weighed in all, shared between the looks
_RESOLUTION = 2e-4  # combinations this close in both errors, as parts of their limits, count as one


def _options(moves: Moves, current: Ints, prices: Floats, most: int) -> tuple[Ints, Floats]:
    """The cheapest changes to a look and their effects on the figures, with no change among them."""
    low_costs, high_costs = moves.costs(prices)
    lows, highs = (np.argsort(costs, axis=1, kind="stable")[:, :_BOUNDS_TRIED] for costs in (low_costs, high_costs))
    timing, low, high = (
        grid.ravel()
        for grid in np.broadcast_arrays(np.arange(len(lows))[:, None, None], lows[:, :, None], highs[:, None, :])
    )
    costs = np.where(low <= high, low_costs[timing, low] + high_costs[timing, high], np.inf)
    kept = np.argsort(costs, kind="stable")[: min(most, int(np.isfinite(costs).sum()))]
    timing, low, high = timing[kept], low[kept], high[kept]
    now, top = int(np.searchsorted(moves.cases, current[0])), low_costs.shape[1] - 1
    low_now, high_now = np.clip([current[1] + 1 - moves.first, current[2] - moves.first], 0, top)
    effects = (
        moves.success[timing, low]
        + moves.futility[timing, high]
        - moves.success[now, low_now]
        - moves.futility[now, high_now]
    )
    return np.vstack([current, moves.look(timing, low, high)]), np.vstack([np.zeros(3), effects])


def promising(problem: Problem, centre: Bounds, figures: Floats, prices: Floats, how_many: int) -> Iterator[Bounds]:
    """Designs near `centre` that should keep both limits, with the fewest expected cases first."""
    looks, priced = len(centre), np.append(1, prices)
    table = np.column_stack([centre.cases, centre.success, centre.futility])
    breadth = 60 if problem.free_timing else 9
    beam = max(_WORK // (looks * breadth), 100)
    totals, history = figures[None, :], []
    for look, moves in sweep(problem, centre):
        choices, effects = _options(moves, table[look], priced, breadth)
        matters = np.asarray((np.abs(effects[:, 1:]) > _RESOLUTION * problem.limits).any(axis=1))
        matters[0] = True
        if matters.sum() == 1:
            continue
        choices, effects = choices[matters], effects[matters]
        sums = (totals[:, None, :] + effects).reshape(-1, 3)
        kept = _distinct_cheapest(sums, priced, problem.limits, beam) if look else np.arange(len(sums))
        totals = sums[kept]
        history.append((look, choices, kept))
    # An excess is charged at many times its price, so near misses get a turn only after the safe choices.
    score = totals[:, 0] + 20 * np.maximum(totals[:, 1:] - problem.limits, 0) @ prices
    for index in np.argsort(score, kind="stable")[:how_many].tolist():
        design = table.copy()
        for look, choices, kept in reversed(history):
            index, option = divmod(int(kept[index]), len(choices))
            design[look] = choices[option]
        if (np.diff(design[:, 0]) > 0).all():
            yield Bounds.of(*design.T)


def _distinct_cheapest(sums: Floats, priced: Floats, limits: Floats, most: int) -> Ints:
    costs = sums @ priced
    some = np.argpartition(costs, 4 * most)[: 4 * most] if costs.size > 4 * most else np.arange(costs.size)
    order = some[np.lexsort((some, costs[some]))]
    cells = np.round(sums[order, 1:] / (limits * _RESOLUTION))
    firsts = np.unique(cells[:, 0] * 1e7 + cells[:, 1], return_index=True)[1]
    return order[np.sort(firsts)[:most]]


def descend_within(problem: Problem, bounds: Bounds, figures: Floats, prices: Floats) -> Bounds:
    """As `descend`, from a design that keeps both limits and only by changes that still do."""
    moved, priced = bounds.copy(), np.append(1, prices)
    for look, moves in sweep(problem, moved):
        choices, effects = _options(
            moves, np.array([moved.cases[look], moved.success[look], moved.futility[look]]), priced, 200
        )
        inside = (figures[1:] + effects[:, 1:] <= problem.limits * (1 - 1e-6)).all(axis=1)
        best = int(np.where(inside, effects @ priced, 0).argmin())
        moved.cases[look], moved.success[look], moved.futility[look] = choices[best]
        figures = figures + effects[best]
    return Bounds.of(moved.cases, moved.success, moved.futility)
