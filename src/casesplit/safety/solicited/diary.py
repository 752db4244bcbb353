"""A diary, read and checked without the arms: each participant's worst grade of each reaction after each dose."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from casesplit.core.arrays import Bools, Ints
from casesplit.core.errors import InputError, quoted, quoted_list
from casesplit.core.rounding import counted
from casesplit.data.codes import Coded, canonical, coded, distinct_values
from casesplit.data.columns import its_headings
from casesplit.data.participants import positions_among
from casesplit.data.questions import asking
from casesplit.data.roles import Field
from casesplit.data.sheet import Sheet
from casesplit.data.source import Source
from casesplit.safety.solicited.days import MAX_DAYS, Days, Values, Window, days_of
from casesplit.safety.solicited.grading import NO_UNIT, UNGRADED, Scale, grade_of
from casesplit.safety.solicited.questions import FEVER, Question, kinds_of, read_questions

MAX_DOSES = 20
MAX_REACTIONS = 100
MAX_GRADES = 50_000_000  # participants times doses times reactions
_FEWEST_FOR_PATTERN = 100  # answers; with fewer, it may well be chance that none is a "no"


class Course(NamedTuple):
    """A reaction's worst `grade`, and the `first` and `last` day with it. The last two axes are dose and participant.

    The grade is NaN where there is no answer, and the days are NaN where there is no reaction or no day.
    """

    grade: Values
    first: Values
    last: Values


@dataclass(frozen=True, eq=False)
class Diary:
    """What a diary says of each participant.

    Attributes:
        ids: The participants.
        doses: The doses' labels.
        kinds: Each reaction's kind: local, systemic or other.
        courses: Each reaction's course.
        grading: A sentence for each kind of measurement that was graded.
        sheet: The table, which may also give arms and subgroups.
        person: For each of its rows, the position of its participant.
        card: The same for its dose and participant, in a flattened `Course`.
    """

    ids: pl.Series
    doses: Sequence[str]
    kinds: Mapping[str, str]
    courses: Mapping[str, Course]
    window: Window
    grading: Sequence[str]
    notes: Sequence[str]
    sheet: Sheet
    person: NDArray[np.int32]
    card: Ints

    @cached_property
    def answered(self) -> Bools:
        """For each dose and participant, whether there is any answer that counts."""
        return np.asarray(np.logical_or.reduce([course.grade >= 0 for course in self.courses.values()]))

    def labels(self, key: str, *, by_dose: bool = False, hint: str = "") -> Coded:
        """The one label that the table's rows give each participant or, `by_dose`, each dose of each participant."""
        rows = coded(self.sheet, key)
        owner, given = self.card if by_dose else self.person, ~rows.unlabelled
        codes = np.full(len(self.ids) * (len(self.doses) if by_dose else 1), -1, np.int32)
        codes[owner[given]] = rows.codes[given]
        rule = f"another row of this participant{' and dose' if by_dose else ''} says otherwise{hint}"
        self.sheet.refuse(given & (codes.take(owner) != rows.codes), key, rule)
        return replace(rows, codes=codes)


@dataclass(frozen=True, eq=False)
class _Table:
    """One table of answers, with each row placed among the diary's doses and participants."""

    sheet: Sheet
    questions: Sequence[Question]
    card: Ints
    days: Days
    _values: dict[str, tuple[pl.Series, NDArray[np.int32]]] = field(default_factory=dict)

    def grades(self, question: Question, scale: Scale, measures: set[str]) -> Values:
        """The grade in each of the question's rows. It adds to `measures` what it grades by the scale."""
        if question.key not in self._values:
            self._values[question.key] = distinct_values(self.sheet, question.key)
        texts, positions = self._values[question.key]
        present = np.arange(len(texts))
        if question.rows is not ...:  # the column also has the answers to other questions
            positions = positions[question.rows]
            present = np.flatnonzero(np.bincount(positions + 1)[1:])
        value_labels = self.sheet.grid.value_labels.get(self.sheet.positions[question.key], {})
        asks = question.asks or ("fever" if question.reaction == FEVER else "grade")
        grades = np.full(len(texts) + 1, np.nan, np.float32)  # the last is for an empty cell
        for position, text in zip(present, texts.gather(present), strict=True):
            try:
                grades[position], measure = grade_of(value_labels.get(text, text), asks, question.unit, scale)
            except InputError as error:
                self.refuse(question, positions == position, str(error))
            measures.add(measure)
        return np.asarray(grades.take(positions))

    def refuse(self, question: Question, bad: Bools, rule: str) -> None:
        """As `Sheet.refuse`, where `bad` marks some of the question's rows."""
        rows = np.zeros(len(self.sheet), dtype=bool)
        rows[question.rows] = bad
        self.sheet.refuse(rows, question.key, rule)


