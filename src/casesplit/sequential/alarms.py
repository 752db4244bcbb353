"""A harm bound that watches a test's own cases, folded into that test's bounds."""

from typing import NamedTuple

import numpy as np

from casesplit.core.arrays import Bools, Ints
from casesplit.sequential.bounds import Bounds


class Watched(NamedTuple):
    """`bounds` has a further look, which can only stop the trial, for each check that may raise an alarm.

    `checks` marks those, and `looks` gives the test's own look, from 0, that each entry is or comes before.
    """

    bounds: Bounds
    checks: Bools
    looks: Ints


def watched(bounds: Bounds, cases: Ints, alarms: Ints) -> Watched:
    """The alarm sounds at `alarms` or more vaccine cases among `cases`, which rise one at a time."""
    # Where the bound has just risen with the case, no trial can newly reach it.
    matters = (alarms <= cases) & (np.diff(alarms, prepend=alarms[:1]) <= 0)
    cases, alarms = cases[matters], alarms[matters]
    if bounds.count == "control":
        # A path meets the bound while it has this many control cases, so before the next one.
        cases = np.maximum(cases - alarms + 1, 1)
    kept = cases <= bounds.cases[-1]
    cases, alarms = cases[kept], alarms[kept]
    places = bounds.cases.searchsorted(cases)
    merged = Bounds(
        np.insert(bounds.cases, places, cases),
        np.insert(bounds.success, places, -1),
        np.insert(bounds.futility, places, alarms),
        bounds.count,
    )
    checks = np.insert(np.zeros(len(bounds), dtype=bool), places, True)
    return Watched(merged, checks, np.insert(np.arange(len(bounds)), places, places))
