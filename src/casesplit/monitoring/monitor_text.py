"""The conclusion for one endpoint: what the plan calls for, and the evidence behind it."""

import math
from collections.abc import Iterator

import numpy as np

from casesplit.accrual.wording import counted_case
from casesplit.core.content import Advice
from casesplit.core.errors import option
from casesplit.core.prose import capitalised, joined
from casesplit.core.rounding import counted, listing, p_value, percent, probability
from casesplit.designs.design_tables import interval_level, nominal
from casesplit.designs.design_text import null_hypothesis
from casesplit.inference.primary import EXACT, MODEL_NAMES, Estimate, StratifiedTest
from casesplit.monitoring.findings import Findings
from casesplit.monitoring.monitor_tables import limits_beside_null
from casesplit.sequential.levels import TEST_NAMES

CONTINUE = "No stopping boundary is crossed, so the plan calls for the trial to continue."
CONDITIONS_NOT_MET = "The plan's conditions are not met, so it calls for the trial to continue."
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
# From this information fraction, an unplanned analysis may well have been meant as the final one.
_NEARLY_FINAL = 0.8
_TESTS_BY_METHOD = {
    EXACT: TEST_NAMES["exact"],
    StratifiedTest.method: "the exact stratified test",
    **{name: TEST_NAMES[key] for key, name in MODEL_NAMES.items()},
}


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


def calls_for(run: Findings, whose: str = "", *, stopped: bool = False) -> str:
    """Whether the trial continues, or which boundary is crossed. It is "" after harm, which `harm_crossed` words."""
    plan, row = run.design.plan, run.deciding_look
    null, boundary = null_hypothesis(plan), plan.effect.boundary
    if run.decision == "harm":
        return ""
    if run.decision == "success":
        stop = "" if stopped or run.decided_at_final else ", and the plan calls for the trial to stop early"
        return f"The {boundary} is crossed{whose}, so {null} is rejected{stop}."
    if run.decided_at_final:
        failed = "The plan's criteria are not met" if unmet_criteria(run) else f"The {boundary} is not crossed"
        return f"{failed}{whose}, so the trial ends without rejecting {null}."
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


def evidence(
    run: Findings, *, estimate: bool = True, boundaries: bool = True, whose: str = "", leader: str = ""
) -> str:
    """The deciding analysis: its information, its split, its `boundaries` and its `estimate`, and then any warnings.

    `whose` names the endpoint, as in "for Severe, ". `leader` is the endpoint that it is analysed with, if any.
    """
    row, effect, sentences = run.deciding_look, run.design.plan.effect, []
    analysis = f"{_analysis_name(run)} ({_information(run, leader)})"
    if run.schedule.tested[row] and not run.looks.cases[row]:
        no_case = f"{whose}at {analysis}, no case has occurred, so {effect.name} cannot be estimated or tested."
        return joined(capitalised(no_case), *_warnings(run))
    if run.schedule.tested[row]:
        sentences.append(capitalised(f"{whose}at {analysis}, the cases split {split_at_row(run, row)}."))
        if boundaries and run.decision != "harm":
            sentences += _boundaries(run)
        if criteria := unmet_criteria(run):
            sentences.append(f"Rejecting the null hypothesis also requires {criteria}, which is not met.")
    elif lacks := run.observed.unmet_conditions[row]:
        not_tested = f"{whose}{analysis} does not test {effect.aim}, since the plan first requires {lacks}."
        sentences.append(capitalised(not_tested))
    else:
        sentences.append(capitalised(f"{whose}analysis {row + 1} reviews safety only, and does not test {effect.aim}."))
    if estimate and run.estimated_row == row and (run.schedule.tested[row] or run.ended):
        sentences.append(estimate_in_words(run.estimate, run, row))
    if run.borrowing and run.threshold_gives_the_decision:
        sentences.append(run.borrowing.summary())
    return joined(*sentences, _margins(run), _counts_as(run), *_warnings(run))


def split_at_row(run: Findings, row: int) -> str:
    return split_in_words(int(run.looks.vaccine[row]), int(run.looks.control[row]))


def split_in_words(vaccine: int, control: int) -> str:
    return f"{vaccine:,} vaccine to {control:,} control"


