"""The bounds of simulated trials whose rule is applied to each look's person-time."""

from functools import lru_cache

import numpy as np

from casesplit.core.arrays import Floats, Ints, floats
from casesplit.monitoring.rebound import Schedule, rebound
from casesplit.planning.design import Design
from casesplit.timeline.arrivals import Trials

_BOUNDS_KEPT = 1_000_000
_FINEST_STEP = 0.001
_WIDEST_LOG_RATIO = 7.0


class PersonTimeBounds:
    """Trials whose ratios of person-time round alike share their bounds.

    The step is the ratio's spread among the first trials, halved for the ratio up to a look, and at least 0.1%.
    It is counted from their mean, so that rounding hides no drift.
    """

    def __init__(self, design: Design, first: Trials) -> None:
        self._design = design
        logs = np.ma.array(_log_ratios(first), mask=np.tile(np.isinf(first.clock), 2))
        self._centre = logs.mean(axis=0).filled(np.log(design.plan.ratio))
        self._step = np.maximum(logs.std(axis=0).filled(0) * np.repeat([0.5, 1], len(design.bounds)), _FINEST_STEP)
        self._bounds = lru_cache(_BOUNDS_KEPT // len(design.bounds))(self._worked_out)

    def __call__(self, trials: Trials) -> Ints:
        """The success and the futility bounds, by trial and look."""
        steps = np.rint((_log_ratios(trials) - self._centre) / self._step).astype(np.int64)
        steps[np.tile(np.isinf(trials.clock), 2)] = 0
        return np.moveaxis(np.array([self._bounds(row.tobytes()) for row in steps]), 1, 0)

    def _worked_out(self, steps: bytes) -> Ints:
        ratios = np.exp(self._centre + np.frombuffer(steps, np.int64) * self._step)
        bounds = rebound(self._design, Schedule(self._design.bounds.cases, *np.split(ratios, 2)))
        return np.array([bounds.success, bounds.futility])


def _log_ratios(trials: Trials) -> Floats:
    """By trial: up to each look, and then since the look before."""
    vaccine, control = np.concatenate([np.cumsum(trials.years, axis=2), trials.years], axis=2)
    return floats(np.clip(np.log(vaccine / control), -_WIDEST_LOG_RATIO, _WIDEST_LOG_RATIO))
