"""What cells hold: text, numbers as people write them, dates and a spreadsheet's errors."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from casesplit.core.arrays import Bools, Floats
from casesplit.data.columns import arm_of, words
from casesplit.data.dates import readings
from casesplit.data.grid import code_spellings

NOT_GIVEN = ["NaN", "nan", "NaT", "<NA>", "NA", "N/A", "n/a", "na", ".", "-", "NULL", "null", "None"]
NO_STORED_VALUE = "#FORMULA!"  # stands for a formula that was never calculated
NO_ZONE = "#ZONE!"  # stands for a time from R whose day depends on a time zone that the file does not give
# In any language of Excel: #REF!, #DIV/0!, #NAME?, #N/A, #NV; a column too narrow; and LibreOffice's Err:502.
_ERROR = r"^(#[\p{Lu}¡¿_/0.]+[!?]|#N/?[ADBV]|#GETTING_DATA|#{3,}|Err:\d{3})$"


def errors(cells: pl.Series) -> pl.Series | None:
    """Which cells are a spreadsheet's errors; None if none is."""
    if (spellings := code_spellings(cells)) is not None and errors(spellings) is not None:
        cells = cells.cast(pl.String)
    if cells.dtype != pl.String or not (cells.str.starts_with("#").any() or cells.str.starts_with("Err:").any()):
        return None
    faulty = cells.str.contains(_ERROR).fill_null(False)
    return faulty if faulty.any() else None


def as_text(cells: pl.Series) -> pl.Series:
    """A whole number held as a float reads as `1`, not `1.0`."""
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def without_times(text: pl.Series) -> pl.Series:
    """Without their times of day, even millions of dates have few spellings."""
    timed = text.drop_nulls().head(1000).str.contains(":").any()
    return text.str.replace(r"[T :]\d{1,2}:\d\d.*$", "") if timed else text


def read_dates(text: pl.Series, spellings: pl.Series, order: int) -> pl.Series:
    """The dates that `text` spells, or null. `spellings` are its distinct values; `order` is an index of `ORDERS`."""
    meanings = pl.Series([readings(spelled)[order] for spelled in spellings], dtype=pl.Date)
    return meanings.gather(text.cast(pl.Enum(spellings)).to_physical())


def column_letters(position: int) -> str:
    """A spreadsheet's name for the column at this position, counted from 0."""
    before, last = divmod(position, 26)
    return (column_letters(before - 1) if before else "") + chr(ord("A") + last)


MARKS = {"point": ".", "comma": ","}
_OTHER = {".": ",", ",": "."}
_SPACERS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_VOTERS = 10_000  # numbers that vote on the decimal mark; a later one with the other mark is refused when it is read
# 2,214 and 2.214 read either way.
AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def _number_pattern(decimal: str) -> str:
    """The pattern of a number with this decimal mark, its digits perhaps grouped in threes or in the Indian way."""
    groups = f"[{_OTHER[decimal]}{_SPACERS}]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{groups}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})"
    return rf"^[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?$"


def parse_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """Null where the text is not a number written with that decimal mark."""
    if decimal == "." and (quick := text.cast(pl.Float64, strict=False)).null_count() == text.null_count():
        return quick
    text = text.str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-", literal=True)
    digits = text.str.replace_all(f"[{_OTHER[decimal]}{_SPACERS}]", "").str.replace(",", ".", literal=True)
    return digits.cast(pl.Float64, strict=False).set(~text.str.contains(_number_pattern(decimal)).fill_null(True), None)


def decimal_mark(columns: Mapping[str, list[pl.Series]], separator: str | None) -> str | None:
    """The decimal mark of a table's numeric columns, given by `Field.kind`; None where it matters and is unknown.

    Numbers that can be read only one way decide it by vote. If all are like 2,214, other signs are tried in turn.
    """
    marked = {
        kind: pl.concat([series.filter(series.str.contains("[.,]")) for series in group])
        for kind, group in columns.items()
    }
    every = pl.concat(marked.values())
    if every.is_empty():
        return "."
    ambiguous = every.str.contains(AMBIGUOUS)
    clear = every.filter(~ambiguous).head(_VOTERS)
    votes = {mark: int(clear.str.contains(_number_pattern(mark)).sum()) for mark in _OTHER}
    if separator is None:  # a workbook's true numbers arrive with a point, and no trailing 0
        measured = [series for kind, series in marked.items() if kind != "people"]
        votes["."] += sum(int(series.str.contains(r"^[+-]?\d{1,3}\.\d\d[1-9]$").sum()) for series in measured)
    if any(votes.values()):
        return max(votes, key=lambda mark: votes[mark])
    if not ambiguous.any():
        return "."

    def has(kind: str, mark: str) -> bool:
        return kind in marked and marked[kind].str.contains(mark, literal=True).any()

    for mark in ",.":
        if has("people", mark):  # people are whole, so this mark groups thousands
            return _OTHER[mark]
    if separator in (",", None) or (separator != ";" and has("count", ",")):
        return "."
    # Where every measure has the mark, the two readings differ only in their unit.
    measures = sum(series.count() for series in columns.get("number", []))
    all_marked = measures == len(every) == len(marked.get("number", []))
    for mark in _OTHER:
        if all_marked and not has("number", _OTHER[mark]):
            return mark if separator == ";" else "."
    # A bare 1234 shows that this file does not group thousands.
    if any(series.str.contains(r"^\d{4,}$").any() for series in columns.get("number", [])):
        return "," if has("number", ",") else "."
    return None


