"""Intervals that say what they are."""

from dataclasses import dataclass

from casesplit.core.arrays import Numbers
from casesplit.core.rounding import stated


@dataclass(frozen=True)
class CredibleInterval:
    """Equal-tailed limits of a posterior or prior on VE, with its median."""

    lower: Numbers
    median: Numbers
    upper: Numbers
    level: float

    @property
    def name(self) -> str:
        return f"{stated(self.level)} credible interval"


@dataclass(frozen=True)
class ConfidenceInterval:
    """Confidence limits for VE. A lower limit that is unbounded is minus infinity."""

    lower: Numbers
    upper: Numbers
    level: float
    method: str

    @property
    def name(self) -> str:
        return f"{stated(self.level)} confidence interval ({self.method})"
