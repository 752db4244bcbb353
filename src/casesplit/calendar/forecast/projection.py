"""The figures of a blinded forecast: what was learned about incidence, and when the analyses will come."""

import datetime
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from casesplit.accrual import drift
from casesplit.accrual.population import Hazard
from casesplit.accrual.ranges import LEVELS, Range, dates_of
from casesplit.calendar.forecast.coming_cases import ComingCases, SteadyRate, coming_cases
from casesplit.calendar.forecast.history import History, RiskSet
from casesplit.core.arrays import Floats, Ints, floats
from casesplit.core.errors import InputError, option
from casesplit.core.rounding import counted
from casesplit.plan.scenario import DAYS_A_MONTH
from casesplit.sequential.search import last_true

DAYS_A_YEAR = 12 * DAYS_A_MONTH
WINDOW_DAYS, WINDOW_CASES = 56, 20
_JEFFREYS = 0.5


@dataclass(frozen=True)
class Recent:
    """The days that incidence is learned from. `weighted_years` weighs each by the expected shape."""

    days: int
    cases: int
    person_years: float
    weighted_years: float

    def rate(self, level: float) -> float:
        """A posterior quantile of the pooled cases per person-year in these days."""
        return float(special.gammaincinv(self.cases + _JEFFREYS, level) / self.person_years)


@dataclass(frozen=True)
class ComingLook:
    """One analysis: when it has its `cases`, and the chance that they are ever `reached`.

    One that is `passed` has the day on which they were.
    """

    cases: int
    passed: bool
    reached: float
    month: Range[float]
    date: Range[datetime.date | None]


