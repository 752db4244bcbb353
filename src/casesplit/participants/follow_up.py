"""Who is analysed, and for how long, given a population, a lag and a data cut."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.core.errors import InputError
from casesplit.core.rounding import counted, whole
from casesplit.core.table import Column, Table
from casesplit.participants.records import Population, Records

EPOCH = datetime.date(1970, 1, 1)
# A row that several of these fit is counted under the first.
REASONS = {
    "another_parameter": "Another parameter",
    "another_arm": "Another arm",
    "outside_population": "Outside the population",
    "missing_value": "A missing value",
    "dosed_after_cut": "Dosed after the cut",
    "case_before_lag": "A case before the lag ended",
    "no_follow_up": "No follow-up",
    "analysed": "Analysed",
}


@dataclass(frozen=True, eq=False)
class Sample:
    """The analysed participants. Each is at risk from `lag` to `time`, both measured from the dose."""

    vaccine: Bools
    case: Bools
    time: Floats
    lag: float = 0
    inclusive: bool = False  # whether the day of the dose is day 1

    def take(self, rows: NDArray[Any]) -> "Sample":
        return Sample(self.vaccine[rows], self.case[rows], self.time[rows], self.lag, self.inclusive)

    def totals(self) -> Floats:
        """Cases, person-time and participants, each for the vaccine arm and then the control arm."""
        cases, people = np.count_nonzero(self.case & self.vaccine), np.count_nonzero(self.vaccine)
        at_risk = self.time - self.lag if self.lag else self.time
        time = [np.einsum("i,i", at_risk, arm) for arm in (self.vaccine, ~self.vaccine)]
        return np.array([[cases, np.count_nonzero(self.case) - cases], time, [people, self.time.size - people]])


@dataclass(frozen=True, eq=False)
class FollowUp:
    """One population of the records, followed from `lag` after the dose to the day `cut`, if there is one."""

    records: Records
    population: Population
    lag: float
    cut: datetime.date | None = None

    def dose(self, purpose: str) -> Floats:
        if self.records.outcomes.dose is None:
            raise InputError(
                f"{purpose} needs dates; name their columns with --dose, --onset and --end, "
                "or give an ADTTE whose AVAL is the days from STARTDT to ADT"
            )
        return self.records.outcomes.dose

    def exit_days(self, purpose: str) -> Floats:
        """The day of each row's case or end of follow-up, whatever the cut."""
        return self.dose(purpose) + self.records.outcomes.time - self.records.outcomes.inclusive

    @cached_property
    def outcome(self) -> tuple[Floats, Bools]:
        """Each row's time, and whether it ended in a case, as known at the cut."""
        known = self.records.outcomes
        if self.cut is None:
            return known.time, known.case
        longest = (self.cut - EPOCH).days - self.dose("a data cut") + known.inclusive
        return np.minimum(known.time, longest), known.case & (known.time <= longest)

    @cached_property
    def rows(self) -> Mapping[str, Bools]:
        """The rows under each of `REASONS`. Every row is under exactly one."""
        records, (time, case) = self.records, self.outcome
        left = np.ones(time.size, dtype=bool)

        def claim(fits: Bools) -> Bools:
            claimed = left & fits
            left[:] = left & ~claimed
            return claimed

        rows = [claim(~records.chosen), claim(records.other_arm), claim(self.population.outside)]
        rows.append(claim(records.incomplete | self.population.unknown))
        rows.append(claim(self.dose("a data cut") > (self.cut - EPOCH).days) if self.cut else np.zeros_like(left))
        too_soon, at_once = time < self.lag + records.outcomes.inclusive, time == self.lag
        rows.append(claim(case & too_soon))
        # A case at time zero shows that this instant was watched, so all who reached it were at risk.
        rows.append(claim(too_soon if (left & case & at_once).any() else too_soon | at_once))
        return dict(zip(REASONS, [*rows, left], strict=True))

    def analysed(self, values: NDArray[Any]) -> NDArray[Any]:
        rows = self.rows["analysed"]
        return values if rows.all() else values[rows]

    @cached_property
    def sample(self) -> Sample:
        time, case = map(self.analysed, self.outcome)
        return Sample(self.analysed(self.records.vaccine), case, time, self.lag, self.records.outcomes.inclusive)

    def date_of_case(self, number: int) -> datetime.date:
        days = np.sort(self.analysed(self.exit_days("a cut at a number of cases"))[self.sample.case])
        if number > days.size:
            raise InputError(f"cut_at_case is {number:,}, but there are only {counted(days.size, 'counted case')}")
        return EPOCH + datetime.timedelta(days[number - 1])

    @cached_property
    def disposition(self) -> Mapping[str, Mapping[str, int]]:
        """The rows under each reason, by arm."""
        counts = {}
        for reason, rows in self.rows.items():
            vaccine, control, total = (
                int(np.count_nonzero(rows & arm)) for arm in (self.records.vaccine, self.records.control, rows)
            )
            counts[reason] = {
                "vaccine": vaccine,
                "control": control,
                "other": total - vaccine - control,
                "total": total,
            }
        return counts

    def disposition_table(self, title: str) -> Table:
        arms = ("vaccine", "control", "other", "total")
        counts: dict[str, Ints] = {key: np.array(list(row.values())) for key, row in self.disposition.items()}
        shown = {"Rows in the table": np.sum(list(counts.values()), axis=0)}
        for key, name in REASONS.items():
            if key == "analysed" or counts[key].any():
                shown[name if key == "analysed" else f"Excluded: {name[0].lower()}{name[1:]}"] = counts[key]
        data = dict(zip(arms, np.transpose(list(shown.values())), strict=True))
        columns = [Column(arm.capitalize(), arm, whole) for arm in arms if arm != "other" or data[arm].any()]
        return Table(title, {"disposition": list(shown), **data}, [Column("", "disposition"), *columns])
