"""A prior that is flat on VE."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core.arrays import Floats, floats
from casesplit.core.percent import as_typed
from casesplit.core.rounding import stated
from casesplit.priors.base import Prior, confined, require_range


@dataclass(frozen=True)
class UniformVePrior(Prior):
    min_ve: float = 0.0
    max_ve: float = 1.0

    def __post_init__(self) -> None:
        require_range(self.min_ve, self.max_ve)

    @property
    def spec(self) -> str:
        if self.ve_range == (0, 1):
            return "uniform_ve"
        return f"uniform_ve({as_typed(self.min_ve)}, {as_typed(self.max_ve)})"

    def describe(self) -> str:
        return f"flat on VE from {stated(self.min_ve)} to {stated(self.max_ve)}"

    def log_density(self, log_ratio: ArrayLike, ratio: ArrayLike) -> Floats:
        x = floats(log_ratio)
        return confined(x - np.log(self.max_ve - self.min_ve), x, self.ve_range)

    @property
    def ve_range(self) -> tuple[float, float]:
        return self.min_ve, self.max_ve
