"""casesplit grid"""

import shutil
from pathlib import Path
from typing import Annotated, TypeAlias

from cyclopts import Parameter

import casesplit as cs
from casesplit.cli.options import Percents, named_files
from casesplit.cli.output import TERMINAL, Output, progress_bar
from casesplit.timeline.checkpoint import fingerprint
from casesplit.timeline.simulation import DEFAULT_TRIALS

Rates: TypeAlias = Annotated[tuple[float, ...], Parameter(consume_multiple=True, show_default=False)]
Counts: TypeAlias = Annotated[tuple[int, ...], Parameter(consume_multiple=True, show_default=False)]


def grid(
    *plans: Annotated[Path, Parameter(name="PLAN")],
    ve: Percents = (),
    control_rate: Rates = (),
    incidence_factor: Rates = (),
    participants: Counts = (),
    trials: int = DEFAULT_TRIALS,
    seed: int | None = None,
    person_time: bool = False,
    jobs: int | None = None,
    scheduler: Annotated[str | None, Parameter(metavar="ADDRESS")] = None,
    checkpoint: Annotated[Path | None, Parameter(metavar="FOLDER")] = None,
    output: Output = TERMINAL,
) -> None:
    """
    Parameters
    ----------
    plans
        Plan files with enrolment and incidence tables.
    ve
        True VEs.
    control_rate
        Control-arm cases per person-year.
    incidence_factor
        Numbers to multiply every rate by, for incidence that differs by period or region.
    participants
        Numbers of participants.
    trials
        Trials for each scenario.
    seed
        The same seed gives the same numbers, wherever the grid runs.
    person_time
        Apply the rule to each look's person-time, not to the planned ratio.
    jobs
        The cores to use; by default all.
    scheduler
        Run on the dask cluster with this scheduler, such as tcp://127.0.0.1:8786.
    checkpoint
        Keep finished scenarios here for good. By default they are kept in the current folder until the grid is done.
    """
    read = {name: cs.read_plan(path) for name, path in named_files(plans).items()}
    asked = fingerprint(plans, ve, control_rate, incidence_factor, participants, trials, seed, person_time)
    temporary = Path(f".casesplit-grid-{asked[:12]}")
    with progress_bar("Simulating scenarios") as progress:
        result = cs.grid(
            read,
            ve=ve,
            control_rate=control_rate,
            incidence_factor=incidence_factor,
            participants=participants,
            trials=trials,
            seed=seed,
            person_time=person_time,
            jobs=jobs,
            scheduler=scheduler,
            checkpoint=checkpoint or temporary,
            progress=progress,
        )
    output.deliver(result, plans)
    if checkpoint is None:
        shutil.rmtree(temporary, ignore_errors=True)
