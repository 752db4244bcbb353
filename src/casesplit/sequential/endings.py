"""Every split at which a trial can end, so that anything it reports can be averaged exactly.

A trial reaches v vaccine and c control cases with the chance K p^v (1 - p)^c, where p is the vaccine share of cases
and K is the number of orders of those cases that no earlier analysis stops (Girshick, Mosteller and Savage 1946).
K does not depend on VE, so it is counted once.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from casesplit.core import binomial
from casesplit.core.arrays import Bools, Floats, Ints, floats
from casesplit.core.errors import InputError
from casesplit.core.roots import solve_within
from casesplit.sequential.bounds import Bounds, control_cases
from casesplit.sequential.recursion import Paths

MAX_SPLITS = 500_000
_NODES = chebyshev.chebpts2(20)


class Splits(NamedTuple):
    """Case splits in the order of their `look`, from 0, and then of their `vaccine` cases. `log_orders` is log K."""

    look: Ints
    vaccine: Ints
    control: Ints
    log_orders: Floats

    def chances(self, share: float) -> Floats:
        """The chance of reaching each split, at that vaccine share of cases."""
        return floats(
            np.exp(self.log_orders + special.xlogy(self.vaccine, share) + special.xlog1py(self.control, -share))
        )


def _log_orders(bounds: Bounds, most: int) -> Iterator[Paths]:
    """At each analysis, log K for each vaccine count. Where analyses count control cases, the counts end at `most`."""
    first, logs = 0, np.zeros(1)
    for look, new_cases in enumerate(np.diff(bounds.cases, prepend=0).tolist()):
        if bounds.count == "all":
            for _ in range(new_cases):  # Pascal's triangle: the case is in one arm or the other
                logs = np.logaddexp(np.append(logs, -np.inf), np.append(-np.inf, logs))
        else:
            logs = np.append(logs, np.full(max(most + 1 - first - logs.size, 0), -np.inf))
            for _ in range(new_cases):  # any number of vaccine cases may come before a control case
                logs = np.logaddexp.accumulate(logs)
        yield Paths(first, logs)
        first, logs = Paths(first, logs).between(bounds.success[look], bounds.futility[look])


def _splits(bounds: Bounds, most: int, wanted: Callable[[int, Ints], Bools]) -> Splits:
    """The splits that a trial can reach, of those for which `wanted(look, vaccine cases)` is true."""
    by_look, size = [], 0
    for look, (first, logs) in enumerate(_log_orders(bounds, most)):
        vaccine = first + np.arange(logs.size)
        kept = wanted(look, vaccine) & (logs > -np.inf)
        by_look.append((np.full(kept.sum(), look), vaccine[kept], logs[kept]))
        size += int(kept.sum())
        if size > MAX_SPLITS:
            problem = f"the estimates would be summed over more than {MAX_SPLITS:,} splits, which is the limit"
            raise InputError(problem, "evaluate the plan with fewer analyses or checks for harm", "estimation")
    looks, vaccine, logs = map(np.concatenate, zip(*by_look, strict=True))
    return Splits(looks, vaccine, control_cases(bounds.cases[looks], vaccine, bounds.count), logs)


def endings(bounds: Bounds, most: int) -> Splits:
    """The splits at which a trial ends, if it obeys every boundary. They have at `most` so many vaccine cases."""
    return _splits(
        bounds, most, lambda look, vaccine: (vaccine <= bounds.success[look]) | (vaccine >= bounds.futility[look])
    )


class _StagewiseOrder:
    """How likely an outcome is to be better than each of `ends`, for a trial that stops at `bounds`."""

    def __init__(self, bounds: Bounds, ends: Splits) -> None:
        highest = bounds.success.copy()
        np.maximum.at(highest, ends.look, ends.vaccine)
        most = int(highest.max())
        splits = _splits(bounds, most, lambda look, vaccine: vaccine <= highest[look])
        self._cases, self._log_orders = floats([splits.vaccine, splits.control]), splits.log_orders
        self._succeeds = splits.vaccine <= bounds.success[splits.look]
        self._look_starts = splits.look.searchsorted(ends.look)
        self._places = np.searchsorted(splits.look * (most + 1) + splits.vaccine, ends.look * (most + 1) + ends.vaccine)

    def better_and_same(self, log_odds: Floats) -> tuple[Floats, Floats]:
        """The chances of a better outcome and of the same one: a row for each log odds, a column for each ending."""
        log_shares = special.log_expit(np.column_stack([log_odds, -log_odds]))
        chances = np.exp(self._log_orders + log_shares @ self._cases)
        successes = chances * self._succeeds
        before, successes_before = chances.cumsum(axis=1) - chances, successes.cumsum(axis=1) - successes
        fewer_at_this_look = before[:, self._places] - before[:, self._look_starts]
        return successes_before[:, self._look_starts] + fewer_at_this_look, chances[:, self._places]


def stagewise_log_odds(ends: Splits, binding: Bounds, obeyed: Bounds, level: float) -> Floats:
    """What `adjusted.stagewise` gives for one split, for all of `ends` at once, as log odds of a vaccine case.

    The rows are the median-unbiased estimate, the limit that favours the vaccine, and the other limit. The first and
    last allow only for the `binding` boundaries, and the second for all that may be `obeyed`.

    The three equations are evaluated on one grid for every split. Each is then solved on the polynomial through the
    panel of the grid that holds its root, which is right to about eight decimals.
    """
    tail, cases = (1 - level) / 2, int((ends.vaccine + ends.control).max())
    binding_order, obeyed_order = _StagewiseOrder(binding, ends), _StagewiseOrder(obeyed, ends)

    def excess(log_odds: Floats) -> Floats:
        """Rises through zero at each estimate, then at each hopeful limit, then at each cautious one."""
        better, same = binding_order.better_and_same(log_odds)
        better_if_obeyed, _ = obeyed_order.better_and_same(log_odds)
        return np.hstack([0.5 - better - same / 2, 1 - tail - better_if_obeyed, tail - better - same])

    farthest = np.log(cases / tail) + 1  # beyond it, an arm is all but sure to have no case
    cuts = np.unique(np.clip(binomial.log_odds_cuts(cases), -farthest, farthest))
    roots = np.where(excess(cuts[:1])[0] > 0, -np.inf, np.inf)
    for start, end in pairwise(cuts):
        middle, half = (start + end) / 2, (end - start) / 2
        values = excess(middle + half * _NODES)
        if (here := (roots == np.inf) & (values[-1] > 0)).any():
            roots[here] = middle + half * _polynomial_roots(values[:, here])
    return floats(roots.reshape(3, -1))


def _polynomial_roots(values: Floats) -> Floats:
    """Where, from -1 to 1, the polynomial through each column of rising `values` at the nodes is zero."""
    coefficients = chebyshev.chebfit(_NODES, values, _NODES.size - 1)

    def polynomial(x: Floats, columns: Floats) -> Floats:
        return floats(chebyshev.chebval(x, coefficients[:, columns.astype(int)], tensor=False))

    return floats(np.clip(solve_within(polynomial, floats(np.arange(values.shape[1])), -1, 1), -1, 1))
