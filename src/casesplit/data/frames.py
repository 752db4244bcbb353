"""Writing a table of our own values for another command to read."""

import io
from pathlib import Path

import polars as pl

FRAME_FORMATS = (".csv", ".parquet")


def write_frame(frame: pl.DataFrame, draft: Path) -> None:
    """`draft` comes from `core.files.written`."""
    # Polars reports a full disk as an error of its own, so Python does the writing and `written` sees the OSError.
    content = io.BytesIO()
    if draft.suffix == ".csv":
        frame.fill_nan(None).write_csv(content)
    else:
        frame.write_parquet(content)
    draft.write_bytes(content.getbuffer())
