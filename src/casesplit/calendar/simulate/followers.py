"""Simulating an endpoint that is analysed with another, on whatever cases it has by then.

Its counts differ in nearly every trial, so working out every trial's boundaries would take minutes. But a split is
nearly always far enough from its boundary for its p-value to show which side it is on. The boundaries are worked out
only for the doubtful splits, and the decisions are the same.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np

from casesplit.accrual.population import StudyPopulation
from casesplit.calendar.simulate.analyses import NOT_PERFORMED, SimulatedAnalyses, distinct
from casesplit.calendar.simulate.boundaries import (
    EFFICACY_ROW,
    FUTILITY_ROW,
    SCHEDULES_KEPT,
    Crossings,
    Key,
    SimulatedTest,
)
from casesplit.core import binomial
from casesplit.core.arrays import Bools, Floats, Ints, floats
from casesplit.designs.endpoint_design import Design
from casesplit.sequential.bounds import control_cases
from casesplit.sequential.level_rule import LevelRule
from casesplit.sequential.levels import SplitTest
from casesplit.sequential.rules.spending import AlphaSpending
from casesplit.sequential.schedule import Schedule, realised_schedule

# With more alphas than this, finding where the boundaries change is quicker than going through them all.
_MOST_ALPHAS_SCREENED = 24
_ROUNDING = 1 + 1e-6  # well beyond the error of normal theory's quadrature


class SimulatedFollower(SimulatedTest):
    """Applies the stopping rule of an endpoint that is analysed at the times of its `leader`'s analyses.

    Its key is the leader's key, and then its own cases at each analysis.
    """

    def __init__(
        self, design: Design, people: StudyPopulation, alphas: Sequence[float], look_back: bool, leader: SimulatedTest
    ) -> None:
        super().__init__(design, people, alphas, look_back)
        self._leader = leader
        kept = lru_cache(SCHEDULES_KEPT)
        self._kept_efficacy, self._kept_futility = kept(self._efficacy_boundaries), kept(self._futility_boundaries)
        self._kept_levels, self._kept_stops = kept(self._level_range), kept(self._stops)

    def following(self, looks: SimulatedAnalyses, leading: SimulatedAnalyses) -> Crossings:
        """When it crosses its boundaries, given its own analyses and the leader's in the same trials."""
        leader_keys = self._leader.keys(self._leader.rounded(leading))
        rule = self.design.plan.success
        by_level = isinstance(rule, LevelRule) and rule.min_estimate is None
        can_screen = by_level and not self.design.binding and self._alphas.size <= _MOST_ALPHAS_SCREENED
        if not can_screen:  # work out every trial's boundaries
            return self._compare(looks, np.column_stack([leader_keys, looks.cases]))
        p_values = self._p_values(looks)
        successes = [self._efficacy(looks, leader_keys, p_values, alpha) for alpha in self._alphas.tolist()]
        efficacy = futility = np.zeros(looks.cases.shape, bool)
        if self.design.plan.futility_rule:
            efficacy = self._efficacy(looks, leader_keys, p_values, self.design.plan.alpha)
            futility = self._futility(looks, leader_keys) & ~efficacy
        starts = np.broadcast_to(np.arange(self._alphas.size), (len(leader_keys), self._alphas.size))
        return self._crossings(looks, starts, successes, efficacy, futility)

    def _schedule(self, key: Key) -> Schedule:
        """Its analyses take their place in the plan, and their spending times, from the leader's."""
        leading, plan = self._leader.schedule(key[: -self._looks]), self.design.plan
        cases = np.array(key[-self._looks :])[self._performed(key)]
        rows, is_final = slice(cases.size), bool(key[self._looks])
        tested = leading.tested[rows] & (cases >= (plan.min_cases or 0))
        tested[-1] |= is_final
        times = leading.times(getattr(self._leader.design.plan.success, "spending_time", None))[rows]
        return realised_schedule(
            self.design.reference,
            cases,
            np.full(cases.size, plan.ratio),
            final=is_final,
            tested=tested,
            stands_for=floats(np.where(leading.extra | leading.final, -1, leading.planned_looks)[rows]),
            times=np.where(tested, times, np.nan),
        )

    def _settle(
        self,
        looks: SimulatedAnalyses,
        leader_keys: Ints,
        certain: Bools,
        possible: Bools,
        side: int,
        at: Callable[[Key], Ints],
    ) -> Bools:
        """By trial and analysis, whether a boundary is crossed. It is worked out where `possible` but not `certain`.

        `at` gives a key's boundaries. `side` is -1 where counts at or below them cross, and 1 where those above do.
        """
        crossed, running = certain.copy(), np.ones(len(certain), bool)
        planned = self.design.bounds.cases
        for look in range(self._looks):
            doubtful = np.flatnonzero(running & possible[:, look] & ~certain[:, look])
            if doubtful.size:
                # A boundary does not depend on later analyses, so trials that differ only in those share it.
                cases = looks.cases[doubtful]
                cases[:, look:] = cases[:, [look]] + planned[look:] - planned[look]
                keys, key_of_trial = distinct(np.column_stack([leader_keys[doubtful], cases]))
                bounds = np.array([at(tuple(key))[look] for key in keys.tolist()])
                crossed[doubtful, look] = side * (looks.vaccine[doubtful, look] - bounds[key_of_trial]) >= 0
            if self._look_back:
                running &= ~crossed[:, look]
        return crossed

    def _efficacy(
        self, looks: SimulatedAnalyses, leader_keys: Ints, p_values: tuple[Floats, Floats], alpha: float
    ) -> Bools:
        """By trial and analysis, whether the efficacy boundary at `alpha` is crossed."""
        keys, key_of_trial = distinct(leader_keys)
        ranges = floats([self._kept_levels(tuple(key), alpha) for key in keys.tolist()])[key_of_trial]
        lowest_level, highest_level = np.moveaxis(ranges, 1, 0)
        p_value, least_p_value = p_values
        has_enough_cases = looks.cases >= (self.design.plan.min_cases or 0)
        certain = has_enough_cases & (p_value * _ROUNDING < lowest_level)
        possible = least_p_value <= highest_level * _ROUNDING
        return self._settle(looks, leader_keys, certain, possible, -1, partial(self._kept_efficacy, alpha))

    def _efficacy_boundaries(self, alpha: float, key: Key) -> Ints:
        # Futility that does not bind has no say in them.
        solution = self.design.plan.success.bounds(self.design.hypothesis, self.schedule(key), alpha)
        return np.asarray(self._by_planned_analysis(solution.bounds, self._performed(key))[EFFICACY_ROW])

    def _p_values(self, looks: SimulatedAnalyses) -> tuple[Floats, Floats]:
        """By trial and analysis: the p-value, and the least p-value by which the split may be judged.

        They differ for Wald's test, which loses strength at the best splits: those succeed if a worse one does.
        """
        plan = self.design.plan
        splits, place = distinct(np.column_stack([looks.vaccine.ravel(), looks.cases.ravel().clip(min=0)]))
        vaccine, cases = splits.T
        rows = np.arange(len(splits))
        test = SplitTest(plan.success.test, plan.null_ve, Schedule.of(cases, plan.ratio, plan.count))
        least = p_values = test.p_values(rows, vaccine)
        if plan.success.test != "exact":
            is_rising = (vaccine > 1) & (test.p_values(rows, np.maximum(vaccine - 1, 0)) < p_values)
            least = np.where(is_rising | (p_values >= 0.5), p_values, 0)
        return p_values[place].reshape(looks.cases.shape), least[place].reshape(looks.cases.shape)

    def _level_range(self, leader_key: Key, alpha: float) -> Floats:
        """By planned analysis: a p-value below which it surely succeeds, and one above which it cannot, at any counts.

        Both are NaN where it does not test. An analysis that spends alpha has at least what it adds to the alpha
        spent, and at most all that is spent by then. A nominal level is cut only if the whole would exceed alpha.
        """
        plan, hypothesis, performed = self.design.plan, self.design.hypothesis, self._performed(leader_key)
        rule, limits = plan.success, np.full((2, self._looks), np.nan)
        assert isinstance(rule, LevelRule)
        if not performed.any():
            return limits
        schedule = self._schedule((*leader_key, *(self.design.bounds.cases + (plan.min_cases or 0)).tolist()))
        tested, alpha = rule.tested(schedule), rule.usable_alpha(hypothesis, alpha)
        if isinstance(rule, AlphaSpending):
            highest = np.where(tested, rule.allowance(hypothesis, schedule, alpha), 0)
            lowest = np.diff(np.maximum.accumulate(highest), prepend=0)
        else:
            lowest = highest = np.where(tested, rule.stated_levels(hypothesis, schedule, alpha), 0)
        if rule.from_theory:
            lowest = np.minimum(lowest, alpha - (highest.cumsum() - highest))
        if not rule.takes_alpha:
            # With less than the plan's alpha, an interim analysis spends in proportion to what its counts let it.
            lowest = np.where(schedule.final, lowest, 0)
        by_analysis = np.where(tested, [lowest, highest], np.nan)
        if schedule.extra.any():
            by_analysis[:] = [[0], [1]]  # its counts decide which planned analysis lends its level
        limits[:, performed] = by_analysis[:, : performed.sum()]
        return limits

    def _futility(self, looks: SimulatedAnalyses, leader_keys: Ints) -> Bools:
        """By trial and analysis, whether the futility boundary is reached."""
        certain, possible = np.zeros((2, *looks.cases.shape), bool)
        for look in range(self._looks):
            trials = np.flatnonzero(looks.cases[:, look] != NOT_PERFORMED)
            if not trials.size:
                continue
            cases, vaccine = looks.cases[trials, look], looks.vaccine[trials, look]
            keys, key_of_trial = distinct(np.column_stack([leader_keys[trials], cases]))
            stops = floats([self._kept_stops(tuple(key[:-1]), key[-1])[:, look] for key in keys.tolist()])
            bound, beta_spent, beta_added = stops[key_of_trial].T
            certain[trials, look] = possible[trials, look] = vaccine >= bound
            if not np.isnan(beta_spent).all():
                total = vaccine + control_cases(cases, vaccine, self.design.plan.count)
                tail = binomial.at_least(vaccine, total, self.design.hypothesis.target_share)
                certain[trials, look] |= tail * _ROUNDING < beta_added
                possible[trials, look] |= ~np.isnan(beta_spent) & (tail <= beta_spent * _ROUNDING)
        return self._settle(looks, leader_keys, certain, possible, 1, self._kept_futility)

    def _stops(self, leader_key: Key, cases: int) -> Floats:
        """By planned analysis, were it to have so many `cases`: the futility boundary, if that count alone sets it.

        Where the rule spends the type II error instead, two more rows have what is spent by then, and what it adds.
        """
        design, performed = self.design, self._performed(leader_key)
        assert design.plan.futility_rule is not None
        schedule = self._schedule((*leader_key, *[cases] * self._looks))
        final_bounds = np.full(len(schedule), design.bounds.success[-1])
        bounds, allowed = design.plan.futility_rule.propose(design.hypothesis, schedule, final_bounds)
        spent = np.full(len(schedule), np.nan) if allowed is None else allowed
        added = np.diff(np.maximum.accumulate(np.nan_to_num(spent)), prepend=0)
        stops = np.full((3, self._looks), np.nan)
        stops[:, performed] = floats([bounds, spent, added])[:, : performed.sum()]
        return stops

    def _futility_boundaries(self, key: Key) -> Ints:
        bounds = self.design.solution_for(self._schedule(key)).bounds
        return np.asarray(self._by_planned_analysis(bounds, self._performed(key))[FUTILITY_ROW])
