"""The plan of a trial: its endpoints, and the graph by which they share alpha."""

import copy
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from casesplit.core.defaults import DEFAULT_ALPHA
from casesplit.core.errors import READING_KEYWORDS, InputError, quoted, suggestion
from casesplit.core.options import codes, public
from casesplit.core.percent import Percent, probability
from casesplit.data.settings import SECTION_SETTINGS, DataSettings
from casesplit.plan import checks
from casesplit.plan.data_keys import FILE_KEYS, mistakes_in
from casesplit.plan.endpoint import Allocation, Endpoint, EndpointPlan
from casesplit.plan.file import as_toml, parse_keys, read_keys, with_changes
from casesplit.plan.mistakes import fill, refusal
from casesplit.plan.sections import Arm, EndpointKeys, ReportKeys, Study, TrialKeys
from casesplit.plan.synonyms import synonym
from casesplit.priors.base import Prior
from casesplit.sequential.multiplicity import Graph

SOLE_ENDPOINT = "Primary"

_OTHER_SECTIONS = tuple(section for section in SECTION_SETTINGS if section != "data")
# The keys of [data] that say who is in the trial. The rest are about cases.
_ABOUT_PARTICIPANTS = ("table", "adsl", "arm", "vaccine", "control", "id", "randomised", "doses", *READING_KEYWORDS)

_Section: TypeAlias = Mapping[str, Any]


