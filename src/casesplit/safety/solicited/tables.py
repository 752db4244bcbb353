"""Solicited reactions counted in groups of participants: the result, with its tables and wording."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from casesplit.core.arrays import Bools
from casesplit.core.binomial import clopper_pearson
from casesplit.core.result import Result
from casesplit.core.rounding import ABSENT, count_with_percent, counted, listing, number, percent, stated, whole
from casesplit.core.table import Column, Table
from casesplit.data.codes import Coded
from casesplit.safety.solicited.days import Values
from casesplit.safety.solicited.diary import Course, Diary
from casesplit.safety.solicited.grading import GRADES, UNGRADED
from casesplit.safety.solicited.questions import is_medicine
from casesplit.safety.wording import shares_again, shares_by_arm

ANY_DOSE = "Any dose"
TOTALS = {"local": "Any local", "systemic": "Any systemic"}
_DENOMINATOR = "N: participants with a diary entry for the reaction on at least one day. n: those who reported it."


class Group(NamedTuple):
    """`members` marks those who are in it and answered, for each dose. Its fields begin with `key`."""

    key: str
    name: str
    members: Bools


def _overall(course: Course) -> Course:
    """The worst grade, first day and last day along the first axis."""
    return Course(np.fmax.reduce(course.grade), np.fmin.reduce(course.first), np.fmax.reduce(course.last))


def _median(days: Values) -> float:
    """Of the days that are known. Among so many ties, polars finds it three times as fast as numpy."""
    median = pl.Series(days, nan_to_null=True).median()
    return median if isinstance(median, float) else math.nan


def _summary(course: Course, members: Bools, doses: Sequence[int], level: float) -> dict[str, Any]:
    """One group's figures for a reaction after one dose, or after any of several."""
    grade = np.fmax.reduce([np.where(members[dose], course.grade[dose], np.nan) for dose in doses])
    reacted = np.flatnonzero(grade > 0)
    participants, grades = int(np.count_nonzero(grade >= 0)), grade[reacted]
    lower, upper = clopper_pearson(reacted.size, participants, level)
    onset = duration = math.nan
    if len(doses) == 1:
        first, last = course.first[doses[0], reacted], course.last[doses[0], reacted]
        onset, duration = _median(first), _median(last - first + 1)
    return {
        "participants": participants,
        "cases": reacted.size,
        "risk": reacted.size / participants if participants else math.nan,
        "lower": float(lower),
        "upper": float(upper),
        **{f"grade{each}": int(np.count_nonzero(grades == each)) for each in GRADES},
        "ungraded": int(np.count_nonzero(grades == UNGRADED)),
        "onset": onset,
        "duration": duration,
    }


def dose_name(label: str) -> str:
    """A numbered dose goes by the name that it has in every other table."""
    numbered = re.fullmatch(r"(?i)(?:dose|vaccination)? *(\d+)", label)
    return f"Dose {numbered[1]}" if numbered else label


