"""Reading ADaM's ADAE with ADSL: the safety set, the doses, each event's kind and time, and who died."""

import datetime
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from casesplit.core import checks
from casesplit.core.arrays import Bools, Floats, Ints, floats
from casesplit.core.errors import InputError, option, quoted
from casesplit.data.columns import named, numbered_doses, spelling
from casesplit.data.dates import EPOCH
from casesplit.data.participants import positions_among, require_distinct_ids
from casesplit.data.questions import asking
from casesplit.data.roles import (
    ACTUAL_ARM_FIELD,
    ADAE_FIELDS,
    ADSL_FIELDS,
    CROSSOVER_FIELDS,
    PERIOD_FIELDS,
    Field,
)
from casesplit.data.sheet import Sheet, open_grid, read_headings, sheet_of
from casesplit.data.source import Source, TableLike, as_source
from casesplit.safety.adverse_events.crossover import ask_about_periods
from casesplit.safety.adverse_events.deaths import death_days
from casesplit.safety.adverse_events.kinds import ask_about_unused, read_kinds
from casesplit.safety.adverse_events.records import AdamTables, need
from casesplit.safety.adverse_events.values import Span, flagged, is_filled, read_span, with_further_columns

EVERY_ROW = "all"
MAX_WINDOWS = 10
_MOST_DAYS = 36_500
_ABOUT_ARMS = [*CROSSOVER_FIELDS, ACTUAL_ARM_FIELD]


def _refuse_diary(source: Source, headings: Sequence[str], *, plain_too: bool = False) -> None:
    spellings = set(map(spelling, headings))
    if spellings & {"faobj", "fatestcd"} or (plain_too and {"dose", "day"} <= spellings):
        problem = f"{source.label} is a diary of solicited reactions, whose rows are answers and not events"
        raise InputError(problem, "count it with safety reactions", "table") from None


def require_table_of_counts(table: TableLike) -> None:
    """For a table that could not be read as counts: say so if it is an ADAE or a diary."""
    source, headings = as_source(table), read_headings(table)
    _refuse_diary(source, headings, plain_too=True)
    if {"usubjid", "aedecod"} <= set(map(spelling, headings)):
        problem = f"{source.label} has a row for each episode, as ADAE does, and so no denominators"
        raise InputError(problem, f"give ADSL with {option('adsl')}", "adsl") from None


def _read_events(source: Source, by_arm: bool) -> Sheet:
    fields = [*ADAE_FIELDS, *PERIOD_FIELDS] if by_arm else ADAE_FIELDS
    grid = open_grid(source, fields)
    _refuse_diary(source, grid.headings)
    try:
        events = sheet_of(source, grid, with_further_columns(fields, grid.headings, source.columns), may_be_empty=True)
    except InputError:
        _refuse_diary(source, grid.headings, plain_too=True)
        raise
    return events if len(events) else events.noting("The table of events has no rows. Check that it is complete.")


def _read_subjects(source: Source, by_arm: bool, doses: Sequence[str]) -> Sheet:
    """The doses are the columns named, or else those with headings such as DOSE2DT. They have the roles dose_1 on."""
    fields = [*ADSL_FIELDS, *_ABOUT_ARMS] if by_arm else ADSL_FIELDS
    grid = open_grid(source, fields)
    numbered = {number: [heading] for number, heading in enumerate(doses, start=1)}
    numbered = numbered or numbered_doses(text for text in grid.headings if not named(text, source.ignore))
    of_doses = {
        f"dose_{number}{f' {place + 1}' if place else ''}": heading
        for number, headings in enumerate(numbered.values(), start=2 if min(numbered, default=1) == 2 else 1)
        for place, heading in enumerate(headings)
    }
    fields = [*(Field(key, "date", shared=True) for key in of_doses), *fields]
    source = replace(source, columns={**source.columns, **of_doses})
    return sheet_of(source, grid, with_further_columns(fields, grid.headings, source.columns))


