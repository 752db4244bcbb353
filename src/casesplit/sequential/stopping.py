"""Stopping probabilities at many VEs, or averaged over a belief, from few runs of the recursion.

Two VEs give any path chances whose ratio depends only on where the path ends. So the recursion runs once, at a
reference VE, and its stopping points are reweighted. Past 1,000 cases one reference would underflow, and each
VE uses the nearest of several.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core import binomial
from casesplit.core.arrays import Floats, Ints, floats
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.recursion import NONE_RUNNING, Paths, reaching, steps

_ONE_REFERENCE_UP_TO = 1000
_REFERENCE_SPACING = 20  # in standard deviations of the final count
_CELLS_AT_ONCE = 30_000  # small enough to stay in the processor's cache


def _references(shares: Floats, cases: int) -> Floats:
    """For each share, a nearby one at which nothing that matters to it underflows."""
    if cases <= _ONE_REFERENCE_UP_TO:
        return np.full(shares.shape, 0.5)
    cells = np.ceil(np.pi * np.sqrt(cases) / _REFERENCE_SPACING)
    cell = np.minimum(np.floor(np.arcsin(np.sqrt(shares)) / (np.pi / 2) * cells), cells - 1)
    return floats(np.sin((cell + 0.5) / cells * np.pi / 2) ** 2)


class _Exits(NamedTuple):
    """Every stopping point. An outcome is 2 * analysis for success, and one more for futility."""

    outcomes: Ints
    counts: Floats
    log_chances: Floats


class Stopping:
    """The chances of crossing each of `bounds`, at any VEs.

    `ratio` is the exposure ratio: one value, or one for the period before each analysis.
    """

    def __init__(self, bounds: Bounds, ratio: ArrayLike) -> None:
        self._bounds = bounds
        self._new_cases = np.diff(bounds.cases, prepend=0)
        self._ratios = np.broadcast_to(floats(ratio), len(bounds))
        self._typical_ratio = float(self._ratios @ self._new_cases) / max(int(bounds.cases[-1]), 1) or 1.0
        self._exits: dict[float, _Exits] = {}

    def at(self, rate_ratio: ArrayLike) -> tuple[Floats, Floats]:
        """The chances of success and of futility, by rate ratio (1 - VE) and then by analysis."""
        if self._bounds.count == "control":
            return self._one_by_one(floats(rate_ratio).ravel())
        odds = np.maximum(floats(rate_ratio).ravel() * self._typical_ratio, 1e-300)
        references = _references(odds / (1 + odds), int(self._bounds.cases[-1]))
        chances = np.zeros((2 * len(self._bounds), odds.size))
        for reference in np.unique(references).tolist():
            chosen = np.flatnonzero(references == reference)
            self._reweigh(reference, odds, chosen, chances)
        return chances[0::2].T, chances[1::2].T

    def _one_by_one(self, rate_ratios: Floats) -> tuple[Floats, Floats]:
        """Analyses that count control cases have endless stopping points, which cannot all be reweighted."""
        chances = np.zeros((2, rate_ratios.size, len(self._bounds)))
        for row, odds in enumerate(np.outer(rate_ratios, self._ratios)):
            for look, (paths, success, futility) in enumerate(reaching(self._bounds, odds / (1 + odds))):
                chances[:, row, look] = paths.at_most(success), paths.at_least(futility)
        return np.minimum(chances[0], 1), np.minimum(chances[1], 1)

    def _reweigh(self, reference: float, odds: Floats, chosen: Ints, chances: Floats) -> None:
        """Fill in the `chosen` columns of `chances`, by outcome, from the stopping points at the `reference` share.

        When the odds of a vaccine case are multiplied by r, a path's chance is multiplied by r for each vaccine case
        and divided by (1 + r x odds) / (1 + odds) for each case of either arm.
        """
        reference_odds = reference / (1 - reference) * self._ratios / self._typical_ratio
        if reference not in self._exits:
            self._exits[reference] = self._find_exits(reference_odds / (1 + reference_odds))
        outcomes, counts, log_chances = self._exits[reference]
        starts = np.flatnonzero(np.diff(outcomes, prepend=-1))
        looks, block = outcomes // 2, max(_CELLS_AT_ONCE // max(outcomes.size, 1), 8)
        points = np.column_stack([counts, log_chances])
        odds_ratios = odds[chosen] * (1 - reference) / reference
        for start in range(0, chosen.size, block):
            odds_ratio = odds_ratios[start : start + block]
            growth = np.log1p(np.outer(reference_odds, odds_ratio)) - np.log1p(reference_odds)[:, None]
            logs = points @ np.stack([np.log(odds_ratio), np.ones(odds_ratio.size)])
            logs -= np.cumsum(self._new_cases[:, None] * growth, axis=0)[looks]
            summed = np.add.reduceat(np.exp(logs, out=logs), starts)
            chances[outcomes[starts, None], chosen[start : start + block]] = np.minimum(summed, 1)

    def _find_exits(self, shares: Floats) -> _Exits:
        """Run the recursion at `shares`, and list every count at which a trial can stop, with its chance."""
        parts: list[Floats] = []
        firsts: list[int] = []
        for (first, reached), success, futility in reaching(self._bounds, shares):
            success_end, futility_start = success + 1 - first, futility - first
            parts += reached[: max(success_end, 0)], reached[max(futility_start, 0) :]
            firsts += first, max(futility, first)
        sizes = np.array([part.size for part in parts])
        offsets = np.array(firsts) - (np.cumsum(sizes) - sizes)
        chances = np.concatenate(parts)
        outcomes = np.repeat(np.arange(len(parts)), sizes)
        counts, possible = offsets[outcomes] + np.arange(chances.size), chances > 0
        return _Exits(outcomes[possible], floats(counts[possible]), np.log(chances[possible]))


def average_success(bounds: Bounds, predictive: Callable[[int], Floats]) -> float:
    """The chance of success when VE is uncertain. `predictive` gives the chance of each count among so many cases.

    Given the final count, every order of the cases is equally likely whatever VE is.
    """
    bounds = bounds.on_all_cases()
    cases = int(bounds.cases[-1])
    final_counts = predictive(cases)
    references = _references(np.arange(cases + 1) / max(cases, 1), cases)
    total = 0.0
    for reference in np.unique(references[final_counts > 1e-18]).tolist():
        succeeded = NONE_RUNNING
        for step, (paths, success, _) in zip(steps(bounds.cases, reference), reaching(bounds, reference), strict=True):
            succeeded = _sum(succeeded.advanced(step), paths.between(-1, success + 1))
        near = references == reference
        total += (succeeded.over(0, cases + 1)[near] / binomial.pmf(cases, reference)[near]) @ final_counts[near]
    return min(float(total), 1.0)


def _sum(left: Paths, right: Paths) -> Paths:
    """The chances of two sets of paths, added count by count."""
    if not (left.chances.size and right.chances.size):
        return left if left.chances.size else right
    first = min(left.first, right.first)
    size = max(paths.first + paths.chances.size for paths in (left, right)) - first
    return Paths(first, left.over(first, size) + right.over(first, size))
