"""Several nulls on one endpoint, tested in rising order: non-inferiority, say, and then superiority.

Each look has one interval, whose lower limit is held against every null. A false claim needs the lowest true null
to be ruled out, so the overall alpha is at most the largest single one.
"""

import numpy as np

from casesplit.core.arrays import Floats
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.levels import SplitTest, Statistic
from casesplit.sequential.schedule import Schedule
from casesplit.sequential.spending import Budget, spend


def margin_bounds(null: float, statistic: Statistic, schedule: Schedule, levels: Floats, alpha: float) -> Bounds:
    """At the looks' nominal levels. Counts fall differently at another null, so they stop short of passing `alpha`."""
    bounds = schedule.bounds(SplitTest(statistic, null, schedule).bounds(np.nan_to_num(levels), schedule.most))
    if statistic != "exact" or schedule.as_written:
        return bounds
    budget = Budget(np.full(len(schedule), alpha), schedule.shares(null))
    return spend(bounds, alpha=budget, beta=None, binding=False, only_cut=True)
