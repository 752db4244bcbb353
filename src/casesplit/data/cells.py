"""Cells as text, as dates and as errors, and what a spreadsheet calls them."""

import polars as pl

from casesplit.data.dates import readings

NOT_GIVEN = ["NaN", "nan", "NaT", "<NA>", "NA", "N/A", "n/a", "na", ".", "-", "NULL", "null", "None"]
NO_STORED_VALUE = "#FORMULA!"  # stands for a formula that was never calculated
# In any language of Excel: #REF!, #DIV/0!, #NAME?, #N/A, #NV; a column too narrow; and LibreOffice's Err:502.
_ERROR = r"^(#[\p{Lu}¡¿_/0.]+[!?]|#N/?[ADBV]|#GETTING_DATA|#{3,}|Err:\d{3})$"


def errors(cells: pl.Series) -> pl.Series | None:
    """Which cells are a spreadsheet's errors; None if none is."""
    if cells.dtype != pl.String or not (cells.str.starts_with("#").any() or cells.str.starts_with("Err:").any()):
        return None
    found = cells.str.contains(_ERROR).fill_null(False)
    return found if found.any() else None


def as_text(cells: pl.Series) -> pl.Series:
    """A whole number held as a float reads as `1`, not `1.0`."""
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def without_times(text: pl.Series) -> pl.Series:
    """Without their times of day, even millions of dates have few spellings."""
    timed = text.drop_nulls().head(1000).str.contains(":").any()
    return text.str.replace(r"[T :]\d{1,2}:\d\d.*$", "") if timed else text


def read_dates(text: pl.Series, spellings: pl.Series, order: int) -> pl.Series:
    """Null where the text, whose distinct values are `spellings`, is no date."""
    meanings = pl.Series([readings(spelled)[order] for spelled in spellings], dtype=pl.Date)
    return meanings.gather(text.cast(pl.Enum(spellings)).to_physical())


def column_letters(position: int) -> str:
    """A spreadsheet's name for the column at this position, counted from 0."""
    before, last = divmod(position, 26)
    return (column_letters(before - 1) if before else "") + chr(ord("A") + last)
