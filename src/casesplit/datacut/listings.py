"""The listings of deaths, serious adverse events and endpoint cases: the only tables with a row for a participant."""

import numpy as np
import polars as pl

from casesplit.core.arrays import Ints
from casesplit.core.rounding import counted
from casesplit.core.table import Column, Table
from casesplit.datacut.arms import Arms
from casesplit.datacut.outcomes import as_dates, counted_cases
from casesplit.datacut.participants import BASELINE, rows_for
from casesplit.safety.adverse_events.account import Account
from casesplit.safety.adverse_events.kinds import GRADES
from casesplit.safety.adverse_events.records import COUNTED, AdamTables
from casesplit.safety.adverse_events.values import Span

_AGE_AND_SEX = ("age", "sex", "gender")
_BY_TREATMENT = "The arm is the treatment received or, for those who had none, the arm allocated."
_DAY = "Day 1 is the day of the dose."


def _listing(title: str, rows: pl.DataFrame, arms: Arms, *footnotes: str) -> Table:
    """`rows` has `id` and `arm`, and then the columns to show, under their headings. The list adds age and sex."""
    if rows.is_empty():
        return Table(title, {"label": ["None by the data cut."]}, [Column("", "label")])
    listed, described = rows_for(rows["id"], arms.participants), {}
    for column in listed.columns:
        if column.startswith(BASELINE) and (heading := column.removeprefix(BASELINE)).casefold() in _AGE_AND_SEX:
            described[heading.capitalize()] = listed[column].cast(pl.String).str.strip_suffix(".0")
    shown = rows.select(Participant="id", Arm="arm", **described).hstack(rows.drop("id", "arm"))
    shown = shown.select(pl.all().cast(pl.String).fill_null(""))
    return Table(
        title, shown.to_dict(as_series=False), [Column(name, name) for name in shown.columns], footnotes=footnotes
    )


def _as_written(when: Span) -> pl.Series:
    """Dates with no more parts than are known: 2030-02-14, 2030-02 or 2030."""
    days = when.latest - when.earliest
    letters = np.select([days <= 1, days <= 31], [len("2030-02-14"), len("2030-02")], len("2030"))
    dates = pl.DataFrame({"date": as_dates(when.day).cast(pl.String), "letters": letters})
    return dates.select(pl.col("date").str.head("letters")).to_series()


def _since_dose(when: Span, tables: AdamTables, people: Ints) -> pl.Series:
    """Such as "Dose 2, day 14", from each person's latest dose or crossover before a date that is fully known."""
    doses = {f"Dose {number}": dose.of(people) for number, dose in enumerate(tables.doses, start=1)}
    if tables.crossover:
        doses["Crossover"] = Span(tables.crossover.day[people], tables.crossover.day[people] + 1)
    texts: list[str | None] = [None] * people.size
    for name, dose in doses.items():
        days = when.day - dose.day + 1
        for row in np.flatnonzero((when.latest - when.earliest <= 1) & (when.latest > dose.earliest) & (days >= 1)):
            texts[row] = f"{name}, day {days[row]:.0f}"
    return pl.Series(texts, dtype=pl.String)


def _deaths(tables: AdamTables, account: Account, arms: Arms) -> Table:
    fatal = account.events.filter("fatal").group_by("person").agg(terms=pl.col("term").unique().sort().str.join("; "))
    deaths = account.deaths.join(fatal, "person", maintain_order="left")
    people = deaths["person"].to_numpy()
    died = tables.death.of(people)
    columns = {
        "id": tables.subjects.text("id").gather(people),
        "arm": deaths["arm"],
        "Date of death": _as_written(died),
        "Since the dose": _since_dose(died, tables, people),
        "Fatal events": deaths["terms"],
        "Counted apart": deaths["why"],
    }
    return _listing("Deaths", _in_order(columns), arms, f"{_BY_TREATMENT} {_DAY}")


def _serious_events(tables: AdamTables, account: Account, arms: Arms) -> Table:
    events = account.events.filter(pl.col("serious") | pl.col("fatal"), pl.col("row").is_not_null())
    rows, people, kinds = events["row"].to_numpy(), events["person"].to_numpy(), tables.kinds
    onset = tables.onset.of(rows)
    columns = {
        "id": tables.subjects.text("id").gather(people),
        "arm": events["arm"],
        "Onset": _as_written(onset),
        "Since the dose": _since_dose(onset, tables, people),
        "Preferred term": events["term"],
        "End": _as_written(tables.end.of(rows)),
    }
    if kinds.grade is not None:
        columns["Severity"] = pl.Series([GRADES[grade] for grade in kinds.grade[rows]], dtype=pl.String)
    for heading, role in (("Causality", "related"), ("Outcome", "outcome")):
        if role in tables.events:
            columns[heading] = tables.labels(role).gather(rows)
    fatal = pl.Series(np.where(events["fatal"], "Fatal", ""), dtype=pl.String)
    columns["Outcome"] = fatal.zip_with(events["fatal"], columns.get("Outcome", fatal))
    columns["Counted apart"] = events["why"]
    return _listing("Serious and fatal adverse events", _in_order(columns), arms, f"{_BY_TREATMENT} {_DAY}")


def _in_order(columns: dict[str, pl.Series]) -> pl.DataFrame:
    """By arm, participant and date, without the column of reasons if every row is counted."""
    rows = pl.DataFrame(columns)
    rows = rows.sort("arm", "id", *rows.columns[2:])
    return rows.drop("Counted apart") if (rows["Counted apart"] == COUNTED).all() else rows


def event_listings(tables: AdamTables, account: Account, arms: Arms) -> list[Table]:
    """The deaths and the serious events of [safety], as far as its files record each."""
    deaths = [_deaths(tables, account, arms)] if account.records_deaths else []
    recorded = {"serious", "fatal"} & tables.kinds.marked.keys()
    return [*deaths, _serious_events(tables, account, arms)] if recorded else deaths


def deaths_in_the_list(arms: Arms) -> list[Table]:
    """For a plan with no [safety]: those whom the list of participants has as dead, if it records deaths."""
    if "died" not in arms.participants.columns:
        return []
    dead = arms.participants.filter("died").select("id", pl.col("arm").replace(arms.labels), "left")
    rows = dead.sort("arm", "id").rename({"left": "Left the trial"})
    return [_listing("Deaths", rows, arms, "The arm is the one allocated.")]


def case_listing(arms: Arms, endpoint: str, label: str) -> Table:
    """The cases that an endpoint's primary analysis counts, in order of onset."""
    cases = counted_cases(arms.comparisons[endpoint].cohort.follow_up)
    listed = rows_for(cases["id"], arms.participants.select("id", "arm", dose=arms.outcomes[endpoint]["dose"]))
    rows = listed.select("id", pl.col("arm").replace(arms.labels), Onset=cases["date"])
    rows = rows.with_columns((cases["date"] - listed["dose"]).dt.total_days().alias("Days after the dose"))
    note = f"{counted(rows.height, 'case')}. Days are counted from this endpoint's time origin."
    return _listing(f"Cases of {label}", rows, arms, note)
