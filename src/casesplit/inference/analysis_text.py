"""An analysis in words and tables."""

import math
from collections.abc import Callable

import numpy as np

from casesplit.core.arrays import Bools
from casesplit.core.effect_scale import EffectScale
from casesplit.core.interval import ConfidenceInterval
from casesplit.core.prose import joined
from casesplit.core.rounding import (
    ABSENT,
    chance,
    counted,
    number,
    p_value,
    percent,
    percent_range,
    stated,
    versus,
    yes_no,
)
from casesplit.core.split import COMMON_RISK, EQUAL_ARMS, RATIO_SOURCES
from casesplit.core.table import Column, Table
from casesplit.inference import borrowing
from casesplit.inference.estimates import Estimates
from casesplit.inference.posterior.update import CONFLICT_BELOW, conflict_p_value
from casesplit.inference.settings import FDA_ESTIMATE, FDA_LOWER, Settings
from casesplit.priors.beta import NAMED_BETAS

_TOO_WEAK_TO_CONFLICT = [prior for name, prior in NAMED_BETAS.items() if name != "sceptical"]
CASES = Column("Cases, vaccine v control", ("vaccine_cases", "control_cases"), versus)
# In the order of RATIO_SOURCES.
_HOW_RATIO_IS_KNOWN = (
    "from person-time",
    "from participants",
    "as given",
    "assumed, with no ratio, participants or person-time given",
)


def sentence(analysis: Estimates) -> str:
    """The conclusion for one split: each estimate with its own interval, and the evidence against the null."""
    settings, split, effect = analysis.settings, analysis.split, analysis.settings.effect
    if not analysis.has_cases:
        unchanged = ", and the posterior is the prior" if settings.shows_posterior else ""
        return f"With no cases there is no estimate of {effect.word}{unchanged}."
    cases = (
        f"With {counted(int(split.vaccine), 'case')} in the vaccine arm and {int(split.control):,} in the control arm"
    )
    estimate = estimate_with_interval(analysis.ve, analysis.confidence, effect)
    if not settings.shows_posterior:
        return (
            f"{cases}, {effect.word} {estimate}. The one-sided p-value against a {effect.noun} of "
            f"{effect.no_better_than(settings.null)} is {p_value(analysis.p_value)}.{assumptions(analysis)}"
        )
    credible = analysis.credible
    return joined(
        f"{cases}, the posterior median {effect.noun} is {effect.value(credible.median)} ({credible.name} "
        f"{effect.range(credible.lower, credible.upper)}), and the probability that {effect.exceeding(settings.null)} "
        f"is {prose_chance(analysis.prob_above_null)}.",
        borrowing.borrowed_sentence(settings.prior, analysis.posterior),
        f"The observed {effect.noun} {estimate}.",
    ) + assumptions(analysis)


def estimate_with_interval(ve: float, interval: ConfidenceInterval, effect: EffectScale) -> str:
    """Such as "is 95.0% (95% confidence interval 90.0% to 97.9%, exact)", to follow the estimate's name."""
    finding = f"is {effect.value(ve)}" if math.isfinite(ve) else "has no finite estimate"
    limits = effect.range(interval.lower, interval.upper)
    return f"{finding} ({stated(interval.level)} confidence interval {limits}, {interval.method})"


def plain_sentence(analysis: Estimates) -> str:
    """The conclusion for one split, for a reader with no statistics."""
    if not analysis.has_cases:
        return "With no cases, nothing can be said about how well the vaccine works."
    lower, upper = analysis.confidence.lower, analysis.confidence.upper

    def effect(ve: float) -> str:
        if ve == -math.inf:
            return "far more"
        size = percent(abs(ve), 1 if 0.99 <= ve < 1 else 0)
        return "no" if ve == 1 else f"{size} {'fewer' if ve >= 0 else 'more'}"

    if analysis.ve == -math.inf:
        seen = "had cases and the control group had none"
    else:
        seen = f"had {effect(analysis.ve)} cases"
    if math.isfinite(analysis.ve) and analysis.ve < 1:
        seen += " than the control group, for its size"
    doubt = ", so these data do not show that the vaccine works" if lower <= 0 <= upper else ""
    return (
        f"The vaccinated group {seen}; allowing for chance, the true effect could be anywhere from {effect(lower)} "
        f"cases to {effect(upper)} cases{doubt}.{assumptions(analysis)}"
    )


