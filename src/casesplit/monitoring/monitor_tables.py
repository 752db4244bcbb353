"""One endpoint's monitoring as tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from casesplit.core.arrays import floats
from casesplit.core.prose import capitalised
from casesplit.core.rounding import (
    ABSENT,
    error_rate,
    number,
    p_value,
    percent,
    probability,
    stated,
    versus,
    whole,
)
from casesplit.core.table import Column, Table
from casesplit.designs.design_tables import (
    cases_column,
    interval_level,
    nominal,
    null_columns,
    shows_posterior,
    split_at,
)
from casesplit.inference.borrowing import borrowed_sentence
from casesplit.monitoring.conditional_power import ExactConditionalPower, NormalConditionalPower
from casesplit.monitoring.findings import Findings
from casesplit.plan.endpoint import EndpointPlan
from casesplit.sequential.adjusted import Adjusted

_REMAINING_SHOWN = 10
_MARGIN_DECISIONS = {"success": "null rejected", "not shown": "null not rejected"}


def _why_not_tested(run: Findings, row: int) -> str | None:
    if run.looks.safety_only[row]:
        return "safety only"
    return "held back" if run.observed.unmet_conditions[row] and row < run.tested else None


def _looks_data(run: Findings) -> dict[str, Any]:
    """The columns of the table of analyses, which are also the JSON's `looks`."""
    rows, size, schedule = run.looks, run.looks.cases.size, run.schedule
    analysis = run.analysis(slice(None))

    def tested(values: Any) -> list[Any]:
        listed = values[: run.tested]
        return [*(listed.tolist() if isinstance(listed, np.ndarray) else listed), *[None] * (size - run.tested)]

    ve, prob_above_null = floats(analysis.ve).copy(), floats(analysis.prob_above_null).copy()
    for row in run.analyses:
        ve[row] = run.primary(row).estimate
        prob_above_null[row] = run.posterior(row).prob_above(run.design.plan.null_ve)
    success, futility = run.bounds.listed()
    slots = zip(schedule.planned_looks.tolist(), (schedule.tested & ~schedule.extra).tolist(), strict=True)
    data = {
        "look": np.arange(1, size + 1),
        "date": [None] * size if rows.dates is None else rows.dates.tolist(),
        "cases": rows.cases,
        "vaccine_cases": rows.vaccine,
        "control_cases": rows.control,
        "exposure_ratio": run.ratios,
        "ve": ve,
        "prob_above_null": prob_above_null,
        "success": tested(success),
        "futility": tested(futility),
        "alpha_spent": tested(run.alpha_spent),
        "decision": run.decisions,
        "overrun": np.arange(size) > run.deciding_look,
        "repeated_lower": tested(run.repeated.lower),
        "repeated_upper": tested(run.repeated.upper),
        "sequence_lower": run.sequence[0],
        "sequence_upper": run.sequence[1],
        "planned_look": tested([slot + 1 if stands else None for slot, stands in slots]),
        "not_tested": [_why_not_tested(run, row) for row in range(size)],
        "nominal_alpha": tested(run.nominal_alphas),
        "p_value": tested(run.p_values),
        "repeated_p_value": tested(run.repeated_p_values),
        "repeated_ve": tested(run.repeated.ve),
        "repeated_method": tested(run.repeated.methods),
    }
    if harm := run.harm:
        data["harm_vaccine_cases"], data["harm_control_cases"], data["harm_cases"] = *harm.split, harm.cases
        data["harm"] = [int(bound) if bound <= n else None for bound, n in zip(harm.bounds, harm.cases, strict=True)]
        data["harm_signal"] = harm.signals
    return data


def decision_in_words(decision: str, *, is_final: bool) -> str:
    """A coded decision for a table. At the final analysis, "futility" means only that the null is not rejected."""
    if decision == "futility" and is_final:
        return "null not rejected"
    return "null rejected" if decision == "success" else decision


