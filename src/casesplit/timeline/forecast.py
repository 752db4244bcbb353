"""When a running trial's coming looks will fall, from its blinded cases."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from casesplit.core import checks
from casesplit.core.arrays import Floats, Ints, floats
from casesplit.core.errors import InputError
from casesplit.core.result import Result
from casesplit.core.rounding import ABSENT, chance, counted, number, whole
from casesplit.core.table import Column, Table
from casesplit.data.blinded import Blinded, read_blinded, read_curve
from casesplit.data.source import TableLike
from casesplit.planning.design import Design, as_design
from casesplit.planning.plan import Plan
from casesplit.planning.scenario import DAYS_A_MONTH, MAX_MONTHS, MAX_PARTICIPANTS, Enrolment, Incidence
from casesplit.timeline.history import History, history
from casesplit.timeline.outlook import Outlook, RiskSet, outlook
from casesplit.timeline.population import Hazard
from casesplit.timeline.ranges import LEVELS, Range, around, between, dates_of, when

WINDOW_DAYS, WINDOW_CASES = 56, 20
PACE_DAYS = 14
_DAYS_A_YEAR = 12 * DAYS_A_MONTH
_JEFFREYS = 0.5


def forecast(
    plan: Plan | Design,
    data: TableLike | Blinded,
    *,
    cut: datetime.date | str | None = None,
    window_days: int | None = None,
    curve: TableLike | None = None,
    participants: int | None = None,
) -> "Forecast":
    """Forecast the plan's looks from a table of blinded dates, complete up to `cut`.

    Incidence is learned from the last `window_days`: by default 56, or as many more as it takes to hold 20 cases.
    It then stays level, or follows `curve`, a table of `date` and relative `rate`. Enrolment goes on at its recent
    pace up to `participants`, by default the plan's.
    """
    design = as_design(plan)
    if isinstance(data, Blinded) and cut is not None:
        raise InputError(f"cut is {cut}, but these blinded data have their own, {data.cut}; leave it out")
    blinded = data if isinstance(data, Blinded) else read_blinded(data, cut=cut)
    past = history(blinded, round((design.plan.incidence or Incidence()).lag_days))
    shape = _shape(curve, past.cut)
    recent = _recent(past, window_days, shape)
    risk_set, assumed = _risk_set(design.plan, past, participants)

    start = min(design.plan.start_date or past.first, past.first)
    elapsed = ((past.cut - start).days + 1) / DAYS_A_MONTH
    horizon = (design.plan.max_months or MAX_MONTHS) - elapsed
    if horizon <= 0:
        raise InputError(f"the cut, {past.cut}, is beyond the plan's max_months, {design.plan.max_months:g}; raise it")
    most = max(int(design.bounds.cases[-1] - past.cases.sum()), 1)
    future = outlook(risk_set, shape, recent.cases + _JEFFREYS, recent.weighted_years, most, horizon)
    return Forecast(design, past, recent, future, start, elapsed, curve is not None, assumed)


@dataclass(frozen=True)
class Recent:
    """The window that incidence is learned from. `weighted_years` weighs each day by the epidemic curve."""

    days: int
    cases: int
    person_years: float
    weighted_years: float

    def rate(self, level: float) -> float:
        """A posterior quantile of the pooled cases per person-year in the window."""
        return float(special.gammaincinv(self.cases + _JEFFREYS, level) / self.person_years)


def _shape(curve: TableLike | None, cut: datetime.date) -> Hazard:
    """Relative incidence, by months from the end of the cut."""
    if curve is None:
        return Hazard(np.zeros(1), np.ones(1))
    projected = read_curve(curve)
    days = (projected.dates - np.datetime64(cut)).astype(np.int64) - 1
    if days[0] >= 0:
        raise InputError(
            f"the curve starts on {projected.dates[0]}, after the cut, {cut}; start it on or before the cut, so that "
            "its level can be set against the cases seen"
        )
    return Hazard(days / DAYS_A_MONTH, projected.rates)


def _recent(past: History, window_days: int | None, shape: Hazard) -> Recent:
    if window_days is None:
        days = max(WINDOW_DAYS, int(np.searchsorted(np.cumsum(past.cases[::-1]), WINDOW_CASES)) + 1)
    else:
        days = checks.count("window_days", window_days, least=1)
    days = min(days, past.days)
    years = past.at_risk[-days:] / _DAYS_A_YEAR
    if not years.any():
        raise InputError(
            f"nobody was at risk in the {counted(days, 'day')} up to the cut, {past.cut}, so there is no incidence to "
            "learn; check the cut and the lag, or use casesplit simulate"
        )
    weighted = float(years @ shape.at((np.arange(-days, 0) + 0.5) / DAYS_A_MONTH))
    if not weighted:
        raise InputError(f"the curve is 0 throughout the {counted(days, 'day')} up to the cut; give a longer window")
    return Recent(days, int(past.cases[-days:].sum()), float(years.sum()), weighted)


def _risk_set(plan: Plan, past: History, participants: int | None) -> tuple[RiskSet, list[str]]:
    """Who will be at risk, and the assumptions behind that."""
    incidence, enrolled = plan.incidence or Incidence(), int(past.enrolled.sum())
    if participants is not None:
        participants = checks.count("participants", participants, least=enrolled, most=MAX_PARTICIPANTS)
    more, pace = max((participants or plan.participants or 0) - enrolled, 0), past.enrolled[-PACE_DAYS:].mean()
    if more and participants and not pace:
        raise InputError(f"participants is {participants:,}, but nobody enrolled in the last {PACE_DAYS} days")

    days, arrived = floats([0, 1]), np.zeros(2)
    if past.waiting.size:
        first_days, counts = np.unique(past.waiting, return_counts=True)
        days = (first_days[:, None] + floats([0, 1e-6])).ravel()
        arrived = floats(np.repeat(np.append(0, np.cumsum(counts)), 2)[1:-1])
    enrolment = f"Enrolment is taken as closed at {whole(enrolled)}."
    if more and pace:
        span = incidence.lag_days + floats([0, more / pace])
        evaluable = more * (1 - (plan.enrolment or Enrolment()).non_evaluable)
        both = np.union1d(days, span)
        days, arrived = both, np.interp(both, days, arrived) + np.interp(both, span, [0, evaluable])
        enrolment = f"Another {whole(more)} enrol at the pace of the last {PACE_DAYS} days, {number(pace, 3)} a day."
    elif more:
        enrolment += f" The plan has {whole(more)} more, but nobody enrolled in the last {PACE_DAYS} days."

    learned = past.dropouts is not None
    rate = (past.dropouts or 0) * _DAYS_A_YEAR / past.at_risk.sum() if learned else incidence.dropout_rate
    source = "as seen so far" if learned else "as planned" if rate else "since neither the table nor the plan gives one"
    dropout = f"The dropout hazard is {number(rate, 3)} a year, {source}."
    return RiskSet(past.remaining, days, arrived, rate), [enrolment, dropout]


@dataclass(frozen=True)
class ComingLook:
    """`reached` is the chance that the count ever is. A look that is `passed` has the day on which it was."""

    cases: int
    passed: bool
    reached: float
    month: Range[float]
    date: Range[datetime.date | None]


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(Result):
    """Months count from `start`; the cut ends at the month `elapsed`."""

    design: Design
    history: History
    recent: Recent
    outlook: Outlook
    start: datetime.date
    elapsed: float
    follows_curve: bool
    assumptions: Sequence[str]

    @property
    def planned(self) -> Ints:
        return self.design.bounds.cases

    @property
    def cases(self) -> int:
        return int(self.history.cases.sum())

    @property
    def person_years(self) -> float:
        return float(self.history.at_risk.sum() / _DAYS_A_YEAR)

    def months(self, cases: Ints) -> Floats:
        """When each of these totals is or was reached, by total and `ranges.LEVELS`."""
        days_ago = self.history.days - 1 - np.searchsorted(np.cumsum(self.history.cases), cases)
        months = np.repeat(self.elapsed - days_ago[:, None] / DAYS_A_MONTH, len(LEVELS), axis=1)
        coming = cases > self.cases
        months[coming] = self.elapsed + self.outlook.quantiles(cases[coming] - self.cases, LEVELS)
        return floats(months)

    @cached_property
    def looks(self) -> list[ComingLook]:
        more = self.planned - self.cases
        reached = np.where(more > 0, self.outlook.ever(np.maximum(more, 1)), 1).tolist()
        months = [Range(*row) for row in self.months(self.planned).tolist()]
        return [
            ComingLook(cases, cases <= self.cases, ever, month, dates_of(month, self.start))
            for cases, ever, month in zip(self.planned.tolist(), reached, months, strict=True)
        ]

    @property
    def title(self) -> str:
        return f"Blinded forecast at {self.history.cut}"

    def summary(self) -> str:
        text = f"The trial has {counted(self.cases, 'case')} in {number(self.person_years)} person-years."
        coming = [look for look in self.looks if not look.passed]
        if not coming:
            return f"{text} The last look's {whole(self.planned[-1])} were reached on {self.looks[-1].date.median}."
        if len(coming) > 1:
            text += f" The next look, at {counted(coming[0].cases, 'case')}, {around(coming[0].month, self.start)}."
        text += f" The last look, at {counted(coming[-1].cases, 'case')}, {around(coming[-1].month, self.start)}."
        if coming[-1].reached < 0.999:
            text += f" The chance that it is not reached is {chance(1 - coming[-1].reached)}."
        return text

    def rows(self) -> Table:
        rows = [
            {"look": index, "cases": look.cases, "passed": look.passed, "reached": look.reached}
            | look.month.columns("month")
            | look.date.columns("date")
            for index, look in enumerate(self.looks, 1)
        ]

        def limits(passed: bool, lower: float, upper: float) -> str:
            return ABSENT if passed else between(lower, upper, self.start)

        columns = [
            Column("Look", "look", whole),
            Column("Cases", "cases", whole),
            Column("Median", "month_median", lambda month: when(month, self.start)),
            Column("80% range", ("passed", "month_lower_80", "month_upper_80"), limits),
            Column("95% range", ("passed", "month_lower", "month_upper"), limits),
            Column("Reached", ("passed", "reached"), lambda passed, ever: "already" if passed else chance(ever)),
        ]
        return Table("Dates of the looks", {key: [row[key] for row in rows] for key in rows[0]}, columns)

    def tables(self) -> Sequence[Table]:
        past, recent = self.history, self.recent
        lower, median, upper = (number(recent.rate(level), 3) for level in (0.025, 0.5, 0.975))
        facts = [
            ("Participants", whole(int(past.enrolled.sum()))),
            ("At risk at the cut", whole(past.remaining)),
            ("Cases", whole(self.cases)),
            ("Person-years", number(self.person_years)),
            (
                f"Last {counted(recent.days, 'day')}",
                f"{counted(recent.cases, 'case')} in {number(recent.person_years)} person-years",
            ),
            ("Recent cases per person-year", f"{median} (95% credible interval {lower} to {upper})"),
        ]
        return [self.rows(), Table.of_facts(f"Both arms together, {past.first} to {past.cut}", facts)]

    def notes(self) -> Sequence[str]:
        course = "follows the curve, and keeps its last value" if self.follows_curve else "stays at its recent level"
        incidence = f"The ranges hold if incidence {course}; they do not allow for a shift from that."
        return [" ".join([incidence, *self.assumptions]), *self.history.notes]

    def methods(self) -> Sequence[str]:
        course = "in proportion to a projected epidemic curve" if self.follows_curve else "at that level"
        return [
            "The forecast used enrolment and case dates only, with the arms pooled. The hazard was estimated from the "
            f"cases and person-time of the {counted(self.recent.days, 'day')} up to {self.history.cut}, with a Poisson "
            f"likelihood and Jeffreys' prior, and carried forward {course}. Given the hazard, further cases among "
            "those still or later at risk are binomial; we integrated over its gamma posterior by quadrature to give "
            f"equal-tailed predictive ranges for each look's date. {' '.join(self.assumptions)}"
        ]

    def recipe(self) -> Mapping[str, str]:
        return self.design.recipe()

    def fields(self) -> Mapping[str, Any]:
        recent = self.recent
        return {
            "looks": self.looks,
            "start": self.start,
            "cut": self.history.cut,
            "participants": self.history.enrolled.sum(),
            "at_risk": self.history.remaining,
            "cases": self.cases,
            "person_years": self.person_years,
            "recent": {"days": recent.days, "cases": recent.cases, "person_years": recent.person_years},
            "rate": Range(*map(recent.rate, LEVELS)),
        }

    def charts(self) -> Sequence[str]:
        return ["fan"]
