"""Applying a design to simulated trials, and keeping count in bounded memory."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core import checks
from casesplit.core.arrays import Floats, Ints, floats
from casesplit.core.errors import InputError, option, quoted
from casesplit.core.progress import Progress
from casesplit.planning.design import Design
from casesplit.planning.scenario import MAX_PARTICIPANTS
from casesplit.sequential.schema import whole_if_so
from casesplit.timeline.arrivals import Arrivals, Trials
from casesplit.timeline.dated_analysis import FinalLooks
from casesplit.timeline.population import StudyPopulation
from casesplit.timeline.ranges import LEVELS, Histogram

MAX_TRIALS = 10**9


class Outcome(IntEnum):
    SUCCESS, FUTILITY, UNDECIDED, HARM = range(4)


@dataclass(frozen=True, eq=False)
class Tally:
    """`success`, `futility` and `reached` are chances by look; the last look's `futility` is failing there.

    `harm` is the part of `futility` that stopped at the harm bound, since the look before. `cases_at_date` is the mean
    at a last analysis that is set by its date.
    `months` and `month_errors` have a row for each look and then one for the decision, at `ranges.LEVELS`.
    """

    trials: int
    success: Floats
    futility: Floats
    harm: Floats
    reached: Floats
    months: Floats
    month_errors: Floats
    cases_at_date: float | None

    @property
    def total_success(self) -> float:
        return self._total(self.success)

    @property
    def total_futility(self) -> float:
        return self._total(self.futility)

    @property
    def total_harm(self) -> float:
        return self._total(self.harm)

    @property
    def undecided(self) -> float:
        return self._total(floats(1 - self.total_success - self.total_futility))

    def error(self, chance: ArrayLike) -> Floats:
        """The Monte Carlo standard error of a chance."""
        return floats(np.sqrt(floats(chance) * (1 - floats(chance)) / self.trials))

    def _total(self, chances: Floats) -> float:
        return round(float(chances.sum()) * self.trials) / self.trials


def checked_trials(trials: int) -> int:
    return checks.count("trials", trials, least=1, most=MAX_TRIALS)


def checked_seed(seed: int | None) -> int:
    if seed is None:
        return secrets.randbelow(10**9)
    seed = whole_if_so(seed)
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed is {quoted(seed)}", "it must be a whole number, 0 or more", "seed")
    return int(seed)


def tally(
    design: Design,
    people: StudyPopulation,
    trials: int,
    seed: int,
    *,
    person_time: bool = False,
    obey_futility: bool = True,
    progress: Progress | None = None,
) -> Tally:
    """Without `obey_futility`, neither futility nor harm stops a trial."""
    if design.plan.conditions and design.plan.conditions.wanted():
        raise InputError(
            "the plan's conditions can hold a look back until it has more cases, which is not simulated",
            "remove [conditions] to simulate each look at its count",
            "conditions",
        )
    looks, finals = len(design.bounds), None if design.plan.analysis_at is None else FinalLooks(design)
    if finals and person_time:
        raise InputError(
            f"{option('person_time', True)} cannot go with analysis_at, whose last look has no fixed number of cases",
            "leave it out",
            "person_time",
        )
    arrivals = Arrivals(
        people,
        design.bounds.cases,
        control=design.bounds.count == "control",
        harm=_harm(design) if obey_futility else None,
    )
    batches = _batches(arrivals, trials, seed, person_time=person_time, at_end=finals is not None)
    first = next(batches)
    own_bounds = None
    if person_time:
        from casesplit.timeline.person_time import PersonTimeBounds

        own_bounds = PersonTimeBounds(design, first)

    stops, histogram, done, cases_at_end = np.zeros(len(Outcome) * looks, np.int64), None, 0, 0
    for drawn in chain([first], batches):
        batch, (at_most, at_least) = (
            drawn,
            own_bounds(drawn) if own_bounds else (design.bounds.success, design.bounds.futility),
        )
        if finals:
            batch, at_most, at_least = _at_date(drawn, design, finals, people, float(arrivals.clock[-1]))
            cases_at_end += int(drawn.at_end.sum())
        outcome, look = _decisions(batch, at_most, at_least, obey_futility)
        stops += np.bincount(outcome * looks + look, minlength=len(stops))
        decided = np.where(outcome == Outcome.HARM, batch.harm, batch.clock[np.arange(len(look)), look])
        clock = np.column_stack([batch.clock, decided])
        if finals:  # the clock may have stopped long before the date
            clock[clock == arrivals.clock[-1]] = np.inf
        histogram = histogram or Histogram(clock)
        histogram.add(clock)
        done += len(look)
        if progress:
            progress(done / trials)
    assert histogram is not None

    # A quantile's standard error is how far it moves when its level moves by one binomial standard error.
    shift = np.sqrt(LEVELS * (1 - LEVELS) / trials)
    levels = np.concatenate([LEVELS - shift, LEVELS, LEVELS + shift])
    times, reached = arrivals.months(histogram.quantiles(levels)), histogram.finite_share()[:-1]
    if finals:
        times[-2:], reached[-1] = np.minimum(times[-2:], people.horizon), 1
    below, months, above = np.split(times, 3, axis=1)
    with np.errstate(invalid="ignore"):
        errors = (above - below) / 2
    success, futility, _, harm = stops.reshape(-1, looks) / trials
    return Tally(
        trials, success, futility + harm, harm, reached, months, errors, cases_at_end / trials if finals else None
    )


def _harm(design: Design) -> Ints | None:
    """The bound at each case, where it watches the cases that are simulated."""
    rule = design.harm
    return rule.at_least(np.arange(1, rule.cases[-1] + 1)) if rule and rule.counts_primary else None


def _at_date(
    trials: Trials, design: Design, finals: FinalLooks, people: StudyPopulation, end: float
) -> tuple[Trials, Ints, Ints]:
    """The trials and their bounds, with the last look at the `end` and only the interim looks that come before it."""
    vaccine, cases = trials.at_end[0], trials.at_end.sum(axis=0)
    counts, which = np.unique(standing := finals.standing_for(cases, people), return_inverse=True)
    final = np.array([finals[count].success[-1] if count else -1 for count in counts.tolist()])[which]
    taken = design.bounds.cases < cases[:, None]
    at_most, at_least = (
        np.where(taken, design.bounds.success, -1),
        np.where(taken, design.bounds.futility, MAX_PARTICIPANTS),
    )
    # A count that another stands for keeps that one's share of vaccine cases.
    at_most[:, -1] = np.where(final < 0, -1, (final + 0.5) * cases // np.maximum(standing, 1))
    clock = np.where(taken, trials.clock, end)
    clock[:, -1] = end
    return replace(trials, clock=clock, vaccine=np.column_stack([trials.vaccine[:, :-1], vaccine])), at_most, at_least


def _batches(arrivals: Arrivals, trials: int, seed: int, **options: bool) -> Iterator[Trials]:
    size = int(np.clip(1_000_000 // len(arrivals.looks), 256, 16_384))
    random = np.random.Generator(np.random.SFC64(seed))
    for first in range(0, trials, size):
        yield arrivals.draw(random, min(size, trials - first), **options)


def _decisions(trials: Trials, at_most: Ints, at_least: Ints, obey_futility: bool) -> tuple[Ints, Ints]:
    """Each trial's outcome, and the look at or before which that is settled."""
    wins, short = trials.vaccine <= at_most, np.isinf(trials.clock)
    harmed = np.isfinite(trials.harm)[:, None] & (trials.harm[:, None] <= trials.clock)
    ends = wins | short | harmed | ((trials.vaccine >= at_least) & obey_futility)
    ends[:, -1] = True
    look = ends.argmax(axis=1)
    rows = np.arange(len(look))
    outcomes = [Outcome.HARM, Outcome.UNDECIDED, Outcome.SUCCESS]
    return np.select([which[rows, look] for which in (harmed, short, wins)], outcomes, Outcome.FUTILITY), look