@dataclass(frozen=True, eq=False, repr=False)
class Reactions(Result):
    """Solicited reactions after each dose, in each arm or among everyone.

    Attributes:
        diary: Each participant's worst grades.
        groups: The arms, or one group of everyone.
        level: The level of the intervals.
        population: What tables call the participants.
        subgroups: Each participant's subgroup, by the heading of its column.
    """

    diary: Diary
    groups: Sequence[Group]
    level: float
    population: str = ""
    subgroups: Mapping[str, Coded] = field(default_factory=dict)
    file_notes: Sequence[str] = ()
    headings: Mapping[str, str] = field(default_factory=dict)

    title = "Solicited reactions"

    @property
    def unblinded(self) -> bool:
        return bool(self.groups[0].key)

    @cached_property
    def _reactions(self) -> list[tuple[str, str, Course]]:
        """Each reaction's name, kind and course, with "any local" and "any systemic" above their own."""
        reactions = []
        for kind in dict.fromkeys(self.diary.kinds.values()):
            courses = {name: self.diary.courses[name] for name, each in self.diary.kinds.items() if each == kind}
            if kind in TOTALS:
                stacked = Course(*map(np.array, zip(*courses.values(), strict=True)))
                reactions.append((TOTALS[kind], kind, _overall(stacked)))
            reactions += [(name, kind, course) for name, course in courses.items()]
        return reactions

    @cached_property
    def _doses(self) -> dict[str, list[int]]:
        """The doses after which someone here answered, with boosters last, and then all of them together."""
        answered = np.logical_or.reduce([group.members for group in self.groups])
        labels = self.diary.doses
        places = sorted(np.flatnonzero(answered.any(axis=1)).tolist(), key=lambda at: "boost" in labels[at].lower())
        doses = {labels[place]: [place] for place in places}
        return doses | {ANY_DOSE: places} if len(places) > 1 else doses

    def _counted(self, subgroup: str, among: Bools | bool) -> Iterator[dict[str, Any]]:
        """A row for each dose and reaction, with each group's figures among these participants."""
        members = {group.key: group.members & among for group in self.groups}
        for dose, places in self._doses.items():
            for reaction, kind, course in self._reactions:
                row = {"subgroup": subgroup, "dose": dose, "reaction": reaction, "kind": kind}
                for key, marked in members.items():
                    row |= {key + name: value for name, value in _summary(course, marked, places, self.level).items()}
                yield row

    @cached_property
    def records(self) -> list[dict[str, Any]]:
        """The rows for everyone."""
        return list(self._counted("", True))

    @cached_property
    def _subgroup_records(self) -> list[dict[str, Any]]:
        anyone = np.logical_or.reduce([group.members.any(axis=0) for group in self.groups])
        return [
            row
            for heading, labels in self.subgroups.items()
            for code, label in enumerate(labels.labels)
            if (anyone & (labels.codes == code)).any()
            for row in self._counted(f"{heading}: {label}", labels.codes == code)
        ]

    @property
    def shown_groups(self) -> list[Group]:
        """A trial with one arm has no column for the control."""
        return [group for group in self.groups if group.members.any()]

    @property
    def period(self) -> str:
        return f"within {counted(self.diary.window.days, 'day')}"

    def _table(self, title: str, rows: Sequence[Mapping[str, Any]], columns: Sequence[Column], note: str) -> Table:
        """`columns` are repeated for each group. Rows stand under their dose, and reactions under their total."""
        data = {key: [row[key] for row in rows] for key in rows[0]}
        data["heading"] = [", ".join(filter(None, [row["subgroup"], dose_name(row["dose"])])) for row in rows]
        data["depth"] = [int(row["kind"] in TOTALS and row["reaction"] != TOTALS[row["kind"]]) for row in rows]
        shown = [
            replace(column, keys=tuple(group.key + key for key in column.key_list), span=group.name)
            for group in self.shown_groups
            for column in columns
        ]
        columns = [Column("Reaction", "reaction"), *shown]
        return Table(
            title, data, columns, group="heading", indent="depth", footnotes=[note], population=self.population
        )

    def _any_grade(self, title: str, rows: Sequence[Mapping[str, Any]]) -> Table:
        columns = [
            Column("N", "participants", whole),
            Column("n (%)", ("cases", "participants"), _share),
            Column(f"{stated(self.level)} CI", ("lower", "upper"), _limits),
        ]
        note = f"{_DENOMINATOR} CI: exact (Clopper-Pearson), in percent."
        if others := [name for name, kind in self.diary.kinds.items() if kind not in TOTALS]:
            note += f" Not counted as local or systemic: {listing(others)}."
        return self._table(title, rows, columns, note)

    def _by_grade(self, title: str, rows: Sequence[Mapping[str, Any]]) -> Table:
        rows = [row for row in rows if not is_medicine(row["reaction"])]
        columns = [Column(f"Grade {grade}", (f"grade{grade}", "participants"), _share) for grade in GRADES]
        if any(row[f"{group.key}ungraded"] for row in rows for group in self.groups):
            columns.append(Column("Not graded", ("ungraded", "participants"), _share))
        note = "n (%) at each worst grade: 1 mild, 2 moderate, 3 severe, 4 potentially life-threatening."
        return self._table(title, rows, columns, " ".join([note, *self.diary.grading]))

    def _has_grades(self, row: Mapping[str, Any]) -> bool:
        """Whether anyone had it with a grade. A medicine is only taken or not."""
        graded = any(row[f"{group.key}grade{grade}"] for group in self.groups for grade in GRADES)
        return graded and not is_medicine(row["reaction"])

    def tables(self) -> Sequence[Table]:
        if not self.records:
            return []
        tables = [self._any_grade(f"Solicited reactions {self.period} of each dose", self.records)]
        if any(map(self._has_grades, self.records)):
            tables.append(self._by_grade("Solicited reactions by worst grade", self.records).as_detail())
        timed = [row for row in self.records if row["dose"] != ANY_DOSE]
        if any(row[f"{group.key}onset"] > 0 for row in timed for group in self.groups):
            columns = [Column("Day of onset", "onset", number), Column("Duration, days", "duration", number)]
            note = (
                "Medians among those who reported the reaction. Day 1 is the day of the dose. Duration runs from the "
                f"first day with the reaction to the last, inclusive, up to day {self.diary.window.days}."
            )
            tables.append(self._table("Onset and duration of solicited reactions", timed, columns, note).as_detail())
        if self.subgroups:
            tables.append(self._any_grade("Solicited reactions by subgroup", self._subgroup_records))
        return tables

    def appendix(self) -> Sequence[Table]:
        if not any(map(self._has_grades, self._subgroup_records)):
            return []
        return [self._by_grade("Solicited reactions by subgroup and worst grade", self._subgroup_records)]

    def rows(self) -> Table:
        """A row for each dose and reaction, and the same for any dose and for each subgroup."""
        table = self._any_grade(self.title, [*self.records, *self._subgroup_records])
        data = {key: values for key, values in table.data.items() if key not in ("heading", "depth")}
        return Table(table.title, data, [Column("Subgroup", "subgroup"), Column("Dose", "dose"), *table.columns])

    def _counts(self, row: Mapping[str, Any], *keys: str) -> list[int]:
        """For each group, the sum of its counts under these keys."""
        return [sum(row[group.key + key] for key in keys) for group in self.shown_groups]

    def _reported(self, row: Mapping[str, Any]) -> str:
        """Who reported the row's "any local" or "any systemic" reaction, and how many at grade 3 or higher."""
        names = [group.name for group in self.shown_groups] if self.unblinded else []
        sizes, severe = self._counts(row, "participants"), self._counts(row, "grade3", "grade4")
        clause = f"{row['kind']} reaction was reported by {shares_by_arm(self._counts(row, 'cases'), sizes, names)}"
        if any(severe):
            return f"{clause}, and at grade 3 or higher by {shares_again(severe, sizes)}"
        return f"{clause}; none was of grade 3 or higher" if self._has_grades(row) else clause

    def summary(self) -> str:
        if not self.records:
            return "There are no diary data yet."
        dose = self.records[-1]["dose"]
        rows = [row for row in self.records if row["dose"] == dose and any(self._counts(row, "participants"))]
        start = f"{self.period.capitalize()} of {'any dose' if dose == ANY_DOSE else 'vaccination'}"
        reported = [self._reported(row) for row in rows if row["reaction"] in TOTALS.values()]
        text = f"{start}, a {'. A '.join(reported)}." if reported else "No local or systemic reaction has diary data."
        of_grade_4 = [
            f"{row['reaction'].lower()} ({' v '.join(map(whole, self._counts(row, 'grade4')))})"
            for row in rows
            if row["reaction"] in self.diary.kinds and any(self._counts(row, "grade4"))
        ]
        return f"{text} Grade 4 was reported for {listing(of_grade_4, 6)}." if of_grade_4 else text

    def notes(self) -> Sequence[str]:
        return list(dict.fromkeys([*self.diary.notes, *self.file_notes]))

    def methods(self) -> Sequence[str]:
        window = self.diary.window
        by = f", up to {window.cut}" if window.cut else ""
        text = (
            f"Each participant was counted at their worst grade of each solicited reaction in days 1 to {window.days}"
            f"{by}, where day 1 is the day of the dose. Percentages are of those with a diary entry for that reaction "
            "after that dose, and no missing answer was imputed. Any local and any systemic reaction are each "
            f"participant's worst over those reactions. The {stated(self.level)} confidence intervals are exact "
            "(Clopper-Pearson), and no hypothesis was tested."
        )
        return [" ".join([text, *self.diary.grading])]

    def charts(self) -> Sequence[str]:
        return ["reactions"] if self.records else []

    def columns(self) -> Mapping[str, str]:
        return self.headings

    def fields(self) -> Mapping[str, Any]:
        def record(row: Mapping[str, Any]) -> dict[str, Any]:
            """With each group's four grades as one list."""
            kept = {key: value for key, value in row.items() if key != "subgroup" or value}
            for group in self.groups:
                kept[f"{group.key}grades"] = [kept.pop(f"{group.key}grade{grade}") for grade in GRADES]
            return kept

        return {
            "rows": [record(row) for row in self.records if row["dose"] != ANY_DOSE],
            "any_dose": [record(row) for row in self.records if row["dose"] == ANY_DOSE],
            "subgroups": list(map(record, self._subgroup_records)),
            "days": self.diary.window.days,
            "level": self.level,
            "cut": self.diary.window.cut,
        }


def _share(count: int, among: int) -> str:
    return count_with_percent(count, among) if among else ABSENT


def _limits(lower: float, upper: float) -> str:
    return ABSENT if math.isnan(lower) else f"{percent(lower)}, {percent(upper)}".replace("%", "")
