"""When an endpoint's coming analyses will fall, from the plan's data or a blinded table. No arm is used."""

import datetime
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from casesplit.calendar.forecast.forecast import Forecast, ForecastOptions, forecast_from, pooled_per_counted
from casesplit.calendar.forecast.history import history
from casesplit.calendar.forecast.inputs import read_history
from casesplit.core.errors import READING_KEYWORDS, InputError, option, quoted, suggestion, vocabulary, worded_by
from casesplit.core.options import Day, codes, public
from casesplit.core.percent import Percent
from casesplit.core.prose import capitalised
from casesplit.data.columns import named
from casesplit.data.dates import one_date
from casesplit.data.settings import DataSettings
from casesplit.data.sheet import read_headings
from casesplit.data.source import Source, TableLike, as_source
from casesplit.datacut import outcomes
from casesplit.datacut.arms import planned_arm
from casesplit.datacut.derive import Derivation, derive
from casesplit.datacut.inputs import Inputs
from casesplit.datacut.participants import require_blind_counts
from casesplit.datacut.sections.interface import SECTION_TITLES
from casesplit.designs.solve import PlanLike, solved
from casesplit.designs.trial_design import TrialDesign
from casesplit.plan.data_keys import as_plan_key
from casesplit.plan.endpoint import Endpoint
from casesplit.plan.plan import Plan

# The headings of the table that `cohort --blinded` writes.
_BLINDED_TABLE = ["enrolment_date", "start_date", "case_date", "end_date", "cut_date"]
# The options of `cohort` that name a column, and the role that `forecast` takes it under.
_ROLES = {"dose": "dose_date", "onset": "case_date", "end": "end_date", "weight": "frequency"}
_ROLES |= {role: role for role in ("id", "time", "event", "start")}


@public(group={"steady": "Incidence", "participants": "Enrolment", "by": "Goal"})
def forecast(
    plan: PlanLike,
    data: TableLike | None = None,
    *,
    cut: Day | None = None,
    endpoint: str | None = None,
    files: Mapping[str, str | Path] | None = None,
    steady: bool = False,
    curve: TableLike | None = None,
    season: str | None = None,
    window_days: int | None = None,
    participants: int | None = None,
    pace: float | None = None,
    by: str | float | datetime.date | None = None,
    probability: Percent | None = None,
) -> Forecast:
    """Predict when a running trial will reach the cases for each analysis, from blinded data (event prediction).

    Args:
        plan: The trial's plan. Its [data] say which cases count, as for run; no arm is read.
        data: Participant records of any shape that cohort reads. By default, the plan's table.
        cut: The last day that the data cover, where they have no cut_date.
        endpoint: The endpoint to forecast. By default, the first.
        files: The path of each file that the plan names. No other path is then read.
        steady: Incidence is known to stay level, or to follow the curve exactly. By default it drifts, and may end.
        curve: A table of date and relative rate: the shape that incidence is expected to have.
        season: When a yearly season peaks, such as January or 15 February. Its size is estimated.
        window_days: Estimate incidence from this many days. By default three years; if steady, 56 days or 20 cases.
        participants: The sample size at which enrolment will close, in place of the plan's.
        pace: The accrual rate, in participants a day. By default, that of the last 14 days of enrolment.
        by: Give the probability of each analysis by this date, year or month number. By default the plan's goal.
        probability: Find the extra participants or months that give the final analysis this probability by then.

    Returns:
        The dates of the analyses with their ranges, and any `remedies`, each with its changed plan.

    Examples:
        >>> import casesplit as cs
        >>> plan, table = cs.read_plan(cs.example("pfizer.toml")), cs.example("synthetic-blinded.csv")
        >>> str(forecast(plan, table, cut="2026-06-04", steady=True).looks[1].date.median)
        '2026-07-14'
    """
    design = solved(plan)
    trial = design.plan
    if endpoint is not None and endpoint not in trial.endpoints:
        raise InputError(
            f"the plan has no endpoint {quoted(endpoint)}", suggestion(endpoint, trial.endpoints), "endpoint"
        )
    chosen = trial.endpoints[endpoint] if endpoint else trial.primary
    options = ForecastOptions(
        steady=steady,
        curve=curve,
        season=season,
        window_days=window_days,
        participants=participants,
        pace=pace,
        by=by,
        probability=probability,
    )
    settings, table = chosen.settings, None if data is None else as_source(data)
    if table is not None and settings.table is None:
        return _from_table(design, chosen, table, settings, cut, files, options)
    if table is not None and _is_derived(table, settings):
        result = _from_table(design, chosen, table, DataSettings(), cut, files, options)
        note = "The table is taken to hold just the participants and cases that count, so [data] was not applied."
        return replace(result, assumptions=[note, *result.assumptions])
    if settings.table is None:
        raise InputError("there are no data", "give a table of participants, or name one in the plan's [data]", "data")
    if cut is None:
        problem = "the plan does not say up to which day its cases are complete"
        raise InputError(problem, f"give {option('cut', 'DATE')}", "cut")
    trial, in_place = _efficacy_alone(trial), {}
    if table is not None:
        keys, in_place = _reading(table, settings), {settings.table: table}
        if "enrolment_date" in keys["columns"]:
            keys["randomised"] = keys["columns"].pop("enrolment_date")
        trial = trial.changed(data=keys)
    derivation = derive(trial, Inputs(trial, files, in_place), one_date("cut", cut), rehearsal=True)
    return _from_derivation(design, chosen, derivation, options)


