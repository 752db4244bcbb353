"""Efficacy boundaries that are given as case splits: by the protocol, or by the search for an optimal design."""

from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from casesplit.core.rounding import counted
from casesplit.sequential.schedule import Hypothesis, Solution
from casesplit.sequential.schema import ONE_OR_MORE, Bound, Conflict, Number, analyses
from casesplit.sequential.spending import implied_alpha, interpolate_spending
from casesplit.sequential.success_rule import EfficacyProposal, RuleInputs, SuccessRule


class SuccessCounts(SuccessRule):
    """Has boundaries for the planned analyses alone. Other analyses spend alpha as those do."""

    @property
    def takes_alpha(self) -> bool:
        return False

    def propose(self, inputs: RuleInputs) -> EfficacyProposal:
        hypothesis, schedule = inputs.hypothesis, inputs.schedule
        assert schedule.design is not None
        planned = schedule.design.solution.bounds
        spent = implied_alpha(planned, hypothesis.null_share, inputs.binding)
        allowed = interpolate_spending(spent, schedule)
        if self.searched:
            allowed[-1] = hypothesis.alpha
        has_no_boundary = (
            (planned.success[schedule.planned_looks] < 0) & (schedule.planned_looks >= 0) & ~schedule.final
        )
        bounds, allowed = np.where(has_no_boundary, -1, inputs.ceiling), np.minimum(allowed, schedule.design.alpha)
        if schedule.as_written:
            # A stated count means something only at the cases that it was stated for.
            stated = schedule.at_planned_cases
            bounds = np.where(stated, np.minimum(planned.success[schedule.planned_looks], bounds), bounds)
            allowed[stated] = np.nan
        return EfficacyProposal(bounds, allowed)


def count_conflicts(key: str, bounds: tuple[int | None, ...], cases: tuple[int, ...] | None) -> Iterator[Conflict]:
    """Mistakes in the stated `bounds` under `key`. `cases` is the most vaccine cases that each analysis can have."""
    if cases is None:
        yield Conflict(key, f"{key} needs looks as a list of case counts")
    elif len(bounds) != len(cases):
        problem = f"{key} has {counted(len(bounds), 'value')}, but the plan has {analyses(len(cases))}"
        yield Conflict(key, problem, 'give one for each, with "none" for no boundary')
    else:
        for bound, most in zip(bounds, cases, strict=True):
            if bound is not None and bound > most:
                problem = f"{key} has {bound} where looks has only {most} cases"
                yield Conflict(key, problem, 'write "none" for no boundary')


class StatedSuccess(SuccessCounts):
    """Stated case splits."""

    rule: Literal["counts"]
    at_most: Annotated[tuple[Bound, ...], ONE_OR_MORE] = Field(
        description='The most vaccine-arm cases that show efficacy at each analysis, or "none".'
    )

    def propose(self, inputs: RuleInputs) -> EfficacyProposal:
        if inputs.schedule.design:
            return super().propose(inputs)
        return EfficacyProposal(np.minimum([-1 if bound is None else bound for bound in self.at_most], inputs.ceiling))

    def describe(self, hypothesis: Hypothesis, solution: Solution) -> str:
        return f"The {hypothesis.effect.boundary} is prespecified as case splits"

    def conflicts(self) -> Iterator[Conflict]:
        if self.at is not None:
            yield Conflict(
                "at", 'at does not go with rule = "counts"', 'write "none" in at_most for the other analyses'
            )

    def look_conflicts(self, looks: int | None, cases: tuple[int, ...] | None) -> Iterator[Conflict]:
        yield from count_conflicts("at_most", self.at_most, cases)


EVEN_WEIGHT = 0.5


class OptimalSuccess(SuccessCounts):
    """The fewest expected cases."""

    searched = True

    rule: Literal["optimal"]
    null_weight: Annotated[Number, Field(ge=0, le=1)] = Field(
        EVEN_WEIGHT, description="The weight of the null in the expected cases; the target has the rest."
    )

    def describe(self, hypothesis: Hypothesis, solution: Solution) -> str:
        return (
            "The boundaries are case splits, chosen to minimise the expected number of cases, with weight "
            f"{self.null_weight:g} on the null hypothesis and {1 - self.null_weight:.10g} on the alternative"
        )
