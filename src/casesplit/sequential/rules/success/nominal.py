"""The protocol states each look's nominal level."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from casesplit.core.arrays import Floats
from casesplit.core.rounding import listing
from casesplit.sequential.schedule import Hypothesis, Schedule, Solution
from casesplit.sequential.schema import Conflict, Probabilities
from casesplit.sequential.success_kinds import LevelRule


class Nominal(LevelRule):
    """Stated nominal levels."""

    rule: Literal["nominal"]
    levels: Probabilities = Field(description="The one-sided nominal alpha of each look.")

    @property
    def takes_alpha(self) -> bool:
        return False

    def stated_levels(self, hypothesis: Hypothesis, schedule: Schedule, alpha: float) -> Floats:
        return schedule.by_slot(self.levels, self.numbers, 0)

    def describe(self, hypothesis: Hypothesis, solution: Solution) -> str:
        levels = listing([f"{level:g}" for level in self.levels])
        return f"{self.judged_by}, at the one-sided nominal level{'s' * (len(self.levels) > 1)} {levels}"

    def look_conflicts(self, looks: int | None, cases: tuple[int, ...] | None) -> Iterator[Conflict]:
        yield from super().look_conflicts(looks, cases)
        yield from self.list_conflicts("levels", self.levels, looks)

    def conflicts(self) -> Iterator[Conflict]:
        if (most := max(self.levels, default=0)) >= 0.5:
            remedy = "give one-sided alphas, such as 0.0167 for a 96.66% interval"
            yield Conflict("levels", f"levels has {most:g}", remedy)
