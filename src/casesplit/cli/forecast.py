"""casesplit forecast"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import casesplit as cs
from casesplit.cli.options import DEFAULT_READING, Reading
from casesplit.cli.output import TERMINAL, Output


def forecast(
    plan: Path,
    data: Path,
    /,
    *,
    cut: Annotated[str | None, Parameter(metavar="DATE")] = None,
    window_days: int | None = None,
    curve: Path | None = None,
    participants: int | None = None,
    reading: Reading = DEFAULT_READING,
    output: Output = TERMINAL,
) -> None:
    """
    Parameters
    ----------
    plan
        The plan file.
    data
        A row for each participant: enrolment_date, case_date and, optionally, start_date, end_date and cut_date.
    cut
        The last day that the data cover, where they have no cut_date.
    window_days
        The days to learn incidence from. By default 56, or as many more as hold 20 cases.
    curve
        A table of date and relative rate for incidence to follow.
    participants
        The total that enrolment will reach, in place of the plan's.
    """
    result = cs.forecast(
        cs.read_plan(plan),
        reading.source(data),
        cut=cut,
        window_days=window_days,
        curve=curve and replace(reading, column=(), sheet=None).source(curve),
        participants=participants,
    )
    output.deliver(result, [plan, data, *([curve] if curve else [])])
