"""Each setting belongs to a file or to a plan, goes with it, and is listed beside the result."""

import re

import pytest

import casesplit as cs
from casesplit.web import view
from casesplit.web.pages import JOBS
from casesplit.web.plan.designs import parsed
from casesplit.web.questions import answers
from casesplit.web.settings import settings_of

PLAN = 'target_ve = "80%"\nnull_ve = "50%"\nratio = 2\nlooks = [30, 60]\n[incidence]\nlag_days = 14\n'
TABLE = "label,vaccine_cases,control_cases\nA,5,20\nB,7,25\n"
OTHER_TABLE = "label,vaccine_cases,control_cases\nC,6,20\nD,9,30\n"
ADAE = b"USUBJID,AEDECOD,AEBODSYS,TRTEMFL,ASTDT\n1,Rash,Skin,Y,2030-02-01\n3,Rash,Skin,Y,2030-09-01\n"
ADSL = b"USUBJID,TRT01A,SAFFL,TRTSDT\n" + b"".join(
    b"%d,%s,Y,2030-01-01\n" % (number, b"Active" if number < 3 else b"Placebo") for number in range(1, 5)
)
ONE_ROW_EACH = {"kind": "person", "vaccine": "Vaccine"}


@pytest.fixture(scope="module")
def people():
    return cs.synthetic(1500).write_csv().encode()


def listed(user):
    return {origin: {each.label: each.value for each in every} for origin, every in settings_of(user.form).items()}


def notice(user):
    return view.refusal(user.mistakes(), user.form)["notice"]


def test_a_lag_a_limit_and_an_adsl_go_with_their_file_and_can_be_taken_up_again(user, people):
    user.at("participants").upload("table", "first.csv", people).upload("adsl", "adsl.csv", ADSL)
    user.type({**ONE_ROW_EACH, "lag": "14", "follow_up_limit": "90"}).upload("table", "second.csv", people)
    assert "Kind of file, Vaccine arm, Days before cases count and Follow up limit" in user.workspace.announcement
    assert user.type(ONE_ROW_EACH).answer()[1].command == "casesplit cohort second.csv --vaccine Vaccine"
    assert listed(user.type({"lag": "7"}).do("earlier_settings")) == {
        "Set by you, for second.csv": {
            "Vaccine arm": "Vaccine",
            "ADSL": "adsl.csv",
            "Days before cases count": "7",
            "Follow up limit": "90",
        }
    }


@pytest.mark.parametrize("job", [name for name, job in JOBS.items() if job.table])
def test_on_every_page_no_setting_outlasts_its_file(job, user):
    table = JOBS[job].table.key
    user.at(job).upload(table, "first.csv", TABLE.encode())
    stay = ("kind", "pooled")  # a blinded reader stays blinded
    user.type({key: "1" for key, each in user.job.inputs.items() if not each.is_table and key not in stay})
    assert any("first.csv" in origin for origin in listed(user))
    assert not any("by you" in origin for origin in listed(user.upload(table, "second.csv", TABLE.encode())))


def test_a_ratio_goes_with_a_table_that_is_pasted_over_and_stays_with_one_that_is_edited(user):
    user.at("table").type({"table": TABLE, "ratio": "2"}).type({"table": TABLE.replace("7", "8")})
    assert "--ratio 2" in user.answer()[1].command
    user.type({"table": OTHER_TABLE}).at("pool").type({"disjoint": "all"})
    assert user.answer()[1].command == "casesplit analyze table.csv --pool all"


def test_a_cut_date_that_is_typed_before_the_file_applies_to_it(user):
    user.at("adae").type({"cut": "2030-06-01"}).upload("adsl", "adsl.csv", ADSL).upload("table", "adae.csv", ADAE)
    assert "--cut 2030-06-01" in user.type({"vaccine": "Active"}).answer()[1].command


