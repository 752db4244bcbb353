"""A design's tables."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from casesplit.core.arrays import Floats, Ints, evenly_spaced
from casesplit.core.effect_scale import EffectScale
from casesplit.core.rounding import (
    ABSENT,
    chance,
    decimal,
    error_rate,
    number,
    p_value,
    percent,
    probability,
    rounded,
    stated,
    versus,
    whole,
)
from casesplit.core.scales import ve_from_split
from casesplit.core.table import Column, Table
from casesplit.designs.asymptotic import Sizes
from casesplit.designs.design_priors import UnderPrior
from casesplit.designs.solved import SolvedPlan
from casesplit.plan.endpoint import EndpointPlan
from casesplit.sequential.bounds import Counted
from casesplit.sequential.levels import SplitTest
from casesplit.sequential.posterior_test import PosteriorTest

ON_THE_SPLIT = (
    "These figures are those of the Wald test on the case split, which only approximates the model. Under the null, "
    "they can therefore differ from the model's type I error, which is by normal theory."
)
_MOST_ROWS = 10  # of a table of analyses on the first screen


def split_at(bound: int | None, cases: int, count: Counted = "all") -> str:
    """The case split at a boundary, such as "6 v 26"."""
    return ABSENT if bound is None else versus(bound, cases - bound if count == "all" else cases)


def cases_column(count: Counted) -> Column:
    return Column("Cases" if count == "all" else "Control cases", "cases", whole)


def nominal(alpha: float | None) -> str:
    """A nominal level as tables show it."""
    if alpha is None or math.isnan(alpha):
        return ABSENT
    return number(alpha, 4 if alpha >= 1e-4 else 3)


def interval_level(alpha: float | None) -> str:
    """The two-sided level that matches a one-sided nominal alpha, as papers print it.

    >>> interval_level(0.025), interval_level(0.016689), interval_level(0.000151)
    ('95%', '96.66%', '99.97%')
    """
    if alpha is None or not 0 < alpha < 0.5:
        return ABSENT
    decimals = max(2, -math.floor(math.log10(200 * alpha)))
    return ">99.999999%" if decimals > 6 else f"{rounded(100 - 200 * alpha, decimals):.10g}%"


def _at_boundary(design: SolvedPlan, counts: Ints) -> tuple[Floats, Floats, Floats]:
    """The observed VE, the p-value and the posterior probability with so many vaccine cases at each analysis.

    They are NaN where an analysis has no such boundary.
    """
    plan, schedule = design.plan, design.schedule
    looks = np.flatnonzero((counts >= 0) & (counts <= schedule.most))
    ve, p_values, posterior = np.full((3, counts.size), np.nan)
    if looks.size:
        ve[looks] = ve_from_split(counts[looks], schedule.controls(looks, counts[looks]), plan.ratio)
        p_values[looks] = SplitTest(plan.success.test, plan.null_ve, schedule).p_values(looks, counts[looks])
        posterior[looks] = PosteriorTest(plan.prior, plan.null_ve, schedule).probability(looks, counts[looks])
    return ve, p_values, posterior


def z_of(p_values: Floats) -> Floats:
    """The standard normal deviate with each one-sided p-value above it. A larger Z favours the vaccine."""
    return np.asarray(-special.ndtri(p_values))


def z_value(z: float) -> str:
    return number(z) if math.isinf(z) else decimal(z, 2)


def boundary_data(design: SolvedPlan) -> dict[str, Any]:
    """The columns of the table of boundaries, which are also the fields of each analysis in the JSON."""
    plan, bounds = design.plan, design.bounds
    data: dict[str, Any] = {"look": np.arange(1, len(bounds) + 1), "cases": bounds.cases}
    if plan.enrolled:
        data["enrolled"] = plan.enrolled
    success, futility = bounds.listed()
    success_ve, _, success_posterior = _at_boundary(design, bounds.success)
    futility_ve, futility_p, futility_posterior = _at_boundary(design, bounds.futility)
    futility_p[-1] = np.nan  # the final analysis ends the trial whatever it shows
    sizes = np.array(plan.enrolled or bounds.cases)
    return data | {
        "success": success,
        "success_ve": success_ve,
        "success_posterior": success_posterior,
        "futility": futility,
        "futility_ve": futility_ve,
        "futility_posterior": futility_posterior,
        "alpha_spent": design.alpha_spent,
        "nominal_alpha": design.nominal_alphas,
        "information": sizes / sizes[-1],
        "success_z": z_of(design.nominal_alphas),
        "futility_p_value": futility_p,
        "futility_z": z_of(futility_p),
        "cumulative_alpha": design.cumulative_alpha,
    }


def boundary_heading(designs: Sequence[SolvedPlan]) -> str:
    """The name of the boundary that rejects the null. If any endpoint is a harm, it does not speak of efficacy."""
    effects = [design.plan.effect for design in designs]
    return next((effect for effect in effects if effect.reversed), effects[0]).boundary.capitalize()


def boundary_columns(
    data: dict[str, Any], split: Callable[[str], Column], ve: Callable[[str], Column], heading: str
) -> list[Column]:
    """The columns that show `boundary_data`. `split` and `ve` give the column that shows those for a key."""
    efficacy = [split("success"), ve("success_ve"), Column("Z", "success_z", z_value)]
    efficacy.append(Column("Nominal p", "nominal_alpha", p_value))
    futility = []
    if not np.isnan(data["futility_p_value"]).all():
        futility = [_at_interims(split("futility")), _at_interims(ve("futility_ve"))]
        futility += [Column("Z", "futility_z", z_value), Column("p", "futility_p_value", p_value)]
    # With both boundaries, only short headings keep the table within 100 columns.
    information, cumulative = ("Info.", "Cumul.") if futility else ("Information", "Cumulative")
    return [
        Column("Analysis", "look", whole),
        *([Column("Randomised", "enrolled", whole)] if "enrolled" in data else []),
        Column("Cases", "cases", whole),
        Column(f"{information} fraction", "information", lambda fraction: percent(fraction, 0)),
        *(replace(column, span=heading) for column in efficacy),
        *(replace(column, span="Futility boundary") for column in futility),
        Column(f"{cumulative} type I error", "cumulative_alpha", error_rate),
    ]


def _at_interims(column: Column) -> Column:
    """A column of the futility boundary that is blank at the final analysis."""

    def show(p: float, *values: Any) -> str:
        return ABSENT if math.isnan(p) else column.show(*values)

    return replace(column, keys=("futility_p_value", *column.key_list), show=show)


def boundary_footnote(designs: Sequence[SolvedPlan], *, shows_z: bool = True) -> str:
    """How to read a table of these designs' boundaries, and whether its figures are exact."""
    meaning = "The null is rejected at the split shown, or with fewer of the cases in the vaccine arm"
    if all(design.plan.success.bayesian for design in designs):
        meaning = "The posterior threshold is met at the split shown, or with fewer cases in the vaccine arm"
    levels = "Nominal p is the one-sided significance level"
    if futility := {design.binding for design in designs if design.stops_for_futility}:
        kind = "" if len(futility) > 1 else " (binding)" if True in futility else " (non-binding)"
        meaning += f". The futility boundary{kind} is crossed at its own split, or with more"
        levels += ", and the futility p is the p-value of its split"
    if all(design.plan.clusters for design in designs):
        meaning = "The null is rejected if the p-value that allows for the clusters is below the nominal p"
    sentences = [f"{meaning}.", f"{levels}.", *(["Z is the standard normal deviate for p."] if shows_z else [])]
    if any(design.plan.success.min_estimate is not None for design in designs):
        sentences.append("The plan's minimum observed effect is also required, and the split allows for it.")
    rules = [design.plan.success for design in designs]
    if any(design.by_model for design in designs):
        sentences.append(
            "Where a model's p-value decides, the split and its effect are only a guide, and the levels and the type I "
            "error are by normal theory."
        )
    elif any(design.plan.clusters for design in designs):
        sentences.append("With clusters, no split decides, and the type I error is simulated.")
    elif all(rule.from_theory and rule.takes_alpha for rule in rules):
        sentences.append(
            "The nominal levels are by normal theory, and the type I error is the exact one of these splits."
        )
    else:
        sentences.append("The type I error is exact, with no normal approximation.")
    return " ".join(sentences)


