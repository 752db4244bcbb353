"""When one endpoint crosses its boundaries in simulated trials, at each alpha that it may be given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from casesplit.accrual.population import StudyPopulation
from casesplit.calendar.simulate.analyses import NOT_PERFORMED, SimulatedAnalyses, distinct
from casesplit.calendar.simulate.person_time import RatioClusters, log_ratios
from casesplit.core.arrays import Bools, Floats, Ints, floats
from casesplit.designs.endpoint_design import Design
from casesplit.designs.sample_size.dated_analysis import standing_for
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.multiplicity import steps
from casesplit.sequential.schedule import Schedule, realised_schedule

# More clusters hardly change which trials succeed. Where dates set the counts, each count needs its own boundaries too.
_CLUSTERS, _CLUSTERS_WITH_DATES = 400, 32
_PLANNED_RATIO = -1
SCHEDULES_KEPT = 200_000
EFFICACY_ROW, FUTILITY_ROW = 0, 1  # of a set of boundaries
_NO_BOUNDS = np.array([[-1], [np.iinfo(np.int64).max]])

Key: TypeAlias = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Crossings:
    """When one endpoint crosses its boundaries in each trial.

    Attributes:
        starts: By trial, the places among its alphas at which the boundaries change.
        month: By trial, by each of `starts` and by analysis: when it has succeeded, counting from that analysis on.
            With look-back every analysis counts, so only the first is needed.
        analysed: By trial, the month of each analysis.
        futility: When it stops for that, at its design's alpha.
    """

    starts: Ints
    month: Floats
    analysed: Floats
    futility: Floats

    def at(self, trials: Ints, alphas: Ints, since: Floats) -> Floats:
        """The month of success in those trials, with the alphas at those places, by the analyses from `since` on."""
        step = (self.starts[trials] <= alphas[:, None]).sum(axis=1) - 1
        if self.month.shape[2] == 1:
            return floats(self.month[trials, step, 0])
        analysed = self.analysed[trials]
        return floats(self.month[trials, step, first_crossed((analysed >= since[:, None]) & (analysed < np.inf))])


class _BoundariesByAlpha(NamedTuple):
    """One schedule's boundaries. Each set has a row for efficacy and a row for futility, by planned analysis.

    `by_step` has the set that holds from each of `starts`, which are places among the endpoint's alphas.
    """

    at_design_alpha: Ints
    starts: list[int]
    by_step: Ints


class SimulatedTest:
    """Applies one endpoint's stopping rule to simulated trials, at each of the rising `alphas` that it may be given.

    Boundaries come from the code that monitors a real trial. Trials with the same key share them: the key holds the
    cases at each analysis, whether the last is final, and the cluster of exposure ratios.
    """

    def __init__(self, design: Design, people: StudyPopulation, alphas: Sequence[float], look_back: bool) -> None:
        self.design, self._people, self._alphas, self._look_back = design, people, floats(alphas), look_back
        self._clusters: RatioClusters | None = None
        self._looks = len(design.bounds)
        self.schedule = lru_cache(SCHEDULES_KEPT // 100)(self._schedule)
        self._kept_boundaries = lru_cache(SCHEDULES_KEPT)(self._boundaries)

    def __call__(self, looks: SimulatedAnalyses) -> Crossings:
        looks = self.rounded(looks)
        return self._compare(looks, self.keys(looks))

    def rounded(self, looks: SimulatedAnalyses) -> SimulatedAnalyses:
        """Where dates give thousands of different counts, nearly equal ones share boundaries at the same split."""
        if looks.cases.max() <= self.design.total:
            return looks
        cases = standing_for(looks.cases, self.design, self._people)
        vaccine = np.rint(looks.vaccine * np.where(looks.cases > 0, cases / np.maximum(looks.cases, 1), 1))
        return replace(looks, cases=cases, vaccine=vaccine.astype(np.int64))

    def keys(self, looks: SimulatedAnalyses) -> Ints:
        """A row for each trial, with all that its boundaries depend on."""
        cluster = np.full(len(looks.final), _PLANNED_RATIO)
        if looks.years is not None:
            logs = log_ratios(looks.years, looks.month < np.inf)
            by_counts_alone = looks.due is looks.month
            most = _CLUSTERS if by_counts_alone else _CLUSTERS_WITH_DATES
            self._clusters = self._clusters or RatioClusters(logs, most, self.design.plan.ratio)
            cluster = self._clusters.of(logs)
        return np.column_stack([looks.cases, looks.final, cluster])

    def _schedule(self, key: Key) -> Schedule:
        """The analyses that a trial with this key takes, and those that it still plans."""
        *counts, is_final, cluster = key
        performed = np.array(counts) != NOT_PERFORMED
        cases = np.array(counts)[performed]
        plan = self.design.plan
        ratios = self._clusters.ratios[cluster][performed] if self._clusters else np.full(cases.size, plan.ratio)
        tested = cases >= (plan.min_cases or 0)
        return realised_schedule(self.design.reference, cases, ratios, final=bool(is_final), tested=tested)

    def _performed(self, key: Key) -> Bools:
        """Which planned analyses a trial with this key takes."""
        return np.asarray(np.array(key[: self._looks]) != NOT_PERFORMED)

    def _by_planned_analysis(self, bounds: Bounds, performed: Bools) -> Ints:
        """The efficacy and futility boundaries of the analyses performed, each at the place of its planned analysis."""
        placed = np.repeat(_NO_BOUNDS, self._looks, axis=1)
        interims = np.flatnonzero(performed)[: len(bounds) - 1]
        placed[EFFICACY_ROW, performed] = bounds.success[: performed.sum()]
        placed[FUTILITY_ROW, interims] = bounds.futility[: interims.size]
        return placed

    def _boundaries(self, key: Key) -> _BoundariesByAlpha:
        """The boundaries of trials with this key: at the design's alpha, and at each alpha where they change."""
        performed = self._performed(key)
        if not performed.any():
            none = np.repeat(_NO_BOUNDS, self._looks, axis=1)
            return _BoundariesByAlpha(none, [0], none[None])
        design, schedule = self.design, self._schedule(key)
        solution = design.solution_for(schedule)

        def at(alpha: float) -> Ints:
            at_alpha = design.plan.success.at_alpha(solution, design.hypothesis, schedule, alpha, design.binding)
            return self._by_planned_analysis(at_alpha.bounds, performed)

        def same_efficacy(first: Ints, second: Ints) -> bool:
            return np.array_equal(first[EFFICACY_ROW], second[EFFICACY_ROW])

        starts: list[int] = []
        by_step: list[Ints] = []
        for alpha, bounds in steps(self._alphas, at, same_efficacy).items():
            if not by_step or not np.array_equal(bounds, by_step[-1]):
                starts.append(int(self._alphas.searchsorted(alpha)))
                by_step.append(bounds)
        return _BoundariesByAlpha(self._by_planned_analysis(solution.bounds, performed), starts, np.array(by_step))

    def _compare(self, looks: SimulatedAnalyses, keys: Ints) -> Crossings:
        """Work out the boundaries of each distinct key, and compare every trial's splits with its boundaries."""
        keys, key_of_trial = distinct(keys)
        by_key = [self._kept_boundaries(tuple(key)) for key in keys.tolist()]
        # A key with fewer steps than another repeats its last.
        most_steps = max(len(boundaries.starts) for boundaries in by_key)
        starts, by_step = [], []
        for boundaries in by_key:
            places = np.minimum(np.arange(most_steps), len(boundaries.starts) - 1)
            starts.append(np.take(boundaries.starts, places))
            by_step.append(boundaries.by_step[places])

        def crossed(bounds_by_key: Ints) -> tuple[Bools, Bools]:
            bounds = bounds_by_key[key_of_trial] if len(keys) > 1 else bounds_by_key
            return looks.vaccine <= bounds[:, EFFICACY_ROW], looks.vaccine >= bounds[:, FUTILITY_ROW]

        successes = []
        for bounds in np.swapaxes(by_step, 0, 1):
            efficacy, futility = crossed(bounds)
            if self.design.binding:
                efficacy &= np.arange(self._looks) <= first_crossed(futility)[:, None]
            successes.append(efficacy)
        at_design_alpha = crossed(np.array([boundaries.at_design_alpha for boundaries in by_key]))
        return self._crossings(looks, np.array(starts)[key_of_trial], successes, *at_design_alpha)

    def _crossings(
        self, looks: SimulatedAnalyses, starts: Ints, successes: Sequence[Bools], efficacy: Bools, futility: Bools
    ) -> Crossings:
        """The months of success and of futility, from which boundaries are crossed by trial and analysis.

        `successes` has those of efficacy from each of `starts`. `efficacy` and `futility` are at the design's alpha.
        """
        futile = first_crossed(futility)
        if self._look_back:
            first = np.stack([first_crossed(crossed)[:, None] for crossed in successes], axis=1)
            futile = np.where(futile < first_crossed(efficacy), futile, self._looks)
        else:
            # An endpoint that crossed before it had any alpha has not succeeded, and may yet be futile.
            first = np.stack([_first_from_each(crossed) for crossed in successes], axis=1)
        # Success counts at an alpha only once it holds at every larger one too.
        first = np.maximum.accumulate(first[:, ::-1], axis=1)[:, ::-1]
        trials = np.arange(len(first))
        month = np.column_stack([looks.month, np.full(len(first), np.inf)])
        return Crossings(starts, month[trials[:, None, None], first], looks.month, month[trials, futile])


def _first_from_each(crossed: Bools) -> Ints:
    """As `first_crossed`, counting from each column in turn, and then from past the last."""
    size = crossed.shape[1]
    places = np.column_stack([np.where(crossed, np.arange(size), size), np.full(len(crossed), size)])
    return np.asarray(np.minimum.accumulate(places[:, ::-1], axis=1)[:, ::-1])


def first_crossed(crossed: Bools) -> Ints:
    """The first true column of each row; the number of columns where there is none."""
    return np.asarray(np.where(crossed.any(axis=1), crossed.argmax(axis=1), crossed.shape[1]))
