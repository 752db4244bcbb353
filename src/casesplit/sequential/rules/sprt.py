"""Wald's sequential probability ratio test, truncated, as in Janssen's ENSEMBLE."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

from casesplit.sequential.schedule import Hypothesis, Solution
from casesplit.sequential.schema import Conflict
from casesplit.sequential.success_rule import EfficacyProposal, RuleInputs, SuccessRule


class Sprt(SuccessRule):
    """Truncated sequential probability ratio test."""

    too_lenient = Conflict("rule", 'rule = "sprt" spends all alpha before the end', "raise power or min_cases")

    rule: Literal["sprt"]

    def propose(self, inputs: RuleInputs) -> EfficacyProposal:
        """The most vaccine cases at which the likelihood ratio reaches power / alpha.

        The final analysis takes the alpha left.
        """
        hypothesis, schedule = inputs.hypothesis, inputs.schedule
        # The log likelihood ratio rises by `gain` with any case, and falls by `loss` with a vaccine case.
        null_ratio, target_ratio = 1 - hypothesis.null, 1 - hypothesis.target
        gain = np.log1p(schedule.ratios * null_ratio) - np.log1p(schedule.ratios * target_ratio)
        loss = math.log(null_ratio / target_ratio) - (gain if schedule.count == "control" else 0)
        most_vaccine = (schedule.cases * gain - math.log(hypothesis.power / inputs.alpha)) / loss
        bounds = np.clip(np.floor(most_vaccine + 1e-9), -1, inputs.ceiling).astype(np.int64)
        design = schedule.design
        ends_as_planned = schedule.cases[-1] == schedule.total and inputs.alpha == hypothesis.alpha
        if design and design.as_written and ends_as_planned:
            return EfficacyProposal(np.append(bounds[:-1], min(design.solution.bounds.success[-1], inputs.ceiling[-1])))
        return EfficacyProposal(
            np.where(schedule.final, inputs.ceiling, bounds), np.where(schedule.final, inputs.alpha, np.nan)
        )

    def describe(self, hypothesis: Hypothesis, solution: Solution) -> str:
        return (
            "The test is a truncated sequential probability ratio test (SPRT). The null hypothesis is "
            f"rejected once the likelihood ratio of {hypothesis.effect.of(hypothesis.target)} to "
            f"{hypothesis.effect.of(hypothesis.null)} reaches {hypothesis.power / hypothesis.alpha:.6g}, and the final "
            "analysis uses the remaining alpha"
        )

    def look_conflicts(self, looks: int | None, cases: tuple[int, ...] | None) -> Iterator[Conflict]:
        yield from super().look_conflicts(looks, cases)
        if looks is not None:
            yield Conflict("rule", 'rule = "sprt" tests at every case', 'write looks = "every"')
