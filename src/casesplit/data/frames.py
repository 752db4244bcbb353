"""Writing a table of our own values for another command to read."""

from pathlib import Path

import polars as pl

FRAME_FORMATS = (".csv", ".parquet")


def write_frame(frame: pl.DataFrame, draft: Path) -> None:
    """`draft` comes from `core.files.written`."""
    with draft.open("wb") as file:
        if draft.suffix == ".csv":
            frame.fill_nan(None).write_csv(file)
        else:
            frame.write_parquet(file)
