"""The sample size of a trial: `enrol`, and the dates that `design` shows. The endpoint that needs the most decides."""

import datetime
from collections.abc import Mapping
from dataclasses import replace

from casesplit.accrual.population import has_scenario
from casesplit.accrual.trial import TrialScenario, scenario_of
from casesplit.core import percent
from casesplit.core.content import Advice
from casesplit.core.errors import InputError, option
from casesplit.core.options import public
from casesplit.core.percent import Percent
from casesplit.core.rounding import listing
from casesplit.designs.endpoint_design import Design
from casesplit.designs.sample_size.dated_design import DatedDesign
from casesplit.designs.sample_size.endpoint_calendar import Calendar, Deadline, EndpointSize, deadline_of
from casesplit.designs.sample_size.trial_calendar import TrialCalendar
from casesplit.designs.solve import PlanLike, solved
from casesplit.designs.trial_design import TrialDesign
from casesplit.plan.endpoint import EndpointPlan
from casesplit.plan.plan import SOLE_ENDPOINT
from casesplit.plan.scenario import When, moment


@public()
def enrol(
    plan: PlanLike,
    *,
    by: str | float | datetime.date | None = None,
    probability: Percent | None = None,
    ve: Percent | None = None,
    drift: bool | None = None,
) -> Calendar | TrialCalendar:
    """Find the sample size that gives the final analysis its cases in time, or the plan's power at its analysis_at.

    Enrolment keeps its duration, and its rate is scaled up or down.

    Args:
        plan: A plan with enrolment and incidence. With several endpoints, the one that needs the most decides.
        by: The month, date or year by which the final analysis should have its cases, in place of the plan's goal.
        probability: The probability of having them by then. Without it, the expected number of cases is used.
        ve: The true VE, in place of the plan's.
        drift: Let incidence start at the plan's rate, and then rise or fall at random.

    Returns:
        The sample size, and the expected date of each analysis. With several vaccine arms, the best allocation ratio.

    Examples:
        >>> import casesplit as cs
        >>> enrol(cs.read_plan(cs.example("pfizer-calendar.toml")), by=6).participants // 1000
        48
    """
    trial = solved(plan)
    when = None if by is None else moment("by", by)
    wanted = None if probability is None else percent.probability("probability", probability)
    deadlines = _deadlines(trial, when, wanted)
    if not deadlines:
        remedy = f"say {option('by', 6)} for month 6, or {option('by', '2020-11-14')}, or put [goal] in the plan"
        raise InputError("no date is given", remedy, "by")
    scenario = scenario_of(trial.plan, ve=ve, drift=drift)
    sizing = _Sizing(trial, scenario, deadlines, stated=None, at_target=False)
    return sizing.of_trial() if trial.plan.lists_endpoints else sizing.calendars[SOLE_ENDPOINT]


def with_sample_size(trial: TrialDesign) -> TrialDesign:
    """The design with its participants and dates, and with its error rates at the date of any dated analysis.

    Among several endpoints, assumptions that give no dates do not hide the boundaries: a note says what they lack.
    """
    plan = trial.plan
    if not any(has_scenario(endpoint.plan) for endpoint in plan.endpoints.values()):
        return _without_sample_size(trial, _missing_keys(plan.primary.plan))
    if any(endpoint.plan.clusters and endpoint.plan.analysis_at is not None for endpoint in plan.endpoints.values()):
        return _without_sample_size(trial, "No dates are given: the power at a date does not allow for clusters.")
    try:
        scenario, deadlines = scenario_of(plan), _deadlines(trial, None, None)
        if not scenario.participants and not deadlines:
            return _without_sample_size(trial, _missing_keys(plan.primary.plan))
        sizing = _Sizing(trial, scenario, deadlines, stated=scenario.participants, at_target=True)
        designs = {name: sizing.design(name) for name in trial.designs}
        calendar = replace(sizing.of_trial(), beside_design=True) if plan.lists_endpoints else None
        return replace(trial, designs=designs, calendar=calendar)
    except InputError as error:
        if not plan.lists_endpoints:
            raise
        return replace(trial, without_dates=Advice(f"No sample size or dates are given: {error}."))


def _without_sample_size(trial: TrialDesign, reason: str) -> TrialDesign:
    if trial.plan.lists_endpoints:
        return replace(trial, without_dates=reason)
    return replace(trial, designs={SOLE_ENDPOINT: replace(trial.primary, without_dates=reason)})


def _missing_keys(plan: EndpointPlan) -> str:
    """The note that names the keys which the plan still needs for a sample size and dates."""
    if plan.clusters or plan.enrolled:  # these give the sample size themselves
        return ""
    missing = []
    if not has_scenario(plan):
        if not (plan.enrolment and (plan.enrolment.months is not None or plan.enrolment.periods)):
            missing.append("[enrolment] months (of accrual)")
        if not (plan.incidence and (plan.incidence.control_rate is not None or plan.incidence.periods)):
            missing.append("[incidence] control_rate (per person-year)")
    if not (plan.participants or plan.goal or plan.analysis_month or plan.follow_up_months or plan.max_months):
        missing.append("[goal] by (the month of the final analysis)")
    wanted = "dates" if plan.participants else "sample size"
    return Advice(f"For the {wanted}, add to the plan: {listing(missing)}.") if missing else ""


def _deadlines(trial: TrialDesign, by: When | None, probability: float | None) -> dict[str, Deadline]:
    """For each endpoint that has analyses of its own, and a date by which they are wanted."""
    return {
        name: deadline
        for name, endpoint in trial.plan.endpoints.items()
        if not endpoint.keys.follows and (deadline := deadline_of(endpoint.plan, by, probability))
    }


class _Sizing:
    """A trial at its `stated` size, or else at the least that meets every deadline.

    With `at_target`, the power of a dated analysis is at the target VE, and not at the scenario's true one.
    """

    def __init__(
        self,
        trial: TrialDesign,
        scenario: TrialScenario,
        deadlines: Mapping[str, Deadline],
        *,
        stated: int | None,
        at_target: bool,
    ) -> None:
        self._trial, self._deadlines = trial, deadlines
        self._sizes = {}
        for name, design in trial.designs.items():
            if not trial.plan.endpoints[name].keys.follows:
                power_ve = design.plan.target_ve if at_target else None
                self._sizes[name] = EndpointSize(design, *scenario.comparison(name), deadlines.get(name), power_ve)
        self._scenario = scenario.resized(stated or max(self._needed().values()))
        self.calendars = {}
        for name, size in self._sizes.items():
            with trial.plan.about(name):
                self.calendars[name] = size.calendar(self._scenario.comparison(name)[0], solved=not stated)

    def _needed(self) -> dict[str, int]:
        needed = {}
        for name in self._deadlines:
            with self._trial.plan.about(name):
                needed[name] = self._sizes[name].needed_in_trial
        return needed

    def design(self, name: str) -> Design:
        """An endpoint's design with its calendar, if it has analyses of its own."""
        if name not in self.calendars:
            return self._trial.designs[name]
        calendar, dated = self.calendars[name], self._sizes[name].dated_analysis
        design = DatedDesign.of(calendar, dated) if dated else calendar.design
        return replace(design, calendar=replace(calendar, beside_design=True))

    def of_trial(self) -> TrialCalendar:
        return TrialCalendar(self._trial, self._scenario, self.calendars, self._deadlines, self._needed())
