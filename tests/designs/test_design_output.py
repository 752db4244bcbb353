"""What a design says: its table of boundaries, its sample size and its SAP text."""

import numpy as np
import pytest
from scipy import stats
from scipy.stats import binom

import casesplit as cs
from casesplit.plan.file import TEMPLATES, template_text
from casesplit.plan.plan import parse_plan

ASSUMPTIONS = {"enrolment": {"months": 6}, "incidence": {"control_rate": "2%", "dropout_rate": "10%"}}
FUTILITY = {"rule": "spending", "function": "hsd", "parameter": -2}


def designed(**keys):
    return cs.design(cs.Plan(**{"target_ve": 0.6, **keys}))


def column(design, key):
    return [look[key] for look in design.to_dict()["looks"]]


def screen(result):
    return " ".join(str(result).split())


# From gsDesign 3.9.0: gsDesign(k = 3, test.type = 1, timing = looks / max(looks), sfu = ..., r = 80).
@pytest.mark.parametrize(
    ("looks", "spending", "z", "nominal_p", "cumulative"),
    [
        (
            [53, 106, 151],
            {"function": "obrien-fleming"},
            [3.60719158, 2.43650876, 2.00063515],
            [0.000154764562, 0.007414905060, 0.022715861217],
            [0.000154764562, 0.007468580520, 0.025],
        ),
        (
            [50, 100, 150],
            {"function": "hsd", "parameter": -4},
            [3.01073949, 2.54653056, 1.99922635],
            [0.00130306172, 0.00543998429, 0.02279193442],
            [0.00130306172, 0.00624644511, 0.025],
        ),
    ],
)
def test_normal_theory_boundaries_are_gsdesigns(looks, spending, z, nominal_p, cumulative):
    model = designed(looks=looks, success={**spending, "statistic": "cox"})
    exact_test = designed(looks=looks, success={**spending, "calculation": "normal"})
    for design in (model, exact_test):
        assert column(design, "success_z") == pytest.approx(z, abs=1e-5)
        assert column(design, "nominal_alpha") == pytest.approx(nominal_p, rel=1e-5)
        assert column(design, "information") == pytest.approx(np.array(looks) / looks[-1])
    assert column(model, "cumulative_alpha") == pytest.approx(cumulative, rel=1e-5)
    assert column(exact_test, "cumulative_alpha") == column(exact_test, "alpha_spent")


@pytest.mark.parametrize("ratio", [1, 3])
@pytest.mark.parametrize("success", [{}, {"calculation": "normal"}, {"rule": "posterior"}, {"function": "pocock"}])
def test_z_and_nominal_p_meet_their_definitions(ratio, success):
    design = designed(looks=[40, 90, 160], ratio=ratio, success=success, futility=FUTILITY)
    share = 0.7 * ratio / (0.7 * ratio + 1)
    *interims, final = looks = design.to_dict()["looks"]
    for look in looks:
        at_boundary, beyond = stats.binom.cdf(look["success"] + np.arange(2), look["cases"], share)
        assert at_boundary < look["nominal_alpha"] <= beyond
        assert stats.norm.sf(look["success_z"]) == pytest.approx(look["nominal_alpha"])
    for look in interims:
        assert look["futility_p_value"] == pytest.approx(stats.binom.cdf(look["futility"], look["cases"], share))
        assert stats.norm.sf(look["futility_z"]) == pytest.approx(look["futility_p_value"])
    assert final["futility_z"] is final["futility_p_value"] is None


def test_a_model_is_not_shown_to_exceed_its_alpha():
    cove = cs.design(parse_plan(template_text("cove")))
    assert cove.alpha == pytest.approx(0.0278, abs=5e-5)  # that of the Wald test on the split
    for text in (screen(cove), cove.protocol(), screen(cs.compare_designs({"a": cove, "b": cove}))):
        assert "0.025" in text
        assert "0.0278" not in text
    assert "only approximates the model" in screen(cs.design(cove, at=0.3))


def test_futility_is_shown_only_where_there_is_a_rule():
    assert "futility" not in screen(designed(looks=3)).lower()
    assert "Futility boundary" in screen(designed(looks=3, futility=FUTILITY))


@pytest.mark.parametrize("template", sorted(set(TEMPLATES) - {"optimal"}))
def test_every_template_fits_a_screen_and_has_sap_text_among_its_details(template):
    design = cs.design(parse_plan(template_text(template)))
    assert len(str(design).splitlines()) <= 40
    assert "(SAP) text:" not in screen(design)
    assert f"(SAP) text: {' '.join(design.protocol().split())}" in screen(design.details())


@pytest.mark.parametrize(("ratio", "per_case"), [(1, 61.4621883), (2, 71.6215318)])
def test_participants_for_each_case_are_gsdesigns(ratio, per_case):
    """n / d of nSurv(lambdaC = 0.02 / 12, hr = 0.4, hr0 = 0.7, eta = 0.1 / 12, T = 18, minfup = 12, ratio = ...)."""
    design = designed(looks=1, ratio=ratio, goal={"by": 18}, **ASSUMPTIONS)
    assert design.participants == pytest.approx(per_case * design.total, abs=1.5)
    arms = design.to_dict()["calendar"]["arm_sizes"]
    assert arms["vaccine"] + arms["control"] == design.participants
    assert arms["vaccine"] == pytest.approx(design.participants * ratio / (1 + ratio), abs=0.5)


