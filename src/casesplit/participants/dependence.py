"""How far cases go together, within clusters or within people, and an interval that allows for it.

The variance of the log rate ratio is a sandwich over the independent units. With few units it is too small, so each
unit's residual is scaled up for its leverage, and limits use Student's t with Satterthwaite's degrees of freedom. The
exact interval is then taken on the cases divided by the design effect, which keeps it sound with few cases or none.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from casesplit.core.arrays import Floats
from casesplit.participants.intervals import Codes, Intervals

_MOST_LEVERAGE = 0.9  # a unit that is nearly the whole of its arm has almost no residual to scale up


@dataclass(frozen=True)
class Dependence:
    """`design_effect` is the variance over that of independent cases, as observed.

    Limits use `inflation` instead, which is the jackknife's where units are few, and never below 1. `correction` is
    the jackknife's variance over the plain sandwich.
    """

    design_effect: float = 1.0
    inflation: float = 1.0
    correction: float = 1.0
    degrees_of_freedom: float = math.inf

    def multiplier(self, level: float) -> float:
        """How many standard errors the limits lie from the estimate."""
        if not self.degrees_of_freedom > 0:
            return math.inf
        tail = (1 - level) / 2
        few = self.degrees_of_freedom < math.inf
        return -float(special.stdtrit(self.degrees_of_freedom, tail) if few else special.ndtri(tail))

    def chance_below(self, z: float) -> float:
        few = self.degrees_of_freedom < math.inf
        return float(special.stdtr(self.degrees_of_freedom, z) if few else special.ndtr(z))


INDEPENDENT = Dependence()


def dependence(intervals: Intervals, units: Codes, log_ratio: float, *, few: bool) -> Dependence:
    """`log_ratio` is the common one of the strata. Unless the units may be `few`, the plain sandwich is enough."""
    strata = np.zeros(len(intervals), dtype=np.intp) if intervals.stratum is None else intervals.stratum
    cases, time = intervals.totals_by(strata)
    if math.isnan(log_ratio):
        return INDEPENDENT
    ratio = special.expit([log_ratio, -log_ratio])[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.nan_to_num(time * ratio / (time * ratio).sum(axis=0))
        rates = np.nan_to_num(shares * cases.sum(axis=0) / time)
    arm = (~intervals.vaccine).astype(np.intp)
    expected = rates[arm, strata] * intervals.length
    one_sided = math.isinf(log_ratio)
    # With no case in one arm, the other arm's units show the spread.
    contrast = np.ones(len(intervals)) if one_sided else intervals.vaccine - shares[0, strata]
    residuals = np.bincount(units, contrast * (intervals.case - expected))
    information = np.bincount(units, contrast**2 * expected)
    if not (total := information.sum()) > 0:
        return INDEPENDENT
    plain = float(np.sum(residuals**2))
    if not few:
        return Dependence(plain / total, max(1.0, plain / total))
    means, stratum_of = np.bincount(units, expected), np.zeros(information.size, dtype=np.intp)
    stratum_of[units] = strata
    nested = (stratum_of[units] == strata).all()
    leverage = means / np.maximum(cases.sum(axis=0)[stratum_of] if nested else cases.sum(), 1)
    leverage += 0 if one_sided else information / total
    counted = information > 0
    free = np.sum(1 - leverage[counted])
    alone = min(np.count_nonzero(np.bincount(units[rows])) for rows in (intervals.vaccine, ~intervals.vaccine)) < 2
    # One division undoes the fit's pull on the residual. The other, for the unit's share of an arm, is a jackknife's.
    kept = 1 - np.minimum([leverage, information / total * (1 if one_sided else 2)], _MOST_LEVERAGE)
    corrected = float(np.sum(residuals**2 / kept.prod(axis=0)))
    found = (
        float(np.sum(residuals**2 / kept[0])) / total,
        max(1.0, corrected / total),
        corrected / plain if plain else 1,
    )
    if alone or free < 0.5:
        return Dependence(*found, 0)
    # Each unit's share of the variance, if the spread beyond chance grows with the square of its expected cases.
    beyond = max(0.0, corrected - total) / np.sum(information * means)
    parts = information * (1 + beyond * means)
    freedom = parts.sum() ** 2 / np.sum(parts**2) * free / counted.sum()
    return Dependence(*found, max(1.0, float(freedom)))


def sandwich(influences: list[Floats], units: Codes | None) -> Floats:
    """The robust covariance, from each row's influence on each coefficient."""
    summed = np.array([each if units is None else np.bincount(units, each) for each in influences])
    return np.einsum("ji,li->jl", summed, summed)  # type: ignore[no-any-return]
