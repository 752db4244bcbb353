"""Reading a table of titres, long, wide or ADIS, as an array by assay, visit and participant."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.core.errors import InputError, option, quoted, quoted_list
from casesplit.data.codes import Coded, coded, distinct_values, flag
from casesplit.data.columns import named, positions_for
from casesplit.data.participants import positions_among, require_distinct_ids, unapplied_analysis_sets
from casesplit.data.questions import asking
from casesplit.data.roles import (
    ID_FIELD,
    IMMUNOGENICITY_SET_FIELD,
    LOT_FIELD,
    RANDOMISED_ARM_FIELD,
    SAMPLE_SET_FIELD,
    TITRE_FIELDS,
    Field,
)
from casesplit.data.sheet import Sheet, open_grid, sheet_of
from casesplit.data.source import TableLike, as_source
from casesplit.immunogenicity import visits
from casesplit.immunogenicity.layouts import Rows, rows_of
from casesplit.immunogenicity.settings import PerAssay, Settings
from casesplit.immunogenicity.titres import Titres, first_rows, read_titres

MAX_ASSAYS = 500
MAX_VISITS = 50
MAX_CELLS = 10_000_000  # assays times visits times participants
EVERYONE = "all"

_NO_SET = "All participants with a titre"


@dataclass(frozen=True, eq=False)
class Samples:
    """The titres of the analysis set. Arrays are by assay, visit and participant, and NaN where there is no sample.

    Attributes:
        visits: In order of time. `baseline` is a position among them.
        titre: The number reported or, for a sample that is `below` or `above` a limit, that limit.
        participants: For each column that describes them, such as `arm`, a sheet with a row for each of the `ids`.
        in_set: Which of them have a row in the analysis set, which tables call `population`.
        headings: The heading that filled each role.
    """

    assays: Sequence[str]
    visits: Sequence[str]
    baseline: int | None
    titre: Floats
    below: Bools
    above: Bools
    ids: pl.Series
    participants: Mapping[str, Sheet]
    in_set: Bools
    population: str
    notes: Sequence[str]
    headings: Mapping[str, str]

    @property
    def later_visits(self) -> range:
        """The positions of the visits after the baseline."""
        return range(0 if self.baseline is None else self.baseline + 1, len(self.visits))


def role_of(keyword: str, heading: str) -> str:
    """The key in `Samples.participants` of a column that the option `keyword` names."""
    return f"{keyword} {heading}"


def _describing_columns(settings: Settings, by_arm: bool) -> tuple[list[Field], dict[str, str]]:
    """The roles of the columns that describe participants, and the headings that the options give them."""
    fields, headings = [], {}
    if by_arm:
        fields += [RANDOMISED_ARM_FIELD, LOT_FIELD] if settings.lots else [RANDOMISED_ARM_FIELD]
        headings["arm"] = settings.arm
    if str(settings.population).lower() != EVERYONE:
        fields.append(IMMUNOGENICITY_SET_FIELD)
        headings["population"] = settings.population
    for keyword in ("by", "covariates", "factors"):
        for heading in getattr(settings, keyword):
            fields.append(
                Field(role_of(keyword, heading), "number" if keyword == "covariates" else "text", shared=True)
            )
            headings[role_of(keyword, heading)] = heading
    return fields, {key: heading for key, heading in headings.items() if heading}


def _open(
    table: TableLike, adsl: TableLike | None, settings: Settings, by_arm: bool
) -> tuple[Sheet, Sheet | None, list[str]]:
    """The sheets of titres and of ADSL, and the keys of the columns that describe participants.

    Such a column is taken from ADSL if it is there, and else from the titres' table.
    """
    source, (describing, headings) = as_source(table), _describing_columns(settings, by_arm)
    mapped = {key: heading for key, heading in source.columns.items() if by_arm or key != "arm"} | headings
    subjects = None
    if adsl is not None:
        id_field, other = replace(ID_FIELD, required=True), as_source(adsl)
        grid = open_grid(other, [id_field, *describing])
        held = [field for field in describing if positions_for(field, grid.headings, mapped)]
        columns = {field.key: mapped.pop(field.key) for field in held if field.key in mapped}
        if "id" in mapped and named(mapped["id"], grid.headings):
            columns["id"] = mapped["id"]
        subjects = sheet_of(replace(other, columns={**columns, **other.columns}), grid, [id_field, *held])
    fields = [*TITRE_FIELDS, *(field for field in describing if subjects is None or field.key not in subjects)]
    if str(settings.population or "PPROTFL").upper() == "PPROTFL":
        fields.append(SAMPLE_SET_FIELD)
    source = replace(source, columns=mapped)
    keys = [field.key for field in describing if field is not IMMUNOGENICITY_SET_FIELD]
    return sheet_of(source, open_grid(source, fields), fields), subjects, keys


def _one_for_each(sheet: Sheet, key: str, codes: NDArray[Any], size: int, whose: str, remedy: str) -> Sheet:
    """A row for each participant or assay, by its `codes`. All its rows that fill the column `key` must agree."""
    values = coded(sheet, key)
    given = ~values.not_given
    first = first_rows(codes, size, given)
    if (differs := given & (values.codes != values.codes[first][codes])).any():
        # The value may be an arm, and so is not quoted.
        raise InputError(
            f"{sheet.place(key)(int(differs.argmax()))} differs from another row of the same {whose}", remedy
        )
    return sheet.take(pl.Series(first))


def _limits(rows: Rows, given: PerAssay) -> Floats:
    """Each row's LLOQ or ULOQ as the user gives it, or else its column; NaN where neither does."""
    limits = given.for_each(rows.assay.labels)[rows.assay.codes]
    if given.keyword in rows.sheet:
        limits = np.where(np.isnan(limits), read_titres(rows.sheet, given.keyword).number, limits)
    return limits


