"""Each of the three shapes of table to one outcome: a time, and whether it ended in a case."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from casesplit.core.arrays import Bools, Floats
from casesplit.core.checks import LARGEST_AMOUNT
from casesplit.core.errors import InputError, quoted_list
from casesplit.data.codes import NO, YES
from casesplit.data.headings import spelling
from casesplit.participants.layout import Columns, Layout

_LONGEST_BEFORE_DOSE = 5 * 365


@dataclass(frozen=True, eq=False)
class Outcomes:
    """`time` runs from the dose to the case or the end of follow-up, and is infinite for follow-up that goes on.

    `dose` is in days from 1970, where dates are known. If `inclusive`, the day of the dose is day 1, not day 0.
    `gaps` marks, for each column, the rows that lack a value that they need.
    """

    time: Floats
    case: Bools
    gaps: Mapping[str, Bools]
    origin: str
    dose: Floats | None = None
    inclusive: bool = False


def read_outcomes(columns: Columns, layout: Layout, rows: Bools) -> Outcomes:
    """Only `rows` are checked: what will not be analysed need not be in order."""
    if "time" not in columns and any(f"{name}_date" in columns for name in ("dose", "onset", "end")):
        return _from_dates(columns, layout, rows)
    columns.need("time", "follow-up time", "--time, or those of dates with --dose, --onset and --end")
    if not layout.inclusive:
        raise InputError(f"day_count is for dates, but the time is given, in {columns.heading('time')}; leave it out")
    time = columns.holder("time").numbers("time", optional=True)
    columns.refuse(rows & (time < 0), "time", "a follow-up time cannot be negative")
    columns.refuse(rows & (time > LARGEST_AMOUNT), "time", f"the limit is {LARGEST_AMOUNT:g}")
    key, case, unknown = _flag(columns, layout, rows)
    origin = f"Time is from {columns.heading('time')} and cases from {_flag_origin(columns, key)}"
    outcomes = Outcomes(time, case, {"time": np.isnan(time), key: unknown}, origin)
    if "STARTDT" in columns and "ADT" in columns:
        # Most rows show how AVAL counts days. The dates serve for cuts only if no row says otherwise.
        with suppress(InputError):
            start, stop, known = _days(columns, "STARTDT"), _days(columns, "ADT"), rows & ~np.isnan(time)
            dated = known & ~np.isnan(stop - start)
            for inclusive in (True, False):
                agree = ((stop >= start) & (stop - start + inclusive == time))[dated]
                if 2 * agree.sum() > agree.size:
                    usable = agree.all() and not np.isnan(start[known]).any()
                    return replace(outcomes, dose=start if usable else None, inclusive=inclusive)
    return outcomes


def _days(columns: Columns, key: str) -> Floats:
    dates = columns.holder(key).dates(key, optional=True)
    return np.where(np.isnat(dates), np.nan, dates.view(np.int64))


def _flag_origin(columns: Columns, key: str) -> str:
    return columns.heading(key) + (", where 0 is a case and above 0 is censored" if key == "CNSR" else "")


def _flag(columns: Columns, layout: Layout, rows: Bools) -> tuple[str, Bools, Bools]:
    """The key of the column that marks cases, the cases, and the rows that do not say."""
    if "CNSR" in columns and not columns.is_named("event") and not layout.case:
        censored = columns.holder("CNSR").numbers("CNSR", optional=True)
        odd = (censored < 0) | (censored > np.floor(censored))
        columns.refuse(rows & odd, "CNSR", "it must be 0 for a case, or a whole number above 0 if censored")
        return "CNSR", censored == 0, np.isnan(censored)
    columns.need("event", "events", "--event")
    flags = columns.coded("event")
    if not layout.case and spelling(columns.heading("event")).startswith(("cens", "cnsr", "iscens")):
        raise InputError(
            f"the column {columns.heading('event')} may mark censoring; say which code is a case with --case"
        )
    case = flags.among(layout.case or YES)
    unknown = flags.not_given & ~case
    if not layout.case:
        rule = "the known codes are 1 and 0, yes and no, true and false; for others, say which is a case with --case"
        columns.refuse(rows & ~(case | unknown | flags.among(NO)), "event", rule)
        return "event", case, unknown
    others = flags.present(rows & ~case & ~unknown)
    for code in layout.case:
        if not flags.matching([code]):
            raise InputError(
                f"no row of {columns.heading('event')} is the case code {code!r}; it has {quoted_list(others)}"
            )
    columns.notes.append(f"Codes of {columns.heading('event')} taken as censored: {quoted_list(others)}.")
    return "event", case, unknown


def _from_dates(columns: Columns, layout: Layout, rows: Bools) -> Outcomes:
    columns.need("dose_date", "dose dates", "--dose")
    if not layout.ongoing:
        columns.need("end_date", "dates on which follow-up ended", "--end")
    dose = _days(columns, "dose_date")
    end = _days(columns, "end_date") if "end_date" in columns else np.full(dose.size, np.nan)
    columns.refuse(rows & (end < dose), "end_date", "follow-up cannot end before the dose")
    gaps = {"dose_date": np.isnan(dose)}
    if "onset_date" in columns:
        onset = _days(columns, "onset_date")
        columns.refuse(rows & (onset > end), "onset_date", "the onset is after the end of follow-up")
        rule = "it is years before the dose; leave the onset empty where there was no case"
        columns.refuse(rows & (onset < dose - _LONGEST_BEFORE_DOSE), "onset_date", rule)
        case, marked = ~np.isnan(onset), columns.heading("onset_date")
        if "event" in columns or "CNSR" in columns:
            key, flagged, gaps[key] = _flag(columns, layout, rows)
            rule = f"there is an onset, but {columns.heading(key)} says that there is no case"
            columns.refuse(rows & case & ~flagged & ~gaps[key], "onset_date", rule)
            gaps["onset_date"] = flagged & ~case
        end = np.where(case, onset, end)
    else:
        if "end_date" not in columns or ("event" not in columns and "CNSR" not in columns):
            columns.need("onset_date", "onset dates", "--onset")
        key, case, gaps[key] = _flag(columns, layout, rows)
        marked = _flag_origin(columns, key)
    if layout.ongoing:
        end[np.isnan(end) & ~case] = np.inf
    if "end_date" in columns:
        gaps["end_date"] = np.isnan(end)
    origin = f"Time runs from {columns.heading('dose_date')} and cases are from {marked}"
    return Outcomes(end - dose + layout.inclusive, case, gaps, origin, dose, layout.inclusive)
