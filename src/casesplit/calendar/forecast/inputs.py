"""What a forecast takes from a table, its options and its plan: the records, the goal, the shape and the enrolment."""

import datetime
import math
from dataclasses import replace

import numpy as np

from casesplit.accrual.conditions import opening
from casesplit.accrual.population import Hazard
from casesplit.accrual.ranges import date_of
from casesplit.accrual.wording import per_100_years
from casesplit.calendar.forecast.history import History, RiskSet, cases_after_cut, history
from casesplit.calendar.forecast.projection import DAYS_A_YEAR, Projection
from casesplit.cohorts.build import read_follow_up
from casesplit.cohorts.planned import follow_up_for
from casesplit.core import checks
from casesplit.core.arrays import floats
from casesplit.core.content import Advice, DetailedAdvice
from casesplit.core.errors import InputError, option, quoted
from casesplit.core.options import Day
from casesplit.core.percent import Percent
from casesplit.core.percent import probability as as_probability
from casesplit.core.rounding import counted, number, percent, whole
from casesplit.data.columns import spelling
from casesplit.data.dates import readings
from casesplit.data.roles import CURVE_FIELDS
from casesplit.data.settings import DataSettings, Selection
from casesplit.data.sheet import read_sheet
from casesplit.data.source import TableLike
from casesplit.plan.endpoint import EndpointPlan
from casesplit.plan.scenario import (
    DAYS_A_MONTH,
    MAX_MONTHS,
    MAX_PARTICIPANTS,
    Enrolment,
    deadline,
    moment,
    month_of,
)

PACE_DAYS = 14  # enrolment is going on if anyone enrolled in so many days up to the cut


def read_history(table: TableLike, adsl: TableLike, data: DataSettings, plan: EndpointPlan, cut: Day | None) -> History:
    """Read a table of any shape that `cohort` takes, without its arms."""
    # The dates of a crossover would tell the arms apart.
    data = replace(data, vaccinated=None, unblinded=None, ongoing=False)
    follow_up = read_follow_up(table, adsl, data, Selection(cut=cut), blind=True)
    records, dose = follow_up.records, follow_up.dose("a forecast")

    headings = {"case_date" if role == "onset_date" else role: heading for role, heading in records.columns.items()}
    lag = data.lag
    if "enrolment_date" in headings and headings["enrolment_date"] == headings.get("dose_date"):
        del headings["dose_date"]
        if lag is None and plan.incidence:
            lag = round(plan.incidence.lag_days)
    lag, limit = follow_up_for(plan, lag, data.follow_up_limit)
    if records.first_at_risk is not None:
        starts = np.where(np.isnan(records.first_at_risk), lag, records.first_at_risk - dose)
        records, lag = replace(records, outcomes=replace(records.outcomes, start=starts)), 0
    records = replace(records, columns=headings)
    follow_up = replace(follow_up, records=records, lag=lag, limit=limit or math.inf, randomised=records.enrolment)
    # Unused columns are not listed, since a column of arms must change nothing.
    read = ", ".join(role if role == text else f"{role} from {quoted(text)}" for role, text in headings.items())
    notes = [*records.assumptions, *records.notes[1:], DetailedAdvice(f"Columns read: {read}.")]
    if later := int(cases_after_cut(follow_up).sum()):
        notes.append(f"Not counted: {counted(later, 'case')} after the cut.")
    return history(follow_up, episodes=data.episodes, notes=notes)


def _read_curve(table: TableLike, cut: datetime.date) -> Hazard:
    """A table of dates and rates as relative incidence, by months from the end of the cut."""
    sheet = read_sheet(table, CURVE_FIELDS)
    dates, rates = sheet.dates("date"), sheet.numbers("rate")
    if spelling(sheet.headings["date"]) == "weekending":
        dates = dates - np.timedelta64(6, "D")
    sheet.refuse(rates < 0, "rate", "it must be 0 or more")
    order = np.argsort(dates, kind="stable")
    repeated = np.zeros(len(sheet), bool)
    repeated[order[1:]] = dates[order[1:]] == dates[order[:-1]]
    sheet.refuse(repeated, "date", "an earlier row has that date")
    days = (dates[order] - np.datetime64(cut)).astype(np.int64) - 1
    if days[0] >= 0:
        raise InputError(
            f"the curve starts on {dates.min()}, after the cut, {cut}",
            "start it on or before the cut, so that its level can be set against the cases seen",
            "curve",
        )
    return Hazard(days / DAYS_A_MONTH, rates[order] / (rates.max() or 1))


