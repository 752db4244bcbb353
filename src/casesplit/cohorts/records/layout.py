"""Which columns of a participant table hold what, and which table holds each."""

import dataclasses
import datetime
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from casesplit.core.arrays import Bools, Floats
from casesplit.core.content import DetailedAdvice
from casesplit.core.errors import InputError, option, quoted, quoted_list
from casesplit.core.rounding import counted
from casesplit.data import roles, unused_records
from casesplit.data.codes import YES, Coded, coded
from casesplit.data.columns import candidates, is_cdisc, its_headings, named, spelling, spoken_for
from casesplit.data.grid import MAX_ROWS
from casesplit.data.participants import repeated, require_distinct_ids
from casesplit.data.questions import ask
from casesplit.data.roles import ARM_FIELD, ID_FIELD, Field
from casesplit.data.sheet import Sheet, open_grid, read_headings, read_sheet, sheet_of, unused_notes
from casesplit.data.source import Source, TableLike, as_source

EVERYONE = "all"
NOT_ANALYSED = "Not analysed:"  # starts a note on participants or records that the disposition does not show
# Read only when they are named. Like the dates, they may hold plain numbers.
CROSSOVER_DATES = ("vaccinated", "unblinded", "blackout_start", "blackout_end")
# The options whose column is found by its heading, unless it is named.
COLUMN_ROLES = {
    "arm": ARM_FIELD,
    "id": ID_FIELD,
    "time": roles.TIME_FIELD,
    "event": roles.EVENT_FIELD,
    "dose": roles.DOSE_FIELD,
    "onset": roles.ONSET_FIELD,
    "end": roles.END_FIELD,
}
_PARAM = Field("PARAM", "text")
_NEVER = ["inf", "+inf", "infinity", "never"]
_RECORD_FLAG = re.compile(r"(?i)ANL\d\dFL")


@dataclass(frozen=True, eq=False)
class SharedTable:
    """A table from which a whole trial derives its endpoints. Nothing that depends on the arms is refused.

    If `blind`, no arm is read. If `undosed`, a row with no date of its dose is someone who has not had it.
    """

    table: TableLike
    blind: bool = False
    undosed: bool = False


@dataclass(frozen=True, kw_only=True)
class Layout:
    """`roles` maps our names to the user's headings. `groups` and `numbers` are further columns to read."""

    roles: Mapping[str, str]
    ends: tuple[str, ...] = ()  # the headings of the columns that end follow-up
    doses: tuple[str, ...] = ()  # those of the doses that open risk windows
    time_unit: str = ""
    durations: tuple[str, ...] = ()  # the options in use that are lengths of time
    blind: bool = False
    groups: tuple[str, ...]
    modelled: tuple[str, ...]  # those of `groups` that a model needs
    numbers: tuple[str, ...]
    vaccine: tuple[str, ...]
    control: tuple[str, ...]
    case: tuple[str, ...]
    param: str | None
    populations: tuple[str, ...]
    inclusive: bool
    ongoing: bool
    exclude_missing: bool
    cut: datetime.date | None = None
    season: str | None = None
    cluster: str | None = None
    strain: str | None = None
    strata: tuple[str, ...] = ()
    periods: tuple[str, ...] = ()  # the groups that may tell one period of a person's follow-up from the next
    episodes: bool = False
    crossover_dates: Mapping[str, Any] | None = None  # of `CROSSOVER_DATES`: a heading, or one time for everyone
    shared: SharedTable | None = None

    @property
    def names_arms(self) -> bool:
        return bool(self.vaccine or self.control)


def conditions(population: str) -> list[tuple[str, str | None]]:
    """The headings and values in the likes of `PPROTFL & prior_infection=N`. A flag has no value."""
    if population.strip().lower() == EVERYONE:
        return []
    parts = [part.partition("=") for part in population.split("&")]
    if not all(heading.strip() and (value.strip() or not sign) for heading, sign, value in parts):
        raise InputError(
            f"population is {quoted(population)}", f"give a flag's column, COLUMN=VALUE, or {EVERYONE}", "population"
        )
    # SAS users write FLAG='Y', and R users FLAG=="Y".
    return [(heading.strip(), _unquoted(value.removeprefix("=").strip()) or None) for heading, _, value in parts]


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 2 and text[0] == text[-1] in "'\"" else text


def key_of(heading: str) -> str:
    """The key of a further column, apart from any of our own names."""
    return f"column {heading}"


