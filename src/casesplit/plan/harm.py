"""A plan's harm boundary, checked at every case."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from casesplit.core.arrays import Floats, Ints
from casesplit.core.errors import InputError
from casesplit.core.rounding import error_rate, percent, whole
from casesplit.core.scales import share_from_ve
from casesplit.core.table import Column, Table
from casesplit.plan.mistakes import fill
from casesplit.sequential.bounds import MAX_CASES
from casesplit.sequential.harm import alarm_chances, calibrated_tail, harm_bounds
from casesplit.sequential.schema import Conflict, Count, Probability, Section

_ALL_CHECKS_SHOWN = 30


class Harm(Section):
    tail: Probability | None = Field(None, description="The one-sided nominal alpha of each check.")
    false_alarm: Probability | None = Field(None, description="In place of tail: the type I error over all checks.")
    min_cases: Annotated[Count, Field(le=MAX_CASES)] = Field(1, description="Cases at the first check.")
    max_cases: Annotated[Count, Field(le=MAX_CASES)] | None = Field(
        None, description="Cases at the last check; by default the trial's total."
    )
    watches: Literal["primary", "other"] = Field(
        "primary", description="The endpoint's own cases, or others, such as severe ones."
    )

    def conflicts(self) -> Iterator[Conflict]:
        if (self.tail is None) == (self.false_alarm is None):
            remedy = "give the level of each check, or of all of them together"
            yield Conflict("tail", "tail or false_alarm is needed, but not both", remedy, ("false_alarm",))
        if self.max_cases is not None and self.min_cases > self.max_cases:
            problem = f"min_cases is {self.min_cases}, which is above max_cases, {self.max_cases}"
            yield Conflict("min_cases", problem, "lower it")


def harm_section(**keys: Any) -> Harm:
    """A [harm] section apart from any plan."""
    section = Harm.__new__(Harm)
    fill(section, keys)
    return section


@dataclass(frozen=True, eq=False)
class HarmRule:
    """The harm boundary: an alarm at `bounds` or more vaccine cases among `cases`.

    Those are the counts whose binomial tail, at a VE of 0 and the exposure `ratio`, is at most `tail`. `counts_primary`
    says that the cases are the endpoint's own.
    """

    cases: Ints
    bounds: Ints
    tail: float
    ratio: float
    counts_primary: bool = True

    def at_least(self, cases: Ints, ratio: ArrayLike | None = None) -> Ints:
        """The fewest vaccine cases that signal among each of `cases`; one more than those where none do."""
        bounds = harm_bounds(cases, share_from_ve(0, self.ratio if ratio is None else ratio), self.tail)
        return np.where((cases >= self.cases[0]) & (cases <= self.cases[-1]), bounds, cases + 1)

    def alarms(self, ve: float) -> Floats:
        """The chance of an alarm by each check."""
        return alarm_chances(self.cases, self.bounds, float(share_from_ve(ve, self.ratio))).cumsum().clip(max=1)

    @cached_property
    def false_alarms(self) -> Floats:
        return self.alarms(0)

    @property
    def never_signals(self) -> str:
        """A warning if no check can raise an alarm; else empty."""
        never = "The harm boundary cannot be crossed with so few cases; raise its level or harm.max_cases."
        return never if (self.bounds > self.cases).all() else ""

    def describe(self) -> str:
        cases = "" if self.counts_primary else " in a separate set of cases, such as severe ones,"
        text = (
            f"Harm is monitored{cases} after every case from {self.cases[0]:,} to {self.cases[-1]:,}. The harm "
            f"boundary is crossed when the one-sided exact binomial p-value for an excess of cases in the vaccine arm "
            f"is at most {self.tail:.15g}. If the vaccine has no effect, the probability of ever crossing it is "
            f"{percent(self.false_alarms[-1])}."
        )
        return f"{text} {self.never_signals}".rstrip()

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
            Column("Harm boundary: vaccine-arm cases, at least", "harm", whole),
            Column("Cumulative type I error", "false_alarm", error_rate),
            *(Column(heading, key, error_rate) for key, (heading, _) in extra.items()),
        ]
        title = "Harm boundary" + (f", at {kept.size} of its {size:,} checks" if kept.size < size else "")
        return Table(title, data, columns).take(kept)

    def fields(self) -> Mapping[str, Any]:
        return {"tail": self.tail, "false_alarm": self.false_alarms[-1], "bounds": Table("", self.data(), []).records()}


@lru_cache(maxsize=64)
def harm_rule(harm: Harm, ratio: float, total: int) -> HarmRule:
    """The harm boundary at every case. `total` is the last check, unless the section gives another."""
    cases = np.arange(harm.min_cases, (harm.max_cases or total) + 1)
    if not cases.size:
        problem = f"harm.min_cases is {harm.min_cases}, but the trial ends at {total} cases"
        raise InputError(problem, "lower it", "harm.min_cases")
    share = float(share_from_ve(0, ratio))
    tail = calibrated_tail(cases, share, harm.false_alarm) if harm.false_alarm else harm.tail
    assert tail is not None
    return HarmRule(cases, harm_bounds(cases, share, tail), tail, ratio, harm.watches == "primary")
