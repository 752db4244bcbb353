"""A participant table, checked: each row's arm, analysis sets, outcome and further columns."""

import datetime
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import polars as pl

from casesplit.cohorts.records import crossover_dates, periods
from casesplit.cohorts.records.allocation import arm_names, check_clusters, named_arms, unnamed_arms
from casesplit.cohorts.records.layout import Columns, Layout, conditions, key_of, read_columns
from casesplit.cohorts.records.outcomes import (
    Outcomes,
    censored,
    origin_of,
    read_outcomes,
    settle_unknown_unit,
    stated_unit,
    unused_later_dose,
)
from casesplit.core.arrays import Bools, Floats
from casesplit.core.errors import InputError, option, quoted, quoted_list
from casesplit.core.rounding import counted
from casesplit.data.cells import NOT_GIVEN
from casesplit.data.codes import NO, YES, ArmRows, Coded
from casesplit.data.columns import missing_column
from casesplit.data.dates import DAYS_IN
from casesplit.data.participants import refuse_odd_times, unapplied_analysis_sets
from casesplit.data.questions import asking
from casesplit.data.source import TableLike, as_source
from casesplit.survival.intervals import Codes, crossed

UNTYPED = "(untyped)"
_NO_TYPE = re.compile(
    r"(?i)\(?((un|not |non-?)(typed|typable|typeable|known|determined|sequenced|done)"
    r"|missing|indeterminate|pending|unk|nd|\?)\)?"
)


@dataclass(frozen=True, eq=False)
class Population:
    """A row that is neither `outside` nor known to be inside is `unknown`."""

    name: str
    outside: Bools
    unknown: Bools


@dataclass(frozen=True, eq=False, kw_only=True)
class Records:
    """One value for each row of the table, including those that will be excluded.

    `vaccinated`, `unblinded` and the two ends of `blackout` are measured from the dose, and are infinite for never.
    `switches` says whether anyone changes arm within a stratum.
    """

    chosen: Bools
    vaccine: Bools
    control: Bools
    other_arm: Bools
    incomplete: Bools
    populations: Sequence[Population]
    outcomes: Outcomes
    labels: Mapping[str, Coded]
    numbers: Mapping[str, Floats]
    time_unit: str  # days, weeks, months or years, or "" if it is not known
    origin: str  # what time runs from, such as "the dose" or "randomisation"
    later_dose: str  # the heading of a later dose's date, from which a lag may have been meant to run
    notes: Sequence[str]
    assumptions: Sequence[str]
    columns: Mapping[str, str]
    cluster: Codes | None
    strain: Coded | None
    vaccinated: Floats | None
    unblinded: Floats | None
    blackout: tuple[Floats, Floats] | None
    doses: Floats | None  # where they open risk windows: by dose, and then by row
    switches: bool
    people: pl.DataFrame | None  # the id and arm of each row of a shared table
    enrolment: Floats | None = None  # a blinded table's days of enrolment,
    first_at_risk: Floats | None = None  # those from which its cases count, NaN where it does not say,
    cut: datetime.date | None = None  # and the day up to which it is complete
    with_other_arms: Callable[[], "Records"] | None  # reads them too, if they have not been checked

    def from_days(self, days: float) -> float:
        """So many days, in the unit of the table's times."""
        return days / DAYS_IN.get(self.time_unit.removesuffix("s"), 1)


def read_records(table: TableLike, adsl: TableLike, layout: Layout) -> Records:
    """Read and check a participant table, and refuse it with all its questions at once."""
    with asking(as_source(table).label):
        columns = read_columns(table, adsl, layout)
        if "vaccinated" in columns:
            columns.empty_for_never("vaccinated")
        if layout.blind:
            return _blinded_records(columns, layout)
        return _records(columns, layout, every_arm=layout.shared is not None)


def _blinded_records(columns: Columns, layout: Layout) -> Records:
    """The records of a running trial, in which an empty end means that follow-up goes on."""
    if not any(key in columns for key in ("dose_date", "STARTDT", "start")):
        raise missing_column(columns.main.source.label, "enrolment_date", columns.main.all_headings)
    cut = _stated_cut(columns)
    if cut is None:
        cut = layout.cut
        columns.main = columns.main.without("cut_date")
    if cut is None:
        problem = f"{columns.main.source.label} does not say up to which day its cases are complete"
        raise InputError(problem, f"give {option('cut', 'DATE')}, or add a cut_date column", "cut")
    if layout.cut and layout.cut > cut:
        problem = f"cut is {layout.cut}, but the cases in {columns.main.source.label} are complete only up to {cut}"
        raise InputError(problem, field="cut")
    records = _records(columns, replace(layout, cut=cut, ongoing=True), every_arm=False)
    enrolment, start = (
        columns.days(key, dated=True) if key in columns else None for key in ("enrolment_date", "start_date")
    )
    if enrolment is not None and start is not None:
        columns.refuse(start < enrolment, "start_date", "it is before that person's enrolment")
    return replace(records, enrolment=enrolment, first_at_risk=start, cut=cut)


