"""Repeated p-values: the least overall alpha at which each analysis would have succeeded.

An analysis needs two things. The rule must give it a wide enough boundary, which it does from some alpha on. And the
error spent by then must fit the budget, which it may do at one alpha and not at a higher one, because an earlier
boundary has widened by a whole count. So bisection would miss the least alpha, and the search climbs to it from below.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy import special

from casesplit.core.arrays import Bools, Floats, Ints, floats
from casesplit.core.roots import solve_near
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.recursion import reaching
from casesplit.sequential.schedule import Hypothesis, Schedule, Solution
from casesplit.sequential.spending import SAME_SPLIT
from casesplit.sequential.success_rule import RuleInputs, SuccessRule

_SMALLEST, _LARGEST = 1e-300, 0.9999
_CLOSE_Z, _FARTHEST_Z = 1e-7, 40
# Among dozens of close analyses the climb can creep. After so many tries it goes on by strides that all analyses share.
_EXACT_TRIES, _STRIDE = 12, 1.01
# Likewise, later analyses read their levels off a grid of alphas that they share. It is good to about six digits.
_ROWS_BEFORE_INTERPOLATING, _NODE_SPACING = 8, 0.25


@dataclass(frozen=True, eq=False)
class RepeatedPValues:
    """The repeated p-values of the first analyses of `schedule`. `base` has the boundaries at the plan's alpha.

    Attributes:
        p_values: The level that each analysis would need, by the plan's statistic.
        possible: False where no level would do, as where the estimate is below `min_estimate`.
        succeeds: Whether each crosses its efficacy boundary at the plan's alpha.
    """

    rule: SuccessRule
    hypothesis: Hypothesis
    schedule: Schedule
    base: Solution
    binding: bool
    vaccine: Ints
    p_values: Floats
    possible: Bools
    succeeds: Bools

    def at(self, rows: Ints, *, alone: bool) -> Floats:
        """The repeated p-values of those rows, in order. One that is `alone` in testing efficacy has its plain one."""
        assert self.schedule.design is not None
        rule, succeeds, plain = self.rule, self.succeeds[rows], self.p_values[rows]
        by_levels = rule.from_theory and (rule.takes_alpha or rule.test != "exact")
        alpha = self.hypothesis.alpha if rule.takes_alpha or by_levels else self.schedule.design.alpha
        if alone and (succeeds == (plain <= alpha)).all():
            return np.where(self.possible[rows], plain, 1.0)
        # An analysis that fails at the trial's alpha is never given a lower one, though that might have done.
        least = np.where(self.possible[rows], np.where(succeeds, _SMALLEST, alpha * SAME_SPLIT), 1.0)
        known = rule.least_alphas(self._inputs(alpha), rows, self.vaccine[rows])
        if known is not None:
            least = np.maximum(least, known)
        if by_levels:
            least = floats(list(map(self._least_for_level, rows.tolist(), least.tolist())))
            # Levels from theory keep alpha of themselves, until analyses off the plan have made one give way.
            if self.base.tightened.any():
                cut = rows >= self.base.tightened.argmax()
                least[cut] = self._least_for_budget(rows[cut], least[cut])
        elif known is None:
            if rule.takes_alpha:
                least = floats(list(map(self._least_for_boundary, rows.tolist(), least.tolist())))
            if self._allowance is not None:
                least = self._least_for_budget(rows, least)
        # A stated rule that is followed as written may succeed by spending more than alpha. No other can.
        within_alpha = succeeds & (rule.takes_alpha or not self.schedule.as_written)
        return np.where(within_alpha, np.minimum(least, alpha), np.where(least < _LARGEST, least, 1.0))

    def _inputs(self, alpha: float) -> RuleInputs:
        return self.rule.inputs_at(self.base.bounds, self.hypothesis, self.schedule, alpha, self.binding)

    def _least_for_level(self, row: int, low: float) -> float:
        """The least alpha, from `low` up, at which that row's nominal level reaches its p-value."""
        observed_z = float(special.ndtri(max(self.p_values[row], _SMALLEST)))

        def excess(z: float) -> float:
            if row >= _ROWS_BEFORE_INTERPOLATING:
                nodes = (math.floor(z / _NODE_SPACING) + np.arange(-2, 4)) * _NODE_SPACING
                if np.isfinite(near := [self._level_z(node)[row] for node in nodes.tolist()]).all():
                    return float(np.polyfit(nodes - z, near, nodes.size - 1)[-1]) - observed_z
            return float(self._level_z(z)[row]) - observed_z

        return _rising_root(excess, low, observed_z)

    @cached_property
    def _level_z(self) -> Callable[[float], Floats]:
        """From the normal quantile of alpha to that of each analysis's level, which is close to a straight line."""
        return cache(lambda z: special.ndtri(self.rule.levels_at(self.hypothesis, self.schedule, special.ndtr(z))))

    def _least_for_boundary(self, row: int, low: float) -> float:
        """The least alpha, from `low` up, at which the rule proposes a boundary that takes in that row's count."""
        return _rising_root(lambda z: _sign(self._proposed_bounds(z)[row] >= self.vaccine[row]), low, None)

    @cached_property
    def _proposed_bounds(self) -> Callable[[float], Ints]:
        """From the normal quantile of alpha to the boundaries that the rule proposes there."""
        inputs = self._inputs(self.hypothesis.alpha)
        return cache(lambda z: self.rule.propose(replace(inputs, alpha=float(special.ndtr(z)))).bounds)

    @cached_property
    def _allowance(self) -> Floats | None:
        return self.rule.allowed_for_each_alpha(self.base.bounds, self.hypothesis, self.schedule, self.binding)

    def _bounds(self, alpha: float) -> Bounds:
        if self.rule.takes_alpha:
            return self.rule.at_alpha(self.base, self.hypothesis, self.schedule, alpha, self.binding).bounds
        return self.rule.in_proportion(self.base.bounds, self.hypothesis, self.schedule, alpha, self.binding)

    def _alphas_needed(self, alpha: float) -> Floats:
        """With the earlier boundaries as `alpha` has them: the alpha whose budget would cover each count."""
        assert self._allowance is not None
        bounds = self._bounds(alpha)
        spent_before, spent = 0.0, np.zeros(len(self.schedule))
        # The recursion need not tell apart the counts beyond every boundary, so the last one is put past those seen.
        ending = np.append(bounds.success[:-1], self.vaccine.max())
        looks = reaching(self.schedule.bounds(ending, bounds.futility if self.binding else None), self._null_shares)
        for row, (vaccine, (paths, success, _)) in enumerate(zip(self.vaccine.tolist(), looks, strict=False)):
            spent[row] = spent_before + paths.at_most(vaccine)
            spent_before += paths.at_most(success)
        return self.rule.alphas_allowing(spent, self._allowance, self.schedule)

    @cached_property
    def _null_shares(self) -> Floats:
        return self.schedule.shares(self.hypothesis.null)

    def _least_for_budget(self, rows: Ints, starts: Floats) -> Floats:
        """For each row, the least alpha from its start up whose budget covers the error spent if its count succeeds.

        Each try names the next alpha worth trying. An analysis uses the tries of earlier analyses, and never of later
        ones.
        """
        tried, least = dict[float, Floats](), []
        for row, alpha in zip(rows.tolist(), starts.tolist(), strict=True):
            for lower in sorted(tried):
                if lower > alpha:
                    break
                alpha = max(alpha, float(tried[lower][row]))
            for tries in itertools.count():
                if alpha >= _LARGEST:
                    break
                if alpha not in tried:
                    tried[alpha] = self._alphas_needed(alpha * SAME_SPLIT)
                if not tried[alpha][row] > alpha * SAME_SPLIT:
                    break
                alpha = float(tried[alpha][row])
                if tries >= _EXACT_TRIES:
                    alpha = _STRIDE ** math.ceil(math.log(alpha, _STRIDE))
            least.append(alpha)
        return floats(least)


