"""A table of case counts, one split to a row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from casesplit.core import checks
from casesplit.core.arrays import Floats, Ints
from casesplit.core.errors import InputError, quoted
from casesplit.core.split import ARMS, CaseSplit, require_enough_people
from casesplit.data.codes import group_labels
from casesplit.data.exposure import (
    person_time_unit,
    read_amounts,
    read_cases,
    read_pair,
    require_plausible_time,
)
from casesplit.data.questions import asking
from casesplit.data.roles import COUNT_FIELDS
from casesplit.data.sheet import Sheet
from casesplit.data.source import TableLike, as_source
from casesplit.data.tallies import check_percentages, has_percentages, read_tally, sizes_in_headings, with_sizes
from casesplit.data.unused_counts import ask_about_exposure

MAX_TABLE_ROWS = 5_000_000


@dataclass(frozen=True, eq=False)
class CountTable:
    """Labelled splits. A row outside any group has "" as its group."""

    split: CaseSplit
    labels: pl.Series
    groups: pl.Series
    notes: Sequence[str] = ()
    row_numbers: Ints | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    time_unit: str = ""  # days, weeks, months or years, where the headings say so
    no_subtotals: bool = False  # the user has confirmed that a row which adds up others is a row of its own

    def row_name(self, index: int) -> str:
        number = index + 1 if self.row_numbers is None else self.row_numbers[index]
        return f"row {number} ({quoted(self.labels[index])})"


def read_counts(table: TableLike, *, ratio: float | None = None) -> CountTable:
    """Read a table with a case split in each row. `ratio` serves the rows that give no exposure of their own."""
    with asking(as_source(table).label):
        return _count_table(read_tally(table, COUNT_FIELDS, "label"), ratio)


def _count_table(sheet: Sheet, ratio: float | None) -> CountTable:
    """Each row's cases and exposure, checked against one another."""
    if len(sheet) > MAX_TABLE_ROWS:
        raise InputError(f"{sheet.source.label} has {len(sheet):,} rows; the limit is {MAX_TABLE_ROWS:,}")
    sizes = None if "vaccine_participants" in sheet or "vaccine_noncases" in sheet else sizes_in_headings(sheet)
    if sizes:
        sheet = _with_arm_sizes(sheet, sizes)
    cases = read_cases(sheet)
    time = read_pair(sheet, "time")
    people = _participants(sheet, cases)
    ratios = read_amounts(sheet, "exposure_ratio")
    if ratio is not None:
        ratios = np.where(np.isnan(ratios), checks.amount("ratio", ratio), ratios)
    split = CaseSplit(*cases, time, people, ratios)
    # Equal arms are assumed only for a table that says nothing of exposure, never for a gap in one that does.
    for key in ("vaccine_time", "vaccine_participants", "vaccine_noncases", "exposure_ratio"):
        if key in sheet:
            unknown = np.isnan(time[0]) & np.isnan(people[0]) & np.isnan(ratios)  # each is in both arms or neither
            sheet.refuse(unknown, key, "this row gives no person-time, participants or ratio")
    check_percentages(sheet, people if sizes is None else [np.full(len(sheet), size) for size, _ in sizes])
    require_plausible_time(sheet, time, people, None)
    if ratio is None:
        ask_about_exposure(sheet, cases, split.ratio)
    if np.array_equal(cases, people) and "vaccine_participants" in sheet:
        rule = "it equals the cases in every row, so it seems to count the people with a case and not the arm"
        sheet.refuse_extreme(np.ones(len(sheet), dtype=bool), "vaccine_participants", rule)
    groups = group_labels(sheet)
    # A row with no label goes by its group, or else by its number.
    labels = ("Row " + pl.Series(sheet.row_numbers).cast(pl.String)).zip_with(groups == "", groups)
    if "label" in sheet:
        labels = sheet.text("label").fill_null(labels)
    return CountTable(
        split,
        labels,
        groups,
        notes=sheet.notes_with_unused,
        row_numbers=sheet.row_numbers,
        columns=sheet.headings,
        time_unit=person_time_unit(sheet),
        no_subtotals=sheet.confirmed("label"),
    )


def _participants(sheet: Sheet, cases: tuple[Ints, Ints]) -> tuple[Floats, Floats]:
    """Each arm's participants, as given or as its cases and non-cases; NaN where the table has neither."""
    given, noncases = read_pair(sheet, "participants"), read_pair(sheet, "noncases")
    people = []
    for arm, with_case, size, without_case in zip(ARMS, cases, given, noncases, strict=True):
        if (key := f"{arm}_noncases") in sheet:
            total = with_case + without_case
            sheet.refuse(total == 0, key, "the cases are 0 too, so the arm is empty")
            sheet.refuse(np.abs(size - total) > 0, key, "the cases and non-cases must add up to the participants")
            size = np.fmax(size, total)
        require_enough_people(sheet.place(f"{arm}_cases"), with_case, size)
        people.append(size)
    vaccine, control = people
    return vaccine, control


def _with_arm_sizes(sheet: Sheet, sizes: Sequence[tuple[int, int]]) -> Sheet:
    """Use the (N=...) of the headings: as each row's participants if there is one row or the cells have percentages,
    and otherwise only as the exposure ratio, since the rows may be parts of the arms.
    """
    if len(sheet) == 1 or has_percentages(sheet):
        return with_sizes(sheet, sizes)
    if "exposure_ratio" in sheet or "vaccine_time" in sheet:
        return sheet
    (vaccine, position), (control, _) = sizes
    ratios = pl.repeat(checks.amount("N", vaccine) / checks.amount("N", control), len(sheet), eager=True)
    note = f"The arms' sizes in the headings, {vaccine:,} v {control:,}, give every row's exposure ratio."
    return sheet.filling("exposure_ratio", ratios, position).noting(note)