@pytest.mark.parametrize(
    ("job", "texts"),
    [
        ("counts", {"vaccine": "11", "control": "185"}),
        ("sensitivity", {"vaccine": "11", "control": "185"}),
        ("decode", {"cases": "95", "ve": "94.5%"}),
        ("compare", {"splits": "3 v 91\n8 v 86"}),
        ("table", {"table": TABLE}),
        ("harm", {"max_cases": "20", "tail": "5%"}),
    ],
)
def test_neither_the_plan_nor_another_page_has_a_say_in_an_analysis(job, texts, user):
    user.at("design").type({"plan": PLAN}).at("explain").type({"null": "10%", "prior": "uniform"})
    assert not re.search("--(ratio|null|prior)", user.at(job).type(texts).answer()[1].command)


def test_each_setting_says_where_it_came_from_and_is_cleared_by_its_button(user):
    assert listed(user.at("counts").type({"level": "0.95", "null": "0%"})) == {
        "From the example": {"Person-time": "2214 and 2222"},
        "Set by you, on the example": {"Null VE": "0%"},
    }
    for settings in settings_of(user.form).values():
        user.press(settings[0].clearing)
    assert user.answer()[1].command == "casesplit analyze 8 162 --level 0.95"
    assert listed(user.at("simulate"))["Preset by this page"] == {"Trials": "20000", "Seed": "1"}


def test_the_keys_of_the_plan_that_a_page_reads_are_listed_and_can_be_cleared(user):
    user.at("design").type({"plan": PLAN, "plan:futility.rule": "conditional-power"}).at("monitor")
    keys = {"Null VE": "50%", "Allocation ratio": "2", "Analyses": "30, 60", "Futility rule": "conditional-power"}
    assert listed(user) == {"From your plan": keys}
    for setting in settings_of(user.form)["From your plan"]:
        user.press(setting.clearing)
    assert parsed(user.workspace.plan.text) == cs.Plan(target_ve="80%", incidence={"lag_days": 14})


def test_a_number_changed_in_an_example_leaves_the_users_own_alone(user):
    user.at("counts").type({"vaccine": "11", "control": "185"}).do("open_example", index=0).type({"vaccine": "9"})
    assert user.do("close_example").answer()[1].command == "casesplit analyze 11 185"


def test_the_prompts_lead_from_the_dove_file_to_the_crossover_analysis_even_after_a_wrong_answer(user, shared_data):
    pytest.importorskip("rdata")
    user.at("participants").upload("table", "doveData.RData", (shared_data / "doveData.RData").read_bytes())
    user.press(user.mistakes().buttons[0].request)
    user.type({"arm": "vaccine.status", "vaccine": "1", "time": "event.time", "event": "event.status"})
    (crossover,) = answers(user.mistakes(), user.form)
    assert "real vaccine" in notice(user.press(crossover.request))
    assert "Arm, Vaccine arm and Time" in user.workspace.announcement
    assert "“End of follow-up”" in notice(user.type({"vaccinated": "vaccine.time"}))
    assert round(user.type({"end": "event.time"}).answer()[0].ve, 2) == 0.60


def test_an_adsl_lends_its_arms_to_an_adtte_and_nothing_else_unasked(user):
    table = cs.synthetic(2000, shape="adtte")
    adsl = table.select("USUBJID", TRT01P="TRTP", EOSDT="ADT").write_csv().encode()
    user.at("participants").upload("table", "adtte.csv", table.drop("TRTP").write_csv().encode())
    page = user.upload("adsl", "adsl.csv", adsl).type(ONE_ROW_EACH).page()
    assert "TRT01P (found)" in page
    assert "EOSDT (found)" not in page
    assert user.answer()[0].ve == cs.cohort(table, vaccine="Vaccine").ve


def test_one_scenario_serves_simulate_sample_size_and_forecast(user):
    user.at("simulate").type({"plan:incidence.control_rate": "1.5%", "plan:incidence.lag_days": "28"})
    plan = parsed(user.workspace.plan.text)
    assert (plan.incidence.control_rate, plan.incidence.lag_days) == (0.015, 28)
    assert user.at("enrol").type({"by": "9"}).answer()[0].summary() == cs.enrol(plan, by=9).summary()
    assert 'value="1.5%"' in user.at("forecast").page()