def _from_start(month: float, plan: EndpointPlan, start: datetime.date) -> float:
    """A month of the plan as one of the forecast, which starts earlier if someone enrolled before start_date."""
    return month + ((plan.start_date or start) - start).days / DAYS_A_MONTH


def last_month(plan: EndpointPlan, start: datetime.date, cut: datetime.date) -> float:
    """The month, from `start`, at which the trial ends at the latest."""
    key, month = ("analysis_at", plan.analysis_month) if plan.analysis_month else ("max_months", plan.max_months)
    end = _from_start(month, plan, start) if month else MAX_MONTHS
    if month_of(cut, start, day_end=True) >= end:
        raise InputError(
            f"the cut, {cut}, is not before the plan's {key}, {date_of(end, start)}, so nothing is left to forecast",
            f"set {key} later",
            key,
        )
    return end


def forecast_opening(plan: EndpointPlan, risk_set: RiskSet, start: datetime.date) -> float | None:
    """The month, from `start`, from which the plan's conditions of time allow an analysis."""
    past = risk_set.past
    days = (past.first - start).days + np.repeat(np.arange(1, past.days + 1), 2)
    entered = np.repeat(np.append(0, np.cumsum(past.enrolled)), 2)[1:-1]
    if risk_set.to_enrol:
        days = np.append(days, days[-1] + risk_set.to_enrol / risk_set.pace)
        entered = np.append(entered, entered[-1] + risk_set.to_enrol)
    return opening(plan, start, days / DAYS_A_MONTH, floats(entered), risk_set.dropout_rate)


def goal_of(
    plan: EndpointPlan, projection: Projection, by: str | float | datetime.date | None, probability: Percent | None
) -> tuple[float | None, float | None]:
    """The month by which the final analysis is wanted, and with what probability."""
    wanted = plan.goal.probability if plan.goal else None
    if probability is not None:
        wanted = as_probability("probability", probability)
    if by is not None:
        month = deadline("by", moment("by", by), projection.start)
        if month > projection.end + 1 / DAYS_A_MONTH:
            raise InputError(
                f"by is {by}, after the plan's end, {date_of(projection.end, projection.start)}",
                f"bring it forward, or set {'analysis_at' if plan.analysis_month else 'max_months'} later",
                "by",
            )
    elif plan.goal:
        plan_month = deadline("goal.by", plan.goal.by, plan.start_date or projection.start)
        month = _from_start(plan_month, plan, projection.start)
    elif wanted and projection.end < MAX_MONTHS:
        month = projection.end
    elif wanted:
        raise InputError("probability needs a date", f"give {option('by', 'DATE')}, or put [goal] in the plan", "by")
    else:
        return None, None
    if probability is not None and month <= projection.elapsed and projection.to_go:
        raise InputError(
            f"{date_of(month, projection.start)} is not after the cut", f"give a later {option('by')}", "by"
        )
    return min(month, projection.end), wanted


def expected_shape(
    plan: EndpointPlan,
    cut: datetime.date,
    start: datetime.date,
    curve: TableLike | None,
    season: str | None,
    steady: bool,
) -> tuple[Hazard, float | None, str]:
    """Relative incidence and a named season's peak, by months from the end of the cut; and both in words."""
    shape, peak, names = Hazard(np.zeros(1), np.ones(1)), None, []
    if curve is not None:
        shape, names = _read_curve(curve, cut), ["the projected curve"]
    if season is not None:
        if steady:
            raise InputError(
                f"{option('season')} cannot go with {option('steady', True)}, since its size is learned with the drift",
                f"leave one out, or give the whole shape as {option('curve')}",
                "season",
            )
        day = _peak_day(season)
        peak = (day - cut).days / DAYS_A_MONTH
        names.append(f"a yearly season that peaks about {day.day} {day:%B}")
    elif curve is None and not steady and plan.incidence and (wave := plan.incidence.seasonal):
        top = month_of(wave.peak, start) - month_of(cut, start, day_end=True)
        shape, names = replace(shape, amplitude=wave.amplitude, peak=top), ["the plan's seasonal wave"]
    return shape, peak, " and ".join(names)


