"""A blinded trial up to its cut: its enrolment, cases and person-time day by day, and who is at risk after it."""

import datetime
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from casesplit.cohorts.follow_up import FollowUp, day_number
from casesplit.core.arrays import Bools, Floats, Ints, floats
from casesplit.core.errors import InputError
from casesplit.core.rounding import counted
from casesplit.data.dates import EPOCH
from casesplit.plan.scenario import DAYS_A_MONTH
from casesplit.survival.intervals import least_of

_PURPOSE = "a forecast"
_IN_THE_SET = ("analysed", "case_before_lag", "no_follow_up", "not_at_risk")
_LAST_DAYS, _MANY = 28, 20  # so many exits in the last days before a cut may be last contacts
_VISIT_WINDOW_DAYS = 14  # a last visit this much before the end of someone's follow-up completes it
_MOST_INTAKES = 400  # those still to enrol come in groups, a day apart or else this many


@dataclass(frozen=True, eq=False)
class History:
    """Counts for each day from `first` to `cut`. Someone is at risk on their first day and on their last.

    Attributes:
        dropouts: How many left early; None if the table does not record exits.
        people: The sizes of the groups who are at risk after the cut. Each group's follow-up is timed from the day
            `dosed`, and it is at risk from the day `starts`. Both count from the end of the cut.
        dose_gap: The usual days from enrolment to the dose that follow-up is timed from.
        lag_days: The usual days from enrolment to the first day at risk; `same_lag` says if they are everyone's.
        evaluable: The share of those enrolled who have had that dose and are in the analysis set.
        limit: The last day at risk, counted from that dose.
        recurrent: Whether every episode counts, so that a case stays at risk.
    """

    first: datetime.date
    cut: datetime.date
    enrolled: Ints
    cases: Ints
    at_risk: Ints
    dropouts: int | None
    people: Floats
    dosed: Floats
    starts: Floats
    dose_gap: int
    lag_days: int
    same_lag: bool
    evaluable: float
    limit: float
    recurrent: bool
    notes: Sequence[str]
    columns: Mapping[str, str]

    @property
    def remaining(self) -> int:
        """Those at risk at the cut."""
        return round(float(self.people[self.starts < 0].sum()))

    @property
    def days(self) -> int:
        return len(self.cases)


