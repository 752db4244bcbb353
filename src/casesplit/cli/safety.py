"""casesplit safety"""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

import casesplit as cs
from casesplit.cli.options import DEFAULT_READING, Pair, Percent, Percents, Reading
from casesplit.cli.output import TERMINAL, Output

safety = App(name="safety")


@safety.command(sort_key=1)
def detect(
    *, rate: Percent, participants: float | None = None, probability: Percent | None = None, output: Output = TERMINAL
) -> None:
    """The chance of seeing a rare event, or the participants needed to see it.

    Parameters
    ----------
    rate
        Each participant's risk, such as 0.02%.
    participants
        The people vaccinated; gives the chance of at least one event.
    probability
        The chance wanted; gives the participants needed.
    """
    output.deliver(cs.safety.detect(rate=rate, participants=participants, probability=probability))


@safety.command(sort_key=2)
def limit(*, participants: float, events: float = 0, level: Percent = "95%", output: Output = TERMINAL) -> None:
    """The upper confidence limit for a risk, after no event or a few.

    Parameters
    ----------
    participants
        The people vaccinated.
    events
        How many of them had the event.
    level
        The one-sided level.
    """
    output.deliver(cs.safety.limit(participants=participants, events=events, level=level))


@safety.command(sort_key=3)
def power(
    *,
    rate: Percent,
    risk_ratio: float,
    participants: Annotated[tuple[float, float], Parameter(metavar="VACCINE CONTROL")],
    alpha: Percent = "0.025",
    output: Output = TERMINAL,
) -> None:
    """The power to detect an increase in risk.

    Parameters
    ----------
    rate
        The risk in the control arm.
    risk_ratio
        How many times that the risk is in the vaccine arm.
    participants
        Participants in each arm.
    alpha
        The one-sided level of Fisher's exact test.
    """
    output.deliver(cs.safety.power(rate=rate, risk_ratio=risk_ratio, participants=participants, alpha=alpha))


@safety.command(sort_key=4)
def events(
    table: Path,
    /,
    *,
    participants: Pair = None,
    level: Percent = "95%",
    fdr: Percent = "5%",
    reading: Reading = DEFAULT_READING,
    output: Output = TERMINAL,
) -> None:
    """Compare a table of adverse events between the arms.

    Parameters
    ----------
    table
        A row for each event: label, vaccine_cases, control_cases, vaccine_participants and control_participants.
    participants
        Participants in each arm, if the table does not give them.
    level
        The level of the intervals.
    fdr
        The false discovery rate at which events are flagged.
    """
    output.deliver(cs.safety.events(reading.source(table), participants=participants, level=level, fdr=fdr), [table])


@safety.command(sort_key=5)
def harm(
    *,
    max_cases: int,
    min_cases: int = 1,
    tail: Percent | None = None,
    false_alarm: Percent | None = None,
    ratio: float = 1,
    at: Percents = ("-100%", "-300%"),
    output: Output = TERMINAL,
) -> None:
    """A harm bound checked at every case, with its false alarms.

    Parameters
    ----------
    max_cases
        The last case at which it is checked.
    min_cases
        The first.
    tail
        The one-sided binomial tail that sounds the alarm at any one check.
    false_alarm
        Instead of --tail, the chance of a false alarm over all the checks.
    ratio
        Vaccine exposure over control exposure.
    at
        Harmful true VEs at which to give the chance of an alarm; -100% and -300% unless given.
    """
    result = cs.safety.harm(
        max_cases=max_cases, min_cases=min_cases, tail=tail, false_alarm=false_alarm, ratio=ratio, at=at
    )
    output.deliver(result)
