"""One outcome's sequential test, on the analyses that happened.

Each row may spend as much alpha as the design would have spent by its size, and the last spends what is left. A
boundary depends only on the rows up to its own, so a new row changes no decision.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from casesplit.core.arrays import Bools, Floats, Ints, floats
from casesplit.core.roots import WIDEST_LOG_RATIO, solve_near
from casesplit.safety.signals.baseline import NO_BOUND, Counts, LowerTails
from casesplit.safety.signals.rule import SignalRule

SIGNAL, CONTINUE, NO_SIGNAL = "signal", "continue", "no_signal"
# Sums of weekly figures miss a round length, and the design's own alpha, by rounding alone.
_ROUNDING = 1e-9


class RiskRatio(NamedTuple):
    """An estimate with its confidence limits: "stage-wise" once surveillance has stopped, and "repeated" until then."""

    estimate: float
    lower: float
    upper: float
    level: float
    method: str


def _risk_ratio_where(falling: Callable[[float], float], level: float, near: float) -> float:
    """The risk ratio at which a chance that falls with it reaches `level`; 0 or infinity if it never does."""

    def shortfall(log_ratio: float) -> float:
        return level - falling(math.exp(log_ratio))

    return math.exp(solve_near(shortfall, math.log(near), 0.05, farthest=WIDEST_LOG_RATIO, tolerance=1e-10))


@dataclass(frozen=True, eq=False)
class SequentialTest:
    """One outcome's surveillance so far. `bounds` and `spent` run to the row that stopped it, or else to the last."""

    rule: SignalRule
    counts: Counts
    level: float
    bounds: Ints
    spent: Floats
    decision: str

    @property
    def last(self) -> int:
        """The index of the row that stopped surveillance, or else of the latest."""
        return self.bounds.size - 1

    @property
    def signalled(self) -> Bools:
        """A signal stands on every later row."""
        return (np.arange(self.counts.cases.size) >= self.last) & (self.decision == SIGNAL)

    @cached_property
    def estimates(self) -> Floats:
        return self.rule.baseline.estimates(self.counts)

    @cached_property
    def llr(self) -> Floats:
        return self.rule.baseline.llr(self.counts, self.estimates)

    @cached_property
    def expected(self) -> Floats:
        return self.rule.baseline.expected(self.counts)

    @cached_property
    def risk_ratio(self) -> RiskRatio:
        return self._repeated() if self.decision == CONTINUE else self._stagewise()

    def _unadjusted(self, counts: Counts) -> LowerTails:
        """The tails of the last row's cases, as if it were the only analysis."""
        return self.rule.baseline.lower_tails(counts, np.full(counts.cases.size - 1, NO_BOUND))

    def _interval(self, for_lower: LowerTails, for_upper: LowerTails, level: float, method: str) -> RiskRatio:
        """The risk ratios at which as many cases as were seen, or as few, have a chance of (1 - level) / 2."""
        estimate = float(self.estimates[self.last])
        tail = (1 - level) / 2
        near = estimate if 0 < estimate < math.inf else self.rule.baseline.null
        lower = _risk_ratio_where(lambda ratio: for_lower(ratio).fewer, 1 - tail, near)
        upper = _risk_ratio_where(lambda ratio: for_upper(ratio).at_most, tail, near)
        return RiskRatio(estimate, lower, upper, level, method)

    def _stagewise(self) -> RiskRatio:
        """The interval once surveillance has stopped, with its lower limit by stage-wise ordering.

        There an outcome is more extreme if it signals earlier, or has more cases at the same analysis. Its upper
        limit would stay near 1 after a late leap in the cases, however large, so the unadjusted one is given. That is
        never lower, and so holds its level too.
        """
        counts = self.counts.head(self.last + 1)
        adjusted = self.rule.baseline.lower_tails(counts, self.bounds[:-1])
        return self._interval(adjusted, self._unadjusted(counts), self.level, "stage-wise")

    def _repeated(self) -> RiskRatio:
        """The exact interval at the latest analysis's nominal level; unbounded if that analysis could not signal."""
        looks = np.flatnonzero(np.diff(self.counts.sizes, prepend=0) > 0)
        if looks.size and self.bounds[looks[-1]] < NO_BOUND:
            counts = self.counts.head(int(looks[-1]) + 1)
            at_bound = replace(counts, cases=np.append(counts.cases[:-1], self.bounds[looks[-1]]))
            tail = 1 - self._unadjusted(at_bound)(self.rule.baseline.null).fewer
            if tail > _ROUNDING:
                tails = self._unadjusted(counts)
                return self._interval(tails, tails, 1 - 2 * tail, "repeated")
        return RiskRatio(float(self.estimates[self.last]), 0, math.inf, 1, "repeated")

    def excess_cases(self) -> tuple[float, float, float]:
        """The cases that the estimate and its two limits would put down to the vaccine."""
        excess = partial(self.rule.baseline.excess, self.counts.head(self.last + 1))
        return excess(self.risk_ratio.estimate), excess(self.risk_ratio.lower), excess(self.risk_ratio.upper)


def _allowed(rule: SignalRule, sizes: Floats, ended: bool) -> Floats:
    """The alpha that may have been spent by each of these analyses."""
    planned = rule.bound.sizes
    testing = rule.testing
    allowed = np.interp(sizes * (1 + _ROUNDING / 1000), np.append(0, planned), np.append(0, rule.spent))
    allowed = np.minimum(allowed * (1 + _ROUNDING), testing.alpha * (1 + _ROUNDING / 1000))
    allowed[sizes < testing.start * (1 - _ROUNDING)] = 0
    made = sizes[allowed > 0]
    as_planned = 0 < made.size <= planned.size and np.allclose(made, planned[-made.size :], rtol=_ROUNDING, atol=0)
    follows_design = as_planned and not rule.spent[: -made.size].any()  # no analysis that could signal was skipped
    if ended and not follows_design:
        allowed[-1] = testing.alpha
    return floats(allowed)


def monitor(rule: SignalRule, counts: Counts, level: float) -> SequentialTest:
    """Test each row in turn against a boundary that spends the design's alpha, until a signal or the end."""
    baseline = rule.baseline
    end = int(np.searchsorted(counts.sizes, baseline.end(rule.bound, rule.testing) * (1 - _ROUNDING)))
    ended = end < counts.sizes.size
    rows = min(end + 1, counts.sizes.size)
    looks = np.flatnonzero(np.diff(counts.sizes[:rows], prepend=0) > 0)  # a row that adds nothing is no analysis
    tested = Counts(counts.cases[looks], counts.sizes[looks], counts.ratios[looks])
    above_null = (baseline.expected(tested, baseline.null) * (1 + _ROUNDING)).astype(np.int64) + 1
    least_bounds = np.maximum(above_null, rule.testing.min_cases)
    spending = baseline.spend(tested, _allowed(rule, tested.sizes, ended), least_bounds)
    bounds, spent = np.full(rows, NO_BOUND), np.zeros(rows)
    decision = NO_SIGNAL if ended else CONTINUE
    for row, (bound, so_far) in zip(looks.tolist(), spending, strict=True):
        bounds[row], spent[row] = bound, so_far
        if counts.cases[row] >= bound:
            rows, decision = row + 1, SIGNAL
            break
    bounds[bounds > baseline.most_cases(counts.sizes[: bounds.size])] = NO_BOUND
    return SequentialTest(rule, counts, level, bounds[:rows], np.maximum.accumulate(spent[:rows]), decision)