def _read(
    adae: TableLike, adsl: TableLike, chosen: Mapping[str, str], by_arm: bool, doses: Sequence[str]
) -> tuple[Sheet, Sheet]:
    """The sheets of ADAE and ADSL. A heading that is mapped beside ADAE goes to whichever table holds its role."""
    events, subjects = as_source(adae), as_source(adsl)
    subject_keys = {field.key for field in (*ADSL_FIELDS, *_ABOUT_ARMS)}
    unread = set() if by_arm else {field.key for field in (*_ABOUT_ARMS, *PERIOD_FIELDS)}
    mapped = {**events.columns, **chosen}
    of_events = {key: heading for key, heading in mapped.items() if key == "id" or key not in subject_keys}
    of_subjects = {key: heading for key, heading in mapped.items() if key in subject_keys} | dict(subjects.columns)
    events, subjects = (
        replace(source, columns={key: heading for key, heading in columns.items() if key not in unread})
        for source, columns in ((events, of_events), (subjects, of_subjects))
    )
    with asking(events.label):
        sheets = _read_events(events, by_arm), _read_subjects(subjects, by_arm, doses)
        ask_about_unused(sheets[0])
        ask_about_periods(*sheets)
    return sheets


def _people(events: Sheet, subjects: Sheet) -> Ints:
    """Each event's row in ADSL."""
    for sheet in (subjects, events):
        sheet.refuse(sheet.cells["id"].is_null().to_numpy(), "id", "each row needs its participant's id")
    require_distinct_ids(subjects, np.ones(len(subjects), dtype=bool))
    rows = positions_among(subjects.text("id"), events.text("id"))
    events.refuse(rows < 0, "id", "ADSL has no such participant")
    return rows.astype(np.int64)


def _doses(subjects: Sheet) -> list[Span]:
    """When each participant had each dose. The first is there even if the table does not give it."""
    stated, numbered = read_span(subjects, "first_dose_date"), read_span(subjects, "dose_1")
    first = Span(*np.where(numbered.latest <= stated.earliest, numbered, stated.narrowed(numbered)))
    if "first_dose_time" in subjects:
        first = first.at_time(subjects.text("first_dose_time"))
    later = [key for key in subjects.positions if re.fullmatch(r"dose_\d+", key) and key != "dose_1"]
    return [first, *(read_span(subjects, key) for key in later)]


def _population(subjects: Sheet, everyone: bool, first_dose: Span, cut: datetime.date | None) -> Bools:
    """The rows of ADSL that are flagged for the safety set, or all, and that had a first dose by any cut."""
    rows = np.ones(len(subjects), dtype=bool)
    if not everyone:
        remedy = f"name it with {option('population')}, or count everyone with {option('population', EVERY_ROW)}"
        need(subjects, "population", "the safety analysis set, SAFFL", remedy)
        rows = flagged(subjects, "population", rows)
    if cut is not None:
        key = "dose_1" if "dose_1" in subjects else "first_dose_date"
        need(subjects, key, "first doses, TRTSDT, which a data cut needs")
        subjects.refuse(rows & np.isnan(first_dose.day), key, "a data cut needs each participant's first dose")
        rows &= first_dose.day <= (cut - EPOCH).days
    if not rows.any():
        raise InputError(f"{subjects.source.label} has nobody in the safety analysis set{f' by {cut}' if cut else ''}")
    return rows


def _emergent(events: Sheet, rows: Bools, onset: Span, end: Span, dose: Span) -> tuple[Bools, dict[str, Bools]]:
    """The treatment-emergent events, and remarks on them. `dose` has the first dose of each event's participant.

    A flag may mark an event that began before the dose and then worsened, but never one that had already ended.
    """
    began_before, ended_before = onset.latest <= dose.earliest, end.latest <= dose.earliest
    ended_before &= onset.earliest < end.latest  # or else the end is a slip
    if "emergent" in events:
        if not is_filled(events, "emergent"):
            heading = events.headings["emergent"]
            raise InputError(
                f"{events.source.label}: the column {quoted(heading)} is empty, so no event would count",
                f"fill it, or go by the dates with {option('ignore', heading)}",
            )
        remark = "Counted as treatment-emergent because so flagged: {} that began before the first dose."
        return flagged(events, "emergent", rows) & ~ended_before, {remark: began_before}
    if "onset_date" not in events or (len(events) and np.isnan(dose.day).all()):
        remedy = f"name it with {option('emergent')}, or count every row with {option('emergent', EVERY_ROW)}"
        need(events, "emergent", "treatment-emergent events, TRTEMFL", remedy)
    remark = "With no column TRTEMFL, an event is treatment-emergent unless it began or ended before the first dose."
    return ~began_before & ~ended_before, {remark: np.ones(len(events), dtype=bool)}