def history(
    follow_up: FollowUp,
    *,
    episodes: bool,
    enrolment: Floats | None = None,
    ongoing: Bools | None = None,
    notes: Sequence[str] = (),
) -> History:
    """Count an endpoint's records day by day. Their arms must have been pooled.

    Args:
        follow_up: The records at the cut. They are enrolled when `randomised`, or else at their dose.
        episodes: Whether every episode counts.
        enrolment: The day on which each participant enrolled, if the records may not hold them all.
        ongoing: For each row, whether the list of participants says that this person is still in the trial.
        notes: What was assumed in reading the records.
    """
    assert follow_up.cut is not None
    records, outcomes, cut = follow_up.records, follow_up.records.outcomes, day_number(follow_up.cut)
    if outcomes.case.dtype != bool:
        raise InputError("a forecast needs the date of each case", "give a row for each episode", "count")
    if follow_up.risk_window < math.inf:
        raise InputError("the time at risk depends on doses that are yet to be given", field="risk_window")
    dose, exit_day, entered = follow_up.dose(_PURPOSE), _exit_days(follow_up), _entry_days(follow_up)
    if enrolment is None:
        enrolment = entered[_one_row_each(follow_up, np.isfinite(entered), exit_day)]
    first = int(min(enrolment.min(initial=math.inf), entered.min(), cut + 1))
    if first > cut:
        raise InputError(f"the cut, {follow_up.cut}, is before the first enrolment", "give a later one", "cut")

    def daily(days: Floats) -> Ints:
        return np.bincount((days[days <= cut] - first).astype(np.intp), minlength=cut - first + 1)

    # The past: the cases and person-time that the endpoint's own analysis counts.
    intervals = follow_up.intervals
    assert intervals.origin is not None
    first_days = intervals.origin + np.ceil(intervals.start) + (not outcomes.inclusive)
    last_days = intervals.origin + np.ceil(intervals.stop) - outcomes.inclusive

    # The future: one row stands for each participant of the analysis set who was dosed by the cut.
    in_set = np.logical_or.reduce([follow_up.rows[reason] for reason in _IN_THE_SET if reason in follow_up.rows])
    rows = _one_row_each(follow_up, in_set, exit_day)
    start = dose + np.ceil(np.maximum(0 if outcomes.start is None else outcomes.start, follow_up.lag))
    if outcomes.person is None:
        dose_gap, lags = _median_days((dose - entered)[rows]), (start - entered)[rows]
    else:
        dose_gap = _median_days((least_of(outcomes.person, np.where(in_set, dose, np.inf)) - entered)[rows])
        lags = (least_of(outcomes.person, np.where(in_set, start, np.inf)) - entered)[rows]
        start = np.fmin(start, least_of(outcomes.person, np.where(in_set & (exit_day >= cut), start, np.inf)))
    _, is_case = follow_up.outcome
    susceptible = rows if episodes else rows & ~is_case
    followed, left = _followed_and_left(follow_up, susceptible, exit_day, ongoing)
    if (unseen := followed & (exit_day < cut)).any():
        # A case is reported at once, so leaving out the time since the others' last contacts would inflate incidence.
        first_days = np.append(first_days, np.maximum(exit_day + 1, start)[unseen])
        notes = [*notes, f"Taken to be at risk from their last contact to the cut: {unseen.sum():,} who are ongoing."]
    people, dosed, starts = _grouped(dose[followed] - cut - 1, np.maximum(start[followed] - cut - 1, -1))
    enrolled, lag_days = daily(enrolment), _median_days(lags)
    evaluable, awaiting = _awaiting_dose(enrolled, daily(entered[rows]), dose_gap)
    enrolled_on = np.arange(-len(awaiting), 0)
    records_exits = "end_date" in records.columns or "time" in records.columns
    return History(
        first=EPOCH + datetime.timedelta(first),
        cut=follow_up.cut,
        enrolled=enrolled,
        cases=daily(np.maximum(last_days[intervals.case], first)),
        at_risk=np.cumsum(daily(first_days) - daily(last_days + 1)),
        dropouts=int((left & (start <= exit_day)).sum()) if records_exits else None,
        people=floats(np.append(people, awaiting)),
        dosed=floats(np.append(dosed, enrolled_on + dose_gap)),
        starts=floats(np.append(starts, enrolled_on + lag_days)),
        dose_gap=dose_gap,
        lag_days=lag_days,
        same_lag=bool((lags == lag_days).all()),
        evaluable=evaluable,
        limit=float(np.floor(follow_up.limit)),
        recurrent=episodes,
        notes=[*notes, *_not_counted(follow_up)],
        columns=records.columns,
    )


def _entry_days(follow_up: FollowUp) -> Floats:
    """The day on which each row's participant enrolled; infinite if it has no date, or is of another endpoint."""
    dose, person = follow_up.dose(_PURPOSE), follow_up.records.outcomes.person
    days = dose if follow_up.randomised is None else np.fmin(follow_up.randomised, dose)
    days = np.where(follow_up.records.chosen & ~np.isnan(days), days, np.inf)
    return days if person is None else least_of(person, days)


def _awaiting_dose(enrolled: Ints, in_set: Ints, dose_gap: int) -> tuple[float, Floats]:
    """The share of participants who join the analysis set, and how many more will from each of the last days' intake.

    By day of enrolment, `in_set` are those who have joined. Those of the last `dose_gap` days are not yet due to.
    """
    due = max(len(enrolled) - dose_gap, 1)
    evaluable = min(float(in_set[:due].sum() / max(enrolled[:due].sum(), 1)), 1)
    return evaluable, floats(np.maximum(evaluable * enrolled - in_set, 0)[due:])