class Plan:
    """A trial's plan. Its keywords are the keys of the plan file, with each section as a dict.

    A plan that lists no `endpoints` has one, called Primary, unless it is only about immunogenicity or safety. A key
    that is None has its default. The first endpoint's keys, such as `looks`, can be read as attributes of the plan.

    Args:
        folder: Where the files that the plan names are.
        target_ve: The VE under the alternative hypothesis, at which power is computed.
        null_ve: The VE under the null hypothesis; 30% by default. A VE may be written as a risk ratio: "RR 1.5".
        margins: Further null VEs, tested in a fixed sequence with `null_ve`, from the lowest.
        scale: "risk ratio" words the results as a harm; by default they are "efficacy".
        ratio: The vaccine : control allocation ratio; 1 by default.
        alpha: The one-sided familywise type I error; 0.025 by default.
        power: The power wanted at the target VE; 0.9 by default.
        looks: The number of analyses, the final one included; the cases at each; or "every" case. 1 by default.
        count: Whether the analyses are timed by "all" cases, the default, or by "control" cases.
        timing: With a number of analyses, the information fraction of each.
        enrolled: The participants randomised at each analysis, if enrolment sets its time.
        cases: The number of cases at the final analysis. By default it is solved for.
        min_cases: No analysis with fewer cases is tested.
        max_cases: The most cases allowed when solving for their number.
        as_written: If analyses depart from the plan, keep the stated boundaries, and report the type I error.
        design_prior: One or more priors over which to average the power.
        assurance: In place of `power`, the probability of success that is wanted under the first design prior.
        success: The efficacy boundary: its rule and that rule's keys.
        futility: The futility boundary: its rule and that rule's keys.
        harm: The harm boundary.
        conditions: What the data must include before an analysis is held.
        clusters: The size and variation of the clusters, in a trial that randomises them.
        endpoints: Each endpoint's name and weight, with any key in which it differs from the top of the plan.
        **sections: The other keys, such as `enrolment`, `incidence`, `analysis_at`, `data` and `arms`.

    Attributes:
        endpoints: Each endpoint by name, with its own `plan`.
        alpha: The familywise one-sided alpha; in a platform trial, that of each arm.
        allocation: The trial's ratio and enrolment.

    Examples:
        >>> Plan(target_ve="60%", looks=3, success={"rule": "spending", "function": "pocock"}).null_ve
        0.3
        >>> halves = [{"name": "Any", "weight": 0.5}, {"name": "Severe", "weight": 0.5, "null_ve": "0%"}]
        >>> Plan(target_ve="60%", endpoints=halves).endpoints["Severe"].plan.alpha
        0.0125
    """

    def __init__(
        self,
        folder: str | Path = ".",
        /,
        *,
        target_ve: Percent | None = None,
        null_ve: Percent | None = None,
        margins: Percent | Sequence[Percent] | None = None,
        scale: str | None = None,
        ratio: float | None = None,
        alpha: Percent | None = None,
        power: Percent | None = None,
        looks: int | Sequence[int] | str | None = None,
        count: str | None = None,
        timing: Sequence[Percent] | None = None,
        enrolled: Sequence[int] | None = None,
        cases: int | None = None,
        min_cases: int | None = None,
        max_cases: int | None = None,
        as_written: bool | None = None,
        design_prior: str | Prior | Sequence[str | Prior] | None = None,
        assurance: Percent | None = None,
        success: _Section | None = None,
        futility: _Section | None = None,
        harm: _Section | None = None,
        conditions: _Section | None = None,
        clusters: _Section | None = None,
        endpoints: Sequence[_Section] | None = None,
        **sections: Any,
    ) -> None:
        named = {key: value for key, value in locals().items() if key in (*EndpointPlan.model_fields, "endpoints")}
        self.folder = Path(folder).expanduser().absolute()
        self.keys = copy.deepcopy({key: value for key, value in (named | sections).items() if value is not None})
        self._inherited = _without(self.keys, TrialKeys.model_fields)
        entries = []
        if _has_efficacy(self.keys):
            entries = self.keys.get("endpoints", [{"name": SOLE_ENDPOINT}])
            checks.require_within_limits(entries)
        self._overrides = [_without(entry, EndpointKeys.model_fields) for entry in entries]
        self.sections = self._read_sections(entries)
        self.alpha = self._familywise_alpha()
        self._data: list[_Section] = [{**self.sections.data, **entry.data} for entry in self.sections.endpoints]
        self._arms = [codes(data.get("vaccine")) for data in self._data]
        self._families = [() if self.sections.share_alpha else arm for arm in self._arms]
        _refuse(checks.of_structure(self.sections, self._arms, self._families))
        self.graph = self._graph()
        self.endpoints = self._endpoints()
        self.allocation: EndpointPlan | Allocation = (
            self.primary.plan if entries else Allocation(**_without(self._inherited, ["alpha"]))
        )
        _refuse(checks.of_endpoints(self.endpoints, self.graph))
        _refuse(checks.of_arms(self.sections.arms, self.allocation.start_date))

    def _read_sections(self, entries: Sequence[_Section]) -> TrialKeys:
        """The keys that describe the whole trial, and each endpoint's place in it."""
        mistakes: list[InputError] = []
        for number, overrides in enumerate(self._overrides, start=1):
            mistakes += _unknown_keys(overrides, f"endpoints[{number}]")
        sections = TrialKeys.__new__(TrialKeys)
        listed = [_only(entry, EndpointKeys.model_fields) for entry in entries]
        try:
            fill(sections, _only(self.keys, TrialKeys.model_fields) | {"endpoints": listed})
        except InputError as error:
            raise refusal([*mistakes, *error.parts]) from None
        for section in SECTION_SETTINGS:
            mistakes += mistakes_in(section, getattr(sections, section), section)
        for number, entry in enumerate(sections.endpoints, start=1):
            mistakes += mistakes_in("data", entry.data, f"endpoints[{number}].data")
        for path, analyses in sections.listed_analyses().items():
            for number, analysis in enumerate(analyses, start=1):
                mistakes += mistakes_in("data", analysis.data, f"{path}[{number}].data")
        _refuse(mistakes)
        return sections

    def _familywise_alpha(self) -> float:
        try:
            return probability("alpha", self._inherited.get("alpha", DEFAULT_ALPHA))
        except InputError as error:
            if self.sections.endpoints and not self.lists_endpoints:
                EndpointPlan(**self._inherited)  # it refuses the alpha together with every other mistake
            raise refusal([InputError(error.problem, error.remedy, "alpha")]) from None

    def _graph(self) -> Graph:
        """The weights and transitions as stated. Endpoints with no weights are tested in a fixed sequence."""
        entries = self.sections.endpoints
        names = [entry.name for entry in entries]
        weights = np.array([entry.weight or 0.0 for entry in entries])
        transitions = np.array([[(entry.passes or {}).get(name, 0.0) for name in names] for entry in entries])
        for family in set(self._families):
            members = [index for index, other in enumerate(self._families) if other == family]
            if any(entries[index].weight is not None for index in members):
                continue
            weights[members[0]] = 1
            for index, next_index in pairwise(members):
                if entries[index].passes is None:
                    transitions[index, next_index] = 1
        caps = [
            probability(f"{name}'s alpha", overrides.get("alpha", self.alpha))
            for name, overrides in zip(names, self._overrides, strict=True)
        ]
        co_primary = tuple(index for index, name in enumerate(names) if name in self.sections.co_primary)
        graph = Graph(weights, transitions, np.array(caps) / self.alpha, co_primary, self.sections.look_back)
        _refuse(checks.of_graph(graph, names, self.alpha))
        return graph

    def _endpoints(self) -> dict[str, Endpoint]:
        """Each endpoint with the keys that it inherits, at the alpha that it is sized for."""
        endpoints: dict[str, Endpoint] = {}
        mistakes: dict[str, InputError] = {}
        for index, (entry, overrides) in enumerate(zip(self.sections.endpoints, self._overrides, strict=True)):
            share = float(self.graph.initial_weights[index] or self.graph.possible_weights[index][-1])
            keys = inherited(self._top_for(entry), overrides)
            if share != 1:
                keys["alpha"] = self.alpha_of(share)
            if entry.follows and "futility" not in overrides:
                keys.pop("futility", None)
            try:
                plan = EndpointPlan(**keys)
            except InputError as error:
                mistakes |= {str(part): part for part in _located(error, overrides, index, entry.name)}
                continue
            if "analyses" not in entry.model_fields_set:
                entry = entry.model_copy(update={"analyses": self.sections.analyses})
            sized = "looks" in overrides or "cases" in overrides
            endpoints[entry.name] = Endpoint(entry, plan, share, self._data[index], self._families[index], sized)
        _refuse(mistakes.values())
        return endpoints

    def _top_for(self, entry: EndpointKeys) -> _Section:
        """The keys that an endpoint inherits: those at the top, with the analyses of any endpoint that it follows."""
        for other, overrides in zip(self.sections.endpoints, self._overrides, strict=True):
            if other.name == entry.follows:
                return inherited(self._inherited, _only(overrides, ("looks", "timing", "enrolled")))
        return self._inherited

    def alpha_of(self, share: float) -> float:
        """A share of the trial's alpha, to 12 figures so that a third of 0.03 is 0.01."""
        return self.alpha if share == 1 else float(f"{self.alpha * share:.12g}")

    @contextmanager
    def about(self, endpoint: str) -> Iterator[None]:
        """Name the endpoint in any refusal that is raised within, if the plan lists its endpoints."""
        try:
            yield
        except InputError as error:
            if not self.lists_endpoints:
                raise
            raise error.within(f"endpoint {quoted(endpoint)}") from None

    @property
    def lists_endpoints(self) -> bool:
        """Whether results are shown endpoint by endpoint. A plan without [[endpoints]] shows just its one."""
        return "endpoints" in self.keys

    @property
    def primary(self) -> Endpoint:
        """The first endpoint."""
        self.require_efficacy()
        return next(iter(self.endpoints.values()))

    def require_efficacy(self) -> None:
        """Refuse a job that is about cases, if the plan is only about immunogenicity or safety."""
        if not self.endpoints:
            remedy = "give it a target_ve, or use it with run, which reports on its other sections"
            if self.sections.surveillance:
                remedy = "for its [surveillance], use it with safety surveillance"
            raise InputError("the plan has no efficacy endpoint", remedy, "target_ve")

    @property
    def data(self) -> DataSettings:
        """How the participants are read: as for the first endpoint or, with none, as the other sections have it."""
        if self.endpoints:
            return self.primary.settings
        keys = dict(self.sections.data)
        with_files = [name for name in reversed(_OTHER_SECTIONS) if FILE_KEYS[name]]
        others = [self.section(name) for name in with_files if getattr(self.sections, name)]
        if not keys.get("table") and not keys.get("adsl"):
            with_adsl = [{"adsl": other["adsl"]} for other in others if other.get("adsl")]
            keys = next(iter(with_adsl + [_only(other, _ABOUT_PARTICIPANTS) for other in others]), {}) | keys
        if "vaccine" not in keys:
            keys = next((_only(other, ("vaccine", "control")) for other in others if "vaccine" in other), {}) | keys
        if "vaccine" not in keys and "lots" in self.sections.immunogenicity:
            keys["vaccine"] = self.sections.immunogenicity["lots"]
        return DataSettings(**keys)

    def section(self, name: str) -> dict[str, Any]:
        """The keys of a section such as [safety]. Where it takes an ADSL and names none, it has that of [data]."""
        keys = dict(getattr(self.sections, name))
        if keys and "adsl" in FILE_KEYS[name] and "adsl" in self.sections.data:
            keys.setdefault("adsl", self.sections.data["adsl"])
        return keys

    def __getattr__(self, key: str) -> Any:
        if key.startswith("_") or "allocation" not in vars(self):
            raise AttributeError(key)
        return getattr(self.allocation, key)

    @property
    def study(self) -> Study:
        return self.sections.study

    @property
    def report(self) -> ReportKeys:
        return self.sections.report

    @cached_property
    def arms(self) -> dict[tuple[str, ...], Arm]:
        """Each vaccine arm that is compared with the control, by its codes."""
        listed: dict[tuple[str, ...], Arm] = {(arm.name,): arm for arm in self.sections.arms}
        return {
            arm: listed.get(arm) or Arm.model_validate({"name": (" + ".join(arm) or "Vaccine")[:100]})
            for arm in self._arms or list(listed) or [codes(self.data.vaccine)]
        }

    @property
    def files(self) -> list[str]:
        """The data files, as the plan names them."""
        supporting = [analysis.data for analyses in self.sections.listed_analyses().values() for analysis in analyses]
        named = [
            data.get(key) for data in [*(self._data or [self.sections.data]), *supporting] for key in FILE_KEYS["data"]
        ]
        named += [self.section(name).get(key) for name in _OTHER_SECTIONS for key in FILE_KEYS[name]]
        return list(dict.fromkeys(filter(None, named)))

    def changed(self, **keys: Any) -> "Plan":
        """A copy with other values at its top. A section given as a dict is merged, unless it names another rule."""
        return Plan(self.folder, **with_changes(self._stored_keys(), keys))

    def to_toml(self) -> str:
        """The text of a plan file."""
        return as_toml(self._stored_keys())

    def _stored_keys(self) -> dict[str, Any]:
        if self.lists_endpoints or not self.endpoints:
            return self.keys
        return self.primary.plan.given_keys() | _only(self.keys, TrialKeys.model_fields)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plan) and self._meaning() == other._meaning()

    def __hash__(self) -> int:
        return hash(tuple(self.endpoints))

    def _meaning(self) -> tuple[object, ...]:
        plans = [self.allocation, *(endpoint.plan for endpoint in self.endpoints.values())]
        return self.alpha, vars(self.sections), list(map(vars, plans))

    def __repr__(self) -> str:
        return f"Plan({', '.join(f'{key}={value!r}' for key, value in self.keys.items())})"


