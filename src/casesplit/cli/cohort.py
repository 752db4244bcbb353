"""The commands on participant records: cohort and synthetic."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import casesplit as cs
from casesplit.cli.options import DEFAULT_READING, Reading, options_of
from casesplit.cli.output import TERMINAL, Output, Wanted
from casesplit.core.errors import InputError
from casesplit.core.files import written
from casesplit.core.rounding import counted
from casesplit.data.formats.data_frames import FRAME_FORMATS, write_frame

_LOOKS = Parameter(group="Allowing for interim analyses")


@Parameter(name="*", group="Further tables (.csv or .parquet)")
@dataclass(frozen=True, kw_only=True)
class Extracts:
    looks: Path | None = None
    "Save the table for monitor, with a row for each of --look-dates."
    blinded: Path | None = None
    "Save the table for forecast, which has everyone randomised, with no arm and no id."
    curves: Path | None = None
    "Save the Kaplan-Meier estimates of cumulative incidence."


_NO_EXTRACTS = Extracts()


@options_of(cs.cohort)
def cohort(
    file: Path,
    /,
    *,
    adsl: Annotated[Path | None, Parameter(group="Columns")] = None,
    plan: Annotated[Path | None, _LOOKS] = None,
    looks_taken: Annotated[Path | None, _LOOKS] = None,
    extracts: Extracts = _NO_EXTRACTS,
    reading: Reading = DEFAULT_READING,
    output: Output = TERMINAL,
    **options: Any,
) -> None:
    """
    Parameters
    ----------
    file
        A table with a row for each participant, or for each of their seasons or episodes; or an ADaM ADTTE.
    adsl
        An ADSL, or any table with a row for each participant, to take further columns from.
    plan
        The trial's plan. It sets the null, level, prior and test, and adds the decision at each analysis.
    looks_taken
        The table of the analyses already done, as for monitor.
    """
    dates = options.get("look_dates")
    if extracts.looks and not dates:
        raise InputError("--looks FILE needs --look-dates, the data cut-off date of each analysis")
    if dates and not (extracts.looks or plan):
        raise InputError("--look-dates goes with --looks FILE, to save the table for monitor, or with --plan")
    if extracts.looks and (looks_taken or not plan):
        del options["look_dates"]  # they are for the file alone
    source = reading.source(file)
    adsl_source, looks = (path and replace(source, table=path, columns={}, sheet=None) for path in (adsl, looks_taken))
    result = cs.cohort(source, adsl=adsl_source, plan=plan, looks_taken=looks, **options)
    further = [
        Wanted(extracts.looks, FRAME_FORMATS, lambda draft: write_frame(result.looks(dates or ()), draft)),
        Wanted(extracts.blinded, FRAME_FORMATS, lambda draft: write_frame(result.blinded(), draft)),
        Wanted(extracts.curves, FRAME_FORMATS, lambda draft: write_frame(result.incidence.to_frame(), draft)),
    ]
    output.deliver(result, [path for path in (file, adsl, plan, looks_taken) if path], further)


@options_of(cs.synthetic)
def synthetic(file: Path, /, *, as_json: Annotated[bool, Parameter(name="--json")] = False, **options: Any) -> None:
    """
    Parameters
    ----------
    file
        The .csv or .parquet file to write. It must not exist yet.
    as_json
        Print one JSON object and nothing else.
    """
    # Named where `cohort` takes its input, the file could well be a trial's real data.
    if file.expanduser().exists():
        raise cs.InputError(f"cannot write {file}: it exists", "choose another name, or delete it first")
    with written(file, FRAME_FORMATS) as draft:
        table = cs.synthetic(**options)
        write_frame(table, draft)
    people = table.to_series(1).n_unique()
    facts = {"file": str(file), "participants": people, "rows": len(table), "columns": table.columns, "synthetic": True}
    print(json.dumps(facts) if as_json else f"Wrote {counted(people, 'synthetic participant')} to {file}.")
