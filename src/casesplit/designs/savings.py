"""What an exact and an optimal design would save against a stated rule, at the error rates that it achieves."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from casesplit.core.errors import InputError, option
from casesplit.core.rounding import chance, decimal, error_rate, number, percent, whole
from casesplit.core.table import Column, Table
from casesplit.designs.solved import SolvedPlan
from casesplit.plan.endpoint import MAX_SOLVED_LOOKS, EndpointPlan

_KEPT = {"null_ve", "target_ve", "ratio", "count", "min_cases", "harm"}
_POWER_STEPS = 1000  # the power to match is rounded down to a tenth of a point
_TITLES = {"stated": "As stated", "exact": "Exact spending", "optimal": "Optimal"}


def alternative_plans(design: SolvedPlan) -> dict[str, EndpointPlan]:
    """Plans for exact spending and for an optimal design, with this design's type I error and power."""
    plan = design.plan
    for key, sized_by in (("analysis_at", "its date"), ("clusters", "its clusters")):
        if getattr(plan, key) is not None:
            problem = f"{option('savings', True)} counts cases, and a plan with {key} is sized by {sized_by}"
            raise InputError(problem, "leave it out", "savings")
    alpha = plan.alpha if design.meets_alpha else design.alpha + 1e-9
    power = math.floor(_POWER_STEPS * min(design.power, 1 - 1e-9)) / _POWER_STEPS
    if power <= alpha or alpha >= 0.5:
        problem = f"the rule has {percent(design.power)} power with a type I error of {number(design.alpha, 3)}"
        raise InputError(problem, "there is no design to compare it with", "savings")
    keys = {**plan.model_dump(include=_KEPT, exclude_unset=True), "alpha": alpha, "power": power}
    estimate = plan.success.model_dump(include={"min_estimate"})
    same_looks = {"looks": "every", "cases": design.total} if plan.looks == "every" else {"looks": design.bounds.cases}
    return {
        "exact": EndpointPlan(**keys, **_exact_rules(design, alpha)),
        "optimal": EndpointPlan(
            **keys,
            **same_looks,
            success={"rule": "optimal", **estimate},
            futility={"rule": "optimal", "binding": plan.binding},
        ),
    }


def _exact_rules(design: SolvedPlan, alpha: float) -> dict[str, Any]:
    """The same timing, shape of spending and futility rule, with the total left to be solved."""
    plan, cases = design.plan, design.bounds.cases
    rule = plan.success.model_dump(exclude_none=True)
    success: dict[str, Any] = {key: rule[key] for key in ("min_estimate", "prior") if key in rule}
    futility = plan.futility_rule.model_dump(exclude_none=True) if plan.futility_rule else None
    if futility and futility["rule"] in ("counts", "optimal"):  # counts mean nothing at another total
        futility = {"rule": "spending", "binding": plan.binding, "at": futility.get("at")}
    if rule["rule"] == "spending" and "spent" not in rule:
        success |= {key: rule.get(key) for key in ("function", "parameter", "spending_time")}
    elif plan.looks == "every":
        success["function"] = "pocock"
    else:
        spent = np.minimum(design.alpha_spent * (alpha / design.alpha), alpha)
        success |= {"function": "given", "spent": spent.tolist()}
    success["at"] = rule.get("at")
    if plan.looks == "every" or cases.size > MAX_SOLVED_LOOKS:
        return {"looks": plan.looks, "success": success, "futility": futility}
    timing = plan.timing or (cases / cases[-1]).tolist()
    return {"looks": cases.size, "timing": timing, "success": success, "futility": futility}


def table(design: SolvedPlan, others: Mapping[str, SolvedPlan]) -> Table:
    """The stated design beside the `others`, with the cases that each would save."""
    designs = {"stated": design, **others}
    totals = np.array([compared.total for compared in designs.values()])
    null, target = np.transpose([compared.hypotheses.expected_cases for compared in designs.values()])
    data = {
        "design": list(designs),
        "title": [_TITLES[name] for name in designs],
        "alpha": [compared.alpha for compared in designs.values()],
        "power": [compared.power for compared in designs.values()],
        "cases": totals,
        "cases_null": null,
        "cases_target": target,
        "saved": totals[0] - totals,
        "saved_null": null[0] - null,
        "saved_target": target[0] - target,
        "plan": [compared.plan.to_toml() for compared in designs.values()],
    }
    columns = [
        Column("Design", "title"),
        Column("Type I error", "alpha", error_rate),
        Column("Power", "power", chance),
        Column("Maximum cases" if design.plan.count == "all" else "Maximum control cases", "cases", whole),
        Column("Null", "cases_null", decimal, span="Expected cases"),
        Column("Target", "cases_target", decimal, span="Expected cases"),
        Column("Null", "saved_null", decimal, span="Cases saved"),
        Column("Target", "saved_target", decimal, span="Cases saved"),
    ]
    footnote = (
        "Each has the stated rule's power, within the plan's alpha or the rule's type I error if that is higher. The "
        "optimal design keeps the analyses, and may stop for efficacy or futility at any of them."
    )
    if design.by_model:
        footnote += " The stated rule is evaluated as the Wald test on the case split, which approximates the model."
    return Table("What other designs would save", data, columns, footnotes=[footnote])


def summary(design: SolvedPlan, others: Mapping[str, SolvedPlan]) -> str:
    """What the other designs would save, in words."""

    def fewer_or_more(saved: float, shown: str) -> str:
        return "as many" if float(shown.replace(",", "")) == 0 else f"{shown} {'fewer' if saved > 0 else 'more'}"

    sentences = []
    if exact := others.get("exact"):
        saved, noun = design.total - exact.total, "cases" if design.plan.count == "all" else "control cases"
        sentences.append(
            f"For the same power, exact spending needs {exact.total:,} {noun}, {fewer_or_more(saved, str(abs(saved)))}."
        )
    else:
        sentences.append("Exact spending was not found to reach that power at any size.")
    if best := others.get("optimal"):
        saved_cases = design.hypotheses.expected_cases - best.hypotheses.expected_cases
        null, target = (fewer_or_more(saved, decimal(abs(saved))) for saved in saved_cases)
        sentences.append(
            f"The optimal design with these analyses expects {target} cases at the target and {null} under the null."
        )
    else:
        sentences.append("The search found no design with these analyses that does better.")
    return " ".join(sentences)