@public()
def read_plan(path: str | Path) -> Plan:
    """Read a plan file.

    Args:
        path: A TOML file.

    Returns:
        The plan. Every mistake in it is refused at once.

    Examples:
        >>> from casesplit import example
        >>> read_plan(example("pfizer.toml")).looks
        (32, 62, 92, 120, 164)
    """
    return Plan(Path(path).expanduser().parent, **read_keys(path))


def parse_plan(text: str, name: str = "the plan", folder: str | Path = ".") -> Plan:
    """The plan in a TOML text. `name` is what messages call it."""
    return Plan(folder, **parse_keys(text, name))


def _has_efficacy(keys: _Section) -> bool:
    """True unless the plan has a section such as [immunogenicity], and not one key that is about cases."""
    data = keys.get("data", {})
    about_cases = [
        _only(_without(keys, (*Allocation.KEYS, "alpha")), EndpointPlan.model_fields),
        _only(keys, ("endpoints", "analyses")),
        isinstance(data, Mapping) and _without(data, _ABOUT_PARTICIPANTS),
    ]
    return any(about_cases) or not _only(keys, _OTHER_SECTIONS)


def inherited(top: _Section, overrides: _Section) -> dict[str, Any]:
    """An endpoint's keys: its `overrides` over those at the `top` of the plan. `false` removes a section."""
    keys = dict(top)
    looks = keys.get("looks")
    if "enrolled" in overrides:
        keys = _without(keys, ("looks", "timing", "cases"))
    elif "looks" in overrides:
        keys = _without(keys, ("timing", "enrolled", "cases"))
    elif "cases" in overrides and isinstance(looks, list | tuple):
        # It keeps the information fractions of the top's analyses, with its own total.
        valid = all(isinstance(cases, int | float) and cases > 0 for cases in looks)
        keys |= {"looks": len(looks), "timing": [cases / looks[-1] for cases in looks] if valid else None}
    for key, value in overrides.items():
        both_sections = isinstance(keys.get(key), Mapping) and isinstance(value, Mapping)
        keys[key] = _joined_section(keys[key], value) if both_sections else value
    return {key: value for key, value in keys.items() if not (value is False and key in ("futility", "harm"))}


