"""A simulation as the view of a plan's only endpoint: the chance of each outcome, and the date of each analysis."""

import datetime
import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from casesplit.accrual import wording
from casesplit.accrual.conditions import conditions_note, planned_opening
from casesplit.accrual.population import StudyPopulation
from casesplit.accrual.ranges import MAX_LOOKS_DATED, Range, analysis_name, around, between, dates_of, when
from casesplit.calendar.simulate.decisions import Ending
from casesplit.calendar.simulate.tally import EndpointTally, Runs, TrialTally
from casesplit.core.arrays import evenly_spaced, floats
from casesplit.core.content import Detail
from casesplit.core.prose import joined
from casesplit.core.result import Result
from casesplit.core.rounding import chance, counted, decimal, p_value, percent, stated, whole
from casesplit.core.table import Column, Table
from casesplit.designs import design_text
from casesplit.designs.endpoint_design import Design
from casesplit.designs.sample_size.dated_analysis import DatedAnalysis
from casesplit.plan.plan import SOLE_ENDPOINT

_NOTABLE_LOSS = 0.01  # of power


@dataclass(frozen=True)
class Look:
    """One analysis. `month` is when it comes had the trial not stopped, and `reached` the chance that it does."""

    cases: int
    month: Range[float]
    date: Range[datetime.date | None]
    reached: float
    success: float
    futility: float
    mc_error: Mapping[str, Any]


@dataclass(frozen=True)
class ErrorRate:
    """The design's exact chance of success at `ve`, and that chance when simulated under the plan's assumptions."""

    ve: float
    exact: float
    simulated: float
    mc_error: float
    trials: int


