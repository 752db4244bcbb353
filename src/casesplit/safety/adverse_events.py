"""Adverse events by arm: risk differences and ratios that work at zero events, with false-discovery control."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from casesplit.core import checks
from casesplit.core.arrays import Bools, Floats, Ints, floats
from casesplit.core.errors import InputError
from casesplit.core.percent import Percent, probability
from casesplit.core.result import Result
from casesplit.core.rounding import counted, listing, number, p_value, risk, stated, versus, yes_no
from casesplit.core.split import ARMS, CaseSplit, case_split, require_enough_people
from casesplit.core.table import Column, Table
from casesplit.data.source import TableLike
from casesplit.inference.confidence.methods import METHODS
from casesplit.safety.fisher import excess_p_value

if TYPE_CHECKING:
    from casesplit.data.sheet import Sheet

MAX_EVENT_ROWS = 50_000
MAX_PARTICIPANTS = 100_000_000
_NAMED_IN_SUMMARY = 8


def _wilson(events: Ints, people: Floats, z: float) -> tuple[Floats, Floats]:
    centre, spread = events + z * z / 2, z * np.sqrt(events * (people - events) / people + z * z / 4)
    return (centre - spread) / (people + z * z), (centre + spread) / (people + z * z)


def _difference(split: CaseSplit, level: float) -> dict[str, Floats]:
    """Newcombe's hybrid score interval (Statistics in Medicine 1998)."""
    z = special.ndtri((1 + level) / 2)
    one, other = split.vaccine / split.participants[0], split.control / split.participants[1]
    low, high = _wilson(split.vaccine, split.participants[0], z)
    other_low, other_high = _wilson(split.control, split.participants[1], z)
    return {
        "vaccine_risk": one,
        "control_risk": other,
        "difference": one - other,
        "difference_lower": one - other - np.hypot(one - low, other_high - other),
        "difference_upper": one - other + np.hypot(high - one, other - other_low),
    }


def _with_limits(show: Any) -> Any:
    return lambda value, lower, upper: f"{show(value)} ({show(lower)} to {show(upper)})"


@dataclass(frozen=True, eq=False, repr=False)
class AdverseEvents(Result):
    labels: Sequence[str]
    split: CaseSplit
    level: float
    fdr: float
    file_notes: Sequence[str]

    @cached_property
    def figures(self) -> dict[str, Floats]:
        from scipy.stats import false_discovery_control

        split, score = self.split, METHODS["score"]
        interval = score.interval(split, self.level)
        p_values = np.clip(excess_p_value(split.vaccine, split.control, *split.participants), 0, 1)
        return {
            **_difference(split, self.level),
            "ratio": 1 - score.estimate(split),
            "ratio_lower": 1 - interval.upper,
            "ratio_upper": 1 - interval.lower,
            "p_value": p_values,
            "q_value": floats(false_discovery_control(p_values)).reshape(-1),
        }

    @property
    def flagged(self) -> Bools:
        return self.figures["q_value"] <= self.fdr

    @property
    def title(self) -> str:
        return "Adverse events"

    def summary(self) -> str:
        names = [self.labels[index] for index in np.flatnonzero(self.flagged).tolist()]
        start = (
            f"At a false discovery rate of {stated(self.fdr)}, {len(names) or 'none'} of "
            f"{counted(len(self.labels), 'event')}"
        )
        more = [f"{len(names) - _NAMED_IN_SUMMARY} more"] if len(names) > _NAMED_IN_SUMMARY else []
        which = f": {listing(names[:_NAMED_IN_SUMMARY] + more)}" if names else ""
        return f"{start} {'are' if len(names) > 1 else 'is'} found to be more common with the vaccine{which}."

    def rows(self) -> Table:
        split, level = self.split, stated(self.level)
        data = {
            "label": self.labels,
            "vaccine_cases": split.vaccine,
            "control_cases": split.control,
            "vaccine_participants": split.participants[0].astype(np.int64),
            "control_participants": split.participants[1].astype(np.int64),
            **self.figures,
            "flagged": self.flagged,
        }
        columns = [
            Column("Event", "label"),
            Column("People with it", ("vaccine_cases", "control_cases"), versus),
            Column(
                f"Risk difference ({level} confidence interval)",
                ("difference", "difference_lower", "difference_upper"),
                _with_limits(lambda value: risk(value, 2)),
            ),
            Column(
                f"Risk ratio ({level} confidence interval)",
                ("ratio", "ratio_lower", "ratio_upper"),
                _with_limits(lambda value: number(value, 3)),
            ),
            Column("p-value", "p_value", p_value),
            Column("q-value", "q_value", p_value),
            Column("Flagged", "flagged", yes_no),
        ]
        return Table("Vaccine v control", data, columns)

    def notes(self) -> Sequence[str]:
        return [
            "p-values are one-sided, for an excess in the vaccine arm. The intervals are not adjusted for the number "
            "of events, and an event that is not flagged has not been shown to be safe.",
            *self.file_notes,
        ]

    def methods(self) -> Sequence[str]:
        return [
            f"For each adverse event, the {stated(self.level)} confidence intervals are Newcombe's hybrid score "
            "interval for the risk difference and Koopman's score interval for the risk ratio. p-values are from "
            "Fisher's exact test, one-sided for an excess in the vaccine arm. The false discovery rate was controlled "
            f"at {stated(self.fdr)} by the procedure of Benjamini and Hochberg."
        ]

    def charts(self) -> Sequence[str]:
        return ["adverse_events"]

    def fields(self) -> Mapping[str, Any]:
        return {"rows": self.rows().records(), "level": self.level, "fdr": self.fdr}


