"""From a table to a schedule: which rows test efficacy, which planned analysis each is, and which is final."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from casesplit.accrual.wording import counted_case
from casesplit.core.arrays import Bools, Floats, Ints, floats
from casesplit.core.errors import InputError
from casesplit.core.rounding import counted
from casesplit.data.looks import EXTRA, NOT_SAID, Looks
from casesplit.designs.solved import SolvedPlan
from casesplit.plan.endpoint import EndpointPlan
from casesplit.plan.scenario import DAYS_A_MONTH
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.rules.counts import SuccessCounts
from casesplit.sequential.schedule import Schedule, nearest_planned, realised_schedule


@dataclass(frozen=True)
class RecordedAnalysis:
    """What a trial's record holds of one row. These are facts, which no later rule or data can change.

    Attributes:
        tested: Whether it tested efficacy.
        final: Whether it closed the test.
        success: Its efficacy boundary; None where it had none, as for `futility` and `nominal_alpha`.
        repeated_p_value: None where it had none, or it has yet to be worked out.
    """

    tested: bool
    final: bool
    success: int | None
    futility: int | None
    nominal_alpha: float | None
    decision: str
    repeated_p_value: float | None = None


@dataclass(frozen=True, eq=False)
class ObservedSchedule:
    """The rows of a table, placed against the plan.

    Attributes:
        schedule: The first `rows_to_final` rows, and then the analyses still planned. Later rows are follow-up.
        ratios: Each row's cumulative exposure ratio.
        unmet_conditions: What each row lacks before it may test efficacy, or "".
        after_withdrawal: Whether the final analysis has fewer cases than an earlier one, since some were withdrawn.
        ends_at_total: Whether the planned total ends the endpoint. It does not for one that is analysed with another.
    """

    schedule: Schedule
    rows_to_final: int
    ratios: Floats
    unmet_conditions: list[str]
    after_withdrawal: bool
    ends_at_total: bool


def exposure_ratios(looks: Looks, planned: float) -> Floats:
    """Each row's cumulative ratio: from its person-time, else as the table gives it, else as `planned`."""
    ratios = np.full(looks.cases.size, planned if looks.ratio is None else looks.ratio, dtype=np.float64)
    if looks.time is not None:
        np.divide(*looks.time, out=ratios, where=(looks.time[0] > 0) & (looks.time[1] > 0))
    return ratios


def observed_schedule(
    design: SolvedPlan, looks: Looks, *, recorded: Sequence[RecordedAnalysis], ends_at_total: bool
) -> ObservedSchedule:
    """Say which rows test efficacy and which is final. The first rows are as `recorded`, whatever the plan now says."""
    plan, size = design.plan, looks.cases.size
    cases = looks.counted(plan.count)
    times = np.full(size, np.nan) if looks.spending_time is None else looks.spending_time
    planned_index = _planned_index(looks, len(design.bounds))
    declared_final = np.asarray(
        looks.marked_final | (planned_index == len(design.bounds) - 1) | (times >= 1), dtype=bool
    )
    unmet = _unmet_conditions(design, looks, cases, declared_final, planned_index, len(recorded))
    tests, unmet = _rows_testing_efficacy(looks, cases, declared_final, unmet, recorded)

    # The final analysis is the first tested row that is said to be, or that reaches the plan's date or total.
    if plan.analysis_at is not None:
        reaches_end = _due_by_date(design, looks, tests, declared_final, planned_index)
    else:
        reaches_end = (cases >= design.total) & (np.isnan(times) | (times >= 1)) & ends_at_total
    is_final = tests & (declared_final | reaches_end)
    is_final[: len(recorded)] = [analysis.final for analysis in recorded]
    last = int(is_final.argmax()) if is_final.any() else size - 1

    rows, ratios = slice(last + 1), exposure_ratios(looks, plan.ratio)
    schedule = realised_schedule(
        design.reference,
        _never_falling(cases[rows], tests[rows]),
        ratios[rows],
        final=bool(is_final[last]),
        tested=tests[rows],
        stands_for=planned_index[rows],
        times=np.where(tests, times, np.nan)[rows],
    )
    after_withdrawal = bool(tests[last] and cases[last] < cases[rows][tests[rows]].max())
    return ObservedSchedule(
        _with_record(schedule, recorded[rows]), last + 1, ratios, unmet, after_withdrawal, ends_at_total
    )


def _rows_testing_efficacy(
    looks: Looks, cases: Ints, declared_final: Bools, unmet: list[str], recorded: Sequence[RecordedAnalysis]
) -> tuple[Bools, list[str]]:
    """Whether each row tests efficacy, and what each of the others still lacks.

    A row tests unless it is a safety review, has `unmet` conditions, or is an interim analysis with fewer cases than
    an earlier one.
    """
    tests, lacks = ~looks.safety_only & np.array([not words for words in unmet]), list(unmet)
    tests[: len(recorded)] = [analysis.tested for analysis in recorded]
    most_so_far = np.maximum.accumulate(np.where(tests, cases, 0))
    for row in np.flatnonzero(~looks.safety_only & (cases < most_so_far)).tolist():
        lacks[row] = lacks[row] or f"the {counted(int(most_so_far[row]), 'case')} of an earlier analysis"
        if row >= len(recorded) and not declared_final[row]:
            tests[row] = False
    return tests, ["" if is_tested else words for is_tested, words in zip(tests, lacks, strict=True)]


