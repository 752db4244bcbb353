"""From a plan to each endpoint's boundaries, solving for whatever the plan leaves open."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import numpy as np

from casesplit.core.errors import InputError
from casesplit.core.progress import Progress, no_progress, part_of
from casesplit.designs import savings
from casesplit.designs.case_count import fewest_cases, looks_for, rises, solution_at
from casesplit.designs.clusters import solve_clusters
from casesplit.designs.endpoint_design import Design
from casesplit.designs.trial_design import TrialDesign
from casesplit.designs.trial_solved import must_keep_to_share
from casesplit.plan.endpoint import Endpoint, EndpointPlan
from casesplit.plan.plan import Plan, read_plan
from casesplit.sequential.bounds import Bounds, most_vaccine
from casesplit.sequential.spending import Budget, spend

# What every function that takes a plan accepts: the plan, its file, or a design that is already solved.
PlanLike: TypeAlias = Annotated[Plan | str | Path | EndpointPlan | Design | TrialDesign, "plan"]


def as_plan(plan: PlanLike) -> Plan:
    """The plan itself, however it was given."""
    if isinstance(plan, str | Path):
        return read_plan(plan)
    if isinstance(plan, TrialDesign):
        return plan.plan
    if isinstance(plan, Design):
        return plan.trial_plan or as_plan(plan.plan)
    if isinstance(plan, EndpointPlan):
        return Plan(**plan.given_keys())
    if not isinstance(plan, Plan):
        raise InputError("plan is not a Plan", "give a plan file's path, or build one with Plan(...)", "plan")
    return plan


def solved(plan: PlanLike, progress: Progress | None = None) -> TrialDesign:
    """Every endpoint's boundaries, with no calendar. A design that is given is not solved again."""
    trial = as_plan(plan)
    trial.require_efficacy()
    if isinstance(plan, TrialDesign):
        return TrialDesign(trial, {name: design.nominal for name, design in plan.designs.items()})
    if isinstance(plan, Design):
        return TrialDesign(trial, {trial.primary.name: plan.nominal})
    return TrialDesign(trial, solve(trial, progress=progress))


def sole_design(plan: PlanLike) -> Design:
    """The boundaries of a plan with one endpoint, for a job that takes no more."""
    if isinstance(plan, Design):
        return plan.nominal
    if isinstance(plan, EndpointPlan):
        return solve_endpoint(plan)
    trial = as_plan(plan)
    if len(trial.endpoints) > 1:
        remedy = "use run for a whole trial, or in Python give plan.endpoints[NAME].plan"
        raise InputError("the plan has [[endpoints]], and this takes one endpoint's", remedy, "plan")
    return solved(plan if isinstance(plan, TrialDesign) else trial).primary


def solve(
    plan: Plan, frozen: Mapping[str, Mapping[str, Any]] | None = None, progress: Progress | None = None
) -> dict[str, Design]:
    """Each endpoint's design, by name. Those whose boundaries are `frozen` in a record are not solved again."""
    designs: dict[str, Design] = {}
    # An endpoint that is analysed with another needs that one's design first.
    for endpoint in sorted(plan.endpoints.values(), key=lambda endpoint: endpoint.keys.follows is not None):
        report = part_of(progress, len(designs) / len(plan.endpoints), (len(designs) + 1) / len(plan.endpoints))
        with plan.about(endpoint.name):
            keys = endpoint.plan
            if endpoint.keys.follows:
                keys = _with_expected_cases(endpoint, designs[endpoint.keys.follows])
            if frozen and endpoint.name in frozen:
                design = thawed(keys, frozen[endpoint.name])
            elif same := [design for design in designs.values() if design.plan == keys and not frozen]:
                design = same[0]
            else:
                design = _within_its_share(solve_endpoint(keys, report), plan.alpha)
        designs[endpoint.name] = replace(design, trial_plan=plan) if len(plan.endpoints) == 1 else design
        report(1)
    return {name: designs[name] for name in plan.endpoints}


