"""The times that divide follow-up: the doses, and a crossover's real vaccination, unblinding and blackout."""

import math

import numpy as np

from casesplit.cohorts.records.layout import Columns, Layout, date_options, dose_keys
from casesplit.cohorts.records.outcomes import Outcomes
from casesplit.core.arrays import Bools, Floats, floats
from casesplit.core.errors import InputError, option, quoted
from casesplit.data import participants
from casesplit.data.cells import Contents
from casesplit.data.columns import its_headings
from casesplit.data.dates import one_date

# A first dose may come a few days after entry. A crossover comes later than this share of the longest follow-up.
_AT_ENTRY = 0.05
_FEWEST_CROSSED, _LEAST_CROSSED = 5, 0.05  # the number and the share of controls that could show a crossover


def at_entry(outcomes: Outcomes, rows: Bools) -> float:
    """The time up to which a vaccination counts as given at entry, and not as a crossover."""
    return _AT_ENTRY * float(outcomes.time.max(initial=0, where=rows & np.isfinite(outcomes.time)))


def read_crossover_times(
    columns: Columns, layout: Layout, outcomes: Outcomes, rows: Bools
) -> tuple[Floats | None, Floats | None, tuple[Floats, Floats] | None]:
    """Each row's time from the dose to its real vaccination, its unblinding, and the start and end of its blackout.

    Each is None if it is not given, and infinite for never. With dates, unblinding and the blackout include their last
    day.
    """
    given = layout.crossover_dates or {}

    def since_dose(key: str, *, through_its_day: bool = False) -> Floats | None:
        if key not in columns and key not in given:
            return None
        keyword = key.partition("_")[0]
        if outcomes.dose is None:
            remedy = f"give the follow-up with {option('start')} and {option('end')}"
            raise InputError(f"{keyword} needs calendar time", remedy, keyword)
        when = (
            columns.days(key, dated=outcomes.dated)
            if key in columns
            else _one_time(columns, keyword, given[key], outcomes)
        )
        if key in columns and outcomes.dated and np.isfinite(when).any():
            dates = {"start" if "start" in columns else "dose_date": outcomes.dose, key: floats(when)}
            participants.refuse_placeholders(dates, rows & ~(when > outcomes.dose), columns.holder)
        extra_day = 1 if through_its_day and outcomes.inclusive else 0
        return np.nan_to_num(when - outcomes.dose + extra_day, nan=np.inf)

    vaccinated = since_dose("vaccinated")
    first, last = since_dose("blackout_start"), since_dose("blackout_end", through_its_day=True)
    if vaccinated is not None:
        given_at = columns.days("vaccinated", dated=outcomes.dated)[rows]
        if given_at.size > 2 and np.isin(given_at, (0, 1)).all() and np.ptp(given_at):
            raise InputError(
                f"the column {columns.heading('vaccinated')} holds only 0 and 1, like a flag",
                f"{option('vaccinated')} takes when each participant had the real vaccine, and is empty for never",
                "vaccinated",
            )
    blackout = None
    if first is not None and last is not None:
        backwards = rows & (last < first)
        if "blackout_end" in columns:
            columns.refuse(backwards, "blackout_end", "a blackout needs a start, and cannot end before it")
        if "blackout_start" not in columns and backwards.any():
            raise InputError("the blackout ends before it starts", "give its start first", "blackout")
        blackout = first, np.maximum(first, last)
    return vaccinated, since_dose("unblinded", through_its_day=True), blackout


def read_doses(columns: Columns, layout: Layout, outcomes: Outcomes, rows: Bools) -> Floats | None:
    """The days from each row's origin to its doses, by dose and in rising order; infinite for one not given."""
    if not (keys := list(dose_keys(layout.doses))):
        return None
    if outcomes.dose is None or not outcomes.dated:
        raise InputError("risk windows need dates", f"name their columns with {date_options()}", "risk_window")
    dates = {key: columns.days(key, dated=True) for key in keys}
    participants.refuse_placeholders(dates, rows, columns.holder)
    return np.sort(np.nan_to_num(floats(list(dates.values())) - outcomes.dose, nan=np.inf, posinf=np.inf), axis=0)


