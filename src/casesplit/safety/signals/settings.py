"""The settings of surveillance, from the plan and the options, and the design that they give."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from casesplit.core import checks
from casesplit.core.errors import InputError, choice, option
from casesplit.core.percent import probability, risk
from casesplit.data.settings import SurveillanceSettings
from casesplit.safety.signals.baseline import LEAST_MISS, Baseline, Testing
from casesplit.safety.signals.design import SurveillanceDesign
from casesplit.safety.signals.historical import HistoricalCount
from casesplit.safety.signals.known_rate import KnownRate
from casesplit.safety.signals.rule import RULES, signal_rule
from casesplit.safety.signals.split import Split

COUNTS = ("cumulative", "new")
LEAST_ALPHA, MOST_ALPHA = 1e-6, 0.4
MAX_RATIO = 1000  # for risk ratios and exposure ratios, and their reciprocals
MAX_NULL_RATIO = 100
MAX_LOOKS = 20_000
MAX_HISTORICAL_CASES = 1_000_000
MAX_RISK_RATIOS = 20
LEAST_EXPECTED = 0.001
_TIMES_THE_NULL = (1.5, 2, 3, 5, 10)
# What each comparison is called, and its own settings.
_COMPARISONS = {
    "split": ("a comparison window", ("max_cases", "ratio")),
    "known_rate": ("a known rate", ("max_expected", "rate")),
    "historical": ("a historical count", ("max_cases", "historical_cases", "historical_time", "conservative")),
}


def comparison_for(settings: SurveillanceSettings, *in_table: str, otherwise: str = "known_rate") -> str:
    """The comparison that these settings ask for, together with those that a table's columns give."""
    given = {key for _, keys in _COMPARISONS.values() for key in keys if getattr(settings, key) or key in in_table}
    if given & {"historical_cases", "historical_time"}:
        name = "historical"
    elif given & {"max_expected", "rate"}:
        name = "known_rate"
    else:
        name = "split" if given else otherwise
    called, allowed = _COMPARISONS[name]
    if key := min(given - set(allowed), default=None):
        takes = " and ".join(map(option, allowed[:2]))
        raise InputError(f"{option(key)} does not go with {called}", f"that takes {takes}", key)
    if name == "historical" and "historical_cases" not in given:
        raise InputError(f"{option('historical_time')} needs {option('historical_cases')}", field="historical_cases")
    return name


def design_for(settings: SurveillanceSettings, comparison: str) -> SurveillanceDesign:
    """The rule that these settings give against that comparison."""
    length = settings.max_expected if comparison == "known_rate" else settings.max_cases
    if length is None and settings.power is None:
        raise InputError(
            "surveillance needs a length",
            f"give {option('max_cases')} for a comparison window or a historical count, {option('max_expected')} for "
            f"a known rate, or {option('power')} to have it found",
            "max_expected" if comparison == "known_rate" else "max_cases",
        )
    baseline = _baseline(settings, comparison)
    testing = _testing(settings, baseline, _length(settings, baseline, length))
    rule = signal_rule(
        baseline,
        testing,
        settings.risk_ratio,
        rule=settings.rule,
        power=settings.power,
        length_given=length is not None,
    )
    at = tuple(settings.at) or tuple(settings.null_ratio * times for times in _TIMES_THE_NULL)
    return SurveillanceDesign(rule, at, settings.rate, settings.historical_time)


def _baseline(settings: SurveillanceSettings, comparison: str) -> Baseline:
    if comparison == "known_rate":
        return KnownRate(null=settings.null_ratio)
    if comparison == "historical":
        cases = checks.count("historical_cases", settings.historical_cases, least=1, most=MAX_HISTORICAL_CASES)
        return HistoricalCount(null=settings.null_ratio, cases=cases, conservative=settings.conservative)
    if settings.ratio is None:
        raise InputError("the test needs the ratio of risk time to comparison time", how_to_give_ratio(), "ratio")
    return Split(null=settings.null_ratio, ratio=_within("ratio", settings.ratio, 1 / MAX_RATIO, MAX_RATIO))


def _length(settings: SurveillanceSettings, baseline: Baseline, length: float | None) -> float:
    """The length of surveillance that was given, or else the most that a search may take."""
    keyword, groups = baseline.length_keyword, settings.group_size
    if baseline.whole_lengths:
        checks.counts("group_size", groups, least=1)
        return checks.count(keyword, length or baseline.longest, least=1, most=baseline.longest)
    longest = baseline.longest / settings.null_ratio  # the work grows with the cases that the null expects
    longest_in_groups = sum(groups) + groups[-1] * (MAX_LOOKS - len(groups)) if groups else math.inf
    if length is not None and length > longest_in_groups:
        raise InputError(f"group_size is {groups[-1]:g}", f"the limit is {MAX_LOOKS:,} analyses", "group_size")
    return _within(keyword, length or min(longest, longest_in_groups), LEAST_EXPECTED, longest)


