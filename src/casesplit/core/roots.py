"""Roots of equations, by scipy: one at a time by Brent's method, or many at once by Chandrupatla's.

scipy.optimize is imported where it is used, since most commands need no root.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core.arrays import Floats, floats

WIDEST_LOG_RATIO = 30.0
_CLOSE = 1e-13


def solve(function: Callable[..., Floats], lower: ArrayLike, upper: ArrayLike, *args: ArrayLike) -> Floats:
    """For each element, the x between `lower` and `upper` where `function(x, *args)` changes sign.

    `function` is called with the elements still unsolved, so whatever varies between them goes in `args`.
    """
    from scipy.optimize.elementwise import find_root

    result = find_root(
        function, (floats(lower), floats(upper)), args=args, tolerances={"xatol": _CLOSE, "xrtol": 1e-14}
    )
    if not np.all(result.success):
        raise ArithmeticError("a root lies outside its bracket; please report the input that led here")
    return floats(result.x)


def solve_within(
    rising: Callable[..., Floats],
    keys: Floats | tuple[Floats, ...],
    lower: ArrayLike = -WIDEST_LOG_RATIO,
    upper: ArrayLike = WIDEST_LOG_RATIO,
) -> Floats:
    """For each key, the x where `rising(x, key)` crosses zero, by default a log ratio; infinite if there is none.

    With a tuple of arrays for `keys`, `rising` takes x and then one argument for each.
    """
    args = keys if isinstance(keys, tuple) else (keys,)
    low, high = np.full(args[0].shape, lower, float), np.full(args[0].shape, upper, float)
    always, never = rising(low, *args) >= 0, rising(high, *args) <= 0
    roots = np.where(always, -np.inf, np.inf)
    if (crossing := ~always & ~never).any():
        roots[crossing] = solve(rising, low[crossing], high[crossing], *(values[crossing] for values in args))
    return roots


def solve_one(function: Callable[[float], float], lower: float, upper: float, tolerance: float = _CLOSE) -> float:
    """The x between `lower` and `upper` where `function` changes sign."""
    from scipy.optimize import brentq

    return float(brentq(function, lower, upper, xtol=tolerance, maxiter=500))


def solve_near(
    rising: Callable[[float], float], guess: float, step: float, *, farthest: float, tolerance: float = _CLOSE
) -> float:
    """Where a rising function crosses zero; infinite if it does not within `farthest` of zero.

    The root is bracketed by going out from `guess`, first by `step` and then by twice as much each time.
    """
    rising = cache(rising)
    upwards = rising(guess) < 0
    inner = guess
    step = step if upwards else -step
    while (rising(inner + step) < 0) == upwards:
        inner, step = inner + step, 2 * step
        if abs(inner) > farthest and inner * step > 0:
            return math.copysign(math.inf, step)
    return solve_one(rising, inner, inner + step, tolerance)
