"""Whole trials, simulated and decided as `monitor` would decide them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from casesplit.accrual.trial import TrialScenario
from casesplit.calendar.simulate.analyses import AnalysisTiming, SimulatedAnalyses, analyses_at
from casesplit.calendar.simulate.boundaries import Crossings, SimulatedTest
from casesplit.calendar.simulate.cases import CaseTimes, SimulatedCases
from casesplit.calendar.simulate.followers import SimulatedFollower
from casesplit.calendar.simulate.order_statistics import first_alarm, nth
from casesplit.calendar.simulate.person_time import PersonYears
from casesplit.core.arrays import Bools, Floats, Ints, floats
from casesplit.core.errors import InputError, option, quoted, quoted_list
from casesplit.designs.trial_solved import SolvedTrial
from casesplit.sequential.multiplicity import Graph, Rejections

_SAME_WEIGHT = 1e-11  # weights are kept to 12 places
_FIRST_BATCH = 256  # small, since it is drawn several times over while the cases that a trial needs are learnt


class Ending(IntEnum):
    """How an endpoint ends. `FUTILITY` is any end without a claim that is none of the others."""

    SUCCESS, FUTILITY, HARM, NOT_TESTED, UNDECIDED = range(5)


@dataclass(frozen=True, eq=False)
class Batch:
    """By trial and endpoint: how it ends, the month of its claim, and that after which it takes no look.

    `looks` are as if nothing had stopped the trial. `harm` is when each endpoint's harm bound is crossed,
    and `end` when each trial has no look to come that could make a claim.
    """

    looks: Mapping[str, SimulatedAnalyses]
    ending: Ints
    claimed: Floats
    closed: Floats
    harm: Floats
    end: Floats


def rejections(graph: Graph, crossings: list[Crossings], closed: Floats) -> Rejections:
    """The graphical test of each trial, in months. An analysis after an endpoint is `closed` does not count."""

    def first_crossing(node: int, trials: Ints, weights: Floats, since: Floats) -> Floats:
        months, has_alpha = np.full(trials.size, np.inf), weights > 0
        possible = graph.possible_weights[node]
        alphas = np.minimum(possible.searchsorted(weights[has_alpha] - _SAME_WEIGHT), possible.size - 1)
        months[has_alpha] = crossings[node].at(trials[has_alpha], alphas, since[has_alpha])
        return floats(np.where(months <= closed[trials, node], months, np.inf))

    return graph.rejections(first_crossing, len(closed))


class SimulatedTrial:
    """Simulates a whole trial, and decides it by the plan's rules and graphical test.

    Without `obey_futility`, only binding futility stops anything. With `person_time`, the rules see each analysis's
    exposure ratio. An early stop of `stop_on` ends the trial, but brings no other endpoint an extra analysis, which
    would inflate the type I error.
    """

    def __init__(
        self,
        trial: SolvedTrial,
        scenario: TrialScenario,
        *,
        obey_futility: bool = True,
        stop_on: str | None = None,
        person_time: bool = False,
    ) -> None:
        self._trial, self._obey_futility, self._stop_on = trial, obey_futility, stop_on
        self._names, endpoints = list(trial.designs), trial.plan.endpoints
        self._leaders = {name: endpoint.keys.follows for name, endpoint in endpoints.items() if endpoint.keys.follows}
        people = {name: scenario.comparison(name)[0] for name in self._names}
        timings = {name: AnalysisTiming(design, people[name]) for name, design in trial.designs.items()}
        _require_simulable(trial, timings, stop_on, person_time)
        self._years = {name: PersonYears(people[name]) for name in self._names if person_time}
        self._timings = {name: timing for name, timing in timings.items() if name not in self._leaders}
        self.dates = sorted({month for timing in self._timings.values() for month in timing.dates})
        until = {name: max(timing.dates, default=0) for name, timing in self._timings.items()}
        self._cases = SimulatedCases(scenario, trial.designs, until)
        look_back = trial.graph.look_back
        self._tests = {
            name: SimulatedTest(trial.designs[name], people[name], trial.alphas[name], look_back)
            for name in self._timings
        }
        self._followers = {
            name: SimulatedFollower(
                trial.designs[name], people[name], trial.alphas[name], look_back, self._tests[leader]
            )
            for name, leader in self._leaders.items()
        }
        # By endpoint with a harm boundary: the endpoint whose cases it counts, and the boundary at every case.
        self._watched: dict[str, tuple[str, Ints]] = {}
        for name, design in trial.designs.items():
            if obey_futility and (rule := design.harm):
                watched = name if rule.counts_primary else endpoints[name].keys.harm_cases
                if watched:
                    self._watched[name] = watched, rule.at_least(np.arange(1, rule.cases[-1] + 1))
        arms = [set(scenario.arms(name)) for name in endpoints]
        families = [endpoint.family for endpoint in endpoints.values()]
        self._same_arm = np.array([[bool(arm & other) for other in arms] for arm in arms])
        self._same_family = np.array([[family == other for other in families] for family in families])

    def batches(self, trials: int, seed: int) -> Iterator[Batch]:
        """So many simulated trials, in batches that fit the processor's cache."""
        random, done = np.random.Generator(np.random.SFC64(seed)), 0
        while done < trials:
            size = min(self._cases.trials_at_once, trials - done, max(done * 4, _FIRST_BATCH))
            looks, harm = self._cases.draw(random, size, self._analyse)
            crossings = [self._crossings(name, looks) for name in looks]
            batch = self._decided(looks, crossings, harm, np.full(size, np.inf))
            if self._stop_on:
                node = self._names.index(self._stop_on)
                month = np.minimum(batch.claimed[:, node], batch.closed[:, node])
                early = np.where(month < looks[self._stop_on].last_month, month, np.inf)
                batch = self._decided(looks, crossings, harm, early)
            yield batch
            done += size

    def _crossings(self, name: str, looks: Mapping[str, SimulatedAnalyses]) -> Crossings:
        if name in self._followers:
            return self._followers[name].following(looks[name], looks[self._leaders[name]])
        return self._tests[name](looks[name])

    def _analyse(
        self, times: Mapping[str, CaseTimes]
    ) -> tuple[tuple[dict[str, SimulatedAnalyses], Floats], dict[str, Floats]]:
        """The looks and the harm signals, and up to when they needed each endpoint's cases."""
        by_name = {name: timing(times[name]) for name, timing in self._timings.items()}
        for name, leader in self._leaders.items():
            leading = by_name[leader]
            by_name[name] = analyses_at(
                times[name], leading.month, leading.due, leading.final, self._trial.designs[name].bounds.count
            )
        for name, years in self._years.items():
            months = np.where(by_name[name].month < np.inf, by_name[name].month, 0)
            by_name[name] = replace(by_name[name], years=years(times[name], months))
        looks = {name: by_name[name] for name in self._names}
        until = {name: analyses.last_month for name, analyses in looks.items()}
        last = np.max(list(until.values()), axis=0)
        harm = np.full((last.size, len(self._names)), np.inf)
        for name, (watched, bounds) in self._watched.items():
            both = times[watched].both
            alarm = first_alarm(times[watched].vaccine, both, bounds)
            harm[:, self._names.index(name)] = np.where(alarm <= np.minimum(last, self._cases.horizon), alarm, np.inf)
            until[watched] = np.maximum(until[watched], np.minimum(nth(both, np.array([bounds.size - 1]))[:, 0], last))
        return (looks, harm), until

    def _decided(
        self, looks: Mapping[str, SimulatedAnalyses], crossings: list[Crossings], harm: Floats, stop: Floats
    ) -> Batch:
        """How each endpoint ends, by the graphical test, when no analysis counts after its trial's month `stop`."""
        futile = {
            name: crossed.futility if self._obey_futility or self._trial.designs[name].binding else np.inf
            for name, crossed in zip(looks, crossings, strict=True)
        }
        ends = [
            np.minimum(np.minimum(analyses.last_month, futile[name]), futile[self._leaders.get(name, name)])
            for name, analyses in looks.items()
        ]
        # Harm ends every endpoint of its arm, and comes before a look at the same case.
        alarm = _among_related(self._same_arm, harm, np.min)
        closed = np.minimum(np.transpose(ends), np.nextafter(alarm, 0, where=alarm < np.inf, out=alarm.copy()))
        closed = np.minimum(closed, stop[:, None])
        claimed, crossed, weights = rejections(self._trial.graph, crossings, closed)
        has_crossed, has_alpha = crossed < np.inf, weights > 0
        # A family ends when each of its endpoints that has alpha has crossed or closed. A later alarm is never seen.
        family_end = _among_related(
            self._same_family, np.where(has_crossed, crossed, np.where(has_alpha, closed, 0)), np.max
        )
        arm_end = np.minimum(_among_related(self._same_arm, np.minimum(crossed, closed), np.max), family_end)
        harmed = (alarm < np.inf) & (alarm <= np.nextafter(arm_end, np.inf))
        co_primary = list(self._trial.graph.co_primary)
        has_alpha[:, co_primary] = has_alpha[:, co_primary].any(axis=1, keepdims=True)
        reasons = [claimed < np.inf, harmed, ~has_alpha, (closed == np.inf) & (family_end == np.inf)]
        ending = np.select(reasons, [Ending.SUCCESS, Ending.HARM, Ending.NOT_TESTED, Ending.UNDECIDED], Ending.FUTILITY)
        return Batch(looks, ending, claimed, closed, np.where(harmed, harm, np.inf), family_end.max(axis=1))


