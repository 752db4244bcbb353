"""A whole trial's scenario: who enrols in which arm, which endpoints count the same cases, and the true VEs."""

import datetime
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from casesplit.accrual.population import Site, StudyPopulation, population
from casesplit.core import checks
from casesplit.core.errors import InputError, option, quoted, quoted_list
from casesplit.core.options import codes
from casesplit.core.percent import Percent
from casesplit.plan.endpoint import Endpoint
from casesplit.plan.plan import Plan
from casesplit.plan.scenario import MAX_PARTICIPANTS, month_of

_ROUNDING = 1e-9
_RATIO_ROUNDING = 1e-3  # so that three arms at 0.667 make a pooled arm at 2


class Stage(NamedTuple):
    """A stretch of enrolment in which the same vaccine `arms` are open."""

    start: float
    end: float
    arms: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Disease:
    """What one or more endpoints count as a case. Its control cases are the same for them all.

    `people` are everyone enrolled, with the protection of each vaccine arm. `within` is the place of a wider disease.
    """

    people: Mapping[str, StudyPopulation]
    within: int | None

    @property
    def everyone(self) -> StudyPopulation:
        return next(iter(self.people.values()))


@dataclass(frozen=True, eq=False)
class TrialScenario:
    """The assumptions about a whole trial: its diseases, and how its participants are shared among the arms.

    `diseases` has the wider before the narrower, and `disease_of` the place among them of each endpoint's. `ratios` are
    each vaccine arm's participants for each control.
    """

    plan: Plan
    diseases: tuple[Disease, ...]
    disease_of: Mapping[str, int]
    ratios: Mapping[str, float]

    def arms(self, name: str) -> tuple[str, ...]:
        return _codes(self.plan.endpoints[name])

    def people(self, name: str) -> StudyPopulation:
        """Everyone enrolled, as this endpoint sees them."""
        people = self.diseases[self.disease_of[name]].people[self.arms(name)[0]]
        horizon = population(self.plan.endpoints[name].plan).horizon
        return replace(people, ve=self.true_ves[name], horizon=horizon)

    @property
    def start_date(self) -> datetime.date | None:
        return self.diseases[0].everyone.start_date

    @property
    def participants(self) -> int | None:
        return max(disease.everyone.participants or 0 for disease in self.diseases) or None

    @property
    def doubts(self) -> list[str]:
        """The questions about rates that look mistyped, each once."""
        return list(dict.fromkeys(doubt for name in self.disease_of for doubt in self.people(name).doubts))

    @cached_property
    def true_ves(self) -> dict[str, float | None]:
        """At full strength; None where it is drawn from a prior. That of several arms together is their mean."""
        true_ves: dict[str, float | None] = {}
        for name, disease in self.disease_of.items():
            ves = [self.diseases[disease].people[arm].ve for arm in self.arms(name)]
            if len(ves) == 1 or None in ves:
                true_ves[name] = ves[0]
            else:
                sizes = [self.ratios[arm] for arm in self.arms(name)]
                true_ves[name] = round(float(np.average(np.array(ves), weights=sizes)), 12)
        return true_ves

    @property
    def true_nulls(self) -> list[str]:
        """The endpoints whose null hypotheses are true."""
        return [
            name
            for name, ve in self.true_ves.items()
            if ve is not None and ve <= self.plan.endpoints[name].plan.null_ve + _ROUNDING
        ]

    @cached_property
    def stages(self) -> list[Stage]:
        """The stretches of enrolment between the dates at which any arm opens or closes."""
        windows = dict.fromkeys(self.ratios, (-math.inf, math.inf))
        for arm in self.plan.sections.arms:
            opens = -math.inf if arm.opens is None else month_of(arm.opens, self.start_date)
            closes = math.inf if arm.closes is None else month_of(arm.closes, self.start_date, day_end=True)
            windows[arm.name] = opens, closes
        edges = sorted({-math.inf, math.inf, *(edge for window in windows.values() for edge in window)})
        return [
            Stage(start, end, tuple(arm for arm, (opens, closes) in windows.items() if opens <= start < closes))
            for start, end in pairwise(edges)
        ]

    def control_share(self, stage: Stage) -> float:
        return 1 / (1 + sum(self.ratios[arm] for arm in stage.arms))

    def control_sites(self, people: StudyPopulation, stage: Stage) -> tuple[Site, ...]:
        """The controls who enrol in that stage. Each site's weight is their share of all the participants."""
        sites = []
        for site, weight in zip(people.sites, people.weights, strict=True):
            ends = np.clip([stage.start, stage.end], site.months[0], site.months[-1])
            months = np.unique(np.clip(site.months, *ends))
            entered = np.interp(months, site.months, site.entered)
            if (share := float(entered[-1] - entered[0])) > _ROUNDING:
                part = weight * share * self.control_share(stage)
                sites.append(Site(part, months, (entered - entered[0]) / share, site.hazard))
        return tuple(sites)

    def comparison(self, name: str) -> tuple[StudyPopulation, float]:
        """An endpoint's arm and concurrent controls as a trial of two arms, and their share of the participants."""
        people, arms = self.people(name), self.arms(name)
        sites = [site for stage in self.stages if arms[0] in stage.arms for site in self.control_sites(people, stage)]
        if not sites:
            remedy = "[enrolment] is that of the whole trial, and must cover every arm's dates"
            raise InputError(f"nobody enrols while the arm {quoted(arms[0])} is open", remedy, "arms")
        ratio = sum(self.ratios[arm] for arm in arms)
        share = (1 + ratio) * sum(site.weight for site in sites)
        size = people.participants and max(round(people.participants * share), 1)
        share *= (people.participants or 1) / (self.participants or 1)
        return replace(people, sites=tuple(sites), ratio=ratio, participants=size), share

    def changed(self, change: Callable[[StudyPopulation], StudyPopulation]) -> "TrialScenario":
        """The scenario with that change made to the assumptions of every disease and arm."""
        diseases = [
            Disease({arm: change(people) for arm, people in disease.people.items()}, disease.within)
            for disease in self.diseases
        ]
        return replace(self, diseases=tuple(diseases))

    def resized(self, participants: int | None) -> "TrialScenario":
        """The scenario with another sample size. An endpoint in a part of the participants keeps its share."""
        if participants is None:
            return self
        total, before = checks.count("participants", participants, least=1, most=MAX_PARTICIPANTS), self.participants

        def resize(people: StudyPopulation) -> StudyPopulation:
            if not (people.participants and before):
                return replace(people, participants=total)
            return replace(people, participants=max(round(total * people.participants / before), 1))

        return self.changed(resize)

    def at_nulls(self, names: Collection[str]) -> "TrialScenario":
        """With these endpoints at their nulls. A wider VE that then cannot be so high is as high as it can be."""
        people = [dict(disease.people) for disease in self.diseases]
        nulls = sorted(((self.plan.endpoints[name].plan.null_ve, name) for name in names), reverse=True)
        for null, name in nulls:
            by_arm = people[self.disease_of[name]]
            by_arm |= {arm: replace(by_arm[arm], ve=null) for arm in self.arms(name)}
        for disease, by_arm in reversed(list(zip(self.diseases, people, strict=True))):
            if disease.within is None:
                continue
            for arm, narrow in by_arm.items():
                wide = people[disease.within][arm]
                most = 1 - (1 - (narrow.ve or 0)) * min(_greatest_part(narrow, wide), 1)
                people[disease.within][arm] = replace(wide, ve=min(wide.ve or 0, most))
        diseases = [Disease(by_arm, disease.within) for by_arm, disease in zip(people, self.diseases, strict=True)]
        return replace(self, diseases=tuple(diseases))


