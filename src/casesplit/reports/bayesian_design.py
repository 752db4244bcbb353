"""The design report of an endpoint with a posterior rule, in the order of FDA's draft guidance of January 2026."""

from collections.abc import Iterator
from dataclasses import replace

from casesplit.core.errors import InputError
from casesplit.core.percent import as_typed
from casesplit.core.rounding import listing, number
from casesplit.core.table import Column, Table
from casesplit.designs import design_tables, design_text
from casesplit.designs.borrowing import PriorInfluence
from casesplit.designs.comparison import DesignComparison
from casesplit.designs.endpoint_design import Design
from casesplit.designs.robustness import OTHER_PRIORS
from casesplit.designs.solve import solve_endpoint
from casesplit.inference.prior_description import prior
from casesplit.plan.endpoint import EndpointPlan
from casesplit.priors.beta import NAMED_BETAS
from casesplit.reports import sections
from casesplit.reports.document import Block, Heading, Paragraph, as_notes

# Each heading of the report, with what the guidance recommends there, and its section and lines.
_ITEMS = {
    "Success criteria": ("The success criterion at each analysis", "IV.A", "203-276, 898-910"),
    "Type I error and power": (
        "Type I error, and power over a range of plausible effects",
        "IV.B.1",
        "306-321, 918-919",
    ),
    "Estimation": ("Bias, mean squared error, coverage and width", "IV.B.1", "308-311, 919-920"),
    "Design priors": (
        "Bayesian power, the probability of a correct decision, and estimation, under several design priors",
        "IV.B.2",
        "323-361, 922-924",
    ),
    "The analysis prior": (
        "The prior's parameters, and the priors that it induces on other scales",
        "V.A-B",
        "376-413, 860-862",
    ),
    "Prior-data conflict and effective sample size": (
        "Performance under prior-data conflict, and the effective sample size over the range of outcomes",
        "V.D-E",
        "462-471, 714-747, 890-893",
    ),
    "Sensitivity to the prior": ("Other priors, and other degrees of borrowing", "V.F", "764-775, 895-897"),
    "Software and computation": ("The software, and how the results were computed", "VII", "812-835, 914-916"),
    "Comparison with simpler designs": ("The operating characteristics of alternative designs", "VIII.A", "941-949"),
}
_ILLUSTRATIVE_SD = 0.5


def follows_guidance(design: Design) -> bool:
    """Whether it has this report. A trial of clusters has simulated figures, and none of these exact ones."""
    return design.plan.success.bayesian and not design.plan.clusters


def guide() -> Iterator[Block]:
    """Which draft the report follows, where each of its items is, and what the protocol must add."""
    yield Heading("Cross-reference to FDA's draft guidance")
    yield Paragraph(
        "The sections follow FDA's draft guidance for industry, Use of Bayesian Methodology in Clinical Trials of Drug "
        "and Biological Products (January 2026). That guidance is a draft: it is not for implementation, its "
        "recommendations are not binding, and they may change."
    )
    asks, parts, lines = zip(*_ITEMS.values(), strict=True)
    data = {"heading": list(_ITEMS), "asks": asks, "part": parts, "lines": lines}
    columns = [Column("Section of this report", "heading"), Column("What the guidance recommends", "asks")]
    columns += [Column("Guidance section", "part"), Column("Lines", "lines")]
    yield Table("Where each recommendation is addressed", data, columns)
    yield Paragraph(
        "The guidance also recommends justifying the prior, the success thresholds, and the sources, relevance and "
        "discounting of any borrowed evidence (lines 864-888 and 901-903). Those justifications belong in the protocol."
    )


