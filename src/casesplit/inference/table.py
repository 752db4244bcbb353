"""The analysis of each row of a table of counts, and of a few case splits side by side."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from casesplit.core import checks
from casesplit.core.content import Detail
from casesplit.core.defaults import DEFAULT_NULL
from casesplit.core.errors import InputError, quoted
from casesplit.core.options import Ratio, public
from casesplit.core.result import Result
from casesplit.core.rounding import prose_percents, versus
from casesplit.core.split import case_split
from casesplit.core.table import Column, Table
from casesplit.data.counts import CountTable, read_counts
from casesplit.data.source import TableLike
from casesplit.inference import analysis_text
from casesplit.inference.analysis import Analysis, analyze_split
from casesplit.inference.analysis_text import assumptions
from casesplit.inference.efficacy_table import EfficacyRows
from casesplit.inference.settings import Options, Settings, settings_for_counts
from casesplit.priors.spec import DEFAULT_PRIOR

_JSON_ROWS_AT_ONCE = 20_000
MAX_COMPARED = 20
_SPLIT = re.compile(r"(\d{1,15})(?:\s*(?:versus|vs?\.?|:)\s*|\s+)(\d{1,15})(?:[,;]?\s+|$)", re.IGNORECASE)


@dataclass(frozen=True, eq=False, repr=False)
class TableAnalysis(Result):
    """`analysis` holds one array for each figure; `result[i]` is the analysis of one row."""

    table: CountTable
    analysis: Analysis

    def __len__(self) -> int:
        return len(self.table.labels)

    def __getitem__(self, index: int) -> Analysis:
        return analyze_split(self.table.split.take(index), self.analysis.settings)

    @property
    def title(self) -> str:
        return self.analysis.title

    def summary(self) -> str:
        return (self[0] if len(self) == 1 else self.analysis).summary()

    @cached_property
    def efficacy(self) -> EfficacyRows:
        table = self.table
        return self.analysis.efficacy_rows(table.labels.to_list(), table.groups.to_list(), table.time_unit)

    def rows(self) -> Table:
        estimates = self.analysis.rows()
        data = {"group": self.table.groups, "label": self.table.labels, **estimates.data}
        return Table("Efficacy by row", data, [Column("Label", "label"), *estimates.columns], group="group")

    def tables(self) -> Sequence[Table]:
        if not self._has_denominators:
            return [self.rows()]
        columns = [Column("", "label"), *analysis_text.columns(self.analysis, with_estimate=False)]
        tests = replace(self.rows(), title="P-values and Bayesian analysis", columns=columns)
        return [self.efficacy.table(), tests.as_detail() if self._tests_are_a_detail else tests]

    @property
    def _has_denominators(self) -> bool:
        return self.efficacy.has_time or self.efficacy.has_participants

    @property
    def _tests_are_a_detail(self) -> bool:
        """Whether the p-values and posteriors have a table to themselves, and no option has asked about them."""
        chosen = self.analysis.settings
        asked = chosen.prior.spec != DEFAULT_PRIOR or chosen.null != DEFAULT_NULL
        return self._has_denominators and not (asked or chosen.thresholds or chosen.two_part_rule_set)

    def columns(self) -> Mapping[str, str]:
        return self.table.columns

    def notes(self) -> Sequence[str]:
        prior, *others = self.analysis.notes()
        return [Detail(prior) if self._tests_are_a_detail else prior, *others, *self.table.notes]

    def methods(self) -> Sequence[str]:
        return self.analysis.methods()

    def charts(self) -> Sequence[str]:
        return ["forest"]

    def fields(self) -> Mapping[str, Any]:
        return {"rows": [row for frame in self._nested_frames() for row in frame.to_dicts()]}

    def json_pieces(self) -> Iterator[str]:
        """The same object as `fields`, a slice at a time, so that a million rows fit in memory."""
        yield '{"rows": ['
        for index, frame in enumerate(self._nested_frames()):
            yield ("," if index else "") + frame.write_json()[1:-1]
        yield "], " + json.dumps(self.reading_fields())[1:]

    def _nested_frames(self) -> Iterator[pl.DataFrame]:
        fields = self.analysis.fields()
        for start in range(0, len(self), _JSON_ROWS_AT_ONCE):
            rows = slice(start, start + _JSON_ROWS_AT_ONCE)
            frame = pl.DataFrame({"label": self.table.labels[rows], "group": self.table.groups[rows]})
            yield frame.with_columns(**{key: _column(value, rows) for key, value in fields.items()})


def _column(value: Any, rows: slice) -> pl.Expr:
    """A field of the analysis as a polars column for these rows; a dict becomes a struct."""
    if isinstance(value, dict):
        return pl.struct(_column(item, rows).alias(key) for key, item in value.items())
    if isinstance(value, np.ndarray):
        return pl.lit(pl.Series(value[rows].tolist() if value.dtype == object else value[rows]))
    return pl.lit(value)


@public()
def analyze_table(table: TableLike, *, ratio: Ratio | None = None, **options: Unpack[Options]) -> TableAnalysis:
    """Analyse each row of a table of case counts.

    Args:
        table: A split in each row: vaccine_cases and control_cases, with person-time or participants if known.
        ratio: The allocation ratio, vaccine to control, for rows with no person-time, participants or ratio.
        **options: The options of `analyze`.

    Returns:
        `result[i]` is the analysis of one row, and `result.analysis` holds an array for each figure.

    Examples:
        >>> from casesplit.core.files import example
        >>> round(analyze_table(example("pfizer-subgroups.csv"))[0].ve, 3)
        0.95
    """
    choices = settings_for_counts(**options)
    counts = read_counts(table, ratio=None if ratio is None else checks.amount("ratio", ratio))
    return TableAnalysis(counts, analyze_split(counts.split, choices, counts.row_name))


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(TableAnalysis):
    """Several splits under one prior. `analysis` holds an array for each figure."""

    title = "Results compared"
    _tests_are_a_detail = False

    def summary(self) -> str:
        credible = self.analysis.credible
        percents = map(prose_percents, credible.median, credible.lower, credible.upper)
        rows = zip(self.table.labels, self.analysis.has_cases, percents, strict=True)
        results = "; ".join(
            f"{median} ({lower} to {upper}) for {label}" if has_cases else f"only the prior's for {label}"
            for label, has_cases, (median, lower, upper) in rows
        )
        return f"The posterior median VE, with its {credible.name}, is {results}.{assumptions(self.analysis)}"

    def rows(self) -> Table:
        table = super().rows()
        splits = list(map(versus, table.data["vaccine_cases"], table.data["control_cases"]))
        if self.table.labels.to_list() == splits:  # the labels would only repeat the cases
            table = replace(table, columns=[column for column in table.columns if column.keys != "label"])
        return replace(table, title="Each result")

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
        ratio: The allocation ratio, vaccine to control, such as 2:1. Give one for all the splits, or one for each.
        **options: The options of `analyze`.

    Returns:
        What `analyze_table` gives, with a chart of the posteriors.

    Examples:
        >>> compare([(3, 91), (8, 86), (47, 47)]).analysis.credible.lower.round(3)
        array([ 0.907,  0.816, -0.487])
    """
    labels = [labels] if isinstance(labels, str) else labels
    ratios = (
        [] if ratio is None else [checks.amount("ratio", value) for value in np.ravel(np.array(ratio, dtype=object))]
    )
    pairs = _pairs(splits)
    if pairs is None:
        if labels or len(ratios) > 1:
            raise InputError("a table gives its labels and each row's ratio in its columns", field="labels")
        return _comparison(read_counts(splits, ratio=ratios[0] if ratios else None), settings_for_counts(**options))
    if len(ratios) not in (0, 1, len(pairs)):
        problem = f"there are {len(pairs)} splits and {len(ratios)} ratios"
        raise InputError(problem, "give one ratio, or one for each", "ratio")
    split = case_split([pair[0] for pair in pairs], [pair[1] for pair in pairs], ratio=ratios or None).flat()
    if len(labels) not in (0, split.vaccine.size):
        raise InputError(f"there are {split.vaccine.size} splits and {len(labels)} labels; give one label for each")
    names = [str(label) for label in labels] or list(map(versus, split.vaccine, split.control))
    return _comparison(
        CountTable(split, pl.Series(names), pl.Series([""] * len(names))), settings_for_counts(**options)
    )


def _pairs(splits: Any) -> list[tuple[Any, Any]] | None:
    """The (vaccine, control) pairs in text such as "3v91 8v86" or in a sequence; None for a table or its path."""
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


def _comparison(table: CountTable, chosen: Settings) -> Comparison:
    if not 2 <= len(table.labels) <= MAX_COMPARED:
        raise InputError(
            f"compare takes 2 to {MAX_COMPARED} splits, not {len(table.labels):,}; analyze takes any number"
        )
    return Comparison(table, analyze_split(table.split, chosen, table.row_name))
