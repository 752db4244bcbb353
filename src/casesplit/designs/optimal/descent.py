"""Improving a design at prices on alpha and beta, which follow the errors.

A plan that gives only its number of analyses is solved afresh whenever it is monitored. So the constants here and in
the rest of the search are part of the plan format: changing one could move a running trial's boundaries.
"""

import numpy as np

from casesplit.core.arrays import Floats
from casesplit.designs.optimal.combining import descend_within, promising
from casesplit.designs.optimal.moves import Sweeper
from casesplit.designs.optimal.problem import ERRORS, EXPECTED_CASES, Problem
from casesplit.sequential.bounds import Bounds

_PRICE_ROUNDS = 10
_WIDEST_STRIDES = 100  # an analysis's first moves are in strides of this part of the cap, and its last in single cases
_MOST_EXCESS = 2  # a price at most doubles or halves in a round
_EARLY_RESPONSE, _LATE_RESPONSE = 0.9, 0.5  # below 1, so that the prices settle
# Small first steps stop just inside the limits, and their growth still gets there from afar.
_FIRST_RISE, _RISE_GROWTH, _MOST_RISES = 0.005, 1.35, 24
_FIRST_CUT, _CUT_GROWTH, _SLACK_STEPS = 0.02, 1.7, 10
_NO_SLACK = 0.002  # as a part of a limit
_EXCESS_CHARGE = 5  # times its price, so that a design just outside a limit can still be the next centre


class Descent:
    """Holds the best design seen that keeps both limits."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.sweeper = problem, Sweeper(problem)
        self.best: Bounds | None = None
        self.fewest_expected = np.inf
        self._characteristics: dict[bytes, Floats] = {}
        self._explored: set[bytes] = set()

    def characteristics(self, bounds: Bounds) -> Floats:
        """The design's expected cases, alpha and beta. It becomes the `best` if it is."""
        key = _key(bounds)
        if key not in self._characteristics:
            characteristics = self._characteristics[key] = self.problem.characteristics(bounds)
            if self.problem.allows(characteristics) and characteristics[EXPECTED_CASES] < self.fewest_expected:
                self.best, self.fewest_expected = bounds, characteristics[EXPECTED_CASES]
        return self._characteristics[key]

    def follow_prices(self, bounds: Bounds, prices: Floats) -> tuple[Bounds, Floats]:
        """An error falls about as its price rises, so each price follows its error's excess, ever more gently."""
        rounds, widest = _PRICE_ROUNDS, max(self.problem.cap // _WIDEST_STRIDES, 1)
        for step in range(rounds):
            halvings = step * widest.bit_length() * 2 // rounds  # down to single cases by the middle round
            bounds = self.sweeper.descend(bounds, prices, stride=max(widest >> halvings, 1))
            excess = np.clip(self.characteristics(bounds)[ERRORS] / self.problem.limits, 1 / _MOST_EXCESS, _MOST_EXCESS)
            prices = prices * excess ** (_EARLY_RESPONSE if step < rounds / 2 else _LATE_RESPONSE)
        return bounds, prices

    def enter_limits(self, bounds: Bounds, prices: Floats) -> None:
        """Raise the price of whichever error is too high, by growing steps, until both limits hold."""
        for step in range(_MOST_RISES):
            over = self.characteristics(bounds)[ERRORS] > self.problem.limits
            if not over.any():
                self.use_slack(bounds, prices)
                return
            prices = prices * np.where(over, 1 + _FIRST_RISE * _RISE_GROWTH**step, 1)
            bounds = self.sweeper.descend(bounds, prices)

    def use_slack(self, bounds: Bounds, prices: Floats) -> None:
        """Lower the price of the error with more to spare, so that the best bargains are taken first."""
        for step in range(_SLACK_STEPS):
            slack = 1 - self.characteristics(bounds)[ERRORS] / self.problem.limits
            if slack.min() < 0 or slack.max() < _NO_SLACK:
                return
            prices = prices / (1 + _FIRST_CUT * _CUT_GROWTH**step * slack / slack.max())
            bounds = descend_within(self.sweeper, bounds, self.characteristics(bounds), prices)
        self.characteristics(bounds)

    def polish(self, centre: Bounds, prices: Floats, rounds: int, tries: int) -> None:
        """Move from `centre` to the best of its neighbours that differ at several analyses, for so many rounds."""

        def score(bounds: Bounds) -> float:
            characteristics = self.characteristics(bounds)
            return float(
                characteristics[EXPECTED_CASES]
                + _EXCESS_CHARGE * np.maximum(characteristics[ERRORS] - self.problem.limits, 0) @ prices
            )

        for _ in range(rounds):
            self._explored.add(_key(centre))
            near = promising(self.sweeper, centre, self.characteristics(centre), prices, tries)
            fresh = [bounds for bounds in sorted(near, key=score) if _key(bounds) not in self._explored]
            if not fresh:
                return
            centre = fresh[0]


def _key(bounds: Bounds) -> bytes:
    return bounds.cases.tobytes() + bounds.success.tobytes() + bounds.futility.tobytes()
