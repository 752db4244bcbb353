"""What every futility rule has, and the kinds of rule that several files share."""

import math
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.core.rounding import counted, stated
from casesplit.inference.primary import ExactTest, PrimaryAnalysis
from casesplit.sequential import conditional_power
from casesplit.sequential.schedule import Hypothesis, Schedule
from casesplit.sequential.schema import ByLook, Conflict, Flag, LookNumbers, Section, analyses
from casesplit.sequential.spending import implied_beta, interpolate_spending


class FutilityProposal(NamedTuple):
    """What a futility rule asks for: boundaries or, where `allowed` is not NaN, a cumulative type II error."""

    bounds: Ints
    allowed: Floats | None = None


class Interim(NamedTuple):
    """An interim analysis whose primary analysis is not the crude split.

    `look` is its row of `schedule`, and `bound` the futility boundary that the crude split would have there.
    `to_final` carries the analysis on to the planned final one.
    """

    analysis: PrimaryAnalysis
    hypothesis: Hypothesis
    schedule: Schedule
    look: int
    bound: int
    to_final: conditional_power.NormalContinuation

    def is_beyond_boundary(self, ve: float) -> bool:
        """Whether its z against `ve` is worse than that of the crude split half a case inside the boundary."""
        schedule, look = self.schedule, self.look
        if self.bound > schedule.most[look]:
            return False
        vaccine = max(self.bound - 0.5, 0.25)
        control = schedule.cases[look] - vaccine if schedule.count == "all" else schedule.cases[look]
        boundary = ExactTest(vaccine=vaccine, control=float(control), ratio=float(schedule.ratios[look]))
        observed_z, boundary_z = (
            (analysis.log_ratio - math.log1p(-ve)) * math.sqrt(analysis.information)
            for analysis in (self.analysis, boundary)
        )
        return observed_z > boundary_z


class FutilityRule(Section):
    """The base of every futility rule. A subclass gives `propose` and `describe`."""

    # Whether it needs the final efficacy boundary.
    looks_ahead: ClassVar[bool] = False
    # Whether its planned boundaries stand even where they overlap the efficacy boundary, which then gives way.
    overrides_efficacy: ClassVar[bool] = False
    # Whether its boundaries come from the search for an optimal design.
    searched: ClassVar[bool] = False
    # Whether it decides by a prior.
    bayesian: ClassVar[bool] = False

    rule: str
    binding: Flag = Field(False, description="If true, the trial must stop, and the type I error relies on that.")
    at: LookNumbers | None = Field(None, description="The analyses that test it, from 1; by default all interims.")

    def propose(self, hypothesis: Hypothesis, schedule: Schedule, final_bounds: Ints) -> FutilityProposal:
        """The futility boundaries, or the type II error to spend, at the analyses of `schedule`.

        `final_bounds` is the final efficacy boundary as each analysis foresees it, for a rule that `looks_ahead`.
        """
        raise NotImplementedError

    def is_futile(self, interim: Interim) -> bool:
        """The rule applied to a stratified, clustered or model-based analysis, at an analysis that tests futility."""
        return interim.is_beyond_boundary(interim.hypothesis.null)

    def describe(self, hypothesis: Hypothesis) -> str:
        """The words that follow "the trial may stop for futility"."""
        return ""

    def tested(self, schedule: Schedule) -> Bools:
        """Whether each analysis tests futility. None does once the planned total is reached."""
        return schedule.among(self.at) & ~schedule.final & (schedule.cases < schedule.total)

    def look_conflicts(self, looks: int | None, cases: tuple[int, ...] | None) -> Iterator[Conflict]:
        """Mistakes against the number of `looks` and the most vaccine `cases` at each, where the plan fixes these."""
        if self.at and looks and max(self.at) > looks:
            yield no_such_look(max(self.at), looks)

    def by_look(self, values: tuple[float, ...], schedule: Schedule) -> Floats:
        """A value for each analysis of `schedule`, from one for all or one for each planned futility analysis."""
        if len(values) == 1:
            return np.full(len(schedule), values[0])
        return schedule.from_planned(values, self._interims(len(schedule.planned)), values[0])

    def list_conflicts(self, key: str, values: tuple[float, ...], looks: int | None) -> Iterator[Conflict]:
        """The mistake, if the list under `key` has neither one value nor one for each futility analysis."""
        wanted = len(self._interims(looks or 0)) if looks or self.at else None
        if len(values) not in (1, wanted) or not values:
            there = f"futility is tested at {analyses(wanted)}" if wanted is not None else "looks is not a number"
            problem = f"{key} has {counted(len(values), 'value')}, but {there}"
            yield Conflict(key, problem, "give one value, or one for each futility analysis", ("at",))

    def _interims(self, looks: int) -> tuple[int, ...]:
        """The numbers, from 1, of the analyses that test futility in a plan with that many `looks`."""
        return tuple(sorted(set(self.at) - {looks})) if self.at else tuple(range(1, looks))


