"""The one reader of users' tables: typed columns, with messages that name the row and the column."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from casesplit.core import checks
from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.core.errors import InputError, choice, quoted, quoted_list
from casesplit.data import dates, numerals
from casesplit.data.formats import MAX_CELLS, MAX_ROWS, Grid, read_grid
from casesplit.data.headings import Field, header_scorer, match_headings, missing_column
from casesplit.data.source import Source, TableLike, as_source

_ROW, _FILLED, _OVERFLOW = " row", " filled", " overflow"
NOT_GIVEN = ["NaN", "nan", "NaT", "<NA>", "NA", "N/A", "n/a", "na", "#N/A", ".", "-", "NULL", "null", "None"]
_ROWS_NAMED = 5


@dataclass(frozen=True, eq=False)
class Sheet:
    """The wanted columns of a table's non-blank rows. Columns are asked for by their field's key."""

    source: Source
    fields: Sequence[Field]
    all_headings: Sequence[str]
    headings: dict[str, str]
    cells: pl.DataFrame
    separator: str | None
    notes: Sequence[str]

    def __len__(self) -> int:
        return self.cells.height

    def __contains__(self, key: str) -> bool:
        return key in self.headings

    @property
    def notes_with_unused(self) -> list[str]:
        """For tables with optional columns, where a heading that was not understood must not pass unseen."""
        unused = [heading for heading in self.all_headings if heading and heading not in self.headings.values()]
        return [*self.notes, *([f"Columns not used: {quoted_list(unused, 20)}."] if unused else [])]

    @cached_property
    def row_numbers(self) -> Ints:
        """Each row's number as the user's own program shows it."""
        return self.cells[_ROW].fill_null(0).to_numpy().astype(np.int64)

    def take(self, positions: pl.Series) -> "Sheet":
        """The rows at these positions, still known by their own numbers. A null position gives an empty row."""
        return replace(self, cells=self.cells.select(pl.all().gather(positions)))

    def need(self, *keys: str) -> None:
        for key in keys:
            if key not in self:
                raise missing_column(self.source.label, key, self.all_headings)

    def place(self, key: str) -> Callable[[int], str]:
        """Names a cell by its position, for `core.checks`."""
        heading = quoted(self.headings[key])
        return lambda index: f"{self.source.label}, row {self.row_numbers[index]}, column {heading}"

    def refuse(self, bad: Bools, key: str, rule: str) -> None:
        """Refuse the table if any row is `bad`, naming the first value, the first rows and the count."""
        if not bad.any():
            return
        rows = np.flatnonzero(bad)
        value = self.cells[key][int(rows[0])]
        message = f"{self.place(key)(int(rows[0]))} is {'empty' if value is None else quoted(value)}; {rule}"
        if rows.size > 1:
            first = ", ".join(map(str, self.row_numbers[rows[:_ROWS_NAMED]]))
            message += f" ({rows.size:,} rows: {first}{', ...' if rows.size > _ROWS_NAMED else ''})"
        raise InputError(message)

    def missing(self, key: str) -> Bools:
        """Cells that are empty, or say so as R, SAS and Excel do."""
        series = self.cells[key]
        absent = series.is_null() | series.is_in(NOT_GIVEN) if series.dtype == pl.String else series.is_null()
        return absent.to_numpy()

    def text(self, key: str) -> pl.Series:
        """Null where empty. A whole number held as a float reads as `1`, not `1.0`."""
        series = self.cells[key]
        text = series.cast(pl.String)
        return text.str.strip_suffix(".0") if series.dtype.is_float() else text

    def numbers(self, key: str, *, optional: bool = False) -> Floats:
        """Finite numbers; NaN for an empty cell if `optional`."""
        series = self.cells[key]
        if series.dtype == pl.String:
            series = numerals.parse_numbers(series, self._decimal)
        elif not series.dtype.is_numeric() and series.count():
            self.refuse(np.ones(len(self), dtype=bool), key, "it must be a number")
        values = series.cast(pl.Float64).to_numpy()
        self._require_read(key, np.isfinite(values), optional, "it must be a number")
        return values

    def counts(self, key: str) -> Ints:
        return checks.counts(self.place(key), self.numbers(key))

    def dates(self, key: str, *, optional: bool = False) -> NDArray[np.datetime64]:
        """Days; NaT for an empty cell if `optional`."""
        series = self.cells[key]
        if series.dtype == pl.Date or series.dtype == pl.Datetime:
            series = series.dt.date()
        else:
            spellings = self._date_spellings[key]
            meanings = pl.Series([dates.readings(text)[self._date_order] for text in spellings], dtype=pl.Date)
            series = meanings.gather(self._date_text(key).cast(pl.Enum(spellings)).to_physical())
        values = series.cast(pl.Date).to_numpy()
        self._require_read(key, ~np.isnat(values), optional, "it must be a date such as 2020-11-14")
        return values

    def _require_read(self, key: str, read: Bools, optional: bool, rule: str) -> None:
        if not read.all():
            self.refuse(~read & ~self.missing(key) if optional else ~read, key, rule)

    def _written_fields(self, *kinds: str) -> list[Field]:
        fields = (field for field in self.fields if field.kind in kinds and field.key in self)
        return [field for field in fields if not self.cells[field.key].dtype.is_temporal()]

    @cached_property
    def _decimal(self) -> str:
        if self.source.decimal is not None:
            name = {mark: name for name, mark in numerals.MARKS.items()}.get(self.source.decimal)
            return numerals.MARKS[choice("decimal", name or self.source.decimal, numerals.MARKS)]
        fields = [f for f in self._written_fields("count", "people", "number") if self.cells[f.key].dtype == pl.String]
        by_kind: dict[str, list[pl.Series]] = {}
        for field in fields:
            by_kind.setdefault(field.kind, []).append(self.cells[field.key])
        mark = numerals.decimal_mark(by_kind, self.separator)
        for field in fields if mark is None else []:
            ambiguous = self.cells[field.key].str.contains(numerals.AMBIGUOUS).fill_null(False).to_numpy()
            rule = "its mark could be decimal or group thousands; say which is decimal with --decimal point or comma"
            self.refuse(ambiguous, field.key, rule)
        return mark or "."

    def _date_text(self, key: str) -> pl.Series:
        text = self.text(key)
        # Without their times of day, even millions of dates have few spellings.
        return text.str.replace(r"[T :]\d{1,2}:\d\d.*$", "") if text.head(1000).str.contains(":").any() else text

    @cached_property
    def _date_spellings(self) -> dict[str, pl.Series]:
        return {f.key: self._date_text(f.key).unique().drop_nulls() for f in self._written_fields("date")}

    @cached_property
    def _date_order(self) -> int:
        if self.source.dates is not None:
            return dates.ORDERS.index(choice("dates", self.source.dates, dates.ORDERS))
        order = dates.date_order(text for spellings in self._date_spellings.values() for text in spellings)
        for key, spellings in self._date_spellings.items() if order is None else []:
            unclear = [text for text in spellings if len(set(dates.readings(text))) > 1]
            rule = "its day and month are ambiguous; say --dates day-first or --dates month-first"
            self.refuse(self._date_text(key).is_in(unclear).fill_null(False).to_numpy(), key, rule)
        return order or 0


def read_sheet(table: TableLike, fields: Sequence[Field]) -> Sheet:
    """Read the wanted `fields` from a path, a data frame or a `Source`."""
    source = as_source(table)
    with _reading(source):
        grid = read_grid(source, header_scorer(fields, source.columns))
        positions = match_headings(source.label, grid.headings, fields, source.columns)
        cells = _wanted_cells(source, grid, positions)
    cells, notes = _without_footnotes(cells)
    if cells.is_empty():
        raise InputError(f"{source.label} has headings but no rows")
    headings = {key: grid.headings[position] for key, position in positions.items()}
    return Sheet(source, fields, grid.headings, headings, cells, grid.separator, notes)


def read_headings(table: TableLike) -> list[str]:
    """A table's headings, before any column is chosen. The header is taken to be the first row with most words."""
    source = as_source(table)
    with _reading(source):
        grid = read_grid(source, lambda cells: (0, sum(any(map(str.isalpha, cell)) for cell in cells)))
    return [heading for heading in grid.headings if heading]


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{source.label} cannot be read: {error.strerror or error}") from None
    except (pl.exceptions.PolarsError, UnicodeError) as error:
        cause = "is a quotation mark left open? " if source.path and "csv" in str(error).lower() else ""
        raise InputError(f"{source.label} cannot be read: {cause}{str(error).splitlines()[0][:200]}") from None


