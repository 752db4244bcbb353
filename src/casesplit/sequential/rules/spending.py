"""Alpha is spent by a function of the information, exactly or by normal theory (Lan and DeMets)."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PlainValidator
from scipy import special

from casesplit.core.arrays import Floats, floats
from casesplit.core.percent import fraction
from casesplit.core.rounding import listing
from casesplit.sequential import normal
from casesplit.sequential.level_rule import LevelRule, informative
from casesplit.sequential.schedule import Hypothesis, Schedule, Solution
from casesplit.sequential.schema import ONE_OR_MORE, Conflict, Number
from casesplit.sequential.spending import function_conflicts, function_name, spent
from casesplit.sequential.success_rule import EfficacyProposal, RuleInputs

_Fractions = Annotated[
    tuple[Annotated[float, PlainValidator(lambda value, info: fraction(info.field_name, value))], ...], ONE_OR_MORE
]


class AlphaSpending(LevelRule):
    """Alpha spending function."""

    rule: Literal["spending"]
    function: Literal["obrien-fleming", "pocock", "hsd", "power", "given"] = Field(
        "obrien-fleming", description="The alpha spending function."
    )
    parameter: Number | None = Field(None, description="For hsd, gamma, such as -4; for power, rho, such as 3.")
    spent: _Fractions | None = Field(None, description="For given: the cumulative alpha at each analysis.")
    calculation: Literal["exact", "normal"] = Field(
        "exact", description="Compute the boundaries from the exact distribution of the split, or by normal theory."
    )
    spending_time: _Fractions | None = Field(
        None, description="The spending time of each analysis, ending at 1; by default its information fraction."
    )

    @property
    def from_theory(self) -> bool:
        return self.calculation == "normal" or self.statistic != "exact"

    def allowance(self, hypothesis: Hypothesis, schedule: Schedule, alpha: float) -> Floats:
        """The cumulative alpha that may be spent by each analysis: by the spending function, or as `spent` lists it.

        A listed figure is interpolated for an analysis that the plan does not have, or that brings its own spending
        time.
        """
        if self.spent is None:
            return spent(self.function, self.parameter, alpha, schedule.times(self.spending_time))
        planned = schedule.planned
        stated = (
            np.maximum.accumulate(planned.from_planned(self.spent, self.look_numbers, 0)) * alpha / hypothesis.alpha
        )
        between = np.interp(schedule.times(), np.append(0, planned.cases / planned.total), np.append(0, stated))
        allowed = np.where(schedule.extra | ~np.isnan(schedule.given_times), between, stated[schedule.planned_looks])
        allowed[-1] = stated[-1]
        return np.maximum.accumulate(np.where(self.tested(schedule), allowed, 0.0))

    def alphas_allowing(self, spent: Floats, shares: Floats, schedule: Schedule) -> Floats:
        if self.function != "obrien-fleming" or self.from_theory:
            return super().alphas_allowing(spent, shares, schedule)
        # This function alone changes its shape with alpha.
        times = np.maximum(schedule.times(self.spending_time), 1e-300)
        return floats(2 * special.ndtr(special.ndtri(np.minimum(spent, 1) / 2) * np.sqrt(times)))

    def propose(self, inputs: RuleInputs) -> EfficacyProposal:
        if self.from_theory:
            return super().propose(inputs)
        return EfficacyProposal(inputs.ceiling, self.allowance(inputs.hypothesis, inputs.schedule, inputs.alpha))

    def stated_levels(self, hypothesis: Hypothesis, schedule: Schedule, alpha: float) -> Floats:
        """Lan and DeMets's nominal levels, which spend the `allowance` by normal theory."""
        allowed, tested = self.allowance(hypothesis, schedule, alpha), self.tested(schedule)
        interims_before_total = (schedule.cases[:-1] < schedule.total)[tested[:-1]].all()
        if schedule.as_written and interims_before_total:
            # To the letter, the final analysis has the planned information however many cases it has.
            schedule = replace(schedule, cases=np.append(schedule.cases[:-1], schedule.total))
        looks, levels = informative(schedule, tested), np.zeros(len(schedule))
        if looks.size:
            levels[looks] = normal.spending_levels(schedule.cases[looks], allowed[looks])
        if schedule.recorded_levels is not None and (past := looks[looks < schedule.recorded_levels.size]).size:
            # Later analyses have what the recorded levels left, whatever the function would now have allowed those.
            allowed[past] = normal.crossing(schedule.cases[past], schedule.with_recorded_levels(levels)[past]).cumsum()
            allowed[past[-1] :] = np.maximum(allowed[past[-1] :], allowed[past[-1]])
            levels[looks] = normal.spending_levels(schedule.cases[looks], allowed[looks])
        # An analysis with the same cases as the next was taken without knowing of that one.
        for look in set(np.flatnonzero(tested & (schedule.cases > 0)).tolist()) - set(looks.tolist()):
            so_far = np.append(looks[looks < look], look)
            levels[look] = normal.spending_levels(schedule.cases[so_far], allowed[so_far])[-1]
        return levels

    def named_levels(self, hypothesis: Hypothesis, schedule: Schedule, alpha: float) -> Floats:
        tested = self.tested(schedule)
        if self.from_theory:
            return self.stated_levels(hypothesis, schedule, alpha)
        # Nothing comes before the first analysis, so its level is all that it may spend.
        return np.where(tested & (tested.cumsum() == 1), self.allowance(hypothesis, schedule, alpha), np.nan)

    def normal_levels(self, hypothesis: Hypothesis, schedule: Schedule) -> Floats:
        return self.stated_levels(hypothesis, schedule, hypothesis.alpha)

    def describe(self, hypothesis: Hypothesis, solution: Solution) -> str:
        if len(solution.bounds) == 1 or len(set(self.at or ())) == 1:
            return self.tested_with
        if self.spent is not None:
            how = f"so that its cumulative total is at most {listing([f'{value:g}' for value in self.spent])}"
        else:
            how = f"according to {function_name(self.function, self.parameter)}"
        if self.spending_time:
            how += f", at the spending times {listing([f'{value:g}' for value in self.spending_time])}"
        source = "by normal theory" if self.from_theory else "from the exact distribution of the case split"
        return f"{self.tested_with}. Alpha is spent {how}, and the boundaries are computed {source}"

    def conflicts(self) -> Iterator[Conflict]:
        yield from function_conflicts(self.function, self.parameter)
        if self.function == "given" and self.spent is None:
            yield Conflict(
                "spent", "spent is missing", 'function = "given" needs the cumulative alpha at each analysis'
            )
        if self.spent is not None and self.function != "given":
            problem = f'spent does not go with function = "{self.function}"'
            yield Conflict("spent", problem, 'write function = "given"', ("function",))
        if self.spent and (self.spent[-1] <= 0 or any(b < a for a, b in pairwise((0, *self.spent)))):
            yield Conflict("spent", f"spent is {list(self.spent)}", "it is cumulative, so it must rise from 0")
        if (times := self.spending_time) is not None:
            if self.function == "given":
                yield Conflict("spending_time", 'spending_time does not go with function = "given"', "remove it")
            elif times[-1:] != (1,) or any(b <= a for a, b in pairwise((0, *times))):
                problem = f"spending_time is {list(times)}"
                yield Conflict("spending_time", problem, "it must rise from above 0 and end at 1")
        if self.statistic != "exact" and self.calculation == "exact" and "calculation" in self.model_fields_set:
            problem = f'statistic = "{self.statistic}" has no exact distribution to spend alpha by'
            yield Conflict("statistic", problem, 'write calculation = "normal"')

    def look_conflicts(self, looks: int | None, cases: tuple[int, ...] | None) -> Iterator[Conflict]:
        yield from super().look_conflicts(looks, cases)
        if self.spent is not None:
            yield from self.list_conflicts("spent", self.spent, looks)
        if self.spending_time is not None and len(self.spending_time) != looks:
            problem = f"spending_time has {len(self.spending_time)} values, which is not the number of analyses"
            yield Conflict("spending_time", problem, "give one for each analysis")

    def alpha_conflicts(self, alpha: float) -> Iterator[Conflict]:
        if self.spent and self.spent[-1] > alpha * (1 + 1e-12):
            problem = f"spent ends at {self.spent[-1]:g}, which is above alpha, {alpha:g}"
            yield Conflict("spent", problem, "both are one-sided, so halve a protocol's two-sided figures")
