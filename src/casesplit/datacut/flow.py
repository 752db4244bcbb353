"""The flow of participants through a trial, as the CONSORT statement has it: dosing, follow-up and analysis.

Each step divides the list of participants into groups that add up to everyone. The tables and the diagram both count
these groups, so they cannot disagree.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import polars as pl

from casesplit.cohorts.records.layout import conditions
from casesplit.core.arrays import Bools
from casesplit.core.options import codes
from casesplit.core.rounding import counted
from casesplit.data.columns import spelling
from casesplit.data.settings import DataSettings
from casesplit.datacut.outcomes import NO_RECORD, NOT_DOSED
from casesplit.datacut.participants import DOSE, EXCLUSION, dose_columns, set_column, set_labels
from casesplit.plan.plan import Plan

_MOST_REASONS = 20
_NO_REASON = "Reason not recorded"
_STATUSES = {
    "ongoing": "In follow-up at the data cut",
    "completed": "Completed",
    "ended": "Reached the end of recorded follow-up",
    "discontinued": "Discontinued",
}
_NOT_ANALYSED = {
    "another_arm": "In another arm",
    "not_concurrent": "Not randomised concurrently with the vaccine arm",
    NOT_DOSED: "Did not receive the dose from which cases count",
    "outside_population": "Outside the analysis set",
    NO_RECORD: "No record of this endpoint",
    "missing_value": "Missing a value that the analysis needs",
    "dosed_after_cut": "Follow-up for cases starts after the data cut",
    "case_before_lag": "Had a case before cases began to count",
    "no_follow_up": "Not followed to the day from which cases count",
    "not_at_risk": "Never at risk: outside the risk windows, or in an excluded period",
}


class Group(NamedTuple):
    """Some rows of the list. Without `rows` it is only a heading. A deeper group is part of the one above it."""

    label: str
    rows: Bools | None = None
    depth: int = 0


def indented(groups: list[Group]) -> list[Group]:
    return [group._replace(depth=group.depth + 1) for group in groups]


def follow_up(people: pl.DataFrame) -> list[Group]:
    """Who is still followed, who has completed, and who has discontinued and why."""
    groups = []
    for status, label in _STATUSES.items():
        rows = (people["status"] == status).to_numpy()
        if rows.any() or status in ("ongoing", "discontinued"):
            groups.append(Group(label, rows))
    return groups + _by_reason(people["reason"], rows)


def deaths(people: pl.DataFrame) -> list[Group]:
    """Those who have died, if the data say."""
    return [Group("Died", people["died"].to_numpy())] if "died" in people.columns else []


def doses(plan: Plan, people: pl.DataFrame) -> list[Group]:
    """Who has had no dose, and who has had each one. Empty if the data give no date of the first."""
    headings = codes(plan.data.doses)
    given = {}
    for column in dose_columns(people.columns):
        number = int(column.removeprefix(DOSE))
        label = plan.report.labels.get(headings[number - 1]) if headings else None
        given[label or f"Dose {number}"] = people[column].is_not_null().to_numpy()
    if "first_dose" not in people.columns:
        return [Group(label, rows) for label, rows in given.items()]
    dosed = people["first_dose"].is_not_null().to_numpy()
    each = [Group(label, rows, 1) for label, rows in given.items()]
    return [Group("Received at least one dose", dosed), *each, Group("Received no dose", ~dosed)]


def analysis_sets(plan: Plan, people: pl.DataFrame) -> dict[str, list[Group]]:
    """By the label of each set that the data flag: who is in it, and who is not and why."""
    sets = {}
    for flag, label in set_labels(plan).items():
        if set_column(flag) not in people.columns:
            continue
        included = people[set_column(flag)].fill_null(False).to_numpy()
        if label == safety_set_label(plan) and "first_dose" in people.columns:
            included = included & people["first_dose"].is_not_null().to_numpy()  # as it stood at the cut
        reasons = _by_reason(_why_excluded(flag, people), ~included)
        sets[label] = [Group("Included", included), Group("Excluded", ~included), *reasons]
    return sets


def safety_set_label(plan: Plan) -> str | None:
    labels = {spelling(flag): label for flag, label in set_labels(plan).items()}
    return labels.get(spelling(plan.sections.safety.get("population", "SAFFL")))


def _why_excluded(flag: str, people: pl.DataFrame) -> pl.Series:
    """Each person's reason for being outside a set, if they are: the data's own, or else a dose that they missed."""
    reasons = [pl.col(column) for column in people.columns if column == EXCLUSION + spelling(flag)]
    if "first_dose" in people.columns:
        reasons.append(pl.when(pl.col("first_dose").is_null()).then(pl.lit("Received no dose")))
    if numbered := dose_columns(people.columns):
        missed = pl.any_horizontal(pl.col(numbered).is_null())
        reasons.append(pl.when(missed).then(pl.lit("Did not receive every dose")))
    return people.with_columns(why=pl.coalesce(*reasons, pl.lit(None, pl.String)))["why"]


def origin_of(plan: Plan, data: DataSettings, origin: str) -> str:
    """What time runs from, such as "dose 2". The plan's words for it override `origin`, which is the data's."""
    if not data.dose:
        return origin
    if plan.report.label_of(data.dose) != data.dose:
        return plan.report.label_of(data.dose)
    names = {spelling(heading): f"dose {number}" for number, heading in enumerate(codes(data.doses), start=1)}
    names |= {spelling(heading): "randomisation" for heading in ("RANDDT", *codes(data.randomised))}
    return names.get(spelling(data.dose), origin)


def _reasons_not_analysed(data: DataSettings, origin: str) -> dict[str, str]:
    """Each reason in words, with the dose and the day from which cases count where there is one of each."""
    labels = dict(_NOT_ANALYSED)
    if re.fullmatch(r"(?i)the dose|dose \d+", origin):
        labels[NOT_DOSED] = f"Did not receive {origin}"
    if data.lag and not data.risk_window:
        labels["case_before_lag"] = f"Had a case less than {counted(data.lag, 'day')} after {origin}"
        labels["no_follow_up"] = f"Followed for less than {counted(data.lag, 'day')} after {origin}"
    elif not data.risk_window:
        labels |= {"case_before_lag": f"Had a case before {origin}", "no_follow_up": f"No follow-up after {origin}"}
    return labels


def analysis(
    plan: Plan, data: Mapping[str, Any], origin: str, people: pl.DataFrame, outcomes: pl.DataFrame
) -> list[Group]:
    """Who is in the analysis with these keys of [data], whose time runs from `origin`, and who is not and why."""
    settings = DataSettings(**data)
    reasons, labels = outcomes["reason"], _reasons_not_analysed(settings, origin_of(plan, settings, origin))
    population = next(iter(codes(data.get("population"))), "")
    if set_column(population) in people.columns:
        # An ADTTE often has no record of those who are outside the set, which is the more telling reason.
        outside = (reasons == NO_RECORD) & ~people[set_column(population)].fill_null(False)
        reasons = reasons.set(outside, "outside_population")
    if name := analysis_set_of(plan, data):
        labels["outside_population"] = f"Not in the set: {name}"
        if re.search(r" (set|population)( \(\w+\))?$", name) and ";" not in name:
            labels["outside_population"] = f"Not in the {name[0].lower() if name[1].islower() else name[0]}{name[1:]}"
    analysed = (reasons == "analysed").to_numpy()
    excluded = [
        Group(label, (reasons == reason).to_numpy(), 1) for reason, label in labels.items() if reason in reasons
    ]
    return [Group("Analysed", analysed), Group("Not analysed", ~analysed), *excluded]


def analysis_set_of(plan: Plan, data: Mapping[str, object]) -> str:
    """The `population` of these keys of [data], by the user's labels; "" for everyone."""
    labels = {spelling(flag): label for flag, label in set_labels(plan).items()}
    parts = []
    for population in codes(data.get("population"))[:1]:
        for heading, value in conditions(population):
            is_flag = value is None or value.upper() == "Y"
            if is_flag and spelling(heading) in labels:
                parts.append(labels[spelling(heading)])
            elif is_flag and plan.report.label_of(heading) != heading and heading.upper().endswith("FL"):
                parts.append(plan.report.label_of(heading))
            else:
                parts.append(plan.report.label_of(heading) + (f": {value}" if value else ""))
    return "; ".join(parts)


def _by_reason(reasons: pl.Series, rows: Bools) -> list[Group]:
    """The commonest first. Where there are very many, they are free text, and the rare ones go together."""
    if not reasons.filter(rows).count():
        return []
    text = reasons.fill_null(_NO_REASON).alias("reason")
    counts = text.filter(rows).value_counts().sort("count", "reason", descending=[True, False])
    shown = counts if counts.height <= _MOST_REASONS else counts.filter(pl.col("count") > 1).head(_MOST_REASONS)
    groups = [Group(reason, rows & (text == reason).to_numpy(), 1) for reason in shown["reason"]]
    if shown.height < counts.height:
        groups.append(Group("All other reasons", rows & ~text.is_in(shown["reason"].to_list()).to_numpy(), 1))
    return groups
