"""When a running trial's coming analyses will fall, from its blinded cases."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from casesplit.accrual.conditions import conditions_note
from casesplit.accrual.drift import Drift
from casesplit.accrual.ranges import date_of
from casesplit.calendar.forecast import text
from casesplit.calendar.forecast.history import History
from casesplit.calendar.forecast.inputs import expected_shape, forecast_opening, goal_of, last_month, risk_set_of
from casesplit.calendar.forecast.projection import ComingLook, Projection
from casesplit.calendar.forecast.remedies import REMEDIES, Remedy, remedies, with_participants
from casesplit.core import checks
from casesplit.core.content import Advice
from casesplit.core.errors import InputError, choice, option, quoted
from casesplit.core.percent import Percent
from casesplit.core.prose import joined
from casesplit.core.result import Result
from casesplit.core.rounding import counted, number
from casesplit.core.table import Table
from casesplit.data.source import TableLike
from casesplit.designs.endpoint_design import Design
from casesplit.designs.trial_design import TrialDesign
from casesplit.plan.plan import Plan


@dataclass(frozen=True, kw_only=True)
class ForecastOptions:
    """What `casesplit.forecast` takes beside the plan and the data. Its docstring says what each one means."""

    steady: bool = False
    curve: TableLike | None = None
    season: str | None = None
    window_days: int | None = None
    participants: int | None = None
    pace: float | None = None
    by: str | float | datetime.date | None = None
    probability: Percent | None = None


def pooled_per_counted(design: TrialDesign, name: str) -> float:
    """The cases in all arms for each one that this endpoint's analyses count, were every VE its target."""
    endpoint = design.plan.endpoints[name]
    per_control_case: dict[str, float] = {}
    for other in (endpoint, *design.plan.endpoints.values()):
        for code in other.arm or ("",):
            per_control_case.setdefault(code, other.plan.ratio * (1 - other.plan.target_ve) / max(len(other.arm), 1))
    in_its_arm = sum(per_control_case[code] for code in endpoint.arm or ("",))
    return (1 + sum(per_control_case.values())) / (1 + in_its_arm if endpoint.plan.count == "all" else 1)