def _exit_days(follow_up: FollowUp) -> Floats:
    """The last day of each row, whatever the cut. Where every episode counts, a row may go on after its case."""
    outcomes, days = follow_up.records.outcomes, follow_up.exit_days(_PURPOSE)
    if outcomes.until is not None:
        last = np.minimum(outcomes.until - outcomes.inclusive, np.floor(follow_up.limit))
        days = np.fmax(days, follow_up.dose(_PURPOSE) + last)
    return floats(np.ceil(days))


def _one_row_each(follow_up: FollowUp, rows: Bools, exit_day: Floats) -> Bools:
    """Of each person's `rows`, the one that ends last."""
    person = follow_up.records.outcomes.person
    if person is None:
        return rows
    latest_first = np.flatnonzero(rows)[np.argsort(-exit_day[rows], kind="stable")]
    chosen = np.zeros_like(rows)
    _, first_of_each = np.unique(person[latest_first], return_index=True)
    chosen[latest_first[first_of_each]] = True
    return chosen


def _followed_and_left(
    follow_up: FollowUp, rows: Bools, exit_day: Floats, ongoing: Bools | None
) -> tuple[Bools, Bools]:
    """Which of the `rows` are followed beyond the cut, and which dropped out before it.

    Follow-up that ends on the day of the cut was ended by the cut.
    """
    assert follow_up.cut is not None
    cut, last_allowed = day_number(follow_up.cut), follow_up.dose(_PURPOSE) + np.floor(follow_up.limit)
    followed = rows & (exit_day >= cut) & (last_allowed > cut)
    left = rows & (exit_day < cut) & (exit_day < last_allowed - _VISIT_WINDOW_DAYS)
    if ongoing is not None and (left & ongoing).sum() > followed.sum():
        if (latest := exit_day[rows].max()) < cut - _VISIT_WINDOW_DAYS:
            problem = f"follow-up in the data ends on {EPOCH + datetime.timedelta(latest)}, weeks before the cut"
            raise InputError(problem, "give a complete extract, or an earlier cut", "cut")
        # The table gives last contacts. Were these only a few, they would be censored, as at unblinding.
        return followed | (left & ongoing & (last_allowed > cut)), left & ~ongoing
    lately = int((left & (exit_day >= cut - _LAST_DAYS)).sum())
    if lately >= _MANY and 3 * lately > followed.sum():
        raise InputError(
            f"{lately:,} of {lately + followed.sum():,} people end their follow-up in the {_LAST_DAYS} days before "
            f"the cut, {follow_up.cut}. These look like last contacts, not dropouts",
            "leave the end empty for people still followed, or give each one's status in ADSL, or set the cut to a day "
            "up to which they were; if each is followed for a fixed time, give the plan enrolment.follow_up_months",
        )
    return followed, left


def _median_days(days: Floats) -> int:
    return round(float(np.median(days))) if days.size else 0


