"""A whole trial's participants and dates, and the control's share that makes the participants fewest."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, cached_property
from typing import Any

import numpy as np

from casesplit.accrual import wording
from casesplit.accrual.ranges import MAX_LOOKS_DATED, date_of, in_words, when
from casesplit.accrual.trial import TrialScenario
from casesplit.accrual.wording import assumptions
from casesplit.core.arrays import Floats, evenly_spaced
from casesplit.core.content import Detail
from casesplit.core.errors import InputError, quoted
from casesplit.core.rounding import counted, listing, number, percent, stated, whole
from casesplit.core.table import Column, Table
from casesplit.designs.design_text import sample_size_in_words
from casesplit.designs.endpoint_design import Design
from casesplit.designs.result import SampleSize
from casesplit.designs.sample_size.endpoint_calendar import Calendar, Deadline, EndpointSize
from casesplit.designs.solve import solve_endpoint
from casesplit.designs.trial_design import TrialDesign
from casesplit.plan.endpoint import EndpointPlan
from casesplit.plan.scenario import YEARS, deadline

# Vaccinees in one arm for each control, as small blocks can randomise them. Between these the size hardly changes.
RATIOS = tuple(map(Fraction, ["1/4", "1/3", "2/5", "1/2", "3/5", "2/3", "3/4", "4/5", "1", "5/4", "4/3", "3/2", "2"]))


@dataclass(frozen=True)
class AtRatio:
    """A trial whose first vaccine arm has `ratio` participants for each control. The other arms keep in proportion.

    `separate` is the participants of a trial for each vaccine, at the same ratios, and `cases` each endpoint's total.
    """

    ratio: float
    control_share: float
    participants: int
    separate: int
    cases: Mapping[str, int]


@dataclass(frozen=True, eq=False)
class Allocation:
    """Trials with the same power and dates, which differ in the control's share.

    `separate` is the participants of a trial for each vaccine with equal arms.
    """

    planned: AtRatio
    shares: tuple[AtRatio, ...]
    separate: int

    @cached_property
    def best(self) -> AtRatio:
        return min((self.planned, *self.shares), key=lambda share: share.participants)

    @property
    def best_separate(self) -> int:
        """At the ratio that suits separate trials best."""
        return min(self.separate, *(share.separate for share in self.shares))

    @property
    def saving(self) -> float:
        return 1 - self.best.participants / self.separate


def control_share(scenario: TrialScenario) -> float:
    """The fraction of all the participants who are controls."""
    people = scenario.diseases[0].everyone
    return sum(site.weight for stage in scenario.stages for site in scenario.control_sites(people, stage))


def allocation(scenario: TrialScenario, designs: Mapping[str, Design], deadlines: Mapping[str, Deadline]) -> Allocation:
    """The sample size at each allocation ratio. Endpoints with deadlines are solved again, for the same power."""
    plans = {name: _resizable(name, designs[name]) for name in deadlines}
    first_arm = next(iter(scenario.ratios))
    solve_once = cache(lambda name, ratio: solve_endpoint(plans[name].changed(ratio=ratio)))

    def sized_at(ratios: Mapping[str, float]) -> AtRatio:
        varied = replace(scenario, ratios=ratios)
        sizes = {}
        for name, wanted_by in deadlines.items():
            ratio = sum(ratios[arm] for arm in scenario.arms(name))
            design = designs[name]
            if not math.isclose(ratio, design.plan.ratio):
                # Arms with the same plan share one search.
                design = solve_once(next(other for other in plans if plans[other] == plans[name]), ratio)
            sizes[name] = EndpointSize(design, *varied.comparison(name), wanted_by)
        separate = sum(
            max((size.needed for name, size in sizes.items() if scenario.arms(name) == (arm,)), default=0)
            for arm in ratios
        )
        participants = max(size.needed_in_trial for size in sizes.values())
        cases = {name: size.design.total for name, size in sizes.items()}
        return AtRatio(ratios[first_arm], control_share(varied), participants, separate, cases)

    shares = []
    for ratio in RATIOS:
        ratios = {arm: planned / scenario.ratios[first_arm] * float(ratio) for arm, planned in scenario.ratios.items()}
        with suppress(InputError):  # at this ratio, max_cases or a stated rule leaves the power out of reach
            shares.append(sized_at(ratios))
    return Allocation(sized_at(scenario.ratios), tuple(shares), sized_at(dict.fromkeys(scenario.ratios, 1.0)).separate)


def _resizable(name: str, design: Design) -> EndpointPlan:
    """The design's plan, with the same timing and power and the cases left to be solved for."""
    plan = design.plan
    if plan.success.searched:
        raise InputError(f"the optimal design of {quoted(name)} takes too long to search for at every ratio")
    if plan.total is None:
        return plan
    timing = None if plan.looks == "every" else (design.bounds.cases / design.total).tolist()
    try:
        return plan.changed(
            looks=len(design.bounds) if timing else "every", timing=timing, cases=None, power=design.power
        )
    except InputError:
        raise InputError(
            f"the boundaries of {quoted(name)} are stated as case splits, and fit no other ratio"
        ) from None