def assumptions(analysis: Estimates) -> str:
    """What changes the answer and was not stated by the user, to follow a conclusion."""
    text = ""
    if (equal := analysis.equal_arms_assumed).any():
        text += f" {EQUAL_ARMS.capitalize()}{_in_rows(equal)}: 1:1 allocation and equal follow-up."
    if (common := analysis.as_risks).any():
        text += (
            f" The arms are compared as two risks (binomial proportions){_in_rows(common)}, since an attack rate "
            f"exceeds {stated(COMMON_RISK)}."
        )
    return text


def _in_rows(marked: Bools) -> str:
    """Such as " in 3 rows", or nothing if every row is marked."""
    return "" if marked.all() else f" in {counted(int(marked.sum()), 'row')}"


def formula(analysis: Estimates) -> str:
    """What VE is, where the method does not follow the exposure."""
    if analysis.settings.method.needs_participants:
        return f"{analysis.settings.effect.defined_as(f'{_odds_or_risk(analysis)} ratio')}."
    return ""


def _odds_or_risk(analysis: Estimates) -> str:
    return "odds" if analysis.settings.method.name == "odds-mid-p" else "risk"


def prose_chance(value: float) -> str:
    """A probability for a sentence, with no more digits than a reader can use."""
    if not 0.001 <= value <= 0.999:
        return "over 99.9%" if value > 0.5 else "under 0.1%"
    return percent(value, 0 if 0.1 <= value <= 0.9 else 1)


def overview(analysis: Estimates) -> str:
    """The conclusion for a table of splits: how many rule out the null."""
    settings = analysis.settings
    above = int(np.sum(analysis.confidence.lower > settings.null))
    return (
        f"In {above:,} of {counted(analysis.split.vaccine.size, 'row')}, the lower {stated(settings.level)} confidence "
        f"limit of VE exceeds {stated(settings.null)}.{assumptions(analysis)}"
    )


def _criterion_name(settings: Settings) -> str:
    is_fdas = (settings.min_estimate, settings.min_lower) == (FDA_ESTIMATE, FDA_LOWER)
    return "FDA's COVID-19 success criterion" if is_fdas else "Two-part success criterion"


def _criterion(settings: Settings) -> str:
    return f"estimate at least {stated(settings.min_estimate)}, lower limit above {stated(settings.min_lower)}"


def single_tables(analysis: Estimates) -> list[Table]:
    """The tables for one split: the data, the Bayesian analysis if it is shown, and the frequentist analysis."""
    bayesian = [_posterior_table(analysis)] if analysis.settings.shows_posterior else []
    return [_data_table(analysis), *bayesian, _frequentist_table(analysis)]


def _data_table(analysis: Estimates) -> Table:
    split = analysis.split
    facts = [("Cases, vaccine v control", versus(int(split.vaccine), int(split.control)))]
    for name, (vaccine, control) in (("Person-time", split.time), ("Participants", split.participants)):
        if not np.isnan(vaccine):
            facts.append((name, f"{number(float(vaccine), 5)} v {number(float(control), 5)}"))
    source = _HOW_RATIO_IS_KNOWN[int(split.source_index)]
    facts += [
        ("Exposure ratio, vaccine/control", f"{number(analysis.exposure_ratio)} ({source})"),
        ("Vaccine share of cases", percent(analysis.share)),
    ]
    return Table.of_facts("Observed", facts)


def _frequentist_table(analysis: Estimates) -> Table:
    """The estimate with its confidence interval, the p-values, and whether the two-part criterion is met."""
    settings, confidence, effect = analysis.settings, analysis.confidence, analysis.settings.effect
    facts = [
        (effect.heading, effect.value(analysis.ve)),
        (confidence.name, effect.range(confidence.lower, confidence.upper)),
        (f"One-sided p-value against {effect.stated(settings.null)}", p_value(analysis.p_value)),
    ]
    if settings.tests_no_effect:
        facts.append((f"Two-sided p-value against {effect.stated(0)}", p_value(analysis.two_sided_p_no_effect)))
    if settings.shows_two_part_rule:
        met = analysis.meets_fda_rule
        verdict = "cannot be judged" if met is None else "met" if met else "not met"
        facts.append((_criterion_name(settings), f"{verdict} ({_criterion(settings)})"))
    return Table.of_facts("Frequentist analysis", facts)


