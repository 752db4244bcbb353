"""What the unused columns of a participant table could supply that would otherwise be assumed.

Each test goes by a column's values, and none by its heading. Times are in days from 1970, or in the table's unit.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from casesplit.core.arrays import Bools, Floats
from casesplit.core.errors import option
from casesplit.data.cells import Contents
from casesplit.data.columns import time_unit
from casesplit.data.grid import SAMPLE_ROWS
from casesplit.data.participants import repeated
from casesplit.data.sheet import Sheet

_MOSTLY_DISTINCT = 0.7  # the share of distinct values above which a column could name people, and not groups
_SCATTERED = 50  # numbers whose range is this many times their count seldom repeat by chance
_FEW_ROWS, _MOST_GROUPS = 20, 200
_WIDELY = 0.75  # a coefficient of variation; that of ages or of numbered sites is below 0.6
_WIDE_RANGE = 5  # the greatest over the least; adults' ages do not exceed it
_MOST_UNITS = 8  # spellings of a unit of time in one column
_THOUSANDS = r"^\d{1,3}(\D\d{3})*$"
_CODE = r"^(\p{L}+ )?[\w./#-]*\d[\w./#-]*$"


def _dates(sheet: Sheet) -> list[Contents]:
    """The unused dates, in every row. A column that starts empty may hold a few further down."""
    possible = [column for column in sheet.leftovers if column.has_dates or not column.filled.any()]
    return [column for column in sheet.in_full(possible) if column.cells.count() and column.has_dates]


def ask_about_end(sheet: Sheet, start: Floats, stop: Floats, rows: Bools) -> None:
    """An unused date between `start` and `stop` could end follow-up, and so could one that cannot be read."""
    within = []
    for column in _dates(sheet):
        days = column.days(sheet.date_order)
        unread = column.filled & np.isnan(days)
        during_follow_up = (days > start) & ~(days >= stop)  # `stop` may be NaN
        if (rows & (unread | during_follow_up)).any():
            within.append(column)
    end = sheet.headings.get("end_date")
    how = f"name every column that ends it with {option('end', [end, 'HEADING'] if end else 'HEADING')}"
    how += f", or the dates of a crossover with {option('vaccinated', 'HEADING')}"
    sheet.ask(within, "an earlier end of follow-up", how, "end", otherwise=option("end", end) if end else "")


def ask_about_onset(sheet: Sheet, case: Bools, start: Floats, end: Floats) -> None:
    """A case that a flag marks is put on its `end` date, unless an earlier date is its onset."""
    earlier = []
    for column in _dates(sheet):
        days = column.days(sheet.date_order)
        if (case & (days > start) & (days < end)).any():
            earlier.append(column)
    sheet.ask(earlier, "the dates of onset", f"name it with {option('onset', 'HEADING')}", "onset")


def ask_about_earlier_times(sheet: Sheet, time: Floats, case: Bools, rows: Bools) -> None:
    """A shorter time that only the cases have, or at most half of the rows, could be that of an onset or an exit."""
    with_gaps = [column for column in sheet.leftovers if not column.is_text and not column.filled.all()]
    earlier = []
    for column in sheet.in_full(with_gaps):
        sparse = 2 * column.filled[rows].sum() <= rows.sum() or np.array_equal(column.filled[rows], case[rows])
        if sparse and (rows & (column.numbers > 0) & (column.numbers < time)).any():
            earlier.append(column)
    how = f"put each row's earliest time in one column, and name that with {option('time', 'HEADING')}"
    sheet.ask(earlier, "an earlier end of follow-up", how, "time", otherwise=option("time", sheet.headings["time"]))


def ask_about_follow_up(sheet: Sheet) -> None:
    """With no follow-up time, everyone counts alike. Dates could give it, and so could numbers that are no flag."""

    def could_be_time(column: Contents) -> bool:
        if column.has_dates or column.has_errors:
            return True
        varied = column.is_numbers and np.ptp(column.known) > 0 and not np.isin(column.known, (0, 1)).all()
        return bool(varied and column.known.min() >= 0 and not column.is_index)

    how = f"name it with {option('time', 'HEADING')}, or name the dates with "
    how += f"{option('dose')}, {option('onset')} and {option('end')}"
    sheet.ask(list(filter(could_be_time, sheet.leftovers)), "each participant's follow-up time", how, "time")


def ask_about_units(sheet: Sheet) -> None:
    """All times are taken to be in one unit, which a column with several units of time would contradict."""

    def units(column: Contents) -> set[str | None]:
        names = column.text.drop_nulls().unique()
        few_single_words = len(names) <= _MOST_UNITS and names.str.contains(r"^\p{L}+$").all()
        return set(map(time_unit, names)) if few_single_words else set()

    possible = [column for column in sheet.leftovers if column.is_text and units(column) - {None}]
    mixed = [column for column in sheet.in_full(possible) if len(units(column)) > 1]
    sheet.ask(mixed, "the unit of each follow-up time", sheet.naming("time_unit"), "time_unit")


def ask_about_ids(sheet: Sheet, rows: Bools, *, trusted: bool) -> None:
    """With no ids, each row is taken to be another person. A repeat among what could be ids says otherwise.

    Where the other roles are `trusted`, only a repeat of the whole row does.
    """
    for column in sheet.in_full([column for column in sheet.leftovers if _could_be_ids(sheet, column)]):
        values = sheet.cells.select(pl.struct(*sheet.positions, column.cells)).to_series() if trusted else column.cells
        twice = repeated(values, rows & column.filled)
        if twice is not None and _are_people(sheet, column):
            first = twice & (column.cells == column.cells[int(twice.argmax())]).fill_null(False).to_numpy()
            where = " and ".join(map(str, sheet.row_numbers[first][:2]))
            what = f"the participants' ids, with a duplicate in rows {where}"
            sheet.ask([column], what, f"name it with {option('id', 'HEADING')}", "id")


def _could_be_ids(sheet: Sheet, column: Contents) -> bool:
    """Codes with digits, serial numbers, or numbers so scattered that they would not repeat by chance."""
    if column.filled.mean() < _MOSTLY_DISTINCT or not _are_people(sheet, column):
        return False
    if not column.is_numbers:
        return bool(column.text.str.contains(_CODE).all()) and not column.is_dates
    values = np.unique(column.known)
    serial = values.size >= 5 and np.mean(np.diff(values) == 1) >= _MOSTLY_DISTINCT
    return column.is_whole and bool(serial or np.ptp(values) > _SCATTERED * values.size)


def _are_people(sheet: Sheet, column: Contents) -> bool:
    """Its values are mostly distinct, or repeat only with their rows, as when a file is pasted under itself."""
    distinct, size = column.cells.n_unique(), len(column.cells)
    if distinct >= _MOSTLY_DISTINCT * size:
        return True
    if distinct < max(size / 3, 3):
        return False
    return sheet.cells.head(size).select(*sheet.positions, column.cells).n_unique() == distinct


def is_grouped(sheet: Sheet, keys: Sequence[str], excluding: Contents | None = None) -> bool:
    """Whether no two rows are alike, as in a table of frequencies, in the roles `keys` and the unused categories."""
    others = [column.cells for column in sheet.leftovers if column is not excluding]
    size = min([len(sheet), SAMPLE_ROWS, *map(len, others)])
    categories = [cells.head(size) for cells in others if 2 * cells.n_unique() <= size]
    return sheet.cells.head(size).select(pl.lit(0), *keys, *categories).n_unique() == size


def ask_about_frequencies(sheet: Sheet, *, trusted: bool) -> None:
    """With no ids, each row is taken to be one person. If no two are alike, whole numbers could be their counts.

    Many rows with follow-up are all different anyway. There, counts would vary widely, as few people are cases.
    Where the other roles are `trusted`, the table must also be short, with nothing that looks like ids.
    """
    many_timed_rows = len(sheet) > _FEW_ROWS and any(key in sheet for key in ("time", "end_date"))
    like_ids = (column.filled.all() and column.cells.is_unique().all() for column in sheet.leftovers)
    if trusted and many_timed_rows and (len(sheet) > _MOST_GROUPS or any(like_ids)):
        return

    def could_be_counts(column: Contents) -> bool:
        if not column.filled.all() or column.has_dates or column.is_index:
            return False
        counts = column.numbers
        if column.cells.dtype == pl.String and column.text.str.contains(_THOUSANDS).all():
            counts = column.text.str.replace_all(r"\D", "").cast(pl.Float64, strict=False).to_numpy()
        if not ((counts >= 0) & (counts % 1 == 0)).all() or counts.max(initial=0) <= 1:
            return False
        least_range = _WIDE_RANGE if trusted or many_timed_rows else 1
        varied = counts.max() > least_range * max(counts.min(), 1)
        if many_timed_rows:
            varied = varied and counts.std() >= _WIDELY * counts.mean()
        return bool(varied) and is_grouped(sheet, list(sheet.positions), column)

    ask_which_is_frequency(sheet, list(filter(could_be_counts, sheet.leftovers)))


def ask_which_is_frequency(sheet: Sheet, columns: Sequence[Contents]) -> None:
    how = f"name it with {option('weight', 'HEADING')}"
    sheet.ask(columns, "the number of participants that each row stands for", how, "weight")
