"""A design in words."""

from collections.abc import Sequence

import numpy as np

from casesplit.accrual.wording import counted_case
from casesplit.core.arrays import Bools
from casesplit.core.content import Detail
from casesplit.core.prose import analyses_numbered, joined
from casesplit.core.rounding import counted, decimal, listing, number, p_value, percent, stated
from casesplit.core.table import Table
from casesplit.designs.asymptotic import Sizes
from casesplit.designs.design_tables import boundary_data, nominal, shows_posterior
from casesplit.designs.optimal.problem import DEFAULT_MARGIN
from casesplit.designs.robustness import SMALL_IMBALANCE, error_ranges
from casesplit.designs.solved import SolvedPlan
from casesplit.plan.endpoint import EndpointPlan
from casesplit.sequential.rules.futility import BetaSpending

_LISTED_IN_FULL = 12
_USUAL_ALPHA = 0.025


def schedule(design: SolvedPlan) -> str:
    """When the analyses are: "3 analyses, at 50, 100 and 150 cases"."""
    cases, noun = design.bounds.cases, counted_case(design.bounds.count)
    if enrolled := design.plan.enrolled:
        analyses = f"{len(enrolled)} analyses" if len(enrolled) > 1 else "one analysis"
        people = listing([f"{size:,}" for size in enrolled])
        return f"{analyses}, at {people} participants randomised ({listing(cases.tolist())} {noun}s expected)"
    if cases.size == 1:
        return f"one analysis, at {counted(design.total, noun)}"
    if design.plan.looks == "every":
        return f"an analysis at every {noun} from {cases[0]:,} to {design.total:,}"
    if cases.size > _LISTED_IN_FULL:
        return f"{cases.size:,} analyses, from {cases[0]:,} to {design.total:,} {noun}s"
    return f"{cases.size} analyses, at {listing([f'{total:,}' for total in cases.tolist()])} {noun}s"


def sample_size_in_words(vaccine: int, control: int) -> str:
    """Such as "9,000 participants (4,500 in each arm)"."""
    arms = f"{vaccine:,} in each arm" if vaccine == control else f"{vaccine:,} vaccine and {control:,} control"
    return f"{counted(vaccine + control, 'participant')} ({arms})"


def null_hypothesis(plan: EndpointPlan) -> str:
    return plan.effect.null_hypothesis(plan.null_ve)


def power_in_words(design: SolvedPlan) -> str:
    """Such as "90.3%", or "about 90%" where a model decides."""
    return f"about {percent(design.power, 0)}" if design.by_model else percent(design.power)


def error_rates(design: SolvedPlan) -> str:
    """The power and the type I error, to follow "the trial has"."""
    return power_and_alpha(design.plan, power_in_words(design), design.plan.target_ve, design.stated_alpha)


def power_and_alpha(plan: EndpointPlan, power: str, ve: float, alpha: float) -> str:
    """The `power` at that true VE, and the type I error with its null hypothesis, as one phrase."""
    return (
        f"{power} power if {plan.effect.name} is {plan.effect.stated(ve)}, and a one-sided type I error of "
        f"{number(alpha, 3)} for {null_hypothesis(plan)}"
    )


def summary(design: SolvedPlan) -> str:
    """The conclusion: the cases, the power and the type I error, and whether they meet the plan's."""
    plan, needed = design.plan, counted(design.total, counted_case(design.plan.count))
    opening = f"With {schedule(design)}, the trial"
    if plan.total is None and plan.analysis_at is None and not plan.success.searched:
        opening = f"The trial needs {needed}. With a single analysis, it"
        if len(design.bounds) > 1:
            opening = f"The trial needs up to {needed}. With {schedule(design)}, it"
    sentences = [f"{opening} has {error_rates(design)}."]
    if plan.alpha > _USUAL_ALPHA:  # a two-sided 0.05 is easily given for a one-sided 0.025
        sentences.append(f"The plan's one-sided alpha of {plan.alpha:g} is a two-sided alpha of {2 * plan.alpha:g}.")
    if plan.success.bayesian:
        sentences.append(f"{plan.success.describe(design.hypothesis, design.reference.solution)}.")
    sentences.append(assurances(design))
    if design.exceeds_alpha:
        sentences.append(f"The type I error exceeds the plan's alpha of {plan.alpha:g}.")
    if _falls_short(design):
        figure, goal = plan.sized_for
        achieved = percent(getattr(design, figure), 0 if design.by_model else 2)
        sentences.append(f"The {figure}, {achieved}, is below the plan's {stated(goal)}.")
    if plan.analysis_at is not None:
        sentences.append("That total is only illustrative: the final analysis is at a date, on all the cases by then.")
    return joined(*sentences, early_futility_warning(design), design.harm.never_signals if design.harm else "")


