"""A table of adverse events: for each, the people who had it in each arm."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from casesplit.core import checks
from casesplit.core.arrays import Ints
from casesplit.core.errors import InputError, option, quoted, quoted_list
from casesplit.core.split import ARMS, CaseSplit, case_split, require_enough_people
from casesplit.data.arm_columns import ARM_SIZE, candidate_columns, renamed
from casesplit.data.cells import Contents
from casesplit.data.codes import canonical, group_labels
from casesplit.data.columns import terms, words
from casesplit.data.exposure import read_cases
from casesplit.data.questions import asking
from casesplit.data.roles import EVENT_FIELDS
from casesplit.data.sheet import Sheet
from casesplit.data.source import TableLike, as_source
from casesplit.data.tallies import check_percentages, read_tally, sizes_in_headings, with_sizes
from casesplit.data.totals import LIKE_TOTAL, labelled, summed_runs
from casesplit.data.unused_counts import ask_about_people

MAX_EVENT_ROWS = 50_000
MAX_PARTICIPANTS = 100_000_000

# Stricter than elsewhere, since "Protein total" and "Total lung capacity decreased" are events.
_TOTAL = r"(?i)^\W*(grand |sub-? ?)?(totals?|overall|sum|all)(\W+(number|of|all|adverse|events?|aes?))*\W*$"
_NEARLY_ALL = 0.6  # no list of events has each one in a greater share of both arms


@dataclass(frozen=True, eq=False)
class EventTable:
    """`groups` gives each event's organ class or section, or "". `columns` gives the heading that filled each role."""

    labels: Sequence[str]
    groups: Sequence[str]
    split: CaseSplit
    notes: Sequence[str]
    columns: Mapping[str, str]


def read_events(table: TableLike, participants: Any = None) -> EventTable:
    """`participants` is the arms' sizes, for a table that does not give them."""
    with asking(as_source(table).label):
        sheet = read_tally(table, EVENT_FIELDS, "label", settle=people_not_episodes, sized=participants is not None)
        return _events(sheet, participants)


def _events(sheet: Sheet, participants: Any) -> EventTable:
    """Each event's counts and the arms' sizes, checked against one another, without any rows of totals."""
    sheet.need("label")
    checks.count(f"the number of rows in {sheet.source.label}", len(sheet), most=MAX_EVENT_ROWS)
    sheet = _without_totals(sheet)
    sized = "vaccine_participants" in sheet or participants is not None
    if "vaccine_participants" not in sheet and (sizes := sizes_in_headings(sheet)):
        sheet = with_sizes(sheet, sizes)
    cases = read_cases(sheet)
    people = _participants(sheet, participants)
    for arm, counts, size in zip(ARMS, cases, people, strict=True):
        require_enough_people(sheet.place(f"{arm}_cases"), counts, size.astype(float))
    check_percentages(sheet, people)
    if np.array_equal(cases, people):
        rule = (
            "it equals the whole arm in every row, so it seems to be the arm's size and not the people with the event"
        )
        sheet.refuse_extreme(np.ones(len(sheet), dtype=bool), "vaccine_cases", rule)
    if "vaccine_participants" in sheet and (np.array(cases) > _NEARLY_ALL * np.array(people)).all():
        rule = "it is close to the row's count, as in every row, so it seems to count the people with the event"
        varies_by_row = people[0].max() > 2 * people[0].min()
        sheet.refuse_extreme(np.full(len(sheet), varies_by_row), "vaccine_participants", rule)
    heading = sheet.headings["vaccine_cases"]
    of_people = sheet.is_declared("vaccine_cases") or "cases" in words(heading) or _of_people(heading)
    ask_about_people(sheet, cases, [] if sized else people, episodes=not of_people)
    sheet.refuse(sheet.text("label").is_null().to_numpy(), "label", "each event needs a name")
    groups = group_labels(sheet)
    split = case_split(*cases, participants=people)
    return EventTable(_distinct_labels(sheet), groups.to_list(), split, sheet.notes_with_unused, sheet.headings)


