"""Every mistake in a plan at once, each with its key."""

import copy
import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import takewhile
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from casesplit.core.errors import InputError, quoted, suggestion
from casesplit.plan.synonyms import Synonyms, synonym
from casesplit.sequential.schema import Conflict, Section

_MOST_LISTED = 30
_MOST_PRUNINGS = 6  # as deep as sections go
# Elsewhere a synonym may mean something else: under [clusters], k is a coefficient of variation.
_SECTIONS_WITH_SYNONYMS = (["success"], ["futility"], ["enrolment"], ["incidence"], ["study"])
_NOT_A_SECTION = ("model_type", "model_attributes_type", "tuple_type", "union_tag_not_found")
_RULES = {
    "int_type": "it must be a whole number, without quotation marks",
    "float_type": "it must be a number, without quotation marks",
    "bool_type": "it must be true or false",
    "tuple_type": "it must be a list in square brackets",
    "dict_type": "it must be a table such as {{ key = value }}",
    "model_type": "it must be a section with keys of its own",
    "model_attributes_type": "it must be a section with keys of its own",
    "less_than_equal": "the limit is {le:,}",
    "greater_than_equal": "it must be at least {ge:,}",
}


class PlanError(InputError):
    """Each of `parts` is one mistake, whose `field` is the key at fault, such as `success.final`."""


def refusal(mistakes: Sequence[InputError]) -> PlanError:
    """One error that lists the `mistakes`, and keeps each as a part. One that is repeated is listed once."""
    mistakes = list({str(mistake): mistake for mistake in mistakes}.values())
    if len(mistakes) == 1:
        return PlanError(mistakes[0].problem, mistakes[0].remedy, mistakes[0].field)
    listed = "".join(f"\n  {mistake}" for mistake in mistakes[:_MOST_LISTED])
    error = PlanError(f"the plan has {len(mistakes)} mistakes:{listed}")
    error._parts = tuple(mistakes)
    return error


def fill(section: Section, keys: Mapping[str, Any], stand_ins: Mapping[str, Any] | None = None) -> None:
    """Give a new section its keys, or refuse all that is wrong with them.

    `stand_ins` are values for the required keys, with which the rest can still be checked.
    """
    try:
        BaseModel.__init__(section, **keys)
    except ValidationError as error:
        raise refusal(_every_mistake(type(section), keys, error, stand_ins or {})) from None
    if mistakes := _conflicts(section, set()):
        raise refusal(mistakes)


def _within(section: Section, path: str = "") -> Iterator[tuple[str, Conflict]]:
    """The conflicts of a section and of every section inside it, each with the path of its section."""
    yield from ((path, conflict) for conflict in section.conflicts())
    for key, value in vars(section).items():
        if isinstance(value, Section):
            yield from _within(value, f"{path}{key}.")
        elif isinstance(value, tuple | list) and value and isinstance(value[0], Section):
            for position, item in enumerate(value, start=1):
                yield from _within(item, f"{path}{key}[{position}].")


def _conflicts(section: Section, refused: set[str]) -> list[InputError]:
    """The conflicts between a section's keys, bar those that involve a key whose value is already `refused`."""

    def is_refused(key: str) -> bool:
        return any(key == bad or key.startswith((f"{bad}.", f"{bad}[")) for bad in refused)

    return [
        InputError(path + conflict.problem, conflict.remedy, path + conflict.key)
        for path, conflict in _within(section)
        if not any(is_refused(path + key) for key in (conflict.key, *conflict.others))
    ]


class _KeyPath(NamedTuple):
    """Where a value lies. `section` holds its key, and `rivals` are the sections that its `rule` chose among."""

    steps: tuple[str | int, ...]
    section: type[Section]
    rivals: tuple[type[Section], ...]

    @property
    def names(self) -> list[str]:
        return [step for step in self.steps if isinstance(step, str)] or ["the plan"]

    @property
    def path(self) -> str:
        return "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step[:60]}" for step in self.steps)[1:]

    @property
    def synonym(self) -> Synonyms | None:
        """Our key, if this one is another word for it. `rate` under [incidence] is tried as "incidence rate"."""
        alone = len(self.steps) == 1 or self.names[:-1] in _SECTIONS_WITH_SYNONYMS
        return synonym(self.path) or (synonym(self.names[-1]) if alone else None)

    def beside(self, key: str) -> "_KeyPath":
        return self._replace(steps=(*self.steps[:-1], key))


