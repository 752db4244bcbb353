"""A plan's assumptions as numbers, with time in months from the start."""

import datetime
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from casesplit.core.arrays import Floats, Ints, floats
from casesplit.core.errors import InputError, quoted
from casesplit.core.percent import LOWEST_VE, Percent, efficacy
from casesplit.inference.posterior.update import posterior
from casesplit.plan.endpoint import EndpointPlan
from casesplit.plan.scenario import (
    DAYS_A_MONTH,
    MAX_MONTHS,
    YEARS,
    Enrolment,
    Pace,
    PercentRate,
    PlannedIncidence,
    Protection,
    Rates,
    Scenario,
    month_of,
    spans,
)

_INSTANT = 1e-9


@dataclass(frozen=True, eq=False)
class Hazard:
    """Yearly `rates`, each holding from its month in `starts`, times a seasonal wave."""

    starts: Floats
    rates: Floats
    amplitude: float = 0
    peak: float = 0

    def at(self, months: Floats) -> Floats:
        """The rate without its wave. The first rate also holds before its start."""
        return self.rates[np.maximum(np.searchsorted(self.starts, months, side="right") - 1, 0)]

    def between(self, months: Floats) -> Floats:
        """The integral between successive `months`, which must include every change of rate."""
        years = months / 12 + self.amplitude * np.sin(np.pi * (months - self.peak) / 6) / (2 * np.pi)
        return self.at((months[:-1] + months[1:]) / 2) * np.maximum(np.diff(years), 0)


@dataclass(frozen=True, eq=False)
class Site:
    """A region. The share `entered` of its people have enrolled by each of `months`, and evenly in between."""

    weight: float
    months: Floats
    entered: Floats
    hazard: Hazard


@dataclass(frozen=True, eq=False)
class StudyPopulation:
    """The assumptions about one comparison: enrolment and incidence by region, dropout, and the vaccine's protection.

    `ve` is None where it is drawn from `protection.prior`. `spread` is the sd of log incidence. `lag` and `follow_up`
    are months from each person's enrolment. `doubts` question rates that look mistyped.
    """

    sites: tuple[Site, ...]
    participants: int | None
    ratio: float
    evaluable: float
    dropout_rate: float
    lag: float
    spread: float
    ve: float | None
    protection: Protection
    horizon: float
    start_date: datetime.date | None
    follow_up: float = math.inf
    drift: bool = False
    doubts: tuple[str, ...] = ()

    @property
    def uncertain_incidence(self) -> bool:
        return self.spread > 0 or self.drift

    @property
    def weights(self) -> Floats:
        weights = floats([site.weight for site in self.sites])
        return floats(weights / weights.sum())

    def sizes(self, participants: int) -> Ints:
        """The people in each arm and site, vaccine arm first, rounded so that they add up."""
        vaccine = round(participants * self.ratio / (1 + self.ratio))
        running = np.rint(np.outer([vaccine, participants - vaccine], np.cumsum(self.weights)))
        return np.diff(running, prepend=0).astype(np.int64)

    def enrolled(self, cases: int) -> int:
        """The number of participants. It is refused if missing, or if too few to give `cases`."""
        if self.participants is None:
            remedy = "give the sample size under [enrolment], or find it with enrol"
            raise InputError("enrolment.participants is missing", remedy, "enrolment.participants")
        if self.participants < cases:
            raise InputError(
                f"enrolment.participants is {self.participants:,}, fewer than the final analysis's {cases:,} cases",
                "enrol more, or plan fewer cases",
                "enrolment.participants",
            )
        return self.participants

    def strength(self, age: Floats) -> Floats:
        """The share of full protection, `age` months after enrolment."""
        if curve := self.protection.curve:
            return floats(np.interp(age, [point.month for point in curve], [point.strength for point in curve]))
        ramp = self.protection.ramp_days / DAYS_A_MONTH
        rising = np.clip(age / ramp, 0, 1) if ramp else np.ones_like(age)
        return floats(rising * np.exp2(-np.maximum(age - ramp, 0) / (self.protection.half_life_months or math.inf)))

    def ves(self, scores: ArrayLike) -> Floats:
        """The true VE at these normal scores of its distribution."""
        if self.ve is not None or self.protection.prior is None:
            return np.full(np.shape(scores), self.ve)
        belief = posterior(self.protection.prior, 0, 0, self.ratio)
        return np.clip(belief.quantile(special.ndtr(scores)), LOWEST_VE, 1)

    def varied(self, *, ve: Percent | None = None, factor: float = 1, drift: bool | None = None) -> "StudyPopulation":
        """With another true VE, with or without drift, or with every rate times `factor`."""
        return replace(
            self,
            ve=self.ve if ve is None else efficacy("ve", ve, perfect=True),
            drift=self.drift if drift is None else drift,
            sites=tuple(replace(s, hazard=replace(s.hazard, rates=s.hazard.rates * factor)) for s in self.sites),
        )


