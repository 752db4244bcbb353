"""The rules of a plan's [futility] section."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator

from casesplit.core import binomial
from casesplit.core.arrays import Bools, Ints
from casesplit.core.defaults import DEFAULT_LEVEL
from casesplit.core.percent import as_typed
from casesplit.core.scales import share_from_ve
from casesplit.sequential import conditional_power
from casesplit.sequential.futility_rule import (
    FinalSuccessRule,
    FutilityCounts,
    FutilityProposal,
    FutilityRule,
    Interim,
    ThresholdRule,
    in_turn,
)
from casesplit.sequential.posterior_test import PosteriorTest
from casesplit.sequential.rules.counts import count_conflicts
from casesplit.sequential.schedule import Hypothesis, Schedule
from casesplit.sequential.schema import ONE_OR_MORE, Bound, ByLook, Conflict, Number, PriorSpec, Ve, plan_ve
from casesplit.sequential.search import last_true
from casesplit.sequential.spending import function_conflicts, function_name, spent


def _assumed_ve(value: Any) -> float | str:
    return value if isinstance(value, str) and value in ("target", "estimate") else plan_ve("ve", value)


_AssumedVe = Annotated[
    float | Literal["target", "estimate"],
    PlainValidator(_assumed_ve),
    PlainSerializer(lambda ve: ve if isinstance(ve, str) else as_typed(ve)),
]


class ConditionalPower(FinalSuccessRule):
    """Conditional power."""

    rule: Literal["conditional-power"]
    ve: _AssumedVe = Field("target", description='The VE of the cases to come: "target", "estimate" or a VE.')

    def final_success(self, hypothesis: Hypothesis) -> conditional_power.FinalSuccess:
        if isinstance(self.ve, str):
            return conditional_power.conditional(hypothesis.target if self.ve == "target" else None)
        return conditional_power.conditional(self.ve)

    def chance(self, interim: Interim) -> float:
        named = {"target": interim.hypothesis.target, "estimate": interim.analysis.estimate}
        return interim.to_final.power_at(named[self.ve] if isinstance(self.ve, str) else self.ve)

    def describe(self, hypothesis: Hypothesis) -> str:
        effect = hypothesis.effect
        names = {"target": f"the target {effect.noun}", "estimate": f"the observed {effect.noun}"}
        assumed = names[self.ve] if isinstance(self.ve, str) else effect.of(self.ve)
        return f" if the conditional power for the final analysis, assuming {assumed}, is below {in_turn(self.below)}"


class Predictive(FinalSuccessRule):
    """Predictive probability of efficacy at the final analysis."""

    bayesian = True

    rule: Literal["predictive"]
    prior: PriorSpec | None = Field(None, description="The prior of the prediction; by default that of the analysis.")

    def final_success(self, hypothesis: Hypothesis) -> conditional_power.FinalSuccess:
        return conditional_power.predictive(self.prior or hypothesis.prior)

    def chance(self, interim: Interim) -> float:
        return interim.to_final.predictive_probability(self.prior or interim.hypothesis.prior)

    def describe(self, hypothesis: Hypothesis) -> str:
        return (
            f" if the predictive probability of success at the final analysis is below {in_turn(self.below)}, "
            f"where the prior is {(self.prior or hypothesis.prior).describe()}"
        )


class PosteriorFutility(ThresholdRule):
    """Posterior probability of a worthwhile VE."""

    bayesian = True

    rule: Literal["posterior"]
    ve: Ve | None = Field(None, description="The VE that must probably be exceeded; by default the null.")
    prior: PriorSpec | None = Field(None, description="By default that of the analysis.")

    def _test(self, hypothesis: Hypothesis, schedule: Schedule) -> PosteriorTest:
        return PosteriorTest(self.prior or hypothesis.prior, hypothesis.null if self.ve is None else self.ve, schedule)

    def propose(self, hypothesis: Hypothesis, schedule: Schedule, final_bounds: Ints) -> FutilityProposal:
        test, below = self._test(hypothesis, schedule), self.by_look(self.below, schedule)

        def goes_on(looks: Ints, counts: Ints) -> Bools:
            return test.probability(looks, counts) >= below[looks]

        tested = self.tested(schedule) & (schedule.cases > 0)
        return FutilityProposal(last_true(goes_on, np.where(tested, -1, schedule.most), schedule.most) + 1)

    def chance(self, interim: Interim) -> float:
        test = self._test(interim.hypothesis, interim.schedule)
        return float(interim.analysis.posterior(test.prior).prob_above(test.null))

    def describe(self, hypothesis: Hypothesis) -> str:
        event = hypothesis.effect.exceeding(hypothesis.null if self.ve is None else self.ve)
        return (
            f" if the posterior probability that {event} is below {in_turn(self.below)}, "
            f"where the prior is {(self.prior or hypothesis.prior).describe()}"
        )


class ConfidenceFutility(FutilityRule):
    """Upper confidence limit."""

    rule: Literal["confidence"]
    ve: Ve = Field(description="Stop when the upper confidence limit is below this VE.")
    level: ByLook = Field(
        (DEFAULT_LEVEL,), description="The two-sided confidence level, or a list with one for each futility analysis."
    )

    def propose(self, hypothesis: Hypothesis, schedule: Schedule, final_bounds: Ints) -> FutilityProposal:
        tails, shares = (1 - self.by_look(self.level, schedule)) / 2, share_from_ve(self.ve, schedule.ratios)

        def goes_on(looks: Ints, counts: Ints) -> Bools:
            return binomial.at_least(counts, counts + schedule.controls(looks, counts), shares[looks]) >= tails[looks]

        return FutilityProposal(
            last_true(goes_on, np.where(self.tested(schedule), 0, schedule.most), schedule.most) + 1
        )

    def is_futile(self, interim: Interim) -> bool:
        level = float(self.by_look(self.level, interim.schedule)[interim.look])
        return interim.analysis.interval(level)[1] < self.ve

    def describe(self, hypothesis: Hypothesis) -> str:
        effect = hypothesis.effect
        limit = f"the {effect.hopeful_limit} limit of the {in_turn(self.level)} confidence interval for {effect.name}"
        return f" if {limit} is {effect.worse} {effect.stated(self.ve)}"

    def look_conflicts(self, looks: int | None, cases: tuple[int, ...] | None) -> Iterator[Conflict]:
        yield from super().look_conflicts(looks, cases)
        yield from self.list_conflicts("level", self.level, looks)

    def conflicts(self) -> Iterator[Conflict]:
        if (least := min(self.level, default=1)) < 0.5:
            yield Conflict("level", f"level is {least:g}", "give the level of the interval, such as 95%, not its alpha")


class BetaSpending(FutilityRule):
    """Beta spending function."""

    rule: Literal["spending"]
    function: Literal["obrien-fleming", "pocock", "hsd", "power"] = Field(
        "obrien-fleming", description="The function that spends the type II error, 1 - power."
    )
    parameter: Number | None = Field(None, description="For hsd, gamma, such as -2; for power, rho, such as 3.")

    def propose(self, hypothesis: Hypothesis, schedule: Schedule, final_bounds: Ints) -> FutilityProposal:
        allowed = spent(self.function, self.parameter, 1 - hypothesis.power, schedule.times())
        return FutilityProposal(schedule.most + 1, np.where(self.tested(schedule), allowed, np.nan))

    def is_futile(self, interim: Interim) -> bool:
        """The type II error is spent at the target, so the analysis must tell as strongly against that."""
        return interim.is_beyond_boundary(interim.hypothesis.target)

    def describe(self, hypothesis: Hypothesis) -> str:
        return f", with the type II error (beta) spent according to {function_name(self.function, self.parameter)}"

    def conflicts(self) -> Iterator[Conflict]:
        yield from function_conflicts(self.function, self.parameter)


class StatedFutility(FutilityCounts):
    """Stated case splits."""

    overrides_efficacy = True

    rule: Literal["counts"]
    at_least: Annotated[tuple[Bound, ...], ONE_OR_MORE] = Field(
        description='The fewest vaccine-arm cases that show futility at each analysis, or "none".'
    )

    def tested(self, schedule: Schedule) -> Bools:
        given = np.array([bound is not None for bound in self.at_least], dtype=np.bool_)
        return super().tested(schedule) & given[schedule.planned_looks]

    def propose(self, hypothesis: Hypothesis, schedule: Schedule, final_bounds: Ints) -> FutilityProposal:
        if schedule.design:
            return super().propose(hypothesis, schedule, final_bounds)
        return FutilityProposal(
            np.where(self.tested(schedule), [bound or 0 for bound in self.at_least], schedule.most + 1)
        )

    def conflicts(self) -> Iterator[Conflict]:
        if self.at is not None:
            yield Conflict(
                "at", 'at does not go with rule = "counts"', 'write "none" in at_least for the other analyses'
            )

    def look_conflicts(self, looks: int | None, cases: tuple[int, ...] | None) -> Iterator[Conflict]:
        yield from count_conflicts("at_least", self.at_least, cases)


class OptimalFutility(FutilityCounts):
    """Chosen with an optimal efficacy rule."""

    searched = True

    rule: Literal["optimal"]
