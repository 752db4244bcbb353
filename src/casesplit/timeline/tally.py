"""Applying a design to simulated trials, and keeping count in bounded memory."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core import checks
from casesplit.core.arrays import Floats, Ints, floats
from casesplit.core.errors import InputError, quoted
from casesplit.core.progress import Progress
from casesplit.planning.design import Design
from casesplit.timeline.arrivals import Arrivals, Trials
from casesplit.timeline.population import StudyPopulation
from casesplit.timeline.ranges import LEVELS, Histogram

MAX_TRIALS = 10**9


@dataclass(frozen=True, eq=False)
class Tally:
    """`success`, `futility` and `reached` are chances by look; the last look's `futility` is failing there.

    `months` and `month_errors` have a row for each look and then one for the decision, at `ranges.LEVELS`.
    """

    trials: int
    success: Floats
    futility: Floats
    reached: Floats
    months: Floats
    month_errors: Floats

    @property
    def total_success(self) -> float:
        return self._total(self.success)

    @property
    def total_futility(self) -> float:
        return self._total(self.futility)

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
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed is {quoted(seed)}; it must be a whole number, 0 or more")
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
    looks = len(design.bounds)
    arrivals = Arrivals(people, design.bounds.cases)
    batches = _batches(arrivals, trials, seed, person_time)
    first = next(batches)
    rebound = None
    if person_time:
        from casesplit.timeline.person_time import PersonTimeBounds

        rebound = PersonTimeBounds(design, first)

    stops, histogram, done = np.zeros(3 * looks, np.int64), None, 0
    for batch in chain([first], batches):
        at_most, at_least = rebound(batch) if rebound else (design.bounds.success, design.bounds.futility)
        outcome, look = _decisions(batch, at_most, at_least, obey_futility)
        stops += np.bincount(outcome * looks + look, minlength=3 * looks)
        clock = np.column_stack([batch.clock, batch.clock[np.arange(len(look)), look]])
        histogram = histogram or Histogram(clock)
        histogram.add(clock)
        done += len(look)
        if progress:
            progress(done / trials)
    assert histogram is not None

    # A quantile's standard error is how far it moves when its level moves by one binomial standard error.
    shift = np.sqrt(LEVELS * (1 - LEVELS) / trials)
    levels = np.concatenate([LEVELS - shift, LEVELS, LEVELS + shift])
    below, months, above = np.split(arrivals.months(histogram.quantiles(levels)), 3, axis=1)
    with np.errstate(invalid="ignore"):
        errors = (above - below) / 2
    success, futility, _ = stops.reshape(3, looks) / trials
    return Tally(trials, success, futility, histogram.finite_share()[:-1], months, errors)


def _batches(arrivals: Arrivals, trials: int, seed: int, person_time: bool) -> Iterator[Trials]:
    size = int(np.clip(1_000_000 // len(arrivals.looks), 256, 16_384))
    random = np.random.Generator(np.random.SFC64(seed))
    for first in range(0, trials, size):
        yield arrivals.draw(random, min(size, trials - first), person_time=person_time)


def _decisions(trials: Trials, at_most: Ints, at_least: Ints, obey_futility: bool) -> tuple[Ints, Ints]:
    """Each trial's outcome (0 success, 1 futility, 2 its cases ran out), and the look at which that is settled."""
    wins, short = trials.vaccine <= at_most, np.isinf(trials.clock)
    ends = wins | short | ((trials.vaccine >= at_least) & obey_futility)
    ends[:, -1] = True
    look = ends.argmax(axis=1)
    rows = np.arange(len(look))
    return np.where(short[rows, look], 2, 1 - wins[rows, look]), look