@dataclass(frozen=True, eq=False, repr=False)
class Simulated(Result):
    """What the simulation of one endpoint and that of a whole trial have in common."""

    _runs: Runs

    @property
    def tally(self) -> TrialTally:
        """How and when each endpoint ends."""
        return self._runs.in_scenario()

    @property
    def trials(self) -> int:
        return self._runs.trials

    @property
    def seed(self) -> int:
        return self._runs.seed

    @property
    def unblinded(self) -> bool:
        return False


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Simulated):
    """The chance of each outcome and the date of each analysis, with Monte Carlo errors."""

    @property
    def _endpoint(self) -> EndpointTally:
        return self.tally.endpoints[SOLE_ENDPOINT]

    @property
    def design(self) -> Design:
        return self._runs.design.primary

    @cached_property
    def people(self) -> StudyPopulation:
        """The assumptions about enrolment, incidence and protection."""
        return self._runs.scenario.people(SOLE_ENDPOINT)

    @property
    def person_time(self) -> bool:
        """Whether the rule was applied to each analysis's person-time, and not to the planned ratio."""
        return self._runs.person_time

    @property
    def success(self) -> float:
        return self.tally.any_claim

    @property
    def futility(self) -> float:
        """The chance of stopping early for futility or harm, or of failing at the final analysis."""
        return self.tally.futility

    @property
    def harm(self) -> float:
        """The part of `futility` that stopped at the harm boundary."""
        return self.tally.harm

    @property
    def undecided(self) -> float:
        """The chance that the cases or the time run out before a decision."""
        return self.tally.undecided

    @property
    def never_reached(self) -> float:
        """The chance that the final analysis's cases would not have come, had the trial not stopped."""
        return 1 - self.looks[-1].reached

    @property
    def decision(self) -> Range[float]:
        """The month of the decision."""
        return Range(*self._endpoint.settled.months.tolist())

    @cached_property
    def looks(self) -> list[Look]:
        """Each planned analysis."""
        stops, cases = self._endpoint.stops, self.design.bounds.cases.tolist()
        if self.design.plan.analysis_at is not None:
            cases[-1] = self._endpoint.final_cases
        looks = []
        for index, timed in self._endpoint.looks.items():
            month = Range(*timed.months.tolist())
            chances = {
                "reached": timed.reached,
                "success": float(stops[Ending.SUCCESS, index]),
                "futility": float(stops[Ending.FUTILITY, index] + stops[Ending.HARM, index]),
            }
            errors: dict[str, Any] = {key: float(self.tally.error(value)) for key, value in chances.items()}
            errors["month"] = Range(*timed.errors.tolist())
            looks.append(Look(cases[index], month, dates_of(month, self.people.start_date), **chances, mc_error=errors))
        return looks

    @cached_property
    def alpha(self) -> ErrorRate:
        """The type I error: at the null VE, with non-binding futility ignored."""
        null = self.design.plan.null_ve
        dated = self._dated_analysis(null)
        exact = dated.alpha(self.people.enrolled(1)) if dated else self.design.alpha
        return _error_rate(null, exact, self._runs.at_nulls())

    @cached_property
    def power(self) -> ErrorRate:
        """At the target VE."""
        target = self.design.plan.target_ve
        dated = self._dated_analysis(target)
        exact = dated.power(self.people.enrolled(1)) if dated else self.design.power
        return _error_rate(target, exact, self._runs.at_target())

    def _dated_analysis(self, ve: float) -> DatedAnalysis | None:
        if self.design.plan.analysis_at is None:
            return None
        return DatedAnalysis(self.design, replace(self.people, ve=ve))

    @property
    def title(self) -> str:
        return f"Simulated timeline for {counted(self.people.participants or 0, 'participant')}"

    def summary(self) -> str:
        plan, start, final = self.design.plan, self.people.start_date, self.looks[-1]
        if plan.analysis_at is not None:
            sentences = [f"The final analysis {around(final.month, start)}, with about {counted(final.cases, 'case')}."]
        else:
            cases = "" if plan.conditions else f", at {counted(final.cases, _case(self))},"
            sentences = [f"The final analysis{cases} {around(final.month, start)}."]
        if self.never_reached:
            limit = wording.within(self.people)
            missed = "never reached" if limit == "ever" else f"not reached {limit}"
            sentences.append(f"In {_share(self.never_reached)} of trials, its cases are {missed}.")
        if self.can_stop_early:
            sentences.append(f"Allowing for early stopping, the decision {around(self.decision, start)}.")
        rate = "probability of success (assurance)"
        if self.people.ve is not None:
            rate = "power" if self.people.ve > plan.null_ve else "probability of rejecting the null hypothesis"
        sentences.append(
            f"With {wording.true_ve(self.people, plan.effect)}, the {rate} is {percent(self.success)}, testing against "
            f"{plan.effect.stated(plan.null_ve)} at a one-sided alpha of {plan.alpha:g}."
        )
        if self.harm:
            sentences.append(f"The harm boundary stops {_share(self.harm)} of trials.")
        sentences.append(conditions_note(plan, planned_opening(plan, self.people), start, simulated=True))
        return joined(*self.people.doubts, *sentences)

    @property
    def can_stop_early(self) -> bool:
        return len(self.looks) > 1 or self.harm > 0

    def rows(self) -> Table:
        start = self.people.start_date
        records = [
            {"look": index, "cases": look.cases, **look.month.columns("month")}
            | (look.date.columns("date") if start else {})
            | {"reached": look.reached, "success": look.success, "futility": look.futility}
            | look.mc_error["month"].columns("mc_error_month")
            | {f"mc_error_{key}": look.mc_error[key] for key in ("reached", "success", "futility")}
            for index, look in enumerate(self.looks, 1)
        ]
        columns = [
            Column("Analysis", "look", whole),
            Column(f"{_case(self).capitalize()}s", "cases", whole),
            Column("Efficacy", ("success", "mc_error_success"), with_error),
            Column("Futility or harm" if self.harm else "Futility", ("futility", "mc_error_futility"), with_error),
        ]
        if self.never_reached:
            columns.append(Column("Cases reached", ("reached", "mc_error_reached"), with_error))
        data = {key: [row[key] for row in records] for key in records[0]}
        return Table("Probability of stopping at each analysis", data, columns)

    def tables(self) -> Sequence[Table]:
        stopping = self.rows() if 1 < len(self.looks) <= MAX_LOOKS_DATED else self.rows().as_detail()
        return [_calendar(self), stopping, _outcomes(self).as_detail(), _error_rates(self).as_detail()]

    def notes(self) -> Sequence[str]:
        sentences = [
            *map(Detail, self.people.doubts),  # the summary opens with them
            wording.scenario(self.people),
            *wording.chance_only(self.people),
            f"{counted(self.trials, 'simulated trial')}, seed {self.seed}; ± is the Monte Carlo standard error.",
            Detail(f"The time of each analysis assumes that the trial has not stopped earlier. {wording.MONTHS_NOTE}"),
        ]
        if counterpart := design_text.counterpart(self.design):
            sentences.append(counterpart)
        if planned_opening(self.design.plan, self.people):
            sentences.append(
                "Analyses whose cases accrue before the conditions are met are merged into one, which uses all the "
                "cases by then and counts as the last of them. The design's exact error rates assume no such delay."
            )
        alpha, power = self.alpha, self.power
        if power.exact - power.simulated > max(_NOTABLE_LOSS, 3 * power.mc_error):
            sentences.append(
                f"At the target {self.design.plan.effect.noun}, power is {percent(power.simulated)} here and "
                f"{percent(power.exact)} by design. The design does not allow for running out of cases, waning "
                "protection, or faster depletion of the control arm."
            )
        if alpha.simulated - 3 * alpha.mc_error > max(self.design.plan.alpha, alpha.exact):
            sentences.append(
                f"With these assumptions, type I error is {decimal(alpha.simulated, 4)}, above the plan's limit."
            )
        return sentences

    def methods(self) -> Sequence[str]:
        exposure = "each analysis's expected person-time" if self.person_time else "the planned allocation ratio"
        return [
            f"{wording.MODEL} {wording.scenario(self.people)}",
            f"We simulated {counted(self.trials, 'trial')} (seed {self.seed}) with "
            f"{wording.true_ve(self.people, self.design.plan.effect)}, drawing the first case times of each arm and "
            f"region as order statistics of its cumulative incidence. The stopping rule was applied with {exposure}. "
            f"The simulated type I error is the probability of rejecting the null hypothesis when the "
            f"{self.design.plan.effect.noun} at full strength equals its null value, with futility boundaries "
            f"{'obeyed' if self.design.binding else 'ignored'}.",
        ]

    def recipe(self) -> Mapping[str, str]:
        return {**self.design.recipe(), "Seed": str(self.seed)}

    def fields(self) -> Mapping[str, Any]:
        chances = {key: getattr(self, key) for key in ("success", "futility", "harm", "undecided", "never_reached")}
        return {
            **chances,
            "mc_error": {key: self.tally.error(value) for key, value in chances.items()},
            "looks": self.looks,
            "decision": {
                "month": self.decision,
                "date": dates_of(self.decision, self.people.start_date),
                "mc_error": {"month": Range(*self._endpoint.settled.errors)},
            },
            "alpha": self.alpha,
            "power": self.power,
            "ve": self.people.ve,
            "participants": self.people.participants,
            "person_time": self.person_time,
            "drift": self.people.drift,
            "trials": self.trials,
            "seed": self.seed,
        }

    def charts(self) -> Sequence[str]:
        return ["calendar"]


