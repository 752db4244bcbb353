"""Repeated episodes: VE against the first and against all, and the episodes that the vaccine averts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from casesplit.cohorts.breakdown import model_table
from casesplit.cohorts.estimation import Estimation
from casesplit.core.arrays import Floats, floats
from casesplit.core.result import Result
from casesplit.core.rounding import decimal, duration, number, stated, versus, whole
from casesplit.core.split import ARMS
from casesplit.core.table import Column, Table
from casesplit.inference.clustered import Dependence
from casesplit.survival.estimates import ModelEstimate
from casesplit.survival.intervals import Codes, Intervals
from casesplit.survival.kaplan_meier import Incidence
from casesplit.survival.poisson import RateEstimate

PER = 1_000
AVERTED = 2  # the row of `MeanEpisodes` that holds control less vaccine
_MOST_SHOWN = 5  # people with this many episodes or more share a row
_STILL_FOLLOWED = 0.25  # the conclusion is for the last round time at which this share of each arm is observed


@dataclass(frozen=True, eq=False)
class MeanEpisodes:
    """Episodes for each person by each time. Rows are the vaccine arm, the control arm, and control less vaccine."""

    time: Floats
    observed: Floats
    mean: Floats
    se: Floats
    lower: Floats
    upper: Floats

    def data(self) -> dict[str, Any]:
        data: dict[str, Any] = {"time": self.time}
        for row, arm in enumerate(ARMS):
            data |= {f"{arm}_{key}": getattr(self, key)[row] for key in ("observed", "mean", "se", "lower", "upper")}
        averted = {"": self.mean, "_lower": self.lower, "_upper": self.upper}
        return data | {f"averted_per_1000{key}": PER * values[AVERTED] for key, values in averted.items()}


def _with_limits(
    time: Floats, observed: Any, mean: Floats, se: Floats, dependence: Dependence, level: float
) -> MeanEpisodes:
    """Add the arms' difference and all limits. `mean` has a row for each arm; `se` has a third, for the difference.

    An arm's limits are on the log scale. With no episode it has the exact Poisson limit, which widens the difference's.
    """
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        margin = dependence.multiplier(level) * math.sqrt(dependence.correction) * se
        error_factor = np.exp(margin[:AVERTED] / mean)
        exact_upper = -math.log((1 - level) / 2) * dependence.inflation / observed
        lower = np.where(mean > 0, mean / error_factor, mean)
        upper = np.where(mean == 0, exact_upper, mean * error_factor)
    vaccine, control = mean
    vaccine_unseen, control_unseen = np.where(mean == 0, upper, 0)
    averted = control - vaccine
    lower = np.vstack([lower, averted - np.hypot(margin[AVERTED], vaccine_unseen)])
    upper = np.vstack([upper, averted + np.hypot(margin[AVERTED], control_unseen)])
    return MeanEpisodes(time, observed, np.vstack([mean, averted]), se, lower, upper)


def _standard_errors(intervals: Intervals, units: Codes, shares: Floats) -> list[float]:
    """The standard errors of each arm's mean and of their difference, from each interval's share in its arm's error."""
    vaccine, control = (np.bincount(units, shares * arm) for arm in (intervals.vaccine, ~intervals.vaccine))
    return [math.sqrt(np.einsum("i,i", errors, errors)) for errors in (vaccine, control, control - vaccine)]