def _interim_name(index: int) -> str:
    """An interim analysis, counted from 0: "first interim analysis", or "interim analysis 12"."""
    return f"{_ORDINALS[index]} interim analysis" if index < len(_ORDINALS) else f"interim analysis {index + 1:,}"


def _analysis_name(run: Findings) -> str:
    """The deciding analysis, by its place in the plan if that is also its place in the table."""
    row, planned = run.deciding_look, run.planned_analysis
    if run.decided_at_final:
        return "the final analysis"
    if run.design.plan.looks != "every" and run.schedule.tested[row]:
        if planned is None:
            return f"analysis {row + 1:,}, an unplanned interim analysis"
        if planned == row < len(_ORDINALS):
            return f"the {_interim_name(row)}"
    return f"analysis {row + 1:,}"


def _unit(run: Findings) -> str:
    """What the analyses are timed by, in the singular."""
    return "participant" if run.design.plan.enrolled else counted_case(run.design.plan.count)


def _counts_as(run: Findings) -> str:
    """Which planned interim analysis the deciding one is, where its number does not say."""
    planned = run.planned_analysis
    if planned is None or planned == run.deciding_look or run.decided_at_final:
        return ""
    if run.design.plan.looks == "every" or not run.observed.ends_at_total:
        return ""
    name = f"{'the ' if planned < len(_ORDINALS) else ''}{_interim_name(planned)}"
    return f"This analysis counts as {name}, planned at {counted(run.planned_accrual[planned], _unit(run))}."


def _information(run: Findings, leader: str) -> str:
    """The deciding analysis's cases and information fraction, and what the plan had for it."""
    plan, row, planned = run.design.plan, run.deciding_look, run.planned_analysis
    fraction = f"{percent(run.information_fractions[row], 0)} information"
    if not run.observed.ends_at_total:
        cases = counted(int(run.looks.cases[row]), "case")
        taken = f"{fraction}, taken from {leader or 'the endpoint that it is analysed with'}"
        return f"{cases}; {taken}" if run.schedule.tested[row] else cases
    noun = _unit(run)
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
    if planned != row or plan.looks == "every":
        return actual
    if reached == targets[row]:
        return f"{actual}, as planned"
    return f"{actual}; planned at {counted(targets[row], noun)}, {percent(targets[row] / total, 0)}"


def _boundaries(run: Findings) -> Iterator[str]:
    """The deciding analysis against its boundaries: as cases in the vaccine arm, and by its own statistic."""
    row, rule, boundary = run.deciding_look, run.design.plan.success, run.design.plan.effect.boundary
    efficacy, futility = (side[row] for side in run.bounds.listed())
    on_split = rule.on_crude_split or not run.by_p_value[row]
    has_level, in_cases = not np.isnan(run.nominal_alphas[row]), []
    if not has_level:
        yield f"This analysis has no {boundary}."
    elif on_split and efficacy is None:
        yield f"No split of so few cases could cross the {boundary}."
    elif on_split:
        in_cases.append(f"the {boundary} is {f'{efficacy:,} or fewer' if efficacy else '0'}")
    if futility is not None and not (run.decided_at_final or run.decision == "success" or row in run.analyses):
        in_cases.append(f"the futility boundary is {futility:,} or more")
    if in_cases:
        yield capitalised(", and ".join([f"{in_cases[0]} cases in the vaccine arm", *in_cases[1:]])) + "."
    if has_level and rule.bayesian and run.solution.thresholds:
        yield _posterior_probability(run, *run.solution.thresholds)
    # A Bayesian rule on the split is not stated as a p-value.
    if has_level and (run.by_p_value[row] or (efficacy is not None and not rule.bayesian)):
        yield _p_value(run)


def _posterior_probability(run: Findings, interim: float, final: float) -> str:
    """Against its threshold, which a tightened boundary or a model's p-value can overrule."""
    row, plan = run.deciding_look, run.design.plan
    posterior, threshold = (
        float(run.posterior(row).prob_above(plan.null_ve)),
        final if run.decided_at_final else interim,
    )
    decides = (posterior > threshold) == run.successes[row] or unmet_criteria(run)
    return (
        f"The posterior probability that {plan.effect.exceeding(plan.null_ve)} is {probability(posterior)}, against a "
        f"threshold of {threshold:.15g}{'' if decides else ', but the decision follows the boundary'}."
    )