def endpoint_sections(design: Design) -> Iterator[Block]:
    """One endpoint's figures, under the headings of `guide`."""
    evaluated, left_out = _evaluated(design)
    yield from _success_criteria(design)
    yield from _error_rates(design)
    yield Heading("Estimation")
    if evaluated.estimation:
        yield Paragraph(evaluated.estimation.summary())
        yield from evaluated.estimation.tables()
        yield from sections.figures(evaluated, ["estimation"])
    else:
        yield Paragraph(left_out)
    yield from _design_priors(design, evaluated)
    yield from _analysis_prior(design)
    yield Heading("Prior-data conflict and effective sample size")
    if evaluated.estimation:
        influence = PriorInfluence(evaluated.estimation)
        yield from (Paragraph(f"{influence.worth()} {_CONFLICT}"), influence.by_ve)
    else:
        yield Paragraph(left_out)
    yield from _sensitivity(design, evaluated)
    yield Heading("Software and computation")
    methods = [*design.characteristics.methods(), *design_text.search_methods(design)]
    yield from map(Paragraph, [*methods, *(evaluated.estimation.methods() if evaluated.estimation else [])])
    yield Paragraph(_SOFTWARE)
    yield from _simpler_designs(design)


_CONFLICT = (
    "The table covers true effects that agree with the prior and ones that conflict with it: the nearer the prior "
    "probability is to 0% or 100%, the greater the conflict. The Estimation section gives the bias and coverage at the "
    "same effects."
)
_SOFTWARE = (
    "Posterior distributions were computed in closed form or by deterministic quadrature. No Markov chain Monte Carlo "
    "was used, so there is no Monte Carlo error and no convergence to assess. The software versions and the complete "
    "plan are at the end of this report."
)


def _evaluated(design: Design) -> tuple[Design, str]:
    """The design with any illustrative design priors added, and with its estimation; or else why it has none."""
    plan = design.plan
    if len(plan.design_priors) < 2:  # the guidance recommends several, with a pessimistic one among them
        centres = sorted({plan.target_ve, plan.null_ve, min(plan.null_ve, 0)}, reverse=True)
        illustrative = [f"normal(ve={as_typed(ve)}, sd={_ILLUSTRATIVE_SD})" for ve in centres]
        plan = plan.changed(design_prior=list(dict.fromkeys([*map(str, plan.design_priors), *illustrative])))
    evaluated = replace(design, plan=plan, with_estimation=True)
    try:
        _ = evaluated.estimation
    except InputError as error:
        return replace(evaluated, with_estimation=False), f"This was not evaluated, because {error.problem}."
    return evaluated, ""


def _success_criteria(design: Design) -> Iterator[Block]:
    plan = design.plan
    yield Heading("Success criteria")
    yield Paragraph(design_text.hypotheses(design))
    rate_ratio = "RR" if plan.effect.reversed else "(1 - VE)"
    yield Paragraph(
        "The likelihood is binomial, conditional on the total number of cases. Each case is in the vaccine arm, "
        f"independently of the others, with odds r \N{MULTIPLICATION SIGN} {rate_ratio}, where r is the ratio of "
        f"person-time in the vaccine arm to that in the control arm. The model assumes that {plan.effect.name} is "
        "constant over time, and needs no prior for the incidence."
    )
    yield Paragraph(design.protocol().removeprefix(design_text.null_sentence(design)).lstrip())
    yield from sections.figures(design, ["bounds"])
    yield from filter(None, [design.rows(), design_tables.margins(design), design.harm and design.harm.table()])
    yield from as_notes(design_text.notes(design))


def _error_rates(design: Design) -> Iterator[Block]:
    text = f"The one-sided type I error is {number(design.alpha, 3)}"
    if design.plan.futility_rule:
        text += ", allowing for the binding futility boundary" if design.binding else ", ignoring non-binding futility"
    text += ". "
    if design.meets_alpha:
        text += f"The success criteria therefore control the type I error at {design.plan.alpha:g}."
    else:
        text += (
            f"This exceeds {design.plan.alpha:g}, so the success criteria are not calibrated to that level. The "
            "guidance expects such a design to be agreed with FDA, and to be judged by its operating characteristics "
            "under the design priors."
        )
    yield from (Heading("Type I error and power"), Paragraph(text))
    yield from design.characteristics.tables()
    yield from sections.figures(design, ["power", "stopping"] if len(design.bounds) > 1 else ["power"])
    yield from filter(None, [design.sawtooth])


