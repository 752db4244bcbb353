"""What can be wrong between the endpoints of a plan."""

import datetime
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from casesplit.core.errors import InputError, quoted, quoted_list
from casesplit.core.rounding import stated
from casesplit.plan.endpoint import Endpoint, number_of_looks
from casesplit.plan.scenario import month_of
from casesplit.plan.sections import Arm, TrialKeys
from casesplit.sequential.multiplicity import Graph

# A graph's shares of alpha are found for every set of successes, and 20 endpoints have a million sets.
MAX_SHARING_ALPHA = 20
MAX_ENDPOINTS = 100
MAX_ARMS = 20
_ROUNDING = 1e-9


def require_within_limits(entries: Any) -> None:
    if not isinstance(entries, list | tuple) or not entries or not all(isinstance(e, Mapping) for e in entries):
        raise InputError("endpoints is not a list of endpoints", "start each one with [[endpoints]]", "endpoints")
    if len(entries) > MAX_ENDPOINTS:
        remedy = f"the limit is {MAX_ENDPOINTS}, of which {MAX_SHARING_ALPHA} may share alpha, in {MAX_ARMS} arms"
        raise InputError(f"the plan has {len(entries):,} endpoints", remedy, "endpoints")


def _mistake(place: int, key: str, problem: str, remedy: str) -> InputError:
    field = f"endpoints[{place + 1}].{key}"
    return InputError(f"{field} {problem}", remedy, field)


def of_structure(
    keys: TrialKeys, arms: Sequence[tuple[str, ...]], families: Sequence[tuple[str, ...]]
) -> Iterator[InputError]:
    """Mistakes in the arms, the weights and the names by which endpoints refer to each other."""
    if (count := max(len(set(arms)), len(keys.arms))) > MAX_ARMS:
        yield InputError(f"the plan has {count} vaccine arms", f"the limit is {MAX_ARMS}", "arms")
    if (count := max(Counter(families).values(), default=0)) > MAX_SHARING_ALPHA:
        yield InputError(f"{count} endpoints share alpha", f"the limit is {MAX_SHARING_ALPHA}", "endpoints")
    if len(set(arms)) > 1 and () in arms:
        yield _mistake(arms.index(()), "data.vaccine", "is missing", "other endpoints name their arm, so name its own")
    for place, arm in enumerate(keys.arms, start=1):
        if keys.endpoints and (arm.name,) not in arms:
            problem = f"arms[{place}].name is {quoted(arm.name)}, which is no endpoint's data.vaccine"
            yield InputError(problem, "give it an endpoint, or remove it", f"arms[{place}].name")
    for family in dict.fromkeys(families):
        given = [
            entry.weight for entry, its_family in zip(keys.endpoints, families, strict=True) if its_family == family
        ]
        total = sum(filter(None, given))
        all_zero = not total and any(weight is not None for weight in given)
        if total > 1 + _ROUNDING or all_zero:
            whose = f" of {quoted_list(family)}" if family else ""
            remedy = "they are shares of alpha, and must add up to more than 0 and at most 1"
            if total > 1 and len(set(arms)) > 1 and not family:
                remedy += ". For a platform, where each arm has its own alpha, write share_alpha = false"
            yield InputError(f"the weights{whose} add up to {total:.10g}", remedy, "endpoints")
    yield from _of_names(keys, arms, families)


def _of_names(
    keys: TrialKeys, arms: Sequence[tuple[str, ...]], families: Sequence[tuple[str, ...]]
) -> Iterator[InputError]:
    """Mistakes in the names under co_primary, passes, follows, within and harm_cases."""
    places = {entry.name: place for place, entry in enumerate(keys.endpoints)}
    known = f"the endpoints are {quoted_list(list(places), MAX_SHARING_ALPHA)}"
    for name in keys.co_primary:
        if name not in places:
            yield InputError(f"co_primary names {quoted(name)}", known, "co_primary")
    for place, entry in enumerate(keys.endpoints):
        named = [("passes", name) for name in entry.passes or ()]
        named += [(key, name) for key in ("follows", "within", "harm_cases") if (name := getattr(entry, key))]
        for key, name in named:
            if name not in places:
                yield _mistake(place, key, f"names {quoted(name)}", known)
            elif name == entry.name:
                yield _mistake(place, key, "names the endpoint itself", "name another, or remove it")
            elif key == "passes" and families[places[name]] != families[place]:
                remedy = "with share_alpha = false each arm keeps its own alpha"
                yield _mistake(place, key, f"names {quoted(name)}, which is another arm's", remedy)
            elif key in ("within", "harm_cases") and arms[places[name]] != arms[place]:
                yield _mistake(place, key, f"names {quoted(name)}, which is another arm's", "name one of its own arm")
            elif key == "follows" and (leader := keys.endpoints[places[name]].follows):
                remedy = "name an endpoint that has analyses of its own"
                yield _mistake(place, key, f"names {quoted(name)}, which itself follows {quoted(leader)}", remedy)
        outer = entry
        for _ in places:  # so many steps outwards reach the widest endpoint, unless there is a circle
            outer = keys.endpoints[places.get(outer.within or "", places[outer.name])]
        if outer.within in places and outer.within != outer.name:
            yield _mistake(place, "within", "leads round in a circle", "the widest endpoint is within no other")
        if (total := sum((entry.passes or {}).values())) > 1 + _ROUNDING:
            yield _mistake(
                place, "passes", f"adds up to {total:.10g}", "these are shares of its alpha, at most 1 in all"
            )


