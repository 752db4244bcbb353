"""Where a table comes from, and how to read what its own content leaves open."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from casesplit.core.errors import InputError, quoted


@dataclass(frozen=True, eq=False)
class Source:
    """A table with reading options. Wherever a table is wanted, a bare path or data frame does as well.

    `table` is a path, or a pandas or polars frame. `columns` maps casesplit's column names to the table's own
    headings. `decimal` is "point" or "comma", and `dates` is "day-first" or "month-first"; each is needed
    only where the values are ambiguous. `name` is what messages call the table. `encoding` is that of its text.
    """

    table: Any
    columns: Mapping[str, str] = field(default_factory=dict)
    sheet: str | None = None
    decimal: str | None = None
    dates: str | None = None
    name: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        try:
            "a".encode(self.encoding or "ascii")
        except (LookupError, ValueError):
            raise InputError(f"encoding is {quoted(self.encoding)}; give one such as utf-8 or windows-1252") from None

    @property
    def path(self) -> Path | None:
        return Path(self.table).expanduser() if isinstance(self.table, str | Path) else None

    @property
    def label(self) -> str:
        return self.name or (self.path.name if self.path else "the table")


# A Source, a path or a data frame.
TableLike: TypeAlias = Any


def as_source(table: TableLike) -> Source:
    return table if isinstance(table, Source) else Source(table)
