"""The looks that a trial has taken, with cumulative counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.core.errors import InputError
from casesplit.core.split import ARMS
from casesplit.data.counts import CASE_FIELDS, TIME_FIELDS, read_pair
from casesplit.data.headings import Field
from casesplit.data.sheet import Sheet, read_sheet
from casesplit.data.source import TableLike

_FIELDS = [
    *CASE_FIELDS,
    *TIME_FIELDS,
    *(Field(f"{arm}_harm_cases", "count", aliases=(f"{arm}_severe_cases", f"{arm}_severe")) for arm in ARMS),
    Field("date", "date", aliases=("cut_date", "look_date", "cutoff", "cutoff_date")),
    Field("final", "text", aliases=("is_final", "final_look")),
    Field("safety_only", "text"),
    Field("look", "text", aliases=("label", "analysis")),
]
_Column = TypeVar("_Column", Ints, Floats)
_YES, _NO = ["true", "yes", "y", "t", "1", "1.0", "x", "final"], ["false", "no", "n", "f", "0", "0.0", "", "interim"]


@dataclass(frozen=True, eq=False)
class Looks:
    """`harm` holds the cases that the harm bound watches, where they are not the primary ones."""

    vaccine: Ints
    control: Ints
    time: tuple[Floats, Floats] | None
    harm: tuple[Ints, Ints] | None
    dates: NDArray[np.datetime64] | None
    marked_final: Bools
    safety_only: Bools
    notes: Sequence[str]

    @property
    def cases(self) -> Ints:
        return self.vaccine + self.control


def read_looks(table: TableLike, most_cases: int) -> Looks:
    """Besides a table, this takes a list of (vaccine, control) pairs."""
    sheet = read_sheet(_as_table(table), _FIELDS)
    if "look" in sheet:
        totals = sheet.text("look").str.contains(r"(?i)^(grand )?(totals?|sum)\W*$").fill_null(False).to_numpy()
        sheet.refuse(totals, "look", "the rows are cumulative already, so delete this one")
    vaccine, control = (_cumulative(sheet, f"{arm}_cases", sheet.counts(f"{arm}_cases")) for arm in ARMS)
    sheet.refuse(vaccine + control > most_cases, "control_cases", f"the limit is {most_cases:,} cases in all")
    safety_only = _flags(sheet, "safety_only")
    columns: list[Ints | Floats] = [vaccine, control, safety_only.astype(np.int64)]
    time = harm = dates = None
    times = read_pair(sheet, "time")
    if not np.isnan(times[0]).all():
        sheet.refuse(np.isnan(times[0]), "vaccine_time", "give person-time at every look, or at none")
        time = _cumulative(sheet, "vaccine_time", times[0]), _cumulative(sheet, "control_time", times[1])
        columns += time
    keys = [f"{arm}_harm_cases" for arm in ARMS]
    if any(key in sheet for key in keys):
        sheet.need(*keys)
        harm = _cumulative(sheet, keys[0], sheet.counts(keys[0])), _cumulative(sheet, keys[1], sheet.counts(keys[1]))
        columns += harm
    if "date" in sheet:
        dates = sheet.dates("date", optional=True)
        days = np.where(np.isnat(dates), -np.inf, dates.astype(np.int64))
        sheet.refuse(
            ~np.isnat(dates) & (days < np.maximum.accumulate(days)), "date", "it is before an earlier row's date"
        )
    repeated = np.append(False, (np.diff(columns, axis=1) == 0).all(axis=0))
    sheet.refuse(repeated, "vaccine_cases", "this row repeats the one before it; each look needs something new")
    return Looks(vaccine, control, time, harm, dates, _flags(sheet, "final"), safety_only, sheet.notes_with_unused)


def _as_table(table: TableLike) -> TableLike:
    if not isinstance(table, list | tuple | np.ndarray):
        return table
    try:
        return dict(zip(("vaccine_cases", "control_cases"), zip(*table, strict=True), strict=True))
    except (TypeError, ValueError):
        raise InputError("give the looks as (vaccine, control) pairs, or as a table") from None


def _cumulative(sheet: Sheet, key: str, values: _Column) -> _Column:
    sheet.refuse(np.diff(values, prepend=0) < 0, key, "it is less than in the row before, but looks are cumulative")
    return values


def _flags(sheet: Sheet, key: str) -> Bools:
    if key not in sheet:
        return np.zeros(len(sheet), dtype=bool)
    words = sheet.text(key).fill_null("").str.to_lowercase()
    sheet.refuse(~words.is_in(_YES + _NO).to_numpy(), key, "write yes or no")
    return words.is_in(_YES).to_numpy()
