"""`monitor`, for either kind of plan."""

import functools
from typing import Any

from casesplit.core.errors import InputError
from casesplit.data.source import TableLike
from casesplit.monitoring.monitor import monitor as monitor_one
from casesplit.trial.api import is_whole_trial


@functools.wraps(monitor_one)
def monitor(plan: Any, looks: TableLike, **options: Any) -> Any:
    if not is_whole_trial(plan):
        return monitor_one(plan, looks, **options)
    from casesplit.trial.design import as_trial_design
    from casesplit.trial.monitoring import monitor_trial

    given = {key: value for key, value in options.items() if value is not None}
    for key in given.keys() - {"at", "level"}:
        raise InputError(f"monitor has no option {key} for a whole trial", "it takes at and level", key)
    return monitor_trial(as_trial_design(plan), looks, **given)
