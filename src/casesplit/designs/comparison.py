"""Several designs side by side, with their sample sizes and dates."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from casesplit.accrual import wording
from casesplit.accrual.ranges import date_of, in_words, when
from casesplit.core.content import Detail
from casesplit.core.result import Result
from casesplit.core.rounding import ABSENT, chance, decimal, error_rate, listing, whole, yes_no
from casesplit.core.table import Column, Table
from casesplit.designs.endpoint_design import Design
from casesplit.designs.result import DesignResult
from casesplit.designs.sample_size.endpoint_calendar import Calendar

MAX_DESIGNS = 8


@dataclass(frozen=True, eq=False, repr=False)
class DesignComparison(DesignResult):
    """Several designs' type I error, power and expected cases.

    Attributes:
        designs: Each design, by its name.
    """

    designs: Mapping[str, Design]

    @property
    def title(self) -> str:
        return "Designs side by side"

    def _summary(self) -> str:
        meeting = {name: design for name, design in self.designs.items() if _meets_plan(design)}
        missed = [name for name in self.designs if name not in meeting]
        sentences = [f"The plan's alpha or power is not met by {listing(missed)}."] if missed else []
        if meeting:
            at_target = {name: design.hypotheses.expected_cases[1] for name, design in meeting.items()}
            name = min(at_target, key=lambda name: at_target[name])
            sentences.append(
                f"Of the designs that meet their alpha and power, {name} has the fewest expected cases at its target: "
                f"{decimal(at_target[name])}, and at most {meeting[name].total:,}"
                f"{'' if meeting[name].plan.count == 'all' else ' in the control arm'}."
            )
        return " ".join([*sentences, *self._savings()])

    def _savings(self) -> list[str]:
        """Against the first design, for those that test the same hypotheses."""
        (first, base), *others = self.designs.items()
        sentences = []
        for name, design in others:
            if (design.plan.null_ve, design.plan.target_ve) == (base.plan.null_ve, base.plan.target_ve):
                null, target = (
                    f"{decimal(abs(saved))} {'fewer' if saved >= 0 else 'more'}"
                    for saved in base.hypotheses.expected_cases - design.hypotheses.expected_cases
                )
                sentences.append(
                    f"Compared with {first}, {name} expects {target} cases at the target and {null} under the null."
                )
        return sentences

    def rows(self) -> Table:
        designs = list(self.designs.values())
        effect = designs[0].plan.effect
        by_control = any(design.plan.count == "control" for design in designs)
        null, target = zip(*(design.hypotheses.expected_cases for design in designs), strict=True)
        shown: list[tuple[Column, Sequence[Any]]] = [
            (Column("Plan", "plan"), list(self.designs)),
            (Column(f"Null {effect.noun}", "null_ve", effect.stated), [design.plan.null_ve for design in designs]),
            (
                Column(f"Target {effect.noun}", "target_ve", effect.stated),
                [design.plan.target_ve for design in designs],
            ),
            (Column("Analyses", "looks", whole), [len(design.bounds) for design in designs]),
            (Column("Maximum cases", "cases", whole), [design.total for design in designs]),
        ]
        if by_control:
            shown.append((Column("Counting", "count"), [f"{design.plan.count} cases" for design in designs]))
        shown += [
            (Column("Type I error", "stated_alpha", error_rate), [design.stated_alpha for design in designs]),
            (Column("Power", "power", chance), [design.power for design in designs]),
            (Column("Meets the plan", "meets_plan", yes_no), [_meets_plan(design) for design in designs]),
            (Column("Null", "cases_null", decimal, span="Expected cases"), list(null)),
            (Column("Target", "cases_target", decimal, span="Expected cases"), list(target)),
        ]
        data = {str(column.keys): values for column, values in shown}
        # For a model, these two are of the Wald test on the case split.
        data["alpha"] = [design.alpha for design in designs]
        data["meets"] = [design.meets_alpha and design.meets_power for design in designs]
        footnotes = ["Type I errors are one-sided."]
        if any(design.by_model for design in designs):
            footnotes = ["Type I errors are one-sided. A model's is by normal theory, and its power is approximate."]
        return Table("Overview", data, [column for column, _ in shown], footnotes=footnotes)

    def _tables(self) -> Sequence[Table]:
        tables = [self.rows()]
        for name, design in self.designs.items():
            by_ve, *_ = design.characteristics_tables()
            shown = [design.savings, design.boundaries().as_detail(), by_ve, *design.further_tables()]
            tables += [table.within(name) for table in shown if table]
        return tables

    def _methods(self) -> Sequence[str]:
        return [f"{name}: {design.protocol()}" for name, design in self.designs.items()]

    def _sap_text(self) -> Sequence[str]:
        return self._methods()

    def recipe(self) -> Mapping[str, str]:
        return {f"Plan {name}": design.plan.to_toml() for name, design in self.designs.items()}

    def _charts(self) -> Sequence[str]:
        return ["power"]

    def _fields(self) -> Mapping[str, Any]:
        return {"designs": [{"name": name, **design.fields()} for name, design in self.designs.items()]}


def _meets_plan(design: Design) -> bool:
    """Whether it has the plan's alpha and power, with a model's type I error taken by normal theory."""
    return design.meets_power and (not design.exceeds_alpha if design.by_model else design.meets_alpha)


def decision_month(design: Design, dates: Calendar) -> float:
    """The expected month of each analysis, averaged by the probability of stopping there at the assumed true VE."""
    ve = dates.design.plan.target_ve if dates.people.ve is None else dates.people.ve
    chances = design.at_ves([ve])
    stops = (chances.success + chances.futility + chances.harm)[0]
    months = np.minimum(dates.months, dates.months[-1])
    return float(np.average(months[stops > 0], weights=stops[stops > 0]))


@dataclass(frozen=True, eq=False, repr=False)
class CalendarComparison(Result):
    """The sample size and expected dates of several designs."""

    designs: Mapping[str, Design]
    calendars: Mapping[str, Calendar]

    @property
    def unblinded(self) -> bool:
        return False

    @cached_property
    def _rows(self) -> list[dict[str, Any]]:
        decisions = [decision_month(self.designs[name], dates) for name, dates in self.calendars.items()]
        return [
            {
                "plan": name,
                "participants": dates.participants,
                "last_look_month": float(dates.months[-1]),
                "last_look_date": dates.dates[-1],
                "decision_month": month,
                "decision_date": date_of(month, dates.people.start_date),
                "months_saved": decisions[0] - month,
                **{f"{arm}_participants": size for arm, size in dates.arm_sizes.items()},
            }
            for (name, dates), month in zip(self.calendars.items(), decisions, strict=True)
        ]

    @property
    def title(self) -> str:
        return "Dates side by side"

    def summary(self) -> str:
        first, *others = self._rows
        if math.isinf(first["decision_month"]):
            return f"The expected cases of {first['plan']} do not reach its final analysis."
        start = self.calendars[first["plan"]].people.start_date
        text = f"On average, {first['plan']} stops around {in_words(first['decision_month'], start)}"
        against = [
            f"{row['plan']} takes {decimal(abs(saved))} months {'less' if saved >= 0 else 'more'}"
            if math.isfinite(saved := row["months_saved"])
            else f"{row['plan']} may never reach its final analysis"
            for row in others
        ]
        doubts = dict.fromkeys(doubt for dates in self.calendars.values() for doubt in dates.people.doubts)
        return " ".join([*doubts, f"{text}; {listing(against)}." if against else f"{text}."])

    def rows(self) -> Table:
        def time(month: float, date: object) -> str:
            return f"{when(month)} ({date})" if date else when(month)

        columns = [
            Column("Plan", "plan"),
            Column("Sample size", "participants", whole),
            Column("Vaccine arm", "vaccine_participants", whole),
            Column("Control arm", "control_participants", whole),
            Column("Month of the final analysis", ("last_look_month", "last_look_date"), time),
            Column("Mean month of stopping", ("decision_month", "decision_date"), time),
            Column("Months saved", "months_saved", lambda saved: decimal(saved, 2) if math.isfinite(saved) else ABSENT),
        ]
        data = {key: [row[key] for row in self._rows] for key in self._rows[0]}
        return Table("Sample size and expected dates", data, columns)

    def notes(self) -> Sequence[str]:
        plans: dict[str, list[str]] = {}
        for name, dates in self.calendars.items():
            plans.setdefault(wording.scenario(dates.people), []).append(name)
        assumptions = [wording.scenario(self.calendars[names[0]].people, names) for names in plans.values()]
        return [*assumptions, Detail(wording.MONTHS_NOTE)]

    def methods(self) -> Sequence[str]:
        return [
            "Each analysis is dated when the expected cases reach its total. The mean month of stopping weights those "
            "dates by the exact probability of stopping at each analysis, at the assumed true VE."
        ]

    def fields(self) -> Mapping[str, Any]:
        return {"rows": [row | {"looks": self.calendars[row["plan"]].fields()["looks"]} for row in self._rows]}
