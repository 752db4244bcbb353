"""The design of a whole trial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from casesplit.core.result import Result
from casesplit.core.table import Table
from casesplit.designs import trial_text
from casesplit.designs.endpoint_design import Design
from casesplit.designs.estimation import Estimation
from casesplit.designs.result import DesignResult, SampleSize
from casesplit.designs.trial_solved import SolvedTrial


@dataclass(frozen=True, eq=False, repr=False)
class TrialDesign(SolvedTrial, DesignResult):
    """Each endpoint's design, its boundaries at each alpha that it may be tested at, and the graph between them.

    Attributes:
        designs: Each endpoint's `Design`, by name, at the alpha that it is sized for.
        powers: Each endpoint's power, by name. It is None where the plan does not say how many cases to expect.
        alpha: The most that the familywise type I error can be.
        calendar: The sample size and the expected date of each analysis, where the plan has assumptions for them.
    """

    calendar: SampleSize | None = field(default=None, kw_only=True)

    @property
    def participants(self) -> int | None:
        """The sample size, where the plan gives one or the assumptions for finding it."""
        return self.calendar.participants if self.calendar else None

    @property
    def primary(self) -> Design:
        """The first endpoint's design."""
        return self.designs[self.plan.primary.name]

    @property
    def title(self) -> str:
        return "Trial design"

    @property
    def _is_plain(self) -> bool:
        """Whether one endpoint has all the alpha, so that there is no testing strategy to describe."""
        return len(self.designs) == 1 and self.primary.plan.alpha == self.plan.alpha

    def _summary(self) -> str:
        if self._is_plain:
            return replace(self.primary, calendar=None).summary()
        of_estimation = (f"{name}: {estimation.summary()}" for name, estimation in self._estimations.items())
        return " ".join([trial_text.summary(self), *of_estimation])

    @property
    def with_power(self) -> dict[str, Design]:
        """The designs of the endpoints whose number of cases is known."""
        return {name: design for name, design in self.designs.items() if name not in self.without_power}

    @property
    def _estimations(self) -> dict[str, Estimation]:
        return {name: design.estimation for name, design in self.designs.items() if design.estimation}

    def protocol(self) -> str:
        """The text for the statistical analysis plan (SAP), in paragraphs."""
        return "\n\n".join(self._methods())

    @cached_property
    def _bounds(self) -> Table:
        return trial_text.bounds_table(self)

    def rows(self) -> Table:
        return self._bounds

    def _tables(self) -> Sequence[Table]:
        strategy = [] if self._is_plain else [trial_text.endpoints_table(self)]
        by_ve = self._characteristics() if self.primary.at else []
        further = [table.within(name) for name, design in self.with_power.items() for table in design.further_tables()]
        by_alpha = [table.as_detail() for table in trial_text.tables_by_alpha(self)]
        return [*strategy, trial_text.planned_boundaries(self), *by_ve, *further, *by_alpha]

    def _characteristics(self) -> list[Table]:
        powered = self.with_power
        return [table.within(name) for name, design in powered.items() for table in design.characteristics_tables()]

    def appendix(self) -> Sequence[Table]:
        return [] if self.primary.at else [replace(table, detail=False) for table in self._characteristics()]

    def _notes(self) -> Sequence[str]:
        notes = trial_text.notes(self)
        notes += [paragraph for estimation in self._estimations.values() for paragraph in estimation.methods()]
        if any(design.further_tables() for design in self.with_power.values()):
            notes.append(
                "Figures under a design prior or after stopping take each endpoint alone, at the alpha that it is "
                "sized for, as if only its own boundaries could stop it. An endpoint with no power has none."
            )
        return notes

    def _methods(self) -> Sequence[str]:
        return [*trial_text.paragraphs(self), *([self.calendar.protocol()] if self.calendar else [])]

    def _sap_text(self) -> Sequence[str]:
        return self._methods()

    def recipe(self) -> Mapping[str, str]:
        return {"Plan": self.plan.to_toml()}

    def _charts(self) -> Sequence[str]:
        names = ("estimation", "borrowing", "graph", "bounds", "power", "stopping")
        return [name for name in names if name == "graph" or name in self.primary.charts()]

    def subject_of(self, chart: str) -> Result:
        """The charts of boundaries, power and stopping are the first endpoint's."""
        return self.primary if chart in self.primary.charts() else super().subject_of(chart)

    def _expected_cases(self, name: str) -> dict[str, float | None]:
        if name in self.without_power:
            return {"null": None, "target": None}
        return dict(zip(("null", "target"), self.designs[name].hypotheses.expected_cases, strict=True))

    def _fields(self) -> Mapping[str, Any]:
        looks: dict[tuple[str, float], list[dict[str, Any]]] = {}
        for row in self._bounds.records():
            kept = {key: row[key] for key in ("look", "cases", "success", "futility", "nominal_alpha")}
            looks.setdefault((row["endpoint"], row["alpha"]), []).append(kept)
        endpoints = [
            {
                "name": name,
                "weight": weight,
                "passes": trial_text.passed_on(self.plan, name),
                "takes_alpha": design.plan.success.takes_alpha,
                "sized_for_alpha": design.plan.alpha,
                "alpha": design.alpha,
                "power": self.powers[name],
                "looks": design.rows().records(),
                "expected_cases": self._expected_cases(name),
                **(design.further_fields() if name in self.with_power and design.further_tables() else {}),
                "at_alpha": [
                    {"alpha": at.alpha, "exact_alpha": at.spent, "power": at.power, "looks": looks[name, at.alpha]}
                    for at in self.at_alphas[name]
                ],
            }
            for (name, design), weight in zip(self.designs.items(), self.plan.graph.weights, strict=True)
        ]
        return {"endpoints": endpoints, "alpha": self.alpha, "protocol": self.protocol()}
