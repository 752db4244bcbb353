"""The one reader of users' tables: typed columns, with messages that name the row and the column.

A column gets its role from the user, a CDISC name or a synonym (`data.columns`). Where a reader would have to assume a
missing input, it looks through `Sheet.leftovers` for values that could supply it, and calls `Sheet.ask`.
"""

import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from casesplit.core import checks
from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.core.content import Advice, DetailedAdvice
from casesplit.core.errors import InputError, choice, option, quoted, quoted_list
from casesplit.data import dates
from casesplit.data.cells import (
    AMBIGUOUS,
    MARKS,
    NO_STORED_VALUE,
    NO_ZONE,
    NOT_GIVEN,
    Contents,
    as_text,
    column_letters,
    decimal_mark,
    errors,
    parse_numbers,
    read_dates,
    without_times,
)
from casesplit.data.columns import header_scorer, ignored, is_cdisc, match_headings, missing_column, spelling
from casesplit.data.dates import SAS_DAYS_TO_1970
from casesplit.data.formats.read import read_grid
from casesplit.data.grid import FILLED, ROW, SAMPLE_ROWS, Grid, HeaderScore, wanted_cells, without_footnotes
from casesplit.data.questions import ask, asking, reader_is_blinded
from casesplit.data.roles import Field
from casesplit.data.source import Source, TableLike, as_source

MOST_LISTED = 200  # unused columns, in a question or the details
_MOST_IN_BRIEF = 6  # unused columns, on the default screen
_ADAM_DATE = re.compile(r"(?i)[A-Z0-9]{1,6}DT")
_SAS_DAYS = (3_653, 29_999)  # 1970 to 2042; greater numbers are Excel's
_ROWS_NAMED = 5
_FLOAT_ERROR = 1e-9  # relative; far above what arithmetic leaves, and far below a real fraction


def unused_notes(headings: Sequence[str], by: str = "") -> list[str]:
    """A short note on the columns that fill no role and, if it cannot name them all, a detail that does."""
    notes: list[str] = [Advice(f"Columns not used{by}: {quoted_list(headings, _MOST_IN_BRIEF)}.")] if headings else []
    if others := headings[_MOST_IN_BRIEF:]:
        notes.append(DetailedAdvice(f"The other columns not used{by}: {quoted_list(others, MOST_LISTED)}."))
    return notes