def _design_priors(design: Design, evaluated: Design) -> Iterator[Block]:
    effect = design.plan.effect
    text = (
        f"A design prior describes uncertainty about the true {effect.noun}. It is used to evaluate the design, and "
        "not in the analysis. Assurance is what the guidance calls Bayesian power. The probability that "
        f"{effect.exceeding(design.plan.null_ve)}, given success, is its probability of a correct decision."
    )
    if len(design.plan.design_priors) < 2:
        named = (
            "only the first design prior, so the others" if design.plan.design_priors else "no design prior, so these"
        )
        centres = ["the alternative", "the null"]
        if design.plan.null_ve > 0:
            centres.append("no effect")
        text += (
            f" The plan names {named} are illustrative: normal for the log rate ratio, with a standard deviation of "
            f"{_ILLUSTRATIVE_SD}, and centred on {listing(centres)}."
        )
    if evaluated.estimation:
        text += " The Estimation section gives bias, mean squared error, coverage and width under each design prior."
    yield from (Heading("Design priors"), Paragraph(text), evaluated.further_tables()[0])


def _analysis_prior(design: Design) -> Iterator[Block]:
    plan = design.plan
    described = prior(plan.prior, ratio=plan.ratio, null=as_typed(plan.null_ve), cases=design.total)
    yield Heading("The analysis prior")
    yield Paragraph(f"{plan.prior.definition()} {described.summary()}")
    yield from sections.figures(described, ["prior"])
    yield from sections.tables(described)


def _sensitivity(design: Design, evaluated: Design) -> Iterator[Block]:
    yield Heading("Sensitivity to the prior")
    yield Paragraph(
        "The table gives the type I error and power if the same probability thresholds are used with minimally "
        "informative priors. It also gives them if the same boundaries are used when the ratio of person-time differs "
        "from the plan. In the trial itself, the boundaries are recomputed for the person-time observed."
    )
    others = [NAMED_BETAS[name].definition() for name in OTHER_PRIORS]
    yield replace(design.robustness, footnotes=[" ".join(others)])
    if (borrowing := evaluated.borrowing) and borrowing.sweep:
        yield Paragraph(
            f"{borrowing.summary()} A change in type I error is one consequence of borrowing, and the guidance advises "
            "against using it to measure how much is borrowed."
        )
        yield from sections.figures(evaluated, ["borrowing"])
        yield borrowing.sweep


def _simpler_designs(design: Design) -> Iterator[Block]:
    plan = design.plan
    same = plan.model_dump(include={"null_ve", "target_ve", "scale", "ratio", "alpha", "power", "count"})
    designs = {"This design": design, "Fixed design": solve_endpoint(EndpointPlan(**same, looks=[design.total]))}
    text = "The fixed design has one analysis, by the exact binomial test, at the same number of cases."
    if len(design.bounds) > 1:
        designs["Group sequential"] = solve_endpoint(EndpointPlan(**same, looks=design.bounds.cases))
        text += (
            " The group sequential design has the same analyses as this one, with the Lan-DeMets O'Brien-Fleming "
            "spending function and no futility boundary."
        )
    yield Heading("Comparison with simpler designs")
    yield Paragraph(f"{text} A simpler design uses no prior, and its one-sided type I error is at most {plan.alpha:g}.")
    table = DesignComparison(designs).rows()
    columns = [column for column in table.columns if column.keys not in ("null_ve", "target_ve", "meets")]
    yield replace(table, title="Operating characteristics of this design and of simpler ones", columns=columns)
    yield from filter(None, [design.savings])
