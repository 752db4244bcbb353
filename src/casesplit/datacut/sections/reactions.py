"""The solicited reactions of a data cut: pooled, and by the treatment received."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from casesplit.core.arrays import Bools
from casesplit.core.errors import InputError, quoted, worded_by
from casesplit.core.options import codes
from casesplit.core.split import ARMS
from casesplit.data.codes import Coded
from casesplit.data.settings import ReactionSettings
from casesplit.datacut.arms import Arms, window_in_words
from casesplit.datacut.participants import DOSE, NO_ARM, dose_columns, gives_arm, rows_for
from casesplit.datacut.sections.interface import ByArm, SectionFiles, require_codes
from casesplit.plan.data_keys import as_plan_key
from casesplit.safety.solicited.participants import AT_DOSE, Participants, arm_at_each_dose, read_participants
from casesplit.safety.solicited.tables import Group, Reactions

_IN_THE_PLAN = partial(as_plan_key, section="reactions")
_SOME_UNCOMPARED = "Some participants with diary data are in no comparison, and are tabulated separately."


@dataclass(frozen=True, eq=False)
class ReactionData:
    """The diary of a plan's [reactions] section, at one cut.

    Attributes:
        received: The treatment at each dose of each participant, flattened.
        heading: The column that gave it, or "" if the list of participants did.
        wording: Its own words for the vaccine and the control, if it has any.
    """

    pooled: Reactions
    received: Coded
    heading: str
    wording: Mapping[str, Any]

    def columns(self) -> Mapping[str, str]:
        return self.pooled.columns()

    def require_arms(self, arms: Arms) -> None:
        if self.heading:
            counted = self.pooled.groups[0].members.ravel()
            require_codes("reactions", arms, self.wording, self.received, counted, self.heading)

    def by_arm(self, arms: Arms, *, final: bool) -> ByArm:
        """Everyone in the pooled tables is in a comparison, or else in the further tables."""
        diary, counted = self.pooled.diary, self.pooled.groups[0].members
        received = self.received.by_row().set(pl.Series(self.received.not_given), NO_ARM)
        randomised = pl.concat([rows_for(diary.ids, arms.participants)["randomised"]] * len(diary.doses))

        def among(groups: Mapping[str, tuple[str, Bools]], population: str) -> Reactions:
            shown = [Group(f"{key}_", name, rows.reshape(counted.shape)) for key, (name, rows) in groups.items()]
            if arms.coded:  # the order of the columns must not tell which is the vaccine
                shown.sort(key=lambda group: group.name)
            return replace(self.pooled, groups=shown, population=population)

        comparisons, rest = {}, counted.flatten()
        for pair in arms.rows_of_pairs(received.set(pl.Series(~rest), None), randomised, self.wording):
            window = f"randomised {window_in_words(pair.window)}" if any(pair.window) else ""
            groups = dict(zip(ARMS, zip(pair.names, (pair.vaccine, pair.control), strict=True), strict=True))
            label = pair.names[0] if pair.names[0] not in comparisons else " v ".join(pair.names)
            comparisons[label] = among(groups, ", ".join(filter(None, [self.pooled.population, window])))
            rest &= ~(pair.vaccine | pair.control)
        if not rest.any():
            return ByArm(comparisons, lead="" if comparisons else self.pooled.summary())
        groups = {
            f"group{number}": (arms.treatment_as_worded(code, self.wording), rest & (received == code).to_numpy())
            for number, code in enumerate(received.filter(rest).unique().sort(), start=1)
        }
        others = among(groups, self.pooled.population)
        further = [table.within("In no comparison") for table in others.tables()]
        lead = f"{_SOME_UNCOMPARED} {others.summary()}"
        return ByArm(comparisons, further, lead, fields={"reactions_in_no_comparison": others.to_dict()})


def _keys(files: SectionFiles) -> dict[str, Any]:
    """The section's keys. Unless it has another ADSL, it has the analysis set and arms of [safety]."""
    given, safety = files.plan.sections.reactions, files.plan.section("safety")
    if given.get("adsl", safety.get("adsl")) != safety.get("adsl"):
        return files.keys
    inherited = {key: safety[key] for key in ("adsl", "arm", "population", *ARMS) if key in safety}
    return {**files.keys, **inherited, **given}


