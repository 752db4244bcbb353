"""casesplit design"""

from pathlib import Path

import casesplit as cs
from casesplit.cli.options import Percents, named_files
from casesplit.cli.output import TERMINAL, Output, progress_bar
from casesplit.core.errors import InputError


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
    from casesplit.timeline.sizing import with_calendar

    designs = {}
    for name, path in named_files([plan, *others]).items():
        try:
            with progress_bar("Searching") as progress:
                designs[name] = cs.design(cs.read_plan(path), at=at, progress=progress)
        except InputError as error:
            raise InputError(f"{path.name}: {error}") if others else error from None
    result = cs.compare_designs(designs) if others else with_calendar(designs[plan.stem])
    output.deliver(result, [plan, *others])