def _stated_cut(columns: Columns) -> datetime.date | None:
    """The one date in the table's column of cuts; None if it has no such column, or that is empty."""
    if "cut_date" not in columns:
        return None
    dates = columns.holder("cut_date").dates("cut_date", optional=True)
    filled = ~np.isnat(dates)
    first = dates[filled.argmax()]
    columns.refuse(filled & (dates != first), "cut_date", f"earlier rows say {first}, and there is one cut")
    return cast("datetime.date | None", first.item())


def _records(columns: Columns, layout: Layout, *, every_arm: bool) -> Records:
    """Read and check each row's analysis sets, arm, outcome and further columns.

    Only rows that some analysis could use are checked: those in an analysis set and, unless `every_arm`, in one of the
    two arms that are compared.
    """
    labels = {name: columns.coded(key_of(name)) for name in layout.groups}
    numbers = {name: _covariate(columns, key_of(name)) for name in layout.numbers}
    gaps: dict[str, Bools] = {}
    populations = [_population(columns, name, gaps) for name in layout.populations]
    person = periods.people_of(columns, layout, [~population.outside for population in populations])
    wanted = columns.chosen & ~np.logical_and.reduce([population.outside for population in populations])
    arms = named_arms(columns, layout, wanted)
    if arms is not None and not every_arm:
        wanted = wanted & ~_in_other_arm(arms)
    season = [labels[layout.season].codes + 1] if layout.season else []
    spells = None if person is None else crossed([person, *season])
    outcomes = replace(read_outcomes(columns, layout, wanted, spells), person=person)
    unit = outcomes.unit or stated_unit(columns, layout)
    if layout.durations and not unit and outcomes.has_person_time and "count" not in columns:
        settle_unknown_unit(columns, layout)
    vaccinated, unblinded, blackout = crossover_dates.read_crossover_times(columns, layout, outcomes, wanted)
    names = arm_names(columns, layout) if layout.shared else None
    arms = arms or unnamed_arms(layout, names, outcomes, vaccinated, wanted)
    other_arm = _in_other_arm(arms)
    if "time" in columns and not every_arm:
        compared = wanted & arms.vaccine, wanted & arms.control
        refuse_odd_times(columns.holder("time"), "time", outcomes.time, compared, outcomes.unit)
    # For each column that the analysis needs, the rows that lack it.
    lacking = {"arm": arms.no_arm, **outcomes.gaps}
    if "id" in columns:
        lacking["id"] = columns.main.cells["id"].is_null().to_numpy()
    lacking |= {key_of(name): labels[name].unlabelled for name in layout.modelled}
    # Asking for a table of subgroups must not change who is in the main analysis.
    labels |= {name: values.with_label_for_missing() for name, values in labels.items() if name not in layout.modelled}
    lacking |= {key_of(name): np.isnan(values) for name, values in numbers.items()}
    if every_arm:  # the likes of screen failures, who have a code but were never dosed
        wanted = wanted & ~(other_arm & lacking.get("dose_date", lacking.get("time", False)))
    # Where another column dates everyone's entry, a row with no date of its dose is someone who has not had it.
    has_entry = "enrolment_date" in columns and columns.roles()["enrolment_date"] != columns.roles().get("dose_date")
    if (has_entry or (layout.shared and layout.shared.undosed)) and outcomes.dose is not None:
        wanted = wanted & ~np.isnan(outcomes.dose)
    if not layout.exclude_missing:
        _refuse_gaps(columns, gaps | lacking, wanted)
    incomplete = np.logical_or.reduce(list(lacking.values()))
    usable = wanted & ~incomplete & (every_arm | ~other_arm)
    outcomes, switches = periods.checked(columns, layout, outcomes, labels, arms.vaccine, usable)
    outcomes = censored(columns, outcomes, usable)
    if not layout.shared and not layout.blind:
        if vaccinated is None:
            crossover_dates.ask_about_late_vaccinations(columns, outcomes, arms.vaccine, usable)
            crossover_dates.state_no_crossover(columns, outcomes, arms.vaccine, usable)
        else:
            crossover_dates.check_against_arms(columns, layout, outcomes, vaccinated, arms.vaccine, usable)
        check_clusters(columns, layout, labels, arms.vaccine, usable)
        if not any(map(conditions, layout.populations)):
            columns.notes += unapplied_analysis_sets(columns.unused)
    strain = _strains(columns, layout.strain, outcomes.case > 0, usable) if layout.strain else None
    notes = [f"{arms.note} {outcomes.origin}.".strip(), *columns.notes, *_marks_as_labels(labels, usable)]
    if not layout.blind:  # read blind, the result must be the same with or without a column of arms
        notes += columns.listing(shared=layout.shared is not None)

    def with_other_arms() -> Records:
        return _records(replace(columns, notes=[], assumptions=[]), layout, every_arm=True)

    return Records(
        chosen=columns.chosen,
        vaccine=arms.vaccine,
        control=arms.control,
        other_arm=other_arm,
        incomplete=incomplete,
        populations=populations,
        outcomes=outcomes,
        labels=labels,
        numbers=numbers,
        time_unit=unit,
        origin=origin_of(columns),
        later_dose=unused_later_dose(columns, outcomes, usable) if "lag" in layout.durations else "",
        notes=notes,
        assumptions=columns.assumptions,
        columns=columns.roles(),
        cluster=labels[layout.cluster].codes if layout.cluster else None,
        strain=strain,
        vaccinated=vaccinated,
        unblinded=unblinded,
        blackout=blackout,
        doses=crossover_dates.read_doses(columns, layout, outcomes, usable),
        switches=switches,
        people=None if names is None else _ids_and_arms(columns, layout, names),
        with_other_arms=with_other_arms if other_arm.any() and not every_arm else None,
    )


