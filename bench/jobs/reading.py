"""Reading a participant table whose leftover columns must be checked, beside R survival."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

import casesplit as cs
from bench.jobs.participants import _DATED, _R, _R_DATED
from bench.timing import Measurement, command, r_process


def measurements(folder: Path) -> Iterator[Measurement]:
    """Ids under an unknown heading and an empty column each have to be read in full, and so do quotation marks."""
    path = folder / "leftovers.csv"
    table = cs.synthetic(1_000_000, sites=50).rename({"id": "code"})
    table = table.with_columns(second_dose=pl.col("dose_date") + pl.duration(days=21), remark=None)
    table.write_csv(path, quote_style="non_numeric")
    yield Measurement(
        "`cohort`, stratified Cox, 1,000,000 rows, quoted, with leftovers to check, process",
        *command(f"cohort {path} {_DATED}"),
        "`fread` and `coxph`",
        r_process(f"{_R.format(path)}; {_R_DATED}", 3),
        least_ratio=4,
    )
    path.unlink()
