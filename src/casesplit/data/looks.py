"""A trial's interim and final analyses so far (the `looks`), with cumulative counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Number
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from casesplit.core import checks
from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.core.errors import InputError, quoted_list
from casesplit.core.rounding import versus
from casesplit.core.split import ARMS, require_enough_people
from casesplit.data import look_columns
from casesplit.data.codes import coded
from casesplit.data.columns import time_unit
from casesplit.data.dates import DAYS_IN
from casesplit.data.exposure import (
    FAR_FROM_EXPECTED,
    read_amounts,
    read_cases,
    read_pair,
    require_plausible_time,
)
from casesplit.data.look_columns import flags
from casesplit.data.participants import refuse_placeholders
from casesplit.data.questions import asking
from casesplit.data.roles import LOOK_FIELDS
from casesplit.data.sheet import Sheet
from casesplit.data.source import TableLike, as_source
from casesplit.data.tallies import check_percentages, read_tally, sizes_in_headings, with_sizes
from casesplit.data.unused_counts import ask_about_exposure, ask_about_harm

NOT_SAID, EXTRA = 0, -1  # in `Looks.planned_look`
_CUMULATIVE_ROLES = [f"{arm}_{measure}" for measure in ("cases", "time", "harm_cases") for arm in ARMS]


@dataclass(frozen=True, eq=False)
class Looks:
    """One endpoint's analyses. A column that the table lacks is None, and an empty cell of numbers is NaN.

    `harm` holds the cases that the harm boundary monitors, where they are not the primary ones. `ratio` is the exposure
    ratio up to each row, where the table gives that and no person-time. `planned_look` counts from 1, or is `EXTRA`
    or `NOT_SAID`. `follow_up` is the median, in months. `columns` gives the heading that filled each role.
    """

    vaccine: Ints
    control: Ints
    time: tuple[Floats, Floats] | None
    harm: tuple[Ints, Ints] | None
    dates: NDArray[np.datetime64] | None
    marked_final: Bools
    safety_only: Bools
    notes: Sequence[str]
    columns: Mapping[str, str] = field(default_factory=dict)
    ratio: Floats | None = None
    planned_look: Ints | None = None
    spending_time: Floats | None = None
    log_ratio: Floats | None = None
    se: Floats | None = None
    follow_up: Floats | None = None
    conditions_met: Bools | None = None
    participants: tuple[Floats, Floats] | None = None  # where they, and no person-time, give `ratio`
    enrolled: Floats | None = None  # everyone randomised by each analysis
    # For each row, in words: the cases of other endpoints that it still needs, and the estimates that it lacks.
    awaits: NDArray[np.str_] | None = None
    unmet_estimates: NDArray[np.str_] | None = None
    primary: NDArray[np.object_] | None = None  # each row's `PrimaryAnalysis`, or None, from participants' records
    allows_for: str = ""  # what the plan's [data] has the primary analysis allow for, such as "strata"
    from_counts: bool = False  # given as plain counts, so that a message cannot point to a column

    @property
    def cases(self) -> Ints:
        return self.vaccine + self.control

    def counted(self, count: str) -> Ints:
        """The cases that the analyses are timed by, given the plan's `count`: "all" or "control"."""
        return self.cases if count == "all" else self.control


def read_looks(
    table: TableLike, most_cases: int, *, ratio: float | None = None, harm: bool = False, total: int | None = None
) -> Looks:
    """The analyses of a plan with one endpoint.

    `ratio` is the plan's, against which person-time is checked. `harm` says whether the plan has a harm rule.
    `total` is the number of cases at which an analysis is final however it is marked.
    """
    with asking(as_source(table).label):
        sheet = _read(table)
        if "endpoint" in sheet and len(names := coded(sheet, "endpoint").labels) > 1:
            raise InputError(
                f"{sheet.source.label} has the endpoints {quoted_list(names)}, but the plan has one",
                "keep the rows of one endpoint, or list each under [[endpoints]] in the plan",
                "endpoint",
            )
        return _looks(sheet, most_cases, ratio, harm, total)


