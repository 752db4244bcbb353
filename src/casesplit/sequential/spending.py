"""Spending functions, and the exact bounds that keep within them.

The functions are Lan and DeMets's (Biometrika 1983), Hwang, Shih and DeCani's (Statistics in Medicine 1990) and
Kim and DeMets's power family (Biometrika 1987). What a look cannot spend, because counts are whole, is carried on.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from casesplit.core.arrays import Floats, Ints, floats
from casesplit.sequential.recursion import START, Paths, binomial_step, periods

FUNCTIONS = {
    "obrien-fleming": "O'Brien-Fleming type",
    "pocock": "Pocock type",
    "hsd": "Hwang-Shih-DeCani",
    "power": "power family",
}


def spent(function: str, parameter: float | None, total: float, fractions: ArrayLike) -> Floats:
    """How much of `total` may be spent by each fraction of the cases.

    >>> spent("power", 2, 0.025, [0.5, 1]).tolist()
    [0.00625, 0.025]
    """
    t = np.clip(floats(fractions), 1e-300, 1)
    if function == "obrien-fleming":
        part = 2 * special.ndtr(special.ndtri(total / 2) / np.sqrt(t)) / total
    elif function == "pocock":
        part = np.log1p((np.e - 1) * t)
    elif function == "hsd":
        part = np.expm1(-parameter * t) / np.expm1(-parameter) if parameter else t
    else:
        part = t ** (parameter or 1)
    return floats(total * np.where(t < 1, part, 1.0))


@dataclass(frozen=True)
class Budget:
    """The error that may be spent up to each look, and the vaccine share at which it is an error."""

    allowed: Floats
    share: ArrayLike


def spend(
    cases: Ints,
    success: Ints,
    futility: Ints,
    *,
    alpha: Budget | None,
    beta: Budget | None,
    binding: bool,
) -> tuple[Ints, Ints]:
    """Each look's widest stopping regions within the budgets. A look depends only on those before it.

    A bound with no budget, or with NaN in it, stays as given. With a budget, `success` is the most that the
    bound may be.
    """
    low, high = success.tolist(), futility.tolist()
    null_periods = periods(cases, alpha.share) if alpha else []
    target_periods = periods(cases, beta.share) if beta else []
    null = target = START
    alpha_spent = beta_spent = 0.0
    for look, total in enumerate(cases.tolist()):
        if alpha:
            null = null.advanced(binomial_step(*null_periods[look]))
            if not math.isnan(left := alpha.allowed[look] - alpha_spent):
                low[look] = min(low[look], null.first - 1 + _affordable(null, left, 1))
            alpha_spent += null.at_most(low[look])
        if beta:
            target = target.advanced(binomial_step(*target_periods[look]))
            if not math.isnan(left := beta.allowed[look] - beta_spent):
                high[look] = min(target.first + target.chances.size - _affordable(target, left, -1), total + 1)
        high[look] = max(high[look], low[look] + 1)
        if beta:
            beta_spent += target.at_least(high[look])
            target = target.between(low[look], high[look])
        null = null.between(low[look], high[look] if binding else total + 1)
    return np.array(low, dtype=np.int64), np.array(high, dtype=np.int64)


def _affordable(paths: Paths, left: float, direction: int) -> int:
    """How many counts, from one end, fit in what is left."""
    return int(paths.chances[::direction].cumsum().searchsorted(left, side="right"))
