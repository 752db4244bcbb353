"""A last analysis at a date, on whatever cases came: its error rates are mixtures over their number."""

import math
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

import numpy as np

from casesplit.accrual.cases_by import CasesBy
from casesplit.accrual.population import StudyPopulation
from casesplit.accrual.ranges import LEVELS, Range
from casesplit.core import checks
from casesplit.core.arrays import Floats, Ints, floats
from casesplit.core.errors import InputError
from casesplit.core.rounding import chance, stated, whole
from casesplit.core.scales import share_from_ve
from casesplit.designs.case_count import with_harm
from casesplit.designs.characteristics import Characteristics, characteristics_of
from casesplit.designs.endpoint_design import Design
from casesplit.designs.solved import PlannedMargin, SolvedPlan
from casesplit.plan.harm import HarmRule
from casesplit.plan.scenario import MAX_PARTICIPANTS
from casesplit.sequential.bounds import MAX_CASES, Bounds
from casesplit.sequential.recursion import alpha_by_look, success_chance
from casesplit.sequential.schedule import Schedule, realised_schedule
from casesplit.sequential.search import first_true

MAX_VES = 500
_NEGLIGIBLE = 1e-11  # the chance of a number of cases that is not worth evaluating
# Uncertain incidence spreads the cases over thousands of counts. Past twice the planned total, where power has all
# but stopped rising, counts within this share of each other are evaluated as one.
_ALIKE = 0.02
_MOST_TIMES_PLANNED = 50  # participants for so many times the planned cases are the most that are tried


@dataclass(frozen=True)
class DatedPower:
    """The power and range of cases at the true `ve`, and the type I error, of an analysis at `month`.

    `solved` says that the number of participants was found from the power.
    """

    month: float
    ve: float
    power: float
    alpha: float
    cases: Range[int]
    solved: bool


def refuse_control_count(design: Design) -> None:
    if design.bounds.count == "control":
        raise InputError(
            'analysis_at cannot go with count = "control", since a date takes the cases of both arms',
            "remove one",
            "analysis_at",
        )


def standing_for(cases: Ints, design: Design, people: StudyPopulation) -> Ints:
    """The count that stands for each of `cases`: itself or, far past the planned total, one near it."""
    exact = 2 * design.total if people.uncertain_incidence else MAX_CASES
    alike = np.rint(exact * np.exp(_ALIKE * np.rint(np.log(np.maximum(cases, exact) / exact) / _ALIKE)))
    return np.minimum(np.where(cases <= exact, cases, alike), MAX_CASES).astype(np.int64)


def _ending_at(design: Design, alpha: float | None, cases: int) -> Bounds:
    """The boundaries of the planned interim analyses below `cases`, and of a final one at that many."""
    interims = design.bounds.cases[:-1]
    return design.bounds_for(np.append(interims[interims < cases], cases), alpha=alpha)


