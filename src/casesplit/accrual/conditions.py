"""When a plan's [conditions] first allow an analysis."""

import datetime
import math

import numpy as np

from casesplit.accrual.population import StudyPopulation
from casesplit.accrual.ranges import in_words
from casesplit.core.arrays import Floats, floats
from casesplit.core.errors import InputError
from casesplit.core.rounding import counted, listing
from casesplit.plan.endpoint import EndpointPlan
from casesplit.plan.scenario import month_of


def planned_opening(plan: EndpointPlan, people: StudyPopulation) -> float | None:
    """The month from which the conditions of time are expected to be met; None for a date with no start_date."""
    months = np.unique(np.concatenate([site.months for site in people.sites]))
    entered = people.weights @ floats([np.interp(months, site.months, site.entered) for site in people.sites])
    return opening(plan, people.start_date, months, entered, people.dropout_rate)


def opening(
    plan: EndpointPlan, start: datetime.date | None, months: Floats, entered: Floats, dropout: float
) -> float | None:
    """The month from which the plan's conditions on the date and the median follow-up are met.

    `entered` people have enrolled by each of `months`, and evenly in between; they leave at the yearly `dropout`.
    """
    if plan.conditions is None:
        return 0
    date, wanted = plan.conditions.date, plan.conditions.follow_up_months
    if date and start is None:
        return None
    earliest = max(month_of(date, start, day_end=True), 0) if date else 0
    if not wanted:
        return earliest
    staying = math.exp(-dropout * wanted / 12)
    if staying <= 0.5 or wanted > (plan.follow_up_months or math.inf):
        return math.inf
    # The median is long enough once half of those enrolled have been followed so long. A late surge of enrolment can
    # pull it down again, so this is the last crossing. Between these times, the excess over half is a straight line.
    times = np.unique(np.add.outer(np.append(months, months + wanted), [-1e-7, 1e-7]))
    excess = staying * np.interp(times - wanted, months, entered) - np.interp(times, months, entered) / 2
    last = np.flatnonzero(excess < 0)[-1]
    return max(earliest, round(float(np.interp(0, excess[last : last + 2], times[last : last + 2])), 6))


def simulated_opening(plan: EndpointPlan, people: StudyPopulation) -> float:
    """As `planned_opening`, for a plan that must be able to hold an analysis."""
    month = planned_opening(plan, people)
    if month is None:
        raise InputError("conditions.date needs start_date", "put it at the top of the plan", "start_date")
    if month > people.horizon:
        raise InputError(
            f"the plan's conditions are {_met(month, people.start_date)}, so the trial would end with no analysis",
            "relax them, or let the follow-up and the trial last longer",
            "conditions",
        )
    return month


def _met(month: float, start: datetime.date | None) -> str:
    return f"first met {'on' if start else 'at'} {in_words(month, start)}" if month < math.inf else "never met"


def conditions_note(
    plan: EndpointPlan, month: float | None, start: datetime.date | None, *, simulated: bool = False
) -> str:
    """What the conditions do to the dates, given the `month` from which they are met; empty if there are none."""
    if plan.conditions is None or not (plan.conditions.wanted() or plan.conditions.cases):
        return ""
    sentences, harm_cases = [plan.conditions.describe()], plan.conditions.harm_cases
    awaited = [counted(harm_cases, "harm case")] if harm_cases else []
    awaited += plan.conditions.wanted_cases().values()
    if month:
        sentences.append(f"{'Apart from those cases, the' if awaited else 'The'} conditions are {_met(month, start)}.")
    if not simulated:
        sentences.append("The dates predicted for the analyses do not allow for these conditions.")
    elif awaited:
        sentences.append(f"The wait for {listing(awaited)} is not simulated, so analyses may be later than shown.")
    return " ".join(sentences)