def _reading(table: Source, data: DataSettings) -> dict[str, Any]:
    """The plan's options for reading its table, with those that came with this one."""
    columns = {"onset_date" if role == "case_date" else role: heading for role, heading in table.columns.items()}
    given = {key: value for key in READING_KEYWORDS if (value := getattr(table, key))}
    merged = {"columns": {**data.columns, **columns}, "ignore": [*codes(data.ignore), *table.ignore]}
    return data.reading() | given | merged


def _is_derived(table: Source, data: DataSettings) -> bool:
    """Whether this is a blinded table made from the plan's records, rather than another extract of them."""
    headings = read_headings(table)
    has_dates = all(named(table.columns.get(role, role), headings) for role in ("enrolment_date", "case_date"))
    return headings == _BLINDED_TABLE or (has_dates and not named(data.dose or "dose_date", headings))


def _efficacy_alone(plan: Plan) -> Plan:
    """The plan without its other sections. [safety] stays if it has the only ADSL, which the list may need."""
    unneeded = [name for name in SECTION_TITLES if name in plan.keys]
    if plan.sections.safety.get("adsl") and not plan.data.adsl:
        unneeded.remove("safety")
    return plan.changed(**dict.fromkeys(unneeded)) if unneeded else plan


def _from_table(
    design: TrialDesign,
    endpoint: Endpoint,
    table: Source,
    data: DataSettings,
    cut: Day | None,
    files: Mapping[str, str | Path] | None,
    options: ForecastOptions,
) -> Forecast:
    as_option = vocabulary()

    def wording(keyword: str, value: object) -> str:
        """`forecast` lacks most of the options of `cohort`. It takes them as roles, or from the plan."""
        if keyword in ("cut", *READING_KEYWORDS):
            return as_option(keyword, value)
        if keyword in _ROLES and not isinstance(value, list):
            return as_option("columns", {_ROLES[keyword]: value or "HEADING"})
        return f"{as_plan_key(keyword, value)} in the plan"

    require_blind_counts(design.plan)
    adsl = None
    if data.adsl:
        adsl = Inputs(_efficacy_alone(design.plan), files).beside(data.adsl, data.reading())
    with worded_by(wording):
        past = read_history(replace(table, **_reading(table, data)), adsl, data, endpoint.plan, cut)
    return forecast_from(design, endpoint.name, past, options)


def _from_derivation(
    design: TrialDesign, endpoint: Endpoint, derivation: Derivation, options: ForecastOptions
) -> Forecast:
    """The forecast among everyone in the list of participants who was randomised while the endpoint's arm was open."""
    cut, everyone = derivation.cut, derivation.participants
    assert cut is not None
    opens, closes = planned_arm(design.plan, endpoint).window
    if opens and opens > cut:
        raise InputError("its arm has yet to open", field="cut")
    if closes and closes > cut:
        raise InputError("its arm has yet to close", field="cut")
    listed = everyone.filter(pl.col("randomised").is_between(opens or datetime.date.min, closes or cut))
    if options.participants is None and closes:
        options = replace(options, participants=listed.height)
    elif options.participants is None and opens and endpoint.plan.participants:
        options = replace(options, participants=listed.height + max(endpoint.plan.participants - everyone.height, 0))

    follow_up = outcomes.pooled(derivation.endpoints[endpoint.name].everyone.follow_up)
    ongoing = outcomes.people_of(follow_up)["id"].is_in(listed.filter(status="ongoing")["id"].implode())
    headings = {role: heading for role, heading in follow_up.records.columns.items() if role != "arm"}
    past = history(
        replace(follow_up, records=replace(follow_up.records, columns=headings)),
        episodes=endpoint.settings.episodes,
        enrolment=listed["randomised"].cast(pl.Int32).to_numpy().astype(np.float64),
        ongoing=ongoing.fill_null(False).to_numpy(),
    )
    return forecast_from(design, endpoint.name, past, options)


def forecasts(design: TrialDesign, derivation: Derivation) -> dict[str, Forecast | str]:
    """For the open report: the forecast of each endpoint that has analyses of its own to come, or why there is none."""
    by_name: dict[str, Forecast | str] = {}
    for name, endpoint in design.plan.endpoints.items():
        final_cases = round(design.designs[name].total * pooled_per_counted(design, name))
        if endpoint.keys.follows or derivation.endpoints[name].people["cases"].sum() >= final_cases:
            continue
        try:
            with worded_by(lambda keyword, _: f"forecast's {keyword}"):
                by_name[name] = _from_derivation(design, endpoint, derivation, ForecastOptions())
        except InputError as error:
            why = f"{error.problem}; give enrolment.participants" if error.field == "participants" else str(error)
            by_name[name] = f"{capitalised(why)}."
    return by_name
