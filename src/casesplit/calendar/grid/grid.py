"""`grid`: many scenarios simulated into one tidy table."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import numpy as np

from casesplit.accrual import wording
from casesplit.accrual.conditions import conditions_note
from casesplit.accrual.population import StudyPopulation, questioned
from casesplit.accrual.ranges import Range, between, dates_of, when
from casesplit.accrual.trial import TrialScenario, scenario_of
from casesplit.calendar.grid.jobs import fingerprint, run_scenarios
from casesplit.calendar.simulate.decisions import SimulatedTrial
from casesplit.calendar.simulate.endpoint_simulation import with_error
from casesplit.calendar.simulate.tally import DEFAULT_TRIALS, checked_trials, tally_trials, without_unknown_chances
from casesplit.calendar.simulate.trial_simulation import omissions
from casesplit.core import checks
from casesplit.core.content import Detail
from casesplit.core.errors import InputError, option, quoted
from casesplit.core.options import public
from casesplit.core.percent import Percent
from casesplit.core.progress import Progress
from casesplit.core.result import Result
from casesplit.core.rounding import counted, listing, number, percent, stated, whole
from casesplit.core.table import Column, Table
from casesplit.designs.solve import PlanLike, solved
from casesplit.designs.trial_design import TrialDesign
from casesplit.plan.scenario import MAX_RATE, rate

SETTINGS = ("plan", "ve", "control_rate", "incidence_factor", "participants")
SETTING_COLUMNS = {
    "plan": Column("Plan", "plan"),
    "ve": Column("True VE", "ve", lambda ve: "prior" if ve is None else stated(ve)),
    "control_rate": Column(
        "Control rate per person-year", "control_rate", lambda rate: "varies" if rate is None else number(rate)
    ),
    "incidence_factor": Column("Incidence factor", "incidence_factor", number),
    "participants": Column("Participants", "participants", whole),
}
Rate: TypeAlias = float | str
MAX_SCENARIOS = 100_000
_MOST_ENDPOINTS_SHOWN = 6  # the saved table has them all
_NOTE = (
    "With several endpoints, power is the probability of rejecting at least one null hypothesis, and the decision is "
    "the trial's last. The true VE, control rate and final analysis are the first endpoint's. A VE that is varied "
    "holds for every endpoint, and their rates stay in proportion."
)


@dataclass(frozen=True, eq=False, repr=False)
class ScenarioGrid(Result):
    """One of `scenarios` for each combination. `resumed` of them came from the checkpoint.

    `assumptions` are those of the first. `further` has the headings of the columns that several endpoints add.
    """

    designs: Mapping[str, TrialDesign]
    scenarios: Sequence[Mapping[str, Any]]
    trials: int
    seed: int
    person_time: bool
    resumed: int
    doubts: Sequence[str]
    assumptions: Sequence[str]
    remarks: Sequence[str]
    further: Mapping[str, str]

    @property
    def unblinded(self) -> bool:
        return False

    def column(self, key: str) -> list[Any]:
        return [row[key] for row in self.scenarios]

    @property
    def swept(self) -> list[str]:
        """The settings that differ between scenarios."""
        return [key for key in SETTINGS if len(set(self.column(key))) > 1]

    @property
    def title(self) -> str:
        return f"Grid of {counted(len(self.scenarios), 'scenario')}"

    @property
    def success_heading(self) -> str:
        """What to call the probability of rejecting the null hypothesis: it is power only where the null is false."""
        nulls = {name: design.primary.plan.null_ve for name, design in self.designs.items()}
        is_power = all(row["ve"] is not None and row["ve"] > nulls[row["plan"]] for row in self.scenarios)
        return "Power" if is_power else "Probability of success"

    def summary(self) -> str:
        months = _span(
            self.column("last_look_month_median"),
            lambda month: "never" if math.isinf(month) else f"month {when(month)}",
        )
        success = _span(self.column("success"), percent)
        text = f"The median time of the final analysis {months}. The {self.success_heading.lower()} {success}."
        first = self.scenarios[0]
        fixed = {
            "ve": "a true VE drawn from a prior" if first["ve"] is None else f"a true VE of {stated(first['ve'])}",
            "participants": counted(first["participants"], "participant"),
        }
        if common := [words for key, words in fixed.items() if key not in self.swept]:
            text += f" Every scenario has {listing(common)}."
        return " ".join([*self.doubts, text])

    def rows(self) -> Table:
        columns = [SETTING_COLUMNS[key] for key in SETTINGS if key in (self.swept or ["ve"])]
        columns += [
            Column("Final analysis, month", "last_look_month_median", when),
            Column("95% range", ("last_look_month_lower", "last_look_month_upper"), between),
            Column("Decision, month", "decision_month_median", when),
            Column(self.success_heading, ("success", "mc_error_success"), with_error),
            *(Column(heading, key, percent) for key, heading in self.further.items()),
        ]
        if any(self.column("undecided")):
            columns.append(Column("Too few cases", "undecided", percent))
        return Table("Scenarios", {key: self.column(key) for key in self.scenarios[0]}, columns)

    def notes(self) -> Sequence[str]:
        resumed = [f"{counted(self.resumed, 'scenario')} came from an earlier run."] if self.resumed else []
        return [
            "Months are medians. The decision allows for early stopping, and the final analysis does not.",
            *self.assumptions,
            *dict.fromkeys(filter(None, self.remarks)),
            f"{counted(self.trials, 'simulated trial')} per scenario, seed {self.seed}; ± is the Monte Carlo standard "
            "error.",
            Detail(wording.MONTHS_NOTE),
            *resumed,
        ]

    def methods(self) -> Sequence[str]:
        exposure = "each analysis's expected person-time" if self.person_time else "the planned allocation ratio"
        return [
            wording.MODEL,
            f"We simulated {counted(self.trials, 'trial')} in each of {counted(len(self.scenarios), 'scenario')}, each "
            f"from the seed {self.seed}, and applied the stopping rule with {exposure}.",
        ]

    def recipe(self) -> Mapping[str, str]:
        plans = {f"Plan {name}": design.plan.to_toml() for name, design in self.designs.items()}
        return {**plans, "Seed": str(self.seed)}

    def fields(self) -> Mapping[str, Any]:
        return {"rows": list(self.scenarios), "trials": self.trials, "seed": self.seed, "person_time": self.person_time}

    def charts(self) -> Sequence[str]:
        return ["grid"]


def _span(values: Sequence[float], show: Callable[[float], str]) -> str:
    """The end of a sentence about the lowest and the highest of the `values`."""
    lowest, highest = show(min(values)), show(max(values))
    return f"is {lowest}" if lowest == highest else f"ranges from {lowest} to {highest}"


@public(group={"trials": "Simulation", "jobs": "Where it runs"})
def grid(
    plans: Annotated[PlanLike | Sequence[PlanLike] | Mapping[str, PlanLike], "plan"],
    *,
    ve: Sequence[Percent] | Percent = (),
    control_rate: Sequence[Rate] | Rate = (),
    incidence_factor: Sequence[float] | float = (),
    participants: Sequence[int] | int = (),
    trials: int = DEFAULT_TRIALS,
    seed: int | None = None,
    person_time: bool = False,
    drift: bool | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    checkpoint: str | Path | None = None,
    progress: Progress | None = None,
) -> ScenarioGrid:
    """Compare timelines and power under other assumptions, by simulating every combination of the values given.

    Args:
        plans: Plans with [enrolment] and [incidence], or their files: one, a list, or a dict by name.
        ve: True VEs. Anything that is not given stays as each plan has it.
        control_rate: Control-arm cases per person-year, such as 0.015 or 1.5%.
        incidence_factor: Numbers to multiply every rate by, for incidence that differs by period or region.
        participants: Sample sizes.
        trials: How many trials to simulate in each scenario.
        seed: The same seed gives the same numbers, wherever the grid runs.
        person_time: Set the boundaries by each analysis's person-time, not by the allocation ratio.
        drift: Let incidence start as in the plan, and then rise or fall at random.
        jobs: The cores to use; by default all.
        scheduler: Run on the dask cluster with this scheduler, such as tcp://127.0.0.1:8786.
        checkpoint: A folder in which finished scenarios are kept, and reused only for the very same inputs.
        progress: Called with the share that is done.

    Returns:
        A row for each scenario, with its dates and the probability of each outcome.

    Examples:
        >>> import casesplit as cs
        >>> plan = cs.read_plan(cs.example("pfizer-calendar.toml"))
        >>> grid(plan, control_rate=["1%", "2%"], trials=100, seed=1, jobs=1).column("control_rate")
        [0.01, 0.02]
    """
    named, trials = _by_name(plans), checked_trials(trials)
    rates = [None if value is None else rate("control_rate", value) for value in _listed(control_rate)]
    factors = [1.0 if value is None else _factor(value) for value in _listed(incidence_factor)]
    sweeps = _listed(ve), rates, factors, _listed(participants)
    if (size := len(named) * math.prod(map(len, sweeps))) > MAX_SCENARIOS:
        raise InputError(f"the grid has {size:,} scenarios", f"the limit is {MAX_SCENARIOS:,}")
    designs = {}
    cells: list[Cell] = []
    for name, plan in named.items():
        try:
            designs[name] = solved(plan)
            cells += _cells(name, designs[name], product(*sweeps), drift, person_time)
        except InputError as error:
            raise error.within(quoted(name)) from None
    done = run_scenarios(
        partial(_simulate, trials, person_time),
        [(fingerprint(cell.identity, trials, person_time), cell) for cell in cells],
        seed=seed,
        jobs=jobs,
        scheduler=scheduler,
        checkpoint=checkpoint,
        progress=progress,
    )
    dated = any(cell.people.start_date for cell in cells)
    rows = [_row(cell, results, dated) for cell, results in zip(cells, done.results, strict=True)]
    keys = dict.fromkeys(key for row in rows for key in row)
    doubts = [questioned("control_rate", rates), *(cell.people.doubts for cell in cells)]
    return ScenarioGrid(
        designs=designs,
        scenarios=[{key: row.get(key) for key in keys} for row in rows],
        trials=trials,
        seed=done.seed,
        person_time=person_time,
        resumed=done.resumed,
        doubts=next(filter(None, doubts), ()),
        assumptions=wording.assumptions(cells[0].scenario, "The first row's assumptions"),
        remarks=[remark for design in designs.values() for remark in _remarks(design)],
        further={key: heading for design in designs.values() for key, heading in _further_headings(design).items()},
    )


@dataclass(frozen=True, eq=False)
class Cell:
    """One scenario of the grid. Its `identity` changes with all that its results depend on.

    `people` are those of the first endpoint, which the row's `settings` describe.
    """

    settings: Mapping[str, Any]
    identity: str
    design: TrialDesign
    scenario: TrialScenario
    people: StudyPopulation


def _by_name(plans: PlanLike | Sequence[PlanLike] | Mapping[str, PlanLike]) -> dict[str, PlanLike]:
    if not isinstance(plans, Mapping):
        listed = plans if isinstance(plans, Sequence) and not isinstance(plans, str) else [plans]
        plans = {f"plan {number}": plan for number, plan in enumerate(listed, 1)}
    if not plans:
        raise InputError("the grid has no plan; give at least one")
    return dict(plans)


def _cells(
    name: str, design: TrialDesign, settings: Iterable[tuple[Any, ...]], drift: bool | None, person_time: bool
) -> Iterator[Cell]:
    """One for each VE, control rate, incidence factor and size."""
    first, identity = design.plan.primary.name, fingerprint(design.plan.to_toml(), design.frozen(), drift)
    scenarios: dict[Percent | None, TrialScenario] = {}
    for ve, control_rate, factor, participants in settings:
        is_new = ve not in scenarios
        if is_new:
            scenarios[ve] = scenario_of(design.plan, ve=ve, drift=drift)
        scenario = scenarios[ve].resized(participants)
        if control_rate is not None:
            scenario = _with_rate(scenario, control_rate)
        level = one_rate(scenario.people(first)) if control_rate is None else control_rate
        scenario = scenario.changed(partial(StudyPopulation.varied, factor=factor))
        people = scenario.people(first)
        # What cannot be simulated is refused here, before any scenario runs.
        people.enrolled(design.primary.total)
        if is_new:
            SimulatedTrial(design, scenario, person_time=person_time)
        values = (people.ve, level, factor, scenario.participants)
        shown = dict(zip(SETTINGS, (name, *values), strict=True))
        yield Cell(shown, fingerprint(identity, ve is None, values), design, scenario, people)


def _with_rate(scenario: TrialScenario, control_rate: float) -> TrialScenario:
    """With the first endpoint at this control rate, and the other endpoints' rates in proportion."""
    planned = one_rate(scenario.people(scenario.plan.primary.name))
    if planned is None:
        problem = "its incidence differs by period or region, so it has no one control_rate"
        raise InputError(problem, f"vary {option('incidence_factor')}", "control_rate")
    if len(scenario.diseases) == 1:
        return scenario.changed(partial(_at_rate, control_rate))
    if not planned:
        raise InputError("its control rate is 0", f"give it one, or leave out {option('control_rate')}", "control_rate")
    return scenario.changed(partial(StudyPopulation.varied, factor=control_rate / planned))


