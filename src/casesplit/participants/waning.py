"""Efficacy over time since the dose: by window, as a smooth curve, and the test that it is constant."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from casesplit.core.arrays import Floats
from casesplit.core.errors import InputError
from casesplit.core.result import Result
from casesplit.core.rounding import number, p_value, stated
from casesplit.core.scales import ve_from_log_ratio
from casesplit.core.table import Table
from casesplit.inference.confidence.methods import METHODS
from casesplit.inference.settings import Settings
from casesplit.participants.breakdown import Breakdown, Part
from casesplit.participants.cox import Constancy, constancy, cox, normal_limit
from casesplit.participants.follow_up import Sample
from casesplit.participants.incidence import round_times
from casesplit.participants.partial_likelihood import Tosses

MAX_WINDOWS = 100
# Harrell's quantiles for the knots, and the fewest cases in each arm that can carry each spline.
_SPLINES = (((0.05, 0.35, 0.65, 0.95), 60), ((0.1, 0.5, 0.9), 20), ((0.1, 0.9), 3))
_CURVE_POINTS = 101


@dataclass(frozen=True, eq=False)
class Smooth:
    """VE at each time, with a pointwise confidence band. Two knots make the log hazard ratio a straight line."""

    knots: Floats
    time: Floats
    ve: Floats
    lower: Floats
    upper: Floats


def natural_spline(time: Floats, knots: Floats) -> Floats:
    """A basis, constant included, for the cubic splines that are straight beyond the outer knots."""
    x, inner = (time - knots[0]) / np.ptp(knots), (knots[:-1] - knots[0]) / np.ptp(knots)
    cubes = (np.maximum(x[:, None] - inner, 0) ** 3 - np.maximum(x[:, None] - 1, 0) ** 3) / (1 - inner)
    return np.column_stack([np.ones_like(x), x, cubes[:, :-1] - cubes[:, -1:]])


def smooth_curve(cases: Tosses, level: float) -> Smooth | None:
    """The most flexible spline that the cases can carry, if there is any."""
    fewest = round(min(cases.vaccine.sum(), (1 - cases.vaccine).sum()))
    for quantiles in (quantiles for quantiles, least in _SPLINES if fewest >= least):
        knots = np.quantile(cases.time, quantiles)
        if np.diff(knots).all() and (fitted := cases.fit(natural_spline(cases.time, knots))):
            time = np.linspace(cases.time.min(), cases.time.max(), _CURVE_POINTS)
            basis = natural_spline(time, knots)
            centre, margin = basis @ fitted[0], normal_limit(level) * np.sqrt((basis @ fitted[1] * basis).sum(axis=1))
            return Smooth(knots, time, *ve_from_log_ratio([centre, centre + margin, centre - margin]))
    return None


def window_edges(sample: Sample, inner: Floats) -> Floats:
    """From the lag to the longest follow-up, cut at `inner` or else at a few round times."""
    last = sample.time.max()
    if inner.size > MAX_WINDOWS:
        raise InputError(f"windows has {inner.size:,} times; the limit is {MAX_WINDOWS}")
    for time in inner[(inner < sample.lag) | (inner > last)]:
        raise InputError(f"windows has the time {time:g}, but follow-up runs from {sample.lag:g} to {last:g}")
    if not inner.size:
        times = round_times(last, 6)
        inner = times[(times > sample.lag + times[1] / 3) & (times < last - times[1] / 3)]
    return np.unique(np.concatenate([[sample.lag], inner, [last]]))


@dataclass(frozen=True, eq=False, repr=False)
class Waning(Result):
    """Each window runs from just after one of `edges` to the next, which it includes."""

    sample: Sample
    cases: Tosses
    edges: Floats
    settings: Settings
    clock: str

    @cached_property
    def windows(self) -> Breakdown:
        parts, left = [], self.sample
        for start, stop in pairwise(self.edges):
            inside = Sample(left.vaccine, left.case & (left.time <= stop), np.minimum(left.time, stop), start)
            opening = "" if start == self.edges[0] else ">"
            parts.append(Part("", f"{opening}{number(start)} to {number(stop)}", inside.totals()))
            left = left.take(left.time > stop)
        return Breakdown("time window", parts, replace(self.settings, method=METHODS["exact"]))

    @cached_property
    def smooth(self) -> Smooth | None:
        return smooth_curve(self.cases, self.settings.level)

    @cached_property
    def test(self) -> Constancy:
        return constancy(self.cases, cox(self.cases, self.settings.level, self.settings.null).log_hazard_ratio)

    @property
    def title(self) -> str:
        return "Efficacy over time"

    def summary(self) -> str:
        chance = self.test.two_sided_p_value
        if np.isnan(chance):
            return "There are too few cases to test whether efficacy is constant."
        if chance >= 1 - self.settings.level:
            return f"There is no clear sign that efficacy changes with time (two-sided p-value {p_value(chance)})."
        trend = "falls" if self.test.z > 0 else "rises"
        return f"Efficacy is not constant: on the whole it {trend} with time (two-sided p-value {p_value(chance)})."

    def rows(self) -> Table:
        rows = self.windows.rows()
        return replace(rows, data={"start": self.edges[:-1], "end": self.edges[1:], **rows.data})

    def tables(self) -> Sequence[Table]:
        return self.windows.tables()

    def notes(self) -> Sequence[str]:
        return [
            *self.windows.notes(),
            *([] if self.smooth else ["There are too few cases in an arm for a smooth curve of efficacy."]),
            "Later windows compare only those still at risk, so they are no longer randomised comparisons.",
        ]

    def methods(self) -> Sequence[str]:
        said = "VE in each time window used the cases and person-time within it, with exact conditional limits."
        if self.smooth:
            knots = self.smooth.knots
            shape = f"a natural cubic spline of time, with knots at {', '.join(map(number, knots))}"
            said += (
                f" The smooth curve is from a Cox model whose log hazard ratio is "
                f"{shape if knots.size > 2 else 'linear in time'}; its band is pointwise, by Wald's method, at "
                f"{stated(self.settings.level)}."
            )
        return [said]

    def fields(self) -> Mapping[str, Any]:
        rows = zip(pairwise(self.edges), self.windows.fields()["rows"], strict=True)
        windows = [{"start": start, "end": end, **row} for (start, end), row in rows]
        return {"windows": windows, "smooth": self.smooth, "test": self.test}

    def charts(self) -> Sequence[str]:
        return ["waning"]
