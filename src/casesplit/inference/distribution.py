"""The one interface to a posterior, whichever way it is computed."""

from abc import ABC, abstractmethod

from numpy.typing import ArrayLike

from casesplit.core.arrays import Floats, unwrap
from casesplit.core.interval import CredibleInterval


class Posterior(ABC):
    """What is believed about VE after one split, or after each of an array of splits."""

    @abstractmethod
    def quantile(self, probability: float) -> Floats:
        """The VE with that probability below it."""

    @abstractmethod
    def prob_above(self, ve: float) -> Floats: ...

    @abstractmethod
    def prob_at_most(self, ve: float) -> Floats:
        """Computed directly, since one minus `prob_above` loses a far tail."""

    @abstractmethod
    def mean(self) -> Floats:
        """The mean of VE; NaN where it does not exist."""

    @abstractmethod
    def log_density(self, log_ratio: ArrayLike) -> Floats:
        """The log density of log(1 - VE), for one split."""

    @abstractmethod
    def predictive(self, cases: int) -> Floats:
        """For one split, the chance of 0, 1, ... `cases` vaccine cases among that many more, at its ratio."""

    def interval(self, level: float) -> CredibleInterval:
        lower, median, upper = (unwrap(self.quantile(p)) for p in ((1 - level) / 2, 0.5, (1 + level) / 2))
        return CredibleInterval(lower, median, upper, level)
