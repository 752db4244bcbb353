"""Participant ids."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from casesplit.core.arrays import Bools
from casesplit.data.contents import Contents
from casesplit.data.grid import SAMPLE_ROWS
from casesplit.data.headings import Field
from casesplit.data.sheet import Sheet

_ID_NAMES = "USUBJID participant_id subject_id patient_id pub_id ptid pid SUBJID participant subject"
ID_FIELD = Field("id", "text", aliases=tuple(_ID_NAMES.split()))
_LIKE_ID = re.compile(r"id$|\b(no|nr|num|number|code)$|subj|particip|patient|person|volunteer|rand|screen")
_OF_GROUPS = re.compile(r"site|cent(er|re)|house|hh|famil|cluster|village|school|block|batch|lot|post|zip|\bage")
# The share of distinct values above which a column names people, not groups: for any heading, and for a likely one.
_DISTINCT, _DISTINCT_IF_NAMED = 0.7, 0.3
_SCATTERED = 50  # numbers with a range of this many times their count seldom repeat, unless a row does
_FEWEST_NUMBERS = 5  # fewer can run in order by chance


def repeated(values: pl.Series, rows: Bools) -> Bools | None:
    """Those of `rows` whose value is in another of them too; None if there are none."""
    if values.has_nulls():
        rows = rows & values.is_not_null().to_numpy()
    hashes = values.hash().to_numpy()[rows]  # sorting these is several times quicker than comparing the ids
    hashes.sort()
    if not (hashes[1:] == hashes[:-1]).any():
        return None
    found = np.zeros(len(values), dtype=bool)
    found[rows] = values.filter(rows).is_duplicated().to_numpy()
    return found if found.any() else None


def require_distinct_ids(sheet: Sheet, rows: Bools, hint: str = "") -> None:
    """Each of `rows` must be another person. With no column of ids, a leftover that looks like one must agree."""
    if "id" in sheet:
        if (twice := repeated(sheet.cells["id"], rows)) is not None:
            sheet.refuse(twice, "id", f"the id is duplicated, and each participant must have one row{hint}")
        return
    for column in sheet.in_full([column for column in sheet.leftovers if _holds_ids(sheet, column)]):
        twice = repeated(column.cells, rows & column.filled)
        if (
            twice is not None
            and _mostly_distinct(sheet, column)
            and (_like_ids(column) or _copied(sheet, column, twice))
        ):
            first = twice & (column.cells == column.cells[int(twice.argmax())]).fill_null(False).to_numpy()
            where = " and ".join(map(str, sheet.row_numbers[first][:2]))
            raise sheet.question([column], ["id"], f"the participants' ids, with one duplicated in rows {where}")


def _holds_ids(sheet: Sheet, column: Contents) -> bool:
    """Codes with digits, or whole numbers that are named as ids, long, scattered, or nearly without gaps."""
    if not column.heading or column.says(_OF_GROUPS) or column.filled.mean() < _DISTINCT:
        return False
    if not column.is_numbers:
        coded = column.text.str.contains(r"^(\p{L}+ )?[\w./#-]*\d[\w./#-]*$").all() or column.says(_LIKE_ID)
        return bool(coded) and not column.is_dates and _mostly_distinct(sheet, column)
    if not column.is_whole or not _mostly_distinct(sheet, column):
        return False
    return _like_ids(column) or bool(np.ptp(column.known) > _SCATTERED * column.known.size and not column.is_years)


def _like_ids(column: Contents) -> bool:
    """Other numbers may be measurements, which repeat by chance."""
    head = replace(column, cells=column.cells.head(SAMPLE_ROWS))
    if column.says(_LIKE_ID) or not head.is_numbers:
        return True
    values = np.unique(head.known)
    serial = np.mean(np.diff(values) == 1) >= _DISTINCT if values.size >= _FEWEST_NUMBERS else False
    return bool(serial or (values[0] >= 1000 and not head.is_years and head.text.str.len_chars().n_unique() == 1))


def _copied(sheet: Sheet, column: Contents, twice: Bools) -> bool:
    """The rows that repeat a value are alike in all that is used, as rows entered twice are."""
    rows = sheet.cells.select(list(sheet.positions)).with_columns(column.cells).filter(twice)
    return bool(rows.is_duplicated().all())


def _mostly_distinct(sheet: Sheet, column: Contents) -> bool:
    """Or else its repeats are copies of whole rows, as when a file has been pasted under itself."""
    distinct = column.cells.n_unique()
    if distinct >= _DISTINCT * len(column.cells):
        return True
    if distinct < max(_DISTINCT_IF_NAMED * len(column.cells), 3):
        return False
    used = sheet.cells.head(len(column.cells)).with_columns(column.cells)
    return column.says(_LIKE_ID) or used.n_unique([*sheet.positions, column.cells.name]) == distinct
