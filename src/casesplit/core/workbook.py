"""A result as an Excel workbook: a sheet for people to read, and then one of unrounded values for each table."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from io import BytesIO
from numbers import Real
from typing import Any

import polars as pl
import xlsxwriter

from casesplit.core.content import Content
from casesplit.core.effect_scale import EFFICACY
from casesplit.core.errors import InputError
from casesplit.core.rounding import percent, percent_range, risk, risk_range, rounded, with_limits
from casesplit.core.table import Column, Line, Table, printable
from casesplit.core.widths import Ruler, fit

MAX_EXCEL_ROWS = 100_000
MAX_ROWS_TO_READ = 5_000  # of one table, on the first sheet; the unrounded sheets hold all
_PROSE_WIDTH, _LINE_POINTS = 120, 15
_RULER = Ruler(lambda text, bold: len(text) * (1.1 if bold else 1), gap=3, indent=2, longest_word=40, longest_line=70)
# The ways to show limits in one cell.
_OF_PERCENTS = (with_limits, percent_range, EFFICACY.estimate, EFFICACY.estimate_or_limit, EFFICACY.range)
_FIGURE = re.compile(r"-?[\d,]+(?:\.(?P<decimals>\d+))?(?P<exponent>e[-+]\d+)?(?P<percent>%)?")


def workbook(result: Content) -> bytes:
    """The bytes of the .xlsx file."""
    main, tables = result.rows(), result.tables()
    if (longest := max(map(len, [main, *tables]))) > MAX_EXCEL_ROWS:
        raise InputError(f"the table has {longest:,} rows and the limit for xlsx is {MAX_EXCEL_ROWS:,}", "use .csv")
    content = BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True, "default_date_format": "yyyy-mm-dd"}) as book:
        page = _ReadingSheet(book)
        page.say(result.title, bold=True, font_size=14)
        if result.unblinded:
            page.say("Closed (unblinded)", bold=True, font_color="#A61C00")
        page.say(result.summary())
        for table in tables:
            page.add(replace(table, columns=[part for column in table.columns for part in _with_limits_apart(column)]))
        page.row += 1
        for note in [*result.notes(), "The other sheets hold every table's values, unrounded."]:
            page.say(note, font_color="#555555")
        frames: list[pl.DataFrame] = []
        for table in (main, *tables):
            frame = table.to_frame().fill_nan(None)
            if not any(map(frame.equals, frames)):
                frames.append(frame)
                _add_unrounded(_sheet(book, f"{len(frames)} {table.title or 'Results'}"), frame, page.style(bold=True))
    return content.getvalue()


def _sheet(book: Any, name: str) -> Any:
    """A new sheet, under as much of `name` as Excel allows."""
    sheet = book.add_worksheet(re.sub(r"[^\w ,%()-]", " ", name)[:31].strip())
    # Text stays text, whatever it starts with.
    sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
    return sheet


def _add_unrounded(sheet: Any, frame: pl.DataFrame, bold: Any) -> None:
    frame = frame.with_columns(pl.col(pl.Float64).replace([float("inf"), float("-inf")], None))
    sheet.write_row(0, 0, frame.columns, bold)
    for index, row in enumerate(frame.iter_rows(), start=1):
        sheet.write_row(index, 0, row)
    sheet.freeze_panes(1, 0)
    sheet.autofit()


class _ReadingSheet:
    """The first sheet, which people read. It is written from the top down, and `row` is the next free one."""

    def __init__(self, book: Any) -> None:
        self.sheet = _sheet(book, "Report")
        self.row = 0
        self.style = cache(lambda **properties: book.add_format(properties))
        self.widths: dict[int, float] = {}
        self.sheet.hide_gridlines(2)
        self.sheet.set_landscape()
        self.sheet.fit_to_pages(1, 0)

    def say(self, text: str, **style: Any) -> None:
        for line in textwrap.wrap(printable(text), _PROSE_WIDTH):
            self.sheet.write_string(self.row, 0, line, self.style(**style))
            self.row += 1

    def add(self, table: Table) -> None:
        """Write a table with its caption and notes, widening the sheet's columns to fit it."""
        self.row += 1
        self.say(table.caption, bold=True)
        self.say(table.population)
        lines = table.lines(MAX_ROWS_TO_READ)
        for column, width in enumerate(fit(table, lines, _RULER, float("inf"))[0].widths):
            self.widths[column] = max(width, self.widths.get(column, 0))
            self.sheet.set_column(column, column, self.widths[column])
        self._add_headings(table)
        for line in lines:
            for index, (value, style) in enumerate(_cells(table, line)):
                self.sheet.write(self.row, index, value, self.style(bold=line.bold, valign="top", **style))
            self.row += 1
        for note in table.notes(MAX_ROWS_TO_READ):
            self.say(note, font_color="#555555")

    def _add_headings(self, table: Table) -> None:
        style = {"bold": True, "text_wrap": True, "bottom": 1, "bg_color": "#F2F2F2"}
        for text, start, stop in (span for span in table.spans() if span.heading):
            if stop - start > 1:
                self.sheet.merge_range(self.row, start, self.row, stop - 1, "")
            self.sheet.write_string(self.row, start, text, self.style(align="center", **style))
        if table.spans():
            self.row += 1
        if table.has_headings:
            headings = [printable(column.heading) for column in table.columns]
            for index, (column, heading) in enumerate(zip(table.columns, headings, strict=True)):
                self.sheet.write(self.row, index, heading, self.style(**_placing(column, index), **style))
            deepest = max(len(textwrap.wrap(text, int(self.widths[i] / 1.2))) for i, text in enumerate(headings))
            self.sheet.set_row(self.row, _LINE_POINTS * deepest)
            self.row += 1


