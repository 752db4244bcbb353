"""The protocol states the case splits that stop for futility."""

from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from casesplit.core.arrays import Bools, Ints
from casesplit.sequential.futility_rule import FutilityCounts, Stops
from casesplit.sequential.schedule import Hypothesis, Schedule
from casesplit.sequential.schema import ONE_OR_MORE, Bound, Conflict
from casesplit.sequential.success_kinds import count_conflicts


class StatedFutility(FutilityCounts):
    """Stated case splits."""

    stands = True

    rule: Literal["counts"]
    at_least: Annotated[tuple[Bound, ...], ONE_OR_MORE] = Field(
        description='The fewest vaccine cases that stop at each look, or "none".'
    )

    def tested(self, schedule: Schedule) -> Bools:
        given = np.array([bound is not None for bound in self.at_least], dtype=np.bool_)
        return super().tested(schedule) & given[schedule.slots]

    def stops(self, hypothesis: Hypothesis, schedule: Schedule, final_bounds: Ints) -> Stops:
        if schedule.design:
            return super().stops(hypothesis, schedule, final_bounds)
        return Stops(np.where(self.tested(schedule), [bound or 0 for bound in self.at_least], schedule.most + 1))

    def conflicts(self) -> Iterator[Conflict]:
        if self.at is not None:
            yield Conflict("at", 'at does not go with rule = "counts"', 'write "none" in at_least for the other looks')

    def look_conflicts(self, looks: int | None, cases: tuple[int, ...] | None) -> Iterator[Conflict]:
        yield from count_conflicts("at_least", self.at_least, cases)
