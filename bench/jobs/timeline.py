"""simulate, enrol, forecast and grid."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import casesplit as cs
from bench.timing import Measurement, call, command, r_call

TRIALS, PEER_TRIALS = 500_000, 40
RPACT_DESIGN = """suppressMessages(library(rpact)); cases <- c(32, 62, 92, 120, 164)
design <- getDesignGroupSequential(informationRates = cases / 164, alpha = 0.025)"""
RPACT_SIMULATION = """getSimulationSurvival(design, thetaH0 = 0.7, directionUpper = FALSE, lambda2 = 0.013 / 12,
hazardRatio = 0.4, dropoutRate1 = 0.02, dropoutRate2 = 0.02, dropoutTime = 12, accrualTime = c(0, 3),
maxNumberOfSubjects = 44000, plannedEvents = cases, maxNumberOfIterations = {}, seed = 1)"""

WANING = {"protection": {"ramp_days": 28, "half_life_months": 18}}
UNCERTAIN = {"incidence": {"uncertainty": 2}, "protection": {"prior": "beta(6, 15)"}}


def regions(count: int) -> dict[str, object]:
    seasons = [{"control_rate": 0.01 + n / 2000, "seasonal": {"amplitude": 0.5, "peak": n % 12}} for n in range(count)]
    return {
        "regions": [{"name": str(n), "participants": 44_000 // count, "incidence": s} for n, s in enumerate(seasons)]
    }


def measurements(folder: Path) -> Iterator[Measurement]:
    path = cs.example("pfizer-calendar.toml")
    plan = cs.read_plan(path)

    def seconds(plan: cs.Plan) -> float:
        design = cs.design(plan)
        return call(lambda: cs.simulate(design, trials=TRIALS, seed=1).to_dict(), 3)

    # The difference between two runs leaves rpact's set-up out.
    few, more = (r_call(RPACT_DESIGN, RPACT_SIMULATION.format(trials), 1) for trials in (2, 2 + PEER_TRIALS))
    peer = few and more and (more - few) * TRIALS / PEER_TRIALS
    plain = seconds(plan)
    job = f"`simulate`, {TRIALS:,} trials, with alpha and power"
    yield Measurement(job, plain, None, f"rpact ({PEER_TRIALS} trials, scaled)", peer, least_ratio=5000)
    large = plan.changed(enrolment={"participants": 44_000_000})
    yield Measurement("The same, 44,000,000 participants", seconds(large), most_seconds=1.5 * plain)
    richer = {
        "waning": plan.changed(**WANING),
        "5 seasonal regions": plan.changed(**regions(5)),
        "20 seasonal regions": plan.changed(**regions(20)),
        "uncertain incidence and VE": plan.changed(**UNCERTAIN),
        "waning, 5 regions and uncertainty": plan.changed(**WANING).changed(**UNCERTAIN).changed(**regions(5)),
    }
    for name, scenario in richer.items():
        yield Measurement(f"The same, with {name}", seconds(scenario), most_seconds=10 * plain)
    many = command(f"simulate {path} --trials 10000000 --seed 1", 1)
    yield Measurement("`simulate`, 10,000,000 trials, process", *many, most_megabytes=1000)
    yield Measurement("`enrol --probability`, process", *command(f"enrol {path} --by 6 --probability 90%", 3))

    random, size, start = np.random.default_rng(1), 1_000_000, np.datetime64("2020-07-27")
    entry = random.integers(0, 90, size)
    ill = entry + random.exponential(365.25 / 0.0004, size).astype(int)
    cases = np.where(ill <= 120, start + np.minimum(ill, 120), np.datetime64("NaT"))
    pl.DataFrame({"enrolment_date": start + entry, "case_date": cases}).write_csv(folder / "blinded.csv")
    forecast = command(f"forecast {path} {folder}/blinded.csv --cut {start + 120}", 3)
    yield Measurement("`forecast`, 1,000,000 participants, process", *forecast, most_seconds=1.5, most_megabytes=500)
    design, table = cs.design(plan), pl.read_csv(folder / "blinded.csv", try_parse_dates=True).head(40_000)
    once = call(lambda: cs.forecast(design, table, cut=str(start + 120)).to_dict())
    yield Measurement("`forecast`, 40,000 participants", once, most_seconds=0.3)
    small = cs.design(plan.changed(enrolment={"participants": 400}, incidence={"control_rate": "100%"}))
    by_time = call(lambda: cs.simulate(small, seed=1, person_time=True).to_dict(), 1)
    yield Measurement("`simulate --person-time`, 400 participants, with alpha and power", by_time, most_seconds=5)
    dated = plan.changed(analysis_at=6, power=0.8)
    yield Measurement(
        "`enrol` for the power of an analysis at a date", call(lambda: cs.enrol(dated), 3), most_seconds=1
    )
    sweep = "--ve 30% 50% 60% 70% 80% --control-rate 0.005 0.01 0.02 0.04 --participants 20000 44000"
    yield Measurement("`grid`, 40 scenarios of 100,000 trials, process", *command(f"grid {path} {sweep} --seed 1", 1))
