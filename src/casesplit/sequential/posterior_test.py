"""Boundaries from a threshold on the posterior probability, and the calibration of that threshold."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core.arrays import Bools, Floats, Ints, floats
from casesplit.inference.posterior.update import posterior
from casesplit.priors.base import Prior
from casesplit.sequential.schedule import Schedule
from casesplit.sequential.search import last_true, shortest_decimal


@dataclass(frozen=True, eq=False)
class PosteriorTest:
    """Whether the posterior probability that VE exceeds `null` is strictly above a threshold."""

    prior: Prior
    null: float
    schedule: Schedule

    def probability(self, looks: Ints, counts: Ints) -> Floats:
        ratios = self.schedule.ratios[looks]
        # One ratio for all lets a posterior share its work among the splits.
        ratio = ratios[0] if ratios.size and (ratios == ratios[0]).all() else ratios
        return posterior(self.prior, counts, self.schedule.controls(looks, counts), ratio).prob_above(self.null)

    def bounds(self, thresholds: ArrayLike, low: Ints, high: Ints) -> Ints:
        """The boundaries, given that they lie from `low` to `high`."""
        needed = np.broadcast_to(floats(thresholds), low.shape)
        return last_true(lambda looks, counts: self.probability(looks, counts) > needed[looks], low, high)

    def calibrate(
        self, low: Ints, ceiling: Ints, free: Bools, keeps_alpha: Callable[[Ints], bool]
    ) -> tuple[Ints, float]:
        """The boundaries and value of the most lenient threshold, common to the `free` analyses, that keeps alpha.

        The other analyses stay at `low`. Each step bisects the analysis whose boundary is least certain, and takes the
        posterior probability there as the threshold to try.
        """
        high = np.where(free, ceiling, low)
        while (low < high).any():
            look = np.argmax(high - low, keepdims=True)
            pivot = float(self.probability(look, (low[look] + high[look] + 1) // 2)[0])
            tried = self.bounds(pivot, low, high)
            tried[look] = (low[look] + high[look] + 1) // 2
            if keeps_alpha(tried):
                low = tried
            else:
                high = tried
                high[look] -= 1
        inside, outside = np.flatnonzero(free & (low >= 0)), np.flatnonzero(free & (low < ceiling))
        least_succeeding = self.probability(inside, low[inside]).min() if inside.size else 1.0
        most_failing = self.probability(outside, low[outside] + 1).max() if outside.size else 0.0
        threshold = shortest_decimal(float(most_failing), float(least_succeeding))
        return np.where(free, self.bounds(threshold, np.maximum(low - 2, -1), low), low), threshold
