"""A prior from an earlier trial's split: its discounted posterior, mixed with a vague part.

The discount makes a power prior (Ibrahim and Chen, Statistical Science 2000). The vague part takes over when the
new data disagree with the old (Schmidli and others, Biometrics 2014).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core.arrays import Bools, Floats, floats
from casesplit.core.errors import InputError
from casesplit.core.percent import as_typed
from casesplit.core.rounding import stated, versus
from casesplit.priors.base import Prior, spelled
from casesplit.priors.beta import NAMED_BETAS, beta_log_density, beta_peak
from casesplit.priors.mixture import MixturePrior

VAGUE = NAMED_BETAS["pessimistic"]


@dataclass(frozen=True)
class EarlierTrialPrior(Prior):
    """A beta on the share in the earlier trial. What it says of VE holds whatever the new trial's ratio."""

    vaccine: int
    control: int
    discount: float
    ratio: float

    @property
    def spec(self) -> str:
        return self.spec_with(0)

    def spec_with(self, vague: float) -> str:
        ratio = "" if self.ratio == 1 else f", ratio={spelled(self.ratio)}"
        weights = f"discount={as_typed(self.discount)}, vague={as_typed(vague)}"
        return f"robust({self.vaccine}, {self.control}, {weights}{ratio})"

    def describe(self) -> str:
        return (
            f"the posterior of an earlier trial with {versus(self.vaccine, self.control)} cases at an exposure "
            f"ratio of {self.ratio:.4g}, its cases discounted by {stated(self.discount)}"
        )

    def log_density(self, log_ratio: ArrayLike, ratio: ArrayLike) -> Floats:
        return beta_log_density(*self._shapes(), log_ratio, self.ratio)

    def beta_shapes(self, ratio: ArrayLike) -> tuple[Floats, Floats] | None:
        return self._shapes() if np.all(floats(ratio) == self.ratio) else None

    def landmarks(self, ratio: ArrayLike) -> list[ArrayLike]:
        return [beta_peak(*self._shapes(), self.ratio)[0]]

    def has_moment(self, power: ArrayLike, ratio: ArrayLike) -> Bools:
        return np.asarray(self._shapes()[1] > floats(power))

    def _shapes(self) -> tuple[Floats, Floats]:
        a, b = VAGUE.beta_shapes(self.ratio)
        return a + (1 - self.discount) * self.vaccine, b + (1 - self.discount) * self.control


def robust(vaccine: int, control: int, *, discount: float, vague: float, ratio: float) -> Prior:
    """`discount` is the fraction of the earlier cases given up; `vague` is the weight of the vague part."""
    if not 0 <= discount <= 1:
        raise InputError(f"the robust prior's discount is {stated(discount)}; it must lie between 0% and 100%")
    if not 0 <= vague < 1:
        raise InputError(f"the robust prior's vague is {stated(vague)}; it must be 0% or more, and below 100%")
    earlier = EarlierTrialPrior(vaccine, control, discount, ratio)
    return MixturePrior((1 - vague, vague), (earlier, VAGUE), earlier.spec_with(vague)) if vague else earlier
