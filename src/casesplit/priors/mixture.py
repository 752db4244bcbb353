"""A weighted mixture of priors."""

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core.arrays import Bools, Floats, floats
from casesplit.core.errors import InputError
from casesplit.core.percent import as_typed
from casesplit.core.rounding import stated
from casesplit.core.scales import log_ratio_from_ve
from casesplit.priors.base import Prior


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
        terms = (f"{stated(weight)} [{part.describe()}]" for weight, part in zip(self.weights, self.parts, strict=True))
        return f"a mixture of {' and '.join(terms)}"

    @property
    def log_weights(self) -> list[float]:
        return [math.log(weight / sum(self.weights)) for weight in self.weights]

    def log_density(self, log_ratio: ArrayLike, ratio: ArrayLike) -> Floats:
        pairs = zip(self.log_weights, self.parts, strict=True)
        return floats(reduce(np.logaddexp, (weight + part.log_density(log_ratio, ratio) for weight, part in pairs)))

    def landmarks(self, ratio: ArrayLike) -> list[ArrayLike]:
        return [mark for part in self.parts for mark in (*part.landmarks(ratio), *log_ratio_from_ve(part.ve_range))]

    def has_moment(self, power: ArrayLike, ratio: ArrayLike) -> Bools:
        return np.asarray(reduce(np.logical_and, (part.has_moment(power, ratio) for part in self.parts)))

    @property
    def ve_range(self) -> tuple[float, float]:
        return min(part.ve_range[0] for part in self.parts), max(part.ve_range[1] for part in self.parts)
