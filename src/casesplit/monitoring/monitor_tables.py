"""A monitoring run's tables."""

from typing import TYPE_CHECKING, Any

import numpy as np

from casesplit.core.rounding import (
    chance,
    error_rate,
    number,
    p_value,
    percent,
    percent_range,
    probability,
    stated,
    versus,
    whole,
)
from casesplit.core.table import Column, Table
from casesplit.monitoring.outlook import Outlook
from casesplit.planning.design_tables import split_at
from casesplit.sequential.adjusted import Adjusted

if TYPE_CHECKING:
    from casesplit.monitoring.monitor import Monitoring

_REMAINING_SHOWN = 10


def looks(run: "Monitoring") -> Table:
    taken, size = run.looks, run.looks.cases.size
    analysis = run.analysis(slice(None))

    def tested(values: Any) -> list[Any]:
        return [
            *(values.tolist() if isinstance(values, np.ndarray) else values)[: run.tested],
            *[None] * (size - run.tested),
        ]

    success, futility = run.bounds.listed()
    data = {
        "look": np.arange(1, size + 1),
        "date": [None] * size if taken.dates is None else taken.dates.tolist(),
        "cases": taken.cases,
        "vaccine_cases": taken.vaccine,
        "control_cases": taken.control,
        "exposure_ratio": run.ratios,
        "ve": analysis.ve,
        "prob_above_null": analysis.prob_above_null,
        "success": tested(success),
        "futility": tested(futility),
        "alpha_spent": tested(run.alpha_spent),
        "decision": run.decisions,
        "overrun": np.arange(size) > run.deciding_look,
        "repeated_lower": tested(run.repeated[0]),
        "repeated_upper": tested(run.repeated[1]),
        "sequence_lower": run.sequence[0],
        "sequence_upper": run.sequence[1],
    }
    harm = []
    if run.harm_bounds is not None:
        watched = np.sum(run.harm_split, axis=0)
        data["harm_vaccine_cases"], data["harm_control_cases"], data["harm_cases"] = *run.harm_split, watched
        data["harm"] = [int(bound) if bound <= n else None for bound, n in zip(run.harm_bounds, watched, strict=True)]
        data["harm_signal"] = run.harm_signals
        if taken.harm:
            harm.append(Column("Harm cases", ("harm_vaccine_cases", "harm_control_cases"), versus))
        harm.append(Column("Harm at or worse", ("harm", "harm_cases"), split_at))
    columns = [
        Column("Look", "look", whole),
        *([] if taken.dates is None else [Column("Date", "date")]),
        Column("Cases", "cases", whole),
        Column("Split", ("vaccine_cases", "control_cases"), versus),
        *([Column("Exposure ratio", "exposure_ratio", number)] if taken.time else []),
        Column("VE", "ve", percent),
        Column(f"Posterior P(VE>{stated(run.design.plan.null_ve)})", "prob_above_null", probability),
        Column("Success at or better", ("success", "cases"), split_at),
        Column("Futility at or worse", ("futility", "cases"), split_at),
        *harm,
        Column("Alpha spent", "alpha_spent", error_rate),
        Column("Decision", ("decision", "overrun"), lambda decision, overrun: "(overrun)" if overrun else decision),
    ]
    return Table("Looks taken, as vaccine v control cases", data, columns)


def remaining(run: "Monitoring", most: int | None = None) -> Table:
    """With `most`, only the next looks and the final one."""
    later = list(range(run.tested, len(run.bounds)))
    if most and len(later) > most:
        later = [*later[: most - 1], later[-1]]
    success, futility = run.bounds.listed()
    data = {
        "cases": run.bounds.cases[later],
        "success": [success[look] for look in later],
        "futility": [futility[look] for look in later],
    }
    vaccine, so_far = int(run.looks.vaccine[-1]), int(run.looks.cases[-1])

    def needs(bound: int | None, cases: int) -> str:
        if bound is None or bound < vaccine:
            return "out of reach"
        return "assured" if bound - vaccine >= cases - so_far else f"at most {bound - vaccine:,} of {cases - so_far:,}"

    columns = [
        Column("Cases", "cases", whole),
        Column("Success at or better", ("success", "cases"), split_at),
        Column("Futility at or worse", ("futility", "cases"), split_at),
        Column("Success needs, of the cases to come, in the vaccine arm", ("success", "cases"), needs),
    ]
    return Table("Looks still planned", data, columns)


def _chances(run: "Monitoring", outlook: Outlook) -> Table:
    target = run.design.plan.target_ve
    facts = [
        (f"Conditional power at the target, {stated(target)}", chance(run.conditional_power)),
        ("Conditional power at the observed VE", chance(outlook.at_estimate)),
        *((f"Conditional power at {stated(ve)}", chance(outlook.power_at(ve))) for ve in run.at),
        ("Predictive probability of success at any look", chance(outlook.predictive_any)),
        ("Predictive probability of meeting the final bound", chance(outlook.predictive_final)),
    ]
    return Table.of_facts("If the trial goes on, obeying futility", facts)


def _estimates(run: "Monitoring", look: int, adjusted: Adjusted | None, title: str) -> Table:
    analysis, level = run.analysis(look), stated(run.level)
    rows: list[tuple[Any, ...]] = []
    if adjusted:
        name = f"Stage-wise {level} confidence interval, median-unbiased VE"
        rows.append((name, adjusted.median, adjusted.lower, adjusted.upper, adjusted.p_value))
    if look < run.tested:
        rows.append(
            (
                "Repeated confidence interval, at the plan's alpha",
                None,
                run.repeated[0][look],
                run.repeated[1][look],
                None,
            )
        )
    credible, plain = analysis.credible, analysis.confidence
    rows += [
        (f"Anytime-valid {level} confidence sequence", None, run.sequence[0][look], run.sequence[1][look], None),
        (f"{credible.name} and posterior median", credible.median, credible.lower, credible.upper, None),
        (f"Unadjusted {plain.name}, observed VE", analysis.ve, plain.lower, plain.upper, None),
    ]
    data = dict(zip(("method", "ve", "lower", "upper", "p_value"), map(list, zip(*rows, strict=True)), strict=True))
    columns = [
        Column("Method", "method"),
        Column("VE", "ve", percent),
        Column("Interval", ("lower", "upper"), percent_range),
    ]
    split = versus(run.looks.vaccine[look], run.looks.control[look])
    return Table(f"{title} ({split})", data, [*columns, *([Column("p-value", "p_value", p_value)] if adjusted else [])])


def further(run: "Monitoring") -> list[Table]:
    tables = [_chances(run, run.outlook), remaining(run, _REMAINING_SHOWN)] if run.outlook else []
    tables.append(_estimates(run, run.deciding_look, run.adjusted, f"Efficacy at look {run.deciding_look + 1}"))
    if (last := run.looks.cases.size - 1) > run.deciding_look:
        tables.append(_estimates(run, last, None, "Efficacy with the overrun"))
    return tables