def _participants(sheet: "Sheet", given: Any) -> list[Any]:
    keys = [f"{arm}_participants" for arm in ARMS]
    if given is None:
        if not any(key in sheet for key in keys):
            raise InputError(f"{sheet.source.label} has no columns {listing(keys)}; add them, or give --participants")
        sheet.need(*keys)
        return [checks.counts(sheet.place(key), sheet.numbers(key), least=1, most=MAX_PARTICIPANTS) for key in keys]
    if any(key in sheet for key in keys):
        raise InputError(f"participants are given both in {sheet.source.label} and as an option; keep one")
    sizes = (
        checks.count("participants", size, least=1, most=MAX_PARTICIPANTS)
        for size in checks.pair("participants", given)
    )
    return [np.full(len(sheet), size) for size in sizes]


def events(table: TableLike, *, participants: Any = None, level: Percent = 0.95, fdr: Percent = 0.05) -> AdverseEvents:
    """Each row gives an event's `label` and the people who had it; `participants` is a pair that serves every row."""
    from casesplit.data.counts import CASE_FIELDS, PARTICIPANT_FIELDS
    from casesplit.data.headings import Field
    from casesplit.data.sheet import read_sheet

    label = Field(
        "label", "text", required=True, aliases=("event", "adverse_event", "preferred_term", "term", "aedecod", "name")
    )
    sheet = read_sheet(table, [label, *CASE_FIELDS, *PARTICIPANT_FIELDS])
    checks.count(f"the number of rows in {sheet.source.label}", len(sheet), most=MAX_EVENT_ROWS)
    cases, people = [sheet.counts(f"{arm}_cases") for arm in ARMS], _participants(sheet, participants)
    for arm, own, size in zip(ARMS, cases, people, strict=True):
        require_enough_people(sheet.place(f"{arm}_cases"), own, size)
    labels = sheet.text("label")
    sheet.refuse(labels.is_null().to_numpy(), "label", "each event needs a name")
    split = case_split(cases[0], cases[1], participants=people)
    return AdverseEvents(labels.to_list(), split, probability("level", level), probability("fdr", fdr), sheet.notes)
