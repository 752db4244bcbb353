"""What a blinded trial has shown so far: its cases and person-time, day by day."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from casesplit.core.arrays import Ints
from casesplit.core.errors import InputError
from casesplit.core.rounding import counted
from casesplit.data.blinded import Blinded, Days

_LAST_DAYS, _MANY = 28, 20


@dataclass(frozen=True, eq=False)
class History:
    """Counts for each day from `first` to `cut`. Someone is at risk on their first day and on their last.

    `waiting` holds, for each person still to become at risk, the days from the end of the cut until they do.
    """

    first: datetime.date
    cut: datetime.date
    enrolled: Ints
    cases: Ints
    at_risk: Ints
    dropouts: int | None
    remaining: int
    waiting: Ints
    notes: Sequence[str]

    @property
    def days(self) -> int:
        return len(self.cases)


def history(data: Blinded, lag_days: int) -> History:
    first = data.enrolment.min()
    length = int((np.datetime64(data.cut) - first).astype(np.int64)) + 1
    never = np.iinfo(np.int32).max

    def days(dates: Days) -> Ints:
        return np.where(np.isnat(dates), never, (dates - first).astype(np.int64))

    def daily(which: Ints) -> Ints:
        return np.bincount(which[which < length], minlength=length)

    enrolment, start, case = days(data.enrolment), days(data.start), days(data.case)
    start = np.where(start == never, enrolment + lag_days, start)
    # Follow-up that ends on the day of the cut was ended by the cut.
    end = np.full_like(case, never) if data.end is None else days(data.end)
    last = np.minimum(np.where(end < length - 1, end, never), np.where(case < length, case, never))
    followed = start <= last
    present = (enrolment < length) & (last == never)
    leaving = int((followed & (last < case) & (last >= length - 1 - _LAST_DAYS)).sum())
    if leaving >= _MANY and 3 * leaving > present.sum():
        raise InputError(
            f"{leaving:,} of {leaving + present.sum():,} people end their follow-up in the {_LAST_DAYS} days before "
            f"the cut, {data.cut}. These look like last contacts, not dropouts: leave end_date empty for people "
            "still followed, or set the cut to a day up to which they were"
        )

    left_out = {
        "before that person's time began to count": ((case < start) & (case < length)).sum(),
        "after the cut": ((case >= length) & (case < never)).sum(),
    }
    notes = [f"Not counted: {counted(int(count), 'case')} {why}." for why, count in left_out.items() if count]
    if late := int((enrolment >= length).sum()):
        notes.append(f"Not counted: {counted(late, 'participant')} enrolled after the cut.")
    return History(
        first=first.item(),
        cut=data.cut,
        enrolled=daily(enrolment),
        cases=daily(case[followed]),
        at_risk=np.cumsum(daily(start[followed]) - daily(last[followed] + 1)),
        dropouts=None if data.end is None else int((followed & (last < length) & (last < case)).sum()),
        remaining=int((present & (start < length)).sum()),
        waiting=np.sort(start[present & (start >= length)] - length),
        notes=[*data.notes, *notes],
    )
