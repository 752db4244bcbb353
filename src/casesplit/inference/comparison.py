"""Several results side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from casesplit.core import checks
from casesplit.core.errors import InputError
from casesplit.core.rounding import prose_percents, versus
from casesplit.core.split import case_split
from casesplit.core.table import Table
from casesplit.data.counts import CountTable
from casesplit.inference.settings import Options, Settings, settings
from casesplit.inference.table import TableAnalysis, analyze_counts

MAX_COMPARED = 20


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(TableAnalysis):
    @property
    def title(self) -> str:
        return "Results compared"

    def summary(self) -> str:
        credible = self.analysis.credible
        figures = map(prose_percents, credible.median, credible.lower, credible.upper)
        each = (
            f"{median} ({lower} to {upper}) for {label}"
            for label, (median, lower, upper) in zip(self.table.labels, figures, strict=True)
        )
        return f"The posterior median of VE, with its {credible.name}, is {'; '.join(each)}."

    def rows(self) -> Table:
        table = super().rows()
        is_bare = self.table.labels.to_list() == list(
            map(versus, table.data["vaccine_cases"], table.data["control_cases"])
        )
        return Table("Each result", table.data, table.columns[1:] if is_bare else table.columns)

    def charts(self) -> Sequence[str]:
        return ["comparison", "forest"]


def compare(
    splits: Sequence[tuple[int, int]],
    *,
    labels: Sequence[str] = (),
    ratio: ArrayLike | None = None,
    **options: Unpack[Options],
) -> Comparison:
    """Analyse each (vaccine, control) pair under one prior. `ratio` is one exposure ratio, or one for each.

    >>> compare([(3, 91), (8, 86), (47, 47)]).analysis.credible.lower.round(3)
    array([ 0.907,  0.816, -0.487])
    """
    pairs = [checks.pair("a split", pair) for pair in splits]
    if ratio is not None and np.size(ratio) not in (1, len(pairs)):
        raise InputError(f"there are {len(pairs)} splits and {np.size(ratio)} ratios; give one ratio, or one for each")
    split = case_split([pair[0] for pair in pairs], [pair[1] for pair in pairs], ratio=ratio).flat()
    if len(labels) not in (0, split.vaccine.size):
        raise InputError(f"there are {split.vaccine.size} splits and {len(labels)} labels; give one label for each")
    names = [str(label) for label in labels] or list(map(versus, split.vaccine, split.control))
    return compare_counts(CountTable(split, pl.Series(names), pl.Series([""] * len(names))), settings(**options))


def compare_counts(table: CountTable, chosen: Settings) -> Comparison:
    if not 2 <= len(table.labels) <= MAX_COMPARED:
        raise InputError(
            f"compare takes 2 to {MAX_COMPARED} splits, not {len(table.labels):,}; analyze takes any number"
        )
    return Comparison(table, analyze_counts(table, chosen).analysis)
