"""A blinded forecast in words and tables."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from casesplit.accrual.drift import PATHS, Drift
from casesplit.accrual.ranges import LEVELS, analysis_name, around, between, when
from casesplit.accrual.wording import per_100_years
from casesplit.calendar.forecast.projection import Projection
from casesplit.calendar.forecast.remedies import Remedy
from casesplit.core.rounding import ABSENT, chance, counted, duration, number, percent, rounded, stated, whole
from casesplit.core.table import Column, Table
from casesplit.plan.scenario import DAYS_A_MONTH, MAX_MONTHS

LONG_WAIT_MONTHS = 60
MOST_LOOKS = 8  # that a table or a chart shows in full
_WIDE = 3  # times as long a wait at the top of the 95% range as at its foot, if that is a month more
_TREND_WEEKS, _CLEAR_TREND = 8, 0.9
_WORTH_SAYING = 0.001


def dates(projection: Projection) -> str:
    """The cases so far, and when the next and the final analysis will come."""
    sentences = [
        f"The trial has {counted(projection.cases, 'case')} in {number(projection.person_years)} person-years."
    ]
    coming = [look for look in projection.looks if not look.passed]
    final, start = projection.looks[-1], projection.start
    if not coming:
        return f"{sentences[0]} The final analysis's target of {whole(final.cases)} was reached on {final.date.median}."
    if not projection.cases:  # the median can then lie centuries ahead
        return f"{sentences[0]} With no cases yet, the dates of the analyses cannot be predicted reliably."
    if not projection.risk_set.people:
        return f"{sentences[0]} Nobody is still at risk, so the final target of {whole(final.cases)} cannot be reached."
    cases, month = counted(coming[0].cases, "case"), coming[0].month
    sentences.append(
        f"The {'next interim' if len(coming) > 1 else 'final'} analysis, at {cases}, {around(month, start)}."
    )
    if math.isinf(month.upper) and math.isfinite(month.upper_80):
        sentences.append(f"Its 80% range is {between(month.lower_80, month.upper_80, start)}.")
    if len(coming) > 1:
        sentences.append(f"The final analysis, at {counted(final.cases, 'case')}, {around(final.month, start)}.")
    if 1 - final.reached > _WORTH_SAYING:
        sentences.append(f"The probability that this target is {_not_reached(projection)} is {_missed(final.reached)}.")
    return " ".join(sentences)


def _missed(reached: float) -> str:
    return chance(1 - reached) if reached else "100%"


def _not_reached(projection: Projection) -> str:
    return (
        f"not reached by {when(projection.end, projection.start)}" if projection.end < MAX_MONTHS else "never reached"
    )


def at_analysis(projection: Projection) -> str:
    """The cases that an analysis at a fixed date will have."""
    cases, date = projection.cases_at_end(), when(projection.end, projection.start)
    return (
        f"The analysis on {date} will have about {counted(cases.median, 'case')} (95% range "
        f"{whole(cases.lower)} to {whole(cases.upper)})."
    )


def trend(projection: Projection) -> str:
    """Whether incidence has been rising or falling; empty unless that is clear."""
    if not isinstance(projection.rate, Drift):
        return ""
    rising = projection.rate.rising(_TREND_WEEKS)
    against = " relative to its expected course" if np.ptp(projection.shape.rates) or projection.shape.amplitude else ""
    if max(rising, 1 - rising) < _CLEAR_TREND:
        return ""
    return f"Incidence has been {'rising' if rising > 0.5 else 'falling'}{against}."


def why_wide(projection: Projection) -> str:
    """Why the range of the final analysis's date is wide; empty unless it is."""
    wait = {name: month - projection.elapsed for name, month in vars(projection.looks[-1].month).items()}
    if not (projection.to_go and projection.risk_set.people) or wait["upper"] < max(
        _WIDE * wait["lower"], wait["lower"] + 1
    ):
        return ""
    shares = projection.spread_shares()
    causes = {
        "chance": f"so few further cases ({whole(projection.to_go)}) are needed that their timing is largely chance",
        "present_rate": "the cases so far leave the current incidence uncertain",
        "drift": "incidence may rise or fall before then",
    }
    lead_in = "The range for the final analysis is wide mainly because"
    sentences = (
        [] if math.isinf(wait["median"]) else [f"{lead_in} {causes[max(shares, key=lambda name: shares[name])]}."]
    )
    late = min(wait["upper"], projection.end - projection.elapsed, LONG_WAIT_MONTHS)
    ending = projection.rate.chance_of_ending if isinstance(projection.rate, Drift) else 0
    if sentences and math.isinf(wait["upper"]) and ending > LEVELS[0]:
        sentences.append(f"The outbreak may also end for good (estimated probability {percent(ending, 0)}).")
    if projection.coming.people < 2 * projection.to_go:
        sentences.append(f"Only {counted(projection.risk_set.people, 'participant')} can still become cases.")
    elif projection.risk_set.at(late) <= projection.history.remaining / 2:
        cause = "follow-up ends" if projection.risk_set.limit < math.inf else "participants drop out"
        sentences.append(f"Cases will accrue more slowly as {cause}.")
    elif projection.shape.at(np.array([late]))[0] < projection.shape.at(np.array([-1e-9]))[0] / 2:
        sentences.append("Cases will accrue more slowly as the expected incidence falls.")
    return " ".join(sentences)