def early_futility_warning(design: SolvedPlan, endpoint: str = "") -> str:
    """A warning that the futility boundary would stop a trial that is already significant; empty if it would not."""
    if not design.stops_for_futility:
        return ""
    plan, data = design.plan, boundary_data(design)
    look = int(np.nanargmin(data["futility_p_value"]))
    if (p := data["futility_p_value"][look]) >= plan.alpha:
        return ""
    reason = "The futility rule asks for more than significance; a more lenient one would avoid this."
    if isinstance(plan.futility_rule, BetaSpending):
        reason = (
            f"The plan's power of {stated(plan.power)} sets the beta that is spent on futility, however many cases "
            "there are; a higher power in the plan would relax the boundary."
        )
    return (
        f"Warning: at analysis {look + 1:,}, the futility boundary{f' for {endpoint}' if endpoint else ''} would stop "
        f"a trial with an observed {plan.effect.noun} of {plan.effect.value(data['futility_ve'][look])}, whose "
        f"unadjusted p-value of {p_value(p)} is already below the alpha of {plan.alpha:g}. {reason}"
    )


def _falls_short(design: SolvedPlan) -> bool:
    """Whether the power, or the assurance that the plan asks for, is too low."""
    if design.meets_power or not design.by_model or design.plan.assurance is not None:
        return not design.meets_power
    _, (_, most_power) = error_ranges(design)  # a model's power is approximate, so the whole range must fall short
    return most_power < design.plan.power


def early_stopping(design: SolvedPlan) -> str:
    """How likely the trial is to stop at an interim analysis, and the cases that it expects; empty with no interim."""
    if len(design.bounds) == 1:
        return ""
    plan, under = design.plan, design.hypotheses
    null_cases, target_cases = under.expected_cases
    efficacy, futility = under.success[1, :-1].sum(), under.futility[0, :-1].sum()
    stops = []
    if efficacy:
        target = plan.effect.of(plan.target_ve)
        stops.append(f"crossing the {plan.effect.boundary} at an interim analysis is {percent(efficacy)} at {target}")
    if futility:
        stops.append(f"stopping early for futility is {percent(futility)} under the null")
    stopping = f"The probability of {', and that of '.join(stops)}. " if stops else ""
    return (
        f"{stopping}The expected number of cases{' in both arms' if plan.count == 'control' else ''} is "
        f"{decimal(target_cases)} at {plan.effect.of(plan.target_ve)} and {decimal(null_cases)} under the null."
    )


def by_normal_theory(design: SolvedPlan, sizes: Sizes | None) -> str:
    """The cases that the normal approximation gives, where they differ from the design's."""
    if sizes is None or sizes.asymptotic == design.total:
        return ""
    ignored = ", ignoring futility" if design.stops_for_futility else ""
    return f"The normal approximation (Lachin-Foulkes) gives {counted(sizes.asymptotic, 'case')}{ignored}."


def power_dips(design: SolvedPlan, nearby: Table) -> str:
    """The `nearby` totals above the design's at which the power falls short, since a trial may overshoot its total."""
    totals = zip(nearby.data["cases"], nearby.data["power"], strict=True)
    dips = [f"{cases:,}" for cases, power in totals if cases > design.total and power < design.plan.power]
    if not dips:
        return ""
    return f"Cases are whole numbers, so the power dips below {stated(design.plan.power)} again at {listing(dips)}."


def hypotheses(design: SolvedPlan) -> str:
    """The paragraph of a report that states the hypotheses, and what the design aims at."""
    plan, effect = design.plan, design.plan.effect
    aim = f"a power of {stated(plan.power)} if {effect.name} is {effect.stated(plan.target_ve)}"
    if plan.assurance is not None:
        aim = f"an assurance of {stated(plan.assurance)} under the design prior {plan.design_priors[0]}"
    return (
        f"{effect.defined_as('ratio of the incidence in the vaccine arm to that in the control arm')}. "
        f"The null hypothesis, that {effect.name} is {effect.no_better_than(plan.null_ve)}, is tested against the "
        f"alternative that it {effect.exceeds} {effect.stated(plan.null_ve)}. The trial is designed with "
        f"{_allocation(plan)}, for a one-sided type I error of at most {plan.alpha:g} and {aim}."
    )


def assurances(design: SolvedPlan) -> str:
    """The assurance under each design prior, as a sentence; empty if there is none."""
    each = [f"{percent(under.assurance)} under {under.prior}" for under in design.design_priors]
    return f"The assurance is {listing(each)}." if each else ""