def _greatest_part(narrow: StudyPopulation, wide: StudyPopulation) -> float:
    """The most that the narrower disease's control rate is of the wider one's, in any period."""
    months = np.unique(np.concatenate([site.hazard.starts for site in (*narrow.sites, *wide.sites)]).clip(min=0))
    narrow_rate, wide_rate = (
        (people.participants or 1) * people.evaluable * people.weights @ [s.hazard.at(months) for s in people.sites]
        for people in (narrow, wide)
    )
    return float((narrow_rate / np.maximum(wide_rate, 1e-300)).max())


def _codes(endpoint: Endpoint) -> tuple[str, ...]:
    return endpoint.arm or ("Vaccine",)


def scenario_of(plan: Plan, *, ve: Percent | None = None, drift: bool | None = None) -> TrialScenario:
    """The plan's assumptions, with endpoints that count the same cases joined as one disease.

    `ve` and `drift` stand in place of what the plan says for every endpoint.
    """
    places, disease_of, diseases = dict[Any, int](), dict[str, int](), list[Disease]()
    first: dict[int, Endpoint] = {}
    # An arm's own endpoint says what its VE is, before one that pools it with other arms.
    for endpoint in sorted(plan.endpoints.values(), key=lambda other: (_depth(plan, other), len(other.arm))):
        people = _people(plan, endpoint, ve, drift)
        within = disease_of[endpoint.keys.within] if endpoint.keys.within else None
        data = sorted((key, repr(value)) for key, value in endpoint.data.items() if key != "vaccine")
        rates = [region.incidence for region in endpoint.plan.regions or ()]
        key: Any = (tuple(data), repr([endpoint.plan.incidence, rates]), within)
        # Until the plan has data to tell by, two endpoints of one arm are two diseases.
        in_use = {disease_of[name] for name in disease_of if plan.endpoints[name].arm == endpoint.arm}
        while "table" not in endpoint.data and places.get(key) in in_use:
            key = (key, "another")
        disease_of[endpoint.name] = place = places.setdefault(key, len(places))
        if place == len(diseases):
            diseases.append(Disease({}, within))
        _require_same_enrolment(first.setdefault(place, endpoint), endpoint)
        known = diseases[place].people
        diseases[place] = Disease({**known, **{arm: known.get(arm, people) for arm in _codes(endpoint)}}, within)
    _require_one_trial(plan, diseases)
    return TrialScenario(plan, tuple(diseases), {name: disease_of[name] for name in plan.endpoints}, _ratios(plan))


