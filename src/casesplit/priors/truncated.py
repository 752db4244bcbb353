"""A beta on the share, cut to a range of VE."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from casesplit.core.arrays import Bools, Floats, floats
from casesplit.core.errors import InputError
from casesplit.core.percent import as_typed
from casesplit.core.rounding import stated
from casesplit.core.scales import control_share_from_ve, share_from_ve
from casesplit.priors.base import Prior, confined, require_range
from casesplit.priors.beta import BetaPrior


@dataclass(frozen=True)
class TruncatedBetaPrior(Prior):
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
        return f"{self.beta.describe()}, truncated to VE {lowest} to {stated(self.max_ve)}"

    def log_density(self, log_ratio: ArrayLike, ratio: ArrayLike) -> Floats:
        x = floats(log_ratio)
        return confined(self.beta.log_density(x, ratio) - np.log(self._kept(ratio)), x, self.ve_range)

    def landmarks(self, ratio: ArrayLike) -> list[ArrayLike]:
        return self.beta.landmarks(ratio)

    def has_moment(self, power: ArrayLike, ratio: ArrayLike) -> Bools:
        return self.beta.has_moment(power, ratio) | (self.min_ve > -math.inf)

    @property
    def ve_range(self) -> tuple[float, float]:
        return self.min_ve, self.max_ve

    def _kept(self, ratio: ArrayLike) -> Floats:
        """The beta's probability inside the range, from whichever tail keeps its digits."""
        a, b = self.beta.beta_shapes(ratio)
        above = [special.betainc(a, b, share_from_ve(ve, ratio)) for ve in self.ve_range]
        below = [special.betainc(b, a, control_share_from_ve(ve, ratio)) for ve in self.ve_range]
        kept = np.where(above[0] < below[1], above[0] - above[1], below[1] - below[0])
        if not np.all(kept > 1e-290):
            raise InputError(f"the prior {self} has next to no probability in its range; widen the range")
        return floats(kept)
