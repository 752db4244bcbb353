"""Disjoint subgroups, strata or trials taken together: heterogeneity, the common VE and partial pooling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, Unpack

import numpy as np

from casesplit.core import checks
from casesplit.core.arrays import Ints
from casesplit.core.content import Detail
from casesplit.core.defaults import DEFAULT_SPREAD
from casesplit.core.effect_scale import EFFICACY
from casesplit.core.errors import quoted_list
from casesplit.core.interval import ConfidenceInterval, CredibleInterval
from casesplit.core.options import Ratio, public
from casesplit.core.result import Result
from casesplit.core.rounding import chance, number, p_value, percent, percent_range, whole
from casesplit.core.table import Column, Table
from casesplit.data.counts import CountTable
from casesplit.data.source import TableLike
from casesplit.inference.analysis_text import (
    CASES,
    assumptions,
    estimate_with_interval,
    if_cases,
    p_value_heading,
    probability_heading,
)
from casesplit.inference.borrowing import borrowed_columns
from casesplit.inference.pooling.disjoint import disjoint_sets
from casesplit.inference.pooling.heterogeneity import DRAWS, Heterogeneity, heterogeneity
from casesplit.inference.pooling.risks import strata_of
from casesplit.inference.settings import Options, Settings
from casesplit.inference.table import TableAnalysis, analyze_table
from casesplit.priors.hierarchical import PartialPooling, partial_pooling, require_spread
from casesplit.priors.meta import spec_from

DIFFERENT_BELOW = 0.05


@dataclass(frozen=True, eq=False)
class PooledSet:
    """One set of disjoint rows. From `ve` to `borrowed_cases`, the figures are for a VE common to them.

    `new_trial_prior` is the text of the meta-analytic prior from these rows; None if they are too many for one.
    """

    name: str
    rows: Ints
    vaccine_cases: int
    control_cases: int
    ve: float
    confidence: ConfidenceInterval
    p_value: float
    credible: CredibleInterval
    prob_above_null: float
    prob_at_most_null: float
    borrowed_cases: float
    heterogeneity: Heterogeneity
    partial: PartialPooling
    new_trial_prior: str | None

    @property
    def as_risks(self) -> bool:
        return self.confidence.method == "score"


@dataclass(frozen=True, eq=False, repr=False)
class Pooling(Result):
    """Sets of disjoint rows, each taken together.

    Attributes:
        raw: The analysis of each row alone.
        spread: The scale of the half-normal prior on how far the rows' log ratios differ.
        sets: Under each set's name: its common `ve`, `confidence`, `p_value` and `credible`, its `heterogeneity`,
            and the `partial` pooling of its rows.
        left_out: The labels of the rows that the user left out.
    """

    raw: TableAnalysis
    sets: Mapping[str, PooledSet]
    spread: float
    left_out: Sequence[str] = ()

    title = "Pooled vaccine efficacy"

    def summary(self) -> str:
        return " ".join(map(_sentence, self.sets.values())) + assumptions(self.raw.analysis)

    def rows(self) -> Table:
        """Each row's own estimate beside its partially pooled one."""
        sets = list(self.sets.values())
        analysis = self.raw.analysis
        rows = np.concatenate([pooled.rows for pooled in sets])
        data = {
            "set": [pooled.name for pooled in sets for _ in pooled.rows],
            "label": self.raw.table.labels.gather(rows),
            "vaccine_cases": analysis.split.vaccine[rows],
            "control_cases": analysis.split.control[rows],
            "ve": analysis.ve[rows],
            "confidence_lower": analysis.confidence.lower[rows],
            "confidence_upper": analysis.confidence.upper[rows],
        }
        for key in ("lower", "median", "upper"):
            data[f"pooled_{key}"] = np.concatenate([getattr(pooled.partial.rows, key) for pooled in sets])
        columns = [
            Column("", "label"),
            CASES,
            Column("Observed VE", "ve", percent),
            if_cases(analysis.confidence.name, ("confidence_lower", "confidence_upper"), percent_range),
            Column("Partially pooled VE", "pooled_median", percent),
            Column(self._credible_name, ("pooled_lower", "pooled_upper"), percent_range),
        ]
        return Table("Each row, alone and partially pooled (shrunk towards the average)", data, columns, group="set")

    def tables(self) -> Sequence[Table]:
        return [self._common_table(), self._heterogeneity_table(), self.rows()]

    def _by_set(self, **attributes: str) -> dict[str, list[Any]]:
        """A column of the sets' names, and a column under each keyword of that dotted attribute of theirs."""
        columns = {key: list(map(attrgetter(name), self.sets.values())) for key, name in attributes.items()}
        return {"set": list(self.sets), **columns}

    def _common_table(self) -> Table:
        analysis = self.raw.analysis
        data = self._by_set(
            **{
                key: key
                for key in ("vaccine_cases", "control_cases", "ve", "p_value", "prob_above_null", "borrowed_cases")
            },
            **{f"confidence_{key}": f"confidence.{key}" for key in ("lower", "upper")},
            **{f"credible_{key}": f"credible.{key}" for key in ("lower", "median", "upper")},
        )
        methods = " or ".join(sorted({pooled.confidence.method for pooled in self.sets.values()}))
        interval = replace(analysis.confidence, method=methods).name
        columns = [
            Column("", "set"),
            CASES,
            Column("Common VE", "ve", percent),
            Column(interval, ("confidence_lower", "confidence_upper"), percent_range),
            Column(p_value_heading(analysis.settings.null), "p_value", p_value),
            Column("Posterior median", "credible_median", percent),
            Column(self._credible_name, ("credible_lower", "credible_upper"), percent_range),
            Column(probability_heading(analysis.settings.null), "prob_above_null", chance),
            *borrowed_columns(analysis.settings.prior),
        ]
        return Table("Common VE (fixed-effect model)", data, columns)

    def _heterogeneity_table(self) -> Table:
        data = self._by_set(
            rows="rows.size",
            heterogeneity_p_value="heterogeneity.p_value",
            test="heterogeneity.method",
            spread="partial.spread",
            **{f"average_{key}": f"partial.average.{key}" for key in ("lower", "median", "upper")},
        )
        columns = [
            Column("", "set"),
            Column("Rows", "rows", whole),
            Column("Test", "test"),
            Column("Heterogeneity p-value", "heterogeneity_p_value", p_value),
            Column("Tau", "spread", lambda spread: number(spread, 2)),
            Column("Average VE", "average_median", percent),
            Column(self._credible_name, ("average_lower", "average_upper"), percent_range),
        ]
        tau = f"Tau is the standard deviation of log(1 - VE) between rows, with a half-normal({self.spread:g}) prior."
        return Table("Heterogeneity and average VE (Bayesian random-effects model)", data, columns, footnotes=[tau])

    @property
    def _credible_name(self) -> str:
        return next(iter(self.sets.values())).credible.name

    def notes(self) -> Sequence[str]:
        notes = [
            self.raw.analysis.settings.prior.definition(),
            *self.raw.table.notes,
            "Pooling assumes that no participant is in two of the rows. With few cases, the test of heterogeneity can "
            "miss real differences.",
        ]
        if self.left_out:
            notes.append(f"Left out of the pooling: {quoted_list(self.left_out, len(self.left_out))}.")
        for pooled in self.sets.values():
            if error := pooled.heterogeneity.standard_error:
                notes.append(
                    f"{pooled.name}: there are too many tables to enumerate, so the heterogeneity p-value comes "
                    f"from {DRAWS:,} seeded random draws (standard error {number(error, 1)})."
                    + (" It is near the smallest they can give." if pooled.heterogeneity.p_value < 2 * error else "")
                )
            if pooled.new_trial_prior and len(self.sets) == 1:  # several sets are subgroups
                notes.append(Detail(f"If the rows are trials, a prior for a new one is {pooled.new_trial_prior}"))
        return notes

    def methods(self) -> Sequence[str]:
        prior = self.raw.analysis.settings.prior
        paragraphs = [
            *self.raw.methods(),
            "Within each set of disjoint rows, the vaccine count of each row was taken as binomial given its total, "
            "at that row's own exposure ratio. The common VE is the conditional maximum-likelihood estimate, with "
            "exact limits and a one-sided p-value from the distribution of the summed vaccine count. Its posterior "
            f"used the prior {prior}, read at the case-weighted geometric mean of the exposure ratios.",
            "Heterogeneity was tested by Zelen's exact conditional test, with the p-value from complete enumeration "
            f"or, where that was too long, from {DRAWS:,} weighted draws. Partially pooled estimates are posterior "
            "medians from a hierarchical model with binomial likelihoods and normally distributed log rate ratios, "
            f"with the same prior on their mean and a half-normal prior of scale {self.spread:g} on their standard "
            "deviation, computed by numerical integration.",
        ]
        if any(pooled.as_risks for pooled in self.sets.values()):
            paragraphs.append(
                "In a set where the disease was common, each row with participants and no person-time was taken as "
                "two binomial risks instead. The common VE, its limits, its p-value and the test of heterogeneity then "
                "came from the rows' summed scores for the risk ratio (Gart and Nam), and the Bayesian estimates from "
                "the same two-risk likelihood."
            )
        return paragraphs

    def columns(self) -> Mapping[str, str]:
        return self.raw.columns()

    def fields(self) -> Mapping[str, Any]:
        rows = self.rows().to_frame().partition_by("set", include_key=False)
        sets = [
            {
                **vars(pooled),
                "rows": frame.to_dicts(),
                "partial": {"average": pooled.partial.average, "spread": pooled.partial.spread},
            }
            for pooled, frame in zip(self.sets.values(), rows, strict=True)
        ]
        return {"spread_scale": self.spread, "sets": sets}

    def charts(self) -> Sequence[str]:
        return ["pooled"]