@dataclass(frozen=True, eq=False)
class Sheet:
    """The wanted columns of a table's non-blank rows. Columns are asked for by their field's key."""

    source: Source
    fields: Sequence[Field]
    grid: Grid
    positions: Mapping[str, int]
    cells: pl.DataFrame
    notes: Sequence[str]
    _whole: dict[int, pl.Series] = dataclasses.field(default_factory=dict)  # the leftovers that were read in full

    def __len__(self) -> int:
        return self.cells.height

    def __contains__(self, key: str) -> bool:
        return key in self.positions

    @property
    def all_headings(self) -> Sequence[str]:
        return self.grid.headings

    @cached_property
    def headings(self) -> dict[str, str]:
        """The heading that filled each role."""
        return {key: self.grid.headings[position] for key, position in self.positions.items()}

    @property
    def unused(self) -> list[str]:
        """The headings of the columns that fill no role."""
        used = set(self.positions.values())
        return [heading for position, heading in enumerate(self.all_headings) if heading and position not in used]

    @property
    def notes_with_unused(self) -> list[str]:
        """The notes, with the columns not used and those that were read."""
        notes = [*self.notes, *unused_notes(self.unused)]
        roles = [key if text == key else f"{key} from {quoted(text)}" for key, text in self.headings.items()]
        if self.source.path or roles != list(self.headings):  # a data frame with the roles' own names needs no note
            notes.append(DetailedAdvice(f"Columns read: {', '.join(roles)}."))
        return notes

    @cached_property
    def row_numbers(self) -> Ints:
        """Each row's number as the user's own program shows it."""
        return self._row_numbers(next(iter(self.positions.values()), 0))

    def _row_numbers(self, position: int) -> Ints:
        rows = self.cells[ROW].fill_null(0).to_numpy().astype(np.int64)
        return np.asarray(rows + self.grid.first_row if self.grid.rows is None else self.grid.rows[position][rows])

    @property
    def lone(self) -> Bools:
        """The rows that fill just one cell."""
        return (self.cells[FILLED] == 1).to_numpy()

    def take(self, positions: pl.Series) -> "Sheet":
        """The rows at these positions, still known by their own numbers. A null position gives an empty row."""
        return replace(self, cells=self.cells.select(pl.all().gather(positions)))

    def only(self, rows: Bools) -> "Sheet":
        return replace(self, cells=self.cells.filter(rows))

    def without(self, key: str) -> "Sheet":
        return replace(self, positions={role: at for role, at in self.positions.items() if role != key})

    def noting(self, note: str) -> "Sheet":
        return replace(self, notes=[*self.notes, note])

    @cached_property
    def leftovers(self) -> list[Contents]:
        """The columns that have no role and are not ignored, each with its cells in this sheet's first rows."""
        grid = self.grid
        rows = self.cells[ROW].head(SAMPLE_ROWS)
        rows = rows.filter(rows < SAMPLE_ROWS)
        spare = set(range(len(grid.headings))) - set(self.positions.values()) - ignored(self.source, grid.headings)
        names = grid.names or grid.headings
        with reading(self.source):
            return [
                Contents(position, grid.headings[position], name, grid.sample[str(position)].gather(rows))
                for position in sorted(spare)
                if (name := names[position]) is not None
            ]

    def in_full(self, columns: Sequence[Contents]) -> list[Contents]:
        """Leftovers with their cells in every row. This reads the table again, so ask once for all that matter."""
        if unread := [column.position for column in columns if column.position not in self._whole]:
            # Dates, and columns that start empty, are likely to be asked for next, and add little to this pass.
            likely = {column.position for column in self.leftovers if column.has_dates or not column.filled.any()}
            unread = sorted({*unread, *likely} - self._whole.keys())
            with reading(self.source):
                self._whole.update(zip(unread, self.grid.collect(self.grid.select(unread)), strict=True))
        return [replace(column, cells=self._in_its_rows(self._whole[column.position])) for column in columns]

    def _in_its_rows(self, cells: pl.Series) -> pl.Series:
        """A column of the grid in this sheet's rows. Mostly those are all the grid's, and nothing need be copied."""
        rows = self.cells[ROW]
        every_row = pl.int_range(len(cells), dtype=pl.UInt32, eager=True)
        return cells if rows.equals(every_row) else cells.gather(rows)

    def using(self, key: str, column: Contents) -> "Sheet":
        """With a leftover in the role `key`, which must be one of the fields."""
        return self.filling(key, self.in_full([column])[0].cells, column.position)._checked([key])

    def filling(self, key: str, cells: pl.Series, position: int | None = None) -> "Sheet":
        """With these cells in the role `key`. They come from the column at `position`, or from the role's own."""
        positions = self.positions if position is None else {**self.positions, key: position}
        return replace(self, positions=positions, cells=self.cells.with_columns(cells.alias(key)))

    def is_declared(self, key: str) -> bool:
        """Whether the user named this role's column, or it has the role's CDISC name."""
        standard = (is_cdisc(field, self.headings[key]) for field in self.fields if field.key == key)
        return key in self and (key in self.source.columns or any(standard))

    def naming(self, *keys: str) -> str:
        """How to give columns these roles. It suggests no heading, since a wrong guess would give a wrong answer."""
        return f"name {'it' if len(keys) == 1 else 'them'} with {option('columns', dict.fromkeys(keys, 'HEADING'))}"

    def ask(self, columns: Sequence[Contents], what: str, how: str, field: str, otherwise: str = "") -> None:
        """Ask whether these unused columns, if there are any, are `what`. `how` says what to do if so."""
        if not columns:
            return
        headings = [column.heading or f"column {column.position + 1}" for column in columns]
        ignorable = list(dict.fromkeys([*self.source.ignore, *headings]))
        problem = f"the column{'s' if len(columns) > 1 else ''} {quoted_list(headings, MOST_LISTED)} could be {what}"
        remedy = f"if so, {how}; if not, say {otherwise or option('ignore', ignorable)}"
        ask(InputError(f"{self.source.label}: {problem}, which would change the result", remedy, field), ignorable)

    def filled_down(self, key: str) -> "Sheet":
        """With a label carried down through the blanks below it, if each is written just once, as merged cells are."""
        if key not in self or not self.cells[key].has_nulls() or self.cells[key].drop_nulls().is_duplicated().any():
            return self
        note = f"Each label in {quoted(self.headings[key])} was carried down through the blank cells below it."
        return self.filling(key, self.cells[key].forward_fill()).noting(note)

    def confirmed(self, *keys: str) -> bool:
        """Whether the user has said, by heading or by role, that an extreme in one of these columns is real."""
        names = {spelling(name) for key in keys for name in (key, self.headings.get(key, key))}
        return not names.isdisjoint(map(spelling, self.source.confirm))

    def to_confirm(self, key: str) -> str:
        return f"if it is right, say {option('confirm', self.headings.get(key) or key)}"

    def refuse_extreme(self, bad: Bools, key: str, rule: str) -> None:
        """As `refuse`, for what is all but impossible and that the user may confirm."""
        if bad.any() and not self.confirmed(key):
            self.refuse(bad, key, f"{rule}. Correct it or, {self.to_confirm(key)}", field="confirm")

    def need(self, *keys: str) -> None:
        """Refuse the table if it lacks any of these roles."""
        for key in keys:
            if key not in self:
                raise missing_column(self.source.label, key, self.all_headings)

    def place(self, key: str) -> Callable[[int], str]:
        """Names a cell by its position, for `core.checks`."""
        position = self.positions[key]
        heading = quoted(self.headings[key]) if self.headings[key] else position + 1
        if reader_is_blinded():
            return lambda _: f"in {self.source.label}, a cell of the column {heading}"
        return lambda index: f"{self.source.label}, row {self._row_numbers(position)[index]}, column {heading}"

    def refuse(self, bad: Bools, key: str, rule: str, field: str | None = None) -> None:
        """Refuse the table if any row is `bad`, naming the first value, the first rows and the count."""
        if bad.any():
            raise self._refusal(bad, key, rule, field)

    def _refusal(self, bad: Bools, key: str, rule: str, field: str | None) -> InputError:
        rows = np.flatnonzero(bad)
        value = self.cells[key][int(rows[0])]
        if reader_is_blinded():
            problem = f"{self.place(key)(0)} {'is empty' if value is None else 'cannot be used'}"
            return InputError(problem, f"{rule}. The command line says which; a blinded page shows no row", field)
        numbers = np.unique(self._row_numbers(self.positions[key])[rows])
        if numbers.size > 1:
            first = ", ".join(map(str, numbers[:_ROWS_NAMED]))
            rule += f" ({numbers.size:,} rows: {first}{', ...' if numbers.size > _ROWS_NAMED else ''})"
        problem = f"{self.place(key)(int(rows[0]))} is {'empty' if value is None else quoted(value)}"
        return InputError(problem, rule, field)

    def _checked(self, keys: Iterable[str]) -> "Sheet":
        """This sheet, unless one of these columns has an error cell. That hides a value, so is never taken as empty."""
        for key in keys:
            if (bad := errors(self.cells[key])) is None:
                continue
            index = int(bad.arg_true()[0])
            place = self.place(key)(index)
            if self.grid.first_column is not None and self.grid.rows is None and not reader_is_blinded():  # a workbook
                letters = column_letters(self.grid.first_column + self.positions[key])
                place += f" (cell {letters}{self.row_numbers[index]})"
            value = self.cells[key][index]
            if value == NO_STORED_VALUE:
                remedy = "open the workbook in a spreadsheet program, recalculate and save it"
                raise InputError(f"{place} is a formula with no stored value", remedy)
            if value == NO_ZONE:
                problem = f"{place} is a time with no time zone, so its day is not known"
                raise InputError(problem, 'in R, save it as a date with as.Date(x, tz = "")')
            raise InputError(
                f"{place} is the spreadsheet error {value}", "correct it, or clear it if there is no value"
            )
        return self

    def missing(self, key: str) -> Bools:
        """Cells that are empty, or say so as R, SAS and Excel do."""
        series = self.cells[key]
        absent = series.is_null() | series.is_in(NOT_GIVEN) if series.dtype == pl.String else series.is_null()
        return absent.to_numpy()

    def text(self, key: str) -> pl.Series:
        """Null where empty. A whole number held as a float reads as `1`, not `1.0`."""
        return as_text(self.cells[key])

    def numbers(self, key: str, *, optional: bool = False) -> Floats:
        """Finite numbers; NaN for an empty cell if `optional`."""
        series = self.cells[key]
        self._refuse_labelled(key)
        if series.dtype == pl.String:
            series = parse_numbers(series, self._decimal)
        elif not series.dtype.is_numeric() and series.count():
            self.refuse(np.ones(len(self), dtype=bool), key, "it must be a number")
        values = series.cast(pl.Float64).to_numpy()
        self._require_read(key, np.isfinite(values), optional, "it must be a number")
        if any(field.key == key and field.kind in ("count", "people") for field in self.fields):
            whole = np.rint(values)  # a count from a formula may be 7.9999999999; adding 0.0 turns -0.0 into 0.0
            return np.where(np.abs(values - whole) <= _FLOAT_ERROR * np.maximum(whole, 1), whole + 0.0, values)
        return values

    def _refuse_labelled(self, key: str) -> None:
        """Among measurements, a value with a label is a code, such as 999 for unknown."""
        if labels := self.grid.value_labels.get(self.positions[key]):
            labelled = self.text(key).is_in(list(labels)).fill_null(False).to_numpy()
            if labelled.any() and not (labelled | self.missing(key)).all():
                label = labels[self.text(key)[int(labelled.argmax())]]
                self.refuse_extreme(labelled, key, f"the file labels it {quoted(label)}, so it is a code, not a number")

    def counts(self, key: str) -> Ints:
        return checks.counts(self.place(key), self.numbers(key))

    def holds_dates(self, key: str) -> bool:
        """For a "date" field that may hold plain numbers, such as study days, which `numbers` then reads."""
        cells = self.cells[key].drop_nulls()
        if cells.dtype == pl.String:
            cells = cells.head(SAMPLE_ROWS).filter(~cells.head(SAMPLE_ROWS).is_in(NOT_GIVEN))
        return Contents(0, "", "", cells.head(SAMPLE_ROWS)).is_dates

    def dates(self, key: str, *, optional: bool = False) -> NDArray[np.datetime64]:
        """Days; NaT for an empty cell if `optional`."""
        series = self.cells[key]
        if series.dtype == pl.Date or series.dtype == pl.Datetime:
            series = series.dt.date()
        elif (days := self._sas_days(key)) is not None:
            series = days.cast(pl.Int32).cast(pl.Date)
        else:
            series = read_dates(self._date_text(key), self._date_spellings[key], self.date_order)
        values = series.cast(pl.Date).to_numpy()
        self._require_read(key, ~np.isnat(values), optional, "it must be a date such as 2020-11-14")
        return values

    def _sas_days(self, key: str) -> pl.Series | None:
        """Days from 1970, if this is an ADaM date, such as ADT, that was exported as SAS's count of days from 1960."""
        if not _ADAM_DATE.fullmatch(self.headings[key]):
            return None
        days = self.text(key).cast(pl.Float64, strict=False)
        if not days.count() or not days.is_between(*_SAS_DAYS).all():
            return None
        return days.floor() - SAS_DAYS_TO_1970

    def _require_read(self, key: str, read: Bools, optional: bool, rule: str) -> None:
        """Refuse the cells that were not `read`, except empty ones if `optional`. A known cause replaces `rule`."""
        if read.all():
            return
        bad = ~read & ~self.missing(key) if optional else ~read
        if bad.any():
            self._checked([key])
            repeats_heading = (self.text(key) == self.headings[key]).fill_null(False).to_numpy()
            second_table = "a second table starts there. Put all rows under one header, or keep one table to a file"
            self.refuse(bad & repeats_heading, key, second_table)
            self.refuse(bad, key, rule)

    def _written_fields(self, *kinds: str) -> list[Field]:
        """The fields of these kinds that the table has, except those that are stored as dates or times already."""
        fields = (field for field in self.fields if field.kind in kinds and field.key in self)
        return [field for field in fields if not self.cells[field.key].dtype.is_temporal()]

    @cached_property
    def _decimal(self) -> str:
        """The decimal mark: as the user gave it, or as the numbers show. If they leave it open, the user is asked."""
        if self.source.decimal is not None:
            name = {mark: name for name, mark in MARKS.items()}.get(self.source.decimal)
            return MARKS[choice("decimal", name or self.source.decimal, MARKS)]
        fields = [f for f in self._written_fields("count", "people", "number") if self.cells[f.key].dtype == pl.String]
        by_kind: dict[str, list[pl.Series]] = {}
        for field in fields:
            by_kind.setdefault(field.kind, []).append(self.cells[field.key])
        if mark := decimal_mark(by_kind, self.grid.separator):
            return mark
        for field in fields:
            ambiguous = self.cells[field.key].str.contains(AMBIGUOUS).fill_null(False).to_numpy()
            if ambiguous.any():
                ways = " or ".join(option("decimal", name) for name in MARKS)
                rule = f"its point or comma could be a decimal mark or a thousands separator; say {ways}"
                ask(self._refusal(ambiguous, field.key, rule, "decimal"))
                break
        return "."

    def _date_text(self, key: str) -> pl.Series:
        return without_times(self.text(key))

    @cached_property
    def _date_spellings(self) -> dict[str, pl.Series]:
        return {f.key: self._date_text(f.key).unique().drop_nulls() for f in self._written_fields("date")}

    @cached_property
    def date_order(self) -> int:
        """An index of `dates.ORDERS`: as the user gave it, or as the dates show. If they leave it open, it is asked."""
        if self.source.dates is not None:
            return dates.ORDERS.index(choice("dates", self.source.dates, dates.ORDERS))
        order = dates.date_order(text for spellings in self._date_spellings.values() for text in spellings)
        if order is not None:
            return order
        for key, spellings in self._date_spellings.items():
            if unclear := [text for text in spellings if len(set(dates.readings(text))) > 1]:
                ways = " or ".join(option("dates", name) for name in dates.ORDERS)
                rows = self._date_text(key).is_in(unclear).fill_null(False).to_numpy()
                ask(self._refusal(rows, key, f"its day and month are ambiguous; say {ways}", "dates"))
                break
        return 0


