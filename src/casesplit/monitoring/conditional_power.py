"""The conditional power of a running trial, from its last analysis. The formulas are in `sequential`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from casesplit.core.arrays import Floats, floats
from casesplit.core.scales import share_from_ve
from casesplit.inference.posterior.update import posterior
from casesplit.priors.base import Prior
from casesplit.sequential import conditional_power
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.recursion import success_chance
from casesplit.sequential.stopping import Stopping, average_success


@dataclass(frozen=True, eq=False)
class ExactConditionalPower:
    """`ahead` holds the remaining analyses and checks for harm, with cases and boundaries counted from here."""

    assumes: ClassVar[str] = "with any futility boundary obeyed"

    vaccine: int
    control: int
    ratio: float
    prior: Prior
    ahead: Bounds

    def power_at(self, ve: float) -> float:
        """The probability of crossing the efficacy boundary at any remaining analysis, with futility obeyed."""
        return success_chance(self.ahead, share_from_ve(ve, self.ratio))

    def powers_at(self, ves: Floats) -> Floats:
        """The same at many VEs, from one run of the recursion."""
        return floats(Stopping(self.ahead, self.ratio).at(1 - ves)[0].sum(axis=1))

    @property
    def at_estimate(self) -> float | None:
        cases = self.vaccine + self.control
        return success_chance(self.ahead, self.vaccine / cases) if cases else None

    @cached_property
    def predictive_final(self) -> float:
        remaining, room = int(self.ahead.cases[-1]), int(self.ahead.success[-1])
        remaining += max(room, 0) if self.ahead.count == "control" else 0
        return conditional_power.predictive(self.prior)(self.vaccine, self.control, self.ratio, remaining, room)

    @cached_property
    def predictive_any(self) -> float:
        return average_success(self.ahead, posterior(self.prior, self.vaccine, self.control, self.ratio).predictive)


@dataclass(frozen=True, eq=False)
class NormalConditionalPower:
    """The same for a stratified, clustered or model-based primary analysis, by normal theory."""

    assumes: ClassVar[str] = "by normal theory, with no stop for futility or harm"

    vaccine: int
    control: int
    prior: Prior
    ahead: conditional_power.NormalContinuation

    def power_at(self, ve: float) -> float:
        return self.ahead.power_at(ve)

    def powers_at(self, ves: Floats) -> Floats:
        return floats([self.power_at(ve) for ve in ves.tolist()])

    @property
    def at_estimate(self) -> float | None:
        return self.power_at(self.ahead.analysis.estimate)

    @cached_property
    def predictive_final(self) -> float:
        final = replace(self.ahead, growth=self.ahead.growth[-1:], levels=self.ahead.levels[-1:])
        return final.predictive_probability(self.prior)

    @cached_property
    def predictive_any(self) -> float:
        return self.ahead.predictive_probability(self.prior)