_MAJORITY = 0.6  # the share of filled cells that makes a column's kind, since a few may say "pending" or "see note"
_SPELLINGS_TRIED = 30
_DATE = r"(?i)^((19|20)\d\d-(0\d|1[0-2])(-\w\w|-+)?|(\w\w|\?\?)[-/. ]?(\p{L}{3}|[-/.]\w\w?)[-/. ]?(19|20)\d\d)$"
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
    def has_errors(self) -> bool:
        """Whether it has error cells, or formulas with no stored value, which could hide anything."""
        return errors(self.cells) is not None

    @cached_property
    def numbers(self) -> Floats:
        """NaN where a cell is no number. It may have % or a unit of person-time; beside an arm's name, any unit."""
        if self.cells.dtype.is_numeric():
            values = self.cells.cast(pl.Float64).to_numpy()
        elif self.text.str.contains(r"^\P{L}").any():
            text = self.text.str.replace(r"\s*[%(\p{L}].*$" if self.arm else _UNIT, "")
            readings = [parse_numbers(text, ".")]
            if readings[0].null_count() > text.null_count():
                readings.append(parse_numbers(text, ","))
            values = min(readings, key=pl.Series.null_count).to_numpy()
        else:  # every cell begins with a letter
            values = np.full(len(self.cells), np.nan)
        return np.where(np.isfinite(values), values, np.nan)

    @cached_property
    def amounts(self) -> Floats:
        """As `numbers`, where a number may also have any unit or a bracket after it, as in 2.214 (17,411)."""
        if self.is_numbers or self.cells.dtype != pl.String:
            return self.numbers
        leading = replace(
            self, cells=self.text.str.extract(r"^(?:\D{0,3}[=~]\s*)?(\d[\d.,'\s]*?)\s*([^\d.,\s]\D*|[(\[].*)?$")
        )
        mostly_numbers = leading.known.size > _MAJORITY * self.filled.sum()
        return leading.numbers if mostly_numbers else np.full(len(self.cells), np.nan)

    @cached_property
    def known(self) -> Floats:
        """Its `numbers`, without the cells that hold none."""
        return self.numbers[~np.isnan(self.numbers)]

    @property
    def is_numbers(self) -> bool:
        """Whether most filled cells are numbers; in an arm's column, whether any is."""
        return bool(self.known.size > _MAJORITY * self.filled.sum() or (self.known.size and self.arm))

    @property
    def is_whole(self) -> bool:
        return self.is_numbers and bool(np.allclose(self.known, np.rint(self.known), rtol=1e-9))

    @property
    def is_index(self) -> bool:
        """Whether it numbers the rows, from 0 or 1."""
        return self.is_whole and self.known[0] in (0, 1) and bool((np.diff(self.known) == 1).all())

    @property
    def is_years(self) -> bool:
        return self.is_whole and bool(((self.known >= 1900) & (self.known <= 2100)).all())

    @cached_property
    def is_dates(self) -> bool:
        if self.cells.dtype in (pl.Date, pl.Datetime):
            return True
        spellings = self.text.drop_nulls().head(_VOTERS).unique(maintain_order=True).head(_SPELLINGS_TRIED)
        return sum(any(readings(text)) for text in spellings) > _MAJORITY * len(spellings)

    @cached_property
    def has_dates(self) -> bool:
        """Whether it holds dates, or partial ones such as UN-JAN-2021."""
        if self.is_dates or (self.cells.dtype == pl.String and (self.cells == NO_ZONE).any()):
            return True
        return self.cells.dtype == pl.String and self.text.drop_nulls().head(_SPELLINGS_TRIED).str.contains(_DATE).any()

    @property
    def is_text(self) -> bool:
        return bool(self.filled.any()) and not self.is_numbers and not self.is_dates

    def days(self, order: int) -> Floats:
        """Days from 1970, and NaN where a cell is no date. `order` is the table's, where these dates leave it open."""
        if self.cells.dtype in (pl.Date, pl.Datetime):
            return self.cells.dt.date().cast(pl.Float64).to_numpy()
        text = without_times(self.text)
        spellings = text.unique().drop_nulls()
        days = read_dates(text, spellings, order)
        if days.null_count() > text.null_count():
            days = min(days, read_dates(text, spellings, 1 - order), key=pl.Series.null_count)
        return days.cast(pl.Float64).to_numpy()
