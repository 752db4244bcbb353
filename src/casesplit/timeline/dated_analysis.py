"""A last analysis at a date, on whatever cases came: its error rates are mixtures over their number."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from casesplit.core.arrays import Floats, Ints, floats
from casesplit.core.errors import InputError
from casesplit.core.rounding import chance, stated, whole
from casesplit.planning.design import Design
from casesplit.planning.scenario import MAX_PARTICIPANTS
from casesplit.sequential.bounds import MAX_CASES, Bounds
from casesplit.sequential.search import first_true
from casesplit.timeline.cases_by import CasesBy
from casesplit.timeline.population import StudyPopulation
from casesplit.timeline.ranges import LEVELS, Range

_NEGLIGIBLE = 1e-11  # the chance of a number of cases that is not worth evaluating
# Uncertain incidence spreads the cases over thousands of counts. Past twice the planned total, where power has all
# but stopped rising, counts within this share of each other are evaluated as one.
_ALIKE = 0.02
_MOST_TIMES_PLANNED = 50  # participants for so many times the planned cases are the most that are tried


@dataclass(frozen=True)
class DatedPower:
    """At the true `ve`, which `cases` are also under. `solved` says that the participants were found from it."""

    month: float
    ve: float
    power: float
    alpha: float
    cases: Range[int]
    solved: bool


class FinalLooks:
    """The design for each number of cases at the date: the planned interim looks below it, and then a final one."""

    def __init__(self, design: Design) -> None:
        if design.bounds.count == "control":
            raise InputError(
                'analysis_at cannot go with count = "control", since a date takes the cases of both arms',
                "remove one",
                "analysis_at",
            )
        self._design = design
        self._bounds: dict[int, Bounds] = {}

    def __getitem__(self, cases: int) -> Bounds:
        if cases not in self._bounds:
            interims = self._design.bounds.cases[:-1]
            self._bounds[cases] = self._design.bounds_for(np.append(interims[interims < cases], cases))
        return self._bounds[cases]

    def standing_for(self, cases: Ints, people: StudyPopulation) -> Ints:
        """The count at which each of these is evaluated."""
        exact = 2 * self._design.total if people.uncertain_incidence else MAX_CASES
        steps = np.rint(np.log(np.maximum(cases, exact) / exact) / _ALIKE)
        return np.minimum(np.where(cases <= exact, cases, np.rint(exact * np.exp(_ALIKE * steps))), MAX_CASES).astype(
            np.int64
        )


class DatedAnalysis:
    """Power is at the scenario's true VE, or at the target where that is drawn from a prior."""

    def __init__(self, design: Design, people: StudyPopulation) -> None:
        self._design, self._finals = design, FinalLooks(design)
        self._ve = design.plan.target_ve if people.ve is None else people.ve
        self._people = replace(people, ve=self._ve)
        self._powers = np.append(0, np.full(MAX_CASES, np.nan))

    @cached_property
    def _cases(self) -> CasesBy:
        return CasesBy(self._people, self._people.horizon, self._design.total)

    def _likely(self, cases: CasesBy, participants: int) -> tuple[Ints, Floats]:
        chances = cases.distribution(participants, MAX_CASES)
        chances = np.bincount(self._finals.standing_for(np.arange(len(chances)), self._people), chances)
        counts = np.flatnonzero(chances[1:] > _NEGLIGIBLE) + 1
        return counts, floats(chances[counts])

    def power(self, participants: int) -> float:
        counts, chances = self._likely(self._cases, participants)
        for count in counts[np.isnan(self._powers[counts])].tolist():
            self._powers[count] = self._design.power_of(self._finals[count], self._ve)
        return min(float(chances @ self._powers[counts]), 1)

    def alpha(self, participants: int) -> float:
        under_null = replace(self._people, ve=self._design.plan.null_ve)
        counts, chances = self._likely(CasesBy(under_null, under_null.horizon, self._design.total), participants)
        return float(chances @ floats([self._design.alpha_of(self._finals[count]) for count in counts.tolist()]))

    def fewest(self) -> int:
        """The fewest participants who give the plan's power."""
        total, wanted = self._design.total, self._design.plan.power
        each = max(self._cases.mean(MAX_PARTICIPANTS) / MAX_PARTICIPANTS, 1e-300)
        most = int(min(min(_MOST_TIMES_PLANNED * total, 0.9 * MAX_CASES) / each, MAX_PARTICIPANTS))
        needed = first_true(
            lambda n: self.power(n) >= wanted, min(total, most), most, math.ceil(min(total / each, most))
        )
        if needed > most:
            raise InputError(
                f"not even {whole(most)} participants give {stated(wanted)} power by analysis_at at a true VE of "
                f"{stated(self._ve)}, but {chance(self.power(most))}",
                "check the date, the incidence and the lag, and whether an interim look stops too often for futility",
                "analysis_at",
            )
        return needed

    def of(self, participants: int, *, solved: bool = False) -> DatedPower:
        if (expected := self._cases.mean(participants)) > MAX_CASES:
            raise InputError(
                f"about {whole(round(expected))} cases are expected by analysis_at, and the limit is {MAX_CASES:,}",
                "check the incidence and the participants",
                "analysis_at",
            )
        cases = np.searchsorted(np.cumsum(self._cases.distribution(participants, MAX_CASES)), LEVELS)
        figures = self.power(participants), self.alpha(participants), Range(*cases.tolist())
        return DatedPower(self._people.horizon, self._ve, *figures, solved)
