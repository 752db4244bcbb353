"""Text with commas, semicolons, tabs, bars or spaces between its cells."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest

import numpy as np
import polars as pl

from casesplit.core.errors import InputError
from casesplit.data.grid import HEADER_WITHIN_ROWS, MAX_COLUMNS, Grid, HeaderScore, Score, find_header, title_above

SEPARATORS = ",;\t|"
# A quoted cell, which is kept; or else the blanks between two cells. In the second, one space stays within its cell.
_SPACINGS = (r'("[^"\n]*")|[ \t]+', r'("[^"\n]*")| *\t[ \t]*| {2,}')
_LONGEST_LINE = 100_000


def read_delimited(label: str, content: bytes, score: Score) -> Grid:
    """`content` is UTF-8, with lines that end in a line feed. The separator is the one that gives the best header."""
    lines = _first_lines(content)
    if not any(line.strip(SEPARATORS + ' \n"') for line in lines):
        raise InputError(f"{label} is empty")
    marks = [mark for mark in SEPARATORS if any(mark in line for line in lines)] or [","]
    scores = {mark: find_header(_rows(label, lines, mark), score).score for mark in marks}
    separator = max(scores, key=lambda mark: scores[mark])
    if spacing := _spacing(label, lines, score, scores[separator]):
        content, separator = _with_tabs(content.decode(), spacing).encode(), "\t"
    if b'"' in content:
        content = _with_sound_quotes(label, content, separator)
    lines = _first_lines(content)
    rows = _rows(label, lines, separator)
    header = find_header(rows, score)
    reader = csv.reader(lines, delimiter=separator)
    skipped = max(reader.line_num for _ in islice(reader, header.end))  # a quoted heading may take several lines
    headings = header.headings
    if separator == "\t" and _has_row_names(rows[header.end :], lines[skipped:], len(headings)):
        headings = ["", *headings]
    cells = pl.scan_csv(
        content,
        has_header=False,
        skip_lines=skipped,
        separator=separator,
        quote_char='"' if _has_quoted_cells(content, separator) else None,
        schema={str(position): pl.String for position in range(len(headings) + 1)},  # the last is for any overflow
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
        raise_if_empty=False,
    )
    if spacing:
        _require_every_cell(label, cells, len(headings), header.end + 1)
    title = title_above(label, rows, header, score)
    return Grid(headings, cells, first_row=header.end + 1, separator=" " if spacing else separator, title=title)


def _first_lines(content: bytes) -> list[str]:
    """The lines in which the header may stand, up to the first that is too long to be read whole."""
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8")
    lines = list(islice(iter(lambda: text.readline(_LONGEST_LINE), ""), HEADER_WITHIN_ROWS))
    return lines[: next((number for number, line in enumerate(lines, 1) if not line.endswith("\n")), len(lines))]


def _rows(label: str, lines: Sequence[str], separator: str) -> list[list[str]]:
    try:
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"{label} cannot be read: is a quotation mark left open? {error}") from None
    if max(map(len, rows)) > MAX_COLUMNS:
        raise InputError(f"{label} has more than {MAX_COLUMNS:,} columns, which is the limit")
    return [[" ".join(cell.split()) for cell in row] for row in rows]


def _with_tabs(text: str, spacing: str) -> str:
    trimmed = re.sub(r"(?m)^[ \t]+|(?<![ \t])[ \t]+$", "", text)
    return re.sub(spacing, lambda match: match[1] or "\t", trimmed)


def _spacing(label: str, lines: Sequence[str], score: Score, best: HeaderScore) -> str | None:
    """The pattern of blanks that parts the cells, if it gives a better header than the `best` of the separators."""
    if best.roles >= 2 or any(line.count(" ") > 10 * MAX_COLUMNS for line in lines):
        return None
    chosen = None
    for spacing in _SPACINGS:
        rows = _rows(label, [_with_tabs(line, spacing) for line in lines], "\t")
        header = find_header(rows, score)
        extra_cells = {len(row) - len(header.headings) for row in islice(filter(any, rows[header.end :]), 5)}
        rows_fit = 0 in extra_cells or extra_cells == {1}  # one more in every row is R's row name
        has_separator = any(mark in heading for heading in header.headings for mark in SEPARATORS)
        if header.score > best and len(header.headings) > 1 and rows_fit and not has_separator:
            chosen, best = spacing, header.score
    return chosen


def _has_row_names(rows: Sequence[Sequence[str]], lines: Sequence[str], width: int) -> bool:
    """R's write.table puts no heading over its row names, which it quotes or numbers."""
    named = all(re.match(r'"|\d+\t', line) for line in lines if line.strip())
    return named and any(rows) and all(len(row) == width + 1 and row[-1] for row in rows if row)


