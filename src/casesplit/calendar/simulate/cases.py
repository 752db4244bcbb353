"""Simulated case times for every endpoint of a trial.

The widest diseases are drawn as order statistics, for each arm, stage of enrolment and region. Each of their cases is
then one of a narrower disease with the chance that gives that disease its own incidence and VE.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, TypeVar

import numpy as np

from casesplit.accrual.curves import Curves, cumulative, curves, log_ratio_grid
from casesplit.accrual.population import StudyPopulation
from casesplit.accrual.trial import Stage, TrialScenario
from casesplit.calendar.simulate.order_statistics import NEVER, CaseGroup, Nodes, draw_nodes, in_order, plenty_for
from casesplit.core.arrays import Floats, Ints, floats
from casesplit.core.errors import InputError, quoted
from casesplit.core.rounding import whole
from casesplit.designs.endpoint_design import Design

# The cases of the widest diseases that one simulated trial may be expected to have by its final analysis.
MAX_CASES_DRAWN = 200_000
# Rates are multiplied by this to compare two diseases' hazards, so that neither is depleted by its cases.
_UNDEPLETED = 1e-9
# The part of a narrower disease's cases that may find no room in the wider one's: the error of the quadrature.
_NO_ROOM = 0.002
_SAME_CHANCE = 1e-4
_GROWTH = 1.25  # of the cases drawn, when a trial turns out to need more
_CASES_AT_ONCE = 600_000  # more leave the processor's cache, and fewer are slowed by Python
_FINE_SCORES = 8193  # at which a prior on the true VE is tabulated

_Analyses = TypeVar("_Analyses")


@dataclass(frozen=True, eq=False)
class CaseTimes:
    """An endpoint's case times in each arm, by trial and in order, and each trial's node of incidence and VE."""

    vaccine: Floats
    control: Floats
    nodes: Ints

    @cached_property
    def both(self) -> Floats:
        return in_order([self.vaccine, self.control], len(self.nodes))


@dataclass(frozen=True, eq=False)
class _Cohort:
    """People who enrol in one stage and one arm, and their risk of one widest disease.

    Attributes:
        arm: None for the controls.
        risk: By incidence node, VE node and month of `curves`.
        fractions: For that disease and each within it, by time step, the chance that a case of the next wider is one.
    """

    disease: int
    arm: str | None
    stage: Stage
    size: int
    curves: Curves
    risk: Floats
    fractions: Mapping[int, Floats]

    @property
    def central_risk(self) -> Floats:
        """By month, at the median incidence and VE."""
        return floats(_central(self.risk))

    def expected_cases(self, month: float) -> float:
        return self.size * float(np.interp(month, self.curves.months, self.central_risk))


def _central(by_node: Floats) -> Any:
    return by_node[by_node.shape[0] // 2, by_node.shape[1] // 2]


class SimulatedCases:
    """Draws the cases that a trial's analyses need. Each endpoint needs at least those `until` some month."""

    def __init__(self, scenario: TrialScenario, designs: Mapping[str, Design], until: Mapping[str, float]) -> None:
        self._scenario, self._designs, self._until = scenario, designs, until
        self.horizon = max(scenario.people(name).horizon for name in designs)
        for name, design in designs.items():
            people, _ = scenario.comparison(name)
            people.enrolled(design.total if name in until else 1)  # refuses fewer participants than cases
        self._tables: dict[tuple[int, str, Stage, bool], Curves] = {}
        self._cohorts = [
            cohort
            for index, disease in enumerate(scenario.diseases)
            if disease.within is None
            for stage in scenario.stages
            for cohort in self._cohorts_of(index, stage)
        ]
        self._members = {name: self._counted_by(name) for name in designs}
        self._ve_grid = log_ratio_grid(scenario.diseases[0].everyone, _FINE_SCORES)
        expected_ends = self._ends(lambda total: total)
        usual, latest = expected_ends.max(axis=0), self._ends(plenty_for).max(axis=0)
        self._groups = [_group(cohort, usual, latest) for cohort in self._cohorts]
        self._narrowing = [self._checked_fractions(cohort, _central(usual), latest.max()) for cohort in self._cohorts]
        # How many cases to draw in each cohort is learnt from the trials so far, and starts from an early guess.
        first_end = _central(expected_ends.min(axis=0))
        self._widths = [math.ceil(cohort.expected_cases(first_end)) + 4 for cohort in self._cohorts]
        for name in designs:
            self._require_few_enough(name)

    @property
    def trials_at_once(self) -> int:
        return int(np.clip(_CASES_AT_ONCE // sum(self._widths), 16, 8_192))

    def _people(self, disease: int, arm: str | None, stage: Stage) -> tuple[StudyPopulation, float]:
        """Those who enrol in that arm and stage, as that disease sees them, and their number."""
        scenario = self._scenario
        people = scenario.diseases[disease].everyone if arm is None else scenario.diseases[disease].people[arm]
        sites = scenario.control_sites(people, stage)
        controls = people.enrolled(1) * sum(site.weight for site in sites)
        size = controls if arm is None else controls * scenario.ratios[arm]
        return replace(people, sites=sites, horizon=self.horizon), size

    def _curves_of(self, disease: int, arm: str | None, stage: Stage, *, undepleted: bool = False) -> Curves:
        """The risks in that arm and stage. The controls share the table of the disease's first vaccine arm."""
        key = disease, arm or next(iter(self._scenario.diseases[disease].people)), stage, undepleted
        if key not in self._tables:
            people, _ = self._people(disease, arm, stage)
            if undepleted:
                people = replace(people.varied(factor=_UNDEPLETED), spread=0, drift=False)
            self._tables[key] = curves(people)
        return self._tables[key]

    def _cohorts_of(self, disease: int, stage: Stage) -> Iterator[_Cohort]:
        """The controls and the vaccine arms of one stage."""
        arms = [arm for arm in self._scenario.diseases[disease].people if arm in stage.arms]
        if not arms:
            return
        for arm in (None, *arms):
            people, size = self._people(disease, arm, stage)
            if not round(size):
                continue
            table = self._curves_of(disease, arm, stage)
            fractions = self._fractions(disease, arm, stage, table.months)
            if len(fractions) > 1:
                # A narrower disease may have other regions, so those of the wider one are pooled.
                yield _Cohort(disease, arm, stage, round(size), table, _mean_risk(people, table, arm), fractions)
                continue
            sizes = np.diff(np.rint(size * np.cumsum(people.weights)), prepend=0).astype(int).tolist()
            for site_size, risk in zip(sizes, table.risk[int(arm is None)], strict=True):
                if site_size:
                    yield _Cohort(disease, arm, stage, site_size, table, risk, fractions)

    def _fractions(self, disease: int, arm: str | None, stage: Stage, months: Floats) -> dict[int, Floats]:
        """A cohort's `fractions`: each narrower disease's hazard over that of the next wider, by time step."""
        diseases = self._scenario.diseases
        fractions = {disease: np.ones(len(months) - 1)}
        hazards = cache(lambda index: self._hazards(index, arm, stage, months))
        for index, narrower in enumerate(diseases):
            if narrower.within in fractions and (arm is None or arm in narrower.people):
                wide = hazards(narrower.within)
                # Where next to no case can arise, the quotient would be rounding error.
                fractions[index] = hazards(index) / np.maximum(wide, 1e-12 * wide.sum() + 1e-300)
        return fractions

    def _hazards(self, disease: int, arm: str | None, stage: Stage, months: Floats) -> Floats:
        """In proportion to the cases of each time step, had nobody been ill before."""
        people, size = self._people(disease, arm, stage)
        if not people.sites:
            return np.zeros(len(months) - 1)
        table = self._curves_of(disease, arm, stage, undepleted=True)
        return floats(size * np.diff(np.interp(months, table.months, _mean_risk(people, table, arm)[0, 0])))

    def _counted_by(self, name: str) -> list[int]:
        """The cohorts of an endpoint's vaccine arm and concurrent controls."""
        disease, arms = self._scenario.disease_of[name], self._scenario.arms(name)
        return [
            index
            for index, cohort in enumerate(self._cohorts)
            if disease in cohort.fractions and arms[0] in cohort.stage.arms and cohort.arm in (*arms, None)
        ]

    def _share(self, cohort: _Cohort, disease: int) -> Floats:
        """The part of the cohort's cases that are of this disease, by time step."""
        wider = self._scenario.diseases[disease].within
        return np.minimum(cohort.fractions[disease], 1) * (1 if wider is None else self._share(cohort, wider))

    def _ends(self, enough: Callable[[int], float]) -> Floats:
        """By endpoint with its own analyses, and node: the month by which `enough` cases for its total are expected."""
        return floats(
            [
                np.maximum(self._reaching(name, enough(self._designs[name].total)), month)
                for name, month in self._until.items()
            ]
        )

    def _reaching(self, name: str, cases: float) -> Floats:
        """By node, the month by which so many of the cases that an endpoint's analyses count are expected."""
        by_grid: dict[Curves, Floats] = {}
        for cohort in (self._cohorts[index] for index in self._members[name]):
            if cohort.arm is None or self._designs[name].bounds.count == "all":
                risk = cumulative(np.diff(cohort.risk) * self._share(cohort, self._scenario.disease_of[name]))
                by_grid[cohort.curves] = by_grid.get(cohort.curves, 0) + cohort.size * risk
        months = np.unique(np.concatenate([cohort.curves.months for cohort in self._cohorts]))
        expected = np.zeros((*self._cohorts[0].risk.shape[:2], months.size))
        for table, counted in by_grid.items():
            for node in np.ndindex(expected.shape[:2]):
                expected[node] += np.interp(months, table.months, counted[node])
        first = np.minimum((expected < cases).sum(axis=-1), months.size - 1)
        return floats(np.minimum(months[first], self._scenario.people(name).horizon))

    def _require_few_enough(self, name: str) -> None:
        """Refuse an endpoint whose final analysis needs more cases of the widest disease than can be drawn."""
        leader = self._scenario.plan.endpoints[name].keys.follows or name
        month = max(_central(self._reaching(leader, self._designs[leader].total)), self._until[leader])
        cases = sum(self._cohorts[index].expected_cases(month) for index in self._members[name])
        if cases > MAX_CASES_DRAWN:
            problem = f"to simulate {quoted(name)} to its final analysis takes about {whole(round(cases))} cases"
            remedy = f"the limit is {MAX_CASES_DRAWN:,}; check the incidence of each endpoint"
            raise InputError(problem, remedy, "incidence")

    def _checked_fractions(self, cohort: _Cohort, usual: float, latest: float) -> dict[int, Floats]:
        """The cohort's `fractions` for the narrower diseases, with one value for any that is constant until `latest`.

        A narrower disease that would have more cases than the wider one, by the `usual` end, is refused.
        """
        checked, starts, cases = {}, cohort.curves.months[:-1], np.diff(cohort.central_risk)
        for disease, fractions in list(cohort.fractions.items())[1:]:
            wider = self._scenario.diseases[disease].within or 0
            weights = (cases * self._share(cohort, wider) + 1e-12 * cases.sum()) * (starts < usual)
            if weights @ np.maximum(fractions - 1, 0) > _NO_ROOM * (weights @ fractions):
                raise _no_room(self._scenario, disease, wider, cohort.arm)
            used = fractions[(cases > 1e-9 * cases.sum()) & (starts < latest)]
            checked[disease] = used[:1] if used.size and np.ptp(used) <= _SAME_CHANCE * used[0] else fractions
        return checked

    def draw(
        self,
        random: np.random.Generator,
        trials: int,
        analyse: Callable[[Mapping[str, CaseTimes]], tuple[_Analyses, Mapping[str, Floats]]],
    ) -> _Analyses:
        """What `analyse` makes of so many trials.

        It also says up to which month it needed each endpoint's cases. More are drawn until every trial has those.
        """
        nodes = draw_nodes(self._cohorts[0].curves, self._ve_grid, random, trials)
        drawn = [{disease: np.empty((trials, 0)) for disease in cohort.fractions} for cohort in self._cohorts]
        hazards, wanted = np.zeros((len(drawn), trials)), list(self._widths)
        while True:
            for index, width in enumerate(wanted):
                self._extend(index, drawn[index], width, hazards[index], nodes, random)
            analyses, until = analyse({name: self._times(name, drawn, nodes) for name in self._members})
            needed = np.zeros_like(hazards)
            for name, members in self._members.items():
                needed[members] = np.maximum(needed[members], np.minimum(until[name], self.horizon))
            widest = [times[cohort.disease] for times, cohort in zip(drawn, self._cohorts, strict=True)]
            short = {
                index: float(np.median(times[:, -1]))
                for index, times in enumerate(widest)
                if times.shape[1] < self._cohorts[index].size and (times[:, -1] <= needed[index]).any()
            }
            if not short:
                for index, times in enumerate(widest):
                    spare = times[:, self._widths[index] - 1 :]
                    self._widths[index] += int((spare <= needed[index, :, None]).any(axis=0).sum())
                return analyses
            # While an analysis has yet to be reached, every cohort seems short; those that end soonest really are.
            for index, month in short.items():
                if month <= _GROWTH * min(short.values()):
                    wanted[index] = math.ceil(wanted[index] * _GROWTH) + 4

    def _extend(
        self,
        index: int,
        drawn: dict[int, Floats],
        width: int,
        hazards: Floats,
        nodes: Nodes,
        random: np.random.Generator,
    ) -> None:
        """Draw a cohort's cases up to `width`, and pick those of each narrower disease from among them."""
        cohort = self._cohorts[index]
        before, width = drawn[cohort.disease].shape[1], min(width, cohort.size)
        if width == before:
            return
        new = {cohort.disease: self._groups[index].next_cases(random, before, width, hazards, nodes)}
        for disease, fractions in self._narrowing[index].items():
            wide = np.ascontiguousarray(new[self._scenario.diseases[disease].within or 0])
            chance = fractions[np.searchsorted(cohort.curves.months[1:-1], wide)] if fractions.size > 1 else fractions
            # NEVER for a case that is not of this disease, and 0 for one that is.
            left_out = NEVER * (random.random(wide.shape, np.float32) >= chance.astype(np.float32))
            new[disease] = np.maximum(wide, left_out, out=left_out)
        for disease, times in new.items():
            times = np.hstack([drawn[disease], times]) if before else times
            if disease != cohort.disease:
                times.sort(axis=1)
                times = times[:, : np.count_nonzero(times.min(axis=0) < NEVER)].copy()
            drawn[disease] = times

    def _times(self, name: str, drawn: list[dict[int, Floats]], nodes: Nodes) -> CaseTimes:
        """An endpoint's case times, merged from those `drawn` in its cohorts."""
        disease, trials = self._scenario.disease_of[name], len(nodes.nearest)
        vaccine = [drawn[index][disease] for index in self._members[name] if self._cohorts[index].arm is not None]
        control = [drawn[index][disease] for index in self._members[name] if self._cohorts[index].arm is None]
        return CaseTimes(in_order(vaccine, trials), in_order(control, trials), nodes.nearest)


def _mean_risk(people: StudyPopulation, table: Curves, arm: str | None) -> Floats:
    """The risk in that arm, or with None among controls, averaged over the regions."""
    return floats(np.tensordot(people.weights, table.risk[int(arm is None)], 1))


def _group(cohort: _Cohort, usual: Floats, latest: Floats) -> CaseGroup:
    months = cohort.curves.months
    usual_index, latest_index = (np.minimum(months.searchsorted(ends), len(months) - 1) for ends in (usual, latest))
    return CaseGroup(cohort.size, cohort.risk, months, usual_index, latest_index)


def _no_room(scenario: TrialScenario, narrow: int, wide: int, arm: str | None) -> InputError:
    """The refusal of a `narrow` disease that would have more cases than the `wide` one that it lies within."""

    def endpoint_of(disease: int) -> str:
        counting = (name for name, counted in scenario.disease_of.items() if counted == disease)
        return quoted(next(name for name in counting if arm is None or arm in scenario.arms(name)))

    where, remedy = "among the controls", "check its incidence.control_rate and lag_days"
    if arm is not None:
        where, remedy = "in the vaccine arm", f"{remedy}, and the true VE of each"
    problem = f"{endpoint_of(narrow)} is within {endpoint_of(wide)}, but would have more cases than it {where}"
    return InputError(problem, remedy, "incidence")
