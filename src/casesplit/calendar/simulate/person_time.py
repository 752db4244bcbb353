"""Each arm's person-time in simulated trials, and groups of trials that are alike enough to share boundaries."""

import numpy as np

from casesplit.accrual.curves import cumulative, curves
from casesplit.accrual.population import StudyPopulation
from casesplit.calendar.simulate.cases import CaseTimes
from casesplit.calendar.simulate.order_statistics import count_by
from casesplit.core.arrays import Bools, Floats, Ints, floats
from casesplit.survival.risk_sets import count_at_most

_ROUNDS = 4  # more hardly change which trials succeed
_FINEST_STEP = 0.001  # clusters whose ratios are within 0.1% are one
_WIDEST_LOG_RATIO = 7.0


def log_ratios(years: Floats, performed: Bools) -> Floats:
    """By trial and analysis, the log of the cumulative exposure ratio; NaN where the analysis is not `performed`.

    `years` are cumulative, by arm, trial and analysis.
    """
    vaccine, control = np.maximum(years, 1e-12)
    return np.where(performed, np.clip(np.log(vaccine / control), -_WIDEST_LOG_RATIO, _WIDEST_LOG_RATIO), np.nan)


class RatioClusters:
    """Groups of trials with like exposure ratios, found by k-means among the `first` trials' log ratios.

    So the work is the same however widely the ratios vary, and sharing hides no drift in them. `ratios` are by cluster
    and analysis.
    """

    def __init__(self, first: Floats, most: int, planned_ratio: float) -> None:
        self._usual = np.ma.masked_invalid(first).mean(axis=0).filled(np.log(planned_ratio))
        logs = np.nan_to_num(first - self._usual)
        self._centres = logs[:most].copy()
        for _ in range(_ROUNDS):
            nearest, sums = self._nearest(logs), np.zeros_like(self._centres)
            np.add.at(sums, nearest, logs)
            sizes = np.bincount(nearest, minlength=len(sums))
            self._centres = sums[sizes > 0] / sizes[sizes > 0, None]
        self._centres = np.unique(np.rint(self._centres / _FINEST_STEP), axis=0) * _FINEST_STEP
        self.ratios = floats(np.exp(self._usual + self._centres))

    def of(self, logs: Floats) -> Ints:
        """Each trial's cluster."""
        return self._nearest(np.nan_to_num(logs - self._usual))

    def _nearest(self, departures: Floats) -> Ints:
        closeness = departures @ self._centres.T
        closeness -= (self._centres**2).sum(axis=1) / 2
        return np.asarray(closeness.argmax(axis=1))


class PersonYears:
    """The person-years of an endpoint's two arms, as expected given the case times."""

    def __init__(self, people: StudyPopulation) -> None:
        self._curves = curves(people)
        self._sizes = people.sizes(people.enrolled(1)).sum(axis=1)

    def __call__(self, times: CaseTimes, months: Floats) -> Floats:
        """By arm, trial and analysis. Each person adds the expected years up to that month, or up to their onset."""
        years = np.empty((2, *months.shape))
        for arm, onsets in enumerate((times.vaccine, times.control)):
            ill = count_by(onsets, months)
            onsets = np.minimum(onsets, months.max(axis=1, keepdims=True))  # later ones add nothing
            of_cases = np.take_along_axis(cumulative(self._years_per_person(arm, onsets, times.nodes)), ill, 1)
            years[arm] = of_cases + (self._sizes[arm] - ill) * self._years_per_person(arm, months, times.nodes)
        return years

    def _years_per_person(self, arm: int, months: Floats, nodes: Ints) -> Floats:
        """One person's expected years at risk in that arm by each of `months`, at each trial's node."""
        grid, table = self._curves.months, self._curves.exposure[arm]
        latest = months.max(initial=grid[1])
        reached = count_at_most(grid[grid <= latest], months.ravel(), latest).reshape(months.shape)
        step = np.minimum(reached - 1, len(grid) - 2, dtype=np.int64)
        part = (months - grid.take(step)) / np.diff(grid).take(step)
        step += (nodes * len(grid))[:, None]
        return floats(table.take(step) * (1 - part) + table.take(step + 1) * part)