def no_such_look(number: int, looks: int) -> Conflict:
    return Conflict("at", f"at has {number}, but the plan has {analyses(looks)}", "number the analyses from 1")


def in_turn(values: tuple[float, ...]) -> str:
    """The thresholds that are not 0, in words: "10%, then 30%"."""
    return ", then ".join(stated(value) for value in values if value)


class ThresholdRule(FutilityRule):
    """Stops when some chance is below a threshold."""

    below: ByLook = Field(description="Stop below this probability, or give one for each futility analysis.")

    def chance(self, interim: Interim) -> float:
        """The chance that is held against the threshold, by a primary analysis that is not the crude split."""
        raise NotImplementedError

    def is_futile(self, interim: Interim) -> bool:
        return bool(self.chance(interim) < self.by_look(self.below, interim.schedule)[interim.look])

    def tested(self, schedule: Schedule) -> Bools:
        return super().tested(schedule) & (self.by_look(self.below, schedule) > 0)

    def look_conflicts(self, looks: int | None, cases: tuple[int, ...] | None) -> Iterator[Conflict]:
        yield from super().look_conflicts(looks, cases)
        yield from self.list_conflicts("below", self.below, looks)


class FinalSuccessRule(ThresholdRule):
    """Stops when the final count is unlikely to meet the final boundary."""

    looks_ahead = True

    def final_success(self, hypothesis: Hypothesis) -> conditional_power.FinalSuccess:
        raise NotImplementedError

    def propose(self, hypothesis: Hypothesis, schedule: Schedule, final_bounds: Ints) -> FutilityProposal:
        below, tested = self.by_look(self.below, schedule), self.tested(schedule)
        if schedule.design:
            tested[: schedule.on_plan] = False  # the design has these already, and they are slow to work out
        return FutilityProposal(
            conditional_power.futility_bounds(self.final_success(hypothesis), below, schedule, tested, final_bounds)
        )


class FutilityCounts(FutilityRule):
    """Has boundaries for the planned analyses alone. Other analyses spend the type II error as those do."""

    def tested(self, schedule: Schedule) -> Bools:
        return super().tested(schedule) & (schedule.planned_looks >= 0)

    def propose(self, hypothesis: Hypothesis, schedule: Schedule, final_bounds: Ints) -> FutilityProposal:
        assert schedule.design is not None
        planned = schedule.design.solution.bounds
        bounds, spending = schedule.most + 1, self.tested(schedule)
        if schedule.as_written:
            # A stated count means something only at the cases that it was stated for.
            stated = spending & schedule.at_planned_cases
            bounds = np.where(stated, planned.futility[schedule.planned_looks], bounds)
            spending = spending & ~stated
        if not spending.any():
            return FutilityProposal(bounds)
        allowed = interpolate_spending(implied_beta(planned, hypothesis.target_share), schedule)
        return FutilityProposal(bounds, np.where(spending, allowed, np.nan))
