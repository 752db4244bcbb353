"""The looks that a trial has taken, with cumulative counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.core.errors import InputError, quoted_list
from casesplit.core.split import ARMS
from casesplit.data.codes import coded
from casesplit.data.counts import CASE_FIELDS, TIME_FIELDS, read_pair
from casesplit.data.headings import Field
from casesplit.data.sheet import Sheet, read_sheet
from casesplit.data.source import TableLike

_FIELDS = [
    *CASE_FIELDS,
    *TIME_FIELDS,
    *(Field(f"{arm}_harm_cases", "count", aliases=(f"{arm}_severe_cases", f"{arm}_severe")) for arm in ARMS),
    Field("date", "date", aliases=("cut_date", "look_date", "cutoff", "cutoff_date")),
    Field("final", "text", aliases=("is_final", "final_look")),
    Field("safety_only", "text"),
    Field("conditions_met", "text"),
    Field("look", "text", aliases=("label", "analysis")),
    Field("planned_look", "text"),
    Field("spending_time", "number"),
    Field("endpoint", "text"),
    Field("log_ratio", "number"),
    Field("se", "number"),
    Field("median_follow_up", "number", aliases=("median_follow_up_months",)),
    Field("exposure_ratio", "number", aliases=("allocation_ratio",)),
]
NOT_SAID, EXTRA = 0, -1  # in `Looks.planned_look`
_Column = TypeVar("_Column", Ints, Floats)
_YES, _NO = ["true", "yes", "y", "t", "1", "1.0", "x", "final"], ["false", "no", "n", "f", "0", "0.0", "", "interim"]


@dataclass(frozen=True, eq=False)
class Looks:
    """One endpoint's looks. A column that the table lacks is None, and an empty cell of numbers is NaN.

    `harm` holds the cases that the harm bound watches, where they are not the primary ones. `ratio` is the exposure
    ratio up to each look, where the table gives that and no person-time. `planned_look` counts from 1, or is `EXTRA`
    or `NOT_SAID`. `follow_up` is the median, in months. `columns` gives the heading that filled each role.
    """

    vaccine: Ints
    control: Ints
    time: tuple[Floats, Floats] | None
    harm: tuple[Ints, Ints] | None
    dates: NDArray[np.datetime64] | None
    marked_final: Bools
    safety_only: Bools
    notes: Sequence[str]
    columns: Mapping[str, str] = field(default_factory=dict)
    ratio: Floats | None = None
    planned_look: Ints | None = None
    spending_time: Floats | None = None
    log_ratio: Floats | None = None
    se: Floats | None = None
    follow_up: Floats | None = None
    conditions_met: Bools | None = None

    @property
    def cases(self) -> Ints:
        return self.vaccine + self.control


def read_looks(table: TableLike, most_cases: int, *, ratio: float | None = None, harm: bool = False) -> Looks:
    """The looks of a plan with one endpoint. Besides a table, this takes a list of (vaccine, control) pairs.

    `ratio` is the plan's, against which person-time is checked. `harm` says whether the plan has a harm rule.
    """
    sheet = read_sheet(_as_table(table), _FIELDS)
    if "endpoint" in sheet and len(names := coded(sheet, "endpoint").labels) > 1:
        raise InputError(
            f"{sheet.source.label} has the endpoints {quoted_list(names)}, but the plan has one; keep the rows of "
            "one endpoint, or list each under [[endpoints]] in the plan"
        )
    return _looks(sheet, most_cases, ratio)


def read_endpoint_looks(
    table: TableLike, most_cases: int, ratios: Mapping[str, float], *, harm: bool = False
) -> dict[str, Looks]:
    """The looks of each endpoint that has rows. `ratios` gives the name of each of the plan's, with its ratio."""
    sheet = read_sheet(_as_table(table), _FIELDS)
    if len(ratios) == 1 and "endpoint" not in sheet:
        return {name: _looks(sheet, most_cases, ratio) for name, ratio in ratios.items()}
    sheet.need("endpoint")
    endpoints = coded(sheet, "endpoint")
    sheet.refuse(~endpoints.among(ratios), "endpoint", f"the plan's endpoints are {quoted_list(list(ratios), 20)}")
    rows = {name: np.flatnonzero(endpoints.among([name])) for name in ratios}
    return {
        name: _looks(sheet.take(pl.Series(own)), most_cases, ratios[name]) for name, own in rows.items() if own.size
    }


