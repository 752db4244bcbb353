"""casesplit analyze"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import casesplit as cs
from casesplit.cli.options import DEFAULT_ANALYSIS, DEFAULT_READING, AnalysisOptions, Pair, Reading
from casesplit.cli.output import TERMINAL, Output
from casesplit.core.errors import InputError


def analyze(
    vaccine: Annotated[str, Parameter(name="VACCINE_CASES|TABLE")],
    control: Annotated[str | None, Parameter(name="CONTROL_CASES")] = None,
    /,
    *,
    time: Pair = None,
    participants: Pair = None,
    ratio: float | None = None,
    analysis: AnalysisOptions = DEFAULT_ANALYSIS,
    reading: Reading = DEFAULT_READING,
    output: Output = TERMINAL,
) -> None:
    """
    Parameters
    ----------
    vaccine
        Cases in the vaccine arm; or a CSV, TSV, xlsx or Parquet file with a split in each row.
    control
        Cases in the control arm.
    time
        Person-time in each arm, in any one unit.
    participants
        Participants in each arm.
    ratio
        Vaccine exposure over control exposure, where neither of those is given.
    """
    if control is not None:
        result = cs.analyze(vaccine, control, time=time, participants=participants, ratio=ratio, **analysis.keywords())
        output.deliver(result)
        return
    path = Path(vaccine)
    if vaccine.isdigit() and not path.exists():
        raise InputError(
            f"only one count, {vaccine}, is given; give the vaccine arm's cases and then the control arm's"
        )
    if time or participants:
        raise InputError("--time and --participants go with two counts; a table gives them in its columns")
    output.deliver(cs.analyze_table(reading.source(path), ratio=ratio, **analysis.keywords()), [path])
