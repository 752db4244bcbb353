"""The analyses that each endpoint takes in simulated trials: when they come, and how their cases split."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from casesplit.accrual.conditions import simulated_opening
from casesplit.accrual.population import StudyPopulation
from casesplit.calendar.simulate.cases import CaseTimes
from casesplit.calendar.simulate.order_statistics import count_by, nth
from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.designs.endpoint_design import Design
from casesplit.designs.sample_size.dated_analysis import refuse_control_count, standing_for
from casesplit.sequential.bounds import Counted

NOT_PERFORMED = -1


@dataclass(frozen=True, eq=False)
class SimulatedAnalyses:
    """One endpoint's analyses, by trial and planned analysis.

    Attributes:
        month: Infinite for one that is not performed.
        due: The same, but with the month at which one that had to wait was merged into a later one.
        cases: Those that the analyses count, or `NOT_PERFORMED`.
        vaccine: The vaccine arm's cases.
        final: By trial, whether it has its final analysis.
        years: Where asked for, each arm's person-years; the arm is the first axis.
    """

    month: Floats
    due: Floats
    cases: Ints
    vaccine: Ints
    final: Bools
    years: Floats | None = None

    @property
    def last_month(self) -> Floats:
        """That of the final analysis; infinite in a trial that does not have it."""
        return np.where(self.final, self.month[:, -1], np.inf)


def analyses_at(times: CaseTimes, month: Floats, due: Floats, final: Bools, count: Counted) -> SimulatedAnalyses:
    """The analyses at these months, on whatever cases have come by each."""
    performed = month < np.inf
    vaccine, control = (count_by(arm, np.where(performed, month, 0)) for arm in (times.vaccine, times.control))
    cases = vaccine + control if count == "all" else control
    return SimulatedAnalyses(month, due, np.where(performed, cases, NOT_PERFORMED), vaccine, final)


class AnalysisTiming:
    """When an endpoint takes its analyses: at their planned counts of cases, unless a date intervenes.

    Those whose cases come before the plan's conditions are met, at the month `opening`, are performed then as one, in
    the place of the last of them. With analysis_at, the final analysis is at that month, and later interims are
    dropped.
    """

    def __init__(self, design: Design, people: StudyPopulation) -> None:
        self._design, self._people = design, people
        self.opening = simulated_opening(design.plan, people)
        self._dated = design.plan.analysis_at is not None
        if self._dated:
            refuse_control_count(design)
        self._after_wait = cache(self._counts_after_wait)

    @property
    def dates(self) -> list[float]:
        """The months at which an analysis may come whatever the cases."""
        dates = [self.opening] if self.opening else []
        return [*dates, self._people.horizon] if self._dated else dates

    def __call__(self, times: CaseTimes) -> SimulatedAnalyses:
        """The analyses that trials with these case times take."""
        planned, count, horizon = self._design.bounds.cases, self._design.bounds.count, self._people.horizon
        counted = times.both if count == "all" else times.control
        month = nth(counted, planned - 1)
        month[month > horizon] = np.inf
        if not self.dates:
            performed = month < np.inf
            vaccine = count_by(times.vaccine, np.where(performed, month, 0))
            totals = np.where(performed, planned, NOT_PERFORMED)
            return SimulatedAnalyses(month, month, totals, vaccine, performed[:, -1])
        at_dates = count_by(counted, np.tile([self.opening, horizon if self._dated else 0], (len(month), 1)))
        pairs, pair_of_trial = distinct(standing_for(at_dates, self._design, self._people))
        by_pair = np.array([self._which_performed(waiting, at_end) for waiting, at_end in pairs.tolist()])
        is_performed = by_pair[pair_of_trial]
        due = np.maximum(month, self.opening)
        if self._dated:
            due[:, -1] = horizon
        month = np.where(is_performed, due, np.inf)
        return analyses_at(times, month, due, month[:, -1] < np.inf, count)

    def _which_performed(self, waiting: int, at_end: int) -> Bools:
        """By planned analysis, given the cases that are `waiting` at the opening and those at a dated end."""
        cases = self._after_wait(waiting)
        if self._dated:
            return np.append((cases[:-1] > 0) & (cases[:-1] < at_end), True)
        return np.asarray(cases > 0)

    def _counts_after_wait(self, waiting: int) -> Ints:
        """The cases at each planned analysis, with 0 for one that is not performed."""
        planned = self._design.bounds.cases
        if waiting < planned[0]:
            return planned
        # The analysis that is performed late may be so near the next planned one as to replace it.
        to_come = self._design.bounds_for([waiting], final=False).cases[1:] if waiting < planned[-1] else planned[:0]
        cases = np.where(np.isin(planned, to_come), planned, 0)
        cases[np.searchsorted(planned, waiting, side="right") - 1] = waiting
        return cases


def distinct(rows: Ints) -> tuple[Ints, Ints]:
    """The different rows, and which of them each row is. `np.unique` along an axis takes ten times as long."""
    varying = rows[:, rows.min(axis=0) < rows.max(axis=0)]
    if not varying.size:
        return rows[:1], np.zeros(len(rows), np.int64)
    code = np.zeros(len(rows), np.int64)
    for column in varying.T:
        if code.max() > 2**31:
            _, code = np.unique(code, return_inverse=True)  # renumber, so as not to overflow
        code = code * (np.ptp(column) + 1) + column - column.min()
    _, first, which = np.unique(code, return_index=True, return_inverse=True)
    return rows[first], which