def _place(model: type[Section], location: Sequence[str | int]) -> _KeyPath:
    """The key at the `location` of one of pydantic's errors, which has a rule's name after its section's."""
    steps: list[str | int] = []
    section = model
    inside: tuple[type[Section], ...] = (model,)
    rivals: tuple[type[Section], ...] = ()
    for step in location:
        if isinstance(step, str) and len(inside) > 1:
            rivals, inside = inside, tuple(rule for rule in inside if step in rule.choices("rule"))
            continue
        steps.append(step)
        if isinstance(step, str) and inside:
            section = inside[0]
            inside = _sections_of(section, step)
    return _KeyPath(tuple(steps), section, rivals)


def _sections_of(section: type[Section], key: str) -> tuple[type[Section], ...]:
    """The kinds of section that `key` may hold: none, one, or one for each rule."""

    def sections_in(annotation: Any) -> Iterator[type[Section]]:
        if isinstance(annotation, type) and issubclass(annotation, Section):
            yield annotation
        for part in get_args(annotation):
            yield from sections_in(part)

    return tuple(sections_in(section.model_fields[key].annotation)) if key in section.model_fields else ()


def _every_mistake(
    model: type[Section], keys: Mapping[str, Any], error: ValidationError, stand_ins: Mapping[str, Any]
) -> list[InputError]:
    """The bad values, and then the conflicts among the keys that are left when those are set aside."""
    mistakes = [mistake for details in error.errors() for mistake in _explained(model, details)]
    # A key that is missing only because it was given another name is one mistake, not two.
    renamed = {mistake.remedy for mistake in mistakes if mistake.problem.endswith("is not a key")}
    mistakes = [
        mistake for mistake in mistakes if not (mistake.problem.endswith("missing") and mistake.remedy in renamed)
    ]
    refused: set[str] = set()
    remaining = dict(keys)
    for _ in range(_MOST_PRUNINGS):
        for details in error.errors():
            place = _place(model, details["loc"])
            if details["type"] == "extra_forbidden":
                meant = get_close_matches(place.names[-1][:100].lower(), place.section.model_fields, n=1)
                refused |= {place.synonym.key} if place.synonym else {place.beside(key).path for key in meant}
            # A mistake in an item sets aside its whole list, and a missing key its whole section.
            names = tuple(takewhile(lambda step: isinstance(step, str), place.steps))
            if details["type"] == "missing" and names == place.steps and len(names) > 1:
                names = names[:-1]
            refused.add(".".join(map(str, names)))
            remaining = _without(remaining, names)
        rest = model.__new__(model)
        try:
            BaseModel.__init__(rest, **{**stand_ins, **remaining})
        except ValidationError as further:
            error = further
        else:
            return mistakes + _conflicts(rest, refused)
    return mistakes


def _without(keys: Any, names: Sequence[str | int]) -> Any:
    """A copy of nested `keys` without the one at the path `names`."""
    if not names or not isinstance(keys, dict) or names[0] not in keys:
        return keys
    kept = copy.copy(keys)
    if len(names) == 1:
        del kept[names[0]]
    else:
        kept[names[0]] = _without(keys[names[0]], names[1:])
    return kept


