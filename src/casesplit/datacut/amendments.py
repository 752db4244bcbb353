"""What has changed between two versions of a plan, and whether a running trial can take it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from casesplit.cohorts.records.layout import COLUMN_ROLES
from casesplit.core.errors import InputError, quoted
from casesplit.core.options import codes
from casesplit.data.columns import spelling
from casesplit.datacut.sections.interface import SECTION_TITLES
from casesplit.plan.data_keys import FILE_KEYS
from casesplit.plan.endpoint import EndpointPlan
from casesplit.plan.plan import Plan
from casesplit.plan.scenario import Scenario


def _flat(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _flat(item, f"{path}.{key}" if path else key)
    elif value is not None:
        yield path, list(value) if isinstance(value, tuple) else value


def _of_data(section: str, keys: Mapping[str, Any], read: Mapping[str, str]) -> dict[str, Any]:
    """The keys of a section such as [data] that bear on an analysis, which had `read` these headings for these roles.

    A file's name does not. Nor does naming the column that a role already had, or ignoring one that had none.
    """
    roles = {role: spelling(heading) for role, heading in read.items()}

    def new_roles(named: Mapping[str, Any]) -> dict[str, Any]:
        role_of = {key: COLUMN_ROLES[key].key if key in COLUMN_ROLES else key for key in named}
        return {key: value for key, value in named.items() if roles.get(role_of[key]) != spelling(str(value))}

    kept = {key: key in FILE_KEYS[section] or value for key, value in new_roles(keys).items() if key != "confirm"}
    ignored = sorted(heading for heading in codes(keys.get("ignore")) if spelling(heading) in roles.values())
    return kept | {"ignore": ignored, "columns": new_roles(keys.get("columns", {}))}


def _meaning(plan: Plan, columns: Mapping[str, Mapping[str, str]]) -> dict[str, Any]:
    """Each key's value by its path, but for [report] and the other keys that may differ from cut to cut."""
    sections = plan.sections
    trial = sections.model_dump(exclude={*FILE_KEYS, "report", "endpoints", "arms"}) | {"alpha": plan.alpha}
    trial |= {"arms": {arm.name: arm.model_dump() for arm in sections.arms}, "endpoints": list(plan.endpoints)}
    trial |= {name: _of_data(name, getattr(sections, name), {}) for name in SECTION_TITLES if name in FILE_KEYS}
    if not plan.endpoints:
        trial |= plan.allocation.model_dump() | {"data": _of_data("data", sections.data, {})}
    meaning = dict(_flat(trial, ""))
    for name, endpoint in plan.endpoints.items():
        data = _of_data("data", endpoint.data, columns.get(name, {}))
        keys = endpoint.keys.model_dump() | endpoint.plan.model_dump() | {"data": data}
        meaning |= {f"{name}: {key}": value for key, value in _flat(keys, "")}
    return meaning


def changes(old: Plan, new: Plan, columns: Mapping[str, Mapping[str, str]]) -> list[str]:
    """Each changed key. One that changed for every endpoint is listed once, and a new endpoint by its name.

    `columns` has each endpoint's heading for each role, under the old plan.
    """
    before, after = _meaning(old, columns), _meaning(new, columns)
    paths = [path for path in {**before, **after} if before.get(path) != after.get(path)]
    kept, changed = [name for name in new.endpoints if name in old.endpoints], []
    for path in paths:
        name, _, key = path.rpartition(": ")
        if name and name not in kept:
            changed.append(f"{name}: {'added' if name in new.endpoints else 'removed'}")
        else:
            changed.append(key if all(f"{other}: {key}" in paths for other in kept) else path)
    return list(dict.fromkeys(changed))


def _test_of(plan: EndpointPlan) -> dict[str, Any]:
    return plan.model_dump(exclude=set(Scenario.model_fields) - {"analysis_at"})


def same_tests(old: Plan, new: Plan) -> list[str]:
    """The endpoints whose designs stand, since only their calendar or their data changed, if anything."""
    both = [name for name in new.endpoints if name in old.endpoints]
    same = [name for name in both if _test_of(old.endpoints[name].plan) == _test_of(new.endpoints[name].plan)]
    return [name for name in same if new.endpoints[name].keys.follows in (None, *same)]


def _share_alike(old: Plan, new: Plan) -> bool:
    """Whether the old endpoints have the same graph among themselves, and can get no other weights than before."""
    places = [list(new.endpoints).index(name) for name in old.endpoints]
    pairs = [
        (old.graph.weights, new.graph.weights[places]),
        (old.graph.transitions, new.graph.transitions[np.ix_(places, places)]),
        (old.graph.weight_caps, new.graph.weight_caps[places]),
        *zip(old.graph.possible_weights, [new.graph.possible_weights[place] for place in places], strict=True),
    ]
    return all(np.array_equal(before, after) for before, after in pairs)


def require_allowed(old: Plan, new: Plan) -> None:
    """Once efficacy has been analysed, alpha is spent on certain hypotheses. An amendment cannot take that back."""
    remedy = "that cannot be amended once efficacy has been analysed, though the schedule, rules and data can"
    if gone := [name for name in old.endpoints if name not in new.endpoints]:
        raise InputError(f"the endpoint {quoted(gone[0])} is no longer in the plan", remedy, "endpoints")
    fixed = {
        "alpha": old.alpha == new.alpha,
        "co_primary": old.sections.co_primary == new.sections.co_primary,
        "look_back": old.sections.look_back == new.sections.look_back,
        "the sharing of alpha": _share_alike(old, new),
    }
    for name, before in old.endpoints.items():
        after = new.endpoints[name]
        fixed[f"the null of {quoted(name)}"] = before.plan.nulls == after.plan.nulls
        fixed[f"the arm of {quoted(name)}"] = before.arm == after.arm
        fixed[f"the count key of {quoted(name)}"] = before.plan.count == after.plan.count
        fixed[f"the statistic of {quoted(name)}"] = before.plan.success.test == after.plan.success.test
        fixed[f"whether futility is binding for {quoted(name)}"] = before.plan.binding == after.plan.binding
        fixed[f"the follows key of {quoted(name)}"] = before.keys.follows == after.keys.follows
    for what, same in fixed.items():
        if not same:
            raise InputError(f"{what} has changed", remedy, "amend")
