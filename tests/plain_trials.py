"""A slow second simulator, which draws every participant and shares no code with casesplit.

Candidate infections come at a constant rate above the hazard, and each is kept with the chance hazard / that rate.
"""

import numpy as np

from casesplit.accrual.trial import scenario_of
from casesplit.calendar.simulate.analyses import SimulatedAnalyses
from casesplit.calendar.simulate.decisions import SimulatedTrial
from casesplit.designs.solve import solved


def follow(random, entry, hazard, ceiling, *, lag=0.0, dropout_rate=0.0, until=60.0, follow_up=np.inf):
    """Each person's month of illness (infinite if none) and of dropping out. `hazard(people, months)` is yearly."""
    leaves = entry + random.exponential(12 / max(dropout_rate, 1e-12), entry.size)
    leaves = np.minimum(leaves, entry + follow_up)
    ill, now, people = np.full(entry.size, np.inf), entry + lag, np.arange(entry.size)
    ceiling = np.broadcast_to(ceiling, entry.shape)
    while people.size:
        now = now + random.exponential(12 / ceiling[people])
        still = now < np.minimum(leaves[people], until)
        people, now = people[still], now[still]
        hit = random.random(people.size) * ceiling[people] < hazard(people, now)
        ill[people[hit]] = now[hit]
        people, now = people[~hit], now[~hit]
    return ill, leaves


def trials(
    count,
    looks,
    regions,
    *,
    ve=0.6,
    factor=1.0,
    strength=np.ones_like,
    all_or_nothing=False,
    non_evaluable=0.0,
    lag=0.0,
    **options,
):
    """By trial and look: its month and the vaccine cases. Then, by trial, the last look's ratio of person-time.

    A region is (vaccinees, controls, entry month at a quantile, yearly rate at a month, its highest rate).
    `ve` and `factor` may differ by trial.
    """
    random, parts = np.random.default_rng(2024), []
    for vaccinees, controls, entry_at, rate, highest in regions:
        shape = (count, vaccinees + controls)
        arm = np.broadcast_to(np.arange(shape[1]) < vaccinees, shape)
        entry = entry_at(random.random(arm.size))
        effect, level = (arm * np.reshape(ve, (-1, 1))).ravel(), (np.ones(shape) * np.reshape(factor, (-1, 1))).ravel()
        if all_or_nothing:
            effect = random.random(arm.size) < effect
        evaluable = random.random(arm.size) >= non_evaluable

        def hazard(people, months, entry=entry, effect=effect, level=level, rate=rate):
            return level[people] * rate(months) * (1 - effect[people] * strength(months - entry[people]))

        ill, leaves = follow(random, entry, hazard, highest * level * np.maximum(1, 1 - effect), lag=lag, **options)
        ill[~evaluable], leaves[~evaluable] = np.inf, 0
        parts.append([np.reshape(values, shape) for values in (arm, entry + lag, ill, np.minimum(ill, leaves))])
    arm, start, ill, stop = np.concatenate(parts, axis=2)
    order, last = np.argsort(ill, axis=1), np.array(looks) - 1
    months = np.take_along_axis(ill, order, 1)[:, last]
    time = np.maximum(np.minimum(stop, months[:, -1:]) - start, 0)
    ratios = (time * arm).sum(axis=1) / (time * (1 - arm)).sum(axis=1)
    return months, np.take_along_axis(arm, order, 1).cumsum(axis=1)[:, last], ratios


def blinded(random, people, rate, highest, cut_day, *, enrolment_days=90, lag_days=14, ve=0.6, dropout_rate=0.05):
    """A trial's blinded dates as days from its start, and the days of all its cases, past and future."""
    month = 365.25 / 12
    entry = np.floor(random.uniform(0, enrolment_days, people))
    effect = ve * (np.arange(people) % 2)

    def hazard(who, months):
        return rate(months * month) * (1 - effect[who])

    ill, leaves = follow(random, entry / month, hazard, highest, lag=lag_days / month, dropout_rate=dropout_rate)
    ill, leaves, first = ill * month, leaves * month, np.datetime64("2026-01-01")

    def dates(days, known):
        return np.where(known, first + np.where(known, days, 0).astype("m8[D]"), np.datetime64("NaT", "D"))[
            entry <= cut_day
        ]

    columns = dates(entry, True), dates(ill, ill < cut_day + 1), dates(leaves, (leaves < cut_day) & np.isinf(ill))
    return columns, (first + np.timedelta64(cut_day, "D")).item(), np.sort(ill)


def simulated_analyses(plan, trials, **options):
    """The analyses of a plan's only endpoint, from the product's simulator."""
    batches = SimulatedTrial(solved(plan), scenario_of(plan), **options).batches(trials, 1)
    parts = [batch.looks["Primary"] for batch in batches]
    joined = {key: np.concatenate([vars(part)[key] for part in parts]) for key in vars(parts[0]) if key != "years"}
    years = None if parts[0].years is None else np.concatenate([part.years for part in parts], axis=1)
    return SimulatedAnalyses(**joined, years=years)