def of_graph(graph: Graph, names: Sequence[str], alpha: float) -> Iterator[InputError]:
    """Endpoints that may get more than the trial's alpha, or none."""
    for place, name in enumerate(names):
        if graph.weight_caps[place] > 1 + _ROUNDING:
            remedy = f"it is the most that this endpoint may get, within the trial's {alpha:g}"
            yield _mistake(place, "alpha", f"is {graph.weight_caps[place] * alpha:g}", remedy)
        if not graph.possible_weights[place].size:
            remedy = "give it a weight, or transfer alpha to it from an endpoint that has some"
            yield _mistake(place, "weight", f"is 0, and no alpha can reach {quoted(name)}", remedy)


def of_endpoints(endpoints: Mapping[str, Endpoint], graph: Graph) -> Iterator[InputError]:
    """Mistakes that show only once each endpoint has its keys."""
    for place, endpoint in enumerate(endpoints.values()):
        plan = endpoint.plan
        if plan.nulls[-1] > plan.null_ve and graph.transitions[place].any():
            problem = f"tests {stated(plan.nulls[-1])} with the alpha that {quoted(endpoint.name)} transfers to others"
            yield _mistake(place, "margins", problem, "write each margin as an endpoint with its own null_ve")
        highest = max(getattr(plan.success, "levels", None) or [0])
        # Exact boundaries are tightened to the endpoint's share of alpha, but an asymptotic test's cannot be.
        is_asymptotic = plan.success.test != "exact"
        if is_asymptotic and endpoint.share < 1 and highest > plan.alpha and not plan.as_written:
            problem = f"has {highest:g}, above this endpoint's alpha of {plan.alpha:g}"
            yield _mistake(
                place, "success.levels", problem, "state the levels for its share, or write as_written = true"
            )
        awaited = plan.conditions is not None and plan.conditions.harm_cases is not None
        uses_other_cases = plan.harm.watches == "other" if plan.harm else awaited
        if endpoint.keys.harm_cases and not uses_other_cases:
            yield _mistake(place, "harm_cases", "names other cases", 'write watches = "other" in its harm section')
        yield from _of_conditions(endpoint, endpoints)
        if leader := endpoints.get(endpoint.keys.follows or ""):
            looks = number_of_looks(leader.plan)
            if endpoint.sized and number_of_looks(plan) != looks:
                problem = f"does not match {quoted(leader.name)}, which it follows"
                wanted = "its total as cases" if looks == "every" else f"looks = {looks}"
                yield _mistake(place, "looks", problem, f"give it {wanted}, or leave looks out")


def of_arms(arms: Sequence[Arm], start: datetime.date | None) -> Iterator[InputError]:
    """Arms that close before they open."""
    for place, arm in enumerate(arms, start=1):
        if arm.opens is not None and arm.closes is not None:
            dated = isinstance(arm.opens, datetime.date) and isinstance(arm.closes, datetime.date)
            origin = datetime.date.min if dated else start
            if month_of(arm.closes, origin, day_end=True) <= month_of(arm.opens, origin):
                problem = f"arms[{place}].closes is {arm.closes}, and it opens at {arm.opens}"
                yield InputError(problem, "it must close later", f"arms[{place}].closes")


def _of_conditions(endpoint: Endpoint, endpoints: Mapping[str, Endpoint]) -> Iterator[InputError]:
    """Conditions that name an endpoint which the plan does not have."""
    for key in ("cases", "min_estimate"):
        for name in getattr(endpoint.plan.conditions, key, None) or ():
            if name not in endpoints:
                remedy = f"the endpoints are {quoted_list(list(endpoints), MAX_SHARING_ALPHA)}"
                yield InputError(f"conditions.{key} names {quoted(name)}", remedy, f"conditions.{key}")
