"""A table of case counts, one split to a row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from casesplit.core import checks
from casesplit.core.arrays import Floats, Ints
from casesplit.core.errors import InputError, quoted
from casesplit.core.split import ARMS, EQUAL_ARMS, RATIO_SOURCES, CaseSplit, require_enough_people
from casesplit.data.headings import Field, time_unit
from casesplit.data.sheet import Sheet, read_sheet
from casesplit.data.source import TableLike

MAX_TABLE_ROWS = 5_000_000

CASE_FIELDS = [Field(f"{arm}_cases", "count", required=True) for arm in ARMS]
TIME_FIELDS = [Field(f"{arm}_time", "number") for arm in ARMS]
PARTICIPANT_FIELDS = [Field(f"{arm}_participants", "people") for arm in ARMS]
_FIELDS = [
    Field("label", "text", aliases=("subgroup", "name", "endpoint", "study", "trial", "stratum")),
    Field("group", "text", aliases=("category", "factor")),
    *CASE_FIELDS,
    *TIME_FIELDS,
    *PARTICIPANT_FIELDS,
    *(Field(f"{arm}_noncases", "people") for arm in ARMS),
    Field("exposure_ratio", "number", aliases=("allocation_ratio",)),  # a bare "ratio" may well be the result
]


@dataclass(frozen=True, eq=False)
class CountTable:
    """Labelled splits. A row outside any group has "" as its group."""

    split: CaseSplit
    labels: pl.Series
    groups: pl.Series
    notes: Sequence[str] = ()
    row_numbers: Ints | None = None
    columns: Mapping[str, str] = field(default_factory=dict)

    def row_name(self, index: int) -> str:
        number = index + 1 if self.row_numbers is None else self.row_numbers[index]
        return f"row {number} ({quoted(self.labels[index])})"


def read_counts(table: TableLike, *, ratio: float | None = None) -> CountTable:
    """`ratio` serves the rows that give no exposure of their own."""
    sheet = read_sheet(table, _FIELDS)
    if len(sheet) > MAX_TABLE_ROWS:
        raise InputError(f"{sheet.source.label} has {len(sheet):,} rows; the limit is {MAX_TABLE_ROWS:,}")
    cases = [sheet.counts(f"{arm}_cases") for arm in ARMS]
    time, people, noncases = (read_pair(sheet, kind) for kind in ("time", "participants", "noncases"))
    for index, arm in enumerate(ARMS):
        if f"{arm}_noncases" in sheet:
            total = cases[index] + noncases[index]
            sheet.refuse(total == 0, f"{arm}_noncases", "with no cases either, the arm is empty")
            sheet.refuse(
                np.abs(people[index] - total) > 0,
                f"{arm}_noncases",
                "with the cases it must add up to the participants",
            )
            people[index] = np.fmax(people[index], total)
        require_enough_people(sheet.place(f"{arm}_cases"), cases[index], people[index])
    ratios = _exposure(sheet, "exposure_ratio")
    if ratio is not None:
        ratios = np.where(np.isnan(ratios), checks.amount("ratio", ratio), ratios)
    split = CaseSplit(cases[0], cases[1], (time[0], time[1]), (people[0], people[1]), ratios)
    # Equal arms are assumed only for a table that says nothing of exposure, never for a gap in one that does.
    for key in ("vaccine_time", "vaccine_participants", "vaccine_noncases", "exposure_ratio"):
        if key in sheet:
            unknown = np.isnan(time[0]) & np.isnan(people[0]) & np.isnan(ratios)
            sheet.refuse(unknown, key, "this row gives no person-time, participants or ratio")
    for heading in sheet.all_headings if (split.source_index == RATIO_SOURCES.index(EQUAL_ARMS)).any() else ():
        if heading.casefold() == "ratio":
            raise InputError(
                f"{sheet.source.label}: the column {quoted(heading)} could be the exposure ratio or a result; say "
                f"--column exposure_ratio={heading} to use it, or --ratio 1 for equal arms"
            )
    labels = "Row " + pl.Series(sheet.row_numbers).cast(pl.String)
    groups = sheet.text("group").fill_null("") if "group" in sheet else pl.repeat("", len(sheet), eager=True)
    labels = labels.zip_with(groups == "", groups)
    if "label" in sheet:
        labels = sheet.text("label").fill_null(labels)
    return CountTable(split, labels, groups, sheet.notes_with_unused, sheet.row_numbers, sheet.headings)


def read_pair(sheet: Sheet, kind: str) -> list[Floats]:
    """Both arms' `time`, `participants` or `noncases`: given for both arms, or else NaN for both."""
    keys = [f"{arm}_{kind}" for arm in ARMS]
    if any(key in sheet for key in keys):
        sheet.need(*keys)
        headings = [sheet.headings[key] for key in keys]
        if kind == "time" and len({time_unit(heading) for heading in headings} - {None}) > 1:
            both = " and ".join(map(quoted, headings))
            raise InputError(f"{sheet.source.label}: the columns {both} are in different units; give both in one")
    values = [_exposure(sheet, key) for key in keys]
    for own, other in ((0, 1), (1, 0)):
        sheet.refuse(np.isnan(values[own]) & ~np.isnan(values[other]), keys[own], "the other arm has a value")
    return values


def _exposure(sheet: Sheet, key: str) -> Floats:
    if key not in sheet:
        return np.broadcast_to(np.nan, len(sheet))
    values = sheet.numbers(key, optional=True)
    filled = np.nan_to_num(values, nan=1)
    if key.endswith(("participants", "noncases")):
        checks.counts(sheet.place(key), filled, least=int(key.endswith("participants")))
    else:
        checks.amounts(sheet.place(key), filled)
    return values
