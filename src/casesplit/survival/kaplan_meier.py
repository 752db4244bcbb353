"""Cumulative incidence in each arm (one minus the Kaplan-Meier estimate), and the two compared at chosen times."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core.arrays import Floats, Ints, floats
from casesplit.core.effect_scale import EFFICACY, EffectScale
from casesplit.core.errors import InputError
from casesplit.core.result import Result
from casesplit.core.rounding import ABSENT, duration, number, risk, risk_range, stated, versus, whole
from casesplit.core.scales import ve_from_split
from casesplit.core.split import ARMS
from casesplit.core.table import Column, Table
from casesplit.inference.analysis import analyze
from casesplit.inference.clustered import INDEPENDENT, Dependence
from casesplit.inference.confidence.score import newcombe_difference
from casesplit.survival.intervals import Intervals
from casesplit.survival.risk_sets import RiskSets


def round_times(longest: float, most: int) -> Floats:
    """Multiples of a round step, from 0 to `longest`. Times that look like days go in weeks or months."""
    steps = np.outer(10.0 ** (np.floor(np.log10(longest / most)) + np.arange(2)), [1, 2, 5]).ravel()
    if 50 <= longest < 1500:
        steps = floats([7, 14, 30, 60, 90, 180, 360, 720])
    step = steps[np.argmax(longest / steps < most)]
    return floats([f"{time:.12g}" for time in step * np.arange(longest / step + 1e-9)])


@dataclass(frozen=True, eq=False)
class Points:
    """Row 0 is the vaccine arm and row 1 the control arm. `risk` is NaN beyond an arm's longest follow-up."""

    time: Floats
    at_risk: Ints
    cases: Ints
    risk: Floats
    se: Floats
    lower: Floats
    upper: Floats

    def data(self) -> dict[str, Any]:
        by_arm = {key: values for key, values in vars(self).items() if key != "time"}
        return {"time": self.time} | {f"{arm}_{key}": by_arm[key][i] for i, arm in enumerate(ARMS) for key in by_arm}


