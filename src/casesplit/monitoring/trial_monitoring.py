"""A whole trial's plan applied to the analyses that happened."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from casesplit.core.percent import Percent
from casesplit.core.result import Result
from casesplit.core.table import Table
from casesplit.designs.trial_design import TrialDesign
from casesplit.designs.trial_text import error_controlled
from casesplit.monitoring import conditions, monitor_notes, monitor_tables, trial_text
from casesplit.monitoring.early_stops import with_stops_respected
from casesplit.monitoring.endpoint_monitoring import Monitoring
from casesplit.monitoring.graphical_test import EndpointDecision, EndpointLooks, GraphicalTest


@dataclass(frozen=True, eq=False, repr=False)
class Decisions(Result):
    """What `hierarchy` and a whole trial's `monitor` both show."""

    test: GraphicalTest

    @property
    def decisions(self) -> dict[str, str]:
        return {name: endpoint.decision for name, endpoint in self.test.decisions.items()}

    @property
    def adjusted_p_values(self) -> dict[str, float]:
        return {name: endpoint.adjusted_p_value for name, endpoint in self.test.decisions.items()}

    @property
    def runs(self) -> dict[str, Monitoring]:
        """The analyses of each endpoint that has any, at the alpha that it holds."""
        return {name: run for name, endpoint in self.test.decisions.items() if (run := endpoint.monitoring)}

    @property
    def harm(self) -> list[str]:
        """The endpoints whose harm boundary has been crossed, even after a success."""
        return [name for name, endpoint in self.test.decisions.items() if endpoint.harm]

    @property
    def ended(self) -> bool:
        """Whether no endpoint that holds alpha has an analysis to come."""
        return self.test.ended

    def rows(self) -> Table:
        return trial_text.standing(self.test)

    def looks_table(self, name: str) -> Table:
        """An endpoint's analyses, as recorded and with the graph's decisions."""
        endpoint = self.test.decisions[name]
        return monitor_tables.looks(self.runs[name], endpoint.rows, endpoint.stopped_at).within(self.test.heading(name))

    def tables(self) -> Sequence[Table]:
        """The decisions, and the first endpoint's analyses. The rest are details, unless an option asks for them."""
        tables = [self.rows()]
        for place, (name, run) in enumerate(self.runs.items()):
            tables.append(replace(self.looks_table(name), detail=place > 0))
            endpoint = self.test.decisions[name]
            ahead = not endpoint.ended and endpoint.decision != "not tested"
            level_was_chosen = self.test.level is not None and not math.isclose(
                run.level, 1 - 2 * self.test.alpha_of(1)
            )
            for table in monitor_tables.further(run, ahead=ahead, other_intervals=level_was_chosen):
                shown = table if run.at or level_was_chosen else table.as_detail()
                tables.append(shown.within(self.test.heading(name)))
        return tables

    def notes(self) -> Sequence[str]:
        return list(trial_text.notes(self.test))

    def columns(self) -> Mapping[str, str]:
        return {role: heading for run in self.runs.values() for role, heading in run.columns().items()}

    def _endpoint_fields(self) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "decision": endpoint.decision,
                "adjusted_p_value": endpoint.adjusted_p_value,
                "alpha": endpoint.alpha,
                "crossed_at_look": endpoint.look,
                "claimed_on": endpoint.claimed_on,
                "ended": endpoint.ended,
                "harm": endpoint.harm,
                "estimate": endpoint.estimate,
                "follow_up": self.test.follow_up(name),
                "looks": endpoint.rows,
            }
            for name, endpoint in self.test.decisions.items()
        ]


