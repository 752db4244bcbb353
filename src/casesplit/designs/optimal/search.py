"""The search for an optimal design. It is deterministic, and every design that it keeps is checked exactly.

From each of several timings: backward induction gives prices and first boundaries; descent at those prices, which
follow the errors, moves the analyses and boundaries; and combined changes then use up what alpha and beta are left.
"""

from collections.abc import Iterator
from functools import cache, partial, reduce

import numpy as np

from casesplit.core.arrays import Floats, Ints
from casesplit.core.progress import Progress
from casesplit.designs.case_count import (
    cap_too_low,
    fewest_cases,
    harm_for,
    least_possible,
    looks_for,
    planned_schedule,
    power_of,
    rises,
    sawtooth_period,
    single_look,
    smallest_single_look,
)
from casesplit.designs.optimal.descent import Descent
from casesplit.designs.optimal.dual import Relaxation
from casesplit.designs.optimal.problem import ALPHA, DEFAULT_MARGIN, FEW_LOOKS, Problem
from casesplit.plan.endpoint import EndpointPlan
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.recursion import futility_by_look
from casesplit.sequential.rules.spending import AlphaSpending

# With the timing fixed, totals are screened by their lower bounds: coarsely, then near the best of those.
_SCREENING_EVALUATIONS = 30
_COARSE_TOTALS, _MOST_OVER_SINGLE = 12, 3
_NEAR_TOTALS, _NEAR_BELOW, _NEAR_ABOVE = 40, 0.9, 1.1
_TOTALS_SEARCHED = 10
# Good designs' first and last analyses, as parts of a fixed design's cases, and how more analyses move them.
_FIRST_LOOK, _FIRST_LOOK_FALL, _LATEST_FIRST_LOOK = 0.75, 0.65, 0.9
_LAST_LOOK, _LAST_LOOK_RISE = 1.1, 0.1
# A factor on the first analysis, and the power that bends the spacing of the rest; the likeliest first.
_SHAPES = ((0.9, 1.15), (0.75, 1.3), (1.05, 1.15), (0.9, 1.4), (0.75, 1.0), (1.05, 1.4))
_ALL_SHAPES_UP_TO = 6
_SPENDING_POWERS = (8, 4, 2, 1)
_VERY_MANY_LOOKS = 200  # past this, single counts matter too little to repay trying other prices
_OTHER_PRICES = [(1, 1), (1.25, 1), (1, 1.25), (0.8, 1), (1, 0.8)]
_FIRST_EVALUATIONS, _LAST_EVALUATIONS = 50, 80  # of the lower bound, to find its prices
_HIGHEST_PRICE = 4  # in fixed designs for each limit; the lower bound's own prices soar where the cap is tight
# The rounds of polishing and the designs tried in each, with few analyses and with many.
_POLISH_OF_STARTS = {True: (4, 40), False: (3, 8)}
_POLISH_OF_BEST = {True: (3, 40), False: (2, 6)}
_HYPOTHESIS_KEYS = {"null_ve", "target_ve", "ratio", "alpha", "power", "count", "harm"}


def _best_totals(plan: EndpointPlan, cap: int, single: int) -> list[Ints]:
    """With the timing fixed, the totals whose lower bounds are least, and one at which a single analysis would do."""
    problem = Problem(plan, cap, len(plan.timing or ()), free_timing=False)

    @cache
    def lower_bound(total: int) -> float:
        cases = looks_for(plan, total)
        if not rises(cases):
            return np.inf
        bound, _ = Relaxation(problem, cases).best(first_prices(problem, single), _SCREENING_EVALUATIONS)
        return bound

    def whole(totals: Floats) -> list[int]:
        return [round(total) for total in totals.tolist()]

    coarse = whole(np.geomspace(min(least_possible(plan), cap), min(cap, _MOST_OVER_SINGLE * single), _COARSE_TOTALS))
    centre = min(coarse, key=lower_bound)
    near = whole(np.linspace(max(_NEAR_BELOW * centre, coarse[0]), min(_NEAR_ABOVE * centre, cap), _NEAR_TOTALS))
    totals = [*sorted(sorted(set(near)), key=lower_bound)[:_TOTALS_SEARCHED], min(single, cap)]
    return [looks_for(plan, total) for total in totals if lower_bound(total) < np.inf] or [looks_for(plan, cap)]


