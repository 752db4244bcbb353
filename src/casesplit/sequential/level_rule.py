"""Efficacy rules that compare a p-value with a nominal level, and their type I error by normal theory."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.core.errors import InputError
from casesplit.core.rounding import counted
from casesplit.sequential import normal
from casesplit.sequential.levels import TEST_NAMES, SplitTest, Statistic
from casesplit.sequential.schedule import Hypothesis, Schedule
from casesplit.sequential.schema import Conflict, analyses
from casesplit.sequential.success_rule import EfficacyProposal, RuleInputs, SuccessRule

MAX_NORMAL_LOOKS = 1_000
_SAME_LEVEL = 1 + 1e-6  # well beyond the error of the quadrature


class LevelRule(SuccessRule):
    """Rejects the null when a one-sided p-value is below the nominal level. A subclass gives `stated_levels`."""

    on_crude_split = False

    statistic: Statistic = Field("exact", description="The test: exact, or Wald, on the split or from a model.")

    @property
    def test(self) -> Statistic:
        return self.statistic

    @property
    def from_theory(self) -> bool:
        return True

    def stated_levels(self, hypothesis: Hypothesis, schedule: Schedule, alpha: float) -> Floats:
        """The nominal level of each analysis at the overall `alpha`, as the rule states it; 0 for no test."""
        raise NotImplementedError

    def named_levels(self, hypothesis: Hypothesis, schedule: Schedule, alpha: float) -> Floats:
        """The stated levels, with those on record kept.

        Off the plan, an asymptotic test keeps them until, by normal theory, they would spend more than the design does.
        That analysis takes what is left, and later ones have no test.
        """
        levels = np.where(self.tested(schedule), self.stated_levels(hypothesis, schedule, alpha), 0.0)
        levels = schedule.with_recorded_levels(levels)
        if schedule.design is None or schedule.as_written or self.statistic == "exact":
            return levels
        planned = schedule.planned
        designed_alpha = normal_alpha_spent(planned, self.named_levels(hypothesis, planned, hypothesis.alpha))[-1]
        limit = alpha * max(1, float(designed_alpha) / hypothesis.alpha) * _SAME_LEVEL
        looks = informative(schedule, levels > 0)
        spent = normal_alpha_spent(schedule, levels)[looks]
        if (over := np.flatnonzero(spent > limit)).size:
            cut = int(over[0])
            level = normal.final_level(schedule.cases[looks[: cut + 1]], levels[looks[:cut]], limit / _SAME_LEVEL)
            levels[schedule.cases >= schedule.cases[looks[cut]]] = 0
            levels[looks[cut]] = level
        return levels

    def normal_levels(self, hypothesis: Hypothesis, schedule: Schedule) -> Floats:
        return self.named_levels(hypothesis, schedule, hypothesis.alpha)

    def propose(self, inputs: RuleInputs) -> EfficacyProposal:
        test = SplitTest(self.statistic, inputs.hypothesis.null, inputs.schedule)
        return EfficacyProposal(
            test.bounds(self.named_levels(inputs.hypothesis, inputs.schedule, inputs.alpha), inputs.ceiling)
        )

    @property
    def tested_with(self) -> str:
        return f"The null hypothesis is tested with {TEST_NAMES[self.statistic]}"

    def list_conflicts(self, key: str, values: tuple[float, ...], looks: int | None) -> Iterator[Conflict]:
        """The mistake, if the list under `key` has neither a value for each analysis nor one for each of `at`."""
        if looks is None:
            yield Conflict(key, f'{key} does not go with looks = "every"', "give looks as a number or a list")
        elif len(values) not in (looks, len(set(self.at or ())) or looks):
            problem = f"{key} has {counted(len(values), 'value')}, but the plan has {analyses(looks)}"
            yield Conflict(key, problem, "give one for each analysis that tests efficacy", ("at",))

    @property
    def look_numbers(self) -> tuple[int, ...] | None:
        return self.at and tuple(set(self.at))


def informative(schedule: Schedule, tested: Bools) -> Ints:
    """The tested analyses that normal theory can tell apart: of several with the same cases, the last."""
    looks = np.flatnonzero(tested & (schedule.cases > 0))
    if looks.size > MAX_NORMAL_LOOKS:
        problem = f"there are {looks.size:,} analyses, and normal theory gives levels for at most {MAX_NORMAL_LOOKS:,}"
        raise InputError(problem, "take fewer, or spend alpha exactly", "looks")
    return looks[np.diff(schedule.cases[looks], append=np.inf) > 0]


def normal_alpha_spent(schedule: Schedule, levels: Floats) -> Floats:
    """The cumulative type I error of tests at these nominal levels, by normal theory with the cases as information."""
    looks, crossing = informative(schedule, levels > 0), np.zeros(len(schedule))
    if looks.size:
        crossing[looks] = normal.crossing(schedule.cases[looks], levels[looks])
    return np.maximum.accumulate(np.maximum(crossing.cumsum(), levels))
