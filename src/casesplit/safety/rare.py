"""Rare events: the chance of seeing one, the upper limit of its risk, and the power to detect a rise."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from casesplit.core import binomial, checks
from casesplit.core import percent as typed
from casesplit.core.arrays import Bools, Ints
from casesplit.core.defaults import DEFAULT_ALPHA, DEFAULT_LEVEL
from casesplit.core.errors import InputError, option
from casesplit.core.options import Pair, public
from casesplit.core.percent import Percent
from casesplit.core.result import Result
from casesplit.core.rounding import chance, counted, number, risk, stated, versus, whole
from casesplit.core.table import Column, Table
from casesplit.inference.posterior.distribution import beta_odds_quantile
from casesplit.safety.adverse_events.comparison import excess_p_value
from casesplit.sequential.search import last_true

MAX_PARTICIPANTS = 10_000_000
MAX_EXPECTED_EVENTS = 50_000


@dataclass(frozen=True, eq=False, repr=False)
class Answer(Result):
    """A result that one sentence gives whole. Its dataclass fields are its JSON, and the one row of its CSV."""

    shown: ClassVar[Sequence[Column]]

    unblinded = False

    def fields(self) -> Mapping[str, Any]:
        return vars(self)

    def rows(self) -> Table:
        return Table(self.title, {key: [value] for key, value in self.fields().items()}, self.shown)

    def tables(self) -> Sequence[Table]:
        return []


@dataclass(frozen=True, eq=False, repr=False)
class Detection(Answer):
    """`probability` is the chance that at least one of `participants` has an event whose risk is `rate`."""

    rate: float
    participants: int
    probability: float

    shown: ClassVar = [
        Column("Risk", "rate", risk),
        Column("Participants", "participants", whole),
        Column("Probability of at least one event", "probability", chance),
    ]

    title = "Probability of observing a rare adverse event"

    def summary(self) -> str:
        return (
            f"With {counted(self.participants, 'vaccinated participant')}, an event whose risk is {risk(self.rate)} "
            f"(1 in {whole(1 / self.rate)}) is observed at least once with probability {chance(self.probability)}."
        )

    def methods(self) -> Sequence[str]:
        return ["The chance of at least one event among n participants, each with risk p, is 1 - (1 - p)^n."]

    def charts(self) -> Sequence[str]:
        return ["detection"]


def chance_of_any(rate: float, participants: float) -> float:
    """The chance of at least one event: 1 - (1 - rate) ** participants."""
    return -math.expm1(participants * math.log1p(-rate))


@public()
def detect(*, rate: Percent, participants: float | None = None, probability: Percent | None = None) -> Detection:
    """The probability of observing a rare adverse event, or the size of the safety database needed to observe it.

    Args:
        rate: Each participant's risk, such as 0.02% or "1 in 5,000".
        participants: The number vaccinated, not counting controls; gives the probability of at least one event.
        probability: The probability wanted, such as 95%; gives the number to vaccinate.

    Returns:
        The rate, the participants and the probability.

    Examples:
        >>> detect(rate="1 in 5,000", probability="95%").participants
        14978
    """
    if (participants is None) == (probability is None):
        raise InputError(
            f"give either {option('participants')}, to get the probability, "
            f"or {option('probability')}, to get the participants",
            field="participants",
        )
    risk_each = typed.risk("rate", rate)
    if probability is not None:
        needed = math.log1p(-typed.probability("probability", probability)) / math.log1p(-risk_each)
        if needed > checks.MAX_COUNT:
            raise InputError(
                f"rate is {rate}, which would need more than {checks.MAX_COUNT:,} participants", field="rate"
            )
        participants = max(math.ceil(needed * (1 - 1e-14)), 1)
    people = checks.count("participants", participants, least=1)
    return Detection(risk_each, people, chance_of_any(risk_each, people))


@dataclass(frozen=True, eq=False, repr=False)
class RiskLimit(Answer):
    """`upper` is the one-sided confidence limit for the risk, after `events` among `participants`."""

    events: int
    participants: int
    level: float
    upper: float

    shown: ClassVar = [
        Column("Events", "events", whole),
        Column("Participants", "participants", whole),
        Column("One-sided level", "level", stated),
        Column("Upper confidence limit", "upper", risk),
    ]

    title = "Upper confidence limit for a risk"

    def summary(self) -> str:
        return (
            f"With {counted(self.events, 'event') if self.events else 'no events'} among "
            f"{counted(self.participants, 'participant')}, the exact one-sided {stated(self.level)} upper confidence "
            f"limit for the risk is {risk(self.upper)} (1 in {number(1 / self.upper, 3)})."
        )

    def notes(self) -> Sequence[str]:
        if self.level != DEFAULT_LEVEL:
            return []
        return [f"For the upper limit of a two-sided 95% confidence interval, give {option('level', '97.5%')}."]

    def methods(self) -> Sequence[str]:
        return ["The upper limit is the exact one-sided Clopper-Pearson confidence limit for a binomial risk."]


@public()
def limit(*, participants: float, events: float = 0, level: Percent = DEFAULT_LEVEL) -> RiskLimit:
    """The exact one-sided upper confidence limit for a risk, after no events (the rule of three) or a few.

    Args:
        participants: The number vaccinated.
        events: How many of them had the event.
        level: The one-sided confidence level.

    Returns:
        The limit, as `upper`.

    Examples:
        >>> round(limit(participants=3000).upper, 6)
        0.000998
    """
    people = checks.count("participants", participants, least=1)
    seen = checks.count("events", events)
    confidence = typed.probability("level", level)
    if seen > people:
        raise InputError(f"events is {seen}, which is more than the {people} participants", field="events")
    odds = float(beta_odds_quantile(seen + 1, people - seen, confidence)) if seen < people else math.inf
    return RiskLimit(seen, people, confidence, 1 / (1 + 1 / odds))


@dataclass(frozen=True, eq=False, repr=False)
class IncreasePower(Answer):
    """`power` is the chance that Fisher's exact test finds the risk raised, where it is `risk_ratio` times `rate`."""

    rate: float
    risk_ratio: float
    vaccine_participants: int
    control_participants: int
    alpha: float
    power: float

    shown: ClassVar = [
        Column("Control risk", "rate", risk),
        Column("Risk ratio", "risk_ratio", number),
        Column("Participants", ("vaccine_participants", "control_participants"), versus),
        Column("One-sided alpha", "alpha", number),
        Column("Power", "power", chance),
    ]

    title = "Power to detect an increase in risk"

    def summary(self) -> str:
        return (
            f"The power is {chance(self.power)} to detect an increase in risk from {risk(self.rate)} to "
            f"{risk(self.rate * self.risk_ratio)}, with {counted(self.vaccine_participants, 'participant')} in the "
            f"vaccine arm and {whole(self.control_participants)} in the control arm, by Fisher's exact test at a "
            f"one-sided alpha of {number(self.alpha)}."
        )

    def methods(self) -> Sequence[str]:
        return [
            f"The power of Fisher's exact test at a one-sided alpha of {number(self.alpha)} was summed over the "
            "binomial counts of both arms."
        ]


