"""Simulating and sizing a whole trial."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import casesplit as cs
from bench.timing import Measurement, call

COMMON = {
    "target_ve": "60%",
    "looks": 3,
    "success": {"rule": "spending"},
    "futility": {"rule": "conditional-power", "below": 0.05},
    "enrolment": {"participants": 30_000, "months": 3},
    "incidence": {"control_rate": 0.02, "lag_days": 14, "dropout_rate": 0.05},
}
RATES = {"Severe": 0.004, "Older": 0.006, "Hospital": 0.003}


def nested(**keys: Any) -> list[dict[str, Any]]:
    first = {"name": "Any", "weight": 1, "passes": {"Severe": 0.5, "Older": 0.5}, "harm": {"false_alarm": 0.05}}
    return [first] + [
        {"name": name, "null_ve": 0, "within": "Any", "incidence": {"control_rate": rate}, **keys}
        | {"passes": {other: 0.5 for other in RATES if other != name}}
        for name, rate in RATES.items()
    ]


def measurements(_: Path) -> Iterator[Measurement]:
    arms = [{"name": name, "data": {"vaccine": name}} for name in "ABCD"]
    plans = {
        "4 nested endpoints, analysed together": cs.Plan(**COMMON, endpoints=nested(follows="Any")),
        "4 nested endpoints, each with its own analyses": cs.Plan(**COMMON, endpoints=nested()),
        "4 arms that share controls": cs.Plan(
            **COMMON, endpoints=arms, share_alpha=False, arms=[{"name": "B", "opens": 1}, {"name": "C", "closes": 2}]
        ),
    }
    for name, plan in plans.items():
        seconds = call(lambda plan=plan: cs.simulate(plan, seed=1).to_dict(), 2)
        yield Measurement(f"`simulate`, 100,000 whole trials and as many at the nulls: {name}", seconds, most_seconds=5)
    slower = {
        "levels from normal theory": {"success": {"rule": "spending", "calculation": "normal"}},
        "a futility rule": {"futility": COMMON["futility"]},
    }
    for name, keys in slower.items():
        plan = cs.Plan(**COMMON, endpoints=nested(follows="Any", **keys))
        seconds = call(lambda plan=plan: cs.simulate(plan, seed=1).to_dict(), 2)
        yield Measurement(f"The same, 4 nested endpoints analysed together, each with {name}", seconds, most_seconds=10)
    three = cs.Plan(**COMMON, endpoints=arms[:3], share_alpha=False)
    yield Measurement("`enrol` with the control's share, 3 vaccines", call(lambda: cs.enrol(three, by=9).to_dict(), 2))