def resized(plan: EndpointPlan, participants: int) -> EndpointPlan:
    """The plan with another number of participants. Regions and periods keep their shares."""
    keys = plan.model_dump(exclude_unset=True, exclude_none=True, include={"enrolment", "regions"})
    enrolment = keys.setdefault("enrolment", {})
    enrolment["participants"] = participants
    if plan.regions:
        sizes = _shared_out(participants, [region.size or 0 for region in plan.regions])
        for region, size in zip(keys["regions"], sizes, strict=True):
            region["participants"] = size
            _resize_periods(region.get("enrolment", {}), size)
    else:
        _resize_periods(enrolment, participants)
    return plan.changed(**keys)


def _resize_periods(pace: dict[str, Any], total: int) -> None:
    if periods := pace.get("periods"):
        for period, size in zip(periods, _shared_out(total, [row["participants"] for row in periods]), strict=True):
            period["participants"] = size


def _shared_out(total: int, weights: list[int]) -> list[int]:
    """`total` in whole parts that add up to it, in proportion to `weights`."""
    return [int(size) for size in np.diff(np.rint(np.cumsum(weights) / sum(weights) * total), prepend=0)]


def has_scenario(plan: EndpointPlan) -> bool:
    """Whether the plan says both when people enrol and how fast they fall ill."""
    return all(_has_pace(pace) and _has_rates(rates) for _, _, pace, rates in _regions(plan))


def population(plan: EndpointPlan) -> StudyPopulation:
    """The plan's assumptions as numbers. A plan that lacks enrolment or incidence is refused."""
    sites = []
    for where, weight, pace, rates in _regions(plan):
        if not _has_pace(pace):
            remedy = "under [enrolment], write the accrual period, such as months = 6, or give periods"
            raise InputError(f"{where} does not say when people enrol", remedy, "enrolment.months")
        if not _has_rates(rates):
            remedy = "under [incidence], write the cases per person-year, such as control_rate = 0.02, or give periods"
            raise InputError(f"{where} gives no incidence", remedy, "incidence.control_rate")
        _refuse_years(pace, rates)
        sites.append(Site(weight, *_entry(pace, plan.start_date), _hazard(rates, plan.start_date)))
    incidence, protection = plan.incidence or PlannedIncidence(), plan.protection or Protection()
    return StudyPopulation(
        sites=tuple(sites),
        participants=plan.participants,
        ratio=plan.ratio,
        evaluable=1 - (plan.enrolment or Enrolment()).non_evaluable,
        dropout_rate=incidence.dropout_rate,
        lag=incidence.lag_days / DAYS_A_MONTH,
        spread=math.log(incidence.uncertainty) / float(special.ndtri(0.975)),
        ve=plan.target_ve if protection.ve is None and protection.prior is None else protection.ve,
        protection=protection,
        horizon=plan.analysis_month or plan.max_months or MAX_MONTHS,
        start_date=plan.start_date,
        follow_up=plan.follow_up_months or math.inf,
        drift=incidence.drift,
        doubts=_doubts(plan),
    )


