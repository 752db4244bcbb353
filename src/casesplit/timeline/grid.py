"""Many scenarios, simulated into one tidy table."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from casesplit.core import checks
from casesplit.core.errors import InputError, quoted
from casesplit.core.percent import Percent
from casesplit.core.progress import Progress
from casesplit.core.result import Result
from casesplit.core.rounding import counted, number, percent, stated, whole
from casesplit.core.table import Column, Table
from casesplit.planning.design import Design, as_design
from casesplit.planning.plan import Plan
from casesplit.planning.scenario import MAX_RATE
from casesplit.timeline import wording
from casesplit.timeline.checkpoint import Checkpoint, fingerprint, software
from casesplit.timeline.population import StudyPopulation, population
from casesplit.timeline.ranges import Range, between, dates_of, when
from casesplit.timeline.simulation import DEFAULT_TRIALS, with_error
from casesplit.timeline.tally import checked_seed, checked_trials, tally
from casesplit.timeline.workers import on_cluster, on_cores

MAX_SCENARIOS = 100_000
SETTINGS = ("plan", "ve", "control_rate", "incidence_factor", "participants")


def grid(
    plans: Plan | Design | Sequence[Plan | Design] | Mapping[str, Plan | Design],
    *,
    ve: Iterable[Percent] | Percent = (),
    control_rate: Iterable[float] | float = (),
    incidence_factor: Iterable[float] | float = (),
    participants: Iterable[int] | int = (),
    trials: int = DEFAULT_TRIALS,
    seed: int | None = None,
    person_time: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    checkpoint: str | Path | None = None,
    progress: Progress | None = None,
) -> "ScenarioGrid":
    """Simulate every combination of the plans and the values given. What is left out stays as each plan has it.

    The work runs on `jobs` cores, by default all, or on the dask `scheduler` at that address. Finished scenarios
    are kept in the folder `checkpoint`, and reused only for the very same inputs.
    """
    trials = checked_trials(trials)
    if jobs is not None and scheduler is not None:
        raise InputError("jobs cannot go with scheduler, whose workers decide the cores; leave one out")
    cores = None if jobs is None else checks.count("jobs", jobs, least=1, most=1_024)
    sweeps = [_listed(values) for values in (ve, control_rate, incidence_factor, participants)]
    named = _named(plans)
    if (size := len(named) * math.prod(map(len, sweeps))) > MAX_SCENARIOS:
        raise InputError(f"the grid has {size:,} scenarios; the limit is {MAX_SCENARIOS:,}")
    cells = [cell for name, plan in named.items() for cell in _cells(name, as_design(plan), sweeps)]

    store, context = Checkpoint(checkpoint), (software(), trials, person_time)
    if seed is None:
        # A run without a seed resumes with the one that it drew.
        drawn = f"seed-{fingerprint(context, [cell.identity for cell in cells])}"
        store.save(drawn, seed := checked_seed(store.load(drawn)))
    seed = checked_seed(seed)
    keys = [fingerprint(context, seed, cell.identity) for cell in cells]
    figures = {key: kept for key in keys if (kept := store.load(key))}
    resumed = sum(key in figures for key in keys)
    left = {
        key: _Job(key, cell.design, cell.people, trials, seed, person_time, software())
        for key, cell in zip(keys, cells, strict=True)
        if key not in figures
    }
    work, total = list(left.values()), len(figures) + len(left)
    if work:
        for key, answer in on_cores(_run, work, cores) if scheduler is None else on_cluster(_run, work, scheduler):
            store.save(key, answer)
            figures[key] = answer
            if progress:
                progress(len(figures) / total)
    dated = any(cell.people.start_date for cell in cells)
    rows = [_row(cell, figures[key], dated) for key, cell in zip(keys, cells, strict=True)]
    return ScenarioGrid(
        {cell.settings["plan"]: cell.design for cell in cells}, rows, trials, seed, person_time, resumed
    )


@dataclass(frozen=True, eq=False)
class _Cell:
    settings: Mapping[str, Any]
    identity: str
    design: Design
    people: StudyPopulation


@dataclass(frozen=True, eq=False)
class _Job:
    key: str
    design: Design
    people: StudyPopulation
    trials: int
    seed: int
    person_time: bool
    software: str


def _listed(values: Any) -> list[Any]:
    several = np.iterable(values) and not isinstance(values, str)
    return list(dict.fromkeys(values if several else [values])) or [None]


def _named(plans: Any) -> Mapping[str, Plan | Design]:
    if not isinstance(plans, Mapping):
        listed = [plans] if isinstance(plans, Plan | Design) else plans
        plans = {f"plan {position}": plan for position, plan in enumerate(listed, 1)}
    if not plans:
        raise InputError("the grid has no plan; give at least one")
    return dict(plans)


def _cells(name: str, design: Design, sweeps: Sequence[Sequence[Any]]) -> list[_Cell]:
    try:
        base, cells = population(design.plan), []
        plan = fingerprint(design.plan.to_toml(), design.bounds.cases.tolist(), design.bounds.listed())
        for ve, rate, factor, participants in product(*sweeps):
            people = base if rate is None else _at_rate(base, _rate("control_rate", rate))
            level, factor = _one_rate(people), 1.0 if factor is None else _rate("incidence_factor", factor)
            people = people.varied(ve=ve, participants=participants, factor=factor)
            values = (people.ve, level, factor, people.enrolled(int(design.bounds.cases[-1])))
            settings = dict(zip(SETTINGS, (name, *values), strict=True))
            cells.append(_Cell(settings, fingerprint(plan, values), design, people))
    except InputError as error:
        raise InputError(f"{quoted(name)}: {error}") from None
    return cells


def _rate(name: str, value: float) -> float:
    rate = checks.numbers(name, value)
    checks.require(name, rate, (rate >= 0) & (rate <= MAX_RATE), f"it must lie between 0 and {MAX_RATE:,}")
    return float(rate)


def _one_rate(people: StudyPopulation) -> float | None:
    """The control rate, where one holds for all regions and periods."""
    rates = {float(rate) for site in people.sites for rate in site.hazard.rates}
    return rates.pop() if len(rates) == 1 else None


def _at_rate(people: StudyPopulation, rate: float) -> StudyPopulation:
    if _one_rate(people) is None:
        raise InputError(
            "its incidence differs by period or region, so it has no one control_rate; sweep incidence_factor"
        )
    hazards = [replace(site.hazard, rates=np.full_like(site.hazard.rates, rate)) for site in people.sites]
    return replace(people, sites=tuple(replace(s, hazard=h) for s, h in zip(people.sites, hazards, strict=True)))


def _run(job: _Job) -> tuple[str, dict[str, float]]:
    if job.software != software():
        raise InputError("a worker has another version of casesplit, numpy or scipy; install the same on every machine")
    counts = tally(job.design, job.people, job.trials, job.seed, person_time=job.person_time)
    figures = {"success": counts.total_success, "futility": counts.total_futility, "undecided": counts.undecided}
    figures["never_reached"] = float(1 - counts.reached[-1])
    errors = {f"mc_error_{key}": float(counts.error(chance)) for key, chance in figures.items()}
    for name, row in (("decision_month", -1), ("last_look_month", -2)):
        figures |= Range(*counts.months[row].tolist()).columns(name)
        errors |= Range(*counts.month_errors[row].tolist()).columns(f"mc_error_{name}")
    return job.key, figures | errors


def _row(cell: _Cell, figures: Mapping[str, float], dated: bool) -> dict[str, Any]:
    row = {**cell.settings, **figures}
    for event in ("decision", "last_look") if dated else ():
        months = Range(*(value for key, value in figures.items() if key.startswith(f"{event}_month")))
        row |= dates_of(months, cell.people.start_date).columns(f"{event}_date")
    return row


@dataclass(frozen=True, eq=False, repr=False)
class ScenarioGrid(Result):
    """One of `scenarios` for each combination. `resumed` of them came from the checkpoint."""

    designs: Mapping[str, Design]
    scenarios: Sequence[Mapping[str, Any]]
    trials: int
    seed: int
    person_time: bool
    resumed: int

    def column(self, key: str) -> list[Any]:
        return [row[key] for row in self.scenarios]

    @property
    def swept(self) -> list[str]:
        """The settings that differ between scenarios."""
        return [key for key in SETTINGS if len(set(self.column(key))) > 1]

    @property
    def title(self) -> str:
        return f"Grid of {counted(len(self.scenarios), 'scenario')}"

    def summary(self) -> str:
        success, months = self.column("success"), self.column("decision_month_median")
        return (
            f"The chance of success runs from {percent(min(success))} to {percent(max(success))}. The median month "
            f"of the decision is {between(min(months), max(months)) if min(months) < math.inf else 'not reached'}."
        )

    def rows(self) -> Table:
        shown = self.swept or ["ve", "participants"]
        columns = [SETTING_COLUMNS[key] for key in shown] + [
            Column("Success", ("success", "mc_error_success"), with_error),
            Column("No decision", "undecided", percent),
            Column("Decision month", "decision_month_median", when),
            Column("95% range", ("decision_month_lower", "decision_month_upper"), between),
            Column("Last look month", "last_look_month_median", when),
        ]
        return Table("Scenarios", {key: self.column(key) for key in self.scenarios[0]}, columns)

    def notes(self) -> Sequence[str]:
        resumed = [f"{counted(self.resumed, 'scenario')} came from an earlier run."] if self.resumed else []
        return [
            f"{counted(self.trials, 'trial')} a scenario, seed {self.seed}. ± is the Monte Carlo standard error; the "
            "saved table has it for every figure. Months are medians; the last look's is as if the trial had not "
            "stopped.",
            wording.MONTHS_NOTE,
            *resumed,
        ]

    def methods(self) -> Sequence[str]:
        exposure = "each look's expected person-time" if self.person_time else "the planned allocation ratio"
        return [
            wording.MODEL,
            f"We simulated {counted(self.trials, 'trial')} in each of {counted(len(self.scenarios), 'scenario')}, each "
            f"from the seed {self.seed}, and applied the stopping rule with {exposure}.",
        ]

    def recipe(self) -> Mapping[str, str]:
        return {f"Plan {name}": design.plan.to_toml() for name, design in self.designs.items()} | {
            "Seed": str(self.seed)
        }

    def fields(self) -> Mapping[str, Any]:
        return {"rows": list(self.scenarios), "trials": self.trials, "seed": self.seed, "person_time": self.person_time}

    def charts(self) -> Sequence[str]:
        return ["grid"]


SETTING_COLUMNS = {
    "plan": Column("Plan", "plan"),
    "ve": Column("True VE", "ve", lambda ve: "prior" if ve is None else stated(ve)),
    "control_rate": Column("Control rate", "control_rate", lambda rate: "varies" if rate is None else number(rate)),
    "incidence_factor": Column("Incidence factor", "incidence_factor", number),
    "participants": Column("Participants", "participants", whole),
}