def _last_days(subjects: Sheet, exits: Floats, onset: Span, cut: float) -> Floats | None:
    """Each participant's last day of follow-up; None if nothing says when follow-up ends."""
    if np.isfinite(cut):
        return np.fmin(exits, cut)
    if "exit_date" not in subjects or np.isnan(exits).all():
        return None
    return floats(np.fmin(exits, np.nanmax(np.append(exits, onset.day))))


def read_adam(
    adae: TableLike,
    adsl: TableLike,
    *,
    by_arm: bool,
    arm: str | None,
    population: str | None,
    emergent: str | None,
    cut: datetime.date | None,
    doses: Sequence[str] = (),
    window: int | Sequence[int] | None = None,
) -> AdamTables:
    """Read the two tables, with the options of `safety.events`. Unless `by_arm`, nothing that tells the arm is read."""
    windows = sorted(set(checks.counts("window", np.ravel([] if window is None else window), least=1, most=_MOST_DAYS)))
    checks.count("the number of windows", len(windows), most=MAX_WINDOWS)
    given = {ACTUAL_ARM_FIELD.key: arm, "population": population, "emergent": emergent}
    unfiltered = {key for key in ("population", "emergent") if str(given[key]).lower() == EVERY_ROW}
    headings = {key: heading for key, heading in given.items() if heading is not None and key not in unfiltered}
    events, subjects = _read(adae, adsl, headings, by_arm, doses)
    person, dosed = _people(events, subjects), _doses(subjects)
    in_set = _population(subjects, "population" in unfiltered, dosed[0], cut)
    label, flag = "Safety set", subjects.headings.get("population", "")
    if "population" in unfiltered:
        label = "All participants"
    elif population and flag.upper() != "SAFFL":
        label += f" ({quoted(flag)})"

    if cut is not None or windows:
        need(events, "onset_date", f"start dates, ASTDT, which a {'window' if windows else 'data cut'} needs")
    if windows and np.isnan(dosed[0].day).all():
        need(subjects, "first_dose_date", "first doses, TRTSDT, which a window needs")
    onset, end = read_span(events, "onset_date", "onset_time"), read_span(events, "end_date", "end_time")
    cut_day = np.inf if cut is None else (cut - EPOCH).days
    by_cut = onset.earliest < cut_day + 1
    kinds = read_kinds(events, by_cut)
    is_emergent, remarks = None, dict(kinds.remarks)
    if "emergent" not in unfiltered:
        is_emergent, of_emergence = _emergent(events, by_cut, onset, end, dosed[0].of(person))
        remarks = of_emergence | remarks
    if cut is not None:
        remarks["Counted as before the data cut: {} with no start date."] = np.isnan(onset.day)

    fatal = kinds.marked.get("fatal", np.zeros(len(events), dtype=bool))
    death_day = death_days(events, subjects, person, fatal, onset, end)
    records_deaths = "fatal" in kinds.marked or "died" in subjects or "death_date" in subjects
    exits = np.fmin(read_span(subjects, "exit_date").day, np.where(np.isfinite(death_day), death_day, np.nan))
    return AdamTables(
        events=events,
        subjects=subjects,
        person=person,
        in_set=in_set,
        population=label,
        cut=cut,
        by_cut=by_cut,
        kinds=kinds,
        emergent=is_emergent,
        remarks=remarks,
        onset=onset,
        end=end,
        doses=dosed,
        windows=list(map(int, windows)),
        died=death_day <= cut_day if records_deaths or not np.isnan(death_day).all() else None,
        death=read_span(subjects, "death_date"),
        death_day=death_day,
        last_day=_last_days(subjects, exits, onset, cut_day),
    )
