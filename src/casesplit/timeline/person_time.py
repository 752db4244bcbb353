"""The bounds of simulated trials whose rule is applied to each look's person-time."""

from functools import cache

import numpy as np

from casesplit.core.arrays import Floats, Ints, floats
from casesplit.planning.design import Design
from casesplit.timeline.arrivals import Trials

_CLUSTERS, _ROUNDS = 400, 4  # more of either hardly changes which trials succeed
_FINEST_STEP = 0.001  # clusters whose ratios are within 0.1% share their bounds
_WIDEST_LOG_RATIO = 7.0


class PersonTimeBounds:
    """Trials whose ratios of person-time are alike share the bounds of their mean ratios.

    The clusters are found by k-means among the first trials. So the work is the same however widely the ratios vary,
    and sharing hides no drift in them.
    """

    def __init__(self, design: Design, first: Trials) -> None:
        self._design = design
        unreached = np.tile(np.isinf(first.clock), 2)
        self._usual = np.ma.array(_log_ratios(first), mask=unreached).mean(axis=0).filled(np.log(design.plan.ratio))
        logs = self._departures(first)
        self._centres = logs[:_CLUSTERS].copy()
        for _ in range(_ROUNDS):
            nearest, sums = self._nearest(logs), np.zeros_like(self._centres)
            np.add.at(sums, nearest, logs)
            sizes = np.bincount(nearest, minlength=len(sums))
            self._centres = sums[sizes > 0] / sizes[sizes > 0, None]
        worked_out = cache(self._worked_out)
        self._bounds = np.array([worked_out(tuple(steps)) for steps in np.rint(self._centres / _FINEST_STEP)])

    def __call__(self, trials: Trials) -> Ints:
        """The success and the futility bounds, by trial and look."""
        return np.moveaxis(self._bounds[self._nearest(self._departures(trials))], 1, 0)

    def _departures(self, trials: Trials) -> Floats:
        return np.where(np.tile(np.isinf(trials.clock), 2), 0, _log_ratios(trials) - self._usual)

    def _nearest(self, logs: Floats) -> Ints:
        closeness = logs @ self._centres.T
        closeness -= (self._centres**2).sum(axis=1) / 2
        return np.asarray(closeness.argmax(axis=1))

    def _worked_out(self, steps: tuple[float, ...]) -> Ints:
        ratios = np.exp(self._usual + floats(steps) * _FINEST_STEP)
        bounds = self._design.bounds_for(self._design.bounds.cases, *np.split(ratios, 2))
        return np.array([bounds.success, bounds.futility])


def _log_ratios(trials: Trials) -> Floats:
    """By trial: up to each look, and then since the look before."""
    vaccine, control = np.concatenate([np.cumsum(trials.years, axis=2), trials.years], axis=2)
    return floats(np.clip(np.log(vaccine / control), -_WIDEST_LOG_RATIO, _WIDEST_LOG_RATIO))
