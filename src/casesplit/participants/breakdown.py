"""The analysis of several parts of a cohort side by side: subgroups, populations or time windows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from casesplit.core.arrays import Bools, Floats
from casesplit.core.result import Result
from casesplit.core.rounding import number, percent, percent_range, stated, versus
from casesplit.core.split import ARMS, CaseSplit
from casesplit.core.table import Column, Table
from casesplit.data.counts import CountTable
from casesplit.inference.settings import Settings
from casesplit.inference.table import TableAnalysis, analyze_counts
from casesplit.participants.cox import ModelEstimate

_KINDS = ("cases", "time", "participants")


@dataclass(frozen=True, eq=False)
class Part:
    """`totals` are as `Sample.totals` gives them."""

    group: str
    label: str
    totals: Floats
    cox: ModelEstimate | None = None

    def counts(self) -> dict[str, Any]:
        return {
            f"{arm}_{kind}": float(value) if kind == "time" else int(value)
            for kind, pair in zip(_KINDS, self.totals, strict=True)
            for arm, value in zip(ARMS, pair, strict=True)
        }


def split_of(totals: Floats) -> CaseSplit:
    """From the totals of one part, or of several along a last axis."""
    cases, time, people = ((np.asarray(vaccine), np.asarray(control)) for vaccine, control in totals)
    return CaseSplit(cases[0].astype(np.int64), cases[1].astype(np.int64), time, people, np.full_like(time[0], np.nan))


def _time_pair(vaccine: float, control: float) -> str:
    return f"{number(vaccine, 5)} v {number(control, 5)}"


@dataclass(frozen=True, eq=False, repr=False)
class Breakdown(Result):
    """`kind` says what the parts are. A part with no person-time in an arm has counts, but no estimate."""

    kind: str
    parts: Sequence[Part]
    settings: Settings

    @cached_property
    def estimable(self) -> Bools:
        return np.array([part.totals[1].all() for part in self.parts])

    @cached_property
    def analysis(self) -> TableAnalysis:
        """The analysis of the estimable parts."""
        kept = [part for part, estimable in zip(self.parts, self.estimable, strict=True) if estimable]
        totals = np.reshape([part.totals for part in kept], (-1, 3, 2)).transpose(1, 2, 0)
        labels = pl.Series([part.label for part in kept], dtype=pl.String)
        groups = pl.Series([part.group for part in kept], dtype=pl.String)
        return analyze_counts(CountTable(split_of(totals), labels, groups), self.settings)

    @property
    def title(self) -> str:
        return f"Efficacy by {self.kind}"

    def summary(self) -> str:
        return self.analysis.summary()

    def rows(self) -> Table:
        figures = self.analysis.rows()
        positions = np.cumsum(self.estimable) - 1

        def spread(values: Any) -> list[Any]:
            known = list(values.tolist() if isinstance(values, np.ndarray) else values)
            return [known[at] if estimable else None for at, estimable in zip(positions, self.estimable, strict=True)]

        own = [
            {"group": part.group, "label": part.label, **part.counts()}
            | ({f"cox_{key}": value for key, value in vars(part.cox).items()} if part.cox else {})
            for part in self.parts
        ]
        data = {key: spread(values) for key, values in figures.data.items()}
        data |= {key: [row[key] for row in own] for key in own[0]}
        shown = [column for column in figures.columns if column.keys not in ("group", "label", "fda_rule_met")]
        return Table(self.title, data, [*self._names(), *shown])

    def _names(self) -> list[Column]:
        groups = [Column("", "group")] if any(part.group for part in self.parts) else []
        return [*groups, Column(self.kind.capitalize(), "label")]

    def tables(self) -> Sequence[Table]:
        rows = self.rows()
        columns = [
            *self._names(),
            Column("Participants", ("vaccine_participants", "control_participants"), versus),
            Column("Person-time", ("vaccine_time", "control_time"), _time_pair),
        ]
        title = f"Surveillance by {self.kind}, vaccine v control"
        if self.parts[0].cox:
            title = f"Surveillance and Cox VE by {self.kind}"
            interval = f"{stated(self.settings.level)} confidence interval"
            columns += [
                Column("Cox VE", "cox_ve", percent),
                Column(interval, ("cox_lower", "cox_upper"), percent_range),
            ]
        return [rows, Table(title, {key: rows.data[key] for key in _keys(columns)}, columns)]

    def notes(self) -> Sequence[str]:
        return [] if self.estimable.all() else [f"A {self.kind} with no person-time in an arm has no estimate."]

    def methods(self) -> Sequence[str]:
        return self.analysis.methods()

    def fields(self) -> Mapping[str, Any]:
        figures = iter(self.analysis.fields()["rows"])
        blank = {"ve": None, "credible": None, "confidence": None}
        rows = [
            {"label": part.label, "group": part.group, **(next(figures) if estimable else blank), **part.counts()}
            | ({"cox": part.cox} if part.cox else {})
            for part, estimable in zip(self.parts, self.estimable, strict=True)
        ]
        return {"rows": rows}

    def charts(self) -> Sequence[str]:
        return ["forest"] if self.estimable.any() else []

    def subject_of(self, chart: str) -> Result:
        return self.analysis


def _keys(columns: Sequence[Column]) -> list[str]:
    return [key for column in columns for key in ((column.keys,) if isinstance(column.keys, str) else column.keys)]
