"""Keeping count of simulated trials, in bounded memory."""

import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from casesplit.accrual.ranges import LEVELS, MAX_LOOKS_DATED, Histogram
from casesplit.accrual.trial import TrialScenario
from casesplit.calendar.simulate.analyses import SimulatedAnalyses
from casesplit.calendar.simulate.decisions import Ending, SimulatedTrial
from casesplit.core import checks
from casesplit.core.arrays import Floats, Ints, evenly_spaced, floats
from casesplit.core.errors import InputError, quoted
from casesplit.core.progress import Progress
from casesplit.designs.trial_design import TrialDesign
from casesplit.designs.trial_solved import SolvedTrial
from casesplit.sequential.bounds import MAX_CASES
from casesplit.sequential.schema import whole_if_so

DEFAULT_TRIALS = 100_000
MAX_TRIALS = 10**9
# The histogram's bins are laid over the months of the first trials, which must be enough to show their range.
_TRIALS_FOR_BINS = 8_000
_MONTHS_FOR_BINS = 2_000_000  # or fewer trials, where each has thousands of analyses


@dataclass(frozen=True, eq=False)
class Timed:
    """An event's `months` at `ranges.LEVELS`, with their Monte Carlo `errors`, and the chance that it is `reached`."""

    months: Floats
    errors: Floats
    reached: float


@dataclass(frozen=True, eq=False)
class EndpointTally:
    """What became of one endpoint in the simulated trials.

    Attributes:
        endings: The chance of each `Ending`.
        stops: The same, by the planned analysis at or before which it came.
        cases: The mean at each planned analysis, where it is performed.
        final_cases: The median at the final analysis.
        looks: When each analysis comes, by its number from 0. Of very many, only some may be dated.
        settled: When its null hypothesis is rejected, or can no longer be.
    """

    endings: Floats
    stops: Floats
    cases: Floats
    final_cases: int
    looks: Mapping[int, Timed]
    settled: Timed

    @property
    def success(self) -> float:
        return float(self.endings[Ending.SUCCESS])


@dataclass(frozen=True, eq=False)
class TrialTally:
    """What became of the simulated trials.

    Attributes:
        claims: The chance that 0, 1, ... null hypotheses are rejected.
        harm: The chance that an arm stops for harm.
        undecided: The chance that the cases or the time run out with no rejection.
        false_claim: The chance of rejecting any null hypothesis that is true in the scenario.
        false_by_family: The same for each arm that has an alpha of its own, or under () where all share one.
        end: When the trial has no analysis to come that could reject.
    """

    trials: int
    endpoints: Mapping[str, EndpointTally]
    claims: Floats
    harm: float
    undecided: float
    false_claim: float
    false_by_family: Mapping[tuple[str, ...], float]
    end: Timed

    @property
    def any_claim(self) -> float:
        return float(np.rint((1 - self.claims[0]) * self.trials)) / self.trials

    @property
    def futility(self) -> float:
        """The chance of an end with no rejection, other than for want of cases or time."""
        return abs(float(np.rint((1 - self.any_claim - self.undecided) * self.trials))) / self.trials

    @property
    def all_claims(self) -> float:
        return float(self.claims[-1])

    def error(self, chance: ArrayLike) -> Floats:
        """The Monte Carlo standard error of a chance."""
        return floats(np.sqrt(floats(chance) * (1 - floats(chance)) / self.trials))


def checked_trials(trials: int) -> int:
    return checks.count("trials", trials, least=1, most=MAX_TRIALS)


def checked_seed(seed: int | None) -> int:
    """The seed that was given, checked; or with None, a new one."""
    if seed is None:
        return secrets.randbelow(10**9)
    seed = whole_if_so(seed)
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed is {quoted(seed)}", "it must be a whole number, 0 or more", "seed")
    return int(seed)


