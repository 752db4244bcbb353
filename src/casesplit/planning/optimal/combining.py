"""Changes to several looks at once, chosen to use up alpha and beta exactly.

Prices alone leave some alpha and beta unused, or overspent, because counts are whole. The effects of changes
at different looks nearly add up, so choosing among them is a knapsack problem with two limits.
"""

from collections.abc import Iterator

import numpy as np

from casesplit.core.arrays import Floats, Ints
from casesplit.planning.optimal.moves import Moves, Sweeper
from casesplit.sequential.bounds import Bounds

_BOUNDS_TRIED = 4
_WORK = 600_000  # combinations weighed in all, shared between the looks
_RESOLUTION = 2e-4  # combinations this close in both errors, as parts of their limits, count as one
_CHANGES, _CHANGES_WITH_TIMING, _SAFE_CHANGES = 9, 60, 200  # the cheapest changes kept for each look
_NARROWEST_BEAM = 100
_EXCESS_CHARGE = 20  # times its price, so that near misses get a turn only after the safe choices
_ROUNDING = 1e-6  # kept back from each limit, since the effects are differences


def _least(values: Floats, most: int) -> Ints:
    """The positions of the least values, in order, with ties by position. It sorts only those that it must."""
    some = np.flatnonzero(values <= np.partition(values, most)[most]) if values.size > most else np.arange(values.size)
    return some[np.argsort(values[some], kind="stable")[:most]]


def _options(moves: Moves, current: Ints, prices: Floats, most: int) -> tuple[Ints, Floats]:
    """The cheapest changes to a look and their effects on the figures, with no change among them."""
    low_costs, high_costs = moves.costs(prices)
    lows, highs = (np.argsort(costs, axis=1, kind="stable")[:, :_BOUNDS_TRIED] for costs in (low_costs, high_costs))
    rows = np.arange(len(lows))[:, None]
    both = low_costs[rows, lows][:, :, None] + high_costs[rows, highs][:, None, :]
    costs = np.where(lows[:, :, None] <= highs[:, None, :], both, np.inf).ravel()
    timing, low, high = np.unravel_index(_least(costs, min(most, int(np.isfinite(costs).sum()))), both.shape)
    low, high = lows[timing, low], highs[timing, high]
    now, top = int(np.searchsorted(moves.cases, current[0])), low_costs.shape[1] - 1
    low_now, high_now = (min(max(cut - moves.first, 0), top) for cut in (int(current[1]) + 1, int(current[2])))
    effects = (
        moves.success[timing, low]
        + moves.futility[timing, high]
        - moves.success[now, low_now]
        - moves.futility[now, high_now]
    )
    return np.vstack([current, moves.look(timing, low, high)]), np.vstack([np.zeros(3), effects])


def promising(sweeper: Sweeper, centre: Bounds, figures: Floats, prices: Floats, how_many: int) -> Iterator[Bounds]:
    """Designs near `centre` that should keep both limits, with the fewest expected cases first."""
    problem, looks, priced = sweeper.problem, len(centre), np.append(1, prices)
    table = np.column_stack([centre.cases, centre.success, centre.futility])
    breadth = _CHANGES_WITH_TIMING if problem.free_timing else _CHANGES
    beam = max(_WORK // (looks * breadth), _NARROWEST_BEAM)
    totals, history = figures[:, None].copy(), []
    for look, moves in sweeper.sweep(centre):
        choices, effects = _options(moves, table[look], priced, breadth)
        matters = np.asarray((np.abs(effects[:, 1:]) > _RESOLUTION * problem.limits).any(axis=1))
        matters[0] = True
        if matters.sum() == 1:
            continue
        choices, effects = choices[matters], effects[matters]
        totals = (totals[:, :, None] + effects.T.copy()[:, None, :]).reshape(3, -1)
        kept = _distinct_cheapest(totals.T.copy(), priced, problem.limits, beam) if look else None
        totals = totals if kept is None else totals.take(kept, axis=1)
        history.append((look, choices, kept))
    score = totals[0].copy()
    for errors, limit, price in zip(totals[1:], problem.limits, prices, strict=True):
        score += np.maximum(errors - limit, 0) * (_EXCESS_CHARGE * price)
    for index in _least(score, how_many).tolist():
        design = table.copy()
        for look, choices, kept in reversed(history):
            index, option = divmod(index if kept is None else int(kept[index]), len(choices))
            design[look] = choices[option]
        if (np.diff(design[:, 0]) > 0).all():
            yield problem.bounds(*design.T)


def _distinct_cheapest(sums: Floats, priced: Floats, limits: Floats, most: int) -> Ints:
    costs = sums @ priced
    some = np.argpartition(costs, 4 * most)[: 4 * most] if costs.size > 4 * most else np.arange(costs.size)
    some.sort()
    order = some[np.argsort(costs[some], kind="stable")]
    cells = np.round(sums[order, 1:] / (limits * _RESOLUTION))
    firsts = np.unique(cells[:, 0] * 1e7 + cells[:, 1], return_index=True)[1]
    return order[np.sort(firsts)[:most]]


def descend_within(sweeper: Sweeper, bounds: Bounds, figures: Floats, prices: Floats) -> Bounds:
    """As `descend`, from a design that keeps both limits and only by changes that still do."""
    moved, priced = bounds.copy(), np.append(1, prices)
    for look, moves in sweeper.sweep(moved):
        choices, effects = _options(
            moves, np.array([moved.cases[look], moved.success[look], moved.futility[look]]), priced, _SAFE_CHANGES
        )
        inside = (figures[1:] + effects[:, 1:] <= sweeper.problem.limits * (1 - _ROUNDING)).all(axis=1)
        best = int(np.where(inside, effects @ priced, 0).argmin())
        moved.cases[look], moved.success[look], moved.futility[look] = choices[best]
        figures = figures + effects[best]
    return sweeper.problem.bounds(moved.cases, moved.success, moved.futility)