@dataclass(frozen=True, eq=False)
class Projection:
    """What a blinded trial's history implies for the dates at which it has its `planned` cases.

    Months count from `start`, and the trial ends at the month `end` at the latest. `shape` is the expected relative
    incidence, and `peak` that of a named season, both by months from the cut. Incidence drifts about that shape unless
    it is `steady`.
    """

    planned: Ints
    risk_set: RiskSet
    start: datetime.date
    end: float
    steady: bool
    window_days: int | None
    shape: Hazard
    peak: float | None

    @property
    def history(self) -> History:
        return self.risk_set.past

    @property
    def elapsed(self) -> float:
        """The month at which the cut ends."""
        return ((self.history.cut - self.start).days + 1) / DAYS_A_MONTH

    @property
    def cases(self) -> int:
        return int(self.history.cases.sum())

    @property
    def person_years(self) -> float:
        return float(self.history.at_risk.sum() / DAYS_A_YEAR)

    @property
    def to_go(self) -> int:
        """The further cases that the final analysis needs."""
        return max(int(self.planned[-1]) - self.cases, 0)

    def mean_shape(self, days: Floats) -> Floats:
        """The mean expected relative incidence between successive `days` from the end of the cut."""
        every_day = np.arange(days[0], days[-1] + 1)
        total = np.append(0, np.cumsum(self.shape.between(every_day / DAYS_A_MONTH) * DAYS_A_YEAR))
        return floats(np.diff(np.interp(days, every_day, total)) / np.diff(days))

    @cached_property
    def _weighted_years(self) -> Floats:
        return self.history.at_risk / DAYS_A_YEAR * self.mean_shape(floats(np.arange(-self.history.days, 1)))

    @cached_property
    def recent(self) -> Recent:
        """The cases and person-time that incidence is learned from."""
        past = self.history
        if self.window_days:
            days = self.window_days
        elif self.steady:  # far enough back to hold WINDOW_CASES
            days = max(WINDOW_DAYS, int(np.searchsorted(np.cumsum(past.cases[::-1]), WINDOW_CASES)) + 1)
        else:
            days = 7 * drift.PAST_WEEKS
        days = min(days, past.days)
        if not past.at_risk[-days:].any():
            raise InputError(
                f"nobody was at risk in the {counted(days, 'day')} up to the cut, {past.cut}, so there is no incidence "
                "to estimate",
                "check the cut and the day from which cases count, or simulate the plan instead",
            )
        if not (weighted := float(self._weighted_years[-days:].sum())):
            raise InputError(
                f"the curve is 0 throughout the {counted(days, 'day')} up to the cut",
                f"correct it, or use more days with {option('window_days')}",
                "curve",
            )
        return Recent(days, int(past.cases[-days:].sum()), float(past.at_risk[-days:].sum() / DAYS_A_YEAR), weighted)

    def weekly(self, daily: Floats | Ints) -> Floats:
        """Sums over whole weeks that end at the cut."""
        return floats(np.append(np.zeros(-len(daily) % 7), daily).reshape(-1, 7).sum(axis=1))

    @cached_property
    def _weeks_learned_from(self) -> tuple[Floats, Floats]:
        days = min(self.recent.days, 7 * drift.PAST_WEEKS)
        return self.weekly(self.history.cases[-days:]), self.weekly(self._weighted_years[-days:])

    @property
    def unexpected_cases(self) -> int:
        """The cases in weeks when the shape is 0, which no multiple of it can explain."""
        cases, years = self._weeks_learned_from
        return 0 if self.steady else int(cases[years == 0].sum())

    @cached_property
    def rate(self) -> SteadyRate | drift.Drift:
        """The posterior of the pooled yearly hazard, as a multiple of the expected shape."""
        if self.steady:
            return SteadyRate(self.recent.cases + _JEFFREYS, self.recent.weighted_years)
        cases, years = self._weeks_learned_from
        seasonal = self.peak is not None or self.shape.amplitude > 0  # such a disease comes back each year
        horizon = self.end - self.elapsed
        return drift.learn(np.where(years > 0, cases, 0), years, horizon, self.peak, may_end=not seasonal)

    def incidence(self) -> tuple[Floats, Floats]:
        """The middle month of each week that is fitted or forecast, and its pooled yearly hazard at `LEVELS`."""
        if isinstance(self.rate, SteadyRate):
            past = math.ceil(self.recent.days / 7)
            rates = special.gammaincinv(self.rate.shape, LEVELS) / self.rate.years
            rates = np.tile(rates, (past + drift.FUTURE_WEEKS, 1))
        else:
            past, rates = self.rate.past, self.rate.quantiles(LEVELS)
        days = floats(7 * (np.arange(len(rates) + 1) - past))
        return self.elapsed + (days[:-1] + 3.5) / DAYS_A_MONTH, rates * self.mean_shape(days)[:, None]

    @cached_property
    def rate_now(self) -> Range[float]:
        """The pooled yearly hazard: over the recent days if it is steady, and else in the week up to the cut."""
        if isinstance(self.rate, SteadyRate):
            return Range(*map(self.recent.rate, LEVELS))
        _, rates = self.incidence()
        return Range(*rates[self.rate.past - 1].tolist())

    def coming_with(self, risk_set: RiskSet, until: float) -> ComingCases:
        """The distribution of further cases among these people up to the month `until`, at most `end`."""
        return coming_cases(risk_set, self.shape, self.rate, max(self.to_go, 1), until - self.elapsed)

    @cached_property
    def coming(self) -> ComingCases:
        return self.coming_with(self.risk_set, self.end)

    def months(self, cases: Ints) -> Floats:
        """When each of these totals is or was reached, by total and `ranges.LEVELS`."""
        days_ago = self.history.days - 1 - np.searchsorted(np.cumsum(self.history.cases), cases)
        months = np.repeat(self.elapsed - days_ago[:, None] / DAYS_A_MONTH, len(LEVELS), axis=1)
        if (ahead := cases > self.cases).any():
            months[ahead] = self.elapsed + self.coming.quantiles(cases[ahead] - self.cases, LEVELS)
        return floats(months)

    def chances_by(self, month: float) -> Floats:
        """The chance of reaching each analysis by then."""
        passed = floats([look.passed and look.month.median <= month + 1e-9 for look in self.looks])
        more = self.planned - self.cases
        return np.where(more > 0, self.coming.chance_by(more, month - self.elapsed), passed)

    def cases_at_end(self) -> Range[int]:
        """The range of the total of cases by the month `end`."""
        low, high = np.zeros(len(LEVELS), np.int64), np.full(len(LEVELS), self.coming.people)
        more = last_true(lambda rows, counts: self.coming.ever(counts) > 1 - LEVELS[rows], low, high)
        return Range(*(self.cases + more).tolist())

    @cached_property
    def looks(self) -> list[ComingLook]:
        reached = self.coming.ever(self.planned - self.cases).tolist()
        months = [Range(*row) for row in self.months(self.planned).tolist()]
        return [
            ComingLook(
                cases, cases <= self.cases, ever if cases > self.cases else 1.0, month, dates_of(month, self.start)
            )
            for cases, ever, month in zip(self.planned.tolist(), reached, months, strict=True)
        ]

    def spread_shares(self) -> dict[str, float]:
        """What makes the cases uncertain at the final analysis, as shares of the variance of their log."""
        total = self.coming.log_variance(self.looks[-1].month.median - self.elapsed)
        now = min(self.rate.variance_now(), total) if isinstance(self.rate, drift.Drift) else total
        parts = {"chance": 1 / max(self.to_go, 1), "present_rate": now, "drift": total - now}
        return {name: part / sum(parts.values()) for name, part in parts.items()}
