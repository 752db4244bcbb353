"""Estimates side by side: of a cohort's subgroups, analysis sets, time windows or strains, or of its models."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from casesplit.cohorts import conventions
from casesplit.cohorts.estimation import Estimation, split_of
from casesplit.cohorts.modelled import fields_of
from casesplit.core.arrays import Floats
from casesplit.core.errors import InputError, quoted
from casesplit.core.interval import ConfidenceInterval
from casesplit.core.result import Result
from casesplit.core.rounding import ABSENT, chance, counted, decimal, number, p_value, stated, versus
from casesplit.core.split import ARMS, CaseSplit
from casesplit.core.table import Column, Table
from casesplit.inference.analysis import Analysis
from casesplit.inference.borrowing import borrowed_columns
from casesplit.inference.efficacy_table import EfficacyRows
from casesplit.inference.settings import Settings
from casesplit.survival.estimates import FEW_CLUSTERS, PROFILE, WALD, Difference, ModelEstimate, difference
from casesplit.survival.poisson import RateEstimate

_KINDS = ("cases", "time", "participants")
_MODEL_KEYS = ("ve", "lower", "upper", "method", "se", "p_value", "level")
_PROFILE_MARK = "†"
_INTERVALS = {
    WALD: "Wald",
    FEW_CLUSTERS: "cluster jackknife with t",
    PROFILE: "profile likelihood if an arm has no case",
}
MAX_SUBGROUPS = 500


@dataclass(frozen=True, eq=False)
class CohortPart:
    """`totals` are as `Intervals.totals` gives them. A part with no person-time in an arm has no `analysis`."""

    group: str
    label: str
    totals: Floats
    analysis: Analysis | None
    models: Mapping[str, ModelEstimate] = field(default_factory=dict)
    formula: str = ""  # what its VE is

    def counts(self) -> dict[str, Any]:
        return {
            f"{arm}_{kind}": float(value) if kind == "time" else int(value)
            for kind, pair in zip(_KINDS, self.totals, strict=True)
            for arm, value in zip(ARMS, pair, strict=True)
        }


def part_of(group: str, label: str, estimation: Estimation, *, models: bool = True) -> CohortPart:
    """A part's counts, its primary analysis and, with `models`, its Cox fits. Its rows are not kept."""
    fitted = {}
    if models and estimation.choices.has_case_times:
        fitted = {"cox": estimation.cox}
        if estimation.choices.adjustments:
            fitted["adjusted_cox"] = estimation.adjusted_cox
    analysis = estimation.analysis if estimation.has_both_arms else None
    totals = estimation.totals.copy()
    if not estimation.choices.has_person_time:
        _, person_time, _ = totals
        person_time[:] = np.nan
    formula = conventions.formula(analysis, estimation.choices) if analysis else ""
    return CohortPart(group, label, totals, analysis, fitted, formula)


class Subgroups(NamedTuple):
    """Those of one column, with their test of `interaction`. `lone` counts those left out for being one person."""

    parts: list[CohortPart]
    interaction: Difference
    lone: int


def subgroups_of(whole: Estimation, heading: str, labels: Sequence[str]) -> Subgroups:
    """The analysis of each value of the column `heading`, whose codes stand for `labels`."""
    codes = whole.intervals.labels[heading]
    sizes = np.bincount(codes)
    present = np.flatnonzero(sizes)
    mostly_alone = 2 * (sizes == 1).sum() > codes.size
    if present.size > MAX_SUBGROUPS or mostly_alone:
        _, _, people = whole.totals.sum(axis=1)
        problem = f"by is {quoted(heading)}, which has {present.size:,} values among {people:,.0f} participants"
        raise InputError(problem, f"choose a column that puts them in groups, at most {MAX_SUBGROUPS}", "by")
    members = np.split(np.argsort(codes.astype(np.min_scalar_type(sizes.size)), kind="stable"), np.cumsum(sizes))
    rows = whole.needed()
    parts, fits = [], []
    for code in present:
        subgroup = whole.of(rows.take(members[code]))
        if np.ptp(subgroup.intervals.people):  # a subgroup of one would be that participant's row
            parts.append(part_of(heading, labels[int(code)], subgroup))
            fits.append(subgroup.main_fit)
    return Subgroups(parts, difference(fits), present.size - len(parts))