def pooled_set(table: CountTable, name: str, rows: Ints, settings: Settings, spread: float) -> PooledSet:
    """The common VE, the test of heterogeneity and the partial pooling of these rows of the table."""
    split = table.split.take(rows)
    strata = strata_of(split, settings.method)
    posterior, trials = strata.posterior(settings.prior), strata.trials()
    return PooledSet(
        name,
        rows,
        int(split.vaccine.sum()),
        int(split.control.sum()),
        strata.ve,
        strata.confidence(settings.level),
        strata.p_value(settings.null),
        posterior.interval(settings.level),
        float(posterior.prob_above(settings.null)),
        float(posterior.prob_at_most(settings.null)),
        float(posterior.borrowed_cases()),
        heterogeneity(strata),
        partial_pooling(trials, settings.prior, spread, settings.level),
        spec_from(trials, spread, settings.prior),
    )


@public()
def pool(
    table: TableLike,
    disjoint: str | Sequence[str] = (),
    *,
    without: str | Sequence[str] = (),
    spread: float = DEFAULT_SPREAD,
    ratio: Ratio | None = None,
    **options: Unpack[Options],
) -> Pooling:
    """Meta-analyse subgroups, strata or trials that have no participant in common.

    Args:
        table: A split in each row, as for `analyze_table`.
        disjoint: The groups whose rows are disjoint, or all. A table with at most one group needs no name.
        without: The labels of rows to leave out, such as a total.
        spread: The scale of the half-normal prior on the standard deviation of the rows' log ratios.
        ratio: The allocation ratio, vaccine to control, for rows with no person-time, participants or ratio.
        **options: The options of `analyze`.

    Returns:
        For each set of rows: the test of heterogeneity, the common VE and the partially pooled estimates.

    Examples:
        >>> from casesplit.core.files import example
        >>> round(pool(example("pfizer-subgroups.csv"), "Age").sets["Age"].ve, 3)
        0.95
    """
    return pool_rows(analyze_table(table, ratio=ratio, **options), disjoint, without=without, spread=spread)


