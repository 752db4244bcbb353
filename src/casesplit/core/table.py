"""A result's rows, given once: unrounded columns, and how each is shown."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import polars as pl

MAX_ROWS_SHOWN = 500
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
    """One shown column. `show` takes a row's values under `keys`: `Column("VE", "ve", percent)`."""

    heading: str
    keys: str | tuple[str, ...]
    show: Callable[..., str] = plain

    @property
    def is_text(self) -> bool:
        """Text is set to the left, and numbers to the right."""
        return self.show is plain


@dataclass(frozen=True, eq=False)
class Table:
    """`data` holds unrounded columns of one length, for files and frames. `columns` is what people see."""

    title: str
    data: Mapping[str, Any]
    columns: Sequence[Column]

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
    def footnote(self) -> str:
        if len(self) <= MAX_ROWS_SHOWN:
            return ""
        return f"The first {MAX_ROWS_SHOWN} of {len(self):,} rows are shown; save the table to get them all."

    def cells(self) -> list[list[str]]:
        """The rows as people read them."""
        shown = []
        for column in self.columns:
            keys = (column.keys,) if isinstance(column.keys, str) else column.keys
            values = zip(*(self.data[key][:MAX_ROWS_SHOWN] for key in keys), strict=True)
            shown.append([printable(shortened(column.show(*row))) for row in values])
        return [list(row) for row in zip(*shown, strict=True)]

    def within(self, name: str) -> "Table":
        """The same table, with what it belongs to in front of its title."""
        return Table(f"{name}: {self.title}", self.data, self.columns)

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
