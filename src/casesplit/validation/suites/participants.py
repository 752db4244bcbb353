"""Cox models, tests and curves from participant records, against R survival on the same synthetic rows."""

import datetime
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from casesplit.cohorts.cohort import cohort
from casesplit.survival.cox import TIES
from casesplit.validation.check import REFERENCE, Check, as_printed

_START = np.datetime64("2030-01-01")
_TIMED: dict[str, Any] = {"vaccine": 1, "time": "days", "event": "case"}
_DATED: dict[str, Any] = {"vaccine": 1, "dose": "dose", "onset": "onset", "end": "end", "lag": 14}
_DATED["cut"] = datetime.date(2030, 1, 1) + datetime.timedelta(250)
_ADJUSTED: dict[str, Any] = {"covariates": "age", "factors": "sex"}
_MODELS = {
    "plain": _TIMED,
    "stratified": _TIMED | {"strata": "site"},
    "two strata": _TIMED | {"strata": ["site", "sex"]},
    "continuous": _TIMED | {"time": "fine", "strata": "site"},
    "dates": _DATED | {"strata": "site"},
    "calendar": _DATED | {"strata": "site", "timescale": "calendar"},
}

# The method, the case, its key among R's values, and each of our values by name.
Obtained = tuple[str, str, str, Mapping[str, float]]


_ROWS = np.arange(1, 901)


def scatter(a: int, b: int, c: int) -> Any:
    """A fixed stand-in for a uniform random number in each row i: (a i^2 + b i + c) mod 1009, over 1009."""
    return (a * _ROWS * _ROWS + b * _ROWS + c) % 1009 / 1009


DOSE_DAY = np.floor(60 * scatter(7, 13, 1))
FOLLOW_UP_DAYS = np.floor(np.minimum(800 * scatter(17, 5, 3), 300 - DOSE_DAY))


def participants() -> pl.DataFrame:
    """900 rows from plain arithmetic, so that any program can make them again. They hold ties and zero follow-up."""
    i, dose, end = _ROWS, DOSE_DAY, FOLLOW_UP_DAYS
    arm, site = i % 2, i // 2 % 5
    age = 18 + np.floor(60 * scatter(3, 71, 5))
    onset = np.floor(scatter(11, 29, 2) * (300 + 40 * site + (80 - age) * 4)) + 150 * arm * (i % 7 > 0)
    case, days = onset <= end, np.minimum(onset, end)
    dates = {"dose": dose, "onset": np.where(case, dose + onset, np.nan), "end": dose + end}
    return pl.DataFrame(
        {"arm": arm, "site": site, "sex": i // 10 % 3, "age": age, "case": case, "days": days}
        | {"fine": days + scatter(19, 3, 4)}
        | {key: _START + values.astype("timedelta64[D]") for key, values in dates.items()}
    )


def checks() -> Iterator[Check]:
    reference = json.loads((REFERENCE / "survival.json").read_text(encoding="utf-8"))
    table = participants()
    yield from checks_against(reference, [*_cox(table), *_over_time(table), *_regressions(table)])
    risks = pl.DataFrame(
        {"arm": np.repeat([1, 0], [1357, 1327]), "event": np.repeat([1, 0, 1, 0], [15, 1342, 29, 1298])}
    )
    model: Any = cohort(risks, vaccine=1, poisson=True).poisson
    for key, printed in (("ve", "49.4"), ("lower", "6.1"), ("upper", "72.8")):
        case, source = f"Novavax South Africa, on risks: {key}", "Shinde and others, NEJM 2021"
        yield as_printed("robust Poisson model", case, source, printed, 100 * getattr(model, key))


def checks_against(reference: Mapping[str, Any], obtained: Iterable[Obtained]) -> Iterator[Check]:
    """Compare each of our values with R's, which are listed in the same order under the key."""
    for method, case, key, results in obtained:
        for (name, value), expected in zip(results.items(), reference["values"][key], strict=True):
            yield Check(method, f"{case}: {name}", reference["source"], expected, float(value), 1e-7)


def with_se(model: Any) -> dict[str, float]:
    return {"log ratio": model.log_hazard_ratio, "standard error": model.se}


def _cox(table: pl.DataFrame) -> Iterator[Obtained]:
    for ties in TIES:
        for name, options in _MODELS.items():
            yield "Cox model", f"{name}, {ties}", f"{name} {ties}", with_se(cohort(table, ties=ties, **options).cox)
    results: dict[str, Any] = {name: cohort(table, **_MODELS[name]) for name in ("plain", "stratified")}
    yield "log-rank test", "chi-square", "log-rank", {name: run.log_rank.chi_square for name, run in results.items()}
    yield "constant efficacy", "stratified", "constancy", {"chi-square": results["stratified"].waning.test.chi_square}
    spared = table.with_columns(pl.col("case") & (pl.col("arm") == 0))
    yield "Cox model", "no vaccine case", "profile", {"lower limit": cohort(spared, **_MODELS["stratified"]).cox.lower}


def _over_time(table: pl.DataFrame) -> Iterator[Obtained]:
    """Kaplan-Meier curves, the counts in windows of time, and the spline of VE."""
    points = cohort(table, **_TIMED).incidence.at([30, 120.5, 280])
    results = {
        f"{key.replace('_', ' ')}, {arm} arm, day {time:g}": getattr(points, key)[row, column]
        for key in ("at_risk", "risk", "se", "lower", "upper")
        for row, arm in enumerate(("vaccine", "control"))
        for column, time in enumerate(points.time)
    }
    yield "cumulative incidence", "Kaplan-Meier", "incidence", results
    waning = cohort(table, windows=[60, 120], **_DATED).waning
    results = {
        f"{key.replace('_', ' ')}, days {part.label}": part.counts()[key]
        for key in ("vaccine_cases", "control_cases", "vaccine_time", "control_time")
        for part in waning.windows.parts
    }
    yield "efficacy over time", "windows", "windows", results
    curve: Any = waning.smooth
    results = {
        f"{key}, day {curve.time[index]:g}": getattr(curve, key)[index]
        for key in ("ve", "lower", "upper")
        for index in (0, curve.time.size // 2, -1)
    }
    yield "efficacy over time", "spline", "smooth", results


def _regressions(table: pl.DataFrame) -> Iterator[Obtained]:
    for ties in TIES:
        for name, model in (("adjusted", "stratified"), ("adjusted calendar", "calendar")):
            result = cohort(table, ties=ties, **_MODELS[model], **_ADJUSTED)
            yield "adjusted Cox model", f"{model}, {ties}", f"{name} {ties}", with_se(result.adjusted_cox)
    poisson = cohort(table, poisson=True, **_DATED, **_ADJUSTED).poisson
    yield "robust Poisson model", "adjusted", "poisson", with_se(poisson)
