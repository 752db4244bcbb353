"""The conclusion of a participant-level analysis: the estimate that was asked for, and who was analysed."""

import math

from casesplit.cohorts.estimates import CohortEstimates
from casesplit.cohorts.follow_up import REASONS, FollowUp
from casesplit.cohorts.modelled import CLUSTERED, RANDOMISATION
from casesplit.core.prose import joined
from casesplit.core.rounding import chance, counted, listing, p_value, stated, versus
from casesplit.inference import analysis_text
from casesplit.inference.borrowing import borrowed_sentence
from casesplit.inference.primary import WaldTest
from casesplit.survival.estimates import PROFILE, ModelEstimate


def conclusion(result: CohortEstimates) -> str:
    """In order: any decision under the plan, the estimate, the further analyses, and the assumptions made."""
    follow_up, effect = result.follow_up, result.settings.effect
    sentences = [result.monitoring.verdict()] if result.monitoring else []
    sentences += [*_estimates(result), analysis_text.assumptions(result.analysis).strip()]
    sentences += [_after_stopping(result), _two_part_rule(result)]
    sentences += [part.summary() for part in result.findings()]
    for heading, test in result.interactions.items():
        if test.p_value < 1 - result.settings.level:
            sentences.append(
                f"{effect.word.capitalize()} differs by {heading} (interaction p-value {p_value(test.p_value)})."
            )
    if follow_up.cut and not result.choices.cut_at_case:  # a cut at a case is explained under the efficacy table
        sentences.append(f"The data cut-off is {follow_up.cut}.")
    return joined(*sentences, *follow_up.records.assumptions)


def _estimates(result: CohortEstimates) -> list[str]:
    """The sentences on VE: its posterior if that was asked for, its confidence interval, and its p-value."""
    analysis, effect = result.analysis, result.settings.effect
    vaccine, control = result.estimation.cases
    cases = f"{counted(vaccine, 'case')} in the vaccine arm and {int(control):,} in the control arm"
    if not analysis.has_cases:
        return [f"There are no cases, so {effect.word} cannot be estimated."]
    if math.isnan(analysis.ve):
        why = "no case can be compared between the arms within its stratum or risk set"
        return [f"There were {cases}, but the data cannot identify {effect.word}: {why}."]

    posterior = _posterior(result) if result.leads_with_posterior else []
    subject = f"The observed {effect.noun}" if posterior else effect.subject if effect.reversed else effect.title
    confidence = analysis.confidence
    primary = _is_estimated_as(result, analysis.ve, confidence.lower, confidence.upper, _primary_method(result))
    if run := result.monitoring:  # its decision gives the prespecified test
        caveat = "That interval is not adjusted for interim analyses." if len(run.bounds) > 1 else ""
        return [*posterior, f"{subject} {primary}, with {cases}.", caveat]
    if (adjusted := _adjusted_model(result)) is None:
        return [*posterior, f"{subject} {primary}, with {cases}.", _test_of_null(result, analysis.p_value)]
    model, method = adjusted
    return [
        *posterior,
        f"{subject} {_is_estimated_as(result, model.ve, model.lower, model.upper, method)}, with {cases}.",
        _test_of_null(result, model.p_value),
        f"Without the covariates, as in the efficacy table, {effect.name} {primary}.",
    ]


def _is_estimated_as(result: CohortEstimates, ve: float, lower: float, upper: float, method: str) -> str:
    """Such as "is 94.1% (95% confidence interval 89.2% to 97.1%; exact method)"."""
    effect = result.settings.effect
    estimate = f"is {effect.value(ve)}" if math.isfinite(ve) else "has no finite estimate"
    if math.isnan(lower):
        return f"{estimate} (the {method} gives no confidence interval for these counts)"
    return f"{estimate} ({stated(result.settings.level)} confidence interval {effect.range(lower, upper)}; {method})"


def _test_of_null(result: CohortEstimates, one_sided: float) -> str:
    if math.isnan(one_sided):
        return ""
    settings = result.settings
    return f"The one-sided p-value is {p_value(one_sided)} for {settings.effect.null_hypothesis(settings.null)}."


def _primary_method(result: CohortEstimates) -> str:
    """The name of the primary analysis, with the strata and covariates that it allows for."""
    primary, choices = result.estimation.primary, result.choices
    is_model = not primary.is_crude and (isinstance(primary, WaldTest) or PROFILE in primary.method)
    if is_model:
        return _model_method(result, primary.method)
    name, *allowances = result.confidence.method.removesuffix(", stratified").split(", ")
    if name == CLUSTERED:
        name, allowances = "rate ratio", [CLUSTERED]
    elif name != RANDOMISATION:
        name += " method"
    if choices.strata:
        allowances.append(f"stratified by {listing(choices.strata)}")
    return ", ".join([name, *allowances])


