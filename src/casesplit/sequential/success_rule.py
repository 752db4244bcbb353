"""What every efficacy rule has, and how its boundaries are joined to a futility rule's.

A rule's own file says what it would allow: the furthest each boundary may go, the alpha that may be spent by each
analysis, or both. Design applies that to the planned analyses and monitoring to the real ones. An analysis's boundaries
depend only on that analysis and those before it, so a later analysis never changes a past decision.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from casesplit.core.arrays import Bools, Floats, Ints, floats
from casesplit.sequential.bounds import Bounds, estimate_ceiling
from casesplit.sequential.futility_rule import FutilityProposal, FutilityRule, no_such_look
from casesplit.sequential.levels import SplitTest, Statistic
from casesplit.sequential.recursion import alpha_by_look, success_chance
from casesplit.sequential.schedule import Hypothesis, Schedule, Solution
from casesplit.sequential.schema import Conflict, LookNumbers, PriorSpec, Section, Ve
from casesplit.sequential.search import first_true
from casesplit.sequential.spending import SAME_SPLIT, Budget, spend

_NO_SHARE = 1e-300  # dividing by less would overflow


@dataclass(frozen=True, eq=False)
class RuleInputs:
    """What an efficacy rule is given to propose boundaries from.

    `ceiling` is the most that each boundary may be, and -1 where an analysis does not test efficacy. `with_futility`
    joins efficacy boundaries to the futility boundaries that are `binding`, if any are.
    """

    hypothesis: Hypothesis
    schedule: Schedule
    alpha: float
    ceiling: Ints
    binding: bool
    with_futility: Callable[[Ints], Bounds]


class EfficacyProposal(NamedTuple):
    """The efficacy boundaries that a rule proposes.

    Where `allowed` is not NaN, the boundary is then lowered until the cumulative type I error is within it.
    `thresholds` are a posterior rule's. `stated` has the boundaries as they were, where the rule has itself made them
    stricter.
    """

    bounds: Ints
    allowed: Floats | None = None
    thresholds: tuple[float, float] | None = None
    stated: Ints | None = None


class SuccessRule(Section):
    """The base of every efficacy rule. A subclass gives `propose` and `describe`."""

    # Whether its boundaries come from a search over whole designs, futility included.
    searched: ClassVar[bool] = False
    # Whether it decides by a prior.
    bayesian: ClassVar[bool] = False
    # Whether it is stated on the crude case split, which must then cross its boundary whatever the primary analysis.
    on_crude_split: ClassVar[bool] = True
    # The refusal, where no size keeps alpha under its stated figures. Without one, the rule stands as it is stated.
    too_lenient: ClassVar[Conflict | None] = None

    rule: str
    at: LookNumbers | None = Field(None, description="The analyses that test efficacy, from 1; by default all.")
    min_estimate: Ve | None = Field(None, description="The observed VE must also be at least this.")
    prior: PriorSpec | None = Field(None, description="The prior of the analysis. Only a posterior rule decides by it.")

    def propose(self, inputs: RuleInputs) -> EfficacyProposal:
        """The rule's own part: the furthest that each boundary may go, the alpha to spend by each analysis, or both."""
        raise NotImplementedError

    def describe(self, hypothesis: Hypothesis, solution: Solution) -> str:
        """The rule as the SAP text states it, without the last full stop."""
        raise NotImplementedError

    @property
    def takes_alpha(self) -> bool:
        """Whether it has boundaries of its own at any alpha. A rule that is stated in figures does not."""
        return True

    @property
    def test(self) -> Statistic:
        """What is compared with each analysis's nominal level."""
        return "exact"

    @property
    def from_theory(self) -> bool:
        """Whether its levels are stated or come from normal theory, so that only the recursion tells their worth."""
        return False

    def named_levels(self, hypothesis: Hypothesis, schedule: Schedule, alpha: float) -> Floats:
        """The nominal levels that the rule itself names, with NaN where it names none. A lone test has all alpha."""
        tested = self.tested(schedule)
        return np.asarray(np.where(tested & (tested.sum() == 1), alpha, np.nan))

    def normal_levels(self, hypothesis: Hypothesis, schedule: Schedule) -> Floats | None:
        """The nominal levels from which normal theory would size the trial; None if the rule has no such form."""
        return None

    def look_conflicts(self, looks: int | None, cases: tuple[int, ...] | None) -> Iterator[Conflict]:
        """Mistakes against the number of `looks` and the most vaccine `cases` at each, where the plan fixes these."""
        if self.at is None:
            return
        if looks is None:
            yield Conflict("at", 'at does not go with looks = "every"', "use min_cases to put off the first analysis")
        elif max(self.at, default=0) > looks:
            yield no_such_look(max(self.at), looks)
        elif looks not in self.at:
            yield Conflict("at", "at leaves out the final analysis, which must test efficacy", f"add {looks}")

    def alpha_conflicts(self, alpha: float) -> Iterator[Conflict]:
        yield from ()

    def tested(self, schedule: Schedule) -> Bools:
        return schedule.among(self.at) | schedule.final

    def ceiling(self, schedule: Schedule) -> Ints:
        """The most vaccine cases that `min_estimate` lets succeed at each analysis; -1 where efficacy is not tested."""
        most = estimate_ceiling(schedule.cases, schedule.ratios, self.min_estimate, schedule.count)
        return np.where(self.tested(schedule), most, -1)

    def bounds(
        self, hypothesis: Hypothesis, schedule: Schedule, alpha: float, futility: FutilityRule | None = None
    ) -> Solution:
        """The boundaries at those analyses. At an alpha that is not the plan's, the schedule must refer to a design."""
        if schedule.design is None:
            return self._planned(hypothesis, schedule, alpha, futility)
        if futility is None and self.takes_alpha and alpha != hypothesis.alpha:
            # Only futility would carry over from the boundaries at the plan's alpha.
            no_boundaries = Solution(schedule.bounds(np.full(len(schedule), -1)))
            return self.at_alpha(no_boundaries, hypothesis, schedule, alpha, binding=False)
        # Recorded boundaries belong to the alpha that they were used at.
        at_plan_alpha = self.usable_alpha(hypothesis, alpha) == hypothesis.alpha
        base = self._realised(hypothesis, schedule if at_plan_alpha else schedule.without_record, futility)
        return self.at_alpha(base, hypothesis, schedule, alpha, futility is not None and futility.binding)

    def usable_alpha(self, hypothesis: Hypothesis, alpha: float) -> float:
        """How much of `alpha` the rule can use: one that is stated in figures takes no more than the plan's."""
        return alpha if self.takes_alpha else min(alpha, hypothesis.alpha)

    def at_alpha(
        self, base: Solution, hypothesis: Hypothesis, schedule: Schedule, alpha: float, binding: bool
    ) -> Solution:
        """The boundaries at another `alpha`, from `base`, those at the plan's.

        Futility stays: the trial is run by it.
        """
        assert schedule.design is not None
        if self.usable_alpha(hypothesis, alpha) == hypothesis.alpha:
            return base
        if not self.takes_alpha:
            return Solution(self.in_proportion(base.bounds, hypothesis, schedule, alpha, binding), base.thresholds)
        proposal = self.propose(self.inputs_at(base.bounds, hypothesis, schedule, alpha, binding))
        alpha_limit = schedule.design.alpha * alpha / hypothesis.alpha
        budget = self._budget(proposal, hypothesis, schedule, alpha_limit)
        success = self._within_alpha(proposal.bounds, budget, alpha_limit, hypothesis, schedule, binding)
        widest = Bounds(schedule.cases, success, base.bounds.futility.copy(), schedule.count)
        _keep(schedule.recorded_bounds, widest, budget)
        bounds = spend(widest, alpha=budget, beta=None, binding=binding, only_cut=proposal.allowed is None)
        return Solution(bounds, proposal.thresholds)

    def _within_alpha(
        self,
        success: Ints,
        budget: Budget | None,
        alpha_limit: float,
        hypothesis: Hypothesis,
        schedule: Schedule,
        binding: bool,
    ) -> Ints:
        """The boundaries, cut so that no exact p-value that succeeds is above the alpha to be spent by then.

        Spending alone ensures that, unless the exposure ratio drifts or the rule is followed as written. Binding
        futility frees alpha by design, so there a p-value may rightly be a little above it.
        """
        steady = (schedule.ratios == schedule.ratios[0]).all()
        if self.test != "exact" or binding or (steady and not schedule.as_written):
            return success.copy()
        allowed = np.full(len(schedule), alpha_limit) if budget is None else np.fmin(budget.allowed, alpha_limit)
        return SplitTest("exact", hypothesis.null, schedule).bounds(allowed * SAME_SPLIT, success)

    def inputs_at(
        self, base: Bounds, hypothesis: Hypothesis, schedule: Schedule, alpha: float, binding: bool
    ) -> RuleInputs:
        """The rule's inputs at any `alpha`, with the futility boundaries of `base`, the boundaries at the plan's
        alpha.
        """
        ceiling, futility = self.ceiling(schedule), base.futility if binding else None
        if binding:
            ceiling[:-1] = np.minimum(ceiling, base.futility - 1)[:-1]
        return RuleInputs(
            hypothesis, schedule, alpha, ceiling, binding, lambda success: schedule.bounds(success, futility)
        )

    def in_proportion(
        self, base: Bounds, hypothesis: Hypothesis, schedule: Schedule, alpha: float, binding: bool
    ) -> Bounds:
        """The boundaries at another `alpha`, for a rule that is stated in figures.

        Each interim analysis spends the same fraction of alpha as it does under `base`, and the last has the rest.
        """
        assert schedule.design is not None
        allowed = alpha * _proportions(base, hypothesis, schedule, binding)
        ceiling = base.success
        if alpha > schedule.design.alpha:
            ceiling = np.where(base.success < 0, -1, self.ceiling(schedule))
        budget = Budget(allowed, schedule.shares(hypothesis.null))
        success = self._within_alpha(ceiling, budget, alpha, hypothesis, schedule, binding)
        widest = Bounds(base.cases, success, base.futility.copy(), base.count)
        _keep(schedule.recorded_bounds, widest, budget)
        return spend(widest, alpha=budget, beta=None, binding=binding)

    def allowed_for_each_alpha(
        self, base: Bounds, hypothesis: Hypothesis, schedule: Schedule, binding: bool
    ) -> Floats | None:
        """The share of the plan's alpha that may be spent by each analysis, if there is any limit."""
        assert schedule.design is not None
        if not self.takes_alpha:
            return _proportions(base, hypothesis, schedule, binding)
        proposal = self.propose(self.inputs_at(base, hypothesis, schedule, hypothesis.alpha, binding))
        budget = self._budget(proposal, hypothesis, schedule, schedule.design.alpha)
        return None if budget is None else budget.allowed / hypothesis.alpha

    def alphas_allowing(self, spent: Floats, shares: Floats, schedule: Schedule) -> Floats:
        """The overall alpha at which each analysis may have `spent` so much.

        Most rules keep their `shares` at any alpha.
        """
        return floats(np.divide(spent, shares, out=np.ones_like(spent), where=~(shares <= _NO_SHARE)))

    def least_alphas(self, inputs: RuleInputs, looks: Ints, vaccine: Ints) -> Floats | None:
        """The repeated p-values of those splits, if they need no search. From a rule of levels, only a floor."""
        return None

    def levels_at(self, hypothesis: Hypothesis, schedule: Schedule, alpha: float) -> Floats:
        """The named levels at any alpha. Stated ones move in proportion."""
        if self.takes_alpha:
            return self.named_levels(hypothesis, schedule, alpha)
        return np.minimum(self.named_levels(hypothesis, schedule, hypothesis.alpha) * (alpha / hypothesis.alpha), 1)

    def nominal_alphas(self, hypothesis: Hypothesis, schedule: Schedule, alpha: float, success: Ints) -> Floats:
        """The one-sided nominal level that gives the boundary `success` at each analysis; NaN where none does."""
        test = SplitTest(self.test, hypothesis.null, schedule)
        implied, named = test.levels_of(success), self.named_levels(hypothesis, schedule, alpha)
        # A level that the plan states is shown as stated, even where `min_estimate` is the stricter.
        ceiling = self.ceiling(schedule) if self.from_theory else schedule.most
        at_named = test.bounds(named, np.where(named > 0, ceiling, -1))
        levels = np.where((at_named == success) & (named > 0), named, implied)
        if self.test != "exact" or not (levels > alpha).any():
            return levels
        # A level is rounded up from the p-value at its boundary, but not past alpha, or the rule's own if that is more.
        spent = success_chance(schedule.bounds(success), schedule.shares(hypothesis.null))
        alpha_limit = max(alpha, spent * SAME_SPLIT)
        return np.where(
            test.p_values(np.arange(success.size), success) < alpha_limit, np.minimum(levels, alpha_limit), levels
        )

    def final_bounds(self, hypothesis: Hypothesis, totals: Schedule, design: Solution, planned: Schedule) -> Ints:
        """The planned final boundary, moved by its nominal level to each exposure ratio of `totals`."""
        last = np.full(2, len(planned) - 1)
        counts = design.bounds.success[-1] + np.arange(2)  # the last that succeeds, and the first that fails
        either_side = SplitTest("exact", hypothesis.null, planned).p_values(last, counts)
        ceiling = estimate_ceiling(totals.cases, totals.ratios, self.min_estimate, totals.count)
        return SplitTest("exact", hypothesis.null, totals).bounds(np.full(len(totals), either_side.mean()), ceiling)

    def _planned(
        self, hypothesis: Hypothesis, schedule: Schedule, alpha: float, futility: FutilityRule | None
    ) -> Solution:
        """The efficacy and futility boundaries of a design, on its planned schedule."""
        binding = futility is not None and futility.binding
        looks_ahead = futility is not None and futility.looks_ahead
        ceiling, no_futility = self.ceiling(schedule), FutilityProposal(schedule.most + 1)

        @cache
        def futility_given(final_bound: int) -> FutilityProposal:
            if futility is None:
                return no_futility
            return futility.propose(hypothesis, schedule, np.full(len(schedule), final_bound))

        def with_futility(success: Ints) -> Bounds:
            return _with_futility(success, futility_given(int(success[-1]) if looks_ahead else 0), hypothesis, schedule)

        proposal = self.propose(
            RuleInputs(hypothesis, schedule, alpha, ceiling, binding, with_futility if binding else schedule.bounds)
        )
        if proposal.allowed is None:
            return Solution(with_futility(proposal.bounds), proposal.thresholds)
        budget = Budget(proposal.allowed, hypothesis.null_share)

        def spend_alpha(stops: FutilityProposal, *, futility_overrides: bool) -> Bounds:
            success = proposal.bounds
            if futility_overrides:
                success = np.where(schedule.final, success, np.minimum(success, stops.bounds - 1))
            widest = Bounds(schedule.cases, success, stops.bounds, schedule.count)
            return spend(widest, alpha=budget, beta=_beta(stops, hypothesis, schedule), binding=binding)

        if not looks_ahead:
            overrides = futility is not None and futility.overrides_efficacy
            return Solution(spend_alpha(futility_given(0), futility_overrides=overrides))
        without_futility = spend_alpha(no_futility, futility_overrides=False).success
        if not binding:
            return Solution(with_futility(without_futility))

        # Futility looks ahead to the final boundary, and by binding frees alpha for it. Take the highest that agrees.
        @cache
        def ending_at(final_bound: int) -> Bounds:
            solved = spend_alpha(futility_given(final_bound), futility_overrides=True)
            return schedule.bounds(np.append(solved.success[:-1], final_bound), solved.futility)

        def exceeds_alpha(final_bound: int) -> bool:
            return success_chance(ending_at(final_bound), hypothesis.null_share) > float(budget.allowed[-1])

        return Solution(ending_at(first_true(exceeds_alpha, 0, int(ceiling[-1]), int(without_futility[-1]) + 1) - 1))

    def _realised(self, hypothesis: Hypothesis, schedule: Schedule, futility: FutilityRule | None) -> Solution:
        """The boundaries at the plan's alpha for the analyses as they were taken.

        The first analyses keep their boundaries if they are on record, or just as planned. The others are worked out
        afresh.
        """
        design, binding = schedule.design, futility is not None and futility.binding
        assert design is not None
        if schedule.on_plan == len(schedule) and schedule.recorded_bounds is None:
            return Solution(schedule.planned_bounds(), design.solution.thresholds)
        stops = FutilityProposal(schedule.most + 1)
        if futility:
            finals = stops.bounds
            if futility.looks_ahead:
                ratios, which = np.unique(schedule.ratios, return_inverse=True)
                finals = self.final_bounds(hypothesis, schedule.totals_at(ratios), design.solution, design.schedule)
                finals = finals[which]
            stops = futility.propose(hypothesis, schedule, finals)
        known = [bounds for bounds in (schedule.planned_bounds(), schedule.recorded_bounds) if bounds]
        known_looks = max(map(len, known), default=0)
        for bounds in known:
            stops.bounds[: len(bounds)] = bounds.futility
        if stops.allowed is not None:
            stops.allowed[:known_looks] = np.nan

        def with_futility(success: Ints) -> Bounds:
            return _with_futility(success, stops, hypothesis, schedule) if binding else schedule.bounds(success)

        proposal = self.propose(
            RuleInputs(hypothesis, schedule, hypothesis.alpha, self.ceiling(schedule), binding, with_futility)
        )
        budget = self._budget(proposal, hypothesis, schedule, design.alpha)
        success = self._within_alpha(proposal.bounds, budget, design.alpha, hypothesis, schedule, binding)
        if futility and futility.looks_ahead and binding and proposal.allowed is not None:
            success = np.minimum(success, stops.bounds - 1)  # as in the design, futility wins an overlap
        widest = Bounds(schedule.cases, success, stops.bounds, schedule.count)
        beta = _beta(stops, hypothesis, schedule)
        for bounds in known:
            _keep(bounds, widest, budget)
        solved = spend(widest, alpha=budget, beta=beta, binding=binding, only_cut=proposal.allowed is None)
        if proposal.allowed is not None:
            return Solution(solved, proposal.thresholds)
        tightened = solved.success < (proposal.bounds if proposal.stated is None else proposal.stated)
        tightened[:known_looks] = False
        return Solution(solved, proposal.thresholds, tightened)

    def _budget(
        self, proposal: EfficacyProposal, hypothesis: Hypothesis, schedule: Schedule, alpha_limit: float
    ) -> Budget | None:
        """The cumulative alpha that each analysis may spend off the plan: as proposed, or else `alpha_limit`.

        There is no such limit for a rule that is followed as written, or for an asymptotic test, which is held to alpha
        by its own theory.
        """
        allowed = np.full(len(schedule), np.nan) if proposal.allowed is None else proposal.allowed.copy()
        if not schedule.as_written and self.test == "exact":
            allowed[np.isnan(allowed)] = alpha_limit
        elif proposal.allowed is None:
            return None
        return Budget(allowed, schedule.shares(hypothesis.null))


