"""Each kind of file, and callers' frames, to one grid of cells under a header."""

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO, TypeAlias

import polars as pl

from casesplit.core.errors import InputError, quoted
from casesplit.data.source import Source

MAX_FILE_BYTES = 2_000_000_000
MAX_ROWS = 20_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 1_000_000_000
HEADER_WITHIN_ROWS = 100
SEPARATORS = ",;\t|"
_XPT_RECORD_BYTES = 80

Score: TypeAlias = Callable[[Sequence[str]], tuple[int, int]]


@dataclass(frozen=True, eq=False)
class Grid:
    """`cells` has a column for each heading, named by its position; a text file has one more, for overflow."""

    headings: list[str]
    cells: pl.LazyFrame
    first_row: int  # as the user's own program numbers it
    separator: str | None = None


def read_grid(source: Source, score: Score) -> Grid:
    """Read a table, taking as its header the row that `score` rates highest."""
    path = source.path
    if path is None:
        return _typed(_from_caller(source, score))
    if not path.is_file():
        raise InputError(f"there is no file {quoted(source.table, 200)}")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise InputError(f"{source.label} has {size:,} bytes; the limit is {MAX_FILE_BYTES:,}")
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return _workbook(source, path, score)
    if suffix in (".parquet", ".pq"):
        return _typed(pl.scan_parquet(path.resolve(), glob=False))
    if suffix in (".xpt", ".sas7bdat"):
        return _typed(_sas(source, path))
    if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
        raise InputError(f"{source.label} is in a format that casesplit does not read; save it as .xlsx or .csv")
    with path.open(encoding=source.encoding or _encoding(source, path)) as text:  # this also evens out line ends
        try:
            return _delimited(source, text, score)
        except csv.Error as error:
            raise InputError(f"{source.label} cannot be read: is a quotation mark left open? {error}") from None


def _typed(frame: pl.LazyFrame) -> Grid:
    names = frame.collect_schema().names()
    cells = frame.rename({name: str(index) for index, name in enumerate(names)})
    return Grid([name.strip() for name in names], cells, first_row=1)


def _from_caller(source: Source, score: Score) -> pl.LazyFrame:
    table = source.table
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return table.lazy()
    if isinstance(table, Mapping):
        try:
            return pl.LazyFrame(table, strict=False)
        except (TypeError, ValueError, pl.exceptions.PolarsError):
            raise InputError("give the table's columns as lists of one length") from None
    import narwhals as nw

    try:
        frame = nw.from_native(table, eager_only=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"give a file's path or a data frame with distinct headings: {error}") from None
    # Column by column, since a whole-frame conversion needs pyarrow and fails on cells of mixed type.
    columns = []
    for series in frame.iter_columns():
        name, missing = str(series.name), pl.Series(series.is_null().to_numpy())
        if not score([name.strip()])[0]:  # of a column that is not wanted, only its empty cells matter
            columns.append(missing.alias(name).set(missing, None))
        elif series.dtype == nw.Datetime:
            columns.append(pl.Series(name, series.dt.replace_time_zone(None).to_numpy().astype("M8[ms]")))
        elif (values := series.to_numpy()).dtype.kind in "biuf":
            columns.append(pl.Series(name, values, nan_to_null=True))
        else:
            columns.append(pl.Series(name, list(map(str, values)), pl.String).set(missing, None))
    return pl.LazyFrame(columns)


def _sas(source: Source, path: Path) -> pl.LazyFrame:
    import pyreadstat

    transport = path.suffix.lower() == ".xpt"
    if transport and path.stat().st_size % _XPT_RECORD_BYTES:  # the format has no row count to check
        raise InputError(f"{source.label} is cut short, or is not a SAS transport file; copy it again")
    read = pyreadstat.read_xport if transport else pyreadstat.read_sas7bdat
    try:
        frame: pl.DataFrame = read(path, output_format="polars", encoding=source.encoding)[0]
    except UnicodeError:  # a transport file does not name its encoding
        raise InputError(
            f"{source.label} holds text that is not UTF-8; name its encoding, such as --encoding windows-1252"
        ) from None
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"{source.label} cannot be read as a SAS file: {error}") from None
    return frame.lazy()


def _workbook(source: Source, path: Path, score: Score) -> Grid:
    from casesplit.data.workbook import read_sheets

    candidates = []
    for name, cells in read_sheets(source, path).items():
        rows = [[(cell or "").strip() for cell in row] for row in cells.head(HEADER_WITHIN_ROWS).rows()]
        if rows:
            index = max(range(len(rows)), key=lambda index: score(rows[index]))
            grid = Grid(rows[index], _typed(cells.slice(index + 1).lazy()).cells, first_row=index + 2)
            candidates.append((score(rows[index]), name, grid))
    if not candidates:
        raise InputError(f"{source.label} is empty")
    best, _, grid = max(candidates, key=lambda candidate: candidate[0])
    rivals = [quoted(name) for (named, _), name, _ in candidates if named == best[0] > 0]
    if len(rivals) > 1:
        raise InputError(f"{source.label} has such a table in the sheets {', '.join(rivals)}; choose with --sheet")
    return grid


def _encoding(source: Source, path: Path) -> str:
    import chardet

    raw = path.read_bytes()
    narrower = ["euc_kr", "tis-620"]  # each has a Windows superset
    encoding = chardet.detect(
        raw, max_bytes=len(raw) or 1, exclude_encodings=narrower, encoding_era=chardet.EncodingEra.MODERN_WEB
    )["encoding"]
    if encoding is None:
        raise InputError(f"{source.label} is not a text file; give a .csv, .tsv, .xlsx or .parquet file")
    return encoding


def _delimited(source: Source, text: TextIO, score: Score) -> Grid:
    lines = list(islice(iter(lambda: text.readline(100_000), ""), HEADER_WITHIN_ROWS))
    candidates = []
    for separator in [mark for mark in SEPARATORS if any(mark in line for line in lines)] or ",":
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        for index, row in enumerate(rows):
            if len(row) > MAX_COLUMNS:
                raise InputError(f"{source.label} has more than {MAX_COLUMNS:,} columns, which is the limit")
            headings = [" ".join(cell.split()) for cell in row]
            candidates.append((headings, separator, index, rows.line_num))
    if not any(any(headings) for headings, *_ in candidates):
        raise InputError(f"{source.label} is empty")
    headings, separator, index, lines_used = max(candidates, key=lambda candidate: score(candidate[0]))
    body = io.BytesIO()
    body.write("".join(lines[lines_used:]).encode())
    while chunk := text.read(1 << 22):
        body.write(chunk.encode())
    cells = pl.scan_csv(
        body.getvalue(),
        has_header=False,
        separator=separator,
        schema={str(position): pl.String for position in range(len(headings) + 1)},
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
        raise_if_empty=False,
    )
    return Grid(headings, cells, first_row=index + 2, separator=separator)