def _require_every_cell(label: str, cells: pl.LazyFrame, width: int, first_row: int) -> None:
    """Refuse a row of figures that is short of cells, in a table that is parted by spaces."""
    short = pl.col(str(width - 1)).is_null() & pl.col("1").is_not_null()
    has_numbers = pl.any_horizontal(pl.exclude("row").str.contains(r"^\d"))
    rows = cells.with_row_index("row", first_row).filter(short & has_numbers).head(1).collect()["row"]
    if len(rows):
        problem = f"{label}, row {rows[0]} has fewer cells than headings, and spaces do not show which is empty"
        raise InputError(problem, "write NA in an empty cell")


def _has_quoted_cells(content: bytes, separator: str) -> bool:
    """If no cell opens with a quotation mark, any such mark is just a character, as for inches."""
    return content.startswith(b'"') or (b'"' in content and (b'\n"' in content or f'{separator}"'.encode() in content))


def _with_sound_quotes(label: str, content: bytes, separator: str) -> bytes:
    """The content without spaces before opening quotation marks. A mark that would join rows into one is refused."""
    if f'{separator} "'.encode() in content[:_LONGEST_LINE]:
        content = re.sub(f'([{separator}]) +"'.encode(), rb'\1"', content)
    if _has_quoted_cells(content, separator) and not all(map(_quotes_close, _blocks(content))):
        _refuse_swallowed_rows(label, content.split(b"\n"), separator.encode())
    return content


def _blocks(content: bytes) -> Iterator[memoryview]:
    """Whole lines, about a megabyte at a time, which stays in the processor's cache."""
    start = 0
    while start < len(content):
        stop = content.find(b"\n", start + 2**20) + 1 or len(content)
        yield memoryview(content)[start:stop]
        start = stop


def _quotes_close(block: memoryview) -> bool:
    """Whether each line has an even number of quotation marks."""
    characters = np.frombuffer(block, np.uint8)
    starts = np.append(0, np.flatnonzero(characters[:-1] == ord("\n")) + 1)
    return not np.bitwise_xor.reduceat((characters == ord('"')).view(np.uint8), starts).any()


def _refuse_swallowed_rows(label: str, lines: Sequence[bytes], separator: bytes) -> None:
    """A quoted cell may take several lines, if it opens and closes as a cell does and they are not rows themselves."""
    unbalanced = [number for number, line in enumerate(lines) if line.count(b'"') % 2]
    width = max(
        re.sub(rb'"[^"]*"', b"", line).count(separator) for line in lines[: unbalanced[0] + 1][:HEADER_WITHIN_ROWS]
    )
    for first, last in zip_longest(unbalanced[::2], unbalanced[1::2]):
        before = re.sub(rb'"[^"]*"', b"", lines[first]).rpartition(b'"')[0]
        like_rows = all(line.count(separator) >= width > 0 for line in lines[first : first + 2]) and first > 0
        opens_within_a_cell = before and not before.endswith(separator)
        if last is None or opens_within_a_cell or like_rows:
            raise InputError(
                f"{label}, row {first + 1} has a quotation mark that is left open, and would swallow the rows below it",
                'delete the mark, or double it within a quoted cell ("")',
            )
