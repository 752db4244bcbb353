"""How alpha and power move when the trial, or the plan, is a little different."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from casesplit.core.rounding import p_value, percent, whole, yes_no
from casesplit.core.scales import share_from_ve
from casesplit.core.table import Column, Table
from casesplit.designs.case_count import candidate, power_of, solution_at
from casesplit.designs.solved import SolvedPlan
from casesplit.priors.base import Prior
from casesplit.priors.spec import parse_prior
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.levels import SplitTest
from casesplit.sequential.recursion import alpha_by_look

OTHER_PRIORS = ("pessimistic", "pfizer", "uniform", "jeffreys")
IMBALANCES = (-0.05, -0.02, 0.02, 0.05)
SMALL_IMBALANCE = 0.03
_SAWTOOTH_BELOW, _SAWTOOTH_ABOVE = 4, 8
_RATES = [Column("Type I error", "alpha", p_value), Column("Power", "power", p_value)]


def bounds_under(design: SolvedPlan, prior: Prior) -> Bounds:
    """The boundaries that a posterior rule's thresholds give under another analysis prior, at the same analyses."""
    assert design.thresholds is not None
    interim, final = design.thresholds
    # The copy is not validated, since a calibrated threshold may be 1 and a prior need not have a text.
    rule = design.plan.success.model_copy(update={"prior": prior, "interim": interim, "final": final})
    return solution_at(design.plan.model_copy(update={"success": rule}), design.bounds.cases).bounds


def departures(design: SolvedPlan) -> Table:
    """Type I error and power with unequal person-time and, for a posterior rule, under other priors."""
    plan = design.plan
    variants = [("As planned", design.bounds, plan.ratio)]
    for change in IMBALANCES:
        name = f"{percent(abs(change), 0)} {'more' if change > 0 else 'less'} vaccine person-time, same boundaries"
        variants.append((name, design.bounds, plan.ratio * (1 + change)))
    if design.thresholds is not None and max(design.thresholds) < 1:
        for prior in (name for name in OTHER_PRIORS if name != plan.prior.spec):
            variants.append(
                (f'The prior "{prior}", same thresholds', bounds_under(design, parse_prior(prior)), plan.ratio)
            )
    data = {
        "change": [name for name, _, _ in variants],
        "alpha": [
            alpha_by_look(bounds, share_from_ve(plan.null_ve, r), plan.binding).sum() for _, bounds, r in variants
        ],
        "power": [power_of(bounds, design.harm, float(share_from_ve(plan.target_ve, r))) for _, bounds, r in variants],
    }
    return Table("Error rates if the trial differs from the plan", data, [Column("Change", "change"), *_RATES])


@lru_cache(maxsize=8)
def error_ranges(design: SolvedPlan) -> tuple[tuple[float, float], tuple[float, float]]:
    """The least and most type I error, and then power, of the test on the split as the exposure ratio moves a little.

    The boundaries are whole numbers, so both jump as they move. A model's statistic has no such steps.
    """
    plan, alphas, powers = design.plan, [], []
    for ratio in (plan.ratio * (1 + np.linspace(-SMALL_IMBALANCE, SMALL_IMBALANCE, 25))).tolist():
        schedule = replace(design.schedule, ratios=np.full(len(design.bounds), ratio))
        success = SplitTest(plan.success.test, plan.null_ve, schedule).bounds(
            np.nan_to_num(design.nominal_alphas), plan.success.ceiling(schedule)
        )
        bounds = schedule.bounds(success, design.bounds.futility)
        alphas.append(float(alpha_by_look(bounds, share_from_ve(plan.null_ve, ratio), plan.binding).sum()))
        powers.append(power_of(bounds, design.harm, float(share_from_ve(plan.target_ve, ratio))))
    return (min(alphas), max(alphas)), (min(powers), max(powers))


def sawtooth(design: SolvedPlan) -> Table | None:
    """Type I error and power at the totals around a solved one."""
    plan = design.plan
    if plan.total is not None or plan.success.searched:
        return None
    totals = range(max(design.total - _SAWTOOTH_BELOW, 1), min(design.total + _SAWTOOTH_ABOVE, plan.most_cases) + 1)
    nearby = [near for total in totals if (near := candidate(plan, total)).solution]
    data = {
        "cases": [near.total for near in nearby],
        "alpha": [near.alpha for near in nearby],
        "power": [near.power for near in nearby],
        "meets": [near.alpha <= plan.alpha and near.has_power for near in nearby],
    }
    if plan.assurance is not None:
        data["assurance"] = [near.assurance for near in nearby]
    columns = [
        Column("Total cases" if plan.count == "all" else "Control cases", "cases", whole),
        *_RATES,
        *([Column("Assurance", "assurance", p_value)] if plan.assurance else []),
        Column(f"Meets alpha and {plan.sized_for[0]}", "meets", yes_no),
    ]
    return Table(f"Nearby totals, where more cases can give less {plan.sized_for[0]}", data, columns)
