"""The plan's [success], [futility] and [harm] sections."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, ValidationInfo

from casesplit.core.errors import InputError, choice, quoted
from casesplit.core.percent import as_typed, efficacy
from casesplit.planning.schema import Count, Number, PriorSpec, Probability, Section, Ve
from casesplit.sequential.bounds import MAX_CASES
from casesplit.sequential.spending import FUNCTIONS

_SUCCESS_KEYS = {
    "posterior": ("interim", "final"),
    "spending": ("function", "parameter"),
    "counts": ("at_most",),
    "optimal": ("null_weight",),
}
_FUTILITY_KEYS = {
    "predictive": ("below", "prior", "at"),
    "conditional-power": ("below", "ve", "at"),
    "spending": ("function", "parameter", "at"),
    "counts": ("at_least",),
    "optimal": ("at",),
}
_MAX_PARAMETER = 40


def _one_of(names: Iterable[str]) -> BeforeValidator:
    def check(value: Any, info: ValidationInfo) -> str:
        return choice(info.field_name or "name", str(value).replace("'", ""), names)

    return BeforeValidator(check)


def _bound(value: Any, info: ValidationInfo) -> int | None:
    if value is None or str(value).lower() == "none":
        return None
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < 0:
        raise InputError(f'{info.field_name} is {quoted(value)}; write a whole number, 0 or more, or "none"')
    return int(value)


def _assumed_ve(value: Any) -> float | str:
    return str(value) if value in ("target", "estimate") else efficacy("ve", value)


Bound: TypeAlias = Annotated[int | None, PlainValidator(_bound), PlainSerializer(lambda n: "none" if n is None else n)]
AssumedVe: TypeAlias = Annotated[
    float | Literal["target", "estimate"],
    PlainValidator(_assumed_ve),
    PlainSerializer(lambda ve: ve if isinstance(ve, str) else as_typed(ve)),
]


class _Rule(Section):
    rule: str
    function: Annotated[str, _one_of(FUNCTIONS)] = "obrien-fleming"
    parameter: Number | None = None

    def _conflicts(self, keys: Mapping[str, tuple[str, ...]], required: tuple[str, ...]) -> Iterator[str]:
        own = keys[self.rule]
        for key in dict.fromkeys(key for names in keys.values() for key in names):
            if key in self.model_fields_set and key not in own and getattr(self, key) is not None:
                yield f'{key} does not go with rule = "{self.rule}", whose keys are {", ".join(own)}'
            elif key in own and key in required and getattr(self, key) is None:
                yield f'{key} is missing; rule = "{self.rule}" needs it'
        if self.rule != "spending":
            return
        if self.function not in ("hsd", "power"):
            if self.parameter is not None:
                yield f'parameter is {self.parameter:g}, but function = "{self.function}" takes none'
        elif self.parameter is None:
            example = -4 if self.function == "hsd" else 3
            yield f'parameter is missing; function = "{self.function}" needs one, such as {example}'
        elif not (least := -_MAX_PARAMETER if self.function == "hsd" else 0.001) <= self.parameter <= _MAX_PARAMETER:
            yield f"parameter is {self.parameter:g}; for this function it must lie from {least} to {_MAX_PARAMETER}"


class Success(_Rule):
    rule: Annotated[str, _one_of(_SUCCESS_KEYS)]
    prior: PriorSpec | None = None
    interim: Probability | None = None
    final: Probability | None = None
    at_most: tuple[Bound, ...] | None = None
    null_weight: Annotated[Number, Field(ge=0, le=1)] = 0.5
    min_estimate: Ve | None = None

    def conflicts(self) -> Iterator[str]:
        yield from self._conflicts(_SUCCESS_KEYS, required=("at_most",))


class Futility(_Rule):
    rule: Annotated[str, _one_of(_FUTILITY_KEYS)]
    binding: Annotated[bool, Field(strict=True)] = False
    at: tuple[Count, ...] | None = None
    below: Probability | None = None
    prior: PriorSpec | None = None
    ve: AssumedVe = "target"
    at_least: tuple[Bound, ...] | None = None

    def conflicts(self) -> Iterator[str]:
        yield from self._conflicts(_FUTILITY_KEYS, required=("below", "at_least"))


class Harm(Section):
    tail: Probability | None = None
    false_alarm: Probability | None = None
    min_cases: Annotated[Count, Field(le=MAX_CASES)] = 1
    max_cases: Annotated[Count, Field(le=MAX_CASES)] | None = None

    def conflicts(self) -> Iterator[str]:
        if (self.tail is None) == (self.false_alarm is None):
            yield "tail or false_alarm is needed, but not both: the level of each check, or of all of them together"
        if self.max_cases is not None and self.min_cases > self.max_cases:
            yield f"min_cases is {self.min_cases}, which is above max_cases, {self.max_cases}"