def boundaries(design: SolvedPlan, *, posterior: bool = False) -> Table:
    """The efficacy and futility boundaries at each analysis. With `posterior`, that probability stands in Z's place."""
    plan, data = design.plan, boundary_data(design)

    def split(key: str) -> Column:
        return Column("Split", (key, "cases"), lambda bound, cases: split_at(bound, cases, plan.count))

    columns = boundary_columns(
        data, split, lambda key: Column(plan.effect.symbol, key, plan.effect.value), boundary_heading([design])
    )
    replacements = {"cases": cases_column(plan.count)}
    if posterior:
        efficacy, futility = _posterior_columns(plan)
        replacements |= {"success_z": efficacy, "futility_z": futility}
    columns = [replacements.get(str(column.keys), column) for column in columns]
    title = f"Boundaries (vaccine v control cases, {plan.ratio:g}:1 allocation)"
    return Table(title, data, columns, footnotes=[boundary_footnote([design], shows_z=not posterior)])


def _posterior_columns(plan: EndpointPlan) -> tuple[Column, Column]:
    """The posterior probability of the alternative hypothesis, at the efficacy and at the futility boundary."""
    heading = f"Posterior P({plan.effect.inequality(plan.null_ve, space='')})"
    futility = Column(heading, "futility_posterior", probability, span="Futility boundary")
    return Column(heading, "success_posterior", probability, span=plan.effect.boundary.capitalize()), _at_interims(
        futility
    )


