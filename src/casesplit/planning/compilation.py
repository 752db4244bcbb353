"""From a plan's rules to integer bounds at given looks."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core.arrays import Bools, Floats, Ints, floats
from casesplit.core.errors import InputError
from casesplit.planning.plan import Plan
from casesplit.planning.rules import Futility, Success
from casesplit.sequential import prospects
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.recursion import success_by_look, success_chance
from casesplit.sequential.spending import Budget, spend, spent
from casesplit.sequential.thresholds import PosteriorRule, estimate_ceiling

_MOST_ROUNDS = 10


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
    """Binding futility and success depend on each other. They alternate, and success, which keeps alpha, is last."""
    compiled = _success(plan, cases, cases + 1)
    futility = _futility(plan, compiled.bounds)
    for _ in range(_MOST_ROUNDS if plan.binding else 0):
        binding = futility
        compiled = _success(plan, cases, binding)
        if np.array_equal(futility := _futility(plan, compiled.bounds), binding):
            break
    else:
        futility = compiled.bounds.futility if plan.binding else futility
    return Compiled(Bounds.of(cases, compiled.bounds.success, futility), compiled.thresholds)


def _success(plan: Plan, cases: Ints, futility: Ints) -> Compiled:
    """The success bounds, were `futility` binding."""
    rule = plan.success
    ceiling = estimate_ceiling(cases, plan.ratio, rule.min_estimate)
    if rule.at_most is not None:
        given = [-1 if bound is None else bound for bound in rule.at_most]
        return Compiled(Bounds.of(cases, np.minimum(given, ceiling), futility))
    if rule.rule == "spending":
        alpha = Budget(allowance(rule, plan.alpha, cases / cases[-1]), plan.null_share)
        beta = _beta_budget(plan, cases) if plan.binding else None
        return Compiled(Bounds.of(cases, *spend(cases, ceiling, futility, alpha=alpha, beta=beta, binding=True)))
    posterior = PosteriorRule(plan.prior, plan.null_ve, cases, plan.ratio)
    thresholds = np.append(np.full(cases.size - 1, rule.interim or np.nan), rule.final or np.nan)
    free, none = np.isnan(thresholds), np.full_like(cases, -1)
    success = posterior.bounds(thresholds, none, np.where(free, none, ceiling))
    calibrated = rule.final or 1.0
    if free.any():

        def keeps_alpha(bounds: Ints) -> bool:
            return success_chance(Bounds.of(cases, bounds, futility), plan.null_share) <= plan.alpha

        success, calibrated = posterior.calibrate(success, ceiling, free, keeps_alpha)
    return Compiled(Bounds.of(cases, success, futility), (rule.interim or calibrated, rule.final or calibrated))


def _beta_budget(plan: Plan, cases: Ints) -> Budget | None:
    if plan.futility is None or plan.futility.rule != "spending":
        return None
    allowed = allowance(plan.futility, 1 - plan.power, cases / cases[-1])
    return Budget(np.where(futility_looks(plan, cases.size), allowed, np.nan), plan.target_share)


def _futility(plan: Plan, bounds: Bounds) -> Ints:
    rule, cases = plan.futility, bounds.cases
    if rule is None:
        return cases + 1
    if rule.at_least is not None:
        return _given_futility(plan, rule.at_least, bounds)
    if rule.below is None:
        return spend(cases, bounds.success, cases + 1, alpha=None, beta=_beta_budget(plan, cases), binding=False)[1]
    ratios, final = np.full(cases.size, plan.ratio), np.full(cases.size, bounds.success[-1])
    tested = futility_looks(plan, cases.size)
    return prospects.futility_bounds(prospect_of(plan, rule), rule.below, cases, ratios, tested, int(cases[-1]), final)


def _given_futility(plan: Plan, at_least: tuple[int | None, ...], bounds: Bounds) -> Ints:
    given = np.array([n + 1 if bound is None else bound for bound, n in zip(at_least, bounds.cases, strict=True)])
    if plan.success.at_most is None:
        return given
    for look, (low, high) in enumerate(zip(plan.success.at_most, at_least, strict=True), start=1):
        if low is not None and high is not None and high <= low:
            raise InputError(
                f"futility.at_least is {high} at look {look}, where success.at_most is {low}; it must be higher"
            )
    return given
