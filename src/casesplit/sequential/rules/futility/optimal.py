"""The futility bounds of an optimal design. An optimal success rule implies them."""

from typing import Literal

from casesplit.sequential.futility_rule import FutilityCounts


class OptimalFutility(FutilityCounts):
    """Chosen with an optimal success rule."""

    searched = True

    rule: Literal["optimal"]