def confidence_levels(design: SolvedPlan, data: Any) -> Table:
    """From `boundary_data`, the level of each alpha-adjusted confidence interval, and any posterior probabilities."""
    columns = [Column("Analysis", "look", whole), cases_column(design.plan.count)]
    columns.append(Column("Nominal p, one-sided", "nominal_alpha", nominal))
    columns.append(Column("Alpha-adjusted confidence level", "nominal_alpha", interval_level))
    if not shows_posterior(design.plan):
        return Table("Confidence level at each analysis", data, columns)
    efficacy, futility = _posterior_columns(design.plan)
    columns += [efficacy, futility] if design.stops_for_futility else [efficacy]
    return Table("Confidence level and posterior probability at each boundary", data, columns)


def abridged(table: Table) -> list[Table]:
    """A table with a row for each analysis. Of a long one, some rows come first, and the whole is a detail."""
    rows = evenly_spaced(len(table), _MOST_ROWS)
    if rows.size == len(table):
        return [table]
    footnotes = [*table.footnotes, f"These are {rows.size} of the {len(table):,} analyses."]
    return [replace(table.take(rows.tolist()), footnotes=footnotes), table.as_detail()]


def shows_posterior(plan: EndpointPlan) -> bool:
    """A frequentist plan shows none, unless it names a prior."""
    return plan.rests_on_prior or plan.success.prior is not None


def null_columns(effect: EffectScale) -> list[Column]:
    """The columns of a table of margins that give each null. A VE is also given as a risk ratio."""
    null = Column(f"Null {effect.noun}", "null_ve", effect.stated)
    return [null] if effect.reversed else [null, Column("As a risk ratio", "null_ve", lambda ve: number(1 - ve))]


def margins(design: SolvedPlan) -> Table | None:
    """The type I error and power for each null, where the plan tests several."""
    planned = design.margins
    if not planned:
        return None
    data = {
        "null_ve": [margin.null for margin in planned],
        "risk_ratio": [1 - margin.null for margin in planned],
        "success": [margin.bounds.listed()[0] for margin in planned],
        "alpha": [margin.alpha for margin in planned],
        "power": [margin.power for margin in planned],
    }
    columns = [
        *null_columns(design.plan.effect),
        Column(
            "Split needed at the final analysis",
            "success",
            lambda bounds: split_at(bounds[-1], design.total, design.bounds.count),
        ),
        Column("Type I error", "alpha", error_rate),
        Column("Power", "power", chance),
    ]
    footnotes = [ON_THE_SPLIT] if design.by_model else []
    return Table("Margins, in the order of testing", data, columns, footnotes=footnotes)


