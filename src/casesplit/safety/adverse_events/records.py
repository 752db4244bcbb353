"""Which of ADAE's rows count for some groups of participants, and why each of the others does not."""

import datetime
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.core.content import Detail
from casesplit.core.errors import InputError, option, quoted_list
from casesplit.core.rounding import counted
from casesplit.data.codes import Coded, choose_arms, coded
from casesplit.data.dates import EPOCH
from casesplit.data.sheet import Sheet
from casesplit.safety.adverse_events.crossover import Crossover, find_crossover
from casesplit.safety.adverse_events.kinds import NO_EVENT_TERMS, Kinds
from casesplit.safety.adverse_events.values import Span, columns_of

DEFAULT_WINDOW = 28
NOT_CODED = "Not coded"
# Why an event is not counted, or not as a serious one. The first that applies is given.
OUTSIDE_SET = "Outside the safety set"
OTHER_ARM = "In another arm"
NOT_OCCURRED = "Marked as not having occurred"
CROSSED_OVER = "After a crossover"
NO_EVENT = "With no fatal event on record"
NOT_EMERGENT = "Not treatment-emergent"
OUTSIDE_WINDOW = "Outside the window"
DISPUTED = "Marked as not serious, though meeting a criterion of seriousness"
COUNTED = ""


class DoseWindow(NamedTuple):
    """The events within so many `days` after a `dose`, such as "dose 2", and each group's people who had that dose."""

    dose: str
    days: int
    rows: Bools
    sizes: tuple[int, ...]


class TimeAtRisk(NamedTuple):
    """Each group's `days` of follow-up, and for each event the days of its participant's that came `after` it."""

    days: Floats
    after: Floats


@dataclass(frozen=True, eq=False)
class EventRecords:
    """The rows of ADAE that count. `arm` is each one's position in `sizes`; pooled records have one size.

    `kinds` marks the rows that are related, serious and so on, for those kinds that the table records. `window` is the
    number of days after a dose within which they all began, if there is such a limit. `asked` has the codes of
    the organ class and the term of each row that was a question and no event.
    """

    person: Ints
    arm: Ints
    term: Coded
    organ_class: Coded | None
    asked: tuple[NDArray[np.integer], NDArray[np.integer]]
    kinds: Mapping[str, Bools]
    grade: Ints | None
    sizes: tuple[int, ...]
    population: str
    emergent_only: bool
    window: int | None
    cut: datetime.date | None
    headings: Mapping[str, str]
    dose_windows: Sequence[DoseWindow] = ()
    at_risk: TimeAtRisk | None = None
    notes: Sequence[str] = ()
    arms_note: str = ""


def need(sheet: Sheet, key: str, what: str, remedy: str = "") -> None:
    if key not in sheet:
        raise InputError(f"{sheet.source.label} has no column of {what}", remedy or sheet.naming(key))


def _noting_columns(sheet: Sheet) -> Sheet:
    """The lists of columns are details where every heading that was read has the form of a CDISC name."""
    is_cdisc = all(re.fullmatch(r"[A-Z][A-Z0-9]{2,7}", heading) for heading in sheet.headings.values())
    notes = []
    for note in sheet.notes_with_unused:
        labelled = type(note)(f"{sheet.source.label}. {note}")
        notes.append(Detail(labelled) if is_cdisc and note not in sheet.notes else labelled)
    return replace(sheet, notes=notes)


