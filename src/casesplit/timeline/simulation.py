"""When a plan's looks will come, and how it will end, by simulation."""

import datetime
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from casesplit.core.options import public
from casesplit.core.percent import Percent
from casesplit.core.progress import Progress
from casesplit.core.result import Result
from casesplit.core.rounding import ABSENT, chance, counted, number, p_value, percent, stated, whole
from casesplit.core.table import Column, Table
from casesplit.planning import design_text
from casesplit.planning.design import Design, PlanLike, as_design
from casesplit.timeline import wording
from casesplit.timeline.dated_analysis import DatedAnalysis
from casesplit.timeline.population import StudyPopulation, population
from casesplit.timeline.ranges import Range, around, between, dates_of, when
from casesplit.timeline.tally import Tally, checked_seed, checked_trials, tally

DEFAULT_TRIALS = 100_000


@public()
def simulate(
    plan: PlanLike,
    *,
    trials: int = DEFAULT_TRIALS,
    seed: int | None = None,
    ve: Percent | None = None,
    participants: int | None = None,
    person_time: bool = False,
    drift: bool | None = None,
    progress: Progress | None = None,
) -> "Simulation":
    """Simulate when each look of the plan's scenario will come, and how the trial will end.

    Args:
        plan: A plan with enrolment and incidence.
        trials: How many trials to simulate.
        seed: The same seed gives the same numbers. Without it, one is drawn and shown.
        ve: The true VE, in place of the plan's.
        participants: The participants, in place of the plan's.
        person_time: Apply the rule to each look's person-time, not to the planned ratio.
        drift: Let incidence start as written, and then drift as in real epidemics.
        progress: Called with the share that is done.

    Returns:
        The chance of each outcome and the date of each look, with Monte Carlo errors.

    Examples:
        >>> import casesplit as cs
        >>> plan = cs.read_plan(cs.example("pfizer-calendar.toml"))
        >>> round(simulate(plan, trials=10_000, seed=1).looks[-1].month.median, 1)
        6.4
    """
    trials, seed, design = checked_trials(trials), checked_seed(seed), as_design(plan)
    people = population(design.plan).varied(ve=ve, participants=participants, drift=drift)

    def stage(begin: float, end: float) -> Progress | None:
        return progress and (lambda done: progress(begin + (end - begin) * done))

    first = trials / (trials + 2 * _side_trials(trials))
    counts = tally(design, people, trials, seed, person_time=person_time, progress=stage(0, first))
    result = Simulation(design, people, seed, person_time, counts)
    if progress:
        # Someone who watches a bar should have nothing to wait for after it.
        result.error_rate("alpha", stage(first, (first + 1) / 2))
        result.error_rate("power", stage((first + 1) / 2, 1))
        progress(1)
    return result


