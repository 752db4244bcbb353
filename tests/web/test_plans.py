"""The user's plan is never lost, nothing outlives the plan that it was for, and the app says what it changes."""

import json
import tomllib

import pytest

from casesplit.web.workspace import UndoHistory

MINE = """\
# Protocol 7
target_ve = "70%"  # from phase 2
looks = [40, 80, 120]  # agreed with the agency

[futility]
rule = "predictive"  # the DSMB asked for it
below = 0.1
"""
OTHER = 'target_ve = "90%"\nlooks = [32, 64]\n'
LOOKS = "vaccine_cases,control_cases\n10,22\n"


@pytest.fixture
def owner(user):
    return user.at("design").type({"plan": MINE})


def test_another_plan_drops_the_analyses_of_the_old_one_and_no_others(owner):
    owner.at("counts").type({"vaccine": "5", "control": "20"}).at("monitor").type({"looks": LOOKS})
    owner.upload("plan", "other.toml", OTHER.encode())
    assert "cleared: Interim analyses" in owner.workspace.announcement
    assert owner.mistakes().needed == ["looks"]
    assert owner.at("counts").answer()[1].command == "casesplit analyze 5 20"


def test_analyses_that_were_waiting_for_a_plan_stay(user):
    user.at("monitor").type({"looks": LOOKS}).upload("plan", "other.toml", OTHER.encode())
    assert "split 10 vaccine to 22 control" in user.answer()[0].summary()


def test_another_tabs_edit_keeps_the_analyses_and_its_other_plan_drops_them(owner):
    stored = json.loads(json.dumps(UndoHistory(owner.workspace).stored()))
    owner.at("monitor").type({"looks": LOOKS})
    stored["plan"]["text"] = OTHER
    assert "split 10 vaccine to 22 control" in owner.do("restore", stored=stored).answer()[0].summary()
    stored["plan"]["trial"] = "another"
    assert owner.do("restore", stored=stored).mistakes().needed == ["looks"]


@pytest.mark.parametrize("change", [{"plan:ratio": "3"}, {"plan": OTHER}])
def test_a_changed_example_leaves_the_users_plan_whole(owner, change):
    example = owner.do("open_example_plan", text="spending").workspace.plan.text
    assert owner.type(change).workspace.plan.text != example
    assert "only the example" in owner.workspace.announcement
    assert owner.do("users_plan").workspace.plan.text == MINE


def test_an_example_replaces_the_plan_when_that_is_asked_for(owner):
    owner.at("monitor").type({"looks": LOOKS}).at("design").do("open_example_plan", text="spending")
    owner.type({"plan:ratio": "3"}).do("take_plan", afresh=True)
    assert tomllib.loads(owner.workspace.users_plan.text)["ratio"] == 3
    assert owner.at("monitor").mistakes().needed == ["looks"]


def test_a_pinned_design_comes_back_into_the_plan_as_it_now_is(owner):
    owner.do("pin").type({"plan:looks": "50, 100", "plan:success.function": "pocock", "plan:futility.below": "0.2"})
    later = '\n[study]\ntitle = "Seven"  # final\n\n[data]\ntable = "june.csv"\n\n[enrolment]\nmonths = 3\n'
    owner.type({"plan": owner.workspace.plan.text + later}).do("use_pin", name="A (spending)")
    assert owner.workspace.plan.text.split() == (MINE + later).split()
    assert "looks = 40, 80, 120 and futility.below = 0.1" in owner.workspace.announcement


def test_a_pinned_design_keeps_each_endpoints_later_data(owner):
    endpoints = '[[endpoints]]\nname = "Any"\nweight = 0.5\n[[endpoints]]\nname = "Severe"\nweight = 0.5\n'
    owner.type({"plan": OTHER + endpoints}).do("pin")
    owner.type({"plan": OTHER + '[[endpoints]]\nname = "Any"\ndata = { onset = "day" }\n'})
    assert tomllib.loads(owner.do("use_pin", name="A (spending)").workspace.plan.text)["endpoints"] == [
        {"name": "Any", "weight": 0.5, "data": {"onset": "day"}},
        {"name": "Severe", "weight": 0.5},
    ]


def test_a_rule_that_goes_with_a_change_is_announced_until_the_next(owner):
    said = owner.type({"plan:success.rule": "optimal"}).workspace.announcement
    assert said.endswith("no futility.rule (it was predictive) and no futility.below (it was 0.1).")
    assert owner.type({"plan:ratio": "2"}).workspace.announcement == ""
