"""A data cut of a whole trial with six endpoints, before its documents are drawn."""

import itertools
import shlex
from collections.abc import Iterator
from pathlib import Path

import polars as pl

import casesplit as cs
from bench.timing import Measurement, call, command

PLAN = """
target_ve = "60%"
looks = [{half}, {total}]
[harm]
false_alarm = 0.05
[data]
table = "{table}"
vaccine = "Vaccine"
dose = "dose_date"
end = "end_date"
[report]
site = "site"
baseline = ["age", "sex"]
"""
ENDPOINTS = {
    "Any": 'onset = "onset_date", lag = 14',
    "Severe": 'onset = "severe_date", lag = 14',
    "Seronegative": 'onset = "onset_date", lag = 14, population = "prior_infection=N"',
    "Older": 'onset = "onset_date", lag = 14, population = "age_group=65+"',
    "From day 28": 'onset = "onset_date", lag = 28',
    "From the dose": 'onset = "onset_date"',
}


def write_trial(folder: Path, people: int) -> Path:
    """Every endpoint has an analysis to come, so that each is forecast."""
    table, plan = folder / f"trial-{people}.csv", folder / f"trial-{people}.toml"
    severe = pl.when(pl.col("age") % 4 == 0).then("onset_date")
    cs.synthetic(people, ve=0.6, risk=0.01).with_columns(severe_date=severe).write_csv(table)
    endpoints = "".join(f'[[endpoints]]\nname = "{name}"\ndata = {{ {keys} }}\n' for name, keys in ENDPOINTS.items())
    plan.write_text(PLAN.format(table=table.name, half=people // 400, total=people // 200) + endpoints)
    return plan


def measurements(folder: Path) -> Iterator[Measurement]:
    fresh = (folder / f"cut-{number}" for number in itertools.count())
    for people, seconds in ((44_000, 3), (1_000_000, 15)):
        plan, name = write_trial(folder, people), f"run, {people:,} people and 6 endpoints"
        in_library = call(
            lambda plan=plan: cs.run(
                plan, cut="2030-06-01", folder=next(fresh), formats="none", endpoints=list(ENDPOINTS)
            ),
            3,
        )
        yield Measurement(f"{name}, library", in_library, most_seconds=seconds)
        line = f"run {plan} --cut 2030-06-01 --folder {next(fresh)} --formats none --endpoints {shlex.join(ENDPOINTS)}"
        yield Measurement(f"{name}, process", *command(line, 3), most_seconds=seconds)
