"""The tables that `monitor` and `forecast` take, from participant records."""

import datetime
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from casesplit.core.arrays import Bools, Floats
from casesplit.core.errors import InputError
from casesplit.participants.follow_up import EPOCH, FollowUp

MAX_LOOKS = 2_000


def looks_table(follow_up: FollowUp, dates: Sequence[datetime.date]) -> pl.DataFrame:
    follow_up.dose("a looks table")
    if not 0 < len(dates) <= MAX_LOOKS:
        raise InputError(f"{len(dates):,} look dates are given; give from 1 to {MAX_LOOKS:,}")
    if follow_up.cut and max(dates) > follow_up.cut:
        raise InputError(f"the look on {max(dates)} is after the data cut, {follow_up.cut}")
    rows = []
    for date in sorted(set(dates)):
        cases, time, _ = replace(follow_up, cut=date).sample.totals()
        if not time.all():
            raise InputError(f"by the look on {date}, an arm has no person-time; give a later date")
        rows.append((date, int(cases[0]), int(cases[1]), float(time[0]), float(time[1])))
    return pl.DataFrame(rows, ["date", "vaccine_cases", "control_cases", "vaccine_time", "control_time"], orient="row")


def blinded_table(follow_up: FollowUp) -> pl.DataFrame:
    """Sorted by its own values, so that the order of the rows says nothing of who is who."""
    dose, exit_day = follow_up.dose("a blinded table"), follow_up.exit_days("a blinded table")
    under = follow_up.rows
    rows = under["analysed"] | under["no_follow_up"] | under["case_before_lag"]
    cut = follow_up.cut or EPOCH + datetime.timedelta(np.maximum(dose, exit_day)[rows].max())
    counted = under["analysed"] & follow_up.outcome[1]
    left = under["case_before_lag"] | (~counted & (exit_day < (cut - EPOCH).days))

    def dates(days: Floats, known: Bools = rows) -> pl.Series:
        return pl.Series(np.where(known, days, np.nan)[rows], nan_to_null=True).cast(pl.Int32).cast(pl.Date)

    table = pl.DataFrame(
        {
            "enrolment_date": dates(dose),
            "start_date": dates(dose + follow_up.lag),
            "case_date": dates(exit_day, counted),
            "end_date": dates(np.maximum(exit_day, dose), left),
        }
    )
    return table.sort(table.columns).with_columns(cut_date=cut)
