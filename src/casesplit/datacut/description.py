"""The tables that describe a trial's participants, pooled or by arm. They hold counts and summaries only."""

import datetime
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.core.rounding import ABSENT, count_with_percent, counted, decimal, percent, rate, whole
from casesplit.core.table import Column, Table
from casesplit.datacut.flow import Group
from casesplit.datacut.participants import BASELINE

EVERYONE = "All participants randomised by the data cut"
MAX_CATEGORIES = 50  # of a baseline column; one with more is free text or an id
MAX_SITES = 2_000
_DAY, _MONTH = np.timedelta64(1, "D"), np.timedelta64(1, "M")
_MOST_MONTHS = 36  # a longer enrolment is shown by quarter
_FOLLOW_UP_MONTHS = (1, 2, 3, 6, 12, 24, 36, 60)
_DAYS_A_YEAR = 365.25
_MISSING = "Missing"
_TERMS = "SD: standard deviation. Q1, Q3: first and third quartiles."

Days = NDArray[np.datetime64]


class Measure(NamedTuple):
    """A row of a table: `cell` words it for the participants of one column. Without `cell` it only heads others."""

    label: str
    cell: Callable[[Bools], str] | None = None
    depth: int = 0


@dataclass(frozen=True, eq=False)
class Description:
    """`arms` picks each arm's rows of `people`, by the name to print. Without it, every table is pooled."""

    people: pl.DataFrame
    cut: datetime.date
    arms: Mapping[str, Bools] | None = None

    @cached_property
    def _columns(self) -> list[tuple[str, Bools]]:
        everyone = np.ones(self.people.height, dtype=bool)
        named = [*self.arms.items(), ("Total", everyone)] if self.arms else [("All participants", everyone)]
        return [(f"{name} (N = {members.sum():,})", members) for name, members in named]

    def _table(self, title: str, heading: str, measures: Sequence[Measure], *footnotes: str) -> Table:
        data: dict[str, Any] = {
            "label": [measure.label for measure in measures],
            "depth": [measure.depth for measure in measures],
        }
        columns = [Column(heading, "label")]
        for index, (name, members) in enumerate(self._columns):
            data[f"column_{index}"] = [measure.cell(members) if measure.cell else "" for measure in measures]
            columns.append(Column(name, f"column_{index}", str))
        return Table(title, data, columns, indent="depth", population=EVERYONE, footnotes=footnotes)

    def counts(self, title: str, groups: Sequence[Group], *footnotes: str) -> Table:
        """How many of each column's participants are in each group, and what percentage that is."""
        measures = [Measure(label, None if rows is None else _share(rows), depth) for label, rows, depth in groups]
        return self._table(title, "n (%)", measures, *footnotes)

    def enrolled_by(self, days: Days, members: Bools | None = None) -> Ints:
        """How many had been randomised by the end of each day. Those with no date count from the cut."""
        dates = self.people["randomised"].fill_null(self.cut).clip(upper_bound=self.cut).to_numpy()
        return np.searchsorted(np.sort(dates if members is None else dates[members]), days, side="right")

    def enrolment(self, planned: Callable[[Days], Floats | None]) -> Table:
        """Month by month, up to the last in which anyone enrolled or was to. `planned` gives the plan's totals."""
        last = np.datetime64(self.cut)
        first = min(self.people["randomised"].drop_nulls().to_numpy().min(), last)
        months = np.arange(first.astype("datetime64[M]"), last.astype("datetime64[M]") + _MONTH)
        if months.size > _MOST_MONTHS:
            months = months[(months.astype(int) % 3 == 2) | (months == months[-1])]
        ends = np.minimum((months + _MONTH).astype("datetime64[D]") - _DAY, last)
        total, plan = self.enrolled_by(ends), planned(ends)
        moving = np.diff(total, prepend=0) + (0 if plan is None else np.diff(np.rint(plan), prepend=0))
        shown = slice(np.flatnonzero(moving)[-1] + 1)
        data: dict[str, Any] = {"date": ends[shown].tolist(), "new": np.diff(total, prepend=0)[shown]}
        columns = [Column("Up to", "date"), Column("Newly randomised", "new", whole)]
        for index, (name, members) in enumerate(self._columns):
            data[f"column_{index}"] = self.enrolled_by(ends[shown], members)
            columns.append(Column(name, f"column_{index}", whole, span="Cumulative number randomised"))
        footnotes = [] if shown.stop == ends.size else ["No participant has been randomised since the last date shown."]
        if undated := self.people["randomised"].null_count():
            footnotes.append(f"The last row includes {counted(undated, 'participant')} with no recorded date.")
        if plan is None:
            footnotes.append("The plan gives no enrolment schedule to compare with.")
        else:
            data |= {"planned": plan[shown], "of_plan": (total / np.where(plan >= 0.5, plan, np.nan))[shown]}
            columns += [Column("Planned", "planned", whole), Column("Actual / planned", "of_plan", percent)]
        return Table(
            "Enrolment against plan" if "planned" in data else "Enrolment",
            data,
            columns,
            population=EVERYONE,
            footnotes=footnotes,
        )

    def sites(self, label: str) -> Table | None:
        if "site" not in self.people.columns or self.people["site"].is_null().all():
            return None
        return self._table("Enrolment by site", f"{label}, n (%)", list(_categories(self.people["site"], MAX_SITES, 0)))

    def cases(self, endpoints: Mapping[str, pl.DataFrame], planned_totals: Sequence[int | None]) -> Table:
        """Those at risk of each endpoint, and its cases, from its outcomes in rows that go with `people`."""
        outcomes = list(endpoints.values())
        data: dict[str, Any] = {"endpoint": list(endpoints)}
        columns = [Column("Endpoint", "endpoint")]
        for index, (name, members) in enumerate(self._columns):
            data[f"at_risk_{index}"] = [(rows["reason"].filter(members) == "analysed").sum() for rows in outcomes]
            data[f"cases_{index}"] = [rows["cases"].filter(members).sum() for rows in outcomes]
            columns.append(Column("At risk", f"at_risk_{index}", whole, span=name))
            columns.append(Column("Cases", f"cases_{index}", whole, span=name))
        cases, footnotes = np.array([rows["cases"].sum() for rows in outcomes]), []
        if not self.arms:
            data["years"] = years = np.array([rows["days"].sum() for rows in outcomes]) / _DAYS_A_YEAR
            data["rate"] = 1000 * cases / np.where(years > 0, years, np.nan)
            columns += [Column("Person-years", "years", decimal, span=name), Column("Rate", "rate", rate, span=name)]
            footnotes.append("Rate: cases per 1,000 person-years.")
        if any(planned_totals):
            data["planned"] = planned = np.array([total or np.nan for total in planned_totals])
            data["share"] = cases / planned
            columns += [Column("Planned cases", "planned", whole), Column("Information fraction", "share", percent)]
        return Table("Cases of each endpoint", data, columns, population=EVERYONE, footnotes=footnotes)

    def baseline(self, labels: Mapping[str, str]) -> Table | None:
        """`labels` gives the name to print for each of the user's columns."""
        measures = []
        for heading, label in labels.items():
            values = self.people[BASELINE + heading]
            if values.dtype.is_numeric() and values.drop_nulls().n_unique() > 2:
                measures += [Measure(label), *_summaries(values.cast(pl.Float64).to_numpy())]
            else:
                measures += [Measure(f"{label}, n (%)"), *_categories(values, MAX_CATEGORIES, 1)]
        return self._table("Baseline characteristics", "", measures, _TERMS) if measures else None

    def follow_up(self) -> Table:
        length = pl.min_horizontal("left", pl.lit(self.cut)) - pl.col("randomised")
        days = self.people.select(length.dt.total_days().clip(0).cast(pl.Float64)).to_series().to_numpy()
        months = days * 12 / _DAYS_A_YEAR
        measures = [Measure("Person-years", lambda members: decimal(np.nansum(days[members]) / _DAYS_A_YEAR))]
        measures += [Measure("Follow-up per participant, months"), *_summaries(months, 1)]
        if reached := [least for least in _FOLLOW_UP_MONTHS if (months >= least).any()]:
            measures.append(Measure("Followed for at least, n (%)"))
            measures += [Measure(counted(least, "month"), _share(months >= least), 1) for least in reached]
        window = (
            "Follow-up runs from randomisation to the earlier of study exit and the data cut. A month is 30.44 days."
        )
        return self._table("Follow-up", "", measures, window, _TERMS)