def _likely_counts(people: int, rate: float) -> Ints:
    """The counts of events outside which a binomial has a negligible chance."""
    reach = 8 * np.sqrt(people * rate * (1 - rate)) + 25
    return np.arange(max(int(people * rate - reach), 0), min(int(people * rate + reach), people) + 1)


@public()
def power(*, rate: Percent, risk_ratio: float, participants: Pair, alpha: Percent = DEFAULT_ALPHA) -> IncreasePower:
    """The power to detect an increase in risk.

    Args:
        rate: The risk in the control arm, such as 0.1% or "1 in 1,000".
        risk_ratio: The true risk ratio (relative risk), vaccine over control.
        participants: The sample size in each arm, or those of the vaccine and control arms.
        alpha: The one-sided type I error of Fisher's exact test.

    Returns:
        The settings and the `power`.

    Examples:
        >>> round(power(rate="1 in 1,000", risk_ratio=3, participants=15_000).power, 2)
        0.97
    """
    control_risk = typed.risk("rate", rate)
    level = typed.probability("alpha", alpha)
    times = checks.amount("risk_ratio", risk_ratio)
    if not 1 <= times <= 1 / control_risk:
        raise InputError(
            f"risk_ratio is {times:g}", f"with this rate it must lie from 1 to {1 / control_risk:g}", "risk_ratio"
        )
    is_pair = np.ndim(participants) or (isinstance(participants, str) and not participants.strip().isdigit())
    sizes = checks.pair("participants", participants) if is_pair else (participants, participants)
    vaccinated, controls = (checks.count("participants", size, least=1, most=MAX_PARTICIPANTS) for size in sizes)
    if (expected := control_risk * (times * vaccinated + controls)) > MAX_EXPECTED_EVENTS:
        raise InputError(f"about {expected:,.0f} events are expected", f"the limit is {MAX_EXPECTED_EVENTS:,}", "rate")
    vaccine_risk = min(times * control_risk, 1)
    control, vaccine = _likely_counts(controls, control_risk), _likely_counts(vaccinated, vaccine_risk)

    def not_significant(rows: Ints, counts: Ints) -> Bools:
        return excess_p_value(counts, control[rows], vaccinated, controls) > level

    # For each control count, the least vaccine count that is significant; and the chance of that control count.
    critical = last_true(not_significant, np.full_like(control, vaccine[0] - 1), np.full_like(control, vaccine[-1])) + 1
    weights = -np.diff(binomial.at_least(np.append(control, control[-1] + 1), controls, control_risk))
    detected = float(weights @ binomial.at_least(critical, vaccinated, vaccine_risk))
    return IncreasePower(control_risk, times, vaccinated, controls, level, min(detected, 1))
