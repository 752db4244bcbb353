"""A design in words."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from casesplit.core.rounding import counted, decimal, listing, percent, stated
from casesplit.planning.compilation import futility_looks
from casesplit.planning.rules import Futility, Success
from casesplit.sequential.spending import FUNCTIONS

if TYPE_CHECKING:
    from casesplit.planning.design import Design

_LISTED_IN_FULL = 12


def _schedule(design: "Design") -> str:
    cases = design.bounds.cases
    if cases.size == 1:
        return f"one analysis, at {counted(design.total, 'case')}"
    if design.plan.looks == "every":
        return f"an analysis at every case from {cases[0]:,} to {design.total:,}"
    if cases.size > _LISTED_IN_FULL:
        return f"{cases.size:,} analyses, from {cases[0]:,} to {design.total:,} cases"
    return f"{cases.size} analyses, at {listing(cases.tolist())} cases"


def summary(design: "Design") -> str:
    plan = design.plan
    text = (
        f"With {_schedule(design)}, the trial has {percent(design.power)} power at a VE of {stated(plan.target_ve)} "
        f"and a one-sided alpha of {design.alpha:.3g} against {stated(plan.null_ve)}."
    )
    misses = []
    if not design.meets_alpha:
        misses.append(f"alpha ({design.alpha:.5g} is above {plan.alpha:g})")
    if not design.meets_power:
        misses.append(f"power ({percent(design.power, 2)} is below {stated(plan.power)})")
    return (
        f"{text} It misses the plan's {' and '.join(misses)}."
        if misses
        else f"{text} It meets the plan's alpha and power."
    )


def _function(rule: Success | Futility) -> str:
    return f"the {FUNCTIONS[rule.function]} function" + (
        "" if rule.parameter is None else f" with parameter {rule.parameter:g}"
    )


def success_rule(design: "Design") -> str:
    plan, rule = design.plan, design.plan.success
    if design.thresholds is not None:
        interim, final = (f"{value:.15g}" for value in design.thresholds)
        levels = (
            final
            if len(design.bounds) == 1 or interim == final
            else f"{interim} at an interim analysis or {final} at the final one"
        )
        text = (
            f"Success is declared if the posterior probability that VE exceeds {stated(plan.null_ve)} is above "
            f"{levels}, under the prior {plan.prior} ({plan.prior.describe()})"
        )
    elif rule.rule == "spending":
        text = "Success is judged by the exact binomial test"
        text += f", spending alpha by {_function(rule)}" if len(design.bounds) > 1 else ""
    elif rule.rule == "optimal":
        text = (
            "The bounds were chosen to minimise the expected number of cases, with weight "
            f"{rule.null_weight:g} on the null and {1 - rule.null_weight:.10g} on the target"
        )
    else:
        text = "Success is judged by fixed case splits"
    return text + (
        "." if rule.min_estimate is None else f"; the observed VE must also be at least {stated(rule.min_estimate)}."
    )


def _futility_rule(design: "Design") -> str:
    plan, rule = design.plan, design.plan.futility
    tested = futility_looks(plan, len(design.bounds))
    if not tested.any():
        return ""
    numbers = (np.flatnonzero(tested) + 1).tolist()
    where = (
        "each interim analysis"
        if tested[:-1].all()
        else f"{'analyses' if len(numbers) > 1 else 'analysis'} {listing(numbers)}"
    )
    reason = ""
    if rule and rule.rule == "predictive":
        reason = (
            f" if the predictive probability of meeting the final bound, under the prior {plan.predictive_prior}, "
            f"is below {rule.below:g}"
        )
    elif rule and rule.rule == "conditional-power":
        assumed = {"target": "the target VE", "estimate": "the observed VE"}.get(
            str(rule.ve)
        ) or f"a VE of {stated(float(rule.ve))}"
        reason = f" if the chance of meeting the final bound at {assumed} is below {rule.below:g}"
    elif rule and rule.rule == "spending":
        reason = f", spending the type II error by {_function(rule)}"
    return (
        f" At {where} the trial may stop for futility{reason}; this is "
        f"{'binding' if design.binding else 'non-binding'}."
    )


def _counts(bounds: Sequence[int | None]) -> str:
    return listing(["no bound" if bound is None else bound for bound in bounds])


def protocol(design: "Design") -> str:
    plan, bounds = design.plan, design.bounds
    success, futility = bounds.listed()
    null, target = design.hypotheses.expected_cases
    splits = ""
    if len(bounds) <= _LISTED_IN_FULL:
        splits = (
            " With exposure as planned, the most vaccine-arm cases that give success "
            f"{'are' if len(bounds) > 1 else 'is'} {_counts(success)}"
        )
        if any(bound is not None for bound in futility[:-1]):
            splits += f", and the fewest that give futility are {_counts(futility)}"
        splits += "."
    return (
        f"The trial is event-driven, with exposure in the ratio {plan.ratio:g}:1 (vaccine to control), and tests the "
        f"null hypothesis that vaccine efficacy (VE) is {stated(plan.null_ve)} or less. There will be "
        f"{_schedule(design)}. {success_rule(design)}{_futility_rule(design)}{splits} The exact one-sided type I "
        f"error is {design.alpha:.3g}, and the power is {percent(design.power)} if VE is {stated(plan.target_ve)}. The "
        f"expected number of cases is {decimal(null)} under the null and {decimal(target)} at that VE."
        + (f" {design.harm.describe()}" if design.harm else "")
    )


def search_methods(design: "Design") -> list[str]:
    if design.lower_bound is not None:
        return [
            "The bounds came from a deterministic search over whole numbers. The lower bound is the Lagrangian dual, "
            "found by backward induction: no rule with these looks, alpha and power has fewer expected cases."
        ]
    if design.plan.total is None:
        return ["The total is the smallest at which these rules meet both alpha and power exactly."]
    return []


def notes(design: "Design") -> list[str]:
    plan = design.plan
    said = [f"Posterior probabilities use the prior {plan.prior}."]
    if design.lower_bound is not None and plan.total is None and plan.max_cases is None:
        from casesplit.planning.optimal.problem import DEFAULT_MARGIN

        said.append(f"With no max_cases, the cap was {DEFAULT_MARGIN:.0%} above the smallest single-look design.")
    given = plan.futility.at_least[-1] if plan.futility and plan.futility.at_least else None
    if given not in (None, last := design.bounds.futility[-1]):
        said.append(f"The last look leaves no count undecided, so futility there is {last}, not {given}.")
    if design.harm:
        said.append("Alpha, power and expected cases leave the harm bound aside.")
    return [*said, f"For the protocol: {design.protocol()}"]
