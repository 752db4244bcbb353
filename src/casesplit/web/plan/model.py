"""Every key that a plan file may have, as one model for the form to walk. It never validates anything."""

import datetime
from collections.abc import Mapping
from dataclasses import replace
from operator import attrgetter
from typing import Any, Literal

from pydantic import BaseModel, Field, create_model

import casesplit as cs
from casesplit.cohorts.build import MODELS
from casesplit.core.errors import READING_KEYWORDS
from casesplit.core.options import Option, declared
from casesplit.data.settings import SECTION_SETTINGS
from casesplit.inference.confidence.methods import METHODS
from casesplit.plan.endpoint import EndpointPlan
from casesplit.plan.scenario import Scenario
from casesplit.plan.sections import EndpointKeys, TrialKeys
from casesplit.sequential.schema import Section
from casesplit.web.fields import option_label

COHORT_METHODS = (*METHODS, *MODELS)
_FUNCTIONS = {
    "data": "cohort",
    "safety": "safety.events",
    "reactions": "safety.reactions",
    "immunogenicity": "immunogenicity.analyze",
    "surveillance": "safety.surveillance",
}
_HELP = {"randomised": "The date of randomisation."}
_TYPES: dict[str, Any] = {
    "flag": bool,
    "count": int,
    "number": float,
    "percent": float,
    "ratio": float,
    "duration": float,
    "date": datetime.date,
    "other": Mapping[str, str],
}


def _key(option: Option) -> tuple[Any, Any]:
    kind = Literal[option.choices] if option.choices else _TYPES.get(option.kind, str)
    help = "The file's name." if option.kind == "table" else option.help
    info = Field(option.default_text or None, title=option_label(option), description=help)
    return kind | tuple[kind, ...] if option.many else kind, info  # type: ignore[valid-type]


def _section(name: str) -> type[BaseModel]:
    """A section that holds a function's keywords. Each key is described as the function describes it."""
    settings = SECTION_SETTINGS[name]
    keys, function = declared(settings), attrgetter(_FUNCTIONS[name])(cs)
    options = {key: replace(keys[key], kind="table") for key in settings.FILES}
    options |= {key: option for key, option in declared(function).items() if key in keys}
    options |= {key: declared(cs.Source)[key] for key in READING_KEYWORDS if key in keys}
    options |= {key: replace(option, help=_HELP.get(key, "")) for key, option in keys.items() if key not in options}
    if name == "data":
        options["method"] = replace(options["method"], choices=COHORT_METHODS)
    fields: dict[str, Any] = {key: _key(option) for key, option in options.items()}
    return create_model(name, __base__=Section, **fields)


def _joined(name: str, *models: type[BaseModel], **sections: Any) -> type[BaseModel]:
    fields = {key: info for model in models for key, info in model.model_fields.items()}
    keys: dict[str, Any] = {
        key: (sections[key], Field(None, description=info.description)) if key in sections else (info.annotation, info)
        for key, info in fields.items()
    }
    return create_model(name, __base__=Section, **keys)


_SECTIONS = {name: _section(name) for name in SECTION_SETTINGS}
_ENDPOINT = _joined("Endpoint", EndpointKeys, EndpointPlan, data=_SECTIONS["data"])
WHOLE_PLAN = _joined("WholePlan", EndpointPlan, TrialKeys, **_SECTIONS, endpoints=tuple[_ENDPOINT, ...])  # type: ignore[valid-type]
# The keys that say when the cases come. The boundaries depend on them only where the analysis is at a date.
SCENARIO_KEYS = tuple(key for key in Scenario.model_fields if key != "analysis_at")
PLAN_KEYS = tuple(sorted(WHOLE_PLAN.model_fields, key=SCENARIO_KEYS.__contains__))
# The keys that the boundaries and the decisions depend on.
DESIGN_KEYS = (
    *(key for key in EndpointPlan.model_fields if key not in SCENARIO_KEYS),
    *("endpoints", "arms", "share_alpha", "co_primary", "look_back"),
)
# What an endpoint has besides its place in the trial.
OVERRIDES = frozenset({*EndpointPlan.model_fields, "data"})