@dataclass(frozen=True, eq=False, repr=False)
class TrialCalendar(SampleSize):
    """The participants, the expected date of each analysis and, with several vaccine arms, the control's best share.

    Attributes:
        participants: In the whole trial.
        calendars: The `Calendar` of each endpoint that has analyses of its own.
        needed: The participants of the whole trial with which each endpoint would meet its deadline.
    """

    design: TrialDesign
    scenario: TrialScenario
    calendars: Mapping[str, Calendar]
    deadlines: Mapping[str, Deadline]
    needed: Mapping[str, int]
    beside_design: bool = False  # whose boundaries are then the main table, and whose SAP text has the assumptions

    @property
    def participants(self) -> int:
        return self.scenario.participants or 0

    @cached_property
    def months(self) -> dict[str, Floats]:
        """When each endpoint's analyses are expected, once the plan's conditions are met."""
        return {name: np.maximum(calendar.months, calendar.opening or 0) for name, calendar in self.calendars.items()}

    @property
    def last_month(self) -> float:
        return max(float(months[-1]) for months in self.months.values())

    def _expected_ends(self) -> dict[str, Deadline]:
        """With no goal, each arm keeps the date at which the plan expects its last analysis."""
        deadlines = {}
        for name, calendar in self.calendars.items():
            same_arm = [other for other in self.months if self.scenario.arms(other) == self.scenario.arms(name)]
            end = max(float(self.months[other][-1]) for other in same_arm)
            deadlines[name] = Deadline(min(end, calendar.people.horizon))
        return deadlines

    @cached_property
    def _allocation(self) -> Allocation | str | None:
        """The sample size by the control's share, or the reason that there is none. None with one vaccine arm."""
        single_arms = [arm for arm in self.design.plan.arms if len(arm) == 1]
        if len(single_arms) < 2:
            return None
        if not self.deadlines and self.last_month >= YEARS[0]:
            return "the plan's final analysis is out of reach"
        try:
            return allocation(self.scenario, self.design.designs, self.deadlines or self._expected_ends())
        except InputError as error:
            return str(error)

    @property
    def allocation(self) -> Allocation | None:
        """The sample size by the control's share. None with one vaccine arm, or for the reason in `no_allocation`."""
        return self._allocation if isinstance(self._allocation, Allocation) else None

    @property
    def no_allocation(self) -> str:
        return self._allocation if isinstance(self._allocation, str) else ""

    @cached_property
    def arm_sizes(self) -> dict[str, int]:
        """The participants of each vaccine arm, and then of the control arm, rounded so that they add up."""
        scenario, people = self.scenario, self.scenario.diseases[0].everyone
        shares = dict.fromkeys(scenario.ratios, 0.0)
        for stage in scenario.stages:
            controls = sum(site.weight for site in scenario.control_sites(people, stage))
            for arm in stage.arms:
                shares[arm] += controls * scenario.ratios[arm]
        cumulative = np.cumsum([*shares.values(), control_share(scenario)])
        sizes = np.diff(np.rint((cumulative * self.participants).round(6)), prepend=0).astype(int).tolist()
        return dict(zip([*(shares if len(shares) > 1 else ["vaccine"]), "control"], sizes, strict=True))

    def _sample_size(self) -> str:
        """The sentences on the sample size in each arm, the endpoint that decides it, and the final analysis's date."""
        start, last, sentences = self.scenario.start_date, self.last_month, []
        if self.needed:
            name = max(self.needed, key=lambda name: self.needed[name])
            by, probability = self.deadlines[name]
            goal = f"for {stated(self.design.designs[name].plan.power)} power at its date"
            if by is not None:
                aim = f"for {stated(probability)} probability of" if probability else "to expect"
                goal = f"{aim} its cases by {in_words(deadline('by', by, start), start)}"
            others = ", and no other endpoint needs more" if len(self.needed) > 1 else ""
            sentences.append(f"The endpoint {name} needs {counted(self.needed[name], 'participant')} {goal}{others}.")
        if len(self.arm_sizes) == 2:
            size = sample_size_in_words(*self.arm_sizes.values())
        else:
            arms = listing([f"{whole(size)} {arm}" for arm, size in self.arm_sizes.items()])
            size = f"{counted(self.participants, 'participant')} ({arms})"
        timing = f"is expected {'on' if start else 'at'} {in_words(last, start)}"
        if math.isinf(last):
            timing = f"is out of reach for {listing([name for name in self.months if np.isinf(self.months[name][-1])])}"
        return " ".join([*sentences, f"With a sample size of {size}, the final analysis {timing}."])

    def summary(self) -> str:
        recommendation = [_recommended(self, self.allocation)] if self.allocation else []
        return " ".join([*self.scenario.doubts, self._sample_size(), *recommendation])

    def protocol(self) -> str:
        return " ".join([self._sample_size(), *assumptions(self.scenario)])

    def rows(self) -> Table:
        start, rows = self.scenario.start_date, list[dict[str, Any]]()
        for name, months in self.months.items():
            cases = self.design.designs[name].bounds.cases.tolist()
            for look in evenly_spaced(len(cases), MAX_LOOKS_DATED).tolist():
                rows.append({"endpoint": name, "look": look + 1, "cases": cases[look], "month": float(months[look])})
                if start:
                    rows[-1]["date"] = date_of(months[look], start)
        columns = [Column("Endpoint", "endpoint"), Column("Analysis", "look", whole)]
        columns.append(Column("Cases", "cases", whole))
        columns.append(Column("Month", "month", when))
        if start:
            columns.append(Column("Date", "month", lambda month: when(month, start)))
        title = f"Expected time of each analysis, with {counted(self.participants, 'participant')}"
        return Table(title, {key: [row[key] for row in rows] for key in rows[0]}, columns)

    def tables(self) -> Sequence[Table]:
        tables = [self.rows(), *([_shares_table(self.allocation)] if self.allocation else [])]
        return [replace(table, detail=self.beside_design) for table in tables]

    def notes(self) -> Sequence[str]:
        sentences = [*assumptions(self.scenario), Detail(wording.MONTHS_NOTE), wording.RANGES_ADVICE]
        if self.no_allocation:
            sentences.append(f"No allocation ratio is recommended: {self.no_allocation}.")
        if self.allocation:
            text = (
                "The cases are solved for again at each ratio, so the sample sizes are a little uneven. Each separate "
                "trial is given the alpha and the dates of enrolment that its arm has here."
            )
            sentences.append(Detail(text))
        return sentences

    def methods(self) -> Sequence[str]:
        text = (
            "Participants are shared among the arms that are open when they enrol. An analysis is dated when the "
            "expected cases of its arm and its concurrent controls, found by quadrature, reach its total."
        )
        if self.allocation:
            text += (
                f" At each of {len(self.allocation.shares)} allocation ratios, each endpoint with its own analyses "
                "was solved for the same power, and the sample size is the smallest at which all meet the date."
            )
        return [" ".join([wording.MODEL, *([] if self.beside_design else assumptions(self.scenario))]), text]

    def recipe(self) -> Mapping[str, str]:
        return self.design.recipe()

    def charts(self) -> Sequence[str]:
        return ["control_share"] if self.allocation else []

    def fields(self) -> Mapping[str, Any]:
        start, allocation = self.scenario.start_date, self.allocation
        endpoints = [
            {
                "name": name,
                "ve": self.scenario.true_ves[name],
                "participants": self.scenario.comparison(name)[0].participants,
                "participants_needed": self.needed.get(name),
                "looks": [
                    {"cases": cases, "month": month, "date": date_of(month, start)}
                    for cases, month in zip(self.design.designs[name].bounds.cases, months, strict=True)
                ],
            }
            for name, months in self.months.items()
        ]
        allocation_fields = allocation and {
            **vars(allocation.best),
            "separate": allocation.separate,
            "best_separate": allocation.best_separate,
            "saving": allocation.saving,
            "planned": allocation.planned,
            "shares": allocation.shares,
        }
        sizes = {"participants": self.participants, "arm_sizes": self.arm_sizes}
        return {**sizes, "endpoints": endpoints, "allocation": allocation_fields}


