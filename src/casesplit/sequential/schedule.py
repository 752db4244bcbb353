"""What a rule is applied to: a hypothesis, and a schedule of analyses, either as planned or as taken."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core.arrays import Bools, Floats, Ints, floats
from casesplit.core.effect_scale import EFFICACY, EffectScale
from casesplit.core.scales import share_from_ve
from casesplit.priors.base import Prior
from casesplit.sequential.bounds import MAX_CASES, Bounds, Counted, control_cases, most_vaccine

_BY_LOOK = ("cases", "ratios", "tested", "planned_looks", "extra", "given_times")
# The exposure ratio of the cases between two analyses is kept within this factor of the cumulative one.
_MOST_DRIFT = 2


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """The null and target VEs, with the plan's exposure `ratio`, `alpha` and `power`, and the analysis's `prior`."""

    null: float
    target: float
    ratio: float
    alpha: float
    power: float
    prior: Prior
    effect: EffectScale = EFFICACY

    @property
    def null_share(self) -> float:
        return float(share_from_ve(self.null, self.ratio))

    @property
    def target_share(self) -> float:
        return float(share_from_ve(self.target, self.ratio))


@dataclass(frozen=True, eq=False)
class Solution:
    """A rule's boundaries on one schedule.

    `thresholds` are a posterior rule's interim and final ones, whether given or calibrated. `tightened` marks the
    analyses whose stated threshold or level was made stricter to keep alpha.
    """

    bounds: Bounds
    thresholds: tuple[float, float] | None = None
    tightened: Bools = field(default_factory=lambda: np.zeros(0, dtype=bool))


@dataclass(frozen=True, eq=False)
class Reference:
    """The planned design, to which analyses that depart from the plan refer.

    `type_one_error` is its exact one. `alpha` is the most that they may spend: the plan's, or that type I error where
    it is higher. With `as_written`, they follow the stated rule whatever it spends.
    """

    schedule: "Schedule"
    solution: Solution
    type_one_error: float
    alpha: float
    as_written: bool


@dataclass(frozen=True, eq=False)
class Schedule:
    """The analyses of one test. The last is final.

    Attributes:
        ratios: The exposure ratio up to each analysis.
        tested: False at an analysis that is only for safety, or whose conditions are not met. It has no boundaries.
        planned_looks: The planned analysis, from 0, whose kinds of boundary each has: the one that it stands for, or
            else the nearest interim one. -1 where the plan has none.
        extra: Whether an analysis stands for none of the plan's.
        given_times: Spending times that came with the analyses; NaN where none did.
        design: None for the planned schedule itself.
        recorded_bounds: The boundaries of the first analyses, where these are on record and must not be worked out
            again.
        recorded_levels: Their nominal levels; NaN where the record has none.
    """

    cases: Ints
    count: Counted
    ratios: Floats
    tested: Bools
    planned_looks: Ints
    extra: Bools
    given_times: Floats
    design: Reference | None = None
    recorded_bounds: Bounds | None = None
    recorded_levels: Floats | None = None

    @classmethod
    def of(cls, cases: ArrayLike, ratio: float = 1, count: Counted = "all", min_cases: int = 1) -> "Schedule":
        """A planned schedule."""
        totals = np.asarray(cases, dtype=np.int64)
        size = totals.size
        ratios, tested = np.full(size, float(ratio)), totals >= min_cases
        tested[-1] = True
        return cls(
            totals,
            count,
            ratios,
            tested,
            np.arange(size),
            extra=np.zeros(size, bool),
            given_times=np.full(size, np.nan),
        )

    def __len__(self) -> int:
        return self.cases.size

    @property
    def planned(self) -> "Schedule":
        return self.design.schedule if self.design else self

    @property
    def total(self) -> int:
        """The cases planned for the final analysis."""
        return int(self.planned.cases[-1])

    @property
    def as_written(self) -> bool:
        return self.design is not None and self.design.as_written

    @cached_property
    def final(self) -> Bools:
        return np.asarray(np.arange(len(self)) == len(self) - 1)

    @property
    def most(self) -> Ints:
        """The highest vaccine count that each analysis can have. A futility boundary of `most` + 1 is none."""
        return most_vaccine(self.cases, self.count)

    def controls(self, looks: Ints, vaccine: Ints) -> Ints:
        return control_cases(self.cases[looks], vaccine, self.count)

    @cached_property
    def period_ratios(self) -> Floats:
        """The exposure ratio of the recursion's step to each analysis.

        The steps are set so that the ratio, averaged over all the cases of a tested analysis, is that analysis's
        own cumulative one. So the count there has the mean that its p-value assumes. Person-time is never subtracted:
        late cases did not arise in the time added since the last extract. An untested row has no say.
        """
        if (self.ratios == self.ratios[0]).all():
            return self.ratios
        periods = self.ratios.copy()
        start = cases_before = 0
        summed = 0.0  # of the ratio, over the cases before
        for look in np.flatnonzero(self.tested).tolist():
            cases, cumulative = int(self.cases[look]), float(self.ratios[look])
            step = (cases * cumulative - summed) / (cases - cases_before) if cases > cases_before else cumulative
            step = min(max(step, cumulative / _MOST_DRIFT), cumulative * _MOST_DRIFT)
            periods[start : look + 1] = step
            summed += step * (cases - cases_before)
            start, cases_before = look + 1, cases
        return periods

    def shares(self, ve: float) -> Floats:
        """The chance that a case is in the vaccine arm, in the period before each analysis."""
        return share_from_ve(ve, self.period_ratios)

    def bounds(self, success: ArrayLike, futility: ArrayLike | None = None) -> Bounds:
        return Bounds.of(self.cases, success, futility, self.count)

    def among(self, numbers: tuple[int, ...] | None) -> Bools:
        """The tested analyses that belong to those planned ones, numbered from 1; to any, with None."""
        return self.tested if numbers is None else self.tested & np.isin(self.planned_looks + 1, numbers)

    def from_planned(self, values: ArrayLike, numbers: tuple[int, ...] | None, otherwise: float) -> Floats:
        """A value for each analysis here, from one for each of the first planned analyses or each of `numbers`."""
        given, spread = floats(values), np.full(len(self.planned) + 1, float(otherwise))
        places = np.array(sorted(numbers)) - 1 if numbers and len(numbers) == given.size else np.arange(given.size)
        exists = places < len(self.planned)
        spread[places[exists]] = given[exists]
        return np.asarray(spread[self.planned_looks])

    def times(self, stated: tuple[float, ...] | None = None) -> Floats:
        """Spending times: as given with the analyses, else as `stated` in the plan, else the fraction of the total."""
        times = self.cases / self.total
        if stated is not None:
            between = np.interp(self.cases, np.append(0, self.planned.cases), [0, *stated])
            times = np.where(self.extra, between, self.from_planned(stated, None, 0))
        times = np.where(np.isnan(self.given_times), times, self.given_times)
        return np.where(self.final, 1.0, np.maximum.accumulate(np.where(self.tested, np.minimum(times, 1), 0)))

    @cached_property
    def on_plan(self) -> int:
        """How many rows, from the first, are just as the plan has them. An untested row departs from nothing."""
        planned, rows = self.planned, np.flatnonzero(self.tested)
        expected = np.flatnonzero(planned.tested)[: rows.size]
        first = rows[: expected.size]
        same_look = (self.planned_looks[first] == expected) & ~self.extra[first]
        same_cases = self.cases[first] == planned.cases[expected]
        same_ratio = np.abs(self.ratios[first] / planned.ratios[0] - 1) <= 1e-12
        same = same_look & same_cases & same_ratio & np.isnan(self.given_times[first])
        matching = int(np.append(same, False).argmin())
        return len(self) if matching == rows.size else int(rows[matching])

    def planned_bounds(self) -> Bounds:
        """The design's boundaries for the first `on_plan` rows."""
        assert self.design is not None
        rows, planned = slice(self.on_plan), self.design.solution.bounds
        tested, planned_looks = self.tested[rows], self.planned_looks[rows]
        success = np.where(tested, planned.success[planned_looks], -1)
        futility = np.where(tested, planned.futility[planned_looks], self.most[rows] + 1)
        return Bounds(self.cases[rows], success, futility, self.count)

    @property
    def at_planned_cases(self) -> Bools:
        """Whether each analysis has exactly the cases of the planned one that it stands for."""
        return np.asarray(~self.extra & (self.cases == self.planned.cases[self.planned_looks]))

    def only(self, looks: Ints) -> "Schedule":
        """The schedule of these rows alone, which may repeat."""
        arrays = {key: value[looks] for key, value in vars(self).items() if key in _BY_LOOK}
        return replace(self, **arrays, recorded_bounds=None, recorded_levels=None)

    @property
    def without_record(self) -> "Schedule":
        return self if self.recorded_bounds is None else replace(self, recorded_bounds=None, recorded_levels=None)

    def with_recorded_levels(self, levels: Floats) -> Floats:
        """`levels`, with the nominal levels on record in place of the first."""
        if self.recorded_levels is None:
            return levels
        recorded = np.append(self.recorded_levels, np.full(len(self) - self.recorded_levels.size, np.nan))
        return np.where(np.isnan(recorded), levels, recorded)

    def totals_at(self, ratios: Floats) -> "Schedule":
        """The planned final analysis, once for each of those exposure ratios."""
        return replace(Schedule.of(np.full(ratios.size, self.total), count=self.count), ratios=ratios)

    def still_planned(self, looks: int) -> Ints:
        """The planned analyses, from 0, that were still to come after the first so many of these."""
        stood_for = self.planned_looks[:looks][(self.tested & ~self.extra)[:looks]]
        return looks_to_come(self.planned, self.cases[looks - 1], stood_for)


