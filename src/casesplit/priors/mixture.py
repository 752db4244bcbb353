"""Mixtures of priors, and the robust prior from an earlier trial: its discounted posterior, mixed with a vague part.

The discount makes a power prior (Ibrahim and Chen, Statistical Science 2000). The vague part takes over when the
new data disagree with the old (Schmidli and others, Biometrics 2014).
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import reduce
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from casesplit.core.arrays import Bools, Floats, floats
from casesplit.core.errors import InputError
from casesplit.core.percent import as_typed
from casesplit.core.rounding import stated, versus
from casesplit.core.scales import log_ratio_from_ve
from casesplit.priors.base import Prior, spelled
from casesplit.priors.beta import NAMED_BETAS, beta_derivatives, beta_log_density, beta_peak

VAGUE = NAMED_BETAS["pessimistic"]
DEFAULT_VAGUE = 0.2  # its weight beside earlier evidence


@dataclass(frozen=True)
class MixturePrior(Prior):
    weights: tuple[float, ...]
    parts: tuple[Prior, ...]
    name: str = ""

    def __post_init__(self) -> None:
        if not (abs(sum(self.weights) - 1) < 1e-5 and min(self.weights) > 0):
            given = ", ".join(map(stated, self.weights))
            raise InputError(f"the mixture's weights are {given}; they must be above 0 and add up to 100%")
        for part in self.parts:
            if not part.is_proper:
                raise InputError(f"the prior {part} is improper, so it has no weight in a mixture; use jeffreys")

    @property
    def spec(self) -> str:
        terms = (f"{as_typed(weight)} * {part}" for weight, part in zip(self.weights, self.parts, strict=True))
        return self.name or f"mixture({', '.join(terms)})"

    def describe(self) -> str:
        if len(self.parts) == 1:
            return self.parts[0].describe()
        pairs = zip(self.weights, self.parts, strict=True)
        terms = (f"weight {stated(weight)} on {part.describe()}" for weight, part in pairs)
        return f"a mixture with {'; and '.join(terms)}"

    @property
    def log_weights(self) -> list[float]:
        return [math.log(weight / sum(self.weights)) for weight in self.weights]

    def log_density(self, log_ratio: ArrayLike, ratio: ArrayLike) -> Floats:
        return floats(reduce(np.logaddexp, self._weighted_log_densities(log_ratio, ratio)))

    def derivatives(self, log_ratio: Floats, ratio: ArrayLike) -> tuple[Floats, Floats]:
        """The parts' derivatives, averaged by their shares of the density. The second gains the first's variance."""
        shares = special.softmax(self._weighted_log_densities(log_ratio, ratio), axis=0)
        first, second = np.stack([part.derivatives(log_ratio, ratio) for part in self.parts], axis=1)
        # Taken over pairs, slopes that are equal in a far tail have a variance of exactly 0.
        pairs = combinations(range(len(self.parts)), 2)
        variance = sum(shares[i] * shares[j] * (first[i] - first[j]) ** 2 for i, j in pairs)
        return np.sum(shares * first, axis=0), np.sum(shares * second, axis=0) + variance

    def _weighted_log_densities(self, log_ratio: ArrayLike, ratio: ArrayLike) -> list[Floats]:
        pairs = zip(self.log_weights, self.parts, strict=True)
        return [weight + part.log_density(log_ratio, ratio) for weight, part in pairs]

    def landmarks(self, ratio: ArrayLike) -> list[ArrayLike]:
        return [mark for part in self.parts for mark in (*part.landmarks(ratio), *log_ratio_from_ve(part.ve_range))]

    def has_moment(self, power: ArrayLike, ratio: ArrayLike) -> Bools:
        return np.asarray(reduce(np.logical_and, (part.has_moment(power, ratio) for part in self.parts)))

    @property
    def ve_range(self) -> tuple[float, float]:
        lowest, highest = zip(*(part.ve_range for part in self.parts), strict=True)
        return min(lowest), max(highest)

    @property
    def has_a_bound(self) -> bool:
        return any(part.has_a_bound for part in self.parts)


class EarlierEvidence(Prior):
    """What earlier trials say of VE in a new one."""

    @abstractmethod
    def spec_with(self, vague: float) -> str:
        """The text of this prior, mixed with the vague one at that weight."""

    @property
    def spec(self) -> str:
        return self.spec_with(0)

    def with_vague(self, vague: float) -> Prior:
        """This prior mixed with the vague one, which has that weight."""
        if not 0 <= vague < 1:
            raise InputError(
                f"the weight of the prior's vague component is {stated(vague)}; it must be 0% or more, and below 100%"
            )
        return MixturePrior((1 - vague, vague), (self, VAGUE), self.spec_with(vague)) if vague else self


@dataclass(frozen=True)
class EarlierTrialPrior(EarlierEvidence):
    """A beta on the share in the earlier trial. What it says of VE holds whatever the new trial's ratio.

    `discount` is the fraction of its cases given up.
    """

    vaccine: int
    control: int
    discount: float
    ratio: float

    def __post_init__(self) -> None:
        if not 0 <= self.discount <= 1:
            raise InputError(f"the robust prior's discount is {stated(self.discount)}; it must lie between 0% and 100%")

    def spec_with(self, vague: float) -> str:
        ratio = "" if self.ratio == 1 else f", ratio={spelled(self.ratio)}"
        weights = f"discount={as_typed(self.discount)}, vague={as_typed(vague)}"
        return f"robust({self.vaccine}, {self.control}, {weights}{ratio})"

    def describe(self) -> str:
        return (
            f"a power prior from an earlier trial with {versus(self.vaccine, self.control)} cases at an exposure "
            f"ratio of {self.ratio:.4g}, discounted by {stated(self.discount)}"
        )

    def log_density(self, log_ratio: ArrayLike, ratio: ArrayLike) -> Floats:
        return beta_log_density(*self._shapes(), log_ratio, self.ratio)

    def derivatives(self, log_ratio: Floats, ratio: ArrayLike) -> tuple[Floats, Floats]:
        return beta_derivatives(*self._shapes(), log_ratio, self.ratio)

    def beta_shapes(self, ratio: ArrayLike) -> tuple[Floats, Floats] | None:
        return self._shapes() if np.all(floats(ratio) == self.ratio) else None

    def landmarks(self, ratio: ArrayLike) -> list[ArrayLike]:
        return [beta_peak(*self._shapes(), self.ratio)[0]]

    def has_moment(self, power: ArrayLike, ratio: ArrayLike) -> Bools:
        return np.asarray(self._shapes()[1] > floats(power))

    def _shapes(self) -> tuple[Floats, Floats]:
        """The earlier trial's beta posterior: the vague prior's shapes, plus its discounted cases."""
        a, b = VAGUE.beta_shapes(self.ratio)
        return a + (1 - self.discount) * self.vaccine, b + (1 - self.discount) * self.control
