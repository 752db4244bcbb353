"""Where a table comes from, and how to read what its own content leaves open."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from casesplit.core.errors import InputError, quoted
from casesplit.core.options import Heading

if TYPE_CHECKING:  # Source is named at start-up, long before polars is needed
    from casesplit.data.grid import Grid

# A Source, a path, a data frame, a dict of columns or a list of rows.
TableLike: TypeAlias = Annotated[Any, "table"]


@dataclass(eq=False)
class Loaded:
    """A table that is parsed once, by its first reader, and then held in memory."""

    table: Any
    grid: "Grid | None" = None


@dataclass(frozen=True, eq=False)
class Source:
    """A table with reading options. Wherever a table is wanted, a bare path or data frame does as well.

    Args:
        table: A path, a pandas or polars frame, a dict of columns or a list of rows.
        columns: The table's own heading for a column, such as vaccine_cases=tpos.
        sheet: The sheet of a workbook, or the data frame in an RData file.
        decimal: The decimal mark, point or comma, where the numbers leave it open.
        dates: day-first or month-first, where the dates leave it open.
        name: What messages call the table.
        encoding: The text's encoding, such as windows-1252, where it is not detected.
        ignore: The headings of columns that do not matter.
        confirm: The headings of columns whose extreme values are real. The word cut accepts a data cut that is long
            after the data end.

    Examples:
        >>> Source("looks.csv", ignore="Comment").ignore
        ('Comment',)
    """

    table: TableLike
    columns: Mapping[str, str] = field(default_factory=dict)
    sheet: str | None = None
    decimal: Annotated[str, ("point", "comma")] | None = None
    dates: Annotated[str, ("day-first", "month-first")] | None = None
    name: str | None = None
    encoding: str | None = None
    ignore: Sequence[Heading] = ()
    confirm: Sequence[Heading] = ()

    def __post_init__(self) -> None:
        for name in ("ignore", "confirm"):
            given = getattr(self, name) or ()
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(map(str, given)))
        try:
            "a".encode(self.encoding or "ascii")
        except (LookupError, ValueError):
            remedy = "give one such as utf-8 or windows-1252"
            raise InputError(f"encoding is {quoted(self.encoding)}", remedy, "encoding") from None

    @property
    def path(self) -> Path | None:
        table = self.table.table if isinstance(self.table, Loaded) else self.table
        return Path(table).expanduser() if isinstance(table, str | Path) else None

    @property
    def label(self) -> str:
        return self.name or (self.path.name if self.path else "the table")


def as_source(table: TableLike) -> Source:
    return table if isinstance(table, Source) else Source(table)
