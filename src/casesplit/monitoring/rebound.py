"""The bounds that a design's rules give at the looks that were actually taken.

A look's bounds depend only on that look and those before it, so a later row never changes a past decision.
"""

from dataclasses import dataclass

import numpy as np

from casesplit.core import binomial
from casesplit.core.arrays import Bools, Floats, Ints, floats
from casesplit.core.scales import share_from_ve
from casesplit.planning.compilation import allowance, futility_looks, prospect_of
from casesplit.planning.design import Design
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.prospects import futility_bounds
from casesplit.sequential.recursion import reaching
from casesplit.sequential.search import last_true
from casesplit.sequential.spending import Budget, spend
from casesplit.sequential.thresholds import PosteriorRule, estimate_ceiling

_SAME_SPLIT = 1 + 1e-9  # lets an error that was spent in the design be spent again, whatever the rounding


@dataclass(frozen=True, eq=False)
class Schedule:
    """The looks taken, then those still planned. The last is final.

    `ratios` is the exposure ratio up to each look, and `period_ratios` that of the person-time since the last.
    A look that is only `for_safety` has no bounds.
    """

    cases: Ints
    ratios: Floats
    period_ratios: Floats
    for_safety: Bools | bool = False


def exposure_ratios(time: tuple[Floats, Floats] | None, planned: float, looks: int) -> tuple[Floats, Floats]:
    """Up to each look and since the last. A period in which an arm gained no time takes the ratio up to it."""
    if time is None:
        return np.full(looks, planned), np.full(looks, planned)
    ratios = time[0] / time[1]
    vaccine, control = np.diff(time, prepend=0)
    return ratios, np.divide(vaccine, control, out=ratios.copy(), where=(vaccine > 0) & (control > 0))


def schedule_for(design: Design, taken: Schedule, *, final: bool) -> Schedule:
    """Add the looks still planned. Cases to come are taken to split by the exposure ratio so far."""
    planned = design.bounds.cases[(design.bounds.cases > taken.cases[-1]) & (not final)]
    ahead = np.full(planned.size, taken.ratios[-1])
    return Schedule(
        np.append(taken.cases, planned),
        np.append(taken.ratios, ahead),
        np.append(taken.period_ratios, ahead),
        np.append(np.broadcast_to(taken.for_safety, taken.cases.shape), np.zeros(planned.size, dtype=bool)),
    )


def rebound(design: Design, schedule: Schedule) -> Bounds:
    plan, cases = design.plan, schedule.cases
    kept = _looks_as_planned(design, schedule)
    if kept == len(design.bounds):
        return design.bounds
    is_final = np.arange(cases.size) == cases.size - 1
    untested = ((cases < (plan.min_cases or 1)) | schedule.for_safety) & ~is_final
    success = np.where(untested, -1, estimate_ceiling(cases, schedule.ratios, plan.success.min_estimate))
    tested = _futility_tested(design, cases) & ~is_final & ~untested
    futility = cases + 1
    alpha = beta = None
    if design.thresholds is None:
        alpha = Budget(_alpha_allowed(design, cases), share_from_ve(plan.null_ve, schedule.period_ratios))
        alpha.allowed[:kept] = np.nan
        if plan.success.rule != "spending" and len(design.bounds) > 1:
            success[(design.bounds.success[_nearest_interim(design, cases)] < 0) & ~is_final] = -1
    else:
        thresholds = np.where(is_final, design.thresholds[1], design.thresholds[0])
        rule = PosteriorRule(plan.prior, plan.null_ve, cases, schedule.ratios)
        success = rule.bounds(thresholds, np.full_like(cases, -1), success)
    tested[:kept] = False
    if plan.futility and plan.futility.below is not None:
        finals = _final_bounds(design, schedule.ratios)
        prospect = prospect_of(plan, plan.futility)
        futility = futility_bounds(prospect, plan.futility.below, cases, schedule.ratios, tested, design.total, finals)
        if plan.binding and alpha:
            success = np.minimum(success, futility - 1)
    elif tested.any():
        allowed = np.where(tested, _beta_allowed(design, cases), np.nan)
        beta = Budget(allowed, share_from_ve(plan.target_ve, schedule.period_ratios))
    success[:kept], futility[:kept] = design.bounds.success[:kept], design.bounds.futility[:kept]
    return Bounds.of(cases, *spend(cases, success, futility, alpha=alpha, beta=beta, binding=plan.binding))