def success_rule(design: SolvedPlan) -> str:
    """The sentences of the SAP text that state the efficacy rule."""
    plan, rule = design.plan, design.plan.success
    sentences = [f"{rule.describe(design.hypothesis, design.reference.solution)}."]
    if rule.min_estimate is not None:
        sentences.append(f"The observed {plan.effect.noun} must also be {plan.effect.as_good_as(rule.min_estimate)}.")
    tested = rule.tested(design.schedule)
    if not tested.all():
        where = _analyses(tested) if tested[:-1].any() else "the final analysis"
        sentences.append(f"{plan.effect.aim.capitalize()} is tested only at {where}.")
    if plan.margins:
        nulls = listing([plan.effect.stated(null) for null in plan.nulls])
        sentences.append(
            f"The margins {nulls} are tested in that fixed sequence, each by the {plan.effect.cautious_limit} limit "
            "of the alpha-adjusted confidence interval."
        )
    if plan.conditions:
        sentences.append(plan.conditions.describe())
    if plan.as_written:
        sentences.append(
            "If an analysis has more or fewer cases than planned, this rule is applied as written, and the resulting "
            "type I error is reported."
        )
    return joined(*sentences)


def _analyses(chosen: Bools) -> str:
    """The chosen analyses by number: "analyses 1 and 2"."""
    indices = np.flatnonzero(chosen).tolist()
    if len(indices) > _LISTED_IN_FULL:
        return f"{len(indices):,} analyses, from number {indices[0] + 1:,} to {indices[-1] + 1:,}"
    return analyses_numbered(indices, _LISTED_IN_FULL)


def futility_rule(design: SolvedPlan) -> str:
    """The sentence of the SAP text that states the futility rule; empty if there is none."""
    rule = design.plan.futility_rule
    if rule is None or not (tested := rule.tested(design.schedule)).any():
        return ""
    where = _analyses(tested)
    if tested[:-1].all():
        where = "each interim analysis" if tested.size > 2 else "the interim analysis"
    verb, kind = ("must", "binding") if design.binding else ("may", "non-binding")
    return f"At {where} the trial {verb} stop for futility{rule.describe(design.hypothesis)}. This rule is {kind}."


def counterpart(design: SolvedPlan) -> str:
    """For a plan that a model decides: that its case splits and power are approximate, and by how much."""
    if not design.by_model:
        return ""
    (least_alpha, most_alpha), (least_power, most_power) = error_ranges(design)
    return (
        "A model has no exact error rates, so the case splits and the probabilities of stopping are approximated by "
        "the Wald test on the case split. That test moves in whole cases, as the model does not: with person-time "
        f"within {SMALL_IMBALANCE:.0%} of the planned ratio, its type I error varies from {least_alpha:#.2g} to "
        f"{most_alpha:#.2g}, and its power from {percent(least_power)} to {percent(most_power)}."
    )


def _boundary(name: str, side: str, counts: Sequence[int | None]) -> str:
    """A boundary as a clause, with the vaccine-arm cases that cross it at each analysis."""
    exists = np.array([count is not None for count in counts])
    if not exists.any():
        return f"no case split crosses the {name}"
    listed = listing([f"{count:,}" for count in counts if count is not None])
    cases = f"{side} {listed} {'case' if listed == '1' else 'cases'}"
    if listed == "0" and side == "at most":
        cases = "no cases"
    where = f" at {_analyses(exists)}" if len(counts) > 1 else ""
    if len(counts) > 1 and not exists[:-1].any():
        where = " at the final analysis"
    return f"the {name} is crossed with {cases} in the vaccine arm{where}"


def _splits(design: SolvedPlan) -> str:
    """The boundaries as numbers of vaccine-arm cases, where there are few enough to list."""
    if len(design.bounds) > _LISTED_IN_FULL:
        return ""
    efficacy, futility = design.bounds.listed()
    clauses = [_boundary(design.plan.effect.boundary, "at most", efficacy)]
    if design.stops_for_futility:
        clauses.append(_boundary("futility boundary", "at least", [*futility[:-1], None]))
    opening = "As a guide" if design.by_model else "If person-time is in the planned ratio"
    return f"{opening}, {'; '.join(clauses)}."


def _nominal_levels(design: SolvedPlan) -> str:
    """The nominal levels that normal theory gives, which a protocol lists."""
    rule, levels = design.plan.success, design.nominal_alphas[design.nominal_alphas > 0]
    if not (rule.from_theory and rule.takes_alpha and 1 < levels.size <= _LISTED_IN_FULL):
        return ""
    return f"The one-sided nominal significance levels are {listing([nominal(level) for level in levels])}."


def _allocation(plan: EndpointPlan) -> str:
    return f"{plan.ratio:g}:1 allocation (vaccine to control)"


