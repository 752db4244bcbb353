"""The harm boundary on a running trial: at every case where the cases are on record, and else at each row."""

import datetime
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.core.scales import share_from_ve
from casesplit.data.looks import Looks
from casesplit.plan.harm import HarmRule
from casesplit.sequential.harm import harm_bounds


@dataclass(frozen=True, eq=False)
class CaseRecord:
    """Each case that the harm boundary monitors, in order: its date, its arm and the exposure ratio."""

    dates: NDArray[np.datetime64] | None
    vaccine: Bools
    ratios: Floats


@dataclass(frozen=True)
class HarmSignal:
    """The first split at or past the boundary."""

    date: datetime.date | None
    vaccine: int
    control: int
    bound: int


@dataclass(frozen=True, eq=False)
class HarmChecks:
    """`bounds` and `split` go with the rows. `row` is where `signal` belongs; one past the last if it came later."""

    bounds: Ints
    split: tuple[Ints, Ints]
    signals: Bools
    signal: HarmSignal | None
    row: int | None
    at_every_case: bool

    @property
    def cases(self) -> Ints:
        return self.split[0] + self.split[1]


def is_watched(rule: HarmRule, cases: Ints) -> Bools:
    """Which of these cumulative counts the rule checks. They include the first past its last check."""
    return np.asarray((cases >= rule.cases[0]) & (np.append(0, cases[:-1]) < rule.cases[-1]))


def _bounds_at(rule: HarmRule, cases: Ints, ratios: Floats) -> Ints:
    """At each count, the fewest vaccine cases that signal harm; one more than the count where it is not checked."""
    watched = is_watched(rule, cases)
    bounds = cases + 1
    bounds[watched] = harm_bounds(cases[watched], share_from_ve(0, ratios[watched]), rule.tail)
    return bounds


def first_signal(rule: HarmRule, record: CaseRecord) -> HarmSignal | None:
    """The order of the cases within a day is not known, so the boundary is checked at the end of each day."""
    ends = np.arange(record.vaccine.size)
    if record.dates is not None and ends.size:
        ends = ends[np.append(record.dates[1:] != record.dates[:-1], True)]
    vaccine, bounds = record.vaccine.cumsum()[ends], _bounds_at(rule, ends + 1, record.ratios[ends])
    if not (crossed := vaccine >= bounds).any():
        return None
    first = int(crossed.argmax())
    date = None if record.dates is None else record.dates[ends[first]].astype("datetime64[D]").item()
    return HarmSignal(date, int(vaccine[first]), int(ends[first] + 1 - vaccine[first]), int(bounds[first]))


def harm_checks(
    rule: HarmRule | None,
    looks: Looks,
    ratios: Floats,
    record: CaseRecord | None = None,
    known: tuple[int, HarmSignal] | None = None,
) -> HarmChecks | None:
    """None where there is no harm boundary, or nothing gives the cases that it watches."""
    by_case = record is not None or known is not None
    if rule is None and known is not None:  # a recorded signal outlives the rule that gave it
        split, signals = looks.harm or (looks.vaccine, looks.control), np.arange(looks.cases.size) == known[0]
        return HarmChecks(split[0] + split[1] + 1, split, signals, known[1], known[0], at_every_case=True)
    if rule is None or not (rule.counts_primary or looks.harm or by_case):
        return None
    split = looks.harm or (looks.vaccine, looks.control)
    if not (rule.counts_primary or looks.harm):
        split = np.zeros_like(looks.vaccine), np.zeros_like(looks.control)
    cases = split[0] + split[1]
    bounds, rows = _bounds_at(rule, cases, ratios), np.arange(cases.size)
    row, signal = known or (None, None)
    if not by_case and (crossed := split[0] >= bounds).any():
        row = int(crossed.argmax())
        date = None if looks.dates is None else looks.dates[row].astype("datetime64[D]").item()
        signal = HarmSignal(date, int(split[0][row]), int(split[1][row]), int(bounds[row]))
        return HarmChecks(bounds, split, crossed, signal, row, at_every_case=False)
    if known is None and record is not None and (signal := first_signal(rule, record)):
        reached = cases >= signal.vaccine + signal.control
        if signal.date and looks.dates is not None:
            reached = np.where(np.isnat(looks.dates), reached, looks.dates >= np.datetime64(signal.date))
        row = int(np.append(reached, True).argmax())
    return HarmChecks(bounds, split, rows == row, signal, row, by_case)
