"""What the cases after vaccination are compared with, and the recursion that the split and the known rate share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from casesplit.core.arrays import Floats, Ints, floats
from casesplit.core.roots import solve_one
from casesplit.sequential.harm import TIE, Alarms, bracket, first_threshold
from casesplit.sequential.recursion import START, Paths
from casesplit.sequential.search import shortest_decimal

NO_BOUND = 2**40
# Power is matched to nine decimals; past that, rounding would steer a search.
LEAST_MISS = 1e-9


class Tails(NamedTuple):
    """The chances of no earlier signal and `fewer` cases than were seen, or `at_most` as many."""

    fewer: float
    at_most: float


LowerTails: TypeAlias = Callable[[float], Tails]  # at a true risk ratio


@dataclass(frozen=True)
class Testing:
    """When a signal is allowed: from `start` to `length`, and with at least `min_cases` after vaccination.

    `groups` holds the steps between analyses, the last of which repeats. It is empty for an analysis at every
    case.
    """

    length: float
    alpha: float
    min_cases: int = 1
    start: float = 0
    groups: tuple[float, ...] = ()

    def looks(self) -> Floats:
        """The size at each analysis from `start` on. The last is `length`."""
        sizes = floats(self.groups or (1,))
        repeats = max(math.ceil((self.length - sizes.sum()) / sizes[-1]), 0)
        looks = np.append(sizes.cumsum(), sizes.sum() + sizes[-1] * np.arange(1, repeats + 1)).round(9)
        return np.append(looks[(looks < self.length) & (looks >= self.start)], self.length)


@dataclass(frozen=True, eq=False)
class SignalBound:
    """A signal comes when the cases after vaccination reach `counts` at the matching one of `sizes`.

    A size is in all cases for a split, and otherwise in expected cases. If `continuous`, the signal comes with the
    case that reaches the count, at any time up to that size.
    """

    sizes: Floats
    counts: Ints
    critical_value: float = math.nan
    continuous: bool = False


class Signals(NamedTuple):
    """At each analysis: the chance that the first signal comes there, and that chance times the mean time to it."""

    chances: Floats
    times: Floats


@dataclass(frozen=True, eq=False)
class Counts:
    """One outcome's rows so far.

    `cases` after vaccination and `sizes` (as in `SignalBound`) are cumulative. `ratios` are the exposure ratios of each
    row's new cases.
    """

    cases: Ints
    sizes: Floats
    ratios: Floats

    def head(self, rows: int) -> "Counts":
        return Counts(self.cases[:rows], self.sizes[:rows], self.ratios[:rows])


@dataclass(frozen=True, kw_only=True)
class Baseline(ABC):
    """What the cases after vaccination are compared with: a comparison window, a known rate or a historical count.

    `null` is the highest risk ratio at which a signal is a false alarm.
    """

    null: float

    name: ClassVar[str]
    # The keyword of the length of surveillance, what it counts, and whether it is a whole number.
    length_keyword: ClassVar[str] = "max_cases"
    unit: ClassVar[str] = "case"
    whole_lengths: ClassVar[bool] = True
    longest: ClassVar[int]
    longest_optimal: ClassVar[int]

    @abstractmethod
    def maxsprt(self, testing: Testing) -> SignalBound:
        """The MaxSPRT's boundary, at the least critical value that keeps within alpha."""

    @abstractmethod
    def bound_at(self, testing: Testing, critical_value: float) -> SignalBound:
        """The counts at which the log likelihood ratio reaches that critical value."""

    @abstractmethod
    def signals(self, bound: SignalBound, testing: Testing, risk_ratio: float) -> Signals: ...

    @abstractmethod
    def information(self, risk_ratio: float) -> float:
        """At most the log likelihood ratio, of `risk_ratio` against the null, that one unit of length brings."""

    @abstractmethod
    def llr(self, counts: Counts, estimates: Floats | None = None) -> Floats:
        """The log likelihood ratio at each row. `estimates` saves finding them again."""

    @abstractmethod
    def spend(self, counts: Counts, allowed: Floats, least: Ints) -> Iterator[tuple[int, float]]:
        """Each row's lowest boundary, from `least` up, that spends no more than `allowed`; and the alpha spent."""

    @abstractmethod
    def lower_tails(self, counts: Counts, bounds: Ints) -> LowerTails:
        """The `LowerTails` of the cases at the last row, given the `bounds` of the earlier rows."""

    @abstractmethod
    def excess(self, counts: Counts, risk_ratio: float) -> float:
        """The cases that the vaccine would have added by the last row, at that risk ratio."""

    def settings(self) -> dict[str, float]:
        return {}

    def end(self, bound: SignalBound, testing: Testing) -> float:
        """The size at which surveillance ends."""
        return testing.length

    def most_cases(self, sizes: Floats) -> Floats:
        """The most cases after vaccination that there can be at each size."""
        return np.full(sizes.size, np.inf)

    def mean_cases(self, size: float, risk_ratio: float) -> float:
        """The cases after vaccination that come on average by that size."""
        return size * risk_ratio

    def planned_ratios(self, looks: int) -> Floats:
        """The exposure ratio that the design assumes at each analysis."""
        return np.ones(looks)

    def expected(self, counts: Counts, risk_ratio: float = 1) -> Floats:
        """The cases after vaccination that are expected by each row, at that risk ratio."""
        return counts.sizes * risk_ratio

    def estimates(self, counts: Counts) -> Floats:
        """The likeliest risk ratio at each row."""
        with np.errstate(invalid="ignore"):
            return floats(counts.cases / counts.sizes)

    def power(self, bound: SignalBound, testing: Testing, risk_ratio: float) -> float:
        """The chance of a signal by the end, at that true risk ratio."""
        return min(float(self.signals(bound, testing, risk_ratio).chances.sum()), 1.0)

    def _continuous_maxsprt(self, testing: Testing) -> SignalBound:
        """The MaxSPRT's boundary where each case is tested as it comes.

        Alpha then falls smoothly with the critical value, or jumps only at a delayed start, so a root finder closes in
        on it. The least value tried that keeps within alpha is taken.
        """
        alphas: dict[float, float] = {}

        def false_alarms(value: float) -> float:
            if value not in alphas:
                alphas[value] = self.power(self.bound_at(testing, value), testing, self.null)
            return alphas[value]

        guess = first_threshold(testing.alpha, 40 * testing.length)
        low, high = bracket(false_alarms, testing.alpha, guess)
        if low is None:  # no critical value uses all of alpha, so give the one that the boundary itself has
            bound = self.bound_at(testing, high)
            values = self.llr(Counts(bound.counts, bound.sizes, self.planned_ratios(bound.sizes.size)))
            return replace(bound, critical_value=float(values.min()) if values.size else high)
        solve_one(lambda value: math.log(max(false_alarms(value), 1e-300) / testing.alpha), low, high, 1e-9)
        return self.bound_at(testing, min(value for value, alpha in alphas.items() if alpha <= testing.alpha))