@dataclass(eq=False)
class Columns:
    """The participant table, with ADSL's rows lined up beside it. `chosen` marks the rows of the parameter.

    `notes` and `assumptions` gather what the result must say of the reading; the latter go into its conclusion.
    """

    main: Sheet
    subjects: Sheet | None
    chosen: Bools
    notes: list[str]
    assumptions: list[str] = dataclasses.field(default_factory=list)

    def __contains__(self, key: str) -> bool:
        return key in self.holder(key)

    def holder(self, key: str) -> Sheet:
        """The sheet that has the role `key`: the participant table, or else ADSL."""
        return self.subjects if self.subjects is not None and key not in self.main else self.main

    def is_named(self, key: str) -> bool:
        """Whether the user chose this column, rather than its heading being recognised."""
        return key in self.holder(key).source.columns

    def is_declared(self, key: str) -> bool:
        return self.holder(key).is_declared(key)

    @property
    def is_trusted(self) -> bool:
        """Whether the user, or ADaM's names, have said how follow-up ends. Then no other column is asked about."""
        if "time" in self:
            return self.is_declared("time")
        if any(key in self for key in ("dose_date", "start", "end_date")):
            return self.is_declared("end_date")
        return self.is_declared("id") and any(map(self.is_declared, ("event", "count")))

    @property
    def ends(self) -> list[str]:
        """The keys of the columns that end follow-up."""
        return [key for key in self.roles() if key.startswith("end_date")]

    def listing(self, *, shared: bool) -> list[str]:
        """Notes that name the columns that were used, and those that were not.

        If the table is `shared` with a data cut's other tables, those may use the rest, and list all that are read.
        """
        sheets = [self.main] if self.subjects is None else [self.main, self.subjects]
        used = [key if heading == key else f"{key} from {quoted(heading)}" for key, heading in self.roles().items()]
        for sheet in sheets:
            used += [quoted(heading) for key, heading in sheet.headings.items() if key.startswith(key_of(""))]
        if shared:
            return unused_notes(self.unused, " by the efficacy analysis")
        return [*unused_notes(self.unused), DetailedAdvice(f"Columns read: {', '.join(used)}.")]

    @property
    def unused(self) -> list[str]:
        """The headings that fill no role, in the table and then in ADSL."""
        return list(dict.fromkeys([*self.main.unused, *([] if self.subjects is None else self.subjects.unused)]))

    def heading(self, key: str) -> str:
        return quoted(self.holder(key).headings[key])

    def roles(self) -> dict[str, str]:
        """The heading that filled each role."""
        headings = {**(self.subjects.headings if self.subjects is not None else {}), **self.main.headings}
        return {key: heading for key, heading in headings.items() if not key.startswith(key_of(""))}

    def coded(self, key: str) -> Coded:
        return coded(self.holder(key), key)

    def take_dates_as_numbers(self) -> None:
        def changed(sheet: Sheet) -> Sheet:
            fields = [replace(field, kind="number") if field.kind == "date" else field for field in sheet.fields]
            return replace(sheet, fields=fields)

        self.main = changed(self.main)
        if self.subjects is not None:
            self.subjects = changed(self.subjects)

    def empty_for_never(self, key: str) -> None:
        """Empty the cells of this role that say Inf or never, as R users write for a time that never came."""
        sheet = self.holder(key)
        cells = sheet.cells[key]
        if cells.dtype.is_float() or cells.dtype == pl.String:
            never = cells == np.inf if cells.dtype.is_float() else cells.str.to_lowercase().is_in(_NEVER)
            sheet = sheet.filling(key, cells.set(never.fill_null(False), None))
            if key in self.main:
                self.main = sheet
            else:
                self.subjects = sheet

    def days(self, key: str, *, dated: bool) -> Floats:
        """Days from 1970, or plain numbers; NaN where the cell is empty or there is no such column."""
        if key not in self:
            return np.full(self.chosen.size, np.nan)
        if not dated:
            return self.holder(key).numbers(key, optional=True)
        dates = self.holder(key).dates(key, optional=True)
        return np.where(np.isnat(dates), np.nan, dates.view(np.int64))

    def refuse(self, bad: Bools, key: str, rule: str) -> None:
        if bad.any():
            self.holder(key).refuse(bad, key, rule)

    def lacking(self, what: str, keyword: str, otherwise: str = "") -> InputError:
        """The question for a column of `what`, which the option `keyword` names."""
        problem = f"{self.main.source.label}: name the column of {what} with {option(keyword)}{otherwise}"
        return InputError(problem, its_headings(self.main.all_headings), keyword)

    def need(self, key: str, what: str, keyword: str, otherwise: str = "") -> None:
        if key not in self:
            raise self.lacking(what, keyword, otherwise)

    def ask_for(self, key: str, what: str, keyword: str, otherwise: str = "") -> None:
        """As `need`, where reading can go on without the column to find any other questions."""
        if key not in self:
            ask(self.lacking(what, keyword, otherwise))


