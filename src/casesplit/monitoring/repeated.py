"""Repeated p-values: the least overall alpha at which each look would have succeeded."""

import math
from collections.abc import Callable

_CLOSE_ENOUGH = 1 + 1e-5
_SMALLEST, _LARGEST = 1e-300, 0.9999
# Earlier looks can only raise a look's p-value, unless futility binds or exposure is uneven. This allows for those.
_MOST_FALL = 1e-3


def least_alpha(succeeds: Callable[[float], bool], plain: float, alpha: float, *, alone: bool) -> float:
    """`plain` is the look's own p-value, which is the answer if the look is `alone` in testing for success.

    Whole-number bounds do not always widen as alpha grows. So the search starts from the trial's own `alpha`, and the
    answer is within that exactly when the look succeeds there.
    """
    within = succeeds(alpha)
    if alone and within == (plain <= alpha) and (plain > _LARGEST or succeeds(max(plain * (1 + 1e-9), _SMALLEST))):
        return plain
    if not within and not succeeds(_LARGEST):
        return 1.0
    low, high = (max(min(plain, alpha) * _MOST_FALL, _SMALLEST), alpha) if within else (alpha, _LARGEST)
    while high > low * _CLOSE_ENOUGH:
        middle = math.sqrt(low) * math.sqrt(high)
        low, high = (low, middle) if succeeds(middle) else (middle, high)
    return high
