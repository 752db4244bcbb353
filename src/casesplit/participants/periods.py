"""Tables in which a person may have several rows: whose each row is, and whether a person's rows fit together."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from casesplit.core.arrays import Bools, Ints
from casesplit.core.errors import InputError, option, quoted
from casesplit.core.rounding import counted
from casesplit.data.codes import Coded
from casesplit.data.ids import repeated
from casesplit.participants.intervals import Codes, crossed, in_order, least_of
from casesplit.participants.layout import Columns, Layout, require_one_row_each
from casesplit.participants.outcomes import Outcomes
from casesplit.participants.risk_sets import ROUND_OFF


def people_of(columns: Columns, layout: Layout, populations: list[Bools]) -> Codes | None:
    """A code for each row's person; None where each row is another person."""
    if layout.episodes and "count" not in columns:
        columns.need("start", "each row's start", "start", f", or give a row for each person with {option('count')}")
        columns.need("id", "ids, which tell whose each episode is,", "id")
    if "id" not in columns or not ("start" in columns or layout.season):
        require_one_row_each(columns, populations)
        return None
    ids = columns.main.cells["id"]
    runs = ids.rle_id().to_numpy().astype(np.int32)
    heads = ids.filter(np.diff(runs, prepend=-1) > 0)
    if repeated(heads, np.ones(len(heads), dtype=bool)) is not None:  # a person's rows do not lie together
        return heads.rank("dense").fill_null(0).cast(pl.Int32).to_numpy().take(runs)
    return runs if len(heads) < len(ids) else None


def checked(
    columns: Columns, layout: Layout, outcomes: Outcomes, labels: Mapping[str, Coded], vaccine: Bools, rows: Bools
) -> tuple[Outcomes, bool]:
    """Refuse rows that cannot both be true. Also say whether anyone changes arm within a stratum."""
    if (person := outcomes.person) is None:
        return outcomes, False
    used = np.flatnonzero(rows)
    if layout.season and outcomes.start is None:
        pairs = pl.Series(crossed([person, labels[layout.season].codes + 1]))
        if (twice := repeated(pairs, rows)) is not None:
            columns.refuse(
                twice, "id", f"this person has several rows in one season; for those, give {option('start')}"
            )
    if outcomes.dose is not None:
        # Plain numbers may start again from 0 in each season.
        clocks = [labels[layout.season].codes[used]] if layout.season and not outcomes.dated else []
        outcomes = _without_overlaps(columns, outcomes, used, crossed([person[used], *clocks]))
    if not layout.episodes:
        _refuse_second_cases(columns, layout, outcomes, labels, vaccine, rows)
    if "vaccinated" in columns:
        return outcomes, False
    strata = [labels[name].codes[used] for name in layout.strata]
    spells, arm = crossed([person[used], *strata]), np.zeros(person.size + 1, dtype=bool)
    arm[spells] = vaccine[used]
    return outcomes, bool((arm[spells] != vaccine[used]).any())


def _without_overlaps(columns: Columns, outcomes: Outcomes, used: Ints, person: Codes) -> Outcomes:
    """A date that ends one row and starts the next is counted once, in the first."""
    assert outcomes.dose is not None
    begins = outcomes.dose if outcomes.start is None else outcomes.dose + outcomes.start
    start, stop = begins[used], (outcomes.dose + outcomes.time)[used]
    filled = (stop > start) | (outcomes.case[used] > 0)
    used, person, start, stop = used[filled], person[filled], start[filled], stop[filled]
    order = in_order(person, start)
    used, person, start, stop = used[order], person[order], start[order], stop[order]
    slack = ROUND_OFF * np.abs(start).max(initial=0)
    overlap = np.where(person[1:] == person[:-1], stop[:-1] - start[1:], 0)
    touching = (overlap == 1) & (stop[1:] > stop[:-1]) & outcomes.inclusive & (outcomes.start is not None)
    if (bad := np.flatnonzero((overlap > slack) & ~touching)).size:
        sheet, (one, other) = columns.main, np.sort(used[[bad[0], bad[0] + 1]]).tolist()
        more = f" ({bad.size:,} overlaps in all)" * (bad.size > 1)
        raise InputError(
            f"{sheet.source.label}, rows {sheet.row_numbers[one]} and {sheet.row_numbers[other]} overlap in time, and "
            f"both have the id {quoted(sheet.text('id')[one])}{more}",
            "each of a person's rows must start when the one before has ended, or later",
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
    assert outcomes.person is not None
    ill = rows & (outcomes.case > 0)
    affected = rows & (np.bincount(outcomes.person, ill) > 0)[outcomes.person]
    kinds = outcomes.person, vaccine, *(labels[name].codes for name in layout.periods)
    periods, own = crossed(codes[affected] for codes in kinds), ill[affected]
    time = outcomes.time[affected]
    if later := int(np.sum(time > least_of(periods, np.where(own, time, np.inf)))):
        columns.notes.append(f"Time after a person's case is taken to be at risk, as given in {counted(later, 'row')}.")
    twice = np.zeros_like(ill)
    twice[affected] = own & (np.bincount(periods, own)[periods] > 1)
    rule = f"this person has more than one case; say {option('episodes', True)} to count them all, or name the column "
    columns.refuse(twice, "id", rule + f"of seasons with {option('season')}")
