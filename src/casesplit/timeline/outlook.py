"""The predictive distribution of a blinded trial's coming cases, by quadrature."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from casesplit.core.arrays import Floats, Ints, floats
from casesplit.planning.scenario import DAYS_A_MONTH
from casesplit.timeline.curves import entry_cohorts, follow, normal_weights, running, time_grid
from casesplit.timeline.population import Hazard

_COHORTS = 12
_STEP = 0.015
_WIDEST_SCORE = 4.5
_MOST_NODES = 513


@dataclass(frozen=True, eq=False)
class Outlook:
    """Each of `people` is a case by `months` after the cut with chance `risk`, at each node of the rate."""

    people: int
    months: Floats
    weights: Floats
    risk: Floats

    def chance(self, more: Ints, index: Ints) -> Floats:
        """Of at least `more` further cases by `months[index]`."""
        tails = special.betainc(more, np.maximum(self.people - more + 1, 1), self.risk[:, index])
        return np.where(more <= self.people, np.minimum(np.tensordot(self.weights, tails, 1), 1), 0)

    def ever(self, more: Ints) -> Floats:
        return self.chance(more, np.full(more.shape, -1))

    def quantiles(self, more: Ints, levels: Floats) -> Floats:
        """Months from the cut until `more` further cases, by count and level; infinite if that may never come."""
        counts, wanted = np.broadcast_arrays(more[:, None], levels)
        before, after = np.zeros(counts.shape, np.int64), np.full(counts.shape, len(self.months) - 1)
        low, high = np.zeros(counts.shape), self.chance(counts, after)
        possible = high >= wanted
        while (after - before > 1).any():
            middle = (before + after) // 2
            chance = self.chance(counts, middle)
            early = chance < wanted
            before, after = np.where(early, middle, before), np.where(early, after, middle)
            low, high = np.where(early, chance, low), np.where(early, high, chance)
        part = (wanted - low) / np.maximum(high - low, 1e-200)
        return floats(
            np.where(possible, self.months[before] + part * (self.months[after] - self.months[before]), np.inf)
        )


@dataclass(frozen=True, eq=False)
class RiskSet:
    """`now` people are at risk at the cut, and `arrived` more will have become so by each of `days` after it."""

    now: int
    days: Floats
    arrived: Floats
    dropout_rate: float


def outlook(risk_set: RiskSet, curve: Hazard, shape: float, years: float, most: int, horizon: float) -> Outlook:
    """The yearly hazard is `curve` times a gamma(`shape`, `years`) rate. Counts up to `most` may be asked about."""
    entry, coming = risk_set.days / DAYS_A_MONTH, round(risk_set.arrived[-1])
    months = time_grid(0, horizon, [curve.starts, entry[[0, -1]]], _STEP)
    # Nodes lie closer together than the spread of the count at any one rate.
    nodes = min(33 + int(12 * np.sqrt(most * special.polygamma(1, shape))), _MOST_NODES)
    scores = np.linspace(-_WIDEST_SCORE, _WIDEST_SCORE, nodes)
    rates = special.gammaincinv(shape, special.ndtr(scores)) / years

    groups = [(risk_set.now, np.ones((1, len(months) - 1)))]
    if coming:
        groups.append((coming, entry_cohorts(entry, risk_set.arrived / risk_set.arrived[-1], months, _COHORTS)[0]))
    cases = np.zeros((nodes, len(months) - 1))
    for size, present in groups:
        hazard, time = present * curve.between(months), present * np.diff(months) / 12
        cases += size * floats([follow(rate * hazard, risk_set.dropout_rate * time, time)[0] for rate in rates])
    people = risk_set.now + coming
    return Outlook(people, months, normal_weights(scores), np.minimum(running(cases) / max(people, 1), 1))
