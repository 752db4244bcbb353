"""Bounds at looks that are off the plan, against the rules as docs/reference/monitoring.md states them."""

from functools import cache

import numpy as np
import pytest
import slow
from scipy import stats

import casesplit as cs
from casesplit.sequential.bounds import Bounds

LOOKS = [30, 60, 90, 120]
COUNTS = {"rule": "counts", "at_most": [3, 14, 25, 37]}
LINEAR = {"rule": "spending", "function": "power", "parameter": 1}
RULES = {
    "spending": {"success": LINEAR, "futility": {**LINEAR, "parameter": 2}},
    "binding": {"success": LINEAR, "futility": {**LINEAR, "parameter": 2, "binding": True}},
    "counts": {"success": COUNTS, "futility": {"rule": "counts", "at_least": [14, 24, 32, 38]}},
    "lax counts": {"success": {**COUNTS, "at_most": [8, 19, 30, 43]}},
    "optimal": {"success": {"rule": "optimal"}},
}


@cache
def planned(rule):
    return cs.design(cs.Plan(target_ve=0.65, looks=LOOKS, **RULES[rule]))


def looks(cases, ratio=None, final=False):
    cases = np.array(cases)
    time = {} if ratio is None else {"vaccine_time": ratio * cases, "control_time": cases}
    last = (cases == cases[-1]) & final
    return {"vaccine_cases": cases // 3, "control_cases": cases - cases // 3, "final": last, **time}


def spent_with_half_a_count_more(design):
    """A design's cumulative alpha and beta at each look, with half of the next count in from that look's bound."""
    bounds, null, target = design.bounds, slow.share(0.3), slow.share(0.65)
    obeyed = bounds.futility if design.binding else bounds.cases + 1
    nulls = slow.outcomes(bounds.cases, bounds.success, obeyed, null)
    targets = slow.outcomes(bounds.cases, bounds.success, bounds.futility, target)
    return (
        slow.stops(bounds, null, futility=design.binding)[0].cumsum()
        + [chances[low + 1] / 2 for chances, low in zip(nulls, bounds.success, strict=True)],
        slow.stops(bounds, target)[1].cumsum()
        + [chances[high - 1] / 2 for chances, high in zip(targets, bounds.futility, strict=True)],
    )


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("cases", "ratio"), [([20, 47, 75, 100, 135], 1), ([25, 58, 80, 101], 1.1), (LOOKS, 0.8)])
def test_each_look_spends_what_its_rule_allows(rule, cases, ratio):
    design = planned(rule)
    bounds = cs.monitor(design, looks(cases, ratio, final=True)).bounds
    if rule in ("spending", "binding"):
        alphas, betas = 0.025 * bounds.cases / 120, 0.1 * (bounds.cases / 120) ** 2
    else:
        own_alpha, own_beta = spent_with_half_a_count_more(design)
        own_alpha = [min(own_alpha[look:]) for look in range(len(LOOKS))]
        own_beta = [min(own_beta[look:-1]) for look in range(len(LOOKS) - 1)]
        alphas = np.interp(cases, [0, *LOOKS], [0, *own_alpha])
        betas = np.interp(cases, [0, *LOOKS[:-1]], [0, *own_beta])
    alphas[-1] = own_alpha[-1] if "counts" in rule else 0.025
    alphas = np.minimum(alphas, max(0.025, design.alpha * (1 + 1e-9)))

    for look, step in enumerate(np.eye(len(cases), dtype=int)):
        spent = [
            slow.stops(Bounds(bounds.cases, low, bounds.futility), slow.share(0.3, ratio), futility=design.binding)[0]
            for low in (bounds.success, bounds.success + step)
        ]
        assert spent[0][: look + 1].sum() <= alphas[look] < spent[1][: look + 1].sum()
        if look == len(cases) - 1:
            continue
        spent = [
            slow.stops(Bounds(bounds.cases, bounds.success, high), slow.share(0.65, ratio))[1]
            for high in (bounds.futility, bounds.futility - step)
        ]
        if rule == "lax counts":
            assert bounds.futility[look] == cases[look] + 1
        else:
            assert spent[0][: look + 1].sum() <= betas[look] < spent[1][: look + 1].sum()


def test_the_final_look_of_an_optimal_design_may_spend_the_plans_alpha():
    design = cs.design(cs.Plan(target_ve=0.9, looks=[12, 24], success={"rule": "optimal"}))
    for total in range(25, 45):
        expected = np.sum(stats.binom.cdf(np.arange(total), total, 7 / 17) <= 0.025) - 1
        assert cs.monitor(design, looks([total])).bounds.success.tolist() == [expected]


def test_the_final_look_of_counts_spends_their_own_alpha_and_half_a_count():
    allowed = spent_with_half_a_count_more(planned("counts"))[0][-1]
    for total in range(121, 135):
        expected = np.sum(stats.binom.cdf(np.arange(total), total, 7 / 17) <= allowed) - 1
        assert cs.monitor(planned("counts"), looks([total])).bounds.success.tolist() == [expected]