def first_prices(problem: Problem, single: int) -> Floats:
    """Starting prices for alpha and beta: using up a limit is worth about a quarter of the `single` total."""
    return single / 4 / problem.limits


def starting_looks(plan: EndpointPlan, cap: int, single: int) -> list[Ints]:
    """The timings, as cases at each analysis, from which the search sets out."""
    if not isinstance(plan.looks, int) or (plan.timing and plan.cases):
        return [looks_for(plan, cap)]
    if plan.timing:
        return _best_totals(plan, cap, single)
    looks, steps = plan.looks, np.arange(plan.looks)
    # Beyond some size a higher cap no longer helps, so the final analysis starts no further out than that.
    last = cap if plan.cases else min(cap, max(round(single * (_LAST_LOOK + _LAST_LOOK_RISE * np.log(looks))), looks))
    starts = []
    for first, bend in _SHAPES:
        earliest = min(first * _FIRST_LOOK / looks**_FIRST_LOOK_FALL * single / last, _LATEST_FIRST_LOOK)
        fractions = earliest + (1 - earliest) * (steps / (looks - 1)) ** bend if looks > 1 else np.ones(1)
        wanted = np.maximum(np.round(fractions * last).astype(np.int64), plan.min_cases or 1)
        spare = np.maximum.accumulate(wanted - steps)
        starts.append(np.clip(spare, 1, last - looks + 1) + steps)
    if looks <= _ALL_SHAPES_UP_TO:
        return starts
    return starts[:2] if looks <= FEW_LOOKS else starts[:1]


def plain_design(problem: Problem, cases: Ints, single: int) -> Bounds:
    """A one-analysis test among these analyses, which the search can fall back on."""
    bounds, power = single_look(problem.plan, cases)
    allowed = [bound <= problem.highest_success(look, cases[look]) for look, bound in enumerate(bounds)]
    enough = np.flatnonzero((power >= problem.plan.power) & allowed)
    look = enough[0] if enough.size and cases[-1] >= single else cases.size - 1
    return problem.bounds(cases, np.where(np.arange(cases.size) == look, bounds, -1))


def spending_designs(problem: Problem, cases: Ints) -> Iterator[Bounds]:
    """With no futility, and alpha spent from late to early: the most power that these analyses can have."""
    plan = problem.plan
    for power in _SPENDING_POWERS:
        keys = plan.success.model_dump(include={"at", "min_estimate"}, exclude_unset=True)
        rule = AlphaSpending(rule="spending", function="power", parameter=power, **keys)
        yield rule.bounds(plan.hypothesis, planned_schedule(plan, cases), plan.alpha).bounds


def _search(
    plan: EndpointPlan, cap: int, single: int, progress: Progress, with_harm: bool
) -> tuple[Bounds, float] | None:
    """The best boundaries with at most `cap` cases and their lower bound, or None.

    One analysis alone needs `single` cases.
    """
    starts = starting_looks(plan, cap, single)
    looks = starts[0].size
    if not rises(starts[0]):
        return None
    free_timing = isinstance(plan.looks, int) and not plan.timing
    problem = Problem(plan, cap, looks, free_timing=free_timing, with_harm=with_harm)
    lower_bound, dual_prices = Relaxation(problem, starts[0]).best(first_prices(problem, single), _FIRST_EVALUATIONS)
    if len(starts) == 1 and not free_timing and lower_bound > cap * max(1, sum(problem.weights)):
        return None  # more cases would be expected than any trial has, so no design keeps both limits
    descent = Descent(problem)
    may_end_at_single = free_timing and not plan.cases and looks <= single <= cap
    fallback = np.arange(single - looks + 1, single + 1) if may_end_at_single else starts[-1]
    descent.characteristics(plain_design(problem, fallback, single))
    stages = len(starts) + 1
    prices = np.minimum(dual_prices, _HIGHEST_PRICE * single / problem.limits)
    for index, cases in enumerate(starts):
        progress((index + 0.5) / stages)
        prices = _search_from(descent, cases, prices)
    if descent.best is None:
        # A tight cap leaves so few designs that the prices can step over them all.
        for bounds in spending_designs(problem, starts[-1]):
            last_looks = reversed(range(looks)[-FEW_LOOKS:])
            descent.characteristics(reduce(partial(_with_spare_alpha_used, problem), last_looks, bounds))
    for attempt, scale in enumerate(_OTHER_PRICES if looks <= _VERY_MANY_LOOKS else []):
        progress((len(starts) + attempt / len(_OTHER_PRICES)) / stages)
        _revisit(descent, prices * scale)
    if descent.best is None:
        return None
    descent.use_slack(descent.best, prices)
    best = _with_spare_alpha_used(problem, descent.best, looks - 1)
    if not np.array_equal(best.cases, starts[0]):
        lower_bound, _ = Relaxation(problem, best.cases).best(dual_prices, _LAST_EVALUATIONS)
    return best, max(lower_bound, float(best.cases[0]))


