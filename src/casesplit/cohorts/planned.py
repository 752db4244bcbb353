"""A cohort under its trial's plan: the settings that the plan gives, and the checks that the two agree."""

import datetime
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from casesplit.cohorts import extracts
from casesplit.cohorts.follow_up import FollowUp
from casesplit.cohorts.results import AnalysedCohort
from casesplit.core.errors import InputError, option
from casesplit.core.percent import as_typed, efficacy
from casesplit.core.rounding import counted, number, stated, versus
from casesplit.core.split import ARMS
from casesplit.data.dates import DAYS_IN
from casesplit.data.looks import Looks, are_counts, table_of_counts
from casesplit.data.settings import DataSettings
from casesplit.data.source import TableLike, as_source
from casesplit.designs.endpoint_design import Design
from casesplit.designs.solve import solved
from casesplit.inference.primary import PrimaryAnalysis
from casesplit.inference.settings import settings
from casesplit.monitoring.endpoint_monitoring import Monitoring, monitor_looks
from casesplit.monitoring.harm import CaseRecord
from casesplit.monitoring.monitor import read_trial_looks
from casesplit.monitoring.primary_analyses import allowing_for
from casesplit.plan.endpoint import EndpointPlan
from casesplit.plan.file import data_path

# Adjudication may take back a case or two after an interim analysis, but not more than this share of them.
_WITHDRAWN = 0.05
# How far the split of the same number of cases may move as late ones are confirmed: a number, or a share of them.
_LATE_CASES, _LATE_SHARE = 3, 0.15
# Arms this much further from the plan's ratio, and by this many standard errors, were randomised under another.
_OTHER_RATIO, _BEYOND_CHANCE = 1.4, 4


def options_under(plan: EndpointPlan, given: Mapping[str, Any]) -> dict[str, Any]:
    """The analysis options: those given, and else the plan's. The null can only be the plan's."""
    if "null" in given and not math.isclose(null := efficacy("null", given["null"]), plan.null_ve, abs_tol=1e-12):
        raise InputError(
            f"null is {stated(null)}, but the plan's null_ve is {stated(plan.null_ve)}",
            f"leave out {option('null')}, or analyse without the plan",
            "null",
        )
    planned = {"null": as_typed(plan.null_ve), "prior": plan.prior, "level": 1 - 2 * plan.alpha}
    # Never the default's two risks for a common disease, since the table must show the test that decides.
    planned["method"] = "wald" if plan.success.test == "wald" else "exact"
    return planned | dict(given)


def with_data_section(
    design: Design, table: TableLike, adsl: TableLike, data: DataSettings
) -> tuple[TableLike, TableLike, DataSettings]:
    """The tables and settings that were given, with the plan's [data] for whatever was not."""
    plan = design.trial_plan
    if plan is None or not plan.primary.data:
        return table, adsl, data
    planned = plan.primary.settings
    source = as_source(table)
    source = replace(source, **{key: value for key, value in planned.reading().items() if not getattr(source, key)})
    if adsl is None and planned.adsl:
        adsl = replace(source, table=data_path(plan.folder, planned.adsl), columns={}, sheet=None, name=None)
    return source, adsl, data.over(planned)


def under(cohort: AnalysedCohort, plan: EndpointPlan) -> AnalysedCohort:
    """With the plan's settings and its own analysis. A posterior is shown if the plan rests on one, or on request."""
    posterior_asked = not {"prior", "thresholds"}.isdisjoint(cohort.given)
    chosen = settings(**options_under(plan, cohort.given))
    chosen = replace(
        chosen, shows_posterior=posterior_asked or plan.rests_on_prior, under_a_plan=True, effect=plan.effect
    )
    statistic, choices = plan.success.test, cohort.choices
    if plan.clusters and not choices.cluster:
        raise InputError("the plan randomises clusters", f"name their column with {option('cluster')}", "cluster")
    if statistic == "cox" and not choices.has_case_times:
        problem = 'the plan\'s statistic is "cox", which needs the time of each case'
        raise InputError(problem, "the table does not give it", "plan")
    choices = replace(choices, statistic=statistic, poisson=choices.poisson or statistic == "poisson")
    return replace(cohort, settings=chosen, choices=choices)