def planned_enrolment(plan: Scenario, months: Floats) -> Floats | None:
    """People enrolled by each month from the start; None where the plan gives no size or no pace."""
    regions = [(weight, pace) for _, weight, pace, _ in _regions(plan)]
    if not plan.participants or not all(_has_pace(pace) for _, pace in regions):
        return None
    shares = [np.interp(months, *_entry(pace, plan.start_date)) for _, pace in regions]
    return floats(plan.participants * np.average(shares, axis=0, weights=[weight for weight, _ in regions]))


def questioned(name: str, rates: Iterable[float | None]) -> tuple[str, ...]:
    """A question about the first of `rates` that is 1 or more a year with no percent sign; empty if none is.

    Such a rate may be right for malaria, but is likelier a percentage without its sign.
    """
    high = next((rate for rate in rates if rate and rate >= 1 and not isinstance(rate, PercentRate)), None)
    if high is None:
        return ()
    return (
        f'Is {name} really {high:g} per person-year, or {100 * high:,g}% a year? For {high:g}%, write "{high:g}%"; to '
        f'confirm it, write "{100 * high:g}%".',
    )


def _doubts(plan: EndpointPlan) -> tuple[str, ...]:
    tables = [table for *_, table in _regions(plan)]
    rates = [table.control_rate for table in tables]
    rates += [row.control_rate for table in tables for row in table.periods or ()]
    dropout = (plan.incidence or PlannedIncidence()).dropout_rate
    return questioned("control_rate", rates) + questioned("dropout_rate", [dropout])


def _refuse_years(pace: Pace, rates: Rates) -> None:
    """Refuse a start or a peak such as 2028, which would be read as months."""
    starts = [pace.start, rates.seasonal.peak if rates.seasonal else None]
    for start in [*starts, *(period.start for period in (*(pace.periods or ()), *(rates.periods or ())))]:
        if start in YEARS:
            raise InputError(
                f"a start or peak is {start:g}, which looks like a year",
                f"give a date such as {start:g}-01-01, or months from the start",
            )


def _regions(plan: Scenario) -> list[tuple[str, int, Pace, Rates]]:
    """Each region's name for messages, weight, enrolment and incidence. A plan with none is one region."""
    pace, rates = plan.enrolment or Pace(), plan.incidence or Rates()
    return [
        (f"the region {quoted(region.name)}", region.size or 0, region.enrolment or pace, region.incidence or rates)
        for region in plan.regions or ()
    ] or [("the plan", 1, pace, rates)]


def _has_pace(pace: Pace) -> bool:
    return pace.months is not None or bool(pace.periods)


def _has_rates(rates: Rates) -> bool:
    return rates.control_rate is not None or bool(rates.periods)


def _entry(pace: Pace, start_date: datetime.date | None) -> tuple[Floats, Floats]:
    """Months, and the share of the people who have enrolled by each."""
    if pace.periods:
        running = np.cumsum([0, *(period.participants for period in pace.periods)])
        return floats(spans(pace.periods, start_date)).ravel(), np.repeat(running, 2)[1:-1] / running[-1]
    whole, ramp = max(pace.months or 0, _INSTANT), pace.ramp_months or 0
    rising = np.linspace(0, ramp, 129) if ramp else np.zeros(1)
    # The pace climbs in a straight line from nothing, and then holds.
    entered = np.append(rising**2 / (2 * ramp or 1), whole - ramp / 2)
    return month_of(pace.start or 0, start_date) + np.append(rising, whole), entered / entered[-1]


def _hazard(rates: Rates, start_date: datetime.date | None) -> Hazard:
    """The control arm's hazard, as steps in calendar time with any seasonal wave."""
    # Without a control_rate the periods leave no gap, so any of their rates will do.
    outside = rates.periods[0].control_rate if rates.control_rate is None and rates.periods else rates.control_rate or 0
    steps = {-math.inf: outside}
    for period, (start, end) in zip(rates.periods or (), spans(rates.periods or (), start_date), strict=True):
        steps |= {start: period.control_rate, end: outside}
    steps.pop(math.inf, None)
    wave = (rates.seasonal.amplitude, month_of(rates.seasonal.peak, start_date)) if rates.seasonal else ()
    return Hazard(floats(list(steps)), floats(list(steps.values())), *wave)