def _keep(known: Bounds | None, widest: Bounds, budget: Budget | None) -> None:
    """Write the `known` boundaries over the first of `widest`, and exempt them from the budget."""
    if known is None:
        return
    widest.success[: len(known)], widest.futility[: len(known)] = known.success, known.futility
    if budget:
        budget.allowed[: len(known)] = np.nan


def _proportions(base: Bounds, hypothesis: Hypothesis, schedule: Schedule, binding: bool) -> Floats:
    """The fraction of the design's type I error that `base` spends by each analysis; 1 at the last."""
    assert schedule.design is not None
    total = schedule.design.type_one_error or schedule.design.alpha
    spent = _spent_by(base, schedule, hypothesis.null, binding)
    return np.where(schedule.final, 1.0, np.minimum(spent / total * SAME_SPLIT, 1))


@lru_cache(maxsize=8)
def _spent_by(base: Bounds, schedule: Schedule, null: float, binding: bool) -> Floats:
    return alpha_by_look(base, schedule.shares(null), binding).cumsum()


def _beta(stops: FutilityProposal, hypothesis: Hypothesis, schedule: Schedule) -> Budget | None:
    return None if stops.allowed is None else Budget(stops.allowed, schedule.shares(hypothesis.target))


def _with_futility(success: Ints, stops: FutilityProposal, hypothesis: Hypothesis, schedule: Schedule) -> Bounds:
    """Join efficacy boundaries to futility ones, spending the type II error where the futility rule asks for that."""
    if stops.allowed is None:
        return schedule.bounds(success, stops.bounds)
    widest = Bounds(schedule.cases, success, stops.bounds, schedule.count)
    return spend(widest, alpha=None, beta=_beta(stops, hypothesis, schedule), binding=False)