def forecast_from(trial: TrialDesign, name: str, past: History, options: ForecastOptions) -> "Forecast":
    """The forecast for the endpoint called `name`, whose cases in all the arms are in `past`."""
    if leader := trial.plan.endpoints[name].keys.follows:
        problem = (
            f"{quoted(name)} has {counted(int(past.cases.sum()), 'case')}, and is analysed when {quoted(leader)} is"
        )
        raise InputError(problem, f"forecast that with {option('endpoint', leader)}", "endpoint")
    design, plan = trial.designs[name], trial.designs[name].plan
    factor = pooled_per_counted(trial, name)
    planned = np.rint(design.bounds.cases * factor).astype(np.int64)
    start = min(plan.start_date or past.first, past.first)
    cases_to_come = bool(past.cases.sum() < planned[-1])
    risk_set, assumptions = risk_set_of(plan, past, options.participants, options.pace, cases_to_come=cases_to_come)
    if factor != 1:
        assumptions.append(
            "Blinded data cannot show which cases count towards the analyses, so the targets are multiplied by "
            f"{number(factor, 3)} to give cases in all arms, as at the target VE. The ranges assume that VE."
        )
    if plan.enrolled:
        assumptions.append("These dates are for the expected cases, but the analyses are timed by enrolment.")
    if plan.clusters:
        assumptions.append("The ranges do not allow for differences between the clusters.")

    steady, days = options.steady, options.window_days
    shape, peak, named = expected_shape(plan, past.cut, plan.start_date or start, options.curve, options.season, steady)
    window = None if days is None else checks.count("window_days", days, least=1)
    projection = Projection(planned, risk_set, start, last_month(plan, start, past.cut), steady, window, shape, peak)
    sized = trial.plan
    if options.participants is not None:
        sized = with_participants(sized, plan, int(past.enrolled.sum()) + risk_set.to_enrol)
    by, probability = goal_of(plan, projection, options.by, options.probability)
    _ = projection.recent  # a table that nothing can be learned from is refused here, not on first use
    return Forecast(design, sized, name, projection, named, assumptions, by, probability)


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(Result):
    """The dates of an endpoint's coming analyses, from blinded data.

    Attributes:
        design: The endpoint's design.
        plan: The trial's plan, with any total of participants that was given apart from it.
        endpoint: The endpoint's name.
        cases: The cases that count so far, in all the arms, over `person_years`.
        looks: For each analysis, its `cases`, the `date` with its ranges, and the chance that it is ever `reached`.
        never_reached: The chance that the final analysis never has its cases.
        shape: What incidence is expected to follow, in words.
        by: The month by which the final analysis is wanted, with `probability`.
        remedies: By name, the changes that would meet that goal.
    """

    design: Design
    plan: Plan
    endpoint: str
    projection: Projection
    shape: str
    assumptions: Sequence[str]
    by: float | None
    probability: float | None

    @property
    def unblinded(self) -> bool:
        return False

    @property
    def cases(self) -> int:
        return self.projection.cases

    @property
    def person_years(self) -> float:
        return self.projection.person_years

    @property
    def start(self) -> datetime.date:
        """The day from which months count."""
        return self.projection.start

    @property
    def cut(self) -> datetime.date:
        return self.projection.history.cut

    @property
    def elapsed(self) -> float:
        """The month at which the cut ends."""
        return self.projection.elapsed

    @property
    def looks(self) -> list[ComingLook]:
        return self.projection.looks

    @property
    def never_reached(self) -> float:
        """The chance that the final analysis's cases do not come before the people or the plan's time run out."""
        return 1 - self.looks[-1].reached

    @property
    def _opening(self) -> float | None:
        return forecast_opening(self.design.plan, self.projection.risk_set, self.start)

    @cached_property
    def remedies(self) -> dict[str, Remedy]:
        """By name, the changes that would meet the goal; none if it is met, or if there is no goal."""
        projection, by, wanted = self.projection, self.by, self.probability
        if by is None or wanted is None or by <= projection.elapsed:
            return {}
        if projection.chances_by(by)[-1] >= wanted:
            return {}
        return remedies(self.plan, self.endpoint, projection, by, wanted)

    def changed_plan(self, change: str | None = None) -> Plan:
        """The plan with the remedy named: participants, follow-up or wait. By default, the first that is enough."""
        if self.probability is None:
            raise InputError("a changed plan needs a goal", f"give {option('by', 'DATE')} and {option('probability')}")
        plans = {name: remedy.plan for name, remedy in self.remedies.items() if remedy.plan}
        change = next(iter(plans), None) if change is None else choice("change", change, REMEDIES)
        if not self.remedies and self.projection.chances_by(self.by or 0)[-1] >= self.probability:
            return self.plan
        if change not in plans:
            others = f"choose {' or '.join(plans)}" if plans else "choose a later date or a lower probability"
            raise InputError(f"no change {f'of {change} ' if change else ''}meets the goal", others, "change")
        return plans[change]

    @property
    def title(self) -> str:
        of = f" for {self.plan.endpoints[self.endpoint].label}" if len(self.plan.endpoints) > 1 else ""
        return f"Blinded event prediction{of} at {self.cut}"

    def summary(self) -> str:
        projection = self.projection
        sentences = [text.dates(projection), text.at_analysis(projection) if self.design.plan.analysis_month else ""]
        if self.by is not None:
            sentences.append(text.by_then(projection, self.by, self.probability, self.remedies))
        if projection.to_go and projection.cases:
            sentences += [text.trend(projection), text.why_wide(projection)]
        return joined(*sentences, conditions_note(self.design.plan, self._opening, self.start))

    def rows(self) -> Table:
        return text.looks_table(self.projection, self.by)

    def tables(self) -> Sequence[Table]:
        ways = [text.remedies_table(self.remedies, self.probability)] if self.remedies and self.probability else []
        details = [table.as_detail() for table in [*ways, text.facts_table(self.projection)]]
        return [*text.next_and_final(self.rows()), *details]

    def notes(self) -> Sequence[str]:
        projection = self.projection
        advice = [note for note in self.assumptions if isinstance(note, Advice)]
        facts = [note for note in self.assumptions if note not in advice]
        if self.remedies and self.remedies["participants"].more is None:
            advice.append(Advice(f"To try a faster accrual rate, give {option('pace')}."))
        assumed = joined(text.lag_note(projection), text.follow_up_note(projection), *facts)
        return [text.incidence_note(projection, self.shape), assumed, *advice, *projection.history.notes]

    def columns(self) -> Mapping[str, str]:
        return self.projection.history.columns

    def methods(self) -> Sequence[str]:
        return [text.methods(self.projection, self.shape)]

    def recipe(self) -> Mapping[str, str]:
        return {"Plan": self.plan.to_toml()}

    def fields(self) -> Mapping[str, Any]:
        projection, past, recent = self.projection, self.projection.history, self.projection.recent
        looks, goal, patterns = [vars(look) for look in self.looks], None, None
        if self.by is not None:
            chances = projection.chances_by(self.by)
            looks = [look | {"reached_by": chance} for look, chance in zip(looks, chances, strict=True)]
            ways = {name: vars(way) | {"plan": way.plan and way.plan.to_toml()} for name, way in self.remedies.items()}
            date = date_of(self.by, projection.start)
            goal = {"date": date, "probability": self.probability, "chance": chances[-1], "remedies": ways}
        if isinstance(projection.rate, Drift):
            names = [pattern.name for pattern in projection.rate.patterns]
            patterns = dict(zip(names, projection.rate.weights, strict=True))
        return {
            "endpoint": self.endpoint if self.plan.lists_endpoints else None,
            "looks": looks,
            "never_reached": self.never_reached,
            "conditions_met": date_of(self._opening, self.start) if self._opening else None,
            "goal": goal,
            "cases_at_analysis": projection.cases_at_end() if self.design.plan.analysis_month else None,
            "start": projection.start,
            "cut": past.cut,
            "participants": past.enrolled.sum(),
            "at_risk": past.remaining,
            "cases": self.cases,
            "person_years": self.person_years,
            "lag_days": past.lag_days,
            "recent": {"days": recent.days, "cases": recent.cases, "person_years": recent.person_years},
            "rate": projection.rate_now,
            "steady": projection.steady,
            "patterns": patterns,
            "spread": projection.spread_shares() if projection.to_go else None,
        }

    def charts(self) -> Sequence[str]:
        return ["fan"]
