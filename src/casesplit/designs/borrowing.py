"""What the analysis prior brings to a design with a posterior rule: the cases borrowed over the range of outcomes,
and the type I error and power at each weight on its earlier evidence.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from casesplit.core.arrays import Floats, floats
from casesplit.core.rounding import chance, decimal, error_rate, number, percent, stated
from casesplit.core.table import Column, Table
from casesplit.designs.estimation import Estimation
from casesplit.designs.robustness import bounds_under
from casesplit.designs.solved import SolvedPlan
from casesplit.inference.borrowing import (
    METHOD,
    NEGATIVE_NOTE,
    borrowing_of,
    effective_cases,
    in_cases,
    why_not_counted,
)
from casesplit.inference.posterior.update import posterior
from casesplit.priors.base import Prior


def error_rates(design: SolvedPlan, priors: Sequence[Prior]) -> tuple[Floats, Floats]:
    """The type I error and the power under each analysis prior, with the design's analyses and thresholds kept."""
    bounds = [bounds_under(design, prior) for prior in priors]
    alphas = floats([design.alpha_of(each) for each in bounds])
    return alphas, floats([design.power_of(each, design.plan.target_ve) for each in bounds])


@dataclass(frozen=True, eq=False)
class PriorInfluence:
    """The influence of the analysis prior on the design that `estimation` evaluates."""

    estimation: Estimation

    @cached_property
    def sweep(self) -> Table | None:
        """The type I error and power at each weight on the earlier evidence, if the prior borrows from any."""
        design, plan = self.estimation.design, self.estimation.design.plan
        borrowing = borrowing_of(plan.prior)
        if borrowing is None:
            return None
        priors = [borrowing.at(weight) for weight in borrowing.weights]
        alphas, powers = error_rates(design, priors)
        data = {
            "weight": borrowing.weights,
            "planned": [weight == borrowing.weight for weight in borrowing.weights],
            "effective_cases": [effective_cases(prior, plan.ratio) for prior in priors],
            "alpha": alphas,
            "power": powers,
        }
        columns = [
            Column("Prior weight", ("weight", "planned"), _weight, text=True),
            Column("Effective sample size", "effective_cases", in_cases),
            Column("Type I error", "alpha", error_rate),
            Column(f"Power at {plan.effect.stated(plan.target_ve)}", "power", percent),
        ]
        footnote = (
            f'The remaining weight is on the prior "{borrowing.vague}". Every row keeps the planned analyses and '
            "probability thresholds. Boundaries are whole numbers of cases, so the error rates change in steps."
        )
        return Table("Type I error and power by weight on the earlier evidence", data, columns, footnotes=[footnote])

    @cached_property
    def borrowed(self) -> Floats:
        """At each split that can end the trial, the posterior's effective sample size less the cases seen."""
        plan, ends = self.estimation.design.plan, self.estimation.endings
        return posterior(plan.prior, ends.vaccine, ends.control, plan.ratio).borrowed_cases()

    def _mean_borrowed(self, ve: float) -> float:
        """At a true VE, over the splits whose cases borrowed can be counted."""
        countable = np.isfinite(self.borrowed)
        chances = self.estimation.chances_at(ve)[countable]
        return float(chances @ self.borrowed[countable] / chances.sum()) if chances.any() else np.nan

    @cached_property
    def by_ve(self) -> Table:
        """From agreement with the prior to conflict with it: what is borrowed, and what that does to the trial."""
        plan, at = self.estimation.design.plan, self.estimation.design.characteristics
        belief, effect = posterior(plan.prior, 0, 0, plan.ratio), plan.effect
        data = {
            "ve": at.ve,
            "prior_at_most": [float(belief.prob_at_most(ve)) for ve in at.ve.tolist()],
            "power": at.power,
            "expected_cases": at.expected_cases,
            "borrowed_cases": [self._mean_borrowed(ve) for ve in at.ve.tolist()],
        }
        columns = [
            Column(f"True {effect.noun}", "ve", effect.stated),
            Column("Prior probability of this or worse", "prior_at_most", chance),
            Column("Probability of success", "power", chance),
            Column("Expected cases", "expected_cases", decimal),
        ]
        footnotes = []
        if np.isfinite(self.borrowed).any():
            columns.append(Column("Mean cases borrowed", "borrowed_cases", decimal))
            footnotes.append(METHOD)
            if np.isnan(self.borrowed).any():
                footnotes.append("The means exclude extreme splits, whose posteriors have no effective sample size.")
        if (self.borrowed < 0).any():
            footnotes.append(NEGATIVE_NOTE)
        return Table(
            f"Prior-data conflict and borrowing at each true {effect.noun}", data, columns, footnotes=footnotes
        )

    def worth(self) -> str:
        """The prior's effective sample size before the trial, and its range at the end."""
        design, plan = self.estimation.design, self.estimation.design.plan
        before, (_, expected) = effective_cases(plan.prior, plan.ratio), design.hypotheses.expected_cases
        text = (
            f"The prior's effective sample size is {in_cases(before)} cases, compared with {decimal(expected)} cases "
            f"expected in the trial at {plan.effect.of(plan.target_ve)}."
        )
        if np.isnan(before):
            text = f"The prior has no effective sample size, since {why_not_counted(plan.prior)}."
        if np.isnan(self.borrowed).all():
            return text
        fewest, most = decimal(np.nanmin(self.borrowed)), decimal(np.nanmax(self.borrowed))
        if fewest == most:
            return f"{text} The same amount is borrowed whatever the outcome."
        return f"{text} Over the trial's possible outcomes, the cases borrowed range from {fewest} to {most}."

    def summary(self) -> str:
        """The error rates with no borrowing and with full borrowing; empty if there is no weight to vary."""
        if self.sweep is None:
            return ""
        alphas, powers = self.sweep.data["alpha"], self.sweep.data["power"]
        return (
            f"With the same thresholds and no borrowing, the type I error would be {number(alphas[0], 3)} and the "
            f"power {percent(powers[0])}. With all the weight on the earlier evidence, they would be "
            f"{number(alphas[-1], 3)} and {percent(powers[-1])}."
        )

    def fields(self) -> dict[str, Any]:
        plan = self.estimation.design.plan
        return {
            "effective_cases": effective_cases(plan.prior, plan.ratio),
            "most_borrowed_cases": np.fmax.reduce(self.borrowed),
            "by_ve": self.by_ve.records(),
            "weights": self.sweep and self.sweep.records(),
        }


def _weight(weight: float, planned: bool) -> str:
    return f"{stated(weight)} (planned)" if planned else stated(weight)