def read_endpoint_looks(
    table: TableLike, most_cases: int, ratios: Mapping[str, float], *, harm: bool = False
) -> dict[str, Looks]:
    """The analyses of each endpoint that has rows. `ratios` gives the name of each of the plan's, with its ratio."""
    with asking(as_source(table).label):
        sheet = _read(table, list(ratios))
        if len(ratios) == 1 and "endpoint" not in sheet:
            return {name: _looks(sheet, most_cases, ratio, harm) for name, ratio in ratios.items()}
        sheet.need("endpoint")
        endpoints = coded(sheet, "endpoint")
        sheet.refuse(~endpoints.among(ratios), "endpoint", f"the plan's endpoints are {quoted_list(list(ratios), 20)}")
        parts = {name: sheet.only(endpoints.among([name])) for name in ratios}
        return {name: _looks(part, most_cases, ratios[name], harm) for name, part in parts.items() if len(part)}


def _read(table: TableLike, endpoints: Sequence[str] = ()) -> Sheet:
    """The table's sheet, with its endpoints' column found and merged cells filled. `endpoints` are the plan's."""
    sheet = read_tally(table, LOOK_FIELDS, "look", settle=look_columns.cumulative_not_per_look)
    if "endpoint" not in sheet and len(endpoints) > 1:
        sheet = _with_endpoints(sheet, endpoints)
    if "endpoint" in sheet:
        sheet = _with_merged_cells(sheet)
    else:
        look_columns.ask_about_endpoints(sheet)
    if "vaccine_participants" not in sheet and (sizes := sizes_in_headings(sheet)):
        return with_sizes(sheet, sizes)
    return sheet


def _with_endpoints(sheet: Sheet, endpoints: Sequence[str]) -> Sheet:
    """A column that holds the names of the plan's `endpoints` gives the endpoint, whatever its heading."""
    if "look" in sheet and coded(sheet.filled_down("look"), "look").among(endpoints).all():
        return sheet.filling("endpoint", sheet.cells["look"], sheet.positions["look"]).without("look")
    for column in sheet.leftovers:
        if column.is_text and column.text.is_in(list(endpoints)).all():
            return sheet.using("endpoint", column)
    return sheet


def _with_merged_cells(sheet: Sheet) -> Sheet:
    """An endpoint's name may be merged over its analyses, or an analysis's name and date over its endpoints."""
    if sheet.cells["endpoint"].has_nulls():
        return sheet.filled_down("endpoint")
    for key in ("look", "date"):
        merged = sheet.filled_down(key)
        if key in sheet and not merged.cells.select(key, "endpoint").is_duplicated().any():
            sheet = merged
    return sheet


def are_counts(table: TableLike) -> bool:
    """Whether the analyses are given as plain counts, or as (vaccine, control) pairs, and not as a table."""
    if isinstance(table, Number):
        return True
    if not isinstance(table, list | tuple | np.ndarray):
        return False
    first = next(iter(table), ())
    has_headings = isinstance(first, list | tuple | np.ndarray) and any(
        isinstance(cell, str) and not cell.isdigit() for cell in first[:1]
    )
    return not (isinstance(first, Mapping) or has_headings)


def table_of_counts(counts: Any, time: Any = None, *, final: bool = False) -> dict[str, Any]:
    """The table for each analysis's vaccine and control `counts`, with its person-`time`. Each is flat or in pairs.

    With `final`, the last analysis is marked as the final one.
    """
    with checks.about("looks"):
        cases = checks.counts(lambda _: "a count of cases", _in_pairs(counts, "count", "cases", "looks"))
    table: dict[str, Any] = {"vaccine_cases": cases[:, 0], "control_cases": cases[:, 1]}
    if (falls := (np.diff(cases, axis=0) < 0).any(axis=1)).any():
        row = int(falls.argmax())
        problem = f"an arm's cases fall, from {versus(*cases[row])} to {versus(*cases[row + 1])} at analysis {row + 2}"
        raise InputError(problem, "give each analysis's cumulative cases, earliest first", "looks")
    if time is not None:
        with checks.about("time"):
            times = checks.amounts(lambda _: "a person-time", _in_pairs(time, "person-time", "person-time", "time"))
        if len(times) != len(cases):
            problem = f"there are {cases.size:,} counts of cases but {times.size:,} person-times"
            raise InputError(problem, "give the two arms' person-time for every analysis, in the same order", "time")
        table |= {"vaccine_time": times[:, 0], "control_time": times[:, 1]}
    if final:
        table["final"] = np.arange(len(cases)) == len(cases) - 1
    return table


