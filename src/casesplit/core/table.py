"""A result's rows, given once: unrounded columns, and how each is shown."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from casesplit.core.rounding import ABSENT

if TYPE_CHECKING:
    import polars as pl

MAX_ROWS_SHOWN = 500  # on a screen; a report shows every row
_LONGEST_CELL = 500
# Control characters could move a terminal's cursor, and Word and SVG cannot hold them.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    return _CONTROLS.sub(" ", text)


def shortened(text: str, longest: int = _LONGEST_CELL) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def plain(value: object) -> str:
    return "" if value is None else str(value)


@dataclass(frozen=True)
class Column:
    """One shown column. `show` takes a row's values under `keys`: `Column("VE", "ve", percent)`.

    Neighbours with the same `span` share it as a heading above their own. `text` marks words that `show` composes.
    """

    heading: str
    keys: str | tuple[str, ...]
    show: Callable[..., str] = plain
    _: KW_ONLY
    span: str = ""
    text: bool = False

    @property
    def is_text(self) -> bool:
        """Text is set to the left and may wrap. Numbers are set to the right, and never do."""
        return self.text or self.show is plain

    @property
    def key_list(self) -> tuple[str, ...]:
        return (self.keys,) if isinstance(self.keys, str) else self.keys


class Span(NamedTuple):
    """A heading over the columns from `start` up to `stop`; empty over a column that has none."""

    heading: str
    start: int
    stop: int


class Line(NamedTuple):
    """A line of a table's body. `row` is its place in the data, or None for a group's heading."""

    cells: Sequence[str]
    row: int | None
    indent: int = 0
    bold: bool = False

    @property
    def spanning(self) -> bool:
        """A heading with no figures of its own runs across the whole table."""
        return self.bold and not any(self.cells[1:])


@dataclass(frozen=True, eq=False)
class Table:
    """`data` holds unrounded columns of one length, for files and frames. `columns` is what people see.

    `group` is the key of a column of text: each run of rows with the same text is indented under a line that gives it.
    `indent` is the key of a column of depths, for rows that head others and have figures of their own.
    A `detail` is printed only on request; files and reports hold it all the same.
    """

    title: str
    data: Mapping[str, Any]
    columns: Sequence[Column]
    _: KW_ONLY
    group: str = ""
    indent: str = ""
    footnotes: Sequence[str] = ()
    number: str = ""
    population: str = ""
    detail: bool = False

    @classmethod
    def of_facts(cls, title: str, facts: Sequence[tuple[str, str]]) -> "Table":
        """Named values that are already worded, shown without a heading row."""
        data = {"fact": [fact for fact, _ in facts], "value": [value for _, value in facts]}
        return cls(title, data, [Column("", "fact"), Column("", "value")])

    def __len__(self) -> int:
        return len(next(iter(self.data.values())))

    @property
    def has_headings(self) -> bool:
        return any(column.heading for column in self.columns)

    @property
    def caption(self) -> str:
        return printable(f"Table {self.number}  {self.title}".strip() if self.number else self.title)

    def spans(self) -> list[Span]:
        """The upper line of headings, from left to right; empty if no column has a span."""
        spans: list[Span] = []
        for heading, run in groupby(printable(column.span) for column in self.columns):
            count = len(list(run))
            widths = [count] if heading else [1] * count  # columns with no span stand alone
            for width in widths:
                start = spans[-1].stop if spans else 0
                spans.append(Span(heading, start, start + width))
        return spans if any(span.heading for span in spans) else []

    def cells(self, most: int | None = None) -> list[list[str]]:
        """The rows as people read them; with `most`, only so many."""
        shown = []
        for column in self.columns:
            values = zip(*(self.data[key][:most] for key in column.key_list), strict=True)
            shown.append([printable(shortened(column.show(*row))) for row in values])
        return [list(row) for row in zip(*shown, strict=True)]

    def lines(self, most: int | None = None) -> list[Line]:
        """`cells`, with the groups' headings among them."""
        cells = self.cells(most)
        groups = list(self.data[self.group][:most]) if self.group else [""] * len(cells)
        depths = [int(depth) for depth in self.data[self.indent][:most]] if self.indent else [0] * len(cells)
        lines = []
        for row, (texts, group, depth) in enumerate(zip(cells, groups, depths, strict=True)):
            if group and (row == 0 or group != groups[row - 1]):
                lines.append(Line([printable(shortened(group)), *[""] * (len(texts) - 1)], None, bold=True))
            heads_others = row + 1 < len(cells) and depths[row + 1] > depth
            lines.append(Line(texts, row, depth + bool(group), heads_others))
        return lines

    def notes(self, most: int | None = None) -> list[str]:
        """What stands under the table when `most` rows are shown."""
        notes = list(map(printable, self.footnotes))
        if most is not None and len(self) > most:
            notes.append(f"The first {most} of {len(self):,} rows are shown; save the table to get them all.")
        return notes

    def take(self, rows: Sequence[int] | np.ndarray) -> "Table":
        """The rows at these positions, in this order."""
        data = {
            key: values[rows] if isinstance(values, np.ndarray) else [values[row] for row in rows]
            for key, values in self.data.items()
        }
        return replace(self, data=data)

    def within(self, name: str) -> "Table":
        """The same table, with what it belongs to in front of its title."""
        return replace(self, title=f"{name}: {self.title}" if self.title else name)

    def as_detail(self) -> "Table":
        return replace(self, detail=True)

    def without_empty_columns(self) -> "Table":
        """The same data, without the shown columns that are blank in every row."""

        def is_filled(column: Column) -> bool:
            rows = zip(*(self.data[key] for key in column.key_list), strict=True)
            return any(column.show(*row) not in ("", ABSENT) for row in rows)

        return replace(self, columns=list(filter(is_filled, self.columns)))

    def records(self) -> list[dict[str, Any]]:
        """The unrounded rows, for JSON."""
        return [dict(zip(self.data, row, strict=True)) for row in zip(*self.data.values(), strict=True)]

    def to_frame(self) -> "pl.DataFrame":
        import polars as pl

        columns = {
            key: values.tolist() if isinstance(values, np.ndarray) and values.dtype == object else values
            for key, values in self.data.items()
        }
        return pl.DataFrame(columns, strict=False)