def _testing(settings: SurveillanceSettings, baseline: Baseline, length: float) -> Testing:
    """The schedule of analyses, refusing a setting that exceeds the length."""
    at_most_length = {"group_size": sum(settings.group_size)}
    if baseline.whole_lengths:
        at_most_length["min_cases"] = settings.min_cases
    if baseline.name != "historical":
        at_most_length["start"] = checks.count("start", settings.start) if baseline.whole_lengths else settings.start
    elif settings.start and settings.rule == "optimal":
        raise InputError("an optimal rule against a historical count has no delayed start", field="start")
    for keyword, value in at_most_length.items():
        if value > length * (1 + 1e-9):
            raise InputError(
                f"{keyword} comes to {value:g}, which is above {baseline.length_keyword}, {length:g}", field=keyword
            )
    every_case = baseline.whole_lengths and set(settings.group_size) == {1}
    groups = () if every_case else tuple(settings.group_size)
    return Testing(length, settings.alpha, settings.min_cases, settings.start, groups)


def how_to_give_ratio() -> str:
    return (
        f"say {option('ratio', '1:1')} if they are equal, or {option('ratio', '1:3')} for a comparison window three "
        "times as long, or for three controls to each vaccinee"
    )


def _within(name: str, value: object, least: float, most: float) -> float:
    amount = checks.amount(name, value)
    checks.require_between(name, amount, least, most)
    return amount


def _read(key: str, value: Any) -> Any:
    """One keyword's value as `SurveillanceSettings` holds it."""
    match key:
        case "alpha" | "rate":
            return risk(key, value)
        case "power" | "level":
            return probability(key, value)
        case "rule" | "counts":
            return choice(key, value, RULES if key == "rule" else COUNTS)
        case "conservative":
            return bool(value)
        case "min_cases":
            return checks.count(key, value, least=1, most=MAX_LOOKS)
        case "start":
            return checks.amount(key, value) if np.any(checks.numbers(key, value) != 0) else 0
        case "group_size":
            return tuple(checks.amounts(key, np.ravel(value)).tolist())
        case "null_ratio":
            return _within(key, value, 1, MAX_NULL_RATIO)
        case "at":
            checks.count("the number of risk ratios", np.size(value), most=MAX_RISK_RATIOS)
            return tuple(_within(key, ratio, 1 / MAX_RATIO, MAX_RATIO) for ratio in np.ravel(value).tolist())
    return checks.amount(key, value)


def checked(keywords: Mapping[str, Any]) -> SurveillanceSettings:
    """The settings from these keywords of `surveillance`, as a user or a plan wrote them."""
    settings = SurveillanceSettings(**{key: _read(key, value) for key, value in keywords.items()})
    if "risk_ratio" not in keywords:
        settings = replace(settings, risk_ratio=2 * settings.null_ratio)
    if not LEAST_ALPHA <= settings.alpha <= MOST_ALPHA:
        remedy = f"it must lie from {LEAST_ALPHA:g} to {MOST_ALPHA:g}"
        raise InputError(f"alpha is {keywords['alpha']}", remedy, "alpha")
    if not settings.null_ratio < settings.risk_ratio <= MAX_RATIO:
        remedy = f"it must be above the null risk ratio, {settings.null_ratio:g}, and at most {MAX_RATIO:,}"
        raise InputError(f"risk_ratio is {settings.risk_ratio:g}", remedy, "risk_ratio")
    if settings.power is not None and not settings.alpha < settings.power <= 1 - LEAST_MISS:
        remedy = f"it must be above alpha, {settings.alpha:g}, and at most 99.9999999%"
        raise InputError(f"power is {keywords['power']}", remedy, "power")
    return settings


def under_plan(plan_keys: Mapping[str, Any], options: Mapping[str, Any]) -> SurveillanceSettings:
    """The plan's settings with the options, refusing an option that would change the plan's design.

    `at` and `level` only choose what is shown. `ratio` and `counts` may answer what the plan leaves open.
    """
    try:
        planned = checked(plan_keys)
    except InputError as error:
        field = f"surveillance.{error.field}" if error.field else "plan"
        raise InputError(f"the plan's [surveillance]: {error.problem}", error.remedy, field) from None
    for key, value in options.items():
        is_open = key in ("at", "level") or (key in ("ratio", "counts") and key not in plan_keys)
        if not is_open and _read(key, value) != getattr(planned, key):
            in_plan = f"has {key} = {plan_keys[key]!r}" if key in plan_keys else f"does not set {key}"
            raise InputError(
                f"{option(key, value)} would change the design, since the plan's [surveillance] {in_plan}",
                "leave the option out, or change the plan",
                key,
            )
    return checked({**plan_keys, **options})
