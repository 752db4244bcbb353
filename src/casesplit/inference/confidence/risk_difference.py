"""Confidence intervals for the difference between two risks. Both work where an arm has no event."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from casesplit.core.arrays import Floats, floats
from casesplit.core.roots import solve_within
from casesplit.core.split import CaseSplit
from casesplit.inference.confidence.score import Limited, newcombe_difference


def _wilson(events: Floats, people: Floats, z: float) -> Limited:
    """A risk with Wilson's score limits (JASA 1927)."""
    centre, spread = events + z * z / 2, z * np.sqrt(events * (people - events) / people + z * z / 4)
    return events / people, (centre - spread) / (people + z * z), (centre + spread) / (people + z * z)


def _hybrid_score(vaccine: Floats, control: Floats, n1: Floats, n0: Floats, z: float) -> Floats:
    """The lower limit of the risk difference, from each arm's Wilson limits (Newcombe, Stat Med 1998)."""
    _, lower, _ = newcombe_difference(_wilson(vaccine, n1, z), _wilson(control, n0, z))
    return lower


def _risk_at_slope(events: Floats, people: Floats, slope: Floats) -> Floats:
    """The risk at which the binomial log likelihood has that positive slope, or 0."""
    root = np.sqrt((slope - people) ** 2 + 4 * slope * (people - events))
    return floats(2 * events / (slope + people + root))


def _constrained_fit(
    log_slope: Floats, vaccine: Floats, control: Floats, n1: Floats, n0: Floats
) -> tuple[Floats, Floats]:
    """The risk difference at which the arms' log likelihoods have opposite slopes of that size, and its score."""
    slope = np.exp(log_slope)
    risk = _risk_at_slope(vaccine, n1, slope)
    spared = _risk_at_slope(n0 - control, n0, slope)  # one minus the control arm's risk
    variance = np.maximum(risk * (1 - risk) / n1 + spared * (1 - spared) / n0, 0)
    return risk + spared - 1, slope * np.sqrt(variance * (n1 + n0 - 1) / (n1 + n0))


def _miettinen_nurminen(vaccine: Floats, control: Floats, n1: Floats, n0: Floats, z: float) -> Floats:
    """The lower score limit of the risk difference (Miettinen and Nurminen, Stat Med 1985).

    At the likeliest risks with a given difference, the arms' log likelihoods have opposite slopes. Solving for that
    slope needs only quadratics, which stay accurate for rare events where the usual cubic does not.
    """

    def excess(log_slope: Floats, *table: Floats) -> Floats:
        _, score = _constrained_fit(log_slope, *table)
        return floats(np.arcsinh(score) - np.arcsinh(z))

    log_slope = solve_within(excess, (vaccine, control, n1, n0))
    has_root = np.isfinite(log_slope)
    difference, _ = _constrained_fit(np.where(has_root, log_slope, 0), vaccine, control, n1, n0)
    return floats(np.where(has_root, difference, -1))


class DifferenceMethod(NamedTuple):
    description: str
    lower_limit: Callable[[Floats, Floats, Floats, Floats, float], Floats]

    def limits(self, split: CaseSplit, level: float) -> tuple[Floats, Floats]:
        """The confidence limits of the vaccine arm's risk less the control arm's."""
        z = float(special.ndtri((1 + level) / 2))
        vaccine, control = floats(split.vaccine), floats(split.control)
        n1, n0 = split.participants
        return self.lower_limit(vaccine, control, n1, n0, z), -self.lower_limit(control, vaccine, n0, n1, z)


DIFFERENCE_METHODS = {
    "newcombe": DifferenceMethod("Newcombe's hybrid score interval", _hybrid_score),
    "miettinen-nurminen": DifferenceMethod("Miettinen and Nurminen's score interval", _miettinen_nurminen),
}
