"""Participants reduced to one small table: at each time of a case, who was at risk and who fell ill."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from casesplit.core.arrays import Floats, Ints
from casesplit.participants.follow_up import Sample

_ROUND_OFF = 1e-11  # times that differ by less than this share of the longest are tied
_MOST_WHOLE_TIMES = 1_000_000
_CELLS_FOR_EACH_CASE = 16


@dataclass(frozen=True, eq=False)
class RiskSets:
    """A column for each stratum and time with a case. Row 0 is the vaccine arm and row 1 the control arm."""

    time: Floats
    at_risk: Ints
    cases: Ints


def risk_sets(sample: Sample, strata: NDArray[Any] | None = None, dose: Floats | None = None) -> RiskSets:
    """`strata` are small whole numbers. With the days of the `dose`, time is the calendar's.

    Stratum, arm and time are packed into one integer, so that one sort counts every risk set.
    """
    if not sample.case.any():
        return RiskSets(np.empty(0), *np.empty((2, 2, 0), dtype=np.int64))
    # A constant shift changes no risk set, so calendar time may count from the earliest dose.
    shift = None if dose is None else dose - dose.min()
    ticks, times = _ticks(sample.time if shift is None else sample.time + shift, sample)
    span = times.size
    fits = 2 * span * (1 if strata is None else int(strata.max()) + 1) < 2**31
    kind = np.int32 if fits else np.int64
    blocks: NDArray[Any] = (~sample.vaccine).astype(kind)
    if strata is not None:
        blocks += 2 * strata.astype(kind, copy=False)
    blocks *= span
    keys = blocks + ticks
    block, tick = np.divmod(keys[sample.case], span)
    sets, position = np.unique(block // 2 * 2 * span + tick, return_inverse=True)
    cases = np.bincount(block % 2 * sets.size + position, minlength=2 * sets.size).reshape(2, -1)
    wanted = np.stack([sets, sets + span])
    keys.sort()
    if shift is None:
        reached = np.searchsorted(keys, wanted - wanted % span + span)
    else:
        entries = blocks + (shift + (sample.lag + sample.inclusive)).astype(kind)
        entries.sort()
        reached = np.searchsorted(entries, wanted, side="right")
    return RiskSets(times[sets % span], reached - np.searchsorted(keys, wanted), cases)


def _ticks(time: Floats, sample: Sample) -> tuple[NDArray[np.int32], Floats]:
    """Whole numbers that keep each time's order among those of the cases, and the time that each stands for."""
    longest = time.max()
    if longest < _MOST_WHOLE_TIMES and ((whole := time.astype(np.int32)) == time).all():
        return whole, np.arange(longest + 1)
    slack = _ROUND_OFF * longest
    times = np.unique(time[sample.case])
    times = times[np.diff(times, prepend=-np.inf) > slack]
    return _count_at_most(np.maximum(times - slack, 0), time, longest), np.append(0, times)


def _count_at_most(edges: Floats, values: Floats, largest: float) -> NDArray[np.int32]:
    """As `np.searchsorted`, but several times quicker: most values fall in a cell of a fine grid with no edge."""
    cells = min(_CELLS_FOR_EACH_CASE * edges.size, values.size)
    within = np.bincount((edges / largest * cells).astype(np.intp), minlength=cells + 1)
    counts = np.where(within, -1, np.cumsum(within)).astype(np.int32).take((values / largest * cells).astype(np.intp))
    unsettled = np.flatnonzero(counts < 0)
    counts[unsettled] = np.searchsorted(edges, values[unsettled], side="right")
    return counts
