"""A plan with its boundaries, and the figures that follow from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core.arrays import Floats, floats
from casesplit.core.scales import share_from_ve
from casesplit.designs.case_count import harm_for, planned_schedule, power_of, with_harm
from casesplit.designs.characteristics import Characteristics, characteristics_of
from casesplit.designs.design_priors import UnderPrior, WeightedVes
from casesplit.plan.endpoint import EndpointPlan
from casesplit.plan.harm import HarmRule
from casesplit.priors.base import Prior
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.level_rule import normal_alpha_spent
from casesplit.sequential.levels import margin_bounds
from casesplit.sequential.recursion import alpha_by_look, reaching
from casesplit.sequential.rules.counts import EVEN_WEIGHT
from casesplit.sequential.schedule import Hypothesis, Reference, Schedule, Solution, realised_schedule
from casesplit.sequential.spending import SAME_SPLIT

_ROUNDING = 1e-12
_VES_AT_ONCE = 1_000  # which bounds the memory, even with an analysis at every case


class PlannedMargin(NamedTuple):
    """One of several nulls. `power` is the chance at the target that it is ruled out by the time the trial stops."""

    null: float
    bounds: Bounds
    alpha: float
    power: float


class AtAlpha(NamedTuple):
    """An endpoint's planned boundaries with one of the alphas that it may get. `spent` is their type I error."""

    alpha: float
    bounds: Bounds
    spent: float
    power: float