def _side_trials(trials: int) -> int:
    return max(min(trials, DEFAULT_TRIALS), trials // 10)


@dataclass(frozen=True)
class Look:
    """`month` is when the count is reached had the trial not stopped, and `reached` the chance that it is."""

    cases: int
    month: Range[float]
    date: Range[datetime.date | None]
    reached: float
    success: float
    futility: float
    mc_error: Mapping[str, Any]


@dataclass(frozen=True)
class ErrorRate:
    """The design's exact chance of success at `ve`, and that chance in the scenario."""

    ve: float
    exact: float
    simulated: float
    mc_error: float
    trials: int


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Result):
    design: Design
    people: StudyPopulation
    seed: int
    person_time: bool
    tally: Tally
    _rates: dict[str, ErrorRate] = field(default_factory=dict, init=False)

    @property
    def unblinded(self) -> bool:
        return False

    @property
    def trials(self) -> int:
        return self.tally.trials

    @property
    def success(self) -> float:
        return self.tally.total_success

    @property
    def futility(self) -> float:
        """Stopping early for futility or harm, or failing at the last look."""
        return self.tally.total_futility

    @property
    def harm(self) -> float:
        """The part of `futility` that stopped at the harm bound."""
        return self.tally.total_harm

    @property
    def _case(self) -> str:
        return wording.counted_case(self.design.bounds.count)

    @property
    def undecided(self) -> float:
        """The cases or the time ran out before a decision."""
        return self.tally.undecided

    @property
    def never_reached(self) -> float:
        """The last look's cases would not have come, had the trial not stopped."""
        return float(1 - self.tally.reached[-1])

    @property
    def decision(self) -> Range[float]:
        """The month of the decision."""
        return Range(*self.tally.months[-1].tolist())

    @cached_property
    def looks(self) -> list[Look]:
        counts, looks = self.tally, []
        planned = self.design.bounds.cases.tolist()
        if counts.cases_at_date is not None:
            planned[-1] = round(counts.cases_at_date)
        for index, cases in enumerate(planned):
            month = Range(*counts.months[index].tolist())
            chances = {key: float(getattr(counts, key)[index]) for key in ("reached", "success", "futility")}
            errors: dict[str, Any] = {key: float(counts.error(value)) for key, value in chances.items()}
            errors["month"] = Range(*counts.month_errors[index].tolist())
            looks.append(Look(cases, month, dates_of(month, self.people.start_date), **chances, mc_error=errors))
        return looks

    @property
    def alpha(self) -> ErrorRate:
        """At the null VE, with non-binding futility ignored."""
        return self.error_rate("alpha")

    @property
    def power(self) -> ErrorRate:
        return self.error_rate("power")

    def error_rate(self, name: Literal["alpha", "power"], progress: Progress | None = None) -> ErrorRate:
        """It is simulated on first use, unless the main run gives it."""
        if name not in self._rates:
            design, counts = self.design, self.tally
            ve, exact = (
                (design.plan.null_ve, design.alpha) if name == "alpha" else (design.plan.target_ve, design.power)
            )
            if design.plan.analysis_at is not None:
                dated = DatedAnalysis(design, replace(self.people, ve=ve))
                exact = (dated.alpha if name == "alpha" else dated.power)(self.people.enrolled(1))
            obeyed = name == "power" or design.binding
            if ve != self.people.ve or not obeyed:
                options = {"person_time": self.person_time, "obey_futility": obeyed}
                people = replace(self.people, ve=ve)
                counts = tally(design, people, _side_trials(self.trials), self.seed, progress=progress, **options)
            success = counts.total_success
            self._rates[name] = ErrorRate(ve, exact, success, float(counts.error(success)), counts.trials)
        return self._rates[name]

    @property
    def title(self) -> str:
        return f"Simulated calendar for {counted(self.people.participants or 0, 'participant')}"

    def summary(self) -> str:
        start, last = self.people.start_date, self.looks[-1]
        text = (
            f"With {wording.true_ve(self.people)}, {percent(self.success)} of trials succeed. The decision "
            f"{around(self.decision, start)}."
        )
        if self.tally.cases_at_date is None:
            text += f" Had the trial not stopped, {self._case} {whole(last.cases)} {around(last.month, start)}."
        else:
            text += f" The last analysis has {counted(last.cases, 'case')} on average."
        if self.harm:
            text += f" The harm bound stops {_share(self.harm)} of trials."
        if self.never_reached:
            limit = wording.within(self.people)
            missed = "never reached" if limit == "ever" else f"not reached {limit}"
            text += f" The chance that this target is {missed} is {_share(self.never_reached)}."
        return " ".join([*self.people.doubts, text])

    def rows(self) -> Table:
        start = self.people.start_date
        rows = [
            {"look": index, "cases": look.cases, **look.month.columns("month")}
            | (look.date.columns("date") if start else {})
            | {"reached": look.reached, "success": look.success, "futility": look.futility}
            | look.mc_error["month"].columns("mc_error_month")
            | {f"mc_error_{key}": look.mc_error[key] for key in ("reached", "success", "futility")}
            for index, look in enumerate(self.looks, 1)
        ]
        columns = [Column("Look", "look", whole), Column(f"{self._case.capitalize()}s", "cases", whole)]
        columns += [
            Column(key.capitalize(), (key, f"mc_error_{key}"), with_error) for key in ("success", "futility", "reached")
        ]
        return Table("Outcomes by look", {key: [row[key] for row in rows] for key in rows[0]}, columns)

    def tables(self) -> Sequence[Table]:
        return [self._outcomes(), self._calendar(), self.rows(), self._error_rates()]

    def _outcomes(self) -> Table:
        futility = np.maximum(self.tally.futility - self.tally.harm, 0)
        outcomes = {
            "Success": self.success,
            "Stopped early for futility": float(futility[:-1].sum()),
            **({"Stopped for harm": self.harm} if self.design.harm and self.design.harm.counts_primary else {}),
            "No success at the last look": float(futility[-1]),
            "No decision: too few cases": self.undecided,
        }
        chances = np.minimum(list(outcomes.values()), 1)
        data = {"outcome": list(outcomes), "chance": chances, "error": self.tally.error(chances)}
        return Table(
            "Outcomes", data, [Column("Outcome", "outcome"), Column("Chance", ("chance", "error"), with_error)]
        )

    def _calendar(self) -> Table:
        start, months, errors = self.people.start_date, self.tally.months, self.tally.month_errors
        events = [f"Look {index}: {counted(look.cases, self._case)}" for index, look in enumerate(self.looks, 1)]
        data: dict[str, Any] = {"event": [*events, "Decision"]}
        data |= Range(*months.T).columns("month") | Range(*errors.T).columns("error")
        limits = ("month_lower", "month_upper")
        columns = [
            Column("", "event"),
            Column("Month", "month_median", when),
            Column("95% range", limits, between),
        ]
        if start:
            columns.append(Column("Date", "month_median", lambda month: when(month, start)))
            columns.append(Column("95% range", limits, lambda lower, upper: between(lower, upper, start)))
        columns.append(Column("Error", ("error_lower", "error_median", "error_upper"), _largest))
        return Table("Calendar: medians and ranges", data, columns)

    def _error_rates(self) -> Table:
        rates = [self.alpha, self.power]
        data = {"name": ["Alpha", "Power"]} | {key: [vars(rate)[key] for rate in rates] for key in vars(self.alpha)}
        return Table(
            "The design's error rates, and those in this scenario",
            data,
            [
                Column("", "name"),
                Column("VE", "ve", stated),
                Column("Exact", "exact", p_value),
                Column("Scenario", ("simulated", "mc_error"), lambda value, error: f"{value:.4f} ± {error:.4f}"),
                Column("Change", ("simulated", "exact"), lambda simulated, exact: f"{simulated - exact:+.4f}"),
            ],
        )

    def notes(self) -> Sequence[str]:
        notes = [
            *self.people.doubts,
            wording.scenario(self.people),
            f"{counted(self.trials, 'trial')}, seed {self.seed}. ± is the Monte Carlo standard error; the calendar's "
            "is in months, and is the largest in its row. A look's time, and whether it is reached, are as if the "
            "trial had not stopped.",
            wording.MONTHS_NOTE,
        ]
        if counterpart := design_text.counterpart(self.design):
            notes.append(counterpart)
        if self.alpha.simulated - 3 * self.alpha.mc_error > max(self.design.plan.alpha, self.alpha.exact):
            notes.append("In this scenario alpha is above the plan's limit.")
        return notes

    def methods(self) -> Sequence[str]:
        exposure = "each look's expected person-time" if self.person_time else "the planned allocation ratio"
        return [
            f"{wording.MODEL} {wording.scenario(self.people)}",
            f"We simulated {counted(self.trials, 'trial')} (seed {self.seed}) with {wording.true_ve(self.people)}, "
            "drawing the first case times of each arm and region as order statistics of its cumulative incidence. "
            f"The stopping rule was applied with {exposure}. Alpha in the scenario is the chance of success when "
            f"the VE at full strength is the null, with futility {'obeyed' if self.design.binding else 'ignored'}.",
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
                "mc_error": {"month": Range(*self.tally.month_errors[-1])},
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


def _share(value: float) -> str:
    """A share of simulated trials, which can be none or all of them."""
    return stated(value) if value in (0, 1) else chance(value)


def with_error(value: float, error: float) -> str:
    return f"{percent(value, 2)} ± {error * 100:.2f}"


def _largest(*errors: float) -> str:
    known = [error for error in errors if math.isfinite(error)]
    return f"± {number(max(known), 1)}" if known else ABSENT
