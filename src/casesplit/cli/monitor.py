"""casesplit monitor"""

from pathlib import Path

import casesplit as cs
from casesplit.cli.options import DEFAULT_READING, Percent, Percents, Reading
from casesplit.cli.output import TERMINAL, Output


def monitor(
    plan: Path,
    looks: Path,
    /,
    *,
    at: Percents = (),
    level: Percent | None = None,
    reading: Reading = DEFAULT_READING,
    output: Output = TERMINAL,
) -> None:
    """
    Parameters
    ----------
    plan
        The plan file.
    looks
        A table with a cumulative row for each look: vaccine_cases, control_cases and, optionally, vaccine_time,
        control_time, date and final.
    at
        Further true VEs at which to give conditional power.
    level
        The level of the intervals; 1 - 2 alpha unless given, which is 95% for an alpha of 0.025.
    """
    output.deliver(cs.monitor(cs.read_plan(plan), reading.source(looks), at=at, level=level), [plan, looks])