def by_then(projection: Projection, by: float, probability: float | None, remedies: Mapping[str, Remedy]) -> str:
    """The chance of the final analysis by the month `by`, and what would raise it to `probability`."""
    now = float(projection.chances_by(by)[-1])
    cases = counted(int(projection.planned[-1]), "case")
    text = f"The probability of {cases} by {when(by, projection.start)} is {chance(now)}"
    if probability is None:
        return f"{text}."
    if not remedies:
        return f"{text}, which meets the {stated(probability)} wanted." if now >= probability else f"{text}."
    ways = [_way(name, remedy, projection) for name, remedy in remedies.items() if remedy.more is not None]
    text += (
        f". For a probability of {stated(probability)}, "
        + (", or ".join(ways) if ways else "no single change is enough")
        + "."
    )
    if remedies["participants"].more is None:
        text += (
            f" Enrolling more participants, at {number(projection.risk_set.pace, 3)} a day, raises it to "
            f"{chance(remedies['participants'].chance)} at most."
        )
    return text


def _way(name: str, remedy: Remedy, projection: Projection) -> str:
    if name == "participants":
        return f"enrol {counted(remedy.more or 0, 'more participant')} at {number(projection.risk_set.pace, 3)} a day"
    if name == "follow-up":
        return f"extend follow-up by {duration(remedy.more or 0, 'months')} for everyone who has not completed it"
    return f"wait until {remedy.date}, {duration(rounded(remedy.more or 0, 1), 'months')} later"


def looks_table(projection: Projection, by: float | None) -> Table:
    """Each analysis's date with its ranges, and its chance of being reached: ever, and by the month `by`."""
    rows = [
        {"look": index, "cases": look.cases, "passed": look.passed, "reached": look.reached}
        | look.month.columns("month")
        | look.date.columns("date")
        for index, look in enumerate(projection.looks, 1)
    ]
    data = {key: [row[key] for row in rows] for key in rows[0]}

    def limits(passed: bool, lower: float, upper: float) -> str:
        return ABSENT if passed else between(lower, upper, projection.start)

    def reached(passed: bool, likely: float) -> str:
        return "reached" if passed and likely else chance(likely)

    columns = [
        Column("Analysis", "look", lambda number: analysis_name(number, len(rows))),
        Column("Cases", "cases", whole),
        Column("Median", "month_median", lambda month: when(month, projection.start)),
        Column("80% range", ("passed", "month_lower_80", "month_upper_80"), limits),
        Column("95% range", ("passed", "month_lower", "month_upper"), limits),
        Column("Probability of reaching", ("passed", "reached"), reached),
    ]
    if by is not None:
        data["reached_by"] = projection.chances_by(by).tolist()
        columns.append(Column(f"Probability by {when(by, projection.start)}", ("passed", "reached_by"), reached))
    return Table("Predicted dates of the analyses", data, columns)


def next_and_final(table: Table) -> list[Table]:
    """The `looks_table`. Of a long one, the next analysis and the final one come first, and the whole is a detail."""
    if len(table) <= MOST_LOOKS:
        return [table]
    passed, final = table.data["passed"], len(table) - 1
    rows = sorted({min(sum(passed), final), final})
    footnote = f"The plan has {len(table):,} analyses; the other interim ones are not shown."
    return [replace(table.take(rows), footnotes=[footnote]), table.as_detail()]


