"""What `run` says. It is built from the open part of a cut alone, so it is the same whoever is in which arm."""

import datetime
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from casesplit.calendar.forecast.forecast import Forecast
from casesplit.core.errors import InputError, option
from casesplit.core.result import Result
from casesplit.core.rounding import ABSENT, counted, listing, whole
from casesplit.core.table import Column, Table
from casesplit.datacut.cut import OpenCut
from casesplit.datacut.folder import CLOSED_RESULTS, OPEN_RESULTS, filed_name
from casesplit.datacut.participants import disposition
from casesplit.designs.trial_design import TrialDesign

_PURPOSES = {
    "look": "analysis of efficacy and safety",
    "safety": "safety review only",
    "final": "final analysis",
    "follow-up": "follow-up, with no test of efficacy",
}
NO_EFFICACY = "The plan has no efficacy endpoint."
_POOLED = "Cases, with the arms pooled"
# The reports that the terminal points to, by their names before the cut's date is added.
_REPORTS = {
    "open/open-report": "Open report (blinded)",
    "closed/closed-report": "Closed report (DSMB only)",
    "closed/closed-listings": "Closed listings",
    "closed/final-report": "Final report (CSR tables)",
    "closed/final-listings": "Final listings",
}


def purpose(kind: str, endpoints: Collection[str]) -> str:
    """What a cut of that kind is for, in a trial with these endpoints."""
    return "interim review" if kind == "look" and not endpoints else _PURPOSES[kind]


def in_words(kind: str, endpoints: Collection[str]) -> str:
    """The purpose with its article, to follow "the cut is"."""
    article = {"look": "an ", "safety": "a ", "final": "the ", "follow-up": ""}[kind]
    return article + purpose(kind, endpoints)


def _next_analysis(forecast: Forecast | str | None) -> dict[str, Any]:
    """The cases of the next analysis, and its expected date with a 95% range; all None without a forecast."""
    coming = [look for look in forecast.looks if look.cases > forecast.cases] if isinstance(forecast, Forecast) else []
    look = coming[0] if coming else None
    dates = {key: look and getattr(look.date, key) for key in ("median", "lower", "upper")}
    return {"next_look_cases": look and look.cases, **{f"next_look_{key}": day for key, day in dates.items()}}


def _expected(cases: int | None, day: datetime.date | None) -> str:
    return ABSENT if cases is None else str(day or "not reached")


def _between(lower: datetime.date | None, upper: datetime.date | None) -> str:
    return ABSENT if lower is None else f"{lower} to {upper}" if upper else f"{lower} or later"


def _pooled(endpoints: Mapping[str, pl.DataFrame], design: TrialDesign) -> tuple[dict[str, Any], list[Column]]:
    """The data and columns of the table of each endpoint's participants and cases, in all arms together."""
    unplanned = [name for name, endpoint in design.plan.endpoints.items() if endpoint.keys.follows]
    data = {
        "name": list(endpoints),
        "participants": [int((people["reason"] == "analysed").sum()) for people in endpoints.values()],
        "cases": [int(people["cases"].sum()) for people in endpoints.values()],
        "planned_cases": [None if name in unplanned else design.designs[name].total for name in endpoints],
    }
    columns = [Column("Endpoint", "name"), Column("At risk", "participants", whole), Column("Cases", "cases", whole)]
    return data, [*columns, Column("Planned", "planned_cases", whole)]


class _Blinded(Result):
    @property
    def unblinded(self) -> bool:
        return False

    def tables(self) -> Sequence[Table]:
        return [table for table in super().tables() if len(table)]


