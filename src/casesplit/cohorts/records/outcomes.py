"""Each shape of table to one outcome: a time, and whether it ended in a case."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from casesplit.cohorts.records.layout import Columns, Layout, date_options
from casesplit.core.arrays import Bools, Floats, floats
from casesplit.core.checks import LARGEST_AMOUNT
from casesplit.core.errors import InputError, option, quoted, quoted_list
from casesplit.core.rounding import counted, listing
from casesplit.data import participants, unused_records
from casesplit.data.codes import NO, YES
from casesplit.data.columns import numbered_doses, spelling, time_unit
from casesplit.data.dates import DAYS_IN
from casesplit.data.questions import ask
from casesplit.survival.intervals import Codes, least_of

_LONGEST_BEFORE_DOSE = 5 * 365
_UNIT_OF_PARAM = re.compile(r"(?i)(?:[(\[,]|\bin)\s*([a-z]+)\W*$")  # as in "Time to first case (months)"
_ORIGIN_OF_PARAM = re.compile(r"(?i)\bfrom ([\w -]{1,40}?) (?:to|until) ")  # as in "Time from dose 2 to COVID-19"
_NUMBERED_DOSE = re.compile(r"(?i)(?:dose|vax|vacc?)\D?0?(\d)(?!\d)")  # as in DOSE2DT
MAX_EPISODES = 10_000  # for one person


@dataclass(frozen=True, eq=False)
class Outcomes:
    """`time` runs from the dose to the case or the end of follow-up, and is infinite for follow-up that goes on.

    `dose` is in days from 1970, where dates are known. If `inclusive`, the day of the dose is day 1, not day 0.
    `gaps` marks, for each column, the rows that lack a value that they need. `unit` is "days" where it is known.
    Unless it `has_person_time`, the table has outcomes alone, and every `time` is 1. `case` may count episodes.

    A table of intervals has a `start` for each row, also from the dose; its times are plain numbers unless `dated`.
    `person` tells whose each row is, where anyone has several. After an episode, a row may be at risk again `until`.
    """

    time: Floats
    case: NDArray[Any]
    gaps: Mapping[str, Bools]
    origin: str
    dose: Floats | None = None
    inclusive: bool = False
    unit: str = ""
    has_person_time: bool = True
    dated: bool = True
    start: Floats | None = None
    person: Codes | None = None
    until: Floats | None = None
    end: Floats | None = None  # the day that follow-up ended, whatever the onset; kept only for a shared table

    @property
    def has_dates(self) -> bool:
        return self.dated and self.dose is not None


def read_outcomes(columns: Columns, layout: Layout, rows: Bools, spells: Codes | None) -> Outcomes:
    """Each row's time and outcome, from whichever shape the table has: intervals, dates, a time, or outcomes alone.

    Only `rows` are checked: what will not be analysed need not be in order. With no column of doses, time runs from the
    earliest start among the rows that share a code of `spells`.
    """
    if "start" in columns:
        return _from_intervals(columns, layout, rows, spells)
    if "vaccinated" in columns and "dose_date" not in columns:
        columns.need("start", "each participant's entry", "start")
    if "time" not in columns and any(f"{name}_date" in columns for name in ("dose", "onset", "end")):
        return _from_dates(columns, layout, rows)
    if layout.episodes and "count" not in columns:
        otherwise = (
            f", or those of dates with {date_options()}, or give a row for each participant with {option('count')}"
        )
        columns.need("start", "each row's start", "start", otherwise)
    if "time" not in columns:
        return _without_time(columns, layout, rows)
    return _from_time(columns, layout, rows)


def _from_time(columns: Columns, layout: Layout, rows: Bools) -> Outcomes:
    """A follow-up time and a flag. A date of the dose, or an ADTTE's dates, place them on the calendar."""
    if not layout.inclusive and "dose_date" not in columns:
        problem = f"day_count is for dates, but the time is given, in {columns.heading('time')}"
        raise InputError(problem, "leave it out", "day_count")
    time = columns.holder("time").numbers("time", optional=True)
    columns.refuse(rows & (time < 0), "time", "a follow-up time cannot be negative")
    columns.refuse(rows & (time > LARGEST_AMOUNT), "time", f"the limit is {LARGEST_AMOUNT:g}")
    key, case, unknown = _case_flag(columns, layout, rows)
    by_synonym = "time_unit" in columns and not columns.is_declared("time_unit")
    if by_synonym and not any(map(time_unit, columns.coded("time_unit").labels)):  # it may be a hospital's unit
        columns.main = columns.main.without("time_unit")
    if not columns.is_trusted:
        unused_records.ask_about_earlier_times(columns.main, time, case > 0, rows)
        if "time_unit" not in columns and not layout.time_unit:
            unused_records.ask_about_units(columns.main)
    time, unit = _in_days(columns, layout, time, rows)
    converted = f", in days by {columns.heading('time_unit')}," if unit else ""
    origin = f"Time is from {columns.heading('time')}{converted} and cases are from {_flag_origin(columns, key)}"
    if parameter := _parameter(columns):
        origin += f". The parameter is {quoted(parameter, 100)}"
    outcomes = Outcomes(time, case, {"time": np.isnan(time), key: unknown}, origin, unit=unit)
    if "dose_date" in columns:
        return _from_dose_date(columns, layout, outcomes, rows)
    if "STARTDT" in columns and "ADT" in columns:
        return _with_adtte_dates(columns, layout, outcomes, rows)
    return outcomes