def _within_limits(rows: Rows, settings: Settings) -> Titres:
    """With every titre beyond a limit marked, and replaced by that limit.

    Where no LLOQ is given, it is the least that the assay's titres such as <10 show. But >640 caps no other sample,
    which may have been diluted further.
    """
    assay, (number, below, above) = rows.assay, rows.titres
    lloq, uloq = _limits(rows, settings.lloq), _limits(rows, settings.uloq)
    shown = np.full(len(assay.labels), np.nan)
    np.fmin.at(shown, assay.codes[below], number[below])
    lloq = np.where(np.isnan(lloq), shown[assay.codes], lloq)
    if (crossed := lloq >= uloq).any():
        name = assay.labels[assay.codes[crossed][0]]
        raise InputError(f"the LLOQ of {quoted(name)} is {lloq[crossed][0]:g}, and not below its ULOQ", field="lloq")
    below = below | (number < lloq)
    if settings.above_uloq == "cap":
        above = above | (number > uloq)
    number = np.where(below, np.fmax(number, lloq), np.where(above, np.fmin(number, uloq), number))
    for key, beyond in (("lloq", below), ("uloq", above)):
        if (unknown := beyond & np.isnan(number)).any():
            problem = f"{quoted(assay.labels[assay.codes[unknown][0]])} has titres beyond an unknown limit"
            raise InputError(problem, f"give it with {option(key)}", key)
    return Titres(number, below, above)


def _taken_by(sheet: Sheet, measured: Bools, cut: datetime.date) -> Bools:
    dates = sheet.dates("date", optional=True)
    sheet.refuse(measured & np.isnat(dates), "date", "a data cut needs the date of each sample")
    return np.asarray(dates <= np.datetime64(cut))


def _visits(sheet: Sheet, visit: Coded, given: str | None) -> tuple[list[int], int | None]:
    """The visits' codes in order of time, and the baseline's place in that order."""
    flagged = np.unique(visit.codes[flag(sheet, "baseline_flag")]).tolist() if "baseline_flag" in sheet else []
    baseline = visits.find_baseline(visit.labels, given, flagged)
    first = first_rows(visit.codes, len(visit.labels))
    numbers = np.full(first.size, np.nan)
    if "visit_number" in sheet:
        numbers = sheet.take(pl.Series(first)).numbers("visit_number", optional=True)
    order = visits.in_order(visit.labels, baseline, numbers, first.astype(float))
    return order, None if baseline is None else order.index(baseline)


def _people(sheet: Sheet, subjects: Sheet | None) -> tuple[pl.Series, NDArray[Any], Sheet | None]:
    """The distinct ids, each row's position among them, and ADSL with a row for each."""
    ids, person = distinct_values(sheet, "id")
    sheet.refuse(person < 0, "id", "each row needs its participant's id")
    if (alike := ids.str.to_lowercase().str.strip_chars_start("0").is_duplicated()).any():
        rule = "another id differs from it only in letter case or leading zeros. Write each participant's in one way"
        sheet.refuse_extreme(alike.to_numpy()[person], "id", rule)
    if subjects is not None:
        require_distinct_ids(subjects, np.ones(len(subjects), dtype=bool))
        subjects = subjects.only(~subjects.missing("id"))
        rows = positions_among(subjects.text("id"), ids)
        sheet.refuse((rows < 0)[person], "id", "ADSL has no such participant")
        subjects = subjects.take(pl.Series(rows))
    return ids, person, subjects