def pool_rows(
    raw: TableAnalysis, disjoint: str | Sequence[str], *, without: str | Sequence[str], spread: float
) -> Pooling:
    """As `pool`, for a table whose rows have been analysed."""
    scale = checks.amount("spread", spread)
    require_spread(scale)
    names, left_out = ([given] if isinstance(given, str) else list(map(str, given)) for given in (disjoint, without))
    sets = disjoint_sets(raw.table, names, left_out)
    pooled = {name: pooled_set(raw.table, name, rows, raw.analysis.settings, scale) for name, rows in sets.items()}
    return Pooling(raw, pooled, scale, left_out)


def _sentence(pooled: PooledSet) -> str:
    """The conclusion for one set: its common VE or, if the rows differ, their average first."""
    common = f"the common (fixed-effect) VE {estimate_with_interval(pooled.ve, pooled.confidence, EFFICACY)}"
    test = f"heterogeneity p-value {p_value(pooled.heterogeneity.p_value)}"
    if pooled.heterogeneity.p_value >= DIFFERENT_BELOW:
        return f"{pooled.name}: {common}, with no clear sign that the rows differ ({test})."
    average = pooled.partial.average
    return (
        f"{pooled.name}: efficacy differs between the rows ({test}), so no one VE fits them all. The average "
        f"(random-effects) VE is {percent(average.median)} ({average.name} "
        f"{percent_range(average.lower, average.upper)}), and {common}."
    )