def _from_dose_date(columns: Columns, layout: Layout, outcomes: Outcomes, rows: Bools) -> Outcomes:
    """The `outcomes` in days, placed on the calendar by the date of the dose.

    Times of no stated unit are taken to be in days if the last of them then ends at the data cut.
    """
    dose = _days(columns, "dose_date")
    unit = outcomes.unit or stated_unit(columns, layout)
    time = np.round(outcomes.time * DAYS_IN[(unit or "days").removesuffix("s")], 6)
    last = np.fmax.reduce((dose + time)[rows], initial=-np.inf)
    past_the_cut = np.inf if layout.cut is None else last - np.datetime64(layout.cut).astype(int)
    if not unit:
        if abs(past_the_cut) > 1:
            ask_for_unit(columns, f"{columns.heading('dose_date')} holds dates")
        columns.assumptions.append(f"{columns.heading('time')} is taken to be in days, since it then ends at the cut.")
    _require_plausible(columns, layout, {"dose_date": dose}, rows, last=last)
    # In a running trial the longest time ends at the cut, which shows whether the day of the dose was counted.
    inclusive = layout.inclusive and not (layout.blind and past_the_cut == 0)
    gaps = {**outcomes.gaps, "dose_date": np.isnan(dose)}
    return replace(outcomes, time=time, gaps=gaps, dose=dose, inclusive=inclusive, unit="days")


def _with_adtte_dates(columns: Columns, layout: Layout, outcomes: Outcomes, rows: Bools) -> Outcomes:
    """The `outcomes` with their unit and day count, if in most rows AVAL is ADT - STARTDT, with or without 1 added.

    STARTDT is kept as the date of the dose, for cuts, only if every row agrees.
    """
    start, stop = _days(columns, "STARTDT"), _days(columns, "ADT")
    known = rows & ~np.isnan(outcomes.time)
    dated = known & ~np.isnan(stop - start)
    for inclusive in (True, False):
        agree = ((stop >= start) & (stop - start + inclusive == outcomes.time))[dated]
        if 2 * agree.sum() > agree.size:
            if not agree.all() or np.isnan(start[known]).any():
                return replace(outcomes, inclusive=inclusive, unit="days")
            _require_plausible(columns, layout, {"STARTDT": start, "ADT": stop}, rows)
            return replace(outcomes, dose=start, inclusive=inclusive, unit="days")
    return outcomes


def _without_time(columns: Columns, layout: Layout, rows: Bools) -> Outcomes:
    """Outcomes alone, or counts of episodes: everyone counts alike."""
    if "CNSR" in columns or not ("event" in columns or "count" in columns):
        columns.ask_for("time", "follow-up time", "time", f", or those of dates with {date_options()}")
    elif not columns.is_trusted:
        unused_records.ask_about_follow_up(columns.main)
    key, case, unknown = _case_flag(columns, layout, rows)
    columns.assumptions.append("With no follow-up time, everyone is taken to be followed for equally long.")
    origin = f"Cases are from {columns.heading(key)}"
    # Episodes are compared as rates, over one unit of time for each person.
    return Outcomes(np.ones(case.size), case, {key: unknown}, origin, has_person_time=key == "count")


