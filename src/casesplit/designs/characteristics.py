"""What a design does at any true VE."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from casesplit.core import checks
from casesplit.core.arrays import Floats, floats
from casesplit.core.checks import true_ves
from casesplit.core.effect_scale import EffectScale
from casesplit.core.percent import Percent
from casesplit.core.result import Result
from casesplit.core.rounding import chance, decimal
from casesplit.core.table import Column, Table
from casesplit.plan.endpoint import EndpointPlan
from casesplit.plan.harm import HarmRule
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.harm import watched
from casesplit.sequential.stopping import Stopping

MAX_CELLS = 25_000_000
_LOOKS_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class Characteristics(Result):
    """The chances of stopping, at each true `ve`, with futility obeyed.

    `success`, `futility` and `harm` have a row for each VE and a column for each analysis. `harm` is the chance of an
    alarm since the analysis before. `expected_cases` counts those of both arms.
    """

    bounds: Bounds
    ve: Floats
    success: Floats
    futility: Floats
    harm: Floats
    expected_cases: Floats
    effect: EffectScale

    @property
    def power(self) -> Floats:
        return floats(np.minimum(self.success.sum(axis=1), 1))

    @property
    def unblinded(self) -> bool:
        return False

    @property
    def title(self) -> str:
        return "Operating characteristics"

    def summary(self) -> str:
        ends = dict.fromkeys((int(self.ve.argmin()), int(self.ve.argmax())))
        return (
            f"The probability of {'rejecting the null' if self.effect.reversed else 'showing efficacy'} is "
            + " and ".join(f"{chance(self.power[i])} at {self.effect.of(self.ve[i])}" for i in ends)
            + "."
        )

    def rows(self) -> Table:
        data = {
            "ve": self.ve,
            "power": self.power,
            "early_futility": self.futility[:, :-1].sum(axis=1),
            **({"harm": self.harm.sum(axis=1)} if self.harm.any() else {}),
            "expected_cases": self.expected_cases,
        }
        columns = [
            Column(f"True {self.effect.noun}", "ve", self.effect.stated),
            Column("Power", "power", _rate),
            *([Column("Stops early for futility", "early_futility", _rate)] if self.futility[:, :-1].any() else []),
            *([Column("Stops for harm", "harm", _rate)] if "harm" in data else []),
            Column("Expected cases", "expected_cases", decimal),
        ]
        footnote = f"Power is the probability of crossing the {self.effect.boundary}, if every boundary is obeyed."
        return Table(f"Operating characteristics at each true {self.effect.noun}", data, columns, footnotes=[footnote])

    def tables(self) -> Sequence[Table]:
        looks = len(self.bounds)
        if not 1 < looks <= _LOOKS_SHOWN:
            return [self.rows()]
        outcomes = self.outcomes
        data: dict[str, Any] = {
            "outcome": np.repeat(outcomes, self.ve.size).tolist(),
            "ve": np.tile(self.ve, len(outcomes)),
        }
        stacked = np.vstack([getattr(self, outcome) for outcome in outcomes])
        data |= {f"look_{look + 1}": chances for look, chances in enumerate(stacked.T)}
        columns = [Column(f"Analysis {look}", f"look_{look}", _rate) for look in range(1, looks + 1)]
        columns.insert(0, Column(f"True {self.effect.noun}", "ve", self.effect.stated))
        columns.insert(0, Column("Ends with", "outcome", self.outcome_name, text=True))
        return [self.rows(), Table("Probability of ending at each analysis", data, columns)]

    @property
    def outcomes(self) -> list[str]:
        return ["success", "futility", *(["harm"] if self.harm.any() else [])]

    def outcome_name(self, outcome: str) -> str:
        """One of `outcomes` in words. Ruling out a harm is not efficacy."""
        if self.effect.reversed:
            return {"success": "Null rejected", "futility": "Null not rejected", "harm": "Harm"}[outcome]
        return {"success": "Efficacy shown", "futility": "Efficacy not shown", "harm": "Harm"}[outcome]

    def fields(self) -> Mapping[str, Any]:
        keys = ("ve", *self.outcomes, "power", "expected_cases")
        rows = zip(*(getattr(self, key) for key in keys), strict=True)
        return {"characteristics": [dict(zip(keys, row, strict=True)) for row in rows]}

    def methods(self) -> Sequence[str]:
        law = "binomial" if self.bounds.count == "all" else "negative binomial"
        return [
            f"Error rates, power and expected cases were computed exactly, by recursion over the {law} distribution "
            "of the vaccine arm's cases at each analysis, with no simulation or normal approximation."
        ]


def _rate(value: float) -> str:
    if value == 0:
        return "0"
    if value < 0.00005:
        return "<0.0001"
    return ">0.9999" if value > 0.99995 else decimal(value, 4)


def asked_ves(at: Percent | Sequence[Percent]) -> tuple[float, ...]:
    """The VEs of an `at` option, which may be empty."""
    return tuple(true_ves(at, "at").tolist()) if np.size(at) else ()


def characteristics_of(bounds: Bounds, plan: EndpointPlan, ve: Any, harm: HarmRule | None = None) -> Characteristics:
    """The exact chance of each way of stopping at each analysis, and the expected cases, at each true VE."""
    ves, ratio = true_ves(ve), plan.ratio
    checks.count("the number of VEs times the number of analyses", ves.size * len(bounds), most=MAX_CELLS)
    merged = watched(bounds, harm.cases, harm.bounds) if harm and harm.counts_primary else None
    all_bounds = merged.bounds if merged else bounds
    checks.count("the number of VEs times the checks for harm", ves.size * len(all_bounds), most=MAX_CELLS)
    success, futility = Stopping(all_bounds, ratio).at(1 - ves)
    expected = success @ all_bounds.cases + futility @ all_bounds.cases
    if bounds.count == "control":
        # By Wald's identity, each control case brings the same number of vaccine cases on average.
        expected *= 1 + ratio * (1 - ves)
    if merged is None:
        return Characteristics(bounds, ves, success, futility, np.zeros(success.shape), expected, plan.effect)
    alarms = np.add.reduceat(futility * merged.checks, merged.looks.searchsorted(np.arange(len(bounds))), axis=1)
    return Characteristics(
        bounds, ves, success[:, ~merged.checks], futility[:, ~merged.checks], alarms, expected, plan.effect
    )
