"""The splits that fit a press release, in words and tables."""

import math
from collections.abc import Sequence

from casesplit.core.rounding import counted, number, percent, stated, versus
from casesplit.core.table import Table
from casesplit.inference.decoded_splits import USUAL_IMBALANCE, DecodedSplits, Nearest


def summary(decoded: DecodedSplits) -> str:
    arms = "With equal arms" if decoded.ratio == 1 else f"At an exposure ratio of {number(decoded.ratio)}"
    if decoded.nearest is not None:
        lead = f"The split is probably {versus(*decoded.nearest.split)}. " * decoded.nearest.is_ordinary
        return f"{lead}{arms}, no split rounds to {decoded.claim}. {_nearest(decoded.nearest)}"
    if not decoded.splits:
        return f"{arms}, no split fits."
    credible, first, last = decoded.analysis.credible, versus(*decoded.splits[0]), versus(*decoded.splits[-1])
    if len(decoded.splits) == 1:
        limits = f"{percent(credible.lower[0])} to {percent(credible.upper[0])}"
        return f"The split is {first}, vaccine v control. {arms}, only that fits. Its {credible.name} is {limits}."
    return (
        f"The split is between {first} and {last}, vaccine v control. {arms}, {len(decoded.splits):,} splits fit. "
        f"At worst, the {credible.name} is {percent(credible.lower[-1])} to {percent(credible.upper[-1])}."
    )


def rows(decoded: DecodedSplits) -> Table:
    table = decoded.analysis.rows()
    return Table("The nearest split" if decoded.nearest else "What each split implies", table.data, table.columns)


def tables(decoded: DecodedSplits) -> Sequence[Table]:
    return [rows(decoded)] if decoded.analysis.split.vaccine.size else []


def notes(decoded: DecodedSplits) -> Sequence[str]:
    return decoded.analysis.notes() if tables(decoded) else []


def methods(decoded: DecodedSplits) -> Sequence[str]:
    return [
        f"Every split of {counted(decoded.cases, 'case')} was compared with the reported VE ({decoded.claim}) at an "
        f"exposure ratio of {number(decoded.ratio)}. Bounds were taken as strict, and a figure as rounded to the "
        "digits reported.",
        *decoded.analysis.methods(),
    ]


def _nearest(nearest: Nearest) -> str:
    said = f"The nearest is {versus(*nearest.split)}, at {percent(nearest.ve, 2)}"
    if math.isnan(nearest.ratio):
        return f"{said}, and no exposure ratio makes it fit."
    ratios = f"{number(nearest.ratio)} ({number(nearest.lowest_ratio)} to {number(nearest.highest_ratio)})"
    said += f". An exposure ratio of {ratios} would explain it."
    if nearest.is_ordinary:
        return f"{said} That is an ordinary imbalance, so it fits."
    return (
        f"{said} That takes an imbalance of more than {stated(USUAL_IMBALANCE)}, so check the allocation, or "
        "whether the figure came from an adjusted model."
    )