def null_sentence(design: SolvedPlan) -> str:
    """The sentence that opens the SAP text."""
    plan = design.plan
    null = f"{plan.effect.full_name} is {plan.effect.no_better_than(plan.null_ve)}"
    return f"The null hypothesis is that {null}, with {_allocation(plan)}."


def protocol(design: SolvedPlan) -> str:
    """The design as a paragraph for the statistical analysis plan (SAP)."""
    plan, effect = design.plan, design.plan.effect
    if plan.analysis_at is not None:
        illustration = f"With an illustrative {counted(design.total, 'case')}, the trial has {error_rates(design)}."
        return protocol_at_date(design, illustration)
    analyses = f"The plan specifies {schedule(design)}."
    if not plan.enrolled:
        analyses = f"The analysis is event-driven. {analyses}"
    if 1 < len(design.bounds) <= _LISTED_IN_FULL and not plan.enrolled:
        fractions = listing([percent(cases / design.total, 0) for cases in design.bounds.cases.tolist()])
        analyses = f"{analyses[:-1]} (information fractions {fractions})."
    rates = f"The exact one-sided type I error is {number(design.alpha, 3)}, and the power is {percent(design.power)}"
    if design.by_model:
        rates = (
            f"By normal theory the one-sided type I error is {number(design.stated_alpha, 3)}. The power, approximated "
            f"by the Wald test on the case split, is {percent(design.power, 0)}"
        )
    return joined(
        null_sentence(design),
        analyses,
        success_rule(design),
        futility_rule(design),
        _nominal_levels(design),
        _splits(design),
        f"{rates} if {effect.name} is {effect.stated(plan.target_ve)}.",
        early_stopping(design),
        assurances(design),
        design.harm.describe() if design.harm else "",
    )


def protocol_at_date(design: SolvedPlan, power: str) -> str:
    """The SAP text of a design whose final analysis is at a date. `power` gives its sample size and error rates."""
    end = design.plan.analysis_at
    up_to = f"every case up to {f'month {end:g}' if isinstance(end, int | float) else end}"
    analyses = f"The plan specifies one analysis, of {up_to}."
    if interims := design.bounds.cases[:-1].tolist():
        totals = listing([f"{total:,}" for total in interims], _LISTED_IN_FULL)
        analyses = (
            f"The plan specifies {'interim analyses' if len(interims) > 1 else 'an interim analysis'} at {totals} "
            f"cases, with information measured against {design.total:,} cases. The final analysis includes {up_to}."
        )
    return joined(
        null_sentence(design),
        analyses,
        success_rule(design),
        futility_rule(design),
        "The final boundary is computed for the cases observed.",
        power,
        design.harm.describe() if design.harm else "",
    )


def protocol_without_power(design: SolvedPlan) -> str:
    """The SAP text of an endpoint whose number of cases is unknown: its hypothesis and rules alone."""
    return joined(
        null_sentence(design),
        success_rule(design),
        futility_rule(design),
        "The boundaries are computed from the cases observed. No incidence is assumed, so no power is stated.",
        design.harm.describe() if design.harm else "",
    )


def search_methods(design: SolvedPlan) -> list[str]:
    """How the total or the boundaries were searched for, where they were."""
    if design.lower_bound is not None:
        return [
            "The boundaries came from a deterministic search over whole numbers. The lower bound is the Lagrangian "
            "dual, found by backward induction: no rule with these analyses, type I error and power has fewer "
            "expected cases."
        ]
    if design.plan.total is None and design.meets_alpha:
        figure, _ = design.plan.sized_for
        return [
            f"The number of cases is the smallest at which these rules meet both the plan's alpha and its {figure}."
        ]
    return []


def notes(design: SolvedPlan) -> list[str]:
    """The notes under a design's tables."""
    plan = design.plan
    sentences: list[str] = []
    if shows_posterior(plan):
        sentences.append(Detail(f"For the posterior probabilities, the prior is {plan.prior.describe()}."))
    if design.by_model:
        sentences.append(Detail(counterpart(design)))
    if design.lower_bound is not None and plan.total is None and plan.max_cases is None:
        sentences.append(
            f"Without max_cases, the search allowed {DEFAULT_MARGIN:.0%} more cases than a fixed design needs."
        )
    given, final = getattr(plan.futility, "at_least", [None])[-1], design.bounds.futility[-1]
    if given is not None and given != final:
        sentences.append(
            f"At the final analysis, {final} or more vaccine-arm cases fail to reject the null, not {given}."
        )
    if design.harm and design.harm.counts_primary:
        sentences.append(
            "The harm boundary monitors the primary endpoint's cases. The power and expected cases allow for stops "
            "there, and the type I error does not rely on them."
        )
    elif design.harm:
        sentences.append("The harm boundary monitors other cases, so the error rates and expected cases ignore it.")
    return sentences
