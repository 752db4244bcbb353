"""Efficacy over time since the dose: by window, as a smooth curve, and the test of proportional hazards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from casesplit.cohorts.breakdown import Breakdown, part_of
from casesplit.cohorts.estimation import Estimation
from casesplit.core.arrays import Floats
from casesplit.core.effect_scale import EffectScale
from casesplit.core.result import Result
from casesplit.core.rounding import stated, versus
from casesplit.core.table import Table
from casesplit.inference.confidence.methods import METHODS
from casesplit.inference.efficacy_table import EfficacyRows
from casesplit.survival import splines
from casesplit.survival.cox import Constancy, compared, constancy, over_time
from casesplit.survival.estimates import Fitted

MAX_WINDOWS = 100


@dataclass(frozen=True, eq=False, repr=False)
class Waning(Result):
    """`estimation` is on time since the dose. Each window runs from just after one of `edges` to the next."""

    estimation: Estimation
    edges: Floats
    clock: str
    layout: EfficacyRows

    @property
    def effect(self) -> EffectScale:
        return self.estimation.settings.effect

    @cached_property
    def windows(self) -> Breakdown:
        """The exact analysis of the cases and person-time within each window."""
        whole = self.estimation
        exact = replace(whole.settings, method=METHODS["exact"])
        choices = replace(whole.choices, statistic="exact")
        still_at_risk = whole.intervals
        windows = pairwise([-np.inf, *self.edges[1:]])
        parts = []
        for label, (start, stop) in zip(splines.window_labels(self.edges), windows, strict=True):
            parts.append(
                part_of("", label, Estimation(still_at_risk.between(start, stop), choices, exact), models=False)
            )
            still_at_risk = still_at_risk.take(still_at_risk.stop > stop)
        return Breakdown("time window", parts, exact, self.layout)

    @cached_property
    def smooth(self) -> splines.Smooth | None:
        """The Cox model whose log hazard ratio is a natural spline in time; None with too few cases."""
        whole, fitted = self.estimation, self.estimation.cox_fit
        if fitted is None:
            return None
        sets, counted = whole.sets, compared(whole.sets)

        def fit(knots: Floats) -> Fitted:
            model = over_time(fitted, splines.natural_spline(sets.time, knots))
            return whole.fitted(model, whole.intervals, fitted.coefficients)

        fewest = int(np.bincount(sets.case_levels[counted], minlength=2).min())
        return splines.smooth_curve(sets.time[sets.case_sets[counted]], fewest, fit, whole.settings.level)

    @cached_property
    def test(self) -> Constancy:
        return constancy(self.estimation.cox_fit)

    @property
    def picture(self) -> splines.OverTime:
        rows = self.windows.efficacy
        cases = [versus(*pair) for pair in zip(rows.split.vaccine, rows.split.control, strict=True)]
        by_window = self.edges, rows.ve, rows.interval.lower, rows.interval.upper, cases
        words = self.title, self.summary(), self.clock, rows.null, rows.interval.name
        return splines.OverTime(*words, *by_window, "cases, vaccine v control", self.smooth)

    @property
    def title(self) -> str:
        return f"{self.effect.short_title} over time"

    def summary(self) -> str:
        return splines.trend(self.test, self.estimation.settings.level, self.effect)

    def rows(self) -> Table:
        rows = self.windows.rows()
        return replace(rows, data={"start": self.edges[:-1], "end": self.edges[1:], **rows.data})

    def tables(self) -> Sequence[Table]:
        efficacy, further = self.windows.tables()
        return [replace(efficacy, title=f"{efficacy.title}, in {self.clock[0].lower()}{self.clock[1:]}"), further]

    def notes(self) -> Sequence[str]:
        notes = list(self.windows.notes())
        if not self.smooth:
            notes.append(f"There are too few cases in an arm for a smooth curve of {self.effect.word}.")
        return [*notes, "Later windows compare only those still at risk, so they are no longer randomised comparisons."]

    def methods(self) -> Sequence[str]:
        text = "The estimate in each time window compares the rates of the cases and person-time within it."
        if self.smooth:
            text += (
                f" The smooth curve is from a Cox model whose log hazard ratio is {self.smooth.shape}; its band is "
                f"a pointwise {stated(self.estimation.settings.level)} Wald interval."
            )
        return [text]

    def fields(self) -> Mapping[str, Any]:
        rows = zip(pairwise(self.edges), self.windows.fields()["rows"], strict=True)
        windows = [{"start": start, "end": end, **row} for (start, end), row in rows]
        return {"windows": windows, "smooth": self.smooth, "test": self.test}

    def charts(self) -> Sequence[str]:
        return ["waning"]
