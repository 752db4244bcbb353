"""Nominal levels from normal theory, as most protocols have them.

The score is a Brownian motion in the information. Its density among the trials that are still running is carried
from look to look by Gauss-Legendre quadrature (the recursion of Armitage, McPherson and Rowe). These levels only
state a rule: its true alpha and power come from the recursion on the split.

Levels are one-sided, and a level of 0 means that the look has no bound. Information may be on any scale.
"""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from casesplit.core.arrays import Floats, floats

HAYBITTLE_PETO_Z = 3.0

# Sixteen nodes to five standard deviations of a step keep each level to about ten digits.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)
_PANEL_SDS = 5.0
# Scores this many standard deviations below zero are too rare, and too far from the bound, to count.
_DEPTH_SDS = 6.0
# A step's density is negligible beyond this many of its standard deviations.
_REACH_SDS = 8.5
# A bound this low already stops all but 1e-9 of the trials; a level this small is beyond floating point.
_LOWEST_Z, _SMALLEST_LEVEL = -_DEPTH_SDS + 1e-3, 1e-300
_TOLERANCE, _MOST_STEPS = 1e-10, 100
_SECANT_PRODUCT = 1e-8
_FEW_LOOKS, _MANY_LOOKS = 8, 100


class _Running(NamedTuple):
    """The scores of the trials that go on after a look, with their chances under the null."""

    information: float
    scores: Floats
    chances: Floats

    def crossing(self, information: float, z: float, drift: float = 0) -> float:
        """The chance of `z` or more at the next look. The likelihood ratio moves the chances to another drift."""
        step = information - self.information
        beyond = special.ndtr((self.scores + drift * step - z * math.sqrt(information)) / math.sqrt(step))
        if drift:
            beyond *= np.exp(np.minimum(drift * self.scores - drift**2 * self.information / 2, 700))
        return float(self.chances @ beyond)

    def bound_spending(self, information: float, alpha: float) -> float:
        """Newton's method on the log of the chance, which is concave, from a z that cannot be too low."""
        if alpha < _SMALLEST_LEVEL:
            return math.inf
        z, sd = -float(special.ndtri(alpha)), math.sqrt(information - self.information)
        slope, scores = math.sqrt(information) / sd, self.scores / sd
        log_chances = np.log(np.maximum(self.chances, 5e-324))
        for _ in range(_MOST_STEPS):
            gaps = scores - z * slope
            logs = log_chances + special.log_ndtr(gaps)
            top = float(logs.max())
            total = float(np.exp(logs - top).sum())
            fall = slope * float(np.exp(log_chances - gaps * gaps / 2 - top).sum()) / math.sqrt(2 * math.pi)
            change = (top + math.log(total) - math.log(alpha)) * total / max(fall, _SMALLEST_LEVEL)
            z = max(z + change, _LOWEST_Z)
            if abs(change) < math.sqrt(_TOLERANCE) / slope or z == _LOWEST_Z:
                break
        return z

    def after(self, information: float, z: float, next_information: float) -> "_Running":
        """Those still running after a look with the bound `z`, on a grid fine enough for the steps on both sides."""
        step, sd = information - self.information, math.sqrt(information)
        low, high = -_DEPTH_SDS * sd, max(z, _LOWEST_Z) * sd
        panels = math.ceil((high - low) / (_PANEL_SDS * math.sqrt(min(step, next_information - information))))
        half = (high - low) / panels / 2
        scores = (low + half * (np.arange(1, 2 * panels, 2)[:, None] + _NODES)).ravel()
        earlier, chances = self.scores, self.chances
        if earlier.size > 8 * _NODES.size:
            # Only the earlier scores near the straight line from zero lead to each new one.
            centres, reach = scores * (self.information / information), _REACH_SDS * math.sqrt(step)
            starts, ends = np.searchsorted(earlier, [centres - reach, centres + reach])
            width = int((ends - starts).max())
            near = np.minimum(starts, earlier.size - width)[:, None] + np.arange(width)
            earlier, chances = earlier[near], chances[near]
        gaps = scores[:, None] - earlier
        density = (np.exp(gaps * gaps * (-0.5 / step)) * chances).sum(axis=1)
        weights = half / math.sqrt(2 * math.pi * step) * _WEIGHTS
        return _Running(information, scores, (density.reshape(panels, -1) * weights).ravel())


_START = _Running(0.0, np.zeros(1), np.ones(1))


def _walk(
    information: ArrayLike, bound: Callable[[int, _Running, float], float]
) -> Iterator[tuple[_Running, float, float]]:
    """At each look: the trials that reach it, its information fraction, and the z that `bound` gives it."""
    fractions = floats(information) / floats(information)[-1]
    if (np.diff(fractions, prepend=0) <= 0).any():
        raise ValueError("the information must rise from look to look")
    running, last = _START, None
    for look, now in enumerate(fractions.tolist()):
        reaching = running.after(*last, now) if last else running
        z = bound(look, reaching, now)
        yield reaching, now, z
        if z < math.inf:
            running, last = reaching, (now, z)