class _EndpointCounts:
    """The running counts behind an `EndpointTally`."""

    def __init__(self, looks: int, dated: int) -> None:
        self.dated = evenly_spaced(looks, dated)
        self._stops = np.zeros((len(Ending), looks), np.int64)
        self._cases, self._performed = np.zeros(looks), np.zeros(looks)
        self._final_cases: Counter[int] = Counter()

    def add(self, analyses: SimulatedAnalyses, ending: Ints, settled: Floats) -> None:
        """Count a batch of trials, given how the endpoint ends in each and the month at which that is `settled`."""
        performed = analyses.month < np.inf
        # An end between analyses, for harm or for want of cases, belongs to the next one that is planned.
        passed = (analyses.due < settled[:, None]) | (~performed & analyses.final[:, None])
        look = np.where(passed.all(axis=1), passed.shape[1] - 1, passed.argmin(axis=1))
        self._stops += np.bincount(ending * passed.shape[1] + look, minlength=self._stops.size).reshape(len(Ending), -1)
        self._cases += analyses.cases.sum(axis=0, where=performed)
        self._performed += performed.sum(axis=0)
        counts, trials = np.unique(analyses.cases[analyses.final, -1], return_counts=True)
        self._final_cases.update(dict(zip(counts.tolist(), trials.tolist(), strict=True)))

    def tally(self, trials: int, settled: Timed, looks: Sequence[Timed]) -> EndpointTally:
        counts, times_seen = np.array(sorted(self._final_cases.items()) or [(0, 1)]).T
        return EndpointTally(
            endings=self._stops.sum(axis=1) / trials,
            stops=self._stops / trials,
            cases=floats(self._cases / np.where(self._performed, self._performed, np.nan)),
            final_cases=int(counts[np.searchsorted(times_seen.cumsum(), times_seen.sum() / 2)]),
            looks=dict(zip(self.dated.tolist(), looks, strict=True)),
            settled=settled,
        )


def tally_trials(
    trial: SolvedTrial,
    scenario: TrialScenario,
    trials: int,
    seed: int,
    *,
    obey_futility: bool = True,
    stop_on: str | None = None,
    person_time: bool = False,
    progress: Progress | None = None,
) -> TrialTally:
    """Simulate so many trials, and count how and when they end. The options are those of `SimulatedTrial`."""
    simulated = SimulatedTrial(trial, scenario, obey_futility=obey_futility, stop_on=stop_on, person_time=person_time)
    dated = MAX_LOOKS_DATED if trial.plan.lists_endpoints else MAX_CASES
    counts = {name: _EndpointCounts(len(design.bounds), dated) for name, design in trial.designs.items()}
    families = [endpoint.family for endpoint in trial.plan.endpoints.values()]
    true_null = np.isin(list(counts), scenario.true_nulls)
    null_sets = {family: true_null & np.array([other == family for other in families]) for family in families}
    claims, false_rejections = np.zeros(len(counts) + 1), np.zeros(len(null_sets) + 1)
    harmed = undecided = done = 0
    histogram, unbinned = None, []
    for batch in simulated.batches(trials, seed):
        rejected = batch.ending == Ending.SUCCESS
        claims += np.bincount(rejected.sum(axis=1), minlength=claims.size)
        false_rejections += [rejected[:, among].any(axis=1).sum() for among in (true_null, *null_sets.values())]
        harmed += int((batch.harm < np.inf).any(axis=1).sum())
        undecided += int((np.isinf(batch.end) & ~rejected.any(axis=1)).sum())
        settled = np.minimum(np.where(rejected, batch.claimed, batch.closed), batch.end[:, None])
        events = [batch.end]
        for index, (name, endpoint) in enumerate(counts.items()):
            endpoint.add(batch.looks[name], batch.ending[:, index], settled[:, index])
            events += [settled[:, index], batch.looks[name].due[:, endpoint.dated]]
        unbinned.append(np.column_stack(events))
        done += len(rejected)
        if done >= min(trials, _TRIALS_FOR_BINS, _MONTHS_FOR_BINS / unbinned[0].shape[1]):
            months, unbinned = np.vstack(unbinned), []
            histogram = histogram or Histogram(months)
            histogram.add(months)
        if progress:
            progress(done / trials)
    assert histogram is not None
    timed = iter(_timed(histogram, trials, simulated.dates))
    end = next(timed)
    endpoints = {
        name: endpoint.tally(trials, next(timed), list(islice(timed, endpoint.dated.size)))
        for name, endpoint in counts.items()
    }
    overall, *by_family = (false_rejections / trials).tolist()
    by_arm = dict(zip(null_sets, by_family, strict=True))
    return TrialTally(trials, endpoints, claims / trials, harmed / trials, undecided / trials, overall, by_arm, end)


