"""Surveillance on the weeks that happened, as a result."""

import datetime
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from casesplit.core.arrays import Floats, Ints
from casesplit.core.content import Detail
from casesplit.core.prose import joined
from casesplit.core.result import Result
from casesplit.core.rounding import (
    chance,
    counted,
    decimal,
    error_rate,
    listing,
    number,
    number_with_limits,
    percent,
    stated,
    whole,
)
from casesplit.core.table import Column, Table
from casesplit.safety.signals.baseline import NO_BOUND, Counts
from casesplit.safety.signals.design import SurveillanceDesign, fixed_period_text, ratio_text, stated_settings
from casesplit.safety.signals.monitor import CONTINUE, NO_SIGNAL, SIGNAL, SequentialTest

_MILLION = 1e6
_ROWS_ON_A_SCREEN = 15
_CAUTION = "A signal calls for review; it does not show that the vaccine caused the cases."
DECISIONS = {SIGNAL: "Signal", CONTINUE: "Continue", NO_SIGNAL: "Ended, no signal", "after_stop": "Not tested"}
_METHOD = (
    "At each analysis, the boundary is the smallest count that keeps the exact cumulative type I error within what the "
    "design would have spent by that point. The final analysis spends the remaining alpha. Once surveillance has "
    "stopped, the risk ratio's lower confidence limit is exact by stage-wise ordering, and its upper limit is the "
    "unadjusted exact one, which is the more conservative. Until then the interval is a repeated confidence interval: "
    "the exact one at the nominal level of the latest analysis."
)


@dataclass(frozen=True, eq=False)
class OutcomeRows:
    """One outcome's rows. `settings` are those that the table gives it, and `doses` are cumulative.

    `lines` are the rows' numbers in the table, and `period` is its word for a row, such as week or month.
    """

    name: str | None
    lines: Ints
    period: str
    labels: Sequence[str | None]
    dates: Sequence[datetime.date | None]
    counts: Counts
    doses: Floats | None
    settings: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class MonitoredOutcome:
    """One outcome's rows, its design, and the decisions on them."""

    data: OutcomeRows
    design: SurveillanceDesign
    test: SequentialTest

    @property
    def date(self) -> datetime.date | None:
        """That of the row which stopped surveillance, or else of the latest."""
        return self.data.dates[self.test.last]

    @property
    def when(self) -> str:
        """The row that stopped surveillance, or else the latest, by its week, date or number."""
        week = self.data.labels[self.test.last]
        if week and week.isdigit():
            week = f"{self.data.period} {week}"
        if week and self.date:
            return f"{week} ({self.date})"
        return str(week or self.date or f"analysis {self.test.last + 1}")

    @cached_property
    def per_million(self) -> list[float]:
        """The excess cases per million doses, with their limits."""
        doses = math.nan if self.data.doses is None else self.data.doses[self.test.last] or math.nan
        return [float(cases / doses * _MILLION) for cases in self.test.excess_cases()]

    def conclusion(self) -> str:
        """The decision, the cases and the risk ratio, in words."""
        test, row, rule = self.test, self.test.last, self.design.rule
        seen, size = int(test.counts.cases[row]), float(test.counts.sizes[row])
        is_split = rule.baseline.name == "split"
        cases = f"{seen:,} of {counted(size, 'case')} in the risk window" if is_split else counted(seen, "case")
        text = f"at {self.when}: {cases}, against {number(test.expected[row], 3)} expected"
        if test.decision == SIGNAL:
            text = f"Signal {text} and a boundary of {test.bounds[row]:,}."
        elif test.decision == CONTINUE:
            share = size / rule.baseline.end(rule.bound, rule.testing)
            text = f"No signal {text}. Surveillance continues, with {percent(share, 0)} of its planned length used."
        else:
            text = f"Surveillance ended with no signal {text}."
        ratio = test.risk_ratio
        if not math.isnan(ratio.estimate):
            text += f" The risk ratio is {number(ratio.estimate, 3)}"
            if ratio.level == 1:
                text += "; it is too early for a confidence interval."
            else:
                level = f"{chance(ratio.level)} repeated" if ratio.method == "repeated" else stated(ratio.level)
                limits = f"{number(ratio.lower, 3)} to {number(ratio.upper, 3)}"
                text += f" ({level} CI {limits}, adjusted for sequential testing)."
        if not math.isnan(self.per_million[0]) and ratio.level < 1:
            text += f" The attributable risk is {number_with_limits(*self.per_million)} cases per million doses."
        return f"{self.data.name}: {text}" if self.data.name else text

    def fields(self) -> dict[str, Any]:
        test = self.test
        signal = test.decision == SIGNAL
        limits = ("estimate", "lower", "upper")
        per_million = None if self.data.doses is None else dict(zip(limits, self.per_million, strict=True))
        return {
            "outcome": self.data.name,
            **self.design.settings(),
            "decision": test.decision,
            "signal_look": test.last + 1 if signal else None,
            "signal_week": self.data.labels[test.last] if signal else None,
            "signal_date": self.date if signal else None,
            "alpha_spent": test.spent[-1],
            "observed": test.counts.cases[test.last],
            "expected": test.expected[test.last],
            "estimate": test.risk_ratio._asdict(),
            "excess_cases": dict(zip(limits, test.excess_cases(), strict=True)),
            "excess_per_million": per_million,
        }

    def rows(self) -> dict[str, Any]:
        """The columns of the table of analyses. Rows after surveillance stopped have no boundary."""
        test, data, counts = self.test, self.data, self.test.counts
        untested = counts.cases.size - test.bounds.size
        status = [CONTINUE] * test.last + [test.decision] + ["after_stop"] * untested
        ratios = np.where(np.diff(counts.sizes, prepend=0) > 0, counts.ratios, np.nan)
        split = {"comparison": (counts.sizes - counts.cases).astype(np.int64), "ratio": ratios}
        return {
            "outcome": [data.name] * len(status),
            "week": data.labels,
            "date": data.dates,
            "observed": counts.cases,
            **(split if test.rule.baseline.name == "split" else {}),
            "expected": test.expected,
            **({} if data.doses is None else {"doses": data.doses}),
            "risk_ratio": test.estimates,
            "llr": test.llr,
            "bound": [None if bound == NO_BOUND else bound for bound in test.bounds.tolist()] + [None] * untested,
            "alpha_spent": np.append(test.spent, np.full(untested, test.spent[-1])),
            "signal": test.signalled,
            "decision": status,
        }


