"""VE as a smooth function of time, and what its chart shows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from casesplit.core.arrays import Floats, floats
from casesplit.core.effect_scale import EffectScale
from casesplit.core.errors import InputError
from casesplit.core.rounding import number, p_value
from casesplit.core.scales import ve_from_log_ratio
from casesplit.survival.cox import Constancy
from casesplit.survival.estimates import Fitted
from casesplit.survival.kaplan_meier import round_times
from casesplit.survival.newton import FLAT, NoConvergence

# Harrell's quantiles for the knots, and the fewest cases in each arm that can carry each spline.
_SPLINES = (((0.05, 0.35, 0.65, 0.95), 60), ((0.1, 0.5, 0.9), 20), ((0.1, 0.9), 3))
_CURVE_POINTS = 101


@dataclass(frozen=True, eq=False)
class Smooth:
    """VE at each time, with a pointwise confidence band. Two knots make the log hazard ratio a straight line."""

    knots: Floats
    time: Floats
    ve: Floats
    lower: Floats
    upper: Floats

    @property
    def shape(self) -> str:
        spline = f"a natural cubic spline of time, with knots at {', '.join(map(number, self.knots))}"
        return spline if self.knots.size > 2 else "linear in time"


@dataclass(frozen=True, eq=False)
class OverTime:
    """`ve`, its limits and `cases` have a value for each window between `edges`; NaN where it has no estimate."""

    title: str
    finding: str
    clock: str
    null: float
    interval_name: str
    edges: Floats
    ve: Floats
    lower: Floats
    upper: Floats
    cases: Sequence[str]
    cases_are: str
    smooth: Smooth | None
    line: Smooth | None = None


def natural_spline(time: Floats, knots: Floats) -> Floats:
    """A basis along a new first axis, constant included, for the cubic splines that are straight beyond the knots."""
    x = (time - knots[0]) / np.ptp(knots)
    inner = (knots[:-1] - knots[0]) / np.ptp(knots)

    def cube(knot: float) -> Floats:
        past = np.maximum(x - knot, 0)
        return floats(past * past * past)

    last = cube(1)
    cubes = [(cube(knot) - last) / (1 - knot) for knot in inner]
    return np.array([np.ones_like(x), x, *(term - cubes[-1] for term in cubes[:-1])])


def curve_of(fitted: Fitted, knots: Floats, first: float, last: float, level: float) -> Smooth | None:
    """VE from `first` to `last` under a fitted spline, with its band; None if part of it cannot be estimated."""
    time = np.linspace(first, last, _CURVE_POINTS)
    basis = natural_spline(time, knots).T
    vaccine_terms = slice(fitted.effects)

    def se(covariance: Floats) -> Floats:
        return floats(np.sqrt(np.maximum((basis @ covariance * basis).sum(axis=1), 0)))

    if not se(fitted.model_covariance[vaccine_terms, vaccine_terms]).max() < FLAT:
        return None
    centre, margin = basis @ fitted.coefficients, fitted.margin(se(fitted.covariance), level)
    with np.errstate(over="ignore"):
        return Smooth(knots, time, *ve_from_log_ratio([centre, centre + margin, centre - margin]))


def smooth_curve(times: Floats, fewest: int, fit: Callable[[Floats], Fitted], level: float) -> Smooth | None:
    """The most flexible spline that cases at these `times` can carry, with `fewest` of them in the smaller arm."""
    for quantiles in (quantiles for quantiles, least in _SPLINES if fewest >= least):
        knots = np.quantile(times, quantiles)
        try:
            if np.diff(knots).all() and (curve := curve_of(fit(knots), knots, times.min(), times.max(), level)):
                return curve
        except NoConvergence:
            continue
    return None


def window_edges(first: float, last: float, inner: Floats, most: int) -> Floats:
    """The edges of the windows from `first` to `last`: cut at `inner`, up to `most` of them, or else at round times."""
    if inner.size > most:
        raise InputError(f"windows has {inner.size:,} times", f"the limit is {most}", "windows")
    for time in inner[(inner < first) | (inner > last)]:
        problem = f"windows has the time {time:g}, but follow-up runs from {first:g} to {last:g}"
        raise InputError(problem, field="windows")
    if not inner.size:
        times = round_times(last, 6)
        inner = times[(times > first + times[1] / 3) & (times < last - times[1] / 3)]
    return np.unique(np.concatenate([[first], inner, [last]]))


def window_labels(edges: Floats) -> list[str]:
    return [f"{'>' if at else ''}{number(edges[at])} to {number(edges[at + 1])}" for at in range(edges.size - 1)]


def trend(test: Constancy, level: float, effect: EffectScale, clock: str = "time") -> str:
    """The test of proportional hazards, as a sentence."""
    chance = test.two_sided_p_value
    if np.isnan(chance):
        return "There are too few cases for a test of proportional hazards."
    evidence = f"(test of proportional hazards, two-sided p-value {p_value(chance)})"
    if chance >= 1 - level:
        return f"There is no clear evidence that {effect.word} changes with {clock} {evidence}."
    way = "falls" if (test.z > 0) != effect.reversed else "rises"
    return f"{effect.word.capitalize()} {way} with {clock} {evidence}."