@dataclass(frozen=True, eq=False, repr=False)
class Incidence(Result):
    """Cumulative incidence in each arm.

    `curves` has a point at each time with a case, and `clock` names the time axis.
    """

    intervals: Intervals
    level: float
    clock: str
    dependence: Dependence = INDEPENDENT
    of_first_episodes: bool = False
    time_unit: str = ""

    @cached_property
    def sets(self) -> RiskSets:
        return replace(self.intervals, stratum=None).risk_sets(calendar=False)

    def _by_arm(self, times: Floats) -> list[Floats]:
        return [np.sort(times[arm]) for arm in (self.intervals.vaccine, ~self.intervals.vaccine)]

    @cached_property
    def _exits(self) -> list[Floats]:
        return self._by_arm(self.intervals.stop)

    @cached_property
    def _late_entries(self) -> list[Floats]:
        """Each arm's sorted times of entry, with minus infinity for those at risk from the start; none if all are."""
        start = self.intervals.start
        return self._by_arm(np.where(start > np.min(start), start, -np.inf)) if np.ndim(start) else []

    def at_risk(self, time: Floats) -> Ints:
        """The number at risk in each arm at each time."""
        counts = np.array([exits.size - np.searchsorted(exits, time) for exits in self._exits])
        for arm, entries in enumerate(self._late_entries):
            counts[arm] -= entries.size - np.searchsorted(entries, time)
        return counts

    def total(self, terms: Any, time: Floats) -> Any:
        """The sum, up to each time, of a table that has a column for each time with a case."""
        passed = np.searchsorted(self.sets.time, time * (1 + 1e-12), side="right")
        return np.pad(np.cumsum(terms, axis=1), ((0, 0), (1, 0)))[:, passed]

    def limits(self, risk: Floats, se: Floats, at_risk: Ints) -> tuple[Floats, Floats]:
        """Confidence limits for `risk` on the log(-log) scale. Before a first case, the upper one is exact binomial."""
        with np.errstate(divide="ignore", invalid="ignore"):
            hazard = -np.log1p(-risk)
            error_factor = np.exp(self.dependence.multiplier(self.level) * se / (1 - risk) / hazard)
            exact_log_survival = np.log((1 - self.level) / 2) * self.dependence.inflation / at_risk
            upper = -np.expm1(np.where(risk == 0, exact_log_survival, -hazard * error_factor))
            return np.where(risk == 0, 0, -np.expm1(-hazard / error_factor)), upper

    @property
    def longest(self) -> Floats:
        """The longest follow-up in each arm."""
        return floats([exits[-1] for exits in self._exits])

    def at(self, times: ArrayLike) -> Points:
        """The estimate at these times, with Greenwood's standard error and its confidence limits."""
        time = np.atleast_1d(floats(times))
        at_risk = self.at_risk(time)
        people, cases = np.maximum(self.sets.at_risk, 1), self.sets.cases  # at each time with a case
        with np.errstate(divide="ignore", invalid="ignore"):
            hazard = self.total(-np.log1p(-cases / people), time)
            hazard[(time > self.longest[:, None]) & np.isfinite(hazard)] = np.nan
            greenwood = self.dependence.inflation * self.total(cases / (people * (people - cases)), time)
            risks = 0.0 - np.expm1(-hazard)
            se = np.exp(-hazard) * np.sqrt(greenwood)
        return Points(time, at_risk, self.total(cases, time), risks, se, *self.limits(risks, se, at_risk))

    def steps(self, most: float = np.inf) -> Floats:
        """The times at which a curve changes or ends; or, if there are too many, evenly spaced ones."""
        times = np.unique(np.concatenate([[self.intervals.earliest], self.sets.time, self.longest]))
        return times if times.size <= most else np.union1d(np.linspace(times[0], times[-1], int(most)), self.longest)

    def round_or(self, asked: Floats) -> Floats:
        """The times asked for; or else the round ones, and the last at which both arms are followed."""
        times, last = self.landmarks.time[1:], self.longest.min()
        return asked if asked.size else np.append(times[times < last], last)

    @cached_property
    def curves(self) -> Points:
        return self.at(self.steps())

    @cached_property
    def landmarks(self) -> Points:
        """The curves at a few round times, as under a journal's figure."""
        times = round_times(self.longest.max(), 10)
        return self.at(np.append(self.intervals.earliest, times[times > self.intervals.earliest + times[1] / 2]))

    @property
    def title(self) -> str:
        return "Cumulative incidence of a first episode" if self.of_first_episodes else "Cumulative incidence"

    def summary(self) -> str:
        last = self.at(self.longest.min())
        vaccine, control = last.risk[:, 0]
        return (
            f"By {duration(last.time[0], self.time_unit)}, the cumulative incidence was {risk(vaccine)} in the vaccine "
            f"arm and {risk(control)} in the control arm."
        )

    def _table(self, points: Points) -> Table:
        columns = [
            Column(self.clock, "time", number),
            Column("At risk", ("vaccine_at_risk", "control_at_risk"), versus),
            Column("Cases", ("vaccine_cases", "control_cases"), versus),
        ]
        for arm in ARMS:
            columns.append(Column(arm.capitalize(), f"{arm}_risk", risk))
            columns.append(Column(f"{stated(self.level)} CI", (f"{arm}_lower", f"{arm}_upper"), risk_range))
        return Table(f"{self.title}, vaccine v control", points.data(), columns)

    def rows(self) -> Table:
        return self._table(self.curves)

    def tables(self) -> Sequence[Table]:
        return [self._table(self.landmarks)]

    def methods(self) -> Sequence[str]:
        text = (
            "Cumulative incidence is one minus the Kaplan-Meier estimate, with pointwise "
            f"{stated(self.level)} confidence limits from Greenwood's variance on the complementary log-log scale. "
            "Before an arm's first case, its upper limit is the exact binomial one for the number still at risk."
        )
        if self.dependence != INDEPENDENT:
            text += " The variance is multiplied by the design effect of the clusters."
        return [text]

    def fields(self) -> Mapping[str, Any]:
        return self.curves.data()

    def charts(self) -> Sequence[str]:
        return ["incidence"]


