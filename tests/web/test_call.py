"""Forms without a browser: the call that each makes, and where its mistakes go."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

import casesplit as cs
from casesplit.core.options import declared
from casesplit.web.pages import JOBS
from casesplit.web.results import download
from casesplit.web.threads import Cancelled

# Where the command gives more than the function does, the function's result is under this key.
WITHIN = {"sensitivity": "sensitivity", "pool": "pooled"}
ODD_HEADINGS = "Study;t+;c+\n-a;1,000;2000\nb;3;9\n"
ADAE = b"USUBJID,AEDECOD,AEBODSYS,TRTEMFL\n1,Rash,Skin,Y\n3,Rash,Skin,Y\n"
ADSL = b"USUBJID,TRT01A,SAFFL\n1,Active,Y\n2,Active,Y\n3,Placebo,Y\n4,Placebo,Y\n"
TWO_ARMS = {"vaccine": "8", "control": "162"}
CHANGES = [
    ("counts", {"null": "-10%", "thresholds": "50%,70%", "method": "mid-p", "prior": "beta(ve=30%, count=10)"}),
    ("counts", {**TWO_ARMS, "participants:vaccine": "17,411", "participants:control": "17511", "method": "katz"}),
    ("counts", {**TWO_ARMS, "ratio": "2:1", "prior": "sceptical"}),
    (
        "table",
        {"table": ODD_HEADINGS, "column:vaccine_cases": "t+", "column:control_cases": "c+", "reading:decimal": "point"},
    ),
    ("pool", {"table": "label,vaccine_cases,control_cases\n-x,1,9\nb,3,9\nc,2,8", "disjoint": "all", "without": "-x"}),
    ("participants", {"strata": "site", "waning": "true", "lag": "7", "population": "prior_infection=N\nall"}),
    ("participants", {"use_plan": "true", "look_dates": "2030-05-01"}),
    ("prior", {"prior": "robust(8, 162)", "ratio": "1/3"}),
    ("sensitivity", {"priors": "uniform\nbeta(2, 2)", "certainty": "99%", "prior": "jeffreys"}),
    ("compare", {"splits": "5 versus 90\n8v86\n1:2", "labels": "one\ntwo words\n-3", "ratio": "2"}),
    ("design", {"at": "-20% 50%", "plan:harm.tail": "5%", "plan:futility.binding": "true"}),
    ("monitor", {"looks": "vaccine_cases\tcontrol_cases\n10\t22\n", "at": "70%"}),
    ("simulate", {"trials": "500", "plan:start_date": "2027-03-01", "plan:incidence.uncertainty": "2"}),
    ("enrol", {"probability": "80%", "by": "2021-01-31"}),
    ("detect", {"rate": "1 in 50,000", "probability": "95%"}),
    ("harm", {"max_cases": "30", "false_alarm": "5%"}),
]


def at_example(user, job):
    user.at(job)
    if job == "pinned":
        user.do("pin").do("take_plan").at("design").type({"plan:looks": "80, 164"}).at(job)
    if job == "verify":
        user.at("cut").do("open_example", index=0).type({"formats": "none"}).answer(is_confirmed=True)
        user.at(job)
    if job == "adae":
        user.upload("table", "adae.csv", ADAE).upload("adsl", "adsl.csv", ADSL).type({"vaccine": "Active"})
    return user.do("open_example", index=0) if user.job.examples else user


def without_notes(found):
    """Each interface words the options in a note in its own way."""
    if isinstance(found, dict):
        return {key: without_notes(value) for key, value in found.items() if key != "notes"}
    return [without_notes(item) for item in found] if isinstance(found, list) else found


@pytest.mark.parametrize(("job", "changes"), [*((job, {}) for job in JOBS if job != "verify"), *CHANGES])
def test_the_page_its_command_and_its_python_agree(job, changes, user, cli):
    at_example(user, job)
    result, call = (user.do("take_plan") if "looks" in changes else user).type(changes).answer()
    shown = without_notes(json.loads(result.to_json()))
    for file in call.files.values():
        Path(file.name).write_bytes(file.read())
    if job == "cut":
        shutil.copytree(call.form.served.root, ".", dirs_exist_ok=True)
    printed = without_notes(cli(call.command.removeprefix("casesplit ") + " --json").json)
    assert (printed[WITHIN[job]] if job in WITHIN else printed) == shown
    names = {}
    exec(call.python, names)
    by_python = without_notes(json.loads(names["result"].to_json()))
    assert by_python == shown


@pytest.mark.parametrize(("job", "index"), [(name, i) for name in JOBS for i in range(1, len(JOBS[name].examples))])
def test_every_further_example_has_a_result(job, index, user):
    assert user.at(job).do("open_example", index=index).answer()[0].summary()


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_every_option_of_the_library_has_a_field_with_help(job):
    supplied = {"plan", "plans", "progress", *job.without}
    assert set(job.options) - supplied <= set(job.arguments)
    assert [key for key, each in job.arguments.items() if not each.help] == []
    if job.table:
        reading = {f"reading:{key}" for key in declared(cs.Source)} - {
            "reading:table",
            "reading:columns",
            "reading:name",
        }
        assert reading <= set(job.fields)


@pytest.mark.parametrize("job", JOBS)
def test_nonsense_in_any_field_shows_beside_that_field(job, user):
    start = at_example(user, job).workspace
    free_text = {"labels", "param", "reading:sheet", "reading:encoding", "folder"}
    misplaced = {}
    for key, each in user.job.fields.items():
        if each.widget in ("text", "lines") and key not in free_text and not each.is_data:
            user.workspace = start
            if list(messages := user.type({key: "?!"}).mistakes().messages) != [key]:
                misplaced[key] = messages
    assert not misplaced, str(misplaced)


@pytest.mark.parametrize(
    ("job", "changes", "key", "message"),
    [
        ("counts", {"null": "30"}, "null", "write 30% or 0.3."),
        ("counts", {**TWO_ARMS, "time:vaccine": "0", "time:control": "1"}, "time", "is 0"),
        ("counts", {"time:vaccine": "2,2", "time:control": "2222"}, "time", "is not a number"),
        ("counts", {"prior": "beta(-1, 2)"}, "prior", "a is -1"),
        ("counts", {"method": "katz"}, "method", "participants"),
        ("table", {"table": "a,control_cases\n1,2"}, "column:vaccine_cases", "“Vaccine cases”"),
        ("participants", {"vaccine": ""}, "vaccine", "never guessed"),
        ("design", {"plan:target_ve": "20%"}, "plan:target_ve", "30%"),
        ("design", {"plan:looks": "1,200"}, "plan:looks", "one number or several"),
        ("design", {"plan:looks": "50, 40"}, "plan:looks", "must rise"),
        ("design", {"plan:futility.at": "1, x"}, "plan:futility.at", "whole number"),
        ("design", {"plan": "target_ve = 60%"}, "plan", "not valid TOML"),
        ("simulate", {"plan:incidence.control_rate": "-1"}, "plan:incidence.control_rate", "-1"),
    ],
)
def test_a_mistake_names_its_cause(job, changes, key, message, user):
    messages = user.at(job).type(changes).mistakes().messages
    assert list(messages) == [key]
    assert message in messages[key]
    assert "--" not in messages[key]


def test_all_of_a_plans_mistakes_show_at_once(user):
    user.at("design").type({"plan:alpha": "5", "plan:success.final": "2"})
    assert set(user.mistakes().messages) == {"plan:alpha", "plan:success.final"}


def test_a_plans_mistake_stops_every_page_that_uses_it_and_points_to_the_plan(user):
    mistakes = user.at("design").type({"plan:alpha": "5"}).at("simulate").mistakes()
    assert "One-sided alpha is 5" in mistakes.messages[""]
    assert [button.request["then"] for button in mistakes.buttons] == ["design"]


@pytest.mark.parametrize(
    ("job", "changes", "said"),
    [
        ("design", {}, "3 endpoints"),
        ("simulate", {"trials": "500"}, "The power is"),
        ("enrol", {"by": "12"}, "participants"),
        (
            "monitor",
            {"looks": "endpoint,vaccine_cases,control_cases\nAny,2,32"},
            "boundary is crossed for symptomatic disease",
        ),
    ],
)
def test_a_whole_trial_goes_through_the_same_pages(job, changes, said, user):
    user.at(job).do("open_example_plan", text="whole-trial").do("take_plan")
    assert said in user.type(changes).answer()[0].summary()


def test_a_page_for_one_endpoint_says_where_a_whole_trial_goes(user):
    user.at("participants").do("open_example_plan", text="whole-trial").type({"use_plan": "true"})
    assert "Data cut" in user.mistakes().messages[""]


def test_a_typed_path_is_never_read(user):
    assert user.at("table").type({"table": str(cs.example("pfizer-subgroups.csv"))}).mistakes().messages
    assert user.at("design").type({"plan": str(cs.example("pfizer.toml"))}).mistakes().messages


@pytest.mark.parametrize(("job", "marking"), [("monitor", "Closed"), ("forecast", "Open")])
def test_each_report_is_marked_for_its_readers_and_records_its_inputs(job, marking, user):
    result, call = at_example(user, job).answer()
    report = download(result, call, "report", "html")[1].decode()
    assert marking in report
    assert all(hashlib.sha256(file.read()).hexdigest() in report for file in call.files.values())


def test_a_search_stops_when_it_is_cancelled(user):
    def cancel(_):
        raise Cancelled

    with pytest.raises(Cancelled):
        user.at("design").do("open_example_plan", text="optimal").answer(cancel)


def test_other_pages_do_not_repeat_the_search(user):
    steps = []
    user.at("design").do("open_example_plan", text="spending").answer(steps.append)
    searched = len(steps)
    user.at("enrol").type({"plan:enrolment.months": "3", "plan:incidence.control_rate": "1%", "by": "9"})
    user.answer(steps.append)
    assert len(steps) == searched > 0
