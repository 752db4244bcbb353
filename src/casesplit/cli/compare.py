"""casesplit compare. It has a module to itself, since it loads libraries that its neighbours do not need."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import casesplit as cs
from casesplit.cli.options import DEFAULT_READING, Reading, options_of
from casesplit.cli.output import TERMINAL, Output


@options_of(cs.compare)
def compare(
    *splits: Annotated[str, Parameter(name="SPLITS|TABLE")],
    reading: Reading = DEFAULT_READING,
    output: Output = TERMINAL,
    **options: Any,
) -> None:
    """
    Parameters
    ----------
    splits
        Case splits with the vaccine arm first, as in 3v91 8v86 47v47; or a table with a split in each row.
    """
    files = [Path(splits[0])] if len(splits) == 1 and Path(splits[0]).suffix else []
    output.deliver(cs.compare(reading.source(files[0]) if files else " ".join(splits), **options), files)
