"""The tipping-point analysis of the weight that a prior puts on earlier evidence."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from casesplit.core.arrays import Floats, floats
from casesplit.core.effect_scale import EffectScale
from casesplit.core.result import Result
from casesplit.core.rounding import (
    chance,
    error_rate,
    risk,
    stated,
    yes_no,
)
from casesplit.core.table import Column, Table
from casesplit.inference.borrowing import METHOD, NEGATIVE_NOTE, Borrowing, in_cases
from casesplit.inference.posterior.distribution import Posterior
from casesplit.priors.base import Prior


@dataclass(frozen=True, eq=False, repr=False)
class BorrowingSweep(Result):
    """The posterior at each weight on the earlier evidence, and the `tipping_weight` at which the conclusion changes.

    `update` gives the posterior under a prior. The conclusion is that P(VE > null) exceeds `certainty`.
    Under a plan, `error_rates` gives its type I error and its power under each of several priors.
    """

    borrowing: Borrowing
    update: Callable[[Prior], Posterior]
    null: float
    level: float
    certainty: float
    effect: EffectScale
    error_rates: Callable[[Sequence[Prior]], tuple[Floats, Floats]] | None = None

    title = "Borrowing from the earlier evidence"

    @cached_property
    def _ends(self) -> tuple[Posterior, Posterior]:
        """The posteriors with no weight on the earlier evidence, and with all of it."""
        return self.update(self.borrowing.vague), self.update(self.borrowing.earlier)

    @cached_property
    def _margins(self) -> tuple[float, float]:
        """By how much the probability of exceeding the null is above `certainty`, at those two ends."""
        without, full = (float(end.prob_above(self.null)) - self.certainty for end in self._ends)
        return without, full

    @property
    def _log_bayes_factor(self) -> float:
        """For the earlier evidence against the vague part."""
        without, full = self._ends
        return float(full.log_evidence - without.log_evidence)

    @cached_property
    def tipping_weight(self) -> float:
        """NaN if the conclusion is the same at every weight.

        The margin is the two ends' margins averaged by their posterior weights, so it is 0 at just one posterior odds.
        """
        without, full = self._margins
        if (without > 0) == (full > 0):
            return np.nan
        with np.errstate(divide="ignore"):
            return float(special.expit(np.log(abs(without)) - np.log(abs(full)) - self._log_bayes_factor))

    def summary(self) -> str:
        conclusion = f"{self.effect.exceeding(self.null)} with probability above {stated(self.certainty)}"
        return f"The conclusion that {conclusion} {self.verdict()}."

    def verdict(self) -> str:
        """What the conclusion needs, to follow it in a sentence."""
        without, full = self._margins
        if np.isnan(self.tipping_weight):
            return f"{'holds' if without > 0 else 'fails'} at every weight on the earlier evidence"
        return (
            f"holds only with a weight on the earlier evidence {'above' if full > 0 else 'below'} the tipping point of "
            f"{risk(self.tipping_weight)}; the analysis prior's weight is {stated(self.borrowing.weight)}"
        )

    def at(self, weights: Sequence[float]) -> dict[str, Any]:
        """The posterior's figures at these weights, as columns."""
        posteriors = [self.update(self.borrowing.at(weight)) for weight in weights]
        intervals = [posterior.interval(self.level) for posterior in posteriors]
        above = [float(posterior.prob_above(self.null)) for posterior in posteriors]
        return {
            "weight": list(weights),
            "posterior_weight": special.expit(special.logit(weights) + self._log_bayes_factor),
            "borrowed_cases": [float(posterior.borrowed_cases()) for posterior in posteriors],
            **{key: [getattr(interval, key) for interval in intervals] for key in ("lower", "median", "upper")},
            "prob_above_null": above,
            "holds": [probability > self.certainty for probability in above],
        }

    @cached_property
    def _data(self) -> dict[str, Any]:
        data = self.at(self.borrowing.weights)
        if self.error_rates:
            data["alpha"], data["power"] = self.error_rates([self.borrowing.at(weight) for weight in data["weight"]])
        return data

    def rows(self) -> Table:
        def weight(value: float) -> str:
            return stated(value) + ("*" if value == self.borrowing.weight else "")

        columns = [
            Column("Prior weight", "weight", weight),
            Column("Posterior weight", "posterior_weight", risk),
            Column("Cases borrowed", "borrowed_cases", in_cases),
            Column(f"Posterior median {self.effect.symbol}", "median", self.effect.value),
            Column(f"{stated(self.level)} credible interval", ("lower", "upper"), self.effect.range),
            Column(f"Probability {self.effect.inequality(self.null)}", "prob_above_null", chance),
            Column("Conclusion holds", "holds", yes_no),
        ]
        footnotes = [
            f'* The weight in the analysis prior. The remaining weight is on the prior "{self.borrowing.vague}".'
        ]
        if self.error_rates:
            columns += [Column("Type I error", "alpha", error_rate), Column("Power", "power", chance)]
            footnotes.append("Type I error and power are for the planned analyses and probability thresholds.")
        return Table(
            "Tipping-point analysis of the weight on the earlier evidence", self._data, columns, footnotes=footnotes
        )

    def notes(self) -> Sequence[str]:
        return [NEGATIVE_NOTE] if np.any(floats(self._data["borrowed_cases"]) < 0) else []

    def methods(self) -> Sequence[str]:
        return [
            f"The prior weight on the earlier evidence, {self.borrowing.earlier}, was varied from 0% to 100%, with the "
            f"rest on {self.borrowing.vague}. The tipping weight is that at which the posterior probability that "
            f"{self.effect.exceeding(self.null)} equals {stated(self.certainty)}. {METHOD}"
        ]

    def fields(self) -> Mapping[str, Any]:
        return {
            "earlier": self.borrowing.earlier.spec,
            "vague": self.borrowing.vague.spec,
            "weight": self.borrowing.weight,
            "certainty": self.certainty,
            "tipping_weight": self.tipping_weight,
            "weights": self.rows().records(),
        }

    def charts(self) -> Sequence[str]:
        return ["tipping"]