def _peak_day(season: str) -> datetime.date:
    """A month's name, a day of the year such as 15 February, or a whole date."""
    typed = str(season).strip()
    for text in (typed, f"{typed} 2024", f"15 {typed} 2024"):
        days = {day for day in readings(text) if day}
        if len(days) == 1 and (text == typed or any(map(str.isalpha, typed))):
            return days.pop()
    raise InputError(f"season is {quoted(season)}", "say when it peaks, such as January or 15 February", "season")


def risk_set_of(
    plan: EndpointPlan, past: History, participants: int | None, pace: float | None, *, cases_to_come: bool
) -> tuple[RiskSet, list[str]]:
    """Who will be at risk, and the assumptions behind that. `participants` and `pace` are the user's, if given."""
    enrolled, lately = int(past.enrolled.sum()), int(past.enrolled[-PACE_DAYS:].sum())
    if participants is not None:
        participants = checks.count("participants", participants, least=enrolled, most=MAX_PARTICIPANTS)
    total = participants or plan.participants
    if total is None and lately and cases_to_come:
        raise InputError(
            f"{whole(lately)} enrolled in the {PACE_DAYS} days up to the cut, and the plan does not say how many will "
            "in all",
            f"give the total as {option('participants')} or as the plan's enrolment.participants; it is "
            f"{enrolled} if enrolment has closed",
            "participants",
        )
    more = max((total or 0) - enrolled, 0)
    going_on = lately > 0 or pace is not None
    if more and participants and not going_on:
        raise InputError(
            f"participants is {participants:,}, but nobody enrolled in the last {PACE_DAYS} days",
            f"say how many will enrol each day with {option('pace')}",
            "pace",
        )
    if pace is None:
        # Enrolment that has stopped would reopen at the pace of its last days.
        by_day = past.enrolled if lately and more else np.trim_zeros(past.enrolled)
        pace_source, pace = f", as in the last {PACE_DAYS} days", float(by_day[-PACE_DAYS:].mean())
    else:
        pace_source, pace = "", checks.amount("pace", pace)
    enrolment = [f"Enrolment is assumed to be complete, with {counted(enrolled, 'participant')}."]
    if more and going_on:
        enrolment = [f"Another {whole(more)} will enrol, at {number(pace, 3)} a day{pace_source}."]
    elif more:
        enrolment.append(f"The plan has {whole(more)} more, but nobody enrolled in the last {PACE_DAYS} days.")
        enrolment.append(Advice(f"If enrolment will resume, give {option('pace')}."))

    # A table in which everyone counts may hold the analysis set alone, and then says nothing of the others.
    evaluable = past.evaluable if past.evaluable < 1 else 1 - (plan.enrolment or Enrolment()).non_evaluable
    dropout_rate, source = _dropout_rate(plan, past)
    risk_set = RiskSet(past, more if going_on else 0, pace, evaluable, past.limit, dropout_rate)
    dropout = f"Dropout is {per_100_years(dropout_rate, 3)}" if dropout_rate else "There is no dropout"
    assumptions = [*enrolment, f"{dropout}, {source}."]
    if past.evaluable < 1 and (risk_set.to_enrol or past.enrolled[past.days - past.dose_gap :].any()):
        assumptions.append(f"Of those not yet dosed, {percent(evaluable)} will be in the analysis set, as observed.")
    return risk_set, assumptions


def _dropout_rate(plan: EndpointPlan, past: History) -> tuple[float, str]:
    """The yearly hazard of leaving, and where it comes from."""
    if past.dropouts is not None:
        return past.dropouts * DAYS_A_YEAR / max(float(past.at_risk.sum()), 1), "as observed so far"
    if plan.incidence and plan.incidence.dropout_rate:
        return plan.incidence.dropout_rate, "as planned"
    return 0, "since neither the table nor the plan gives any"
