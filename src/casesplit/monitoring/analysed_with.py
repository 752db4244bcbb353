"""An endpoint that is analysed with another, and so takes its information fractions from that one."""

from dataclasses import replace

import numpy as np

from casesplit.core.errors import InputError, quoted
from casesplit.data.looks import EXTRA, NOT_SAID, Looks
from casesplit.monitoring.endpoint_monitoring import Monitoring


def analysed_with(looks: Looks, name: str, leader: Monitoring | None) -> Looks:
    """Each row with the spending time, the planned analysis and the finality of the `leader`'s row of that cut."""
    theirs = leader.looks if leader else None
    rows = np.arange(looks.cases.size)
    if theirs and theirs.dates is not None and looks.dates is not None:
        same = looks.dates[:, None] == theirs.dates
        rows = np.where(same.any(axis=1), same.shape[1] - 1 - same[:, ::-1].argmax(axis=1), same.shape[1])
    lacking = (rows >= (theirs.cases.size if theirs else 0)) & ~looks.safety_only
    if lacking.any():
        problem = f"it follows {quoted(name)}, which has no row for its analysis {lacking.argmax() + 1}"
        raise InputError(problem, "give both a row for every cut, with the same date", "endpoint")
    if leader is None:
        return looks
    schedule, rows = leader.schedule, np.minimum(rows, leader.tested - 1)
    times = schedule.times(getattr(leader.design.plan.success, "spending_time", None))[rows]
    last = (rows == leader.tested - 1) & (leader.tested == len(schedule))
    planned = np.where(schedule.extra | schedule.final, EXTRA, schedule.planned_looks + 1)[rows]
    if leader.design.plan.looks == "every":  # its analyses are numbered by its own cases, which mean nothing to another
        planned[:] = NOT_SAID
    return replace(
        looks,
        spending_time=times,
        planned_look=np.where(last, NOT_SAID, planned),
        marked_final=looks.marked_final | last,
        safety_only=looks.safety_only | ~schedule.tested[rows],
    )
