"""A slow second implementation of the recursion, on scipy's binomial, for the tests to lean on."""

import numpy as np
from scipy import stats


def share(ve, ratio=1.0):
    return ratio * (1 - ve) / (1 + ratio * (1 - ve))


def outcomes(cases, success, futility, shares):
    """Each look's chances of reaching it with 0, 1, ... vaccine cases."""
    running, before = np.ones(1), 0
    for total, low, high, p in zip(cases, success, futility, np.broadcast_to(shares, len(cases)), strict=True):
        steps = np.arange(total + 1)[:, None] - np.arange(before + 1)
        reached = stats.binom.pmf(steps, total - before, p) @ running
        yield reached
        counts = np.arange(total + 1)
        running, before = reached * ((counts > low) & (counts < high)), total


def stops(bounds, shares, *, futility=True):
    """The chances of success and of futility at each look."""
    highs = bounds.futility if futility else bounds.cases + 1
    looks = list(zip(outcomes(bounds.cases, bounds.success, highs, shares), bounds.success, highs, strict=True))
    return np.array([(reached[: low + 1].sum(), reached[high:].sum()) for reached, low, high in looks]).T


def alpha(bounds, shares, binding=False):
    return stops(bounds, shares, futility=binding)[0].sum()