@dataclass(frozen=True, eq=False, repr=False)
class Episodes(Result):
    """The analyses of `every` episode and of each person's `first`.

    `observed` also holds the time after each episode, when people are watched but not at risk.
    """

    every: Estimation
    first: Estimation
    observed: Incidence
    refractory: float
    time_unit: str

    @property
    def _has_case_times(self) -> bool:
        return self.every.choices.has_case_times

    @property
    def andersen_gill(self) -> ModelEstimate | None:
        """The Cox model for every episode (Andersen and Gill, Ann Stat 1982), with a sandwich variance."""
        return self.every.adjusted_cox if self._has_case_times else None

    @property
    def negative_binomial(self) -> RateEstimate:
        return self.every.negative_binomial

    @property
    def first_episode(self) -> ModelEstimate | None:
        return self.first.adjusted_cox if self._has_case_times else None

    def at(self, times: Any) -> MeanEpisodes:
        """The Nelson-Aalen estimate, with the robust variance of Lawless and Nadeau (Technometrics 1995)."""
        time = np.atleast_1d(floats(times))
        curve = self.observed
        rows, sets = curve.intervals, curve.sets
        units = self.every.units(rows)
        assert units is not None
        people = np.maximum(sets.at_risk, 1)
        errors = []
        for until in time * (1 + 1e-12):
            weights = (sets.time <= until) / people
            shares = -sets.accrued(weights * sets.cases / people)
            shares[sets.case_rows] += weights[sets.case_levels, sets.case_sets]
            errors.append(_standard_errors(rows, units, shares))
        mean = np.where(time > curve.longest[:, None], np.nan, curve.total(sets.cases / people, time))
        return _with_limits(time, curve.at_risk(time), mean, np.transpose(errors), self.every.dependence, curve.level)

    def _at_mean_follow_up(self) -> MeanEpisodes:
        """Counts have no times, so each arm's rate is applied to the mean follow-up."""
        rows = self.every.intervals
        cases, time, people = self.every.totals
        follow_up = time.sum() / people.sum()
        arm = (~rows.vaccine).astype(np.intp)
        units = self.every.units(rows)
        assert units is not None
        shares = (rows.case - (cases / time)[arm] * rows.length) * (follow_up / time)[arm]
        mean, se = cases / time * follow_up, floats(_standard_errors(rows, units, shares))
        dependence, level = self.every.dependence, self.observed.level
        return _with_limits(floats([follow_up]), people[:, None], mean[:, None], se[:, None], dependence, level)

    @cached_property
    def mean_cumulative(self) -> MeanEpisodes:
        """At the times asked for, or else at a few round ones."""
        if not self._has_case_times:
            return self._at_mean_follow_up()
        return self.at(self.observed.round_or(self.every.choices.risk_at))

    @property
    def _headline(self) -> int:
        """Which time of `mean_cumulative` the conclusion gives."""
        _, _, people = self.every.totals
        followed = (self.mean_cumulative.observed >= _STILL_FOLLOWED * people[:, None]).all(axis=0)
        return int(np.flatnonzero(followed)[-1]) if followed.any() and not self.every.choices.risk_at.size else -1

    @cached_property
    def distribution(self) -> Table:
        """The participants of each arm by their number of episodes."""
        rows = self.every.intervals
        data = {}
        for arm, in_arm in zip(ARMS, (rows.vaccine, ~rows.vaccine), strict=True):
            people = rows.people[in_arm]
            counts = np.bincount(people, rows.case[in_arm])[np.bincount(people) > 0].astype(np.intp)
            data[arm] = np.bincount(np.minimum(counts, _MOST_SHOWN), minlength=_MOST_SHOWN + 1)
        labels = [*map(str, range(_MOST_SHOWN)), f"{_MOST_SHOWN} or more"]
        columns = [Column("Episodes", "episodes"), *(Column(arm.capitalize(), arm, whole) for arm in ARMS)]
        return Table("Participants by number of episodes", {"episodes": labels, **data}, columns)

    @property
    def title(self) -> str:
        return "Mean cumulative episodes"

    def averted(self) -> str:
        """The sentence on the episodes that the vaccine averts."""
        means, at = self.mean_cumulative, self._headline
        averted, lower, upper = (
            number(PER * values[AVERTED, at], 3) for values in (means.mean, means.lower, means.upper)
        )
        when = f"By {duration(means.time[at], self.time_unit)}"
        if not self._has_case_times:
            when = f"Over the mean follow-up of {number(means.time[at])} {self.time_unit}".strip()
        return f"{when}, the vaccine averted {averted} episodes per {PER:,} participants ({lower} to {upper})."

    def summary(self) -> str:
        if not (first := self.first_episode) or not math.isfinite(first.ve):
            return self.averted()
        effect = self.every.settings.effect
        estimate = f"{effect.value(first.ve)} ({effect.range(first.lower, first.upper)})"
        return f"That counts all episodes; for the first episode alone, {effect.name} is {estimate}. {self.averted()}"

    def rows(self) -> Table:
        def limited(show: Any) -> Any:
            return lambda value, lower, upper: f"{show(value)} ({show(lower)} to {show(upper)})"

        columns = [Column(self.observed.clock, "time", number)]
        columns.append(Column("Observed", ("vaccine_observed", "control_observed"), versus))
        for arm in ARMS:
            keys = f"{arm}_mean", f"{arm}_lower", f"{arm}_upper"
            columns.append(Column(arm.capitalize(), keys, limited(lambda mean: number(mean, 3))))
        averted = "averted_per_1000", "averted_per_1000_lower", "averted_per_1000_upper"
        columns.append(Column(f"Averted per {PER:,} participants", averted, limited(decimal)))
        title = f"{self.title} per participant, with {stated(self.observed.level)} confidence intervals"
        return Table(title, self.mean_cumulative.data(), columns)

    def tables(self) -> Sequence[Table]:
        models: dict[str, ModelEstimate | RateEstimate | None] = {
            "All episodes: negative binomial": self.negative_binomial,
            "All episodes: Andersen-Gill": self.andersen_gill,
            "First episode: Cox": self.first_episode,
        }
        ratio = "rate or hazard ratio" if self._has_case_times else "rate ratio"
        table = model_table("Models of recurrent episodes", models, self.every.settings, ratio)
        dispersion = (
            f"The dispersion k is {number(self.negative_binomial.dispersion)}, where variance = mean + k mean²."
        )
        means = self.rows() if self.every.choices.risk_at.size else self.rows().as_detail()
        return [replace(table, footnotes=[*table.footnotes, dispersion]), self.distribution.as_detail(), means]

    def notes(self) -> Sequence[str]:
        notes = []
        if self.negative_binomial.dispersion == 0:
            notes.append("There is no overdispersion, so the negative binomial model reduces to a Poisson model.")
        if self.refractory:
            spell = duration(self.refractory, self.time_unit) if self.time_unit else f"a time of {self.refractory:g}"
            notes.append(f"For {spell} after each episode, a participant is not at risk of another.")
        return notes

    def methods(self) -> Sequence[str]:
        effect = self.every.settings.effect
        text = (
            f"For all episodes, {effect.name} is {effect.from_ratio('rate ratio')} from a negative binomial model of "
            f"each participant's episodes, with the log of time at risk as its offset and the dispersion by maximum "
            f"likelihood."
        )
        if not self._has_case_times:
            return [text + " Episodes averted are the difference in rates over the mean follow-up, with robust limits."]
        return [
            text + " It was also estimated by the Andersen-Gill model with a robust (sandwich) variance, and for "
            "the first episode by a Cox model. Mean cumulative episodes are the Nelson-Aalen estimate among those "
            "under observation, with the robust variance of Lawless and Nadeau; episodes averted are the arms' "
            "difference."
        ]

    def fields(self) -> Mapping[str, Any]:
        vaccine, control = self.first.cases
        rows = self.rows().records()
        first = {**vars(self.first_episode)} if self.first_episode else {}
        return {
            "first_episode": {**first, "vaccine_cases": int(vaccine), "control_cases": int(control)},
            "refractory": self.refractory,
            "time": self.mean_cumulative.time[self._headline],
            "averted_per_1000": rows[self._headline]["averted_per_1000"],
            "mean_cumulative": rows,
            "distribution": self.distribution.records(),
        }

    def charts(self) -> Sequence[str]:
        return ["episodes", "episode_counts"] if self._has_case_times else ["episode_counts"]
