"""What every prior offers."""

import math
from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core.arrays import Bools, Floats, Ints, floats
from casesplit.core.errors import InputError
from casesplit.core.percent import as_typed
from casesplit.core.scales import log_ratio_from_ve

NARROWEST_RANGE = 1e-6


class Prior(ABC):
    """A belief about VE before the trial. `ratio` is the exposure ratio, which priors on the share depend on."""

    @property
    @abstractmethod
    def spec(self) -> str:
        """The text that `parse_prior` turns back into this prior. Outputs name the prior by it."""

    @abstractmethod
    def describe(self) -> str:
        """What it is, such as "a beta(1, 1) distribution for the vaccine share of cases"."""

    def definition(self) -> str:
        """A sentence that gives its name and says what it is."""
        return f'The prior "{self}" is {self.describe()}.'

    @abstractmethod
    def log_density(self, log_ratio: ArrayLike, ratio: ArrayLike) -> Floats:
        """The log density of log(1 - VE); up to a constant where the prior is improper."""

    @abstractmethod
    def derivatives(self, log_ratio: Floats, ratio: ArrayLike) -> tuple[Floats, Floats]:
        """The first and second derivatives of `log_density`, within any bounds on VE."""

    def information_ratio(self, log_ratio: Floats, ratio: ArrayLike) -> Floats:
        """What the prior is worth in cases near each log ratio: its curvature there, over one case's information."""
        return -self.derivatives(log_ratio, ratio)[1] / case_information(log_ratio, ratio)

    def beta_shapes(self, ratio: ArrayLike) -> tuple[Floats, Floats] | None:
        """The shapes, if this is a plain beta on the share and so has a closed-form posterior."""
        return None

    def landmarks(self, ratio: ArrayLike) -> list[ArrayLike]:
        """Log ratios that quadrature must not step over: peaks, and points where the density is not smooth."""
        return []

    def has_moment(self, power: ArrayLike, ratio: ArrayLike) -> Bools:
        """Whether the mean of (1 - VE) ** power is finite as VE falls. Each control case takes 1 off the power."""
        return np.asarray(True)

    @property
    def ve_range(self) -> tuple[float, float]:
        """The lowest and highest VE that the prior allows."""
        return -math.inf, 1.0

    @property
    def has_a_bound(self) -> bool:
        """Whether the density jumps at some VE."""
        return self.ve_range != (-math.inf, 1)

    @property
    def is_proper(self) -> bool:
        return True

    def __str__(self) -> str:
        return self.spec


def case_information(log_ratio: Floats, ratio: ArrayLike) -> Floats:
    """One case's Fisher information about the log ratio, which is share * (1 - share)."""
    return floats(1 / (2 + 2 * np.cosh(log_ratio + np.log(floats(ratio)))))


def typical_ratio(cases: Ints, ratios: Floats) -> float:
    """The exposure ratio at which several splits read a prior on the share: the geometric mean, weighted by cases."""
    with_cases = ratios[cases > 0]
    if np.all(with_cases == with_cases[0]):
        return float(with_cases[0])
    return math.exp(cases @ np.log(ratios) / cases.sum())


def spelled(value: float) -> str:
    """A number in a spec, with the digits needed to read it back exactly."""
    return repr(float(value)).removesuffix(".0")


def require_range(lowest: float, highest: float) -> None:
    """Refuse a range of VE that is empty or too narrow to integrate over."""
    if not highest - lowest >= NARROWEST_RANGE * (1 - highest + 1e-3):
        raise InputError(
            f"the prior's min_ve is {as_typed(lowest)} and its max_ve is {as_typed(highest)}; "
            "min_ve must be clearly the lower"
        )


def confined(log_density: ArrayLike, log_ratio: Floats, ve_range: tuple[float, float]) -> Floats:
    """The log density within `ve_range`, and minus infinity outside it."""
    highest, lowest = log_ratio_from_ve(ve_range)
    return np.where((log_ratio >= lowest) & (log_ratio <= highest), log_density, -np.inf)
