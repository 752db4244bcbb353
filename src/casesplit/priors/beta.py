"""Beta priors on the vaccine share of cases, as protocols state them, whole or cut to a range of VE."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from casesplit.core.arrays import Bools, Floats, floats
from casesplit.core.binomial import split_log_likelihood
from casesplit.core.checks import MAX_COUNT, require_between
from casesplit.core.errors import InputError
from casesplit.core.percent import as_typed
from casesplit.core.rounding import number, rounded, stated
from casesplit.core.scales import control_share_from_ve, share_from_ve
from casesplit.priors.base import Prior, confined, require_range, spelled

# The protocol of Pfizer's trial C4591001 chose this so that the mean share stands for a VE of 30%.
PFIZER_A = 0.700102
SMALLEST_SHAPE = 1e-9


def beta_log_density(a: ArrayLike, b: ArrayLike, log_ratio: ArrayLike, ratio: ArrayLike) -> Floats:
    """The log density of log(1 - VE) when the share is beta(a, b); without its constant if improper."""
    constant = np.where(np.minimum(a, b) > 0, special.betaln(a, b), 0)
    return floats(split_log_likelihood(a, b, floats(log_ratio) + np.log(floats(ratio))) - constant)


def beta_derivatives(a: Floats, b: Floats, log_ratio: Floats, ratio: ArrayLike) -> tuple[Floats, Floats]:
    """The first and second derivatives of `beta_log_density`."""
    log_odds = log_ratio + np.log(floats(ratio))
    share, control_share = special.expit(log_odds), special.expit(-log_odds)
    return a * control_share - b * share, -(a + b) * share * control_share


def beta_peak(a: ArrayLike, b: ArrayLike, ratio: ArrayLike) -> tuple[Floats, Floats]:
    """Roughly the centre and the standard deviation of log(1 - VE), when the vaccine share is beta(a, b)."""
    first, second = np.maximum(a, 0.5), np.maximum(b, 0.5)
    return floats(np.log(first / second / floats(ratio))), floats(np.sqrt(1 / first + 1 / second))


class SharePrior(Prior):
    """A beta on the share. Families differ in how its shapes follow the exposure ratio."""

    @abstractmethod
    def beta_shapes(self, ratio: ArrayLike) -> tuple[Floats, Floats]: ...

    def log_density(self, log_ratio: ArrayLike, ratio: ArrayLike) -> Floats:
        return beta_log_density(*self.beta_shapes(ratio), log_ratio, ratio)

    def derivatives(self, log_ratio: Floats, ratio: ArrayLike) -> tuple[Floats, Floats]:
        return beta_derivatives(*self.beta_shapes(ratio), log_ratio, ratio)

    def landmarks(self, ratio: ArrayLike) -> list[ArrayLike]:
        return [beta_peak(*self.beta_shapes(ratio), ratio)[0]]

    def has_moment(self, power: ArrayLike, ratio: ArrayLike) -> Bools:
        return np.asarray(self.beta_shapes(ratio)[1] > floats(power))

    @property
    def is_proper(self) -> bool:
        return bool(np.minimum(*self.beta_shapes(1)) > 0)


@dataclass(frozen=True)
class BetaPrior(SharePrior):
    """beta(a, b) on the observed share, whatever the exposure ratio."""

    a: float
    b: float
    name: str = ""

    def __post_init__(self) -> None:
        for name, shape in (("a", self.a), ("b", self.b)):
            require_between(f"the beta prior's {name}", shape, SMALLEST_SHAPE if shape > 0 else 0, MAX_COUNT)

    @property
    def spec(self) -> str:
        return self.name or f"beta({spelled(self.a)}, {spelled(self.b)})"

    def describe(self) -> str:
        return f"a beta({self.a:.7g}, {self.b:.7g}) distribution for the vaccine share of cases"

    def beta_shapes(self, ratio: ArrayLike) -> tuple[Floats, Floats]:
        return floats(self.a), floats(self.b)


@dataclass(frozen=True)
class CentredBetaPrior(BetaPrior):
    """beta(a, b) with equal arms. At other ratios a + b stays, and the mean share stands for the same VE."""

    def describe(self) -> str:
        return (
            "a beta distribution for the vaccine share of cases, centred on a VE of "
            f"{rounded(100 - 100 * self.a / self.b, 1):g}% and worth {number(self.a + self.b)} cases, which with "
            f"equal arms is beta({self.a:.7g}, {self.b:.7g})"
        )

    def beta_shapes(self, ratio: ArrayLike) -> tuple[Floats, Floats]:
        a = self.a * floats(ratio)
        scale = (self.a + self.b) / (a + self.b)
        return a * scale, self.b * scale


@dataclass(frozen=True)
class FixedBBetaPrior(BetaPrior):
    """beta(a, b) with equal arms. At other ratios b stays, and the mean share stands for the same VE."""

    def describe(self) -> str:
        return f"{super().describe()}, with its first shape multiplied by the exposure ratio"

    def beta_shapes(self, ratio: ArrayLike) -> tuple[Floats, Floats]:
        return self.a * floats(ratio), floats(self.b)


def beta_from_count(ve: float, count: float) -> BetaPrior:
    """The beta whose mean share stands for `ve`, with a + b = `count`."""
    require_between("the beta prior's count", count, SMALLEST_SHAPE, MAX_COUNT)
    b = count / (2 - ve)
    return CentredBetaPrior(b * (1 - ve), b, f"beta(ve={as_typed(ve)}, count={spelled(count)})")


def beta_from_b(ve: float, b: float) -> BetaPrior:
    """The beta whose mean share stands for `ve`, with that second shape."""
    require_between("the beta prior's b", b, SMALLEST_SHAPE, MAX_COUNT)
    return FixedBBetaPrior(b * (1 - ve), b, f"beta(ve={as_typed(ve)}, b={spelled(b)})")


NAMED_BETAS = {
    "pessimistic": CentredBetaPrior(PFIZER_A, 1, "pessimistic"),
    # Centred on no effect, and worth ten cases: it gives a VE above 60% about one chance in twelve.
    "sceptical": CentredBetaPrior(5, 5, "sceptical"),
    "pfizer": BetaPrior(PFIZER_A, 1, "pfizer"),
    "uniform": BetaPrior(1, 1, "uniform"),
    "jeffreys": BetaPrior(0.5, 0.5, "jeffreys"),
    "haldane": BetaPrior(0, 0, "haldane"),
}


@dataclass(frozen=True)
class TruncatedBetaPrior(Prior):
    """A beta prior on the share, cut to the VEs from `min_ve` to `max_ve` and rescaled."""

    beta: BetaPrior
    min_ve: float = -math.inf
    max_ve: float = 1.0

    def __post_init__(self) -> None:
        require_range(self.min_ve, self.max_ve)
        if not self.beta.is_proper:
            raise InputError(f"the prior {self.beta} is improper and cannot be truncated; make both shapes above 0")

    @property
    def spec(self) -> str:
        lowest = f", min_ve={as_typed(self.min_ve)}" if self.min_ve > -math.inf else ""
        highest = f", max_ve={as_typed(self.max_ve)}" if self.max_ve < 1 or not lowest else ""
        return f"{self.beta.spec.removesuffix(')')}{lowest}{highest})"

    def describe(self) -> str:
        lowest = f"from {stated(self.min_ve)}" if self.min_ve > -math.inf else "up"
        return f"{self.beta.describe()}, truncated to VEs {lowest} to {stated(self.max_ve)}"

    def log_density(self, log_ratio: ArrayLike, ratio: ArrayLike) -> Floats:
        x = floats(log_ratio)
        return confined(self.beta.log_density(x, ratio) - np.log(self._mass_in_range(ratio)), x, self.ve_range)

    def derivatives(self, log_ratio: Floats, ratio: ArrayLike) -> tuple[Floats, Floats]:
        return self.beta.derivatives(log_ratio, ratio)

    def landmarks(self, ratio: ArrayLike) -> list[ArrayLike]:
        return self.beta.landmarks(ratio)

    def has_moment(self, power: ArrayLike, ratio: ArrayLike) -> Bools:
        return self.beta.has_moment(power, ratio) | (self.min_ve > -math.inf)

    @property
    def ve_range(self) -> tuple[float, float]:
        return self.min_ve, self.max_ve

    def _mass_in_range(self, ratio: ArrayLike) -> Floats:
        """The beta's probability inside the range, from whichever tail keeps its digits."""
        a, b = self.beta.beta_shapes(ratio)
        above_min, above_max = (special.betainc(a, b, share_from_ve(ve, ratio)) for ve in self.ve_range)
        below_min, below_max = (special.betainc(b, a, control_share_from_ve(ve, ratio)) for ve in self.ve_range)
        kept = np.where(above_min < below_max, above_min - above_max, below_max - below_min)
        if not np.all(kept > 1e-290):
            raise InputError(f"the prior {self} has next to no probability in its range; widen the range")
        return floats(kept)
