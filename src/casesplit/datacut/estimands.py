"""What each endpoint estimates, in the terms of ICH E9(R1), and its supporting analyses beside the primary one."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from casesplit.cohorts.results import AnalysedCohort
from casesplit.core.options import codes
from casesplit.core.rounding import counted, decimal, listing, p_value, stated, whole
from casesplit.core.split import ARMS
from casesplit.core.table import Column, Table
from casesplit.data.settings import DataSettings
from casesplit.datacut.flow import analysis_set_of, origin_of
from casesplit.datacut.further_analyses import further_fields
from casesplit.inference.efficacy_table import NOT_ESTIMABLE
from casesplit.inference.primary import Estimate
from casesplit.plan.endpoint import Endpoint
from casesplit.plan.plan import SOLE_ENDPOINT, Plan

_DAYS_A_YEAR = 365.25


def estimand_table(plan: Plan, headings: Mapping[str, str], origins: Mapping[str, str]) -> Table:
    """The five attributes of each endpoint's estimand. Those that all the endpoints share are given once."""
    estimands = {headings[name]: _estimand(plan, endpoint, origins[name]) for name, endpoint in plan.endpoints.items()}
    first = next(iter(estimands.values()))
    shared = {key: text for key, text in first.items() if all(other[key] == text for other in estimands.values())}
    rows = [("Every endpoint" if len(estimands) > 1 else "", key, text) for key, text in shared.items()]
    for heading, estimand in estimands.items():
        rows += [(heading, key, text) for key, text in estimand.items() if key not in shared]
    data = dict(zip(("endpoint", "attribute", "text"), zip(*rows, strict=True), strict=True))
    columns = [Column("Attribute", "attribute"), Column("Definition", "text")]
    return Table("Estimands" if len(estimands) > 1 else "Estimand", data, columns, group="endpoint")


def _estimand(plan: Plan, endpoint: Endpoint, origin: str) -> dict[str, str]:
    """It names an arm only where there are several, since the open report has this table too."""
    data, arm = endpoint.settings, plan.arms[endpoint.arm]
    treatments = "Vaccine compared with control"
    if len(plan.arms) > 1:
        treatments = f"{arm.label or plan.report.label_of(arm.name)} compared with concurrently randomised controls"
    disease = endpoint.keys.label or (
        "the primary endpoint" if endpoint.name == SOLE_ENDPOINT else f"the endpoint {endpoint.name}"
    )
    occurrence = "Every episode" if data.episodes or data.count else "The first occurrence"
    if data.season and occurrence != "Every episode":
        occurrence += " in each season"
    return {
        "Treatments": treatments,
        "Population": endpoint.keys.population
        or analysis_set_of(plan, endpoint.data)
        or "All randomised participants who were at risk",
        "Variable": f"{occurrence} of {disease}, {_window(plan, data, origin)}",
        "Intercurrent events": plan.study.intercurrent_events or _intercurrent_events(plan, data),
        "Summary measure": _summary_measure(plan, endpoint),
    }


def _window(plan: Plan, data: DataSettings, origin: str) -> str:
    """When cases count, such as "from 14 days after dose 2"."""
    origin = origin_of(plan, data, origin)
    if data.risk_window:
        window = f"within {data.risk_window:g} days after any dose"
        return f"{window}, up to {data.follow_up_limit:g} days after {origin}" if data.follow_up_limit else window
    window = f"from {counted(data.lag, 'day')} after {origin}" if data.lag else f"from {origin}"
    return f"{window}, up to {data.follow_up_limit:g} days after it" if data.follow_up_limit else window


def _intercurrent_events(plan: Plan, data: DataSettings) -> str:
    """How the analysis treats what happens after randomisation, as far as the plan's keys show it."""
    ends = [plan.report.label_of(heading) for heading in codes(data.end)]
    said = ["Time at risk is censored when follow-up ends, whatever the reason"]
    if len(ends) > 1:
        said = [f"Time at risk is censored at the earliest of {listing(ends)}"]
    if data.lag and not data.episodes:
        said.append("A participant with a case before the day from which cases count is excluded")
    if analysis_set_of(plan, vars(data)):
        said.append("Participants outside the analysis set are excluded")
    if data.vaccinated:
        said.append("A control who crosses over counts as vaccinated from then on")
    return ". ".join(said)


