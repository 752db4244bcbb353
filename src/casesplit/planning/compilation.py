"""From a plan's rules to integer bounds at given looks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core.arrays import Bools, Floats, Ints, floats
from casesplit.planning.plan import Plan
from casesplit.planning.rules import Futility, Success
from casesplit.sequential import prospects
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.recursion import success_by_look, success_chance
from casesplit.sequential.search import first_true
from casesplit.sequential.spending import Budget, spend, spent
from casesplit.sequential.thresholds import PosteriorRule, estimate_ceiling


@dataclass(frozen=True, eq=False)
class Compiled:
    """`thresholds` are a posterior rule's interim and final ones, whether given or calibrated."""

    bounds: Bounds
    thresholds: tuple[float, float] | None = None


def looks_for(plan: Plan, total: int) -> Ints:
    """The cases at each look of a trial of `total` cases; they may coincide if it is very small."""
    if isinstance(plan.looks, tuple):
        return np.array(plan.looks)
    if plan.looks == "every":
        return np.arange(plan.min_cases or 1, total + 1)
    timing = floats(plan.timing) if plan.timing else np.arange(1, plan.looks + 1) / plan.looks
    return np.floor(timing * total + 0.5 + 1e-9).astype(np.int64)


def rises(cases: Ints) -> bool:
    """Whether each look has more cases than the one before."""
    return bool(cases.size and cases[0] > 0 and (cases[1:] > cases[:-1]).all())


def futility_looks(plan: Plan, looks: int) -> Bools:
    """Which looks may stop for futility before the end."""
    rule, numbers = plan.futility, np.arange(1, looks + 1)
    tested: Bools = numbers < looks
    if rule is None:
        return tested & (plan.success.rule == "optimal")
    if rule.at_least is not None:
        return tested & np.array([bound is not None for bound in rule.at_least], dtype=np.bool_)
    return tested if rule.at is None else tested & np.isin(numbers, rule.at)


def alpha_by_look(bounds: Bounds, share: ArrayLike, binding: bool) -> Floats:
    return success_by_look(bounds if binding else bounds.without_futility(), share)


def prospect_of(plan: Plan, rule: Futility) -> prospects.Prospect:
    if rule.rule == "predictive":
        return prospects.predictive(plan.predictive_prior)
    return prospects.conditional(None if rule.ve == "estimate" else plan.target_ve if rule.ve == "target" else rule.ve)


def allowance(rule: Success | Futility, total: float, fractions: ArrayLike) -> Floats:
    return spent(rule.function, rule.parameter, total, fractions)


def compile_rules(plan: Plan, cases: Ints) -> Compiled:
    rule, futility_for = plan.success, _futility_rule(plan, cases)
    ceiling = estimate_ceiling(cases, plan.ratio, rule.min_estimate)

    def completed(success: Ints) -> Bounds:
        return Bounds.of(cases, success, futility_for(success))

    if rule.at_most is not None:
        return Compiled(completed(np.minimum([-1 if bound is None else bound for bound in rule.at_most], ceiling)))
    if rule.rule == "spending":
        return Compiled(_spent(plan, cases, ceiling, futility_for))
    posterior = PosteriorRule(plan.prior, plan.null_ve, cases, plan.ratio)
    thresholds = np.append(np.full(cases.size - 1, rule.interim or np.nan), rule.final or np.nan)
    free, none = np.isnan(thresholds), np.full_like(cases, -1)
    success = posterior.bounds(thresholds, none, np.where(free, none, ceiling))
    calibrated = rule.final or 1.0
    if free.any():

        def keeps_alpha(tried: Ints) -> bool:
            bounds = completed(tried) if plan.binding else Bounds.of(cases, tried)
            return success_chance(bounds, plan.null_share) <= plan.alpha

        success, calibrated = posterior.calibrate(success, ceiling, free, keeps_alpha)
    return Compiled(completed(success), (rule.interim or calibrated, rule.final or calibrated))


def _spent(plan: Plan, cases: Ints, ceiling: Ints, futility_for: Callable[[Ints], Ints]) -> Bounds:
    rule = plan.futility
    alpha = Budget(allowance(plan.success, plan.alpha, cases / cases[-1]), plan.null_share)

    def within(futility: Ints, *, binding: bool) -> Bounds:
        most = np.append(np.minimum(ceiling, futility - 1)[:-1], ceiling[-1])
        bounds = spend(cases, most, futility, alpha=alpha, beta=_beta_budget(plan, cases), binding=binding)
        return Bounds.of(cases, *bounds)

    if rule is None or rule.below is None:
        return within(futility_for(ceiling) if rule and rule.at_least else cases + 1, binding=plan.binding)
    unbound = within(cases + 1, binding=False).success
    if not plan.binding:
        return Bounds.of(cases, unbound, futility_for(unbound))

    # Futility looks ahead to the final bound, and by binding frees alpha for it. Take the highest that agrees.
    @cache
    def ending_at(final: int) -> Bounds:
        found = within(futility_for(np.array([final])), binding=True)
        return Bounds.of(cases, np.append(found.success[:-1], final), found.futility)

    def too_lenient(final: int) -> bool:
        return success_chance(ending_at(final), plan.null_share) > plan.alpha

    return ending_at(first_true(too_lenient, 0, int(ceiling[-1]), int(unbound[-1]) + 1) - 1)


def _beta_budget(plan: Plan, cases: Ints) -> Budget | None:
    if plan.futility is None or plan.futility.rule != "spending":
        return None
    allowed = allowance(plan.futility, 1 - plan.power, cases / cases[-1])
    return Budget(np.where(futility_looks(plan, cases.size), allowed, np.nan), plan.target_share)


def _futility_rule(plan: Plan, cases: Ints) -> Callable[[Ints], Ints]:
    """The futility bounds, as a function of the success bounds."""
    rule = plan.futility
    if rule is None:
        return lambda _: cases + 1
    if rule.at_least is not None:
        given = [total + 1 if bound is None else bound for bound, total in zip(rule.at_least, cases, strict=True)]
        return lambda _: np.array(given)
    if (below := rule.below) is None:
        beta = _beta_budget(plan, cases)
        return lambda success: spend(cases, success, cases + 1, alpha=None, beta=beta, binding=False)[1]
    prospect, tested, ratios = (
        prospect_of(plan, rule),
        futility_looks(plan, cases.size),
        np.full(cases.size, plan.ratio),
    )

    @cache
    def before(final: int) -> Ints:
        finals = np.full(cases.size, final)
        return prospects.futility_bounds(prospect, below, cases, ratios, tested, int(cases[-1]), finals)

    return lambda success: before(int(success[-1]))