def overview(design: SolvedPlan, sizes: Sizes | None) -> Table:
    """The design's hypotheses, error rates and expected cases."""
    plan = design.plan
    null, target = design.hypotheses.expected_cases
    futility_handling = "futility binding" if design.binding else "futility ignored"
    most = f"{design.total:,} at most" if plan.count == "all" else f"{design.total:,} in the control arm at most"
    hypotheses = f"{plan.effect.stated(plan.target_ve)} against {plan.effect.stated(plan.null_ve)}"
    alpha = (
        f"{number(design.alpha, 5)} ({futility_handling}); {'within' if design.meets_alpha else 'ABOVE'} {plan.alpha:g}"
    )
    verdict = f"; {'reaches' if design.meets_power else 'BELOW'} {stated(plan.assurance or plan.power)}"
    power = percent(design.power, 2) + ("" if plan.assurance else verdict)
    if design.by_model:
        alpha = f"{number(design.stated_alpha, 3)} by normal theory; {number(design.alpha, 3)} on the case split"
        power = f"approximate; {percent(design.power)} on the case split"
    facts = [
        (f"Target {plan.effect.noun} against null", f"{hypotheses}, at {plan.ratio:g}:1"),
        ("One-sided type I error", alpha),
        ("Power", power),
        ("Expected cases", f"{decimal(null)} under the null, {decimal(target)} at the target, {most}"),
    ]
    if sizes:
        exact = f"{sizes.exact:,} exactly; " if sizes.exact else ""
        ignored = ", ignoring futility" if plan.futility else ""
        facts += [
            (f"Cases for {stated(plan.power)} power", f"{exact}{sizes.asymptotic:,} by normal theory{ignored}"),
            ("Cases by formula", f"Lachin-Foulkes {sizes.lachin_foulkes:,.2f}, Schoenfeld {sizes.schoenfeld:,.1f}"),
        ]
    if design.thresholds is not None:
        interim, final = (
            f"{name} {value:.15g}{'' if getattr(plan.success, name) else ' (calibrated)'}"
            for name, value in zip(("interim", "final"), design.thresholds, strict=True)
        )
        facts.append(("Posterior thresholds", f"{interim}, {final}" if len(design.bounds) > 1 else final))
    if design.lower_bound is not None:
        gap = percent(design.mean_cases / design.lower_bound - 1)
        against = f"{gap} above the proven lower bound for these analyses, {design.lower_bound:.2f}"
        facts.append(("Weighted expected cases", f"{design.mean_cases:.2f}, {against}"))
    if design.assurance is not None:
        goal = verdict if plan.assurance else ""
        facts.append(("Assurance", f"{percent(design.assurance, 2)} under {plan.design_priors[0]}{goal}"))
    return Table.of_facts("Overview", facts)


def design_priors(plan: EndpointPlan, under_priors: Sequence[UnderPrior]) -> Table | None:
    """Under each design prior: the assurance, the probability that a claim is right, and the expected cases."""
    if not under_priors:
        return None
    effective = plan.effect.inequality(plan.null_ve, space="")
    columns = [
        Column("Design prior", "prior"),
        Column(f"Prior P({effective})", "prob_effective", chance),
        Column("Assurance", "assurance", chance),
        Column(f"P({effective}) given efficacy is shown", "correct_given_success", chance),
        Column("Expected cases", "expected_cases", lambda cases: "infinite" if math.isinf(cases) else decimal(cases)),
    ]
    data = {key: [getattr(under, key) for under in under_priors] for key in UnderPrior._fields}
    footnote = "Assurance (Bayesian power) is the power averaged over the design prior, allowing for futility."
    definitions = " ".join(prior.definition() for prior in plan.design_priors)
    return Table("Under each design prior", data, columns, footnotes=[footnote, definitions])