@dataclass(frozen=True, eq=False)
class AdamTables:
    """ADAE with its ADSL, from which any groups of participants can be counted.

    Attributes:
        person: Each event's row in ADSL.
        in_set: The rows of ADSL that are in the safety set, and had a dose by the cut.
        population: What tables call that set.
        by_cut: The events that began by the cut, or may have.
        emergent: The treatment-emergent events; None if every row is to count.
        remarks: Sentences about some of the events, each with a place for their number.
        windows: Days after a dose. If there are any, only the events within the longest count.
        died: Who had died by the cut; None if the data do not record deaths.
        death: ADSL's dates of death.
        death_day: The day of each death at best guess, by the cut or not: -inf if nothing dates it, and NaN for none.
        last_day: Each participant's last day of follow-up, in days from 1970, if that is known.
        crossover: None until the arms are known.
    """

    events: Sheet
    subjects: Sheet
    person: Ints
    in_set: Bools
    population: str
    cut: datetime.date | None
    by_cut: Bools
    kinds: Kinds
    emergent: Bools | None
    remarks: Mapping[str, Bools]
    onset: Span
    end: Span
    doses: Sequence[Span]
    windows: Sequence[int]
    died: Bools | None
    death: Span
    death_day: Floats
    last_day: Floats | None
    crossover: Crossover | None = None

    @cached_property
    def received(self) -> Coded:
        """The arm that each participant received."""
        need(self.subjects, "actual_arm", "the arm received, TRT01A or ACTARM", f"name it with {option('arm')}")
        return coded(self.subjects, "actual_arm")

    @property
    def headings(self) -> dict[str, str]:
        return {**self.subjects.headings, **self.events.headings}

    def with_crossover(self, controls: Bools) -> "AdamTables":
        """With the events after any crossover set apart. `controls` are rows of ADSL."""
        crossover = find_crossover(self.events, self.subjects, self.person, self.onset, self.doses[0], controls)
        return replace(self, crossover=crossover)

    def noting_unused_columns(self) -> "AdamTables":
        """With notes of the columns that each file does and does not use, for a result that stands alone."""
        return replace(self, events=_noting_columns(self.events), subjects=_noting_columns(self.subjects))

    def two_arms(self, vaccine: Sequence[str], control: Sequence[str]) -> tuple[Bools, Bools, str]:
        """The rows of ADSL in the arms with these codes, in the safety set or not, and a note of which is which."""
        subjects = self.subjects
        arms = choose_arms(self.received, subjects.headings["actual_arm"], self.in_set, vaccine, control)
        subjects.refuse(
            self.in_set & arms.no_arm, "actual_arm", "each participant in the safety analysis set needs an arm"
        )
        for members, codes in ((arms.vaccine, vaccine), (arms.control, control)):
            if not (members & self.in_set).any():
                problem = (
                    f"{subjects.source.label} has nobody of the arm {quoted_list(codes)} in the safety analysis set"
                )
                raise InputError(problem)
        return arms.vaccine, arms.control, arms.note

    @property
    def _cut_day(self) -> float:
        return np.inf if self.cut is None else (self.cut - EPOCH).days

    @property
    def _crossover_day(self) -> Floats:
        return self.crossover.day if self.crossover else np.full(self.in_set.size, np.inf)

    def _after_doses(self, days: int) -> list[Bools]:
        """For each dose, the events that may have begun on days 1 to `days`, and before the next dose."""
        onset, rows, next_dose = self.onset, [], np.full(self.person.size, np.inf)
        for dose in (dose.of(self.person) for dose in reversed(self.doses)):
            given = dose.day <= self._cut_day
            before_next = (onset.earliest < np.floor(next_dose)) | (onset.latest <= next_dose)
            rows.append(given & (onset.latest > dose.earliest) & (onset.earliest < dose.day + days) & before_next)
            next_dose = np.where(given, dose.earliest, next_dose)
        return rows[::-1]

    @cached_property
    def _set_aside(self) -> dict[str, Bools]:
        """The events that are set aside for each reason, whoever had them."""
        reasons = {}
        if self.crossover:
            reasons[CROSSED_OVER] = self.crossover.events
        if self.emergent is not None:
            reasons[NOT_EMERGENT] = ~self.emergent
        if self.windows:
            undated = np.isnan(self.doses[0].day[self.person])
            reasons[OUTSIDE_WINDOW] = ~(np.logical_or.reduce(self._after_doses(max(self.windows))) | undated)
        return reasons

    def _coded(self, role: str) -> Coded:
        """A role's first column, with its gaps filled from the others."""
        events = self.events
        for key in columns_of(events, role)[1:]:
            events = events.filling(role, events.text(key).zip_with(pl.Series(events.missing(role)), events.text(role)))
        return coded(events, role)

    def labels(self, role: str) -> pl.Series:
        """Each event's value in a role, as the file words it."""
        return self._coded(role).by_row()

    def _names(self, role: str) -> Coded:
        """Each event's term or organ class. One that awaits its coding still counts, as "Not coded"."""
        names = self._coded(role)
        return Coded([*names.labels, NOT_CODED], np.where(names.not_given, len(names.labels), names.codes))

    def records(self, groups: Sequence[Bools]) -> EventRecords:
        """The events that count in these groups of participants, each given as its rows of ADSL."""
        groups = [group & self.in_set for group in groups]
        notes = [*self.events.notes, *self.subjects.notes]
        rows = np.logical_or.reduce(groups)[self.person] & self.by_cut
        if absent := int((rows & ~self.kinds.occurred).sum()):
            notes.append(f"Not counted: {counted(absent, 'row')} with no answer, or saying that no event occurred.")
        rows &= self.kinds.occurred
        for reason, aside in self._set_aside.items():
            if count := int((rows & aside).sum()):
                notes.append(f"Counted apart: {counted(count, 'event')} ({reason.lower()}).")
            rows &= ~aside
        for remark, concerned in self.remarks.items():
            if count := int((rows & concerned).sum()):
                notes.append(remark.format(counted(count, "event")))
        records = self._records(groups, rows)
        windows = list(self._dose_windows(groups, rows))
        return replace(records, notes=notes, dose_windows=windows, at_risk=self._at_risk(groups, rows))

    def after_crossover(self, groups: Sequence[Bools]) -> EventRecords | None:
        """The events of these groups after a crossover; None if there are none.

        The denominators are those who crossed over or, where ADSL does not say who did, the whole groups.
        """
        if self.crossover is None:
            return None
        rows = self.crossover.events & self.by_cut & self.kinds.occurred
        rows &= (np.logical_or.reduce(groups) & self.in_set)[self.person]
        crossed = np.isfinite(self.crossover.day) & (self.crossover.day <= self._cut_day)
        if not rows.any():
            return None
        among, population = self.in_set, self.population
        if crossed[self.person[rows]].all():
            among, population = among & crossed, f"{population}, those who crossed over"
        records = self._records([group & among for group in groups], rows)
        return replace(records, population=population, emergent_only=False, window=None)

    def _records(self, groups: Sequence[Bools], rows: Bools) -> EventRecords:
        terms, classes = self._names("term"), self._names("organ_class") if "organ_class" in self.events else None
        asked = self.by_cut & ~self.kinds.occurred & ~terms.among([NOT_CODED, *NO_EVENT_TERMS])
        return EventRecords(
            person=self.person[rows],
            arm=np.argmax(groups, axis=0)[self.person[rows]],
            term=replace(terms, codes=terms.codes[rows]),
            organ_class=classes and replace(classes, codes=classes.codes[rows]),
            asked=((classes.codes if classes else np.zeros_like(self.person))[asked], terms.codes[asked]),
            kinds={kind: marked[rows] for kind, marked in self.kinds.marked.items()},
            grade=None if self.kinds.grade is None else self.kinds.grade[rows],
            sizes=tuple(int(group.sum()) for group in groups),
            population=self.population,
            emergent_only=self.emergent is not None,
            window=max(self.windows, default=None),
            cut=self.cut,
            headings=self.headings,
        )

    def _dose_windows(self, groups: Sequence[Bools], rows: Bools) -> Iterator[DoseWindow]:
        """Each window after each dose of the blinded period, and after any dose if there are several."""
        if "onset_date" not in self.events:
            return
        had = [(dose.day <= self._cut_day) & (dose.day < self._crossover_day) for dose in self.doses]
        for days in self.windows or [DEFAULT_WINDOW]:
            windows = []
            for number, (people, after) in enumerate(zip(had, self._after_doses(days), strict=True), start=1):
                if any(sizes := tuple(int((group & people).sum()) for group in groups)):
                    name = f"dose {number}" if len(self.doses) > 1 else "the first dose"
                    windows.append(DoseWindow(name, days, (after & people[self.person])[rows], sizes))
            yield from windows
            if len(windows) > 1:
                sizes = tuple(int((group & np.logical_or.reduce(had)).sum()) for group in groups)
                yield DoseWindow("any dose", days, np.logical_or.reduce([window.rows for window in windows]), sizes)

    def _at_risk(self, groups: Sequence[Bools], rows: Bools) -> TimeAtRisk | None:
        """Follow-up from the first dose to its last day or to a crossover; None where a date of those is not known."""
        first, person = self.doses[0].day, self.person[rows]
        undated_crossover = self.crossover and np.isinf(self.crossover.day[self.person[self.crossover.events]]).any()
        if self.last_day is None or self.windows or undated_crossover or "onset_date" not in self.events:
            return None
        if np.isnan(first[np.logical_or.reduce(groups)]).any():
            return None
        onset = np.fmax(self.onset.day[rows], first[person])
        last = np.fmax(np.minimum(self.last_day, self._crossover_day - 1), first)
        np.maximum.at(last, person, onset)  # someone who reported an event was still being followed
        after = np.where(np.isnan(self.onset.day[rows]), 0, last[person] - onset)
        return TimeAtRisk(np.array([(last - first + 1)[group].sum() for group in groups]), after)

    def account(self, compared: Bools) -> pl.DataFrame:
        """Every event by the cut, and every death that has no fatal event, with `why` the tables do not count it.

        `compared` are the rows of ADSL that the tables cover. The other columns are `person`, `term`, whether `serious`
        and `fatal`, whether the person had `died` by the cut, and the event's `row` in ADAE.
        """
        none, terms = np.zeros(len(self.events), dtype=bool), self._names("term")
        fatal = self.kinds.marked.get("fatal", none)
        serious = self.kinds.marked.get("serious", none) | self.kinds.disputed
        # A row that contradicts itself is kept, so that no death or serious event is lost to a slip in one cell.
        rows = np.flatnonzero(self.by_cut & (self.kinds.occurred | serious | fatal))
        reasons = {NOT_OCCURRED: ~self.kinds.occurred, **self._set_aside, DISPUTED: self.kinds.disputed}

        def why(people: Ints, reasons: Mapping[str, Bools], otherwise: str) -> pl.Series:
            reasons = {OUTSIDE_SET: ~self.in_set[people], OTHER_ARM: ~compared[people], **reasons}
            first = np.argmax([*reasons.values(), np.ones(people.size, dtype=bool)], axis=0)
            return pl.Series([*reasons, otherwise]).gather(first)

        events = pl.DataFrame(
            {
                "why": why(self.person, reasons, COUNTED),
                "person": self.person,
                "term": pl.Series(terms.labels).gather(terms.codes),
                "serious": serious,
                "fatal": fatal,
                "died": fatal if self.died is None else self.died[self.person],
                "row": np.arange(fatal.size),
            }
        )[rows]
        if self.died is None:
            return events
        people = np.setdiff1d(np.flatnonzero(self.died), self.person[rows][fatal[rows]])
        crossed = {CROSSED_OVER: self.death_day[people] >= self._crossover_day[people]}
        deaths = pl.DataFrame({"why": why(people, crossed, NO_EVENT), "person": people})
        deaths = deaths.with_columns(term=pl.lit("No event recorded"), serious=True, fatal=True, died=True)
        return pl.concat([events, deaths], how="diagonal")
