"""The protocol states the case splits that succeed."""

from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from casesplit.sequential.schedule import Hypothesis, Solution
from casesplit.sequential.schema import ONE_OR_MORE, Bound, Conflict
from casesplit.sequential.success_kinds import SuccessCounts, count_conflicts
from casesplit.sequential.success_rule import Offer, Terms


class StatedSuccess(SuccessCounts):
    """Stated case splits."""

    rule: Literal["counts"]
    at_most: Annotated[tuple[Bound, ...], ONE_OR_MORE] = Field(
        description='The most vaccine cases that succeed at each look, or "none".'
    )

    def offer(self, terms: Terms) -> Offer:
        if terms.schedule.design:
            return super().offer(terms)
        return Offer(np.minimum([-1 if bound is None else bound for bound in self.at_most], terms.ceiling))

    def describe(self, hypothesis: Hypothesis, solution: Solution) -> str:
        return "Success is judged by fixed case splits"

    def conflicts(self) -> Iterator[Conflict]:
        if self.at is not None:
            yield Conflict("at", 'at does not go with rule = "counts"', 'write "none" in at_most for the other looks')

    def look_conflicts(self, looks: int | None, cases: tuple[int, ...] | None) -> Iterator[Conflict]:
        yield from count_conflicts("at_most", self.at_most, cases)