def _in_days(columns: Columns, layout: Layout, time: Floats, rows: Bools) -> tuple[Floats, str]:
    """The times in days, if a column gives their units; and "days" or "" for the unit that they are then in."""
    if "time_unit" not in columns or layout.time_unit or (units := columns.coded("time_unit")).not_given[rows].all():
        return time, ""
    names = (time_unit(label) or {"d": "day", "w": "week", "y": "year"}.get(label.lower()) for label in units.labels)
    days = np.array([*(DAYS_IN.get(name or "", np.nan) for name in names), np.nan])[units.codes]
    columns.refuse(rows & np.isnan(days) & ~np.isnan(time), "time_unit", "give days, weeks, months or years")
    return (time if (days == 1).all() else np.round(time * days, 6)), "days"  # 3/7 of a week is again 3 days


def stated_unit(columns: Columns, layout: Layout) -> str:
    """The unit of plain times, such as "weeks", as the user, their heading or PARAM gives it; or else ""."""
    headings = columns.roles()
    unit = layout.time_unit or time_unit(headings.get("time") or headings.get("end_date", ""))
    if not unit and "PARAM" in columns:
        endings = map(_UNIT_OF_PARAM.search, columns.main.text("PARAM").filter(columns.chosen).drop_nulls().unique())
        units = {time_unit(ending[1]) if ending else None for ending in endings}
        unit = units.pop() if len(units) == 1 else None
    return unit.removesuffix("s") + "s" if unit else ""


def origin_of(columns: Columns) -> str:
    """What time runs from, as the heading of its date or an ADTTE's PARAM says."""
    if heading := columns.roles().get("dose_date"):
        if numbered := _NUMBERED_DOSE.match(heading):
            return f"dose {numbered[1]}"
        return "randomisation" if heading.lower().startswith("rand") else "the dose"
    described = _ORIGIN_OF_PARAM.search(_parameter(columns))
    if described:
        return described[1]
    return "the time origin (STARTDT)" if "STARTDT" in columns else "the dose"


def unused_later_dose(columns: Columns, outcomes: Outcomes, rows: Bools) -> str:
    """The unused heading of a later dose, if most of the `rows` had that dose after their time origin; or else ""."""
    later = [heading for number, each in numbered_doses(columns.unused).items() if number > 1 for heading in each]
    if outcomes.dose is None or not later:
        return ""
    for sheet in filter(None, (columns.subjects, columns.main)):
        # A data cut has its analyses ignore the dates of the doses, since its list of participants reads them.
        leftovers = replace(sheet, source=replace(sheet.source, ignore=())).leftovers
        doses = [column for column in leftovers if column.heading in later and column.has_dates]
        for column in reversed(sheet.in_full(doses)):
            if 2 * (column.days(sheet.date_order) > outcomes.dose)[rows].sum() > rows.sum():
                return column.heading
    return ""


def _parameter(columns: Columns) -> str:
    """An ADTTE's description of the chosen parameter, or "" if it has no single one."""
    if "PARAM" not in columns:
        return ""
    descriptions = columns.main.text("PARAM").filter(columns.chosen).unique()
    return (descriptions[0] or "") if len(descriptions) == 1 else ""


def _time_heading(columns: Columns) -> str:
    return columns.heading(next((key for key in ("time", "end_date") if key in columns), "start"))


def ask_for_unit(columns: Columns, because: str) -> None:
    problem = f"{columns.main.source.label} does not give the unit of {_time_heading(columns)}, and {because}"
    remedy = f"if it is days, say {option('time_unit', 'days')}; or weeks, months or years"
    ask(InputError(problem, remedy, "time_unit"))


def settle_unknown_unit(columns: Columns, layout: Layout) -> None:
    """Ask for the table's unit if there is a lag, which protocols give in days. Other lengths are in the same unit."""
    if "lag" in layout.durations:
        ask_for_unit(columns, f"{option('lag')} is in days")
        return
    for name in layout.durations:
        what = "follow-up limit" if name == "follow_up_limit" else "refractory period"
        columns.assumptions.append(f"The {what} is taken to be in the same unit as {_time_heading(columns)}.")


