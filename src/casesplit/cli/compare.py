"""casesplit compare"""

import re
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from casesplit.cli.options import DEFAULT_ANALYSIS, DEFAULT_READING, AnalysisOptions, Reading
from casesplit.cli.output import TERMINAL, Output
from casesplit.core.errors import InputError, quoted

_SPLIT = re.compile(r"(\d{1,15})(?:\s*(?:vs?|:)\s*|\s+)(\d{1,15})(?:,?\s+|$)", re.IGNORECASE)


def compare(
    splits: Annotated[list[str], Parameter(name="SPLITS|TABLE")],
    /,
    *,
    labels: Annotated[tuple[str, ...], Parameter(consume_multiple=True, show_default=False)] = (),
    ratio: Annotated[tuple[float, ...], Parameter(consume_multiple=True, show_default=False)] = (),
    analysis: AnalysisOptions = DEFAULT_ANALYSIS,
    reading: Reading = DEFAULT_READING,
    output: Output = TERMINAL,
) -> None:
    """
    Parameters
    ----------
    splits
        Splits with the vaccine arm first, as in 3v91 8v86 47v47; or a table with a split in each row.
    labels
        A name for each split.
    ratio
        Vaccine exposure over control exposure: one for all, or one for each split.
    """
    from casesplit.data.counts import read_counts
    from casesplit.inference import comparison
    from casesplit.inference.settings import settings

    text = " ".join(splits).strip()
    if len(splits) == 1 and Path(text).suffix:
        if labels or len(ratio) > 1:
            raise InputError("a table gives its labels and each row's ratio in its columns")
        table = read_counts(reading.source(Path(text)), ratio=ratio[0] if ratio else None)
        output.deliver(comparison.compare_counts(table, settings(**analysis.keywords())), [Path(text)])
        return
    if _SPLIT.sub("", text):
        raise InputError(f"the splits are {quoted(text)}; write pairs of whole numbers, as in 3v91 8v86")
    pairs = [(int(vaccine), int(control)) for vaccine, control in _SPLIT.findall(text)]
    output.deliver(comparison.compare(pairs, labels=labels, ratio=ratio or None, **analysis.keywords()))