def _one_time(columns: Columns, name: str, value: object, outcomes: Outcomes) -> float:
    """The option `name`, where it gives one time for everyone: in days from 1970, or as a plain number."""
    try:
        time = float(np.datetime64(one_date(name, str(value))).astype(int) if outcomes.dated else str(value))
    except ValueError:
        time = math.nan
    if math.isnan(time):
        kind = "date such as 2020-11-14" if outcomes.dated else "number"
        problem = f"{name} is {quoted(value)}, which is neither a {kind} nor a column of {columns.main.source.label}"
        raise InputError(problem, its_headings(columns.main.all_headings), name)
    return time


def check_against_arms(
    columns: Columns, layout: Layout, outcomes: Outcomes, vaccinated: Floats, vaccine: Bools, rows: Bools
) -> None:
    """A column of vaccinations must fit the arms, and agree among a person's rows."""
    if outcomes.person is not None:
        of_person = np.empty(outcomes.person.max() + 1)
        when = np.nan_to_num(columns.days("vaccinated", dated=outcomes.dated), nan=np.inf)
        of_person[outcomes.person[rows]] = when[rows]
        rule = "this participant's other rows give a different time; give the same one in each"
        columns.refuse(rows & (when != of_person[outcomes.person]), "vaccinated", rule)
    never = rows & vaccine & (vaccinated > outcomes.time)
    if layout.names_arms and 2 * never.sum() > (rows & vaccine).sum():
        rule = "most of the vaccine arm has no time of vaccination; give it for everyone who had the real vaccine"
        columns.refuse(never, "vaccinated", rule)


def ask_about_late_vaccinations(columns: Columns, outcomes: Outcomes, vaccine: Bools, rows: Bools) -> None:
    """If the whole vaccine arm, and nobody else, has an unused time within follow-up, the arm may mean ever vaccinated.

    Their time before it would then count as vaccinated and free of disease, which is immortal time bias.
    """
    sheet, dose = columns.main, np.zeros(rows.size) if outcomes.dose is None else outcomes.dose
    dated = outcomes.dated and outcomes.dose is not None

    def marks_vaccine_arm(column: Contents) -> bool:
        size = len(column.cells)
        since = (column.days(sheet.date_order) if dated else column.numbers) - dose[:size]
        vaccinees = (rows & vaccine)[:size]
        if vaccinees.sum() < _FEWEST_CROSSED or ((since <= outcomes.time[:size]) != vaccinees)[rows[:size]].any():
            return False
        return bool(np.ptp(since[vaccinees]) > max(1, at_entry(outcomes, rows)))  # or it is a dose on schedule

    times = [column for column in sheet.leftovers if (column.is_dates if dated else column.is_numbers)]
    marking = list(filter(marks_vaccine_arm, sheet.in_full(list(filter(marks_vaccine_arm, times)))))
    how = f"analyse it as a crossover, with {option('vaccinated', 'HEADING')}"
    sheet.ask(marking, "the time of a vaccination during follow-up", how, "vaccinated")


def state_no_crossover(columns: Columns, outcomes: Outcomes, vaccine: Bools, rows: Bools) -> None:
    """Where an unused column has times within follow-up for controls alone, the conclusion says what was assumed."""
    sheet, dose = columns.main, outcomes.dose
    if dose is None or not (rows & ~vaccine).any():
        return

    entry_period = max(1, at_entry(outcomes, rows))

    def only_controls_have(column: Contents) -> bool:
        size = len(column.cells)
        since = (column.days(sheet.date_order) if outcomes.dated else column.numbers) - dose[:size]
        inside = (since > entry_period) & (since < outcomes.time[:size])
        vaccinees, controls = (rows[:size] & arm for arm in (vaccine[:size], ~vaccine[:size]))
        crossed = (inside & controls & (outcomes.case[:size] == 0)).sum()
        many = crossed >= max(_FEWEST_CROSSED, _LEAST_CROSSED * controls.sum()) or not controls.any()
        return bool(many and (inside & vaccinees).sum() <= _LEAST_CROSSED * vaccinees.sum())

    could_be_times = [
        column
        for column in sheet.leftovers
        if (column.is_dates if outcomes.dated else column.is_numbers) or not column.filled.any()
    ]
    in_first_rows = list(filter(only_controls_have, could_be_times))
    for column in filter(only_controls_have, sheet.in_full(in_first_rows)):
        columns.assumptions.append(
            f"Controls are taken to stay unvaccinated, though they alone have times in {quoted(column.heading)} within "
            f"their follow-up. If that is a crossover, name it with {option('vaccinated')}."
        )
