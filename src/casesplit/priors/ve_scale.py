"""Priors stated on VE itself: normal and Student t on log(1 - VE), flat on VE, and through stated quantiles."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from casesplit.core.arrays import Bools, Floats, floats
from casesplit.core.checks import require_between
from casesplit.core.errors import InputError
from casesplit.core.percent import as_typed
from casesplit.core.rounding import counted, percent, stated
from casesplit.core.scales import log_ratio_from_ve
from casesplit.priors.base import NARROWEST_RANGE, Prior, confined, require_range, spelled

FARTHEST_CENTRE, SMALLEST_SCALE, LARGEST_SCALE, MOST_DEGREES = 40, 1e-4, 10_000, 1_000_000
LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
# One quantile fixes no spread, so it takes the one that a flat prior on the share gives the log ratio.
VAGUE_SD = math.pi / math.sqrt(3)


@dataclass(frozen=True)
class NormalPrior(Prior):
    mean: float
    sd: float
    name: str = ""

    def __post_init__(self) -> None:
        require_between("the normal prior's mean", self.mean, -FARTHEST_CENTRE, FARTHEST_CENTRE)
        require_between("the normal prior's sd", self.sd, SMALLEST_SCALE, LARGEST_SCALE)

    @property
    def spec(self) -> str:
        return self.name or f"normal({spelled(self.mean)}, {spelled(self.sd)})"

    def describe(self) -> str:
        return (
            f"a normal distribution for log(1 - VE), with mean {_centre(self.mean)} and standard deviation "
            f"{self.sd:.4g}"
        )

    def log_density(self, log_ratio: ArrayLike, ratio: ArrayLike) -> Floats:
        z = (floats(log_ratio) - self.mean) / self.sd
        return floats(-z * z / 2 - (math.log(self.sd) + LOG_ROOT_TWO_PI))

    def derivatives(self, log_ratio: Floats, ratio: ArrayLike) -> tuple[Floats, Floats]:
        return (self.mean - log_ratio) / self.sd**2, np.full_like(log_ratio, -1 / self.sd**2)

    def landmarks(self, ratio: ArrayLike) -> list[ArrayLike]:
        return [self.mean]


@dataclass(frozen=True)
class StudentPrior(Prior):
    df: float
    location: float
    scale: float
    name: str = ""

    def __post_init__(self) -> None:
        require_between("the Student t prior's df", self.df, 1, MOST_DEGREES)
        require_between("the Student t prior's location", self.location, -FARTHEST_CENTRE, FARTHEST_CENTRE)
        require_between("the Student t prior's scale", self.scale, SMALLEST_SCALE, LARGEST_SCALE)

    @property
    def spec(self) -> str:
        return self.name or f"student_t({spelled(self.df)}, {spelled(self.location)}, {spelled(self.scale)})"

    def describe(self) -> str:
        return (
            f"a Student t distribution for log(1 - VE), with {self.df:.7g} degrees of freedom, location "
            f"{_centre(self.location)} and scale {self.scale:.4g}"
        )

    def log_density(self, log_ratio: ArrayLike, ratio: ArrayLike) -> Floats:
        z = (floats(log_ratio) - self.location) / self.scale
        constant = special.betaln(self.df / 2, 0.5) + math.log(self.scale * math.sqrt(self.df))
        return floats(-(self.df + 1) / 2 * np.log1p(z * z / self.df) - constant)

    def derivatives(self, log_ratio: Floats, ratio: ArrayLike) -> tuple[Floats, Floats]:
        gap = log_ratio - self.location
        spread = self.df * self.scale**2 + gap**2
        return -(self.df + 1) * gap / spread, -(self.df + 1) * (spread - 2 * gap**2) / spread**2

    def landmarks(self, ratio: ArrayLike) -> list[ArrayLike]:
        return [self.location + step * self.scale for step in (-3, 0, 3)]

    def has_moment(self, power: ArrayLike, ratio: ArrayLike) -> Bools:
        return np.asarray(floats(power) <= 0)


def _centre(log_ratio: float) -> str:
    return f"{log_ratio + 0.0:.4g} (VE {percent(-math.expm1(log_ratio))})"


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
        return f"a uniform distribution for VE from {stated(self.min_ve)} to {stated(self.max_ve)}"

    def log_density(self, log_ratio: ArrayLike, ratio: ArrayLike) -> Floats:
        x = floats(log_ratio)
        return confined(x - np.log(self.max_ve - self.min_ve), x, self.ve_range)

    def derivatives(self, log_ratio: Floats, ratio: ArrayLike) -> tuple[Floats, Floats]:
        return np.ones_like(log_ratio), np.zeros_like(log_ratio)

    @property
    def ve_range(self) -> tuple[float, float]:
        return self.min_ve, self.max_ve


@dataclass(frozen=True)
class QuantilePrior(Prior):
    """A prior through `statements`: (probability, VE) pairs in rising order, each a quantile of VE.

    A monotone cubic (Fritsch and Butland's, as in scipy's PCHIP) takes the log ratio to its normal score, and goes on
    as a straight line past the outer quantiles. Any increasing curve gives a distribution, so every statement is met.
    """

    statements: tuple[tuple[float, float], ...]

    def __post_init__(self) -> None:
        for first, second in pairwise(self.statements):
            (p1, ve1), (p2, ve2) = first, second
            apart = min(special.ndtri(p2) - special.ndtri(p1), (ve2 - ve1) / (1 - ve1))
            if not apart >= NARROWEST_RANGE:
                raise InputError(
                    f"the quantiles {_as_statement(first)} and {_as_statement(second)} are out of order; each is "
                    "PROBABILITY=VE, and a higher probability needs a higher VE"
                )

    @property
    def spec(self) -> str:
        return f"quantiles({', '.join(map(_as_statement, self.statements))})"

    def describe(self) -> str:
        spread = f", normal on log(1 - VE) with standard deviation {VAGUE_SD:.3g}" if len(self.statements) == 1 else ""
        return f"a smooth distribution through {counted(len(self.statements), 'stated quantile')} of VE{spread}"

    def log_density(self, log_ratio: ArrayLike, ratio: ArrayLike) -> Floats:
        x = floats(log_ratio)
        inside = np.clip(x, self._curve.x[0], self._curve.x[-1])
        slope = self._curve(inside, 1)
        score = self._curve(inside) + slope * (x - inside)
        return floats(np.log(slope) - score * score / 2 - LOG_ROOT_TWO_PI)

    def derivatives(self, log_ratio: Floats, ratio: ArrayLike) -> tuple[Floats, Floats]:
        inside = np.clip(log_ratio, self._curve.x[0], self._curve.x[-1])
        slope = self._curve(inside, 1)
        score = self._curve(inside) + slope * (log_ratio - inside)
        second, third = (np.where(inside == log_ratio, self._curve(inside, order), 0) for order in (2, 3))
        return second / slope - score * slope, third / slope - (second / slope) ** 2 - slope**2 - score * second

    def landmarks(self, ratio: ArrayLike) -> list[ArrayLike]:
        return list(self._curve.x)

    @cached_property
    def _curve(self) -> Any:
        """The cubic spline from the log ratio to its normal score, through the stated quantiles."""
        from scipy.interpolate import CubicHermiteSpline, PchipInterpolator

        probabilities, ves = floats(self.statements)[::-1].T
        x, scores = log_ratio_from_ve(ves), -special.ndtri(probabilities)
        if x.size == 1:
            x, scores = np.append(x, x + VAGUE_SD), np.append(scores, scores + 1)
        slopes = PchipInterpolator(x, scores)(x, 1)
        # PCHIP's own end slopes can be 0, which would leave no tail.
        slopes[[0, -1]] = (np.diff(scores) / np.diff(x))[[0, -1]]
        return CubicHermiteSpline(x, scores, slopes)


def _as_statement(statement: tuple[float, float]) -> str:
    return "=".join(map(as_typed, statement))
