"""A plan applied to the looks that happened."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.core.percent import Percent, as_typed, probability
from casesplit.core.result import Result
from casesplit.core.scales import share_from_ve
from casesplit.core.table import Table
from casesplit.data.looks import Looks, read_looks
from casesplit.data.source import TableLike
from casesplit.inference.analysis import Analysis, analyze
from casesplit.monitoring import monitor_tables, monitor_text
from casesplit.monitoring.outlook import Outlook, outlook_after
from casesplit.monitoring.rebound import Schedule, exposure_ratios, rebound, schedule_for
from casesplit.planning.characteristics import asked_ves
from casesplit.planning.compilation import alpha_by_look
from casesplit.planning.design import Design, as_design
from casesplit.planning.plan import Plan
from casesplit.sequential.adjusted import Adjusted, stagewise
from casesplit.sequential.bounds import MAX_CASES, Bounds
from casesplit.sequential.harm import harm_bounds
from casesplit.sequential.sequences import confidence_sequence, repeated_intervals

MAX_MONITORED_CASES = 2 * MAX_CASES  # leaves room for the largest design to overrun
LATEST_LOOKS_WITH_INTERVALS = 100


@dataclass(frozen=True, eq=False, repr=False)
class Monitoring(Result):
    """`bounds` covers the first `tested` rows, which run up to the final look, and then the looks still planned."""

    design: Design
    looks: Looks
    ratios: Floats
    schedule: Schedule
    bounds: Bounds
    tested: int
    level: float
    at: tuple[float, ...]

    @cached_property
    def harm_bounds(self) -> Ints | None:
        """At each row, the fewest vaccine cases that signal harm; one more than its cases where none do."""
        rule = self.design.harm
        if rule is None:
            return None
        cases = np.sum(self.harm_split, axis=0)
        # The row that passes the last planned check is still checked, since a look may overshoot.
        watched = (cases >= rule.cases[0]) & (np.append(0, cases[:-1]) < rule.cases[-1])
        return np.where(watched, harm_bounds(cases, share_from_ve(0, self.ratios), rule.tail), cases + 1)

    @property
    def harm_split(self) -> tuple[Ints, Ints]:
        return self.looks.harm or (self.looks.vaccine, self.looks.control)

    @property
    def harm_signals(self) -> Bools:
        """The rows that cross the harm bound, overrun ones included."""
        if self.harm_bounds is None:
            return np.zeros(self.looks.cases.size, dtype=bool)
        return self.harm_split[0] >= self.harm_bounds

    @cached_property
    def _crossings(self) -> list[str]:
        rows = slice(self.tested)
        vaccine = self.looks.vaccine[rows]
        crossed = [self.harm_signals[rows], vaccine <= self.bounds.success[rows], vaccine >= self.bounds.futility[rows]]
        return list(np.select(crossed, ["harm", "success", "futility"], "continue").tolist())

    @cached_property
    def deciding_look(self) -> int:
        """Counted from 0: the look that ended the trial, or else the latest. Rows after it are overrun."""
        endings = ("harm", "success", "futility") if self.design.binding else ("harm", "success")
        return next((look for look, crossing in enumerate(self._crossings) if crossing in endings), self.tested - 1)

    @property
    def decision(self) -> str:
        return self._crossings[self.deciding_look]

    @property
    def decisions(self) -> list[str]:
        """At each row. An overrun row repeats the decision that stands."""
        return self._crossings[: self.deciding_look] + [self.decision] * (self.looks.cases.size - self.deciding_look)

    @property
    def decided_at_final(self) -> bool:
        return self.deciding_look == len(self.bounds) - 1

    @cached_property
    def alpha_spent(self) -> Floats:
        shares = share_from_ve(self.design.plan.null_ve, self.schedule.period_ratios)
        return alpha_by_look(self.bounds, shares, self.design.binding).cumsum()

    @property
    def alpha(self) -> float:
        """Of the looks taken and those still planned."""
        return float(self.alpha_spent[-1])

    @property
    def alpha_exceeded(self) -> bool:
        return self.alpha > self.design.plan.alpha * (1 + 1e-9)

    @cached_property
    def outlook(self) -> Outlook | None:
        """While the trial may go on, as it may past a non-binding futility bound."""
        advisory = self.decision == "futility" and not self.design.binding and not self.decided_at_final
        if self.decision != "continue" and not advisory:
            return None
        look = self.deciding_look
        vaccine, ratio = int(self.looks.vaccine[look]), float(self.ratios[look])
        return outlook_after(self.bounds, look, vaccine, ratio, self.design.plan.predictive_prior)

    @property
    def conditional_power(self) -> float | None:
        return self.outlook.power_at(self.design.plan.target_ve) if self.outlook else None

    @property
    def predictive_final(self) -> float | None:
        return self.outlook.predictive_final if self.outlook else None

    @property
    def predictive_any(self) -> float | None:
        return self.outlook.predictive_any if self.outlook else None

    @cached_property
    def adjusted(self) -> Adjusted | None:
        if self.decision == "continue":
            return None
        bounds = self.bounds if self.design.binding else self.bounds.without_futility()
        look, null = self.deciding_look, self.design.plan.null_ve
        return stagewise(
            bounds, self.schedule.period_ratios, look, int(self.looks.vaccine[look]), null=null, level=self.level
        )

    @cached_property
    def repeated(self) -> tuple[Floats, Floats]:
        """Lower and upper repeated confidence limits at each tested look."""
        rows = slice(self.tested)
        split = self.looks.vaccine[rows], self.looks.control[rows]
        return repeated_intervals(*split, self.bounds.success[rows], self.ratios[rows], self.design.plan.null_ve)

    @cached_property
    def sequence(self) -> tuple[Floats, Floats]:
        """Anytime-valid limits at each row; NaN in a long table, except at the deciding look and the latest ones."""
        size = self.looks.cases.size
        rows = np.union1d(np.arange(size)[-LATEST_LOOKS_WITH_INTERVALS:], [self.deciding_look])
        periods = exposure_ratios(self.looks.time, self.design.plan.ratio, size)[1]
        limits = np.full((2, size), np.nan)
        limits[:, rows] = confidence_sequence(self.looks.vaccine, self.looks.control, periods, rows, self.level)
        return limits[0], limits[1]

    def analysis(self, rows: int | slice) -> Analysis:
        """The plain analysis of those rows, with no allowance for the looks."""
        plan, looks = self.design.plan, self.looks
        return analyze(
            looks.vaccine[rows],
            looks.control[rows],
            time=looks.time and (looks.time[0][rows], looks.time[1][rows]),
            ratio=plan.ratio,
            prior=plan.prior,
            null=as_typed(plan.null_ve),
            level=self.level,
        )

    @property
    def title(self) -> str:
        return "Trial monitoring"

    def summary(self) -> str:
        return monitor_text.summary(self)

    def rows(self) -> Table:
        return monitor_tables.looks(self)

    def tables(self) -> Sequence[Table]:
        return [self.rows(), *monitor_tables.further(self)]

    def notes(self) -> Sequence[str]:
        return [*monitor_text.notes(self), *self.looks.notes]

    def methods(self) -> Sequence[str]:
        return [self.design.protocol(), *monitor_text.methods(self)]

    def recipe(self) -> Mapping[str, str]:
        return self.design.recipe()

    def charts(self) -> Sequence[str]:
        return ["path", "posterior", *(["conditional_power"] if self.outlook else [])]

    def subject_of(self, chart: str) -> Result:
        return self.analysis(-1) if chart == "posterior" else self

    def fields(self) -> Mapping[str, Any]:
        outlook = self.outlook
        return {
            "looks": self.rows().records(),
            "decision": self.decision,
            "deciding_look": self.deciding_look + 1,
            "explanation": self.summary(),
            "alpha": self.alpha,
            "alpha_exceeded": self.alpha_exceeded,
            "conditional_power": self.conditional_power,
            "conditional_power_at_estimate": outlook and outlook.at_estimate,
            "conditional_power_at": outlook and [{"ve": ve, "power": outlook.power_at(ve)} for ve in self.at],
            "predictive_final": self.predictive_final,
            "predictive_any": self.predictive_any,
            "remaining_looks": monitor_tables.remaining(self).records() if outlook else [],
            "adjusted": self.adjusted,
            "prior": self.design.plan.prior.spec,
            "credible": self.analysis(self.deciding_look).credible,
        }


def monitor(
    plan: Plan | Design, looks: TableLike, *, at: Sequence[Percent] = (), level: Percent | None = None
) -> Monitoring:
    """Decide at each look taken. `looks` is a table, a dict of columns, or cumulative (vaccine, control) pairs.

    `at` gives further VEs for conditional power. `level` defaults to 1 - 2 alpha, to agree with the decision.

    >>> from casesplit import example, read_plan
    >>> monitor(read_plan(example("pfizer.toml")), [(4, 90)]).decision
    'success'
    """
    taken = read_looks(looks, MAX_MONITORED_CASES)
    design = as_design(plan)
    ratios, period_ratios = exposure_ratios(taken.time, design.plan.ratio, taken.cases.size)
    final = taken.marked_final | (taken.cases >= design.total)
    rows = slice(int(final.argmax()) + 1 if final.any() else final.size)
    so_far = Schedule(taken.cases[rows], ratios[rows], period_ratios[rows], taken.safety_only[rows])
    schedule = schedule_for(design, so_far, final=bool(final.any()))
    chosen_level = 1 - 2 * design.plan.alpha if level is None else probability("level", level)
    ves = asked_ves(at)
    return Monitoring(design, taken, ratios, schedule, rebound(design, schedule), rows.stop, chosen_level, ves)
