"""Forms without a browser: the call that each makes, and where its mistakes go."""

import hashlib
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

import casesplit as cs
from casesplit.planning.plan_file import parse_plan, template_text
from casesplit.web.call import Call, Designs
from casesplit.web.downloads import download
from casesplit.web.fields import Flag
from casesplit.web.form import Form
from casesplit.web.mistakes import Mistakes
from casesplit.web.pages import JOBS
from casesplit.web.threads import Cancelled
from casesplit.web.uploads import Uploads

# Where the command gives more than the function does, the function's result is under this key.
WITHIN = {"sensitivity": "sensitivity", "pool": "pooled"}
ODD_HEADINGS = "Study;t+;c+\n-a;1,000;2000\nb;3;9\n"
CHANGES = [
    ("counts", {"null": "-10%", "thresholds": "50%,70%", "method": "mid-p", "prior": "beta(ve=30%, count=10)"}),
    ("counts", {"time": [], "participants": ["17,411", "17511"], "method": "katz", "min_lower": "0.2"}),
    ("table", {"table": ODD_HEADINGS, "vaccine_cases_column": "t+", "control_cases_column": "c+", "decimal": "point"}),
    ("pool", {"table": "label,vaccine_cases,control_cases\n-x,1,9\nb,3,9\nc,2,8", "disjoint": "all", "without": "-x"}),
    ("participants", {"strata": ["site"], "waning": "on", "lag": "7", "population": "prior_infection=N\nall"}),
    ("sensitivity", {"priors": "uniform\nbeta(2, 2)", "certainty": "99%"}),
    ("compare", {"labels": "one\ntwo words\n-3", "ratio": "2"}),
    ("design", {"at": "-20% 50%", "harm.tail": "5%", "design_prior": "beta(5, 12)", "futility.binding": "on"}),
    ("design", {"success.rule": "counts", "futility.rule": "counts"}),
    ("design", {"looks_as": "every", "success.rule": "spending", "futility.rule": "", "target_ve": "85%"}),
    ("design", {"plan": "file", "plan_file": cs.example("pfizer-calendar.toml").read_text()}),
    ("monitor", {"looks": "vaccine_cases\tcontrol_cases\n10\t22\n", "at": "70%"}),
    ("simulate", {"trials": "500", "start_date": "2027-03-01", "person_time": "on", "incidence.uncertainty": "2"}),
    ("enrol", {"plan": "file", "probability": "80%", "by": "2021-01-31"}),
    ("detect", {"find": "people"}),
    ("harm", {"set_by": "all"}),
]


@pytest.fixture
def form(tmp_path):
    uploads = Uploads(tmp_path, 1)

    def filled(job, changes=None, design=None):
        values = {key: field.initial for key, field in JOBS[job].fields.items()}
        values |= {key: [text] if isinstance(text, str) else text for key, text in (changes or {}).items()}
        made = Form(JOBS[job], values, uploads, Path(tempfile.mkdtemp(dir=tmp_path)))
        return made if job == "design" else replace(made, design=filled("design", design))

    return filled


def result_of(form):
    return Call.of(form).run(Designs(), lambda _: None)


def mistakes_of(form):
    with pytest.raises(Mistakes) as caught:
        result_of(form)
    return caught.value.messages


@pytest.mark.parametrize(("job", "changes"), [*((job, {}) for job in JOBS), *CHANGES])
def test_the_page_its_command_and_its_python_agree(job, changes, form, cli, capsys):
    call = Call.of(form(job, changes))
    shown = call.run(Designs(), lambda _: None).to_dict()
    for file in call.files.values():
        Path(file.name).write_bytes(file.read())
    printed = cli(call.command.removeprefix("casesplit ") + " --json").json
    assert (printed[WITHIN[job]] if job in WITHIN else printed) == json.loads(json.dumps(shown))
    names = {}
    exec(call.python, names)
    assert names["result"].to_dict() == {key: shown[key] for key in shown if (job, key) != ("design", "calendar")}


@pytest.mark.parametrize(
    ("preset", "template"), [("Pfizer's", "pfizer"), ("One look", "fixed"), ("Spending", "spending")]
)
def test_the_design_presets_are_the_templates(preset, template, form):
    found = result_of(form("design", JOBS["design"].presets[preset]))
    assert found.to_dict()["looks"] == cs.design(parse_plan(template_text(template))).to_dict()["looks"]


