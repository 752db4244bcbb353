"""A participant table, checked: each row's arm, populations, outcome and further columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from casesplit.core.arrays import Bools, Floats
from casesplit.core.errors import InputError, option, quoted, quoted_list
from casesplit.data.cells import NOT_GIVEN
from casesplit.data.codes import NO, YES, Coded
from casesplit.data.people import refuse_odd_times
from casesplit.data.source import TableLike
from casesplit.participants.layout import Columns, Layout, conditions, key_of, read_columns, require_one_row_each
from casesplit.participants.outcomes import Outcomes, read_outcomes


@dataclass(frozen=True, eq=False)
class Population:
    """A row that is neither `outside` nor known to be inside is `unknown`."""

    name: str
    outside: Bools
    unknown: Bools


@dataclass(frozen=True, eq=False)
class Records:
    """One value for each row of the table, including those that will be excluded."""

    chosen: Bools
    vaccine: Bools
    control: Bools
    other_arm: Bools
    incomplete: Bools
    populations: Sequence[Population]
    outcomes: Outcomes
    labels: Mapping[str, Coded]
    numbers: Mapping[str, Floats]
    notes: Sequence[str]
    columns: Mapping[str, str]


def read_records(table: TableLike, adsl: TableLike, layout: Layout) -> Records:
    columns = read_columns(table, adsl, layout)
    labels = {name: columns.coded(key_of(name)) for name in layout.groups}
    numbers = {name: _covariate(columns, key_of(name)) for name in layout.numbers}
    gaps: dict[str, Bools] = {}
    populations = [_population(columns, name, gaps) for name in layout.populations]
    require_one_row_each(columns, [~population.outside for population in populations])
    wanted = columns.chosen & ~np.logical_and.reduce([population.outside for population in populations])
    vaccine, control, no_arm, arms_note = _arms(columns, layout, wanted)
    other_arm = ~(vaccine | control | no_arm)
    wanted &= ~other_arm
    outcomes = read_outcomes(columns, layout, wanted)
    if "time" in columns:
        arms = wanted & vaccine, wanted & control
        refuse_odd_times(columns.holder("time"), "time", outcomes.time, arms, outcomes.unit)
    needed = {"arm": no_arm, **outcomes.gaps}
    if "id" in columns:
        needed["id"] = columns.main.cells["id"].is_null().to_numpy()
    needed |= {key_of(name): labels[name].unlabelled for name in layout.modelled}
    # Asking for a table of subgroups must not change who is in the main analysis.
    labels |= {name: values.with_label_for_missing() for name, values in labels.items() if name not in layout.modelled}
    needed |= {key_of(name): np.isnan(values) for name, values in numbers.items()}
    for key, gap in {**gaps, **needed}.items() if not layout.exclude_missing else ():
        way = f"say {option('ongoing', True)} if follow-up goes on to the cut, " if key == "end_date" else ""
        columns.refuse(
            gap & wanted, key, f"fill it in, {way}or leave such rows out with {option('exclude_missing', True)}"
        )
    incomplete = np.logical_or.reduce(list(needed.values()))
    notes = [f"{arms_note} {outcomes.origin}.", *columns.notes]
    for name, values in labels.items():
        marks = values.among(label for label in values.labels if label in NOT_GIVEN)
        if (marked := marks & wanted & ~incomplete).any():
            notes.append(
                f"In {quoted(name)}, {quoted_list(values.present(marked))} is taken as a label, not as missing."
            )
    return Records(
        columns.chosen,
        vaccine,
        control,
        other_arm,
        incomplete,
        populations,
        outcomes,
        labels,
        numbers,
        notes,
        columns.roles(),
    )


def _covariate(columns: Columns, key: str) -> Floats:
    try:
        return columns.holder(key).numbers(key, optional=True)
    except InputError as error:
        raise InputError(f"{error}. A covariate whose values are categories goes under {option('factors')}") from None


def _arms(columns: Columns, layout: Layout, rows: Bools) -> tuple[Bools, Bools, Bools, str]:
    """The rows of the vaccine arm, of the control arm and with no arm, and a sentence on which is which."""
    columns.need("arm", "arms", "arm")
    arms, heading = columns.coded("arm"), columns.heading("arm")

    def named(keyword: str, values: Sequence[str]) -> Bools:
        for value in values or [""]:
            if not arms.matching([value]):
                problem = f"no row is {quoted(value)}" if value else "the vaccine arm is never guessed"
                there = quoted_list(arms.labels)
                raise InputError(
                    f"the column {heading} has {there}, and {problem}",
                    f"name one of them with {option(keyword)}",
                    keyword,
                )
        return arms.among(values)

    vaccine = named("vaccine", layout.vaccine)
    no_arm = arms.not_given & ~vaccine
    if layout.control:
        control = named("control", layout.control)
        no_arm &= ~control
        if (vaccine & control).any():
            raise InputError(f"{quoted_list(arms.present(vaccine & control))} is named as both vaccine and control")
    else:
        controls = arms.present(rows & ~vaccine & ~no_arm)
        if not controls and (elsewhere := arms.present(columns.chosen & ~vaccine & ~no_arm)):
            problem = f"the population holds no control: every row of {quoted_list(elsewhere)} is outside it"
            raise InputError(problem, f"check {option('population', list(layout.populations))}", "population")
        if len(controls) != 1:
            there = quoted_list(arms.present(rows & ~vaccine))
            raise InputError(
                f"beside the vaccine, the column {heading} has {there}",
                f"name the control with {option('control')}",
                "control",
            )
        control = arms.among(controls)
    note = f"In {heading}, the vaccine arm is {quoted_list(arms.matching(layout.vaccine))} and the control arm is "
    note += quoted_list(arms.matching(layout.control or controls))
    if (others := rows & ~(vaccine | control | no_arm)).any():
        note += f"; left out: {quoted_list(arms.present(others))}"
    return vaccine, control, no_arm, note + "."


def _population(columns: Columns, name: str, gaps: dict[str, Bools]) -> Population:
    """Adds to `gaps` the rows whose membership a missing value leaves open."""
    outside, unknown = np.zeros((2, columns.chosen.size), dtype=bool)
    blanks = {}
    for heading, value in conditions(name):
        key = key_of(heading)
        values = columns.coded(key)
        inside = values.among(YES if value is None else [value])
        blank = values.not_given & ~inside
        if value is None:
            rule = "a population flag is Y or N, or 1 or 0; for other codes write "
            rule += option("population", f"{heading}=VALUE")
            columns.refuse(columns.chosen & ~(inside | blank | values.among(NO)), key, rule)
        elif not inside.any():
            raise InputError(f"no row is in the population {name}; the column has {quoted_list(values.labels)}")
        if heading.upper().endswith("FL") and (value is None or value.lower() in YES):
            blank = np.zeros_like(blank)  # ADaM leaves a flag empty to mean no
        outside |= ~inside & ~blank
        unknown |= blank
        blanks[key] = blank
    for key, blank in blanks.items():
        gaps[key] = gaps.get(key, False) | (blank & ~outside)
    return Population(name if blanks else "Everyone", outside, unknown)
