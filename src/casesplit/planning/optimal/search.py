"""The search for an optimal design. It is deterministic, and every design that it keeps is checked exactly.

From each of several timings: backward induction gives prices and first bounds; descent at those prices, which
follow the errors, moves the looks and bounds; and combined changes then use up what alpha and beta are left.
"""

from functools import cache

import numpy as np

from casesplit.core.arrays import Floats, Ints
from casesplit.core.progress import Progress
from casesplit.planning.case_count import cap_too_low, least_possible, single_look, smallest_single_look, tooth
from casesplit.planning.compilation import futility_looks, looks_for, rises
from casesplit.planning.optimal.combining import descend_within, promising
from casesplit.planning.optimal.dual import Relaxation
from casesplit.planning.optimal.moves import descend
from casesplit.planning.optimal.problem import DEFAULT_MARGIN, Problem
from casesplit.planning.plan import Plan
from casesplit.sequential.bounds import MAX_CASES, Bounds

_FEW_LOOKS, _VERY_MANY_LOOKS = 12, 200
_OTHER_PRICES = [(1, 1), (1.25, 1), (1, 1.25), (0.8, 1), (1, 0.8)]
_MOST_RISES, _SLACK_STEPS = 24, 10
_NO_SLACK = 0.002


class _Search:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.best: Bounds | None = None
        self.fewest = np.inf
        self._figures: dict[bytes, Floats] = {}
        self._explored: set[bytes] = set()

    def figures(self, bounds: Bounds) -> Floats:
        key = _key(bounds)
        if key not in self._figures:
            figures = self._figures[key] = self.problem.figures(bounds)
            if self.problem.allows(figures) and figures[0] < self.fewest:
                self.best, self.fewest = bounds, figures[0]
        return self._figures[key]

    def follow_prices(self, bounds: Bounds, prices: Floats, rounds: int) -> tuple[Bounds, Floats]:
        """An error falls about as its price rises, so each price follows its error's excess, ever more gently."""
        widest = max(self.problem.cap // 100, 1)
        for step in range(rounds):
            bounds = descend(
                self.problem, bounds, prices, stride=max(widest >> (step * widest.bit_length() * 2 // rounds), 1)
            )
            excess = np.clip(self.figures(bounds)[1:] / self.problem.limits, 0.5, 2)
            prices = prices * excess ** (0.9 if step < rounds / 2 else 0.5)
        return bounds, prices

    def enter_limits(self, bounds: Bounds, prices: Floats) -> None:
        """Raise the price of whichever error is too high, by growing steps, until both limits hold."""
        for step in range(_MOST_RISES):
            over = self.figures(bounds)[1:] > self.problem.limits
            if not over.any():
                self.use_slack(bounds, prices)
                return
            prices = prices * np.where(over, 1 + 0.005 * 1.35**step, 1)
            bounds = descend(self.problem, bounds, prices)

    def use_slack(self, bounds: Bounds, prices: Floats) -> None:
        """Lower the price of the error with more to spare, so that the best bargains are taken first."""
        for step in range(_SLACK_STEPS):
            slack = 1 - self.figures(bounds)[1:] / self.problem.limits
            if slack.min() < 0 or slack.max() < _NO_SLACK:
                return
            prices = prices / (1 + 0.02 * 1.7**step * slack / slack.max())
            bounds = descend_within(self.problem, bounds, self.figures(bounds), prices)
        self.figures(bounds)

    def polish(self, centre: Bounds, prices: Floats, rounds: int, tries: int) -> None:
        def score(bounds: Bounds) -> float:
            figures = self.figures(bounds)
            return float(figures[0] + 5 * np.maximum(figures[1:] - self.problem.limits, 0) @ prices)

        for _ in range(rounds):
            self._explored.add(_key(centre))
            near = promising(self.problem, centre, self.figures(centre), prices, tries)
            fresh = [bounds for bounds in sorted(near, key=score) if _key(bounds) not in self._explored]
            if not fresh:
                return
            centre = fresh[0]


def _key(bounds: Bounds) -> bytes:
    return bounds.cases.tobytes() + bounds.success.tobytes() + bounds.futility.tobytes()


def _best_totals(plan: Plan, cap: int, single: int) -> list[Ints]:
    """With the timing fixed, the totals whose lower bounds are least, and one at which a single look would do."""
    problem = Problem(plan, cap, futility_looks(plan, looks_for(plan, cap).size), free_timing=False)

    @cache
    def lower_bound(total: int) -> float:
        cases = looks_for(plan, total)
        return Relaxation(problem, cases).best(_first_prices(problem, single), 30)[0] if rises(cases) else np.inf

    coarse = np.geomspace(min(least_possible(plan), cap), min(cap, 3 * single), 12).round().astype(int).tolist()
    centre = min(coarse, key=lower_bound)
    near = np.linspace(max(0.9 * centre, coarse[0]), min(1.1 * centre, cap), 40).round().astype(int).tolist()
    totals = [*sorted(sorted(set(near)), key=lower_bound)[:10], min(single, cap)]
    return [looks_for(plan, total) for total in totals if lower_bound(total) < np.inf] or [looks_for(plan, cap)]


def _first_prices(problem: Problem, single: int) -> Floats:
    return single / 4 / problem.limits


def _starting_looks(plan: Plan, cap: int, single: int) -> list[Ints]:
    if not isinstance(plan.looks, int) or (plan.timing and plan.cases):
        return [looks_for(plan, cap)]
    if plan.timing:
        return _best_totals(plan, cap, single)
    looks, steps = plan.looks, np.arange(plan.looks)
    # Beyond some size a higher cap no longer helps, so the last look starts no further out than that.
    last = cap if plan.cases else min(cap, max(round(single * (1.1 + 0.1 * np.log(looks))), looks))
    starts = []
    for first, bend in ((0.9, 1.15), (0.75, 1.3), (1.05, 1.15), (0.9, 1.4), (0.75, 1.0), (1.05, 1.4)):
        earliest = min(first * 0.75 / looks**0.65 * single / last, 0.9)
        fractions = earliest + (1 - earliest) * (steps / (looks - 1)) ** bend if looks > 1 else np.ones(1)
        spare = np.maximum.accumulate(np.round(fractions * last).astype(np.int64) - steps)
        starts.append(np.clip(spare, 1, last - looks + 1) + steps)
    return starts[: 6 if looks <= 6 else 2 if looks <= _FEW_LOOKS else 1]


def _plain_design(plan: Plan, cases: Ints, single: int) -> Bounds:
    """A one-look test among these looks, which the search can fall back on."""
    bounds, power = single_look(plan, cases)
    look = int(np.argmax(power >= plan.power)) if cases[-1] >= single else cases.size - 1
    return Bounds.of(cases, np.where(np.arange(cases.size) == look, bounds, -1))


def _search(plan: Plan, cap: int, single: int, progress: Progress) -> tuple[Bounds, float] | None:
    starts = _starting_looks(plan, cap, single)
    looks = starts[0].size
    if not rises(starts[0]):
        return None
    free = isinstance(plan.looks, int) and not plan.timing
    problem = Problem(plan, cap, futility_looks(plan, looks), free_timing=free)
    search, few = _Search(problem), looks <= _FEW_LOOKS
    ends_at_single = (
        np.arange(single - looks + 1, single + 1) if free and not plan.cases and looks <= single <= cap else starts[-1]
    )
    search.figures(_plain_design(plan, ends_at_single, single))
    lower_bound, dual_prices = Relaxation(problem, starts[0]).best(_first_prices(problem, single), 50)
    if len(starts) == 1 and not free and lower_bound > cap:
        return None
    prices = np.minimum(dual_prices, 4 * single / problem.limits)
    for index, cases in enumerate(starts):
        progress((index + 0.3) / (len(starts) + 1))
        bounds, prices = search.follow_prices(Relaxation(problem, cases).solve(prices)[1], prices, rounds=10)
        search.enter_limits(bounds, prices)
        progress((index + 0.7) / (len(starts) + 1))
        search.polish(bounds, prices, rounds=4 if few else 3, tries=40 if few else 8)
    for attempt, scale in enumerate(_OTHER_PRICES if looks <= _VERY_MANY_LOOKS else []):
        progress((len(starts) + attempt / len(_OTHER_PRICES)) / (len(starts) + 1))
        if search.best is not None:
            search.enter_limits(descend(problem, search.best, prices * scale), prices * scale)
            search.polish(search.best, prices * scale, rounds=3 if few else 2, tries=40 if few else 6)
    if search.best is None:
        return None
    search.use_slack(search.best, prices)
    best = _with_spare_alpha_used(problem, search.best)
    if not np.array_equal(best.cases, starts[0]):
        lower_bound = Relaxation(problem, best.cases).best(dual_prices, 80)[0]
    return best, max(lower_bound, float(best.cases[0]))


def _with_spare_alpha_used(problem: Problem, bounds: Bounds) -> Bounds:
    """A higher final bound adds power and no cases."""
    while bounds.success[-1] < problem.ceiling[bounds.cases[-1]]:
        raised = Bounds.of(bounds.cases, bounds.success + (bounds.cases == bounds.cases[-1]), bounds.futility)
        alpha, before = (problem.figures(candidate)[1] for candidate in (raised, bounds))
        if not before < alpha <= problem.limits[0]:
            break
        bounds = raised
    return bounds


def optimal_bounds(plan: Plan, progress: Progress) -> tuple[Bounds, float]:
    """The best bounds found, and a proven lower bound on the expected cases of any rule with their looks."""
    single = smallest_single_look(plan)
    fewest = plan.looks if isinstance(plan.looks, int) else plan.min_cases or 1
    default_cap = max(min(int(np.ceil(single * (1 + DEFAULT_MARGIN) - 1e-9)), MAX_CASES), fewest)
    cap = plan.total or plan.max_cases or default_cap
    if cap >= least_possible(plan) and (found := _search(plan, cap, single, progress)):
        return found
    key = "looks" if isinstance(plan.looks, tuple) else "cases" if plan.cases else "max_cases"
    totals = np.arange(max(cap + 1, single), max(cap, single) + 4 * tooth(plan) + 2)
    raise cap_too_low(plan, key, cap, int(totals[np.argmax(single_look(plan, totals)[1] >= plan.power)]))