def joined(cohort: AnalysedCohort, run: Monitoring) -> AnalysedCohort:
    """A cohort with its interim and final analyses, once it is clear that they are of one trial."""
    plan = run.design.plan
    require_same_ratio(plan, cohort.follow_up)
    require_same_cases(run.looks, cohort.follow_up)
    return replace(as_decided(under(cohort, plan), run), monitoring=run)


def judged(cohort: AnalysedCohort, design: Design, dates: Sequence[datetime.date], table: TableLike) -> AnalysedCohort:
    """With the decision at the analyses: those in `table`, those that the records give at `dates`, or the only one."""
    require_same_ratio(design.plan, cohort.follow_up)
    if dates:
        looks = _with_analyses(design, cohort, dates)
    elif table is not None:
        looks = _looks_in_table(design, cohort, table)
    elif len(design.bounds) == 1:
        looks = replace(_read(design, _only_look(cohort)), primary=np.array([cohort.estimation.primary]))
    else:
        remedy = f"give their cut-off dates with {option('look_dates')}, or their table with {option('looks_taken')}"
        raise InputError("the plan has interim analyses, so it needs to know which have been done", remedy, "plan")
    try:
        run = monitor_looks(design, looks, level=cohort.given.get("level"), cases=_watched(cohort, design))
    except InputError as error:
        if error.field not in ("success.statistic", "se"):
            raise
        remedy = (
            f"add them to the table of analyses, or have them fitted from these records with {option('look_dates')}"
        )
        raise InputError(error.problem, remedy, "looks_taken") from None
    return replace(as_decided(cohort, run), monitoring=run)


def as_decided(cohort: AnalysedCohort, run: Monitoring) -> AnalysedCohort:
    """The cohort, led by the exact test if that stood in for Wald's in deciding on these very cases."""
    row = run.looks.cases.size - 1
    same_cases = [run.looks.vaccine[row], run.looks.control[row]] == cohort.estimation.cases.tolist()
    if same_cases and run.exact_stands_in(row):
        return replace(cohort, choices=replace(cohort.choices, exact_stands_in=True))
    return cohort


def _read(design: Design, table: TableLike) -> Looks:
    return next(iter(read_trial_looks(solved(design), table).values()))


def _with_analyses(design: Design, cohort: AnalysedCohort, dates: Sequence[datetime.date]) -> Looks:
    """The rows at these dates, each with its primary analysis."""
    looks = extracts.looks_at(cohort.follow_up, dates, cohort.choices, cohort.settings)
    primary = np.array([estimation.primary for estimation in looks.values()])
    return replace(_read(design, extracts.looks_table(looks, with_estimates=False)), primary=primary)


def _looks_in_table(design: Design, cohort: AnalysedCohort, table: TableLike) -> Looks:
    """A table's rows, once they are known to be this cohort's. A row with no estimate takes that of the records."""
    looks = _read(design, table_of_counts(table) if are_counts(table) else table)
    choices = cohort.choices
    require_same_cases(looks, cohort.follow_up)
    allows_for = allowing_for(
        clusters=choices.cluster, episodes=choices.episodes, crossover=choices.crossover, strata=choices.strata
    )
    if not allows_for and cohort.estimation.model is None:
        return looks
    primary = np.full(looks.cases.size, None)
    for row in range(looks.cases.size):
        if looks.log_ratio is None or np.isnan(looks.log_ratio[row]):
            primary[row] = _primary_of_row(cohort, looks, row)
    return replace(looks, primary=primary, allows_for=allows_for)


def _primary_of_row(cohort: AnalysedCohort, looks: Looks, row: int) -> PrimaryAnalysis | None:
    """The primary analysis of the records that have exactly this row's cases: all of them, or those by its date."""
    candidates = [cohort]
    if looks.dates is not None and not np.isnat(looks.dates[row]) and cohort.follow_up.records.outcomes.has_dates:
        candidates.insert(0, cohort.at(looks.dates[row].item()))
    for candidate in candidates:
        if candidate.estimation.cases.tolist() == [looks.vaccine[row], looks.control[row]]:
            return candidate.estimation.primary
    return None


def _watched(cohort: AnalysedCohort, design: Design) -> CaseRecord | None:
    """Every case in order, if these are the cases that the harm boundary monitors and their dates are known."""
    outcomes = cohort.follow_up.records.outcomes
    if not (design.harm and design.harm.counts_primary and cohort.choices.has_case_times and outcomes.has_dates):
        return None
    return CaseRecord(*(column.to_numpy() for column in extracts.case_table(cohort.follow_up)))