def _at_rate(control_rate: float, people: StudyPopulation) -> StudyPopulation:
    sites = [
        replace(site, hazard=replace(site.hazard, rates=np.full_like(site.hazard.rates, control_rate)))
        for site in people.sites
    ]
    return replace(people, sites=tuple(sites))


def _remarks(design: TrialDesign) -> list[str]:
    if design.plan.lists_endpoints:
        return [_NOTE, *omissions(design)]
    return [conditions_note(design.primary.plan, None, None, simulated=True)]


def _further_headings(design: TrialDesign) -> dict[str, str]:
    """The columns that a plan with several endpoints adds to the table."""
    if not design.plan.lists_endpoints:
        return {}
    shown = design.designs if len(design.designs) <= _MOST_ENDPOINTS_SHOWN else ()
    return {"all_claims": "All endpoints", **{f"claim_{name}": name for name in shown}}


def _simulate(trials: int, person_time: bool, cell: Cell, seed: int) -> dict[str, float]:
    """A scenario's chances and months, each with its Monte Carlo error."""
    tally = tally_trials(cell.design, cell.scenario, trials, seed, person_time=person_time)
    tally = without_unknown_chances(tally, cell.design)
    *_, last_look = tally.endpoints[cell.design.plan.primary.name].looks.values()
    chances = {
        "success": tally.any_claim,
        "futility": tally.futility,
        "undecided": tally.undecided,
        "harm": tally.harm,
        "never_reached": 1 - last_look.reached,
    }
    if cell.design.plan.lists_endpoints:
        chances |= {"all_claims": tally.all_claims, "false_claim": tally.false_claim}
        chances |= {f"claim_{name}": endpoint.success for name, endpoint in tally.endpoints.items()}
    errors = {f"mc_error_{key}": float(tally.error(chance)) for key, chance in chances.items()}
    months: dict[str, float] = {}
    for name, event in (("decision_month", tally.end), ("last_look_month", last_look)):
        months |= Range(*event.months.tolist()).columns(name)
        errors |= Range(*event.errors.tolist()).columns(f"mc_error_{name}")
    return chances | months | errors


def _listed(values: Any) -> list[Any]:
    """The distinct values to sweep; [None] if none is given."""
    several = np.iterable(values) and not isinstance(values, str)
    return list(dict.fromkeys(values if several else [values])) or [None]


def _factor(value: float) -> float:
    factor = float(checks.numbers("incidence_factor", value))
    checks.require_between("incidence_factor", factor, 0, MAX_RATE)
    return factor


def one_rate(people: StudyPopulation) -> float | None:
    """The control rate, where one holds for all regions and periods."""
    rates = {float(rate) for site in people.sites for rate in site.hazard.rates}
    return rates.pop() if len(rates) == 1 else None


def _row(cell: Cell, results: Mapping[str, float], dated: bool) -> dict[str, Any]:
    row = {**cell.settings, **results}
    for event in ("decision", "last_look") if dated else ():
        months = Range(*(value for key, value in results.items() if key.startswith(f"{event}_month")))
        row |= dates_of(months, cell.people.start_date).columns(f"{event}_date")
    return row
