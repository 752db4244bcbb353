"""A whole trial with each endpoint's design, and the boundaries at each alpha that it may get."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from casesplit.core.arrays import evenly_spaced, floats
from casesplit.designs.case_count import solution_at
from casesplit.designs.endpoint_design import Design
from casesplit.designs.solved import AtAlpha, SolvedPlan
from casesplit.plan.endpoint import Endpoint, EndpointPlan
from casesplit.plan.plan import Plan
from casesplit.sequential.multiplicity import Graph

# A large graph can give an endpoint thousands of alphas. Tables show this many, spread over their range.
MAX_ALPHAS_SHOWN = 20


@dataclass(frozen=True, eq=False, repr=False)
class SolvedTrial:
    """Each of `designs` is at the alpha that its endpoint is sized for."""

    plan: Plan
    designs: Mapping[str, Design]

    @cached_property
    def graph(self) -> Graph:
        """The plan's graph, in which a rule that is stated in figures uses no more than the weight it was stated
        for.
        """
        endpoints = self.plan.endpoints.values()
        return self.plan.graph.capped(
            floats([1 if endpoint.plan.success.takes_alpha else endpoint.share for endpoint in endpoints])
        )

    @cached_property
    def alphas(self) -> dict[str, list[float]]:
        """Every alpha that each endpoint may be tested at, rising."""
        shares = zip(self.designs, self.graph.possible_weights, strict=True)
        return {name: [self.plan.alpha_of(share) for share in weights.tolist()] for name, weights in shares}

    @cached_property
    def without_rate(self) -> list[str]:
        """The endpoints whose cases come by another's analyses or by a date, at a rate that the plan does not give."""
        plan, names = self.plan, []
        for name, endpoint in plan.endpoints.items():
            if endpoint.keys.follows:
                leader = plan.endpoints[endpoint.keys.follows]
                known = _same_disease(endpoint, leader) or (_has_rate(plan, endpoint) and _has_rate(plan, leader))
            else:
                known = endpoint is plan.primary or endpoint.plan.analysis_at is None or _has_rate(plan, endpoint)
            if not known:
                names.append(name)
        return names

    @cached_property
    def without_power(self) -> list[str]:
        """Those of `without_rate` that do not state the cases that they expect, either."""
        endpoints = [self.plan.endpoints[name] for name in self.without_rate]
        return [endpoint.name for endpoint in endpoints if not (endpoint.keys.follows and endpoint.sized)]

    @property
    def powers(self) -> dict[str, float | None]:
        """Each endpoint's power at the alpha that it is sized for, or None where its number of cases is unknown."""
        return {name: None if name in self.without_power else design.power for name, design in self.designs.items()}

    @cached_property
    def at_alphas(self) -> dict[str, list[AtAlpha]]:
        """Each endpoint's boundaries and error rates at the alphas that tables show. An unknown power is NaN."""
        by_endpoint = {}
        for name, design in self.designs.items():
            alphas = self.alphas[name]
            shown = evenly_spaced(len(alphas), MAX_ALPHAS_SHOWN)
            by_endpoint[name] = [design.at_alpha(alphas[index]) for index in shown]
            if name in self.without_power:
                by_endpoint[name] = [at._replace(power=np.nan) for at in by_endpoint[name]]
        return by_endpoint

    @property
    def unmoved(self) -> list[str]:
        """The endpoints to which more alpha may be recycled than their rule can use."""
        pairs = zip(self.designs, self.plan.graph.possible_weights, self.graph.possible_weights, strict=True)
        return [name for name, uncapped, capped in pairs if uncapped[-1] > capped[-1]]

    @cached_property
    def tightened(self) -> list[str]:
        """The endpoints whose stated boundaries had to give way to their share of alpha."""
        names = []
        for name, design in self.designs.items():
            plan, rule = design.plan, design.plan.success
            if must_keep_to_share(plan, self.plan.alpha) and not rule.takes_alpha and not rule.searched:
                as_stated = SolvedPlan(plan, solution_at(plan, design.bounds.cases).bounds)
                if not as_stated.meets_alpha:
                    names.append(name)
        return names

    @property
    def alpha(self) -> float:
        """The most that the familywise error can be: the plan's alpha, unless a stated rule exceeds its share."""
        return self.plan.alpha * max(
            design.stated_alpha / design.plan.alpha if design.exceeds_alpha else 1 for design in self.designs.values()
        )

    def frozen(self) -> dict[str, dict[str, Any]]:
        return {name: design.frozen() for name, design in self.designs.items()}


def _has_rate(plan: Plan, endpoint: Endpoint) -> bool:
    """Whether the plan gives the control rate of this endpoint's disease. The rate at its top is the primary's."""
    entries = zip(plan.endpoints.values(), plan.keys["endpoints"], strict=True)
    rated = [other for other, keys in entries if _gives_rate(keys)]
    if _gives_rate(plan.keys):
        if plan.primary in rated:
            return True  # the primary has a rate apart, so the top's was written for the others
        rated.append(plan.primary)
    return any(other is endpoint or _same_disease(other, endpoint) for other in rated)


def _gives_rate(keys: Mapping[str, Any]) -> bool:
    tables = [place.get("incidence") or {} for place in (keys, *keys.get("regions", ()))]
    return any("control_rate" in table or "periods" in table for table in tables)


def _same_disease(first: Endpoint, second: Endpoint) -> bool:
    """Whether two endpoints count the same cases among controls: in two vaccine arms, or against two margins."""
    alike = {**first.data, "vaccine": None} == {
        **second.data,
        "vaccine": None,
    } and first.keys.within == second.keys.within
    return alike and (first.arm != second.arm or "table" in first.data)


def must_keep_to_share(plan: EndpointPlan, familywise: float) -> bool:
    """Whether a stated rule gives way to its endpoint's share of alpha.

    Alone, a stated rule stands whatever it spends. With part of the alpha, it would spend another endpoint's.
    """
    return plan.alpha < familywise and not plan.as_written and plan.success.test == "exact"
