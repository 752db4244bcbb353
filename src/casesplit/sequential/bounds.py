"""Any stopping rule, as whole-number boundaries on the vaccine count at each analysis."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core.arrays import Ints, floats
from casesplit.core.scales import reaches, share_from_ve, ve_from_split

MAX_CASES = 20_000
# Any number of vaccine cases may come before a control case. This stands for that, far beyond what a table may hold.
_ANY_NUMBER = 10 * MAX_CASES

# Which cases an analysis counts: those of both arms, or of the control arm alone.
Counted: TypeAlias = Literal["all", "control"]


def most_vaccine(cases: Ints, count: Counted) -> Ints:
    """The highest vaccine count that each analysis can have."""
    return cases if count == "all" else np.full_like(cases, _ANY_NUMBER)


def control_cases(cases: Ints, vaccine: Ints, count: Counted) -> Ints:
    """The control cases at analyses of `cases` that have so many `vaccine` cases."""
    return cases - vaccine if count == "all" else cases


@dataclass(frozen=True, eq=False)
class Bounds:
    """At an analysis of `cases`, at most `success` vaccine cases succeed, and at least `futility` stop.

    -1 and `most` + 1 mean that the analysis has no such boundary.
    """

    cases: Ints
    success: Ints
    futility: Ints
    count: Counted = "all"

    @classmethod
    def of(
        cls, cases: ArrayLike, success: ArrayLike, futility: ArrayLike | None = None, count: Counted = "all"
    ) -> "Bounds":
        """Boundaries whose final analysis leaves no count undecided, and in which efficacy wins any overlap."""
        totals, efficacy = np.array(cases, dtype=np.int64), np.array(success, dtype=np.int64)
        stop_at = most_vaccine(totals, count) + 1 if futility is None else np.array(futility, dtype=np.int64)
        stop_at = np.maximum(stop_at, efficacy + 1)
        stop_at[-1] = efficacy[-1] + 1
        return cls(totals, efficacy, stop_at, count)

    def __len__(self) -> int:
        return len(self.cases)

    @property
    def most(self) -> Ints:
        return most_vaccine(self.cases, self.count)

    def copy(self) -> "Bounds":
        return Bounds(self.cases.copy(), self.success.copy(), self.futility.copy(), self.count)

    def without_futility(self) -> "Bounds":
        return Bounds.of(self.cases, self.success, None, self.count)

    def beyond(self, looks: int, cases: int, vaccine: int) -> "Bounds":
        """The analyses after the first so many, with cases and boundaries counted from that split."""
        later = self.cases[looks:] - cases
        none = most_vaccine(later, self.count) + 1
        futility = np.where(self.futility[looks:] > self.most[looks:], none, self.futility[looks:] - vaccine)
        return replace(self, cases=later, success=self.success[looks:] - vaccine, futility=futility)

    def listed(self) -> tuple[list[int | None], list[int | None]]:
        """The success and futility boundaries, with None where an analysis has none."""
        success = [bound if bound >= 0 else None for bound in self.success.tolist()]
        pairs = zip(self.futility.tolist(), self.most.tolist(), strict=True)
        return success, [bound if bound <= most else None for bound, most in pairs]

    def on_all_cases(self) -> "Bounds":
        """Boundaries on all cases under which the same trials succeed, though each is decided a little sooner or later.

        At most b vaccine cases come before the c-th control case exactly when at most b of the first b + c are.
        """
        if self.count == "all":
            return self
        wins, stops = self.success >= 0, self.futility <= self.most
        stops[-1] = False
        winning = (self.cases + self.success)[wins]
        stopping = np.maximum(self.cases + self.futility - 1, 0)[stops]
        cases = np.unique(np.concatenate([winning, stopping, self.cases[:1]]))
        success, futility = np.full_like(cases, -1), cases + 1
        np.maximum.at(success, cases.searchsorted(winning), self.success[wins])
        np.minimum.at(futility, cases.searchsorted(stopping), self.futility[stops])
        return Bounds.of(cases, np.minimum(success, futility - 1), futility)


def estimate_ceiling(cases: Ints, ratio: ArrayLike, min_estimate: float | None, count: Counted = "all") -> Ints:
    """The most vaccine cases whose observed VE reaches `min_estimate`."""
    most = most_vaccine(cases, count)
    if min_estimate is None:
        return np.where(cases > 0, most, -1)
    per_case = share_from_ve(min_estimate, ratio) if count == "all" else (1 - min_estimate) * floats(ratio)
    above = np.minimum(np.floor(cases * per_case) + 1, most).astype(np.int64)
    reached = reaches(ve_from_split(above, control_cases(cases, above, count), ratio), min_estimate)
    return np.where(cases > 0, np.where(reached, above, above - 1), -1)
