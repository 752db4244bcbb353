"""A table as cells under a header: how the header is found, and which rows below it are the body."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from casesplit.core.arrays import Ints
from casesplit.core.errors import InputError

MAX_ROWS = 20_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 1_000_000_000
HEADER_WITHIN_ROWS = 100
SAMPLE_ROWS = 1_000  # enough to tell what a column holds, and too few to slow a large file
_MOST_HEADER_ROWS = 3
_TEXT = (pl.String, pl.Categorical, pl.Enum)

_FIGURE = re.compile(r"[+-]?\d[\d.,' ]*(\s*/\s*\d[\d.,]*)?\s*%?(\s*\(.*\))?")
# What may stand under a heading and is never a value: (N=15000), n (%), n/N; and, with no label beside it, a unit.
_SUBHEADING = re.compile(r"(?i)[(\[]?\s*n\s*=\s*\d.*|(n|no\.?)\s*(/\s*n\s*)?\(%\)|n\s*/\s*n")
_UNIT = re.compile(r"(?i)[(\[]\D*(1,?000\D*)?[)\]]|-|(person\W?)?(day|week|month|year)s")


class HeaderScore(NamedTuple):
    """How much a row looks like the header. Scores are compared in the order of these fields."""

    roles: int  # that its cells name
    familiar: int  # cells with a word such as "vaccine" or "cases"
    filled: int  # cells


Score: TypeAlias = Callable[[Sequence[str]], HeaderScore]


@dataclass(frozen=True, eq=False)
class Grid:
    """`cells` has a column for each heading, named by its position; a text file has one more, for overflow.

    `first_row` and `first_column` place the cells as the user's own program does; only a workbook has the latter.
    `names` stand for the headings when roles are matched; None marks a column that another has settled.
    `rows` gives each column's row numbers where the table has been reshaped. `title` is the text above the header.
    """

    headings: list[str]
    cells: pl.LazyFrame
    first_row: int = 1
    separator: str | None = None
    first_column: int | None = None
    sheets: Sequence[str] = ()
    notes: Sequence[str] = ()
    value_labels: Mapping[int, Mapping[str, str]] = field(default_factory=dict)
    names: Sequence[str | None] | None = None
    rows: Sequence[Ints] | None = None
    title: str = ""
    weight: str = ""  # the heading of the column by which an SPSS file weights its rows

    @property
    def overflow(self) -> list[int]:
        """The position of the column for overflow, if there is one."""
        width = len(self.headings)
        return [width] if str(width) in self.cells.collect_schema() else []

    def select(self, positions: Sequence[int], rows: int | None = None, as_codes: Collection[int] = ()) -> pl.LazyFrame:
        """These columns, with text trimmed and every kind of empty cell null.

        Text at the positions `as_codes` is left as it is, and held as codes, for `_tidy_codes`.
        """
        cells = self._raw(list(dict.fromkeys(positions)), rows)
        return cells.select(
            pl.col(name).cast(pl.String).cast(_new_codes())
            if int(name) in as_codes and kind in _TEXT
            else _tidy(name, kind)
            for name, kind in cells.collect_schema().items()
        )

    def _raw(self, positions: Sequence[int], rows: int | None) -> pl.LazyFrame:
        return self.cells.select(map(str, positions)).slice(0, rows)

    def collect(self, query: pl.LazyFrame) -> pl.DataFrame:
        return query.collect(engine="streaming" if self.separator else "in-memory")

    @cached_property
    def sample(self) -> pl.DataFrame:
        return self.select(range(len(self.headings)), SAMPLE_ROWS).collect()


def _tidy(name: str, kind: pl.DataType) -> pl.Expr:
    """The column with its text trimmed, and with NaN and empty text as null."""
    if kind.is_float():
        return pl.col(name).fill_nan(None)
    if kind not in _TEXT:
        return pl.col(name)
    text = pl.col(name).cast(pl.String).str.strip_chars()
    return pl.when(text != "").then(text)


def _new_codes() -> pl.Categorical:
    """A type whose codes count from 0 for one column alone."""
    return pl.Categorical(pl.Categories.random())


def code_spellings(cells: pl.Series) -> pl.Series | None:
    """The text of each code, if the column is held as codes. Some may be in none of its rows."""
    if not isinstance(cells.dtype, pl.Categorical):
        return None
    last: Any = cells.to_physical().max()
    codes = pl.int_range(0 if last is None else last + 1, dtype=pl.UInt32, eager=True)
    return codes.cat.to(cells.dtype).cast(pl.String)


def _tidy_codes(cells: pl.Series) -> pl.Series:
    """As `_tidy`, for a column that is held as codes: each spelling is trimmed once, and not once in every row."""
    if (spellings := code_spellings(cells)) is None:
        return cells
    tidy = spellings.to_frame(cells.name).select(_tidy(cells.name, pl.String())).to_series()
    return cells if tidy.equals(spellings) else tidy.cast(_new_codes()).gather(cells.to_physical())


def by_position(frame: pl.LazyFrame) -> pl.LazyFrame:
    return frame.rename({name: str(index) for index, name in enumerate(frame.collect_schema().names())})


def typed_grid(frame: pl.LazyFrame) -> Grid:
    return Grid([name.strip() for name in frame.collect_schema().names()], by_position(frame))


@dataclass(frozen=True)
class Header:
    """It takes up the rows from `start` to just before `end`."""

    headings: list[str]
    start: int
    end: int
    score: HeaderScore


def is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell))


def find_header(rows: Sequence[Sequence[str]], score: Score) -> Header:
    """The row, or run of rows, that `score` rates highest; of equals, the first and shallowest."""
    header = max(_possible_headers(rows, score), key=lambda header: header.score)
    headings, start, end = header.headings, header.start, header.end
    # What stands above may still tell two like headings apart, or give each arm's size.
    if start and end - start == 1 and _could_be_header_row(above := rows[start - 1]):
        filled = [heading for heading in headings if heading]
        joined = _joined(above, headings)
        has_repeats = len(set(filled)) < len(filled)
        gives_sizes = any(re.search(r"(?i)\bn\s*=\s*\d", cell) for cell in above)
        if (has_repeats or gives_sizes) and score(joined).roles >= header.score.roles:
            headings, start = joined, start - 1
    while end < len(rows) and _is_subheading(rows[end]):
        headings = _joined(headings, [cell.strip("-") for cell in rows[end]])
        end += 1
    return Header(headings, start, end, header.score)


def _is_subheading(row: Sequence[str]) -> bool:
    """Whether the row holds only what stands under headings, such as (N=15000) or units."""
    cells = [cell for cell in row[1:] if cell]
    return bool(cells) and all(_SUBHEADING.fullmatch(cell) or (not row[0] and _UNIT.fullmatch(cell)) for cell in cells)


def _possible_headers(rows: Sequence[Sequence[str]], score: Score) -> Iterator[Header]:
    """Each row as a header, then each run of two or three rows of text joined into one."""
    text_only = [any(row) and not any(map(is_figure, row)) for row in rows]
    for depth in range(1, _MOST_HEADER_ROWS + 1):
        for start in range(len(rows) - depth + 1):
            run = rows[start : start + depth]
            if depth == 1:
                yield Header(list(run[0]), start, start + 1, score(run[0]))
            elif all(text_only[start : start + depth]) and all(map(_could_be_header_row, run)):
                headings = list(run[0])
                for lower in run[1:]:
                    headings = _joined(headings, lower)
                # Rows are joined only to gain meaning, never just to fill more cells.
                yield Header(headings, start, start + depth, score(headings)._replace(filled=0))


def _could_be_header_row(row: Sequence[str]) -> bool:
    """Whether it has no figures, and text beyond its first cell, in which a title would stand alone."""
    return any(row[1:]) and not any(map(is_figure, row))


def _joined(upper: Sequence[str], lower: Sequence[str]) -> list[str]:
    """Two rows of a header as one. A merged heading, saved in its first cell, also covers the blanks to its right."""
    headings, span = [], ""
    for position in range(max(len(upper), len(lower))):
        above, below = (row[position] if position < len(row) else "" for row in (upper, lower))
        span = above or (span if below else "")
        headings.append(f"{span} {below}".strip() if span != below else below)
        span = span if below else ""
    return headings


def title_above(label: str, rows: Sequence[Sequence[str]], header: Header, score: Score) -> str:
    """The text above the header. Titles and remarks may stand there, but figures of another table are refused."""
    below_another_header = False
    for index, row in enumerate(rows[: header.start]):
        numeric_cells = sum(map(is_figure, row))
        if numeric_cells > 1 or (numeric_cells and below_another_header):
            raise InputError(
                f"{label} has figures in row {index + 1}, above the header in row {header.start + 1}, so it holds a "
                "second table",
                "put all rows under one header, or keep one table to a file",
            )
        below_another_header = below_another_header or score(row).roles > 1
    return " ".join(cell for row in rows[: header.start] for cell in row if cell)


# Columns of our own, whose leading space keeps them apart from any role. `ROW` is the position in the grid.
ROW, FILLED, _OVERFLOW = " row", " filled", " overflow"


def wanted_cells(label: str, grid: Grid, positions: Mapping[str, int], as_codes: Collection[int] = ()) -> pl.DataFrame:
    """The columns at `positions`, named by their roles, in the rows that are not blank.

    `ROW` is each row's position in the grid. `FILLED` is 1 for a row with a lone cell, and more for any other.
    """

    def filled(columns: Iterable[str]) -> pl.Expr:
        counts = (pl.col(name).is_not_null().cast(pl.UInt16) for name in columns)
        return pl.sum_horizontal(pl.lit(0, pl.UInt16), *counts).alias(FILLED)

    width = len(grid.headings)
    if not width:
        raise InputError(f"{label} is empty")
    row_limit = min(MAX_ROWS, MAX_CELLS // width)
    query = grid.select([*(positions.values() or [0]), *grid.overflow], row_limit + 1, as_codes).with_row_index(ROW)
    query = query.select(
        ROW,
        *(pl.col(str(position)).alias(key) for key, position in positions.items()),
        (pl.col(str(width)).is_not_null() if grid.overflow else pl.lit(False)).alias(_OVERFLOW),
    )
    cells = pl.DataFrame([_tidy_codes(column) for column in grid.collect(query)])
    if cells.height > row_limit:
        raise InputError(f"{label} has more than {row_limit:,} rows, which is the limit for {width} columns")
    if cells[_OVERFLOW].any():
        row = cells.filter(_OVERFLOW)[ROW][0] + grid.first_row
        raise InputError(
            f"{label}, row {row} has more cells than the header's {width}",
            f"put quotation marks around any value that holds a {grid.separator!r}, and keep one table to a file",
        )
    distinct = {position: key for key, position in positions.items()}.values()
    if sum(not cells[key].has_nulls() for key in distinct) > 1:
        # Two columns are full, so no row is blank. `with_columns` would copy every column into one piece.
        return pl.DataFrame([*cells, pl.repeat(2, cells.height, dtype=pl.UInt16, eager=True).alias(FILLED)])
    cells = cells.with_columns(filled(distinct))
    sparse = (cells[FILLED] < 2).arg_true()
    if sparse.is_empty():
        return cells
    # Only a row that may be blank or a footnote calls for a look at the columns that are not wanted.
    rest = grid.collect(grid.select(range(width)).slice(sparse[0]).select(filled(map(str, range(width)))))
    cells = cells.with_columns(pl.concat([cells[FILLED].head(sparse[0]), rest[FILLED]]))
    return cells.filter(pl.col(FILLED) > 0)


def without_footnotes(cells: pl.DataFrame, first_row: int) -> tuple[pl.DataFrame, list[str]]:
    """The cells without any lone cells of text at the very end, below a blank row; and a note if there were some."""
    if cells.is_empty() or cells[FILLED][-1] > 1:
        return cells, []
    rows = cells[ROW].to_numpy()
    full = np.flatnonzero(cells[FILLED].to_numpy() > 1)
    end = int(full[-1]) + 1 if full.size else len(rows)
    if end == len(rows) or rows[end] == rows[end - 1] + 1:
        return cells, []
    lone = cells.slice(end).drop(ROW, FILLED, _OVERFLOW).cast(pl.String)
    if any(series.str.contains(r"^[\d\W]+$").any() for series in lone):
        return cells, []
    return cells.head(end), [f"The text below the table, from row {rows[end] + first_row}, was read as a footnote."]
