"""What a change of one field does to the plan. Only keys that the change makes meaningless go with it."""

from collections.abc import Mapping, Sequence
from typing import Any

from casesplit.web.plan_fields import RULE, PlanField, rules_of
from casesplit.web.plan_text import KeyPath, keys_of, value_at, with_value, without

_OPTIMAL = "optimal"


def edited(text: str, field: PlanField, typed: str, example: Mapping[str, Any]) -> str:
    """`example` holds the keys of the example that the plan was begun from, if any."""
    value = field.value(typed)
    if field.path[-1] == RULE:
        return _with_rule(text, field, value)
    changed = with_value(text, field.path, value)
    if field.path[-1] == "looks":
        return _for_other_looks(changed, field.path[:-1], value_at(keys_of(text), field.path), value, example)
    return changed


def _with_rule(text: str, field: PlanField, rule: str | None) -> str:
    section, model = field.path[:-1], rules_of(field.shape).get(rule or "")
    old = value_at(keys_of(text), section)
    if model is None:
        return without(text, section)
    text = with_value(text, field.path, rule)
    for key, value in old.items() if isinstance(old, dict) else ():
        # A function's name means something to one family of rules only.
        is_foreign = key in ("function", "parameter") and rule != old.get(RULE, rule)
        if key not in model.model_fields or (is_foreign and value is not None):
            text = without(text, (*section, key))
    futility = (*section[:-1], "futility")
    given = value_at(keys_of(text), (*futility, RULE))
    # The optimal rule sets both bounds, so no other futility rule goes with it, nor it with another.
    if section[-1] == "success" and given and (given == _OPTIMAL) != (rule == _OPTIMAL):
        text = without(text, futility)
    return text


def _for_other_looks(text: str, where: KeyPath, before: Any, after: Any, example: Mapping[str, Any]) -> str:
    """Look numbers for futility go if they were the example's, or if they only said "each interim look"."""
    if _count(before) == _count(after):
        return text
    path = (*where, "futility", "at")
    at = value_at(keys_of(text), path)
    is_each = isinstance(count := _count(before), int) and at == list(range(1, count))
    return without(text, path) if is_each or at == value_at(example, path) else text


def _count(looks: Any) -> Any:
    return len(looks) if isinstance(looks, Sequence) and not isinstance(looks, str) else looks