def _grouped(dosed: Floats, starts: Floats) -> tuple[Ints, Floats, Floats]:
    """How many people share each pair of days, and those pairs. No start is before -1."""
    # One number stands for each pair, since numpy counts numbers far faster than rows.
    width = starts.max(initial=0) + 2
    pairs, people = np.unique(dosed * width + starts + 1, return_counts=True)
    return people, floats(pairs // width), floats(pairs % width - 1)


def cases_after_cut(follow_up: FollowUp) -> Bools:
    """The rows that end in a case later than the cut."""
    assert follow_up.cut is not None
    records, outcomes = follow_up.records, follow_up.records.outcomes
    day = follow_up.dose(_PURPOSE) + outcomes.time - outcomes.inclusive
    return np.asarray(records.chosen & (outcomes.case > 0) & (day > day_number(follow_up.cut)))


def _not_counted(follow_up: FollowUp) -> list[str]:
    """A note for each reason why cases that came by the cut are left out."""
    reasons, cases = follow_up.rows, follow_up.records.outcomes.case & ~cases_after_cut(follow_up)
    followed = reasons["analysed"] | reasons["no_follow_up"]
    _, is_case = follow_up.outcome
    left_out = {
        "outside the analysis set": reasons["outside_population"] | reasons["missing_value"],
        "before the day from which cases count": reasons["case_before_lag"] | reasons["dosed_after_cut"],
        "after the end of the participant's follow-up": followed & ~is_case,
    }
    counts = {why: int((cases & rows).sum()) for why, rows in left_out.items()}
    return [f"Not counted: {counted(count, 'case')} {why}." for why, count in counts.items() if count]


@dataclass(frozen=True, eq=False)
class RiskSet:
    """Who will be at risk after the cut: those in `past`, and another `to_enrol` who come at `pace` a day.

    Of those, the share `evaluable` count. Everyone leaves at the yearly `dropout_rate`, or `limit` days after the dose.
    """

    past: History
    to_enrol: int
    pace: float
    evaluable: float
    limit: float
    dropout_rate: float

    @cached_property
    def groups(self) -> tuple[Floats, Floats, Floats]:
        """The groups at risk: their sizes, and the days from the end of the cut at which their risk starts and
        stops.
        """
        past, span = self.past, self.to_enrol / self.pace if self.to_enrol else 0
        intakes = min(math.ceil(span), _MOST_INTAKES)
        enrolled = (np.arange(intakes) + 0.5) * span / max(intakes, 1)
        sizes = np.append(past.people, np.full(intakes, self.to_enrol * self.evaluable / max(intakes, 1)))
        starts = np.append(np.maximum(past.starts, 0), enrolled + past.lag_days)
        stops = np.append(past.dosed, enrolled + past.dose_gap) + self.limit + 1
        return floats(sizes), floats(starts), floats(np.maximum(stops, starts))

    @property
    def people(self) -> int:
        sizes, _, _ = self.groups
        return round(float(sizes.sum()))

    @property
    def turning_days(self) -> Floats:
        """When the first and the last people start and stop."""
        _, starts, stops = self.groups
        return floats([end(days) for days in (starts, stops) for end in (np.min, np.max) if days.size])

    def at(self, month: float) -> float:
        """How many would be at risk so long after the cut, if nobody fell ill."""
        sizes, starts, stops = self.groups
        day = month * DAYS_A_MONTH
        stay = np.exp(-self.dropout_rate * np.maximum(day - starts, 0) / (12 * DAYS_A_MONTH))
        return float((sizes * stay)[(starts <= day) & (day < stops)].sum())

    def present(self, months: Floats) -> tuple[Ints, Floats]:
        """The steps of `months` at whose start people enter; and, by those and step, how many are under follow-up.

        A group that enters within a step is shared between its two ends, which keeps its person-time.
        """
        sizes, starts, stops = self.groups
        days, steps = months * DAYS_A_MONTH, len(months) - 1
        changes = np.zeros((steps + 2, steps + 2))
        for entry, entry_share in _between_edges(starts, days):
            for leaving, leaving_share in _between_edges(stops, days):
                people = sizes * entry_share * leaving_share
                np.add.at(changes, (entry, entry), people)
                np.add.at(changes, (entry, np.maximum(leaving, entry)), -people)
        entries = np.flatnonzero(changes.diagonal()[:steps] > 0)
        present = np.cumsum(changes[entries, :steps], axis=1)
        # What rounding leaves behind when all have left would otherwise fall ill over the years.
        return entries, np.where(present > 1e-9 * present.max(initial=0), present, 0)


def _between_edges(values: Floats, edges: Floats) -> list[tuple[Ints, Floats]]:
    """The edge before each value and the edge after it, each with its weight in a linear interpolation."""
    place = np.interp(values, edges, np.arange(len(edges)))
    before = place.astype(np.int64)
    return [(before, 1 - (place - before)), (before + 1, place - before)]
