"""The sections that the open and the closed report share. Nothing here reads an arm unless it is handed one."""

import datetime
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from casesplit.accrual.population import planned_enrolment
from casesplit.charts.forecast import draw_enrolment
from casesplit.charts.theme import themed
from casesplit.core.arrays import Floats, floats
from casesplit.core.prose import as_heading
from casesplit.core.rounding import counted, listing, whole
from casesplit.core.table import Column, Table
from casesplit.datacut.arms import Arms
from casesplit.datacut.cut import OpenCut
from casesplit.datacut.description import EVERYONE, Days, Description
from casesplit.datacut.estimands import estimand_table
from casesplit.datacut.reports.participants import ParticipantsSection
from casesplit.datacut.summary import NO_EFFICACY
from casesplit.designs.design_tables import abridged
from casesplit.plan.plan import SOLE_ENDPOINT
from casesplit.plan.scenario import DAYS_A_MONTH, Scenario
from casesplit.reports import sections
from casesplit.reports.arrangement import in_body
from casesplit.reports.document import Block, Figure, Heading, Paragraph, as_notes, for_report
from casesplit.reports.sections import within

_NOT_COUNTED = "Not counted:"  # such a note of a forecast's belongs with the table of cases


@dataclass(frozen=True, eq=False)
class Shared:
    """Each figure is drawn once, for all the reports."""

    cut: OpenCut

    @property
    def _allocation(self) -> Scenario:
        return self.cut.design.plan.allocation

    def label(self, name: str) -> str:
        """The endpoint in words, with its name where another has the same words."""
        endpoints = self.cut.design.plan.endpoints
        label = endpoints[name].label
        is_shared = sum(endpoint.label == label for endpoint in endpoints.values()) > 1
        return f"{label} ({name})" if is_shared else label

    def heading(self, name: str) -> str:
        label = self.label(name)
        return "Primary endpoint" if label == SOLE_ENDPOINT else as_heading(label)

    def prefix(self, name: str) -> str:
        """A trial's only endpoint needs no naming."""
        return self.heading(name) if len(self.cut.design.designs) > 1 else ""

    @property
    def _headings(self) -> dict[str, str]:
        return {name: self.heading(name) for name in self.cut.endpoints}

    @cached_property
    def participants(self) -> ParticipantsSection:
        return ParticipantsSection(self.cut, self._headings)

    def _description(self, arms: Arms | None) -> Description:
        return Description(self.cut.people, self.cut.date, arms.members() if arms else None)

    @cached_property
    def _first_enrolled(self) -> datetime.date:
        first: datetime.date = self.cut.people.select(pl.min("randomised")).item()
        return first

    def _planned(self, days: Days) -> Floats | None:
        start = self._allocation.start_date or self._first_enrolled
        return planned_enrolment(self._allocation, floats((days - np.datetime64(start)).astype(int) + 1) / DAYS_A_MONTH)

    def summary(self) -> Iterator[Paragraph]:
        cut, planned = self.cut, self._allocation.participants
        target = f" (planned: {whole(planned)})" if planned else ""
        enrolled = f"By {cut.date}, {counted(cut.people.height, 'participant')} had been randomised{target}."
        if cut.stopped_on:
            later = ", and this cut is follow-up" if cut.stopped_on < cut.date else ""
            enrolled = f"The trial was stopped at the cut of {cut.stopped_on}{later}. {enrolled}"
        if cut.endpoints:
            name, rows = next(iter(cut.endpoints.items()))
            cases = counted(count, "case") if (count := int(rows["cases"].sum())) else "no cases"
            cases += f" of {self.label(name)}" if self.prefix(name) else ""
            yield Paragraph(f"{enrolled} With the arms pooled, {cases} had accrued.", "lead")
            if not isinstance(forecast := cut.forecasts.get(name, ""), str):
                yield Paragraph(forecast.summary())
        else:
            yield Paragraph(f"{enrolled} {NO_EFFICACY}", "lead")
        yield from (Paragraph(section.pooled.summary()) for section in cut.sections.values() if section.pooled)

    @property
    def amendments(self) -> list[Table]:
        if not self.cut.amendments:
            return []
        cuts, reasons, changes = zip(*self.cut.amendments, strict=True)
        data = {"cut": cuts, "reason": reasons, "changes": list(map(listing, changes))}
        columns = [Column("From the cut of", "cut"), Column("Reason", "reason"), Column("Keys changed", "changes")]
        return [Table("Amendments to the plan", data, columns)]

    @cached_property
    def design(self) -> list[Block]:
        design = self.cut.design
        several = len(design.designs) > 1
        first, primary = next(iter(design.designs.items()))
        blocks: list[Block] = [Paragraph(design.summary() if several else primary.summary())]
        if several:
            blocks += sections.figures(design, ["graph"])
        # Those of the efficacy section are recomputed for the analyses as they came, and may differ.
        for figure in sections.figures(primary, ["bounds"]):
            as_planned = replace(figure, title=f"{figure.title}, as planned") if isinstance(figure, Figure) else figure
            blocks.append(within(self.prefix(first), as_planned))
        tables = design.tables() if several else abridged(primary.rows())
        blocks += [table for table in tables if not table.detail]
        blocks += [*self.amendments, estimand_table(design.plan, self._headings, self.cut.origins)]
        # A design's notes advise the plan's author, so the SAP text stands in for them.
        blocks.append(Heading("Statistical methods as planned", 2))
        return [*blocks, *map(Paragraph, design.methods()), *(table for table in tables if table.detail)]

    @cached_property
    def _enrolment_figure(self) -> Figure:
        start = min(self._allocation.start_date or self._first_enrolled, self._first_enrolled)
        people = self._description(None)
        chart = draw_enrolment(people.cut, people.enrolled_by, self._planned, start)
        return replace(Figure.of(themed(chart)), population=EVERYONE)

    def enrolment(self, arms: Arms | None) -> list[Block]:
        people, report = self._description(arms), self.cut.report
        sites = people.sites(report.labels.get(report.site or "", "Site"))
        if not self.cut.people["randomised"].count():
            return [Paragraph("The data give no dates of randomisation.", "note"), *filter(None, [sites])]
        return [self._enrolment_figure, people.enrolment(self._planned), *filter(None, [sites])]

    def cases(self, arms: Arms | None) -> Table:
        outcomes, design = arms.outcomes if arms else self.cut.endpoints, self.cut.design
        # The cases of all arms can be set against a planned total only if that total counts them all.
        comparable = arms is not None or len(design.plan.arms) == 1
        totals = [
            each.total
            if comparable
            and each.plan.count == "all"
            and not each.plan.enrolled
            and not design.plan.endpoints[name].keys.follows
            else None
            for name, each in design.designs.items()
        ]
        table = self._description(arms).cases({self.heading(name): rows for name, rows in outcomes.items()}, totals)
        uncounted = [
            f"{self.prefix(name)}. {note}" if self.prefix(name) else note
            for name, forecast in self.cut.forecasts.items()
            if not isinstance(forecast, str)
            for note in forecast.notes()
            if note.startswith(_NOT_COUNTED)
        ]
        return replace(table, footnotes=[*table.footnotes, *uncounted])

    @cached_property
    def forecasts(self) -> tuple[Sequence[Block], Sequence[Block]]:
        """The first endpoint's figure; and each one's table, or why it has none."""
        figures: list[Block] = []
        detail: list[Block] = []
        for name, forecast in self.cut.forecasts.items():
            prefix = self.prefix(name)
            if isinstance(forecast, str):
                of_endpoint = f" for {self.label(name)}" if prefix else ""
                detail.append(Paragraph(f"There is no forecast{of_endpoint}. {forecast}", "note"))
                continue
            figures = figures or list(sections.figures(forecast))
            footnotes = [note for note in for_report(forecast.notes()) if not note.startswith(_NOT_COUNTED)]
            table = forecast.tables()[0]
            table = replace(table, title="Forecast dates of the analyses", footnotes=[*table.footnotes, *footnotes])
            detail.append(in_body(within(prefix, table)))
        return figures, [*detail, *as_notes(self.cut.notes)]

    def forecast_methods(self) -> list[str]:
        made = [forecast for forecast in self.cut.forecasts.values() if not isinstance(forecast, str)]
        return list(made[0].methods()) if made else []
