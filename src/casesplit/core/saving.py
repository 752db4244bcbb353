"""A result's rows as a CSV, JSON, Parquet or Excel file."""

import re
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from casesplit.core.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from casesplit.core.result import Result

TABLE_FORMATS = (".csv", ".json", ".parquet", ".xlsx")
MAX_EXCEL_ROWS = 100_000


def write_result(result: "Result", path: Path) -> None:
    if path.suffix == ".json":
        with path.open("w", encoding="utf-8") as file:
            file.writelines(result.json_pieces())
    elif path.suffix == ".csv":
        spreadsheet_safe(result.to_frame()).write_csv(path, include_bom=True)
    elif path.suffix == ".parquet":
        parquet = BytesIO()
        result.to_frame().write_parquet(parquet)
        path.write_bytes(parquet.getbuffer())
    else:
        path.write_bytes(_workbook(result))


def spreadsheet_safe(frame: "pl.DataFrame") -> "pl.DataFrame":
    """Mark text that a spreadsheet would run as a formula, and leave NaN cells empty."""
    import polars as pl

    return frame.with_columns(pl.col(pl.String).str.replace(r"^(\s*[=+\-@])", "'$1")).fill_nan(None)


def _workbook(result: "Result") -> bytes:
    """One sheet of unrounded values for each table."""
    import polars as pl
    import xlsxwriter

    main = result.rows()
    tables = [
        main,
        *(table for table in result.tables() if list(table.data) != list(main.data) or table.title != main.title),
    ]
    if (longest := max(map(len, tables))) > MAX_EXCEL_ROWS:
        raise InputError(f"the table has {longest:,} rows and the limit for xlsx is {MAX_EXCEL_ROWS:,}; use .csv")
    content = BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True, "default_date_format": "yyyy-mm-dd"}) as book:
        bold = book.add_format({"bold": True})
        for position, table in enumerate(tables, start=1):
            name = re.sub(r"[^\w ,%()-]", " ", f"{position} {table.title or 'Results'}")[:31]
            sheet = book.add_worksheet(name.strip())
            # Text stays text, whatever it starts with.
            sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
            frame = table.to_frame().fill_nan(None)
            frame = frame.with_columns(pl.col(pl.Float64).replace([float("inf"), float("-inf")], None))
            sheet.write_row(0, 0, frame.columns, bold)
            for index, row in enumerate(frame.iter_rows(), start=1):
                sheet.write_row(index, 0, row)
            sheet.freeze_panes(1, 0)
            sheet.autofit()
    return content.getvalue()
