"""The fewest cases at which a plan's rules meet both alpha and power."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from casesplit.core import binomial
from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.core.errors import InputError
from casesplit.core.progress import Progress
from casesplit.core.rounding import p_value, percent, stated
from casesplit.core.scales import share_from_ve
from casesplit.planning.compilation import Compiled, alpha_by_look, compile_rules, looks_for, rises
from casesplit.planning.plan import Plan
from casesplit.sequential.bounds import MAX_CASES
from casesplit.sequential.recursion import success_chance
from casesplit.sequential.search import first_true, last_true
from casesplit.sequential.thresholds import estimate_ceiling

_WORST_INFLATION = 4


@dataclass(frozen=True, eq=False)
class Candidate:
    """The plan's rules at one total. `compiled` is None where two looks would coincide."""

    total: int
    compiled: Compiled | None
    alpha: float
    power: float


def candidate(plan: Plan, total: int) -> Candidate:
    cases = looks_for(plan, total)
    if not rises(cases):
        return Candidate(total, None, np.nan, np.nan)
    compiled = compile_rules(plan, cases)
    alpha = float(alpha_by_look(compiled.bounds, plan.null_share, plan.binding).sum())
    return Candidate(total, compiled, alpha, success_chance(compiled.bounds, plan.target_share))


def single_look(plan: Plan, totals: Ints) -> tuple[Ints, Floats]:
    """The bound of the best one-look test at each total, and its power."""
    spread = np.sqrt(totals * plan.null_share * (1 - plan.null_share))
    near = (totals * plan.null_share + special.ndtri(plan.alpha) * spread).astype(np.int64)

    def keeps_alpha(looks: Ints, counts: Ints) -> Bools:
        return binomial.at_most(counts, totals[looks], plan.null_share) <= plan.alpha

    bounds = last_true(keeps_alpha, np.maximum(near - 16, -1), np.clip(near + 16, 0, totals))
    bounds = np.minimum(bounds, estimate_ceiling(totals, plan.ratio, plan.success.min_estimate))
    return bounds, binomial.at_most(bounds, totals, plan.target_share)


def least_possible(plan: Plan) -> int:
    """No design has fewer cases: by Neyman and Pearson, none beats the one-look test that randomises at its bound."""
    null, target = plan.null_share, plan.target_share

    def could_do(total: int) -> bool:
        under_null, under_target = binomial.pmf(total, null).cumsum(), binomial.pmf(total, target).cumsum()
        return bool(np.interp(plan.alpha, np.append(0, under_null), np.append(0, under_target)) >= plan.power - 1e-9)

    spread = -special.ndtri(plan.alpha) * np.sqrt(null * (1 - null)) + special.ndtri(plan.power) * np.sqrt(
        target * (1 - target)
    )
    least = first_true(could_do, 1, MAX_CASES, int(min((spread / max(null - target, 1e-9)) ** 2, MAX_CASES)))
    if least > MAX_CASES:
        raise too_large(plan)
    return least


def too_large(plan: Plan) -> InputError:
    return InputError(
        f"no design within the limit of {MAX_CASES:,} cases has {stated(plan.power)} power for target_ve "
        f"{stated(plan.target_ve)} against null_ve {stated(plan.null_ve)}; ask for less power or a higher target"
        + (", or lower min_estimate" if plan.success.min_estimate is not None else "")
    )


def tooth(plan: Plan) -> int:
    """About how many cases it takes to win back the power that one step of a bound can lose."""
    nearest = plan.null_share
    if plan.success.min_estimate is not None and plan.null_ve < plan.success.min_estimate < plan.target_ve:
        nearest = float(share_from_ve(plan.success.min_estimate, plan.ratio))
    return min(int(np.ceil(2 / (nearest - plan.target_share))), 1000)


def smallest_single_look(plan: Plan) -> int:
    start = least_possible(plan)
    while start <= MAX_CASES:
        totals = np.arange(start, min(start + 4 * tooth(plan), MAX_CASES + 1))
        if (enough := single_look(plan, totals)[1] >= plan.power).any():
            return int(totals[enough][0])
        start = int(totals[-1]) + 1
    raise too_large(plan)


def fewest_cases(plan: Plan, progress: Progress) -> Candidate:
    """Power is a sawtooth in the total. So find where it first reaches the goal, then try every total near there."""
    least, width = least_possible(plan), tooth(plan)
    tried = cache(lambda total: candidate(plan, total))

    def powerful(total: int) -> bool:
        progress(min(tried.cache_info().currsize / (3 * width + 10), 0.95))
        return tried(total).power >= plan.power

    # Stride up a tooth at a time. Futility that costs too much power does so at any size, so do not go far.
    single = smallest_single_look(plan)
    to_part_the_looks = 1 / np.diff((0, *plan.timing)).min() if plan.timing else plan.looks
    fewest = max(single, plan.min_cases or 0, 0 if isinstance(to_part_the_looks, str | tuple) else to_part_the_looks)
    most = int(min(max(_WORST_INFLATION * fewest, plan.max_cases or 0), MAX_CASES))
    teeth = first_true(lambda k: powerful(min(least + k * width, most)), 0, (most - least) // width + 1, 1)
    first = min(least + teeth * width, most)
    if not powerful(first):
        raise InputError(
            f"these rules do not reach {stated(plan.power)} power: at {most:,} cases it is still "
            f"{percent(tried(most).power)}, where one look needs {single:,}; ease the futility rule or the "
            f"thresholds, or take fewer looks (the limit is {MAX_CASES:,} cases)"
        )
    total = first - 1
    while total >= max(least, first - 3 * width):
        if powerful(total):
            first = total
        total -= 1
    for total in range(first, min(first + 6 * width, MAX_CASES) + 1):
        if powerful(total) and tried(total).alpha <= plan.alpha:
            return _within_cap(plan, tried(total))
    raise InputError(
        f"success.interim and success.final are too lenient: from {first:,} cases, where the power is reached, to "
        f"{total:,}, no design keeps alpha at {plan.alpha:g} (at {first:,} it is {p_value(tried(first).alpha)}); "
        "raise them, or leave them out to have them calibrated"
    )


def _within_cap(plan: Plan, found: Candidate) -> Candidate:
    if plan.max_cases is not None and found.total > plan.max_cases:
        raise cap_too_low(plan, "max_cases", plan.max_cases, found.total)
    return found


def cap_too_low(plan: Plan, key: str, cap: int, enough: int) -> InputError:
    return InputError(
        f"{key} allows {cap:,} cases, and no design with these rules was found within that to reach "
        f"{percent(plan.power)} power at alpha {plan.alpha:g}; a cap of {enough:,} would do"
    )