class _Answers(NamedTuple):
    """The answers to one question that count."""

    asks: str
    card: Ints
    grade: Values
    first: Values
    last: Values

    @property
    def occasions(self) -> Ints:
        """A number for each dose, participant and day."""
        return self.card * (MAX_DAYS + 1) + np.nan_to_num(self.first).clip(0, MAX_DAYS).astype(np.int64)


def _answers(
    reaction: str, tables: Sequence[_Table], scale: Scale, measures: set[str], notes: list[str]
) -> Iterator[_Answers]:
    asked = [(table, question) for table in tables for question in table.questions if question.reaction == reaction]
    graded = [table.grades(question, scale, measures) for table, question in asked]
    for (table, question), grade in zip(asked, graded, strict=True):
        if (no_unit := grade == NO_UNIT).any():
            if not any((other >= 1).any() for other in graded):
                rule = "a diameter needs its unit, mm or cm, in its name or in a column such as AVALU"
                table.refuse(question, no_unit, rule)
            notes.append(f"{reaction} has the table's own grades, since its diameters have no unit.")
            grade[no_unit] = np.nan
        rows, days = question.rows, table.days
        if days.elsewhere is not None:
            grade[days.elsewhere[rows] & (grade > 0)] = 0
        grade[~days.counted[rows]] = np.nan
        yield _Answers(question.asks, table.card[rows], grade, days.first[rows], days.last[rows])


def _course(answers: Sequence[_Answers], shape: tuple[int, int]) -> Course:
    """The worst grade, and the first and last day, over all the answers about one reaction."""
    worst, first, last = (np.full(shape[0] * shape[1], np.nan, np.float32) for _ in range(3))
    for each in answers:
        grade = each.grade
        if (grade == UNGRADED).any():
            # A "yes" gives way to that day's grade, which is 0 for a redness too small for the scale.
            for other in answers:
                if other is not each and other.asks != "occurrence":
                    graded = np.isin(each.occasions, other.occasions[(other.grade >= 0) & (other.grade != UNGRADED)])
                    grade = np.where(graded & (grade == UNGRADED), np.float32(0), grade)
        np.fmax.at(worst, each.card, grade)
        reacted = np.flatnonzero(grade > 0)
        np.fmin.at(first, each.card[reacted], each.first[reacted])
        np.fmax.at(last, each.card[reacted], each.last[reacted])
    return Course(worst.reshape(shape), first.reshape(shape), last.reshape(shape))


def _doses(sheet: Sheet) -> Coded:
    """Each row's dose. A table with no such column has one."""
    if "dose" not in sheet:
        return Coded(["1"], np.zeros(len(sheet), np.int32))
    doses = coded(sheet, "dose")
    sheet.refuse(doses.not_given, "dose", "each answer needs its dose")
    if len(doses.labels) > MAX_DOSES:
        heading = quoted(sheet.headings["dose"])
        raise InputError(f"{sheet.source.label} has {len(doses.labels):,} doses in {heading}; the limit is {MAX_DOSES}")
    return replace(doses, labels=[label.removesuffix(".0") for label in doses.labels])


def _dose_dates(ids: pl.Series, doses: Sequence[str], dosed: pl.DataFrame | None) -> Values | None:
    """The date of each dose of each participant, in days from 1970, for the doses whose labels hold their numbers."""
    if dosed is None:
        return None
    dates = ids.to_frame("id").join(dosed, "id", "left", maintain_order="left")
    days = np.full((len(doses), len(ids)), np.nan, np.float32)
    for place, label in enumerate(doses):
        match = re.fullmatch(r"(?i)(?:dose|vacc\w*|injection|d)?[\W_]*0?(\d+)", label)
        if match and match[1] in dates.columns:
            days[place] = dates[match[1]].cast(pl.Float32).to_numpy()
    return days.ravel()


def _require_doses_and_days(table: _Table, people: int, window: Window) -> None:
    """Refuse a table whose rows show that its column of doses or days was missed, or that its days are study days."""
    sheet, day, is_summary = table.sheet, table.days.first, table.days.elsewhere is not None
    if "dose" not in sheet or not (is_summary or "day" in sheet or np.isfinite(day).any()):
        for question in table.questions:
            occasions = {"card": table.card[question.rows], "day": None if is_summary else day[question.rows]}
            if pl.DataFrame(occasions).is_duplicated().any():
                sheet.need("dose", "day")
    if (outside := (day < 1) | (day > window.days)).any():
        dose = table.card // people
        lost = outside & ~np.isin(dose, np.unique(dose[~outside & ~np.isnan(day)]))
        if not is_summary or lost.sum() >= _FEWEST_FOR_PATTERN:
            rule = f"this dose has no day from 1 to {window.days}; count the days from each dose, not from the first"
            sheet.refuse(lost, "day" if "day" in sheet else "date", rule)


