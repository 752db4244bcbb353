"""The adverse events that a plan's [safety] section asks for: pooled, and for each vaccine arm."""

import datetime
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from casesplit.core.errors import READING_KEYWORDS, InputError, worded_by
from casesplit.core.options import declared
from casesplit.core.percent import probability
from casesplit.safety.adam_events import EventsByArm, PooledEvents, adam_events, pooled_events
from casesplit.trial.data_keys import FILE_KEYS, as_plan_key
from casesplit.trial.derivation import Derivation
from casesplit.trial.inputs import Inputs
from casesplit.trial.plan import TrialPlan

_IN_THE_PLAN = partial(as_plan_key, section="safety")


def _arguments(plan: TrialPlan, inputs: Inputs) -> dict[str, Any]:
    keys = {**{key: value for key, value in plan.sections.data.items() if key == "adsl"}, **plan.sections.safety}
    for key in FILE_KEYS["safety"]:
        if key not in keys:
            raise InputError(f"safety.{key} is missing", f"give the file of {key.upper()}", f"safety.{key}")
    tables = {"adae": inputs.source(keys["adae"], keys), "adsl": inputs.beside(keys["adsl"], keys)}
    return {key: value for key, value in keys.items() if key not in READING_KEYWORDS} | tables


def pooled(plan: TrialPlan, inputs: Inputs, cut: datetime.date | None) -> PooledEvents | None:
    if not plan.sections.safety:
        return None
    arguments = _arguments(plan, inputs)
    with worded_by(_IN_THE_PLAN):
        return pooled_events(**{key: arguments.get(key) for key in declared(pooled_events)} | {"cut": cut})


def by_arm(
    plan: TrialPlan, inputs: Inputs, derivation: Derivation, labels: Mapping[str, str], cut: datetime.date | None
) -> dict[str, EventsByArm]:
    """By the label of each vaccine arm that has opened. [safety] may give its own codes for a single one."""
    found: dict[str, EventsByArm] = {}
    for own in derivation.endpoints.values() if plan.sections.safety else ():
        if not own.compared or (label := " + ".join(labels[code] for code in own.vaccine)) in found:
            continue
        arguments = {"vaccine": own.vaccine, "control": own.control} | _arguments(plan, inputs)
        if len(plan.arms) > 1:
            arguments["vaccine"] = own.vaccine
        with worded_by(_IN_THE_PLAN):
            found[label] = adam_events(**arguments, cut=cut, names=(label, labels[own.control[0]]))
    return found


def rehearsed(plan: TrialPlan, everyone: PooledEvents | None, labels: Mapping[str, str]) -> dict[str, EventsByArm]:
    """The same tables with each person's arm drawn at random. No arm is read."""
    if everyone is None:
        return {}
    records, (*vaccines, control), keys = everyone.records, labels.values(), plan.sections.safety
    people, person = np.unique(records.person, return_inverse=True)
    arms = np.random.default_rng(1).permutation(np.arange(records.sizes[0]) % len(labels))
    own, sizes = arms[: people.size][person], np.bincount(arms, minlength=len(labels))
    level, fdr, method = (keys.get(key, declared(adam_events)[key].default) for key in ("level", "fdr", "method"))
    found = {}
    for place, label in enumerate(vaccines):
        rows = (own == place) | (own == len(vaccines))
        chosen = replace(
            records,
            person=records.person[rows],
            arm=(own[rows] != place).astype(np.int64),
            term=replace(records.term, codes=records.term.codes[rows]),
            organ_class=records.organ_class and replace(records.organ_class, codes=records.organ_class.codes[rows]),
            kinds={kind: marks[rows] for kind, marks in records.kinds.items()},
            sizes=(int(sizes[place]), int(sizes[-1])),
        )
        settings = probability("level", level), probability("fdr", fdr), method or "miettinen-nurminen"
        found[label] = EventsByArm(chosen, (label, control), everyone.min_risk, *settings)
    return found
