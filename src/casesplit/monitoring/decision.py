"""The decision at each analysis so far, at a given alpha."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core.arrays import Bools, Floats, floats
from casesplit.core.scales import reaches, ve_from_split
from casesplit.data.looks import Looks
from casesplit.designs.endpoint_design import Design
from casesplit.inference.primary import PrimaryAnalysis, WaldTest, crude_analysis
from casesplit.monitoring.harm import HarmChecks
from casesplit.monitoring.observed_schedule import ObservedSchedule, RecordedAnalysis
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.conditional_power import NormalContinuation
from casesplit.sequential.futility_rule import Interim
from casesplit.sequential.level_rule import normal_alpha_spent
from casesplit.sequential.levels import SplitTest, margin_bounds
from casesplit.sequential.recursion import alpha_by_look
from casesplit.sequential.repeated import RepeatedPValues
from casesplit.sequential.schedule import Schedule, Solution
from casesplit.sequential.spending import SAME_SPLIT

# The work of repeated p-values grows with the square of the rows, and takes a few seconds at this many.
ROWS_WITH_REPEATED_P = 200
LAST_ROW_WITH_REPEATED_P = 1_000  # in a longer table only the deciding analysis has one, up to here
_ROWS_AT_ONCE = 25  # which share their work
_QUADRATURE_ERROR = 1e-5  # relative, and generous


class Margin(NamedTuple):
    """One of several nulls. `look` is the analysis, from 1, that ruled it out."""

    null_ve: float
    decision: str
    look: int | None
    alpha: float


@dataclass(frozen=True, eq=False, repr=False)
class SequentialDecision:
    """One endpoint's analyses against their boundaries.

    Attributes:
        analyses: By row, each primary analysis that is not the crude split.
        recorded: What the trial's record holds of the first rows.
        at_plan_alpha: The boundaries at the plan's alpha.
        judged_at: The alpha that this test may spend.
    """

    design: Design
    looks: Looks
    observed: ObservedSchedule
    analyses: Mapping[int, PrimaryAnalysis]
    recorded: Sequence[RecordedAnalysis]
    harm: HarmChecks | None
    at_plan_alpha: Solution
    judged_at: float

    def at_alpha(self, alpha: float) -> Self:
        """The same rows as they would be judged with another alpha, and so with no record. Futility stays."""
        if not self.recorded or alpha == self.judged_at:
            return replace(self, judged_at=alpha)
        observed = replace(self.observed, schedule=self.schedule.without_record)
        solution = self.design.solution_for(observed.schedule)
        return replace(self, observed=observed, recorded=(), at_plan_alpha=solution, judged_at=alpha)

    @property
    def schedule(self) -> Schedule:
        return self.observed.schedule

    @property
    def tested(self) -> int:
        """How many rows there are up to the final analysis."""
        return self.observed.rows_to_final

    @property
    def ratios(self) -> Floats:
        return self.observed.ratios

    @property
    def _alpha_to_spend(self) -> float:
        return self.design.plan.success.usable_alpha(self.design.hypothesis, self.judged_at)

    # Boundaries and nominal levels

    @cached_property
    def solution(self) -> Solution:
        """The boundaries and thresholds as scheduled, at the alpha that this test may spend."""
        design = self.design
        rule = design.plan.success
        return rule.at_alpha(self.at_plan_alpha, design.hypothesis, self.schedule, self.judged_at, design.binding)

    @cached_property
    def _levels_as_scheduled(self) -> Floats:
        rule, hypothesis, alpha = self.design.plan.success, self.design.hypothesis, self._alpha_to_spend
        if self.by_normal_theory:
            # Levels that count on the steps of the exact test would be too lenient for a statistic that has none.
            levels = rule.model_copy(update={"statistic": "wald"}).levels_at(hypothesis, self.schedule, alpha)
        else:
            levels = rule.nominal_alphas(hypothesis, self.schedule, alpha, self.solution.bounds.success)
        return self.schedule.with_recorded_levels(levels)

    @cached_property
    def _level_after_withdrawal(self) -> float | None:
        """A final analysis that has lost cases is no continuation of the earlier ones, so no recursion links them.

        It is a lone test at the alpha that they left, which is valid by Bonferroni's inequality.
        """
        if not self.observed.after_withdrawal or len(self.recorded) >= self.tested:
            return None
        return max(self._alpha_to_spend - float(self._spent_as_scheduled[self.tested - 2]), 0.0)

    @cached_property
    def bounds(self) -> Bounds:
        """Of the first `tested` rows, and then of the analyses still planned."""
        bounds, plan = self.solution.bounds, self.design.plan
        if (level := self._level_after_withdrawal) is not None:
            row = self.tested - 1
            alone = Schedule.of([self.looks.counted(plan.count)[row]], self.ratios[row], plan.count)
            test = SplitTest(plan.success.test, plan.null_ve, alone)
            last = test.bounds(floats([level]), plan.success.ceiling(alone))
            return self.schedule.bounds(np.append(bounds.success[:-1], last), bounds.futility)
        return bounds

    @cached_property
    def nominal_alphas(self) -> Floats:
        """One-sided, for each of `bounds`. The null is rejected at a p-value below this; NaN where it is not tested."""
        levels = self._levels_as_scheduled.copy()
        if self._level_after_withdrawal is not None:
            levels[-1] = self._level_after_withdrawal
        return np.where(levels > 0, levels, np.nan)

    @cached_property
    def _spent_as_scheduled(self) -> Floats:
        schedule, bounds, design = self.schedule, self.solution.bounds, self.design
        if self.by_normal_theory:
            levels = np.nan_to_num(self._levels_as_scheduled)
            if self.observed.after_withdrawal:
                levels[-1] = 0  # or it would stand in for the earlier analysis that has as many cases
            return normal_alpha_spent(schedule, levels)
        spent = alpha_by_look(bounds, schedule.shares(design.plan.null_ve), design.binding).cumsum()
        if self.analyses:
            # The primary analysis may reject with any p-value up to the level, which the split cannot quite reach.
            spent = np.fmax(spent, self._levels_as_scheduled)
        elif not design.binding and np.ptp(schedule.ratios) > 0:
            # With a drifting ratio the recursion can come out a shade below an analysis's own tail.
            exact = SplitTest("exact", design.plan.null_ve, schedule)
            spent = np.fmax(spent, exact.p_values(np.arange(len(bounds)), bounds.success))
        return np.maximum.accumulate(spent)

    @cached_property
    def alpha_spent(self) -> Floats:
        """The cumulative type I error at each of `bounds`: exact for the split, and by normal theory for a model."""
        spent = self._spent_as_scheduled
        if self.observed.after_withdrawal:
            return np.append(spent[:-1], spent[-2] + np.nan_to_num(self.nominal_alphas[-1]))
        return spent

    @property
    def alpha(self) -> float:
        """Of the analyses performed and those still planned."""
        return float(self.alpha_spent[-1])

    @property
    def alpha_exceeded(self) -> bool:
        return self.alpha > self.judged_at * (1 + (_QUADRATURE_ERROR if self.by_normal_theory else 1e-9))

    # The primary analysis

    @cached_property
    def by_normal_theory(self) -> bool:
        """Whether an asymptotic test that is not the split's own decides, so that no exact error rate exists."""
        rule = self.design.plan.success
        if rule.test == "exact":  # but episodes and a crossover have only a model
            return not rule.on_crude_split and any(isinstance(each, WaldTest) for each in self.analyses.values())
        return self.design.by_model or bool(self.analyses)

    @cached_property
    def by_p_value(self) -> Bools:
        """The tested rows that their p-value decides, and not the boundary on the split alone."""
        return np.asarray(np.isin(np.arange(self.tested), list(self.analyses)) | self.by_normal_theory)

    @property
    def split_decides(self) -> bool:
        """Whether rejection needs the crude split to cross its boundary. Otherwise showing that would mislead."""
        return not self.analyses or self.design.plan.success.on_crude_split

    def _as_fitted(self, row: int) -> PrimaryAnalysis:
        vaccine, control = int(self.looks.vaccine[row]), int(self.looks.control[row])
        return self.analyses.get(row) or crude_analysis(
            self.design.plan.success.test, vaccine, control, self.ratios[row]
        )

    def primary(self, row: int) -> PrimaryAnalysis:
        """The primary analysis of a row, counted from 0.

        Wald's statistic weakens in the best splits of all. Where that alone would deny success to a split inside the
        efficacy boundary, the exact test of the same design stands in, as it does when an arm has no case.
        """
        analysis = self._as_fitted(row)
        if row >= self.tested or self.looks.vaccine[row] > self.bounds.success[row]:
            return analysis
        return analysis.within_boundary(self.design.plan.null_ve, self.nominal_alphas[row])

    def exact_stands_in(self, row: int) -> bool:
        """Whether `primary` gives the exact test for a row that was fitted by Wald's."""
        return self.primary(row) != self._as_fitted(row)

    @property
    def rows_not_crude_exact(self) -> list[int]:
        """The tested rows whose figures come from `primary`. Those of the others are worked out as arrays."""
        exact = self.design.plan.success.test == "exact"
        return [row for row in range(self.tested) if row in self.analyses or not exact]

    def _p_values(self, null: float) -> Floats:
        rows = np.arange(self.tested)
        p_values = SplitTest("exact", null, self.schedule).p_values(
            rows, self.looks.vaccine[rows], self.looks.control[rows]
        )
        for row in self.rows_not_crude_exact:
            p_values[row] = self.primary(row).p_value(null)
        return p_values

    @cached_property
    def p_values(self) -> Floats:
        """Of each tested row's primary analysis, against the plan's null."""
        return self._p_values(self.design.plan.null_ve)

    @cached_property
    def _estimate_reached(self) -> Bools:
        """Whether each tested row tests efficacy, and has the least estimate that the plan asks for."""
        rule, rows = self.design.plan.success, slice(self.tested)
        estimates = ve_from_split(self.looks.vaccine[rows], self.looks.control[rows], self.ratios[rows])
        for row, analysis in self.analyses.items():
            if row < self.tested:
                estimates[row] = analysis.estimate
        least = -np.inf if rule.min_estimate is None else rule.min_estimate
        return np.asarray(rule.tested(self.schedule)[rows] & reaches(estimates, least) & self._other_estimates_reached)

    @property
    def _other_estimates_reached(self) -> Bools:
        """Whether each tested row meets the plan's `conditions.min_estimate`."""
        unmet = self.looks.unmet_estimates
        return np.ones(self.tested, dtype=bool) if unmet is None else unmet[: self.tested] == ""

    # Crossings and decisions

    @cached_property
    def successes(self) -> Bools:
        """Whether each tested row crosses its efficacy boundary, whatever the rows before it did."""
        rows = slice(self.tested)
        on_split = (self.looks.vaccine[rows] <= self.bounds.success[rows]) & self._other_estimates_reached
        if not self.by_p_value.any():
            return on_split
        significant = (self.p_values < self.nominal_alphas[rows]) & self._estimate_reached
        if self.design.plan.success.on_crude_split:
            significant &= on_split
        return np.where(self.by_p_value, significant, on_split)

    @cached_property
    def futile(self) -> Bools:
        """Whether each tested row crosses its futility boundary. Failing at the final analysis is no such crossing."""
        design, schedule, rows = self.design, self.schedule, slice(self.tested)
        boundaries, rule = self.solution.bounds.futility, design.plan.futility_rule
        futile = (self.looks.vaccine[rows] >= boundaries[rows]) & (schedule.tested & ~schedule.final)[rows]
        for row, analysis in self.analyses.items():
            if row >= self.tested:
                continue
            futile[row] = False
            if rule and rule.tested(schedule)[row] and analysis.information > 0:
                growth = floats([design.total / max(schedule.cases[row], 0.5)])
                final_level = np.nan_to_num(design.nominal_alphas[-1:])
                to_final = NormalContinuation(
                    analysis, design.plan.null_ve, growth, final_level, design.plan.success.min_estimate
                )
                futile[row] = rule.is_futile(
                    Interim(analysis, design.hypothesis, schedule, row, int(boundaries[row]), to_final)
                )
        return futile

    @property
    def harm_signals(self) -> Bools:
        """The rows that cross the harm boundary, overrun ones included."""
        return self.harm.signals if self.harm else np.zeros(self.looks.cases.size, dtype=bool)

    @cached_property
    def _crossings(self) -> list[str]:
        """What each tested row calls for by itself. A recorded decision stands."""
        fails = self.futile.copy()
        fails[-1] |= self.tested == len(self.bounds)
        crossed = [self.harm_signals[: self.tested], self.successes, fails]
        crossings: list[str] = np.select(crossed, ["harm", "success", "futility"], "continue").tolist()
        past = [analysis.decision for analysis in self.recorded[: self.tested]]
        return past + crossings[len(past) :]

    @cached_property
    def _ending(self) -> int | None:
        endings = ("harm", "success", "futility") if self.design.binding else ("harm", "success")
        last = self.tested - 1 if self.tested == len(self.bounds) else None
        return next((look for look, crossing in enumerate(self._crossings) if crossing in endings), last)

    @property
    def deciding_look(self) -> int:
        """Counted from 0: the analysis that ended the trial, or else the latest. Rows after it are overrun."""
        return self.tested - 1 if self._ending is None else self._ending

    @property
    def decision(self) -> str:
        harm_since = self._ending is None and self.harm is not None and self.harm.signal is not None
        return "harm" if harm_since else self._crossings[self.deciding_look]

    @property
    def decisions(self) -> list[str]:
        """At each row. An overrun row repeats the decision that stands."""
        return self._crossings[: self.deciding_look] + [self.decision] * (self.looks.cases.size - self.deciding_look)

    @property
    def ended(self) -> bool:
        """Whether the trial must stop. A non-binding futility boundary leaves that to the DSMB."""
        return self._ending is not None or self.decision == "harm"

    @property
    def decided_at_final(self) -> bool:
        return self.deciding_look == len(self.bounds) - 1

    def as_recorded(self) -> list[RecordedAnalysis]:
        """What a trial's record keeps of each row."""
        (success, futility), rows = self.bounds.listed(), []
        for row, crossing in enumerate(self._crossings):
            level = None if np.isnan(self.nominal_alphas[row]) else float(self.nominal_alphas[row])
            tested, final = bool(self.schedule.tested[row]), row == len(self.bounds) - 1
            rows.append(RecordedAnalysis(tested, final, success[row], futility[row], level, crossing))
        follow_up = RecordedAnalysis(False, False, None, None, None, self.decision)
        return rows + [follow_up] * (self.looks.cases.size - self.tested)

    # Repeated p-values

    @cached_property
    def repeated_p_values(self) -> Floats:
        """At each tested row; NaN where it does not test efficacy, and at most rows of a very long table."""
        rows = np.arange(self.tested)
        if self.tested > ROWS_WITH_REPEATED_P:
            rows = rows[(rows == self.deciding_look) & (rows < LAST_ROW_WITH_REPEATED_P)]
        p_values, past = np.full(self.tested, np.nan), self.recorded[: self.tested]
        p_values[: len(past)] = np.array([analysis.repeated_p_value for analysis in past], dtype=float)
        rows = rows[np.isnan(p_values[rows])]
        p_values[rows] = self.repeated_p_values_at(rows)
        return p_values

    def repeated_p_values_at(self, rows: ArrayLike) -> Floats:
        """At those tested rows, counted from 0 and in order, however long the table is."""
        rule, asked = self.design.plan.success, np.arange(self.tested)[np.ravel(rows)]
        testing = (
            rule.tested(self.schedule)
            if rule.takes_alpha or rule.from_theory
            else self.at_plan_alpha.bounds.success >= 0
        )
        p_values, blocks = np.full(asked.size, np.nan), np.where(testing[asked], asked // _ROWS_AT_ONCE, -1)
        for block in np.unique(blocks[blocks >= 0]):
            together = asked[blocks == block]
            search = self._repeating(int(together.max()) + 1)
            p_values[blocks == block] = search.at(together, alone=bool(testing.sum() == 1))
        return p_values

    def _repeating(self, rows: int) -> RepeatedPValues:
        """The search for the repeated p-values of the first so many rows."""
        design, rule, seen = self.design, self.design.plan.success, np.arange(rows)
        kept, whole = np.union1d(seen, len(self.schedule) - 1), self.at_plan_alpha.bounds
        schedule = self.schedule.only(kept)
        solution = replace(self.at_plan_alpha, bounds=schedule.bounds(whole.success[kept], whole.futility[kept]))
        split_test = SplitTest(rule.test, design.plan.null_ve, schedule)
        vaccine = np.minimum(self.looks.vaccine[seen], schedule.most[seen])
        needed = np.where(self.by_p_value[seen], self.p_values[seen], split_test.levels_needed(seen, vaccine))
        if self.analyses and rule.test == "exact":
            # The exact search knows only counts, so each analysis stands as the best count that is no better than it.
            levels = np.append(needed, np.zeros(kept.size - rows))
            equivalent = np.minimum(split_test.bounds(levels / SAME_SPLIT, schedule.most) + 1, schedule.most)[seen]
            vaccine = np.maximum(equivalent, vaccine) if rule.on_crude_split else equivalent
        rejected = (self if self.judged_at == design.plan.alpha else self.at_alpha(design.plan.alpha)).successes[seen]
        return RepeatedPValues(
            rule,
            design.hypothesis,
            schedule,
            solution,
            design.binding,
            vaccine,
            needed,
            self._estimate_reached[seen],
            rejected,
        )

    @cached_property
    def margins(self) -> list[Margin]:
        """Every null in the order of testing, where the plan has several. One counts once all before it do."""
        margins: list[Margin] = []
        for null in self.design.plan.nulls if self.design.plan.margins else ():
            crossed, alpha = self._ruled_out(null)
            earlier = margins[-1].look if margins else 0
            if self.decision == "harm" or earlier is None:
                margins.append(Margin(null, "not tested", None, alpha))
            elif crossed.any():
                margins.append(Margin(null, "success", max(int(crossed.argmax()) + 1, earlier), alpha))
            else:
                margins.append(Margin(null, "not shown" if self.ended else "continue", None, alpha))
        return margins

    def _ruled_out(self, null: float) -> tuple[Bools, float]:
        """Whether each row up to the deciding one rules out this null by itself, and the type I error against it."""
        plan, rows = self.design.plan, slice(self.deciding_look + 1)
        if null == plan.null_ve:
            return self.successes[rows], self.alpha
        levels = self.nominal_alphas
        most = self.design.reference.alpha * self.judged_at / plan.alpha
        bounds = margin_bounds(null, plan.success.test, self.schedule, levels, most)
        alpha = float(alpha_by_look(bounds, self.schedule.shares(null), binding=False).sum())
        significant = self._p_values(null)[rows] < levels[rows]
        on_split = (self.looks.vaccine[rows] <= bounds.success[rows]) & (significant | (plan.success.test != "exact"))
        return np.where(self.by_p_value[rows], significant, on_split), self.alpha if self.by_normal_theory else alpha
