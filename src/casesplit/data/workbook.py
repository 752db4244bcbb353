"""The sheets of an Excel workbook, as text, refused early if they would not fit in memory."""

import re
import zipfile
import zlib
from pathlib import Path

import fastexcel
import polars as pl

from casesplit.core.errors import InputError, quoted
from casesplit.data.source import Source

MAX_UNPACKED_BYTES = 500_000_000
MAX_SHEET_CELLS = 20_000_000

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>')


def read_sheets(source: Source, path: Path) -> dict[str, pl.DataFrame]:
    """Every visible sheet, or the one that the source names, from its row 1."""
    try:
        _check_size(source, path)
        book = fastexcel.read_excel(path)
        if source.sheet is not None and source.sheet not in book.sheet_names:
            names = ", ".join(map(quoted, book.sheet_names))
            raise InputError(f"{source.label} has no sheet {quoted(source.sheet)}; its sheets are {names}")
        sheets = (
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            for name in ([source.sheet] if source.sheet else book.sheet_names)
        )
        return {sheet.name: sheet.to_polars() for sheet in sheets if source.sheet or sheet.visible == "visible"}
    except (zipfile.BadZipFile, zlib.error, fastexcel.FastExcelError) as error:
        raise InputError(f"{source.label} cannot be read as an Excel workbook: {error}") from None


def _check_size(source: Source, path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if (unpacked := sum(member.file_size for member in archive.infolist())) > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{source.label} unpacks to {unpacked:,} bytes and the limit is {MAX_UNPACKED_BYTES:,}; "
                "save it as CSV or Parquet"
            )
        for name in archive.namelist():
            if "worksheets/" in name and name.endswith(".xml"):
                _check_extent(source, archive.read(name))


def _check_extent(source: Source, sheet: bytes) -> None:
    """The reader allocates the whole rectangle up to the furthest cell, however empty it is."""
    columns, last_row = {b"A"}, 1
    for cell in _FILLED_CELL.finditer(sheet):
        columns.add(cell[1])
        last_row = max(last_row, int(cell[2]))
    last_column = max(columns, key=lambda letters: (len(letters), letters))
    width = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(last_column)))
    if width * last_row > MAX_SHEET_CELLS:
        raise InputError(
            f"{source.label} has cells as far as column {last_column.decode()} and row {last_row:,}, and the "
            f"limit is {MAX_SHEET_CELLS:,} cells; delete stray cells, or save it as CSV"
        )
