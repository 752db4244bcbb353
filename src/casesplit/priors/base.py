"""What every prior offers."""

from abc import ABC, abstractmethod

from numpy.typing import ArrayLike

from casesplit.core.arrays import Floats


class Prior(ABC):
    """A belief about VE before the trial. `ratio` is the exposure ratio, which priors on the share depend on."""

    @property
    @abstractmethod
    def spec(self) -> str:
        """The text that `parse_prior` turns back into this prior. Outputs name the prior by it."""

    @abstractmethod
    def describe(self) -> str:
        """A phrase for a sentence, such as "beta(1, 1) on the vaccine share of cases"."""

    @abstractmethod
    def log_density(self, log_ratio: ArrayLike, ratio: float) -> Floats:
        """The log density of log(1 - VE); up to a constant where the prior is improper."""

    def beta_shapes(self, ratio: ArrayLike) -> tuple[Floats, Floats] | None:
        """The shapes, if this is a plain beta on the share and so has a closed-form posterior."""
        return None

    def __str__(self) -> str:
        return self.spec
