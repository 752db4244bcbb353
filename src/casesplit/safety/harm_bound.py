"""A harm boundary for enhanced disease, apart from any plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from casesplit.core import checks
from casesplit.core.arrays import Floats
from casesplit.core.errors import InputError, option
from casesplit.core.options import Ratio, public
from casesplit.core.percent import Percent, risk
from casesplit.core.result import Result
from casesplit.core.rounding import chance, counted, listing, number, stated
from casesplit.core.scales import share_from_ve
from casesplit.core.table import Table
from casesplit.plan.harm import HarmRule, harm_rule, harm_section
from casesplit.sequential.bounds import MAX_CASES

_ROWS_ON_A_SCREEN = 15


@dataclass(frozen=True, eq=False, repr=False)
class HarmBound(Result):
    """A harm boundary with its type I error. `at` holds the harmful true VEs at which its power is given."""

    rule: HarmRule
    at: tuple[float, ...]

    title = "Harm boundary"
    unblinded = False

    @property
    def false_alarm(self) -> float:
        return float(self.rule.false_alarms[-1])

    @cached_property
    def alarms(self) -> dict[float, Floats]:
        return {ve: self.rule.alarms(ve) for ve in self.at}

    def summary(self) -> str:
        sentences = [self.rule.describe(), f"The ratio of vaccine to control exposure is {number(self.rule.ratio)}."]
        powers = [
            f"{chance(chances[-1])} if VE is {stated(ve)} (a risk ratio of {number(1 - ve)})"
            for ve, chances in self.alarms.items()
        ]
        if powers:
            sentences.append(f"The probability of crossing the boundary is {listing(powers)}.")
        return " ".join(sentences)

    def rows(self) -> Table:
        powers = {
            f"alarm_at_{stated(ve)}": (f"Cumulative power if VE is {stated(ve)}", chances)
            for ve, chances in self.alarms.items()
        }
        return self.rule.table(self.rule.cases.size, **powers)

    def tables(self) -> Sequence[Table]:
        """A long table is a detail, after a few of the checks at which the boundary can be crossed."""
        every = self.rows()
        if len(every) <= _ROWS_ON_A_SCREEN:
            return [every]
        can_cross = np.flatnonzero(self.rule.bounds <= self.rule.cases)
        kept = np.unique(np.geomspace(can_cross[0] + 1, len(every), _ROWS_ON_A_SCREEN).round().astype(int) - 1)
        title = f"{every.title}, at {kept.size} of its {len(every):,} checks"
        return [replace(every.take(kept), title=title), every.as_detail()]

    def methods(self) -> Sequence[str]:
        return [self.summary() + " These probabilities were computed exactly, by recursion over the cases."]

    def charts(self) -> Sequence[str]:
        return ["harm"]

    def fields(self) -> Mapping[str, Any]:
        return {
            **self.rule.fields(),
            "ratio": self.rule.ratio,
            "min_cases": self.rule.cases[0],
            "max_cases": self.rule.cases[-1],
            "alarm_at": [{"ve": ve, "probability": chances[-1]} for ve, chances in self.alarms.items()],
        }


@public()
def harm(
    *,
    max_cases: int,
    min_cases: int = 1,
    tail: Percent | None = None,
    false_alarm: Percent | None = None,
    ratio: Ratio = 1,
    at: Percent | Sequence[Percent] = ("-100%", "-300%"),
) -> HarmBound:
    """A harm boundary for enhanced disease, checked after every case, with its type I error and power.

    Args:
        max_cases: The number of cases, in both arms, at the last check.
        min_cases: The number of cases at the first check.
        tail: The nominal one-sided level of each check: the exact binomial p-value that crosses the boundary.
        false_alarm: Instead of the tail, the overall type I error across all the checks.
        ratio: The allocation ratio: vaccine exposure over control exposure.
        at: Harmful true VEs at which to give the power. A VE of -100% is a doubled risk.

    Returns:
        The boundary at each check, and the probability of having crossed it by then.

    Examples:
        >>> round(harm(tail=0.05, min_cases=5, max_cases=15).false_alarm, 3)
        0.079
    """
    last = checks.count("max_cases", max_cases, least=1, most=MAX_CASES)
    typed = {"tail": tail, "false_alarm": false_alarm}
    levels = {key: risk(key, value) for key, value in typed.items() if value is not None}
    if len(levels) != 1:
        raise InputError(
            f"give either {option('tail')}, the one-sided level of each check, "
            f"or {option('false_alarm')}, the overall type I error",
            field="tail",
        )
    exposure = checks.amount("ratio", ratio)
    rule = harm_rule(harm_section(min_cases=min_cases, max_cases=last, **levels), exposure, last)
    if (rule.bounds > rule.cases).all():
        ((key, level),) = levels.items()
        raise InputError(
            f"this rule can never signal: even {counted(last, 'case')}, all in the vaccine arm, would have a p-value "
            f"of {number(float(share_from_ve(0, exposure)) ** last, 3)}, which is above {level:g}",
            f"raise {option('max_cases')} or {option(key)}",
            "max_cases",
        )
    with checks.about("at"):
        return HarmBound(rule, tuple(checks.true_ves(at).tolist()))
