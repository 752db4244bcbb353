"""The plan of one endpoint: its hypothesis, its interim analyses and its stopping rules."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, TypeAlias

import numpy as np
from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator

from casesplit.core.defaults import DEFAULT_ALPHA, DEFAULT_NULL
from casesplit.core.effect_scale import SCALES, EffectScale
from casesplit.core.errors import InputError, quoted
from casesplit.core.options import codes
from casesplit.core.percent import fraction, quotient
from casesplit.core.rounding import counted, stated
from casesplit.core.scales import control_share_from_ve, share_from_ve
from casesplit.data.settings import DataSettings
from casesplit.plan.clusters import MAX_CLUSTER_LOOKS, PlannedClusters
from casesplit.plan.conditions import Conditions
from casesplit.plan.file import as_toml, with_changes
from casesplit.plan.harm import Harm
from casesplit.plan.mistakes import fill
from casesplit.plan.scenario import Scenario
from casesplit.plan.sections import EndpointKeys, TrialKeys
from casesplit.priors.base import Prior
from casesplit.priors.spec import DEFAULT_PRIOR, parse_prior
from casesplit.sequential.bounds import MAX_CASES, Counted, most_vaccine
from casesplit.sequential.futility_rule import FutilityRule
from casesplit.sequential.rules import DEFAULT_SUCCESS_RULE, FUTILITY_RULES, Futility, Success
from casesplit.sequential.schedule import Hypothesis
from casesplit.sequential.schema import (
    ONE_OR_MORE,
    Conflict,
    Count,
    Flag,
    Number,
    Probability,
    Ve,
    whole_if_so,
)

MAX_SOLVED_LOOKS = 100
MAX_MARGINS = 10
MAX_DESIGN_PRIORS = 10


def _looks(value: Any) -> tuple[int, ...] | int | str:
    """The `looks` key, checked: rising counts of cases, a number of analyses, or "every"."""
    if isinstance(value, str) and value.lower() == "every":
        return "every"
    listed = isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim > 0)
    numbers = [whole_if_so(number) for number in (value if listed else [value])]
    if not numbers or not all(type(number) is int and number > 0 for number in numbers):
        remedy = 'write the cases at each analysis, such as [50, 100], the number of analyses, or "every"'
        if listed and all(isinstance(number, int | float) and 0 < number <= 1 for number in numbers):
            remedy += ". Information fractions go in timing, as in looks = 2 with timing = [0.5, 1]"
        raise InputError(f"looks is {quoted(value)}", remedy)
    if not listed:
        if numbers[0] > MAX_SOLVED_LOOKS:
            problem = f"looks is {numbers[0]}, a number of analyses, and the limit is {MAX_SOLVED_LOOKS}"
            raise InputError(problem, f'write [{numbers[0]}] for one analysis at that many cases, or "every"')
        return int(numbers[0])
    for before, after in pairwise(numbers):
        if after <= before:
            raise InputError(f"looks has {after} after {before}", "the case counts are cumulative and must rise")
    if numbers[-1] > MAX_CASES:
        raise InputError(f"looks reaches {numbers[-1]:,} cases", f"the limit is {MAX_CASES:,}")
    return tuple(numbers)


def _design_priors(value: Any) -> Prior | tuple[Prior, ...]:
    """The `design_prior` key, checked: one prior, or a list of them."""
    if not isinstance(value, list | tuple):
        return parse_prior(value)
    if not 1 <= len(value) <= MAX_DESIGN_PRIORS:
        raise InputError(f"design_prior lists {counted(len(value), 'prior')}", f"give from 1 to {MAX_DESIGN_PRIORS}")
    return tuple(map(parse_prior, value))


DesignPriors: TypeAlias = Annotated[
    Prior | tuple[Prior, ...],
    PlainValidator(_design_priors),
    PlainSerializer(lambda priors: priors.spec if isinstance(priors, Prior) else [prior.spec for prior in priors]),
]
Looks: TypeAlias = Annotated[
    tuple[int, ...] | int | Literal["every"], PlainValidator(_looks), PlainSerializer(lambda looks: looks)
]
Cases: TypeAlias = Annotated[Count, Field(le=MAX_CASES)]
Fraction: TypeAlias = Annotated[float, PlainValidator(lambda value: fraction("timing", value))]
Ratio: TypeAlias = Annotated[
    Number, Field(ge=0.001, le=1000), BeforeValidator(lambda ratio: quotient(str(ratio)) or ratio)  # such as "2:1"
]


class EndpointPlan(Scenario):
    """One endpoint's hypothesis, analyses and stopping rules, with all that it inherits from the top of the plan.

    Its attributes are the keys of `Plan` that an endpoint may have, such as `null_ve`, `looks` and `success`.
    """

    neighbouring_keys: ClassVar[tuple[str, ...]] = tuple(TrialKeys.model_fields)

    null_ve: Ve = Field(
        DEFAULT_NULL, title="Null VE", description='The VE under the null hypothesis; or a risk ratio, as "RR 1.5".'
    )
    target_ve: Ve = Field(title="Target VE", description="The assumed true VE, at which power is computed.")
    margins: Annotated[tuple[Ve, ...], Field(max_length=MAX_MARGINS), ONE_OR_MORE] | None = Field(
        None, description="Further null VEs, tested in a fixed sequence with the null VE, from the lowest."
    )
    scale: Literal["efficacy", "risk ratio"] = Field(
        "efficacy", description='How results are worded: "risk ratio" for a harm.'
    )
    ratio: Ratio = Field(1.0, description="The vaccine : control allocation ratio, such as 2 for 2:1.")
    alpha: Probability = Field(DEFAULT_ALPHA, description="The one-sided type I error: 0.025 for two-sided 0.05.")
    power: Probability = Field(0.9, description="The power wanted at the target VE, 1 - beta.")
    looks: Looks = Field(
        1, description='The number of analyses, the final one included; the cases at each; or "every" case.'
    )
    count: Counted = Field("all", description="Whether analyses are timed by all cases, or by the control arm's.")
    timing: Annotated[tuple[Fraction, ...], ONE_OR_MORE] | None = Field(
        None, description="With a number of analyses, the information fraction of each, ending at 1."
    )
    enrolled: Annotated[tuple[Count, ...], ONE_OR_MORE] | None = Field(
        None, description="The participants randomised at each analysis, if enrolment sets its time."
    )
    cases: Cases | None = Field(None, description="The cases at the final analysis; if left out, they are solved for.")
    min_cases: Cases | None = Field(None, description="No analysis with fewer cases is tested.")
    max_cases: Cases | None = Field(None, description="The most cases allowed when solving for their number.")
    as_written: Flag = Field(
        False, description="If analyses depart from the plan, keep the stated boundaries, whatever alpha they spend."
    )
    design_prior: DesignPriors | None = Field(None, description="One or more priors over which to average the power.")
    assurance: Probability | None = Field(
        None, description="In place of power, the probability of success that is wanted under the first design prior."
    )
    success: Success = Field(
        default_factory=lambda: {"rule": DEFAULT_SUCCESS_RULE},
        validate_default=True,
        description="The efficacy boundary.",
    )
    futility: Futility | None = Field(None, description="The futility boundary.")
    harm: Harm | None = Field(None, description="A boundary for harm, such as enhanced disease, checked at every case.")
    conditions: Conditions | None = Field(None, description="What the data must include before an analysis is held.")
    clusters: PlannedClusters | None = Field(
        None, description="For a trial that randomises clusters: their size and variation."
    )

    def __init__(self, /, **keys: Any) -> None:
        given = {key: value for key, value in keys.items() if value is not None}
        if (enrolled := given.get("enrolled")) is not None:
            given.setdefault("looks", len(enrolled) if isinstance(enrolled, list | tuple) else 1)
        success = given.get("success", {})
        clusters_with_interims = "clusters" in given and not np.array_equal(given.get("looks", 1), 1)
        if (
            clusters_with_interims
            and isinstance(success, Mapping)
            and success.get("rule", DEFAULT_SUCCESS_RULE) == "spending"
        ):
            # Exact spending uses the distribution of independent cases.
            given["success"] = {"rule": "spending", "calculation": "normal", **success}
        fill(self, given, stand_ins={"target_ve": 0.999999})

    def changed(self, **keys: Any) -> "EndpointPlan":
        """A copy with other values. A section given as a dict is merged, unless it names another rule."""
        return EndpointPlan(**with_changes(self.model_dump(exclude_unset=True), keys))

    def given_keys(self) -> dict[str, Any]:
        """The keys that were given, as plain values that a plan file can hold."""
        return self.model_dump(exclude_unset=True, exclude_none=True)

    def to_toml(self) -> str:
        """The text of a plan file with this endpoint alone."""
        return as_toml(self.given_keys())

    @property
    def effect(self) -> EffectScale:
        """The words and figures in which its results are given."""
        return SCALES[self.scale]

    @property
    def prior(self) -> Prior:
        """The prior of the analysis."""
        return self.success.prior or parse_prior(DEFAULT_PRIOR)

    @property
    def predictive_prior(self) -> Prior:
        return getattr(self.futility, "prior", None) or self.prior

    @property
    def design_priors(self) -> tuple[Prior, ...]:
        """The beliefs about the true VE under which the design is evaluated. No analysis uses them."""
        return (self.design_prior,) if isinstance(self.design_prior, Prior) else self.design_prior or ()

    @property
    def sized_for(self) -> tuple[str, float]:
        """The figure that the number of cases must bring, "power" or "assurance", and its value."""
        return ("power", self.power) if self.assurance is None else ("assurance", self.assurance)

    @property
    def rests_on_prior(self) -> bool:
        """Whether a prior has a part in any decision."""
        return self.success.bayesian or (self.futility is not None and self.futility.bayesian)

    @property
    def hypothesis(self) -> Hypothesis:
        return Hypothesis(self.null_ve, self.target_ve, self.ratio, self.alpha, self.power, self.prior, self.effect)

    @property
    def nulls(self) -> list[float]:
        """The null VE and the margins, in the order of testing."""
        return sorted({self.null_ve, *(self.margins or ())})

    @property
    def futility_rule(self) -> FutilityRule | None:
        """The one given, or the one that a searched success rule implies."""
        if self.futility is None and self.success.searched:
            return FUTILITY_RULES[self.success.rule].model_validate({"rule": self.success.rule})
        return self.futility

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

    @property
    def most_cases(self) -> int:
        """The highest total allowed, in the cases that time the analyses."""
        share = 1 if self.count == "all" else float(control_share_from_ve(self.null_ve, self.ratio))
        return max(int(MAX_CASES * share), 1)

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.target_ve <= self.null_ve:
            problem = (
                f"target_ve is {self.effect.stated(self.target_ve)} and null_ve is {self.effect.stated(self.null_ve)}"
            )
            remedy = f"the target must be {'lower' if self.effect.reversed else 'higher'}"
            yield Conflict("target_ve", problem, remedy, ("null_ve",))
        if not 1e-10 <= self.alpha < 0.5:
            remedy = "it is one-sided, and must be at least 1e-10 and below 0.5"
            yield Conflict("alpha", f"alpha is {self.alpha:g}", remedy)
        if not self.alpha < self.power <= 1 - 1e-10:
            remedy = f"it must be above alpha, {self.alpha:g}, and at most 1 - 1e-10"
            yield Conflict("power", f"power is {self.power:.12g}", remedy, ("alpha",))
        if self.clusters:
            yield from self._cluster_conflicts()
        for before, after in pairwise(self.margins or ()):
            if after <= before:
                problem = f"margins has {stated(after)} after {stated(before)}"
                yield Conflict("margins", problem, "list them in the order of testing, from the lowest VE")
        for conflict in self._look_conflicts():
            yield conflict._replace(others=(*conflict.others, "looks"))
        yield from self._enrolled_conflicts()
        yield from self._assurance_conflicts()
        yield from self._rule_conflicts()

    def _assurance_conflicts(self) -> Iterator[Conflict]:
        if self.assurance is None:
            return
        if not self.design_priors:
            remedy = 'add one, such as design_prior = "normal(ve=60%, sd=0.3)"'
            yield Conflict("assurance", "assurance needs a design_prior to average over", remedy, ("design_prior",))
        if self.assurance <= self.alpha:
            yield Conflict("assurance", f"assurance is {self.assurance:g}", "it must be above alpha", ("alpha",))
        for key, sized_by_power in (
            ("clusters", self.clusters is not None),
            ("analysis_at", self.analysis_at is not None),
            ('the rule "optimal"', self.success.searched),
        ):
            if sized_by_power:
                yield Conflict("assurance", f"assurance cannot size a plan with {key}", "give power in its place")

    def _enrolled_conflicts(self) -> Iterator[Conflict]:
        if self.enrolled is None:
            return
        for before, after in pairwise(self.enrolled):
            if after <= before:
                yield Conflict("enrolled", f"enrolled has {after} after {before}", "they are cumulative and must rise")
        looks = number_of_looks(self)
        if looks != len(self.enrolled):
            problem = f"enrolled has {counted(len(self.enrolled), 'value')}, but looks gives {looks}"
            yield Conflict("enrolled", problem, "give one for each, or leave looks out", ("looks",))
        for key in ("timing", "analysis_at"):
            if getattr(self, key) is not None:
                yield Conflict("enrolled", f"enrolled and {key} both time the analyses", "remove one", (key,))

    def _cluster_conflicts(self) -> Iterator[Conflict]:
        looks = number_of_looks(self)
        if looks == "every" or looks > MAX_CLUSTER_LOOKS:
            yield Conflict("looks", f"a cluster trial can have at most {MAX_CLUSTER_LOOKS} analyses", "give fewer")
        if self.count != "all":
            yield Conflict("count", "a cluster trial counts the cases of both arms", "remove count")
        if looks != 1 and not self.success.from_theory:
            problem = "with clusters, each analysis needs a nominal level that does not rest on the split of cases"
            yield Conflict(
                "success", problem, 'use the rule "spending" with calculation = "normal", or state the levels'
            )

    def _look_conflicts(self) -> Iterator[Conflict]:
        """Disagreements between `looks`, `timing` and the keys that fix or limit the total."""
        if self.timing is not None:
            if not isinstance(self.looks, int):
                yield Conflict("timing", "timing goes only with a number of analyses, such as looks = 3")
            elif len(self.timing) != self.looks:
                problem = f"timing has {counted(len(self.timing), 'value')}, but looks is {self.looks}"
                remedy = "give one for each analysis, ending at 1, as in looks = 3 with timing = [0.5, 0.75, 1]"
                yield Conflict("timing", problem, remedy)
            elif self.timing[-1] != 1 or any(after <= before for before, after in pairwise((0, *self.timing))):
                yield Conflict("timing", f"timing is {list(self.timing)}", "it must rise from above 0 and end at 1")
        if self.cases is not None and isinstance(self.looks, tuple):
            yield Conflict(
                "cases", "cases does not go with a list of looks, which gives the total already", "remove it"
            )
        if self.total and self.max_cases and self.total > self.max_cases:
            problem = f"max_cases is {self.max_cases}, but looks or cases fixes a total of {self.total}"
            yield Conflict("max_cases", problem, "remove it")
        if self.total and self.total > self.most_cases:
            problem = f'count is "control", and {self.total:,} control cases would bring over {MAX_CASES:,} in all'
            yield Conflict("count", problem, f"the limit is {self.most_cases:,}", ("ratio", "null_ve"))
        fewest = max(self.looks if isinstance(self.looks, int) else 1, self.min_cases or 1)
        for key, most in (("cases", self.cases), ("max_cases", self.max_cases)):
            if most is not None and most < fewest:
                yield Conflict(key, f"{key} is {most}, but looks and min_cases need at least {fewest}", "raise it")
        if isinstance(self.looks, tuple) and self.looks[-1] < fewest:
            problem = f"min_cases is {self.min_cases}, but the final analysis has only {self.looks[-1]} cases"
            yield Conflict("min_cases", problem, "lower it")

    def _rule_conflicts(self) -> Iterator[Conflict]:
        """Disagreements of the efficacy and futility rules with `looks`, alpha or each other, and improper priors."""
        success, futility = self.success, self.futility
        listed = isinstance(self.looks, tuple)
        cases = tuple(most_vaccine(np.array(self.looks), self.count).tolist()) if listed else None
        number = number_of_looks(self)
        looks = None if number == "every" else number
        yield from _in_section("success", success.alpha_conflicts(self.alpha), "alpha")
        yield from _in_section("success", success.look_conflicts(looks, cases), "looks")
        if futility:
            yield from _in_section("futility", futility.look_conflicts(looks, cases), "looks")
        stated_bounds = zip(getattr(success, "at_most", ()), getattr(futility, "at_least", ()), strict=False)
        for look, (low, high) in enumerate(stated_bounds, start=1):
            if low is not None and high is not None and high <= low:
                problem = f"futility.at_least is {high} at analysis {look}, where success.at_most is {low}"
                yield Conflict("futility.at_least", problem, "it must be higher")
        if futility and futility.searched != success.searched:
            problem = f'futility.rule is "{futility.rule}" and success.rule is "{success.rule}"'
            yield Conflict("futility.rule", problem, '"optimal" sets both boundaries', ("success.rule",))
        priors = [("success.prior", success.prior), ("futility.prior", getattr(futility, "prior", None))]
        for key, prior in [*priors, *(("design_prior", prior) for prior in self.design_priors)]:
            if isinstance(prior, Prior) and not prior.is_proper:
                problem = f"{key} is {prior}, which is improper and has no posterior while an arm has no case"
                yield Conflict(key, problem, "choose a proper one, such as jeffreys")


class Allocation(Scenario):
    """The keys at the top of a plan with no efficacy endpoint: who enrols when, and in what ratio."""

    KEYS: ClassVar[tuple[str, ...]] = ("ratio", "start_date", "enrolment")
    neighbouring_keys: ClassVar[tuple[str, ...]] = (*TrialKeys.model_fields, *EndpointPlan.model_fields)

    ratio: Ratio = 1.0

    def __init__(self, /, **keys: Any) -> None:
        fill(self, keys)


def _in_section(name: str, conflicts: Iterator[Conflict], top_key: str) -> Iterator[Conflict]:
    """A section's conflicts with a key at the top of the plan, with the section's `name` put before its own keys."""
    for key, problem, remedy, others in conflicts:
        yield Conflict(
            f"{name}.{key}", f"{name}.{problem}", remedy, (top_key, *(f"{name}.{other}" for other in others))
        )


def number_of_looks(plan: EndpointPlan) -> int | Literal["every"]:
    return len(plan.looks) if isinstance(plan.looks, tuple) else plan.looks


@dataclass(frozen=True, eq=False)
class Endpoint:
    """One endpoint in its place in the trial.

    Attributes:
        keys: Its name, and how it stands to the other endpoints.
        plan: Its hypothesis and rules, at the alpha that it is sized for.
        share: That alpha as a part of the trial's: its initial weight or, if that is 0, the most that it can get.
        data: The keys of [data] that hold for it.
        family: The endpoints with the same value share one alpha. It is the arm's codes in a platform trial.
        sized: Whether it gives its own `looks` or `cases`.
    """

    keys: EndpointKeys
    plan: EndpointPlan
    share: float
    data: Mapping[str, Any]
    family: tuple[str, ...]
    sized: bool

    @property
    def name(self) -> str:
        return self.keys.name

    @property
    def label(self) -> str:
        """What the titles of tables call it."""
        return self.keys.label or self.keys.name

    @property
    def settings(self) -> DataSettings:
        """How its records are read and analysed."""
        return DataSettings(**self.data)

    @property
    def arm(self) -> tuple[str, ...]:
        """The codes of its vaccine arm."""
        return codes(self.data.get("vaccine"))
