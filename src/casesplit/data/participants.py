"""Checks on the values in a table of participants: repeated ids, placeholders for dates, and impossible times."""

import datetime
import re
from collections.abc import Callable, Iterable, Mapping

import numpy as np
import polars as pl

from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.core.content import Caution
from casesplit.core.errors import InputError, option
from casesplit.data.sheet import Sheet
from casesplit.data.totals import is_total

LONGEST_GAP_DAYS = 1_826  # hardly any trial records nothing for five years, so a date beyond that is a placeholder
LATEST_CUT_DAYS = 365  # a cut further than this past the last date is likelier a slip in the year
UNIT_FACTOR = 5  # follow-up that differs by more between the arms is likelier weeks against days
_FEWEST_FOR_PATTERN = 5  # rows; with fewer, a sum or an extreme may well be chance
_BLOCK = 32_768  # rows at a time, which stay in the processor's cache
_ANALYSIS_SET_FLAG = re.compile(r"(?i)(PP|M?ITT|FAS|EFF|EVAL|EVL|IMM)\w{0,5}FL|(pp|per.?protocol|evaluable)(.?set)?")


def repeated(values: pl.Series, rows: Bools) -> Bools | None:
    """Those of `rows` whose value is in another of them too; None if there are none."""
    if values.has_nulls():
        rows = rows & values.is_not_null().to_numpy()
    hashes = values.hash().to_numpy()[rows]  # sorting these is several times quicker than comparing the ids
    hashes.sort()
    if not (hashes[1:] == hashes[:-1]).any():
        return None
    twice = np.zeros(len(values), dtype=bool)
    twice[rows] = values.filter(rows).is_duplicated().to_numpy()
    return twice if twice.any() else None


def positions_among(known: pl.Series, ids: pl.Series) -> Ints:
    """Where each of the `ids` stands among the `known` ones, or -1."""
    return ids.replace_strict(known, pl.int_range(len(known), eager=True), default=-1).to_numpy()


def require_distinct_ids(sheet: Sheet, rows: Bools, hint: str = "") -> None:
    """If the table has ids, each of `rows` must be another person."""
    if "id" in sheet and (twice := repeated(sheet.cells["id"], rows)) is not None:
        sheet.refuse(twice, "id", f"the id is duplicated, and each participant must have one row{hint}")


def unapplied_analysis_sets(unused: Iterable[str]) -> list[str]:
    """For an analysis of everyone: a note on any `unused` heading that looks like the flag of an analysis set."""
    if not (flags := " or ".join(filter(_ANALYSIS_SET_FLAG.fullmatch, dict.fromkeys(unused)))):
        return []
    return [Caution(f"No analysis set was applied. To apply {flags}, name it with {option('population')}.")]


def refuse_placeholders(dates: Mapping[str, Floats], rows: Bools, holder: Callable[[str], Sheet]) -> None:
    """Refuse the likes of 1900-01-01 and 2099-12-31. `dates` are days by role; `holder` gives a role's sheet.

    The trial is taken to lie where most of the first role's dates do.
    """
    extremes = [reduce(days) for days in dates.values() for reduce in (np.fmin.reduce, np.fmax.reduce)]
    if not np.fmax.reduce(extremes) - np.fmin.reduce(extremes) > LONGEST_GAP_DAYS:
        return
    given = [days[rows & np.isfinite(days)] for days in dates.values()]
    if not given[0].size:
        return
    # Long gaps divide all the dates into periods, and the trial is the period that holds the first role's median.
    distinct = np.unique(np.concatenate(given))
    period = np.append(0, np.cumsum(np.diff(distinct) > LONGEST_GAP_DAYS))
    median = np.quantile(given[0], 0.5, method="higher")
    trial = distinct[period == period[np.searchsorted(distinct, median)]]
    for key, days in dates.items():
        rule = "it is more than five years from the trial's other dates, like a placeholder for an empty cell"
        holder(key).refuse_extreme(rows & ((days < trial[0]) | (days > trial[-1])), key, rule)


def refuse_late_cut(sheet: Sheet, cut: datetime.date, last_day: float) -> None:
    """Refuse a data cut more than a year after `last_day`, the table's latest date in days from 1970."""
    gap = (cut - datetime.date(1970, 1, 1)).days - last_day
    if gap > LATEST_CUT_DAYS and not sheet.confirmed("cut"):
        last = cut - datetime.timedelta(gap)
        problem = f"the data cut, {cut}, is {gap:,.0f} days after the last date in {sheet.source.label}, {last}"
        raise InputError(problem, f"correct it or, {sheet.to_confirm('cut')}", "confirm")


def refuse_odd_times(sheet: Sheet, key: str, time: Floats, arms: tuple[Bools, Bools], unit: str) -> None:
    """Refuse an arm's longest time if it looks like a row of totals or a code such as 9999.

    Where no `unit` is known, also refuse longest times so unequal that the arms' units seem to differ.
    """
    sizes = [np.count_nonzero(arm) for arm in arms]
    longest = []
    for arm, size in zip(arms, sizes, strict=True):
        row, maximum, total = _longest_and_total(time, arm)
        longest.append(maximum)
        if "id" in sheet and size and is_total(str(sheet.cells["id"][row])):
            sheet.refuse(np.arange(time.size) == row, "id", "a row of totals is not a participant, so delete it")
        if size >= _FEWEST_FOR_PATTERN and maximum and np.isclose(2 * maximum, total, rtol=1e-9):
            rule = "it is the sum of the arm's other rows, like a row of totals"
            sheet.refuse_extreme(arm & (time == maximum), key, rule)
        if re.fullmatch(r"9{3,}", f"{maximum:.15g}") and maximum > 2 * time[time < maximum].max(initial=0) > 0:
            sheet.refuse_extreme(
                arm & (time == maximum), key, "it is far above the other times, like a code for unknown"
            )
    if not unit and max(longest) > UNIT_FACTOR * min(longest) > 0:
        shorter, longer = (time[arms[at]] for at in np.argsort(longest))
        # Fractions in one arm alone show a conversion of units, which needs fewer rows to be believed.
        converted = (np.nan_to_num(shorter) % 1).any() and not (np.nan_to_num(longer) % 1).any()
        if min(sizes) < (2 if converted else _FEWEST_FOR_PATTERN):
            return
        rule = f"the other arm's longest time is {min(longest):g}, so the arms' units seem to differ"
        sheet.refuse_extreme((time == max(longest)) & np.logical_or(*arms), key, rule)


def _longest_and_total(time: Floats, rows: Bools) -> tuple[int, float, float]:
    """Of `rows`: which has the longest time, that time, and the sum of all."""
    row, maximum, total = 0, 0.0, 0.0
    for start in range(0, time.size, _BLOCK):
        block = time[start : start + _BLOCK] * rows[start : start + _BLOCK]
        if np.isnan(part := block.sum()):
            part = np.nan_to_num(block, copy=False).sum()
        total += part
        if block[at := int(block.argmax())] > maximum:
            row, maximum = start + at, block[at]
    return row, maximum, total
