"""The building blocks of a plan: strict values, and sections that report every mistake at once."""

from collections.abc import Iterator
from typing import Annotated, Any, TypeAlias

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, PlainValidator, ValidationInfo

from casesplit.core.percent import as_typed, efficacy, probability
from casesplit.priors.base import Prior
from casesplit.priors.spec import parse_prior


def _efficacy(value: Any, info: ValidationInfo) -> float:
    return efficacy(info.field_name or "VE", value)


def _probability(value: Any, info: ValidationInfo) -> float:
    return probability(info.field_name or "probability", value)


Ve: TypeAlias = Annotated[float, BeforeValidator(_efficacy), PlainSerializer(as_typed)]
Probability: TypeAlias = Annotated[float, BeforeValidator(_probability)]
Count: TypeAlias = Annotated[int, Field(strict=True, ge=1)]
Number: TypeAlias = Annotated[float, Field(strict=True, allow_inf_nan=False)]
PriorSpec: TypeAlias = Annotated[Prior, PlainValidator(parse_prior), PlainSerializer(lambda prior: prior.spec)]


class Section(BaseModel):
    """A table of the plan file. Unknown keys are refused, with the nearest valid name."""

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True, defer_build=True)

    def conflicts(self) -> Iterator[str]:
        """Mistakes that involve several keys, each as a message that starts with a key of this section.

        The plan collects these from every section, however deep, and puts the section's path in front.
        """
        yield from ()
