"""The splits that fit a press release."""

from collections.abc import Sequence
from dataclasses import dataclass

from casesplit.inference.analysis import Analysis

# Arms randomised alike still differ in person-time by about this much.
USUAL_IMBALANCE = 0.02


@dataclass(frozen=True)
class Nearest:
    """The nearest split, and the exposure ratios at which it rounds to the figure; NaN if there are none.

    `is_ordinary` says that one of them is within the usual imbalance of the nominal ratio.
    """

    split: tuple[int, int]
    ve: float
    ratio: float
    lowest_ratio: float
    highest_ratio: float
    is_ordinary: bool


@dataclass(frozen=True, eq=False, repr=False)
class DecodedSplits:
    """`analysis` covers `splits`, or else `nearest`, which is set when no split rounds to the figure at `ratio`."""

    cases: int
    claim: str
    ratio: float
    splits: Sequence[tuple[int, int]]
    nearest: Nearest | None
    analysis: Analysis