@dataclass(frozen=True, eq=False, repr=False)
class Breakdown(Result):
    """`kind` says what the parts are, and `layout` is the whole cohort's row. `tests` holds each group's."""

    kind: str
    parts: Sequence[CohortPart]
    settings: Settings
    layout: EfficacyRows
    tests: Mapping[str, Difference] = field(default_factory=dict)

    @cached_property
    def _analyses(self) -> list[Analysis]:
        return [part.analysis for part in self.parts if part.analysis]

    @cached_property
    def _splits(self) -> CaseSplit:
        return split_of(np.stack([part.totals for part in self.parts], axis=-1))

    @cached_property
    def efficacy(self) -> EfficacyRows:
        """A row of the efficacy table and of the forest plot for each part."""
        blank = math.nan, math.nan, math.nan
        estimates = [
            (analysis.ve, analysis.confidence.lower, analysis.confidence.upper)
            if (analysis := part.analysis)
            else blank
            for part in self.parts
        ]
        ve, lower, upper = np.transpose(estimates)
        method = "; ".join(dict.fromkeys(analysis.confidence.method for analysis in self._analyses))
        # The parts may be estimated without the model that the whole cohort has, as windows of time are.
        formulas = [part.formula for part in self.parts if part.analysis]
        return replace(
            self.layout,
            formula=formulas[0] if formulas and self.layout.formula not in formulas else self.layout.formula,
            split=self._splits,
            ve=ve,
            interval=ConfidenceInterval(lower, upper, self.settings.level, method),
            labels=[part.label for part in self.parts],
            groups=[self._group_heading(part.group) for part in self.parts],
        )

    def _group_heading(self, group: str) -> str:
        """With its test of interaction, which says nothing if an arm has no case at all."""
        test = self.tests.get(group)
        if test is None or math.isnan(test.p_value) or not (self._splits.vaccine.any() and self._splits.control.any()):
            return group
        shown = p_value(test.p_value)
        return f"{group} (interaction p {'' if shown[0] in '<>' else '= '}{shown})"

    @property
    def title(self) -> str:
        return f"{self.settings.effect.short_title} by {self.kind}"

    def summary(self) -> str:
        effect, null = self.settings.effect, self.settings.null
        better = sum(analysis.confidence.lower > null for analysis in self._analyses)
        return (
            f"In {better:,} of {counted(len(self.parts), self.kind)}, the {stated(self.settings.level)} confidence "
            f"interval lies wholly {effect.better} {effect.stated(null)}."
        )

    @cached_property
    def _rows(self) -> list[dict[str, Any]]:
        """Each part's JSON: its label, analysis, counts and models."""
        blank = {"ve": None, "credible": None, "confidence": None, "p_value": None}
        fields = iter(fields_of(self._analyses, self._splits.take([bool(part.analysis) for part in self.parts])))
        rows = []
        for part in self.parts:
            row = {"label": part.label, "group": part.group, **(next(fields) if part.analysis else blank)}
            row |= part.counts() | {name: vars(model) for name, model in part.models.items()}
            if part.group in self.tests:
                row["interaction_p_value"] = self.tests[part.group].p_value
            rows.append(row)
        return rows

    def rows(self) -> Table:
        flat = [dict(_flattened({"group": row["group"], **row})) for row in self._rows]
        limits = ["confidence_lower", "confidence_upper"]
        # The fullest row sets the order of the columns, since a part with no estimate lacks some.
        keys = dict.fromkeys([*(key for row in sorted(flat, key=len, reverse=True) for key in row), *limits])
        data = {key: [row.get(key) for row in flat] for key in keys if key not in ("credible", "confidence")}
        level, null, effect = stated(self.settings.level), self.settings.null, self.settings.effect
        columns = [
            Column(self.kind.capitalize(), "label"),
            Column("Cases", ("vaccine_cases", "control_cases"), versus),
            effect.column(),
            Column(f"One-sided p-value against {effect.stated(null)}", "p_value", p_value),
        ]
        if self.settings.shows_posterior and "prob_above_null" in data:
            columns.append(Column("Posterior median", "credible_median", effect.value))
            columns.append(Column(f"{level} credible interval", ("credible_lower", "credible_upper"), effect.range))
            columns.append(Column(f"Probability {effect.inequality(null)}", "prob_above_null", chance))
            for ve in self.settings.thresholds:
                columns.append(Column(f"Probability {effect.inequality(ve)}", f"prob_above_{stated(ve)}", chance))
            columns += borrowed_columns(self.settings.prior)

        def marked_range(lower: float, upper: float, method: str) -> str:
            return effect.range(lower, upper) + (_PROFILE_MARK if method == PROFILE else "")

        footnotes = []
        models = self.parts[0].models
        name, heading = ("adjusted_cox", "Adjusted Cox") if "adjusted_cox" in models else ("cox", "Cox")
        if models and data[f"{name}_ve"] != data["ve"]:  # the model may be the primary analysis itself
            columns.append(Column(f"{heading} {effect.symbol}", f"{name}_ve", effect.value))
            shown = f"{name}_lower", f"{name}_upper", f"{name}_method"
            columns.append(Column(f"{level} confidence interval", shown, marked_range))
            if PROFILE in data[f"{name}_method"]:
                footnotes.append(f"{_PROFILE_MARK} From the profile likelihood, since an arm has no case.")
        return Table(f"Further results by {self.kind}", data, columns, group="group", footnotes=footnotes)

    def tables(self) -> Sequence[Table]:
        return [replace(self.efficacy.table(), title=self.title), self.rows().as_detail()]

    def notes(self) -> Sequence[str]:
        all_estimated = len(self._analyses) == len(self.parts)
        return [] if all_estimated else [f"Any {self.kind} with no person-time in an arm has no estimate."]

    def methods(self) -> Sequence[str]:
        tests = " or ".join(dict.fromkeys(test.method for test in self.tests.values()))
        text = (
            f"The interaction between the arm and each subgroup variable was tested by a {tests} test, with a "
            "separate baseline risk in each subgroup. The p-values are not adjusted for multiplicity."
        )
        return [text] if tests else []

    def fields(self) -> Mapping[str, Any]:
        return {"rows": self._rows}

    def charts(self) -> Sequence[str]:
        return ["forest"] if self._analyses else []


