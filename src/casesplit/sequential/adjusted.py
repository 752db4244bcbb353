"""Exact inference after a stop, by stage-wise ordering (Jennison and Turnbull, Technometrics 1983).

An outcome is better than the observed one if it succeeds at an earlier look, or reaches the same look with fewer
vaccine cases. Later looks play no part.
"""

from dataclasses import dataclass

import numpy as np

from casesplit.core.arrays import Floats
from casesplit.core.roots import solve_within
from casesplit.core.scales import share_from_ve, ve_from_log_ratio
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.recursion import success_chance
from casesplit.sequential.stopping import Stopping


@dataclass(frozen=True)
class Adjusted:
    """`median` is median-unbiased: the VE at which better and worse outcomes are equally likely."""

    p_value: float
    lower: float
    median: float
    upper: float
    level: float


def stagewise(bounds: Bounds, ratios: Floats, look: int, vaccine: int, *, null: float, level: float) -> Adjusted:
    """After `vaccine` cases at that look, counted from 0. `bounds` has only the futility bounds that bind."""
    cases, ratios = bounds.cases[: look + 1], ratios[: look + 1]

    def ending(success: int, futility: int) -> Bounds:
        return Bounds(cases, np.append(bounds.success[:look], success), np.append(bounds.futility[:look], futility))

    p_value = success_chance(ending(vaccine, vaccine + 1), share_from_ve(null, ratios))
    stopping = Stopping(ending(vaccine - 1, vaccine + 1), ratios)
    confidence = (1 + level) / 2

    def excess(log_ratio: Floats, which: Floats) -> Floats:
        better, worse = (chances.sum(axis=1) for chances in stopping.at(np.exp(log_ratio)))
        return np.choose(which.astype(int), [worse - confidence, worse - better, confidence - better])

    lower, median, upper = ve_from_log_ratio(solve_within(excess, np.arange(3.0))).tolist()
    if cases[-1] == 0:
        median = np.nan
    elif vaccine == 0 and (bounds.success[:look] < 0).all():
        median = 1.0
    elif vaccine == cases[-1] and (bounds.futility[:look] > cases[:-1]).all():
        median = -np.inf
    return Adjusted(p_value, lower, median, upper, level)
