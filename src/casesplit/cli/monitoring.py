"""The commands that apply a plan to a table of analyses: monitor and hierarchy."""

import re
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import casesplit as cs
from casesplit.cli.options import DEFAULT_READING, Reading, named_files, options_of
from casesplit.cli.output import TERMINAL, Output
from casesplit.core.errors import InputError, quoted

_NUMBER = re.compile(r"-?\d+(\.0*)?")
_TIME = Parameter(consume_multiple=True, show_default=False, metavar="VACCINE CONTROL")


@options_of(cs.monitor)
def monitor(
    plan: Path,
    /,
    *looks: Annotated[str, Parameter(name="CASES...|TABLE")],
    time: Annotated[tuple[float, ...], _TIME] = (),
    reading: Reading = DEFAULT_READING,
    output: Output = TERMINAL,
    **options: Any,
) -> None:
    """
    Parameters
    ----------
    plan
        The plan file.
    looks
        The cumulative cases in the vaccine arm and then the control arm, at every analysis so far: 11 24 20 42 is two
        analyses. Or a table with a row for each analysis: vaccine_cases, control_cases and, optionally, vaccine_time,
        control_time, date and final. For a plan with several endpoints, the table also has the column endpoint.
    time
        With counts, the cumulative person-time in each arm, in the same order: two numbers for each analysis.
    """
    files = [Path(word) for word in looks if not _NUMBER.fullmatch(word) or (len(looks) == 1 and Path(word).exists())]
    if not looks:
        raise InputError("no cases are given", "give the vaccine arm's cases and then the control arm's, or a table")
    if files and len(looks) > 1:
        remedy = "give two whole numbers for each analysis, vaccine and then control, or else one table"
        raise InputError(f"{quoted(files[0])} is not a count of cases", remedy)
    analyses = reading.source(files[0]) if files else cs.Source(list(map(float, looks)), confirm=reading.confirm)
    output.deliver(cs.monitor(plan, analyses, time=time or None, **options), [plan, *files])


def hierarchy(
    plan: Path,
    /,
    *looks: Path,
    later_plans: Annotated[tuple[Path, ...], Parameter(consume_multiple=True, show_default=False)] = (),
    reading: Reading = DEFAULT_READING,
    output: Output = TERMINAL,
) -> None:
    """
    Parameters
    ----------
    plan
        The plan file. It serves every endpoint, unless --later-plans is given.
    looks
        A table of analyses for each endpoint or analysis set, in testing order.
    later_plans
        A plan for each endpoint after the first.
    """
    plans = [plan, *later_plans]
    endpoints = {name: reading.source(path) for name, path in named_files(looks).items()}
    output.deliver(cs.hierarchy(plans, endpoints), [*plans, *looks])