def _flattened(row: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """A row's values under single keys: that of `lower` within `cox` is `cox_lower`."""
    for key, value in row.items():
        parts = {f"{key}_{name}": item for name, item in value.items()} if isinstance(value, dict) else {key: value}
        for name, item in parts.items():
            yield name, item.item() if isinstance(item, np.ndarray | np.generic) else item


def interval_column(settings: Settings) -> Column:
    return Column(f"{stated(settings.level)} confidence interval", ("lower", "upper"), settings.effect.range)


def _as_ratio(ve: float) -> str:
    """The ratio 1 - VE, to three decimals."""
    return decimal(1 - ve, 3) if 0.001 <= 1 - ve < 100 else number(1 - ve, 3)


def _ratio_limits(lower: float, upper: float) -> str:
    return ABSENT if math.isnan(lower) else f"{_as_ratio(upper)} to {_as_ratio(lower)}"


def model_table(
    title: str, models: Mapping[str, ModelEstimate | RateEstimate | None], settings: Settings, ratio: str
) -> Table:
    """A row for each model that was fitted, by its name. `ratio` is what they estimate, such as "hazard ratio"."""
    fitted = {name: model for name, model in models.items() if model}
    log_ratios = [m.log_rate_ratio if isinstance(m, RateEstimate) else m.log_hazard_ratio for m in fitted.values()]
    data = {"model": list(fitted), "log_ratio": log_ratios}
    data |= {key: [getattr(model, key) for model in fitted.values()] for key in _MODEL_KEYS}
    effect, level, estimate = settings.effect, stated(settings.level), ("ve", "lower", "upper")

    def with_error(log_ratio: float, se: float) -> str:
        return number(log_ratio) if math.isnan(se) else f"{decimal(log_ratio, 3)} ({decimal(se, 3)})"

    columns = [Column("Model", "model"), Column(ratio.capitalize(), "ve", _as_ratio)]
    columns.append(Column(f"{level} CI", ("lower", "upper"), _ratio_limits))
    if not effect.reversed:  # on that scale, the effect is the ratio itself
        columns.append(Column(f"{effect.heading}{effect.unit} ({level} CI)", estimate, effect.estimate))
    columns += [Column(f"Log {ratio} (SE)", ("log_ratio", "se"), with_error), Column("p-value", "p_value", p_value)]
    methods = {model.method for model in fitted.values()}
    intervals = "; ".join(words for method, words in _INTERVALS.items() if method in methods)
    footnote = f"CI: {intervals}. p-value: one-sided, against {effect.of(settings.null)}."
    return Table(title, data, columns, footnotes=[footnote])
