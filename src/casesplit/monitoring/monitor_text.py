"""A monitoring run in words."""

from typing import TYPE_CHECKING

import numpy as np

from casesplit.core.rounding import counted, listing, prose_percents, stated, versus
from casesplit.inference.analysis_text import prose_chance

if TYPE_CHECKING:
    from casesplit.monitoring.monitor import Monitoring


def _decision(run: "Monitoring") -> str:
    look = run.deciding_look
    vaccine, cases = int(run.looks.vaccine[look]), int(run.looks.cases[look])
    success, futility = (bounds[look] for bounds in run.bounds.listed())
    where = "the final look" if run.decided_at_final else f"look {look + 1}"
    seen = f"at {where}, {vaccine:,} of {counted(cases, 'case')} {'is' if vaccine == 1 else 'are'} in the vaccine arm"
    needs = "this look has no success bound" if success is None else f"success needs {success:,} or fewer"
    if run.decision == "harm" and run.harm_bounds is not None:
        split = versus(run.harm_split[0][look], run.harm_split[1][look])
        return (
            f"Stop for harm: at {where}, the cases watched for harm split {split}, and the bound is "
            f"{run.harm_bounds[look]:,} or more in the vaccine arm."
        )
    if run.decision == "success":
        return f"Success: {seen}, and {needs}."
    if run.decision == "continue":
        return f"Continue: {seen}; {needs}" + ("." if futility is None else f", and futility {futility:,} or more.")
    if run.decided_at_final:
        return f"The trial ends without success: {seen}, and {needs}."
    force = (
        "binding, so the trial stops" if run.design.binding else "non-binding, so the committee may stop or carry on"
    )
    return f"Futility: {seen}, and the futility bound is {futility:,} or more. The bound is {force}."


def summary(run: "Monitoring") -> str:
    said = [_decision(run)]
    if run.decision != "harm" and run.harm_signals.any():
        row = int(run.harm_signals.argmax())
        split = versus(run.harm_split[0][row], run.harm_split[1][row])
        said.append(f"The harm bound was crossed afterwards, at look {row + 1}, by a split of {split}.")
    if run.conditional_power is not None:
        target = stated(run.design.plan.target_ve)
        said.append(f"If VE is {target}, the chance of going on to succeed is {prose_chance(run.conditional_power)}.")
    elif run.adjusted and np.isfinite(run.adjusted.median):
        median, lower, upper = prose_percents(run.adjusted.median, run.adjusted.lower, run.adjusted.upper)
        said.append(
            f"Allowing for the looks, efficacy is about {median} ({stated(run.level)} confidence interval {lower} "
            f"to {upper})."
        )
    if run.alpha_exceeded:
        cause = (
            "The looks and person-time as they happened have pushed"
            if run.design.meets_alpha
            else "The plan's own bounds put"
        )
        said.append(f"{cause} alpha past the plan's {run.design.plan.alpha:g}: it is {run.alpha:.4g}.")
    return " ".join(said)


def notes(run: "Monitoring") -> list[str]:
    plan, look = run.design.plan, run.deciding_look
    looks = "the looks taken" + (" and still planned" if run.tested < len(run.bounds) else "")
    said = [
        f"The exact alpha of {looks} is {run.alpha:.4g}; the plan allows {plan.alpha:g}. The prior is {plan.prior}."
    ]
    if passed := [index + 1 for index, decision in enumerate(run.decisions[:look]) if decision == "futility"]:
        said.append(
            "The trial carried on past the non-binding futility bound at look "
            f"{listing(passed[:10])}{' and more' * (len(passed) > 10)}."
        )
    if look < run.looks.cases.size - 1:
        said.append(f"The rows after look {look + 1} are overrun: they add information, but are not new tests.")
    if run.looks.time is None:
        said.append(f"With no person-time in the table, exposure is taken as planned, {plan.ratio:g}:1.")
    elif (np.diff(run.looks.time) == 0).any():
        said.append(
            "Where an arm gained no person-time between two looks, the exposure ratio up to the later one is used."
        )
    if run.adjusted and (run.adjusted.lower > plan.null_ve) != (run.decision == "success"):
        said.append(
            f"The decision rests on the bounds, whose alpha is {run.alpha:.4g}. The {stated(run.level)} interval "
            "tests at "
            f"{(1 - run.level) / 2:.4g} with non-binding bounds ignored, and here falls on the other side of the null."
        )
    if run.design.harm:
        said.append(run.design.harm.describe())
    elif run.looks.harm:
        said.append("The table's harm cases were not tested, since the plan has no [harm] section.")
    return said


def methods(run: "Monitoring") -> list[str]:
    return [
        "Bounds were recomputed at the number of cases and the person-time of each look as it was taken; the cases "
        "between two looks were taken to split by the person-time accrued between them. Conditional power and "
        "predictive probabilities are exact, cover the looks still planned with futility obeyed, and assume that the "
        "exposure ratio stays as it has been.",
        "After a stop, the one-sided p-value, the confidence interval and the median-unbiased estimate were computed "
        "exactly under stage-wise ordering, with non-binding futility ignored. Repeated confidence intervals are "
        "Clopper-Pearson intervals at each look's nominal level. The confidence sequence is a Jeffreys mixture of "
        "likelihood ratios, and is valid at any stopping time. Posterior figures use the prior "
        f"{run.design.plan.prior}.",
    ]