def _in_pairs(values: Any, noun: str, measure: str, field: str) -> NDArray[Any]:
    """`values`, which are flat or in pairs, with a row for each analysis and a column for each arm."""
    remedy = f"give the vaccine arm's {measure} and then the control arm's, for each analysis"
    given = np.array(values, dtype=object)
    if given.ndim > 2 or (given.ndim == 2 and given.shape[1] != 2) or any(map(np.ndim, given.flat)):
        raise InputError(f"the {noun}s are not in (vaccine, control) pairs", remedy, field)
    if given.size % 2 or not given.size:
        raise InputError(
            f"{noun}s come in pairs, but {given.size:,} {'is' if given.size == 1 else 'are'} given", remedy, field
        )
    return np.array(given.reshape(-1, 2).tolist())


def _looks(sheet: Sheet, most_cases: int, ratio: float | None, harm_rule: bool, total: int | None = None) -> Looks:
    """One endpoint's rows as checked, cumulative `Looks`. The arguments are as for `read_looks`."""
    sheet = _without_empty(sheet)
    look_columns.refuse_totals(sheet, read_cases(sheet), read_pair(sheet, "time"))
    sheet = _cumulative(sheet)
    cases = read_cases(sheet)
    all_cases = np.add(*cases)
    sheet.refuse(all_cases > most_cases, "control_cases", f"the limit is {most_cases:,} cases in all")
    look_columns.ask_about_sums(sheet, cases)
    harm = read_cases(sheet, "harm_cases") if any(f"{arm}_harm_cases" in sheet for arm in ARMS) else None
    if harm_rule and harm is None:
        ask_about_harm(sheet, cases)
    time, people, ratios = _exposure(sheet, cases, ratio)
    sheet = look_columns.with_final(sheet, all_cases < (total or np.inf))
    safety_only = flags(sheet, "safety_only")
    conditions_met = None
    if "conditions_met" in sheet:
        conditions_met = flags(sheet, "conditions_met") | sheet.missing("conditions_met")
    changing = [
        *cases,
        safety_only.astype(np.int64),
        *(time or ()),
        *(harm or ()),
        *([] if conditions_met is None else [conditions_met]),
    ]
    repeated = np.append(False, (np.diff(changing, axis=1) == 0).all(axis=0))
    sheet.refuse(repeated, "vaccine_cases", "this row repeats the one before it; each analysis needs new data")
    log_ratio, se = _model_estimates(sheet)
    return Looks(
        *cases,
        time=time,
        harm=harm,
        dates=_dates(sheet),
        marked_final=flags(sheet, "final"),
        safety_only=safety_only,
        notes=sheet.notes_with_unused,
        columns=sheet.headings,
        ratio=ratios,
        planned_look=_planned_look(sheet),
        spending_time=_spending_time(sheet),
        log_ratio=log_ratio,
        se=se,
        follow_up=_follow_up(sheet),
        conditions_met=conditions_met,
        participants=people,
        enrolled=_optional(sheet, "enrolled"),
    )


def _without_empty(sheet: Sheet) -> Sheet:
    """Drop each pair of arms' columns that is wholly empty, as a form or a table of several endpoints leaves some."""
    for keys in [[f"{arm}_{measure}" for arm in ARMS] for measure in ("time", "harm_cases", "participants")]:
        if all(key in sheet and sheet.missing(key).all() for key in keys):
            sheet = sheet.without(keys[0]).without(keys[1])
    return sheet


def _cumulative(sheet: Sheet) -> Sheet:
    """The sheet with any columns of new cases or person-time added up. The other such columns must never fall."""
    new = look_columns.per_look(sheet, _CUMULATIVE_ROLES)
    read = {key: sheet.numbers(key, optional=True) for key in _CUMULATIVE_ROLES if key in sheet}
    for key, values in read.items():
        if key in new:
            sheet.refuse(~(values >= 0), key, "it must be a number, 0 or more")
            sheet = sheet.filling(key, pl.Series(values.cumsum()))
        else:
            rule = "it is less than in the row before, but the rows must be cumulative"
            sheet.refuse(np.append(False, np.diff(values) < 0), key, rule)
    if new and len(sheet) > 1:
        return sheet.noting(f"Added up from row to row: {quoted_list([sheet.headings[key] for key in new])}.")
    return sheet