def _refuse_gaps(columns: Columns, gaps: Mapping[str, Bools], rows: Bools) -> None:
    for key, gap in gaps.items():
        way = f"say {option('ongoing', True)} if follow-up goes on to the cut, " if key == "end_date" else ""
        rule = f"fill it in, {way}or leave such rows out with {option('exclude_missing', True)}"
        columns.refuse(gap & rows, key, rule)


def _in_other_arm(arms: ArmRows) -> Bools:
    return ~(arms.vaccine | arms.control | arms.no_arm)


def _marks_as_labels(labels: Mapping[str, Coded], rows: Bools) -> Iterator[str]:
    """A note for each column of groups in which the likes of NA or None is taken as a label."""
    for name, values in labels.items():
        if (marked := values.among(label for label in values.labels if label in NOT_GIVEN) & rows).any():
            yield f"In {quoted(name)}, {quoted_list(values.present(marked))} is taken as a label, not as missing."


def _strains(columns: Columns, heading: str, case: Bools, rows: Bools) -> Coded:
    """Each row's strain, with one last label for every way of saying that it is not known.

    A strain without a case, such as an infection that did not meet the definition of one, gets a note.
    """
    given = columns.coded(key_of(heading))
    unknown = given.not_given | given.among(label for label in given.labels if _NO_TYPE.fullmatch(label))
    strains = Coded([*given.labels, UNTYPED], np.where(unknown, np.int32(len(given.labels)), given.codes))
    typed = [label for label in strains.present(rows & case) if label != UNTYPED]
    if no_case := int(np.count_nonzero(rows & ~case & strains.among(typed))):
        columns.notes.append(f"Not counted: a strain that is given with no case, in {counted(no_case, 'row')}.")
    return strains


def _ids_and_arms(columns: Columns, layout: Layout, arms: Coded) -> pl.DataFrame:
    def text(values: Coded, missing: Bools) -> pl.Series:
        return pl.Series([*values.labels, None], dtype=pl.String).gather(np.where(missing, -1, values.codes))

    ids = columns.main.text("id") if "id" in columns else pl.Series(columns.main.row_numbers).cast(pl.String)
    return pl.DataFrame({"id": ids, "arm": text(arms, arms.not_given & ~arms.among(layout.control))})


def _covariate(columns: Columns, key: str) -> Floats:
    try:
        return columns.holder(key).numbers(key, optional=True)
    except InputError as error:
        raise InputError(f"{error}. A covariate whose values are categories goes under {option('factors')}") from None


def _population(columns: Columns, name: str, gaps: dict[str, Bools]) -> Population:
    """Who is outside the analysis set `name`. The rows that a missing value leaves open are added to `gaps`."""
    outside, unknown = np.zeros((2, columns.chosen.size), dtype=bool)
    blanks = {}
    for heading, value in conditions(name):
        key = key_of(heading)
        values = columns.coded(key)
        inside = values.among(YES if value is None else [value])
        blank = values.not_given & ~inside
        if value is None:
            rule = "the flag of an analysis set is Y or N, or 1 or 0; for other codes write "
            rule += option("population", f"{heading}=VALUE")
            columns.refuse(columns.chosen & ~(inside | blank | values.among(NO)), key, rule)
        elif not inside.any():
            raise InputError(f"no row is in the analysis set {name}; the column has {quoted_list(values.labels)}")
        if heading.upper().endswith("FL") and (value is None or value.lower() in YES):
            blank = np.zeros_like(blank)  # ADaM leaves a flag empty to mean no
        outside |= ~inside & ~blank
        unknown |= blank
        blanks[key] = blank
    for key, blank in blanks.items():
        gaps[key] = gaps.get(key, False) | (blank & ~outside)
    return Population(name if blanks else "Everyone", outside, unknown)
