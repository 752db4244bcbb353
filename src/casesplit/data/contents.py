"""What a column holds, judged from its cells, before it has any role."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from casesplit.core.arrays import Bools, Floats
from casesplit.data import dates, numerals
from casesplit.data.cells import NOT_GIVEN, as_text, errors, read_dates, without_times
from casesplit.data.headings import arm_of, words

_MOST = 0.6  # the share of filled cells that makes a column's kind, since a few may say "pending" or "see note"
_SPELLINGS_TRIED = 30
_UNIT = r"(?i)\s*(%|p\.?y\w*|(person|patient)\W?\w+)$"


@dataclass(frozen=True, eq=False)
class Contents:
    """A column and some or all of its `cells`. `name` is its heading as understood, such as with the arm put in."""

    position: int
    heading: str
    name: str
    cells: pl.Series

    @property
    def arm(self) -> str | None:
        return arm_of(self.name)

    def says(self, pattern: re.Pattern[str]) -> bool:
        """Whether the heading's words, in lower case and with a space between, hold the pattern."""
        return bool(pattern.search(" ".join(words(self.heading))))

    @cached_property
    def text(self) -> pl.Series:
        """Null where the cell is empty or says so."""
        if self.cells.dtype.is_nested() or self.cells.dtype in (pl.Object, pl.Binary, pl.Duration):
            return pl.repeat(None, len(self.cells), dtype=pl.String, eager=True)
        text = as_text(self.cells)
        return text.set(text.is_in(NOT_GIVEN).fill_null(False), None) if self.cells.dtype == pl.String else text

    @cached_property
    def filled(self) -> Bools:
        return (self.text if self.cells.dtype == pl.String else self.cells).is_not_null().to_numpy()

    @property
    def is_hidden(self) -> bool:
        """Error cells, or formulas with no stored value, could be anything."""
        return errors(self.cells) is not None

    @cached_property
    def numbers(self) -> Floats:
        """NaN where a cell is no number. It may have % or a unit of person-time; beside an arm's name, any unit."""
        if self.cells.dtype.is_numeric():
            return self.cells.cast(pl.Float64).to_numpy()
        text = self.text.str.replace(r"\s*[%(\p{L}].*$" if self.arm else _UNIT, "")
        readings = [numerals.parse_numbers(text, ".")]
        if readings[0].null_count() > text.null_count():
            readings.append(numerals.parse_numbers(text, ","))
        values = min(readings, key=pl.Series.null_count).to_numpy()
        return np.where(np.isfinite(values), values, np.nan)

    @cached_property
    def known(self) -> Floats:
        return self.numbers[~np.isnan(self.numbers)]

    @property
    def is_numbers(self) -> bool:
        return bool(self.known.size > _MOST * self.filled.sum() or (self.known.size and self.arm))

    @property
    def is_whole(self) -> bool:
        return self.is_numbers and bool(np.allclose(self.known, np.rint(self.known), rtol=1e-9))

    @property
    def is_index(self) -> bool:
        """It numbers the rows."""
        return self.is_whole and self.known[0] in (0, 1) and bool((np.diff(self.known) == 1).all())

    @property
    def is_years(self) -> bool:
        return self.is_whole and bool(((self.known >= 1900) & (self.known <= 2100)).all())

    @cached_property
    def is_dates(self) -> bool:
        if self.cells.dtype in (pl.Date, pl.Datetime):
            return True
        spellings = self.text.drop_nulls().unique(maintain_order=True).head(_SPELLINGS_TRIED)
        return sum(any(dates.readings(text)) for text in spellings) > _MOST * len(spellings)

    @property
    def is_text(self) -> bool:
        return bool(self.filled.any()) and not self.is_numbers and not self.is_dates

    def days(self, order: int) -> Floats:
        """Days from 1970, and NaN where a cell is no date. `order` is the table's, where these dates leave it open."""
        if self.cells.dtype in (pl.Date, pl.Datetime):
            return self.cells.dt.date().cast(pl.Float64).to_numpy()
        text = without_times(self.text)
        spellings = text.unique().drop_nulls()
        orders = [read_dates(text, spellings, own) for own in (order, 1 - order)]
        return min(orders, key=pl.Series.null_count).cast(pl.Float64).to_numpy()