def _search_from(descent: Descent, cases: Ints, prices: Floats) -> Floats:
    """Search from one timing. The prices that it ends at suit the next."""
    _, bounds = Relaxation(descent.problem, cases).solve(prices)
    bounds, prices = descent.follow_prices(bounds, prices)
    descent.enter_limits(bounds, prices)
    descent.polish(bounds, prices, *_POLISH_OF_STARTS[len(bounds) <= FEW_LOOKS])
    return prices


def _revisit(descent: Descent, prices: Floats) -> None:
    """Search again from the best design, at other prices."""
    if descent.best is not None:
        descent.enter_limits(descent.sweeper.descend(descent.best, prices), prices)
        descent.polish(descent.best, prices, *_POLISH_OF_BEST[len(descent.best) <= FEW_LOOKS])


def _with_spare_alpha_used(problem: Problem, bounds: Bounds, look: int) -> Bounds:
    """`bounds` with that analysis's efficacy boundary raised as far as alpha allows, which adds power and no cases."""
    while bounds.success[look] < problem.highest_success(look, bounds.cases[look]):
        raised = problem.bounds(bounds.cases, bounds.success + (bounds.cases == bounds.cases[look]), bounds.futility)
        alpha, before = (problem.characteristics(candidate)[ALPHA] for candidate in (raised, bounds))
        if not before < alpha <= problem.plan.alpha:
            break
        bounds = raised
    return bounds


def _cap(plan: EndpointPlan, single: int) -> int:
    """The most cases that the design may have."""
    fewest = max(plan.looks if isinstance(plan.looks, int) else 1, plan.min_cases or 1)
    default = max(min(int(np.ceil(single * (1 + DEFAULT_MARGIN) - 1e-9)), plan.most_cases), fewest)
    return plan.total or plan.max_cases or default


def _allowing_for_harm(plan: EndpointPlan, best: tuple[Bounds, float], progress: Progress) -> tuple[Bounds, float]:
    """Search again if the harm boundary takes too much power. Where the cap leaves no room, the first design stands."""
    bounds, lower_bound = best
    harm = harm_for(plan, int(bounds.cases[-1]))
    if harm is None or not harm.counts_primary:
        return best
    if power_of(bounds, harm, plan.target_share) < plan.power:
        one_look = EndpointPlan(**plan.model_dump(include=_HYPOTHESIS_KEYS, exclude_unset=True))
        single = fewest_cases(one_look.changed(success={"min_estimate": plan.success.min_estimate}), progress).total
        bounds, lower_bound = _search(plan, _cap(plan, single), single, progress, with_harm=True) or best
    # The lower bound is for rules that stop only at the analyses. An alarm saves at most a whole trial's cases.
    problem = Problem(plan, cap=0, looks=0, free_timing=False)  # for its shares and weights
    harm = harm_for(plan, int(bounds.cases[-1])) or harm
    alarms = Bounds(harm.cases, np.full_like(harm.cases, -1), harm.bounds)
    chances = [futility_by_look(alarms, share).sum() for share in problem.shares]
    return bounds, max(lower_bound - float(bounds.cases[-1] * np.dot(chances, problem.weights)), 1.0)


def optimal_bounds(plan: EndpointPlan, progress: Progress) -> tuple[Bounds, float]:
    """The best boundaries found, and a proven lower bound on the expected cases of any rule with their analyses."""
    single = smallest_single_look(plan)
    cap = _cap(plan, single)
    if cap >= least_possible(plan) and (best := _search(plan, cap, single, progress, with_harm=False)):
        return _allowing_for_harm(plan, best, progress)
    key = "looks" if isinstance(plan.looks, tuple) else "cases" if plan.cases else "max_cases"
    totals = np.arange(max(cap + 1, single), max(cap, single) + 4 * sawtooth_period(plan) + 2)
    _, powers = single_look(plan, totals)
    raise cap_too_low(plan, key, cap, int(totals[np.argmax(powers >= plan.power)]))
