"""A proven lower bound on the expected cases, by Lagrangian duality.

Put a price on alpha and on beta. Backward induction then finds the rule with the least expected cases plus
priced errors, among all rules with these analyses. Any rule that keeps both limits has at least that cost less the
price of the limits, whatever the prices. Futility is taken as binding and counts outside the band as free; each
can only lower the bound.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from casesplit.core.arrays import Floats, Ints
from casesplit.designs.optimal.problem import Problem, recursion
from casesplit.sequential.bounds import Bounds, control_cases, most_vaccine
from casesplit.sequential.recursion import Paths


class _Look(NamedTuple):
    """An analysis's counts, from `first`. `null` and `target` are each count's likelihoods, scaled to sum to 1."""

    cases: int
    first: int
    null: Floats
    target: Floats
    success_barred: Floats  # 0 or infinity
    may_stop: bool


class Relaxation:
    """The design problem with prices on alpha and beta in place of limits, for analyses at these `cases`."""

    def __init__(self, problem: Problem, cases: Ints) -> None:
        self._problem, self._cases = problem, cases
        null, target = problem.shares
        self._looks = []
        for look, total in enumerate(cases.tolist()):
            first, size = problem.band(total, total)
            counts = np.arange(first, first + size)
            controls = control_cases(cases[look], counts, problem.plan.count)
            log_odds = counts * np.log(target / null) + controls * np.log((1 - target) / (1 - null))
            barred = np.where(counts > problem.highest_success(look, total), np.inf, 0)
            likelihoods = special.expit(-log_odds), special.expit(log_odds)
            self._looks.append(_Look(total, first, *likelihoods, barred, bool(problem.may_stop(look, total))))

    def solve(self, prices: Floats) -> tuple[float, Bounds]:
        """The lower bound at these prices, and boundaries close to the rule that attains it."""
        problem = self._problem
        alpha_price, beta_price = prices
        success, futility = [], []
        costs: list[Paths] = []  # still to come, under the null and under the target
        later = 0
        nones = (most_vaccine(self._cases, problem.plan.count) + 1).tolist()
        for (total, first, null, target, barred, may_stop), none in zip(self._looks[::-1], nones[::-1], strict=True):
            if costs:
                null_cost, target_cost = self._onward(costs, later - total, first, null.size)
            else:  # to go on from the final analysis is to fail
                null_cost, target_cost = np.zeros(null.size), np.full(null.size, beta_price)
            going = null * null_cost + target * target_cost
            stopping = target * beta_price if may_stop else going
            succeed = null * alpha_price + barred < np.minimum(going, stopping)
            stop = ~succeed & (stopping < going)
            null_cost[succeed], target_cost[succeed] = alpha_price, 0
            null_cost[stop], target_cost[stop] = 0, beta_price
            costs, later = [Paths(first, null_cost), Paths(first, target_cost)], total
            success.append(first + int(succeed.nonzero()[0][-1]) if succeed.any() else -1)
            futility.append(first + int(stop.argmax()) if stop.any() else none)
        cost = sum(float(values[0]) for values in self._onward(costs, later, 0, 1))
        return cost - float(prices @ problem.limits), problem.bounds(self._cases, success[::-1], futility[::-1])

    def _onward(self, costs: list[Paths], cases: int, first: int, size: int) -> list[Floats]:
        """Under each hypothesis, the expected cost from each count of going on for `cases` more."""
        hypotheses = zip(costs, self._problem.shares, self._problem.weights, strict=True)
        return [
            weight * cases + recursion(cost, [cases], share, self._problem.plan.count, first, size, backwards=True)[0]
            for cost, share, weight in hypotheses
        ]

    def best(self, start: Floats, evaluations: int) -> tuple[float, Floats]:
        """The highest lower bound found, and its prices."""
        from scipy.optimize import minimize

        simplex = np.log(start) + np.array([[0, 0], [0.5, 0], [0, 0.5]])
        options = {"initial_simplex": simplex, "maxfev": evaluations, "xatol": 1e-3, "fatol": 1e-3}
        limits = [(simplex.min() - 20, simplex.max() + 12)] * 2
        optimum = minimize(
            lambda logs: -self.solve(np.exp(logs))[0], simplex[0], method="Nelder-Mead", bounds=limits, options=options
        )
        return -float(optimum.fun), np.exp(optimum.x)
