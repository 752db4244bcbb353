"""Tables in which a person may have several rows: whose each row is, and whether a person's rows fit together."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from casesplit.cohorts.records.layout import Columns, Layout, require_one_row_each
from casesplit.cohorts.records.outcomes import Outcomes
from casesplit.core.arrays import Bools, Ints
from casesplit.core.errors import InputError, option, quoted
from casesplit.core.rounding import counted
from casesplit.data.codes import Coded
from casesplit.data.participants import repeated
from casesplit.data.questions import reader_is_blinded
from casesplit.survival.intervals import Codes, crossed, in_order, least_of
from casesplit.survival.risk_sets import ROUND_OFF

_BEYOND_CHANCE = 5  # standard errors between the arms' mean starts
_FEWEST_ALL_ILL = 30  # rows; with fewer, everyone may well have had an episode


def people_of(columns: Columns, layout: Layout, populations: list[Bools]) -> Codes | None:
    """A code for each row's person; None where each row is another person."""
    row_per_episode = layout.episodes and "count" not in columns
    if row_per_episode:
        columns.need("id", "participant ids, which link the episodes,", "id")
    may_have_several_rows = "start" in columns or layout.season or row_per_episode
    if "id" not in columns or not may_have_several_rows:
        require_one_row_each(columns, populations)
        return None
    ids = columns.main.cells["id"]
    runs = ids.rle_id().to_numpy().astype(np.int32)
    id_of_run = ids.filter(np.diff(runs, prepend=-1) > 0)
    if repeated(id_of_run, np.ones(len(id_of_run), dtype=bool)) is not None:  # a person's rows do not lie together
        firsts = id_of_run.to_frame("id").with_row_index().select(pl.col("index").first().over("id"))
        return np.asarray(firsts.to_series().to_numpy().astype(np.int32).take(runs))
    return runs if len(id_of_run) < len(ids) else None


def checked(
    columns: Columns, layout: Layout, outcomes: Outcomes, labels: Mapping[str, Coded], vaccine: Bools, rows: Bools
) -> tuple[Outcomes, bool]:
    """Refuse rows of one person that cannot both be true.

    Returns the outcomes as intervals that do not overlap, and whether anyone changes arm within a stratum.
    """
    if outcomes.until is not None and rows.sum() >= _FEWEST_ALL_ILL and "onset_date" in columns:
        rule = "every row has an onset, as if those with no episode were left out; give each a row with no onset"
        columns.holder("onset_date").refuse_extreme(rows & outcomes.case[rows].all(), "onset_date", rule)
    if (person := outcomes.person) is None:
        people_untraceable = "id" not in columns and "vaccinated" not in columns and not layout.cluster
        return outcomes, people_untraceable and _start_apart(outcomes, vaccine, rows)
    used = np.flatnonzero(rows)
    if outcomes.until is not None:
        seasons = [labels[layout.season].codes[used]] if layout.season else []
        outcomes = _between_onsets(columns, outcomes, used, crossed([person[used], *seasons]))
    if layout.season and outcomes.start is None:
        pairs = pl.Series(crossed([person, labels[layout.season].codes + 1]))
        if (twice := repeated(pairs, rows)) is not None:
            rule = f"this participant has several rows in one season; for those, give {option('start')}"
            columns.refuse(twice, "id", rule)
    if outcomes.dose is not None:
        # Plain numbers may start again from 0 in each season.
        clocks = [labels[layout.season].codes[used]] if layout.season and not outcomes.dated else []
        outcomes = _without_overlaps(columns, outcomes, used, crossed([person[used], *clocks]))
    if not layout.episodes:
        _refuse_second_cases(columns, layout, outcomes, labels, vaccine, rows)
    if "vaccinated" in columns:
        return outcomes, False
    strata = [labels[name].codes[used] for name in layout.strata]
    spells = crossed([person[used], *strata])
    arm = np.zeros(person.size + 1, dtype=bool)  # that of one row of each spell, with which the rest must agree
    arm[spells] = vaccine[used]
    return outcomes, bool((arm[spells] != vaccine[used]).any())


def _start_apart(outcomes: Outcomes, vaccine: Bools, rows: Bools) -> bool:
    """Whether the arms' mean starts differ beyond chance: with no ids, the only sign that people change arm."""
    if outcomes.start is None or outcomes.dose is None or not ((rows & vaccine).any() and (rows & ~vaccine).any()):
        return False
    starts = outcomes.dose + outcomes.start
    vaccine_starts, control_starts = starts[rows & vaccine], starts[rows & ~vaccine]
    margin = _BEYOND_CHANCE * starts[rows].std() * np.sqrt(1 / vaccine_starts.size + 1 / control_starts.size)
    return bool(abs(vaccine_starts.mean() - control_starts.mean()) > margin)


