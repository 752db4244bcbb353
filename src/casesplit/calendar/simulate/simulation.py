"""`simulate`: when a plan's analyses will come, and how its trial will end."""

from collections.abc import Sequence

import numpy as np

from casesplit.accrual.trial import scenario_of
from casesplit.calendar.simulate.endpoint_simulation import Simulation
from casesplit.calendar.simulate.tally import DEFAULT_TRIALS, Runs, checked_seed, checked_trials, side_trials
from casesplit.calendar.simulate.trial_simulation import TrialSimulation
from casesplit.core.errors import InputError, option, quoted, quoted_list
from casesplit.core.options import public
from casesplit.core.percent import Percent
from casesplit.core.progress import Progress, part_of
from casesplit.designs.solve import PlanLike, solved


@public(group={"stop_on": "Several endpoints"})
def simulate(
    plan: PlanLike,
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
) -> Simulation | TrialSimulation:
    """Simulate the trial's timeline: the date of each interim and final analysis, and the power.

    Args:
        plan: A plan with [enrolment] and [incidence], or its file.
        trials: How many trials to simulate.
        seed: The same seed gives the same numbers. Without it, one is drawn and shown.
        ve: The true VE, in place of the plan's.
        participants: The sample size, in place of the plan's.
        person_time: Set the boundaries by each analysis's person-time, not by the allocation ratio.
        drift: Let incidence start as in the plan, and then rise or fall at random.
        stop_on: An endpoint whose early stop, for efficacy, futility or harm, ends the whole trial.
        true_nulls: The endpoints whose null hypotheses are true, for the familywise error rate; by default all.
        progress: Called with the share that is done.

    Returns:
        The date of each analysis and the probability of each outcome, with Monte Carlo errors. With several endpoints,
        the power for each, for any and for all, and the familywise error rate.

    Examples:
        >>> import casesplit as cs
        >>> plan = cs.read_plan(cs.example("pfizer-calendar.toml"))
        >>> round(simulate(plan, trials=10_000, seed=1).looks[-1].month.median, 1)
        6.4
    """
    trials, seed, design = checked_trials(trials), checked_seed(seed), solved(plan)
    nulls = [true_nulls] if isinstance(true_nulls, str) else list(true_nulls)
    listed = design.plan.lists_endpoints
    if not listed and (stop_on is not None or nulls):
        key = "true_nulls" if nulls else "stop_on"
        raise InputError(f"{option(key)} is for a plan with [[endpoints]]", "leave it out", key)
    for name in nulls:
        if name not in design.designs:
            known = f"the endpoints are {quoted_list(list(design.designs))}"
            raise InputError(f"true_nulls names {quoted(name)}", known, "true_nulls")
    scenario = scenario_of(design.plan, ve=ve, drift=drift).resized(participants)
    runs = Runs(design, scenario, scenario.at_nulls(nulls or design.designs), trials, seed, stop_on, person_time)
    side_runs = [runs.at_nulls] if listed else [runs.at_nulls, runs.at_target]
    sizes = [trials, *(side_trials(trials) for _ in side_runs)]
    done = np.cumsum(sizes) / sum(sizes)  # the share of the work, after each run
    runs.in_scenario(part_of(progress, 0, done[0]))
    if progress:
        # Side runs otherwise wait until they are asked for, but someone who watches a bar should wait only for that.
        for run, before, after in zip(side_runs, done, done[1:], strict=False):
            run(part_of(progress, before, after))
        progress(1)
    return TrialSimulation(runs) if listed else Simulation(runs)
