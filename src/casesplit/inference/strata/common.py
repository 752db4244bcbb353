"""One VE for all strata, each with its own exposure ratio.

Given each stratum's total, the sum of the vaccine counts is sufficient for the common log ratio. Its distribution
is a convolution of binomials, and the exact interval inverts its two tails (Gart, Biometrika 1970).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from casesplit.core import binomial
from casesplit.core.arrays import Floats, Ints, floats
from casesplit.core.interval import ConfidenceInterval
from casesplit.core.roots import solve_one
from casesplit.core.scales import log_ratio_from_ve, ve_from_log_ratio
from casesplit.inference.distribution import Posterior, Tilt
from casesplit.inference.posterior import posterior
from casesplit.priors.base import Prior
from casesplit.priors.beta import beta_peak, split_log_likelihood

# Beyond this log ratio every share is 0 or 1 to the last digit, at any exposure ratio allowed.
REACH = 150.0


@dataclass(frozen=True, eq=False)
class Strata:
    """There must be at least one case."""

    vaccine: Ints
    control: Ints
    ratio: Floats

    @cached_property
    def cases(self) -> Ints:
        return self.vaccine + self.control

    @cached_property
    def typical_ratio(self) -> float:
        """The geometric mean, weighted by cases. A prior on the share is read at this ratio."""
        ratios = self.ratio[self.cases > 0]
        if np.all(ratios == ratios[0]):
            return float(ratios[0])
        return float(np.exp(np.average(np.log(self.ratio), weights=self.cases)))

    @cached_property
    def centre(self) -> float:
        """The log ratio at which the expected vaccine cases are those seen, kept half a case from either end."""
        wanted = np.clip(self.vaccine.sum(), 0.5, self.cases.sum() - 0.5)
        return solve_one(lambda x: float(self.cases @ self.shares(x) - wanted), -REACH, REACH)

    def shares(self, log_ratio: float) -> Floats:
        return floats(special.expit(log_ratio + np.log(self.ratio)))

    @property
    def ve(self) -> float:
        """The conditional maximum-likelihood estimate."""
        return 1.0 if not self.vaccine.any() else -np.inf if not self.control.any() else -float(np.expm1(self.centre))

    def confidence(self, level: float) -> ConfidenceInterval:
        def limit(side: int) -> float:
            root = solve_one(lambda x: self._tail(x, side) - (1 - level) / 2, -REACH, REACH)
            return float(ve_from_log_ratio(root))

        lower = limit(-1) if self.control.any() else -np.inf
        return ConfidenceInterval(lower, limit(1) if self.vaccine.any() else 1.0, level, "exact")

    def p_value(self, null: float) -> float:
        return self._tail(float(log_ratio_from_ve(null)), -1)

    def log_likelihoods(self, log_ratios: Floats) -> Floats:
        """A row for each stratum."""
        return split_log_likelihood(
            self.vaccine[:, None], self.control[:, None], np.log(self.ratio)[:, None] + log_ratios
        )

    def peaks(self) -> tuple[Floats, Floats]:
        """Roughly where each stratum puts the log ratio, and how widely."""
        return beta_peak(self.vaccine, self.control, self.ratio)

    def posterior(self, prior: Prior) -> Posterior:
        alike = np.all(self.ratio[self.cases > 0] == self.typical_ratio)
        return self._posterior(prior, None if alike else self._tilt)

    def _posterior(self, prior: Prior, tilt: Tilt | None) -> Posterior:
        return posterior(prior, self.vaccine.sum(), self.control.sum(), self.typical_ratio, tilt=tilt)

    def _tilt(self, log_ratio: Floats) -> Floats:
        """What the strata's own ratios add to the likelihood of the summed split."""
        x = np.clip(log_ratio, -REACH, REACH)
        typical = np.logaddexp(0, x + np.log(self.typical_ratio))
        terms = zip(self.cases, np.log(self.ratio), strict=True)
        return floats(sum(cases * (typical - np.logaddexp(0, x + shift)) for cases, shift in terms))

    @cached_property
    def _sum_at_centre(self) -> tuple[Ints, Floats]:
        """Distances from the observed sum, and their chances."""
        shares = self.shares(self.centre)
        reach = int(40 + 12 * np.sqrt(self.cases @ (shares * (1 - shares))))
        chances = binomial.sum_pmf(self.cases, shares, int(self.vaccine.sum()) - reach, 2 * reach + 1)
        return np.arange(-reach, reach + 1), chances

    def _tail(self, log_ratio: float, side: int) -> float:
        """The chance of a sum as low (side -1) or as high (side 1) as the one seen.

        Tilting the distribution at the centre gives it at any log ratio, with full precision in a far tail.
        """
        steps, chances = self._sum_at_centre
        shift, log_ratios = log_ratio - self.centre, np.log(self.ratio)
        growth = self.cases @ (np.logaddexp(0, log_ratio + log_ratios) - np.logaddexp(0, self.centre + log_ratios))
        inside = side * steps >= 0
        direct = side * shift <= 0
        summed = inside if direct else ~inside
        mass = float(np.clip(chances[summed] @ np.exp(shift * (steps[summed] + self.vaccine.sum()) - growth), 0, 1))
        return mass if direct else 1 - mass
