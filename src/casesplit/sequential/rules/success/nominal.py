"""The protocol states each look's nominal level."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from casesplit.core.arrays import Bools, Floats
from casesplit.core.rounding import listing
from casesplit.sequential.schedule import Hypothesis, Schedule, Solution
from casesplit.sequential.schema import Conflict, Probabilities
from casesplit.sequential.success_kinds import LevelRule


class Nominal(LevelRule):
    """Stated nominal levels."""

    rule: Literal["nominal"]
    levels: Probabilities = Field(description="The one-sided nominal alpha of each look, or 0 for no test.")

    @property
    def takes_alpha(self) -> bool:
        return False

    def tested(self, schedule: Schedule) -> Bools:
        return super().tested(schedule) & (schedule.final | (schedule.by_slot(self.levels, self.numbers, 1) > 0))

    def stated_levels(self, hypothesis: Hypothesis, schedule: Schedule, alpha: float) -> Floats:
        return schedule.by_slot(self.levels, self.numbers, 0)

    def describe(self, hypothesis: Hypothesis, solution: Solution) -> str:
        levels = [f"{level:g}" for level in self.levels if level]
        return f"{self.judged_by}, at the one-sided nominal level{'s' * (len(levels) > 1)} {listing(levels)}"

    def look_conflicts(self, looks: int | None, cases: tuple[int, ...] | None) -> Iterator[Conflict]:
        yield from super().look_conflicts(looks, cases)
        yield from self.list_conflicts("levels", self.levels, looks)

    def conflicts(self) -> Iterator[Conflict]:
        if self.levels[-1:] == (0,):
            yield Conflict("levels", "levels has none for the last look, which always decides", "give it one")
        if (most := max(self.levels, default=0)) >= 0.5:
            remedy = "give one-sided alphas, such as 0.0167 for a 96.66% interval"
            yield Conflict("levels", f"levels has {most:g}", remedy)
