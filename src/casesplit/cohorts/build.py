"""From the [data] settings to a cohort: the one way in which `cohort` and `run` build an analysis."""

import datetime
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from casesplit.cohorts import refusals
from casesplit.cohorts.estimation import Choices
from casesplit.cohorts.follow_up import FollowUp
from casesplit.cohorts.records.layout import COLUMN_ROLES, EVERYONE, Layout, SharedTable, conditions, key_of
from casesplit.cohorts.records.records import Records, read_records
from casesplit.cohorts.results import AnalysedCohort
from casesplit.core import checks
from casesplit.core.arrays import Floats
from casesplit.core.errors import InputError, choice, option, quoted
from casesplit.core.options import Day
from casesplit.data.dates import UNITS, one_date
from casesplit.data.settings import DataSettings, Selection, texts
from casesplit.data.source import TableLike
from casesplit.inference.confidence.methods import METHODS
from casesplit.inference.settings import settings
from casesplit.survival.cox import TIES

if TYPE_CHECKING:
    from casesplit.plan.endpoint import EndpointPlan

TIMESCALES = ("follow-up", "calendar")
DAY_COUNTS = ("inclusive", "elapsed")
OFFSETS = ("time", "none")
MODELS = ("cox", "poisson")


def build_cohort(
    table: TableLike,
    adsl: TableLike,
    data: DataSettings,
    selection: Selection,
    *,
    options: Mapping[str, Any] | None = None,
    plan: "EndpointPlan | None" = None,
) -> AnalysedCohort:
    """Read the records, and set up their analysis. No figure is computed yet, and an empty arm is not refused.

    `options` are those of `analyze`. A `plan` gives the follow-up, null, level, prior and statistic.
    """
    given = data.inference() | dict(options or {})
    model = choice("method", given.get("method") or "exact", [*METHODS, *MODELS])
    if model in MODELS:
        del given["method"]
    inference = settings(**given)
    follow_up = read_follow_up(table, adsl, data, selection, plan=plan)
    choices = _choices(data, selection, follow_up.records)
    if model in MODELS:
        refusals.of_model(model, choices, plan.success.test if plan else model)
        choices = replace(choices, statistic=model, poisson=choices.poisson or model == "poisson")
    refusals.of_choices(follow_up, choices)
    if choices.cut_at_case:
        follow_up = replace(follow_up, cut=follow_up.date_of_case(choices.cut_at_case))
    cohort = AnalysedCohort(follow_up, choices, inference, given)
    if plan is None:
        return cohort
    from casesplit.cohorts import planned

    return planned.under(cohort, plan)


def read_follow_up(
    table: TableLike,
    adsl: TableLike,
    data: DataSettings,
    selection: Selection,
    *,
    plan: "EndpointPlan | None" = None,
    blind: bool = False,
) -> FollowUp:
    """Read the records, and follow their first analysis set from the lag to the limit or the cut.

    If `blind`, no arm is read and every row counts as a control. The table may then give the cut itself.
    """
    cut = _date("cut", selection.cut)
    dosed = _date("dosed_from", selection.dosed_from), _date("dosed_to", selection.dosed_to)
    refusals.of_options(_options_in_use(data, selection, planned=plan is not None))
    for name, days in (("follow_up_limit", data.follow_up_limit), ("risk_window", data.risk_window)):
        if days is not None:
            checks.amounts(name, days)
    if data.refractory:
        checks.amounts("refractory", data.refractory)
    layout = replace(_layout(data, cut, table if isinstance(table, SharedTable) else None), blind=blind)
    records = _read(table, adsl, data, layout)
    cut = cut or records.cut
    lag, limit, refractory = (
        None if days is None else records.from_days(days) for days in (data.lag, data.follow_up_limit, data.refractory)
    )
    has_case_times = records.outcomes.has_person_time and data.count is None
    if plan is not None:
        from casesplit.cohorts import planned

        lag, limit = planned.follow_up_for(plan, lag, limit, records.time_unit, has_case_times=has_case_times)
    follow_up = FollowUp(
        records,
        records.populations[0],
        lag=lag or 0.0,
        cut=cut,
        limit=limit or math.inf,
        dosed=dosed,
        refractory=refractory or 0,
        strata=layout.strata,
        risk_window=data.risk_window or math.inf,
    )
    refusals.of_follow_up(follow_up, has_case_times=has_case_times)
    return follow_up


def _options_in_use(data: DataSettings, selection: Selection, *, planned: bool) -> set[str]:
    """The names of the options that are set, for `refusals.of_options` to hold against each other."""
    values = {**vars(data), **vars(selection), "plan": planned}
    in_use = {name for name in refusals.RELATED_OPTIONS if values.get(name)}
    # For these, 0 or an empty value is a setting too.
    return in_use | {name for name in ("unblinded", "blackout", "risk_window") if values[name] is not None}


def _subgroups(data: DataSettings) -> tuple[str, ...]:
    return texts([*texts(data.season), *texts(data.by)])


def _strata(data: DataSettings) -> tuple[str, ...]:
    return texts([*texts(data.season), *texts(data.strata)])


