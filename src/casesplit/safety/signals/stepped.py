"""Running a comparison whose count grows by independent steps: the split, and the known rate."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from casesplit.core.arrays import Floats, Ints
from casesplit.safety.signals.baseline import NO_BOUND, Baseline, Counts, LowerTails
from casesplit.sequential.recursion import START, Paths


@dataclass(frozen=True, kw_only=True)
class SteppedBaseline(Baseline):
    @abstractmethod
    def step(self, size: float, odds: float) -> Paths:
        """The new cases after vaccination. `odds` is the risk ratio times the row's exposure ratio."""

    @abstractmethod
    def log_total(self, sizes: Floats, odds: Floats) -> float:
        """A path to k cases has a chance in proportion to the risk ratio to the k. This is the log of the divisor."""

    def spend(self, counts: Counts, allowed: Floats, least: Ints) -> Iterator[tuple[int, float]]:
        paths, spent = START, 0.0
        steps = map(self.step, np.diff(counts.sizes, prepend=0).tolist(), (counts.ratios * self.null).tolist())
        for step, most, fewest in zip(steps, allowed.tolist(), least.tolist(), strict=True):
            paths, bound = paths.advanced(step), NO_BOUND
            if most > 0:
                affordable = int(np.searchsorted(paths.chances[::-1].cumsum(), most - spent, side="right"))
                bound = max(paths.first + paths.chances.size - affordable, fewest)
                spent += paths.at_least(bound)
                paths = paths.between(-1, bound)
            yield bound, spent

    def lower_tails(self, counts: Counts, bounds: Ints) -> LowerTails:
        """One pass of the recursion serves every risk ratio, since the count is all that the likelihood depends on."""
        bounded = np.flatnonzero(bounds < NO_BOUND)
        seen, limits = int(counts.cases[-1]), np.append(bounds, NO_BOUND)
        # Rows with no bound between them and one exposure ratio make a single step.
        ends = np.flatnonzero(np.append((bounds < NO_BOUND) | (np.diff(counts.ratios) != 0), True))
        sizes, ratios = np.diff(counts.sizes[ends], prepend=0), counts.ratios[ends]
        # The pass is made at a risk ratio for which the paths that matter are typical, and so cannot underflow.
        typical = self._about(counts, seen)
        if bounded.size:
            typical = min(typical, self._about(counts.head(int(bounded[-1]) + 1), int(bounds[bounded[-1]])))
        paths = START
        for size, ratio, bound in zip(sizes[:-1].tolist(), ratios.tolist(), limits[ends].tolist(), strict=False):
            paths = paths.advanced(self.step(size, ratio * typical)).between(-1, bound)
        before = paths.first + np.flatnonzero(paths.chances)
        logs = np.log(paths.chances[before - paths.first]) + self.log_total(sizes[:-1], ratios[:-1] * typical)

        def tails(risk_ratio: float) -> tuple[float, float]:
            divisor = self.log_total(sizes[:-1], ratios[:-1] * risk_ratio)
            running = np.exp(logs + before * math.log(risk_ratio / typical) - divisor)
            fewer, as_many = (
                float(running @ self.at_most(count - before, float(sizes[-1]), float(ratios[-1]) * risk_ratio))
                for count in (seen - 1, seen)
            )
            return fewer, as_many

        return tails

    @abstractmethod
    def at_most(self, cases: Ints, size: float, odds: float) -> Floats:
        """The chance that a step brings no more than `cases`."""

    @abstractmethod
    def _about(self, counts: Counts, cases: int) -> float:
        """A risk ratio, finite and above zero, at which about that many cases are expected by the last row."""
