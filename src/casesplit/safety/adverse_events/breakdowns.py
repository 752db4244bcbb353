"""Adverse events after each dose, by worst grade, and as rates. Each arm's figures go under its key in `arms`."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from casesplit.core.rounding import count_with_percent, counted, decimal, rate, stated, whole
from casesplit.core.split import case_split
from casesplit.core.table import Column, Table
from casesplit.data.dates import DAYS_IN
from casesplit.inference.confidence.methods import METHODS
from casesplit.safety.adverse_events.counts import EventCounts, by_class_and_term, overview, with_terms
from casesplit.safety.adverse_events.kinds import GRADES, SEVERE
from casesplit.safety.adverse_events.records import EventRecords
from casesplit.safety.wording import ratio_with_limits

N_MEANS = "n: participants with at least one such event."


def after_each_dose(records: EventRecords, arms: Mapping[str, str], subject: str) -> Table:
    """The overview within each window after each dose, among those who had that dose."""
    rows = []
    for dose, days, within, sizes in records.dose_windows:
        heading = f"Within {counted(days, 'day')} after {dose} (N = {' v '.join(map(whole, sizes))})"
        counts = overview(records, within)
        for label, people in zip(counts.label, counts.people.tolist(), strict=True):
            rows.append({"window": heading, "dose": dose, "days": days, "label": label})
            for key, cases, size in zip(arms, people, sizes, strict=True):
                rows[-1] |= {f"{key}cases": cases, f"{key}participants": size}
    data = {key: [row[key] for row in rows] for key in rows[0]}
    columns = [Column("", "label")]
    for key, name in arms.items():
        columns.append(Column("n (%)", (f"{key}cases", f"{key}participants"), count_with_percent, span=name))
    note = (
        f"N: participants who had the dose. {N_MEANS} The day of the dose is day 1, and the next dose ends the window. "
        "An event with an incomplete start date counts in every window in which it may have begun."
    )
    title = f"{subject.capitalize()} after each dose"
    return Table(title, data, columns, group="window", footnotes=[note], population=records.population)


def by_worst_grade(
    records: EventRecords, lines: EventCounts, arms: Mapping[str, str], subject: str, least: float
) -> Table:
    """The people by their worst grade, in `lines`. A term is shown if it reaches `least` of an arm, or grade 4."""
    terms = lines.take(lines.level == "term")
    common = (terms.people >= least * np.array(records.sizes)).any(axis=1)
    common |= terms.by_grade[..., SEVERE + 1 :].any(axis=(1, 2))
    occurring = lines.by_grade.sum(axis=(0, 1)) > 0
    lines = with_terms(lines, common)
    data = {**lines.names, "depth": ((lines.level == "term") & bool(records.organ_class)).astype(int)}
    columns = [Column("", "label")]
    for arm, (key, name) in enumerate(arms.items()):
        size = records.sizes[arm]
        for grade, word in GRADES.items():
            position, column = max(grade, 0), f"{key}grade_{grade}" if grade > 0 else f"{key}ungraded"
            data[column] = lines.by_grade[:, arm, position]
            if occurring[position] or grade in (1, 2, 3):
                show = partial(count_with_percent, among=size)
                columns.append(Column(word, column, show, span=f"{name} (N = {size:,}), n (%)"))
    notes = ["Each participant counts once in each row, at their worst recorded grade (maximum severity)."]
    if not common.all():
        hidden = counted(int((~common).sum()), "term")
        notes.append(
            f"Not shown: {hidden} reported for fewer than {stated(least)} of participants, none above grade 3. "
            "The table of severe events has every term that reached grade 3."
        )
    title = f"{subject.capitalize()} by worst grade"
    return Table(title, data, columns, indent="depth", footnotes=notes, population=records.population)


def incidence_rates(records: EventRecords, arms: Mapping[str, str], subject: str, level: float | None) -> Table:
    """Exposure-adjusted incidence rates of the overview's events and of each serious term.

    With a `level`, there are two arms, and their rate ratio has an exact interval at that level.
    """
    assert records.at_risk is not None
    counts = overview(records)
    if "serious" in records.kinds:
        serious = by_class_and_term(records, "serious")
        terms = serious.take(serious.level == "term")
        counts = EventCounts.joined([counts, terms])
    years = (records.at_risk.days - counts.days_after) / DAYS_IN["year"]
    data = {**counts.names, "group": np.where(counts.level == "term", "Serious events, by preferred term", "").tolist()}
    columns = [Column("", "label")]
    for arm, (key, name) in enumerate(arms.items()):
        people = counts.people[:, arm]
        data |= {f"{key}cases": people, f"{key}person_years": years[:, arm], f"{key}rate": people / years[:, arm]}
        columns += [
            Column("n", f"{key}cases", whole, span=name),
            Column("Person-years", f"{key}person_years", decimal, span=name),
            Column("Rate", f"{key}rate", lambda per_year: rate(100 * per_year), span=name),
        ]
    notes = [
        f"{N_MEANS} Rate: n per 100 person-years at risk. Time at risk runs from the first dose to the first such "
        "event, or to the end of follow-up."
    ]
    if level is not None:
        split, exact = case_split(*counts.people.T, time=tuple(years.T)), METHODS["exact"]
        interval = exact.interval(split, level)
        ratios = {"ratio": exact.estimate(split), "ratio_lower": interval.upper, "ratio_upper": interval.lower}
        data |= {key: 1 - np.asarray(ve) for key, ve in ratios.items()}
        columns.append(Column(f"Rate ratio ({stated(level)} CI)", tuple(ratios), ratio_with_limits))
        notes.append("CI: exact, conditional on the total number of participants with the event.")
    title = f"Exposure-adjusted incidence rates of {subject}"
    return Table(title, data, columns, group="group", footnotes=notes, population=records.population)