def _share(rows: Bools) -> Callable[[Bools], str]:
    return lambda members: count_with_percent(int(np.count_nonzero(rows & members)), int(np.count_nonzero(members)))


def _natural_order(label: str) -> tuple[int | str, ...]:
    """Site 2 comes before site 10."""
    parts = re.split(r"(\d{1,18})", label)
    return tuple(int(part) if index % 2 else part.casefold() for index, part in enumerate(parts))


def _categories(values: pl.Series, most: int, depth: int) -> Iterator[Measure]:
    """A row for each value, unless there are more than `most`."""
    text = values.cast(pl.String).str.strip_suffix(".0") if values.dtype.is_float() else values.cast(pl.String)
    labels = sorted(text.drop_nulls().unique().sort(), key=_natural_order)
    # Values that mostly belong to one person each would be those people's rows.
    if len(labels) > most or 2 * (text.is_unique() & text.is_not_null()).sum() > max(text.count(), 2):
        yield Measure(f"Not shown: its {len(labels):,} values are not categories", depth=depth)
        return
    codes = text.cast(pl.Enum(labels)).to_physical().cast(pl.Int32).fill_null(len(labels)).to_numpy()
    counts_by_column: dict[int, Ints] = {}  # with 2,000 sites, counting for each cell anew would be slow

    def cell(code: int, members: Bools) -> str:
        if id(members) not in counts_by_column:
            counts_by_column[id(members)] = np.bincount(codes[members], minlength=len(labels) + 1)
        counts = counts_by_column[id(members)]
        return count_with_percent(counts[code], counts.sum())

    for code, label in enumerate([*labels, _MISSING] if text.has_nulls() else labels):
        yield Measure(label, partial(cell, code), depth)