def censored(columns: Columns, outcomes: Outcomes, rows: Bools) -> Outcomes:
    """With follow-up cut short at the earliest of the columns that end it. A case after that does not count."""
    ends = columns.ends
    if not ends or (len(ends) == 1 and "time" not in columns):  # a time worked out from one end has allowed for it
        return outcomes
    names = listing([columns.heading(key) for key in ends])
    if outcomes.dose is None:
        remedy = f"name the dates of the dose with {option('dose')}, or give an ADTTE with STARTDT and ADT"
        raise InputError(f"follow-up cannot end at {names}, since it has no dates", remedy, "end")
    end = np.fmin.reduce([columns.days(key, dated=outcomes.dated) for key in ends])
    longest = end - outcomes.dose + outcomes.inclusive
    # A count does not say when its episodes came, so it is taken to be of the time up to the end.
    late = outcomes.case & (outcomes.time > longest) if outcomes.case.dtype == bool else np.zeros_like(rows)
    columns.notes.append(
        f"Follow-up ends at {'the earliest of ' if len(ends) > 1 else ''}{names}. "
        f"Not counted: {counted(int((late & rows).sum()), 'case')} after that."
    )
    return replace(
        outcomes,
        time=np.fmin(outcomes.time, longest),
        case=np.where(late, False, outcomes.case),
        until=None if outcomes.until is None else np.fmin(outcomes.until, longest),
        end=None if outcomes.end is None else np.fmin(outcomes.end, end),
    )


def _require_plausible(
    columns: Columns, layout: Layout, dates: Mapping[str, Floats], rows: Bools, last: float = np.nan
) -> None:
    """Refuse placeholders among these `dates`, and a cut long after them and the day `last`."""
    participants.refuse_placeholders(dates, rows, columns.holder)
    if layout.cut and "cut_date" not in columns:
        latest = np.fmax.reduce([last, *(np.fmax.reduce(days) for days in dates.values())])
        participants.refuse_late_cut(columns.main, layout.cut, float(latest))


def _days(columns: Columns, key: str) -> Floats:
    return columns.days(key, dated=True)


def _flag_origin(columns: Columns, key: str) -> str:
    return columns.heading(key) + (" (0 is a case)" if key == "CNSR" else "")


def _case_flag(columns: Columns, layout: Layout, rows: Bools) -> tuple[str, NDArray[Any], Bools]:
    """Read the cases from a count of episodes, from CNSR, or else from the event flag.

    Returns the role that was read, each row's cases, and the rows that do not say.
    """
    if "count" in columns:
        counts = columns.holder("count").numbers("count", optional=True)
        invalid = (counts < 0) | (counts > np.floor(counts)) | (counts > MAX_EPISODES)
        columns.refuse(rows & invalid, "count", f"it must be a whole number of episodes, from 0 to {MAX_EPISODES:,}")
        return "count", np.where(rows, np.nan_to_num(counts), 0).astype(np.int64), np.isnan(counts)
    if "CNSR" in columns and not columns.is_named("event") and not layout.case:
        cnsr = columns.holder("CNSR").numbers("CNSR", optional=True)
        invalid = (cnsr < 0) | (cnsr > np.floor(cnsr))
        columns.refuse(rows & invalid, "CNSR", "it must be 0 for a case, or a whole number above 0 if censored")
        if "event" in columns and not columns.is_named("CNSR"):
            flags = columns.coded("event")
            rule = f"{columns.heading('CNSR')} says otherwise; leave one of the two out with {option('ignore')}"
            columns.refuse(rows & np.where(cnsr == 0, flags.among(NO), flags.among(YES)), "event", rule)
        return "CNSR", cnsr == 0, np.isnan(cnsr)
    columns.need("event", "events", "event")
    flags = columns.coded("event")
    if not layout.case and spelling(columns.heading("event")).startswith(("cens", "cnsr", "iscens")):
        problem = f"the column {columns.heading('event')} may mark censoring"
        raise InputError(problem, f"say which code is a case with {option('case')}", "case")
    case = flags.among(layout.case or YES)
    unknown = flags.not_given & ~case
    if not layout.case:
        rule = "the known codes are 1 and 0, yes and no, true and false; for others, say which is a case with "
        rule += f"{option('case')}. A column that counts episodes goes under {option('count')}"
        columns.refuse(rows & ~(case | unknown | flags.among(NO)), "event", rule)
        return "event", case, unknown
    others = flags.present(rows & ~case & ~unknown)
    for code in layout.case:
        if not flags.matching([code]):
            raise InputError(
                f"no row of {columns.heading('event')} is the case code {code!r}; it has {quoted_list(others)}"
            )
    if spelling(columns.heading("event")) == "cnsr" and not (case & flags.among(["0"])).any():
        columns.assumptions.append(
            f"Check {option('case')}: in ADaM, CNSR is 0 for a case, but here the rows with 0 are taken as censored."
        )
    columns.notes.append(f"Codes of {columns.heading('event')} taken as censored: {quoted_list(others)}.")
    return "event", case, unknown