def critical_value_between(below: float, reached: float) -> float:
    """The critical value to report, since all above `below` and up to `reached` give the same boundary.

    It is the least with five decimals or, if there is none, the shortest decimal.
    """
    least = math.floor(below * 1e5 + 1e-6) / 1e5 + 1e-5
    return round(least, 5) if least < reached else shortest_decimal(below, reached)


def split_llr(cases: ArrayLike, among: ArrayLike, odds: ArrayLike) -> Floats:
    """The binomial log likelihood ratio of `cases` out of `among`, against the null `odds`; 0 unless in excess."""
    observed, total, null_odds = floats(cases), floats(among), floats(odds)
    expected_others = total / (1 + null_odds)
    llr = special.rel_entr(observed, expected_others * null_odds) + special.rel_entr(total - observed, expected_others)
    return floats(np.where(observed > expected_others * null_odds, llr, 0))


@dataclass(frozen=True, kw_only=True)
class SteppedBaseline(Baseline):
    """A baseline under which each row adds an independent count of cases, so that the exact recursion applies."""

    @abstractmethod
    def alarms(self, testing: Testing) -> Alarms:
        """The log likelihood ratio at the planned analyses, over the counts that may signal."""

    def maxsprt(self, testing: Testing) -> SignalBound:
        alarms, sizes = self.alarms(testing), testing.looks()
        counts = alarms.most_sensitive(
            lambda bounds: self.power(SignalBound(sizes, bounds), testing, self.null), testing.alpha * (1 + TIE)
        )
        return SignalBound(sizes, counts, critical_value_between(*alarms.thresholds(counts)))

    def bound_at(self, testing: Testing, critical_value: float) -> SignalBound:
        return SignalBound(testing.looks(), self.alarms(testing).at(critical_value), critical_value)

    @abstractmethod
    def step(self, size: float, odds: float) -> Paths:
        """The distribution of a row's new cases after vaccination. `odds` is risk ratio times exposure ratio."""

    @abstractmethod
    def log_divisor(self, sizes: Floats, odds: Floats) -> float:
        """The log of D, where a path to k cases over these steps has a chance in proportion to RR ** k / D."""

    def spend(self, counts: Counts, allowed: Floats, least: Ints) -> Iterator[tuple[int, float]]:
        paths, spent = START, 0.0
        steps = map(self.step, np.diff(counts.sizes, prepend=0).tolist(), (counts.ratios * self.null).tolist())
        for step, allowed_so_far, least_bound in zip(steps, allowed.tolist(), least.tolist(), strict=True):
            paths = paths.advanced(step)
            bound = NO_BOUND
            if allowed_so_far > 0:
                counts_in_tail = int(
                    np.searchsorted(paths.chances[::-1].cumsum(), allowed_so_far - spent, side="right")
                )
                bound = max(paths.first + paths.chances.size - counts_in_tail, least_bound)
                spent += paths.at_least(bound)
                paths = paths.between(-1, bound)
            yield bound, spent

    def lower_tails(self, counts: Counts, bounds: Ints) -> LowerTails:
        """One pass of the recursion serves every risk ratio, since the count is all that the likelihood depends on."""
        bounded = np.flatnonzero(bounds < NO_BOUND)
        seen = int(counts.cases[-1])
        # Rows with no boundary between them and one exposure ratio make a single step.
        ends = np.flatnonzero(np.append((bounds < NO_BOUND) | (np.diff(counts.ratios) != 0), True))
        sizes, ratios = np.diff(counts.sizes[ends], prepend=0), counts.ratios[ends]
        # The pass is made at a risk ratio for which the paths that matter are typical, and so cannot underflow.
        typical = self._risk_ratio_for(counts, seen)
        if bounded.size:
            typical = min(typical, self._risk_ratio_for(counts.head(int(bounded[-1]) + 1), int(bounds[bounded[-1]])))
        paths = START
        for size, ratio, bound in zip(sizes[:-1].tolist(), ratios.tolist(), bounds[ends[:-1]].tolist(), strict=False):
            paths = paths.advanced(self.step(size, ratio * typical)).between(-1, bound)
        counts_before = paths.first + np.flatnonzero(paths.chances)
        log_weights = np.log(paths.chances[counts_before - paths.first]) + self.log_divisor(
            sizes[:-1], ratios[:-1] * typical
        )

        def tails(risk_ratio: float) -> Tails:
            divisor = self.log_divisor(sizes[:-1], ratios[:-1] * risk_ratio)
            no_signal_yet = np.exp(log_weights + counts_before * math.log(risk_ratio / typical) - divisor)
            fewer, as_many = (
                float(
                    no_signal_yet
                    @ self.at_most(count - counts_before, float(sizes[-1]), float(ratios[-1]) * risk_ratio)
                )
                for count in (seen - 1, seen)
            )
            return Tails(fewer, as_many)

        return tails

    @abstractmethod
    def at_most(self, cases: Ints, size: float, odds: float) -> Floats:
        """The chance that a step brings no more than `cases`."""

    @abstractmethod
    def _risk_ratio_for(self, counts: Counts, cases: int) -> float:
        """A risk ratio, finite and above zero, at which about that many cases are expected by the last row."""
