"""Cumulative incidence in each arm: one minus the Kaplan-Meier estimate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core.arrays import Floats, Ints, floats
from casesplit.core.result import Result
from casesplit.core.rounding import number, percent, percent_range, stated, versus
from casesplit.core.split import ARMS
from casesplit.core.table import Column, Table
from casesplit.participants.cox import normal_limit
from casesplit.participants.follow_up import Sample
from casesplit.participants.risk_sets import RiskSets


def risk(value: float) -> str:
    """Risks in vaccine trials are small, so they get more decimals than a VE."""
    return percent(value, 3 if abs(value) < 0.01 else 2)


def risk_range(lower: float, upper: float) -> str:
    return percent_range(None, None) if np.isnan(lower) else f"{risk(lower)} to {risk(upper)}"


def round_times(longest: float, most: int) -> Floats:
    """Multiples of a round step, from 0 to `longest`. Times that look like days go in weeks or months."""
    steps = np.outer(10.0 ** (np.floor(np.log10(longest / most)) + np.arange(2)), [1, 2, 5]).ravel()
    if 50 <= longest < 1500:
        steps = floats([7, 14, 30, 60, 90, 180, 360, 720])
    step = steps[np.argmax(longest / steps < most)]
    return floats([f"{time:.12g}" for time in step * np.arange(longest / step + 1e-9)])


@dataclass(frozen=True, eq=False)
class Points:
    """Row 0 is the vaccine arm and row 1 the control arm. `risk` is NaN beyond an arm's longest follow-up."""

    time: Floats
    at_risk: Ints
    cases: Ints
    risk: Floats
    se: Floats
    lower: Floats
    upper: Floats

    def data(self) -> dict[str, Any]:
        by_arm = {key: values for key, values in vars(self).items() if key != "time"}
        return {"time": self.time} | {f"{arm}_{key}": by_arm[key][i] for i, arm in enumerate(ARMS) for key in by_arm}


@dataclass(frozen=True, eq=False, repr=False)
class Incidence(Result):
    """`curves` has a point at each time with a case. `clock` names the time axis."""

    sample: Sample
    sets: RiskSets
    level: float
    clock: str

    @cached_property
    def _exits(self) -> list[Floats]:
        return [np.sort(self.sample.time[arm]) for arm in (self.sample.vaccine, ~self.sample.vaccine)]

    @property
    def longest(self) -> Floats:
        """The longest follow-up in each arm."""
        return floats([exits[-1] for exits in self._exits])

    def at(self, times: ArrayLike) -> Points:
        time = np.atleast_1d(floats(times))
        passed = np.searchsorted(self.sets.time, time * (1 + 1e-12), side="right")

        def total(terms: Any) -> Any:
            return np.pad(np.cumsum(terms, axis=1), ((0, 0), (1, 0)))[:, passed]

        people, ill = np.maximum(self.sets.at_risk, 1), self.sets.cases
        at_risk = np.array([exits.size - np.searchsorted(exits, time) for exits in self._exits])
        with np.errstate(divide="ignore", invalid="ignore"):
            hazard, spread = total(-np.log1p(-ill / people)), np.sqrt(total(ill / (people * (people - ill))))
            hazard[(at_risk == 0) & np.isfinite(hazard)] = np.nan
            widen = np.exp(normal_limit(self.level) * spread / hazard)
            lower, upper = -np.expm1(-hazard / widen), -np.expm1(-hazard * widen)
            # Greenwood's variance is 0 before an arm's first case, where the exact binomial limit stands in.
            none_yet = hazard == 0
            lower[none_yet] = 0
            upper[none_yet] = -np.expm1(np.log((1 - self.level) / 2) / at_risk[none_yet])
            return Points(time, at_risk, total(ill), 0.0 - np.expm1(-hazard), np.exp(-hazard) * spread, lower, upper)

    @cached_property
    def curves(self) -> Points:
        return self.at(np.unique(np.concatenate([[self.sample.lag], self.sets.time, self.longest])))

    @cached_property
    def landmarks(self) -> Points:
        """The curves at a few round times, as under a journal's figure."""
        times = round_times(self.longest.max(), 10)
        return self.at(np.append(self.sample.lag, times[times > self.sample.lag + times[1] / 2]))

    @property
    def title(self) -> str:
        return "Cumulative incidence"

    def summary(self) -> str:
        last = self.at(self.longest.min())
        return (
            f"By time {number(last.time[0])}, the cumulative incidence was {risk(last.risk[0, 0])} in the vaccine arm "
            f"and {risk(last.risk[1, 0])} in the control arm."
        )

    def _table(self, points: Points) -> Table:
        columns = [
            Column(self.clock, "time", number),
            Column("At risk", ("vaccine_at_risk", "control_at_risk"), versus),
            Column("Cases", ("vaccine_cases", "control_cases"), versus),
        ]
        for arm in ARMS:
            columns.append(Column(arm.capitalize(), f"{arm}_risk", risk))
            columns.append(Column(f"{stated(self.level)} confidence", (f"{arm}_lower", f"{arm}_upper"), risk_range))
        return Table(f"{self.title}, vaccine v control", points.data(), columns)

    def rows(self) -> Table:
        return self._table(self.curves)

    def tables(self) -> Sequence[Table]:
        return [self._table(self.landmarks)]

    def methods(self) -> Sequence[str]:
        return [
            "Cumulative incidence is one minus the Kaplan-Meier estimate, with pointwise "
            f"{stated(self.level)} confidence limits from Greenwood's variance on the complementary log-log scale. "
            "Before an arm's first case, its upper limit is the exact binomial one for the number still at risk."
        ]

    def fields(self) -> Mapping[str, Any]:
        return self.curves.data()

    def charts(self) -> Sequence[str]:
        return ["incidence"]
