"""Nominal levels that are fixed in advance: Pocock, O'Brien-Fleming, Wang-Tsiatis, Haybittle-Peto, or as stated."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

import numpy as np
from pydantic import Field
from scipy import special

from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.core.rounding import listing
from casesplit.sequential import normal
from casesplit.sequential.level_rule import LevelRule, informative
from casesplit.sequential.schedule import Hypothesis, Schedule, Solution
from casesplit.sequential.schema import Conflict, Number, Probabilities
from casesplit.sequential.spending import parameter_conflicts
from casesplit.sequential.success_rule import RuleInputs

_DELTAS = {"pocock": 0.5, "obrien-fleming": 0.0}
# The range of each parameter. Beyond these, Wang and Tsiatis's boundaries all but close the first analysis or the last.
_RANGES = {"wang-tsiatis": (-0.5, 1.0), "haybittle-peto": (1.0, 10.0)}

# Repeated p-values ask for any alpha. Below the first of these the levels add up to it, and above the second they stay.
_LEAST_ALPHA, _MOST_ALPHA = 1e-12, 0.499


class Classical(LevelRule):
    """Classical group sequential boundaries."""

    rule: Literal["classical"]
    function: Literal["pocock", "obrien-fleming", "wang-tsiatis", "haybittle-peto"] = Field(
        "obrien-fleming", description="The shape of the boundaries."
    )
    parameter: Number | None = Field(
        None, description="For wang-tsiatis, delta, such as 0.25; for haybittle-peto, the interim z, by default 3."
    )
    calculation: Literal["normal"] = Field("normal", description="Classical levels always come from normal theory.")

    def stated_levels(self, hypothesis: Hypothesis, schedule: Schedule, alpha: float) -> Floats:
        planned = schedule.planned
        looks, levels = informative(planned, self.tested(planned)), np.zeros(len(planned))
        levels[looks] = _levels(self.function, self.parameter, tuple(planned.cases[looks].tolist()), alpha)
        return schedule.from_planned(levels, None, 0)

    def least_alphas(self, inputs: RuleInputs, looks: Ints, vaccine: Ints) -> Floats | None:
        """The Haybittle-Peto interim level is fixed, so an interim analysis needs at least the sum of those so far."""
        if self.function != "haybittle-peto":
            return None
        interims = (self.tested(inputs.schedule) & ~inputs.schedule.final).cumsum()[looks]
        level = special.ndtr(-(self.parameter or normal.HAYBITTLE_PETO_Z))
        return np.where(inputs.schedule.final[looks], 0.0, interims * level)

    def describe(self, hypothesis: Hypothesis, solution: Solution) -> str:
        interim_z = self.parameter or normal.HAYBITTLE_PETO_Z
        name = {
            "pocock": "classical Pocock boundaries",
            "obrien-fleming": "classical O'Brien-Fleming boundaries",
            "wang-tsiatis": f"Wang-Tsiatis boundaries with delta = {self.parameter or 0:g}",
            "haybittle-peto": f"Haybittle-Peto boundaries (Z = {interim_z:g} at each interim analysis, and the "
            "remaining alpha at the final analysis)",
        }[self.function]
        return f"{self.tested_with}, at the nominal levels of {name}"

    def conflicts(self) -> Iterator[Conflict]:
        if self.parameter is not None:
            yield from parameter_conflicts(self.function, self.parameter, _RANGES)
        elif self.function == "wang-tsiatis":
            remedy = 'function = "wang-tsiatis" needs its delta, such as 0.25'
            yield Conflict("parameter", "parameter is missing", remedy, ("function",))


@lru_cache(maxsize=256)
def _levels(function: str, parameter: float | None, cases: tuple[int, ...], alpha: float) -> Floats:
    """The nominal levels of a classical boundary with analyses at these `cases`, by normal theory."""
    if len(cases) == 1:
        return np.array([alpha])
    if alpha < _LEAST_ALPHA:
        shape = _levels(function, parameter, cases, _LEAST_ALPHA)
        return shape * (alpha / float(shape.sum()))
    alpha = min(alpha, _MOST_ALPHA)
    if function == "haybittle-peto":
        return normal.haybittle_peto_levels(cases, alpha, parameter or normal.HAYBITTLE_PETO_Z)
    return normal.classical_levels(cases, alpha, _DELTAS.get(function, parameter or 0))


class Nominal(LevelRule):
    """Stated nominal levels."""

    rule: Literal["nominal"]
    levels: Probabilities = Field(description="The one-sided nominal level of each analysis, or 0 for no test.")

    @property
    def takes_alpha(self) -> bool:
        return False

    def tested(self, schedule: Schedule) -> Bools:
        return super().tested(schedule) & (
            schedule.final | (schedule.from_planned(self.levels, self.look_numbers, 1) > 0)
        )

    def stated_levels(self, hypothesis: Hypothesis, schedule: Schedule, alpha: float) -> Floats:
        return schedule.from_planned(self.levels, self.look_numbers, 0)

    def describe(self, hypothesis: Hypothesis, solution: Solution) -> str:
        levels = [f"{level:g}" for level in self.levels if level]
        noun = "levels" if len(levels) > 1 else "level"
        return f"{self.tested_with}, at the one-sided nominal {noun} {listing(levels)}"

    def look_conflicts(self, looks: int | None, cases: tuple[int, ...] | None) -> Iterator[Conflict]:
        yield from super().look_conflicts(looks, cases)
        yield from self.list_conflicts("levels", self.levels, looks)

    def conflicts(self) -> Iterator[Conflict]:
        if self.levels[-1:] == (0,):
            yield Conflict("levels", "levels has none for the final analysis, which must test efficacy", "give it one")
        if (most := max(self.levels, default=0)) >= 0.5:
            remedy = "give one-sided alphas, such as 0.0167 for a 96.66% interval"
            yield Conflict("levels", f"levels has {most:g}", remedy)
