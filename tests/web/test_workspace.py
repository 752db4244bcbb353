"""Examples stay apart from the user's trial, and every page reads that trial."""

import json

from casesplit.web.actions import opening
from casesplit.web.plan.designs import parsed
from casesplit.web.workspace import UndoHistory

MINE = 'target_ve = "80%"\nnull_ve = "50%"\nratio = 2\nlooks = [30, 60]\n'
LOOKS = "vaccine_cases,control_cases\n10,22\n"


def test_counts_and_their_settings_reach_sensitivity(user):
    user.at("counts").type({"vaccine": "5", "control": "20", "prior": "sceptical"})
    assert user.at("sensitivity").answer()[1].command == "casesplit analyze --sensitivity 5 20 --prior sceptical"


def test_an_example_stands_in_front_of_the_users_trial_and_leaves_it_whole(user):
    mine = user.at("design").type({"plan": MINE}).at("monitor").type({"looks": LOOKS}).workspace
    assert user.do("open_example", index=0).workspace.name == "Pfizer/BioNTech"
    assert user.do("users_plan").workspace == mine


def test_the_users_looks_are_not_judged_by_an_examples_plan_unless_they_take_it(user):
    assert "the plan is an example" in user.at("monitor").type({"looks": LOOKS}).mistakes().messages[""]
    assert user.do("take_plan").answer()[0].summary().startswith("No stopping boundary is crossed")


def test_a_design_typed_over_the_opening_example_takes_neither_its_calendar_nor_its_data(user):
    user.at("design").type({"plan:target_ve": "70%"})
    plan = parsed(user.workspace.plan.text)
    assert (user.workspace.name, plan.participants, plan.start_date) == ("My trial", None, None)
    assert user.at("monitor").mistakes().needed == ["looks"]


def test_another_column_of_arms_clears_its_codes(user):
    assert user.at("participants").type({"arm": "site"}).workspace.texts("participants")["vaccine"] == ""


def test_the_letters_of_a_word_are_one_step(user):
    history = UndoHistory(start := user.workspace)
    for step, text in [(1, "1"), (1, "11"), (2, "12")]:
        user.workspace = history.before(step)
        history.record(step, user.type({"vaccine": text}).workspace)
    history.undo()
    assert history.now.texts("counts") == {"vaccine": "11"}
    history.undo()
    assert history.now == start
    history.redo()
    assert history.now.texts("counts") == {"vaccine": "11"}


def test_what_the_browser_keeps_restores_the_plan_its_pins_and_its_undo_and_holds_no_data(user):
    history = UndoHistory(user.workspace)
    history.record(1, user.at("design").type({"plan": MINE}).do("pin").workspace)
    history.record(2, user.at("monitor").type({"looks": LOOKS}).workspace)
    history.record(3, user.at("design").type({"plan:ratio": "3"}).workspace)
    stored = json.dumps(history.stored())
    assert "10,22" not in stored
    again = UndoHistory.restored(opening(), json.loads(stored))
    assert (again.now.plan, again.now.pins, again.now.entries) == (history.now.plan, history.now.pins, {})
    again.undo()
    assert again.now.plan.text == MINE