def date_options() -> str:
    return f"{option('dose')}, {option('onset')} and {option('end')}"


def read_columns(table: TableLike, adsl: TableLike, layout: Layout) -> Columns:
    """Give the columns their roles, keep one parameter, and line ADSL up beside the table."""
    source = as_source(table)
    flags = (heading for population in layout.populations for heading, _ in conditions(population))
    others = [layout.strain] if layout.strain else []
    further = dict.fromkeys([*flags, *layout.groups, *layout.numbers, *others])
    mapped = {**source.columns, **layout.roles, **{key_of(heading): heading for heading in further}}
    mapped |= _end_keys(layout.ends) | dose_keys(layout.doses)
    if layout.blind:
        mapped.pop("arm", None)
    if spelling(mapped.get("event", "")) == "cnsr" and not layout.case:
        mapped["CNSR"] = mapped.pop("event")
    every_role = [*roles.RECORD_FIELDS, *roles.TIMED_FIELDS, *roles.DATED_FIELDS, *roles.INTERVAL_FIELDS]
    every_role += roles.BLINDED_FIELDS if layout.blind else []
    grid = open_grid(replace(source, columns=mapped), [*every_role, *(Field(key, "text") for key in mapped)])
    if layout.crossover_dates:
        headings = [*grid.headings, *([] if adsl is None else read_headings(adsl))]
        mapped |= {key: value for key, value in layout.crossover_dates.items() if named(str(value), headings)}
    fields, mapped = _shape(replace(source, columns=mapped), grid.headings, layout)
    fields += [Field(key_of(text), "number" if text in layout.numbers else "text", shared=True) for text in further]
    # A named column that the table lacks is looked for in ADSL.
    in_adsl = {key: text for key, text in mapped.items() if adsl is not None and not named(text, grid.headings)}
    in_table = {key: heading for key, heading in mapped.items() if key not in in_adsl}
    if adsl is None and any(is_cdisc(roles.TIME_FIELD, heading) for heading in grid.headings):
        for heading in further:
            if not named(heading, grid.headings):
                remedy = (
                    f"{its_headings(grid.headings)}. If the column is in ADSL, give that file with {option('adsl')}"
                )
                raise InputError(f"{source.label} has no column {quoted(heading)}", remedy, key_of(heading))
    if grid.weight and "frequency" not in mapped:
        in_table["frequency"] = grid.weight
    main = sheet_of(replace(source, columns=in_table), grid, [field for field in fields if field.key not in in_adsl])
    if "id" in main and "id" not in in_table and not main.cells["id"].count():  # blanked, to share the file
        main = main.without("id")
    if "enrolment_date" in main and not any(key in main or key in in_adsl for key in ("dose_date", "STARTDT", "start")):
        main = main.filling("dose_date", main.cells["enrolment_date"], main.positions["enrolment_date"])
    main, assumptions = _one_row_each(main, layout)
    columns = Columns(main, None, _parameter_rows(main, layout.param), list(main.notes), assumptions)
    if adsl is not None:
        wanted = [field for field in fields if field.key in in_adsl]
        if ARM_FIELD in fields and "arm" not in in_adsl and not main.is_declared("arm"):
            wanted.append(ARM_FIELD)
        _join_subjects(columns, replace(as_source(adsl), columns=in_adsl), wanted)
    return columns


def _end_keys(headings: Sequence[str]) -> dict[str, str]:
    return {"end_date" if number == 1 else f"end_date_{number}": text for number, text in enumerate(headings, start=1)}


def dose_keys(headings: Sequence[str]) -> dict[str, str]:
    return {f"dose_{number}_date": heading for number, heading in enumerate(headings, start=1)}


