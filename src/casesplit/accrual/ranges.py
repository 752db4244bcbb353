"""Months with their ranges, and the dates that they stand for."""

import datetime
import math
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core.arrays import Floats, floats
from casesplit.core.rounding import ABSENT, decimal
from casesplit.plan.scenario import DAYS_A_MONTH

Value = TypeVar("Value")

# An endpoint with an analysis at every case has dates for this many of them, spread over them all.
MAX_LOOKS_DATED = 12
LEVELS = floats([0.025, 0.1, 0.5, 0.9, 0.975])


@dataclass(frozen=True)
class Range(Generic[Value]):
    """The values at `LEVELS`: the central 95% range, the central 80% range and the median."""

    lower: Value
    lower_80: Value
    median: Value
    upper_80: Value
    upper: Value

    def columns(self, name: str) -> dict[str, Value]:
        return {f"{name}_{key}": value for key, value in vars(self).items()}


def analysis_name(number: int, analyses: int) -> str:
    """What a timeline calls the analysis with this number, from 1: "Interim 2", or "Final"."""
    return "Final" if number == analyses else f"Interim {number}"


def date_of(month: float, start: datetime.date | None) -> datetime.date | None:
    """The day on which `month` falls; None if it never comes, or if there is no start to count from."""
    if start is None or not math.isfinite(month):
        return None
    return start + datetime.timedelta(days=max(math.ceil(month * DAYS_A_MONTH - 1e-6) - 1, 0))


def dates_of(months: Range[float], start: datetime.date | None) -> Range[datetime.date | None]:
    return Range(*(date_of(month, start) for month in vars(months).values()))


def when(month: float, start: datetime.date | None = None) -> str:
    """A time for a table: its date where the start is known, else its month."""
    return "not reached" if math.isinf(month) else str(date_of(month, start) or decimal(month, 2))


def between(lower: float, upper: float, start: datetime.date | None = None) -> str:
    """A range of times for a table, as dates where the start is known."""
    if math.isinf(lower):
        return ABSENT
    return f"{when(lower, start)} or later" if math.isinf(upper) else f"{when(lower, start)} to {when(upper, start)}"


def in_words(month: float, start: datetime.date | None) -> str:
    return when(month, start) if start else f"month {when(month).removesuffix('.00')}"


def around(months: Range[float], start: datetime.date | None) -> str:
    """The end of a sentence about when an analysis is expected: the median, with its 95% range."""
    if math.isinf(months.median):
        return "is not expected to be reached"
    if months.lower == months.upper:
        return f"is {'on' if start else 'at'} {in_words(months.median, start)}"
    limits = between(months.lower, months.upper, start)
    return f"is expected around {in_words(months.median, start)} (95% range {limits})"


class Histogram:
    """Quantiles of each column of many rows, in memory that does not grow with the rows.

    The bins span the first rows' values. The few later ones beyond them lie outside any range that is asked for.
    """

    def __init__(self, first: Floats) -> None:
        logs = np.log1p(first)
        finite = np.isfinite(logs)
        self._low = np.where(finite.any(axis=0), logs.min(axis=0), 0)
        self._bins = int(np.clip(8_000_000 // first.shape[1], 400, 16_384))
        self._width = np.maximum(logs.max(axis=0, where=finite, initial=0) - self._low, 1e-9) / self._bins
        self._counts = np.zeros((first.shape[1], self._bins + 1), np.int64)

    def add(self, values: Floats) -> None:
        bins = np.clip((np.log1p(values) - self._low) / self._width, 0, self._bins - 1).astype(np.int64)
        bins[np.isinf(values)] = self._bins
        np.add.at(self._counts.ravel(), (bins + np.arange(values.shape[1]) * (self._bins + 1)).ravel(), 1)

    def finite_share(self) -> Floats:
        return floats(1 - self._counts[:, -1] / self._counts[0].sum())

    def quantiles(self, levels: Floats, exact: ArrayLike = ()) -> Floats:
        """By column and level; infinite where too few values are finite.

        Many values may equal one of `exact`, so a quantile that falls in its bin is that value.
        """
        total = np.cumsum(self._counts, axis=1)
        ranks = np.clip(levels, 1e-12, 1) * total[0, -1]
        bins = np.array([np.searchsorted(column, ranks) for column in total])
        beyond = (np.take_along_axis(total, bins, 1) - ranks) / np.take_along_axis(self._counts, bins, 1)
        values = np.expm1(self._low[:, None] + (bins + 1 - beyond) * self._width[:, None])
        for value in floats(exact):
            values[np.abs(np.log1p(values) - np.log1p(value)) <= 1.01 * self._width[:, None]] = value
        return np.where(bins == self._bins, np.inf, values)
