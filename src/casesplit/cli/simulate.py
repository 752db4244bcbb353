"""casesplit simulate"""

from pathlib import Path

import casesplit as cs
from casesplit.cli.options import Percent
from casesplit.cli.output import TERMINAL, Output, progress_bar
from casesplit.timeline.simulation import DEFAULT_TRIALS


def simulate(
    plan: Path,
    /,
    *,
    trials: int = DEFAULT_TRIALS,
    seed: int | None = None,
    ve: Percent | None = None,
    participants: int | None = None,
    person_time: bool = False,
    output: Output = TERMINAL,
) -> None:
    """
    Parameters
    ----------
    plan
        A plan file with enrolment and incidence tables.
    trials
        How many trials to simulate.
    seed
        The same seed gives the same numbers. Without it, one is drawn and shown.
    ve
        The true VE, in place of the plan's.
    participants
        The participants, in place of the plan's.
    person_time
        Apply the rule to each look's person-time, not to the planned ratio.
    """
    with progress_bar("Simulating") as progress:
        result = cs.simulate(
            cs.read_plan(plan),
            trials=trials,
            seed=seed,
            ve=ve,
            participants=participants,
            person_time=person_time,
            progress=progress,
        )
    output.deliver(result, [plan])