def _from_dates(columns: Columns, layout: Layout, rows: Bools) -> Outcomes:
    """Outcomes from the dates of the dose, the onset and the end of follow-up."""
    if not layout.ongoing:
        columns.ask_for("end_date", "dates on which follow-up ended", "end")
    if not any(key in columns for key in ("event", "CNSR", "count")):
        columns.ask_for("onset_date", "onset dates", "onset", f", or that of events with {option('event')}")
    columns.need("dose_date", "dose dates", "dose", f", or that of each row's entry with {option('start')}")
    dose, onset, end = _settled_dates(columns, layout, rows, "dose_date")
    gaps = {"dose_date": np.isnan(dose)}
    stop, case, cases_from = _ending(columns, layout, rows, onset, end, gaps)
    # A case, or an ADTTE's censoring, may come between two doses. Then it ends the record, but not the participation.
    between_doses = columns.roles().get("end_date", "").upper() == "ADT" or (np.isnan(onset) & (case > 0))
    too_early = end < np.where(between_doses, dose - _LONGEST_BEFORE_DOSE, dose)
    columns.refuse(rows & too_early, "end_date", "follow-up cannot end before the dose")
    origin = f"Time runs from {columns.heading('dose_date')} and cases are from {cases_from}"
    end_if_shared = end if layout.shared else None
    outcomes = Outcomes(
        stop - dose + layout.inclusive, case, gaps, origin, dose, layout.inclusive, "days", end=end_if_shared
    )
    if not layout.episodes or "count" in columns:
        return outcomes
    until = _until(columns, layout, stop, end) - dose + layout.inclusive
    return replace(outcomes, start=np.zeros_like(dose), until=until)


def _until(columns: Columns, layout: Layout, stop: Floats, end: Floats) -> Floats:
    """When follow-up ended, which may be after a row's onset."""
    return np.where(np.isnan(end), np.inf, end) if layout.ongoing and "onset_date" in columns else np.fmax(stop, end)


def _from_intervals(columns: Columns, layout: Layout, rows: Bools, spells: Codes | None) -> Outcomes:
    """Outcomes from rows that each have a start and an end, as dates or plain numbers. See `read_outcomes`."""
    if not layout.ongoing:
        columns.ask_for("end_date", "times at which follow-up ended", "end")
    dated = columns.holder("start").holds_dates("start")
    if dated:
        start, onset, end = _settled_dates(columns, layout, rows, "start")
    else:
        columns.take_dates_as_numbers()
        start, onset = (columns.days(key, dated=False) for key in ("start", "onset_date"))
        end = _last_end(columns, dated=False)
        for key, times in (("start", start), ("end_date", end)):
            columns.refuse(rows & (np.abs(times) > LARGEST_AMOUNT), key, f"the limit is {LARGEST_AMOUNT:g}")
    columns.refuse(rows & (end < start), "end_date", "follow-up cannot end before it starts")
    gaps = {"start": np.isnan(start)}
    stop, case, cases_from = _ending(columns, layout, rows, onset, end, gaps)
    if "dose_date" in columns:
        dose = columns.days("dose_date", dated=dated)
        dose_is_at = columns.heading("dose_date")
        gaps["dose_date"] = np.isnan(dose)
    else:
        known = np.where(rows & ~gaps["start"], start, np.inf)
        dose = start if spells is None else np.fmin(least_of(spells, known), start)
        if "vaccinated" in columns:
            dose = np.fmin(dose, columns.days("vaccinated", dated=dated))
        dose_is_at = (
            "each participant's first start in the season" if layout.season else "each participant's first start"
        )
    inclusive = dated and layout.inclusive
    origin = f"Each row is at risk from {columns.heading('start')}, and cases are from {cases_from}. "
    origin += f"The dose is at {dose_is_at}"
    unit = "days" if dated else ""
    time = stop - dose + inclusive
    outcomes = Outcomes(time, case, gaps, origin, dose, inclusive, unit, dated=dated, start=start - dose)
    if layout.episodes and "onset_date" in columns and "count" not in columns:
        return replace(outcomes, until=_until(columns, layout, stop, end) - dose + inclusive)
    return outcomes