def looks_to_come(planned: Schedule, cases: int, stood_for: Ints) -> Ints:
    """The planned analyses, from 0, with more than `cases` and after all those `stood_for`; always the final one."""
    first = max(int(planned.cases.searchsorted(cases, side="right")), int(stood_for.max(initial=-1)) + 1)
    return np.arange(min(first, len(planned) - 1), len(planned))


def nearest_planned(planned: Ints, cases: Ints) -> Ints:
    """For each count of `cases`, the planned analysis, from 0, whose count is nearest."""
    return np.searchsorted((planned[1:] + planned[:-1]) / 2, cases)


def realised_schedule(
    design: Reference,
    cases: Ints,
    ratios: Floats,
    *,
    final: bool,
    tested: Bools | None = None,
    stands_for: Floats | None = None,
    times: Floats | None = None,
) -> Schedule:
    """The analyses taken and, unless the last of them is `final`, those still planned.

    An analysis stands for the planned one that it is nearest to, unless `stands_for` gives its number, from 0; there,
    -1 is none and NaN leaves it to the nearest. Cases to come are taken to split by the exposure ratio so far.
    """
    planned, size = design.schedule, cases.size
    last = len(planned) - 1
    nearest = nearest_planned(planned.cases, cases)
    stood_for = nearest if stands_for is None else np.where(np.isnan(stands_for), nearest, stands_for).astype(np.int64)
    extra = (stood_for < 0) | (stood_for >= last)
    planned_looks = np.where(extra, np.minimum(nearest, last - 1), stood_for)
    tested = np.ones(size, dtype=bool) if tested is None else tested.copy()
    times = np.full(size, np.nan) if times is None else times
    if final:
        planned_looks[-1], extra[-1], tested[-1] = last, False, True
        return Schedule(cases, planned.count, ratios, tested, planned_looks, extra, times, design)
    later = looks_to_come(planned, int(cases[-1]), planned_looks[tested & ~extra])
    ahead = planned.cases[later]
    if ahead[-1] <= cases[-1]:
        # The total is passed and the end has yet to come. Only a spending time can say how far off it is.
        ahead[-1] = min(round(cases[-1] / times[-1]), MAX_CASES + cases[-1]) if times[-1] > 0 else cases[-1]
    return Schedule(
        np.append(cases, ahead),
        planned.count,
        np.append(ratios, np.full(later.size, ratios[-1])),
        np.append(tested, planned.tested[later]),
        np.append(planned_looks, later),
        np.append(extra, np.zeros(later.size, dtype=bool)),
        np.append(times, np.full(later.size, np.nan)),
        design,
    )
