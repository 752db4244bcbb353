"""One endpoint's sample size, for its cases by a date or its power at a dated analysis, and its expected dates."""

import datetime
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from casesplit.accrual import wording
from casesplit.accrual.cases_by import CasesBy, expected_months
from casesplit.accrual.conditions import conditions_note, planned_opening
from casesplit.accrual.population import StudyPopulation, has_scenario, population
from casesplit.accrual.ranges import date_of, in_words, when
from casesplit.core.arrays import Floats, Ints, floats
from casesplit.core.content import Detail
from casesplit.core.errors import InputError
from casesplit.core.prose import joined
from casesplit.core.rounding import chance, counted, percent, stated, whole
from casesplit.core.table import Column, Table
from casesplit.designs.design_tables import abridged
from casesplit.designs.design_text import power_and_alpha, sample_size_in_words
from casesplit.designs.endpoint_design import Design
from casesplit.designs.result import SampleSize
from casesplit.designs.sample_size.dated_analysis import DatedAnalysis, DatedPower
from casesplit.plan.endpoint import EndpointPlan
from casesplit.plan.scenario import MAX_PARTICIPANTS, When, deadline
from casesplit.sequential.search import first_true


@dataclass(frozen=True)
class SolvedGoal:
    """The fewest `participants` who give the `cases` by `month`, on average or with `probability`.

    They are None where no number is enough. `achieved` is their chance of doing so.
    """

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


