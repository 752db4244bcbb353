"""Follow-up as intervals at risk, which every model of participants starts from, and the ways to break them up."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from casesplit.core.arrays import Bools, Floats, floats
from casesplit.survival.risk_sets import ROUND_OFF, RiskSets, risk_sets

Codes: TypeAlias = NDArray[Any]  # small whole numbers, from 0


@dataclass(frozen=True, eq=False)
class Intervals:
    """Each row is at risk from `start` to `stop`, both measured from the dose, and `case` says if it ends in one.

    Where episodes come as counts, `case` holds the counts. `person` is None while each row is a different person.
    `origin` is the calendar's time of the dose. In a crossover, `vaccine` says whether the real vaccine had been given,
    `vaccinated` when, and `randomised` whether that was the person's original arm.
    """

    vaccine: Bools
    case: NDArray[Any]
    stop: Floats
    start: Floats | float = 0
    closed: bool = False  # whether the day of `start` is itself at risk
    origin: Floats | None = None
    person: Codes | None = None
    stratum: Codes | None = None
    cluster: Codes | None = None
    strain: Codes | None = None
    vaccinated: Floats | None = None
    randomised: Bools | None = None
    row: Codes | None = None  # of the table, where one row may become several intervals
    numbers: Mapping[str, Floats] = field(default_factory=dict)
    labels: Mapping[str, Codes] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.stop.size

    def take(self, rows: NDArray[Any]) -> "Intervals":
        """The intervals at these positions, or where a mask is true."""
        if rows.dtype == bool:
            if rows.size == len(self) and rows.all():
                return self
            rows = np.flatnonzero(rows)

        done: dict[int, NDArray[Any]] = {}  # a column may serve twice, as the strata and as a label

        def selected(values: Any) -> Any:
            if isinstance(values, np.ndarray) and id(values) not in done:
                done[id(values)] = values.take(rows)
            return done.get(id(values), values)

        columns = {name: selected(values) for name, values in vars(self).items()}
        for name in ("numbers", "labels"):
            columns[name] = {key: selected(values) for key, values in columns[name].items()}
        return Intervals(**columns)

    @property
    def length(self) -> Floats:
        return self.stop - self.start if np.ndim(self.start) or self.start else self.stop

    @property
    def earliest(self) -> float:
        return float(np.min(self.start))

    @property
    def people(self) -> Codes:
        return np.arange(len(self)) if self.person is None else self.person

    @property
    def strata(self) -> Codes:
        return np.zeros(len(self), dtype=np.intp) if self.stratum is None else self.stratum

    @property
    def allocated_vaccine(self) -> Bools:
        return self.vaccine if self.randomised is None else self.randomised

    def between(self, start: Floats | float, stop: Floats | float) -> "Intervals":
        """What lies after `start`, up to and including `stop`."""
        first, last = np.maximum(self.start, start), np.minimum(self.stop, stop)
        closed = self.closed and bool(np.all(start < self.start))
        case = self.case & (self.stop <= stop)
        clipped = replace(self, start=first if np.ndim(first) else float(first), stop=last, case=case, closed=closed)
        return clipped.take(last >= first if closed else last > first)

    def until_first_case(self, season: str | None) -> "Intervals":
        """Each person's follow-up to their first episode, or to their first in each season."""
        if self.person is None or self.case.dtype != bool:
            return replace(self, case=self.case > 0)
        spells = crossed([self.person, self.labels[season]]) if season else self.person
        return self.take(self.stop <= least_of(spells, np.where(self.case, self.stop, np.inf)))

    def totals(self) -> Floats:
        """Cases, person-time and participants, each for the vaccine arm and then the control arm."""
        arms = self.vaccine, ~self.vaccine
        length = self.length
        count = np.count_nonzero
        cases = [count(self.case & arm) if self.case.dtype == bool else self.case[arm].sum() for arm in arms]
        people = [count(arm if self.person is None else np.bincount(self.person[arm])) for arm in arms]
        return np.array([cases, [np.einsum("i,i", length, arm) for arm in arms], people])

    def totals_by(self, codes: Codes) -> Floats:
        """Cases and person-time, as an array by measure (cases, time), arm (vaccine, control) and code."""
        size = int(codes.max(initial=0)) + 1
        cells = ~self.vaccine * size + codes
        case_rows = np.flatnonzero(self.case)
        sums = np.bincount(cells[case_rows], self.case[case_rows], 2 * size), np.bincount(cells, self.length, 2 * size)
        return np.reshape(sums, (2, 2, size))

    def risk_sets(self, calendar: bool, level: Codes | None = None, levels: int = 2) -> RiskSets:
        """The risk sets on time since the dose, or on `calendar` time. The default levels are vaccine, then control.

        Calendar time counts from the earliest dose, since a constant shift changes no risk set.
        """
        start = self.start if isinstance(self.start, np.ndarray) else None
        stop = self.stop
        if calendar and self.origin is not None and len(self):
            shift = self.origin - self.origin.min()
            start, stop = shift + (self.start - self.closed), shift + stop
        exposure = ~self.vaccine if level is None else level
        return risk_sets(stop, self.case, exposure, start=start, strata=self.stratum, levels=levels)


def joined(parts: Iterable[Intervals]) -> Intervals:
    """These intervals, one set after another."""
    parts = [replace(part, start=np.broadcast_to(part.start, len(part))) for part in parts]

    def together(columns: list[Any]) -> Any:
        if isinstance(columns[0], Mapping):
            return {key: np.concatenate([mapping[key] for mapping in columns]) for key in columns[0]}
        return np.concatenate(columns) if isinstance(columns[0], np.ndarray) else columns[0]

    return Intervals(**{name: together([getattr(part, name) for part in parts]) for name in vars(parts[0])})


