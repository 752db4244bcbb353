"""A trial's plan: its hypotheses, looks and stopping rules."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, ValidationError

from casesplit.core.errors import InputError, quoted
from casesplit.core.percent import fraction
from casesplit.core.rounding import counted, stated
from casesplit.core.scales import share_from_ve
from casesplit.planning.mistakes import conflicts_within, every_mistake, refusal
from casesplit.planning.rules import Futility, Harm, Success
from casesplit.planning.scenario import Scenario
from casesplit.planning.schema import Count, Number, PriorSpec, Probability, Ve
from casesplit.priors.base import Prior
from casesplit.priors.spec import DEFAULT_PRIOR, parse_prior
from casesplit.sequential.bounds import MAX_CASES

MAX_SOLVED_LOOKS = 100


def _looks(value: Any) -> tuple[int, ...] | int | str:
    if isinstance(value, str) and value.lower() == "every":
        return "every"
    listed = isinstance(value, list | tuple | range | np.ndarray)
    numbers = list(value) if listed else [value]
    if not numbers or not all(isinstance(n, int | np.integer) and not isinstance(n, bool) and n > 0 for n in numbers):
        raise InputError(
            f'looks is {quoted(value)}; write whole case counts such as [50, 100], a number of looks, or "every"'
        )
    if not listed:
        if value > MAX_SOLVED_LOOKS:
            raise InputError(
                f"looks is {value}, a number of looks, and the limit is {MAX_SOLVED_LOOKS}; "
                f'write [{value}] for one look at that many cases, or "every"'
            )
        return int(value)
    for before, after in pairwise(numbers):
        if after <= before:
            raise InputError(f"looks has {after} after {before}; the case counts are cumulative and must rise")
    if numbers[-1] > MAX_CASES:
        raise InputError(f"looks reaches {numbers[-1]:,} cases; the limit is {MAX_CASES:,}")
    return tuple(map(int, numbers))


Looks: TypeAlias = Annotated[
    tuple[int, ...] | int | Literal["every"], PlainValidator(_looks), PlainSerializer(lambda looks: looks)
]
Cases: TypeAlias = Annotated[Count, Field(le=MAX_CASES)]
Fraction: TypeAlias = Annotated[float, PlainValidator(lambda value: fraction("timing", value))]


class Plan(Scenario):
    """The keys of the plan file, with each section as a dict.

    >>> Plan(target_ve="60%", looks=3, success={"rule": "spending", "function": "pocock"}).alpha
    0.025
    """

    null_ve: Ve = 0.3
    target_ve: Ve
    ratio: Annotated[Number, Field(ge=0.001, le=1000)] = 1.0
    alpha: Probability = 0.025
    power: Probability = 0.9
    looks: Looks = 1
    timing: tuple[Fraction, ...] | None = None
    cases: Cases | None = None
    min_cases: Cases | None = None
    max_cases: Cases | None = None
    design_prior: PriorSpec | None = None
    success: Success = Field(default_factory=lambda: Success(rule="spending"))
    futility: Futility | None = None
    harm: Harm | None = None

    def __init__(self, /, **keys: Any) -> None:
        try:
            super().__init__(**keys)
        except ValidationError as error:
            raise refusal(every_mistake(Plan, keys, error, stand_ins={"target_ve": 0.999999})) from None
        if mistakes := list(conflicts_within(self)):
            raise refusal(mistakes)

    def changed(self, **keys: Any) -> "Plan":
        """A copy with other values. A section given as a dict is merged, unless it names another rule."""
        merged = self.model_dump(exclude_unset=True)
        for key, value in keys.items():
            old = merged.get(key)
            same = isinstance(old, dict) and isinstance(value, Mapping) and value.get("rule") in (None, old.get("rule"))
            merged[key] = {**old, **value} if same and old else value
        return Plan(**merged)

    def to_toml(self) -> str:
        import tomli_w

        text = tomli_w.dumps(self.model_dump(exclude_unset=True, exclude_none=True))
        # A list of numbers reads better on one line.
        return re.sub(
            r'(?m)\[\n((?: +(?:[-\d.e]+|"none"),\n)+)\]$', lambda rows: f"[{' '.join(rows[1].split())[:-1]}]", text
        )

    @property
    def prior(self) -> Prior:
        """The prior of the analysis."""
        return self.success.prior or parse_prior(DEFAULT_PRIOR)

    @property
    def predictive_prior(self) -> Prior:
        return (self.futility and self.futility.prior) or self.prior

    @property
    def binding(self) -> bool:
        return self.futility is not None and self.futility.binding

    @property
    def null_share(self) -> float:
        return float(share_from_ve(self.null_ve, self.ratio))

    @property
    def target_share(self) -> float:
        return float(share_from_ve(self.target_ve, self.ratio))

    @property
    def total(self) -> int | None:
        """The final count of cases, unless it is to be solved for."""
        return self.looks[-1] if isinstance(self.looks, tuple) else self.cases

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        if self.target_ve <= self.null_ve:
            yield (
                f"target_ve is {stated(self.target_ve)} and null_ve is {stated(self.null_ve)}; the target must "
                "be higher"
            )
        if not 1e-10 <= self.alpha < 0.5:
            yield f"alpha is {self.alpha:g}; it is one-sided, and must be at least 1e-10 and below 0.5"
        if not self.alpha < self.power <= 1 - 1e-10:
            yield f"power is {self.power:.12g}; it must be above alpha, {self.alpha:g}, and at most 1 - 1e-10"
        yield from self._look_conflicts()
        yield from self._rule_conflicts()

    def _look_conflicts(self) -> Iterator[str]:
        if self.timing is not None:
            if not isinstance(self.looks, int):
                yield "timing goes only with a number of looks, such as looks = 3"
            elif len(self.timing) != self.looks:
                yield f"timing has {counted(len(self.timing), 'value')}, but looks is {self.looks}"
            elif self.timing[-1] != 1 or any(after <= before for before, after in pairwise((0, *self.timing))):
                yield f"timing is {list(self.timing)}; it must rise from above 0 and end at 1"
        if self.min_cases is not None and self.looks != "every":
            yield 'min_cases goes only with looks = "every"'
        if self.cases is not None and isinstance(self.looks, tuple):
            yield "cases does not go with a list of looks, which gives the total already"
        if self.total and self.max_cases and self.total > self.max_cases:
            yield f"max_cases is {self.max_cases}, but the looks or cases fix a total of {self.total}"
        fewest = self.looks if isinstance(self.looks, int) else self.min_cases or 1
        for key, most in (("cases", self.cases), ("max_cases", self.max_cases)):
            if most is not None and most < fewest:
                yield f"{key} is {most}, but looks and min_cases need at least {fewest}"

    def _rule_conflicts(self) -> Iterator[str]:
        futility = self.futility
        listed = self.looks if isinstance(self.looks, tuple) else None
        lists = {"success.at_most": self.success.at_most, "futility.at_least": futility.at_least if futility else None}
        for key, bounds in lists.items():
            if bounds is None:
                continue
            if listed is None:
                yield f"{key} needs looks as a list of case counts"
            elif len(bounds) != len(listed):
                yield f"{key} has {counted(len(bounds), 'value')}, but there are {len(listed)} looks"
            else:
                for bound, cases in zip(bounds, listed, strict=True):
                    if bound is not None and bound > cases:
                        yield f'{key} has {bound} where looks has only {cases} cases; write "none" for no bound'
        for look, (low, high) in enumerate(zip(*(bounds or () for bounds in lists.values()), strict=False), start=1):
            if low is not None and high is not None and high <= low:
                yield f"futility.at_least is {high} at look {look}, where success.at_most is {low}; it must be higher"
        if futility and (futility.rule == "optimal") != (self.success.rule == "optimal"):
            yield (
                f'futility.rule is "{futility.rule}" and success.rule is "{self.success.rule}"; "optimal" sets '
                "both bounds"
            )
        count = len(listed) if listed else self.looks
        if futility and futility.at and isinstance(count, int) and max(futility.at) > count:
            yield f"futility.at has {max(futility.at)}, but there are {count} looks; give look numbers, from 1"
        priors = {"success.prior": self.success.prior, "futility.prior": futility and futility.prior}
        for key, prior in {**priors, "design_prior": self.design_prior}.items():
            if isinstance(prior, Prior) and not prior.is_proper:
                yield f"{key} is {prior}, which is improper and has no posterior while an arm has no case"
