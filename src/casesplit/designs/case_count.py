"""A plan's rules at a given total of cases, and the fewest cases at which they meet both alpha and power."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from casesplit.core import binomial
from casesplit.core.arrays import Floats, Ints, floats
from casesplit.core.errors import InputError
from casesplit.core.progress import Progress
from casesplit.core.rounding import p_value, percent, stated
from casesplit.core.scales import share_from_ve
from casesplit.designs.design_priors import WeightedVes
from casesplit.inference.posterior.update import posterior
from casesplit.plan.endpoint import EndpointPlan
from casesplit.plan.harm import HarmRule, harm_rule
from casesplit.sequential.bounds import MAX_CASES, Bounds, estimate_ceiling
from casesplit.sequential.harm import watched
from casesplit.sequential.recursion import alpha_by_look, negative_binomial_step, success_chance
from casesplit.sequential.schedule import Schedule, Solution
from casesplit.sequential.search import first_true, last_true
from casesplit.sequential.stopping import Stopping

# Rules that lack the power at this many times the single-analysis size lack it at any size.
_WORST_INFLATION = 4
# How many periods of the sawtooth are tried below the first total with the power, and above it for one with alpha.
_PERIODS_BELOW, _PERIODS_ABOVE = 3, 6
# Near its ceiling, thousands of cases buy next to no assurance. The search goes further only if max_cases asks.
MAX_ASSURED_CASES = 5_000
# A check for harm that is this unlikely to sound cannot change the power in floating point.
_NEGLIGIBLE = 1e-18


def looks_for(plan: EndpointPlan, total: int) -> Ints:
    """The cases at each analysis of a trial of `total` cases; they may coincide if it is very small."""
    if isinstance(plan.looks, tuple):
        return np.array(plan.looks)
    if plan.looks == "every":
        return np.arange(plan.min_cases or 1, total + 1)
    timing = floats(plan.timing) if plan.timing else np.arange(1, plan.looks + 1) / plan.looks
    if plan.enrolled:
        timing = floats(plan.enrolled) / plan.enrolled[-1]
    return np.floor(timing * total + 0.5 + 1e-9).astype(np.int64)


def rises(cases: Ints) -> bool:
    """Whether each analysis has more cases than the one before."""
    return bool(cases.size and cases[0] > 0 and (cases[1:] > cases[:-1]).all())


def planned_schedule(plan: EndpointPlan, cases: Ints) -> Schedule:
    return Schedule.of(cases, plan.ratio, plan.count, plan.min_cases or 1)


@dataclass(frozen=True, eq=False)
class AtTotal:
    """The plan's rules at one total of cases. `solution` is None if two analyses coincide, or the total is too low."""

    plan: EndpointPlan
    total: int
    solution: Solution | None

    @cached_property
    def alpha(self) -> float:
        """The type I error, with futility ignored unless it is binding."""
        if self.solution is None:
            return np.nan
        return float(alpha_by_look(self.solution.bounds, self.plan.null_share, self.plan.binding).sum())

    @cached_property
    def _power_without_harm(self) -> float:
        return success_chance(self.solution.bounds, self.plan.target_share) if self.solution else np.nan

    @cached_property
    def power(self) -> float:
        """The power at the target VE, with the futility and harm boundaries obeyed."""
        harm = self.plan.harm
        harm_can_stop = harm and harm.watches == "primary" and harm.min_cases <= _last_check(self.plan, self.total)
        if self.solution is None or not harm_can_stop:
            return self._power_without_harm
        return power_of(self.solution.bounds, harm_for(self.plan, self.total), self.plan.target_share)

    @cached_property
    def assurance(self) -> float:
        """The chance of success under the first design prior, with the futility and harm boundaries obeyed."""
        return self._assurance_of(self.solution.bounds) if self.solution else np.nan

    def _assurance_of(self, bounds: Bounds) -> float:
        plan, truth = self.plan, WeightedVes.of(self.plan.design_priors[0], self.plan, bounds)
        obeyed = with_harm(bounds, harm_for(plan, self.total)).on_all_cases()
        success, _ = Stopping(obeyed, plan.ratio).at(1 - truth.ves)
        return float(truth.weights @ success.sum(axis=1))

    @property
    def is_far_short(self) -> bool:
        """Whether it would lack the plan's assurance even with every boundary one vaccine case more lenient.

        Whole-number boundaries cost less than that, so no smaller total can make it up.
        """
        if self.plan.assurance is None or self.solution is None:
            return False
        bounds = self.solution.bounds
        success = np.where(bounds.success < 0, -1, np.minimum(bounds.success + 1, bounds.most))
        lenient = replace(bounds, success=success, futility=np.minimum(bounds.futility, bounds.most) + 1)
        return self._assurance_of(lenient) < self.plan.assurance

    @property
    def has_power(self) -> bool:
        """Whether it has the plan's power, or the assurance that the plan asks for in its place."""
        if self.plan.assurance is not None:
            return self.assurance >= self.plan.assurance
        # The harm boundary is slow to include and only lowers power, so it comes second.
        return self._power_without_harm >= self.plan.power and self.power >= self.plan.power