def _looks(sheet: Sheet, most_cases: int, ratio: float | None) -> Looks:
    if "look" in sheet:
        totals = sheet.text("look").str.contains(r"(?i)^(grand )?(totals?|sum)\W*$").fill_null(False).to_numpy()
        sheet.refuse(totals, "look", "the rows are cumulative already, so delete this one")
    vaccine, control = (_cumulative(sheet, f"{arm}_cases", sheet.counts(f"{arm}_cases")) for arm in ARMS)
    sheet.refuse(vaccine + control > most_cases, "control_cases", f"the limit is {most_cases:,} cases in all")
    safety_only = _flags(sheet, "safety_only")
    columns: list[Ints | Floats] = [vaccine, control, safety_only.astype(np.int64)]
    time = harm = dates = None
    times = read_pair(sheet, "time")
    if not np.isnan(times[0]).all():
        sheet.refuse(np.isnan(times[0]), "vaccine_time", "give person-time at every look, or at none")
        time = _cumulative(sheet, "vaccine_time", times[0]), _cumulative(sheet, "control_time", times[1])
        columns += time
    keys = [f"{arm}_harm_cases" for arm in ARMS]
    if any(key in sheet for key in keys):
        sheet.need(*keys)
        harm = _cumulative(sheet, keys[0], sheet.counts(keys[0])), _cumulative(sheet, keys[1], sheet.counts(keys[1]))
        columns += harm
    if "date" in sheet:
        dates = sheet.dates("date", optional=True)
        days = np.where(np.isnat(dates), -np.inf, dates.astype(np.int64))
        sheet.refuse(
            ~np.isnat(dates) & (days < np.maximum.accumulate(days)), "date", "it is before an earlier row's date"
        )
    repeated = np.append(False, (np.diff(columns, axis=1) == 0).all(axis=0))
    sheet.refuse(repeated, "vaccine_cases", "this row repeats the one before it; each look needs something new")
    spending_time, log_ratio, se, follow_up, ratios = (
        sheet.numbers(key, optional=True) if key in sheet else None
        for key in ("spending_time", "log_ratio", "se", "median_follow_up", "exposure_ratio")
    )
    return Looks(
        vaccine,
        control,
        time,
        harm,
        dates,
        _flags(sheet, "final"),
        safety_only,
        sheet.notes_with_unused,
        sheet.headings,
        ratios if time is None else None,
        _planned_look(sheet),
        spending_time,
        log_ratio,
        se,
        follow_up,
        _flags(sheet, "conditions_met") | sheet.missing("conditions_met") if "conditions_met" in sheet else None,
    )


def _planned_look(sheet: Sheet) -> Ints | None:
    if "planned_look" not in sheet:
        return None
    words = sheet.text("planned_look").str.to_lowercase()
    numbers = words.cast(pl.Float64, strict=False).fill_null(NOT_SAID).to_numpy()
    extra, numbered = (words == "extra").fill_null(False).to_numpy(), np.isin(numbers, np.arange(1, 100_000))
    rule = "give the number of the plan's look, from 1, or write extra"
    sheet.refuse(~(extra | numbered | sheet.missing("planned_look")), "planned_look", rule)
    return np.select([extra, numbered], [EXTRA, numbers], NOT_SAID).astype(np.int64)


def _as_table(table: TableLike) -> TableLike:
    if not isinstance(table, list | tuple | np.ndarray):
        return table
    try:
        return dict(zip(("vaccine_cases", "control_cases"), zip(*table, strict=True), strict=True))
    except (TypeError, ValueError):
        raise InputError("give the looks as (vaccine, control) pairs, or as a table") from None


def _cumulative(sheet: Sheet, key: str, values: _Column) -> _Column:
    sheet.refuse(np.diff(values, prepend=0) < 0, key, "it is less than in the row before, but looks are cumulative")
    return values


def _flags(sheet: Sheet, key: str) -> Bools:
    if key not in sheet:
        return np.zeros(len(sheet), dtype=bool)
    words = sheet.text(key).fill_null("").str.to_lowercase()
    sheet.refuse(~words.is_in(_YES + _NO).to_numpy(), key, "write yes or no")
    return words.is_in(_YES).to_numpy()
