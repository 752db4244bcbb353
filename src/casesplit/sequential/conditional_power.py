"""Conditional power and predictive probability: exactly for the crude split, and else by normal theory."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import special

from casesplit.core import binomial
from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.core.roots import WIDEST_LOG_RATIO
from casesplit.core.scales import log_ratio_from_ve, share_from_ve
from casesplit.inference.posterior.update import posterior
from casesplit.inference.primary import PrimaryAnalysis
from casesplit.priors.base import Prior
from casesplit.sequential import normal
from casesplit.sequential.schedule import Schedule
from casesplit.sequential.search import first_true

_POSTERIOR_NODES = 100
_FARTHEST_SCORE = 5

# The chance of meeting the final boundary, from the vaccine and control cases so far, the exposure ratio, the cases
# `remaining`, and the `room`: the most of those that may be vaccine cases.
FinalSuccess: TypeAlias = Callable[[int, int, float, int, int], float]


def predictive(prior: Prior) -> FinalSuccess:
    """Predictive probability: the chance of final success, averaged over the posterior under `prior`."""

    def chance(vaccine: int, control: int, ratio: float, remaining: int, room: int) -> float:
        return min(float(posterior(prior, vaccine, control, ratio).predictive(remaining)[: max(room + 1, 0)].sum()), 1)

    return chance


def conditional(ve: float | None) -> FinalSuccess:
    """Conditional power: the chance of final success if the true VE is `ve`; with None, the VE observed so far."""

    def chance(vaccine: int, control: int, ratio: float, remaining: int, room: int) -> float:
        share = vaccine / max(vaccine + control, 1) if ve is None else share_from_ve(ve, ratio)
        return float(binomial.at_most(room, remaining, share))

    return chance


def futility_bounds(
    final_success: FinalSuccess, below: Floats, schedule: Schedule, tested: Bools, final_bounds: Ints
) -> Ints:
    """At each tested analysis, the fewest vaccine cases at which the chance of final success is under its `below`."""

    def is_futile(look: int, vaccine: int) -> bool:
        cases = int(schedule.cases[look])
        room = int(final_bounds[look]) - vaccine
        if room < 0:
            return True
        if schedule.count == "all":
            control, remaining = cases - vaccine, schedule.total - cases
        else:
            # At most `room` vaccine cases come before c more control cases just when the next c + room hold no more.
            control, remaining = cases, schedule.total - cases + room
        return bool(final_success(vaccine, control, schedule.ratios[look], remaining, room) < below[look])

    bounds = schedule.most + 1
    last_bound = last_cases = 0
    for look in np.flatnonzero(tested).tolist():
        cases = int(schedule.cases[look])
        guess = last_bound + (cases - last_cases) * int(final_bounds[look]) // schedule.total
        bounds[look] = first_true(partial(is_futile, look), 0, int(bounds[look]) - 1, guess)
        last_bound, last_cases = int(bounds[look]), cases
    return bounds


@dataclass(frozen=True, eq=False)
class NormalContinuation:
    """The chance that a primary analysis goes on to succeed, by normal theory (Lan and Wittes, Biometrics 1988).

    Its score is a Brownian motion in its own information, which grows in proportion to the cases.

    Attributes:
        growth: The cases of each analysis to come, as a multiple of those so far; above 1, and rising.
        levels: Their one-sided nominal levels, with 0 for no test.
        min_estimate: The least observed VE that may succeed, if the plan has one.
    """

    analysis: PrimaryAnalysis
    null: float
    growth: Floats
    levels: Floats
    min_estimate: float | None = None

    def power_at(self, ve: float) -> float:
        """Conditional power: the chance of crossing at any analysis to come, if the true VE is `ve`."""
        now, later = self.analysis.information, self.analysis.information * self.growth
        needed = -special.ndtri(self.levels) * np.sqrt(later)
        if self.min_estimate is not None:
            needed = np.maximum(needed, self._drift(self.min_estimate) * later)
        expected = self.analysis.z(self.null) * math.sqrt(now) + self._drift(ve) * (later - now)
        marginal_chances = special.ndtr((expected - needed) / np.sqrt(later - now))
        return min(float(normal.crossing(later - now, marginal_chances).sum()), 1.0)

    def predictive_probability(self, prior: Prior) -> float:
        """Conditional power averaged over the posterior, by Gauss-Hermite quadrature on its normal scores."""
        scores, weights = special.roots_hermitenorm(_POSTERIOR_NODES)
        kept = np.abs(scores) < _FARTHEST_SCORE
        ves = self.analysis.posterior(prior).quantile(special.ndtr(scores[kept]))
        return float(np.average([self.power_at(ve) for ve in ves.tolist()], weights=weights[kept]))

    def _drift(self, ve: float) -> float:
        """What each unit of information adds to the score, on average."""
        log_ratio = float(np.clip(log_ratio_from_ve(ve), -WIDEST_LOG_RATIO, WIDEST_LOG_RATIO))
        return math.log1p(-self.null) - log_ratio