def _summary_measure(plan: Plan, endpoint: Endpoint) -> str:
    data, statistic = endpoint.settings, endpoint.plan.success.test
    ratio = "incidence rate ratio"
    if statistic == "cox" or data.vaccinated:
        ratio = "hazard ratio"
    elif statistic == "poisson" and data.offset == "none":
        ratio = "ratio of risks"
    text = endpoint.plan.effect.defined_as(ratio)
    if strata := [*codes(data.season), *codes(data.strata)]:
        text += f", stratified by {listing(list(map(plan.report.label_of, dict.fromkeys(strata))))}"
    if statistic in ("cox", "poisson") and (terms := [*codes(data.covariates), *codes(data.factors)]):
        text += f", adjusted for {listing(list(map(plan.report.label_of, terms)))}"
    return text


def _result(label: str, cohort: AnalysedCohort) -> dict[str, Any]:
    """An analysis at the data cut, by the endpoint's own method. A figure that cannot be estimated is None."""
    cases, days, at_risk = cohort.totals.tolist()
    estimate = Estimate(math.nan, math.nan, math.nan, cohort.settings.level, math.nan, "not estimable")
    if all(days):
        estimate = cohort.estimation.primary_estimate()
    result = {"label": label, **asdict(estimate)}
    for place, arm in enumerate(ARMS):
        result |= {
            f"{arm}_cases": int(cases[place]),
            f"{arm}_participants": int(at_risk[place]),
            f"{arm}_time": days[place],
        }
    return {key: None if isinstance(x, float) and not math.isfinite(x) else x for key, x in result.items()}


def supporting_results(supporting: Mapping[str, AnalysedCohort]) -> list[dict[str, Any]]:
    """An endpoint's `analyses` in the closed results."""
    return [_result(label, cohort) | further_fields(cohort) for label, cohort in supporting.items()]


def supporting_table(
    plan: Plan,
    endpoint: Endpoint,
    primary: AnalysedCohort,
    supporting: Mapping[str, AnalysedCohort],
    arms: tuple[str, str],
    unadjusted: str,
) -> Table:
    """The endpoint's own estimand and then each supporting analysis, all on the data of this cut.

    `unadjusted` is the footnote which says that the first row is not the prespecified result, if it is not.
    """
    cohorts = [("Main estimand", primary), *supporting.items()]
    results = [_result(label, cohort) for label, cohort in cohorts]
    effect, levels = endpoint.plan.effect, {result["level"] for result in results}
    columns = [Column("Analysis", "label")]
    for arm, name in zip(ARMS, arms, strict=True):
        columns += [
            Column("At risk", f"{arm}_participants", whole, span=name),
            Column("Cases", f"{arm}_cases", whole, span=name),
            Column("Person-years", f"{arm}_time", lambda days: decimal(days / _DAYS_A_YEAR), span=name),
        ]

    level = f"{stated(results[0]['level'])} " if len(levels) == 1 else ""
    heading = f"{effect.heading}{effect.unit} ({'unadjusted ' if unadjusted else ''}{level}CI)"
    columns += [
        Column(heading, ("ve", "lower", "upper"), effect.estimate_or_limit),
        Column("p-value", "p_value", p_value),
    ]

    keys = [endpoint.data, *({**endpoint.data, **analysis.data} for analysis in endpoint.keys.analyses)]
    footnotes = []
    for result, data, (_, cohort) in zip(results, keys, cohorts, strict=True):
        window = _window(plan, DataSettings(**data), cohort.follow_up.records.origin)
        parts = [analysis_set_of(plan, data) or "All participants with a record", window]
        if data.get("end") != endpoint.data.get("end"):
            parts.append(f"censored at {listing(list(map(plan.report.label_of, codes(data.get('end')))))}")
        if data.get("vaccinated"):
            parts.append("controls count under the vaccine too, from the day that they cross over")
        parts.append(result["method"] if level else f"{result['method']}, {stated(result['level'])} CI")
        footnotes.append(f"{result['label']}: {'; '.join(parts)}.")
    if any(result["vaccine_cases"] and not result["control_cases"] for result in results):
        footnotes.append(NOT_ESTIMABLE)
    footnotes.append(
        f"The p-value is one-sided, and tests whether {effect.exceeding(endpoint.plan.null_ve)}. "
        + (unadjusted or "The supporting analyses are descriptive.")
    )
    data = {key: [result[key] for result in results] for key in results[0]}
    return Table("Supporting analyses, at the data cut", data, columns, footnotes=footnotes)