def _wanted_cells(source: Source, grid: Grid, positions: dict[str, int]) -> pl.DataFrame:
    """The rows that are not blank. `_FILLED` is 1 for a lone cell, and more for any other row."""
    schema = grid.cells.collect_schema()

    def tidy(name: str) -> pl.Expr:
        if schema[name].is_float():
            return pl.col(name).fill_nan(None)
        if schema[name] not in (pl.String, pl.Categorical, pl.Enum):
            return pl.col(name)
        text = pl.col(name).cast(pl.String).str.strip_chars()
        return pl.when(text != "").then(text)

    def filled(columns: Iterable[pl.Expr]) -> pl.Expr:
        counts = (column.is_not_null().cast(pl.UInt16) for column in columns)
        return pl.sum_horizontal(pl.lit(0, pl.UInt16), *counts).alias(_FILLED)

    beyond = str(len(grid.headings))
    most = min(MAX_ROWS, MAX_CELLS // max(len(grid.headings), 1))
    query = grid.cells.head(most + 1).with_row_index(_ROW, offset=grid.first_row)
    query = query.select(
        _ROW,
        *(tidy(str(position)).alias(key) for key, position in positions.items()),
        (tidy(beyond).is_not_null() if beyond in schema else pl.lit(False)).alias(_OVERFLOW),
    )
    cells = query.collect(engine="streaming" if grid.separator else "in-memory")
    if cells.height > most:
        raise InputError(f"{source.label} has more than {most:,} rows, which is the limit for {beyond} columns")
    if cells[_OVERFLOW].any():
        raise InputError(
            f"{source.label}, row {cells.filter(_OVERFLOW)[_ROW][0]} has more cells than the header's {beyond}; "
            f"put quotation marks round any value that holds a {grid.separator!r}"
        )
    distinct = {position: key for key, position in positions.items()}.values()
    if sum(not cells[key].has_nulls() for key in distinct) > 1:
        return cells.with_columns(pl.lit(2, pl.UInt16).alias(_FILLED))
    cells = cells.with_columns(filled(map(pl.col, distinct)))
    sparse = (cells[_FILLED] < 2).arg_true()
    if sparse.is_empty():
        return cells
    # Only a row that may be blank or a footnote calls for a look at the columns that are not wanted.
    rest = grid.cells.slice(sparse[0]).select(filled(map(tidy, schema))).collect(engine="streaming")
    cells = cells.with_columns(pl.concat([cells[_FILLED].head(sparse[0]), rest[_FILLED]]))
    return cells.filter(pl.col(_FILLED) > 0)


def _without_footnotes(cells: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Lone cells of text at the very end, below a blank row, are notes on the table."""
    if cells.is_empty() or cells[_FILLED][-1] > 1:
        return cells, []
    rows, filled = cells[_ROW].to_numpy(), cells[_FILLED].to_numpy()
    full = np.flatnonzero(filled > 1)
    end = int(full[-1]) + 1 if full.size else len(rows)
    if end == len(rows) or rows[end] == rows[end - 1] + 1:
        return cells, []
    lone = cells.slice(end).drop(_ROW, _FILLED, _OVERFLOW).cast(pl.String)
    if any(series.str.contains(r"^[\d\W]+$").any() for series in lone):
        return cells, []
    return cells.head(end), [f"The text below the table, from row {rows[end]}, was read as a footnote."]