def test_a_planned_look_with_no_success_bound_keeps_none_unless_it_is_final():
    plan = cs.Plan(target_ve=0.65, looks=[8, 20, 60, 120], success={**COUNTS, "at_most": [0, 3, "none", 37]})
    assert cs.monitor(plan, looks([8, 21, 60], 1.01)).bounds.listed()[0][:3] == [0, 3, None]
    assert cs.monitor(plan, looks([8, 21, 60], final=True)).bounds.success[-1] > 3


def test_looks_before_min_cases_have_no_bounds_unless_final():
    plan = cs.Plan(target_ve=0.8, looks="every", cases=40, min_cases=20, success=LINEAR, futility=LINEAR)
    success, futility = cs.monitor(plan, looks([19, 20])).bounds.listed()
    assert (success[0], futility[0]) == (None, None)
    assert success[1] == np.sum(stats.binom.cdf(np.arange(21), 20, 7 / 17) <= 0.025 / 2) - 1
    early = cs.monitor(plan, looks([19], final=True)).bounds.success
    assert early.tolist() == [np.sum(stats.binom.cdf(np.arange(20), 19, 7 / 17) <= 0.025) - 1]


@pytest.mark.parametrize("futility", [LINEAR, {"rule": "predictive", "below": 0.1}])
def test_a_look_has_a_futility_bound_if_the_nearest_planned_one_has(futility):
    design = cs.design(cs.Plan(target_ve=0.65, looks=[30, 60, 100, 120], futility={**futility, "at": [2]}))
    for cases, has_one in [(20, False), (44, False), (46, True), (79, True), (81, False), (115, False)]:
        assert (cs.monitor(design, looks([cases])).bounds.listed()[1][0] is not None) == has_one


@pytest.mark.parametrize(
    ("futility", "has_one"),
    [(None, False), (LINEAR, True), ({**LINEAR, "at": [1]}, False), ({"rule": "counts", "at_least": [50]}, False)],
)
def test_an_interim_look_at_a_plan_with_none(futility, has_one):
    bounds = cs.monitor(cs.Plan(target_ve=0.65, looks=[120], futility=futility), looks([60])).bounds
    assert (bounds.listed()[1][0] is not None) == has_one


@pytest.mark.parametrize("ratio", [0.7, 0.9, 1, 1.05, 1.4])
@pytest.mark.parametrize(
    "success", [COUNTS, {"rule": "posterior", "prior": "beta(1, 12)", "interim": 0.9999, "final": 0.9}]
)
def test_conditional_power_futility_aims_at_the_final_bound_moved_to_the_exposure(success, ratio):
    plan = cs.Plan(target_ve=0.65, looks=LOOKS, success=success, futility={"rule": "conditional-power", "below": 0.2})
    counts, null = np.arange(121), slow.share(0.3, ratio)
    if success is COUNTS:
        final = np.sum(stats.binom.cdf(counts, 120, null) < stats.binom.cdf([37, 38], 120, 7 / 17).mean()) - 1
    else:
        final = np.sum(stats.beta.cdf(null, 1 + counts, 132 - counts) > 0.9) - 1
    bounds = cs.monitor(plan, looks([2, 50], ratio)).bounds
    for now, futility in zip(bounds.cases[:-1], bounds.futility, strict=False):
        assert futility == np.sum(stats.binom.cdf(final - counts[: now + 1], 120 - now, slow.share(0.65, ratio)) >= 0.2)


def test_person_time_counts_only_through_each_cumulative_ratio():
    time = {"vaccine_time": [0.11, 0.4, 0.42, 0.45], "control_time": [0.1, 0.4, 0.4, 0.5]}
    run = cs.monitor(planned("spending"), {**looks(LOOKS), **time})
    as_ratios = cs.monitor(planned("spending"), {**looks(LOOKS), "exposure_ratio": [1.1, 1, 1.05, 0.9]})
    assert run.bounds.listed() == as_ratios.bounds.listed()
    assert run.alpha_spent == pytest.approx(as_ratios.alpha_spent)


def test_stopping_at_a_planned_interim_makes_it_the_final_look():
    bounds = cs.monitor(planned("spending"), looks([30, 60], final=True)).bounds
    assert bounds.success[0] == planned("spending").bounds.success[0]
    assert slow.alpha(bounds, 7 / 17) <= 0.025 < slow.alpha(Bounds.of([30, 60], bounds.success + np.arange(2)), 7 / 17)


def test_a_look_too_small_to_meet_a_posterior_threshold_has_no_success_bound():
    plan = cs.Plan(target_ve=0.65, looks=LOOKS, success={"rule": "posterior", "interim": 0.995, "final": 0.986})
    assert cs.monitor(plan, [(0, 2)]).bounds.listed()[0][0] is None
