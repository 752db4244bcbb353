"""Each row's primary analysis: as fitted to the participants' records, or rebuilt from a table's log_ratio and se."""

import numpy as np

from casesplit.core.arrays import Floats
from casesplit.core.errors import InputError
from casesplit.data.looks import Looks
from casesplit.inference.primary import MODEL_NAMES, ExactTest, PrimaryAnalysis, WaldTest, crude_analysis
from casesplit.monitoring.decision import SequentialDecision
from casesplit.plan.endpoint import EndpointPlan
from casesplit.sequential.levels import risk_estimates, wald_estimates

# A model and the split this many standard errors from no effect, on opposite sides, have the arms swapped.
_CONTRARY_Z = 2
# A model's standard error within this factor of the split's shows that the cases are about independent.
_LIKE_THE_SPLIT = 1.2


def primary_analyses(plan: EndpointPlan, looks: Looks, ratios: Floats) -> dict[int, PrimaryAnalysis]:
    """By row, each primary analysis that is not the crude split. `ratios` are the rows' exposure ratios."""
    analyses = _from_table(plan, looks, ratios)
    if looks.primary is not None:
        analyses |= {row: analysis for row, analysis in enumerate(looks.primary) if analysis is not None}
    return {row: analysis for row, analysis in sorted(analyses.items()) if not analysis.is_crude}


def allowing_for(*, clusters: object, episodes: object, crossover: object, strata: object) -> str:
    """For `Looks.allows_for`: the first of these that a trial has, in words; or ""."""
    designs = {"clusters": clusters, "episodes": episodes, "a crossover": crossover, "strata": strata}
    return next((words for words, given in designs.items() if given), "")


def _allows_for(plan: EndpointPlan, looks: Looks) -> str:
    """What the primary analysis allows for and the crude split does not, such as "strata"; or ""."""
    return "clusters" if plan.clusters else looks.allows_for


def _from_table(plan: EndpointPlan, looks: Looks, ratios: Floats) -> dict[int, PrimaryAnalysis]:
    statistic, allows_for, blank = plan.success.test, _allows_for(plan, looks), np.full(looks.cases.size, np.nan)
    if statistic == "exact" and not allows_for:
        return {}
    log_ratio, se = (blank if column is None else column for column in (looks.log_ratio, looks.se))
    if statistic == "poisson" and looks.participants and not allows_for:
        of_risks = risk_estimates(looks.vaccine, looks.control, *looks.participants)
        log_ratio, se = np.where(np.isnan(se), of_risks, [log_ratio, se])
    # With no case in an arm, a model's estimate is unbounded, whatever a program printed for it.
    fitted = (looks.vaccine > 0) & (looks.control > 0) & (se > 0) & ~np.isnan(log_ratio)
    analyses: dict[int, PrimaryAnalysis] = {}
    for row in np.flatnonzero(fitted).tolist():
        vaccine, control = int(looks.vaccine[row]), int(looks.control[row])
        if statistic == "exact":
            method = f"exact, allowing for {allows_for}"
            analyses[row] = ExactTest.equivalent_to(log_ratio[row], se[row], vaccine, control, method)
            continue
        crude = crude_analysis("exact", vaccine, control, ratios[row])
        independent = allows_for != "clusters" and se[row] ** 2 * crude.information < _LIKE_THE_SPLIT**2
        analyses[row] = WaldTest(
            method="Wald, as given" if statistic == "wald" else MODEL_NAMES[statistic],
            coefficient=float(log_ratio[row]),
            se=float(se[row]),
            vaccine=vaccine,
            control=control,
            exact_form=crude if independent else None,
        )
    return analyses


def require_primary_analyses(run: SequentialDecision) -> None:
    """Refuse a table that leaves a new analysis to the crude split, where the plan decides by something else."""
    plan, looks = run.design.plan, run.looks
    statistic, allows_for = plan.success.test, _allows_for(plan, looks)
    if statistic in ("exact", "wald") and not (allows_for or run.analyses):
        return
    tested = plan.success.tested(run.schedule)
    for row in range(len(run.recorded), run.deciding_look + 1):
        if not tested[row] or run.harm_signals[row] or (looks.primary is not None and looks.primary[row]):
            continue
        both_arms = looks.vaccine[row] > 0 and looks.control[row] > 0
        if row in run.analyses:
            _require_right_way_round(run, row)
        elif not both_arms and looks.cases[row] and allows_for == "clusters":
            problem = f"row {row + 1} has no case in an arm, so only the randomisation test can allow for the clusters"
            raise InputError(problem, "analyse the participants' records, with their clusters", "clusters")
        elif both_arms and allows_for:
            problem = f"the primary analysis allows for {allows_for}, and row {row + 1} has no log_ratio and se"
            remedy = "give them in the table of analyses, or analyse the participants' records"
            raise InputError(problem, remedy, "se")
        elif both_arms and statistic in ("cox", "poisson"):
            problem = f'the plan decides by statistic = "{statistic}", and row {row + 1} has no log_ratio and se'
            remedy = "give the model's values in the table of analyses"
            if statistic == "poisson":
                remedy += " (or, for a model of risks, vaccine_participants and control_participants)"
            remedy += ', analyse the participants\' records, or write statistic = "wald" to decide on the split'
            raise InputError(problem, remedy, "success.statistic")


def _require_right_way_round(run: SequentialDecision, row: int) -> None:
    """A typed log ratio that flatly opposes its row's cases has the arms swapped."""
    analysis = run.analyses[row]
    crude, se = wald_estimates(run.looks.vaccine[row], run.looks.control[row], run.ratios[row])
    fitted_z = analysis.log_ratio * np.sqrt(analysis.information)
    # A fit that comes from the record may oppose the split, through its strata.
    if run.looks.columns and fitted_z * crude < 0 and min(abs(fitted_z), abs(crude / se)) > _CONTRARY_Z:
        raise InputError(
            f"row {row + 1} has a log_ratio of {analysis.log_ratio:.3g}, but its cases give {crude:.3g}",
            "give the natural log of the vaccine arm's rate over the control arm's",
            "log_ratio",
        )