def remedies_table(remedies: Mapping[str, Remedy], probability: float) -> Table:
    names = {
        "participants": "More participants",
        "follow-up": "More months of follow-up each",
        "wait": "Months of delay",
    }
    data = {"change": [names[name] for name in remedies]}
    data |= {key: [getattr(remedy, key) for remedy in remedies.values()] for key in ("more", "date", "chance")}
    columns = [
        Column("Change", "change"),
        Column("Needed", "more", lambda more: "none is enough" if more is None else f"{round(more, 1):,}"),
        Column("By", "date", lambda date: str(date or "ever")),
        Column("Probability", "chance", chance),
    ]
    return Table(f"Alternative ways to reach the final analysis with {stated(probability)} probability", data, columns)


def facts_table(projection: Projection) -> Table:
    """The pooled counts and incidence so far, and the chance of no final analysis."""
    past, recent, rate = projection.history, projection.recent, projection.rate_now
    facts = [
        ("Participants", whole(int(past.enrolled.sum()))),
        ("At risk at the cut", whole(past.remaining)),
        ("Cases", whole(projection.cases)),
        ("Person-years", number(projection.person_years)),
    ]
    if recent.days < past.days:
        seen = f"{counted(recent.cases, 'case')} in {number(recent.person_years)} person-years"
        facts.append((f"Last {counted(recent.days, 'day')}", seen))
    interval = f"95% credible interval {number(100 * rate.lower, 3)} to {number(100 * rate.upper, 3)}"
    label = "Recent incidence" if projection.steady else "Incidence at the cut"
    facts.append((label, f"{per_100_years(rate.median, 3)} ({interval})"))
    if projection.to_go:
        if projection.end > projection.elapsed + LONG_WAIT_MONTHS:
            in_time = float(projection.chances_by(projection.elapsed + LONG_WAIT_MONTHS)[-1])
            facts.append((f"Final analysis not reached in {LONG_WAIT_MONTHS // 12} years", _missed(in_time)))
        facts.append((f"Final analysis {_not_reached(projection)}", _missed(projection.looks[-1].reached)))
    return Table.of_facts(f"All arms together, {past.first} to {past.cut}", facts)


def course(projection: Projection, shape: str) -> str:
    """How incidence is taken to go on. `shape` names what it is expected to follow, if anything."""
    if projection.steady:
        return f"follows {shape}" if shape else "stays at its recent level"
    return f"may rise above or fall below {shape}" if shape else "may rise or fall over time"


def incidence_note(projection: Projection, shape: str) -> str:
    if projection.steady:
        return f"The ranges hold if incidence {course(projection, shape)}; they do not allow for any other change."
    text = f"The forecast assumes that incidence {course(projection, shape)}, by an amount estimated from the trial."
    if projection.unexpected_cases:
        text += (
            f" That estimate leaves out {counted(projection.unexpected_cases, 'case')} in weeks when the curve is 0."
        )
    return text


def lag_note(projection: Projection) -> str:
    days = counted(projection.history.lag_days, "day")
    if not projection.history.same_lag:
        return f"The time from enrolment until cases count varies, and is typically {days}."
    if projection.history.lag_days:
        return f"Cases are assumed to count from {days} after enrolment."
    return "Cases are assumed to count from enrolment."


def follow_up_note(projection: Projection) -> str:
    months = (projection.history.dose_gap + projection.history.limit) / DAYS_A_MONTH
    return "" if math.isinf(months) else f"Each participant is followed for {duration(rounded(months, 1), 'months')}."


def methods(projection: Projection, shape: str) -> str:
    """The method, for a report. `shape` names what incidence is expected to follow, if anything."""
    opening = "The forecast used enrolment and case dates only, with the arms pooled."
    days = f"the {counted(projection.recent.days, 'day')} up to {projection.history.cut}"
    distribution = "Poisson" if projection.history.recurrent else "binomial"
    further = f"Given the hazard, further cases among those still or later at risk are {distribution}"
    if projection.steady:
        return (
            f"{opening} The hazard was estimated from the cases and person-time of {days}, with a Poisson likelihood "
            f"and Jeffreys' prior, and carried forward {f'in proportion to {shape}' if shape else 'at that level'}. "
            f"{further}; its gamma posterior was integrated over by quadrature to give equal-tailed predictive ranges "
            "for the date of each analysis."
        )
    return (
        f"{opening} A Bayesian Poisson model was fitted to the weekly cases in {days}, with a mean-reverting local "
        f"trend in the log hazard{f' relative to {shape}' if shape else ''}. Its prior, which was calibrated on "
        "COVID-19 and campylobacter surveillance data, allows steady incidence or outbreaks. Unless a season is "
        f"assumed, an outbreak may end for good. {further}; {PATHS:,} paths from the Laplace approximation to "
        "the posterior were averaged to give equal-tailed predictive ranges for the date of each analysis."
    )
