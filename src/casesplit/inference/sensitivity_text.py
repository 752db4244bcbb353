"""Sensitivity to the prior in words and tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from casesplit.core.arrays import floats
from casesplit.core.rounding import chance, counted, number, percent, percent_range, stated, versus, whole, yes_no
from casesplit.core.scales import control_share_from_ve, share_from_ve
from casesplit.core.table import Column, Table
from casesplit.inference.conflict import CONFLICT_BELOW
from casesplit.inference.prior_panel import PanelsByRow, PriorPanel

TITLE = "Sensitivity to the prior"


def conclusion(result: PriorPanel) -> str:
    return f"VE exceeds {stated(result.null)} with probability above {stated(result.certainty)}"


def summary(result: PriorPanel) -> str:
    held, size = sum(result.holds), len(result.panel)
    extent = "all" if held == size else f"{held or 'none'} of the"
    said = f"The conclusion that {conclusion(result)} holds under {extent} {size} priors."
    if not result.tipping_points:
        said += f" It fails under {result.panel[0].settings.prior}, so there is no tipping point."
    else:
        point = result.tipping_points[0]
        sceptic = f"prior centred on VE {stated(point.ve)}"
        if 0 < point.count < np.inf:
            said += f" To overturn it, a {sceptic} must be worth {number(point.count, 3)} cases."
        else:
            said += f" No {sceptic} overturns it." if point.count else f" Even the weakest {sceptic} overturns it."
    if result.conflict_p_values[0] < CONFLICT_BELOW:
        said += f" The data conflict with the prior {result.panel[0].settings.prior}."
    return said


def rows(result: PriorPanel) -> Table:
    data: dict[str, Any] = {"prior": [analysis.settings.prior.spec for analysis in result.panel]}
    for key in ("lower", "median", "upper"):
        data[key] = [getattr(analysis.credible, key) for analysis in result.panel]
    data["prob_above_null"] = [analysis.prob_above_null for analysis in result.panel]
    data["prob_at_most_null"] = [analysis.prob_at_most_null for analysis in result.panel]
    data |= {"holds": result.holds, "conflict_p_value": result.conflict_p_values}
    data["conflict"] = [None if np.isnan(value) else value < CONFLICT_BELOW for value in result.conflict_p_values]
    columns = [
        Column("Prior", "prior"),
        Column("Median VE", "median", percent),
        Column(result.panel[0].credible.name, ("lower", "upper"), percent_range),
        Column(f"Chance VE > {stated(result.null)}", "prob_above_null", chance),
        Column("Conclusion holds", "holds", yes_no),
        Column("Conflict with data", "conflict", yes_no),
    ]
    return Table("Under each prior", data, columns)


def tables(result: PriorPanel) -> Sequence[Table]:
    points, ratio = result.tipping_points, result.panel[0].split.ratio
    data = {"ve": [point.ve for point in points], "count": [point.count for point in points]}
    data["vaccine"] = [point.count * float(share_from_ve(point.ve, ratio)) for point in points]
    data["control"] = [point.count * float(control_share_from_ve(point.ve, ratio)) for point in points]
    columns = [
        Column("Sceptic's central VE", "ve", percent),
        Column("Worth in cases", "count", number),
        Column("As if it had seen", ("vaccine", "control"), lambda v, c: f"{number(v, 3)} v {number(c, 3)}"),
    ]
    return [rows(result), *([Table("Tipping points", data, columns)] if points else [])]


def notes(result: PriorPanel) -> Sequence[str]:
    return [
        f"A conflict means that the split lies outside the central {stated(1 - CONFLICT_BELOW)} of those that "
        "the prior predicts."
    ]


def methods(result: PriorPanel) -> Sequence[str]:
    priors = "; ".join(analysis.settings.prior.spec for analysis in result.panel)
    return [
        f"The analysis was repeated under these priors: {priors}. The tipping point is the smallest count a + b "
        "at which a beta prior on the vaccine share, with its mean at no effect or at the null, overturns the "
        f"conclusion that {conclusion(result)}. A conflict between prior and data was flagged when twice the "
        f"smaller tail of the prior predictive distribution of the split was below {CONFLICT_BELOW}."
    ]


def table_summary(result: PanelsByRow) -> str:
    mixed = sum(len(set(row.holds)) > 1 for row in result.each)
    return f"In {mixed} of {counted(len(result.each), 'row')}, the prior decides whether {conclusion(result.each[0])}."


def table_rows(result: PanelsByRow) -> Table:
    first = result.each[0]
    limits = floats([[analysis.credible.lower for analysis in row.panel] for row in result.each])
    data = {
        "label": result.labels,
        "vaccine_cases": [int(row.panel[0].split.vaccine) for row in result.each],
        "control_cases": [int(row.panel[0].split.control) for row in result.each],
        "least_lower": limits.min(axis=1),
        "greatest_lower": limits.max(axis=1),
        "priors_holding": [sum(row.holds) for row in result.each],
        "tipping_count": [row.tipping_points[0].count if row.holds[0] else np.nan for row in result.each],
        "conflict": [row.conflict_p_values[0] < CONFLICT_BELOW for row in result.each],
    }
    columns = [
        Column("Label", "label"),
        Column("Cases", ("vaccine_cases", "control_cases"), versus),
        Column("Range of lower credible limits", ("least_lower", "greatest_lower"), percent_range),
        Column(f"Holds under, of {len(first.panel)}", "priors_holding", whole),
        Column(f"Tipping point at VE {stated(min(0, first.null))}", "tipping_count", lambda count: number(count, 3)),
        Column("Conflict with data", "conflict", yes_no),
    ]
    return Table(TITLE, data, columns)
