"""Results that go into the plan at the press of a button, and tables that are edited as rows."""

import pytest

import casesplit as cs
from casesplit.web.next_steps import next_steps
from casesplit.web.plan.designs import parsed
from casesplit.web.rows import Rows

PLAN = 'target_ve = "60%"  # as agreed\nlooks = [50, 100, 155]\n'
SCENARIO = '[enrolment]\nmonths = 3\n[incidence]\ncontrol_rate = "2%"\n'


def take(user, words):
    (step,) = (step for step in next_steps(*user.answer()) if words in step.label)
    user.press(step.request)
    assert "# as agreed" in user.workspace.plan.text
    return parsed(user.workspace.plan.text)


@pytest.mark.parametrize(
    ("remedy", "months", "by"), [("enrol", 7, "2027-09-30"), ("follow", 7, "2027-09-30"), ("wait", 36, "2026-11-30")]
)
def test_after_a_forecasts_remedy_the_goal_is_met_and_the_advice_goes(remedy, months, by, user):
    user.at("design").type({"plan": f"{PLAN}[enrolment]\nfollow_up_months = {months}\n"}).at("forecast")
    user.upload("data", "blinded.csv", cs.example("synthetic-blinded.csv").read_bytes())
    user.type({"cut": "2026-06-04", "by": by, "probability": "60%", "steady": "true"})
    take(user, remedy)
    assert "The plan now has" in user.workspace.announcement
    assert user.answer()[0].remedies == {}


def test_a_whole_trial_is_forecast_from_the_files_that_its_plan_names(statistician, trial_folder):
    endpoints = '[[endpoints]]\nname = "Any"\n[[endpoints]]\nname = "Older"\ndata.population = "age_group=65+"\n'
    plan = f'{PLAN}[enrolment]\nparticipants = 4000\n[data]\ntable = "people.csv"\n{endpoints}'
    statistician.type({"plan": plan}).at("forecast").type({"cut": "2030-06-01", "steady": "true"})
    statistician.type({"endpoint": "Older", "by": "2032-06-01", "probability": "60%"})
    assert (
        statistician.answer()[0].cases
        == cs.forecast(parsed(plan), trial_folder / "people.csv", cut="2030-06-01", endpoint="Older", steady=True).cases
    )
    assert take(statistician, "enrol").participants > 4000
    assert "“Pace” is now" in statistician.workspace.announcement
    assert statistician.answer()[0].remedies == {}


def test_without_a_folder_a_forecast_needs_its_file(user):
    user.at("design").type({"plan": f'{PLAN}[data]\ntable = "people.csv"\nadsl = "adsl.csv"\n'}).at("forecast")
    assert user.type({"cut": "2030-06-01"}).mistakes().needed == ["data"]
    user.upload("data", "people.csv", cs.synthetic(200).write_csv().encode())
    assert "casesplit serve FOLDER" in str(user.mistakes())


def test_a_sample_size_goes_into_the_plan_and_is_then_offered_no_more(user):
    needed = user.at("design").type({"plan": PLAN + SCENARIO}).at("enrol").type({"by": "9"}).answer()[0].participants
    assert take(user, f"{needed:,} participants").participants == needed
    assert next_steps(*user.answer()) == []


def test_the_cases_that_were_solved_for_go_into_the_plan(user):
    solved = user.at("design").type({"plan": PLAN, "plan:looks": "2"}).answer()[0].bounds
    assert take(user, "cases").cases == solved.cases[-1]
    assert list(user.answer()[0].bounds.success) == list(solved.success)


def test_a_harm_boundary_takes_the_place_of_the_plans(user):
    user.at("design").type({"plan": f'{PLAN}[harm]\ntail = "1%"\nmin_cases = 9\n'}).at("harm")
    alone = user.type({"max_cases": "30", "false_alarm": "5%"}).answer()[0].rule
    assert list(cs.design(take(user, "harm boundary")).harm.bounds) == list(alone.bounds)


def test_priors_join_the_design_priors_and_are_edited_one_to_a_line(user):
    user.at("design").type({"plan": PLAN}).at("prior")
    for spec in ("beta(2, 3)", "normal(0, 1)"):
        take(user.type({"prior": spec}), "design priors")
    form = user.at("design").form
    user.type({"plan:design_prior": form.text(form.fields["plan:design_prior"]) + "\nuniform\n"})
    assert len(parsed(user.workspace.plan.text).design_priors) == 3


def fill(user, row, *texts):
    for column, text in enumerate(texts):
        user.do("edit_cell", name=f"cell:{row}:{column}", text=text)
    return user


def test_analyses_are_typed_as_rows(user):
    user.at("design").type({"plan": PLAN}).at("monitor")
    assert user.do("add_table_row").mistakes().needed == ["looks"]
    fill(user, 0, "20", "30").do("add_column", text="vaccine_time").do("add_column", text="control_time")
    fill(fill(user, 0, "20", "30", "1,100", "1,090"), 1, "40", "60", "2,172", "2,160").do("add_table_row")
    looks = {"vaccine_cases": [20, 40], "control_cases": [30, 60]}
    times = {"vaccine_time": [1100, 2172], "control_time": [1090, 2160]}
    assert user.answer()[0].to_dict()["looks"] == cs.monitor(parsed(PLAN), looks | times).to_dict()["looks"]
    assert Rows.of(user.do("remove_table_row", row=0).form).cells == [["40", "60", "2,172", "2,160"], [""] * 4]


def test_a_signal_stands_when_the_saved_table_comes_back_with_another_week(user):
    user.at("surveillance").type({"plan:surveillance.max_cases": "200", "plan:surveillance.ratio": "1:2"})
    for row, (observed, comparison) in enumerate([(1, 2), (3, 2), (5, 3), (8, 3)]):
        fill(user, row, str(row + 1), str(observed), str(comparison)).do("add_table_row")
    first, table = user.answer()[0].summary(), Rows.of(user.form).text
    assert first.startswith("Signal at week 4")
    plan = user.workspace.plan.text
    assert plan.strip() == "[surveillance]\nmax_cases = 200\nratio = 0.5"
    user.do("new_trial").upload("plan", "plan.toml", plan.encode()).upload("table", "weeks.tsv", table.encode())
    result, call = fill(user, 4, "5", "0", "9").answer()
    assert result.summary().startswith("Signal at week 4")
    assert call.command == "casesplit safety surveillance table.csv --plan plan.toml"


@pytest.mark.parametrize("title", ["", "Weekly counts, 2030\n\n"])
def test_decimal_commas_stay_so_when_a_row_is_added(title, user):
    user.at("surveillance").type({"plan:surveillance.max_expected": "30"})
    user.upload("table", "weeks.csv", f"{title}week;new cases;new expected\n1;1;1,250\n".encode())
    assert (
        "13 cases, against 3.75 expected" in fill(user.do("add_table_row"), 1, "2", "12", "2,500").answer()[0].summary()
    )


def test_a_row_is_added_to_a_file_as_people_save_it(user):
    user.at("design").type({"plan": PLAN}).at("monitor")
    user.upload("looks", "looks.csv", b"Interim analyses\r\n\r\nVaccine cases;Control cases\r\n20;30\r\n")
    assert "split 40 vaccine to 60 control" in fill(user.do("add_table_row"), 1, "40", "60").answer()[0].summary()
