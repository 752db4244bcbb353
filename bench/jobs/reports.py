"""A long table in each format."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from bench.timing import Measurement, command


def _long_table(folder: Path) -> Iterator[Measurement]:
    rows, draw = 3_000, np.random.default_rng(1)
    table = {"label": [f"Site {row}" for row in range(rows)]}
    for arm, most in (("vaccine", 30), ("control", 200)):
        table |= {
            f"{arm}_cases": draw.integers(1, most, rows),
            f"{arm}_time": draw.uniform(900, 1100, rows),
            f"{arm}_participants": draw.integers(1900, 2000, rows),
        }
    pl.DataFrame(table).write_csv(folder / "sites.csv")
    for suffix in ("pdf", "docx", "rtf", "html"):
        timing = command(f"analyze {folder}/sites.csv --report {folder}/a.{suffix}", 3)
        yield Measurement(f"Report of {rows:,} rows, {suffix}, process", *timing, most_seconds=5, most_megabytes=1000)


def measurements(folder: Path) -> Iterator[Measurement]:
    yield from _long_table(folder)
