"""Real protocols' figures, from the templates that ship."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from casesplit.cohorts.cohort import cohort
from casesplit.designs.sample_size.sizing import with_sample_size
from casesplit.designs.solve import sole_design, solved
from casesplit.inference.analysis import analyze
from casesplit.monitoring.endpoint_monitoring import Monitoring
from casesplit.monitoring.monitor import monitor, monitor_endpoint
from casesplit.plan.file import template_text
from casesplit.plan.plan import Plan, parse_plan
from casesplit.validation.check import Check, as_printed

_METHOD = "protocol"
_RECOMPUTED = "recomputed from {}"
# Papers round their person-time and levels, so their limits, in percent, are met to this.
_POINTS = 0.06
_RARE_LIMIT = (
    "Lachin and Foulkes's size depends a little on the incidence and the follow-up. casesplit gives its limit for a "
    "rare disease. Both round up to 151."
)


def checks() -> Iterator[Check]:
    for trial in (_cove, _herald, _ensemble, _renoir, _solidarity, _fluzone, _novavax, _several_endpoints):
        yield from trial()


def _plan(template: str, **changes: Any) -> Plan:
    return parse_plan(template_text(template)).changed(**changes)


def _printed(case: str, source: str, printed: str, obtained: Any) -> Iterator[Check]:
    """A check of each value against its figure in `printed`, where they are separated by spaces."""
    printed_values, values = printed.split(), np.ravel(obtained)
    for position, (figure, value) in enumerate(zip(printed_values, values, strict=True), start=1):
        yield as_printed(_METHOD, f"{case} {position}" if values.size > 1 else case, source, figure, value)


def _limits(case: str, source: str, printed: tuple[float, ...], obtained: tuple[float, ...]) -> Iterator[Check]:
    """Checks of VE and its limits, or of the two limits alone, against printed percentages."""
    for name, figure, value in zip(("VE", "lower", "upper")[-len(printed) :], printed, obtained, strict=True):
        yield Check(_METHOD, f"{case}: {name} (%)", source, figure, 100 * value, _POINTS)


def _last_interval(run: Monitoring) -> tuple[float, float, float]:
    """VE and its alpha-adjusted limits at the last analysis."""
    return run.repeated.ve[-1], run.repeated.lower[-1], run.repeated.upper[-1]


def _cove() -> Iterator[Check]:
    source = _RECOMPUTED.format("COVE's protocol")
    in_percent = sole_design(_plan("cove", cases=100)).nominal_alphas
    yield from _printed("COVE at 35% and 70%: nominal alpha", source, "0.000151 0.007332 0.022740", in_percent)
    planned = sole_design(_plan("cove"))
    on_split = sole_design(_plan("cove", success={"statistic": "exact"}))
    yield from _printed("COVE at 106 cases: nominal alpha", source, "0.007415", planned.nominal_alphas[1])
    yield from _printed("COVE, exact test: boundary", source, "9 30 49", on_split.bounds.success)
    yield from _printed("COVE, exact test: alpha", source, "0.0183", on_split.alpha)
    yield from _printed("COVE, exact test: power", source, "0.876", on_split.power)
    interim = monitor_endpoint(on_split, [(5, 90)])
    yield from _printed("COVE at 95 cases: nominal alpha", source, "0.004716", interim.nominal_alphas[0])
    assert planned.sizes is not None
    yield from _printed("COVE: cases by Schoenfeld", source, "136.1", planned.sizes.schoenfeld)
    size = as_printed(_METHOD, "COVE: cases by Lachin and Foulkes", source, "150.43", planned.sizes.lachin_foulkes)
    yield replace(size, tolerance=0.15, known=_RARE_LIMIT)
    plans = (_plan("cove", success={"statistic": test}) for test in ("wald", "exact"))
    crossed = [monitor_endpoint(plan, [(20, 33), (31, 75)]).successes[-1] for plan in plans]
    yield from _printed("COVE, 31 v 75 crosses by Wald's test and not the exact:", source, "1 0", crossed)


def _herald() -> Iterator[Check]:
    source = "Kremsner and others 2022, table 2"
    # Only the interim analyses' totals matter to the levels; their splits here are made up.
    looks = {"vaccine_cases": [22, 50, 83], "control_cases": [37, 84, 145]}
    timed = looks | {"vaccine_time": [440, 1100, 1735.29], "control_time": [400, 1000, 1569.87]}
    written, true = (monitor_endpoint(_plan("herald", as_written=kept), timed) for kept in (True, False))
    levels = "0.000223 0.014240 0.020872"
    yield from _printed("HERALD: nominal alpha", _RECOMPUTED.format(source), levels, written.nominal_alphas)
    yield from _printed("HERALD: level (%)", source, "95.826", 100 - 200 * written.nominal_alphas[-1])
    yield from _limits("HERALD", source, (48.2, 31.0, 61.4), _last_interval(written))
    source = _RECOMPUTED.format(source)
    case = "HERALD with its true 228 cases"
    yield from _printed(f"{case}: level (%)", source, "96.76", 100 - 200 * true.nominal_alphas[-1])
    yield from _limits(case, source, (30.05, 61.93), _last_interval(true)[1:])


def _ensemble() -> Iterator[Check]:
    source = _RECOMPUTED.format("ENSEMBLE's analysis plan")
    design = sole_design(_plan("ensemble", futility=None))
    line = np.floor(0.3469452 * design.bounds.cases[:-1] - 6.4035344)
    yield from _printed("ENSEMBLE: boundaries off the line", source, "0", np.sum(design.bounds.success[:-1] != line))
    yield from _printed("ENSEMBLE: last boundary", source, "49", design.bounds.success[-1])
    yield from _printed("ENSEMBLE without futility: alpha", source, "0.023976", design.alpha)
    yield from _printed("ENSEMBLE without futility: power", source, "0.8622", design.power)
    result = analyze(116, 348, time=(3116.6, 3096.1))
    limits = result.ve, result.confidence.lower, result.confidence.upper
    yield from _limits("ENSEMBLE", "the trial's report", (66.9, 59.0, 73.4), limits)


def _renoir() -> Iterator[Check]:
    source = "Walsh and others 2023"
    run = monitor_endpoint(_plan("renoir"), [(11, 33)])
    yield from _printed("RENOIR: level (%)", source, "96.66", 100 - 200 * run.nominal_alphas[0])
    yield from _limits("RENOIR, 11 v 33", source, (28.8, 85.8), _last_interval(run)[1:])


def _solidarity() -> Iterator[Check]:
    source = _RECOMPUTED.format("Krause and others 2020")
    design = sole_design(_plan("solidarity"))
    yield from _printed("Solidarity: alpha", source, "0.035625", design.alpha)
    yield from _printed("Solidarity: power", source, "0.9196", design.power)
    run = monitor_endpoint(design, [(14, 40), (33, 70), (50, 100)])
    yield from _printed("Solidarity, on plan: efficacy boundary at analysis", source, "0 0 1", run.successes)


def _fluzone() -> Iterator[Check]:
    source = "DiazGranados and others 2014"
    plan = _plan("fluzone")
    power = with_sample_size(solved(plan)).primary.power
    yield from _printed("Fluzone: power", _RECOMPUTED.format(source), "0.82", power)
    row = {"vaccine_cases": 228, "control_cases": 301, "exposure_ratio": 15_991 / 15_998}
    run = monitor_endpoint(plan.changed(success={"rule": "nominal", "levels": 0.025}), [row])
    yield from _limits("Fluzone", source, (24.2, 9.7, 36.5), _last_interval(run))


def _novavax() -> Iterator[Check]:
    source = "Shinde and others 2021"
    people = {"arm": np.repeat(["v", "c"], [1357, 1327]), "ill": np.repeat([1, 0, 1, 0], [15, 1342, 29, 1298])}
    run = cohort(people, vaccine="v", event="ill", plan=_plan("novavax")).monitoring
    assert run is not None
    yield from _limits("Novavax, robust Poisson", source, (49.4, 6.1, 72.8), _last_interval(run))
    exact = analyze(15, 29, participants=(1357, 1327)).confidence
    yield from _limits("Novavax, exact", _RECOMPUTED.format(source), (2.5, 74.8), (exact.lower, exact.upper))


def _endpoints(template: str, *rows: tuple[str, int, int]) -> list[dict[str, Any]]:
    table = [dict(zip(("endpoint", "vaccine_cases", "control_cases"), row, strict=True)) for row in rows]
    return list(monitor(parse_plan(template_text(template)), table).to_dict()["endpoints"])


def _several_endpoints() -> Iterator[Check]:
    matisse = _endpoints("matisse", ("Severe", 6, 33), ("Any", 24, 56))
    renoir = _endpoints("renoir-endpoints", ("Two symptoms", 11, 33), ("Three symptoms", 2, 14))
    for trial, source, endpoint, printed, rejected in (
        ("MATISSE", "Kampmann and others 2023", matisse[0], (81.8, 40.6, 96.3), "1"),
        ("MATISSE", "Kampmann and others 2023", matisse[1], (57.1, 14.7, 79.8), "0"),
        ("RENOIR", "Walsh and others 2023", renoir[1], (85.7, 32.0, 98.7), "1"),
    ):
        case, look = f"{trial}, {endpoint['name'].lower()}", endpoint["looks"][0]
        yield from _limits(case, source, printed, (look["ve"], look["repeated_lower"], look["repeated_upper"]))
        yield from _printed(f"{case}: null rejected", source, rejected, endpoint["decision"] == "success")
