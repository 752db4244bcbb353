"""`monitor`: a plan applied to the analyses so far, given as counts or as a table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Number

from casesplit.core.errors import InputError, option
from casesplit.core.options import Pair, public
from casesplit.core.percent import Percent
from casesplit.data.looks import Looks, are_counts, read_endpoint_looks, read_looks, table_of_counts
from casesplit.data.source import TableLike, as_source
from casesplit.designs.solve import PlanLike, solved
from casesplit.designs.trial_design import TrialDesign
from casesplit.monitoring.endpoint_monitoring import MAX_MONITORED_CASES, Monitoring
from casesplit.monitoring.graphical_test import EndpointLooks
from casesplit.monitoring.harm import CaseRecord
from casesplit.monitoring.primary_analyses import allowing_for
from casesplit.monitoring.trial_monitoring import TrialMonitoring, monitor_trial
from casesplit.plan.plan import SOLE_ENDPOINT


@public()
def monitor(
    plan: PlanLike,
    looks: TableLike,
    *counts: int,
    time: Pair = None,
    final: bool = False,
    at: Percent | Sequence[Percent] = (),
    level: Percent | None = None,
    cases: CaseRecord | None = None,
) -> Monitoring | TrialMonitoring:
    """Apply a plan to the interim or final analyses so far, and say whether a stopping boundary is crossed.

    Args:
        plan: The plan, its file or its design. If it lists endpoints, the table has an endpoint column.
        looks: Every analysis so far, with cumulative cases: a table with a row for each, or (vaccine, control) pairs.
        *counts: The cases may also be plain numbers, vaccine and then control: `monitor(plan, 11, 24, 20, 42)`.
        time: With counts, the cumulative person-time in the same order: a (vaccine, control) pair for each analysis.
        final: With counts, take the last analysis as the final one, even if it is short of the planned cases.
        at: Further true VEs at which to give conditional power.
        level: Show the stage-wise, unadjusted and other intervals at this level; by default it is 1 - 2 alpha. The
            alpha-adjusted interval always has the level that matches the test.
        cases: Each case in order, so that the harm boundary is checked at every case and not only at the analyses.

    Returns:
        A `Monitoring`: the decision at each analysis, with its boundaries, intervals and conditional power. For a
        plan that lists endpoints, a `TrialMonitoring`, with each endpoint's decision and adjusted p-value.

    Examples:
        >>> from casesplit import example, read_plan
        >>> monitor(read_plan(example("pfizer.toml")), 4, 90).decision
        'success'
    """
    trial = solved(plan)
    if cases is not None and len(trial.designs) > 1:
        raise InputError("cases goes only with one endpoint", "run checks every case of a whole trial", "cases")
    source = as_source(looks)
    if counts:
        # Two lists could be two analyses or two arms.
        if not all(isinstance(count, Number) for count in (source.table, *counts)):
            remedy = "give plain numbers, one list of (vaccine, control) pairs, or one table"
            raise InputError("the analyses are given as several lists or tables", remedy, "looks")
        source = replace(source, table=[source.table, *counts])
    rows = read_trial_looks(trial, source, time, final=final)
    entries = {name: EndpointLooks(design, rows.get(name), cases=cases) for name, design in trial.designs.items()}
    decisions = monitor_trial(trial, entries, level=level, at=at)
    return decisions if trial.plan.lists_endpoints else decisions.primary


def monitor_endpoint(plan: PlanLike, looks: TableLike) -> Monitoring:
    """As `monitor`, for a plan with one endpoint."""
    run = monitor(plan, looks)
    return run if isinstance(run, Monitoring) else run.primary


def read_trial_looks(
    trial: TrialDesign, table: TableLike, time: Pair = None, *, final: bool = False
) -> dict[str, Looks]:
    """Each endpoint's rows, from a table or from counts, marked with what its primary analysis must allow for."""
    source = as_source(table)
    if from_counts := are_counts(source.table):
        if len(trial.designs) > 1:
            problem = f"the plan has {len(trial.designs)} endpoints, and counts alone do not say which they belong to"
            remedy = "give a table with the columns endpoint, vaccine_cases and control_cases"
            raise InputError(problem, remedy, "looks")
        source = replace(source, table=table_of_counts(source.table, time, final=final), name="the counts")
    elif time is not None or final:
        keyword, columns = ("final", "a column named final") if final else ("time", "vaccine_time and control_time")
        raise InputError(f"{option(keyword)} goes with counts", f"a table gives it in {columns}", keyword)
    marked = {}
    for name, looks in _read_looks(trial, source).items():
        data = trial.plan.endpoints[name].settings
        allows_for = allowing_for(
            clusters=data.cluster,
            episodes=data.episodes or data.count,
            crossover=data.vaccinated,
            strata=data.strata or data.season,
        )
        marked[name] = replace(looks, allows_for=allows_for, from_counts=from_counts)
    return marked


def _read_looks(trial: TrialDesign, table: TableLike) -> Mapping[str, Looks]:
    """Each endpoint's rows. A plan that lists its endpoints has a table that names them."""
    plans = {name: design.plan for name, design in trial.designs.items()}
    harm = any(plan.harm or (plan.conditions and plan.conditions.harm_cases) for plan in plans.values())
    if trial.plan.lists_endpoints:
        ratios = {name: plan.ratio for name, plan in plans.items()}
        return read_endpoint_looks(table, MAX_MONITORED_CASES, ratios, harm=harm)
    plan = plans[SOLE_ENDPOINT]
    total = trial.primary.total if plan.count == "all" and plan.analysis_at is None else None
    return {SOLE_ENDPOINT: read_looks(table, MAX_MONITORED_CASES, ratio=plan.ratio, harm=harm, total=total)}
