"""A rule for surveillance: its boundary, its length, and how it performs."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from casesplit.core.arrays import Floats
from casesplit.core.errors import InputError, option
from casesplit.core.rounding import chance, number, stated
from casesplit.safety.signals.baseline import Baseline, SignalBound, Signals, Testing, split_llr
from casesplit.sequential.search import first_true

RULES = ("maxsprt", "optimal")
# A MaxSPRT needs from about 2 to this many times the length below which no test at all has the power.
_MOST_INFLATION = 6


class Performance(NamedTuple):
    """`expected_to_signal` is given a signal. `expected_length` counts a miss as the whole length."""

    risk_ratio: float
    power: float
    expected_to_signal: float
    expected_length: float


@dataclass(frozen=True, eq=False)
class SignalRule:
    """A boundary for surveillance, designed to detect `risk_ratio`.

    An optimal rule keeps the `maxsprt` that it improves on. No rule with its power and length, and an alpha of at most
    `alpha_limit`, has a mean time to a signal below `proven`.
    """

    baseline: Baseline
    testing: Testing
    risk_ratio: float
    bound: SignalBound
    maxsprt: "SignalRule | None" = None
    proven: float = math.nan
    alpha_limit: float = math.nan
    _signals: dict[float, Signals] = field(default_factory=dict, init=False)

    def signals(self, risk_ratio: float) -> Signals:
        if risk_ratio not in self._signals:
            self._signals[risk_ratio] = self.baseline.signals(self.bound, self.testing, risk_ratio)
        return self._signals[risk_ratio]

    def at(self, risk_ratio: float) -> Performance:
        """The power and the mean times at that true risk ratio."""
        power, time = (float(values.sum()) for values in self.signals(risk_ratio))
        power = min(power, 1)
        to_signal = time / power if power else math.nan
        return Performance(risk_ratio, power, to_signal, time + (1 - power) * self.testing.length)

    @cached_property
    def spent(self) -> Floats:
        """The cumulative type I error at each analysis."""
        return self.signals(self.baseline.null).chances.cumsum()

    @property
    def is_optimal(self) -> bool:
        return self.maxsprt is not None

    @property
    def critical_value(self) -> float:
        return math.nan if self.is_optimal else self.bound.critical_value

    @property
    def alpha(self) -> float:
        return float(self.spent[-1])

    @property
    def target(self) -> Performance:
        return self.at(self.risk_ratio)


def _maxsprt(baseline: Baseline, testing: Testing, risk_ratio: float) -> SignalRule:
    return SignalRule(baseline, testing, risk_ratio, baseline.maxsprt(testing))


def _lengths(baseline: Baseline, testing: Testing) -> Floats:
    """The lengths that a search may choose: the ends of groups, whole cases, or expected cases to four digits."""
    if testing.groups or baseline.whole_lengths:
        lengths = testing.looks() if baseline.name != "historical" else replace(testing, start=0).looks()
        return lengths[lengths >= testing.min_cases] if baseline.whole_lengths else lengths
    lengths = np.concatenate([np.arange(1000, 10_000) / 10.0**digits for digits in range(6, -2, -1)]).round(6)
    return np.append(lengths[(lengths >= testing.start) & (lengths < testing.length)], testing.length)


def shortest(baseline: Baseline, testing: Testing, risk_ratio: float, power: float) -> SignalRule:
    """The MaxSPRT of the least length, up to `testing.length`, that has the power.

    Power is not steady in the length, but the critical value only rises with it. So the length at which one critical
    value would reach the power is never past the answer, and repeating that step arrives at it from below.
    """
    lengths = _lengths(baseline, testing)
    # No test at all has the power in less: the information must reach the divergence of the power from alpha.
    fewest = float(split_llr(power, 1, testing.alpha / (1 - testing.alpha))) / baseline.information(risk_ratio)
    index = int(np.searchsorted(lengths, fewest))
    may_be_too_short = fewest <= testing.length < _MOST_INFLATION * fewest
    if may_be_too_short and _maxsprt(baseline, testing, risk_ratio).target.power < power:
        index = lengths.size  # even the longest falls short
    while index < lengths.size:
        shorter = replace(testing, length=float(lengths[index]))
        bound = baseline.maxsprt(shorter)
        if baseline.power(bound, shorter, risk_ratio) >= power:
            return SignalRule(baseline, shorter, risk_ratio, bound)

        def reaches(place: int, value: float = bound.critical_value) -> bool:
            longer = replace(testing, length=float(lengths[place]))
            return baseline.power(baseline.bound_at(longer, value), longer, risk_ratio) >= power

        index = first_true(reaches, index + 1, lengths.size - 1, index + 1)
    limit = ", which is the limit" if testing.length == baseline.longest else ""
    raise InputError(
        f"a power of {stated(power)} at a risk ratio of {risk_ratio:g} is not reached within "
        f"{number(testing.length)} {baseline.unit}s{limit}",
        f"lower {option('power')}, or raise {option('risk_ratio')}"
        + ("" if limit else f" or {option(baseline.length_keyword)}"),
        "power",
    )


def _optimal(maxsprt: SignalRule, power: float | None) -> SignalRule:
    """The rule that signals soonest, with the MaxSPRT's length.

    With no `power` of its own it matches the MaxSPRT's power and exact alpha, which can be well below the stated one.
    """
    from casesplit.safety.signals.optimal import soonest

    baseline, testing = maxsprt.baseline, maxsprt.testing
    if power is None:
        testing = replace(testing, alpha=min(maxsprt.alpha, testing.alpha))
        power = maxsprt.target.power
    bound, proven = soonest(baseline, testing, maxsprt.risk_ratio, power, maxsprt.bound)
    if bound is None:
        raise InputError(
            f"no boundary was found with a power of {stated(power)} within {number(testing.length)} {baseline.unit}s, "
            f"where the MaxSPRT has {chance(maxsprt.target.power)}",
            f"lower {option('power')}, or raise {option(baseline.length_keyword)}",
            "power",
        )
    return replace(maxsprt, bound=bound, maxsprt=maxsprt, proven=proven, alpha_limit=testing.alpha)


def _require_searchable(baseline: Baseline, testing: Testing) -> None:
    if testing.length > baseline.longest_optimal:
        raise InputError(
            f"the length is {number(testing.length)} {baseline.unit}s",
            f"the limit for an optimal rule is {baseline.longest_optimal:,}",
            baseline.length_keyword,
        )


def signal_rule(
    baseline: Baseline, testing: Testing, risk_ratio: float, *, rule: str, power: float | None, length_given: bool
) -> SignalRule:
    """The MaxSPRT or the optimal rule for these settings.

    With `power`, `testing.length` is the most that a MaxSPRT may take; an optimal rule takes all that is given.
    """
    optimal = rule == "optimal"
    if optimal and length_given:
        _require_searchable(baseline, testing)
    if power is None or (optimal and length_given):
        maxsprt = _maxsprt(baseline, testing, risk_ratio)
    else:
        maxsprt = shortest(baseline, testing, risk_ratio, power)
        power = None  # an optimal rule now matches this MaxSPRT
    if not maxsprt.signals(baseline.null).chances.any():
        raise InputError(
            f"this rule can never signal: nothing within {number(testing.length)} {baseline.unit}s is rare enough "
            f"for an alpha of {stated(testing.alpha)}, from a start at {testing.start:g} and with at least "
            f"{testing.min_cases} after vaccination",
            f"raise {option(baseline.length_keyword)}",
            baseline.length_keyword,
        )
    if not optimal:
        return maxsprt
    _require_searchable(baseline, maxsprt.testing)
    return _optimal(maxsprt, power)
