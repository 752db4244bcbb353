"""Who kept a diary: their analysis set, arms and subgroups, from ADSL or else from the diary's own columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from casesplit.core import percent
from casesplit.core.arrays import Bools, Ints
from casesplit.core.errors import InputError, option, quoted, quoted_list
from casesplit.core.options import Day
from casesplit.core.rounding import counted
from casesplit.core.split import ARMS
from casesplit.data.codes import YES, Coded, choose_arms, coded, flag
from casesplit.data.participants import positions_among, require_distinct_ids
from casesplit.data.roles import DIARY_ADSL_FIELDS, Field
from casesplit.data.settings import ReactionSettings, texts
from casesplit.data.sheet import Sheet, read_sheet
from casesplit.data.source import Source
from casesplit.safety.solicited.days import window_of
from casesplit.safety.solicited.diary import Diary, read_diary
from casesplit.safety.solicited.grading import Scale
from casesplit.safety.solicited.questions import named_kinds
from casesplit.safety.solicited.tables import Group, Reactions

MAX_SUBGROUPS = 50
AT_DOSE = "treatment_at_dose"


def _subgroup_field(heading: str) -> Field:
    """The role of a column of subgroups, to be filled by whichever table has that heading."""
    return Field(f"by {heading}", "text", aliases=(heading,), shared=True, ranked=True, repeats=True)


def arm_at_each_dose(diary: Diary, arms: Coded, named: Sequence[str]) -> Coded:
    """Each participant's arm, flattened over the doses.

    After a crossover, a dose that TRTA gives as another of the `arms`, or as one that is `named`, counts under that.
    """
    labels, codes = list(arms.labels), np.tile(arms.codes, len(diary.doses))
    if AT_DOSE in diary.sheet:
        given = diary.labels(AT_DOSE, by_dose=True)
        labels += [label for label in given.matching(named) if not arms.matching([label])]
        for code, label in enumerate(labels):
            codes[given.among([label])] = code
    return Coded(labels, codes, arms.stored)


@dataclass(frozen=True, eq=False)
class Participants:
    """The participants of a diary, with its ADSL if there is one."""

    diary: Diary
    subjects: Sheet | None

    @cached_property
    def _rows(self) -> Ints:
        """Each one's row in ADSL."""
        assert self.subjects is not None
        rows = positions_among(self.subjects.text("id"), self.diary.ids)
        self.diary.sheet.refuse((rows < 0)[self.diary.person], "id", "ADSL has no such participant")
        return rows

    def holder(self, key: str) -> Sheet | None:
        """The table that gives this role. If both do, it is ADSL, unless only the diary has the role's CDISC name."""
        sheets = [sheet for sheet in (self.subjects, self.diary.sheet) if sheet and key in sheet]
        return min(sheets, key=lambda sheet: not sheet.is_declared(key), default=None)

    def _labels(self, key: str, hint: str = "") -> Coded:
        if self.subjects is None or self.holder(key) is not self.subjects:
            return self.diary.labels(key, hint=hint)
        labels = coded(self.subjects, key)
        return replace(labels, codes=labels.codes[self._rows])

    def _safety_set(self, settings: ReactionSettings, notes: list[str]) -> tuple[Bools, str]:
        """Those who are flagged, and what to call them. With no flag, it is all, since each had a dose."""
        if (sheet := self.holder("population")) is None or str(settings.population).lower() == "all":
            return np.ones(len(self.diary.ids), dtype=bool), ""
        flag(sheet, "population")
        flagged, heading = self._labels("population").among(YES), sheet.headings["population"]
        if not flagged.any():
            raise InputError(f"nobody who kept a diary has Y in {quoted(heading)}", field="population")
        if not flagged.all():
            outside = counted(int((~flagged).sum()), "participant")
            notes.append(f"Left out: {outside} with diary data, outside the safety analysis set.")
        return flagged, "Safety set" + ("" if heading.upper() == "SAFFL" else f" ({quoted(heading)})")

    def _subgroups(self, headings: Sequence[str]) -> dict[str, Coded]:
        subgroups = {}
        for heading in headings:
            role = _subgroup_field(heading)
            if self.holder(role.key) is None:
                files = " or ".join(sheet.source.label for sheet in (self.diary.sheet, self.subjects) if sheet)
                raise InputError(f"{quoted(heading)} is no column of {files}", field="by")
            labels = self._labels(role.key)
            if len(labels.labels) > MAX_SUBGROUPS:
                problem = f"{quoted(heading)} has {len(labels.labels):,} values, and the limit is {MAX_SUBGROUPS}"
                raise InputError(problem, "group them first", "by")
            subgroups[heading] = labels.with_label_for_missing()
        return subgroups

    def arms(self) -> tuple[Coded, str, str]:
        """Each one's arm, and the role and heading that give it. With only TRTA, it is that of their first dose."""
        if sheet := self.holder("arm"):
            heading = sheet.headings["arm"]
            hint = f". If the treatment changed between doses, say {option('columns', {AT_DOSE: heading})}"
            return self._labels("arm", hint), "arm", heading
        sheet = self.diary.sheet
        if AT_DOSE not in sheet:
            problem = f"{(self.subjects or sheet).source.label} has no column of the arm received"
            remedy = f"name it with {option('arm')}, give ADSL with {option('adsl')}, or say {option('pooled', True)}"
            raise InputError(problem, remedy, "arm")
        given = self.diary.labels(AT_DOSE, by_dose=True)
        codes = given.codes.reshape(len(self.diary.doses), -1)
        first = codes[(codes >= 0).argmax(axis=0), np.arange(codes.shape[1])]
        return replace(given, codes=first), AT_DOSE, sheet.headings[AT_DOSE]

    def pooled(self, settings: ReactionSettings) -> Reactions:
        """The reactions of the whole safety analysis set. No arm is used."""
        notes = list[str]()
        in_set, label = self._safety_set(settings, notes)
        group = Group("", "All participants", self.diary.answered & in_set)
        level = percent.probability("level", settings.level)
        return Reactions(self.diary, [group], level, label, self._subgroups(texts(settings.by)), notes)

    def in_two_arms(self, pooled: Reactions, settings: ReactionSettings) -> Reactions:
        """The same by arm. The control need not be named where there is one other arm, or none."""
        diary, vaccine, control = self.diary, texts(settings.vaccine), texts(settings.control)
        of_each, key, heading = self.arms()
        arms = arm_at_each_dose(diary, of_each, [*vaccine, *control])
        counted_cards, notes = pooled.groups[0].members.ravel(), list(pooled.file_notes)
        if (no_arm := counted_cards & arms.not_given).any():
            diary.sheet.refuse(no_arm[diary.card], "id", f"this participant has no arm in {quoted(heading)}")
        vaccinees = arms.among(vaccine)
        all_found = vaccine and all(arms.matching([code]) for code in vaccine)
        if all_found and not control and vaccinees[counted_cards].all():
            controls = np.zeros_like(vaccinees)
            note = f"In {quoted(heading)}, the only arm is {quoted_list(arms.matching(vaccine))}."
        else:
            _, controls, _, note = choose_arms(arms, heading, counted_cards, vaccine, control)
        notes.append(note)
        if moved := int((counted_cards & (arms.codes != np.tile(of_each.codes, len(diary.doses)))).sum()):
            notes.append(f"Counted under the other arm, after a crossover: {counted(moved, 'dose')}.")
        if AT_DOSE in diary.sheet:
            given = diary.labels(AT_DOSE, by_dose=True)
            if others := given.present(counted_cards & ~given.among(arms.labels)):
                notes.append(f"Counted under each participant's arm: the doses of {quoted_list(others)}.")
        groups = [
            Group(f"{arm}_", arm.capitalize(), (rows & counted_cards).reshape(diary.answered.shape))
            for arm, rows in zip(ARMS, (vaccinees, controls), strict=True)
        ]
        headings = {**diary.sheet.headings, **(self.subjects.headings if self.subjects else {})}
        notes += diary.sheet.notes_with_unused
        return replace(pooled, groups=groups, file_notes=notes, headings={**headings, key: heading})