def solve_endpoint(plan: EndpointPlan, progress: Progress = no_progress) -> Design:
    """The boundaries at the plan's total of cases, or else at the fewest that give its alpha and power."""
    if plan.clusters:
        return solve_clusters(plan, plan.clusters)
    if plan.success.searched:
        from casesplit.designs.optimal.search import optimal_bounds

        bounds, lower_bound = optimal_bounds(plan, progress)
        return Design(plan, bounds, lower_bound=lower_bound)
    if plan.total is None:
        solution = fewest_cases(plan, progress).solution
        assert solution is not None
    else:
        cases = looks_for(plan, plan.total)
        if not rises(cases):
            problem = f"timing puts the analyses at {cases.tolist()} cases"
            raise InputError(problem, "each needs more cases than the one before", "timing")
        solution = solution_at(plan, cases)
    return Design(plan, solution.bounds, solution.thresholds)


def with_savings(design: Design, progress: Progress = no_progress) -> Design:
    """The design with its alternatives: exact spending and the optimal design, at the same error rates."""
    alternatives = {}
    for name, plan in savings.alternative_plans(design).items():
        with suppress(InputError):  # no such design reaches the power, and the summary says so
            alternatives[name] = solve_endpoint(plan, progress)
    return replace(design, alternatives=alternatives)


def thawed(plan: EndpointPlan, frozen: Mapping[str, Any]) -> Design:
    """The design that `Design.frozen` gave, with no search."""
    cases = np.array(frozen["cases"], dtype=np.int64)
    success = [-1 if bound is None else bound for bound in frozen["success"]]
    pairs = zip(frozen["futility"], most_vaccine(cases, plan.count), strict=True)
    futility = [most + 1 if bound is None else bound for bound, most in pairs]
    bounds = Bounds.of(cases, success, futility, plan.count)
    thresholds = frozen["thresholds"] and tuple(frozen["thresholds"])
    if plan.clusters:
        return replace(solve_clusters(plan, plan.clusters), bounds=bounds, thresholds=thresholds)
    return Design(plan, bounds, thresholds, frozen["lower_bound"])


def _within_its_share(design: Design, familywise: float) -> Design:
    """The design with its efficacy boundary tightened, if as stated it would spend another endpoint's alpha."""
    plan = design.plan
    if not must_keep_to_share(plan, familywise) or design.meets_alpha:
        return design
    budget = Budget(np.full(len(design.bounds), plan.alpha), plan.null_share)
    return replace(design, bounds=spend(design.bounds, alpha=budget, beta=None, binding=plan.binding, only_cut=True))


def _with_expected_cases(endpoint: Endpoint, leader: Design) -> EndpointPlan:
    """The endpoint's plan, with the cases that it can expect at the analyses of `leader`, at the target VEs."""
    plan = endpoint.plan
    if plan.harm and plan.harm.max_cases is None:
        # Its cases have no fixed total, and harm would bring more of them than are expected.
        plan = plan.changed(harm={"max_cases": max(leader.total, plan.total or 0, plan.harm.min_cases)})
    if endpoint.sized and plan.total:
        return plan
    rate, leader_rate = _control_rate(plan), _control_rate(leader.plan)
    relative_rate = rate / leader_rate if rate and leader_rate else 1
    expected = (
        leader.bounds.cases * _cases_per_control_case(plan) / _cases_per_control_case(leader.plan) * relative_rate
    )
    if leader.plan.looks == "every":
        return plan.changed(cases=max(round(float(expected[-1])), 1), max_cases=None, min_cases=None)
    # However rare its cases, each analysis must have at least one more than the last.
    least = np.arange(1, expected.size + 1)
    looks = np.maximum.accumulate(np.maximum(expected.round() - least, 0)) + least
    return plan.changed(looks=looks.astype(int).tolist(), cases=None, timing=None, max_cases=None, min_cases=None)


def _cases_per_control_case(plan: EndpointPlan) -> float:
    """How many cases the analyses count for each control case, at the target VE."""
    return 1 + plan.ratio * (1 - plan.target_ve) if plan.count == "all" else 1


def _control_rate(plan: EndpointPlan) -> float | None:
    return plan.incidence.control_rate if plan.incidence else None
