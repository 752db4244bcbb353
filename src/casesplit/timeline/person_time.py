"""The bounds of simulated trials whose rule is applied to each look's person-time."""

import numpy as np

from casesplit.core.arrays import Floats, Ints, floats
from casesplit.monitoring.rebound import actual_bounds
from casesplit.planning.design import Design
from casesplit.timeline.arrivals import Trials

_FINEST_STEP = 0.001
_WIDEST_LOG_RATIO = 7.0


class PersonTimeBounds:
    """Trials whose ratios of person-time round alike share their bounds.

    The step is the spread of the ratio among the first trials, and at least 0.1%. It is counted from their mean,
    so that rounding hides no drift.
    """

    def __init__(self, design: Design, first: Trials) -> None:
        self._design = design
        years, came = first.years, np.isfinite(first.clock)
        self._control = np.ma.array(years[1], mask=~came).mean(axis=0).filled(1)
        logs = np.ma.array(self._log_ratios(years), mask=~came)
        self._centre = logs.mean(axis=0).filled(np.log(design.plan.ratio))
        self._step = np.maximum(logs.std(axis=0).filled(0), _FINEST_STEP)
        self._known: dict[bytes, Ints] = {}

    def __call__(self, trials: Trials) -> Ints:
        """The success and the futility bounds, by trial and look."""
        steps = np.rint((self._log_ratios(trials.years) - self._centre) / self._step)
        steps[np.isinf(trials.clock)] = 0
        distinct, which = np.unique(steps.astype(np.int64), axis=0, return_inverse=True)
        return np.moveaxis(np.array([self._bounds(row) for row in distinct])[which.ravel()], 1, 0)

    @staticmethod
    def _log_ratios(years: Floats) -> Floats:
        return floats(np.clip(np.log(years[0] / years[1]), -_WIDEST_LOG_RATIO, _WIDEST_LOG_RATIO))

    def _bounds(self, steps: Ints) -> Ints:
        if (key := steps.tobytes()) not in self._known:
            vaccine = self._control * np.exp(self._centre + steps * self._step)
            bounds = actual_bounds(
                self._design, self._design.bounds.cases, np.cumsum(vaccine), np.cumsum(self._control)
            )
            self._known[key] = np.array([bounds.success, bounds.futility])
        return self._known[key]
