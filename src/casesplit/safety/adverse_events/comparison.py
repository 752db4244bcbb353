"""Adverse events by arm: risk differences and ratios that work at zero events, with false-discovery control."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core import percent as typed
from casesplit.core.arrays import Bools, Floats, floats
from casesplit.core.defaults import DEFAULT_LEVEL
from casesplit.core.errors import choice
from casesplit.core.percent import Percent
from casesplit.core.result import Result
from casesplit.core.rounding import (
    counted,
    listing,
    number_with_limits,
    risk,
    risk_range,
    stated,
    versus,
    yes_no,
)
from casesplit.core.split import CaseSplit
from casesplit.core.table import Column, Table
from casesplit.inference.confidence.methods import METHODS
from casesplit.inference.confidence.risk_difference import DIFFERENCE_METHODS
from casesplit.safety.wording import in_arm, screening_p

ARM_NAMES = ("Vaccine", "Control")
DEFAULT_FDR = 0.05
ADAM_METHOD = "miettinen-nurminen"  # for the risk difference, as study reports have it
RATIO_METHOD = "The confidence interval for an adverse event's risk ratio is Koopman's score interval."
CAUTION = "An event that is not flagged may still be more common with the vaccine."


def excess_p_value(vaccine: ArrayLike, control: ArrayLike, vaccine_size: ArrayLike, control_size: ArrayLike) -> Floats:
    """Fisher's exact test, one-sided, for an excess of participants with an event in the vaccine arm."""
    from scipy.stats import hypergeom

    in_vaccine, size = floats(vaccine), floats(vaccine_size)
    return floats(hypergeom.sf(in_vaccine - 1, size + floats(control_size), in_vaccine + floats(control), size))


def cut_off(min_risk: Percent | None) -> float:
    """The risk below which an event is not shown, or zero to show all."""
    if min_risk is None or not str(min_risk).strip(" 0.%"):  # such as 0, "0.0" or "0%"
        return 0.0
    return typed.risk("min_risk", min_risk)


def comparison_options(level: Percent | None, fdr: Percent | None, method: str) -> tuple[float, float, str]:
    """The level of the intervals, the false discovery rate and the risk difference's method, checked."""
    return (
        typed.probability("level", DEFAULT_LEVEL if level is None else level),
        typed.probability("fdr", DEFAULT_FDR if fdr is None else fdr),
        choice("method", method, DIFFERENCE_METHODS),
    )


def risks(split: CaseSplit, level: float, method: str) -> dict[str, Any]:
    """Each arm's participants and risk, and the difference with its limits."""
    vaccine, control = split.vaccine / split.participants[0], split.control / split.participants[1]
    lower, upper = DIFFERENCE_METHODS[method].limits(split, level)
    return {
        "vaccine_cases": split.vaccine,
        "control_cases": split.control,
        "vaccine_participants": split.participants[0].astype(np.int64),
        "control_participants": split.participants[1].astype(np.int64),
        "vaccine_risk": vaccine,
        "control_risk": control,
        "difference": vaccine - control,
        "difference_lower": lower,
        "difference_upper": upper,
    }