def people_not_episodes(columns: list[Contents]) -> list[Contents]:
    """Where each arm has a count of people and a count of episodes, name the first as its cases and drop the second.

    The count of people is the one whose heading speaks of people and that never exceeds the other.
    """
    names, superseded = {}, []
    for arm in ARMS:
        counts = candidate_columns(columns, f"{arm}_cases")
        episodes = [column for column in counts if not _of_people(column.heading)]
        episodes += [column for column in columns if column.arm == arm and "episodes" in words(column.heading)]
        people = [
            column
            for column in dict.fromkeys([*counts, *candidate_columns(columns, f"{arm}_participants")])
            if column not in episodes and any(not (column.numbers > other.numbers).any() for other in episodes)
        ]
        if len(people) == 1:
            names[people[0].position] = f"{arm}_cases"
            superseded += episodes
    return renamed(columns, names, superseded) if len(names) == len(ARMS) else columns


def _of_people(heading: str) -> bool:
    """Whether the heading says that it counts people, as "Subjects affected" does."""
    bare = ARM_SIZE.sub("", heading)
    return "affected" in words(bare) or any("participants" in terms(word) for word in words(bare) if word != "total")


def _participants(sheet: Sheet, given: Any) -> list[Ints]:
    """Each arm's size in every row, from the table or as `given` in an option. If both give them, they must agree."""
    keys = [f"{arm}_participants" for arm in ARMS]
    in_table = []
    if any(key in sheet for key in keys):
        sheet.need(*keys)
        in_table = [checks.counts(sheet.place(key), sheet.numbers(key), least=1, most=MAX_PARTICIPANTS) for key in keys]
    if given is None:
        if not in_table:
            raise InputError(
                f"{sheet.source.label} has no arm sizes: {quoted(sheet.headings['vaccine_cases'])} counts the people "
                "with each event",
                f"give {option('participants')}, or add the columns {' and '.join(keys)}",
                "participants",
            )
        return in_table
    pair = checks.pair("participants", given)
    sizes = [np.full(len(sheet), checks.count("participants", size, least=1, most=MAX_PARTICIPANTS)) for size in pair]
    if in_table and not np.array_equal(in_table, sizes):
        problem = f"participants are given both in {sheet.source.label} and as an option, and differ"
        raise InputError(problem, "keep one", "participants")
    return sizes


def _without_totals(sheet: Sheet) -> Sheet:
    """The sheet without its rows of totals, which would count against the events in the control of false discoveries.

    A total is known by its label, or by its sum together with a label like a total's. A sum alone is refused.
    """
    if sheet.confirmed("label"):
        return sheet
    cases = read_cases(sheet)
    labels = sheet.text("label")
    like_total = labelled(labels, LIKE_TOTAL)
    totals = labelled(labels, _TOTAL)
    if totals.all():  # then there is nothing that they could be totals of
        totals = np.zeros(len(sheet), dtype=bool)
    for _ in range(2):  # subtotals come between a grand total and its rows
        rows = np.flatnonzero(~totals)
        runs = summed_runs([arm[rows] for arm in cases])
        summed = np.zeros(len(sheet), dtype=bool)
        summed[rows[list(runs)]] = True
        if len(rows) > 2:
            sums_all_others = np.all([2 * arm[rows] == arm[rows].sum() for arm in cases], axis=0)
            has_cases = np.add(*cases)[rows] > 0
            summed[rows[sums_all_others & has_cases & like_total[rows]]] = True
        totals |= summed & like_total
    rule = "its counts are the sum of the rows next to it, like a subtotal, and not an event. Delete the row"
    sheet.refuse(summed & ~totals, "label", f"{rule} or, {sheet.to_confirm('label')}", "confirm")
    if not totals.any():
        return sheet
    names = [name or f"row {at}" for name, at in zip(labels.filter(totals), sheet.row_numbers[totals], strict=True)]
    return sheet.only(~totals).noting(f"Left out as totals: {quoted_list(names)}.")


def _distinct_labels(sheet: Sheet) -> list[str]:
    """The events' names. A repeat is refused, since an event that is split over rows could go unflagged in each."""
    labels = sheet.text("label")
    repeated = pl.Series(list(map(canonical, labels))).is_duplicated()
    if repeated.any() and not sheet.confirmed("label"):
        rule = (
            "the event is in several rows, and could go unflagged in each. Add them up, give each a distinct name or, "
        )
        sheet.refuse(repeated.to_numpy(), "label", rule + sheet.to_confirm("label"), "confirm")
    return labels.to_list()
