"""Who is analysed, and for how long, given an analysis set, the day from which cases count and a data cut."""

import datetime
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from casesplit.cohorts.records.records import Population, Records
from casesplit.core.arrays import Bools, Floats, Ints, floats
from casesplit.core.errors import InputError, option
from casesplit.core.rounding import counted, whole
from casesplit.core.table import Column, Table
from casesplit.data.dates import EPOCH
from casesplit.survival import intervals
from casesplit.survival.intervals import Intervals, crossed, joined

# A row that several of these fit is counted under the first.
REASONS = {
    "another_parameter": "records of another parameter",
    "another_arm": "in another arm",
    "outside_population": "outside the analysis set",
    "missing_value": "a missing value",
    "not_concurrent": "dosed outside the period compared",
    "dosed_after_cut": "dosed after the data cut-off",
    "case_before_lag": "a case before counting began",
    "no_follow_up": "no time at risk",
    "not_at_risk": "never at risk (outside the risk windows, or within a blackout, lag or refractory period)",
    "analysed": "analysed",
}


def day_number(date: datetime.date) -> int:
    return (date - EPOCH).days


@dataclass(frozen=True, eq=False)
class FollowUp:
    """One analysis set of the records, followed from `lag` after the dose to `limit` after it, or to the day `cut`.

    Only those who entered within `dosed` are compared: on each row's day `randomised`, if that is known, or else at
    the dose. Each episode is followed by a time `refractory` not at risk.
    """

    records: Records
    population: Population
    lag: float
    cut: datetime.date | None = None
    limit: float = math.inf
    dosed: tuple[datetime.date | None, datetime.date | None] = (None, None)
    refractory: float = 0
    strata: tuple[str, ...] = ()
    randomised: Floats | None = None
    risk_window: float = math.inf  # the days at risk after each of the records' `doses`

    def dose(self, purpose: str) -> Floats:
        """The day of each row's dose. A table with no dates is refused, as unfit for this `purpose`."""
        outcomes = self.records.outcomes
        if outcomes.dose is None or not outcomes.dated:
            raise InputError(
                f"{purpose} needs dates",
                f"name their columns with {option('dose')}, {option('onset')} and {option('end')}, "
                "or give an ADTTE whose AVAL is the days from STARTDT to ADT",
            )
        return outcomes.dose

    @property
    def _longest(self) -> Any:
        """The limit of each row's time. With dates, its last day is the dose date plus the limit's whole days."""
        outcomes = self.records.outcomes
        return np.floor(self.limit) + outcomes.inclusive if outcomes.has_dates else self.limit

    def exit_days(self, purpose: str, *, past_cases: bool = False) -> Floats:
        """The day of each row's case or end of follow-up, whatever the cut. A table may give an end `past_cases`."""
        outcomes, dose = self.records.outcomes, self.dose(purpose)
        time = outcomes.time
        if past_cases and outcomes.end is not None:
            time = np.where(np.isnan(outcomes.end), np.inf, outcomes.end - dose + outcomes.inclusive)
        return floats(dose + np.minimum(time, self._longest) - outcomes.inclusive)

    @property
    def _longest_by_cut(self) -> Any:
        if self.cut is None:
            return self._longest
        to_cut = day_number(self.cut) - self.dose("a data cut") + self.records.outcomes.inclusive
        return np.minimum(to_cut, self._longest)

    @cached_property
    def outcome(self) -> tuple[Floats, Bools]:
        """Each row's time, and whether it ended in a case, as known at the cut."""
        outcomes, longest = self.records.outcomes, self._longest_by_cut
        if self.cut is None and longest == math.inf:
            return outcomes.time, outcomes.case
        return np.minimum(outcomes.time, longest), outcomes.case & (outcomes.time <= longest)

    @property
    def _closed(self) -> bool:
        """Whether a case counts at the very end of the lag."""
        records = self.records
        plain = all(
            times is None for times in (records.outcomes.start, records.vaccinated, records.blackout, records.doses)
        )
        return plain and not records.outcomes.inclusive

    def reasons(self, *, any_arm: bool = False) -> dict[str, Bools]:
        """The rows under each reason, before any time is taken out of the middle of a row."""
        records = self.records
        time, case = self.outcome
        remaining = np.ones(time.size, dtype=bool)
        rows = {}

        def assign(reason: str, fits: Bools | bool) -> None:
            rows[reason] = remaining & fits
            remaining[:] = remaining & ~rows[reason]

        assign("another_parameter", ~records.chosen)
        assign("another_arm", records.other_arm & (not any_arm))
        assign("outside_population", self.population.outside)
        assign("missing_value", records.incomplete | self.population.unknown)
        if any(self.dosed):
            first, last = (day_number(date) if date else np.nan for date in self.dosed)
            entered = self.dose("a period of dosing") if self.randomised is None else self.randomised
            assign("not_concurrent", (entered < first) | (entered > last))
        assign("dosed_after_cut", self.dose("a data cut") > day_number(self.cut) if self.cut else False)
        start = self.lag if records.outcomes.start is None else np.maximum(records.outcomes.start, self.lag)
        too_soon, at_start = time < start, time == start
        assign("case_before_lag", (case > 0) & (too_soon if self._closed else too_soon | at_start))
        # A case at time zero shows that this instant was watched, so all who reached it were at risk.
        start_was_watched = (remaining & (case > 0) & at_start).any()
        assign("no_follow_up", too_soon if start_was_watched else too_soon | at_start)
        return rows | {"analysed": remaining}

    @cached_property
    def _reasons(self) -> Mapping[str, Bools]:
        return self.reasons()

    @property
    def _is_broken_up(self) -> bool:
        """Whether time may be taken out of the middle of a row."""
        records = self.records
        return bool(self.refractory) or any(
            times is not None for times in (records.vaccinated, records.blackout, records.doses)
        )

    @cached_property
    def _whole_rows(self) -> Intervals:
        """The analysed rows as intervals, before any time is taken out of the middle of one."""
        records, outcomes = self.records, self.records.outcomes
        time, case = self.outcome
        labels = {name: values.codes for name, values in records.labels.items()}
        rows = Intervals(
            records.vaccine,
            case,
            time,
            start=self.lag if outcomes.start is None else np.maximum(outcomes.start, self.lag),
            closed=self._closed,
            origin=outcomes.dose,
            person=outcomes.person,
            cluster=records.cluster,
            strain=None if records.strain is None else records.strain.codes,
            vaccinated=records.vaccinated,
            row=np.arange(time.size, dtype=np.int32) if self._is_broken_up else None,
            numbers=records.numbers,
            labels=labels,
        )
        analysed = self._reasons["analysed"]
        if outcomes.until is None:
            rows = rows.take(analysed)
        else:  # follow-up goes on after the row's episode, as an interval with no case
            rows = replace(rows, person=rows.people)
            stop = np.minimum(outcomes.until, self._longest_by_cut)
            after = replace(rows, case=np.zeros_like(case), start=np.maximum(time, rows.start), stop=stop)
            rows = joined([rows.take(analysed), after.take(self._inside & (after.length > 0))])
        return replace(rows, stratum=crossed(rows.labels[name] for name in self.strata)) if self.strata else rows

    @cached_property
    def observed(self) -> Intervals:
        """When people were watched, with the cases that count. It includes the time after each episode."""
        rows = self._whole_rows
        if (doses := self.records.doses) is not None:
            last = np.floor(self.risk_window) + self.records.outcomes.inclusive
            rows = intervals.within(rows, doses + self.lag, doses + last)
        if self.records.blackout is not None:
            rows = intervals.outside(rows, *self.records.blackout)
        if rows.vaccinated is not None:
            rows = intervals.by_vaccination(rows, self.lag)
        return intervals.distinct_episodes(rows, self.refractory) if self.refractory else rows

    @cached_property
    def intervals(self) -> Intervals:
        """When people were at risk."""
        return intervals.after_episodes(self.observed, self.refractory) if self.refractory else self.observed

    @cached_property
    def rows(self) -> Mapping[str, Bools]:
        """The rows under each of `REASONS` that can apply. Every row is under exactly one."""
        rows = dict(self._reasons)
        if self.intervals.row is not None:
            analysed = np.zeros_like(before := rows.pop("analysed"))
            analysed[self.intervals.row] = True
            rows |= {"not_at_risk": before & ~analysed, "analysed": before & analysed}
        return rows

    @property
    def uncounted_cases(self) -> int:
        """Those outside the risk windows, in a blackout, in the lag after a crossover, or too soon after an episode."""
        return int(self._whole_rows.case.sum() - self.intervals.case.sum())

    def case_days(self, purpose: str) -> Floats:
        """The day of each counted case, from 1970."""
        self.dose(purpose)
        rows = self.intervals
        assert rows.origin is not None
        return floats(rows.origin[rows.case] + rows.stop[rows.case] - self.records.outcomes.inclusive)

    def date_of_case(self, number: int) -> datetime.date:
        days = np.sort(self.case_days("a cut at a number of cases"))
        if number > days.size:
            problem = f"cut_at_case is {number:,}, but there are only {counted(days.size, 'counted case')}"
            raise InputError(problem, field="cut_at_case")
        return EPOCH + datetime.timedelta(days[number - 1])

    @property
    def _inside(self) -> Bools:
        """The rows of the analysis set, whether or not they came to be at risk."""
        return self._reasons["case_before_lag"] | self._reasons["no_follow_up"] | self._reasons["analysed"]

    @cached_property
    def sizes(self) -> tuple[int, int]:
        """The participants of the analysis set in each arm."""
        inside, person = self._inside, self.records.outcomes.person
        arms = (inside & arm for arm in (self.records.vaccine, self.records.control))
        vaccine, control = (np.count_nonzero(rows if person is None else np.bincount(person[rows])) for rows in arms)
        return int(vaccine), int(control)

    @cached_property
    def disposition(self) -> Mapping[str, Mapping[str, int]]:
        """The rows under each reason, by arm."""
        counts = {}
        for reason, rows in self.rows.items():
            vaccine, control, total = (
                int(np.count_nonzero(rows & arm)) for arm in (self.records.vaccine, self.records.control, rows)
            )
            other = total - vaccine - control
            counts[reason] = {"vaccine": vaccine, "control": control, "other": other, "total": total}
        return counts

    def disposition_table(self, title: str) -> Table:
        arms = ("vaccine", "control", "other", "total")
        counts: dict[str, Ints] = {key: np.array(list(row.values())) for key, row in self.disposition.items()}
        shown = {"Rows in the table": np.sum(list(counts.values()), axis=0)}
        for key, by_arm in counts.items():
            if key == "analysed":
                shown["Analysed"] = by_arm
            elif by_arm.any():
                shown[f"Excluded: {REASONS[key]}"] = by_arm
        data = dict(zip(arms, np.transpose(list(shown.values())), strict=True))
        columns = [Column(arm.capitalize(), arm, whole) for arm in arms if arm != "other" or data[arm].any()]
        return Table(title, {"disposition": list(shown), **data}, [Column("", "disposition"), *columns])
