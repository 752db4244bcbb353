"""Exact inference after a stop, by stage-wise ordering (Jennison and Turnbull, Technometrics 1983).

An outcome is better than the observed one if it succeeds at an earlier look, or reaches the same look with fewer
vaccine cases. It is worse if it stops for futility at an earlier look, or reaches the same look with more. Later
looks play no part.

A committee may or may not obey a non-binding futility bound. Ignoring those bounds can only add to the better
outcomes, and obeying them only to the worse ones. So the lower limit ignores them, the upper limit obeys them, and
the interval covers whatever the committee does.
"""

from dataclasses import dataclass

import numpy as np

from casesplit.core.arrays import Floats, Ints
from casesplit.core.roots import solve_within
from casesplit.core.scales import share_from_ve, ve_from_log_ratio
from casesplit.sequential.bounds import Bounds, control_cases
from casesplit.sequential.recursion import success_chance
from casesplit.sequential.stopping import Stopping

_NEAR_ERRORS = 6  # standard errors of the log ratio


@dataclass(frozen=True)
class Adjusted:
    """`median` is median-unbiased: the VE at which better and worse outcomes are equally likely."""

    p_value: float
    lower: float
    median: float
    upper: float
    level: float


def stagewise(
    bounds: Bounds, ratios: Floats, look: int, vaccine: int, *, null: float, level: float, may_stop: Ints | None = None
) -> Adjusted:
    """After `vaccine` cases at that look, counted from 0.

    `bounds` has only the futility bounds that bind, and `may_stop` all those at which the trial could have stopped.
    """
    cases, ratios = bounds.cases[: look + 1], ratios[: look + 1]

    def ending(success: int, earlier: Ints = bounds.futility) -> Bounds:
        futility = np.append(earlier[:look], vaccine + 1)
        return Bounds(cases, np.append(bounds.success[:look], success), futility, bounds.count)

    p_value = success_chance(ending(vaccine), share_from_ve(null, ratios))
    stopping = Stopping(ending(vaccine - 1), ratios)
    differs = may_stop is not None and (may_stop != bounds.futility)[:look].any()
    obeyed = Stopping(ending(vaccine - 1, may_stop), ratios) if may_stop is not None and differs else None
    confidence = (1 + level) / 2

    def excess(log_ratio: Floats, which: Floats) -> Floats:
        better, worse = chances = np.zeros((2, which.size))
        apart = (which == 2) & (obeyed is not None)
        for rule, chosen in ((stopping, ~apart), (obeyed, apart)):
            if rule and chosen.any():
                chances[:, chosen] = np.sum(rule.at(np.exp(log_ratio[chosen])), axis=2)
        return np.choose(which.astype(int), [worse - confidence, worse - better, confidence - better])

    # In a large trial each distant VE costs a run of the recursion, so the search starts near the estimate.
    halves = np.array([vaccine, control_cases(cases, np.full_like(cases, vaccine), bounds.count)[-1]]) + 0.5
    estimate, reach = np.log(halves[0] / halves[1] / ratios[-1]), _NEAR_ERRORS * np.sqrt((1 / halves).sum())
    roots = solve_within(excess, np.arange(3.0), estimate - reach, estimate + reach)
    if (distant := np.isinf(roots)).any():
        roots[distant] = solve_within(excess, np.arange(3.0)[distant])
    lower, median, upper = ve_from_log_ratio(roots).tolist()
    if cases[-1] == 0:
        median = np.nan
    elif vaccine == 0 and (bounds.success[:look] < 0).all():
        median = 1.0
    elif vaccine == bounds.most[look] and (bounds.futility > bounds.most)[:look].all():
        median = -np.inf
    return Adjusted(p_value, lower, median, upper, level)
