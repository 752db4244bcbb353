"""The conclusion for one endpoint: what the plan calls for, and the evidence behind it."""

from collections.abc import Iterator

import numpy as np

from casesplit.accrual.wording import counted_case
from casesplit.core.errors import option
from casesplit.core.prose import capitalised, joined
from casesplit.core.rounding import counted, listing, p_value, percent
from casesplit.designs.design_tables import interval_level, nominal
from casesplit.designs.design_text import null_hypothesis
from casesplit.inference.primary import EXACT, MODEL_NAMES, Estimate
from casesplit.monitoring.findings import Findings
from casesplit.monitoring.monitor_tables import limits_beside_null
from casesplit.plan.endpoint import EndpointPlan
from casesplit.sequential.levels import TEST_NAMES

CONTINUE = "No stopping boundary is crossed, so the plan calls for the trial to continue."
CONDITIONS_NOT_MET = "The plan's conditions are not met, so it calls for the trial to continue."
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
# From this information fraction, an unplanned analysis may well have been meant as the final one.
_NEARLY_FINAL = 0.8


def summary(run: Findings, *, estimate: bool = True) -> str:
    """The conclusion. Without `estimate` it gives no VE, for a report that has its own."""
    exposure = assumed_exposure(run) if estimate else ""
    return joined(harm_crossed(run), calls_for(run), evidence(run, estimate=estimate), exposure)


# What the plan calls for


def harm_crossed(run: Findings, whose: str = "") -> str:
    """Where the harm boundary was crossed, or "". `whose` names the endpoint, as in " for Severe"."""
    if not (run.harm and (signal := run.harm.signal)):
        return ""
    if signal.date:
        when = f"On {signal.date}"
    elif run.harm.at_every_case:
        when = f"At case {signal.vaccine + signal.control:,}"
    else:
        when = f"At analysis {(run.harm.row or 0) + 1}"
    afterwards = "" if run.decision == "harm" else " during follow-up"
    return (
        f"The harm boundary is crossed{whose}{afterwards}, so the plan calls for the trial to stop. {when}, the cases "
        f"monitored for harm split {split_in_words(signal.vaccine, signal.control)}, and the boundary was "
        f"{signal.bound:,} or more in the vaccine arm."
    )


def calls_for(run: Findings) -> str:
    """Whether the trial continues, or which boundary is crossed. It is "" after harm, which `harm_crossed` words."""
    plan, row = run.design.plan, run.deciding_look
    null = null_hypothesis(plan)
    if run.decision == "harm":
        return ""
    if run.decision == "success":
        if run.decided_at_final:
            return f"The efficacy boundary is crossed, so {null} is rejected."
        stop = "the plan calls for the trial to stop early"
        return f"The efficacy boundary is crossed, so {null} is rejected, and {stop}."
    if run.decided_at_final:
        failed = "The plan's criteria are not met" if unmet_criteria(run) else "The efficacy boundary is not crossed"
        return f"{failed}, so the trial ends without rejecting {null}."
    if run.decision == "futility" and run.design.binding:
        return f"The binding futility boundary is crossed, so the trial must stop without rejecting {null}."
    if run.decision == "futility":
        return (
            "The futility boundary is crossed, so the plan calls for the trial to stop. The boundary is non-binding: "
            "the DSMB may recommend continuing, which does not inflate the type I error."
        )
    if run.observed.unmet_conditions[row] or unmet_criteria(run):
        return CONDITIONS_NOT_MET
    return CONTINUE


def unmet_criteria(run: Findings) -> str:
    """What kept the deciding analysis from rejecting the null hypothesis, other than its p-value; or ""."""
    row, plan = run.deciding_look, run.design.plan
    least = plan.success.min_estimate
    if run.looks.unmet_estimates is not None and run.looks.unmet_estimates[row] and run.nominal_alphas[row] > 0:
        return str(run.looks.unmet_estimates[row])
    if least is not None and run.p_values[row] < run.nominal_alphas[row] and run.primary(row).estimate < least:
        return f"an observed {plan.effect.noun} of {plan.effect.as_good_as(least)}"
    return ""


# The evidence


def evidence(run: Findings, *, estimate: bool = True, boundaries: bool = True, whose: str = "") -> str:
    """The deciding analysis: its information, its split, its `boundaries` and its `estimate`, and then any warnings.

    `whose` names the endpoint, as in "for Severe, ".
    """
    row, sentences = run.deciding_look, []
    analysis = f"{_analysis_name(run)} ({_information(run)})"
    if run.schedule.tested[row]:
        split = split_in_words(int(run.looks.vaccine[row]), int(run.looks.control[row]))
        sentences.append(capitalised(f"{whose}at {analysis}, the cases split {split}."))
        if boundaries and run.decision != "harm":
            sentences += _boundaries(run)
        if criteria := unmet_criteria(run):
            sentences.append(f"Rejecting the null hypothesis also requires {criteria}, which is not met.")
    elif lacks := run.observed.unmet_conditions[row]:
        not_tested = f"{whose}{analysis} does not test efficacy, since the plan first requires {lacks}."
        sentences.append(capitalised(not_tested))
    else:
        sentences.append(capitalised(f"{whose}analysis {row + 1} reviews safety only, and does not test efficacy."))
    if estimate and run.estimated_row == row and (run.schedule.tested[row] or run.ended):
        is_adjusted = bool(run.nominal_alphas[row] < 0.5)
        sentences.append(estimate_in_words(run.estimate, run.design.plan, is_adjusted=is_adjusted))
    if run.borrowing and run.threshold_gives_the_decision:
        sentences.append(run.borrowing.summary())
    return joined(*sentences, _margins(run), *_warnings(run))