def _last_check(plan: EndpointPlan, total: int) -> int:
    """The cases of both arms at the last harm check. For a `total` of control cases, those expected at a VE of 0."""
    return total if plan.count == "all" else min(round(total * (1 + plan.ratio)), MAX_CASES)


def harm_for(plan: EndpointPlan, total: int) -> HarmRule | None:
    """The plan's harm boundary, for a trial of so many cases."""
    return harm_rule(plan.harm, plan.ratio, _last_check(plan, total)) if plan.harm else None


def with_harm(bounds: Bounds, harm: HarmRule | None) -> Bounds:
    """`bounds` with the harm boundary merged in, where that counts the same cases."""
    return watched(bounds, harm.cases, harm.bounds).bounds if harm and harm.counts_primary else bounds


def power_of(bounds: Bounds, harm: HarmRule | None, share: float) -> float:
    """The chance of crossing the efficacy boundary at that vaccine share, with futility and harm obeyed."""
    if harm is None or not harm.counts_primary:
        return success_chance(bounds, share)
    possible = binomial.at_least(harm.bounds, harm.cases, share) > _NEGLIGIBLE
    checks = slice(np.flatnonzero(possible).max(initial=0) + 1)
    return success_chance(watched(bounds, harm.cases[checks], harm.bounds[checks]).bounds, share)


def solution_at(plan: EndpointPlan, cases: Ints) -> Solution:
    """The boundaries that the plan's rules give for analyses at these numbers of cases."""
    return plan.success.bounds(plan.hypothesis, planned_schedule(plan, cases), plan.alpha, plan.futility)


def candidate(plan: EndpointPlan, total: int) -> AtTotal:
    """The plan's rules, laid out for a trial of `total` cases."""
    cases = looks_for(plan, total)
    possible = rises(cases) and total >= (plan.min_cases or 1)
    return AtTotal(plan, total, solution_at(plan, cases) if possible else None)


def single_look(plan: EndpointPlan, totals: Ints) -> tuple[Ints, Floats]:
    """The efficacy boundary of the exact one-analysis test at each total, and its power."""
    null = plan.null_share
    if plan.count == "all":  # the boundary is near that of the normal approximation
        mean = totals * null
        near = (mean + special.ndtri(plan.alpha) * np.sqrt(mean * (1 - null))).astype(np.int64)
        low, high = np.maximum(near - 16, -1), np.clip(near + 16, 0, totals)
    else:  # it is below the null's mean
        low, high = np.full_like(totals, -1), (totals * (null / (1 - null)) + 1).astype(np.int64)

    def at_most(looks: Ints | slice, vaccine: Ints, share: float) -> Floats:
        return binomial.at_most(vaccine, totals[looks] + (0 if plan.count == "all" else vaccine), share)

    bounds = last_true(lambda looks, counts: at_most(looks, counts, null) <= plan.alpha, low, high)
    bounds = np.minimum(bounds, estimate_ceiling(totals, plan.ratio, plan.success.min_estimate, plan.count))
    return bounds, at_most(slice(None), bounds, plan.target_share)


