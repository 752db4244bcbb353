import numpy as np
import pytest
import slow
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import casesplit as cs
from casesplit.designs.case_count import candidate
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.spending import spent

SUCCESS = [
    {"rule": "spending"},
    {"rule": "spending", "function": "pocock"},
    {"rule": "spending", "function": "hsd", "parameter": -3},
    {"rule": "spending", "function": "power", "parameter": 2, "min_estimate": 0.5},
    {"rule": "posterior"},
    {"rule": "posterior", "prior": "jeffreys", "interim": 0.9995},
]
FUTILITY = [
    {"rule": "predictive", "below": 0.05},
    {"rule": "conditional-power", "below": 0.2, "at": [1]},
    {"rule": "conditional-power", "below": 0.01, "ve": "estimate"},
    {"rule": "spending", "function": "hsd", "parameter": -2},
]


@st.composite
def plans(draw):
    futility = draw(st.sampled_from([None, *FUTILITY]))
    return cs.Plan(
        null_ve=draw(st.sampled_from([0.3, 0, -0.1])),
        target_ve=draw(st.sampled_from([0.7, 0.8, 0.9, 0.95, 0.99])),
        ratio=draw(st.sampled_from([1, 2, 0.5])),
        alpha=draw(st.sampled_from([0.025, 0.01])),
        power=draw(st.sampled_from([0.8, 0.9])),
        looks=draw(st.sampled_from([1, 2, 3, 5])),
        success=draw(st.sampled_from(SUCCESS)),
        futility=futility and {**futility, "binding": draw(st.booleans())},
    )


def counts(looks, at_most, at_least=None, **keys):
    futility = at_least and {"rule": "counts", "at_least": at_least}
    return cs.design(
        cs.Plan(target_ve=0.6, looks=looks, success={"rule": "counts", "at_most": at_most}, futility=futility, **keys)
    )