def _model_method(result: CohortEstimates, name: str) -> str:
    """A model's name with its terms. Only a Cox model is stratified: the others take the strata as factors."""
    choices = result.choices
    strata = choices.strata if name.startswith("Cox") else ()
    covariates = [term for term in dict.fromkeys([*choices.adjustments, *choices.strata]) if term not in strata]
    terms = [name]
    if strata:
        terms.append(f"stratified by {listing(strata)}")
    if covariates:
        terms.append(f"adjusted for {listing(covariates)}")
    if choices.cluster:
        terms.append("allowing for clusters")
    return ", ".join(terms)


def _adjusted_model(result: CohortEstimates) -> tuple[ModelEstimate, str] | None:
    """The model with the covariates and its name, where the primary analysis has none and nothing prespecifies it."""
    prespecified = result.settings.under_a_plan or "method" in result.given
    if prespecified or result.estimation.model or not result.choices.adjustments:
        return None
    if result.poisson:
        model, name = result.poisson, "robust Poisson model"
    else:
        model, name = result.estimation.adjusted_cox, "Cox model"
    return (model, _model_method(result, name)) if math.isfinite(model.log_hazard_ratio) else None


def _posterior(result: CohortEstimates) -> list[str]:
    """The posterior median and credible interval, and the probability of exceeding the null and each threshold."""
    settings, credible, posterior = result.settings, result.credible, result.analysis.posterior
    effect = settings.effect
    chances = [
        f"{chance(float(posterior.prob_above(ve)))} that {effect.exceeding(ve)}"
        for ve in dict.fromkeys((settings.null, *settings.thresholds))
    ]
    return [
        f"The posterior median {effect.noun} is {effect.value(credible.median)} ({credible.name} "
        f"{effect.range(credible.lower, credible.upper)}). The posterior probability is {listing(chances)}.",
        borrowed_sentence(settings.prior, posterior),
    ]


def _two_part_rule(result: CohortEstimates) -> str:
    """The verdict of the success criterion on the estimate and the lower limit, if the user set either."""
    settings, met = result.settings, result.analysis.meets_fda_rule
    if not settings.two_part_rule_set or met is None:
        return ""
    return (
        f"The success criterion of an estimate of at least {stated(settings.min_estimate)} and a lower confidence "
        f"limit above {stated(settings.min_lower)} is {'met' if met else 'not met'}."
    )


def _after_stopping(result: CohortEstimates) -> str:
    """The estimate and interval that allow for the interim analyses, once the trial has stopped."""
    run = result.monitoring
    if not (run and run.ended and run.adjusted and run.deciding_look and math.isfinite(run.adjusted.median)):
        return ""
    effect, adjusted = result.settings.effect, run.adjusted
    return (
        f"Allowing for the interim analyses, the median-unbiased {effect.noun} at the stop is "
        f"{effect.value(adjusted.median)} ({stated(run.level)} confidence interval "
        f"{effect.range(adjusted.lower, adjusted.upper)})."
    )


def who_was_analysed(follow_up: FollowUp, *, named: bool) -> str:
    """How many were analysed, and how many of each arm were excluded for each reason.

    If `named`, it starts with the analysis set. The rows of an ADTTE's other parameters are no exclusions.
    """
    disposition = dict(follow_up.disposition)
    analysed = disposition.pop("analysed")["total"]
    del disposition["another_parameter"]
    exclusions = []
    for reason, rows in disposition.items():
        counts = [versus(rows["vaccine"], rows["control"])] if rows["vaccine"] + rows["control"] else []
        if rows["other"]:
            counts.append(f"{rows['other']:,} in neither arm" if counts else f"{rows['other']:,}")
        if counts:
            exclusions.append(f"{REASONS[reason]}, {' and '.join(counts)}")
    # Where a participant may have several rows, it is the rows that are counted.
    who = counted(analysed, "participant" if follow_up.records.outcomes.person is None else "row")
    text = f"Analysed ({follow_up.population.name}): {who}." if named else f"Analysed: {who}."
    return f"{text} Excluded (vaccine v control): {'; '.join(exclusions)}." if exclusions else f"{text} None excluded."
