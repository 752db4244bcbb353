"""The commands that evaluate a plan before its trial starts: design, enrol, simulate and grid."""

import shutil
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import casesplit as cs
from casesplit.calendar.grid.jobs import fingerprint
from casesplit.cli.options import named_files, options_of
from casesplit.cli.output import TERMINAL, Output, progress_bar
from casesplit.core.errors import InputError


@options_of(cs.design)
def design(plan: Path, /, *others: Path, output: Output = TERMINAL, **options: Any) -> None:
    """
    Parameters
    ----------
    plan
        A plan file; `casesplit init` writes one.
    others
        Further plans, to compare side by side.
    """
    designs = {}
    for name, path in named_files([plan, *others]).items():
        try:
            with progress_bar("Searching") as progress:
                designs[name] = cs.design(path, progress=progress, **options)
        except InputError as error:
            raise error.within(path.name) if others else error from None
    result = cs.compare_designs(designs) if others else next(iter(designs.values()))
    output.deliver(result, [plan, *others])


@options_of(cs.enrol)
def enrol(plan: Path, /, *, output: Output = TERMINAL, **options: Any) -> None:
    """
    Parameters
    ----------
    plan
        A plan file with [enrolment] and [incidence].
    """
    output.deliver(cs.enrol(plan, **options), [plan])


@options_of(cs.simulate)
def simulate(plan: Path, /, *, output: Output = TERMINAL, **options: Any) -> None:
    """
    Parameters
    ----------
    plan
        A plan file with [enrolment] and [incidence], for one endpoint or several.
    """
    with progress_bar("Simulating") as progress:
        result = cs.simulate(plan, progress=progress, **options)
    output.deliver(result, [plan])


@options_of(cs.grid)
def grid(
    *plans: Annotated[Path, Parameter(name="PLAN")],
    checkpoint: Annotated[Path | None, Parameter(metavar="FOLDER")] = None,
    output: Output = TERMINAL,
    **options: Any,
) -> None:
    """
    Parameters
    ----------
    plans
        Plan files with [enrolment] and [incidence].
    checkpoint
        Keep finished scenarios here for good. By default they are kept in the current folder until the grid is done.
    """
    read = {name: cs.read_plan(path) for name, path in named_files(plans).items()}
    asked = fingerprint(plans, sorted(item for item in options.items() if item[0] not in ("jobs", "scheduler")))
    temporary = Path(f".casesplit-grid-{asked[:12]}")
    with progress_bar("Simulating scenarios") as progress:
        result = cs.grid(read, checkpoint=checkpoint or temporary, progress=progress, **options)
    output.deliver(result, plans)
    if checkpoint is None:
        shutil.rmtree(temporary, ignore_errors=True)