def _ending(
    columns: Columns, layout: Layout, rows: Bools, onset: Floats, end: Floats, gaps: dict[str, Bools]
) -> tuple[Floats, NDArray[Any], str]:
    """When each row ends, whether in a case, and words that name the column that says so.

    The rows that lack a value which they need are added to `gaps`.
    """
    no_end = np.isnan(end)
    if "onset_date" in columns and "count" not in columns:
        if len(columns.ends) == 1:  # of several ends, one may well censor a case
            rule = "the onset is after the end of follow-up. To censor it there, name a later end too"
            columns.refuse(rows & (onset > end), "onset_date", rule)
        case = ~np.isnan(onset)
        cases_from = columns.heading("onset_date")
        if "event" in columns or "CNSR" in columns:
            key, flagged, unknown = _case_flag(columns, layout, rows)
            gaps[key] = unknown
            rule = f"there is an onset, but {columns.heading(key)} says that there is no case"
            columns.refuse(rows & case & ~flagged & ~unknown, "onset_date", rule)
            gaps["onset_date"] = flagged & ~case
        end = np.where(case, onset, end)
    else:
        if "end_date" not in columns or not any(key in columns for key in ("event", "CNSR", "count")):
            columns.need("onset_date", "onset dates", "onset", f", or that of events with {option('event')}")
        key, case, unknown = _case_flag(columns, layout, rows)
        gaps[key] = unknown
        cases_from = _flag_origin(columns, key)
        if key == "event" and "start" not in columns:  # an interval's case is at its end by definition
            columns.assumptions.append(f"Each case is taken to be on its date in {columns.heading('end_date')}.")
    if layout.ongoing:
        end = np.where(np.isnan(end) & (case == 0), np.inf, end)
    if "end_date" in columns:
        # Follow-up goes on after an episode, so an onset does not stand in for its end.
        gaps["end_date"] = no_end if layout.episodes and not layout.ongoing else np.isnan(end)
    return end, case, cases_from


def _last_end(columns: Columns, *, dated: bool) -> Floats:
    """The end of each row before `censored` takes the earliest. A case that a flag marks is on the first column's."""
    first = columns.days("end_date", dated=dated)
    if len(columns.ends) < 2:
        return first
    last = np.fmax.reduce([columns.days(key, dated=dated) for key in columns.ends])
    return floats(last if "onset_date" in columns else np.where(np.isnan(first), last, first))


def _settled_dates(columns: Columns, layout: Layout, rows: Bools, first: str) -> tuple[Floats, Floats, Floats]:
    """Each row's `first` date, onset and end, in days. Unused dates are asked about, unless the end was named."""
    start, onset, end = _days(columns, first), _days(columns, "onset_date"), _last_end(columns, dated=True)
    flag = next((key for key in ("CNSR", "event") if key in columns), None)
    if flag and "onset_date" not in columns:
        _, flagged, _ = _case_flag(replace(columns, notes=[], assumptions=[]), layout, rows)  # it is read again later
        case = rows & (flagged > 0)
        if not (columns.is_trusted and columns.is_declared(flag)):
            unused_records.ask_about_onset(columns.main, case, start, end)
        if len(columns.ends) > 1:
            rule = "this row is a case, and the first column that ends follow-up must give its date"
            columns.refuse(case & np.isnan(_days(columns, "end_date")), "end_date", rule)
    if not columns.is_trusted and (columns.ends or layout.ongoing):  # with no end at all, that is already asked for
        unused_records.ask_about_end(columns.main, start, np.fmin(onset, end), rows)
    rule = "it is years before the dose; leave the onset empty where there was no case"
    columns.refuse(rows & (onset < start - _LONGEST_BEFORE_DOSE), "onset_date", rule)
    dates = {first: start, "onset_date": onset} | {key: _days(columns, key) for key in columns.ends[1:]}
    dates["end_date"] = _days(columns, "end_date") if len(columns.ends) > 1 else end
    _require_plausible(columns, layout, {key: days for key, days in dates.items() if key in columns}, rows)
    return start, onset, end