@settings(max_examples=120)
@given(plans())
def test_a_solved_plan_meets_alpha_and_power_with_the_fewest_cases(plan):
    found = cs.design(plan)
    assert slow.alpha(found.bounds, plan.null_share, plan.binding) == pytest.approx(found.alpha, rel=1e-9)
    assert slow.stops(found.bounds, plan.target_share)[0].sum() == pytest.approx(found.power, rel=1e-9)
    assert found.alpha <= plan.alpha
    assert found.power >= plan.power
    smaller = (candidate(plan, total) for total in range(found.total // 3, found.total))
    assert not any(other.alpha <= plan.alpha and other.power >= plan.power for other in smaller)


@pytest.mark.parametrize("success", SUCCESS)
def test_a_look_at_every_case(success):
    plan = cs.Plan(target_ve=0.8, looks="every", min_cases=10, success=success, futility=FUTILITY[0])
    found = cs.design(plan)
    assert found.bounds.cases.tolist() == list(range(10, found.total + 1))
    assert slow.alpha(found.bounds, plan.null_share) <= 0.025
    assert slow.stops(found.bounds, plan.target_share)[0].sum() >= 0.9


@pytest.mark.parametrize("binding", [False, True])
def test_spending_bounds_are_the_widest_within_their_budgets(binding):
    plan = cs.Plan(
        target_ve=0.6, looks=[50, 90, 130, 170], success=SUCCESS[1], futility={**FUTILITY[3], "binding": binding}
    )
    bounds = cs.design(plan).bounds
    alpha, beta = spent("pocock", None, 0.025, bounds.cases / 170), spent("hsd", -2, 0.1, bounds.cases / 170)

    def used(success, futility):
        moved = Bounds(bounds.cases, bounds.success + success, bounds.futility - futility)
        return slow.stops(moved, plan.null_share, futility=binding)[0].cumsum(), slow.stops(moved, plan.target_share)[
            1
        ].cumsum()

    assert (used(0, 0)[0] <= alpha).all()
    assert (used(0, 0)[1] <= beta)[:-1].all()
    for look, step in enumerate(np.eye(4, dtype=int)):
        assert used(step, 0)[0][look] > alpha[look]
        assert look == 3 or used(0, step)[1][look] > beta[look]


@pytest.mark.parametrize("given_keys", [{}, {"interim": 0.995}, {"final": 0.98}, {"prior": "beta(1.5, 10, min_ve=0)"}])
def test_calibrated_thresholds_give_the_same_bounds_and_cannot_be_eased(given_keys):
    plan = cs.Plan(target_ve=0.6, looks=[32, 62, 92, 120, 164], success={"rule": "posterior", **given_keys})
    found = cs.design(plan)
    thresholds = dict(zip(("interim", "final"), found.thresholds, strict=True))
    assert cs.design(plan.changed(success=thresholds)).bounds.success.tolist() == found.bounds.success.tolist()
    beyond = found.bounds.success + 1
    next_in = cs.analyze(beyond, found.bounds.cases - beyond, prior=plan.prior).prob_above_null
    free = np.array(["interim" not in given_keys] * 4 + ["final" not in given_keys])
    eased = Bounds.of(found.bounds.cases, found.bounds.success + (next_in == next_in[free].max()))
    assert found.alpha <= 0.025 < slow.alpha(eased, plan.null_share)


@pytest.mark.parametrize(("ve", "assumed"), [("target", 2 / 7), (0.5, 1 / 3), ("estimate", None)])
def test_conditional_power_futility_is_its_definition(ve, assumed):
    bounds = cs.design(
        cs.Plan(target_ve=0.6, looks=[60, 160], futility={"rule": "conditional_power", "below": 0.1, "ve": ve})
    ).bounds
    vaccine = np.arange(61)
    power = stats.binom.cdf(bounds.success[1] - vaccine, 100, assumed or vaccine / 60)
    assert bounds.futility[0] == np.argmax(power < 0.1)


def test_thresholds_are_strict():
    plan = cs.Plan(target_ve=0.6, looks=[92], success={"rule": "posterior", "prior": "pfizer", "final": 0.995})
    assert cs.design(plan).bounds.success.tolist() == [25]  # 26 of 92 has 0.994990
    exactly = cs.analyze(25, 67, prior="pfizer").prob_above_null
    assert cs.design(plan.changed(success={"final": exactly})).bounds.success.tolist() == [24]


def test_the_minimum_estimate_is_built_into_bounds_and_power():
    plan = cs.Plan(target_ve=0.6, looks=[600])
    strict = cs.design(plan.changed(success={"rule": "spending", "min_estimate": "50%"}))
    assert cs.design(plan).bounds.success[0] > strict.bounds.success[0] == 200
    assert strict.power == pytest.approx(stats.binom.cdf(200, 600, 2 / 7))


def test_a_look_that_always_stops():
    at = cs.operating_characteristics(counts([20, 40], [7, 15], [8, 16]), ve="30%")
    assert at.power[0] == pytest.approx(0.3743, abs=5e-5)
    assert at.success.sum() + at.futility.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("at_most", "at_least"),
    [([5, 14, 30], [16, "none", 31]), ([5, 14, 30], ["none", "none", 31]), ([5, "none", 30], [16, 27, "none"])],
)
def test_skipped_bounds(at_most, at_least):
    found = counts([30, 60, 90], at_most, at_least)
    listed = [[None if bound == "none" else bound for bound in bounds] for bounds in (at_most, [*at_least[:2], 31])]
    assert [[look[side] for look in found.to_dict()["looks"]] for side in ("success", "futility")] == listed
    assert found.power == pytest.approx(slow.stops(found.bounds, 2 / 7)[0].sum())


def test_a_plan_that_misses_says_so():
    assert "exceeds the plan's alpha" in counts([20], [7]).summary()
    assert "power, 86.56%, is below the plan's 90%" in cs.design(cs.read_plan(cs.example("pfizer.toml"))).summary()


def test_power_is_never_missed_silently():
    assert cs.design(cs.Plan(target_ve=0.8, looks=2, futility=FUTILITY[3])).power >= 0.9


def test_whole_numbers_stay_whole():
    found = cs.design(cs.Plan(target_ve=0.6, looks=3, timing=[0.14, 0.7, 1], cases=150))
    assert found.bounds.cases.tolist() == [21, 105, 150]


def test_unequal_person_time_and_assurance():
    found = cs.design(cs.read_plan(cs.example("pfizer.toml")).changed(design_prior="beta(40000, 100000)"))
    assert found.robustness.records()[2]["alpha"] == pytest.approx(0.028, abs=5e-4)
    assert found.assurance == pytest.approx(found.power, abs=2e-4)  # a prior that is nearly sure of 60%


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"max_cases": 150}, "a cap of 154 would do"),
        ({"max_cases": 100, "looks": 3, "success": {"rule": "optimal"}}, "a cap of 154 would do"),
        ({"harm": {"tail": 0.05, "min_cases": 400}}, "the trial ends at 154 cases"),
        ({"target_ve": 0.31}, "20,000"),
        ({"success": {"rule": "spending", "min_estimate": 0.65}}, "min_estimate"),
        ({"looks": 5, "success": {"rule": "posterior", "interim": 0.95, "final": 0.95}}, "too lenient"),
        ({"looks": 3, "timing": [0.5, 0.501, 1], "cases": 100}, "timing"),
    ],
)
def test_plans_that_cannot_be_met(keys, message):
    with pytest.raises(cs.InputError, match=message):
        cs.design(cs.Plan(**{"target_ve": 0.6, **keys})).to_dict()


@pytest.mark.parametrize("success", [SUCCESS[0], SUCCESS[1], SUCCESS[4]])
@pytest.mark.parametrize(("looks", "total", "below"), [(3, 140, 0.1), (8, 182, 0.2), (5, 160, 0.05)])
def test_binding_predictive_futility_agrees_with_its_own_final_bound(success, looks, total, below):
    futility = {"rule": "predictive", "below": below, "binding": True}
    found = cs.design(cs.Plan(target_ve=0.6, looks=looks, cases=total, success=success, futility=futility))
    bounds = found.bounds
    for cases, bound in zip(bounds.cases[:-1], bounds.futility, strict=False):
        vaccine = np.array([bound - 1, bound])
        chances = stats.betabinom.cdf(
            bounds.success[-1] - vaccine, total - cases, 0.700102 + vaccine, 1 + cases - vaccine
        )
        assert chances[0] >= below > chances[1]
    assert slow.alpha(bounds, 7 / 17, binding=True) <= 0.025
    assert found.power > 0.7


def test_hard_binding_futility_solves_to_a_sensible_size():
    futility = {"rule": "conditional-power", "below": 0.2, "ve": "estimate", "binding": True}
    assert cs.design(cs.Plan(target_ve=0.6, looks=10, futility=futility)).total < 400


def test_futility_that_can_never_give_the_power_is_refused_early():
    with pytest.raises(cs.InputError, match="at 616 cases it is still"):
        cs.design(cs.Plan(target_ve=0.6, looks="every", max_cases=300, futility={"rule": "predictive", "below": 0.1}))