def power(value: float | None) -> str:
    """A conditional power or predictive probability, to one decimal. It never reads as certain or impossible.

    >>> power(0.971), power(0.9996), power(1.5e-8)
    ('97.1%', '>99.9%', '<0.1%')
    """
    if value is None:
        return ABSENT
    return "<0.1%" if value < 0.001 else ">99.9%" if value > 0.999 else percent(value)


def looks(run: Findings, recorded: Sequence[Mapping[str, Any]] = (), stopped_at: int | None = None) -> Table:
    """A row for each analysis so far, with its boundaries and its decision.

    `recorded` rows replace the run's own. Those after `stopped_at`, which counts from 0, are shown as follow-up.
    """
    rows, plan, data = run.looks, run.design.plan, _looks_data(run)
    if recorded:
        data = {key: [row.get(key) for row in recorded] for key in data}
    counted, final = "cases" if plan.count == "all" else "control_cases", len(run.bounds)

    def is_follow_up(look: int) -> bool:
        return bool(data["overrun"][look - 1]) or (stopped_at is not None and look > stopped_at + 1)

    def if_tested(heading: str, keys: tuple[str, ...], show: Callable[..., str]) -> Column:
        """A column that is blank in the rows of follow-up."""
        return Column(heading, ("look", *keys), lambda look, *values: ABSENT if is_follow_up(look) else show(*values))

    def with_information(look: int, cases: int) -> str:
        fraction = run.information_fractions[look - 1]
        return whole(cases) if is_follow_up(look) or np.isnan(fraction) else f"{whole(cases)} ({percent(fraction, 0)})"

    def futility(look: int, bound: int | None, cases: int) -> str:
        return ABSENT if look == final else split_at(bound, cases, plan.count)

    def decision(look: int, coded: str, not_tested: str | None) -> str:
        if is_follow_up(look):
            return "(follow-up)"
        if not_tested and coded == "continue":
            return "(conditions not met)" if not_tested == "held back" else "(safety review)"
        return decision_in_words(coded, is_final=look == final)

    columns = [
        Column("Analysis", "look", whole),
        Column("Date", "date"),
        Column("Cases (info.)", ("look", "cases"), with_information),
        Column("Split", ("vaccine_cases", "control_cases"), versus),
    ]
    if rows.time or rows.ratio is not None:
        columns.append(Column("Exposure ratio", "exposure_ratio", number))
    columns.append(plan.effect.column())
    if shows_posterior(plan):
        heading = f"Posterior P({plan.effect.inequality(plan.null_ve, '')})"
        columns.append(Column(heading, "prob_above_null", probability))
    if run.split_decides:
        split = partial(split_at, count=plan.count)
        columns.append(if_tested(capitalised(plan.effect.boundary), ("success", counted), split))
    if run.analyses:
        columns.append(if_tested("One-sided p-value", ("p_value",), p_value))
        columns.append(if_tested("Nominal alpha", ("nominal_alpha",), nominal))
    else:
        columns.append(if_tested("Futility boundary", ("look", "futility", counted), futility))
    if run.harm and rows.harm:
        columns.append(Column("Harm cases", ("harm_vaccine_cases", "harm_control_cases"), versus))
    if run.harm:
        columns.append(Column("Harm boundary", ("harm", "harm_cases"), split_at))
    columns.append(if_tested("Alpha spent", ("alpha_spent",), error_rate))
    columns.append(Column("Decision", ("look", "decision", "not_tested"), decision, text=True))
    return Table("Analyses so far (splits are vaccine v control cases)", data, columns).without_empty_columns()


def limits_beside_null(plan: EndpointPlan, lower: float, upper: float) -> str:
    """An interval whose lower limit of VE has as many decimals as it takes to tell it from the null."""
    if plan.effect.reversed:
        return plan.effect.range(lower, upper)
    decimals = next((places for places in range(1, 6) if percent(lower, places) != percent(plan.null_ve, places)), 1)
    return f"{percent(lower, decimals)} to {percent(upper)}"