@dataclass(frozen=True, eq=False, repr=False)
class SolvedPlan:
    """One endpoint's plan with its boundaries, and the error rates that follow from them.

    `thresholds` are a posterior rule's interim and final ones. `lower_bound` is an optimal design's, on the expected
    cases. `at` has the true VEs that were asked for.
    """

    plan: EndpointPlan
    bounds: Bounds
    thresholds: tuple[float, float] | None = None
    lower_bound: float | None = None
    at: tuple[float, ...] = ()

    @property
    def total(self) -> int:
        return int(self.bounds.cases[-1])

    @property
    def binding(self) -> bool:
        return self.plan.binding

    @property
    def stops_for_futility(self) -> bool:
        """Whether any interim analysis has a futility boundary."""
        return bool((self.bounds.futility <= self.bounds.most)[:-1].any())

    @cached_property
    def hypothesis(self) -> Hypothesis:
        return self.plan.hypothesis

    @cached_property
    def schedule(self) -> Schedule:
        return planned_schedule(self.plan, self.bounds.cases)

    @cached_property
    def alpha_spent(self) -> Floats:
        """Cumulative, by analysis; with futility ignored unless it is binding."""
        return alpha_by_look(self.bounds, self.plan.null_share, self.binding).cumsum()

    @cached_property
    def nominal_alphas(self) -> Floats:
        """One-sided, by analysis. An analysis succeeds when its p-value is below this; NaN where it cannot."""
        return self.plan.success.nominal_alphas(self.hypothesis, self.schedule, self.plan.alpha, self.bounds.success)

    @property
    def alpha(self) -> float:
        return float(self.alpha_spent[-1])

    @property
    def power(self) -> float:
        _, at_target = self.hypotheses.power
        return float(at_target)

    @property
    def meets_alpha(self) -> bool:
        return self.alpha <= self.plan.alpha + _ROUNDING

    @property
    def by_model(self) -> bool:
        """Whether a Cox or Poisson model decides, so that `alpha` and `power` are only those of a test on the split."""
        return self.plan.success.test in ("cox", "poisson")

    @cached_property
    def cumulative_alpha(self) -> Floats:
        """The type I error by each analysis: exact or, for a model, that of its nominal levels by normal theory."""
        if not self.by_model:
            return self.alpha_spent
        return normal_alpha_spent(
            self.schedule, self.plan.success.levels_at(self.hypothesis, self.schedule, self.plan.alpha)
        )

    @property
    def stated_alpha(self) -> float:
        """The type I error that a conclusion gives. For a model, digits beyond five are the quadrature's error."""
        return float(f"{self.cumulative_alpha[-1]:.5g}") if self.by_model else self.alpha

    @property
    def exceeds_alpha(self) -> bool:
        return self.stated_alpha > self.plan.alpha + _ROUNDING

    @property
    def meets_power(self) -> bool:
        """Whether it reaches the plan's power, or the assurance that the plan asks for in its place."""
        if self.plan.assurance is not None:
            return self.design_priors[0].assurance >= self.plan.assurance - _ROUNDING
        return self.power >= self.plan.power - _ROUNDING

    def at_ves(self, ve: Any) -> Characteristics:
        return characteristics_of(self.bounds, self.plan, ve, self.harm)

    @cached_property
    def hypotheses(self) -> Characteristics:
        """The operating characteristics at the null VE, and then at the target."""
        return self.at_ves([self.plan.null_ve, self.plan.target_ve])

    @cached_property
    def characteristics(self) -> Characteristics:
        """At the VEs asked for; else at the null, the target, and round values between and beyond them."""
        null, target = self.plan.null_ve, self.plan.target_ve
        others = [round(ve, 2) for ve in ((null + target) / 2, target + 0.1, target + 0.2)]
        return self.at_ves(self.at or sorted({min(null, 0), null, target, *(ve for ve in others if ve < 1)}))

    @property
    def mean_cases(self) -> float:
        """The expected cases that an optimal design minimises."""
        weight = getattr(self.plan.success, "null_weight", EVEN_WEIGHT)
        return float(self.hypotheses.expected_cases @ [weight, 1 - weight])

    def under(self, prior: Prior) -> UnderPrior:
        """The figures of these boundaries when the true VE is drawn from a design prior."""
        plan, truth = self.plan, WeightedVes.of(prior, self.plan, self.bounds)
        in_parts = np.split(truth.ves, range(_VES_AT_ONCE, truth.ves.size, _VES_AT_ONCE))
        evaluated = (characteristics_of(self.bounds, plan, ves, self.harm) for ves in in_parts)
        successes, sizes = truth.weights * np.hstack([(at.power, at.expected_cases) for at in evaluated])
        effective = truth.ves > plan.null_ve
        assurance = min(float(successes.sum()), 1.0)
        correct = min(float(successes @ effective) / assurance, 1.0) if assurance else np.nan
        cases = float(sizes.sum())
        if plan.count == "control" and not prior.has_moment(1, plan.ratio):
            cases = np.inf  # the vaccine arm's cases grow with the rate ratio, whose mean is infinite
        return UnderPrior(prior.spec, float(truth.weights @ effective), assurance, correct, cases)

    @cached_property
    def design_priors(self) -> list[UnderPrior]:
        return [self.under(prior) for prior in self.plan.design_priors]

    @property
    def assurance(self) -> float | None:
        """The chance of success, averaged over the plan's first design prior."""
        return self.design_priors[0].assurance if self.design_priors else None

    @cached_property
    def harm(self) -> HarmRule | None:
        return harm_for(self.plan, self.total)

    @cached_property
    def margins(self) -> list[PlannedMargin]:
        """Every null in the order of testing, where the plan has several."""
        return [self._margin(null) for null in self.plan.nulls] if self.plan.margins else []

    def _margin(self, null: float) -> PlannedMargin:
        """The boundaries against one null, with their type I error and their power at the target."""
        plan, bounds = self.plan, self.bounds
        if null != plan.null_ve:
            bounds = margin_bounds(null, plan.success.test, self.schedule, self.nominal_alphas, self.reference.alpha)
        # A path is followed until the trial stops, or this margin is ruled out.
        stops = self.schedule.bounds(np.maximum(bounds.success, self.bounds.success), self.bounds.futility)
        looks = zip(
            reaching(with_harm(stops, self.harm), plan.target_share),
            with_harm(bounds, self.harm).success.tolist(),
            strict=True,
        )
        power = sum(paths.at_most(success) for (paths, _, _), success in looks)
        alpha = alpha_by_look(bounds, self.schedule.shares(null), self.binding and null == plan.null_ve).sum()
        return PlannedMargin(null, bounds, float(alpha), min(power, 1.0))

    @cached_property
    def reference(self) -> Reference:
        """This design, as analyses that depart from the plan refer to it."""
        type_one_error = float(self.alpha_spent[-1])
        alpha_limit = self.plan.alpha if type_one_error <= self.plan.alpha + _ROUNDING else type_one_error * SAME_SPLIT
        return Reference(
            self.schedule, Solution(self.bounds, self.thresholds), type_one_error, alpha_limit, self.plan.as_written
        )

    def solution_for(self, schedule: Schedule, alpha: float | None = None) -> Solution:
        """The boundaries that the plan's rules give on `schedule`, at the plan's alpha or another."""
        plan = self.plan
        return plan.success.bounds(self.hypothesis, schedule, alpha or plan.alpha, plan.futility_rule)

    def bounds_for(
        self,
        cases: ArrayLike,
        ratios: ArrayLike | None = None,
        *,
        final: bool = True,
        alpha: float | None = None,
    ) -> Bounds:
        """The boundaries of analyses taken at `cases`, and unless the last is `final`, of those still planned.

        The exposure ratios are the cumulative ones at each analysis.
        """
        totals = np.asarray(cases, dtype=np.int64)
        cumulative_ratios = np.broadcast_to(floats(self.plan.ratio if ratios is None else ratios), totals.shape)
        tested = totals >= (self.plan.min_cases or 1)
        schedule = realised_schedule(self.reference, totals, cumulative_ratios, final=final, tested=tested)
        return self.solution_for(schedule, alpha).bounds

    def alpha_of(self, bounds: Bounds) -> float:
        """The type I error of other boundaries under this plan, with exposure as planned."""
        return float(alpha_by_look(bounds, self.plan.null_share, self.binding).sum())

    def power_of(self, bounds: Bounds, ve: float) -> float:
        """The power of other boundaries at that VE, with futility and the harm boundary obeyed."""
        return power_of(bounds, self.harm, float(share_from_ve(ve, self.plan.ratio)))

    def bounds_at(self, alpha: float) -> Bounds:
        """At the planned analyses, with another alpha to spend and the same futility boundaries."""
        return self.bounds_for(self.bounds.cases, alpha=alpha)

    def at_alpha(self, alpha: float) -> AtAlpha:
        """The boundaries, type I error and power that the planned analyses would have with another alpha."""
        bounds = self.bounds_at(alpha)
        return AtAlpha(alpha, bounds, self.alpha_of(bounds), self.power_of(bounds, self.plan.target_ve))

    def frozen(self) -> dict[str, Any]:
        """All that the search found, as plain data. `thawed` restores it."""
        success, futility = self.bounds.listed()
        boundaries = {"cases": self.bounds.cases.tolist(), "success": success, "futility": futility}
        return {**boundaries, "thresholds": self.thresholds and list(self.thresholds), "lower_bound": self.lower_bound}
