"""The power to detect an increase in a risk."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from casesplit.core import binomial, checks
from casesplit.core.arrays import Bools, Ints
from casesplit.core.errors import InputError
from casesplit.core.percent import Percent, probability
from casesplit.core.rounding import chance, number, risk, versus
from casesplit.core.table import Column
from casesplit.safety.answer import Answer
from casesplit.safety.fisher import excess_p_value
from casesplit.sequential.search import last_true

MAX_PARTICIPANTS = 10_000_000
MAX_EXPECTED_EVENTS = 50_000


@dataclass(frozen=True, eq=False, repr=False)
class IncreasePower(Answer):
    rate: float
    risk_ratio: float
    vaccine_participants: int
    control_participants: int
    alpha: float
    power: float

    columns: ClassVar = [
        Column("Control risk", "rate", risk),
        Column("Risk ratio", "risk_ratio", number),
        Column("Participants", ("vaccine_participants", "control_participants"), versus),
        Column("One-sided alpha", "alpha", number),
        Column("Power", "power", chance),
    ]

    @property
    def title(self) -> str:
        return "Detecting an increase in risk"

    def summary(self) -> str:
        return (
            f"With {versus(self.vaccine_participants, self.control_participants)} participants, a rise in risk from "
            f"{risk(self.rate)} to {risk(self.rate * self.risk_ratio)} is detected with probability "
            f"{chance(self.power)}."
        )

    def methods(self) -> Sequence[str]:
        return [
            f"The power of Fisher's exact test at a one-sided level of {self.alpha:g} was summed over the "
            "binomial counts of both arms."
        ]


def _likely_counts(people: int, rate: float) -> Ints:
    reach = 8 * np.sqrt(people * rate * (1 - rate)) + 25
    return np.arange(max(int(people * rate - reach), 0), min(int(people * rate + reach), people) + 1)


def power(*, rate: Percent, risk_ratio: float, participants: Any, alpha: Percent = 0.025) -> IncreasePower:
    """`rate` is the control arm's risk. `participants` is a (vaccine, control) pair, or the number in each arm."""
    control_risk, level = probability("rate", rate), probability("alpha", alpha)
    times = checks.amount("risk_ratio", risk_ratio)
    if not 1 <= times <= 1 / control_risk:
        raise InputError(f"risk_ratio is {times:g}; with this rate it must lie from 1 to {1 / control_risk:g}")
    sizes = checks.pair("participants", participants) if np.ndim(participants) else (participants, participants)
    vaccinated, controls = (checks.count("participants", size, least=1, most=MAX_PARTICIPANTS) for size in sizes)
    if (expected := control_risk * (times * vaccinated + controls)) > MAX_EXPECTED_EVENTS:
        raise InputError(f"about {expected:,.0f} events are expected; the limit is {MAX_EXPECTED_EVENTS:,}")
    vaccine_risk = min(times * control_risk, 1)
    control, vaccine = _likely_counts(controls, control_risk), _likely_counts(vaccinated, vaccine_risk)

    def unremarkable(rows: Ints, counts: Ints) -> Bools:
        return excess_p_value(counts, control[rows], vaccinated, controls) > level

    critical = last_true(unremarkable, np.full_like(control, vaccine[0] - 1), np.full_like(control, vaccine[-1])) + 1
    weights = -np.diff(binomial.at_least(np.append(control, control[-1] + 1), controls, control_risk))
    found = float(weights @ binomial.at_least(critical, vaccinated, vaccine_risk))
    return IncreasePower(control_risk, times, vaccinated, controls, level, min(found, 1))
