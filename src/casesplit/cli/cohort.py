"""casesplit cohort"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, TypeAlias

from cyclopts import Parameter

import casesplit as cs
from casesplit.cli.options import DEFAULT_ANALYSIS, DEFAULT_READING, AnalysisOptions, Reading
from casesplit.cli.output import TERMINAL, Output, Wanted
from casesplit.core.combined import Combined
from casesplit.core.errors import InputError
from casesplit.core.percent import as_typed
from casesplit.core.result import Result
from casesplit.data.frames import FRAME_FORMATS, write_frame

Heading: TypeAlias = Annotated[str | None, Parameter(metavar="COLUMN")]
Headings: TypeAlias = Annotated[tuple[str, ...], Parameter(consume_multiple=True, metavar="COLUMN", show_default=False)]
Codes: TypeAlias = Annotated[tuple[str, ...], Parameter(metavar="CODE", show_default=False, json_list=False)]
Times: TypeAlias = Annotated[tuple[float, ...], Parameter(consume_multiple=True, metavar="TIME", show_default=False)]


@Parameter(name="*", group="Columns")
@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    arm: Heading = None
    "The column of arms. In ADaM it is TRTP unless given."
    vaccine: Codes = ()
    "The vaccine arm's code. Repeat the option to pool arms."
    control: Codes = ()
    "The control arm's code, where there are more than two arms."
    id: Heading = None
    "The column of participant ids, which must be distinct."
    time: Heading = None
    "Follow-up time, in any one unit."
    event: Heading = None
    "Whether follow-up ended in a case: 1 or 0, yes or no."
    case: Codes = ()
    "The event column's code for a case; all others are then censored."
    dose: Heading = None
    "The date of the dose from which time runs."
    onset: Heading = None
    "The date of onset, empty where there was no case."
    end: Heading = None
    "The date on which follow-up ended."
    param: str | None = None
    "The PARAMCD to analyse, where an ADTTE has several."


@Parameter(name="*", group="Who and when")
@dataclass(frozen=True, kw_only=True)
class FollowUpOptions:
    population: Annotated[tuple[str, ...], Parameter(consume_multiple=True, show_default=False)] = ()
    "A flag's column, COLUMN=VALUE, or all; join conditions with &. The first population is the main one."
    exclude_missing: bool = False
    "Leave out and count the rows that lack a value, instead of refusing them."
    lag: float = 0
    "The time from the dose until cases count."
    day_count: str = "inclusive"
    "With dates, whether person-time counts its first day (inclusive) or not (elapsed)."
    cut: Annotated[str | None, Parameter(metavar="DATE")] = None
    "Use only what had happened by this date."
    cut_at_case: int | None = None
    "Cut the data on the day of this case, keeping every case of that day."
    ongoing: bool = False
    "Take an empty end date to mean that follow-up goes on to the cut."


@Parameter(name="*", group="Subgroups, models and time")
@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    by: Headings = ()
    "Columns whose values are subgroups."
    strata: Headings = ()
    "Columns that stratify the Cox model and the log-rank test."
    ties: str = "efron"
    "efron or breslow."
    timescale: str = "follow-up"
    "The Cox model's clock: follow-up (time since the dose) or calendar."
    covariates: Headings = ()
    "Numeric columns for an adjusted Cox model."
    factors: Headings = ()
    "Columns of categories for an adjusted Cox model."
    poisson: bool = False
    "Add Poisson regression with a robust variance."
    risk_at: Times = ()
    "Times at which to compare cumulative incidence: VE, risk reduction and number needed to vaccinate."
    waning: bool = False
    "Add VE by time window."
    windows: Times = ()
    "The times that divide the windows."


@Parameter(name="*", group="Further tables (.csv or .parquet)")
@dataclass(frozen=True, kw_only=True)
class Extracts:
    looks: Path | None = None
    "Save the table for monitor, with a row for each of --look-dates."
    look_dates: Annotated[tuple[str, ...], Parameter(consume_multiple=True, metavar="DATE", show_default=False)] = ()
    "The cut date of each look."
    blinded: Path | None = None
    "Save the table for forecast, which has no arm and no id."
    curves: Path | None = None
    "Save the cumulative incidence curves."


@Parameter(name="*", group="Allowing for interim looks")
@dataclass(frozen=True, kw_only=True)
class Trial:
    plan: Path | None = None
    "The trial's plan: sets the prior and null, and adds the decision and adjusted inference at the looks."
    looks_taken: Path | None = None
    "The table of looks as they were judged, as for monitor."


_NO_TRIAL = Trial()
_COLUMNS, _FOLLOW_UP, _MODELS, _NO_EXTRACTS = ColumnOptions(), FollowUpOptions(), ModelOptions(), Extracts()


def cohort(
    file: Path,
    /,
    *,
    adsl: Annotated[Path | None, Parameter(group="Columns")] = None,
    columns: ColumnOptions = _COLUMNS,
    follow_up: FollowUpOptions = _FOLLOW_UP,
    models: ModelOptions = _MODELS,
    extracts: Extracts = _NO_EXTRACTS,
    trial: Trial = _NO_TRIAL,
    analysis: AnalysisOptions = DEFAULT_ANALYSIS,
    reading: Reading = DEFAULT_READING,
    output: Output = TERMINAL,
) -> None:
    """
    Parameters
    ----------
    file
        A CSV, xlsx, Parquet, xpt or sas7bdat file with a row for each participant, or an ADaM ADTTE.
    adsl
        An ADSL, or any table of participants, to take further columns from.
    """
    if extracts.looks and not extracts.look_dates:
        raise InputError("--looks FILE needs --look-dates, the cut date of each look")
    if extracts.look_dates and not (extracts.looks or trial.plan):
        raise InputError("--look-dates goes with --looks FILE, to save the looks, or with --plan, to judge them")
    if bool(trial.plan) != bool(trial.looks_taken or (trial.plan and extracts.look_dates)):
        raise InputError("--plan goes with the looks that were taken; give it with --look-dates or --looks-taken")
    source = reading.source(file)
    plan = cs.read_plan(trial.plan) if trial.plan else None
    if plan:
        planned = {"prior": plan.prior.spec, "null": as_typed(plan.null_ve)}
        unset = (key for key in planned if getattr(analysis, key) == getattr(DEFAULT_ANALYSIS, key))
        analysis = replace(analysis, **{key: planned[key] for key in unset})  # type: ignore[arg-type]
    result = cs.cohort(
        source,
        adsl=adsl and replace(source, table=adsl, columns={}, sheet=None),
        **vars(columns) | vars(follow_up) | vars(models) | analysis.keywords(),
    )
    shown: Result = result
    if plan:
        taken = replace(source, table=trial.looks_taken, columns={}, sheet=None)
        looks = taken if trial.looks_taken else result.looks(extracts.look_dates)
        shown = Combined(result, {"monitoring": cs.monitor(plan, looks)})
    further = [
        Wanted(extracts.looks, FRAME_FORMATS, lambda draft: write_frame(result.looks(extracts.look_dates), draft)),
        Wanted(extracts.blinded, FRAME_FORMATS, lambda draft: write_frame(result.blinded(), draft)),
        Wanted(extracts.curves, FRAME_FORMATS, lambda draft: write_frame(result.incidence.to_frame(), draft)),
    ]
    output.deliver(shown, [path for path in (file, adsl, trial.plan, trial.looks_taken) if path], further)