def _with_limits_apart(column: Column) -> list[Column]:
    """An estimate and its limits, each in a cell of its own where it can be a number."""
    limits = ("Lower limit", "Upper limit")
    if column.span or getattr(column.show, "func", column.show) not in (*_OF_PERCENTS, risk_range):
        return [column]
    show = percent if column.show in _OF_PERCENTS else risk
    names = ("Estimate", *limits)[-len(column.key_list) :]
    return [Column(name, key, show, span=column.heading) for name, key in zip(names, column.key_list, strict=True)]


def _placing(column: Column, index: int, indent: int = 0) -> dict[str, Any]:
    """A cell's alignment. Text stands clear of the numbers on its left."""
    return {"align": "left", "indent": 1 if index else indent} if column.is_text else {"align": "right"}


def _cells(table: Table, line: Line) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each cell's value and style: a number where Excel can show it just as the table does, and otherwise text."""
    if line.spanning:
        yield line.cells[0], {}
        return
    for index, (column, text) in enumerate(zip(table.columns, line.cells, strict=True)):
        style = {**_placing(column, index, line.indent), "text_wrap": column.is_text}
        values = [] if line.row is None or column.is_text else [table.data[key][line.row] for key in column.key_list]
        numbers = ((float(value), _number_format(float(value), text)) for value in values if isinstance(value, Real))
        value, pattern = next(((value, pattern) for value, pattern in numbers if pattern), (text, "General"))
        yield value, {**style, "num_format": pattern}


def _number_format(value: float, text: str) -> str:
    """The format in which Excel shows `value` as `text`; empty if there is none, and the cell is then the text.

    >>> _number_format(0.95044, "95.0%"), _number_format(2e-28, "2.0e-28"), _number_format(1.0, ">0.9999")
    ('0.0%', '0.0E+00', '')
    """
    if not (figure := _FIGURE.fullmatch(text)):
        return ""
    decimals = len(figure["decimals"] or "")
    grouped = "," if "," in text else ""
    kind = "%" if figure["percent"] else "e" if figure["exponent"] else "f"
    in_excel = value if kind == "e" else rounded(value, decimals + (2 if kind == "%" else 0))
    if f"{in_excel:{grouped}.{decimals}{kind}}" != text:
        return ""
    return ("#,##" if grouped else "") + f"{0:.{decimals}f}" + {"%": "%", "e": "E+00", "f": ""}[kind]