def _layout(data: DataSettings, cut: datetime.date | None, shared: SharedTable | None) -> Layout:
    """Which columns to read, and as what. A season is both a subgroup and a stratum."""
    roles = {
        "arm": data.arm,
        "id": data.id,
        "time": data.time,
        "event": data.event,
        "dose_date": data.dose,
        "onset_date": data.onset,
        "start": data.start,
        "frequency": data.weight,
        "vaccinated": data.vaccinated,
        "count": data.count,
    }
    strata = _strata(data)
    durations = {"lag": data.lag, "follow_up_limit": data.follow_up_limit, "refractory": data.refractory}
    modelled = texts([*strata, *texts(data.factors), *texts(data.cluster)])
    return Layout(
        roles={role: heading for role, heading in roles.items() if heading is not None},
        ends=texts(data.end),
        doses=texts(data.doses) if data.risk_window else (),
        time_unit=choice("time_unit", data.time_unit, UNITS) if data.time_unit else "",
        durations=tuple(name for name, days in durations.items() if days),
        groups=texts([*_subgroups(data), *modelled]),
        modelled=modelled,
        numbers=texts(data.covariates),
        vaccine=texts(data.vaccine),
        control=texts(data.control),
        case=texts(data.case),
        param=data.param,
        populations=texts(data.population) or (EVERYONE,),
        inclusive=choice("day_count", data.day_count or "inclusive", DAY_COUNTS) == "inclusive",
        ongoing=data.ongoing,
        exclude_missing=data.exclude_missing,
        cut=cut,
        season=data.season,
        cluster=data.cluster,
        strain=data.strain,
        periods=texts([*strata, *_subgroups(data)]),
        strata=strata,
        episodes=data.episodes or data.count is not None,
        crossover_dates=_crossover_dates(data.unblinded, data.blackout),
        shared=shared,
    )


def _read(table: TableLike, adsl: TableLike, data: DataSettings, layout: Layout) -> Records:
    """The records. A refusal's `field` becomes the option that named the column at fault."""
    try:
        return read_records(layout.shared.table if layout.shared else table, adsl, layout)
    except InputError as error:
        headings = {
            "population": [heading for population in layout.populations for heading, _ in conditions(population)],
            "by": _subgroups(data),
            "strata": layout.strata,
            "factors": texts(data.factors),
            "covariates": layout.numbers,
            "season": texts(data.season),
            "cluster": texts(data.cluster),
            "strain": texts(data.strain),
        }
        options = {key_of(heading): option for option, named in headings.items() for heading in named}
        options |= {field.key: option for option, field in COLUMN_ROLES.items()} | {"frequency": "weight"}
        for part in error.parts:
            part.field = options.get(part.field or "", part.field)
        raise


def _choices(data: DataSettings, selection: Selection, records: Records) -> Choices:
    """The models and breakdowns that were asked for, given the shape that the records turn out to have."""
    outcomes = records.outcomes
    crossover = records.vaccinated is not None or records.switches
    without_dose = outcomes.start is not None and "dose_date" not in records.columns
    timescale = data.timescale or ("calendar" if crossover or without_dose else "follow-up")
    factors = texts(data.factors)
    windows = _times("windows", data.windows)
    cut_at_case = selection.cut_at_case
    return Choices(
        by=_subgroups(data),
        strata=_strata(data),
        season=data.season,
        ties=choice("ties", data.ties or "efron", TIES),
        calendar=choice("timescale", timescale, TIMESCALES) == "calendar",
        covariates=texts(data.covariates),
        factors=factors,
        poisson=data.poisson or (not outcomes.has_person_time and bool(data.covariates or factors)),
        offset=choice("offset", data.offset or "time", OFFSETS) == "time" and outcomes.has_person_time,
        risk_at=_times("risk_at", data.risk_at),
        windows=windows if data.waning or windows.size else None,
        cut_at_case=None if cut_at_case is None else checks.count("cut_at_case", cut_at_case, least=1),
        has_person_time=outcomes.has_person_time,
        has_case_times=outcomes.has_person_time and data.count is None,
        crossover=crossover,
        episodes=data.episodes or data.count is not None,
        cluster=data.cluster,
    )


def _date(name: str, value: Day | None) -> datetime.date | None:
    return None if value is None else one_date(name, value)


def _times(name: str, values: Any) -> Floats:
    times = np.unique(checks.numbers(name, values))
    for time in times:
        checks.require(name, time, np.asarray(np.isfinite(time) & (time >= 0)), "it must be a number, 0 or more")
    return times


def _crossover_dates(unblinded: Any, blackout: Any) -> dict[str, str]:
    """The options `unblinded` and `blackout` by their roles. Each value is a heading, or one time for everyone."""
    dates = {} if unblinded is None else {"unblinded": str(unblinded)}
    if blackout is None:
        return dates
    if isinstance(blackout, str) or not np.iterable(blackout) or len(ends := list(blackout)) != 2:
        remedy = f"give its start and its end, as in {option('blackout', ['2021-03-01', '2021-04-15'])}"
        raise InputError(f"blackout is {quoted(blackout)}", remedy, "blackout")
    return dates | dict(zip(("blackout_start", "blackout_end"), map(str, ends), strict=True))