def by_person(intervals: Intervals, factors: Iterable[str]) -> Intervals:
    """Each person's cases and time at risk in one row, or in one for each arm and category that they pass through."""
    if (groups := intervals.person) is None:
        return intervals

    def one_row_of(codes: Codes) -> NDArray[np.intp]:
        rows = np.full(int(codes.max(initial=0)) + 1, -1)
        rows[codes] = np.arange(codes.size)
        return rows

    persons_row = one_row_of(groups)[groups]
    kinds = (intervals.vaccine, *(intervals.labels[name] for name in factors))
    if changing := [values for values in kinds if (values != values[persons_row]).any()]:
        groups = crossed([groups, *changing])
    rows, length = one_row_of(groups), intervals.length
    present = rows >= 0

    def total(values: NDArray[Any]) -> Floats:
        return floats(np.bincount(groups, values)[present])

    people, time = intervals.take(rows[present]), total(length)
    means = {name: total(values * length) / np.where(time, time, 1) for name, values in intervals.numbers.items()}
    person = people.person if changing else None
    return replace(people, case=total(intervals.case), start=0, stop=time, person=person, numbers=means)


def crossed(columns: Iterable[Codes]) -> Codes:
    """One code for each combination that occurs."""
    combined, *others = columns
    for codes in others:
        pairs = pl.Series(combined.astype(np.int64) * (int(codes.max(initial=0)) + 2) + codes)
        combined = pairs.rank("dense").to_numpy().astype(np.int32) - 1
    return combined


def holds_both(group: Codes, vaccine: Bools) -> Bools:
    """For each group, whether it has rows of both arms."""
    vaccinated = np.bincount(group, vaccine)
    return (vaccinated > 0) & (vaccinated < np.bincount(group))


def in_order(person: Codes, time: Floats) -> NDArray[np.intp]:
    """The rows by person and then by time. Most tables come so, which is far quicker to check than to sort."""
    same = person[1:] == person[:-1]
    if (person[1:] >= person[:-1]).all() and (time[1:] >= time[:-1])[same].all():
        return np.arange(person.size)
    order = pl.DataFrame({"person": person, "time": time}).select(pl.arg_sort_by("person", "time"))
    return order.to_series().to_numpy().astype(np.intp)


def least_of(person: Codes, values: Floats) -> Floats:
    """For each row, the least value among its person's rows."""
    least = np.full(int(person.max(initial=0)) + 1, np.inf)
    np.minimum.at(least, person, values)
    return np.asarray(least[person])


def outside(rows: Intervals, first: Floats, last: Floats) -> Intervals:
    """Without the time after `first`, up to `last`. These have a value for each row of the table, or infinity."""
    rows = replace(rows, person=rows.people)
    return joined([rows.between(-np.inf, first[rows.row]), rows.between(last[rows.row], np.inf)])


def within(rows: Intervals, starts: Floats, stops: Floats) -> Intervals:
    """Only the time in the windows after `starts`, up to `stops`. Where two overlap, that time counts once.

    These are by window, in rising order, and then by row of the table.
    """
    rows = replace(rows, person=rows.people)
    starts = np.vstack([starts[0], np.maximum(starts[1:], stops[:-1])])
    return joined([rows.between(start[rows.row], stop[rows.row]) for start, stop in zip(starts, stops, strict=True)])


def by_vaccination(rows: Intervals, lag: float) -> Intervals:
    """Each row split in two: unvaccinated up to the vaccination, and vaccinated from the end of the `lag` after it."""
    assert rows.vaccinated is not None
    when = rows.vaccinated
    rows = replace(rows, person=rows.people, randomised=rows.vaccine)
    before, after = rows.between(-np.inf, when), rows.between(when + lag, np.inf)
    return replace(joined([after, before]), vaccine=np.arange(len(after) + len(before)) < len(after))


def _calendar(rows: Intervals) -> tuple[Floats, Floats | float]:
    """Each row's stop on a clock that runs on through a person's seasons, and that clock's time at the dose."""
    shift = 0.0 if rows.origin is None else rows.origin - rows.origin.min(initial=np.inf)
    return rows.stop + shift, shift


def distinct_episodes(rows: Intervals, refractory: float) -> Intervals:
    """The rows, without the episodes that come within `refractory` of one that counts.

    Such an episode is part of the same illness, and does not prolong the wait.
    """
    stop, _ = _calendar(rows)
    episodes = np.flatnonzero(rows.case)
    episodes = episodes[in_order(rows.people[episodes], stop[episodes])]
    person, time = rows.people[episodes], stop[episodes]
    wait = refractory + ROUND_OFF * stop.max(initial=0)
    too_soon = np.flatnonzero((person[1:] == person[:-1]) & (np.diff(time) <= wait)) + 1
    case, last_counted = rows.case.copy(), time.copy()
    for at in too_soon.tolist():
        if time[at] - last_counted[at - 1] <= wait:
            case[episodes[at]] = False
            last_counted[at] = last_counted[at - 1]
    return replace(rows, case=case)


def after_episodes(rows: Intervals, refractory: float) -> Intervals:
    """The rows, without the `refractory` time that follows each episode, in which a person is not at risk."""
    stop, shift = _calendar(rows)
    order = in_order(rows.people, stop)
    person = rows.people[order]
    latest = np.maximum.accumulate(np.where(rows.case[order], np.arange(order.size), -1))
    previous = np.append(-1, latest)[:-1]  # the last earlier row with an episode, or -1
    follows_episode = (previous >= 0) & (person[previous] == person)
    resumes = np.empty(order.size)
    resumes[order] = np.where(follows_episode, stop[order][previous] + refractory, -np.inf)
    return rows.between(resumes - shift, np.inf)