def least_possible(plan: EndpointPlan) -> int:
    """A floor on the cases: by Neyman and Pearson, no design beats one test that randomises at its boundary."""
    null, target, most = plan.null_share, plan.target_share, plan.most_cases

    def could_have_power(total: int) -> bool:
        if plan.count == "all":
            under_null, under_target = binomial.pmf(total, null), binomial.pmf(total, target)
        else:
            size = int(total * null / (1 - null)) + 3  # past the null's median, and so past any boundary
            under_null, under_target = (negative_binomial_step(total, p, size).over(0, size) for p in (null, target))
        power = np.interp(plan.alpha, np.append(0, under_null.cumsum()), np.append(0, under_target.cumsum()))
        return bool(power >= plan.power - 1e-9)

    z_alpha, z_power = -special.ndtri(plan.alpha), special.ndtri(plan.power)
    spread = z_alpha * np.sqrt(null * (1 - null)) + z_power * np.sqrt(target * (1 - target))
    guess = (spread / max(null - target, 1e-9)) ** 2 * (1 if plan.count == "all" else 1 - target)
    least = first_true(could_have_power, 1, most, int(min(guess, most)))
    if least > most:
        raise too_large(plan)
    return least


def too_large(plan: EndpointPlan) -> InputError:
    return InputError(
        f"no design within the limit of {MAX_CASES:,} cases has {stated(plan.power)} power for target_ve "
        f"{stated(plan.target_ve)} against null_ve {stated(plan.null_ve)}",
        "ask for less power or a higher target"
        + (", or lower min_estimate" if plan.success.min_estimate is not None else ""),
        "target_ve",
    )


def sawtooth_period(plan: EndpointPlan) -> int:
    """About how many cases it takes to win back the power that one step of a boundary can lose."""
    nearest = plan.null_share
    if plan.success.min_estimate is not None and plan.null_ve < plan.success.min_estimate < plan.target_ve:
        nearest = float(share_from_ve(plan.success.min_estimate, plan.ratio))
    return _period(nearest - plan.target_share)


def _period(gap_in_share: float) -> int:
    return min(int(np.ceil(2 / max(gap_in_share, 1e-9))), 1000)


def smallest_single_look(plan: EndpointPlan) -> int:
    """The fewest cases at which one exact test, with no interim analysis, has the plan's power."""
    start = least_possible(plan)
    while start <= plan.most_cases:
        totals = np.arange(start, min(start + 4 * sawtooth_period(plan), plan.most_cases + 1))
        _, powers = single_look(plan, totals)
        if (enough := powers >= plan.power).any():
            return int(totals[enough][0])
        start = int(totals[-1]) + 1
    raise too_large(plan)


class _Reached(NamedTuple):
    """A `total` with the power, a `period` of the sawtooth near it, and the `least` total that could have the power."""

    total: int
    period: int
    least: int