def _timed(histogram: Histogram, trials: int, dates: Sequence[float]) -> list[Timed]:
    """The months of each column of the histogram. Many trials may fall on each of `dates`."""
    # A quantile's standard error is how far it moves when its level moves by one binomial standard error.
    shift = np.sqrt(LEVELS * (1 - LEVELS) / trials)
    quantiles = histogram.quantiles(np.concatenate([LEVELS - shift, LEVELS, LEVELS + shift]), dates)
    below, months, above = np.split(quantiles, 3, axis=1)
    with np.errstate(invalid="ignore"):
        return list(map(Timed, months, (above - below) / 2, histogram.finite_share().tolist()))


def without_unknown_chances(tally: TrialTally, trial: SolvedTrial) -> TrialTally:
    """The tally with NaN for the chances of each endpoint that has no rate, or that must wait for alpha from one."""
    if not trial.without_rate:
        return tally
    graph, names = trial.plan.graph, list(trial.designs)
    unknown = np.isin(names, trial.without_rate)
    for _ in names:
        unknown |= graph.transitions[unknown].any(axis=0) & (graph.weights == 0)
    endpoints = dict(tally.endpoints)
    for name in np.array(names)[unknown].tolist():
        endpoint = endpoints[name]
        endpoints[name] = replace(endpoint, endings=endpoint.endings * np.nan, cases=endpoint.cases * np.nan)
    rejections = np.full_like(tally.claims, np.nan)
    if not graph.weights[unknown].any():
        rejections[0] = tally.claims[0]  # none of them can be the first to be rejected
    return replace(tally, endpoints=endpoints, claims=rejections)


def side_trials(trials: int) -> int:
    """The trials for the type I error and for the power, beside a main run of so many."""
    return max(min(trials, DEFAULT_TRIALS), trials // 10)


@dataclass(frozen=True, eq=False)
class Runs:
    """A design's simulated trials: in the plan's `scenario`, where `nulls` are true, and at the target VE."""

    design: TrialDesign
    scenario: TrialScenario
    nulls: TrialScenario
    trials: int
    seed: int
    stop_on: str | None
    person_time: bool
    _tallies: dict[str, TrialTally] = field(default_factory=dict, init=False)

    def in_scenario(self, progress: Progress | None = None) -> TrialTally:
        return without_unknown_chances(self._once("scenario", self.scenario, self.trials, progress), self.design)

    def at_nulls(self, progress: Progress | None = None) -> TrialTally:
        """With harm and non-binding futility ignored, as the type I error requires."""
        return self._once("nulls", self.nulls, side_trials(self.trials), progress)

    def at_target(self, progress: Progress | None = None) -> TrialTally:
        """At the first endpoint's target VE. The main run serves if that is its true VE."""
        primary = self.design.plan.primary
        if self.scenario.true_ves[primary.name] == primary.plan.target_ve:
            return self.in_scenario()
        scenario = self.scenario.changed(lambda people: replace(people, ve=primary.plan.target_ve))
        return self._once("target", scenario, side_trials(self.trials), progress)

    def _once(self, name: str, scenario: TrialScenario, trials: int, progress: Progress | None) -> TrialTally:
        if name not in self._tallies:
            self._tallies[name] = tally_trials(
                self.design,
                scenario,
                trials,
                self.seed,
                obey_futility=name != "nulls",
                stop_on=self.stop_on,
                person_time=self.person_time,
                progress=progress,
            )
        return self._tallies[name]
