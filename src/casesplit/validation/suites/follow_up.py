"""Crossover, episodes, strains, clusters and seasons, against R survival and MASS on the same synthetic rows."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from casesplit.cohorts.analyses.clusters import fisher_two_sided
from casesplit.cohorts.cohort import cohort
from casesplit.survival.cox import TIES
from casesplit.validation.check import REFERENCE, Check, as_printed
from casesplit.validation.suites.participants import (
    DOSE_DAY,
    FOLLOW_UP_DAYS,
    Obtained,
    checks_against,
    participants,
    scatter,
    with_se,
)

_COMMON: dict[str, Any] = {"vaccine": 1, "event": "case"}
_ADJUSTED: dict[str, Any] = {"covariates": "age", "factors": "sex", "strata": "site"}
_TIMES = [100, 250]


def _people() -> pl.DataFrame:
    """The synthetic participants, with calendar days, a crossover of most controls, strains and clusters."""
    table = participants()
    i = np.arange(1, table.height + 1)
    arm = table["arm"].to_numpy()
    strain = np.where(scatter(5, 31, 7) < 0.6 - 0.3 * arm, "A", np.where(i % 3 == 0, "B", "C"))
    return table.select("arm", "site", "sex", "age", "case", days=pl.col("days") + 1).with_columns(
        id=i,
        entry=DOSE_DAY,
        exit=DOSE_DAY + table["days"].to_numpy() + 1,
        given=np.where(arm == 1, DOSE_DAY, np.where(i % 10 == 0, np.nan, 140 + i % 47)),
        strain=np.where(i % 11 == 0, "untyped", strain),
        place=2 * np.floor(12 * scatter(11, 29, 2) * scatter(23, 7, 9)) + arm,
    )


def checks() -> Iterator[Check]:
    table = _people()
    reference = json.loads((REFERENCE / "follow_up.json").read_text(encoding="utf-8"))
    yield from checks_against(reference, [*_crossover(table), *_episodes(table), *_strains(table), *_groups(table)])
    source = "Henao-Restrepo and others, Lancet 2015 (the test is inferred)"
    rings = fisher_two_sided([0, 7], [48, 42])
    yield as_printed("clusters", "Ebola: 0 of 48 v 7 of 42 rings with a case", source, "0.0036", rings)


def _crossover(table: pl.DataFrame) -> Iterator[Obtained]:
    def analysed(**options: Any) -> Any:
        shape: dict[str, Any] = {"start": "entry", "end": "exit", "vaccinated": "given", "blackout": [200, 210]}
        return cohort(table, lag=7, time_unit="days", **_COMMON | shape | options).crossover

    def line(fit: Any) -> dict[str, float]:
        return {key.replace("_", " "): getattr(fit, key) for key in ("intercept", "intercept_se", "slope", "slope_se")}

    for ties in TIES:
        result = analysed(ties=ties)
        yield "crossover", f"constant, {ties}", f"constant {ties}", with_se(result.constant)
        yield "crossover", f"linear, {ties}", f"linear {ties}", line(result.linear)
    yield "crossover", "linear, adjusted and stratified", "linear adjusted", line(analysed(**_ADJUSTED).linear)
    windows = analysed(windows=[60, 150], covariates="age", strata="site").windows
    results = {f"{key}, days {row['label']}": row[key] for row in windows for key in ("log_hazard_ratio", "se")}
    yield "crossover", "windows", "windows", results
    result = analysed()
    yield "crossover", "blinded period", "blinded", with_se(result.blinded)
    results = {
        f"{key}, day {result.spline.time[index]:g}": getattr(result.spline, key)[index]
        for key in ("ve", "lower", "upper")
        for index in (0, result.spline.time.size // 2, -1)
    }
    yield "crossover", "spline", "spline", results


def _episodes(table: pl.DataFrame) -> Iterator[Obtained]:
    """Models of recurrent episodes, on rows in which each participant has one every `step` days."""
    step = np.floor((25 + 600 * scatter(11, 29, 2) ** 2) * (1 + table["arm"].to_numpy()))
    person = np.repeat(np.arange(table.height), (FOLLOW_UP_DAYS // step + 1).astype(int))
    start = (np.arange(person.size) - np.searchsorted(person, person)) * step[person]
    stop = start + step[person]
    end = FOLLOW_UP_DAYS[person]
    rows = table[person].with_columns(start=start, stop=np.minimum(stop, end + 1), case=stop <= end)

    def analysed(**options: Any) -> Any:
        return cohort(rows, start="start", end="stop", episodes=True, **_COMMON | options).episodes

    def counts(fit: Any) -> dict[str, float]:
        return {"log ratio": fit.log_rate_ratio, "standard error": fit.se, "dispersion": fit.dispersion}

    for ties in TIES:
        yield "Andersen-Gill", ties, f"andersen-gill {ties}", with_se(analysed(ties=ties).andersen_gill)
    plain = analysed()
    adjusted = analysed(refractory=10, time_unit="days", **_ADJUSTED)
    case = "adjusted, 10 days not at risk"
    yield "Andersen-Gill", case, "andersen-gill adjusted", with_se(adjusted.andersen_gill)
    yield "Cox model", "first episode", "first episode", with_se(plain.first_episode)
    yield "negative binomial", "plain", "negative binomial", counts(plain.negative_binomial)
    yield "negative binomial", case, "negative binomial adjusted", counts(adjusted.negative_binomial)
    yield "mean cumulative episodes", "Nelson-Aalen", "mean episodes", _by_arm(plain.at(_TIMES), "mean", "se")


def _by_arm(curves: Any, *keys: str) -> dict[str, float]:
    return {
        f"{key}, {arm} arm, day {time}": getattr(curves, key)[row, column]
        for key in keys
        for row, arm in enumerate(("vaccine", "control"))
        for column, time in enumerate(_TIMES)
    }


def _strains(table: pl.DataFrame) -> Iterator[Obtained]:
    strains: Any = cohort(table, time="days", strain="strain", **_COMMON).strains
    parts = strains.breakdown.parts[:-1]
    results = {f"{name}, {part.label}": value for part in parts for name, value in with_se(part.models["cox"]).items()}
    yield "strains", "cause-specific Cox", "strains", results
    tests = {"likelihood ratio": strains.sieve.chi_square, "Fisher's p-value": strains.sieve.p_value}
    yield "strains", "that they differ", "sieve", tests
    yield "strains", "Aalen-Johansen, A", "aalen-johansen", _by_arm(strains.at(_TIMES)["A"], "risk", "se")


def _groups(table: pl.DataFrame) -> Iterator[Obtained]:
    """A subgroup's interaction test, clusters, and two seasons with the same participants."""
    test = cohort(table, time="days", by="sex", strata="site", **_COMMON).interactions["sex"]
    yield "interaction", "stratified", "interaction", {"likelihood ratio": test.chi_square}
    yield "clusters", "robust Cox", "cluster", with_se(cohort(table, time="days", cluster="place", **_COMMON).cox)
    adjusted = cohort(table, time="days", cluster="place", covariates="age", strata="site", **_COMMON).adjusted_cox
    yield "clusters", "robust Cox, adjusted", "cluster adjusted", with_se(adjusted)
    second = table.with_columns(
        entry=pl.col("entry") + 400,
        exit=pl.col("exit") + 400 - pl.col("days") // 3,
        arm=pl.when(pl.col("id") % 3 == 0).then(1 - pl.col("arm")).otherwise("arm"),
    )
    seasons = pl.concat([table.with_columns(season=1), second.with_columns(season=2)])
    result = cohort(seasons, start="entry", end="exit", season="season", **_COMMON)
    yield "Cox model", "two seasons, randomised again", "seasons", with_se(result.cox)
