"""A plan's harm bound, checked at every case."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from casesplit.core.arrays import Floats, Ints
from casesplit.core.errors import InputError
from casesplit.core.rounding import error_rate, whole
from casesplit.core.scales import share_from_ve
from casesplit.core.table import Column, Table
from casesplit.planning.rules import Harm
from casesplit.sequential.harm import alarm_chances, calibrated_tail, harm_bounds

_ALL_CHECKS_SHOWN = 30


@dataclass(frozen=True, eq=False)
class HarmRule:
    """The alarm sounds at `bounds` or more vaccine cases among `cases`, where the tail at VE 0 is at most `tail`."""

    cases: Ints
    bounds: Ints
    tail: float
    ratio: float

    def alarms(self, ve: float) -> Floats:
        """The chance of an alarm by each check."""
        return alarm_chances(self.cases, self.bounds, float(share_from_ve(ve, self.ratio))).cumsum().clip(max=1)

    @cached_property
    def false_alarms(self) -> Floats:
        return self.alarms(0)

    def describe(self) -> str:
        return (
            f"Harm is checked at every case from {self.cases[0]:,} to {self.cases[-1]:,}, and is declared when the "
            f"one-sided binomial probability of so many vaccine cases, were VE zero, is at most {self.tail:.15g}; the "
            f"false alarms add up to {self.false_alarms[-1]:.1%}."
        )

    def data(self) -> dict[str, Any]:
        bounds = [int(bound) if bound <= n else None for bound, n in zip(self.bounds, self.cases, strict=True)]
        return {"cases": self.cases, "harm": bounds, "false_alarm": self.false_alarms}

    def table(self, rows: int = _ALL_CHECKS_SHOWN, **extra: tuple[str, Floats]) -> Table:
        """At most `rows` of the checks, spread more thickly over the early ones. `extra` adds columns of chances."""
        size = self.cases.size
        kept = np.unique(np.geomspace(1, size, rows).round().astype(int) - 1) if size > rows else np.arange(size)
        data = {**self.data(), **{key: values for key, (_, values) in extra.items()}}
        columns = [
            Column("Cases", "cases", whole),
            Column("Harm at this many vaccine cases or more", "harm", whole),
            Column("False alarms so far", "false_alarm", error_rate),
            *(Column(heading, key, error_rate) for key, (heading, _) in extra.items()),
        ]
        title = "Harm bound" + (f", at {kept.size} of its {size:,} checks" if kept.size < size else "")
        return Table(title, {key: [values[index] for index in kept] for key, values in data.items()}, columns)

    def fields(self) -> Mapping[str, Any]:
        return {"tail": self.tail, "false_alarm": self.false_alarms[-1], "bounds": Table("", self.data(), []).records()}


def harm_rule(harm: Harm, ratio: float, total: int) -> HarmRule:
    """`total` is the last check, unless the section gives its own."""
    cases = np.arange(harm.min_cases, (harm.max_cases or total) + 1)
    if not cases.size:
        raise InputError(f"harm.min_cases is {harm.min_cases}, but the trial ends at {total} cases")
    share = float(share_from_ve(0, ratio))
    tail = calibrated_tail(cases, share, harm.false_alarm) if harm.false_alarm else harm.tail
    assert tail is not None
    return HarmRule(cases, harm_bounds(cases, share, tail), tail, ratio)