def split_in_words(vaccine: int, control: int) -> str:
    return f"{vaccine:,} vaccine to {control:,} control"


def _interim_name(index: int) -> str:
    """An interim analysis, counted from 0: "first interim analysis", or "interim analysis 12"."""
    return f"{_ORDINALS[index]} interim analysis" if index < len(_ORDINALS) else f"interim analysis {index + 1:,}"


def _analysis_name(run: Findings) -> str:
    """The deciding analysis. Where its place in the table is not its place in the plan, both are given."""
    row, planned = run.deciding_look, run.planned_analysis
    if run.decided_at_final:
        return "the final analysis"
    if not run.schedule.tested[row] or run.design.plan.looks == "every":
        return f"analysis {row + 1:,}"
    if planned is None:
        return f"analysis {row + 1:,}, an unplanned interim analysis"
    if planned == row < len(_ORDINALS):
        return f"the {_interim_name(row)}"
    return f"analysis {row + 1:,}, which stands for the planned {_interim_name(planned)}"


def _information(run: Findings) -> str:
    """The deciding analysis's cases and information fraction, and what the plan had for it."""
    plan, row, planned = run.design.plan, run.deciding_look, run.planned_analysis
    fraction = f"{percent(run.information_fractions[row], 0)} information"
    if not run.observed.ends_at_total:
        cases = counted(int(run.looks.cases[row]), "case")
        return (
            f"{cases}; {fraction}, as for the endpoint that it is analysed with" if run.schedule.tested[row] else cases
        )
    noun = "participant" if plan.enrolled else counted_case(plan.count)
    reached, targets = int(run.accrued[row]), run.planned_accrual
    total = int(targets[-1])
    if run.decided_at_final and reached == total:
        return f"{counted(reached, noun)}, as planned"
    if run.decided_at_final:
        foreseen = "planned" if plan.analysis_at is None else "expected"
        return f"{counted(reached, noun)} against {total:,} {foreseen}, {fraction}"
    actual = f"{reached:,} of {counted(total, noun)}, {fraction}"
    if not plan.enrolled and not np.isnan(run.schedule.given_times[row]):
        actual += f", spending time {run.schedule.given_times[row]:.3g}"
    if planned is None or plan.looks == "every":
        return actual
    if reached == targets[planned]:
        return f"{actual}, as planned"
    return f"{actual}; planned at {counted(targets[planned], noun)}, {percent(targets[planned] / total, 0)}"


def _boundaries(run: Findings) -> Iterator[str]:
    """The deciding analysis against its boundaries: as cases in the vaccine arm, as a p-value, or both."""
    row, rule = run.deciding_look, run.design.plan.success
    efficacy, futility = (side[row] for side in run.bounds.listed())
    on_split = rule.on_crude_split or not run.by_p_value[row]
    has_level, in_cases = not np.isnan(run.nominal_alphas[row]), []
    if not has_level:
        yield "This analysis has no efficacy boundary."
    elif on_split and efficacy is None:
        yield "No split of so few cases could cross the efficacy boundary."
    elif on_split:
        in_cases.append(f"the efficacy boundary is {f'{efficacy:,} or fewer' if efficacy else '0'}")
    if futility is not None and not (run.decided_at_final or run.decision == "success" or row in run.analyses):
        in_cases.append(f"the futility boundary is {futility:,} or more")
    if in_cases:
        yield capitalised(", and ".join([f"{in_cases[0]} cases in the vaccine arm", *in_cases[1:]])) + "."
    # A Bayesian rule on the split is not stated as a p-value.
    if has_level and (run.by_p_value[row] or (efficacy is not None and not rule.bayesian)):
        yield _p_value(run)


def _p_value(run: Findings) -> str:
    row, test = run.deciding_look, ""
    if run.by_p_value[row]:
        method = run.primary(row).method
        names = {EXACT: TEST_NAMES["exact"], **{name: TEST_NAMES[key] for key, name in MODEL_NAMES.items()}}
        test = f" of {names.get(method, f'the primary analysis ({method})')}"
    level = nominal(run.nominal_alphas[row])
    return f"The one-sided p-value{test} is {p_value(run.p_values[row])}, against a nominal alpha of {level}."