def test_sample_size_and_dates_are_gssurvs():
    """gsSurv, with the arguments above and k = 3, timing = c(0.35, 0.7): 9,232.05 people for 150.207 events."""
    design = designed(looks=[53, 106, 151], goal={"by": 18}, **ASSUMPTIONS)
    assert design.participants == pytest.approx(9232.05449 * 151 / 150.207058, abs=1.5)
    # Its analyses are at 35% and 70% of the events, and these at 35.1% and 70.2%.
    assert design.calendar.months == pytest.approx([8.0151, 13.2710, 18], abs=0.04)


def test_the_end_of_the_trial_stands_in_for_a_goal():
    followed = {**ASSUMPTIONS, "enrolment": {"months": 6, "follow_up_months": 12}}
    risks = [rate / (rate + 0.1) * -np.expm1(-rate - 0.1) for rate in (0.02, 0.008)]
    assert designed(looks=[154], **followed).participants == pytest.approx(154 / np.mean(risks), abs=1.5)
    by_goal = designed(looks=[154], goal={"by": 18}, **ASSUMPTIONS)
    assert designed(looks=[154], max_months=18, **ASSUMPTIONS).participants == by_goal.participants


@pytest.mark.parametrize(
    ("keys", "missing"),
    [
        ({}, ["months", "control_rate", "[goal]"]),
        (ASSUMPTIONS, ["[goal]"]),
        ({"enrolment": {"months": 6, "participants": 9000}}, ["control_rate"]),
        ({"incidence": {"control_rate": "2%"}, "goal": {"by": 18}}, ["months"]),
    ],
)
def test_a_plan_with_no_sample_size_names_the_keys_that_it_lacks(keys, missing):
    design = designed(looks=1, **keys)
    assert [key for key in ("months", "control_rate", "[goal]") if key in design.without_dates] == missing
    assert design.without_dates in screen(design)


def test_sap_text_has_the_sample_size_its_assumptions_and_the_spending_functions():
    text = designed(looks=3, futility=FUTILITY, goal={"by": 18}, **ASSUMPTIONS).protocol()
    assert "9,650 participants (4,825 in each arm)" in text
    assert "enrolment over 6 months" in text
    assert "Lan-DeMets spending function approximating O'Brien-Fleming boundaries" in text
    assert "Hwang-Shih-DeCani spending function with gamma = -2" in text


def test_sap_text_names_no_spending_function_for_one_test_of_efficacy():
    assert "spen" not in designed(looks=1).protocol()
    text = designed(looks=3, success={"at": [3]}).protocol()
    assert "spen" not in text
    assert "Efficacy is tested only at the final analysis" in text


@pytest.mark.parametrize(
    ("first", "second", "keys", "name"),
    [
        ({}, {}, {}, "fixed-sequence (hierarchical) testing"),
        ({}, {}, {"co_primary": ["A", "B"]}, "co-primary"),
        ({"weight": 0.5}, {"weight": 0.5}, {}, "the Bonferroni procedure"),
        ({"weight": 0.5, "passes": {"B": 1}}, {"weight": 0.5, "passes": {"A": 1}}, {}, "the Holm procedure"),
        ({"weight": 0.8, "passes": {"B": 1}}, {"weight": 0.2, "passes": {"A": 1}}, {}, "a weighted Holm procedure"),
        ({"weight": 0.5, "passes": {"B": 1}}, {"weight": 0.5}, {}, "graphical procedure of Maurer and Bretz"),
    ],
)
def test_the_testing_strategy_is_named(first, second, keys, name):
    design = designed(looks=[100], endpoints=[{"name": "A", **first}, {"name": "B", **second}], **keys)
    assert name in design.summary()
    assert name in design.protocol()


def test_several_vaccine_arms_have_their_sample_sizes():
    endpoints = [{"name": arm, "data": {"vaccine": arm}, "weight": 0.5, "ratio": 0.5} for arm in "AB"]
    assumptions = {**ASSUMPTIONS, "enrolment": {"months": 6, "participants": 20_000}}
    design = designed(looks=[100], endpoints=endpoints, **assumptions)
    assert design.calendar.arm_sizes == {"A": 5000, "B": 5000, "control": 10_000}
    assert "20,000 participants (5,000 A, 5,000 B and 10,000 control)" in design.protocol()


def test_a_fixed_design_names_the_larger_totals_that_lack_its_power():
    design = cs.design(cs.Plan(null_ve="25%", target_ve="75%", ratio=2, looks=1))
    share = {ve: 2 * (1 - ve) / (2 * (1 - ve) + 1) for ve in (0.25, 0.75)}
    power = {n: binom.cdf(binom.ppf(0.025, n, share[0.25]) - 1, n, share[0.75]) for n in range(38, 50)}
    assert (design.total, [n for n in power if power[n] < 0.9]) == (38, [39, 41])
    assert "the power dips below 90% again at 39 and 41." in screen(design)