def _between_onsets(columns: Columns, outcomes: Outcomes, used: Ints, person: Codes) -> Outcomes:
    """Rows that repeat one stretch of follow-up, each with an onset in it, become the intervals between the onsets."""
    assert outcomes.dose is not None and outcomes.start is not None and outcomes.until is not None
    begins, ends = ((outcomes.dose + times)[used] for times in (outcomes.start, outcomes.time))
    order = np.lexsort((~outcomes.case[used], ends, begins, person))
    used, person, begins, ends = used[order], person[order], begins[order], ends[order]
    same_person = person[1:] == person[:-1]
    same_stretch = same_person & (begins[1:] == begins[:-1]) & outcomes.case[used[:-1]]
    before, after = used[:-1][same_stretch], used[1:][same_stretch]

    def refuse(rows: Ints, key: str, rule: str) -> None:
        columns.refuse(np.bincount(rows, minlength=outcomes.time.size) > 0, key, rule)

    if "start" not in columns:
        rule = f"the participant's other rows differ; for a column of each row's start, say {option('start')}"
        refuse(used[1:][same_person & (begins[1:] != begins[:-1])], "dose_date", rule)
    twice = after[(ends[1:] == ends[:-1])[same_stretch] & outcomes.case[after]]
    refuse(twice, "id", "this participant has two episodes at one time; give each once")
    until = outcomes.until.copy()
    last = outcomes.dose + outcomes.until
    differs = (until[before] > outcomes.time[before]) & (last[before] != last[after])
    refuse(
        after[differs],
        "end_date",
        "the participant's other rows end follow-up at a different time",
    )
    until[before] = outcomes.time[before]
    start = outcomes.start.copy()
    start[after] = np.maximum(outcomes.start[after], ends[:-1][same_stretch] - outcomes.dose[after])
    return replace(outcomes, start=start, until=until)


def _without_overlaps(columns: Columns, outcomes: Outcomes, used: Ints, person: Codes) -> Outcomes:
    """Refuse a person's overlapping rows. A date that ends one and starts the next counts only in the first."""
    assert outcomes.dose is not None
    begins = outcomes.dose if outcomes.start is None else outcomes.dose + outcomes.start
    ends = outcomes.dose + (outcomes.time if outcomes.until is None else outcomes.until)
    start, stop = begins[used], ends[used]
    at_risk = (stop > start) | ((outcomes.case[used] > 0) & (outcomes.until is None))
    used, person, start, stop = used[at_risk], person[at_risk], start[at_risk], stop[at_risk]
    order = in_order(person, start)
    used, person, start, stop = used[order], person[order], start[order], stop[order]
    slack = ROUND_OFF * np.abs(start).max(initial=0)
    overlap = np.where(person[1:] == person[:-1], stop[:-1] - start[1:], 0)
    touching = (overlap == 1) & (stop[1:] > stop[:-1]) & outcomes.inclusive & (outcomes.start is not None)
    if (bad := np.flatnonzero((overlap > slack) & ~touching)).size:
        sheet = columns.main
        first, second = np.sort(used[[bad[0], bad[0] + 1]]).tolist()
        more = f" ({bad.size:,} overlaps in all)" if bad.size > 1 else ""
        rows = f"rows {sheet.row_numbers[first]} and {sheet.row_numbers[second]}"
        whose = f"the id {quoted(sheet.text('id')[first])}"
        if reader_is_blinded():
            rows, whose = "two rows", "the same id"
        raise InputError(
            f"{sheet.source.label}, {rows} overlap in time, and both have {whose}{more}",
            "each of a participant's rows must start at or after the end of the one before. If time starts again in "
            f"each season, name their column with {option('season')}",
        )
    if outcomes.start is None or not touching.any():
        return outcomes
    later = outcomes.start.copy()
    later[used[1:][touching]] += 1
    columns.notes.append(
        f"In {counted(touching.sum(), 'row')}, the start is the day that ended the row before; it counts once."
    )
    return replace(outcomes, start=later)


def _refuse_second_cases(
    columns: Columns, layout: Layout, outcomes: Outcomes, labels: Mapping[str, Coded], vaccine: Bools, rows: Bools
) -> None:
    """Refuse a second case of one person in one arm and period, and note any time at risk after a first case."""
    assert outcomes.person is not None
    has_case = rows & (outcomes.case > 0)
    affected = rows & (np.bincount(outcomes.person, has_case) > 0)[outcomes.person]
    kinds = outcomes.person, vaccine, *(labels[name].codes for name in layout.periods)
    periods = crossed(codes[affected] for codes in kinds)
    case, time = has_case[affected], outcomes.time[affected]
    if later := int(np.sum(time > least_of(periods, np.where(case, time, np.inf)))):
        columns.notes.append(
            f"Time after a participant's case is taken to be at risk, as given in {counted(later, 'row')}."
        )
    twice = np.zeros_like(has_case)
    twice[affected] = case & (np.bincount(periods, case)[periods] > 1)
    rule = f"this participant has more than one case; say {option('episodes', True)} to count them all, "
    columns.refuse(twice, "id", rule + f"or name the column of seasons with {option('season')}")