@pytest.mark.parametrize("job", JOBS)
def test_nonsense_in_any_field_shows_beside_that_field(job, form):
    free_text = {"labels", "sheet"}
    for field in form(job).fields():
        if not isinstance(field, Flag) and field.widget in ("text", "pair", "lines") and field.key not in free_text:
            assert list(mistakes_of(form(job, {field.key: "?!"}))) == [field.key]


@pytest.mark.parametrize(
    ("job", "changes", "key", "message"),
    [
        ("counts", {"null": "30"}, "null", "This is 30; write 30% or 0.3."),
        ("counts", {"time": ["0", "1"]}, "time", "Vaccine person-time is 0"),
        ("counts", {"time": ["2,214", "2222"]}, "time", "with no comma"),
        ("counts", {"time": ["2214", ""]}, "time", "both arms"),
        ("counts", {"participants": ["5", "500"]}, "vaccine", "more cases than the 5 participants"),
        ("counts", {"prior": "beta(-1, 2)"}, "prior", "a is -1"),
        ("counts", {"method": "katz"}, "method", "needs the participants"),
        ("counts", {"vaccine": ""}, "vaccine", "needed"),
        ("table", {"table": "a,control_cases\n1,2"}, "vaccine_cases_column", "“Column of vaccine cases”"),
        ("table", {"table": "vaccine_cases,control_cases\n1,x"}, "table", "table.csv"),
        ("participants", {"vaccine": []}, "vaccine", "never guessed"),
        ("design", {"target_ve": "20%"}, "target_ve", "“Null VE” is 30%"),
        ("design", {"looks": "1,200"}, "looks", "one number or several"),
        ("design", {"looks": "50, 40"}, "looks", "must rise"),
        ("design", {"looks_as": "solved", "look_count": "2"}, "futility.at", "there are 2 looks"),
        ("design", {"plan": "file", "plan_file": "target_ve = 60%"}, "plan_file", "not valid TOML"),
        ("simulate", {"incidence.control_rate": "-1"}, "incidence.control_rate", "at least 0"),
    ],
)
def test_a_mistake_names_its_cause(job, changes, key, message, form):
    messages = mistakes_of(form(job, changes))
    assert list(messages) == [key]
    assert message in messages[key]


def test_all_of_a_plans_mistakes_show_at_once(form):
    assert set(mistakes_of(form("design", {"alpha": "5", "success.final": "2"}))) == {"alpha", "success.final"}


def test_a_borrowed_plans_mistake_points_to_the_design_page(form):
    assert "Design page" in mistakes_of(form("monitor", design={"alpha": "5"}))["plan"]


def test_the_scenario_form_replaces_the_plans_own_scenario(form):
    regions = {"plan": "file", "plan_file": cs.example("regions.toml").read_text()}
    plan = parse_plan(Call.of(form("simulate", design=regions)).plan.read().decode())
    assert (plan.looks, plan.regions, plan.participants) == ((50, 100), None, 44000)


@pytest.mark.parametrize(
    ("job", "key", "name"), [("table", "table", "pfizer-subgroups.csv"), ("design", "plan_file", "pfizer.toml")]
)
def test_a_typed_path_is_never_read(job, key, name, form):
    for typed in (key, f"{key}:upload"):
        assert mistakes_of(form(job, {"plan": "file", typed: str(cs.example(name))}))


@pytest.mark.parametrize(
    ("job", "title"),
    [("design", "Design report"), ("monitor", "Closed committee report"), ("forecast", "Open committee report")],
)
def test_each_report_is_shaped_for_its_readers_and_records_its_inputs(job, title, form):
    call = Call.of(form(job))
    report = download(call.run(Designs(), lambda _: None), call, "report", "html")[1].decode()
    assert title in report
    assert all(hashlib.sha256(file.read()).hexdigest() in report for file in call.files.values())


def test_a_search_stops_when_it_is_cancelled(form):
    def cancel(_):
        raise Cancelled

    with pytest.raises(Cancelled):
        Call.of(form("design", JOBS["design"].presets["Optimal"])).run(Designs(), cancel)


def test_other_pages_do_not_repeat_the_search(form):
    designs, spending, steps = Designs(), JOBS["design"].presets["Spending"], []
    Call.of(form("design", spending)).run(designs, steps.append)
    searched = len(steps)
    Call.of(form("enrol", design=spending)).run(designs, steps.append)
    assert len(steps) == searched > 0