@dataclass(frozen=True, eq=False, repr=False)
class Calendar(SampleSize):
    """The sample size of a trial with one endpoint, and when its expected cases reach those of each analysis.

    `analysis` is there where the final one is at a date, and its `cases` are then those likeliest to have come.
    """

    design: Design
    people: StudyPopulation
    goal: SolvedGoal | None = None
    analysis: DatedPower | None = None
    beside_design: bool = False  # whose own conclusion gives the power

    @cached_property
    def months(self) -> Floats:
        months = expected_months(self.people, self.design.bounds.cases, control=self.design.bounds.count == "control")
        return np.append(months[:-1], self.analysis.month) if self.analysis else months

    @property
    def cases(self) -> Ints:
        planned = self.design.bounds.cases
        return np.append(planned[:-1], self.analysis.cases.median) if self.analysis else planned

    @property
    def opening(self) -> float | None:
        """The month from which the plan's conditions allow an analysis."""
        return planned_opening(self.design.plan, self.people)

    @property
    def _noun(self) -> str:
        return wording.counted_case(self.design.bounds.count)

    @property
    def participants(self) -> int:
        return self.people.enrolled(1)

    @property
    def dates(self) -> list[datetime.date | None]:
        return [date_of(month, self.people.start_date) for month in self.months]

    @property
    def arm_sizes(self) -> dict[str, int]:
        return dict(zip(("vaccine", "control"), self.people.sizes(self.participants).sum(axis=1).tolist(), strict=True))

    def _in_words(self, participants: int) -> str:
        return sample_size_in_words(*self.people.sizes(participants).sum(axis=1).tolist())

    def summary(self) -> str:
        sentences = list(self.people.doubts)
        if self.goal or not self.analysis:
            sentences.append(self._dates())
        if self.analysis and not self.beside_design:
            sentences.append(self.power_in_words())
        sentences.append(conditions_note(self.design.plan, self.opening, self.people.start_date))
        return joined(*sentences)

    def power_in_words(self) -> str:
        """The sentences that give the sample size, power, type I error and cases of a final analysis at a date."""
        assert self.analysis is not None
        dated, plan, start = self.analysis, self.design.plan, self.people.start_date
        size, cases, month = self._in_words(self.participants), dated.cases, in_words(dated.month, start)
        power = f"{'about ' if self.design.by_model else ''}{percent(dated.power)}"
        alpha = self.design.stated_alpha if self.design.by_model else dated.alpha
        text = f"The trial needs {size}. With them," if dated.solved else f"With {size},"
        text += (
            f" the final analysis {'on' if start else 'at'} {month} has "
            f"{power_and_alpha(plan, power, dated.ve, alpha)}. About {counted(cases.median, 'case')} "
            f"{'is' if cases.median == 1 else 'are'} expected by then (95% range {whole(cases.lower)} to "
            f"{whole(cases.upper)})."
        )
        return text + (f" The power is below the plan's {stated(plan.power)}." if dated.power < plan.power else "")

    def _dates(self) -> str:
        """The sentences on the sample size that the goal takes, and on when the cases are expected."""
        start, goal, last = self.people.start_date, self.goal, float(self.months[-1])
        if self.analysis:
            last = float(expected_months(self.people, self.design.bounds.cases)[-1])
        limit, total = wording.within(self.people), whole(self.design.total)
        timing = f"reach {total} {'on' if start else 'at'} {in_words(last, start)}"
        if math.isinf(last):
            timing = f"never reach {total}" if limit == "ever" else f"do not reach {total} {limit}"
        true_ve = wording.true_ve(self.people, self.design.plan.effect)
        expected = f"With {self._in_words(self.participants)} and {true_ve}, the expected {self._noun}s {timing}."
        if goal is None:
            return expected
        if goal.participants is None:
            return f"{goal.out_of_reach(self.people)} {expected}"
        cases, by = counted(goal.cases, self._noun), in_words(goal.month, start)
        needed = f"A sample size of {self._in_words(goal.participants)} is needed"
        if goal.probability:
            needed += f" to reach {cases} by {by} with {stated(goal.probability)} probability."
        else:
            needed += (
                f" to expect {cases} by {by}. The probability of having that many by then is {chance(goal.achieved)}."
            )
        if goal.participants != self.participants:
            return f"{expected} {needed}"
        then = f", at which the expected {self._noun}s {timing}" if goal.probability else ""
        return f"{needed} This assumes {true_ve}{then}."

    def protocol(self) -> str:
        assumptions = wording.scenario(self.people)
        return assumptions if self.analysis and not self.goal else f"{self._dates()} {assumptions}"

    def rows(self) -> Table:
        data: dict[str, Any] = {"look": np.arange(1, len(self.cases) + 1), "cases": self.cases, "month": self.months}
        data["participants"] = np.full(len(self.cases), self.participants)
        columns = [Column("Analysis", "look", whole), Column(f"{self._noun.capitalize()}s", "cases", whole)]
        columns.append(Column("Month", "month", when))
        if start := self.people.start_date:
            data["date"] = self.dates
            columns.append(Column("Date", "month", lambda month: when(month, start)))
        return Table(f"Expected time of each analysis, with {counted(self.participants, 'participant')}", data, columns)

    def tables(self) -> Sequence[Table]:
        if self.beside_design and len(self.cases) == 1:
            return [self.rows().as_detail()]  # the conclusion has said it all
        return abridged(self.rows())

    def notes(self) -> Sequence[str]:
        notes = [*map(Detail, self.people.doubts), wording.scenario(self.people)]  # the conclusion asks the doubts
        if self.people.uncertain_incidence or self.people.ve is None:
            notes.append(
                "Expected cases are at the median incidence and VE; a probability allows for their uncertainty."
            )
        return [*notes, Detail(wording.MONTHS_NOTE), wording.RANGES_ADVICE]

    def methods(self) -> Sequence[str]:
        text = "Each analysis is dated when the expected number of cases, found by quadrature, reaches its total."
        if self.goal:
            text += (
                " The number of cases by a date is a sum of binomial counts, one for each arm and region. The sample "
                "size is the smallest that meets the goal under that distribution."
            )
        if self.analysis:
            text += (
                " The final analysis includes every case up to its date. Their number is a sum of binomial counts, one "
                "for each arm and region. For each possible number, the interim analyses before it and a final "
                "analysis at it were evaluated exactly, at the planned allocation ratio. The power and the type I "
                "error are averages over that number."
            )
        # Beside a design, its SAP text has the assumptions.
        return [wording.MODEL if self.beside_design else f"{wording.MODEL} {wording.scenario(self.people)}", text]

    def recipe(self) -> Mapping[str, str]:
        return self.design.recipe()

    def fields(self) -> Mapping[str, Any]:
        looks = zip(self.cases, floats(self.months), self.dates, strict=True)
        date = self.goal and date_of(self.goal.month, self.people.start_date)
        return {
            "participants": self.participants,
            "arm_sizes": self.arm_sizes,
            "ve": self.people.ve,
            "looks": [{"cases": cases, "month": month, "date": date} for cases, month, date in looks],
            "goal": self.goal and vars(self.goal) | {"date": date},
            "analysis": self.analysis and vars(self.analysis) | {"date": self.dates[-1]},
            **({"power": self.analysis.power, "alpha": self.analysis.alpha} if self.analysis else {}),
        }