def _joined_section(top: _Section, overrides: _Section) -> dict[str, Any]:
    """The keys of the top's section carry over, unless they belong to another rule or say the same another way."""
    if any(overrides.get(key) not in (None, top.get(key)) for key in ("rule", "function")):
        top = _only(top, ("rule",))
    if "tail" in overrides or "false_alarm" in overrides:
        top = _without(top, ("tail", "false_alarm"))
    return {**top, **overrides}


def _only(keys: _Section, names: Container[str]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if key in names and value is not None}


def _without(keys: _Section, names: Container[str]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if key not in names and value is not None}


def _refuse(mistakes: Iterable[InputError]) -> None:
    if listed := list(mistakes):
        raise refusal(listed)


def _unknown_keys(overrides: _Section, path: str) -> Iterator[InputError]:
    for key in _without(overrides, EndpointPlan.model_fields):
        remedy = suggestion(key, [*EndpointKeys.model_fields, *EndpointPlan.model_fields])
        if key in TrialKeys.model_fields:
            remedy = "it belongs at the top of the file, above the first [section]"
        elif meant := synonym(key):
            remedy = meant.advice
        yield InputError(f"{path}.{key[:60]} is not a key of an endpoint", remedy, f"{path}.{key}")


def _located(error: InputError, overrides: _Section, index: int, name: str) -> Iterator[InputError]:
    """An endpoint's mistakes. One in a key from the top of the plan is the same for all, so it names no endpoint."""
    for part in error.parts:
        key = (part.field or "").partition(".")[0]
        if key in overrides or (overrides and part.field in ("target_ve", "alpha")):
            field = f"endpoints[{index + 1}].{part.field}"
            yield InputError(f"endpoint {quoted(name)}: {part.problem}", part.remedy, field)
        else:
            yield part
