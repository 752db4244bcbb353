"""The tables that `monitor`, `forecast` and a whole trial take, from participant records."""

import datetime
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from casesplit.cohorts.estimation import Choices, Estimation
from casesplit.cohorts.follow_up import FollowUp, day_number
from casesplit.core.arrays import Bools, Floats, floats
from casesplit.core.errors import InputError, option
from casesplit.core.roots import WIDEST_LOG_RATIO, solve_near
from casesplit.data.dates import EPOCH
from casesplit.inference.primary import ExactTest, PrimaryAnalysis, WaldTest, widening
from casesplit.inference.settings import Settings

MAX_LOOKS = 2_000
_COUNTS = {"vaccine_cases": pl.Int64, "control_cases": pl.Int64, "vaccine_time": pl.Float64, "control_time": pl.Float64}


def looks_at(
    follow_up: FollowUp, dates: Sequence[datetime.date], choices: Choices, settings: Settings
) -> dict[datetime.date, Estimation]:
    """The analysis of the records as they stood on each date, in order."""
    follow_up.dose("a table of interim analyses")
    if not 0 < len(dates) <= MAX_LOOKS:
        raise InputError(f"look_dates has {len(dates):,} dates", f"give from 1 to {MAX_LOOKS:,}", "look_dates")
    if follow_up.cut and max(dates) > follow_up.cut:
        raise InputError(f"the analysis on {max(dates)} is after the data cut, {follow_up.cut}", field="look_dates")
    looks = {}
    for date in sorted(set(dates)):
        looks[date] = Estimation(replace(follow_up, cut=date).intervals, choices, settings, strict=True)
        if not looks[date].has_both_arms:
            raise InputError(f"by the analysis on {date}, an arm has no person-time", "give a later date", "look_dates")
    return looks


def looks_table(looks: Mapping[datetime.date, Estimation], *, with_estimates: bool) -> pl.DataFrame:
    """The table for `monitor`. `with_estimates` adds the primary analysis's log_ratio and se, where it has them."""
    rows = []
    for date, estimation in looks.items():
        cases, time, _ = estimation.totals.tolist()
        estimate = _log_ratio_and_se(estimation.primary, estimation.settings) if with_estimates else ()
        rows.append([date, *map(int, cases), *time, *estimate])
    schema = {"date": pl.Date, **_COUNTS, **({"log_ratio": pl.Float64, "se": pl.Float64} if with_estimates else {})}
    return pl.DataFrame(rows, schema, orient="row")


def _log_ratio_and_se(primary: PrimaryAnalysis, settings: Settings) -> tuple[float | None, float | None]:
    """A table has no degrees of freedom, so with few clusters the standard error is widened as the interval is.

    If `monitor` would still find a smaller p-value from it than the analysis has, it is widened until they agree.
    """
    if not -math.inf < primary.estimate < 1:
        return None, None
    freedom = getattr(primary, "degrees_of_freedom", math.inf)
    se = widening(freedom, settings.level) / math.sqrt(primary.information)

    def excess_p_value(log_se: float) -> float:
        tabled = primary
        if isinstance(primary, WaldTest):
            tabled = replace(primary, se=math.exp(log_se), degrees_of_freedom=math.inf)
        elif isinstance(primary, ExactTest):
            tabled = ExactTest.equivalent_to(primary.log_ratio, math.exp(log_se), primary.vaccine, primary.control, "")
        return tabled.p_value(settings.null) - primary.p_value(settings.null)

    if freedom < math.inf and primary.p_value(settings.null) < 0.5 and excess_p_value(math.log(se)) < 0:
        se = math.exp(solve_near(excess_p_value, math.log(se), 0.1, farthest=WIDEST_LOG_RATIO))
    return primary.log_ratio, se


def _dates(days: Floats, known: Bools | bool = True) -> pl.Series:
    return pl.Series(np.where(known & np.isfinite(days), days, np.nan), nan_to_null=True).cast(pl.Int32).cast(pl.Date)


def case_table(follow_up: FollowUp) -> pl.DataFrame:
    """Each counted case in order: its `date`, its arm, and the `ratio` of person-time by the end of that day."""
    days = follow_up.case_days("a list of the cases' dates")
    rows = follow_up.intervals
    assert rows.origin is not None
    order = np.argsort(days, kind="stable")
    days = days[order]

    def days_since(times: Floats) -> Floats:
        """The sum, over these times, of how long before each case they were."""
        times = np.sort(times)
        passed = np.searchsorted(times, days)
        return floats(passed * days - np.append(0, np.cumsum(times))[passed])

    zero = rows.origin - follow_up.records.outcomes.inclusive
    starts, stops = zero + rows.start, zero + rows.stop
    vaccine, control = (days_since(starts[arm]) - days_since(stops[arm]) for arm in (rows.vaccine, ~rows.vaccine))
    # While an arm has no person-time, a day of it stands in, so that the ratio stays finite.
    ratio = np.maximum(vaccine, 1) / np.maximum(control, 1)
    return pl.DataFrame({"date": _dates(days), "vaccine": rows.vaccine[rows.case][order], "ratio": ratio})


def _everyone(follow_up: FollowUp, purpose: str) -> dict[str, Bools]:
    """`FollowUp.reasons` for the rows of every arm. Were any arm left out, a blinded table would show who is in it."""
    records = follow_up.records
    enters_late = records.outcomes.start is not None and (records.outcomes.start > 0).any()
    if enters_late or any(
        column is not None for column in (records.outcomes.person, records.vaccinated, records.blackout)
    ):
        raise InputError(
            f"{purpose} needs one row for each participant, from the dose on, and no crossover or blackout",
            f"describe the blinded trial with {option('dose')}, {option('onset')} and {option('end')}",
        )
    follow_up.dose(purpose)
    everyone = replace(follow_up, records=records.with_other_arms()) if records.with_other_arms else follow_up
    return everyone.reasons(any_arm=True)


def blinded_table(follow_up: FollowUp) -> pl.DataFrame:
    """The table for `forecast`, with no arm or id, and sorted so that its order says nothing of who is who."""
    reasons = _everyone(replace(follow_up, dosed=(None, None)), "a blinded table")
    dose, exit_day = follow_up.dose("a blinded table"), follow_up.exit_days("a blinded table")
    rows = reasons["analysed"] | reasons["no_follow_up"] | reasons["case_before_lag"]
    cut = follow_up.cut or EPOCH + datetime.timedelta(np.maximum(dose, exit_day)[rows].max())
    _, case = follow_up.outcome
    counted = reasons["analysed"] & case
    left_early = reasons["case_before_lag"] | (~counted & (exit_day < day_number(cut)))
    table = pl.DataFrame(
        {
            "enrolment_date": _dates(dose),
            "start_date": _dates(dose + follow_up.lag),
            "case_date": _dates(exit_day, counted),
            "end_date": _dates(np.maximum(exit_day, dose), left_early),
        }
    ).filter(rows)
    return table.sort(table.columns).with_columns(cut_date=cut)