class DatedAnalysis:
    """The error rates of a design whose final analysis is at a date: mixtures over the number of cases by then.

    Power is at the scenario's true VE, or at the target where that is drawn from a prior.
    """

    def __init__(self, design: Design, people: StudyPopulation, alpha: float | None = None) -> None:
        refuse_control_count(design)
        self._design = design
        self._bounds_ending_at = cache(partial(_ending_at, design, alpha))
        self._ve = design.plan.target_ve if people.ve is None else people.ve
        self._people = replace(people, ve=self._ve)
        self._power_by_count = np.append(0, np.full(MAX_CASES, np.nan))
        self._standing = standing_for(np.arange(MAX_CASES + 1), design, people)
        self._cases = cache(lambda ve: CasesBy(replace(people, ve=ve), people.horizon, design.total))

    def with_alpha(self, alpha: float) -> "DatedAnalysis":
        """The same analysis with another alpha to spend."""
        return DatedAnalysis(self._design, self._people, alpha)

    def _likely(self, ve: float, participants: int) -> tuple[Ints, Floats]:
        """The counts at the date that are worth evaluating, bar 0, and their chances."""
        chances = np.bincount(self._standing, self._cases(ve).distribution(participants, MAX_CASES))
        counts = np.flatnonzero(chances[1:] > _NEGLIGIBLE) + 1
        return counts, floats(chances[counts])

    def power(self, participants: int) -> float:
        """The chance of rejecting the null with so many participants."""
        counts, chances = self._likely(self._ve, participants)
        for count in counts[np.isnan(self._power_by_count[counts])].tolist():
            bounds = with_harm(self._bounds_ending_at(count), self._design.harm)
            self._power_by_count[count] = success_chance(bounds, share_from_ve(self._ve, self._design.plan.ratio))
        return min(float(chances @ self._power_by_count[counts]), 1)

    def alpha(self, participants: int) -> float:
        """The type I error with so many participants."""
        plan = self._design.plan
        counts, chances = self._likely(plan.null_ve, participants)
        alphas = [
            alpha_by_look(self._bounds_ending_at(count), plan.null_share, plan.binding).sum()
            for count in counts.tolist()
        ]
        return float(chances @ floats(alphas))

    def characteristics(self, ves: Floats, participants: int) -> Characteristics:
        """The chances of stopping at each true VE, averaged over the number of cases at the date.

        Whatever happens at the date, or on the way to it from the last interim analysis taken, is the final analysis's.
        """
        checks.count("the number of VEs, for a plan with analysis_at", ves.size, most=MAX_VES)
        chances = np.zeros((len(ves), MAX_CASES + 1))
        for row, ve in zip(chances, ves.tolist(), strict=True):
            np.put(row, *self._likely(ve, participants))
        success, futility, harm = stops = np.zeros((3, len(ves), len(self._design.bounds)))
        expected = np.zeros(len(ves))
        for count in np.flatnonzero(chances.any(axis=0)).tolist():
            rows = np.flatnonzero(chances[:, count])
            weights = chances[rows, count]
            at_count = characteristics_of(
                self._bounds_ending_at(count), self._design.plan, ves[rows], self._design.harm
            )
            looks = np.append(np.arange(len(at_count.bounds) - 1), -1)
            stops[:, rows[:, None], looks] += (
                floats([at_count.success, at_count.futility, at_count.harm]) * weights[:, None]
            )
            expected[rows] += weights * at_count.expected_cases
        futility[:, -1] += np.maximum(1 - chances.sum(axis=1), 0)  # a trial with no case fails
        return Characteristics(self._design.bounds, ves, success, futility, harm, expected, self._design.plan.effect)

    def margins(self, participants: int) -> list[PlannedMargin]:
        """Each of the plan's margins, with its type I error and power averaged over the cases at the date."""
        design = self._design

        @cache
        def at_count(cases: int) -> list[PlannedMargin]:
            return _EndingAtCount(design.plan, self._bounds_ending_at(cases), design.thresholds, planned=design).margins

        def mixed(index: int, figure: str, ve: float) -> float:
            counts, chances = self._likely(ve, participants)
            return float(chances @ floats([getattr(at_count(count)[index], figure) for count in counts.tolist()]))

        return [
            margin._replace(
                alpha=mixed(index, "alpha", margin.null), power=mixed(index, "power", design.plan.target_ve)
            )
            for index, margin in enumerate(design.margins)
        ]

    def fewest(self) -> int:
        """The fewest participants who give the plan's power."""
        total, wanted = self._design.total, self._design.plan.power
        cases_per_person = max(self._cases(self._ve).mean(MAX_PARTICIPANTS) / MAX_PARTICIPANTS, 1e-300)
        most = int(min(min(_MOST_TIMES_PLANNED * total, 0.9 * MAX_CASES) / cases_per_person, MAX_PARTICIPANTS))
        needed = first_true(
            lambda n: self.power(n) >= wanted, min(total, most), most, math.ceil(min(total / cases_per_person, most))
        )
        if needed > most:
            raise InputError(
                f"not even {whole(most)} participants give {stated(wanted)} power by analysis_at at "
                f"{self._design.plan.effect.of(self._ve)}, but {chance(self.power(most))}",
                "check the date, control_rate and lag_days, and whether the futility rule stops the trial too often",
                "analysis_at",
            )
        return needed

    def of(self, participants: int, *, solved: bool = False) -> DatedPower:
        """The power, type I error and range of cases with so many participants."""
        if (expected := self._cases(self._ve).mean(participants)) > MAX_CASES:
            raise InputError(
                f"about {whole(round(expected))} cases are expected by analysis_at, and the limit is {MAX_CASES:,}",
                "check the incidence and the participants",
                "analysis_at",
            )
        cases = np.searchsorted(np.cumsum(self._cases(self._ve).distribution(participants, MAX_CASES)), LEVELS)
        power, alpha = self.power(participants), self.alpha(participants)
        return DatedPower(self._people.horizon, self._ve, power, alpha, Range(*cases.tolist()), solved)


@dataclass(frozen=True, eq=False, repr=False)
class _EndingAtCount(SolvedPlan):
    """The `planned` design, at the analyses of its `bounds`."""

    planned: Design = field(kw_only=True)

    @cached_property
    def schedule(self) -> Schedule:
        cases, ratios = self.bounds.cases, np.full(len(self.bounds), self.plan.ratio)
        return realised_schedule(
            self.planned.reference, cases, ratios, final=True, tested=cases >= (self.plan.min_cases or 1)
        )

    @cached_property
    def harm(self) -> HarmRule | None:
        return self.planned.harm
