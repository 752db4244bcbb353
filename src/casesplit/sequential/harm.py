"""Harm bounds: an alarm when too many of the cases so far are in the vaccine arm."""

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core import binomial
from casesplit.core.arrays import Bools, Floats, Ints, floats
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.recursion import futility_by_look
from casesplit.sequential.search import last_true, shortest_decimal


def harm_bounds(cases: Ints, share: ArrayLike, tail: float) -> Ints:
    """The fewest vaccine cases whose one-sided binomial tail is at most `tail`; cases + 1 where none is."""
    shares = np.broadcast_to(floats(share), cases.shape)

    def unremarkable(looks: Ints, counts: Ints) -> Bools:
        return binomial.at_least(counts, cases[looks], shares[looks]) > tail * (1 + 1e-12)

    return last_true(unremarkable, np.zeros_like(cases), cases) + 1


def alarm_chances(cases: Ints, bounds: Ints, share: float) -> Floats:
    """The chance that the first alarm comes at each check."""
    return futility_by_look(Bounds(cases, np.full_like(cases, -1), bounds), share)


def calibrated_tail(cases: Ints, share: float, false_alarm: float) -> float:
    """The most sensitive tail whose false alarms, over all the checks, add up to at most `false_alarm`."""
    low, high = false_alarm / cases.size, min(2 * false_alarm, 1.0)
    quiet, noisy = harm_bounds(cases, share, low), np.zeros_like(cases)
    while high > low * (1 + 1e-9) and (quiet - noisy).sum() > 1:
        tail = np.sqrt(low * high)
        bounds = harm_bounds(cases, share, tail)
        unchanged = np.array_equal(bounds, quiet)
        if unchanged or (
            not np.array_equal(bounds, noisy) and alarm_chances(cases, bounds, share).sum() <= false_alarm
        ):
            low, quiet = tail, bounds
        else:
            high, noisy = tail, bounds
    inside, outside = (binomial.at_least(counts, cases, share) for counts in (quiet, quiet - 1))
    return shortest_decimal(float(inside.max()), float(outside.min()))
