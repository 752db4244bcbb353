"""Several endpoints or populations, tested in a fixed order.

Each has its own sequential test at the full alpha, and counts only once all before it have succeeded. Any false
claim then needs the first true null to be rejected, so the overall alpha is at most the largest single one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from casesplit.core.errors import InputError
from casesplit.core.result import Result
from casesplit.core.rounding import error_rate, listing, percent, versus, whole
from casesplit.core.table import Column, Table
from casesplit.data.source import TableLike
from casesplit.monitoring.monitor import Monitoring, monitor
from casesplit.planning.design import Design, as_design
from casesplit.planning.design_tables import split_at
from casesplit.planning.plan import Plan


@dataclass(frozen=True, eq=False, repr=False)
class Hierarchy(Result):
    endpoints: Mapping[str, Monitoring]

    @cached_property
    def decisions(self) -> dict[str, str]:
        """ "not tested" until every endpoint above has succeeded. Harm is reported wherever it stands."""
        decisions: dict[str, str] = {}
        for name, run in self.endpoints.items():
            opened = all(decision == "success" for decision in decisions.values())
            decisions[name] = run.decision if opened or run.decision == "harm" else "not tested"
        return decisions

    @property
    def alpha(self) -> float:
        return max(run.alpha for run in self.endpoints.values())

    @property
    def title(self) -> str:
        return "Endpoints in a fixed order"

    def summary(self) -> str:
        won = [name for name, decision in self.decisions.items() if decision == "success"]
        said = [f"Success may be claimed for {listing(won)}." if won else "No success may be claimed."]
        for position, (name, decision) in enumerate(self.decisions.items()):
            if position == len(won) or decision == "harm" or self.endpoints[name].alpha_exceeded:
                said.append(f"For {name}: {self.endpoints[name].summary()}" if decision != "not tested" else "")
        return " ".join([*filter(None, said), f"The overall one-sided alpha is at most {self.alpha:.4g}."])

    def rows(self) -> Table:
        keys = ("look", "cases", "vaccine_cases", "control_cases", "ve", "success")
        rows = [run.rows().records()[run.deciding_look] for run in self.endpoints.values()]
        data = {
            "endpoint": list(self.endpoints),
            **{key: [row[key] for row in rows] for key in keys},
            "alpha": [run.alpha for run in self.endpoints.values()],
            "decision": list(self.decisions.values()),
        }
        columns = [
            Column("Endpoint", "endpoint"),
            Column("Look", "look", whole),
            Column("Split", ("vaccine_cases", "control_cases"), versus),
            Column("VE", "ve", percent),
            Column("Success at or better", ("success", "cases"), split_at),
            Column("Alpha", "alpha", error_rate),
            Column("Decision", "decision"),
        ]
        return Table("Each endpoint at its deciding look", data, columns)

    def methods(self) -> Sequence[str]:
        order = (
            f"The endpoints were tested in the fixed order {listing(list(self.endpoints))}. Each had its own "
            "sequential bounds at the full alpha, and success was claimed only once all before it had succeeded."
        )
        return [order, *dict.fromkeys(run.design.protocol() for run in self.endpoints.values())]

    def appendix(self) -> Sequence[Table]:
        return [table.within(name) for name, run in self.endpoints.items() for table in run.tables()]

    def recipe(self) -> Mapping[str, str]:
        return {f"Plan for {name}": run.design.plan.to_toml() for name, run in self.endpoints.items()}

    def fields(self) -> Mapping[str, Any]:
        endpoints = [
            {"name": name, "decision": self.decisions[name], "alone": run} for name, run in self.endpoints.items()
        ]
        return {"endpoints": endpoints, "alpha": self.alpha}


def hierarchy(plans: Plan | Design | Sequence[Plan | Design], endpoints: Mapping[str, TableLike]) -> Hierarchy:
    """`endpoints` maps each name to its looks, in testing order. Give one plan for all, or one for each."""
    listed = list(plans) if isinstance(plans, Sequence) else [plans]
    if not endpoints or len(listed) not in (1, len(endpoints)):
        raise InputError(
            f"there are {len(listed)} plans for {len(endpoints)} endpoints; give one plan, or one for each"
        )
    designs = [as_design(plan) for plan in listed] * (len(endpoints) // len(listed))
    return Hierarchy(
        {name: monitor(design, looks) for design, (name, looks) in zip(designs, endpoints.items(), strict=True)}
    )
