"""`safety.events`: adverse events from a table of counts, or from ADaM."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated

import numpy as np

from casesplit.core.defaults import DEFAULT_LEVEL
from casesplit.core.errors import InputError, option
from casesplit.core.options import Code, Day, Heading, Pair, public
from casesplit.core.percent import Percent
from casesplit.data.source import TableLike
from casesplit.inference.confidence.risk_difference import DIFFERENCE_METHODS
from casesplit.safety.adverse_events.comparison import (
    ADAM_METHOD,
    DEFAULT_FDR,
    AdverseEvents,
    comparison_options,
    cut_off,
)

if TYPE_CHECKING:
    from casesplit.safety.adverse_events.tables import EventsByArm, PooledEvents


@public(group={"adsl": "From ADaM"})
def events(
    table: TableLike,
    *,
    participants: Pair | None = None,
    level: Percent = DEFAULT_LEVEL,
    fdr: Percent = DEFAULT_FDR,
    method: Annotated[str, tuple(DIFFERENCE_METHODS)] | None = None,
    min_risk: Percent | None = None,
    adsl: TableLike | None = None,
    vaccine: Code | Sequence[Code] | None = None,
    control: Code | Sequence[Code] | None = None,
    arm: Heading | None = None,
    population: Heading | None = None,
    emergent: Heading | None = None,
    doses: Heading | Sequence[Heading] | None = None,
    window: int | Sequence[int] | None = None,
    cut: Day | None = None,
    pooled: bool = False,
) -> "AdverseEvents | EventsByArm | PooledEvents":
    """Compare adverse events between the arms.

    Args:
        table: A row for each event, with label, vaccine_cases, control_cases, vaccine_participants and
            control_participants. Or ADaM's ADAE, together with its ADSL.
        participants: Participants in each arm, if a table of counts does not give them.
        level: The confidence level of the two-sided intervals.
        fdr: The false discovery rate at which events are flagged.
        method: The risk difference's interval: newcombe, the default for a table of counts, or miettinen-nurminen,
            the default for ADaM.
        min_risk: Show only the events that reach this risk in an arm, such as 1%, and any that is flagged.
        adsl: ADaM's table of participants, which gives the arms and the denominators.
        vaccine: The vaccine arm's code in ADSL.
        control: The control arm's code, where there are more than two arms.
        arm: ADSL's column of the arm received, if it is not TRT01A or ACTARM.
        population: ADSL's flag for the safety analysis set, if it is not SAFFL; or all.
        emergent: ADAE's flag for treatment-emergent events, if it is not TRTEMFL; or all.
        doses: ADSL's dates of the doses, if they are not headed like DOSE1DT or VAX01DT.
        window: Count only the events within this many days after a dose, such as 28. With several, the longest
            is the limit, and the table by dose has each.
        cut: Count only the participants who had a dose, and the events that began, by this date.
        pooled: Count everyone together and read no arm, for a blinded review.

    Returns:
        Each event's risks, their difference and ratio, and whether it is flagged. From ADaM, also the standard
        overview; tables by organ class, by dose and by worst grade; rates per person-year; and every death.

    Examples:
        >>> counts = {"event": ["Fever"], "vaccine_cases": [0], "control_cases": [0]}
        >>> row = events(counts, participants=(10, 20), method="miettinen-nurminen").to_dict()["rows"][0]
        >>> round(row["difference_lower"], 4), round(row["difference_upper"], 4)
        (-0.1658, 0.2844)
    """
    # The other commands of `safety` need not load the table reader.
    from casesplit.data.dates import one_date
    from casesplit.data.events import read_events
    from casesplit.safety.adverse_events.adam import read_adam, require_table_of_counts
    from casesplit.safety.adverse_events.tables import EventsByArm, PooledEvents

    arms = {"vaccine": vaccine, "control": control, "arm": arm}
    least = cut_off(min_risk)
    if adsl is None:
        rows = {"population": population, "emergent": emergent, "doses": doses, "window": window, "cut": cut}
        options = comparison_options(level, fdr, method or "newcombe")
        try:
            _refuse_any(arms | rows | {"pooled": pooled or None}, "is for ADaM", f"give ADSL with {option('adsl')}")
            read = read_events(table, participants)
        except InputError:
            require_table_of_counts(table)
            raise
        return AdverseEvents(
            read.labels, read.split, *options, least, groups=read.groups, file_notes=read.notes, headings=read.columns
        )
    _refuse_any({"participants": participants}, "is for a table of counts", "ADSL gives the participants")
    if pooled:
        _refuse_any(
            arms | {"method": method}, "is for a comparison of arms", f"leave it out, or {option('pooled', True)}"
        )
    options = comparison_options(level, fdr, method or ADAM_METHOD)
    day = one_date("cut", cut) if cut else None
    tables = read_adam(
        table,
        adsl,
        by_arm=not pooled,
        arm=arm,
        population=population,
        emergent=emergent,
        cut=day,
        doses=_codes(doses),
        window=window,
    )
    if pooled:  # a column of arms must change nothing, so the unused ones are not listed
        return PooledEvents.of(tables, least)
    return EventsByArm.of(tables.noting_unused_columns(), [_codes(vaccine), _codes(control)], least, options)


def _codes(given: Code | Sequence[Code] | None) -> list[str]:
    return [] if given is None else list(map(str, np.ravel(given)))


def _refuse_any(given: Mapping[str, object], problem: str, remedy: str) -> None:
    for keyword, value in given.items():
        if value is not None:
            raise InputError(f"{option(keyword)} {problem}", remedy, keyword)
