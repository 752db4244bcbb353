"""What a cohort's analysis refuses once its table is in order, so that no refusal comes halfway through showing it."""

import math
from collections.abc import Set
from itertools import chain

import numpy as np

from casesplit.cohorts.estimation import Choices
from casesplit.cohorts.follow_up import REASONS, FollowUp
from casesplit.cohorts.results import AnalysedCohort
from casesplit.core.errors import InputError, option, quoted
from casesplit.core.rounding import counted
from casesplit.core.split import ARMS

MAX_STRAINS = 50
_NO_TIMES = "a count of episodes does not say when each occurred"
_OTHER_TIMES = "after a crossover the arms are at risk at different calendar times, which only a Cox model allows for"
# Pairs of options that cannot both be given, with the way out.
_EXCLUSIVE = {
    ("cut", "cut_at_case"): "cut the data in one way",
    ("look_dates", "looks_taken"): "give the interim analyses in one way",
    ("vaccinated", "count"): _NO_TIMES,
    ("vaccinated", "poisson"): _OTHER_TIMES,
    **{
        ("count", other): _NO_TIMES
        for other in ("lag", "follow_up_limit", "cut", "cut_at_case", "refractory", "blackout", "risk_window")
    },
    ("count", "strain"): "give a row for each episode, or analyse each strain's count in turn",
}
# Options that need one of some others, with the reason.
_NEEDS = {
    "ongoing": ("ongoing follow-up runs to the data cut", ("cut", "cut_at_case")),
    "refractory": ("refractory is the time after each of several episodes", ("episodes",)),
    "risk_window": ("risk_window is the time at risk after each dose", ("doses",)),
    "unblinded": ("unblinded ends the blinded period of a crossover", ("vaccinated",)),
    "look_dates": ("look_dates are the dates of a plan's analyses", ("plan",)),
    "looks_taken": ("looks_taken is the table of a plan's analyses", ("plan",)),
}


RELATED_OPTIONS = {*chain(*_EXCLUSIVE), *_NEEDS, *chain(*(needed for _, needed in _NEEDS.values()))}


def of_options(given: Set[str]) -> None:
    """Refuse options that exclude each other, and any that is given without one that it needs."""
    for (first, second), remedy in _EXCLUSIVE.items():
        if {first, second} <= given:
            raise InputError(f"both {first} and {second} are given", remedy, second)
    for name, (problem, needed) in _NEEDS.items():
        if name in given and given.isdisjoint(needed):
            raise InputError(problem, f"give {' or '.join(map(option, needed))}", name)


def of_follow_up(follow_up: FollowUp, *, has_case_times: bool) -> None:
    """Refuse a lag, limit, risk window or refractory time that the table's times cannot support."""
    outcomes = follow_up.records.outcomes
    for name, time in (("lag", follow_up.lag), ("refractory", follow_up.refractory)):
        if outcomes.has_dates and not float(time).is_integer():
            raise InputError(f"{name} is {time:g}", "with dates it must be a whole number of days", name)
    if follow_up.risk_window < follow_up.lag:
        problem = f"risk_window is {follow_up.risk_window:g}, which ends before the lag of {follow_up.lag:g}"
        raise InputError(problem, "both are days from each dose", "risk_window")
    if not has_case_times and (follow_up.lag or follow_up.limit < math.inf):
        name = "lag" if follow_up.lag else "follow_up_limit"
        raise InputError(f"{name} needs the time of each case", "the table does not give it", name)


def of_model(model: str, choices: Choices, planned: str) -> None:
    """The `model` that is to be the primary analysis must fit the table, and be the one that is `planned`."""
    if model != planned:
        raise InputError(f"method is {model}, but the plan's statistic is {planned}", "leave it out", "method")
    if model == "cox" and not choices.has_case_times:
        raise InputError("the Cox model needs the time of each case", "the table does not give it", "method")
    if model == "poisson" and choices.crossover:
        raise InputError("method is poisson", _OTHER_TIMES, "method")


def of_choices(follow_up: FollowUp, choices: Choices) -> None:
    if choices.crossover and not choices.calendar:
        remedy = f"leave out {option('timescale')}, or name the periods with {option('season')}"
        raise InputError("participants change arm, which only calendar time allows for", remedy, "timescale")
    if choices.calendar and follow_up.records.outcomes.dose is None:
        follow_up.dose("calendar time")


def of_empty_arms(result: AnalysedCohort) -> None:
    _, person_time, _ = result.totals
    for arm, time in zip(ARMS, person_time, strict=True):
        if time:
            continue
        if result.follow_up.records.vaccinated is not None:
            problem = f"nobody is at risk {'after' if arm == 'vaccine' else 'before'} being vaccinated"
            raise InputError(f"{problem}, so the data cannot identify VE", f"check {option('vaccinated')} and the lag")
        counts = ((REASONS[reason], row[arm]) for reason, row in result.disposition.items())
        reasons = "; ".join(f"{reason}: {count:,}" for reason, count in counts if count)
        raise InputError(
            f"the {arm} arm has no person-time ({reasons})", "check the analysis set, the lag and the data cut"
        )


def of_parts(result: AnalysedCohort) -> None:
    """Refuse too many strains, too few clusters, and any model or breakdown that cannot be computed."""
    rows = result.follow_up.intervals
    if rows.strain is not None and (strains := np.unique(rows.strain[rows.case]).size) > MAX_STRAINS:
        raise InputError(f"the cases have {strains:,} strains", f"group them into at most {MAX_STRAINS}", "strain")
    for arm, totals in result.clusters.arms.items() if result.clusters else ():
        if totals["clusters"] < 2:
            problem = f"the {arm} arm has {counted(totals['clusters'], 'cluster')} of {quoted(result.choices.cluster)}"
            raise InputError(
                problem, "each arm needs at least two, to separate the vaccine's effect from the cluster's", "cluster"
            )
    # Each of these is computed now, and kept, only so that it raises any refusal that it has.
    if result.choices.adjustments:
        _ = result.populations, result.adjusted_cox
    _ = result.poisson, result.interactions, result.findings(), result.crossover and result.crossover.edges
    if result.choices.has_person_time and not result.choices.has_case_times:
        _ = result.negative_binomial
