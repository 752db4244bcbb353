"""Tests on a split at a nominal level: from levels to boundaries, and from boundaries back to levels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
from scipy import special

from casesplit.core import binomial
from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.core.scales import share_from_ve
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.schedule import Schedule
from casesplit.sequential.search import last_true
from casesplit.sequential.spending import Budget, spend

Statistic: TypeAlias = Literal["exact", "wald", "cox", "poisson"]
TEST_NAMES = {
    "exact": "the exact binomial test",
    "wald": "the Wald test of the log rate ratio",
    "cox": "the Wald test from a Cox model",
    "poisson": "the Wald test from a robust Poisson model",
}
# Wald's z stops growing as the vaccine count falls towards zero. The counts at which it turns are sought below this.
_WALD_GRID = 40
# A level this far above the p-value at its boundary shows a limit that is visibly above the null.
_CLEARANCE = 1.02


def wald_estimates(vaccine: Ints, control: Ints, ratios: Floats) -> tuple[Floats, Floats]:
    """The log rate ratio and its standard error; NaN where an arm has no case."""
    vaccinees, controls = (np.where(count > 0, count, np.nan) for count in (vaccine, control))
    return np.log(vaccinees / controls / ratios), np.sqrt(1 / vaccinees + 1 / controls)


def risk_estimates(vaccine: Ints, control: Ints, vaccinees: Floats, controls: Floats) -> tuple[Floats, Floats]:
    """As `wald_estimates`, from a Poisson model of each person's risk with the arm alone and robust errors."""
    log_ratio, se = wald_estimates(vaccine, control, vaccinees / controls)
    return log_ratio, np.sqrt(np.maximum(se**2 - 1 / vaccinees - 1 / controls, 0))


@dataclass(frozen=True, eq=False)
class SplitTest:
    """A one-sided test of `null`. Every statistic but the exact one has Wald's test as its counterpart on the split.

    That has no value with no vaccine case, where the exact test stands in. The exact p-value is the same whether a
    analysis counts all cases or control cases.
    """

    statistic: Statistic
    null: float
    schedule: Schedule

    @cached_property
    def _null_shares(self) -> Floats:
        return share_from_ve(self.null, self.schedule.ratios)

    def p_values(self, looks: Ints, vaccine: Ints, control: Ints | None = None) -> Floats:
        """The p-value of so many `vaccine` cases at those `looks`.

        By default `control` is the rest of each analysis's cases.
        """
        control = self.schedule.controls(looks, vaccine) if control is None else control
        share = self._null_shares[looks]
        if self.statistic == "exact":
            return binomial.at_most(vaccine, vaccine + control, share)
        log_ratio, se = wald_estimates(vaccine, control, self.schedule.ratios[looks])
        wald = special.ndtr((log_ratio - np.log1p(-self.null)) / se)
        exact_at_zero = np.where(vaccine == 0, (1 - share) ** np.abs(control), 0.0)  # -1 is a missing boundary
        return np.where(control <= 0, 1.0, np.where(vaccine <= 0, exact_at_zero, wald))

    def levels_needed(self, looks: Ints, vaccine: Ints) -> Floats:
        """The level above which each count is within its boundary: its p-value, or a worse split's if that is lower."""
        if self.statistic == "exact":
            return self.p_values(looks, vaccine)
        strongest = self._strongest()[looks]
        return self.p_values(looks, np.maximum(vaccine, strongest))

    def _strongest(self) -> Ints:
        """The count at each analysis at which Wald's z is highest."""
        looks, most = np.arange(len(self.schedule)), np.maximum(self.schedule.most, 1)
        grid = np.maximum(np.minimum(np.geomspace(1, most, _WALD_GRID), most), 1).astype(np.int64)
        grid = np.vstack([grid, np.clip(np.arange(1, _WALD_GRID)[:, None], 1, most)])
        strongest: Ints = grid[self.p_values(looks, grid).argmin(axis=0), looks]
        return strongest

    def bounds(self, levels: Floats, ceiling: Ints) -> Ints:
        """The most vaccine cases, up to `ceiling`, whose p-value is below each analysis's level.

        Wald's z loses strength in the best splits of all, as its standard error grows. Those succeed with the rest.
        """

        def significant(looks: Ints, counts: Ints) -> Bools:
            return self.p_values(looks, counts) < levels[looks]

        none = np.full_like(ceiling, -1)
        if self.statistic == "exact":
            return last_true(significant, none, ceiling)
        strongest, most = self._strongest(), self.schedule.most
        crosses = significant(np.arange(ceiling.size), strongest)
        return np.minimum(
            last_true(significant, np.where(crosses, strongest, none), np.where(crosses, most, 0)), ceiling
        )

    def levels_of(self, success: Ints) -> Floats:
        """A short decimal level that gives each boundary; NaN where there is none.

        Any level between the p-values on the boundary's two sides would. A low one keeps the intervals' joint coverage.
        """
        looks = np.arange(success.size)
        p_at_bound, p_past_bound = self.p_values(looks, success), self.p_values(looks, success + 1)
        middle = (p_at_bound + p_past_bound) / 2
        levels = least = np.minimum(p_at_bound * _CLEARANCE, (p_at_bound + middle) / 2)
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            exponent = np.floor(np.log10(least))
            for decimals in range(6, 0, -1):
                scale = 10 ** (decimals - exponent)
                rounded_up = np.ceil(least * scale) / scale
                levels = np.where(rounded_up <= middle, rounded_up, levels)
        return np.where(success >= 0, np.where(levels > p_at_bound, levels, middle), np.nan)


def margin_bounds(null: float, statistic: Statistic, schedule: Schedule, levels: Floats, alpha: float) -> Bounds:
    """The boundaries for one of several nulls that are tested in rising order, at the analyses' nominal `levels`.

    A false claim needs the lowest true null to be ruled out, so the overall alpha is at most the largest single one.
    Counts fall differently at another null, so the boundaries are tightened where they would exceed `alpha`.
    """
    bounds = schedule.bounds(SplitTest(statistic, null, schedule).bounds(np.nan_to_num(levels), schedule.most))
    if statistic != "exact" or schedule.as_written:
        return bounds
    budget = Budget(np.full(len(schedule), alpha), schedule.shares(null))
    return spend(bounds, alpha=budget, beta=None, binding=False, only_cut=True)
