"""casesplit design"""

from pathlib import Path

import casesplit as cs
from casesplit.cli.options import Percents, named_files
from casesplit.cli.output import TERMINAL, Output, progress_bar
from casesplit.core.combined import Combined
from casesplit.core.errors import InputError
from casesplit.core.result import Result


def design(plan: Path, /, *others: Path, at: Percents = (), output: Output = TERMINAL) -> None:
    """
    Parameters
    ----------
    plan
        A plan file; `casesplit init` writes one.
    others
        Further plans, to show side by side.
    at
        True VEs at which to give the chances of stopping, such as 30% 50% 60%.
    """
    from casesplit.timeline.sizing import calendar

    designs = {}
    for name, path in named_files([plan, *others]).items():
        try:
            with progress_bar("Searching") as progress:
                designs[name] = cs.design(cs.read_plan(path), at=at, progress=progress)
        except InputError as error:
            raise InputError(f"{path.name}: {error}") if others else error from None
    result: Result = cs.compare_designs(designs) if others else designs[plan.stem]
    if not others and (dates := calendar(designs[plan.stem])):
        result = Combined(result, {"calendar": dates})
    output.deliver(result, [plan, *others])