def read_participants(
    settings: ReactionSettings,
    table: Source,
    adsl: Source | None,
    vs: Source | None,
    cut: Day | None,
    dosed: pl.DataFrame | None = None,
) -> Participants:
    """Read a diary with any ADSL and VS. `dosed` is as for `read_diary`, for the dates that ADSL does not give."""
    window = window_of(settings.days, settings.dose_day, cut)
    scale = Scale.of(settings.scale, settings.fever_c, settings.fever_f, settings.diameter_mm)
    named = named_kinds(texts(settings.local), texts(settings.systemic), texts(settings.other))
    subgroups = list(map(_subgroup_field, texts(settings.by)))
    chosen = {"arm": settings.arm} if settings.arm else {}
    if settings.population and settings.population.lower() != "all":
        chosen["population"] = settings.population
    if adsl is None:
        table, subjects = replace(table, columns={**table.columns, **chosen}), None
    else:
        subjects = read_sheet(replace(adsl, columns={**adsl.columns, **chosen}), [*DIARY_ADSL_FIELDS, *subgroups])
        subjects.refuse(subjects.missing("id"), "id", "each row needs its participant's id")
        require_distinct_ids(subjects, np.ones(len(subjects), dtype=bool))
        doses = [key for key in subjects.positions if key.startswith("dose_") and subjects.holds_dates(key)]
        if dates := {key.removeprefix("dose_"): subjects.dates(key, optional=True) for key in doses}:
            in_adsl = pl.DataFrame({"id": subjects.text("id"), **dates})
            both = in_adsl if dosed is None else pl.concat([in_adsl, dosed], how="diagonal")
            dosed = both.group_by("id").agg(pl.all().drop_nulls().first())
    diary = read_diary(table, vs, window, scale, named, subgroups, dosed)
    if cut and dosed is None and "dose_date" not in diary.sheet:
        diary.sheet.need("date")
    return Participants(diary, subjects)
