"""One comparison of a computed value with an outside one."""

import math
from dataclasses import dataclass
from pathlib import Path

REFERENCE = Path(__file__).parent / "reference"


@dataclass(frozen=True)
class Check:
    """`tolerance` is absolute. An expected value that is infinite or NaN must be met exactly.

    `known` is the reason why the source's value is not the one that casesplit gives. Such a check is listed as a
    known difference, and its `tolerance` holds the difference to its present size.
    """

    method: str
    case: str
    source: str
    expected: float
    obtained: float
    tolerance: float
    known: str = ""

    @property
    def passed(self) -> bool:
        if math.isnan(self.expected):
            return math.isnan(self.obtained)
        if math.isinf(self.expected):
            return bool(self.expected == self.obtained)
        return bool(abs(self.expected - self.obtained) <= self.tolerance)


def as_printed(method: str, case: str, source: str, printed: str, obtained: float) -> Check:
    """The value must round to the figure that was printed, such as "0.5373" or "1.96e-28"."""
    digits, _, exponent = printed.partition("e")
    last_place = 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))
    return Check(method, case, source, float(printed), float(obtained), last_place * (0.5 + 1e-9))