def least_alpha(succeeds: Callable[[float], bool], alpha: float) -> float:
    """The least overall alpha at which any test `succeeds`, by bisection; within `alpha` just when it succeeds
    there.
    """
    if not succeeds(alpha):
        return _rising_root(lambda z: _sign(succeeds(float(special.ndtr(z)))), alpha * SAME_SPLIT, None)
    most = float(special.ndtri(alpha))
    return min(_rising_root(lambda z: _sign(z >= most or succeeds(float(special.ndtr(z)))), _SMALLEST, None), alpha)


def _sign(holds: bool) -> float:
    return 1.0 if holds else -1.0


def _rising_root(excess: Callable[[float], float], least: float, guess: float | None) -> float:
    """The alpha, from `least` up, at whose normal quantile `excess` turns positive; 1 if at none.

    `excess` rises about as fast as the quantile, or else has only a sign. So its value says how far to step.
    """
    low, high = special.ndtri([least, _LARGEST]).tolist()
    if low >= high:
        return 1.0

    @cache
    def bounded(z: float) -> float:
        return float(np.clip(excess(min(max(z, low), high)), -_FARTHEST_Z, _FARTHEST_Z))

    start = low if guess is None else min(max(guess, low), high)
    step = max(abs(bounded(start)), _CLOSE_Z)
    root = solve_near(bounded, start, step, farthest=_FARTHEST_Z, tolerance=_CLOSE_Z / 2)
    if root > high:
        return 1.0
    # Where there is only a sign, the answer must be on the side that succeeds.
    return max(float(special.ndtr(root + _CLOSE_Z if abs(bounded(root)) == 1 else root)), least)