def nominal_levels(run: Findings) -> Table | None:
    """The test and the alpha-adjusted interval of each analysis that tested efficacy."""
    rows, plan = np.flatnonzero(~np.isnan(run.nominal_alphas[: run.deciding_look + 1])), run.design.plan
    if not run.looks.cases[rows].any():
        return None
    data = {
        "look": rows + 1,
        "nominal_alpha": run.nominal_alphas[rows],
        "p_value": run.p_values[rows],
        "repeated_p_value": run.repeated_p_values[rows],
        **{key: np.array(values)[rows] for key, values in run.repeated._asdict().items()},
    }
    columns = [
        Column("Analysis", "look", whole),
        plan.effect.column(),
        Column("Confidence level", "nominal_alpha", interval_level),
        Column("Alpha-adjusted interval", ("lower", "upper"), partial(limits_beside_null, plan)),
        Column("Method", "methods"),
        Column("One-sided p-value", "p_value", p_value),
        Column("Nominal alpha", "nominal_alpha", nominal),
        Column("Repeated p-value", "repeated_p_value", p_value),
    ]
    title = f"Tests against {plan.effect.of(plan.null_ve)}, and alpha-adjusted (repeated) confidence intervals"
    return Table(title, data, columns, detail=True).without_empty_columns()


def margins(run: Findings) -> Table | None:
    if not run.margins:
        return None
    columns = [
        *null_columns(run.design.plan.effect),
        Column("Decision", "decision", lambda coded: _MARGIN_DECISIONS.get(coded) or str(coded), text=True),
        Column("At analysis", "look", whole),
        Column("Type I error", "alpha", error_rate),
    ]
    data = {key: [getattr(margin, key) for margin in run.margins] for key in run.margins[0]._fields}
    return Table("Margins, in the order of testing", data, columns, detail=True).without_empty_columns()


def remaining(run: Findings, most: int | None = None) -> Table:
    """The analyses still planned, with their boundaries. With `most`, only the next ones and the final one."""
    later = list(range(run.tested, len(run.bounds)))
    if most and len(later) > most:
        later = [*later[: most - 1], later[-1]]
    success, futility = run.bounds.listed()
    data = {
        "cases": run.bounds.cases[later],
        "success": [success[look] for look in later],
        "futility": [futility[look] for look in later],
        "nominal_alpha": run.nominal_alphas[later],
    }
    vaccine, so_far, count = int(run.looks.vaccine[-1]), int(run.bounds.cases[run.tested - 1]), run.bounds.count
    split = partial(split_at, count=count)

    def interim_futility(bound: int | None, cases: int) -> str:
        return ABSENT if cases == run.bounds.cases[-1] else split(bound, cases)

    def needs(bound: int | None, cases: int) -> str:
        if bound is None:
            return ABSENT
        if bound < vaccine:
            return "boundary out of reach"
        if count == "control":
            return f"at most {bound - vaccine:,}"
        allowed, to_come = bound - vaccine, cases - so_far
        return "any number" if allowed >= to_come else f"at most {allowed:,} of the next {to_come:,}"

    columns = [cases_column(count)]
    if run.split_decides:
        columns.append(Column(capitalised(run.design.plan.effect.boundary), ("success", "cases"), split))
    if not run.analyses:
        columns.append(Column("Futility boundary", ("futility", "cases"), interim_futility))
        columns.append(Column("Further vaccine-arm cases allowed for rejection", ("success", "cases"), needs))
    columns.append(Column("Nominal alpha", "nominal_alpha", nominal))
    return Table("Analyses still planned", data, columns, detail=True).without_empty_columns()