class Deadline(NamedTuple):
    """By when an endpoint's final analysis is wanted: on average, or with `probability`. With None, its analysis_at."""

    by: When | None
    probability: float | None = None


def deadline_of(plan: EndpointPlan, by: When | None = None, probability: float | None = None) -> Deadline | None:
    """The deadline that was asked for, or else the plan's [goal] or analysis_at; None if there is none.

    A plan with neither, and no sample size, is sized for its cases by the end of the trial, if it has an end.
    """
    if plan.goal:
        return Deadline(plan.goal.by if by is None else by, probability or plan.goal.probability)
    if by is not None:
        return Deadline(by, probability)
    if plan.analysis_at is not None:
        # With a probability, size for the cases by that date; without one, for the power at that date.
        return Deadline(plan.analysis_at if probability else None, probability)
    if plan.participants is None and (plan.follow_up_months or plan.max_months) and has_scenario(plan):
        people = population(plan)
        last_enrolment = max(float(site.months[-1]) for site in people.sites)
        return Deadline(min(last_enrolment + people.follow_up, people.horizon), probability)
    return None


@dataclass(frozen=True, eq=False)
class EndpointSize:
    """One endpoint's vaccine arm and concurrent controls, as a trial of two arms.

    Attributes:
        design: Its boundaries.
        people: Its two arms.
        share: Their part of all the trial's participants.
        deadline: What its sample size must achieve, if anything.
        power_ve: The true VE for the power of a dated analysis; by default that of `people`.
    """

    design: Design
    people: StudyPopulation
    share: float
    deadline: Deadline | None
    power_ve: float | None = None

    @cached_property
    def goal(self) -> SolvedGoal | None:
        """The participants who give the cases by the deadline, where that is a date for the cases."""
        if self.deadline is None or self.deadline.by is None:
            return None
        return goal_for(self.people, self.design, self.deadline.by, self.deadline.probability)

    @cached_property
    def dated_analysis(self) -> DatedAnalysis | None:
        """The error rates of a final analysis at a date, where the plan has one."""
        if self.design.plan.analysis_at is None:
            return None
        people = self.people if self.power_ve is None else replace(self.people, ve=self.power_ve)
        return DatedAnalysis(self.design, people)

    @cached_property
    def needed(self) -> int:
        """The fewest participants in its two arms who meet the deadline."""
        if self.goal is None:
            assert self.dated_analysis is not None
            return self.dated_analysis.fewest()
        if self.goal.participants is None:
            problem = f"{self.goal.out_of_reach(self.people)} Choose a later date, or check control_rate and lag_days"
            planned = self.design.plan.goal
            if planned and self.deadline and self.deadline.by == planned.by:
                raise InputError(f"goal.by: {problem}", field="goal.by")
            raise InputError(problem)
        return self.goal.participants

    @property
    def needed_in_trial(self) -> int:
        """The participants of a whole trial that holds so many."""
        return math.ceil(round(self.needed / self.share, 6))

    def calendar(self, people: StudyPopulation, *, solved: bool) -> Calendar:
        """The dates with these `people`, whose number was `solved` for or else stated."""
        if self.dated_analysis is None:
            people.enrolled(self.design.total)  # refuses fewer participants than cases
            return Calendar(self.design, people, self.goal)
        power = self.dated_analysis.of(people.enrolled(1), solved=solved and self.goal is None)
        return Calendar(self.design, people, self.goal, power)


def goal_for(people: StudyPopulation, design: Design, by: When, probability: float | None) -> SolvedGoal:
    """The fewest participants who give the final analysis its cases by a date: on average, or with `probability`."""
    cases, month = design.total, deadline("by", by, people.start_date)
    if month <= 0:
        raise InputError(f"by is {by}", "it must come after the start of enrolment", "by")
    if month > people.horizon:
        key = "max_months" if design.plan.analysis_at is None else "analysis_at"
        raise InputError(f"by is {by}, beyond {key}, {people.horizon:g}", f"bring it forward, or raise {key}", "by")
    count = CasesBy(people, month, cases, control=design.bounds.count == "control")

    def enough(participants: int) -> bool:
        if probability is None:
            return count.mean(participants) >= cases
        return count.chance(participants) >= probability

    needed = first_true(enough, cases, MAX_PARTICIPANTS, cases) if enough(MAX_PARTICIPANTS) else None
    return SolvedGoal(cases, month, probability, needed, count.chance(needed) if needed else 0)
