"""A first look at a table, for choosing its columns: it needs no role to be filled."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import polars as pl

from casesplit.core.errors import InputError
from casesplit.data.cells import as_text
from casesplit.data.columns import header_scorer, match_headings
from casesplit.data.events import people_not_episodes
from casesplit.data.formats.read import read_grid
from casesplit.data.grid import Grid
from casesplit.data.look_columns import cumulative_not_per_look
from casesplit.data.roles import Field
from casesplit.data.sheet import most_words, reading
from casesplit.data.source import Source, TableLike, as_source
from casesplit.data.tallies import Settle, tally_grid


@dataclass(frozen=True)
class Preview:
    """`roles` has every role that was asked about, with the heading that it gets or None. `total` counts the rows.

    Where a workbook's sheet is yet to be chosen, the table is that of the likeliest of `sheets`.
    """

    headings: list[str]
    rows: list[list[str]]
    total: int
    sheets: list[str]
    roles: Mapping[str, str | None]


def preview(table: TableLike, fields: Sequence[Field] = (), rows: int = 8) -> Preview:
    """The headings and first `rows` as text. Only a file that cannot be read at all is refused."""
    source = as_source(table)
    keys = {field.key for field in fields}
    source = replace(source, columns={key: heading for key, heading in source.columns.items() if key in keys})
    score = header_scorer(fields, source.columns) if fields else most_words
    with reading(source):
        grid = read_grid(source, score, None)
        if "vaccine_cases" in keys:
            settle: Settle = list
            if "final" in keys:  # a table of interim analyses
                settle = cumulative_not_per_look
            elif "vaccine_time" not in keys:  # a table of adverse events
                settle = people_not_episodes
            with suppress(InputError):
                grid = tally_grid(source, grid, fields, settle)
        filled = grid.select(range(len(grid.headings))).filter(pl.any_horizontal(False, pl.all().is_not_null()))
        first = grid.collect(filled.head(rows))
        total = grid.collect(filled.select(pl.len())).item()
        shown = [list(row) for row in zip(*(as_text(cells).fill_null("") for cells in first), strict=True)]
    return Preview(list(grid.headings), shown, total, list(grid.sheets), _roles(source, grid, fields))


def _roles(source: Source, grid: Grid, fields: Sequence[Field]) -> dict[str, str | None]:
    """The heading that each role gets. One that cannot be settled gets None, and the rest are matched without it."""
    left = list(fields)
    positions = {}
    while left:
        try:
            positions = match_headings(source, grid.headings, left, grid.names)
            break
        except InputError as error:
            left = [field for field in left if field.key != error.field]
            source = replace(source, columns={key: text for key, text in source.columns.items() if key != error.field})
    return {field.key: grid.headings[positions[field.key]] if field.key in positions else None for field in fields}
