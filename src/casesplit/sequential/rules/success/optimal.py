"""The bounds with the fewest expected cases. `planning.optimal` searches for them."""

from typing import Annotated, Literal

from pydantic import Field

from casesplit.sequential.schedule import Hypothesis, Solution
from casesplit.sequential.schema import Number
from casesplit.sequential.success_kinds import SuccessCounts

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
            "The bounds were chosen to minimise the expected number of cases, with weight "
            f"{self.null_weight:g} on the null and {1 - self.null_weight:.10g} on the target"
        )