def _p_value(run: Findings) -> str:
    """Against its nominal alpha. Where an exact test stands in for the plan's model, the reason comes first."""
    row, method = run.deciding_look, run.primary(run.deciding_look).method
    result = f"is {p_value(run.p_values[row])}, against a nominal alpha of {nominal(run.nominal_alphas[row])}."
    if not run.by_p_value[row]:
        return f"The one-sided p-value {result}"
    test = _TESTS_BY_METHOD.get(method, f"the prespecified analysis ({method})")
    if run.design.plan.success.test == "exact" or not method.startswith(EXACT):
        return f"The one-sided p-value of {test} {result}"
    reason = "the Wald test is unreliable with so few cases in the vaccine arm"
    if not (run.looks.vaccine[row] and run.looks.control[row]):
        reason = f"the {'control' if run.looks.vaccine[row] else 'vaccine'} arm has no case"
    return f"As {reason}, {test} replaces the model. Its one-sided p-value {result}"


def estimate_in_words(estimate: Estimate, run: Findings, row: int, *, tested: bool = True) -> str:
    """A row's estimate and confidence interval, which is alpha-adjusted only if the row was `tested` at a boundary."""
    plan, effect = run.design.plan, run.design.plan.effect
    if not np.isfinite(estimate.ve):
        empty = "the control arm has no cases" if run.looks.vaccine[row] else "no case has occurred"
        return f"{effect.subject} cannot be estimated{'' if run.looks.control[row] else f', since {empty}'}."
    if not (tested and run.nominal_alphas[row] < 0.5):
        kind = "unadjusted "
    elif np.count_nonzero(run.nominal_alphas > 0) == 1 and math.isclose(estimate.level, run.level):
        kind = ""  # a single test at the full alpha has nothing to adjust for
    else:
        kind = "alpha-adjusted "
    limits = limits_beside_null(plan, estimate.lower, estimate.upper)
    interval = f"{kind}{interval_level((1 - estimate.level) / 2)} confidence interval {limits}"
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
    if not (skipped := run.skipped_analyses):
        return ""
    at = f"planned at {listing([f'{run.planned_accrual[index]:,}' for index in skipped], most=5)} {_unit(run)}s"
    if len(skipped) == 1:
        return f"The interim analysis {at} {'is taken as' if _is_typed(run) else 'was'} not performed."
    return f"The interim analyses {at} {'are taken as' if _is_typed(run) else 'were'} not performed."


def _is_typed(run: Findings) -> bool:
    """Whether the user gave the analyses, which otherwise come from participants' records."""
    return bool(run.looks.columns) and run.looks.primary is None


def _may_be_meant_as_final(run: Findings) -> bool:
    row, schedule, placed = run.deciding_look, run.schedule, run.looks.planned_look
    if run.ended or not np.isnan(schedule.given_times[row]) or (placed is not None and placed[row] != 0):
        return False
    is_unplanned = schedule.tested[row] and schedule.extra[row]
    return bool(is_unplanned and run.bounds.cases[row] >= _NEARLY_FINAL * run.design.total)


def _final_analysis(run: Findings) -> str:
    """That this analysis may have been meant as the final one, or that the next is."""
    row, design = run.deciding_look, run.design
    if _may_be_meant_as_final(run):
        return "This analysis is short of the planned total, so it was judged as an interim analysis."
    if run.ended or run.schedule.tested[row] or not np.isnan(run.schedule.given_times[row]):
        return ""
    if run.bounds.cases[row] < design.total or design.plan.analysis_at is not None:
        return ""
    return f"The planned total of {design.total:,} cases is reached, so the next test is the final analysis."


def advice(run: Findings) -> Iterator[Advice]:
    """How to give the analyses otherwise, where a warning says how they were taken."""
    typed_counts = run.looks.from_counts and run.looks.primary is None
    if run.skipped_analyses and _is_typed(run):
        remedy = "give every analysis's two counts, earliest first" if typed_counts else "give it its own row"
        yield Advice(f"If an earlier analysis was performed, {remedy}, since that can change the boundaries.")
    if _may_be_meant_as_final(run) and (typed_counts or run.looks.columns):
        remedy = f"add {option('final', True)}" if typed_counts else "write yes in a column named final"
        yield Advice(f"If this analysis is the final one, {remedy}.")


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