def _reach_power(plan: EndpointPlan, tried: Callable[[int], AtTotal]) -> _Reached:
    """Stride up a period at a time. Futility that costs too much power does so at any size, so do not go far."""
    least, period = least_possible(plan), sawtooth_period(plan)
    single = smallest_single_look(plan)
    fewest = max(single, plan.min_cases or 0)
    if plan.timing:  # each analysis needs a case more than the one before
        fewest = max(fewest, 1 / np.diff((0, *plan.timing)).min())
    elif isinstance(plan.looks, int):
        fewest = max(fewest, plan.looks)
    most = int(min(max(_WORST_INFLATION * fewest, plan.max_cases or 0), plan.most_cases))
    periods = first_true(lambda k: tried(min(least + k * period, most)).has_power, 0, (most - least) // period + 1, 1)
    first = min(least + periods * period, most)
    if not tried(first).has_power:
        raise InputError(
            f"these rules do not reach {stated(plan.power)} power: at {most:,} cases it is still "
            f"{percent(tried(most).power)}, where a single analysis needs {single:,}",
            f"ease the futility rule{', the harm boundary' if plan.harm else ''} or the thresholds, or plan fewer "
            f"analyses (the limit is {MAX_CASES:,} cases)",
            "power",
        )
    return _Reached(first, period, least)


def _reach_assurance(plan: EndpointPlan, wanted: float, tried: Callable[[int], AtTotal]) -> _Reached:
    """Double the total until it has the assurance, and then bisect.

    As a trial grows, it succeeds with every vaccine that is better than the null, and no other. So assurance tends to
    the design prior's chance of such a vaccine, and not to 100%.
    """
    prior, effect = plan.design_priors[0], plan.effect
    belief = posterior(prior, 0, 0, plan.ratio)
    needed = plan.null_ve if plan.success.min_estimate is None else max(plan.null_ve, plan.success.min_estimate)
    ceiling = float(belief.prob_above(needed))
    why = f"the ceiling is {percent(ceiling)}, the chance under {prior} that {effect.exceeding(needed)}"
    if wanted >= ceiling:
        problem = f"no number of cases gives {stated(wanted)} assurance: {why}"
        raise InputError(problem, "ask for less, or put another design prior first", "assurance")
    most = min(max(MAX_ASSURED_CASES, plan.max_cases or 0), plan.most_cases)
    first = first_true(lambda total: tried(total).has_power, 1, most, 1)
    if first > most:
        remedy = "ask for less, or ease the futility rule" if plan.futility else "ask for less"
        raise InputError(
            f"these rules do not reach {stated(wanted)} assurance: at {most:,} cases it is "
            f"{percent(tried(most).assurance)}, and {why}",
            f"{remedy}; or set max_cases for a slower search beyond that" if most < plan.most_cases else remedy,
            "assurance",
        )
    # The efficacy boundary then lies near the VE that the prior exceeds with the wanted chance.
    marginal_share = float(share_from_ve(belief.quantile(1 - wanted), plan.ratio))
    return _Reached(first, _period(float(share_from_ve(needed, plan.ratio)) - marginal_share), 1)


def fewest_cases(plan: EndpointPlan, progress: Progress) -> AtTotal:
    """The smallest total at which the plan's rules meet its alpha, and its power or assurance.

    Both are a sawtooth in the total. So this finds where the goal is first reached, and then tries every total near
    there.
    """
    tried = cache(lambda total: candidate(plan, total))
    reached = _reach_power(plan, tried) if plan.assurance is None else _reach_assurance(plan, plan.assurance, tried)
    first, period, least = reached

    def at(total: int) -> AtTotal:
        progress(min(tried.cache_info().currsize / (_PERIODS_BELOW * period + 10), 0.95))
        return tried(total)

    total = first - 1
    while total >= max(least, first - _PERIODS_BELOW * period):
        if at(total).has_power:
            first = total
        elif at(total).is_far_short:
            break
        total -= 1
    for total in range(first, min(first + _PERIODS_ABOVE * period, plan.most_cases) + 1):
        if at(total).alpha <= plan.alpha and at(total).has_power:
            return _within_cap(plan, tried(total))
    if (lenient := plan.success.too_lenient) is None:
        return _within_cap(plan, tried(first))
    raise InputError(
        f"success.{lenient.problem}: from {first:,} cases, where the {plan.sized_for[0]} is reached, to "
        f"{total:,}, no design keeps the type I error within {plan.alpha:g} "
        f"(at {first:,} it is {p_value(tried(first).alpha)})",
        lenient.remedy,
        f"success.{lenient.key}",
    )


def _within_cap(plan: EndpointPlan, smallest: AtTotal) -> AtTotal:
    """The `smallest` design, unless it has more than the plan's max_cases."""
    if plan.max_cases is not None and smallest.total > plan.max_cases:
        raise cap_too_low(plan, "max_cases", plan.max_cases, smallest.total)
    return smallest


def cap_too_low(plan: EndpointPlan, key: str, cap: int, enough: int) -> InputError:
    figure, goal = plan.sized_for
    return InputError(
        f"{key} allows {cap:,} cases, and no design with these rules was found within that to reach "
        f"{percent(goal)} {figure} at alpha {plan.alpha:g}",
        f"a cap of {enough:,} would do",
        key,
    )
