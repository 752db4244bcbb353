"""Beta priors on the vaccine share of cases, as protocols state them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from casesplit.core.arrays import Floats, floats
from casesplit.core.checks import MAX_COUNT
from casesplit.core.errors import InputError
from casesplit.priors.base import Prior

# The protocol of Pfizer's trial C4591001 chose this so that the mean share stands for a VE of 30%.
PFIZER_A = 0.700102


def beta_log_density(a: float, b: float, log_ratio: ArrayLike, ratio: float) -> Floats:
    """The log density of log(1 - VE) when the share is beta(a, b); without its constant if improper."""
    log_odds = floats(log_ratio) + np.log(ratio)
    kernel = a * special.log_expit(log_odds) + b * special.log_expit(-log_odds)
    return floats(kernel - (special.betaln(a, b) if min(a, b) > 0 else 0))


@dataclass(frozen=True)
class BetaPrior(Prior):
    """beta(a, b) on the observed share, whatever the exposure ratio."""

    a: float
    b: float
    name: str = ""

    def __post_init__(self) -> None:
        for name, shape in (("a", self.a), ("b", self.b)):
            if not 0 <= shape <= MAX_COUNT:
                raise InputError(f"the beta prior's {name} is {shape:g}; it must lie between 0 and {MAX_COUNT:,}")

    @property
    def spec(self) -> str:
        return self.name or f"beta({self.a:.12g}, {self.b:.12g})"

    def describe(self) -> str:
        return f"beta({self.a:.7g}, {self.b:.7g}) on the vaccine share of cases"

    def beta_shapes(self, ratio: ArrayLike) -> tuple[Floats, Floats]:
        return floats(self.a), floats(self.b)

    def log_density(self, log_ratio: ArrayLike, ratio: float) -> Floats:
        a, b = self.beta_shapes(ratio)
        return beta_log_density(float(a), float(b), log_ratio, ratio)


@dataclass(frozen=True)
class CentredBetaPrior(BetaPrior):
    """beta(a, b) with equal arms. At other ratios a + b stays, and the mean share stands for the same VE."""

    def describe(self) -> str:
        return (
            f"a beta on the vaccine share of cases, with mean at VE {1 - self.a / self.b:.0%} and a count of "
            f"{self.a + self.b:.7g}; beta({self.a:.7g}, {self.b:.7g}) with equal arms"
        )

    def beta_shapes(self, ratio: ArrayLike) -> tuple[Floats, Floats]:
        a = self.a * floats(ratio)
        scale = (self.a + self.b) / (a + self.b)
        return a * scale, self.b * scale


NAMED_BETAS = {
    "pessimistic": CentredBetaPrior(PFIZER_A, 1, "pessimistic"),
    "pfizer": BetaPrior(PFIZER_A, 1, "pfizer"),
    "uniform": BetaPrior(1, 1, "uniform"),
    "jeffreys": BetaPrior(0.5, 0.5, "jeffreys"),
    "haldane": BetaPrior(0, 0, "haldane"),
}
