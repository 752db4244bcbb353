"""casesplit cohort"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, TypeAlias

import polars as pl
from cyclopts import Parameter

import casesplit as cs
from casesplit.cli.options import DEFAULT_ANALYSIS, DEFAULT_READING, AnalysisOptions, Reading
from casesplit.cli.output import TERMINAL, Output
from casesplit.core.errors import InputError
from casesplit.core.files import written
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
    if bool(extracts.looks) != bool(extracts.look_dates):
        raise InputError("--looks FILE and --look-dates go together; give both")
    targets = [
        path.expanduser().resolve() for path in (vars(extracts) | vars(output)).values() if isinstance(path, Path)
    ]
    for target in {target for target in targets if targets.count(target) > 1}:
        raise InputError(f"cannot write {target.name} twice; give each output its own name")
    source = reading.source(file)
    result = cs.cohort(
        source,
        adsl=adsl and replace(source, table=adsl, columns={}, sheet=None),
        **vars(columns) | vars(follow_up) | vars(models) | analysis.keywords(),
    )
    inputs = [path.expanduser() for path in (file, adsl) if path]
    wanted: list[tuple[Path | None, Callable[[], pl.DataFrame]]] = [
        (extracts.looks, lambda: result.looks(extracts.look_dates)),
        (extracts.blinded, result.blinded),
        (extracts.curves, lambda: result.incidence.to_frame()),
    ]
    with ExitStack() as files:
        for path, table in wanted:
            if path:
                write_frame(table(), files.enter_context(written(path, FRAME_FORMATS, inputs)))
        try:
            output.deliver(result, inputs)
        except (BrokenPipeError, SystemExit):
            files.close()  # whoever reads the output has left, as `head` does; the other files are already in place
            raise