def _decimals_of(values: Floats) -> int:
    """As many decimals as the data have, up to 3; or else enough for three significant figures."""
    for decimals in range(4):
        if np.allclose(values, values.round(decimals), rtol=1e-12, atol=0):
            return decimals
    return int(np.clip(2 - np.floor(np.log10(np.abs(values).mean())), 0, 6))


def _summaries(values: Floats, places: int | None = None) -> Iterator[Measure]:
    """Mean, quartiles and limits. Unless `places` says, the limits have the data's decimals and the rest one more."""
    known = np.isfinite(values)
    of_limits = _decimals_of(values[known]) if places is None else places
    of_averages = of_limits + 1 if places is None else places

    def measure(label: str, pattern: str, decimals: int, statistics: Callable[[Floats], Sequence[float]]) -> Measure:
        def cell(members: Bools) -> str:
            # Sorted, so that the order of the rows cannot move a sum's last digit.
            if not (sample := np.sort(values[members & known])).size:
                return ABSENT
            shown = (decimal(x, decimals) for x in statistics(sample))
            return pattern.format(*shown)

        return Measure(label, cell, 1)

    yield measure("Mean (SD)", "{} ({})", of_averages, _mean_and_sd)
    yield measure("Median (Q1, Q3)", "{} ({}, {})", of_averages, _quartiles)
    yield measure("Minimum, maximum", "{}, {}", of_limits, lambda sample: [sample[0], sample[-1]])
    if not known.all():
        yield Measure(f"{_MISSING}, n (%)", _share(~known), 1)


def _mean_and_sd(sample: Floats) -> list[float]:
    return [sample.mean(), sample.std(ddof=1) if sample.size > 1 else np.nan]


def _quartiles(sample: Floats) -> list[float]:
    """The median, Q1 and Q3 by SAS's default, which is R's type 2."""
    return list(np.quantile(sample, [0.5, 0.25, 0.75], method="averaged_inverted_cdf"))