def _error_rate(ve: float, exact: float, tally: TrialTally) -> ErrorRate:
    return ErrorRate(ve, exact, tally.any_claim, float(tally.error(tally.any_claim)), tally.trials)


def _case(run: Simulation) -> str:
    return wording.counted_case(run.design.bounds.count)


def _outcomes(run: Simulation) -> Table:
    futility = run._endpoint.stops[Ending.FUTILITY]
    outcomes = {
        "Null hypothesis rejected": run.success,
        "Stopped early for futility": float(futility[:-1].sum()),
        **({"Stopped for harm": run.harm} if run.design.harm and run.design.harm.counts_primary else {}),
        "Not rejected at the final analysis": float(futility[-1]),
        "No decision: too few cases": run.undecided,
    }
    chances = np.minimum(list(outcomes.values()), 1)
    return outcomes_table("Outcomes", list(outcomes), chances, run.tally)


def outcomes_table(title: str, outcomes: Sequence[str], chances: ArrayLike, tally: TrialTally) -> Table:
    """The probability of each outcome, with its Monte Carlo error."""
    data = {"outcome": outcomes, "chance": chances, "error": tally.error(chances)}
    return Table(title, data, [Column("Outcome", "outcome"), Column("Probability", ("chance", "error"), with_error)])


def _calendar(run: Simulation) -> Table:
    events = timeline(run)
    months = floats([astuple(month) for month, _ in events.values()])
    data = {"event": list(events), **Range(*months.T).columns("month")}
    return Table("Timeline: medians and 95% ranges", data, month_columns(run.people.start_date))


def timeline(run: Simulation) -> dict[str, tuple[Range[float], float]]:
    """Each analysis by name, with its month and the chance that it never comes; then the decision, if it can be early.

    Of very many analyses, only a few evenly spaced ones are given.
    """
    events, count = {}, len(run.looks)
    for index in evenly_spaced(count, MAX_LOOKS_DATED):
        look = run.looks[index]
        events[f"{analysis_name(index + 1, count)}: {counted(look.cases, _case(run))}"] = look.month, 1 - look.reached
    if run.can_stop_early:
        events["Decision"] = run.decision, run.undecided
    return events


def month_columns(start: datetime.date | None) -> list[Column]:
    """The columns for an event, its median month and its 95% range; also as dates, if the `start` is known."""
    limits = ("month_lower", "month_upper")
    columns = [Column("", "event"), Column("Month", "month_median", when), Column("95% range", limits, between)]
    if start:
        columns.append(Column("Date", "month_median", lambda month: when(month, start)))
        columns.append(Column("95% range", limits, lambda lower, upper: between(lower, upper, start)))
    return columns


def _error_rates(run: Simulation) -> Table:
    rates = [run.alpha, run.power]
    data = {"name": ["Type I error", "Power"]} | {key: [vars(rate)[key] for rate in rates] for key in vars(run.alpha)}
    return Table(
        "Error rates: by design, and simulated under these assumptions",
        data,
        [
            Column("", "name"),
            Column(run.design.plan.effect.heading, "ve", run.design.plan.effect.stated),
            Column("By design", "exact", p_value),
            Column("Simulated", ("simulated", "mc_error"), rate_with_error),
            Column("Difference", ("simulated", "exact"), lambda simulated, exact: f"{simulated - exact:+.4f}"),
        ],
    )


def _share(value: float) -> str:
    """A share of simulated trials, which can be none or all of them."""
    return stated(value) if value in (0, 1) else chance(value)


def with_error(value: float, error: float) -> str:
    return percent(value) if math.isnan(value) else f"{percent(value, 2)} ± {error * 100:.2f}"


def rate_with_error(value: float, error: float) -> str:
    return f"{decimal(value, 4)} ± {error:.4f}"