def _shape(source: Source, headings: Sequence[str], layout: Layout) -> tuple[list[Field], dict[str, str]]:
    """The roles of the table's shape (a follow-up time, dates or intervals), and the headings that are named."""
    mapped = dict(source.columns)
    assigned = spoken_for(source, headings, [Field(key, "text", shared=True) for key in mapped if key_of("") in key])
    free = ["" if position in assigned else heading for position, heading in enumerate(headings)]

    def has(field: Field) -> bool:
        return field.key in mapped or bool(candidates(field, free))

    start, stop = roles.INTERVAL_FIELDS
    crossover_or_episodes = "vaccinated" in mapped or (layout.episodes and "count" not in mapped)
    other_shape_named = "time" in mapped or "dose_date" in mapped
    intervals = "start" in mapped or (crossover_or_episodes and not other_shape_named and has(start))
    dates_named = intervals or "onset_date" in mapped or "vaccinated" in mapped
    adtte = any(is_cdisc(roles.TIME_FIELD, heading) for heading in free)
    if "time" in mapped:
        has_time_column = True
    elif dates_named or not has(roles.TIME_FIELD) or (layout.blind and has(roles.ONSET_FIELD)):
        has_time_column = False
    elif adtte:
        has_time_column = "dose_date" not in mapped  # AVAL runs from STARTDT, and from no other date
    else:
        has_time_column = "end_date" not in mapped and not ("dose_date" in mapped and has(roles.END_FIELD))
    if has_time_column and dates_named:
        remedy = f"give {option('time')}, or else {date_options()}"
        if "vaccinated" in mapped:
            remedy = f"a crossover is analysed on calendar time, so give {option('start')} and {option('end')}"
        raise InputError("both a follow-up time and dates are named", remedy, "time")

    without_arms = layout.blind or (layout.shared is not None and layout.shared.blind)
    fields = [field for field in roles.RECORD_FIELDS if not (without_arms and field is ARM_FIELD)]
    if has_time_column:
        fields += [*roles.TIMED_FIELDS, _PARAM]
        if "dose_date" in mapped or layout.blind:
            fields.append(roles.DOSE_FIELD)
    elif intervals:
        fields += [start, roles.DOSE_FIELD, roles.ONSET_FIELD, stop]
    else:
        fields += roles.DATED_FIELDS
        if adtte and not has(roles.ONSET_FIELD) and (dates := named("ADT", free)):  # the date of the case
            ends = [heading for key, heading in mapped.items() if key.startswith("end_date")]
            mapped |= _end_keys([headings[dates[0]], *ends])
    if layout.blind:
        enrolment, first_at_risk, onset, end, cut = roles.BLINDED_FIELDS
        with_more_synonyms = {roles.ONSET_FIELD: onset, roles.END_FIELD: end}
        fields = [*(with_more_synonyms.get(field, field) for field in fields), enrolment, first_at_risk, cut]
    known = {field.key for field in fields}
    fields += [Field(key, "date") for key in mapped if key.startswith("end_date") and key not in known]
    fields += [Field(key, "date", shared=True) for key in (*CROSSOVER_DATES, *dose_keys(layout.doses)) if key in mapped]
    if "count" in mapped:
        fields.append(Field("count", "count"))
    return fields, mapped


def _one_row_each(sheet: Sheet, layout: Layout) -> tuple[Sheet, list[str]]:
    """The sheet with each row repeated as often as its frequency says, and what was assumed about its rows."""
    if "frequency" in sheet and not sheet.is_declared("frequency"):
        sheet = _with_frequency_settled(sheet, layout)
    if "frequency" not in sheet:
        return sheet, [] if "id" in sheet else [
            "With no column of ids, each row is taken to be a different participant."
        ]
    counts = sheet.counts("frequency")
    if not 0 < counts.sum() <= MAX_ROWS:
        problem = f"{sheet.source.label}: the rows stand for {counts.sum():,} people"
        raise InputError(problem, f"there must be from 1 to {MAX_ROWS:,}", "weight")
    if "id" in sheet and counts.max() > 1:
        require_distinct_ids(sheet, counts > 0, ", since the rows have weights")
        sheet = sheet.without("id")
    assumption = f"Each row of the file stands for as many people as {quoted(sheet.headings['frequency'])} says."
    return sheet.take(pl.Series(np.repeat(np.arange(len(sheet)), counts))), [assumption]


def _with_frequency_settled(sheet: Sheet, layout: Layout) -> Sheet:
    """The sheet with or without the role `frequency`, which a column got by its heading alone.

    It is kept where no two rows are alike, none has an id, and it is not like a count of episodes. Where it is dropped
    but could still be a frequency, the user is asked.
    """
    plain = sheet.without("frequency")
    (column,) = [column for column in plain.leftovers if column.position == sheet.positions["frequency"]]
    if not column.is_numbers or column.is_index:
        return plain
    grouped = unused_records.is_grouped(plain, [key for key in plain.positions if key != "id"], column)
    like_episodes = layout.episodes or 3 * np.mean(column.known == 0) >= 1
    if grouped and not like_episodes and "id" not in sheet:
        return sheet
    trusted = any(map(sheet.is_declared, ("id", "time", "end_date")))
    if "id" not in sheet or (grouped and not trusted):
        unused_records.ask_which_is_frequency(plain, [column])
    return plain


