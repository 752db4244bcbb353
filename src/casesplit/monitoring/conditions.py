"""What an endpoint's analyses need beyond its own cases: other endpoints' cases and estimates, and the enrolment."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from casesplit.core.arrays import Bools, Floats, floats
from casesplit.core.errors import InputError, quoted
from casesplit.core.rounding import listing
from casesplit.core.scales import reaches, ve_from_split
from casesplit.data.looks import EXTRA, NOT_SAID, Looks
from casesplit.monitoring.observed_schedule import exposure_ratios
from casesplit.monitoring.primary_analyses import primary_analyses
from casesplit.plan.endpoint import EndpointPlan
from casesplit.plan.plan import Plan


def applied(plan: Plan, looks: Mapping[str, Looks]) -> dict[str, Looks]:
    """Each endpoint's rows, with what the plan's `enrolled`, `conditions.cases` and `conditions.min_estimate` say."""
    marked = {}
    for name, rows in looks.items():
        endpoint = plan.endpoints[name].plan
        with plan.about(name):
            if endpoint.enrolled and not plan.endpoints[name].keys.follows:
                rows = _timed_by_enrolment(rows, np.array(endpoint.enrolled))
            marked[name] = _with_conditions(rows, endpoint, plan, looks)
    return marked


def _timed_by_enrolment(rows: Looks, planned: NDArray[np.int64]) -> Looks:
    """The information fraction is the share of the last analysis's participants who have been randomised.

    A row is the planned analysis whose number it is the first to reach, and otherwise an extra one.
    """
    if rows.enrolled is None or np.isnan(rows.enrolled[~rows.safety_only]).any():
        problem = "the plan times its analyses by the number enrolled, and the table of analyses does not give it"
        raise InputError(problem, "give each row's in a column named enrolled", "enrolled")
    reached = np.where(rows.safety_only, 0, np.searchsorted(planned, rows.enrolled, side="right"))
    first_to_reach = reached > np.maximum.accumulate(np.append(0, reached[:-1]))
    planned_look = np.where(first_to_reach, reached, EXTRA)
    fraction = np.minimum(rows.enrolled / planned[-1], 1)
    if rows.planned_look is not None:
        planned_look = np.where(rows.planned_look == NOT_SAID, planned_look, rows.planned_look)
    if rows.spending_time is not None:
        fraction = np.where(np.isnan(rows.spending_time), fraction, rows.spending_time)
    return replace(rows, planned_look=planned_look, spending_time=fraction)


def _with_conditions(rows: Looks, endpoint: EndpointPlan, plan: Plan, looks: Mapping[str, Looks]) -> Looks:
    """The rows, with the cases that each still `awaits` and its `unmet_estimates`, in words."""
    if (conditions := endpoint.conditions) is None:
        return rows
    too_few, too_low = {}, {}
    for name, fewest in (conditions.cases or {}).items():
        other = looks.get(name)
        cases = _at_same_cuts(rows, other, floats(other.cases if other else []), name, "cases")
        too_few[conditions.wanted_cases()[name]] = ~(cases >= fewest)
    for name, least in (conditions.min_estimate or {}).items():
        other = looks.get(name)
        estimates = _estimates(other, plan.endpoints[name].plan) if other else floats([])
        ve = _at_same_cuts(rows, other, estimates, name, "min_estimate")
        too_low[conditions.wanted_estimates()[name]] = ~reaches(ve, least)
    return replace(rows, awaits=_in_words(too_few), unmet_estimates=_in_words(too_low))


def _at_same_cuts(rows: Looks, other: Looks | None, values: Floats, name: str, key: str) -> Floats:
    """For each of `rows`, the value in the `other` endpoint's row of that date or, without dates, of that number.

    It is NaN where there is no such row, which meets no condition. A table of analyses must give them all.
    """
    same_cut = np.eye(rows.cases.size, values.size, dtype=bool)
    if other and rows.dates is not None and other.dates is not None and not np.isnat(rows.dates).any():
        same_cut = rows.dates[:, None] == other.dates
    missing = ~same_cut.any(axis=1)
    if rows.columns and (missing & ~rows.safety_only).any():
        row = (missing & ~rows.safety_only).argmax() + 1
        problem = f"the plan's conditions name {quoted(name)}, which has no row for its analysis {row}"
        raise InputError(problem, "give both a row for every cut, with the same date", f"conditions.{key}")
    return floats([values[matches][-1] if matches.any() else np.nan for matches in same_cut])


def _estimates(rows: Looks, endpoint: EndpointPlan) -> Floats:
    """The VE at each row, by the endpoint's primary analysis."""
    ratios = exposure_ratios(rows, endpoint.ratio)
    ve = floats(ve_from_split(rows.vaccine, rows.control, ratios))
    for row, analysis in primary_analyses(endpoint, rows, ratios).items():
        ve[row] = analysis.estimate
    return ve


def _in_words(failing: Mapping[str, Bools]) -> NDArray[np.str_] | None:
    """For each row, the conditions that it fails as one phrase; empty where it fails none."""
    if not failing:
        return None
    words = np.array(list(failing))
    return np.array([listing(words[row].tolist()) if row.any() else "" for row in np.transpose(list(failing.values()))])
