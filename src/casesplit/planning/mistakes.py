"""Every mistake in a plan at once, each by its key."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from casesplit.core.errors import InputError, quoted, suggestion
from casesplit.planning.schema import Section

_MOST_LISTED = 30
_RULES = {
    "int_type": "it must be a whole number, without quotation marks",
    "float_type": "it must be a number, without quotation marks",
    "bool_type": "it must be true or false",
    "tuple_type": "it must be a list in square brackets",
    "model_type": "it must be a section with keys of its own",
    "less_than_equal": "the limit is {le:,}",
    "greater_than_equal": "it must be at least {ge:,}",
}


class PlanError(InputError):
    """Each of `mistakes` starts with the key at fault, such as `success.final`."""

    def __init__(self, message: str, mistakes: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.mistakes = list(mistakes)


def refusal(mistakes: Sequence[str]) -> PlanError:
    listed = "".join(f"\n  {mistake}" for mistake in mistakes[:_MOST_LISTED])
    return PlanError(mistakes[0] if len(mistakes) == 1 else f"the plan has {len(mistakes)} mistakes:{listed}", mistakes)


def conflicts_within(section: Section, path: str = "") -> Iterator[str]:
    yield from (path + conflict for conflict in section.conflicts())
    for key, value in vars(section).items():
        if isinstance(value, Section):
            yield from conflicts_within(value, f"{path}{key}.")
        elif isinstance(value, tuple | list) and value and isinstance(value[0], Section):
            for position, item in enumerate(value, start=1):
                yield from conflicts_within(item, f"{path}{key}[{position}].")


def every_mistake(
    model: type[Section], keys: Mapping[str, Any], error: ValidationError, stand_ins: Mapping[str, Any]
) -> list[str]:
    """The bad values, and then the conflicts among the keys that are left when those are set aside."""
    errors = error.errors()
    mistakes = [_message(model, details) for details in errors]
    spoiled = {str(details["loc"][0]) for details in errors if details["loc"]}
    spoiled |= {found for mistake in mistakes for found in re.findall(r"did you mean (\w+)\?", mistake)}
    rest = model.__new__(model)
    with suppress(ValidationError):
        BaseModel.__init__(rest, **{**stand_ins, **{key: value for key, value in keys.items() if key not in spoiled}})
        mistakes += [found for found in conflicts_within(rest) if not spoiled & set(re.findall(r"\w+", found))]
    return mistakes


def _message(model: type[Section], details: ErrorDetails) -> str:
    names = [part for part in details["loc"] if isinstance(part, str)] or ["the plan"]
    parts = (f"[{part + 1}]" if isinstance(part, int) else f".{part[:60]}" for part in details["loc"])
    path = "".join(parts).lstrip(".")
    kind = details["type"]
    if kind == "missing":
        return f"{path} is missing"
    if kind == "extra_forbidden":
        valid = _section_at(model, names[:-1]).model_fields
        if names[-1] in model.model_fields:
            return f"{path} belongs at the top of the file, above the first [section]"
        return f"{path} is not a key; {suggestion(names[-1], valid)}"
    if kind == "value_error":
        said = str(details["ctx"]["error"])
        return path + said.removeprefix(names[-1]) if said.startswith(f"{names[-1]} ") else f"{path}: {said}"
    rule = _RULES[kind].format(**details.get("ctx", {})) if kind in _RULES else details["msg"].replace("Input", "it")
    value = details["input"]
    return f"{path} is {quoted(value) if isinstance(value, str) else quoted(value)[1:-1]}; {rule}"


def _section_at(model: type[Section], names: Sequence[str]) -> type[Section]:
    for name in names:
        if name in model.model_fields:
            model = next(_sections_in(model.model_fields[name].annotation), model)
    return model


def _sections_in(annotation: Any) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for part in get_args(annotation):
        yield from _sections_in(part)
