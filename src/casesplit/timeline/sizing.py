"""Expected dates of the looks, and the participants needed to reach the cases by a date. Nothing is simulated."""

import datetime
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from casesplit.core import percent
from casesplit.core.arrays import Floats, Ints, floats
from casesplit.core.combined import Combined
from casesplit.core.errors import InputError
from casesplit.core.percent import Percent
from casesplit.core.result import Result
from casesplit.core.rounding import chance, counted, stated, whole
from casesplit.core.table import Column, Table
from casesplit.planning.design import Design, as_design
from casesplit.planning.plan import Plan
from casesplit.planning.scenario import MAX_PARTICIPANTS, When, moment, month_of
from casesplit.sequential.search import first_true
from casesplit.timeline import wording
from casesplit.timeline.curves import WIDEST_SCORE, benefits, curves, normal_weights
from casesplit.timeline.population import StudyPopulation, has_scenario, population
from casesplit.timeline.ranges import date_of, in_words, when


def enrol(
    plan: Plan | Design, *, by: When | str | None = None, probability: Percent | None = None, ve: Percent | None = None
) -> "Calendar":
    """The fewest participants who give the last look's cases `by` a month or date: on average, or with `probability`.

    Either one that is left out comes from the plan's goal. Enrolment keeps its timing, and grows or shrinks evenly.
    """
    design = as_design(plan)
    stated_goal = design.plan.goal
    if by is None and stated_goal is None:
        raise InputError("no date is given; say --by 6 for month 6, or --by 2020-11-14, or put [goal] in the plan")
    wanted = stated_goal.probability if stated_goal else None
    wanted = wanted if probability is None else percent.probability("probability", probability)
    people = population(design.plan).varied(ve=ve)
    goal = _solve(people, design, stated_goal.by if stated_goal and by is None else moment("by", by), wanted)
    if goal.participants is None:
        raise InputError(f"{goal.out_of_reach(people)} Choose a later date, or check the incidence and the lag")
    return _calendar(people.varied(participants=goal.participants), design, goal)


def calendar(design: Design) -> "Calendar | None":
    """When each look is expected, and what the plan's goal needs; None for a plan with no scenario."""
    if not has_scenario(design.plan):
        return None
    people, wanted = population(design.plan), design.plan.goal
    goal = _solve(people, design, wanted.by, wanted.probability) if wanted else None
    if people.participants is None and goal is not None:
        if goal.participants is None:
            raise InputError(f"goal.by: {goal.out_of_reach(people)} Choose a later date")
        people = people.varied(participants=goal.participants)
    return _calendar(people, design, goal) if people.participants else None


def with_calendar(design: Design) -> Result:
    """The design as every interface shows it: with its calendar, if the plan has a scenario."""
    dates = calendar(design)
    return Combined(design, {"calendar": dates}) if dates else design


def expected_months(people: StudyPopulation, cases: Ints) -> Floats:
    """When the expected cases reach each count; infinite if they never do."""
    table = curves(people)
    expected = table.central_cases(people.sizes(people.enrolled(int(cases[-1]))))
    after = np.minimum(np.searchsorted(expected, cases), len(expected) - 1)
    part = (cases - expected[after - 1]) / np.maximum(expected[after] - expected[after - 1], 1e-200)
    months = table.months[after - 1] + part * (table.months[after] - table.months[after - 1])
    return np.where(cases <= expected[-1], months, np.inf)


