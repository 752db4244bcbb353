"""Several results side by side."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from casesplit.core import checks
from casesplit.core.errors import InputError, quoted
from casesplit.core.options import Ratio, public
from casesplit.core.rounding import prose_percents, versus
from casesplit.core.split import case_split
from casesplit.core.table import Table
from casesplit.data.counts import CountTable, read_counts
from casesplit.data.source import TableLike
from casesplit.inference.analysis_text import assumptions
from casesplit.inference.settings import Options, Settings, settings
from casesplit.inference.table import TableAnalysis, analyze_counts

MAX_COMPARED = 20
_SPLIT = re.compile(r"(\d{1,15})(?:\s*(?:versus|vs?\.?|:)\s*|\s+)(\d{1,15})(?:[,;]?\s+|$)", re.IGNORECASE)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(TableAnalysis):
    """Several splits under one prior. `analysis` holds an array for each figure."""

    @property
    def title(self) -> str:
        return "Results compared"

    def summary(self) -> str:
        credible = self.analysis.credible
        figures = map(prose_percents, credible.median, credible.lower, credible.upper)
        each = (
            f"{median} ({lower} to {upper}) for {label}" if seen else f"only the prior's for {label}"
            for label, seen, (median, lower, upper) in zip(
                self.table.labels, self.analysis.has_cases, figures, strict=True
            )
        )
        return (
            f"The posterior median of VE, with its {credible.name}, is {'; '.join(each)}.{assumptions(self.analysis)}"
        )

    def rows(self) -> Table:
        table = super().rows()
        is_bare = self.table.labels.to_list() == list(
            map(versus, table.data["vaccine_cases"], table.data["control_cases"])
        )
        return replace(table, title="Each result", columns=table.columns[1:] if is_bare else table.columns)

    def tables(self) -> Sequence[Table]:
        return [self.rows()]

    def charts(self) -> Sequence[str]:
        return ["comparison", "forest"]


@public()
def compare(
    splits: Sequence[tuple[int, int]] | str | TableLike,
    *,
    labels: str | Sequence[str] = (),
    ratio: Ratio | Sequence[Ratio] | None = None,
    **options: Unpack[Options],
) -> Comparison:
    """Show several case splits side by side, under one prior.

    Args:
        splits: (vaccine, control) pairs; text with the vaccine arm first, as in 3v91 8v86; or a table of splits.
        labels: A name for each split.
        ratio: Vaccine exposure over control exposure: one for all, or one for each split.
        **options: The options of `analyze`.

    Returns:
        What `analyze_table` gives, with a chart of the posteriors.

    Examples:
        >>> compare([(3, 91), (8, 86), (47, 47)]).analysis.credible.lower.round(3)
        array([ 0.907,  0.816, -0.487])
    """
    labels = [labels] if isinstance(labels, str) else labels
    ratios = [] if ratio is None else [checks.amount("ratio", each) for each in np.ravel(np.array(ratio, dtype=object))]
    pairs = _pairs(splits)
    if pairs is None:
        if labels or len(ratios) > 1:
            raise InputError("a table gives its labels and each row's ratio in its columns", field="labels")
        return compare_counts(read_counts(splits, ratio=ratios[0] if ratios else None), settings(**options))
    if len(ratios) not in (0, 1, len(pairs)):
        problem = f"there are {len(pairs)} splits and {len(ratios)} ratios"
        raise InputError(problem, "give one ratio, or one for each", "ratio")
    split = case_split([pair[0] for pair in pairs], [pair[1] for pair in pairs], ratio=ratios or None).flat()
    if len(labels) not in (0, split.vaccine.size):
        raise InputError(f"there are {split.vaccine.size} splits and {len(labels)} labels; give one label for each")
    names = [str(label) for label in labels] or list(map(versus, split.vaccine, split.control))
    return compare_counts(CountTable(split, pl.Series(names), pl.Series([""] * len(names))), settings(**options))


def _pairs(splits: Any) -> list[tuple[Any, Any]] | None:
    """None for a table."""
    if isinstance(splits, str) and not Path(splits).suffix[1:2].isalpha():
        if _SPLIT.sub("", splits.strip()):
            raise InputError(
                f"the splits are {quoted(splits)}", "write pairs of whole numbers, as in 3v91 8v86", "splits"
            )
        return _SPLIT.findall(splits.strip())
    if isinstance(splits, Sequence | np.ndarray | Iterator) and not isinstance(splits, str):
        rows = list(splits)
        return None if rows and isinstance(rows[0], Mapping) else [checks.pair("a split", pair) for pair in rows]
    return None


def compare_counts(table: CountTable, chosen: Settings) -> Comparison:
    if not 2 <= len(table.labels) <= MAX_COMPARED:
        raise InputError(
            f"compare takes 2 to {MAX_COMPARED} splits, not {len(table.labels):,}; analyze takes any number"
        )
    return Comparison(table, analyze_counts(table, chosen).analysis)