def _dose_dates(everyone: pl.DataFrame) -> pl.DataFrame:
    """The dates of the doses, by their numbers. The day of randomisation stands for a first dose that has no date."""
    dates = {column.removeprefix(DOSE): pl.col(column) for column in dose_columns(everyone.columns)}
    first = [column for column in (f"{DOSE}1", "first_dose", "randomised") if column in everyone.columns]
    return everyone.select("id", **(dates | {"1": pl.coalesce(first)}))


def _received(people: Participants, listed: pl.DataFrame, *, blind: bool) -> tuple[Coded, str]:
    """Each participant's treatment, and its heading: from ADSL, the list, the diary, or else as randomised."""
    holder = people.holder("arm") or people.holder(AT_DOSE)
    if holder and not blind and (holder is people.subjects or "received" not in listed.columns):
        arms, _, heading = people.arms()
        return arms, heading
    labels = listed["received" if "received" in listed.columns else "arm"]
    distinct = labels.drop_nulls().unique().sort()
    positions = labels.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(-1)
    return Coded(distinct.to_list(), positions.to_numpy()), ""


def read_reactions(files: SectionFiles) -> ReactionData:
    """Read and check the files of [reactions]. Its participants must be in the list."""
    plan, everyone, keys = files.plan, files.everyone, _keys(files)
    assert everyone is not None
    settings = ReactionSettings(**keys)
    table = files.table()
    table = replace(table, table=table.table.table)  # no other section reads it, so it need not stay in memory
    adsl, vs = (files.inputs.beside(name, keys) if name else None for name in (settings.adsl, settings.vs))
    if adsl and plan.data.id and settings.adsl in (plan.data.adsl, plan.data.table):
        adsl = replace(adsl, columns={"id": plan.data.id})
    with worded_by(_IN_THE_PLAN):
        in_force = replace(settings, arm=None) if files.blind else settings
        people = read_participants(in_force, table, adsl, vs, files.cut, _dose_dates(everyone))
        diary, sheets = people.diary, [sheet for sheet in (people.diary.sheet, people.subjects) if sheet]
        of_arms = {settings.arm, *(sheet.headings.get(key) for sheet in sheets for key in ("arm", AT_DOSE))}
        for heading in codes(settings.by):
            if gives_arm(plan, heading) or heading.casefold() in {text.casefold() for text in of_arms if text}:
                problem = f"reactions.by names {quoted(heading)}, which gives each participant's arm"
                raise InputError(problem, "remove it, since the open report shows the subgroups", "reactions.by")
        pooled = people.pooled(settings)
        listed = rows_for(diary.ids, everyone)
        counted = pooled.groups[0].members
        if (unlisted := counted & ~diary.ids.is_in(everyone["id"].implode()).to_numpy()).any():
            diary.sheet.refuse(unlisted.ravel()[diary.card], "id", "no participant of the trial has that id")
        if files.cut:
            counted = counted & (listed["entered"] <= files.cut).fill_null(True).to_numpy()
        received, heading = _received(people, listed, blind=files.blind)
        wording = {} if files.blind else {key: keys[key] for key in ARMS if key in keys}
        if files.blind:
            received = replace(received, codes=np.tile(received.codes, len(diary.doses)))
        else:
            received = arm_at_each_dose(diary, received, [code for key in wording for code in codes(wording[key])])
    headings = {key: text for key, text in diary.sheet.headings.items() if key not in ("arm", AT_DOSE)}
    pooled = replace(pooled, groups=[pooled.groups[0]._replace(members=counted)], headings=headings)
    return ReactionData(pooled, received, heading, wording)