def _never_falling(cases: Ints, tests: Bools) -> Ints:
    """The counts for the recursion, which cannot go back. An untested row gives way to the tested ones around it."""
    tested = np.maximum.accumulate(np.where(tests, cases, 0))
    next_tested = np.minimum.accumulate(np.where(tests, tested, cases.max())[::-1])[::-1]
    return np.maximum.accumulate(np.clip(cases, tested, next_tested))


def _with_record(schedule: Schedule, recorded: Sequence[RecordedAnalysis]) -> Schedule:
    """The schedule, with the recorded boundaries and levels fixed."""
    if not recorded:
        return schedule
    success, futility = np.full(len(recorded), -1), schedule.most[: len(recorded)] + 1
    for row, analysis in enumerate(recorded):
        if analysis.success is not None:
            success[row] = analysis.success
        if analysis.futility is not None:
            futility[row] = analysis.futility
    levels = floats([analysis.nominal_alpha or np.nan for analysis in recorded])
    bounds = Bounds(schedule.cases[: len(recorded)], success, futility, schedule.count)
    return replace(schedule, recorded_bounds=bounds, recorded_levels=levels)


def _planned_index(looks: Looks, planned: int) -> Floats:
    """The planned analysis, from 0, that each row says it is; -1 for an extra one, and NaN where it does not say."""
    if looks.planned_look is None:
        return np.full(looks.cases.size, np.nan)
    declared, highest = np.where(looks.safety_only, NOT_SAID, looks.planned_look), 0
    for row, number in enumerate(declared.tolist(), start=1):
        where = f"row {row} gives planned_look {number}"
        if number > planned:
            raise InputError(
                f"{where}, but the plan's last analysis is number {planned}",
                "write extra for an unplanned one",
                "planned_look",
            )
        if 0 < number < highest:
            raise InputError(
                f"{where}, after a row that gives {highest}",
                "put the analyses in order, or write extra",
                "planned_look",
            )
        highest = max(highest, number)
    return np.select([declared == NOT_SAID, declared == EXTRA], [np.nan, -1], declared - 1)


def _unmet_conditions(
    design: SolvedPlan, looks: Looks, cases: Ints, declared_final: Bools, planned_index: Floats, on_record: int
) -> list[str]:
    """For each row, what it lacks before it may test efficacy, or "". The first `on_record` need give no figures."""
    plan, lacks = design.plan, dict[str, Bools]()
    if plan.as_written and isinstance(plan.success, SuccessCounts):
        planned = design.bounds.cases
        stated = planned[np.where(planned_index >= 0, planned_index, nearest_planned(planned, cases)).astype(np.int64)]
        noun = counted_case(plan.count)
        for count in np.unique(stated).tolist():
            short = (stated == count) & (cases < count) & ~declared_final
            lacks[f"the {counted(count, noun)} that its boundary is stated for"] = short
    if plan.min_cases:
        lacks[counted(plan.min_cases, "case")] = (cases < plan.min_cases) & ~declared_final
    if looks.conditions_met is not None:
        lacks["its other conditions to be met"] = ~looks.conditions_met
    if looks.awaits is not None:
        lacks |= {str(words): looks.awaits == words for words in np.unique(looks.awaits) if words}
    if conditions := plan.conditions:
        harm_cases = None if looks.harm is None else np.sum(looks.harm, axis=0)
        columns: dict[str, tuple[str, Any, Any]] = {
            "follow_up_months": ("median_follow_up", looks.follow_up, conditions.follow_up_months),
            "harm_cases": ("vaccine_harm_cases and control_harm_cases", harm_cases, conditions.harm_cases),
            "date": ("date", looks.dates, conditions.date and np.datetime64(conditions.date)),
        }
        for key, words in conditions.wanted().items():
            heading, values, least = columns[key]
            unknown = ~looks.safety_only & (True if values is None else np.isnan(values))
            unknown[:on_record] = False
            if unknown.any():
                problem = f"the plan requires {words} before an analysis, and row {unknown.argmax() + 1} does not say"
                raise InputError(problem, f"give {heading} in the table of analyses", f"conditions.{key}")
            if values is not None:
                lacks[words] = values < least
    wanted = [""] * cases.size
    for words, rows in lacks.items():
        for row in np.flatnonzero(rows & ~looks.safety_only).tolist():
            wanted[row] += f" and {words}" if wanted[row] else words
    return wanted


def months_since_start(plan: EndpointPlan, looks: Looks) -> Floats:
    """For each row, the months from the start of enrolment to the end of its day; NaN where either date is unknown."""
    if looks.dates is None or plan.start_date is None:
        return np.full(looks.cases.size, np.nan)
    return floats(((looks.dates - np.datetime64(plan.start_date)) / np.timedelta64(1, "D") + 1) / DAYS_A_MONTH)


def reaches_analysis_date(plan: EndpointPlan, months: Floats) -> Bools:
    """Whether so many months take in the day of the plan's `analysis_at`."""
    return np.asarray(months > (plan.analysis_month or 0) - 0.999 / DAYS_A_MONTH)


def _due_by_date(design: SolvedPlan, looks: Looks, tests: Bools, declared_final: Bools, planned_index: Floats) -> Bools:
    """The rows that are the analysis at the plan's date. With no other analysis planned, an undated row is that one."""
    months = months_since_start(design.plan, looks)
    due = reaches_analysis_date(design.plan, months)
    if len(design.bounds) > 1 or ((declared_final | due) & tests).any():
        return due
    undated: Bools = tests & np.isnan(months) & np.isnan(planned_index)
    if undated.sum() > 1:
        problem = f"the plan has one analysis, by date, and the table has {undated.sum():,} rows that could be it"
        raise InputError(
            problem, "mark it in a column final, and the others as safety_only or as planned_look extra", "final"
        )
    return undated