def test_another_number_of_analyses_has_futility_at_each_interim_and_says_so(user):
    looks = user.at("design").type({"plan:looks": "30, 60, 90, 120, 150, 180"}).answer()[0].to_dict()["looks"]
    assert all(look["futility"] is not None for look in looks[:5])
    assert "the plan now has no futility.at" in user.workspace.announcement


def test_each_kind_of_file_asks_for_what_it_needs_and_takes_it_along(user, people):
    user.at("participants").upload("table", "trial.csv", people).type({"kind": "clusters", "vaccine": "Vaccine"})
    assert list(user.mistakes().messages) == ["cluster"]
    assert user.type({"cluster": "site", "kind": "episodes"}).form.text(user.job.fields["episodes"]) == "true"
    command = user.type({"kind": "person", "method": "cox"}).answer()[1].command
    assert command == "casesplit cohort trial.csv --vaccine Vaccine --method cox"
    for fields, key in ((user.job.fields, "method"), (user.at("design").form.fields, "plan:data.method")):
        assert {"cox", "poisson"} <= set(fields[key].choices)


@pytest.mark.parametrize(
    ("job", "texts", "said"),
    [
        ("counts", {"null": "30"}, "Null VE is 30; write 30% or 0.3."),
        ("harm", {"min_cases": "30", "max_cases": "20", "tail": "5%"}, "From case is 30, which is above “To case”"),
        ("design", {"plan:harm.min_cases": "5"}, "Tail or “False alarm” is needed"),
        ("surveillance", {"plan:surveillance.max_cases": "-7"}, ">Maximum cases is -7"),
        ("design", {"plan:target_ve": "20%"}, "Target VE is 20%"),
        ("enrol", {"by": "-3"}, "Cases wanted by is -3"),
        ("monitor", {"plan": "ratio = 2"}, "The plan is not ready. Target VE is missing; write"),
        ("design", {"plan": "taget_ve = 0.6"}, "did you mean target_ve?"),
    ],
)
def test_the_question_stands_at_the_top_in_the_pages_words(job, texts, said, user):
    assert said in notice(user.at(job).type(texts))


@pytest.mark.parametrize(
    ("job", "texts", "words"),
    [
        (
            "counts",
            {"vaccine": "8", "control": "1,620", "time:vaccine": "21,720", "time:control": "2,222.5"},
            "21720 2222.5",
        ),
        (
            "increase",
            {"rate": "15 per 1,000", "risk_ratio": "2", "participants:vaccine": "1,000", "participants:control": "900"},
            "1.5%",
        ),
        ("detect", {"rate": "1 in 5,000", "participants": "21,720"}, "21720"),
        ("harm", {"max_cases": "20", "tail": "15 per 1,000"}, "--tail 1.5%"),
    ],
)
def test_numbers_may_be_typed_as_they_are_printed(job, texts, words, user):
    assert words in user.at(job).type(texts).answer()[1].command


@pytest.mark.parametrize(
    ("job", "key", "text", "readings"),
    [
        ("design", "plan:enrolled", "21,720", ["21720", "21, 720"]),
        ("design", "plan:looks", "[1,200]", ["[1200]", "[1, 200]"]),
        ("counts", "thresholds", "0,5", ["0.5", "0, 5"]),
    ],
)
def test_a_comma_that_could_part_a_list_has_a_button_for_each_reading(job, key, text, readings, user):
    mistakes = user.at(job).type({key: text}).mistakes()
    assert [button.request["text"] for button in answers(mistakes, user.form)] == readings


def test_so_may_the_numbers_of_a_plan(user):
    texts = {"enrolment.participants": "21,720", "enrolment.months": "3", "incidence.control_rate": "15 per 1,000"}
    user.at("design").type({"plan": PLAN, "plan:looks": "500, 1,250"}).type({f"plan:{k}": v for k, v in texts.items()})
    plan = parsed(user.workspace.plan.text)
    assert (plan.participants, plan.incidence.control_rate, plan.looks) == (21_720, 0.015, (500, 1250))
    assert 'uloq = "10240"' in user.type({"plan:immunogenicity.uloq": "10,240"}).workspace.plan.text