def _depth(plan: Plan, endpoint: Endpoint) -> int:
    """How many wider endpoints this one lies within."""
    return 1 + _depth(plan, plan.endpoints[endpoint.keys.within]) if endpoint.keys.within else 0


def _people(plan: Plan, endpoint: Endpoint, ve: Percent | None, drift: bool | None) -> StudyPopulation:
    """An endpoint's assumptions, with `ve` and `drift` in place of the plan's where they are given."""
    with plan.about(endpoint.name):
        people = population(endpoint.plan)
    people = people.varied(ve=ve, drift=drift)
    if people.ve is None and len(plan.endpoints) > 1:
        problem = f"the true VE of {quoted(endpoint.name)} is drawn from a prior, which a whole trial cannot do"
        raise InputError(problem, f"give protection.ve, or {option('ve')}", "protection.prior")
    return people


def _require_same_enrolment(first: Endpoint, second: Endpoint) -> None:
    if (first.plan.enrolment, first.plan.regions) != (second.plan.enrolment, second.plan.regions):
        raise InputError(
            f"{quoted(first.name)} and {quoted(second.name)} have the same controls, but differ in their enrolment",
            "give [enrolment] once, for the whole trial, and say under [[arms]] when each arm opens and closes",
            "enrolment",
        )


def _require_one_trial(plan: Plan, diseases: list[Disease]) -> None:
    """Refuse endpoints that differ in what a trial can have only one of."""
    everyone = [people for disease in diseases for people in disease.people.values()]
    values_by_key: dict[str, set[Any]] = {
        "start_date": {people.start_date for people in everyone},
        "incidence.uncertainty": {people.spread for people in everyone},
        "incidence.drift": {people.drift for people in everyone},
        "data.control": {codes(endpoint.data.get("control")) for endpoint in plan.endpoints.values()} - {()},
    }
    for key, values in values_by_key.items():
        if len(values) > 1:
            raise InputError(f"the endpoints differ in {key}", "for dates, give it once, for the whole trial", key)


def _ratios(plan: Plan) -> dict[str, float]:
    """Each vaccine arm's participants for each control, from the endpoints' ratios."""
    ratios: dict[str, float] = {}
    dated = {arm.name for arm in plan.sections.arms if (arm.opens, arm.closes) != (None, None)}
    for endpoint in sorted(plan.endpoints.values(), key=lambda other: len(other.arm)):
        arms, ratio = _codes(endpoint), endpoint.plan.ratio
        unassigned = ratio - sum(ratios.get(arm, 0) for arm in arms)
        new = [arm for arm in arms if arm not in ratios]
        ratios |= {arm: unassigned / len(new) for arm in new if unassigned > 0}
        # New arms share what is unassigned. If there are none, nothing may be.
        consistent = unassigned > 0 if new else abs(unassigned) <= _RATIO_ROUNDING * ratio
        if not consistent:
            problem = (
                f"the ratio of {quoted(endpoint.name)} is {ratio:g}, but other endpoints make it {ratio - unassigned:g}"
            )
            raise InputError(problem, "an arm has one size, and a pooled arm's ratio is the sum of its parts'", "ratio")
        if len(arms) > 1 and dated.intersection(arms):
            problem = f"{quoted(endpoint.name)} pools {quoted_list(arms)}, which open or close at times of their own"
            raise InputError(problem, "compare each with its own controls", "arms")
    return ratios
