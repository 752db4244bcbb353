"""The design of surveillance, as a result."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from casesplit.core.errors import option
from casesplit.core.result import Result
from casesplit.core.rounding import chance, error_rate, listing, number, percent, risk, whole
from casesplit.core.table import Column, Table
from casesplit.safety.signals.baseline import NO_BOUND, Counts
from casesplit.safety.signals.historical import HistoricalCount
from casesplit.safety.signals.rule import Performance, SignalRule

_BOUNDS_SHOWN = 20
_NEARLY_ALL = 0.98  # of alpha; the rest would gain under 1% of the time to a signal
_MODELS = {
    "split": "The cases in the risk window, given all cases, are binomial (Kulldorff and others, 2011).",
    "known_rate": "The cases are Poisson, with a known mean (Kulldorff and others, 2011).",
    "historical": "The cases are Poisson, and the test allows for the historical count's own uncertainty (Li and "
    "Kulldorff, 2010).",
}


def _characteristics(rule: SignalRule) -> dict[str, float]:
    return {
        "critical_value": rule.critical_value,
        "alpha": rule.alpha,
        "power": rule.target.power,
        "expected_to_signal": rule.target.expected_to_signal,
    }


@dataclass(frozen=True, eq=False, repr=False)
class SurveillanceDesign(Result):
    """A rule for safety surveillance, and how it performs.

    Attributes:
        rule: The comparison, the settings and the boundary.
        at: The risk ratios at which its performance is given.
        rate: The background risk for each dose, if it is known.
        historical_time: The person-time of the historical period, if it is known.
    """

    rule: SignalRule
    at: tuple[float, ...]
    rate: float | None = None
    historical_time: float | None = None

    title = "Design of safety surveillance"
    unblinded = False

    @property
    def critical_value(self) -> float:
        """NaN for an optimal rule, whose boundary is not level."""
        return self.rule.critical_value

    @property
    def alpha(self) -> float:
        return self.rule.alpha

    @property
    def power(self) -> float:
        return self.rule.target.power

    @property
    def expected_to_signal(self) -> float:
        """The mean time to a signal, given one, in the unit of the length."""
        return self.rule.target.expected_to_signal

    @property
    def length(self) -> float:
        length = self.rule.testing.length
        return int(length) if self.rule.baseline.whole_lengths else length

    @cached_property
    def performance(self) -> list[Performance]:
        return list(map(self.rule.at, sorted({self.rule.baseline.null, self.rule.risk_ratio, *self.at})))

    @cached_property
    def fixed_period_alpha(self) -> float:
        """Against a historical count, the MaxSPRT's type I error if the history is a fixed calendar period."""
        baseline = self.rule.baseline
        return baseline.fixed_period_alpha(self.rule.testing) if isinstance(baseline, HistoricalCount) else math.nan

    def summary(self) -> str:
        return f"{self.performance_text()} {stated_settings([self], length=False)} {fixed_period_text([self])}".rstrip()

    def performance_text(self) -> str:
        """The length, critical value, type I error, power and time to a signal, in words."""
        rule, target, unit = self.rule, self.rule.target, self.rule.baseline.unit
        doses = f" ({whole(self.length / self.rate)} doses)" if self.rate else ""
        if rule.maxsprt:
            lead = "the optimal boundary has"
        else:
            value = number(rule.critical_value, 6)
            lead = f"the MaxSPRT critical value for the log likelihood ratio is {value}, which gives"
        text = (
            f"For surveillance of up to {number(self.length, 7)} {unit}s{doses}, {lead} a type I error of "
            f"{error_rate(rule.alpha)}. If the true risk ratio is {number(target.risk_ratio)}, the power is "
            f"{chance(target.power)} and the mean time to a signal is {number(target.expected_to_signal, 3)} {unit}s."
        )
        return f"{text} {_time_saved(rule, rule.maxsprt)}" if rule.maxsprt else text

    def rows(self) -> Table:
        """The boundary at each analysis."""
        baseline, bound = self.rule.baseline, self.rule.bound
        reachable = (bound.counts <= baseline.most_cases(bound.sizes)) & (bound.counts < NO_BOUND)
        at_bound = Counts(np.where(reachable, bound.counts, 0), bound.sizes, baseline.planned_ratios(bound.sizes.size))
        is_split = baseline.name == "split"
        if is_split:
            key, heading = "cases", "All cases"
        else:
            key, heading = "expected", "Up to this many expected" if bound.continuous else "Expected"
        data = {
            key: bound.sizes.astype(np.int64) if is_split else bound.sizes,
            "bound": [int(count) if shown else None for count, shown in zip(bound.counts, reachable, strict=True)],
            "llr": np.where(reachable, baseline.llr(at_bound), np.nan),
            "alpha_spent": self.rule.spent,
        }
        columns = [
            Column(heading, key, number),
            Column(f"Signal at this many {'in the risk window' if is_split else 'cases'} or more", "bound", whole),
            Column("Log likelihood ratio at the boundary", "llr", number),
            Column("Cumulative type I error", "alpha_spent", error_rate),
        ]
        return Table("Boundary for a signal", data, columns)

    def _some_bounds(self) -> Table:
        """The table of boundaries, thinned to fit a screen if it is long."""
        table = self.rows()
        if len(table) <= 2 * _BOUNDS_SHOWN:
            return table
        # Those at which a signal can come, more of them early on.
        can_signal = np.union1d(np.flatnonzero(np.diff(self.rule.spent, prepend=0) > 0), len(table) - 1)
        kept = can_signal[np.unique(np.geomspace(1, can_signal.size, _BOUNDS_SHOWN).round().astype(int) - 1)]
        footnote = f"{kept.size} of {len(table):,} rows are shown. A saved table and a report have them all."
        return replace(table.take(kept), footnotes=[footnote])

    def performance_table(self) -> Table:
        unit = f"{self.rule.baseline.unit}s"
        data = dict(zip(Performance._fields, zip(*self.performance, strict=True), strict=True))
        columns = [
            Column("True risk ratio", "risk_ratio", number),
            Column("Probability of a signal", "power", chance),
            Column(f"Mean {unit} to a signal, if there is one", "expected_to_signal", number),
            Column(f"Mean {unit} until surveillance stops", "expected_length", number),
        ]
        return Table("Power and time to a signal", data, columns)

    def tables(self) -> Sequence[Table]:
        return [self.performance_table(), self._some_bounds().as_detail()]

    def appendix(self) -> Sequence[Table]:
        every = self.rows()
        return [replace(every, title="Boundary for a signal, in full")] if len(every) > 2 * _BOUNDS_SHOWN else []

    def notes(self) -> Sequence[str]:
        notes = []
        if self.rule.baseline.name == "historical":
            notes.append(
                f"Surveillance also ends once {number(self.rule.bound.sizes[-1])} cases are expected at the historical "
                f"rate, since even {whole(self.length)} observed cases could then no longer signal."
            )
        if self.alpha < self.rule.testing.alpha / 2:
            notes.append(
                f"The type I error is far below {self.rule.testing.alpha:g}, because so few counts can signal. "
                f"A larger {option(self.rule.baseline.length_keyword)} would use more of it."
            )
        elif self.rule.alpha_limit < self.rule.testing.alpha * _NEARLY_ALL:
            notes.append(
                f"The boundary keeps within the MaxSPRT's type I error. With a length and {option('power')}, it "
                f"may use all of {self.rule.testing.alpha:g}, and can signal sooner."
            )
        return notes

    def methods(self) -> Sequence[str]:
        rule = self.rule
        model = _MODELS[rule.baseline.name]
        if isinstance(rule.baseline, HistoricalCount):
            model += " The historical period is taken to end at a uniform point between its last case and the next"
            model += "; for the type I error, just before the next." if rule.baseline.conservative else "."
            model += (
                " The type I error for a fixed calendar period is averaged over a Poisson historical count, whose "
                "mean is the count that was seen."
            )
        if rule.is_optimal:
            boundary = (
                f"The boundary minimises the mean time to a signal at a risk ratio of {rule.risk_ratio:g}, for its "
                "alpha, power and length. It was found by backward induction, which also bounds that of any rule."
            )
        else:
            boundary = (
                "The maximised sequential probability ratio test (MaxSPRT) signals when the log likelihood ratio, "
                "maximised over risk ratios above the null, reaches the least critical value that keeps within alpha."
            )
        return [
            f"Safety is tested sequentially, against a null risk ratio of {rule.baseline.null:g} at a one-sided alpha "
            f"of {rule.testing.alpha:g}. {model} {boundary} The type I error, power and time to a "
            "signal were computed exactly, by recursion over the count of cases."
        ]

    def charts(self) -> Sequence[str]:
        return ["signal_bound", "signal_power"]

    def settings(self) -> dict[str, Any]:
        """The JSON fields that a design shares with a run of it."""
        rule = self.rule
        baseline, testing = rule.baseline, rule.testing
        return {
            **_characteristics(rule),
            **({"lower_bound": rule.proven, "maxsprt": _characteristics(rule.maxsprt)} if rule.maxsprt else {}),
            "comparison": baseline.name,
            "rule": "optimal" if rule.is_optimal else "maxsprt",
            baseline.length_keyword: self.length,
            **baseline.settings(),
            **({"fixed_period_alpha": self.fixed_period_alpha} if baseline.name == "historical" else {}),
            "null_ratio": baseline.null,
            "risk_ratio": rule.risk_ratio,
            "nominal_alpha": testing.alpha,
            "min_cases": testing.min_cases,
            "start": testing.start,
            "group_size": list(testing.groups) or None,
        }

    def fields(self) -> Mapping[str, Any]:
        return {
            **self.settings(),
            **({"doses": self.length / self.rate} if self.rate else {}),
            "decision": None,
            "rows": [],
            "performance": self.performance_table().records(),
            "bounds": self.rows().records(),
        }


