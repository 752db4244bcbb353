import pytest

import casesplit as cs

PLAN = cs.Plan(target_ve="60%", looks=[80, 164], harm={"tail": 0.01})
WON, GOING = [(10, 70)], [(28, 52)]


def test_successes_are_claimed_in_order_and_the_first_that_fails_is_explained():
    result = cs.hierarchy(PLAN, {"a": WON, "b": GOING, "c": WON})
    assert result.decisions == {"a": "success", "b": "continue", "c": "not tested"}
    assert result.summary().startswith("The efficacy boundary is crossed for a, so the null hypothesis")
    assert "testing to continue for b. c is not yet tested" in result.summary()
    assert "For c" not in result.summary()
    assert result.endpoints["c"].decision == result.to_dict()["endpoints"][2]["alone"]["decision"] == "success"
    assert cs.hierarchy(PLAN, {"b": GOING, "a": WON}).summary().startswith("No stopping boundary is crossed")


def test_harm_leads_the_conclusion_wherever_it_stands():
    primary = {"vaccine_cases": [10, 20], "control_cases": [70, 90]}
    primary |= {"vaccine_harm_cases": [1, 12], "control_harm_cases": [0, 0]}
    after_success = cs.hierarchy(PLAN, {"primary": primary, "second": [(10, 75)]})
    assert after_success.summary().startswith("The harm boundary is crossed for primary during follow-up")
    assert "At analysis 2, the cases monitored for harm split 12 vaccine to 0 control" in after_success.summary()
    assert after_success.to_dict()["harm"] == ["primary"]
    untested = cs.hierarchy(PLAN, {"a": GOING, "b": [(20, 1)]})
    assert untested.decisions == {"a": "continue", "b": "harm"}
    assert untested.summary().startswith("The harm boundary is crossed for b")


def test_an_early_stop_releases_no_alpha():
    marked = {"vaccine_cases": [23], "control_cases": [57], "final": ["yes"]}
    assert cs.monitor(PLAN, marked).decision == "success"
    assert cs.hierarchy(PLAN, {"a": WON, "b": marked}).decisions["b"] == "futility"
    assert cs.hierarchy(PLAN, {"a": [*GOING, (45, 119)], "b": marked}).decisions["b"] == "success"


def test_it_has_the_largest_alpha_of_its_plans_and_each_keeps_its_own():
    lax = cs.design(PLAN.changed(success={"rule": "counts", "at_most": [26, 58]}))
    result = cs.hierarchy([PLAN, lax], {"a": WON, "b": WON})
    assert result.alpha == pytest.approx(lax.alpha)
    assert "exceeds the plan's alpha" in result.summary()
    strict = PLAN.changed(alpha=0.001)
    assert cs.hierarchy([PLAN, strict], {"a": WON, "b": [(18, 62)]}).decisions["b"] == "continue"
    assert cs.hierarchy([strict, PLAN], {"a": WON, "b": [(18, 62)]}).decisions["b"] == "success"
    for endpoints in ({}, {"a": WON, "b": WON, "c": WON}):
        with pytest.raises(cs.InputError, match="2 plans for"):
            cs.hierarchy([PLAN, lax], endpoints)


def test_the_notes_of_each_table_are_kept(cli, tmp_path):
    (tmp_path / "plan.toml").write_text(PLAN.to_toml())
    (tmp_path / "a.csv").write_text("vaccine_cases,control_cases,comment\n10,70,fine\n")
    (tmp_path / "b.csv").write_text("vaccine_cases,control_cases\n10,70\n")
    result = cli("hierarchy plan.toml a.csv b.csv --json").json
    assert any(note.startswith("a: ") and "comment" in note for note in result["notes"])
    assert result["columns"]["vaccine_cases"] == "vaccine_cases"


def test_the_overall_alpha_counts_the_looks_that_a_stop_took_away():
    marked = {"vaccine_cases": [10], "control_cases": [70], "final": ["yes"]}
    assert cs.hierarchy(PLAN, {"a": marked, "b": marked}).alpha == pytest.approx(cs.design(PLAN).alpha)
