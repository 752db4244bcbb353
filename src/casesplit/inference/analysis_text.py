"""An analysis in words and tables."""

import math
from typing import TYPE_CHECKING

import numpy as np

from casesplit.core.rounding import (
    chance,
    counted,
    number,
    p_value,
    percent,
    percent_range,
    prose_percents,
    stated,
    versus,
    yes_no,
)
from casesplit.core.split import RATIO_SOURCES
from casesplit.core.table import Column, Table
from casesplit.inference.settings import Settings
from casesplit.priors.beta import NAMED_BETAS

if TYPE_CHECKING:
    from casesplit.inference.analysis import Analysis


def sentence(analysis: "Analysis") -> str:
    vaccine, control = int(analysis.split.vaccine), int(analysis.split.control)
    if vaccine + control == 0:
        return "With no cases there is no estimate of efficacy, and the posterior is the prior."
    credible = analysis.credible
    estimate, lower, upper = prose_percents(analysis.ve, credible.lower, credible.upper)
    if not math.isfinite(analysis.ve):
        finding = "has no finite estimate"
    elif credible.lower <= analysis.ve <= credible.upper:
        finding = f"is about {estimate}"
    else:
        median = prose_percents(credible.median, credible.lower, credible.upper)[0]
        finding = f"is observed at {estimate}, with a posterior median of {median}"
    return (
        f"With {counted(vaccine, 'case')} in the vaccine arm and {control:,} in the control arm, efficacy "
        f"{finding} ({credible.name} {lower} to {upper}), and the chance that it exceeds "
        f"{stated(analysis.settings.null)} is {prose_chance(analysis.prob_above_null)}."
    )


def prose_chance(value: float) -> str:
    if not 0.001 <= value <= 0.999:
        return "over 99.9%" if value > 0.5 else "under 0.1%"
    return percent(value, 0 if 0.1 <= value <= 0.9 else 1)


def overview(analysis: "Analysis") -> str:
    above = int(np.sum(analysis.confidence.lower > analysis.settings.null))
    return (
        f"In {above:,} of {counted(analysis.split.vaccine.size, 'row')}, the {analysis.confidence.name} "
        f"lies wholly above {stated(analysis.settings.null)}."
    )


def _rule(chosen: Settings) -> str:
    return f"estimate at least {stated(chosen.min_estimate)}, lower confidence limit above {stated(chosen.min_lower)}"


def single_tables(analysis: "Analysis") -> list[Table]:
    split, chosen, credible, confidence = (
        analysis.split,
        analysis.settings,
        analysis.credible,
        analysis.confidence,
    )
    observed = [("Cases, vaccine v control", versus(int(split.vaccine), int(split.control)))]
    for name, (vaccine, control) in (("Person-time", split.time), ("Participants", split.participants)):
        if not np.isnan(vaccine):
            observed.append((name, f"{number(float(vaccine), 5)} v {number(float(control), 5)}"))
    observed += [
        ("Exposure ratio", f"{number(analysis.exposure_ratio)} ({split.ratio_source})"),
        ("Vaccine share of cases", percent(analysis.share)),
        ("VE", percent(analysis.ve)),
    ]
    mean = float(analysis.posterior.mean())
    bayesian = [
        ("Posterior median", percent(credible.median)),
        ("Posterior mean", "does not exist" if math.isnan(mean) else percent(mean)),
        (credible.name, percent_range(credible.lower, credible.upper)),
    ]
    for ve in dict.fromkeys((chosen.null, *chosen.thresholds)):
        above, rest = float(analysis.posterior.prob_above(ve)), float(analysis.posterior.prob_at_most(ve))
        tail = f" (chance of {stated(ve)} or less: {p_value(rest)})" if rest < 1e-5 else ""
        bayesian.append((f"Chance that VE > {stated(ve)}", chance(above) + tail))
    frequentist = [
        (confidence.name, percent_range(confidence.lower, confidence.upper)),
        (f"One-sided p-value against {stated(chosen.null)}", p_value(analysis.p_value)),
        ("FDA two-part rule", f"{'met' if analysis.meets_fda_rule else 'not met'} ({_rule(chosen)})"),
    ]
    return [
        Table.of_facts("Observed", observed),
        Table.of_facts(f"Bayesian, with the prior {chosen.prior}", bayesian),
        Table.of_facts("Frequentist", frequentist),
    ]


def columns(analysis: "Analysis") -> list[Column]:
    chosen = analysis.settings
    mixed_sources = np.unique(analysis.split.source_index).size > 1
    return [
        Column("Cases", ("vaccine_cases", "control_cases"), versus),
        *([Column("Exposure from", "exposure_source")] if mixed_sources else []),
        Column("VE", "ve", percent),
        Column(analysis.credible.name, ("credible_lower", "credible_upper"), percent_range),
        Column(f"Chance VE > {stated(chosen.null)}", "prob_above_null", chance),
        *(Column(f"Chance VE > {stated(ve)}", f"prob_above_{stated(ve)}", chance) for ve in chosen.thresholds),
        Column(analysis.confidence.name, ("confidence_lower", "confidence_upper"), percent_range),
        Column("p-value", "p_value", p_value),
        Column("FDA rule", "fda_rule_met", yes_no),
    ]


def notes(analysis: "Analysis") -> list[str]:
    chosen = analysis.settings
    said = [f"Prior {chosen.prior}: {chosen.prior.describe()}."]
    split = analysis.split
    # The named betas are too weak for a conflict with them to move the result.
    if analysis.is_single and chosen.prior not in NAMED_BETAS.values():
        from casesplit.inference.conflict import CONFLICT_BELOW, conflict_p_value

        surprise = conflict_p_value(chosen.prior, int(split.vaccine), int(split.control), float(split.ratio))
        if surprise < CONFLICT_BELOW:
            said.append(
                f"The data conflict with this prior: the split lies outside the central {stated(1 - CONFLICT_BELOW)} "
                "of those that it predicts. Compare the confidence interval, which uses no prior."
            )
    if not analysis.is_single:
        sources = "; ".join(RATIO_SOURCES[index] for index in np.unique(analysis.split.source_index))
        said.append(
            f"Cases are vaccine v control. Exposure ratio: {sources}. p-values are one-sided, against "
            f"{stated(chosen.null)}. FDA rule: {_rule(chosen)}."
        )
    if chosen.method.needs_participants:
        scale = "odds" if chosen.method.name == "odds-mid-p" else "risk"
        said.append(
            f"VE and its confidence interval are 1 - the {scale} ratio among participants; the posterior is for "
            "the rate ratio at the exposure ratio."
        )
    if np.isnan(analysis.p_value).any():
        said.append(f"The {chosen.method.name} method gives no limits or p-value at such extreme counts; exact does.")
    return said


def methods(chosen: Settings) -> list[str]:
    level, null = stated(chosen.level), stated(chosen.null)
    return [
        "Vaccine efficacy (VE) is one minus the ratio of incidence in the vaccine arm to that in the control arm. "
        "Given the total number of cases, the number in the vaccine arm is binomial with probability "
        "r(1 - VE) / (1 + r(1 - VE)), where r is the ratio of exposure in the two arms.",
        f"The Bayesian analysis used the prior {chosen.prior} ({chosen.prior.describe()}). It gives the posterior "
        f"median, the equal-tailed {level} credible interval and the probability that VE exceeds {null}.",
        f"The two-sided {level} confidence interval and the one-sided p-value against a VE of {null} or less "
        f"were computed by {chosen.method.description}, without adjustment for interim analyses or multiplicity. "
        f"The two-part success rule was: {_rule(chosen)}.",
    ]