def blocks(ratio: float) -> str:
    """An allocation ratio in small whole numbers where it has them, such as 2 : 3."""
    near = Fraction(ratio).limit_denominator(10)
    return (
        f"{near.numerator} : {near.denominator}" if math.isclose(near, ratio, rel_tol=1e-3) else f"{number(ratio)} : 1"
    )


def _recommended(trial: TrialCalendar, allocation: Allocation) -> str:
    """The sentences that recommend the control's share, and compare it with separate trials."""
    best, planned, ratios = allocation.best, allocation.planned, trial.scenario.ratios
    arm = "each vaccine arm" if len(set(ratios.values())) == 1 else next(iter(ratios))
    size = counted(best.participants, "participant")
    if best is not planned:
        size += f", against {whole(planned.participants)} as planned"
    separate = f"{percent(abs(allocation.saving))} {'fewer' if allocation.saving >= 0 else 'more'}"
    return (
        f"The best allocation is {blocks(best.ratio)} for {arm} to control (ratio = {number(best.ratio)}), with "
        f"{percent(best.control_share)} of the participants as controls. The same power and date then need "
        f"{size}. That is {separate} than the {whole(allocation.separate)} of {len(ratios)} separate trials at 1 : 1."
    )


def _shares_table(allocation: Allocation) -> Table:
    planned, best = allocation.planned, allocation.best
    listed = [planned]
    for share in allocation.shares:
        if share is best or not math.isclose(share.ratio, planned.ratio, rel_tol=1e-3):
            listed.append(share)
    listed.sort(key=lambda share: -share.ratio)
    data = {
        key: [vars(share)[key] for share in listed] for key in ("ratio", "control_share", "participants", "separate")
    }
    data["cases"] = [next(iter(share.cases.values())) for share in listed]
    remarks = {"planned": planned, "fewest": best}
    data["remark"] = [listing([word for word in remarks if remarks[word] is share]) for share in listed]
    columns = [
        Column("Vaccine arm : control", "ratio", blocks),
        Column("Control's share", "control_share", percent),
        Column(f"Cases of {next(iter(allocation.planned.cases))}", "cases", whole),
        Column("Participants", "participants", whole),
        Column("In separate trials", "separate", whole),
        Column("", "remark"),
    ]
    return Table("Sample size for the same power and date, by allocation ratio", data, columns)