def _join_subjects(columns: Columns, adsl: Source, fields: Sequence[Field]) -> None:
    """Read these `fields` from ADSL, and line its rows up with the table's by their ids."""
    main = columns.main
    columns.need("id", "ids, by which ADSL is joined,", "id")
    subjects = read_sheet(replace(adsl, columns={**adsl.columns, "id": main.headings["id"]}), [ID_FIELD, *fields])
    label = subjects.source.label
    if "arm" in main and "arm" in subjects:  # CDISC's name comes first, in whichever file
        if subjects.is_declared("arm"):
            columns.main = main.without("arm")
        else:
            subjects = subjects.without("arm")
    if (absent := len(subjects) - main.cells["id"].filter(columns.chosen).n_unique()) > 0:
        columns.notes.append(
            f"{NOT_ANALYSED} {counted(absent, 'participant')} in {label} with no record of this endpoint."
        )
    columns.notes += subjects.notes
    subjects.refuse(subjects.cells["id"].is_null().to_numpy(), "id", "each participant needs an id")
    require_distinct_ids(subjects, np.ones(len(subjects), dtype=bool))
    adsl_rows = pl.int_range(len(subjects), eager=True)
    positions = main.text("id").replace_strict(subjects.text("id"), adsl_rows, default=None)
    main.refuse(positions.is_null().to_numpy() & columns.chosen, "id", f"{label} has no such participant")
    columns.subjects = subjects.take(positions)


def _parameter_rows(sheet: Sheet, param: str | None) -> Bools:
    """The rows whose PARAMCD is `param`. A table with several parameters, and none chosen, is a question."""
    if "PARAMCD" not in sheet:
        if param is not None:
            raise InputError(f"param is {quoted(param)}, but {sheet.source.label} has no column PARAMCD")
        return np.ones(len(sheet), dtype=bool)
    codes = coded(sheet, "PARAMCD")
    sheet.refuse(codes.empty, "PARAMCD", "each row needs its parameter")
    names = codes.labels
    rows = codes.among([param or names[0]])
    if not rows.any() or (param is None and len(names) > 1):
        problem = f"{sheet.source.label} has the parameters {quoted_list(names, 20)}"
        ask(InputError(problem, f"choose one with {option('param')}", "param"))
        return codes.among(names[:1])
    return rows


def require_one_row_each(columns: Columns, populations: list[Bools]) -> None:
    """Refuse a repeated id within any of the `populations`, each given as its rows.

    With no ids, ask about unused columns that could be ids or frequencies.
    """
    main = columns.main
    if "id" in main:
        ids = main.cells["id"]
        if repeated(ids, columns.chosen) is None:
            return
        if any(repeated(ids, rows & columns.chosen) is not None for rows in populations):
            hint = _keep_flagged_records(columns)
            for rows in populations:
                require_distinct_ids(main, rows & columns.chosen, hint)
    elif "frequency" not in main:
        for rows in populations:
            unused_records.ask_about_ids(main, rows & columns.chosen, trusted=columns.is_trusted)
        unused_records.ask_about_frequencies(main, trusted=columns.is_trusted)


def _keep_flagged_records(columns: Columns) -> str:
    """Narrow `columns.chosen` by an ADaM flag such as ANL01FL, if the flags agree on just one record of everybody.

    Returns a hint that names a flag with no repeats, for the refusal of any that remain; or "".
    """
    main = columns.main
    ids = main.cells["id"]
    flags = main.in_full([column for column in main.leftovers if _RECORD_FLAG.fullmatch(column.heading)])
    marked = {flag.heading: flag.text.str.to_lowercase().is_in(YES).fill_null(False).to_numpy() for flag in flags}
    kept = {name: rows & columns.chosen for name, rows in marked.items()}
    kept = {name: rows for name, rows in kept.items() if rows.any() and repeated(ids, rows) is None}
    hint = ""
    for name, rows in kept.items():
        hint = f". To keep the flagged records, say {option('population', name)}"
        flags_agree = all(np.array_equal(rows, other) for other in kept.values())
        if flags_agree and rows.sum() == ids.filter(columns.chosen).n_unique():
            extra = int((columns.chosen & ~rows).sum())
            columns.notes.append(f"{NOT_ANALYSED} {counted(extra, 'extra record')} that {quoted(name)} does not flag.")
            columns.chosen = rows
            break
    return hint
