"""Any stopping rule, as whole-number bounds on the vaccine count at each look."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core.arrays import Ints

MAX_CASES = 20_000


@dataclass(frozen=True, eq=False)
class Bounds:
    """At a look of `cases`, at most `success` vaccine cases succeed, and at least `futility` stop.

    -1 and cases + 1 mean that the look has no such bound.
    """

    cases: Ints
    success: Ints
    futility: Ints

    @classmethod
    def of(cls, cases: ArrayLike, success: ArrayLike, futility: ArrayLike | None = None) -> "Bounds":
        """Bounds whose last look leaves no count undecided, and in which success wins any overlap."""
        totals, low = np.array(cases, dtype=np.int64), np.array(success, dtype=np.int64)
        high = np.maximum(totals + 1 if futility is None else np.array(futility, dtype=np.int64), low + 1)
        high[-1] = low[-1] + 1
        return cls(totals, low, high)

    def __len__(self) -> int:
        return len(self.cases)

    def copy(self) -> "Bounds":
        return Bounds(self.cases.copy(), self.success.copy(), self.futility.copy())

    def without_futility(self) -> "Bounds":
        return Bounds.of(self.cases, self.success)

    def listed(self) -> tuple[list[int | None], list[int | None]]:
        """The success and futility bounds, with None where a look has none."""
        success = [int(bound) if bound >= 0 else None for bound in self.success]
        futility = [int(bound) if bound <= n else None for bound, n in zip(self.futility, self.cases, strict=True)]
        return success, futility