def read_sheet(table: TableLike, fields: Sequence[Field]) -> Sheet:
    """Read the wanted `fields` from a path, a data frame or a `Source`."""
    source = as_source(table)
    with asking(source.label):
        return sheet_of(source, open_grid(source, fields), fields)


def open_grid(source: Source, fields: Sequence[Field]) -> Grid:
    """The table's cells, under the row that is most like a header for these `fields`."""
    required = sum(field.required for field in fields)
    with reading(source):
        return read_grid(source, header_scorer(fields, source.columns), required if required > 1 else 0)


def sheet_of(source: Source, grid: Grid, fields: Sequence[Field], *, may_be_empty: bool = False) -> Sheet:
    """Match the grid's headings to the `fields`, and read those columns, without blank rows and footnotes."""
    positions = match_headings(source, grid.headings, fields, grid.names)
    as_codes = [positions[field.key] for field in fields if field.repeats and field.key in positions]
    with reading(source):
        cells, notes = without_footnotes(wanted_cells(source.label, grid, positions, as_codes), grid.first_row)
    if cells.is_empty() and not may_be_empty:
        raise InputError(f"{source.label} has headings but no rows")
    sheet = Sheet(source, fields, grid, positions, cells, [*grid.notes, *notes])
    # An error among numbers or dates shows itself when they are read, at no cost to a sound table.
    return sheet._checked(field.key for field in fields if field.kind == "text" and field.key in positions)


def most_words(cells: Sequence[str]) -> HeaderScore:
    """A `Score` for a table whose columns are yet to be chosen."""
    return HeaderScore(roles=0, familiar=0, filled=sum(any(map(str.isalpha, cell)) for cell in cells))


def read_headings(table: TableLike) -> list[str]:
    """A table's headings, before any column is chosen. The header is taken to be the first row with most words."""
    source = as_source(table)
    with reading(source):
        return [heading for heading in read_grid(source, most_words).headings if heading]


@contextmanager
def reading(source: Source) -> Iterator[None]:
    """Turn errors of the file system and of polars, which may come whenever cells are read, into `InputError`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{source.label} cannot be read: {error.strerror or error}") from None
    except (pl.exceptions.PolarsError, UnicodeError) as error:
        cause = "is a quotation mark left open? " if source.path and "csv" in str(error).lower() else ""
        raise InputError(f"{source.label} cannot be read: {cause}{str(error).splitlines()[0][:200]}") from None
