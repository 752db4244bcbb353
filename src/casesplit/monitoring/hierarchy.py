"""Several endpoints or analysis sets in a fixed sequence: the graph in which each recycles its alpha to the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from casesplit.core.errors import InputError
from casesplit.core.options import public
from casesplit.core.rounding import listing
from casesplit.data.source import TableLike
from casesplit.designs.solve import PlanLike, as_plan, sole_design
from casesplit.monitoring import trial_text
from casesplit.monitoring.early_stops import with_stops_respected
from casesplit.monitoring.endpoint_monitoring import Monitoring
from casesplit.monitoring.graphical_test import EndpointLooks, GraphicalTest
from casesplit.monitoring.monitor import monitor_endpoint
from casesplit.monitoring.trial_monitoring import Decisions
from casesplit.sequential.multiplicity import Graph


@dataclass(frozen=True, eq=False, repr=False)
class Hierarchy(Decisions):
    """An endpoint is "not tested" until all earlier null hypotheses are rejected. Harm is always reported."""

    @property
    def endpoints(self) -> Mapping[str, Monitoring]:
        return self.runs

    @property
    def alpha(self) -> float:
        """Any type I error must begin with the first true null hypothesis, so this is the largest single alpha."""
        return max(run.alpha for run in self.runs.values())

    @property
    def title(self) -> str:
        return "Fixed-sequence (hierarchical) testing"

    def summary(self) -> str:
        lead, *endpoints = trial_text.conclusion(self.test, boundaries=False)
        return " ".join([lead, f"The overall one-sided type I error is at most {self.alpha:.4g}.", *endpoints])

    def methods(self) -> Sequence[str]:
        order = (
            f"The endpoints were tested in the fixed sequence {listing(list(self.runs))}. Each had its own boundaries "
            "at the full alpha, and its null hypothesis could be rejected only after all the earlier ones had been."
        )
        return [order, *dict.fromkeys(run.design.protocol() for run in self.runs.values())]

    def recipe(self) -> Mapping[str, str]:
        return {f"Plan for {name}": run.design.plan.to_toml() for name, run in self.runs.items()}

    def fields(self) -> Mapping[str, Any]:
        endpoints = [fields | {"alone": self.runs[fields["name"]]} for fields in self._endpoint_fields()]
        return {"endpoints": endpoints, "harm": self.harm, "alpha": self.alpha, "explanation": self.summary()}


@public()
def hierarchy(plans: PlanLike | Sequence[PlanLike], endpoints: Mapping[str, TableLike]) -> Hierarchy:
    """Test several endpoints or analysis sets in a fixed sequence (hierarchically), each at the full alpha.

    Args:
        plans: One plan for all the endpoints, or one for each.
        endpoints: Each name with its table of analyses, in the order of testing.

    Returns:
        Each endpoint's decision and adjusted p-value.

    Examples:
        >>> from casesplit import example, read_plan
        >>> hierarchy(read_plan(example("pfizer.toml")), {"first": [(20, 42)], "second": [(0, 62)]}).decisions
        {'first': 'continue', 'second': 'not tested'}
    """
    listed = list(plans) if isinstance(plans, Sequence) and not isinstance(plans, str) else [plans]
    if not endpoints or len(listed) not in (1, len(endpoints)):
        problem = f"there are {len(listed)} plans for {len(endpoints)} endpoints"
        raise InputError(problem, "give one plan, or one for each", "plans")
    if any(as_plan(plan).lists_endpoints for plan in listed):
        raise InputError(
            "hierarchy takes plans with one endpoint", "use monitor for a plan with [[endpoints]]", "plans"
        )
    designs = [sole_design(plan) for plan in listed]
    if len(designs) == 1:
        designs *= len(endpoints)
    entries = {
        name: EndpointLooks(design, monitor_endpoint(design, table).looks)
        for design, (name, table) in zip(designs, endpoints.items(), strict=True)
    }
    alpha = max(design.plan.alpha for design in designs)
    graph = Graph.fixed_sequence([design.plan.alpha / alpha for design in designs])
    alphas = dict(zip(graph.weight_caps.round(12).tolist(), [design.plan.alpha for design in designs], strict=True))
    return Hierarchy(with_stops_respected(GraphicalTest(entries, graph, alphas.__getitem__)))