def _explained(model: type[Section], details: ErrorDetails) -> Iterator[InputError]:
    """One of pydantic's errors, in the plan's own terms."""
    place, kind, value = _place(model, details["loc"]), details["type"], details["input"]
    path, key = place.path, place.names[-1]
    rule = f'rule = "{place.section.choices("rule")[0]}"' if place.rivals else ""
    if kind in ("union_tag_invalid", "union_tag_not_found") and isinstance(value, Mapping):
        yield from _without_a_rule(model, place, value)
    elif kind in _NOT_A_SECTION and place.names == [key] and (meant := synonym(key)):
        yield InputError(f"{key} is a section, not a value", meant.advice, key)
    elif kind == "missing":
        advice = place.synonym.advice if place.synonym else ""
        yield InputError(f"{path} is missing", f"{rule} needs it" if rule else advice, path)
    elif kind == "extra_forbidden" and any(key in rival.model_fields for rival in place.rivals):
        takers = " or ".join(f'"{rival.choices("rule")[0]}"' for rival in place.rivals if key in rival.model_fields)
        yield InputError(f"{path} does not go with {rule}", f"remove it, or choose the rule {takers}", path)
    elif kind == "extra_forbidden":
        yield _unknown(model, place, [*place.section.model_fields, *place.section.neighbouring_keys])
    elif kind == "literal_error" and place.section.choices(key):
        yield InputError(f"{path} is {quoted(value)}", _choose(str(value), place.section.choices(key)), path)
    elif kind == "value_error":
        error = details["ctx"]["error"]
        problem, remedy = (error.problem, error.remedy) if isinstance(error, InputError) else (str(error), "")
        remedy = re.sub(r"^write (\S+%) or", r'write "\1" or', remedy)  # TOML needs the quotation marks
        named = problem.startswith(f"{key} ")
        yield InputError(path + problem.removeprefix(key) if named else f"{path}: {problem}", remedy, path)
    else:
        remedy = _RULES[kind].format(**details.get("ctx", {})) if kind in _RULES else details["msg"]
        shown = quoted(value) if isinstance(value, str) else quoted(value)[1:-1]
        yield InputError(f"{path} is {shown}", remedy.replace("Input", "it"), path)


def _choose(value: str, valid: Sequence[str]) -> str:
    """The advice for a value that is none of the `valid` ones."""
    meant = synonym(value)
    return meant.advice if meant and meant.key == "success.function" else suggestion(value, valid)


def _unknown(model: type[Section], place: _KeyPath, valid: Sequence[str]) -> InputError:
    """A key that its section lacks: one from another section, another word for one of ours, or a misspelling."""
    key, path = place.names[-1], place.path
    if key in model.model_fields and not synonym(path):
        return InputError(f"{path} belongs at the top of the file, above the first [section]", "", path)
    if meant := place.synonym:
        moves_up = len(place.steps) > 1 and meant.key in model.model_fields and not _sections_of(model, meant.key)
        return InputError(
            f"{path} is not a key", f"{'at the top of the file, ' if moves_up else ''}{meant.advice}", path
        )
    homes = [f"[{name}]" for name in model.model_fields if _has_key(model, name, key) and name != "regions"]
    if homes and len(place.steps) <= 2 and not place.rivals and not get_close_matches(key, valid, cutoff=0.85):
        return InputError(f"{path} belongs under {' or '.join(homes)}", "", path)
    return InputError(f"{path} is not a key", suggestion(key, valid), path)


def _has_key(model: type[Section], section: str, key: str) -> bool:
    return any(key in kind.model_fields for kind in _sections_of(model, section))


def _without_a_rule(model: type[Section], place: _KeyPath, keys: Mapping[str, Any]) -> Iterator[InputError]:
    """The mistakes of a section whose rule is missing or unknown. Its other keys are held against every rule's."""
    rules = _sections_of(place.section, place.names[-1])
    names, path = [rule.choices("rule")[0] for rule in rules], f"{place.path}.rule"
    given = keys.get("rule")
    problem = f"{path} is {'missing' if given is None else quoted(given)}"
    yield InputError(problem, _choose(str(given or ""), names), path)
    valid = list(dict.fromkeys(key for rule in rules for key in rule.model_fields))
    for key in keys:
        if key not in valid:
            yield _unknown(model, place._replace(steps=(*place.steps, str(key))), valid)
