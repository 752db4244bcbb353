"""An early stop may remove analyses, but never adds one or makes one final.

An analysis that occurs only because the trial stops is not in the plan's alpha spending, so it inflates type I error:
testing a secondary endpoint whenever the primary stops the trial can raise 0.025 to 0.029.
After a stop, then, an endpoint is tested only if it has reached a planned analysis, and with that analysis's alpha.

An endpoint's own stop does not count against it: after success or harm it needs no test, and after futility an early
end only leaves it less time to recover. That fails if others are analysed with it, since they would gain its analysis.

`with_stops_respected` applies this to a table of analyses, and `datacut.due` to the cuts of a trial's record.
"""

from dataclasses import replace

import numpy as np

from casesplit.core.arrays import Bools, floats
from casesplit.data.looks import NOT_SAID, Looks
from casesplit.designs.endpoint_design import Design
from casesplit.monitoring.graphical_test import EndpointLooks, GraphicalTest
from casesplit.monitoring.observed_schedule import months_since_start, reaches_analysis_date


def is_planned_final(design: Design, looks: Looks, row: int) -> bool:
    """Whether a row has reached the total, the enrolment or the date of the plan's final analysis."""
    plan = design.plan
    if plan.enrolled and looks.enrolled is not None:
        return bool(looks.enrolled[row] >= plan.enrolled[-1])
    if plan.analysis_at is None:
        return bool(looks.counted(plan.count)[row] >= design.total)
    months = months_since_start(plan, looks)
    return bool(looks.marked_final[row] if np.isnan(months[row]) else reaches_analysis_date(plan, months)[row])


def is_due(design: Design, looks: Looks, row: int, tested: Bools) -> bool:
    """Whether a row has reached a planned analysis that none of the `tested` rows before it had."""
    if is_planned_final(design, looks, row):
        return True
    planned, reached = floats(design.bounds.cases), floats(looks.counted(design.plan.count))
    if design.plan.enrolled and looks.enrolled is not None:
        planned, reached = floats(design.plan.enrolled), looks.enrolled
    before = reached[:row][tested[:row]].max(initial=0)
    return bool(((planned[:-1] > before) & (planned[:-1] <= reached[row])).any())


def with_stops_respected(test: GraphicalTest) -> GraphicalTest:
    """The test of a table of analyses, in which no row is final only because the trial stopped early.

    A table does not say why a row was marked final short of the plan. So the mark counts only if no endpoint had met
    a stopping boundary by then, at that same cut included; without dates, only if none has at all.
    """
    marked = {name: row for name, entry in test.entries.items() if (row := _early_final_row(entry)) is not None}
    if len(test.entries) == 1 or not marked:
        return test
    as_planned = {name: _without_final_mark(test.entries[name], row) for name, row in marked.items()}
    up_to_the_marks = {name: _untested_after(entry, marked[name]) for name, entry in as_planned.items()}
    had_it_gone_on = replace(test, entries={**test.entries, **up_to_the_marks})
    entries = dict(test.entries)
    for name, row in marked.items():
        time = test.times(name)[row] if test.dated else np.inf
        for other, stopped_at in _stops(had_it_gone_on, time).items():
            if other == name and not any(entry.follows == name for entry in entries.values()):
                continue
            # Another arm of a platform has its own alpha, and ends this one's trial only at the same cut.
            if entries[other].family == entries[name].family or stopped_at == time or not test.dated:
                entries[name] = as_planned[name]
    return replace(test, entries=entries)


def _early_final_row(entry: EndpointLooks) -> int | None:
    """The row that the table marks as final, if the plan does not make it so."""
    if (looks := entry.looks) is None:
        return None
    marked = looks.marked_final
    if looks.planned_look is not None and not entry.follows:
        marked = marked | (looks.planned_look == len(entry.design.bounds))
    for row in np.flatnonzero(~looks.safety_only).tolist():
        stated_time = np.nan if looks.spending_time is None else looks.spending_time[row]
        if not entry.follows and (
            stated_time >= 1 or (is_planned_final(entry.design, looks, row) and not stated_time < 1)
        ):
            return None
        if marked[row]:
            return row
    return None


def _without_final_mark(entry: EndpointLooks, row: int) -> EndpointLooks:
    """That row as the interim analysis that it has reached, or as no test if it has reached none."""
    looks = entry.looks
    assert looks is not None
    this_row = np.arange(looks.cases.size) == row
    planned_look = looks.planned_look
    if planned_look is not None:
        planned_look = np.where(this_row & (planned_look == len(entry.design.bounds)), NOT_SAID, planned_look)
    # An endpoint that is analysed with another is tested if that one is.
    tested = bool(entry.follows) or is_due(entry.design, looks, row, ~looks.safety_only)
    unmarked = replace(
        looks,
        marked_final=looks.marked_final & ~this_row,
        safety_only=looks.safety_only | (this_row & (not tested)),
        planned_look=planned_look,
    )
    return replace(entry, looks=unmarked, after_stop=True, closed=bool(this_row[-1]))


def _untested_after(entry: EndpointLooks, row: int) -> EndpointLooks:
    looks = entry.looks
    assert looks is not None
    return replace(entry, looks=replace(looks, safety_only=looks.safety_only | (np.arange(looks.cases.size) > row)))


def _stops(test: GraphicalTest, by: float) -> dict[str, float]:
    """When each endpoint met a stopping boundary before its final analysis, as things stood `by` a time.

    A non-binding futility boundary no longer counts once a later analysis has not crossed it.
    """
    rejections, stops = test.rejections(by), {}
    for node, (name, sequential) in enumerate(test.tests.items()):
        if sequential is None:
            continue
        times, weight = test.times(name), float(rejections.weights[node])
        run = sequential.at_alpha(test.alpha_of(weight)) if weight else sequential.run
        interim = min(run.tested, len(run.bounds) - 1, int(times.searchsorted(by, side="right")))
        tested = np.flatnonzero(run.schedule.tested[:interim])
        if run.harm_signals[:interim].any():
            stops[name] = times[run.harm_signals.argmax()]
        elif rejections.times[node] < np.inf and run.successes[:interim].any():
            stops[name] = rejections.times[node]
        elif weight and tested.size and run.futile[tested[-1]]:
            stops[name] = times[tested[-1]]
    return stops
