"""Conditions on other endpoints, analyses timed by enrolment, and an endpoint that is analysed with an SPRT."""

import numpy as np
import pytest
from scipy import stats

import casesplit as cs

KEYS = ("endpoint", "date", "vaccine_cases", "control_cases")
DAYS = ("2030-03-01", "2030-06-01", "2030-09-01")


def table(dated=True, **splits):
    rows = [(name, day, *split) for name, each in splits.items() for day, split in zip(DAYS, each, strict=False)]
    return [{key: value for key, value in zip(KEYS, row, strict=True) if dated or key != "date"} for row in rows]


def plan(**conditions):
    endpoints = [{"name": "Any", "conditions": conditions}, {"name": "Severe", "null_ve": "0%", "follows": "Any"}]
    return cs.Plan(target_ve="60%", looks=[50, 100, 160], success={"function": "pocock"}, endpoints=endpoints)


def looks(result, endpoint=0):
    return result.to_dict()["endpoints"][endpoint]["looks"]


@pytest.mark.parametrize("dated", [True, False])
def test_no_test_until_another_endpoint_has_its_cases(dated):
    waiting = plan(cases={"Severe": 5})
    early = cs.monitor(waiting, table(dated, Any=[(2, 48)], Severe=[(0, 4)]))
    assert early.decisions["Any"] == "continue"
    assert looks(early)[0]["alpha_spent"] == 0
    assert "5 cases of Severe" in early.summary()
    later = cs.monitor(waiting, table(dated, Any=[(2, 48), (10, 90)], Severe=[(0, 4), (0, 5)]))
    assert [look["decision"] for look in looks(later)] == ["continue", "success"]


@pytest.mark.parametrize(("severe", "decision"), [((3, 6), "success"), ((4, 7), "continue"), ((0, 0), "continue")])
def test_success_needs_another_endpoints_estimate(severe, decision):
    rows = table(Any=[(2, 48)], Severe=[severe])
    result = cs.monitor(plan(min_estimate={"Severe": "50%"}), rows)
    assert result.decisions["Any"] == decision
    assert (result.adjusted_p_values["Any"] <= 0.025) == (decision == "success")
    assert looks(result)[0]["alpha_spent"] == looks(cs.monitor(plan(), rows))[0]["alpha_spent"] > 0
    assert ("at least 50% for Severe" in result.summary()) or decision == "success"
    assert result.summary().startswith("The plan's conditions are not met") == (decision == "continue")


def test_a_later_estimate_does_not_revive_an_earlier_crossing():
    rows = table(Any=[(2, 48), (40, 60)], Severe=[(3, 3), (3, 12)])
    assert cs.monitor(plan(min_estimate={"Severe": "50%"}), rows).decisions["Any"] == "continue"


def test_a_table_must_give_the_endpoint_that_a_condition_names():
    with pytest.raises(cs.InputError, match="'Severe', which has no row for its analysis 2"):
        cs.monitor(plan(cases={"Severe": 5}), table(Any=[(20, 30), (40, 60)], Severe=[(0, 5)]))


BY_ENROLMENT = cs.Plan(
    null_ve="RR 10", target_ve="RR 1", enrolled=[6000, 8000, 10_000], cases=20, success={"function": "pocock"}
)


def test_enrolment_sets_the_information_fraction_and_the_final_analysis():
    rows = {"vaccine_cases": [19, 22, 23], "control_cases": [3, 4, 4], "enrolled": [6100, 7000, 10_000]}
    taken = cs.monitor(BY_ENROLMENT, rows).to_dict()["looks"]
    assert [look["planned_look"] for look in taken] == [1, None, 3]
    # The first row is past the planned 20 cases, and still only an interim analysis.
    assert [look["decision"] for look in taken] == ["continue", "continue", "futility"]
    allowed = 0.025 * np.log1p((np.e - 1) * 0.61)
    assert taken[0]["success"] == stats.binom.ppf(allowed, 22, 10 / 11) - 1
    with pytest.raises(cs.InputError, match="a column named enrolled"):
        cs.monitor(BY_ENROLMENT, [(6, 5)])


@pytest.mark.parametrize("success", [{}, {"rule": "spending", "function": "pocock"}])
def test_a_secondary_endpoint_is_analysed_with_an_sprt(success):
    secondary = {"name": "Severe", "null_ve": "0%", "follows": "Any", "success": success}
    sprt = cs.Plan(
        target_ve="60%",
        looks="every",
        min_cases=20,
        cases=154,
        success={"rule": "sprt"},
        endpoints=[{"name": "Any"}, secondary],
    )
    result = cs.monitor(sprt, table(Any=[(12, 28), (14, 63)], Severe=[(2, 4), (2, 20)]))
    assert result.decisions == {"Any": "success", "Severe": "success"}
    first, second = looks(result, 1)
    assert first["decision"] == "continue"
    if success:  # it spends by the primary's 77 of 154 cases
        assert 0.005 < second["alpha_spent"] <= 0.025 * np.log1p((np.e - 1) * 0.5)
    else:  # the likelihood ratio of a VE of 60% to one of 0% must reach 0.9 / 0.025
        ratios = stats.binom.pmf(np.arange(23), 22, 0.4 / 1.4) / stats.binom.pmf(np.arange(23), 22, 0.5)
        assert second["success"] == np.flatnonzero(ratios >= 36).max()


def test_an_endpoint_states_a_level_for_each_analysis_of_the_one_that_it_follows():
    later = {"name": "Later", "follows": "First", "success": {"levels": [0.0121, 0.0121]}}
    windows = cs.Plan(
        target_ve="70%",
        success={"rule": "nominal", "levels": [0.0025, 0.02]},
        endpoints=[{"name": "First", "looks": [39, 62]}, later],
    )
    result = cs.monitor(windows, table(First=[(6, 33)], Later=[(19, 62)]))
    assert [looks(result, endpoint)[0]["nominal_alpha"] for endpoint in (0, 1)] == [0.0025, 0.0121]
