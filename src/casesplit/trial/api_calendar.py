"""`simulate`, `enrol` and `grid`, for either kind of plan."""

import functools
from collections.abc import Sequence
from typing import Annotated, Any

from casesplit.core.errors import InputError, option
from casesplit.core.options import public
from casesplit.core.percent import Percent
from casesplit.core.progress import Progress
from casesplit.timeline import grid as scenario_grid
from casesplit.timeline.simulated_trials import DEFAULT_TRIALS
from casesplit.timeline.simulation import simulate as simulate_one
from casesplit.timeline.sizing import enrol as enrol_one
from casesplit.trial.api import is_whole_trial


@public(group={"stop_on": "A whole trial"})
def simulate(
    plan: Annotated[Any, "plan"],
    *,
    trials: int = DEFAULT_TRIALS,
    seed: int | None = None,
    ve: Percent | None = None,
    participants: int | None = None,
    person_time: bool = False,
    drift: bool | None = None,
    stop_on: str | None = None,
    true_nulls: Sequence[str] | str = (),
    progress: Progress | None = None,
) -> Any:
    """Simulate when each look of the plan's scenario will come, and how the trial will end.

    Args:
        plan: A plan with enrolment and incidence, of one endpoint or of a whole trial.
        trials: How many trials to simulate.
        seed: The same seed gives the same numbers. Without it, one is drawn and shown.
        ve: The true VE, in place of the plan's.
        participants: The participants, in place of the plan's.
        person_time: Apply the rule to each look's person-time, not to the planned ratio.
        drift: Let incidence start as written, and then drift as in real epidemics.
        stop_on: An endpoint whose early stop, for success, futility or harm, ends the whole trial.
        true_nulls: The endpoints that are put at their nulls for the familywise error; by default all.
        progress: Called with the share that is done.

    Returns:
        The chance of each outcome and the date of each look, with Monte Carlo errors. For a whole trial, the chance of
        each claim, of any and of all, and the familywise error.

    Examples:
        >>> import casesplit as cs
        >>> plan = cs.read_plan(cs.example("pfizer-calendar.toml"))
        >>> round(simulate(plan, trials=10_000, seed=1).looks[-1].month.median, 1)
        6.4
    """
    common: dict[str, Any] = {"trials": trials, "seed": seed, "ve": ve, "participants": participants, "drift": drift}
    nulls = [true_nulls] if isinstance(true_nulls, str) else list(true_nulls)
    if not is_whole_trial(plan):
        if stop_on is not None or nulls:
            key = "true_nulls" if nulls else "stop_on"
            raise InputError(f"{option(key)} is for a plan with [[endpoints]]", "leave it out", key)
        return simulate_one(plan, person_time=person_time, progress=progress, **common)
    from casesplit.trial.simulation import refuse_person_time, simulate_trial

    refuse_person_time(person_time)
    return simulate_trial(plan, stop_on=stop_on, true_nulls=nulls, progress=progress, **common)


@functools.wraps(enrol_one)
def enrol(plan: Any, **options: Any) -> Any:
    if not is_whole_trial(plan):
        return enrol_one(plan, **options)
    from casesplit.trial.sizing import enrol_trial

    return enrol_trial(plan, **options)


@functools.wraps(scenario_grid.grid)
def grid(plans: Any, **options: Any) -> scenario_grid.ScenarioGrid:
    named = scenario_grid.by_name(plans)
    if any(map(is_whole_trial, named.values())):
        import casesplit.trial.grid  # noqa: F401  (it tells the grid how to make a whole trial's scenarios)
    return scenario_grid.grid(named, **options)
