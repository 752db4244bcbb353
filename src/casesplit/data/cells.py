"""What a cell says when it holds no value, and what a spreadsheet calls it."""

import polars as pl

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


def column_letters(position: int) -> str:
    """A spreadsheet's name for the column at this position, counted from 0."""
    before, last = divmod(position, 26)
    return (column_letters(before - 1) if before else "") + chr(ord("A") + last)