def _expected(cases: float) -> str:
    return number(cases, 2) if 0 < cases < 0.1 else decimal(cases, 2)


@dataclass(frozen=True, eq=False, repr=False)
class Surveillance(Result):
    """Safety surveillance on a table of weeks.

    Attributes:
        outcomes: Each outcome's rows, design and sequential test.
        by_arm: Whether the table splits cases between a vaccine and a control, and so could be a trial's.
        as_read: How its ratios and counts were read, for the conclusion.
    """

    outcomes: Sequence[MonitoredOutcome]
    file_notes: Sequence[str]
    headings: Mapping[str, str]
    by_arm: bool
    as_read: Sequence[str]

    title = "Safety surveillance"

    @property
    def decision(self) -> str:
        """It is "signal" if any outcome has signalled; else "continue" while any goes on; and else "no_signal"."""
        decisions = {outcome.test.decision for outcome in self.outcomes}
        return next(decision for decision in (SIGNAL, CONTINUE, NO_SIGNAL) if decision in decisions)

    @property
    def design(self) -> SurveillanceDesign | None:
        """The design, if all the outcomes share one."""
        first = self.outcomes[0].design
        return first if all(outcome.design is first for outcome in self.outcomes) else None

    @property
    def overall_false_alarm(self) -> dict[str, float]:
        """The familywise type I error: the probability of any signal by the end, were no risk raised."""
        alpha = self.outcomes[0].design.rule.testing.alpha
        outcomes = len(self.outcomes)
        return {"independent": -math.expm1(outcomes * math.log1p(-alpha)), "at_most": min(outcomes * alpha, 1)}

    @property
    def unblinded(self) -> bool:
        return self.by_arm

    def summary(self) -> str:
        designs = [outcome.design for outcome in self.outcomes]
        is_one = len(self.outcomes) == 1
        return joined(
            self.outcomes[0].conclusion() if is_one else self._which_signalled(),
            _CAUTION if self.decision == SIGNAL else "",
            stated_settings(designs),
            *self.as_read,
            fixed_period_text(designs),
            "" if is_one else self._familywise_error(),
        )

    def _which_signalled(self) -> str:
        signals = [f"{each.data.name} at {each.when}" for each in self.outcomes if each.test.decision == SIGNAL]
        continuing = sum(outcome.test.decision == CONTINUE for outcome in self.outcomes)
        which = f": {listing(signals, most=8)}" if signals else ""
        return (
            f"{len(signals) or 'None'} of the {len(self.outcomes)} outcomes {'have' if len(signals) > 1 else 'has'} "
            f"signalled{which}. Surveillance continues for {counted(continuing, 'outcome') if continuing else 'none'}."
        )

    def _familywise_error(self) -> str:
        outcomes, alpha = len(self.outcomes), self.outcomes[0].design.rule.testing.alpha
        independent, at_most = self.overall_false_alarm.values()
        limit = f", and at most {stated(at_most)} otherwise" if at_most < 1 else ""
        return (
            f"Each outcome has its own alpha, so the familywise type I error is up to {chance(independent)} if they "
            f"are independent{limit}. A Bonferroni alpha of {number(alpha / outcomes, 3)} for each would hold it to "
            f"{stated(alpha)}."
        )

    @cached_property
    def _rows(self) -> Table:
        """Every analysis, outcome by outcome."""
        parts = [outcome.rows() for outcome in self.outcomes]
        data: dict[str, Any] = {key: [value for part in parts for value in part[key]] for key in parts[0]}
        for key in [key for key in ("outcome", "week", "date") if data[key][0] is None]:
            del data[key]
        if "week" not in data and "date" not in data:
            data = {"look": np.concatenate([np.arange(len(part["llr"])) + 1 for part in parts]), **data}
        split = "comparison" in data
        columns = [
            Column("Analysis", "look"),
            Column(self.outcomes[0].data.period.capitalize(), "week"),
            Column("Date", "date"),
            Column("Risk window" if split else "Observed", "observed", whole, span="Cumulative cases"),
            Column("Comparison", "comparison", whole, span="Cumulative cases"),
            Column("Expected", "expected", _expected, span="Cumulative cases"),
            Column("Boundary", "bound", whole),
            Column("Risk ratio", "risk_ratio", lambda ratio: number(ratio, 3)),
            Column("Log likelihood ratio", "llr", lambda llr: decimal(llr, 2)),
            Column("Alpha spent", "alpha_spent", error_rate),
            Column("Decision", "decision", DECISIONS.__getitem__, text=True),
        ]
        shown = [column for column in columns if column.keys in data]
        return Table("Sequential analyses", data, shown, group="outcome" if len(parts) > 1 else "")

    def rows(self) -> Table:
        """In the order of the table that was read."""
        order = np.argsort(np.concatenate([outcome.data.lines for outcome in self.outcomes]))
        return replace(self._rows.take(order), group="")

    def _by_outcome(self) -> Table:
        """A row for each outcome's latest analysis, those that signalled first."""
        ordered = sorted(self.outcomes, key=lambda outcome: outcome.test.decision != SIGNAL)
        rows = [{**outcome.fields(), **outcome.test.risk_ratio._asdict(), "when": outcome.when} for outcome in ordered]
        keys = ("outcome", "decision", "when", "observed", "expected", "estimate", "lower", "upper")
        data = {key: [row[key] for row in rows] for key in keys}
        data["excess"], data["least"], data["most"] = np.transpose([each.per_million for each in ordered]).tolist()
        columns = [
            Column("Outcome", "outcome"),
            Column("Decision", "decision", DECISIONS.__getitem__, text=True),
            Column("At", "when"),
            Column("Observed", "observed", whole),
            Column("Expected", "expected", _expected),
            Column("Risk ratio (CI)", ("estimate", "lower", "upper"), number_with_limits),
        ]
        if "doses" in self._rows.data:
            columns.append(Column("Excess per million doses (CI)", ("excess", "least", "most"), number_with_limits))
        footnote = (
            f"CI: confidence interval adjusted for sequential testing. It is at {stated(ordered[0].test.level)} where "
            "surveillance has stopped, and is a wider, repeated interval where it continues."
        )
        return Table("Results by outcome", data, columns, footnotes=[footnote])

    def _designs(self) -> Table:
        """A row for each outcome, with the settings in which their designs can differ."""
        records = [{"outcome": outcome.data.name, **outcome.design.settings()} for outcome in self.outcomes]
        columns = [
            Column("Outcome", "outcome"),
            Column("Risk time to comparison time", "ratio", ratio_text),
            Column("Historical count", "historical_cases", whole),
            Column("Length, in cases", "max_cases", whole),
            Column("Length, in expected cases", "max_expected", lambda length: number(length, 7)),
            Column("Critical value", "critical_value", number),
            Column("Type I error", "alpha", error_rate),
            Column("Type I error for a fixed period", "fixed_period_alpha", error_rate),
            Column(f"Power at a risk ratio of {records[0]['risk_ratio']:g}", "power", chance),
        ]
        data = {key: [record[key] for record in records] for key in records[0]}
        return Table("Design by outcome", data, [column for column in columns if column.keys in data])

    def tables(self) -> Sequence[Table]:
        if len(self.outcomes) > 1:
            return [self._by_outcome()] if self.design else [self._by_outcome(), self._designs().as_detail()]
        where = "in the risk window" if "comparison" in self._rows.data else "after vaccination"
        footnote = f"Expected: cases {where} if the risk is not raised. Boundary: the fewest that would signal."
        table = replace(self._rows, footnotes=[footnote])
        if len(table) <= _ROWS_ON_A_SCREEN:
            return [table]
        tested = np.arange(self.outcomes[0].test.last + 1)
        return [replace(table.take(tested[-_ROWS_ON_A_SCREEN:]), title="The latest analyses"), table.as_detail()]

    def appendix(self) -> Sequence[Table]:
        performance = [self.design.performance_table()] if self.design else []
        return [*performance, self._rows] if len(self.outcomes) > 1 else performance

    def notes(self) -> Sequence[str]:
        spending = (
            "Each analysis has its own boundary, by alpha spending. A signal may therefore come at a log likelihood "
            "ratio above or below the design's critical value."
        )
        notes: list[str] = [Detail(self.design.performance_text())] if self.design else []
        notes.append(Detail(spending))
        if any(outcome.test.decision != SIGNAL for outcome in self.outcomes):
            notes.append("The absence of a signal does not rule out a raised risk: see the upper confidence limit.")
        if any(outcome.test.decision == SIGNAL for outcome in self.outcomes):
            notes.append("A risk ratio that is estimated at a signal tends to be too high.")
        if later := sum(outcome.test.counts.cases.size - outcome.test.bounds.size for outcome in self.outcomes):
            notes.append(f"Not tested, since surveillance had stopped: {counted(later, 'later row')}.")
        return [*notes, *self.file_notes]

    def methods(self) -> Sequence[str]:
        return [*self.outcomes[0].design.methods(), _METHOD]

    def charts(self) -> Sequence[str]:
        return ["signal_path", "signal_power"] if self.design else ["signal_path"]

    def subject_of(self, chart: str) -> Result:
        return self.design if chart == "signal_power" and self.design else self

    def columns(self) -> Mapping[str, str]:
        return self.headings

    def fields(self) -> Mapping[str, Any]:
        outcomes = [outcome.fields() for outcome in self.outcomes]
        settings = self.outcomes[0].design.settings()
        shared = {
            key: value if all(fields[key] == value for fields in outcomes) else None for key, value in settings.items()
        }
        return {
            **(outcomes[0] if len(outcomes) == 1 else shared),
            "decision": self.decision,
            "overall_false_alarm": self.overall_false_alarm,
            "outcomes": outcomes,
            "rows": self.rows().records(),
        }
