"""One endpoint's estimates of VE, its adjusted inference and its conditional power."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from casesplit.core.arrays import Floats, Ints, floats
from casesplit.core.percent import as_typed
from casesplit.core.scales import ve_from_split
from casesplit.designs.borrowing import error_rates
from casesplit.inference.analysis import Analysis, analyze
from casesplit.inference.borrowing import borrowing_of
from casesplit.inference.borrowing_sweep import BorrowingSweep
from casesplit.inference.posterior.distribution import Posterior
from casesplit.inference.posterior.update import posterior
from casesplit.inference.primary import EXACT, SMALLEST_TAIL, Estimate
from casesplit.monitoring.conditional_power import ExactConditionalPower, NormalConditionalPower
from casesplit.monitoring.decision import SequentialDecision
from casesplit.priors.base import Prior
from casesplit.sequential.adjusted import Adjusted, confidence_sequence, exact_limits, stagewise, stagewise_normal
from casesplit.sequential.conditional_power import NormalContinuation
from casesplit.sequential.harm import watched
from casesplit.sequential.level_rule import informative

LATEST_LOOKS_WITH_INTERVALS = 100


class Repeated(NamedTuple):
    """At each tested row, by the plan's own statistic. The level is 1 - 2 times the row's nominal alpha."""

    lower: Floats
    upper: Floats
    ve: Floats
    methods: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class Findings(SequentialDecision):
    """`level` is that of every interval but the repeated ones, and `at` has further VEs for conditional power."""

    level: float
    at: tuple[float, ...]
    has_expected_cases: bool

    @property
    def accrued(self) -> Floats:
        """At each row, what the analyses are timed by: the cases that the plan counts, or the participants enrolled."""
        if self.design.plan.enrolled and self.looks.enrolled is not None:
            return self.looks.enrolled
        return floats(self.looks.counted(self.design.plan.count))

    @property
    def planned_accrual(self) -> Ints:
        """The same at each planned analysis."""
        enrolled = self.design.plan.enrolled
        return np.array(enrolled) if enrolled and self.looks.enrolled is not None else self.design.bounds.cases

    @cached_property
    def information_fractions(self) -> Floats:
        """At each row. An endpoint that is analysed with another has that one's."""
        if not self.observed.ends_at_total and self.looks.spending_time is not None:
            return self.looks.spending_time
        return floats(self.accrued / self.planned_accrual[-1])

    @property
    def planned_analysis(self) -> int | None:
        """The planned analysis, from 0, that the deciding one is taken as; None if it is unplanned or untested."""
        row, schedule = self.deciding_look, self.schedule
        return int(schedule.planned_looks[row]) if schedule.tested[row] and not schedule.extra[row] else None

    @property
    def skipped_analyses(self) -> list[int]:
        """The planned interim analyses, from 0, that were due before the deciding one and have no row."""
        row, schedule = self.deciding_look, self.schedule
        if self.design.plan.looks == "every" or not (self.observed.ends_at_total and schedule.tested[row]):
            return []
        performed = schedule.planned_looks[: row + 1][(schedule.tested & ~schedule.extra)[: row + 1]]
        due = np.flatnonzero(((self.planned_accrual < self.accrued[row]) & schedule.planned.tested)[:-1])
        return [int(index) for index in np.setdiff1d(due, performed)]

    @property
    def _harm_is_primary(self) -> bool:
        return self.design.harm is not None and self.design.harm.counts_primary and self.looks.harm is None

    @cached_property
    def continuation(self) -> ExactConditionalPower | NormalConditionalPower | None:
        """While the trial may go on, as it may past a non-binding futility boundary, with cases to expect."""
        if self.ended or not self.has_expected_cases:
            return None
        look, bounds, harm = self.deciding_look, self.bounds, self.design.harm
        passed, vaccine = look + 1, int(self.looks.vaccine[look])
        control, plan = int(self.looks.control[look]), self.design.plan
        if (analysis := self.analyses.get(look)) and analysis.information > 0:
            # Of several analyses to come with the same cases, the last stands for all; one with no more has one more.
            later = np.maximum(bounds.cases[passed:], bounds.cases[look] + 1)
            distinct = np.diff(later, append=np.inf) > 0
            growth, levels = later / max(bounds.cases[look], 0.5), np.nan_to_num(self.nominal_alphas[passed:])
            to_come = NormalContinuation(
                analysis, plan.null_ve, growth[distinct], levels[distinct], plan.success.min_estimate
            )
            return NormalConditionalPower(vaccine, control, plan.predictive_prior, to_come)
        if harm and self._harm_is_primary:
            merged = watched(bounds, harm.cases, harm.bounds)
            bounds, passed = merged.bounds, int(merged.looks.searchsorted(look, side="right"))
        ahead = bounds.beyond(passed, int(self.bounds.cases[look]), vaccine)
        return ExactConditionalPower(vaccine, control, float(self.ratios[look]), plan.predictive_prior, ahead)

    @property
    def conditional_power(self) -> float | None:
        return self.continuation.power_at(self.design.plan.target_ve) if self.continuation else None

    @property
    def predictive_final(self) -> float | None:
        return self.continuation.predictive_final if self.continuation else None

    @property
    def predictive_any(self) -> float | None:
        return self.continuation.predictive_any if self.continuation else None

    @cached_property
    def adjusted(self) -> Adjusted | None:
        """After a stop, the stage-wise p-value, interval and median-unbiased estimate of the primary analysis."""
        if self.decision == "continue" or not self._continues_earlier_analyses:
            return None
        if self.analyses or self.by_normal_theory:
            return self._stagewise_normal()
        bounds = self.bounds if self.design.binding else self.bounds.without_futility()
        look, may_stop, harm = self.deciding_look, self.bounds.futility.copy(), None
        if self.harm and self.design.harm and self._harm_is_primary and bounds.count == "all":
            harm = self.design.harm.cases, self.design.harm.bounds
            may_stop[:look] = np.maximum(
                np.minimum(may_stop[:look], self.harm.bounds[:look]), bounds.success[:look] + 1
            )
        vaccine, null = int(self.looks.vaccine[look]), self.design.plan.null_ve
        ratios = self.schedule.period_ratios
        return stagewise(bounds, ratios, look, vaccine, null=null, level=self.level, may_stop=may_stop, harm=harm)

    @property
    def _continues_earlier_analyses(self) -> bool:
        """Whether the deciding analysis has lost no case to a withdrawal. The stage-wise ordering needs that."""
        look = self.deciding_look
        return bool(self.looks.counted(self.bounds.count)[look] == self.bounds.cases[look])

    def _stagewise_normal(self) -> Adjusted:
        look, cases = self.deciding_look, self.schedule.cases
        tested = informative(
            self.schedule, np.append(self.nominal_alphas[:look] > 0, np.zeros(len(cases) - look, bool))
        )
        earlier = tested[cases[tested] < cases[look]]
        rows = np.append(earlier, look)
        analyses = [self.primary(row) for row in rows.tolist()]
        information = floats([analysis.information for analysis in analyses])
        # An estimated information can fall, and means little with an empty arm. The cases then stand in.
        if (np.diff(information, prepend=0) <= 0).any() or not all(-np.inf < each.estimate < 1 for each in analyses):
            information = floats(cases[rows])
        return stagewise_normal(
            self.primary(look),
            information,
            self.nominal_alphas[earlier],
            null=self.design.plan.null_ve,
            level=self.level,
        )

    def estimate_at(self, row: int) -> Estimate:
        """The primary analysis of any row. Its interval is alpha-adjusted if the row tested efficacy."""
        row %= self.looks.cases.size
        tested = row <= self.deciding_look and self.nominal_alphas[row] < 0.5
        level = 1 - 2 * max(float(self.nominal_alphas[row]), SMALLEST_TAIL) if tested else self.level
        return self.primary(row).summary(self.design.plan.null_ve, level)

    @property
    def estimated_row(self) -> int:
        """From 0: the deciding row, or else the latest that tested efficacy, or else the latest."""
        tested = np.flatnonzero(self.schedule.tested[: self.deciding_look + 1])
        return int(tested[-1]) if tested.size and self.decision != "harm" else self.deciding_look

    @cached_property
    def estimate(self) -> Estimate:
        """The primary analysis at the deciding analysis, or else the latest."""
        return self.estimate_at(self.estimated_row)

    @cached_property
    def repeated(self) -> Repeated:
        rows, tails = slice(self.tested), np.minimum(self.nominal_alphas[: self.tested], 0.5)
        vaccine, control, ratios = self.looks.vaccine[rows], self.looks.control[rows], self.ratios[rows]
        lower, upper = np.where(np.isnan(tails), np.nan, exact_limits(vaccine, control, ratios, np.nan_to_num(tails)))
        ve, methods = ve_from_split(vaccine, control, ratios), [EXACT] * self.tested
        for row in self.rows_not_crude_exact:
            analysis = self.primary(row)
            ve[row], methods[row] = analysis.estimate, analysis.method
            if tails[row] > 0:
                lower[row], upper[row] = analysis.interval(1 - 2 * max(tails[row], SMALLEST_TAIL))
        return Repeated(lower, upper, ve, methods)

    @cached_property
    def sequence(self) -> tuple[Floats, Floats]:
        """Anytime-valid limits of the crude split. In a long table, only the deciding and latest rows have them."""
        size, looks = self.looks.cases.size, self.looks
        rows = np.union1d(np.arange(size)[-LATEST_LOOKS_WITH_INTERVALS:], [self.deciding_look])
        limits = np.full((2, size), np.nan)
        limits[:, rows] = confidence_sequence(looks.vaccine[rows], looks.control[rows], self.ratios[rows], self.level)
        limits[:, list(self.analyses)] = np.nan
        return limits[0], limits[1]

    def posterior(self, row: int, prior: Prior | None = None) -> Posterior:
        """Of a row's primary analysis, by default under the plan's prior."""
        prior, row = prior or self.design.plan.prior, row % self.looks.cases.size
        if analysis := self.analyses.get(row):
            return analysis.posterior(prior)
        return posterior(prior, self.looks.vaccine[row], self.looks.control[row], self.ratios[row])

    @cached_property
    def borrowing(self) -> BorrowingSweep | None:
        """Under a posterior rule whose prior borrows: the analysis of `estimate` at each weight on earlier evidence."""
        design, plan, row = self.design, self.design.plan, self.estimated_row
        borrowing = borrowing_of(plan.prior)
        if not (borrowing and plan.success.bayesian and self.schedule.tested[row] and self.solution.thresholds):
            return None
        interim, final = self.solution.thresholds
        # An endpoint that is analysed with another has no fixed numbers of cases, and its planned ones may be nominal.
        has_exact_rates = self.observed.ends_at_total and not plan.clusters
        return BorrowingSweep(
            borrowing,
            partial(self.posterior, row),
            plan.null_ve,
            self.level,
            final if self.schedule.final[row] else interim,
            plan.effect,
            partial(error_rates, design) if has_exact_rates else None,
        )

    @property
    def threshold_gives_the_decision(self) -> bool:
        """Under `borrowing`. A tightened boundary, a condition or a model's p-value can overrule the threshold."""
        assert self.borrowing is not None
        exceeded = self.posterior(self.estimated_row).prob_above(self.borrowing.null) > self.borrowing.certainty
        return bool(exceeded) == (self.decision == "success")

    def analysis(self, rows: int | slice) -> Analysis:
        """The crude analysis of those rows, with no allowance for interim analyses."""
        plan, looks = self.design.plan, self.looks
        timed = looks.time is not None and (np.array(looks.time)[:, rows] > 0).all()
        crude = analyze(
            looks.vaccine[rows],
            looks.control[rows],
            time=(looks.time[0][rows], looks.time[1][rows]) if looks.time and timed else None,
            ratio=None if timed else self.ratios[rows],
            prior=plan.prior,
            null=as_typed(plan.null_ve),
            level=self.level,
        )
        return replace(crude, settings=replace(crude.settings, effect=plan.effect))