def _cells(sheet: Sheet, places: tuple[Any, ...], shape: tuple[int, int, int], measured: Bools) -> Ints:
    """Each row's place in the array by assay, visit and participant. Two samples for one place are refused."""
    if shape[0] > MAX_ASSAYS or shape[1] > MAX_VISITS or np.prod(shape) > MAX_CELLS:
        raise InputError(
            f"{sheet.source.label} has {shape[0]:,} assays, {shape[1]:,} visits and {shape[2]:,} participants",
            f"the limits are {MAX_ASSAYS} assays, {MAX_VISITS} visits, and {MAX_CELLS:,} for the three multiplied",
        )
    cell = np.asarray(np.ravel_multi_index(places, shape))
    twice = np.bincount(cell[measured], minlength=np.prod(shape)) > 1
    rule = "the sample is duplicated: a participant can have one titre for each assay and visit"
    for key in ("visit", "assay"):
        if key not in sheet:
            rule += f". If a column tells the {key}s apart, {sheet.naming(key)}"
    sheet.refuse(measured & twice[cell], "id", rule)
    return cell


def _analysis_set(sheet: Sheet, subjects: Sheet | None, person: NDArray[Any]) -> tuple[Bools, str]:
    """Which rows are in the analysis set, and what tables call it. The titres' own table may flag each by itself."""
    in_set, headings = np.ones(len(sheet), dtype=bool), []
    if subjects is not None and "population" in subjects:
        in_set, headings = flag(subjects, "population")[person], [subjects.headings["population"]]
    for key in ("population", "sample_population"):
        if key in sheet:
            in_set &= flag(sheet, key)
            headings.append(sheet.headings[key])
    return in_set, f"Analysis set {quoted_list(headings)}" if headings else _NO_SET


def read_samples(
    table: TableLike,
    adsl: TableLike | None,
    settings: Settings,
    *,
    by_arm: bool = True,
    cut: datetime.date | None = None,
    ongoing: bool = False,
) -> Samples:
    """Read and check the titres that were taken by the `cut`. Unless `by_arm`, no arm is read.

    In a trial that is `ongoing`, the visit on which the decision rests may have no row yet.
    """
    with asking(as_source(table).label):
        sheet, subjects, describing = _open(table, adsl, settings, by_arm)
        rows = rows_of(sheet, settings.titres, settings.baseline)
        sheet, assay, visit, _ = rows
        titres = _within_limits(rows, settings)
        measured = ~np.isnan(titres.number)
        if cut is not None and "date" in sheet:
            measured &= _taken_by(sheet, measured, cut)
        order, baseline = _visits(sheet, visit, settings.baseline)
    if "titre_unit" in sheet:
        _one_for_each(sheet, "titre_unit", assay.codes, len(assay.labels), "assay", "convert mixed units to one")
    ids, person, subjects = _people(sheet, subjects)
    labels = [visit.labels[code] for code in order]
    if ongoing:
        labels += visits.still_to_come(settings.visits, labels, baseline)
    shape = len(assay.labels), len(labels), len(ids)
    cell = _cells(sheet, (assay.codes, np.argsort(order)[visit.codes], person), shape, measured)

    participants = {}
    for key in describing:
        if subjects is not None and key in subjects:
            participants[key] = subjects
        elif key in sheet:
            participants[key] = _one_for_each(sheet, key, person, len(ids), "participant", "each can have only one")
    in_set, population = _analysis_set(sheet, subjects, person)
    notes = sheet.notes if ongoing else sheet.notes_with_unused  # a trial report lists its columns elsewhere
    if population == _NO_SET and settings.population is None:
        notes = [*unapplied_analysis_sets([*sheet.unused, *(subjects.unused if subjects else ())]), *notes]
    analysed = measured & in_set
    cell = cell[analysed]

    def as_array(values: NDArray[Any], empty: Any) -> NDArray[Any]:
        array = np.full(np.prod(shape), empty)
        array[cell] = values[analysed]
        return array.reshape(shape)

    return Samples(
        assays=assay.labels,
        visits=labels,
        baseline=baseline,
        titre=as_array(titres.number, np.nan),
        below=as_array(titres.below, False),
        above=as_array(titres.above, False),
        ids=ids,
        participants=participants,
        in_set=np.bincount(person[in_set], minlength=len(ids)) > 0,
        population=population,
        notes=notes,
        headings={**(subjects.headings if subjects else {}), **sheet.headings},
    )