def _exposure(
    sheet: Sheet, cases: Sequence[Ints], planned_ratio: float | None
) -> tuple[tuple[Floats, Floats] | None, tuple[Floats, Floats] | None, Floats | None]:
    """The arms' person-time, their participants, and the exposure ratio: None for each that is not used.

    Person-time is used alone if the table has it. Otherwise the ratio is the participants', or as the table gives it.
    """
    time, people = read_pair(sheet, "time"), read_pair(sheet, "participants")
    for arm, counts, size in zip(ARMS, cases, people, strict=True):
        require_enough_people(sheet.place(f"{arm}_cases"), counts, size)
    check_percentages(sheet, people)
    if "vaccine_time" in sheet:
        require_plausible_time(sheet, time, people, planned_ratio)
        return time, None, None
    vaccinees, controls = people
    ratios = np.where(np.isnan(vaccinees), read_amounts(sheet, "exposure_ratio"), vaccinees / controls)
    if np.isnan(ratios).all():
        ask_about_exposure(sheet, cases, np.full(len(sheet), planned_ratio or 1.0), planned=planned_ratio is not None)
        return None, None, None
    key = "vaccine_participants" if "vaccine_participants" in sheet else "exposure_ratio"
    sheet.refuse(np.isnan(ratios), key, "give it at every analysis, or at none")
    if planned_ratio:
        far = np.abs(np.log(ratios / planned_ratio)) > np.log(FAR_FROM_EXPECTED) + 1e-9
        sheet.refuse_extreme(far, key, f"that is far from the plan's ratio of {planned_ratio:.3g}")
    ask_about_exposure(sheet, cases, ratios)
    return None, None if np.isnan(vaccinees).any() else people, ratios


def _dates(sheet: Sheet) -> NDArray[np.datetime64] | None:
    """Each analysis's date, if the table has dates. They must be in order."""
    if "date" not in sheet:
        return None
    dates = sheet.dates("date", optional=True)
    days = np.where(np.isnat(dates), np.nan, dates.astype(np.int64))
    refuse_placeholders({"date": days}, np.ones(len(sheet), dtype=bool), lambda _: sheet)
    sheet.refuse(days < np.fmax.accumulate(days), "date", "it is before an earlier row's date")
    return dates


def _optional(sheet: Sheet, key: str) -> Floats | None:
    return sheet.numbers(key, optional=True) if key in sheet and not sheet.missing(key).all() else None


def _spending_time(sheet: Sheet) -> Floats | None:
    if (times := _optional(sheet, "spending_time")) is not None:
        sheet.refuse((times <= 0) | (times > 1), "spending_time", "it must be a fraction above 0, and at most 1")
        sheet.refuse(times < np.fmax.accumulate(times), "spending_time", "it is less than in an earlier row")
    return times


def _model_estimates(sheet: Sheet) -> tuple[Floats | None, Floats | None]:
    """Each analysis's log hazard or rate ratio and its standard error. An se alone is some other estimate's."""
    if (log_ratio := _optional(sheet, "log_ratio")) is None:
        return None, None
    sheet.need("se")
    se = sheet.numbers("se", optional=True)
    sheet.refuse(~np.isnan(log_ratio) & ~(se > 0), "se", "a log_ratio needs its standard error, above 0")
    return log_ratio, se


def _follow_up(sheet: Sheet) -> Floats | None:
    """Each analysis's median follow-up in months, whatever unit its heading names."""
    if (follow_up := _optional(sheet, "median_follow_up")) is None:
        return None
    sheet.refuse(follow_up < 0, "median_follow_up", "it cannot be negative")
    return follow_up * (DAYS_IN[time_unit(sheet.headings["median_follow_up"]) or "month"] / DAYS_IN["month"])


def _planned_look(sheet: Sheet) -> Ints | None:
    """Which of the plan's analyses each row is: its number, `EXTRA` or `NOT_SAID`."""
    if "planned_look" not in sheet:
        return None
    words = sheet.text("planned_look").str.to_lowercase()
    numbers = words.cast(pl.Float64, strict=False).fill_null(NOT_SAID).to_numpy()
    extra = (words == "extra").fill_null(False).to_numpy()
    numbered = np.isin(numbers, np.arange(1, 100_000))
    rule = "give the number of the planned analysis, from 1, or write extra"
    sheet.refuse(~(extra | numbered | sheet.missing("planned_look")), "planned_look", rule)
    return np.select([extra, numbered], [EXTRA, numbers], NOT_SAID).astype(np.int64)
