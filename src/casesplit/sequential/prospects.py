"""The chance that the final count meets the final bound, and futility bounds from it."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from casesplit.core import binomial
from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.core.scales import share_from_ve
from casesplit.inference.posterior import posterior
from casesplit.priors.base import Prior
from casesplit.sequential.search import first_true

# From the split so far, the exposure ratio, the cases to come and the most of them that may be vaccine cases.
Prospect: TypeAlias = Callable[[int, int, float, int, int], float]


def predictive(prior: Prior) -> Prospect:
    def chance(vaccine: int, control: int, ratio: float, remaining: int, room: int) -> float:
        return min(float(posterior(prior, vaccine, control, ratio).predictive(remaining)[: max(room + 1, 0)].sum()), 1)

    return chance


def conditional(ve: float | None) -> Prospect:
    """At that VE; or, with None, at the VE observed so far."""

    def chance(vaccine: int, control: int, ratio: float, remaining: int, room: int) -> float:
        share = vaccine / (vaccine + control) if ve is None else share_from_ve(ve, ratio)
        return float(binomial.at_most(room, remaining, share))

    return chance


def futility_bounds(
    prospect: Prospect, below: float, cases: Ints, ratios: Floats, tested: Bools, total: int, final_bounds: Ints
) -> Ints:
    """At each tested look, the fewest vaccine cases at which the prospect is under `below`."""
    bounds = cases + 1
    guess = None
    for look in np.flatnonzero(tested).tolist():
        now, ratio, final = int(cases[look]), float(ratios[look]), int(final_bounds[look])

        def hopeless(vaccine: int, now: int = now, ratio: float = ratio, final: int = final) -> bool:
            return prospect(vaccine, now - vaccine, ratio, total - now, final - vaccine) < below

        start = guess[0] + (now - guess[1]) * final // total if guess else now * final // total
        bounds[look] = first_true(hopeless, 0, now, start)
        guess = int(bounds[look]), now
    return bounds