@dataclass(frozen=True, eq=False, repr=False)
class TrialMonitoring(Decisions):
    """Each endpoint's decision under the graph, with its adjusted p-value and its analyses.

    `remarks` are notes from whoever gathered the analyses, and `stopped` says why the trial was stopped, if it was.
    """

    design: TrialDesign
    remarks: Sequence[str] = ()
    stopped: str = ""

    @property
    def primary(self) -> Monitoring:
        """The first endpoint's analyses, at the alpha of its design."""
        test = self.test.tests[self.design.plan.primary.name]
        assert test is not None
        return test.run

    @property
    def endpoints(self) -> Mapping[str, EndpointDecision]:
        return self.test.decisions

    @property
    def alpha(self) -> float:
        """The most that the familywise type I error can be, with the analyses as they were performed."""
        over = [run.alpha / run.judged_at for run in self.runs.values() if run.alpha_exceeded]
        return self.design.plan.alpha * max(over, default=1)

    @property
    def title(self) -> str:
        return "Trial monitoring"

    def conclusion(self, *, boundaries: bool = True) -> list[str]:
        """In paragraphs: first the trial's, and then each endpoint's, with or without its `boundaries`."""
        lead, *endpoints = trial_text.conclusion(self.test, stopped=self.stopped, boundaries=boundaries)
        return [f"{lead} {error_controlled(self.design.plan, self.alpha)}", *endpoints]

    def paragraphs(self) -> Sequence[str]:
        return self.conclusion(boundaries=len(self.endpoints) == 1)

    def summary(self) -> str:
        return " ".join(self.paragraphs())

    def notes(self) -> Sequence[str]:
        return [*self.remarks, *super().notes()]

    def methods(self) -> Sequence[str]:
        paragraphs = []
        if trial_text.has_adjusted_p_values(self.test):
            paragraphs.append(
                "An adjusted p-value is the smallest overall alpha at which the endpoint's null hypothesis would have "
                "been rejected by now. Confidence intervals are for each endpoint alone, and are not simultaneous."
            )
        for name, run in self.runs.items():
            if (endpoint := self.endpoints[name]).decision != "not tested":
                ahead = not (endpoint.ended or run.looks.safety_only[run.deciding_look])
                paragraphs += monitor_notes.methods(run, ahead=ahead)
                paragraphs += run.borrowing.methods() if run.borrowing else []
        return [*self.design.methods(), *dict.fromkeys(paragraphs)]

    def recipe(self) -> Mapping[str, str]:
        return self.design.recipe()

    def charts(self) -> Sequence[str]:
        return ["graph", *(["path"] if self.runs else [])]

    def subject_of(self, chart: str) -> Result:
        """The path is the first endpoint's."""
        return self if chart == "graph" else next(iter(self.runs.values()))

    def fields(self) -> Mapping[str, Any]:
        endpoints = self._endpoint_fields()
        for fields in endpoints:
            run = self.runs.get(fields["name"])
            fields |= dict.fromkeys(("conditional_power", "conditional_power_at"))
            is_tested = fields["decision"] != "not tested"
            if run and is_tested and not fields["ended"] and (continuation := run.continuation):
                fields["conditional_power"] = run.conditional_power
                fields["conditional_power_at"] = [{"ve": ve, "power": continuation.power_at(ve)} for ve in run.at]
            if run and is_tested and run.margins:
                fields["margins"] = [margin._asdict() for margin in run.margins]
            fields["adjusted"] = run and run.adjusted
        return {
            "endpoints": endpoints,
            "harm": self.harm,
            "ended": self.ended,
            "alpha": self.alpha,
            "explanation": self.summary(),
        }


def graphical_test(
    design: TrialDesign,
    entries: Mapping[str, EndpointLooks],
    *,
    level: Percent | None = None,
    at: Percent | Sequence[Percent] = (),
) -> GraphicalTest:
    """The plan's test of these endpoints. The plan says how they stand to each other, so `entries` need not."""
    plan = design.plan
    looks = conditions.applied(plan, {name: entry.looks for name, entry in entries.items() if entry.looks})
    placed = {
        name: replace(
            entries[name],
            looks=looks.get(name),
            family=endpoint.family,
            follows=endpoint.keys.follows,
            label=endpoint.keys.label or "",
            has_expected_cases=name not in design.without_power,
        )
        for name, endpoint in plan.endpoints.items()
    }
    level = 1 - 2 * plan.alpha if level is None else level
    return GraphicalTest(placed, design.graph, plan.alpha_of, level, at, plan.lists_endpoints)


def monitor_trial(
    design: TrialDesign,
    entries: Mapping[str, EndpointLooks],
    *,
    level: Percent | None = None,
    at: Percent | Sequence[Percent] = (),
) -> TrialMonitoring:
    """The decisions that a table of analyses gives."""
    test = with_stops_respected(graphical_test(design, entries, level=level, at=at))
    _ = test.tests  # so that no refusal comes halfway through showing the result
    return TrialMonitoring(test, design)
