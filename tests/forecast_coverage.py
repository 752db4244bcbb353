"""How often forecasts' ranges cover, on synthetic trials. Run this file for the table in docs/forecast.md."""

import numpy as np
import plain_trials
import polars as pl

import casesplit as cs
from casesplit.data.blinded import Blinded

PEOPLE, RATE, LOOK = 6000, 0.06, 120
DAYS_A_MONTH = 365.25 / 12


def coverage(trials, *, cut_day=150, after=1.0, before=1.0, curve=False):
    """The share of 80% and 95% ranges that hold the last look, if incidence shifts at the cut or 90 days earlier."""
    design = cs.design(
        cs.Plan(target_ve=0.6, looks=[LOOK], enrolment={"participants": PEOPLE}, incidence={"lag_days": 14})
    )
    random, covered = np.random.default_rng(1), []

    def rate(days):
        return RATE * np.select([days < cut_day - 90, days < cut_day + 1], [before, 1], after)

    for _ in range(trials):
        (entry, case, end), cut, days = plain_trials.blinded(
            random, PEOPLE, rate, RATE * max(1, after, before), cut_day
        )
        data = Blinded(entry, np.full_like(entry, "NaT"), case, end, cut)
        shape = pl.DataFrame({"date": np.datetime64(cut) + np.arange(2), "rate": [1, after]}) if curve else None
        result = cs.forecast(design, data, curve=shape)
        month, true = result.looks[0].month, result.elapsed + (days[LOOK - 1] - cut_day - 1) / DAYS_A_MONTH
        covered.append([month.lower_80 <= true <= month.upper_80, month.lower <= true <= month.upper])
    return np.mean(covered, axis=0)


if __name__ == "__main__":
    shifts = [{"after": after} for after in (0.5, 0.8, 1.25, 2)]
    for options in [{}, {"cut_day": 60}, {"before": 2}, *shifts, {"after": 2, "curve": True}]:
        print(options, coverage(2000, **options))
