"""The building blocks of a plan: strict values, and sections that report every mistake at once."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, TypeAlias, get_args, get_origin

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    model_validator,
)

from casesplit.core.errors import InputError, quoted
from casesplit.core.percent import as_typed, efficacy, probability
from casesplit.priors.base import Prior
from casesplit.priors.spec import parse_prior

_RISK_RATIO = re.compile(r"(?i)\s*(?:rr|hr|(?:risk|rate|hazard) ratio)\s*=?\s*(\d{0,9}\.?\d{1,15})\s*")


def plan_ve(name: str, value: Any) -> float:
    """A VE, which may be written as a risk ratio.

    >>> plan_ve("null_ve", "RR 1.5"), plan_ve("null_ve", "30%")
    (-0.5, 0.3)
    """
    ratio = _RISK_RATIO.fullmatch(value) if isinstance(value, str) else None
    if ratio and not float(ratio[1]):
        raise InputError(f"{name} is {quoted(value)}", "a risk ratio must be above 0")
    return efficacy(name, as_typed(round(1 - float(ratio[1]), 15)) if ratio else value)


def whole_if_so(value: Any) -> Any:
    """A whole number of any type as an int, and anything else unchanged. R hands over 3 as 3.0."""
    is_whole = isinstance(value, np.integer) or (isinstance(value, float) and value.is_integer())
    return int(value) if is_whole else value


def _listed(value: Any) -> Any:
    return value if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _bound(value: Any, info: ValidationInfo) -> int | None:
    """A stated boundary: a whole number, or None for "none"."""
    if value is None or str(value).lower() == "none":
        return None
    count = whole_if_so(value)
    if type(count) is not int or count < 0:
        raise InputError(f"{info.field_name} is {quoted(value)}", 'write a whole number, 0 or more, or "none"')
    return count


def _for_a_look(value: Any, info: ValidationInfo) -> float:
    """An analysis's level or threshold: a probability, or 0 for "none"."""
    is_none = value is None or (value is not False and value == 0) or str(value).lower() in ("none", "0%")
    return 0.0 if is_none else probability(info.field_name or "probability", value)


def _not_all_none(values: tuple[float, ...], info: ValidationInfo) -> tuple[float, ...]:
    if values and not any(values):
        raise InputError(f"{info.field_name} is 0", "it must be above 0% and below 100%")
    return values


Ve: TypeAlias = Annotated[
    float, BeforeValidator(lambda value, info: plan_ve(info.field_name or "VE", value)), PlainSerializer(as_typed)
]
Probability: TypeAlias = Annotated[
    float, BeforeValidator(lambda value, info: probability(info.field_name or "probability", value))
]
Count: TypeAlias = Annotated[int, Field(strict=True, ge=1), BeforeValidator(whole_if_so)]
Number: TypeAlias = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Flag: TypeAlias = Annotated[bool, Field(strict=True)]
PriorSpec: TypeAlias = Annotated[Prior, PlainValidator(parse_prior), PlainSerializer(lambda prior: prior.spec)]
Bound: TypeAlias = Annotated[int | None, PlainValidator(_bound), PlainSerializer(lambda n: "none" if n is None else n)]
# Marks a list for which a single value will do.
ONE_OR_MORE = BeforeValidator(_listed)
LookNumbers: TypeAlias = Annotated[tuple[Count, ...], ONE_OR_MORE]
# An analysis's level or threshold, which is 0 where the analysis has no such boundary.
_ForALook: TypeAlias = Annotated[float, BeforeValidator(_for_a_look)]
Probabilities: TypeAlias = Annotated[tuple[_ForALook, ...], ONE_OR_MORE, AfterValidator(_not_all_none)]
# One value for every analysis, or one for each. The first is written back as it came.
ByLook: TypeAlias = Annotated[Probabilities, PlainSerializer(lambda values: values[0] if len(values) == 1 else values)]


class Conflict(NamedTuple):
    """A mistake that involves several keys. `problem` starts with `key`, and `others` are the rest of them.

    It is not reported while any of those keys has a mistake of its own. Keys are given from within the section,
    whose path the plan puts in front.
    """

    key: str
    problem: str
    remedy: str = ""
    others: tuple[str, ...] = ()


def spelled(given: Any, names: Iterable[str]) -> Any:
    """The name that `given` spells, in any letter case and with - or _; else `given` as it is."""
    key = given.strip().lower().replace("_", "-").replace("'", "") if isinstance(given, str) else None
    return key if key and key in names else given


class Section(BaseModel):
    """A table of the plan file. Unknown keys are refused, with the nearest valid name."""

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True, defer_build=True)
    # Keys of another model that share this section's table in the file, and so may be what a misspelling meant.
    neighbouring_keys: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _as_meant(cls, keys: Any) -> Any:
        """None means that a key is not given, and a choice may be spelled loosely."""
        if not isinstance(keys, Mapping):
            return keys
        return {key: spelled(value, cls.choices(key)) for key, value in keys.items() if value is not None}

    @classmethod
    def choices(cls, key: str) -> tuple[str, ...]:
        """The values that `key` may take, if they are a fixed list of names."""
        annotation = cls.model_fields[key].annotation if key in cls.model_fields else None
        return get_args(annotation) if get_origin(annotation) is Literal else ()

    def conflicts(self) -> Iterator[Conflict]:
        """Mistakes that involve several keys. The plan collects these from every section, however deep."""
        yield from ()


def analyses(how_many: int) -> str:
    """A number of analyses in words: "1 analysis", "3 analyses"."""
    return f"{how_many:,} {'analysis' if how_many == 1 else 'analyses'}"