def _looks_as_planned(design: Design, schedule: Schedule) -> int:
    """How many looks, from the first, are just as the design has them."""
    size = min(len(design.bounds), schedule.cases.size)
    same = design.bounds.cases[:size] == schedule.cases[:size]
    same &= np.isclose(schedule.period_ratios[:size], design.plan.ratio, rtol=1e-12, atol=0)
    same &= ~np.broadcast_to(schedule.for_safety, schedule.cases.shape)[:size]
    same[-1] &= len(design.bounds) == schedule.cases.size
    return size if same.all() else int(same.argmin())


def _nearest_interim(design: Design, cases: Ints) -> Ints:
    """A look has the kinds of bound that the nearest planned interim look has."""
    interims = design.bounds.cases[:-1]
    return np.searchsorted((interims[1:] + interims[:-1]) / 2, cases)


def _futility_tested(design: Design, cases: Ints) -> Bools:
    if len(design.bounds) == 1:
        rule = design.plan.futility
        return np.full(cases.size, rule is not None and rule.at is None and rule.rule not in ("counts", "optimal"))
    return futility_looks(design.plan, len(design.bounds))[_nearest_interim(design, cases)]


def _with_leeway(spent: Floats, next_count: list[float], bounded: Bools) -> Floats:
    """Half a count more at each look, or the least drift in person-time would cost it a whole one.

    No look may take what a later one that is `bounded` needs.
    """
    most = np.minimum.accumulate(np.where(bounded, spent + floats(next_count) / 2, np.inf)[::-1])[::-1]
    return floats(np.maximum.accumulate(np.where(bounded, most, spent)))


def _alpha_allowed(design: Design, cases: Ints) -> Floats:
    """Counts and optimal bounds imply a spending function: their own alpha at each look, joined by lines."""
    plan, bounds = design.plan, design.bounds
    if plan.success.rule == "spending":
        return np.append(allowance(plan.success, plan.alpha, cases[:-1] / design.total), plan.alpha)
    looks = reaching(bounds if plan.binding else bounds.without_futility(), plan.null_share)
    next_in = [paths.over(success + 1, 1)[0] for paths, success, _ in looks]
    spent = _with_leeway(design.alpha_spent, next_in, bounds.success >= 0)
    allowed = np.interp(cases, np.append(0, bounds.cases), np.append(0, spent)) * _SAME_SPLIT
    allowed[-1] = plan.alpha if plan.success.rule == "optimal" else spent[-1] * _SAME_SPLIT
    return floats(np.minimum(allowed, plan.alpha if design.meets_alpha else design.alpha * _SAME_SPLIT))


def _beta_allowed(design: Design, cases: Ints) -> Floats:
    plan, bounds = design.plan, design.bounds
    if plan.futility and plan.futility.rule == "spending":
        return allowance(plan.futility, 1 - plan.power, cases / design.total)
    next_in = [paths.over(futility - 1, 1)[0] for paths, _, futility in reaching(bounds, plan.target_share)]
    spent = _with_leeway(
        design.hypotheses.futility[1, :-1].cumsum(), next_in[:-1], (bounds.futility <= bounds.cases)[:-1]
    )
    return floats(np.interp(cases, np.append(0, bounds.cases[:-1]), np.append(0, spent)) * _SAME_SPLIT)


def _final_bounds(design: Design, ratios: Floats) -> Ints:
    """The planned final bound, moved to each exposure ratio by its threshold or else its nominal level."""
    plan = design.plan
    distinct, looks = np.unique(ratios, return_inverse=True)
    totals = np.full(distinct.size, design.total)
    none, ceiling = np.full_like(totals, -1), estimate_ceiling(totals, distinct, plan.success.min_estimate)
    if design.thresholds is not None:
        return PosteriorRule(plan.prior, plan.null_ve, totals, distinct).bounds(design.thresholds[1], none, ceiling)[
            looks
        ]
    level = binomial.at_most(design.bounds.success[-1] + np.arange(2), design.total, plan.null_share).mean()
    shares = share_from_ve(plan.null_ve, distinct)
    return last_true(lambda rows, counts: binomial.at_most(counts, design.total, shares[rows]) < level, none, ceiling)[
        looks
    ]
