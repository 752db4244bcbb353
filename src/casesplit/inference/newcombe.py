"""Limits for a difference, from the limits of its two independent terms (Newcombe, Statistics in Medicine 1998)."""

from typing import TypeAlias

import numpy as np

from casesplit.core.arrays import Floats

# An estimate, its lower limit and its upper limit.
Limited: TypeAlias = tuple[Floats, Floats, Floats]


def difference(first: Limited, second: Limited) -> Limited:
    """`first` less `second`."""
    (one, low, high), (other, other_low, other_high) = first, second
    gap = one - other
    return gap, gap - np.hypot(one - low, other_high - other), gap + np.hypot(high - one, other - other_low)
