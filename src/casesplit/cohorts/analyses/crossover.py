"""A placebo crossover: VE as a constant, by time since vaccination, and in the blinded period alone.

The Cox models are on calendar time, after Follmann and others (2021) and Fintzi and Follmann (2021). Once the controls
are vaccinated too, the recently vaccinated are compared with those vaccinated long before.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from casesplit.cohorts.breakdown import interval_column, model_table
from casesplit.cohorts.estimation import Estimation
from casesplit.core.arrays import Bools, Floats, floats
from casesplit.core.content import Detail
from casesplit.core.effect_scale import EffectScale
from casesplit.core.result import Result
from casesplit.core.rounding import duration, number, p_value, stated, whole
from casesplit.core.table import Column, Table
from casesplit.survival import splines
from casesplit.survival.covariates import informative
from casesplit.survival.cox import Constancy, PartialLikelihood, constancy_of
from casesplit.survival.estimates import Fitted, ModelEstimate
from casesplit.survival.intervals import Codes, Intervals, joined
from casesplit.survival.newton import NoConvergence

# The spline's table has a cell for each risk set and time of vaccination. Past this size, nearby times are grouped.
MOST_SPLINE_CELLS, FEWEST_GROUPS = 250_000, 32
# A steeper line, in log hazard ratio over the whole of follow-up, rests on a few cases and loses its digits.
_STEEPEST = 20.0
_SLOPE = 1  # its position among the line's coefficients, after the intercept
_FINE_STEPS = 2**14
MAX_WINDOWS = 20
_FAR_SHORT = 0.8  # a curve that covers less than this share of follow-up is said to fall short


@dataclass(frozen=True, eq=False)
class SinceVaccination:
    """The Cox models in which VE follows the time since vaccination. Each is None where the data cannot identify it."""

    whole: Estimation

    @cached_property
    def intervals(self) -> Intervals:
        return informative(self.whole.intervals, self.whole.choices.factors)

    @cached_property
    def _vaccinated(self) -> Floats:
        """The time of vaccination of each vaccinated interval, on the clock of the risk sets."""
        rows = self.intervals
        assert rows.origin is not None
        assert rows.vaccinated is not None
        return floats((rows.origin - rows.origin.min() + rows.vaccinated)[rows.vaccine])

    @cached_property
    def span(self) -> tuple[float, float]:
        """The least and the most time since vaccination at which anyone was at risk."""
        rows = self.whole.intervals
        assert rows.vaccinated is not None
        first, last = ((times - rows.vaccinated)[rows.vaccine] for times in (rows.start, rows.stop))
        return float(f"{first.min():.12g}"), float(f"{last.max():.12g}")  # without the round-off of the subtraction

    @property
    def longest(self) -> float:
        _, longest = self.span
        return longest

    @property
    def _start(self) -> Floats:
        """The constant model's log hazard ratio, from which the other fits begin."""
        log_ratio = self.whole.adjusted_cox.log_hazard_ratio
        return np.array([log_ratio if math.isfinite(log_ratio) else 0])

    @cached_property
    def _covariates(self) -> Floats | None:
        return self.whole.covariates(self.intervals)

    @cached_property
    def line(self) -> Fitted | None:
        """The log hazard ratio is a + b (t - v) / longest, which is a part for the time t plus one for the person."""
        if self.whole.adjusted_fit is None or not self.intervals.vaccine.any():
            return None
        rows, longest = self.intervals, self.longest
        sets = self.whole.sets if rows is self.whole.intervals else rows.risk_sets(calendar=True)
        middle = self._vaccinated.mean()
        of_vaccinated = np.array([np.ones(sets.time.size), (sets.time - middle) / longest])
        by_level = np.stack([of_vaccinated, np.zeros_like(of_vaccinated)], axis=1)
        by_person = np.zeros(len(rows))
        by_person[rows.vaccine] = (middle - self._vaccinated) / longest
        by_row = by_person[None] if self._covariates is None else np.vstack([by_person, self._covariates])
        try:
            model = PartialLikelihood(sets, self.whole.choices.ties, by_level, by_row, shared=1)
            fitted = self.whole.fitted(model, rows, self._start)
        except NoConvergence:
            return None
        return None if fitted.is_flat(_SLOPE) or abs(fitted.coefficients[_SLOPE]) > _STEEPEST else fitted

    def windows(self, edges: Floats) -> tuple[Fitted | None, Floats]:
        """A log hazard ratio for each window, and the cases and person-time of each and then of the unvaccinated."""

        def split(rows: Intervals) -> tuple[Intervals, Codes]:
            rows = replace(rows, randomised=None, row=None, strain=None)
            after = rows.take(rows.vaccine)
            assert after.vaccinated is not None
            # A hair's breadth keeps a case that falls on an edge in its window, whatever the round-off.
            cuts = [-np.inf, *(edges[1:-1] * (1 + 1e-13)), np.inf]
            parts = [after.between(after.vaccinated + a, after.vaccinated + b) for a, b in pairwise(cuts)]
            parts = [replace(part, vaccinated=None) for part in (*parts, rows.take(~rows.vaccine))]
            return joined(parts), np.repeat(np.arange(edges.size, dtype=np.int8), list(map(len, parts)))

        rows, level = split(self.whole.intervals)
        totals = floats([np.bincount(level, values, edges.size) for values in (rows.case, rows.length)])
        if self.whole.adjusted_fit is None:
            return None, totals
        if self.intervals is not self.whole.intervals:
            rows, level = split(self.intervals)
        sets = rows.risk_sets(calendar=True, level=level, levels=edges.size)
        terms = np.eye(edges.size)[:-1, :, None]  # an indicator of each window; the last level is the unvaccinated
        try:
            model = PartialLikelihood(sets, self.whole.choices.ties, terms, self.whole.covariates(rows))
            return self.whole.fitted(model, rows, np.repeat(self._start, edges.size - 1)), totals
        except NoConvergence:
            return None, totals

    @cached_property
    def groups(self) -> tuple[Codes, Floats, bool]:
        """Each vaccinated interval's group, the groups' times of vaccination, and whether any two times were merged."""
        times = self._vaccinated
        most = max(FEWEST_GROUPS, MOST_SPLINE_CELLS // max(self.whole.sets.time.size, 1))
        steps = ((times - times.min()) * (_FINE_STEPS / (np.ptp(times) or 1))).astype(np.intp)
        occupied = np.flatnonzero(np.bincount(steps))
        width = 1  # of a group, in fine steps
        while np.count_nonzero(np.diff(occupied // width)) >= most:
            width += 1 + width // 4
        sizes = np.bincount(steps // width)
        group = (np.cumsum(sizes > 0) - 1)[steps // width]
        means = np.bincount(group, times) / sizes[sizes > 0]
        return group, means, bool(np.abs(times - means[group]).max() > 1e-9 * self.longest)

    @cached_property
    def spline(self) -> tuple[splines.Smooth | None, float]:
        """The natural spline, and the longest time since vaccination at which a case had anyone to compare with."""
        rows = self.intervals
        if self.whole.adjusted_fit is None or not rows.vaccine.any():
            return None, math.nan
        group, times, _ = self.groups
        level = np.full(len(rows), times.size)
        level[rows.vaccine] = group
        sets = rows.risk_sets(calendar=True, level=level, levels=times.size + 1)
        since = np.clip(sets.time - times[:, None], 0, self.longest)
        comparable = np.count_nonzero(sets.at_risk, axis=0) > 1
        counted = comparable[sets.case_sets] & (sets.case_levels < times.size)

        def fit(knots: Floats) -> Fitted:
            terms = np.pad(splines.natural_spline(since, knots), ((0, 0), (0, 1), (0, 0)))
            model = PartialLikelihood(sets, self.whole.choices.ties, terms, self._covariates)
            return self.whole.fitted(model, rows, self._start)

        fewest = min(np.count_nonzero(counted), np.count_nonzero(sets.case_levels == times.size))
        case_times = since[sets.case_levels[counted], sets.case_sets[counted]]
        reach = float(since.max(initial=0, where=(sets.at_risk[:-1] > 0) & comparable))
        return splines.smooth_curve(case_times, int(fewest), fit, self.whole.settings.level), reach


def _people(rows: Intervals, chosen: Bools) -> int:
    return int(np.count_nonzero(np.bincount(rows.people[chosen])))


def blinded_period(whole: Estimation, unblinded: Floats | None) -> Estimation:
    """The randomised comparison: each control leaves at their own vaccination, and everyone when unblinded.

    Unless that is given, it is the last crossover, if most controls crossed: the rest were no longer blinded either.
    """
    rows = whole.intervals
    assert rows.vaccinated is not None and rows.randomised is not None and rows.origin is not None
    crossed, controls = rows.vaccine & ~rows.randomised, ~rows.vaccine & ~rows.randomised
    if unblinded is None and 2 * _people(rows, crossed) > _people(rows, controls):
        unblinded = (rows.origin + rows.vaccinated)[crossed].max() - rows.origin
    rows = rows if unblinded is None else rows.between(-np.inf, unblinded)
    return whole.of(replace(rows.take(rows.vaccine == rows.randomised), vaccinated=None))


@dataclass(frozen=True)
class LinearWaning:
    """The log hazard ratio is `intercept` + `slope` times the time since vaccination. `ve` is that at time 0."""

    intercept: float
    slope: float
    intercept_se: float
    slope_se: float
    ve: float
    lower: float
    upper: float
    level: float
    test: Constancy
    curve: splines.Smooth | None


@dataclass(frozen=True, eq=False, repr=False)
class Crossover(Result):
    """`inner` holds the times that divide the windows, if any were asked for."""

    models: SinceVaccination
    blinded_period: Estimation
    inner: Floats
    time_unit: str

    @property
    def clock(self) -> str:
        return f"{self.time_unit.capitalize() or 'Time'} since vaccination"

    @property
    def _whole(self) -> Estimation:
        return self.models.whole

    @property
    def effect(self) -> EffectScale:
        return self._whole.settings.effect

    @property
    def constant(self) -> ModelEstimate:
        """One VE for all of the follow-up."""
        return self._whole.adjusted_cox

    @property
    def blinded(self) -> ModelEstimate:
        """The VE between the original arms, before the crossover."""
        return self.blinded_period.adjusted_cox

    @cached_property
    def linear(self) -> LinearWaning:
        """The straight line in the log hazard ratio, in the table's unit of time, with Wald's test of its slope."""
        fitted = self.models.line
        level = self._whole.settings.level
        first, longest = self.models.span
        intercept = slope = slope_se = math.nan
        at_vaccination = self._whole.estimate(None if fitted is None or fitted.is_flat() else fitted)
        if fitted is not None:
            intercept, slope = at_vaccination.log_hazard_ratio, float(fitted.coefficients[_SLOPE]) / longest
            slope_se = math.sqrt(fitted.covariance[_SLOPE, _SLOPE]) / longest
        curve = splines.curve_of(fitted, np.array([0, longest]), first, longest, level) if fitted else None
        test = constancy_of(slope / slope_se if slope_se else math.nan, fitted)
        return LinearWaning(
            intercept,
            slope,
            at_vaccination.se,
            slope_se,
            at_vaccination.ve,
            at_vaccination.lower,
            at_vaccination.upper,
            level,
            test,
            curve,
        )

    @property
    def test(self) -> Constancy:
        return self.linear.test

    @property
    def spline(self) -> splines.Smooth | None:
        curve, _ = self.models.spline
        return curve

    @cached_property
    def edges(self) -> Floats:
        return splines.window_edges(*self.models.span, self.inner, MAX_WINDOWS)

    @cached_property
    def windows(self) -> list[dict[str, Any]]:
        """The cases, person-time and VE in each window of time since vaccination."""
        fitted, (cases, time) = self.models.windows(self.edges)
        return [
            {"label": label, "start": self.edges[at], "end": self.edges[at + 1], "cases": int(cases[at])}
            | {"time": time[at], **vars(self._whole.estimate(fitted, at))}
            for at, label in enumerate(splines.window_labels(self.edges))
        ]

    @property
    def picture(self) -> splines.OverTime:
        settings, data = self._whole.settings, self.rows().data
        words = self.title, self._finding(), self.clock, settings.null, f"{stated(settings.level)} confidence interval"
        estimates = np.array(data["ve"]), np.array(data["lower"]), np.array(data["upper"])
        cases = list(map(whole, data["cases"]))
        return splines.OverTime(*words, self.edges, *estimates, cases, "cases", self.spline, self.linear.curve)

    @property
    def title(self) -> str:
        return f"{self.effect.short_title} by time since vaccination"

    def _finding(self) -> str:
        if math.isnan(self.linear.slope):
            return f"The data cannot identify how {self.effect.word} changes with time since vaccination."
        return splines.trend(self.test, self._whole.settings.level, self.effect, "time since vaccination")

    def summary(self) -> str:
        effect, blinded = self.effect, self.blinded
        sentences = ["That uses all follow-up, and counts controls as vaccinated once they cross over."]
        if math.isfinite(blinded.ve):
            estimate = f"{effect.value(blinded.ve)} ({effect.range(blinded.lower, blinded.upper)})"
            sentences.append(f"In the blinded period alone, {effect.name} is {estimate}.")
        sentences.append(self._finding())
        if (curve := self.linear.curve) and self.test.two_sided_p_value < 1 - self.linear.level:
            first, last = (
                f"{self.effect.value(curve.ve[at])} at {duration(curve.time[at], self.time_unit)}" for at in (0, -1)
            )
            sentences.append(
                f"With a log hazard ratio that is linear in time, it goes from {first} to {last}, so the overall "
                "estimate is only an average."
            )
        return " ".join(sentences)

    def rows(self) -> Table:
        data = {key: [row[key] for row in self.windows] for key in self.windows[0]}
        columns = [
            Column(self.clock, "label"),
            Column("Cases", "cases", whole),
            Column(f"Person-{self.time_unit or 'time'}", "time", lambda time: number(time, 5)),
            self.effect.column(),
            interval_column(self._whole.settings),
            Column("Interval method", "method"),
        ]
        return Table(self.title, data, columns)

    def tables(self) -> Sequence[Table]:
        line, settings, effect = self.linear, self._whole.settings, self.effect
        models = {f"Constant {effect.noun}, all follow-up": self.constant, "Blinded period alone": self.blinded}
        facts = [
            (f"{effect.heading} at vaccination", f"{effect.value(line.ve)} ({effect.range(line.lower, line.upper)})"),
            ("Intercept (standard error)", f"{number(line.intercept)} ({number(line.intercept_se)})"),
            (
                f"Slope per {self.time_unit.removesuffix('s') or 'unit of time'} (standard error)",
                f"{number(line.slope)} ({number(line.slope_se)})",
            ),
            ("Two-sided p-value for no change", p_value(line.test.two_sided_p_value)),
        ]
        straight = Table.of_facts("Log hazard ratio linear in time since vaccination", facts).as_detail()
        overall = model_table("Cox models of the crossover, on calendar time", models, settings, "hazard ratio")
        return [overall, self.rows()] if math.isnan(line.slope) else [overall, straight, self.rows()]

    def notes(self) -> Sequence[str]:
        _, reach = self.models.spline
        notes = []
        if math.isnan(self.constant.ve):
            notes.append(
                "No case arose while both vaccinated and unvaccinated participants were at risk, so the data cannot "
                f"identify {self.effect.name} itself."
            )
        if math.isnan(self.linear.slope):
            notes.append(
                "The data cannot identify a line or curve: that needs enough cases, at different times since "
                "vaccination, while participants vaccinated at other times or not at all are at risk."
            )
        elif self.spline is None:
            notes.append("The data cannot identify a spline: there are too few cases to compare.")
        if reach < _FAR_SHORT * self.models.longest and self.linear.curve:
            notes.append(
                f"Beyond {duration(reach, self.time_unit)} since vaccination no case has anyone to be compared with, "
                f"so the data cannot identify {self.effect.name} there, and the line is an extrapolation."
            )
        if any(math.isnan(row["ve"]) for row in self.windows):
            notes.append("A window has no estimate if no case links it, directly or indirectly, to the unvaccinated.")
        if self.spline:
            _, times, merged = self.models.groups
            if merged:
                notes.append(Detail(f"For the spline alone, nearby times of vaccination form {times.size:,} groups."))
        return [
            *notes,
            "After the crossover, the recently vaccinated stand in for the controls. That assumes that efficacy "
            "does not depend on the date of vaccination or on the circulating strain, and that the time of a "
            "participant's crossover is unrelated to their risk.",
        ]

    def methods(self) -> Sequence[str]:
        curve = f", and as {self.spline.shape} since vaccination" if self.spline and self.spline.knots.size > 2 else ""
        return [
            "The crossover was analysed by Cox models on calendar time, with vaccination as a time-varying exposure "
            "(Follmann and others 2021; Fintzi and Follmann 2021). The log hazard ratio was modelled as constant, as "
            f"linear in time since vaccination, as constant within windows of that time{curve}. Bands are pointwise "
            "Wald intervals. The blinded period's estimate compares the original arms, with each control censored "
            "at vaccination and everyone at unblinding. Where that was not given and most controls crossed over, it "
            "was taken to be the last crossover."
        ]

    def fields(self) -> Mapping[str, Any]:
        vaccine, control = self.blinded_period.cases
        return {
            "constant": self.constant,
            "linear": self.linear,
            "windows": self.windows,
            "spline": self.spline,
            "blinded": {**vars(self.blinded), "vaccine_cases": int(vaccine), "control_cases": int(control)},
            "identified": self.linear.curve is not None,
        }

    def charts(self) -> Sequence[str]:
        return ["waning"]