def _only_look(cohort: AnalysedCohort) -> dict[str, list[Any]]:
    """The cohort's totals as a table of analyses with one row."""
    cases, time, people = cohort.totals.tolist()
    pairs = (
        {"cases": cases, "time": time} if cohort.choices.has_person_time else {"cases": cases, "participants": people}
    )
    table = {f"{arm}_{kind}": [value] for kind, pair in pairs.items() for arm, value in zip(ARMS, pair, strict=True)}
    if cohort.follow_up.cut:
        table["date"] = [cohort.follow_up.cut]
    return table


def follow_up_for(
    plan: EndpointPlan, lag: float | None, limit: float | None, unit: str = "days", *, has_case_times: bool = True
) -> tuple[float, float | None]:
    """The lag and the limit of follow-up, from the dose and in `unit`. The plan counts both from enrolment."""
    if not has_case_times:  # whoever made the table has applied them
        return lag or 0, limit
    planned_lag = plan.incidence.lag_days if plan.incidence else 0
    if lag is None and planned_lag:
        raise InputError(
            f"the plan counts cases from {counted(planned_lag, 'day')} after enrolment, and no lag is given",
            f"give {option('lag')}, the time from the table's dose until cases count; it is {planned_lag:g} days "
            "only if that dose is at enrolment",
            "lag",
        )
    if limit is not None or plan.follow_up_months is None:
        return lag or 0, limit
    if not unit:
        raise InputError(
            f"the plan follows each participant for {plan.follow_up_months:g} months, but the table's unit is unknown",
            f"name it with {option('time_unit')}",
            "time_unit",
        )
    days_per_unit = DAYS_IN[unit.removesuffix("s")]
    before_dose = max(0, planned_lag - (lag or 0) * days_per_unit)
    return lag or 0, (plan.follow_up_months * DAYS_IN["month"] - before_dose) / days_per_unit


def require_same_ratio(plan: EndpointPlan, follow_up: FollowUp) -> None:
    """Refuse arms whose sizes are far from the plan's ratio. It counts what was randomised: people, or clusters."""
    vaccine, control = follow_up.sizes
    units = "participants"
    rows = follow_up.intervals
    if rows.cluster is not None:
        vaccine, control = (np.unique(rows.cluster[arm]).size for arm in (rows.vaccine, ~rows.vaccine))
        units = "clusters"
    gap = abs(math.log(vaccine / control / plan.ratio))
    if gap > max(math.log(_OTHER_RATIO), _BEYOND_CHANCE * math.sqrt(1 / vaccine + 1 / control)):
        raise InputError(
            f"the plan's ratio is {number(plan.ratio)}, but the arms have {versus(vaccine, control)} {units}",
            f"check that the plan is this trial's, and the codes of {option('vaccine')} and {option('control')}",
            "plan",
        )


def require_same_cases(looks: Looks, follow_up: FollowUp) -> None:
    """Refuse analyses that cannot be of these records, which may hold cases that came or were confirmed later.

    No analysis may have far more cases in an arm than the records. With dates, its split must also be near that of the
    records' first cases.
    """
    rows = follow_up.intervals
    cases, _, _ = rows.totals()
    in_looks = np.array([looks.vaccine, looks.control])
    in_records = np.tile(cases[:, None], looks.cases.size)
    bad = (in_looks - in_records > _WITHDRAWN * in_looks).any(axis=0)
    if follow_up.records.outcomes.has_dates and not bad.any():
        order = np.argsort(follow_up.case_days("an interim analysis"), kind="stable")
        sizes = np.minimum(looks.cases, order.size)
        vaccine = np.append(0, np.cumsum(rows.vaccine[rows.case][order]))[sizes]
        in_records = np.array([vaccine, sizes - vaccine])
        bad = np.abs(vaccine - looks.vaccine) > np.maximum(_LATE_CASES, _LATE_SHARE * sizes)
    if not bad.any():
        return
    look = np.flatnonzero(bad)[-1]
    size = in_records[:, look].sum()
    the_records = f"the first {size:,.0f} cases of the records split" if size < cases.sum() else "the records have"
    raise InputError(
        f"analysis {look + 1} had {versus(*in_looks[:, look])} cases, but {the_records} {versus(*in_records[:, look])}",
        "check that the analyses are this trial's, with the same endpoint, analysis set, lag and data cut",
        "looks_taken",
    )
