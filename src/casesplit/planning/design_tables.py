"""A design's tables."""

from typing import TYPE_CHECKING, Any

import numpy as np

from casesplit.core.arrays import Floats, Ints
from casesplit.core.rounding import ABSENT, chance, decimal, error_rate, percent, probability, stated, versus, whole
from casesplit.core.scales import ve_from_split
from casesplit.core.table import Column, Table
from casesplit.planning.plan import Plan
from casesplit.sequential.thresholds import PosteriorRule

if TYPE_CHECKING:
    from casesplit.planning.design import Design


def split_at(bound: int | None, cases: int) -> str:
    return ABSENT if bound is None else versus(bound, cases - bound)


def _at_bound(plan: Plan, cases: Ints, counts: Ints) -> tuple[Floats, Floats]:
    """The observed VE and the posterior probability at a bound; NaN where a look has none."""
    looks = np.flatnonzero((counts >= 0) & (counts <= cases))
    ve, chances = np.full((2, cases.size), np.nan)
    if looks.size:
        ve[looks] = ve_from_split(counts[looks], cases[looks] - counts[looks], plan.ratio)
        chances[looks] = PosteriorRule(plan.prior, plan.null_ve, cases, plan.ratio).probability(looks, counts[looks])
    return ve, chances


def looks(design: "Design") -> Table:
    bounds, null = design.bounds, stated(design.plan.null_ve)
    data: dict[str, Any] = {"look": np.arange(1, len(bounds) + 1), "cases": bounds.cases}
    columns = [Column("Look", "look", whole), Column("Cases", "cases", whole)]
    sides = (("success", "or better", bounds.success), ("futility", "or worse", bounds.futility))
    for (side, beyond, counts), listed in zip(sides, bounds.listed(), strict=True):
        data[side] = listed
        data[f"{side}_ve"], data[f"{side}_posterior"] = _at_bound(design.plan, bounds.cases, counts)
        columns += [
            Column(f"{side.capitalize()} at this split {beyond}", (side, "cases"), split_at),
            Column("Observed VE there", f"{side}_ve", percent),
            Column(f"Posterior P(VE>{null})", f"{side}_posterior", probability),
        ]
    data["alpha_spent"] = design.alpha_spent
    columns.append(Column("Alpha spent so far", "alpha_spent", error_rate))
    return Table("Bounds, as vaccine v control cases", data, columns)


def overview(design: "Design") -> Table:
    plan = design.plan
    null, target = design.hypotheses.expected_cases
    treatment = "futility binding" if design.binding else "futility ignored"
    facts = [
        ("Target VE against null", f"{stated(plan.target_ve)} against {stated(plan.null_ve)}, at {plan.ratio:g}:1"),
        (
            "One-sided alpha",
            f"{design.alpha:.5g} ({treatment}); {'within' if design.meets_alpha else 'ABOVE'} {plan.alpha:g}",
        ),
        ("Power", f"{percent(design.power, 2)}; {'reaches' if design.meets_power else 'BELOW'} {stated(plan.power)}"),
        ("Expected cases", f"{decimal(null)} at the null, {decimal(target)} at the target, {design.total:,} at most"),
    ]
    if design.thresholds is not None:
        names = ("interim", "final") if len(design.bounds) > 1 else ("", "final")
        given = (plan.success.interim, plan.success.final)
        parts = [
            f"{name} {value:.15g}{'' if own else ' (calibrated)'}"
            for name, value, own in zip(names, design.thresholds, given, strict=True)
            if name
        ]
        facts.append(("Posterior thresholds", ", ".join(parts)))
    if design.lower_bound is not None:
        gap = percent(design.mean_cases / design.lower_bound - 1)
        facts.append(
            (
                "Weighted expected cases",
                f"{design.mean_cases:.2f}, {gap} above the proven lower bound for these looks, "
                f"{design.lower_bound:.2f}",
            )
        )
    if design.assurance is not None:
        facts.append(("Assurance", f"{chance(design.assurance)} under {plan.design_prior}"))
    return Table.of_facts("Overview", facts)
