"""Nominal levels from normal theory, as most protocols have them.

The score is a Brownian motion in the information. Its density among the trials that are still running is carried
from analysis to analysis by Gauss-Legendre quadrature (the recursion of Armitage, McPherson and Rowe). These levels
only state a rule: its true alpha and power come from the recursion on the split.

Levels are one-sided, and a level of 0 means that the analysis has no boundary. Information may be on any scale.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial import Polynomial
from numpy.typing import ArrayLike
from scipy import special

from casesplit.core.arrays import Floats, floats
from casesplit.core.roots import solve_near

HAYBITTLE_PETO_Z = 3.0

# Sixteen nodes to five standard deviations of a step keep each level to about ten digits.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)
_PANEL_SDS = 5.0
# Scores this many standard deviations below zero are too rare, and too far from the boundary, to count.
_DEPTH_SDS = 6.0
# A step's density is negligible beyond this many of its standard deviations.
_REACH_SDS = 8.5
# A boundary this low already stops all but 1e-9 of the trials; a level this small is beyond floating point.
_LOWEST_Z = -_DEPTH_SDS + 1e-3
_SMALLEST_LEVEL = 1e-300
_FARTHEST_Z = 40.0
_NEARLY_ONE = 1 - 1e-16
_TOLERANCE = 1e-11
_SECANT_STEP = 1e-6  # what is left after a secant's step is of the order of its product with the step before
_FEW_LOOKS = 20
# Constants this far apart on the log scale, and totals in this ratio, share the work of an analysis at every case.
_LATTICE_STEP, _TOTALS_RATIO = 0.05, 1.3


class _Running(NamedTuple):
    """The scores of the trials that go on after an analysis, with their chances under the null."""

    information: float
    scores: Floats
    chances: Floats

    def crossing(self, information: float, z: float, drift: float = 0) -> float:
        """The chance of `z` or more at the next analysis. The likelihood ratio moves the chances to another drift."""
        step = information - self.information
        beyond = special.ndtr((self.scores + drift * step - z * math.sqrt(information)) / math.sqrt(step))
        if drift:
            beyond *= np.exp(np.minimum(drift * self.scores - drift**2 * self.information / 2, 700))
        return float(self.chances @ beyond)

    def bound_spending(self, information: float, alpha: float) -> float:
        """The z at the next analysis whose chance of being the first crossed is `alpha`."""
        if alpha < _SMALLEST_LEVEL:
            return math.inf
        highest = -float(special.ndtri(alpha))  # were no trial to have stopped before
        if self is _START:
            return max(highest, _LOWEST_Z)
        sd = math.sqrt(information - self.information)
        slope, scores = math.sqrt(information) / sd, self.scores / sd

        def excess(z: float) -> float:
            # On the normal scale the chance is nearly a line in z, whose root takes few steps.
            chance = float(self.chances @ special.ndtr(scores - z * slope))
            return -float(special.ndtri(min(max(chance, _SMALLEST_LEVEL / 2), _NEARLY_ONE))) - highest

        return max(solve_near(excess, highest, 0.5, farthest=_FARTHEST_Z, tolerance=_TOLERANCE), _LOWEST_Z)

    def after(self, information: float, z: float, next_information: float) -> "_Running":
        """The trials still running after the boundary `z`, on a grid fine enough for the steps on both sides."""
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
            starts = np.minimum(starts, earlier.size - width)
            earlier, chances = (sliding_window_view(values, width)[starts] for values in (earlier, chances))
        kernel = scores[:, None] - earlier  # worked on in place, since this is the inner loop
        kernel *= kernel
        kernel *= -0.5 / step
        density = np.einsum("...j,...j", np.exp(kernel, out=kernel), chances)
        weights = half / math.sqrt(2 * math.pi * step) * _WEIGHTS
        return _Running(information, scores, (density.reshape(panels, -1) * weights).ravel())


_START = _Running(0.0, np.zeros(1), np.ones(1))


def _walk(
    information: ArrayLike, boundary_at: Callable[[int, _Running, float], float]
) -> Iterator[tuple[_Running, float, float]]:
    """At each analysis: the trials that reach it, its information fraction, and its z, which is `boundary_at(look,
    those trials, that fraction)`.
    """
    fractions = floats(information) / floats(information)[-1]
    if (np.diff(fractions, prepend=0) <= 0).any():
        raise ValueError("the information must rise from look to look")
    running = _START
    last = None  # the information fraction and z of the latest analysis that had a boundary
    for look, fraction in enumerate(fractions.tolist()):
        reaching = running.after(*last, fraction) if last else running
        z = boundary_at(look, reaching, fraction)
        yield reaching, fraction, z
        if z < math.inf:
            running, last = reaching, (fraction, z)


def _at_levels(information: ArrayLike, levels: ArrayLike) -> list[tuple[_Running, float, float]]:
    """`_walk` with the boundaries that these nominal levels give."""
    zs = (-special.ndtri(floats(levels))).tolist()
    return list(_walk(information, lambda look, *_: zs[look]))


def spending_levels(information: ArrayLike, spent: ArrayLike) -> Floats:
    """The levels at which the cumulative chance of crossing is `spent` (Lan and DeMets).

    >>> spending_levels([1, 2], [0.01, 0.025]).round(5)
    array([0.01   , 0.01895])
    """
    increments = np.diff(floats(spent), prepend=0).tolist()
    looks = _walk(information, lambda look, running, fraction: running.bound_spending(fraction, increments[look]))
    return floats(special.ndtr([-z for *_, z in looks]))


def crossing(information: ArrayLike, levels: ArrayLike, drift: float = 0) -> Floats:
    """The chance of first crossing at each analysis. `drift` is the mean of z at the last one."""
    return floats([running.crossing(fraction, z, drift) for running, fraction, z in _at_levels(information, levels)])


def final_level(information: ArrayLike, earlier_levels: ArrayLike, alpha: float) -> float:
    """The final analysis's level that brings the whole chance of crossing to `alpha`; 0 if nothing is left."""
    *earlier, (reaching, now, _) = _at_levels(information, np.append(floats(earlier_levels), 0))
    left = alpha - sum(running.crossing(then, z) for running, then, z in earlier)
    return float(special.ndtr(-reaching.bound_spending(now, left)))


