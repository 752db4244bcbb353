"""A long table in each format, and the reports of a large trial."""

import tomllib
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

import numpy as np
import polars as pl

from bench.timing import Measurement, command
from casesplit.datacut.init import trial_files
from casesplit.datacut.synthetic import synthetic_trial
from casesplit.datacut.synthetic_adam import SyntheticTrial

_MORE_ENDPOINTS = """
[[endpoints]]
name = "{name}"
null_ve = "0%"
follows = "Any"
data = {{ onset = "onset_date", population = "{population}" }}
"""


def _long_table(folder: Path) -> Iterator[Measurement]:
    rows, draw = 3_000, np.random.default_rng(1)
    table = {"label": [f"Site {row}" for row in range(rows)]}
    for arm, most in (("vaccine", 30), ("control", 200)):
        table |= {
            f"{arm}_cases": draw.integers(1, most, rows),
            f"{arm}_time": draw.uniform(900, 1100, rows),
            f"{arm}_participants": draw.integers(1900, 2000, rows),
        }
    pl.DataFrame(table).write_csv(folder / "sites.csv")
    for suffix in ("pdf", "docx", "rtf", "html"):
        timing = command(f"analyze {folder}/sites.csv --report {folder}/a.{suffix}", 3)
        yield Measurement(f"Report of {rows:,} rows, {suffix}, process", *timing, most_seconds=5, most_megabytes=1000)


def large_trial(folder: Path) -> Path:
    """The synthetic trial with 44,000 people and 6 endpoints, and so many cases planned that it goes on."""
    plan = trial_files("large")["large.toml"].replace("20000", "44000").replace("looks = 3 ", "looks = [60, 200, 400] ")
    plan = plan.replace("{ Older = 1 }", "{ Older = 0.25, Women = 0.25, Men = 0.25, Younger = 0.25 }")
    for name, population in (("Women", "sex=F"), ("Men", "sex=M"), ("Younger", "age_group=18-64")):
        plan += _MORE_ENDPOINTS.format(name=name, population=population)
    (folder / "large.toml").write_text(plan, "utf-8")
    for name, table in zip(("people", "events"), synthetic_trial(44_000), strict=True):
        table.write_csv(folder / f"large-{name}.csv")
    return folder / "large.toml"


def _trial_reports(folder: Path) -> Iterator[Measurement]:
    line = f"run {large_trial(folder)} --cut 2030-04-01 --folder {folder}"
    job = "of 44,000 people and 6 endpoints, as PDF, process"
    yield Measurement(f"`run` with both reports {job}", *command(f"{line}/interim --endpoints Any", 1), most_seconds=10)
    yield Measurement(f"`run` with all three reports {job}", *command(f"{line}/final --final", 1))


def cdisc_trial(folder: Path) -> Path:
    """44,000 people in ADSL and ADTTE, with 60,000 adverse events under 1,200 terms, as a large phase 3 trial has."""
    plan, _, description = (
        (files("casesplit.datacut") / "templates/cdisc.toml").read_text("utf-8").partition("[synthetic]")
    )
    keys = tomllib.loads(description)
    keys["arms"] = [{"name": name, "randomised": 22_000, "per_protocol": 20_400} for name in ("Vaccine", "Placebo")]
    tables, draw = SyntheticTrial(**keys).tables(), np.random.default_rng(1)
    dosed = tables["adsl"].drop_nulls("TRTSDT").sample(60_000, with_replacement=True, seed=1)
    frequency = 1 / np.arange(1, 1_201)
    terms = draw.choice(frequency.size, dosed.height, p=frequency / frequency.sum())
    tables["adae"] = dosed.select(
        "USUBJID",
        AEBODSYS=pl.Series([f"Disorders of organ class {term % 26}" for term in terms]),
        AEDECOD=pl.Series([f"Preferred term {term}" for term in terms]),
        ASTDT=pl.col("TRTSDT") + pl.duration(days=pl.lit(pl.Series(draw.integers(28, size=dosed.height)))),
        AESEV=pl.Series(draw.choice(["MILD", "MODERATE", "SEVERE"], dosed.height, p=[0.7, 0.28, 0.02])),
        AESER=pl.Series(draw.choice(["N", "Y"], dosed.height, p=[0.99, 0.01])),
        TRTEMFL=pl.lit("Y"),
    )
    for name, table in tables.items():
        table.write_csv(folder / f"{name}.csv")
    (folder / "cdisc.toml").write_text(plan.replace("30420", "44000"), "utf-8")
    return folder / "cdisc.toml"


def _cdisc(folder: Path) -> Iterator[Measurement]:
    timing = command(f"run {cdisc_trial(folder)} --cut 2020-11-07 --folder {folder}/cdisc", 1)
    job = "`run` with both reports as PDF, from CDISC files of 44,000 people and 60,000 adverse events, process"
    yield Measurement(job, *timing, most_seconds=10, most_megabytes=1000)


def measurements(folder: Path) -> Iterator[Measurement]:
    yield from _long_table(folder)
    yield from _trial_reports(folder)
    yield from _cdisc(folder)
