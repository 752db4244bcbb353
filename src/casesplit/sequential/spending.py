"""Spending functions, and the exact boundaries that keep within them.

The functions are Lan and DeMets's (Biometrika 1983), Hwang, Shih and DeCani's (Statistics in Medicine 1990) and
Kim and DeMets's power family (Biometrika 1987). What an analysis cannot spend, because counts are whole, is carried on.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from casesplit.core.arrays import Bools, Floats, floats
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.recursion import START, reaching, steps
from casesplit.sequential.schedule import Schedule
from casesplit.sequential.schema import Conflict

FUNCTIONS = {
    "obrien-fleming": "the Lan-DeMets spending function approximating O'Brien-Fleming boundaries",
    "pocock": "the Lan-DeMets spending function approximating Pocock boundaries",
    "hsd": "the Hwang-Shih-DeCani spending function with gamma = {:g}",
    "power": "the Kim-DeMets (power family) spending function with rho = {:g}",
}
_RANGES = {"hsd": (-40.0, 40.0), "power": (0.001, 40.0)}  # of the parameter, for each function that takes one
_USUAL_PARAMETERS = {"hsd": -4, "power": 3}
SAME_SPLIT = 1 + 1e-9  # lets an error that was spent in the design be spent again, whatever the rounding


def spent(function: str, parameter: float | None, total: float, fractions: ArrayLike) -> Floats:
    """How much of `total` may be spent by each information fraction.

    >>> spent("power", 2, 0.025, [0.5, 1]).tolist()
    [0.00625, 0.025]
    """
    t = np.clip(floats(fractions), 1e-300, 1)
    if function == "obrien-fleming":
        part = 2 * special.ndtr(special.ndtri(total / 2) / np.sqrt(t)) / total
    elif function == "pocock":
        part = np.log1p((math.e - 1) * t)
    elif function == "hsd":
        part = np.expm1(-parameter * t) / np.expm1(-parameter) if parameter else t
    else:
        part = t ** (parameter or 1)
    return floats(total * np.where(t < 1, part, 1.0))


def function_conflicts(function: str, parameter: float | None) -> Iterator[Conflict]:
    """The mistake, if a spending function lacks its parameter or has a wrong one."""
    if parameter is not None:
        yield from parameter_conflicts(function, parameter, _RANGES)
    elif function in _RANGES:
        remedy = f'function = "{function}" needs one, such as {_USUAL_PARAMETERS[function]}'
        yield Conflict("parameter", "parameter is missing", remedy, ("function",))


def parameter_conflicts(function: str, parameter: float, ranges: dict[str, tuple[float, float]]) -> Iterator[Conflict]:
    """The mistake, if `function` is not among the `ranges` and so takes no parameter, or it is out of range."""
    if function not in ranges:
        problem = f'parameter is {parameter:g}, but function = "{function}" takes none'
        yield Conflict("parameter", problem, "remove it", ("function",))
        return
    least, most = ranges[function]
    if not least <= parameter <= most:
        remedy = f"for this function it must lie from {least:g} to {most:g}"
        yield Conflict("parameter", f"parameter is {parameter:g}", remedy, ("function",))


def function_name(function: str, parameter: float | None) -> str:
    return FUNCTIONS[function].format(parameter)


@dataclass(frozen=True)
class Budget:
    """The error that may be spent up to each analysis, and the vaccine share at which it is an error."""

    allowed: Floats
    share: ArrayLike


def spend(
    widest: Bounds, *, alpha: Budget | None, beta: Budget | None, binding: bool, only_cut: bool = False
) -> Bounds:
    """Each analysis's widest stopping regions within the budgets. An analysis depends only on those before it.

    A boundary with no budget, or with NaN in it, stays as it is in `widest`. With a budget, the efficacy boundary there
    is the most that it may be. With `only_cut`, one that is within its budget stays even where no path reaches it.
    """
    success, futility, most = widest.success.tolist(), widest.futility.tolist(), widest.most.tolist()
    null_steps = steps(widest.cases, alpha.share if alpha else 0, widest.count)
    target_steps = steps(widest.cases, beta.share if beta else 0, widest.count)
    under_null = under_target = START
    alpha_spent = beta_spent = 0.0
    for look in range(len(success)):
        if alpha:
            under_null = under_null.advanced(next(null_steps))
            left = alpha.allowed[look] - alpha_spent
            stays = math.isnan(left) or (only_cut and under_null.at_most(success[look]) <= left)
            if not stays:
                success[look] = min(success[look], under_null.first - 1 + _affordable(under_null.chances, left))
            alpha_spent += under_null.at_most(success[look])
        if beta:
            under_target = under_target.advanced(next(target_steps))
            if not math.isnan(left := beta.allowed[look] - beta_spent):
                lowest = under_target.first + under_target.chances.size - _affordable(under_target.chances[::-1], left)
                futility[look] = min(lowest, most[look] + 1)
        futility[look] = max(futility[look], success[look] + 1)
        if beta:
            beta_spent += under_target.at_least(futility[look])
            under_target = under_target.between(success[look], futility[look])
        under_null = under_null.between(success[look], futility[look] if binding else most[look] + 1)
    return Bounds.of(widest.cases, success, futility, widest.count)


def _affordable(chances: Floats, left: float) -> int:
    """How many of the first `chances` add up to no more than the error that is `left`."""
    return int(chances.cumsum().searchsorted(left, side="right"))


@lru_cache(maxsize=32)
def implied_alpha(bounds: Bounds, share: float, binding: bool) -> Floats:
    """The spending function that stated counts imply: their own type I error by each analysis, at the null `share`."""
    looks = reaching(bounds if binding else bounds.without_futility(), share)
    spent, next_count = floats(
        [(paths.at_most(success), paths.over(success + 1, 1)[0]) for paths, success, _ in looks]
    ).T
    return _with_leeway(spent.cumsum(), next_count, bounds.success >= 0)


@lru_cache(maxsize=32)
def implied_beta(bounds: Bounds, share: float) -> Floats:
    """The cumulative type II error of stated futility counts by each interim analysis, at the target's `share`."""
    looks = reaching(bounds, share)
    spent, next_count = floats(
        [(paths.at_least(futility), paths.over(futility - 1, 1)[0]) for paths, _, futility in looks]
    )[:-1].T
    return _with_leeway(spent.cumsum(), next_count, (bounds.futility <= bounds.most)[:-1])


def _with_leeway(spent: Floats, next_count: Floats, bounded: Bools) -> Floats:
    """`spent`, with half the chance of the `next_count` added at each analysis that has a boundary (is `bounded`).

    Without that, the least drift in person-time would cost an analysis a whole count. No analysis may take what a later
    one needs.
    """
    most = np.minimum.accumulate(np.where(bounded, spent + next_count / 2, np.inf)[::-1])[::-1]
    return floats(np.maximum.accumulate(np.where(bounded, most, spent)))


def interpolate_spending(spent: Floats, schedule: Schedule) -> Floats:
    """The cumulative error by each analysis of `schedule`, interpolated in that `spent` at the planned ones."""
    planned = schedule.planned.cases[: spent.size] / schedule.total
    return floats(np.interp(schedule.times(), np.append(0, planned), np.append(0, spent)) * SAME_SPLIT)