def _posterior_table(analysis: Estimates) -> Table:
    """The posterior's median, mean and credible interval, and its probability above the null and each threshold."""
    settings, credible, mean = analysis.settings, analysis.credible, float(analysis.posterior.mean())
    title, effect = f"Bayesian analysis (prior: {settings.prior})", settings.effect
    if not analysis.has_cases:
        return Table.of_facts(title, [("Posterior", "the prior, unchanged")])
    facts = [
        ("Posterior median", effect.value(credible.median)),
        ("Posterior mean", "does not exist" if math.isnan(mean) else effect.value(mean)),
        (credible.name, effect.range(credible.lower, credible.upper)),
    ]
    for ve in dict.fromkeys((settings.null, *settings.thresholds)):
        above, at_most = float(analysis.posterior.prob_above(ve)), float(analysis.posterior.prob_at_most(ve))
        # A bounded prior makes it truly zero; otherwise zero is an underflow.
        at_most_text = "0" if ve <= settings.prior.ve_range[0] else p_value(at_most)
        tail = f" (probability of {effect.no_better_than(ve)}: {at_most_text})" if at_most < 1e-5 else ""
        facts.append((f"Probability that {effect.inequality(ve)}", chance(above) + tail))
    facts += borrowing.borrowed_facts(settings.prior, analysis.posterior, analysis.exposure_ratio)
    return Table.of_facts(title, facts)


def p_value_heading(null: float) -> str:
    return f"One-sided p against {stated(null)}"


def probability_heading(ve: float) -> str:
    """That of a column of posterior probabilities."""
    return f"Probability VE > {stated(ve)}"


def if_cases(heading: str, keys: str | tuple[str, ...], show: Callable[..., str]) -> Column:
    """A column that is empty for 0 v 0, where the posterior is only the prior."""
    keys = ("vaccine_cases", "control_cases", *([keys] if isinstance(keys, str) else keys))
    return Column(heading, keys, lambda vaccine, control, *values: show(*values) if vaccine + control else ABSENT)


def columns(analysis: Estimates, *, with_estimate: bool = True) -> list[Column]:
    """The columns of a table of splits. Below an efficacy table, the estimate and its limits are left out."""
    settings = analysis.settings
    shown = [CASES]
    if np.unique(analysis.split.source_index).size > 1:
        shown.append(Column("Exposure from", "exposure_source"))
    if with_estimate:
        shown.append(Column("Observed VE", "ve", percent))
        shown.append(if_cases(analysis.confidence.name, ("confidence_lower", "confidence_upper"), percent_range))
    shown.append(if_cases(p_value_heading(settings.null), "p_value", p_value))
    if settings.two_part_rule_set:
        shown.append(if_cases("Criterion met", "fda_rule_met", yes_no))
    if settings.shows_posterior:
        shown += [
            if_cases("Posterior median", "credible_median", percent),
            if_cases(analysis.credible.name, ("credible_lower", "credible_upper"), percent_range),
            if_cases(probability_heading(settings.null), "prob_above_null", chance),
            *(if_cases(probability_heading(ve), f"prob_above_{stated(ve)}", chance) for ve in settings.thresholds),
            *borrowing.borrowed_columns(settings.prior),
        ]
    return shown


def prior_notes(analysis: Estimates) -> list[str]:
    """The prior in words, and what a reader must know of the cases borrowed from it."""
    prior = analysis.settings.prior
    if not analysis.settings.shows_posterior:
        return []
    notes = [prior.definition()]
    if np.any(analysis.borrowed_cases < 0):
        notes.append(borrowing.NEGATIVE_NOTE)
    if np.isnan(analysis.borrowed_cases).any():
        notes.append(f"The cases borrowed from this prior cannot be counted, since {borrowing.why_not_counted(prior)}.")
    return notes