@dataclass(frozen=True, eq=False, repr=False)
class CutSummary(_Blinded):
    """A cut in pooled figures. The decision is only in the folder's closed part.

    Attributes:
        cuts: The dates of this cut and those before it.
        again: Whether this cut was on record already.
        formats: Those in which the reports were written to `folder`.
    """

    cut: OpenCut
    cuts: Sequence[datetime.date]
    folder: Path | None = None
    again: bool = False
    formats: Sequence[str] = ()

    @property
    def title(self) -> str:
        return f"{'Rehearsal' if self.cut.rehearsal else 'Data cut'} of {self.cut.date}"

    def summary(self) -> str:
        cut, people = self.cut, counted(self.cut.people.height, "participant")
        said = ["This is a rehearsal: the arms were assigned at random."] if cut.rehearsal else []
        said.append(f"Data cut {cut.number} is {in_words(cut.kind, cut.endpoints)}, with {people} randomised.")
        if not cut.endpoints:
            said.append(NO_EFFICACY)
        if cut.kind == "look" and cut.tested is None:
            said.append("It tests the endpoints that are due. Naming them here could reveal cases by arm.")
        elif cut.kind == "look" and cut.tested and len(cut.endpoints) > 1:
            said.append(f"It analyses {listing(list(cut.tested))}.")
        if cut.stopped_on:
            said.append(f"The trial is on record as stopped at the cut of {cut.stopped_on}.")
        if self.again:
            said.append("This cut was on record already, so no more alpha is spent.")
        return " ".join([*said, "This summary is blinded."])

    def rows(self) -> Table:
        data, columns = _pooled(self.cut.endpoints, self.cut.design)
        ahead = [_next_analysis(self.cut.forecasts.get(name)) for name in self.cut.endpoints]
        data |= {key: [row[key] for row in ahead] for key in _next_analysis(None)}
        if any(data["next_look_cases"]):
            columns += [
                Column("Cases", "next_look_cases", whole, span="Next analysis"),
                Column("Expected", ("next_look_cases", "next_look_median"), _expected, span="Next analysis"),
                Column("95% range", ("next_look_lower", "next_look_upper"), _between, span="Next analysis"),
            ]
        return Table(_POOLED, data, columns)

    def tables(self) -> Sequence[Table]:
        return [*super().tables(), self._files(self.folder)] if self.folder else super().tables()

    def _files(self, folder: Path) -> Table:
        """Where the reports are. It goes by the open part of the cut, and never by what was written to closed/."""
        cut, files = self.cut, []
        for name, label in _REPORTS.items():
            is_final = name.startswith("closed/final")
            is_written = cut.ended if is_final else cut.stopped_on != cut.date
            if self.formats and is_written and (cut.report.listings or not name.endswith("listings")):
                files.append((label, f"{folder / filed_name(name, cut.date)}.{', .'.join(self.formats)}"))
        if self.formats and cut.ended:
            files.append(("Each CSR table as RTF", str(folder / filed_name("closed/tables", cut.date))))
        files += [("Blinded results", str(folder / OPEN_RESULTS)), ("Unblinded results", str(folder / CLOSED_RESULTS))]
        footnotes = ["A report that differs from the one on file is kept beside it, with -revision- in its name."]
        return replace(Table.of_facts("Files", files), footnotes=footnotes if self.again and self.formats else [])

    def _next_step(self) -> str:
        if self.cut.rehearsal:
            return f"Next: review the reports. Run the real cut without {option('rehearse', True)}, in another folder."
        if self.cut.ended:
            return "Next: verify the folder before the reports are filed. Any later cut is analysed as follow-up."
        return (
            "Next: send the closed report to the DSMB. If the trial continues, use the same folder for the next cut. "
            f"If it is stopped, repeat this run with {option('stop', 'REASON')}."
        )

    def notes(self) -> Sequence[str]:
        forecasts = self.cut.forecasts.items()
        missing = [f"There is no forecast for {name}. {why}" for name, why in forecasts if isinstance(why, str)]
        amended = [f"The plan was amended from the cut of {one.cut}: {one.reason}" for one in self.cut.amendments]
        return [*amended, *self.cut.notes, *missing, *([self._next_step()] if self.folder else [])]

    def methods(self) -> Sequence[str]:
        return self.cut.design.methods() if self.cut.endpoints else []

    def fields(self) -> Mapping[str, Any]:
        cut, rows = self.cut, self.rows().records()
        for row in rows:
            forecast = cut.forecasts.get(row["name"])
            row["forecast"] = forecast.looks if isinstance(forecast, Forecast) else None
        return {
            "cut": cut.date,
            "kind": cut.kind,
            "tested": cut.tested,
            "stopped_on": cut.stopped_on,
            "cuts": self.cuts,
            "rehearsal": cut.rehearsal,
            "participants": cut.people.height,
            "disposition": disposition(cut.people),
            "endpoints": rows,
            "amendments": [one._asdict() for one in cut.amendments],
        }


@dataclass(frozen=True, eq=False, repr=False)
class Checked(_Blinded):
    """A plan and data that `run` would accept.

    Attributes:
        stops: Whether it would record a stop.
        question: Why the cut would not be taken as it stands.
        kind: What a new cut would be for; None for one that is on record, or has no date.
        tested: The endpoints that it would test, where that is known without the arms.
        on_record: Whether the cut has been taken already.
    """

    design: TrialDesign
    participants: int
    endpoints: Mapping[str, pl.DataFrame]
    remarks: Sequence[str] = ()
    stops: bool = False
    question: InputError | None = None
    kind: str | None = None
    tested: Sequence[str] = ()
    on_record: bool = False

    @property
    def title(self) -> str:
        return "Check of the plan and the data"

    def summary(self) -> str:
        endpoints = counted(len(self.endpoints), "endpoint") if self.endpoints else "no efficacy endpoint"
        said = [
            f"The plan and the data are in order, with {counted(self.participants, 'participant')} and {endpoints}."
        ]
        if self.question:
            said.insert(0, "No analysis is due at this cut.")
        if self.kind:
            said.append(f"This cut would be {in_words(self.kind, self.endpoints)}.")
        if self.tested and len(self.endpoints) > 1:
            said.append(f"It would analyse {listing(self.tested)}.")
        if self.on_record:
            return f"{said[0]} This cut is on record already, and this check changed nothing."
        return " ".join([*said, "No test was done, no alpha was spent and no file was written."])

    def rows(self) -> Table:
        return Table(_POOLED, *_pooled(self.endpoints, self.design))

    def notes(self) -> Sequence[str]:
        return self.remarks

    def methods(self) -> Sequence[str]:
        return self.design.methods() if self.endpoints else []

    def fields(self) -> Mapping[str, Any]:
        return {"participants": self.participants, "endpoints": self.rows().records()}