def ratio_text(ratio: float) -> str:
    """An exposure ratio with 1 on its shorter side: 1:3, or 2:1."""
    return f"{number(ratio)}:1" if ratio >= 1 else f"1:{number(1 / ratio)}"


def _span(values: Iterable[float], written: Callable[[float], str] = lambda value: number(value, 7)) -> str:
    """One value, or the range over the outcomes' designs."""
    ordered = sorted(values)
    return " to ".join(dict.fromkeys([written(ordered[0]), written(ordered[-1])]))


def stated_settings(designs: Sequence[SurveillanceDesign], *, length: bool = True) -> str:
    """The settings of the design, in words. The outcomes' designs may differ in their comparison and length."""
    first = designs[0]
    rule, baseline, testing = first.rule, first.rule.baseline, first.rule.testing
    comparisons = [design.rule.baseline.settings() for design in designs]
    name = f"the optimal rule for a risk ratio of {rule.risk_ratio:g}" if rule.is_optimal else "the MaxSPRT"
    if isinstance(baseline, HistoricalCount):
        against = f"a historical count of {_span(each['historical_cases'] for each in comparisons)}"
        if first.historical_time:
            against += f" in a person-time of {_span(design.historical_time or 0 for design in designs)}"
        if baseline.conservative:
            against += ", with the conservative boundary"
    elif baseline.name == "split":
        ratios = _span((each["ratio"] for each in comparisons), ratio_text)
        against = f"a comparison window, with a ratio of risk time to comparison time of {ratios}"
    else:
        against = f"a background risk of {risk(first.rate)} a dose" if first.rate else "a known background rate"
    schedule = "after every case"
    if testing.groups:
        sizes = listing([number(size) for size in testing.groups], most=6)
        schedule = f"after {'every' if len(testing.groups) == 1 else 'groups of'} {sizes} {baseline.unit}s"
    if testing.start:
        schedule += f", from {number(testing.start)} {'cases' if baseline.name == 'split' else 'expected cases'} on"
    if length:
        lengths = _span(design.length for design in designs)
        schedule += f", up to {lengths} {baseline.unit}s" + (", depending on the outcome" if " to " in lengths else "")
    text = (
        f"The design is {name} against {against}. It tests a null risk ratio of {number(baseline.null)} at a one-sided "
        f"alpha of {number(testing.alpha)}, {schedule}."
    )
    if testing.min_cases > 1:
        text += f" A signal needs at least {testing.min_cases} cases after vaccination."
    return text