def notes(analysis: Estimates) -> list[str]:
    """The prior and any conflict with it, where the exposure ratio came from, and the method's cautions."""
    settings = analysis.settings
    notes = prior_notes(analysis)
    split = analysis.split
    if analysis.is_single and settings.shows_posterior and settings.prior not in _TOO_WEAK_TO_CONFLICT:
        conflict = conflict_p_value(settings.prior, int(split.vaccine), int(split.control), float(split.ratio))
        if conflict < CONFLICT_BELOW:
            notes.append(
                f"There is prior-data conflict: the case split lies outside the central {stated(1 - CONFLICT_BELOW)} "
                "of the splits that the prior predicts. Compare the confidence interval, which uses no prior."
            )
    if not analysis.is_single and not analysis.equal_arms_assumed.all():  # or else the conclusion says so
        sources = "; ".join(_HOW_RATIO_IS_KNOWN[index] for index in np.unique(split.source_index))
        ratios = np.unique(split.ratio)
        ratio = f"{number(float(ratios[0]))}, " if ratios.size == 1 else ""
        notes.append(f"Exposure ratio, vaccine/control: {ratio}{sources}.")
    if not analysis.is_single and settings.two_part_rule_set:
        notes.append(f"{_criterion_name(settings)}: {_criterion(settings)}.")
    has_better_source = split.source_index < RATIO_SOURCES.index("given ratio")
    overridden = ~np.isnan(split.given_ratio) & has_better_source
    if overridden.any():
        sources = " or ".join(RATIO_SOURCES[index] for index in np.unique(split.source_index[overridden]))
        notes.append(f"The given ratio is unused{_in_rows(overridden)}: the exposure ratio comes from {sources}.")
    if settings.method.needs_participants:
        posterior = "the risk ratio" if analysis.as_risks.all() else "the rate ratio at the exposure ratio"
        notes.append(
            f"VE and its confidence interval are for 1 - the {_odds_or_risk(analysis)} ratio among participants"
            + (f"; the posterior is for {posterior}." if settings.shows_posterior else ".")
        )
    if np.isnan(analysis.p_value).any():
        notes.append(
            f"The {settings.method.name} method gives no limits or p-value at such extreme counts. The exact one does."
        )
    return notes


def methods(analysis: Estimates) -> list[str]:
    """Paragraphs on the model, the Bayesian analysis if it is shown, and the frequentist one."""
    settings = analysis.settings
    level, effect = stated(settings.level), settings.effect
    model = [f"{effect.defined_as('ratio of incidence in the vaccine arm to that in the control arm')}."]
    if not analysis.as_risks.all():
        odds = "r RR" if effect.reversed else "r(1 - VE)"
        model.append(
            "Given the total number of cases, the number in the vaccine arm is binomial with probability "
            f"{odds} / (1 + {odds}), where r is the ratio of exposure in the two arms."
        )
    if analysis.as_risks.any():
        model.append(
            f"Where there was no person-time and the attack rate in an arm exceeded {stated(COMMON_RISK)}, each arm's "
            "cases were taken as binomial among its participants"
            + (", with a flat prior on the log of the control arm's risk." if settings.shows_posterior else ".")
        )
    bayesian = (
        f"The Bayesian analysis gives the posterior median, the equal-tailed {level} credible interval and the "
        f"posterior probability that {effect.exceeding(settings.null)}. {settings.prior.definition()}"
    )
    if borrowing.borrowed_columns(settings.prior):
        bayesian += f" {borrowing.METHOD}"
    frequentist = (
        f"The two-sided {level} confidence interval and the one-sided p-value against a {effect.noun} of "
        f"{effect.no_better_than(settings.null)} were "
        f"computed by {settings.method.description_for(analysis.split)}, without adjustment for interim analyses or "
        "multiplicity."
    )
    if settings.tests_no_effect and analysis.is_single:
        frequentist += " The two-sided p-value against no effect is twice the smaller of the one-sided p-values."
    if settings.shows_two_part_rule and (analysis.is_single or settings.two_part_rule_set):
        frequentist += f" The two-part success criterion was: {_criterion(settings)}."
    if settings.shows_posterior:
        return [" ".join(model), bayesian, frequentist]
    return [" ".join(model), frequentist]