class CasesBy:
    """The number of cases by one month: a sum of binomials, one for each arm and region, mixed over what is unsure."""

    def __init__(self, people: StudyPopulation, month: float, cases: int) -> None:
        self._people, self._cases = people, cases
        table = curves(replace(people, horizon=month))
        risk, scores = table.risk[..., -1], table.incidence_scores
        if len(scores) > 1:
            from scipy.interpolate import CubicSpline

            # The chance of reaching the cases turns from 0 to 1 within about 1 / sqrt(cases) of log incidence.
            fine = np.linspace(-WIDEST_SCORE, WIDEST_SCORE, 65 + 2 * int(6 * people.spread * math.sqrt(cases)))
            risk, scores = np.exp(CubicSpline(scores, np.log(np.maximum(risk, 1e-200)), axis=2)(fine)), fine
        ve_scores = table.ve_scores
        if len(ve_scores) > 1:
            # A prior can have gaps, which a few nodes would misplace; the log risk is nearly linear in the log ratio.
            ve_scores, values = benefits(people, 1025 if len(scores) == 1 else 129)
            nodes, logs = np.interp(table.ve_scores, ve_scores, values), np.log(np.maximum(risk, 1e-200))
            risk = np.exp(np.apply_along_axis(lambda own: np.interp(values, nodes, own), 3, logs))
        self._risk = np.minimum(risk, 1).reshape(2 * len(people.sites), -1)
        self._weights = np.outer(normal_weights(scores), normal_weights(ve_scores)).ravel()

    def mean(self, participants: int) -> float:
        """At the median incidence and VE."""
        return float(self._people.sizes(participants).ravel() @ self._risk[:, len(self._weights) // 2])

    def chance(self, participants: int) -> float:
        """Of at least the cases."""
        sizes = self._people.sizes(participants).ravel()
        excess = sizes @ self._risk - self._cases
        reach = (excess > 0).astype(float)
        close = np.abs(excess) < 9 * math.sqrt(self._cases) + 40
        # The count's distribution is the inverse Fourier transform of its generating function.
        length = 2 ** math.ceil(math.log2(self._cases + 20 * math.sqrt(self._cases) + 120))
        turns = np.expm1(-2j * np.pi * np.arange(length // 2 + 1) / length)
        logs = np.zeros((close.sum(), len(turns)), complex)
        for size, risk in zip(sizes, self._risk[:, close], strict=True):
            logs += size * special.log1p(np.outer(risk, turns)) if size else 0
        reach[close] = 1 - np.fft.irfft(np.exp(logs), length)[:, : self._cases].sum(axis=1)
        return float(np.clip(reach @ self._weights, 0, 1))


@dataclass(frozen=True)
class Goal:
    """`participants` is None where no number is enough. `achieved` is their chance of the cases by `month`."""

    cases: int
    month: float
    probability: float | None
    participants: int | None
    achieved: float

    def out_of_reach(self, people: StudyPopulation) -> str:
        return (
            f"Not even {MAX_PARTICIPANTS:,} participants give {counted(self.cases, 'case')} by "
            f"{in_words(self.month, people.start_date)}."
        )


def _solve(people: StudyPopulation, design: Design, by: When, probability: float | None) -> Goal:
    cases, month = int(design.bounds.cases[-1]), month_of(by, people.start_date, day_end=True)
    if month <= 0:
        raise InputError(f"by is {by}; it must come after the start of enrolment")
    if month > people.horizon:
        raise InputError(f"by is {by}, beyond max_months, {people.horizon:g}; bring it forward, or raise max_months")
    count = CasesBy(people, month, cases)
    if probability is None:
        needed = _fewest(lambda participants: count.mean(participants) >= cases, cases)
    else:
        needed = _fewest(lambda participants: count.chance(participants) >= probability, cases)
    return Goal(cases, month, probability, needed, count.chance(needed) if needed else 0)


def _fewest(enough: Callable[[int], bool], least: int) -> int | None:
    if not enough(MAX_PARTICIPANTS):
        return None
    return first_true(enough, least, MAX_PARTICIPANTS, least)


def _calendar(people: StudyPopulation, design: Design, goal: Goal | None) -> "Calendar":
    return Calendar(design, people, expected_months(people, design.bounds.cases), goal)


@dataclass(frozen=True, eq=False, repr=False)
class Calendar(Result):
    """`months` is when the expected cases of `participants` reach each look's `cases`."""

    design: Design
    people: StudyPopulation
    months: Floats
    goal: Goal | None

    @property
    def cases(self) -> Ints:
        return self.design.bounds.cases

    @property
    def participants(self) -> int:
        return self.people.enrolled(int(self.cases[-1]))

    @property
    def dates(self) -> list[datetime.date | None]:
        return [date_of(month, self.people.start_date) for month in self.months]

    @property
    def title(self) -> str:
        return "Participants and dates"

    def summary(self) -> str:
        start, goal, last = self.people.start_date, self.goal, float(self.months[-1])
        limit = wording.within(self.people)
        timing = f"reach {whole(self.cases[-1])} {'on' if start else 'at'} {in_words(last, start)}"
        if math.isinf(last):
            timing = f"{'never' if limit == 'ever' else 'do not'} reach {whole(self.cases[-1])}"
            timing += "" if limit == "ever" else f" {limit}"
        expected = (
            f"With {counted(self.participants, 'participant')} and {wording.true_ve(self.people)}, the expected "
            f"cases {timing}."
        )
        if goal is None:
            return expected
        if goal.participants is None:
            return f"{goal.out_of_reach(self.people)} {expected}"
        how = f"on average (a {chance(goal.achieved)} chance)"
        return (
            f"It takes {counted(goal.participants, 'participant')} to reach {counted(goal.cases, 'case')} by "
            f"{in_words(goal.month, start)} "
            f"{f'with {stated(goal.probability)} probability' if goal.probability else how}. {expected}"
        )

    def rows(self) -> Table:
        data: dict[str, Any] = {"look": np.arange(1, len(self.cases) + 1), "cases": self.cases, "month": self.months}
        data["participants"] = np.full(len(self.cases), self.participants)
        columns = [Column("Look", "look", whole), Column("Cases", "cases", whole)]
        columns.append(Column("Month", "month", when))
        if start := self.people.start_date:
            data["date"] = self.dates
            columns.append(Column("Date", "month", lambda month: when(month, start)))
        return Table(f"Expected time of each look, with {counted(self.participants, 'participant')}", data, columns)

    def notes(self) -> Sequence[str]:
        unsure = self.people.spread or self.people.ve is None
        medians = ["Expected cases are at the median incidence and VE; a chance allows for their uncertainty."]
        months = f"{wording.MONTHS_NOTE} Simulating the plan gives their ranges."
        return [wording.scenario(self.people), *(medians if unsure else []), months]

    def methods(self) -> Sequence[str]:
        text = "A look's time is when the expected cases, found by quadrature, reach its count."
        if self.goal:
            text += (
                " The cases by a date are a sum of binomial counts, one for each arm and region; we took the fewest "
                "participants that meet the goal under that distribution."
            )
        return [f"{wording.MODEL} {wording.scenario(self.people)}", text]

    def recipe(self) -> Mapping[str, str]:
        return self.design.recipe()

    def fields(self) -> Mapping[str, Any]:
        looks = zip(self.cases, floats(self.months), self.dates, strict=True)
        date = self.goal and date_of(self.goal.month, self.people.start_date)
        return {
            "participants": self.participants,
            "ve": self.people.ve,
            "looks": [{"cases": cases, "month": month, "date": date} for cases, month, date in looks],
            "goal": self.goal and vars(self.goal) | {"date": date},
        }