def _temperatures(vs: Source, ids: pl.Series, doses: Sequence[str], scale: Scale) -> tuple[Sheet, list[Question], Ints]:
    """The temperatures in a second table, such as SDTM's VS, with each row's place among the diary's doses and ids."""
    with asking(vs.label):
        sheet, questions = read_questions(vs, [], {}, scale, only=FEVER)
    if not questions:
        raise InputError(f"{vs.label} has no temperatures", field="vs")
    person = positions_among(ids, sheet.text("id"))
    sheet.refuse(person < 0, "id", "the diary has no such participant")
    if len(doses) > 1:
        sheet.need("dose")
    if "dose" not in sheet:
        return sheet, questions, person
    labels, places = _doses(sheet), {canonical(label): place for place, label in enumerate(doses)}
    dose = np.array([places.get(canonical(label), -1) for label in labels.labels])[labels.codes]
    sheet.refuse(dose < 0, "dose", f"the diary's doses are {quoted_list(doses)}")
    return sheet, questions, dose * len(ids) + person


def read_diary(
    source: Source,
    vs: Source | None,
    window: Window,
    scale: Scale,
    named: Mapping[str, str],
    extra: Sequence[Field] = (),
    dosed: pl.DataFrame | None = None,
) -> Diary:
    """Read and check every answer. Nothing here depends on the arms.

    Args:
        source: The diary.
        vs: A second table, of its temperatures.
        window: The days that count.
        scale: How to grade measurements.
        named: The kinds that the user gave reactions, by the `spelling` of their names.
        extra: Further columns to read, such as subgroups.
        dosed: Each `id`, with the dates of its doses in columns "1", "2" and so on, for rows that do not give them.
    """
    with asking(source.label):
        sheet, questions = read_questions(source, extra, named, scale)
        if not questions:
            remedy = "it needs a column for each reaction, or the columns reaction and grade"
            raise InputError(f"{source.label} has no reactions", f"{remedy}; {its_headings(sheet.all_headings)}")
    ids, person = distinct_values(sheet, "id")
    doses = _doses(sheet)
    shape = len(doses.labels), len(ids)
    parts = [(sheet, questions, doses.codes * np.int64(len(ids)) + person)]
    if vs is not None:
        parts.append(_temperatures(vs, ids, doses.labels, scale))
    kinds = kinds_of([question for _, asked, _ in parts for question in asked], named, source.label)
    if len(kinds) > MAX_REACTIONS or len(kinds) * shape[0] * shape[1] > MAX_GRADES:
        raise InputError(
            f"{source.label} has {len(kinds):,} reactions, {shape[0]} doses and {shape[1]:,} participants",
            f"the limits are {MAX_REACTIONS} reactions, and {MAX_GRADES:,} for the three multiplied",
        )
    dose_dates, notes = _dose_dates(ids, doses.labels, dosed), list[str]()
    tables = []
    for part, asked, card in parts:
        of_part = list(part.notes)
        days = days_of(part, window, None if dose_dates is None else dose_dates[card], of_part)
        tables.append(_Table(part, asked, card, days))
        _require_doses_and_days(tables[-1], len(ids), window)
        notes += of_part if part is sheet else [type(note)(f"{part.source.label}. {note}") for note in of_part]

    courses, measures, undated = {}, set[str](), 0
    for reaction in kinds:
        answers = list(_answers(reaction, tables, scale, measures, notes))
        courses[reaction] = _course(answers, shape)
        undated += sum(int(np.count_nonzero((each.grade > 0) & np.isnan(each.first))) for each in answers)
    _require_some_no(sheet, questions[0].key, np.array([course.grade for course in courses.values()]))
    if undated:
        notes.append(f"Counted as within the window: {counted(undated, 'reaction')} whose day is not known.")
    grading = [scale.describe(measure) for measure in ("temperature", "diameter") if measure in measures]
    return Diary(ids, doses.labels, kinds, courses, window, grading, notes, sheet, person, tables[0].card)


def _require_some_no(sheet: Sheet, key: str, worst: Values) -> None:
    """A table that lists only the reactions that occurred would put every one at 100%."""
    if not (worst == 0).any() and (worst > 0).sum() >= _FEWEST_FOR_PATTERN and not sheet.confirmed(key):
        raise InputError(
            f"in {sheet.source.label}, everyone who answered had the reaction, so the table may list only those",
            f"a blank is never taken as no: add those who had none or, {sheet.to_confirm(key)}",
            "confirm",
        )
