"""casesplit enrol"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import casesplit as cs
from casesplit.cli.options import Percent
from casesplit.cli.output import TERMINAL, Output


def enrol(
    plan: Path,
    /,
    *,
    by: Annotated[str | None, Parameter(metavar="MONTH|DATE")] = None,
    probability: Percent | None = None,
    ve: Percent | None = None,
    output: Output = TERMINAL,
) -> None:
    """
    Parameters
    ----------
    plan
        A plan file with enrolment and incidence tables.
    by
        When the last look's cases are wanted, in place of the plan's goal.
    probability
        The chance of having them by then. Without it, they come by then on average.
    ve
        The true VE, in place of the plan's.
    """
    output.deliver(cs.enrol(cs.read_plan(plan), by=by, probability=probability, ve=ve), [plan])
