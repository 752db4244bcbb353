"""`design`, and the other public functions that evaluate a plan before its trial starts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from casesplit.core.arrays import Floats
from casesplit.core.errors import InputError, option
from casesplit.core.options import public
from casesplit.core.percent import Percent
from casesplit.core.progress import Progress, no_progress
from casesplit.designs.characteristics import Characteristics, asked_ves
from casesplit.designs.comparison import MAX_DESIGNS, CalendarComparison, DesignComparison
from casesplit.designs.endpoint_design import Design
from casesplit.designs.sample_size.dated_design import DatedDesign
from casesplit.designs.sample_size.endpoint_calendar import Calendar
from casesplit.designs.sample_size.sizing import with_sample_size
from casesplit.designs.solve import PlanLike, sole_design, solved, with_savings
from casesplit.designs.trial_design import TrialDesign


@public()
def design(
    plan: PlanLike,
    *,
    at: Percent | Sequence[Percent] = (),
    savings: bool = False,
    estimation: bool = False,
    progress: Progress | None = None,
) -> Design | TrialDesign:
    """Find the number of cases, the sample size and the stopping boundaries of a plan, with its power.

    Args:
        plan: The plan, or its file.
        at: True VEs at which to show the power, the probabilities of stopping and the expected cases.
        savings: Also find the cases that exact spending and an optimal design would save.
        estimation: Also give the bias, mean squared error, coverage and width of the estimates after stopping; and
            for a prior that borrows, the type I error and power at each weight on the earlier evidence.
        progress: Called with the fraction of a long search that is done.

    Returns:
        A `Design`: the boundaries at each analysis, with their type I error, power and expected cases, and the sample
        size where the plan has enrolment and incidence. For a plan that lists endpoints, a `TrialDesign` with one each.

    Examples:
        >>> from casesplit import Plan
        >>> fixed = design(Plan(target_ve="60%", looks=1))
        >>> fixed.total, fixed.bounds.success.tolist()
        (154, [51])
    """
    ves = asked_ves(at)
    trial = solved(plan, progress)
    if savings and trial.plan.lists_endpoints:
        problem = f"{option('savings', True)} is for one endpoint's rule, and the plan is a whole trial's"
        raise InputError(problem, "give that endpoint's keys as a plan of their own", "savings")
    designs = {name: replace(endpoint, at=ves or endpoint.at) for name, endpoint in trial.designs.items()}
    if savings:
        designs = {name: with_savings(endpoint, progress or no_progress) for name, endpoint in designs.items()}
    if estimation:
        for name in (name for name in designs if name not in trial.without_power):
            designs[name] = replace(designs[name], with_estimation=True)
    trial = with_sample_size(replace(trial, designs=designs))
    for name, endpoint in trial.designs.items():
        with trial.plan.about(name):
            _ = endpoint.estimation  # a plan that it cannot take is refused now
    return trial if trial.plan.lists_endpoints else trial.primary


@public()
def operating_characteristics(design: PlanLike, ve: Percent | Sequence[Percent] | Floats) -> Characteristics:
    """The exact probability of stopping at each analysis, at each true VE.

    Args:
        design: A design with one endpoint, or its plan or plan file.
        ve: One true VE, or several.

    Returns:
        The probabilities of efficacy, futility and harm by VE and analysis, with the power and the expected cases.

    Examples:
        >>> from casesplit import Plan
        >>> operating_characteristics(Plan(target_ve=0.6, looks=[154]), ve=[0.3, 0.6]).power.round(3).tolist()
        [0.025, 0.908]
    """
    if not isinstance(design, Design):
        design = sole_design(design)
    if design.plan.analysis_at is not None and not isinstance(design, DatedDesign):
        design = with_sample_size(solved(design)).primary
    return design.at_ves(ve)


@public()
def compare_designs(plans: Mapping[str, PlanLike]) -> DesignComparison:
    """Set several designs side by side.

    Args:
        plans: Each plan, plan file or design, by its name. Savings are given against the first.

    Returns:
        Their type I error, power and expected cases, with each one's boundaries and dates.

    Examples:
        >>> from casesplit import Plan
        >>> plans = {"fixed": Plan(target_ve=0.6), "three looks": Plan(target_ve=0.6, looks=3)}
        >>> compare_designs(plans).rows().data["cases"]
        [154, 155]
    """
    if not 1 <= len(plans) <= MAX_DESIGNS:
        raise InputError(f"there are {len(plans)} plans", f"compare from 1 to {MAX_DESIGNS}", "plans")
    designs = {}
    for name, plan in plans.items():
        try:
            designed = design(plan)
        except InputError as error:
            raise error.within(name) from None
        if isinstance(designed, TrialDesign):
            raise InputError(f"{name} has several endpoints", "design it alone, or compare whole trials with grid")
        designs[name] = designed
    calendars = {
        name: designed.calendar for name, designed in designs.items() if isinstance(designed.calendar, Calendar)
    }
    return DesignComparison(designs, calendar=CalendarComparison(designs, calendars) if calendars else None)
