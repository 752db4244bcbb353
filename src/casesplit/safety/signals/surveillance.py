"""`safety.surveillance`: a design, or a run on a table of weeks."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from casesplit.core.errors import READING_KEYWORDS, InputError, option, worded_by
from casesplit.core.options import Ratio, public
from casesplit.core.percent import Percent
from casesplit.data.settings import SurveillanceSettings
from casesplit.data.source import TableLike, as_source
from casesplit.safety.signals.design import SurveillanceDesign
from casesplit.safety.signals.results import Surveillance
from casesplit.safety.signals.rule import RULES
from casesplit.safety.signals.settings import COUNTS, checked, comparison_for, design_for, under_plan

if TYPE_CHECKING:
    from casesplit.plan.plan import Plan


@public(group={"max_cases": "The comparison", "alpha": "The design", "counts": "Running it"})
def surveillance(
    table: TableLike | None = None,
    *,
    plan: Annotated["Plan | str | Path | None", "plan"] = None,
    max_cases: int | None = None,
    ratio: Ratio | None = None,
    max_expected: float | None = None,
    rate: Percent | None = None,
    historical_cases: int | None = None,
    historical_time: float | None = None,
    conservative: bool | None = None,
    alpha: Percent | None = None,
    risk_ratio: float | None = None,
    power: Percent | None = None,
    rule: Annotated[str, RULES] | None = None,
    min_cases: int | None = None,
    start: float | None = None,
    group_size: float | Sequence[float] | None = None,
    null_ratio: float | None = None,
    at: float | Sequence[float] | None = None,
    counts: Annotated[str, COUNTS] | None = None,
    level: Percent | None = None,
) -> SurveillanceDesign | Surveillance:
    """Design sequential safety surveillance (MaxSPRT) after licensure, or run it on a table of weeks.

    Args:
        table: A row for each week, and perhaps each outcome: the observed cases, with comparison cases or expected
            cases. Without it, the design alone is given.
        plan: A plan whose [surveillance] holds these keywords. An option that would change its design is refused.
        max_cases: The length of surveillance (its upper limit). Against a comparison window it counts the cases in both
            windows, and against a historical count those after vaccination.
        ratio: Risk time to comparison time, or vaccinees to controls, such as 1:2. It is needed for a comparison window
            unless the table gives it.
        max_expected: Against a known rate, the length of surveillance in cases expected at that rate.
        rate: The known risk for each dose, such as "2 per 100,000", by which doses give the expected cases.
        historical_cases: The cases in the historical period, whose uncertainty is then allowed for.
        historical_time: That period's person-time, by which a column person_time gives the expected cases.
        conservative: Against a historical count, use the boundary that keeps within alpha for a fixed calendar period.
        alpha: The one-sided type I error over all the analyses, for each outcome; 5% unless given.
        risk_ratio: The risk ratio to be detected; twice the null unless given.
        power: Find the shortest length that has this power. An optimal rule of a given length is made to have it,
            and may use all of alpha.
        rule: maxsprt, the default, or optimal for the boundary that signals soonest at the same alpha and power.
        min_cases: The fewest cases after vaccination that can signal; 1 unless given.
        start: Delay testing until this many cases in both windows or, without windows, this many expected cases.
        group_size: Test after each group of this size, in the unit of the length, instead of after every case. Of
            several sizes, the last repeats.
        null_ratio: The risk ratio under the null hypothesis; 1 unless given.
        at: The risk ratios at which to give the power; from 1.5 to 10 times the null unless given.
        counts: What a column holds whose heading does not say: cumulative totals, or what is new in each row.
        level: The level of the interval once surveillance has stopped; 1 - 2 alpha unless given, so that it agrees
            with the test.

    Returns:
        Without a table, the critical value and boundary, the type I error, the power and the time to a signal.
        With one, each row's boundary and decision, and each outcome's risk ratio and excess cases.

    Examples:
        >>> design = surveillance(max_expected=10)
        >>> round(design.critical_value, 5), round(design.power, 3), round(design.expected_to_signal, 2)
        (3.46795, 0.685, 4.13)
        >>> weeks = {"new_cases": [1, 3, 5], "new_expected": [0.8, 0.9, 0.8]}
        >>> surveillance(weeks, max_expected=10).decision
        'signal'
    """
    options = {key: value for key, value in locals().items() if key not in ("table", "plan") and value is not None}
    if table is None and (key := min(options.keys() & {"counts", "level"}, default=None)):
        raise InputError(f"{option(key)} is for a table of weeks", "give one, or leave it out", key)
    if plan is None:
        return _designed_or_run(table, checked(options))

    from casesplit.plan.data_keys import as_plan_key

    keys = _section_of(plan)
    settings = under_plan({key: value for key, value in keys.items() if key not in READING_KEYWORDS}, options)
    with worded_by(partial(as_plan_key, section="surveillance")):
        return _designed_or_run(None if table is None else SurveillanceSettings(**keys).source(table), settings)


def _section_of(plan: "Plan | str | Path") -> Mapping[str, Any]:
    from casesplit.designs.solve import as_plan  # only a plan needs these modules, which are slow to load

    whole = as_plan(plan)
    if not (keys := whole.section("surveillance")):
        raise InputError("the plan has no [surveillance]", "write that line above the design's keys", "plan")
    for key in ("alpha", "ratio"):
        if key in whole.keys and not whole.endpoints and key not in keys:
            remedy = "move it below [surveillance] or, if it is the trial's, give surveillance its own"
            raise InputError(f"the plan's {key} is at its top, where surveillance does not read it", remedy, "plan")
    return keys


def _designed_or_run(table: TableLike | None, settings: SurveillanceSettings) -> SurveillanceDesign | Surveillance:
    if table is None:
        return design_for(settings, comparison_for(settings))

    from casesplit.safety.signals.table import run_on_table  # a design alone need not load the table reader

    return run_on_table(as_source(table), settings)
