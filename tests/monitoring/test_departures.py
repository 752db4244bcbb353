"""Small departures from the plan must have small effects."""

import pytest

import casesplit as cs

HARM = {"tail": 0.05, "min_cases": 5, "max_cases": 15}


def counts(looks, at_most, at_least=None):
    futility = at_least and {"rule": "counts", "at_least": at_least}
    return cs.design(
        cs.Plan(target_ve=0.6, looks=looks, success={"rule": "counts", "at_most": at_most}, futility=futility)
    )


def look(vaccine, control, ratio):
    return {"vaccine_cases": [vaccine], "control_cases": [control], "vaccine_time": [ratio], "control_time": [1]}


@pytest.mark.parametrize("ratio", [2214 / 2222, 0.9999, 1.0001, 1.003])
def test_a_slight_drift_in_person_time_moves_no_given_count(ratio):
    assert cs.monitor(counts([164], [53]), look(53, 111, ratio)).decision == "success"
    design = counts([32, 62, 92, 120, 164], [6, 15, 25, 35, 53], [15, 26, 35, "none", 54])
    assert cs.monitor(design, look(9, 23, ratio)).bounds.listed() == design.bounds.listed()


def test_an_overshot_look_for_futility_cannot_succeed():
    run = cs.monitor(counts([80, 164], ["none", 53], [35, 54]), [(10, 71)])
    assert (run.decision, run.bounds.success.tolist()) == ("continue", [-1, 53])


def test_rows_for_safety_spend_no_alpha():
    plan = cs.read_plan(cs.example("pfizer.toml")).changed(harm=HARM)
    rows = {"vaccine_cases": [0, 0, 9], "control_cases": [6, 9, 23], "safety_only": ["yes", "yes", "no"]}
    run = cs.monitor(plan, rows)
    assert run.decisions == ["continue"] * 3
    assert run.alpha == pytest.approx(cs.design(plan).alpha)


def test_harm_in_the_overrun_is_announced():
    plan = cs.read_plan(cs.example("pfizer.toml"))
    rows = {"vaccine_cases": [53, 55], "control_cases": [111, 115], "vaccine_severe": [4, 8], "control_severe": [1, 1]}
    run = cs.monitor(plan.changed(harm=HARM), rows)
    assert run.decision == "success"
    assert run.summary().startswith("The harm boundary is crossed during follow-up")
    assert "At analysis 2, the cases monitored for harm" in run.summary()
    assert "were not tested" in " ".join(cs.monitor(plan, rows).notes())


def test_a_trial_closed_with_no_case():
    result = cs.monitor(
        cs.Plan(target_ve=0.6), {"vaccine_cases": [0], "control_cases": [0], "final": ["yes"]}
    ).to_dict()
    assert (result["decision"], result["adjusted"]["median"], result["adjusted"]["p_value"]) == ("futility", None, 1)


def test_a_printed_harm_tail_gives_the_same_bounds():
    for last in range(6, 30):
        found = cs.safety.harm(max_cases=last, false_alarm=0.025)
        printed = found.summary().split("is at most ")[1].split(". ")[0]
        assert cs.safety.harm(max_cases=last, tail=printed).rule.bounds.tolist() == found.rule.bounds.tolist()
