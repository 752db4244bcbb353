"""casesplit synthetic"""

import json
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import casesplit as cs
from casesplit.cli.options import Percent
from casesplit.core.files import written
from casesplit.core.rounding import counted
from casesplit.data.frames import FRAME_FORMATS, write_frame


def synthetic(
    file: Path,
    /,
    *,
    participants: int = 20_000,
    shape: str = "dates",
    ve: Percent = "80%",
    late_ve: Annotated[str | None, Parameter(metavar="PERCENT")] = None,
    risk: Percent = "4%",
    sites: int = 20,
    seed: int = 1,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
) -> None:
    """
    Parameters
    ----------
    file
        The .csv or .parquet file to write. It must not exist yet.
    participants
        How many rows.
    shape
        dates, time (whole days and an event flag), continuous (fractions of a day) or adtte.
    ve
        The true VE at the dose.
    late_ve
        The true VE a year later, if it differs.
    risk
        The yearly risk in the control arm.
    sites
        How many sites. Their risks differ.
    seed
        The same seed gives the same file.
    as_json
        Print one JSON object and nothing else.
    """
    # Named where `cohort` takes its input, the file could well be a trial's real data.
    if file.expanduser().exists():
        raise cs.InputError(f"cannot write {file}: it exists; choose another name, or delete it first")
    with written(file, FRAME_FORMATS) as draft:
        table = cs.synthetic(participants, shape=shape, ve=ve, late_ve=late_ve, risk=risk, sites=sites, seed=seed)
        write_frame(table, draft)
    facts = {"file": str(file), "participants": len(table), "columns": table.columns, "synthetic": True}
    print(json.dumps(facts) if as_json else f"Wrote {counted(len(table), 'synthetic participant')} to {file}.")