def estimate_in_words(estimate: Estimate, plan: EndpointPlan, *, is_adjusted: bool) -> str:
    """The estimate with its confidence interval, which is named as alpha-adjusted or unadjusted."""
    effect = plan.effect
    if not np.isfinite(estimate.ve):
        return f"{effect.subject} cannot be estimated, since the control arm has no cases."
    interval = (
        f"{'alpha-adjusted' if is_adjusted else 'unadjusted'} {interval_level((1 - estimate.level) / 2)} confidence "
        f"interval {limits_beside_null(plan, estimate.lower, estimate.upper)}"
    )
    method = "" if estimate.method == EXACT else f"; {estimate.method}"
    return f"{effect.subject} is estimated at {effect.value(estimate.ve)} ({interval}{method})."


def _margins(run: Findings) -> str:
    if not run.margins or run.decision == "harm":
        return ""
    effect, yet = run.design.plan.effect, "" if run.ended else " yet"
    ruled_out = [effect.stated(margin.null_ve) for margin in run.margins if margin.look]
    left = [effect.stated(margin.null_ve) for margin in run.margins if not margin.look]
    if not ruled_out:
        return f"No margin is{yet} ruled out."
    shown = f"{effect.name} is shown to {'be below' if effect.reversed else 'exceed'} {listing(ruled_out)}"
    return f"With the margins tested in sequence, {shown}" + (f", but not{yet} {left[0]}." if left else ".")


# Warnings


def _warnings(run: Findings) -> Iterator[str]:
    yield from (_not_performed(run), _final_analysis(run), _type_one_error(run))
    if run.design.harm:
        yield run.design.harm.never_signals
    if run.design.harm and not run.harm:
        yield "Harm was not checked, since the harm boundary monitors other cases, which were not given."


def _not_performed(run: Findings) -> str:
    """The planned analyses that were left out. A user who gives only the latest counts may not mean that."""
    skipped, rows = run.skipped_analyses, run.looks
    if not skipped:
        return ""
    noun = "participant" if run.design.plan.enrolled else counted_case(run.design.plan.count)
    counts = [f"{run.planned_accrual[index]:,}" for index in skipped]
    at = f"planned at {listing(counts, most=5)} {noun}s"
    one = len(skipped) == 1
    subject = f"The interim {'analysis' if one else 'analyses'} {at}"
    if not rows.columns or rows.primary is not None:  # the analyses come from participants' records
        return f"{subject} {'was' if one else 'were'} not performed."
    assumption = f"{subject} {'is' if one else 'are'} taken as not performed."
    remedy = "give every analysis's two counts, earliest first" if rows.from_counts else "give each its own row"
    if one and not rows.from_counts:
        remedy = "give it its own row"
    they_were = "it was" if one else "they were"
    return f"{assumption} If {they_were} performed, {remedy}, since that can change the boundaries."


def _final_analysis(run: Findings) -> str:
    """That the next analysis is final, or that this one may have been meant to be."""
    row, design, schedule, rows = run.deciding_look, run.design, run.schedule, run.looks
    cases = int(run.bounds.cases[row])
    if run.ended or not np.isnan(schedule.given_times[row]):
        return ""
    if not schedule.tested[row]:
        if cases < design.total or design.plan.analysis_at is not None:
            return ""
        return f"The planned total of {design.total:,} cases is reached, so the next efficacy analysis is final."
    placed_by_user = rows.planned_look is not None and rows.planned_look[row] != 0
    if placed_by_user or not schedule.extra[row] or cases < _NEARLY_FINAL * design.total:
        return ""
    interim = "This analysis is short of the planned total, so it was judged as an interim analysis"
    if rows.from_counts and rows.primary is None:
        return f"{interim}; if it is the final one, add {option('final', True)}."
    return f"{interim}; if it is the final one, write yes in a column named final." if rows.columns else f"{interim}."


def _type_one_error(run: Findings) -> str:
    """The type I error, where it exceeds the plan's alpha or nothing holds it there."""
    plan = run.design.plan
    if not run.alpha_exceeded:
        if not plan.as_written or run.by_p_value.any():
            return ""
        return f"The rule is followed as written, and the type I error of these analyses is {run.alpha:.4g}."
    if run.by_normal_theory:
        cause = "With these nominal levels, by normal theory,"
    elif plan.success.test != "exact":
        cause = "With Wald's test on the case split,"
    elif run.design.reference.alpha > plan.alpha:
        cause = "With the plan's own boundaries,"
    else:
        cause = "With the analyses and person-time as they occurred,"
    return f"{cause} the type I error is {run.alpha:.4g}, which exceeds the plan's alpha of {run.judged_at:g}."


def assumed_exposure(run: Findings) -> str:
    """For the conclusion and the chart, where no exposure was given for the deciding analysis."""
    time = run.looks.time
    if run.looks.ratio is not None or (time is not None and not np.isnan(time[0][run.deciding_look])):
        return ""
    ratio = run.design.plan.ratio
    assumed = "equal follow-up in the two arms" if ratio == 1 else f"the planned ratio of {ratio:g}:1"
    return f"No person-time was given, so {assumed} is assumed."