def _at_levels(information: ArrayLike, levels: ArrayLike) -> list[tuple[_Running, float, float]]:
    zs = (-special.ndtri(floats(levels))).tolist()
    return list(_walk(information, lambda look, *_: zs[look]))


def spending_levels(information: ArrayLike, spent: ArrayLike) -> Floats:
    """The levels at which the cumulative chance of crossing is `spent` (Lan and DeMets).

    >>> spending_levels([1, 2], [0.01, 0.025]).round(5)
    array([0.01   , 0.01895])
    """
    shares = np.diff(floats(spent), prepend=0).tolist()
    looks = _walk(information, lambda look, running, now: running.bound_spending(now, shares[look]))
    return floats(special.ndtr([-z for *_, z in looks]))


def crossing(information: ArrayLike, levels: ArrayLike, drift: float = 0) -> Floats:
    """The chance of first crossing at each look. `drift` is the mean of z at the last one."""
    return floats([running.crossing(now, z, drift) for running, now, z in _at_levels(information, levels)])


def final_level(information: ArrayLike, earlier_levels: ArrayLike, alpha: float) -> float:
    """The last look's level that brings the whole chance of crossing to `alpha`; 0 if nothing is left."""
    *earlier, (reaching, now, _) = _at_levels(information, np.append(floats(earlier_levels), 0))
    left = alpha - sum(running.crossing(then, z) for running, then, z in earlier)
    return float(special.ndtr(-reaching.bound_spending(now, left)))


def classical_levels(information: ArrayLike, alpha: float, delta: float) -> Floats:
    """Wang and Tsiatis's bounds, z = c t^(delta - 1/2). A delta of 0.5 is Pocock's, and 0 O'Brien and Fleming's.

    >>> round(1 - 2 * float(classical_levels([44, 59], 0.025, 0.5)[0]), 4)
    0.9666
    """
    shape = (floats(information) / floats(information)[-1]) ** (delta - 0.5)
    # A search for a size asks again and again for nearly even looks, so it starts from the answer for even ones.
    near = _even_constant(shape.size, alpha, delta) if shape.size > _FEW_LOOKS else None
    return floats(special.ndtr(-_classical_constant(information, shape, alpha, near)[0] * shape))


@lru_cache(maxsize=256)
def _even_constant(looks: int, alpha: float, delta: float) -> tuple[float, float]:
    if looks > _MANY_LOOKS:
        return _even_constant(_MANY_LOOKS, alpha, delta)
    fractions = np.arange(1, looks + 1) / looks
    return _classical_constant(fractions, fractions ** (delta - 0.5), alpha, None)


def _classical_constant(
    information: ArrayLike, shape: Floats, alpha: float, near: tuple[float, float] | None
) -> tuple[float, float]:
    wanted = -float(special.ndtri(alpha))

    def overall_z(constant: float) -> float:
        return -float(special.ndtri(crossing(information, special.ndtr(-constant * shape)).sum()))

    return _secant(overall_z, wanted, *(near or (wanted / float(shape.min()), 1.0)))


def haybittle_peto_levels(information: ArrayLike, alpha: float, z: float = HAYBITTLE_PETO_Z) -> Floats:
    """One strict bound at every interim look. The last look takes the alpha that is left."""
    interim = np.full(np.size(information) - 1, special.ndtr(-z))
    return np.append(interim, final_level(information, interim, alpha))


def required_drift(information: ArrayLike, levels: ArrayLike, power: float) -> float:
    """The mean of z at the last look that gives `power`."""
    looks = _at_levels(information, levels)
    wanted = float(special.ndtri(power))

    def power_z(drift: float) -> float:
        return float(special.ndtri(min(sum(running.crossing(now, z, drift) for running, now, z in looks), 1 - 1e-16)))

    return _secant(power_z, wanted, min((z + wanted) / math.sqrt(now) for _, now, z in looks), 1.0)[0]


def _secant(rising: Callable[[float], float], wanted: float, start: float, slope: float) -> tuple[float, float]:
    """The root and the slope there, of a function that is close to a line. scipy.optimize's import would cost more."""
    x, gap, before = start, rising(start) - wanted, 1.0
    for _ in range(_MOST_STEPS):
        step = -gap / slope
        # What a secant's step leaves is of the order of the last two gaps' product.
        if abs(gap * before) < _SECANT_PRODUCT:
            return x + step, slope
        x, before, gap = x + step, gap, rising(x + step) - wanted
        slope = (gap - before) / step
    raise ArithmeticError("the normal levels did not converge; please report the input that led here")