@dataclass(frozen=True, eq=False, repr=False)
class AdverseEvents(Result):
    """Adverse events compared between two arms.

    Attributes:
        labels: Each event's name.
        split: The participants with each event, and those in each arm.
        level: The level of the intervals.
        fdr: The false discovery rate at which events are flagged.
        method: The interval for the risk difference.
        min_risk: Events below this risk in both arms are tested, but shown only if they are flagged.
        names: What the two arms are called.
        groups: Each event's organ class or section, if the table has them.
    """

    labels: Sequence[str]
    split: CaseSplit
    level: float
    fdr: float
    method: str
    min_risk: float = 0
    names: tuple[str, str] = ARM_NAMES
    groups: Sequence[str] = ()
    file_notes: Sequence[str] = ()
    headings: Mapping[str, str] = field(default_factory=dict)

    title = "Adverse events"

    @cached_property
    def statistics(self) -> dict[str, Floats]:
        """Each event's risks, difference and ratio with their limits, p-value, and Benjamini-Hochberg q-value."""
        from scipy.stats import false_discovery_control

        split, score = self.split, METHODS["score"]
        interval = score.interval(split, self.level)
        p_values = np.clip(excess_p_value(split.vaccine, split.control, *split.participants), 0, 1)
        return {
            **risks(split, self.level, self.method),
            "ratio": 1 - score.estimate(split),
            "ratio_lower": 1 - interval.upper,
            "ratio_upper": 1 - interval.lower,
            "p_value": p_values,
            "q_value": floats(false_discovery_control(p_values)).reshape(-1),
        }

    @property
    def flagged(self) -> Bools:
        return self.statistics["q_value"] <= self.fdr

    @property
    def shown(self) -> Bools:
        highest = np.maximum(self.statistics["vaccine_risk"], self.statistics["control_risk"])
        return (highest >= self.min_risk) | self.flagged

    def summary(self, noun: str = "adverse event") -> str:
        names = [self.labels[index] for index in np.flatnonzero(self.flagged).tolist()]
        which = f"{len(names)} of {counted(len(self.labels), noun)}" if names else f"no {noun}"
        return (
            f"At a false discovery rate of {stated(self.fdr)}, {which} {'are' if len(names) > 1 else 'is'} flagged as "
            f"more common {in_arm(self.names[0])}{f': {listing(names, most=8)}' if names else ''}."
        )

    def rows(self) -> Table:
        interval = f"({stated(self.level)} CI)"
        data = {"label": np.array(self.labels, dtype=object), **self.statistics, "flagged": self.flagged}
        if any(self.groups):
            data["group"] = np.array(self.groups, dtype=object)
        columns = [
            Column("Event", "label"),
            Column("Participants with the event", ("vaccine_cases", "control_cases"), versus),
            Column(self.names[0], "vaccine_risk", risk, span="Risk"),
            Column(self.names[1], "control_risk", risk, span="Risk"),
            Column(
                f"Risk difference {interval}",
                ("difference", "difference_lower", "difference_upper"),
                lambda difference, lower, upper: f"{risk(difference, 2)} ({risk_range(lower, upper, 2)})",
            ),
            Column(f"Risk ratio {interval}", ("ratio", "ratio_lower", "ratio_upper"), number_with_limits),
            Column("p-value", "p_value", screening_p),
            Column("q-value", "q_value", screening_p),
            Column("Flagged", "flagged", yes_no),
        ]
        group = "group" if "group" in data else ""
        footnotes = [
            f"p-value: Fisher's exact test, one-sided for an excess {in_arm(self.names[0])}. q-value: the p-value "
            "adjusted by Benjamini and Hochberg's procedure. The CIs are not adjusted for multiplicity.",
            f"The CI of the risk difference is {DIFFERENCE_METHODS[self.method].description}.",
        ]
        table = Table("Adverse events, vaccine v control", data, columns, group=group, footnotes=footnotes)
        return table.take(np.flatnonzero(self.shown))

    def notes(self) -> Sequence[str]:
        notes = [CAUTION]
        if self.min_risk:
            notes.append(
                f"Not shown: {counted(int((~self.shown).sum()), 'event')} with a risk below {stated(self.min_risk)} in "
                "both arms. Every event was tested, and one that is flagged is always shown."
            )
        return [*notes, *self.file_notes]

    def methods(self) -> Sequence[str]:
        return [
            f"For each adverse event, the {stated(self.level)} confidence interval for the risk difference is "
            f"{DIFFERENCE_METHODS[self.method].description}. The p-values are from Fisher's exact test, one-sided for "
            f"an excess in the vaccine arm. The false discovery rate was controlled at {stated(self.fdr)} by the "
            "procedure of Benjamini and Hochberg.",
            RATIO_METHOD,
        ]

    def charts(self) -> Sequence[str]:
        return ["adverse_events", "risk_difference"] if self.shown.any() else []

    def columns(self) -> Mapping[str, str]:
        return self.headings

    def fields(self) -> Mapping[str, Any]:
        return {"rows": self.rows().records(), "level": self.level, "fdr": self.fdr, "method": self.method}