def _among_related(related: Bools, values: Floats, pick: Callable[..., Floats]) -> Floats:
    """By trial and endpoint: what `pick`, such as np.min, gives of the `values` of the endpoints `related` to it."""
    groups, which = np.unique(related, axis=0, return_inverse=True)
    return floats(np.column_stack([pick(values[:, group], axis=1) for group in groups])[:, which.ravel()])


def _require_simulable(
    trial: SolvedTrial, timings: Mapping[str, AnalysisTiming], stop_on: str | None, person_time: bool
) -> None:
    """Refuse what the simulator cannot do, and a `stop_on` that starts with no alpha."""
    plan = trial.plan
    for name, endpoint in plan.endpoints.items():
        if endpoint.plan.clusters and len(plan.endpoints) > 1:
            raise InputError("a whole trial that randomises clusters cannot be simulated", field="clusters")
        if person_time and endpoint.keys.follows:
            problem = f"{option('person_time')} cannot go with follows, which {quoted(name)} has"
            raise InputError(problem, "simulate the trial at its planned ratios", "person_time")
        if endpoint.keys.follows and endpoint.plan.looks == "every":
            problem = f"{quoted(name)} follows an endpoint that is tested at every case, which cannot be simulated"
            raise InputError(problem, "simulate the plan without it", "follows")
        if (leader := endpoint.keys.follows) and not set(timings[name].dates) <= set(timings[leader].dates):
            problem = f"{quoted(name)} follows {quoted(leader)}, but has conditions or an analysis_at of its own"
            raise InputError(problem, f"give them to {quoted(leader)}", "follows")
    with_alpha = [name for name, share in zip(plan.endpoints, trial.graph.initial_weights, strict=True) if share]
    if stop_on is not None and stop_on not in with_alpha:
        remedy = f"name an endpoint that starts with alpha: {quoted_list(with_alpha)}"
        raise InputError(f"stop_on is {quoted(stop_on)}", remedy, "stop_on")
