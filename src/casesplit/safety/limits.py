"""How a risk ratio or a count of excess cases reads with its interval."""

import math

from casesplit.core.rounding import ABSENT, number


def number_with_limits(estimate: float, lower: float, upper: float) -> str:
    return ABSENT if math.isnan(estimate) else f"{number(estimate, 3)} ({number(lower, 3)} to {number(upper, 3)})"
