"""Searches over whole numbers and decimals."""

import math
from bisect import bisect_left
from collections.abc import Callable

import numpy as np

from casesplit.core.arrays import Bools, Ints


def last_true(holds: Callable[[Ints, Ints], Bools], low: Ints, high: Ints) -> Ints:
    """For each analysis, the greatest count in (`low`, `high`] at which `holds(looks, counts)`; else `low`."""
    low, high = low.copy(), high.copy()
    while (looks := np.flatnonzero(low < high)).size:
        middle = (low[looks] + high[looks] + 1) // 2
        is_true = holds(looks, middle)
        low[looks[is_true]] = middle[is_true]
        high[looks[~is_true]] = middle[~is_true] - 1
    return low


def first_true(holds: Callable[[int], bool], low: int, high: int, guess: int) -> int:
    """The least number from `low` to `high` at which `holds`, else high + 1. It is quick when `guess` is near."""
    stop, probe, step = high + 1, min(max(guess, low), high), 1
    while low <= probe < stop:
        if holds(probe):
            stop, probe = probe, probe - step
        else:
            low, probe = probe + 1, probe + step
        step *= 2
    return low + bisect_left(range(low, stop), True, key=holds)


def shortest_decimal(least: float, below: float) -> float:
    """A threshold fit for a protocol: from `least` up to but not including `below`, near their middle."""
    for decimals in range(1, 16):
        candidate = round((least + below) / 2, decimals)
        if least <= candidate < below and not math.isclose(candidate, least, rel_tol=1e-13):
            return candidate
    return least
