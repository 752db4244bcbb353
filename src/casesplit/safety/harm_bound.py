"""A harm bound on its own, apart from any plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from casesplit.core import checks
from casesplit.core.percent import Percent
from casesplit.core.result import Result
from casesplit.core.rounding import stated
from casesplit.core.table import MAX_ROWS_SHOWN, Table
from casesplit.planning.characteristics import true_ves
from casesplit.planning.harm_rule import HarmRule, harm_rule
from casesplit.planning.mistakes import every_mistake, refusal
from casesplit.planning.rules import Harm


@dataclass(frozen=True, eq=False, repr=False)
class HarmBound(Result):
    """`at` holds harmful true VEs, at which the chance of an alarm is given."""

    rule: HarmRule
    at: tuple[float, ...]

    @property
    def false_alarm(self) -> float:
        return float(self.rule.false_alarms[-1])

    @property
    def title(self) -> str:
        return "Monitoring for harm"

    def summary(self) -> str:
        return self.rule.describe()

    def _table(self, rows: int) -> Table:
        alarms = {
            f"alarm_at_{stated(ve)}": (f"Alarms so far if VE is {stated(ve)}", self.rule.alarms(ve)) for ve in self.at
        }
        return self.rule.table(rows, **alarms)

    def rows(self) -> Table:
        return self._table(self.rule.cases.size)

    def tables(self) -> Sequence[Table]:
        return [self._table(MAX_ROWS_SHOWN // 5)]

    def methods(self) -> Sequence[str]:
        return [self.rule.describe() + " The chances of an alarm were computed exactly, by recursion over the cases."]

    def charts(self) -> Sequence[str]:
        return ["harm"]

    def fields(self) -> Mapping[str, Any]:
        return {
            **self.rule.fields(),
            "alarm_at": [{"ve": ve, "probability": self.rule.alarms(ve)[-1]} for ve in self.at],
        }


def harm(
    *,
    max_cases: int,
    min_cases: int = 1,
    tail: Percent | None = None,
    false_alarm: Percent | None = None,
    ratio: float = 1,
    at: Sequence[Percent] = ("-100%", "-300%"),
) -> HarmBound:
    """Give `tail`, the level of each check, or `false_alarm`, that of all the checks together.

    >>> round(harm(tail=0.05, min_cases=5, max_cases=15).false_alarm, 3)
    0.079
    """
    keys = {"max_cases": max_cases, "min_cases": min_cases, "tail": tail, "false_alarm": false_alarm}
    try:
        section = Harm.model_validate(keys)
    except ValidationError as error:
        raise refusal(every_mistake(Harm, keys, error, stand_ins={})) from None
    if mistakes := list(section.conflicts()):
        raise refusal(mistakes)
    return HarmBound(harm_rule(section, checks.amount("ratio", ratio), max_cases), tuple(true_ves(at).tolist()))
