"""Which arm each row of a participant table is in, and whether that was decided person by person."""

import re
from collections.abc import Mapping

import numpy as np

from casesplit.cohorts.records.crossover_dates import at_entry
from casesplit.cohorts.records.layout import Columns, Layout, key_of
from casesplit.cohorts.records.outcomes import Outcomes
from casesplit.core.arrays import Bools, Floats
from casesplit.core.errors import InputError, option, quoted, quoted_list
from casesplit.core.rounding import number
from casesplit.data.codes import ArmRows, Coded, choose_arms
from casesplit.data.questions import ask
from casesplit.survival.intervals import crossed, holds_both

_CLUSTER = re.compile(r"cluster|village|\bring|school|communit|\bward|compound|household")
_FEWEST_PAIRS = 12  # so many neighbours would all share an arm by chance only once in 4,000 trials


def named_arms(columns: Columns, layout: Layout, rows: Bools) -> ArmRows | None:
    """Each row's arm, by the labels that the user named. None for a shared table, or a crossover that names no arm."""
    if layout.shared or ("vaccinated" in columns and not layout.names_arms):
        return None
    if layout.blind:
        return _all_in_one_arm(rows)
    try:
        return _chosen_arms(columns, layout, rows)
    except InputError as question:
        ask(question)
        return _all_in_one_arm(rows)  # so that reading goes on, to find any other questions


def _all_in_one_arm(rows: Bools) -> ArmRows:
    nobody = np.zeros_like(rows)
    return ArmRows(vaccine=nobody, control=~nobody, no_arm=nobody, note="")


def _chosen_arms(columns: Columns, layout: Layout, rows: Bools) -> ArmRows:
    """`choose_arms`, after refusing subgroups by arm and an analysis set that holds no control."""
    columns.need("arm", "arms", "arm")
    arms = columns.coded("arm")
    heading = columns.holder("arm").headings["arm"]
    vaccine = layout.vaccine
    if not vaccine and arms.matching(layout.control):  # with the control named, a single other arm is the vaccine
        not_control = arms.present(columns.chosen & ~arms.among(layout.control) & ~arms.not_given)
        vaccine = tuple(not_control) if len(not_control) == 1 else ()
    has_vaccine = bool(arms.matching(vaccine))
    for name in layout.groups:
        if has_vaccine and columns.holder(key_of(name)).headings[key_of(name)] == heading:
            raise InputError(
                f"{quoted(name)} is the column of arms, which are compared within each subgroup or stratum",
                f"every table is by arm already, so name another column. For one of several vaccines, say which with "
                f"{option('vaccine')} and {option('control')}",
                "by",
            )
    others = ~arms.among(vaccine) & ~arms.not_given
    control_unnamed = has_vaccine and not layout.control
    if control_unnamed and not (others & rows).any() and (outside := arms.present(others & columns.chosen)):
        problem = f"the analysis set has no control participants: every row of {quoted_list(outside)} is outside it"
        raise InputError(problem, f"check {option('population', list(layout.populations))}", "population")
    return choose_arms(arms, heading, rows, vaccine, layout.control)


def arm_names(columns: Columns, layout: Layout) -> Coded:
    """A shared table's arms. Read blind, it has everyone in one."""
    if layout.shared and layout.shared.blind:
        return Coded(["Blinded"], np.zeros(columns.chosen.size, dtype=np.int32))
    columns.need("arm", "arms", "arm")
    return columns.coded("arm")


def unnamed_arms(
    layout: Layout, names: Coded | None, outcomes: Outcomes, vaccinated: Floats | None, rows: Bools
) -> ArmRows:
    """Each row's arm where `named_arms` gives none.

    It comes from a shared table's `names`, of which any may be absent; or else from who was vaccinated at entry.
    """
    if layout.shared and layout.shared.blind:
        return _all_in_one_arm(rows)
    if names is not None:
        vaccine = names.among(layout.vaccine)
        control = names.among(layout.control) if layout.control else ~vaccine & ~names.not_given
        return ArmRows(vaccine, control, names.not_given & ~vaccine & ~control, "")
    assert vaccinated is not None
    entry_period = at_entry(outcomes, rows)
    note = "No arm is named, so the original vaccine arm is taken to be those vaccinated by time "
    note += f"{number(entry_period)} after entry."
    return ArmRows(vaccinated <= entry_period, vaccinated > entry_period, np.zeros_like(rows), note)


def check_clusters(columns: Columns, layout: Layout, labels: Mapping[str, Coded], vaccine: Bools, rows: Bools) -> None:
    """Refuse a named cluster that holds both arms. If none is named, note any column that looks like clusters."""
    if not layout.names_arms:
        return
    if layout.cluster is None:
        _note_likely_clusters(columns, vaccine, rows)
        return
    units = crossed(labels[name].codes[rows] for name in (layout.cluster, layout.season) if name)
    if (mixed := holds_both(units, vaccine[rows])).any():
        in_first_mixed = units == units[mixed[units].argmax()]
        in_its_smaller_arm = vaccine[rows] == (vaccine[rows][in_first_mixed].mean() < 0.5)
        bad = np.zeros_like(rows)
        bad[rows] = in_first_mixed & in_its_smaller_arm
        others = f" So do {mixed.sum() - 1:,} more." if mixed.sum() > 1 else ""
        rule = f"that cluster holds both arms.{others} Name the unit that was randomised, or for sites within which "
        columns.refuse(bad, key_of(layout.cluster), rule + f"participants were randomised, use {option('strata')}")


def _note_likely_clusters(columns: Columns, vaccine: Bools, rows: Bools) -> None:
    """Note each unused column that is headed like clusters, and whose values each hold only one arm."""
    for column in columns.main.in_full([other for other in columns.main.leftovers if other.says(_CLUSTER)]):
        known = rows & column.filled
        groups = column.text.filter(known).rank("dense").to_numpy().astype(np.intp)
        if known.sum() - groups.max(initial=0) >= _FEWEST_PAIRS and not holds_both(groups, vaccine[known]).any():
            columns.notes.append(
                f"Each value of {quoted(column.heading)} holds only one arm. If these clusters were randomised, the "
                f"intervals are too narrow; say {option('cluster', column.heading)}."
            )