def classical_levels(information: ArrayLike, alpha: float, delta: float) -> Floats:
    """Wang and Tsiatis's boundaries, z = c t^(delta - 1/2). A delta of 0.5 is Pocock's, and 0 O'Brien and Fleming's.

    >>> round(1 - 2 * float(classical_levels([44, 59], 0.025, 0.5)[0]), 4)
    0.9666
    """
    sizes, alpha_z = floats(information), -float(special.ndtri(alpha))
    shape = sizes ** (delta - 0.5)
    overall_z = partial(_overall_z, sizes, delta)
    if sizes.size > _FEW_LOOKS and (np.diff(sizes) == 1).all():
        overall_z = partial(_overall_z_at_every_case, int(sizes[0]), int(sizes[-1]), delta)
    guess = alpha_z if sizes.size <= _FEW_LOOKS else _least_z_of_even_looks(alpha, delta)
    constant = _secant(lambda least_z: overall_z(least_z / shape.min()) - alpha_z, guess) / shape.min()
    return floats(special.ndtr(-constant * shape))


@lru_cache(maxsize=256)
def _least_z_of_even_looks(alpha: float, delta: float) -> float:
    """The lowest boundary among a few evenly spaced analyses, which is near that of any larger number."""
    return -float(special.ndtri(classical_levels(np.arange(1, _FEW_LOOKS + 1), alpha, delta).max()))


def _overall_zs(information: Floats, delta: float, constant: float) -> Floats:
    """By analysis, the normal score of the chance of having crossed z = `constant` x information^(delta - 1/2)."""
    levels = special.ndtr(-constant * information ** (delta - 0.5))
    return floats(-special.ndtri(crossing(information, levels).cumsum()))


def _overall_z(information: Floats, delta: float, constant: float) -> float:
    return float(_overall_zs(information, delta, constant)[-1])


def _overall_z_at_every_case(first: int, last: int, delta: float, constant: float) -> float:
    """As `_overall_z`, interpolated between fixed constants, whose work a search for the total can share.

    With an analysis at every case, one trial's chances of crossing are the first of any longer trial's.
    """
    longer = math.ceil(_TOTALS_RATIO ** math.ceil(math.log(last, _TOTALS_RATIO)))
    below = math.floor(math.log(constant) / _LATTICE_STEP)
    points = np.arange(below - 2, below + 4)
    zs = [_lattice_zs(first, longer, delta, point)[last - first] for point in points.tolist()]
    return float(Polynomial.fit(np.exp(points * _LATTICE_STEP), zs, points.size - 1)(constant))


@lru_cache(maxsize=256)
def _lattice_zs(first: int, last: int, delta: float, point: int) -> Floats:
    """`_overall_zs` with a test at every case from `first` to `last`, for the constant at that lattice point."""
    return _overall_zs(floats(np.arange(first, last + 1)), delta, math.exp(point * _LATTICE_STEP))


def haybittle_peto_levels(information: ArrayLike, alpha: float, z: float = HAYBITTLE_PETO_Z) -> Floats:
    """One strict boundary at every interim analysis. The final analysis takes the alpha that is left."""
    interim = np.full(np.size(information) - 1, special.ndtr(-z))
    return np.append(interim, final_level(information, interim, alpha))


def required_drift(information: ArrayLike, levels: ArrayLike, power: float) -> float:
    """The mean of z at the final analysis that gives `power`."""
    looks = _at_levels(information, levels)
    target_z = float(special.ndtri(power))

    def power_z(drift: float) -> float:
        return float(
            special.ndtri(min(sum(running.crossing(fraction, z, drift) for running, fraction, z in looks), _NEARLY_ONE))
        )

    return _secant(
        lambda drift: power_z(drift) - target_z, min((z + target_z) / math.sqrt(fraction) for _, fraction, z in looks)
    )


def _secant(excess: Callable[[float], float], guess: float) -> float:
    """The root of a function that is close to a line with a slope of 1."""
    from scipy.optimize import newton

    excess = cache(excess)
    if abs(excess(guess)) < _TOLERANCE:
        return guess
    return float(newton(excess, guess, x1=guess - excess(guess), tol=_SECANT_STEP))