def fixed_period_text(designs: Sequence[SurveillanceDesign]) -> str:
    """What a history of fixed length does to the type I error; empty for the other comparisons."""
    rule = designs[0].rule
    if not isinstance(rule.baseline, HistoricalCount):
        return ""
    rates = _span((design.fixed_period_alpha for design in designs), error_rate)
    whose = "the MaxSPRT's" if rule.is_optimal else "the"
    remedy = "" if rule.baseline.conservative else f"; {option('conservative', True)} keeps it within alpha"
    return f"If the history is a fixed calendar period, {whose} type I error is {rates}{remedy}."


def _time_saved(rule: SignalRule, maxsprt: SignalRule) -> str:
    """How an optimal rule's time to a signal compares with the MaxSPRT's, and with the proven limit."""
    usual = maxsprt.target
    saved = 1 - rule.target.expected_to_signal / usual.expected_to_signal
    if saved:
        compared = (
            f"That is {percent(abs(saved))} {'sooner' if saved >= 0 else 'later'} than the MaxSPRT, which takes "
            f"{number(usual.expected_to_signal, 3)} with a power of {chance(usual.power)} and a type I error of "
            f"{error_rate(maxsprt.alpha)}."
        )
    else:
        compared = "No boundary was found that signals sooner than the MaxSPRT's."
    # Rounded down, to three significant digits or a whole number, so that the limit stays true.
    unit = min(10.0 ** (math.floor(math.log10(rule.proven)) - 2), 1) if rule.proven > 0 else 1
    return (
        f"{compared} No rule with this power and length, and a type I error of at most {number(rule.alpha_limit)}, "
        f"can take less than {number(math.floor(rule.proven / unit) * unit, 3)}."
    )