def _conditional_power(run: Findings, continuation: ExactConditionalPower | NormalConditionalPower) -> Table:
    """Conditional power and, for a Bayesian plan, predictive probabilities."""
    target, effect = run.design.plan.target_ve, run.design.plan.effect
    observed = run.primary(run.deciding_look).estimate
    facts = [(f"If {effect.name} is {effect.stated(target)}, as the design assumed", power(run.conditional_power))]
    if np.isfinite(observed):
        facts.append((f"If {effect.name} is {effect.value(observed)}, as observed", power(continuation.at_estimate)))
    facts += [(f"If {effect.name} is {effect.stated(ve)}", power(continuation.power_at(ve))) for ve in run.at]
    if shows_posterior(run.design.plan):
        facts += [
            ("Predictive probability (averaged over the posterior)", power(continuation.predictive_any)),
            ("Predictive probability if only the final analysis remained", power(continuation.predictive_final)),
        ]
    footnote = f"Each is the probability of rejecting the null hypothesis later, {continuation.assumes}."
    is_wanted = run.schedule.tested[run.deciding_look] or run.at  # a safety review does not ask about efficacy
    return replace(Table.of_facts("Conditional power", facts), footnotes=[footnote], detail=not is_wanted)


def _estimates(run: Findings, look: int, adjusted: Adjusted | None, title: str) -> Table:
    """Every other interval of a row's primary analysis, at the plain level."""
    effect = run.design.plan.effect
    plain, level = run.primary(look).summary(run.design.plan.null_ve, run.level), stated(run.level)
    rows: list[tuple[Any, ...]] = []
    if adjusted:
        name = f"Stage-wise {level} confidence interval, median-unbiased {effect.noun}"
        rows.append((name, adjusted.median, adjusted.lower, adjusted.upper, adjusted.p_value))
    if look not in run.analyses:
        lower, upper = run.sequence
        rows.append((f"Anytime-valid {level} confidence sequence", None, lower[look], upper[look], None))
    if shows_posterior(run.design.plan):
        credible = run.posterior(look).interval(run.level)
        rows.append((f"{credible.name} and posterior median", credible.median, credible.lower, credible.upper, None))
    name = f"Unadjusted {level} confidence interval ({plain.method}), observed {effect.noun}"
    rows.append((name, plain.ve, plain.lower, plain.upper, None))
    data = dict(zip(("method", "ve", "lower", "upper", "p_value"), map(list, zip(*rows, strict=True)), strict=True))
    columns = [Column("Method", "method"), effect.column(), Column("Interval", ("lower", "upper"), effect.range)]
    split = versus(run.looks.vaccine[look], run.looks.control[look])
    if adjusted:
        columns.append(Column("One-sided p-value", "p_value", p_value))
    borrowed = borrowed_sentence(run.design.plan.prior, run.posterior(look)) if shows_posterior(run.design.plan) else ""
    table = Table(f"{title} ({split})", data, columns, footnotes=[borrowed] if borrowed else [])
    return table.without_empty_columns()


def further(run: Findings, *, ahead: bool = True, other_intervals: bool = False) -> list[Table]:
    """The tables after the first. All are details but conditional power and, if they are asked for, `other_intervals`.

    Without `ahead`, there is none on the analyses to come: the whole trial may have ended.
    """
    tables = []
    if ahead and run.continuation:
        tables += [_conditional_power(run, run.continuation), remaining(run, _REMAINING_SHOWN)]
    tables += filter(None, (nominal_levels(run), margins(run)))
    look, last = run.deciding_look if ahead else run.estimated_row, run.looks.cases.size - 1
    estimates = []
    if run.looks.cases[look]:
        estimates.append(_estimates(run, look, run.adjusted, f"Other intervals at analysis {look + 1}"))
    if last > look and run.looks.cases[last]:
        estimates.append(_estimates(run, last, None, f"{run.design.plan.effect.title} in the descriptive update"))
    tables += [replace(table, detail=not other_intervals) for table in estimates]
    if run.borrowing:
        tables.append(run.borrowing.rows().within(f"Analysis {run.estimated_row + 1}").as_detail())
    return tables
