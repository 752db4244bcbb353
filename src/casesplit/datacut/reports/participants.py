"""The section of a report on its participants: disposition, baseline, follow-up, doses and analysis sets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from casesplit.charts import consort
from casesplit.charts.theme import themed
from casesplit.core.arrays import Bools
from casesplit.core.table import Table
from casesplit.datacut import flow
from casesplit.datacut.arms import Arms
from casesplit.datacut.cut import OpenCut
from casesplit.datacut.description import EVERYONE, Description
from casesplit.datacut.flow import Group
from casesplit.plan.plan import Plan
from casesplit.reports.arrangement import numbered
from casesplit.reports.document import Block, Figure

_SETS_NOTES = (
    "An excluded participant is counted once, under the first reason that applies. Analysis sets are as flagged in "
    "the data.",
    'In the efficacy tables, N is the size of the analysis set, and "At risk" is the number analysed.',
)
_MOST_LINES_OF_REASONS = 6
_MOST_ARMS_ABREAST = 4


@dataclass(frozen=True, eq=False)
class ParticipantsSection:
    """Its keys are in [report]. `headings` has what to call each endpoint."""

    cut: OpenCut
    headings: Mapping[str, str]

    @property
    def _plan(self) -> Plan:
        return self.cut.design.plan

    def pooled(self, number: str) -> list[Block]:
        everyone = np.ones(self.cut.people.height, dtype=bool)
        column = self._boxes("All arms together", everyone, list(self.headings), self.cut.endpoints)
        tables = self._tables(Description(self.cut.people, self.cut.date), self.cut.endpoints)
        return numbered([*self._diagrams({"": column}), *tables], number)

    def by_arm(self, arms: Arms, number: str) -> list[Block]:
        members, columns = arms.members(), {}
        for label, rows in members.items():
            compared_in = [
                name
                for name, comparison in arms.comparisons.items()
                if label in map(arms.labels.get, [*comparison.vaccine, *comparison.control])
            ]
            columns[label] = self._boxes(label, rows, compared_in or list(self.headings), arms.outcomes)
        people = Description(self.cut.people, self.cut.date, members)
        tables = [
            *self._tables(people, arms.outcomes),
            *self._treatment_received(people, arms),
            *self._supporting(people, arms),
        ]
        return numbered([*self._diagrams(columns), *tables], number)

    def _tables(self, people: Description, outcomes: Mapping[str, pl.DataFrame]) -> list[Table]:
        plan, listed = self._plan, self.cut.people
        tables = [people.counts("Disposition", [*flow.follow_up(listed), *flow.deaths(listed)], *self._deaths_note())]
        if baseline := people.baseline({heading: plan.report.label_of(heading) for heading in plan.report.baseline}):
            tables.append(baseline)
        if listed["randomised"].count():
            tables.append(people.follow_up())
        if doses := flow.doses(plan, listed):
            tables.append(people.counts("Doses received by the data cut", doses))
        groups = []
        for label, parts in (flow.analysis_sets(plan, listed) | self._analyses(outcomes)).items():
            groups += [Group(label), *flow.indented(parts)]
        if groups:
            notes = _SETS_NOTES if outcomes else _SETS_NOTES[:1]
            tables.append(people.counts("Analysis sets, and reasons for exclusion", groups, *notes))
        return tables

    def _deaths_note(self) -> list[str]:
        return ["Participants who died are also counted in the rows above."] if flow.deaths(self.cut.people) else []

    def _analyses(self, outcomes: Mapping[str, pl.DataFrame]) -> dict[str, list[Group]]:
        """Who is in each endpoint's analysis. Endpoints that analyse the same people share their rows."""
        alike: list[tuple[list[Group], list[str]]] = []
        for name, endpoint in self._plan.endpoints.items():
            groups = flow.analysis(self._plan, endpoint.data, self.cut.origins[name], self.cut.people, outcomes[name])
            headings = next((headings for other, headings in alike if _same(groups, other)), [])
            if not headings:
                alike.append((groups, headings))
            headings.append(self.headings[name])
        if len(alike) == 1:
            return {"Efficacy analysis": alike[0][0]}
        return {f"Efficacy analysis: {'; '.join(headings)}": groups for groups, headings in alike}

    def _treatment_received(self, people: Description, arms: Arms) -> list[Table]:
        """The link from the arms as randomised to those of the safety tables, if anyone had another treatment."""
        listed = arms.participants
        if "received" not in listed.columns:
            return []
        if safety_set := flow.analysis_sets(self._plan, listed).get(flow.safety_set_label(self._plan) or ""):
            listed = listed.with_columns(received=pl.when(pl.Series(safety_set[0].rows)).then("received"))
        elif "first_dose" in listed.columns:
            listed = listed.with_columns(received=pl.when(pl.col("first_dose").is_not_null()).then("received"))
        treatments = listed["received"].drop_nulls().unique().sort().to_list()
        pairs = listed.select("arm", "received").drop_nulls().unique()
        if pairs["arm"].is_unique().all():
            return []
        groups = [
            Group(arms.treatment(code), (listed["received"] == code).fill_null(False).to_numpy()) for code in treatments
        ]
        groups.append(Group("Not in the safety set, or not recorded", listed["received"].is_null().to_numpy()))
        note = "The columns are the arms as randomised. Adverse events are counted by the treatment received."
        return [people.counts("Treatment received", groups, note)]

    def _supporting(self, people: Description, arms: Arms) -> list[Table]:
        """Who is in each supporting analysis."""
        groups = []
        for name, endpoint in self._plan.endpoints.items():
            comparison = arms.comparisons[name]
            for analysis in endpoint.keys.analyses:
                cohort, data = comparison.supporting[analysis.label], {**endpoint.data, **analysis.data}
                outcomes = arms.outcomes_of(comparison, cohort)
                parts = flow.analysis(self._plan, data, cohort.follow_up.records.origin, self.cut.people, outcomes)
                heading = f"{self.headings[name]}: {analysis.label}" if len(self.headings) > 1 else analysis.label
                groups += [Group(heading), *flow.indented(parts)]
        return [people.counts("Participants in the supporting analyses", groups, _SETS_NOTES[0])] if groups else []

    def _boxes(
        self, arm: str, members: Bools, endpoints: Sequence[str], outcomes: Mapping[str, pl.DataFrame]
    ) -> list[consort.Box]:
        """One arm's column of the diagram. It ends with the first of the `endpoints` that compare the arm, if any."""
        plan, listed = self._plan, self.cut.people
        sets = [Group(label, parts[0].rows) for label, parts in flow.analysis_sets(plan, listed).items()]
        stages = {
            arm: [Group("Allocated", members), *flow.doses(plan, listed)],
            "Follow-up": [*flow.follow_up(listed), *flow.deaths(listed)],
            "Analysis sets": sets,
        }
        for name in endpoints[:1]:
            analysis = "Primary analysis" if len(plan.endpoints) == 1 else f"Analysis: {self.headings[name]}"
            data, origin = plan.endpoints[name].data, self.cut.origins[name]
            stages[analysis] = flow.analysis(plan, data, origin, listed, outcomes[name])
        return [consort.Box(heading, _entries(groups, members)) for heading, groups in stages.items() if groups]

    def _diagrams(self, columns: Mapping[str, Sequence[consort.Box]]) -> list[Figure]:
        """One figure, unless there are too many arms to stand side by side."""
        arms, figures = list(columns), []
        for first in range(0, len(arms), _MOST_ARMS_ABREAST):
            chart = consort.draw(self.cut.people.height, [columns[arm] for arm in arms[first:][:_MOST_ARMS_ABREAST]])
            figures.append(replace(Figure.of(themed(chart)), population=EVERYONE))
        return figures


def _same(groups: Sequence[Group], others: Sequence[Group]) -> bool:
    if [group.label for group in groups] != [other.label for other in others]:
        return False
    return all(np.array_equal(np.asarray(a.rows), np.asarray(b.rows)) for a, b in zip(groups, others, strict=True))


def _entries(groups: Sequence[Group], members: Bools) -> list[consort.Entry]:
    """The count of each group among an arm's members. Reasons that nobody has are left out, and rare ones pooled."""
    entries: list[consort.Entry] = []
    reasons = 0
    for label, rows, depth in groups:
        count = int(np.count_nonzero(members & np.asarray(rows)))
        if depth and not count:
            continue
        reasons = reasons + 1 if depth else 0
        if reasons > _MOST_LINES_OF_REASONS:
            entries[-1] = consort.Entry("All other reasons", entries[-1].number + count, depth)
        else:
            entries.append(consort.Entry(label, count, depth))
    return entries