@dataclass(frozen=True)
class Estimate:
    """One value for each time."""

    estimate: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Risks(Result):
    """`reduction` is the control arm's risk less the vaccine arm's, and `number_needed` is its reciprocal."""

    incidence: Incidence
    points: Points
    ve: Estimate
    reduction: Estimate
    number_needed: Estimate
    effect: EffectScale = EFFICACY

    @property
    def title(self) -> str:
        return f"{self.effect.short_title} from cumulative incidence"

    def summary(self) -> str:
        vaccine, control = self.points.risk[:, -1]
        needed = self.number_needed.estimate[-1]
        gain = f", or one case prevented for every {_people(needed)} vaccinated" if np.isfinite(needed) else ""
        return (
            f"By {duration(self.points.time[-1], self.incidence.time_unit)}, the cumulative incidence was "
            f"{risk(vaccine)} in the vaccine arm and {risk(control)} in the control arm{gain}."
        )

    def rows(self) -> Table:
        data = self.points.data()
        for key in ("ve", "reduction", "number_needed"):
            part: Estimate = getattr(self, key)
            data |= {key: part.estimate, f"{key}_lower": part.lower, f"{key}_upper": part.upper}
        interval = f"{stated(self.incidence.level)} CI"
        effect, reduction, needed = self.effect, "Risk reduction", "NNV"
        columns = [
            Column(self.incidence.clock, "time", number),
            *(Column(arm.capitalize(), f"{arm}_risk", risk, span="Cumulative incidence") for arm in ARMS),
            Column(f"{effect.heading}{effect.unit} ({interval})", ("ve", "ve_lower", "ve_upper"), effect.estimate),
            Column("Estimate", "reduction", risk, span=reduction),
            Column(interval, ("reduction_lower", "reduction_upper"), risk_range, span=reduction),
            Column("Estimate", "number_needed", _people, span=needed),
            Column(interval, ("number_needed_lower", "number_needed_upper"), _people_range, span=needed),
        ]
        footnote = "NNV: the number needed to vaccinate to prevent one case by that time."
        return Table(f"{self.title} (Kaplan-Meier)", data, columns, footnotes=[footnote])

    def notes(self) -> Sequence[str]:
        note = "Where an arm has had no case by that time, the confidence limits rest on exact binomial ones."
        return [note] if (self.points.cases == 0).any() else []

    def methods(self) -> Sequence[str]:
        return [
            f"{self.effect.subject} at a given time is {self.effect.from_ratio('ratio')} of the cumulative incidences, "
            f"with limits by the delta method on the log scale. The absolute risk reduction is their difference, with "
            f"Wald limits from Greenwood's variance, and the number needed to vaccinate is its reciprocal. Where an "
            f"arm had no case, it has exact conditional limits, and the reduction's limits combine those of the two "
            f"risks by Newcombe's method."
        ]

    def fields(self) -> Mapping[str, Any]:
        return {"rows": self.to_frame().to_dicts()}


def _people(value: float) -> str:
    return whole(np.ceil(value - 1e-9)) if np.isfinite(value) else number(value)


def _people_range(lower: float, upper: float) -> str:
    return ABSENT if np.isnan(lower) else f"{_people(lower)} to {_people(upper)}"


def compare_risks(incidence: Incidence, times: Floats) -> Risks:
    """VE, the absolute risk reduction and the number needed to vaccinate, from the two risks at these times.

    VE's limits are by the delta method on the log scale, and the reduction's are Wald's. At a time by which an arm
    has no case, they are exact conditional limits, and Newcombe's combination of the two risks' limits.
    """
    first, last = incidence.intervals.earliest, incidence.longest.min()
    for time in times[(times <= first) | (times > last)]:
        remedy = f"both arms are followed only from time {first:g} to {last:g}"
        raise InputError(f"risk_at is {time:g}", remedy, "risk_at")
    points = incidence.at(times)
    z = incidence.dependence.multiplier(incidence.level)
    no_case = (points.cases == 0).any(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        vaccine_risk, control_risk = points.risk
        ve = ve_from_split(vaccine_risk, control_risk, 1)
        error_factor = np.exp(z * np.hypot(*(points.se / points.risk)))
        efficacy = Estimate(ve, 1 - (1 - ve) * error_factor, 1 - (1 - ve) / error_factor)
        if no_case.any():
            # The uncensored arm sizes that would give these risks; without a case, those followed all the way.
            sizes = np.where(points.cases > 0, points.cases / points.risk, points.at_risk)
            effective = np.floor(points.cases / incidence.dependence.inflation)
            exact = analyze(*effective, ratio=np.divide(*sizes), level=incidence.level).confidence
            efficacy.lower[no_case], efficacy.upper[no_case] = exact.lower[no_case], exact.upper[no_case]
        lower = np.where(no_case, points.lower, points.risk - z * points.se)
        upper = np.where(no_case, points.upper, points.risk + z * points.se)
        vaccine, control = zip(points.risk, lower, upper, strict=True)
        reduction = Estimate(*newcombe_difference(control, vaccine))
        # Where the reduction may be 0, no number of vaccinations is sure to prevent a case.
        most = np.where(reduction.upper > 0, 1 / np.maximum(reduction.lower, 0), np.nan)
        fewest = np.where(np.isnan(most), np.nan, 1 / reduction.upper)
        needed = Estimate(np.where(reduction.estimate > 0, 1 / reduction.estimate, np.nan), fewest, most)
    return Risks(incidence, points, efficacy, reduction, needed)
