"""The served folder: one record for the app and the command line, no way out of it, and no plan overwritten."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import casesplit as cs
from casesplit.core.errors import InputError
from casesplit.web.actions import opening
from casesplit.web.cuts import TrialRecord
from casesplit.web.folder import ServedFolder
from casesplit.web.next_steps import next_steps
from casesplit.web.plan_files import OnDisk, at_start, saved
from casesplit.web.tables import Tables
from casesplit.web.workspace import UndoHistory

FIRST, SECOND = "2030-06-01", "2030-08-01"


def take(user, **texts):
    return user.type(texts).do("confirm").answer(is_confirmed=True)[0]


def press(user, button):
    request = dict(button.request)
    return user.do(request.pop("do"), **request)


def recorded(folder, name="looks"):
    return json.loads((folder / name / "closed/record.json").read_text())


def test_without_a_folder_data_cut_says_how_to_start_with_one(user):
    for job in ("cut", "verify"):
        assert "casesplit serve FOLDER" in user.at(job).mistakes().messages[""]
    assert "Choose from the folder" not in user.at("table").page()


def test_a_cut_is_only_checked_until_it_is_taken(statistician, trial_folder):
    result, call = statistician.type({"cut": FIRST}).answer()
    assert "would be an analysis of efficacy and safety. No test was done" in result.summary()
    assert call.command == f"casesplit run mine.toml --cut {FIRST} --folder looks --check"
    assert not (trial_folder / "looks").exists()


def test_a_cut_at_which_nothing_is_due_is_a_question(statistician):
    mistakes = statistician.type({"cut": "2030-03-01"}).mistakes()
    assert "of the 30 cases" in mistakes.messages[""]
    assert "a safety review only" in press(statistician, mistakes.buttons[0]).answer()[0].summary()


def test_the_app_and_the_command_line_take_turns_and_a_newer_export_keeps_its_name(statistician, trial_folder, people):
    cs.run(trial_folder / "mine.toml", cut=FIRST, folder=trial_folder / "dsmb")
    assert "Its next analysis is at 45" in statistician.page()
    people.reverse().write_csv(trial_folder / "august.csv")
    result, call = statistician.type({"plan:data.table": "august.csv", "cut": SECOND}).answer()
    assert next_steps(result, call)[0].label == "Save the plan and take this cut"
    assert take(statistician).cut.number == 2
    assert list(recorded(trial_folder, "dsmb")["cuts"][1]["inputs"]) == ["august.csv"]
    assert "# from phase 2" in (trial_folder / "mine.toml").read_text()
    assert statistician.at("verify").answer()[0].to_json() == cs.verify(trial_folder / "dsmb").to_json()
    assert {finding.agrees for finding in cs.verify(trial_folder / "dsmb").findings} == {True}
    stopped = cs.run(trial_folder / "mine.toml", cut=SECOND, folder=trial_folder / "dsmb", stop="Futility")
    assert stopped.cut.number == 2
    assert "any further cut is follow-up" in statistician.page()


def test_the_unpacked_folder_of_the_first_release_goes_on(statistician, trial_folder):
    shutil.copytree(Path(__file__).parents[1] / "release/format-1", trial_folder, dirs_exist_ok=True)
    statistician.do("open_plan", text="trial.toml")
    assert "2030-08-15" in statistician.page()
    assert take(statistician, cut="2030-09-01", safety_only="true", formats="none").cut.number == 4


def test_a_stop_is_recorded_once_it_is_confirmed_and_no_option_passes_to_the_next_cut(statistician, trial_folder):
    take(statistician, cut=FIRST, confirm_extract="true")
    assert statistician.type({"stop": "Futility"}).answer()[0].stops
    assert recorded(trial_folder)["stop"] is None
    assert "on record as stopped" in take(statistician).summary()
    assert statistician.type({"cut": SECOND}).answer()[1].command.endswith(f"{SECOND} --folder looks --check")
    assert "Reason for stopping the trial and Confirm" in statistician.workspace.announcement


def test_a_rehearsal_and_the_synthetic_trial_stay_out_of_the_real_record(statistician, trial_folder):
    take(statistician, cut=FIRST, rehearse="true")
    assert take(statistician, cut="2030-07-01", rehearse="").cut.number == 1
    before = sorted(trial_folder.rglob("*"))
    assert "20,000 participants" in take(statistician.do("open_example", index=0), formats="none").summary()
    assert sorted(trial_folder.rglob("*")) == before


def test_another_plan_never_begins_a_record_beside_the_old_one_unasked(statistician, trial_folder):
    take(statistician, cut=FIRST)
    statistician.do("name_plan", text="version 2.toml").type({"cut": SECOND})
    go_on, begin = statistician.mistakes().buttons
    assert begin.request["text"] == "version 2-looks"
    assert take(press(statistician, go_on)).cut.number == 2
    assert statistician.type({"folder": ""}).at("verify").answer()[0].agrees


def test_a_plan_in_a_subfolder_names_its_files_from_there(statistician, trial_folder):
    (trial_folder / "plans").mkdir()
    statistician.do("name_plan", text="plans/mine.toml")
    assert list(statistician.form.table.choices) == ["../people.csv"]
    take(statistician, **{"plan:data.table": "../people.csv", "cut": FIRST})
    assert cs.verify(trial_folder / "plans/looks").agrees


def test_a_newer_export_takes_the_place_of_the_old_in_every_key(statistician):
    safety = '[safety]\nadae = "events.csv"\nadsl = "people.csv"\n'
    statistician.type({"plan": statistician.workspace.plan.text + safety}).type({"plan:data.table": "july.csv"})
    assert "people.csv" not in statistician.workspace.plan.text
    assert "now has safety.adsl = july.csv" in statistician.workspace.announcement


def test_a_second_endpoint_is_asked_for_its_column(statistician, trial_folder, people):
    people.with_columns(severe=pl.when(pl.col("age") > 50).then("onset_date")).write_csv(trial_folder / "people.csv")
    endpoints = '[[endpoints]]\nname = "Any"\n[[endpoints]]\nname = "Severe"\n'
    statistician.type({"plan": statistician.workspace.plan.text + endpoints, "plan:data.ignore": "severe"})
    key = "plan:endpoints[2].data.onset"
    assert "its own “Severe: Onset” or" in statistician.type({"cut": FIRST}).mistakes().messages[key]
    assert "severe" in Tables(statistician.form).choices(statistician.form.fields[key])
    cases = statistician.type({"plan:data.ignore": "", key: "severe"}).answer()[0].rows().records()
    assert cases[0]["cases"] > cases[1]["cases"] > 0


def test_a_plan_with_no_efficacy_endpoint_has_cuts_of_every_other_section(statistician, trial_folder):
    cs.init(trial_folder / "bridging.toml", template="immunobridging")
    statistician.do("open_plan", text="bridging.toml").type({"cut": "2031-05-31", "plan:data.vaccine": ""})
    assert statistician.mistakes().needed == ["plan:data.vaccine"]
    assert 'type="checkbox" name="plan:data.vaccine" value="New vaccine"' in statistician.page()
    take(statistician, final="true", formats="none", **{"plan:data.vaccine": "New vaccine"})
    closed = json.loads((trial_folder / "looks/closed/results.json").read_text())
    assert closed["immunogenicity"][0]["decision"] == "success"
    assert closed["reactions"]
    assert "Stop the trial" not in statistician.type({"cut": ""}).page()
    assert [button.label for button in statistician.at("design").mistakes().buttons] == ["Go to Data cut"]


def test_a_question_about_a_column_is_in_the_pages_words(statistician, trial_folder, people):
    people.select("id", "arm", a="dose_date", b="onset_date", c="end_date").write_csv(trial_folder / "people.csv")
    messages = statistician.type({"cut": FIRST}).mistakes().messages
    assert "with “Time”, or those of dates with “Dose”" in messages["plan:data.time"]
    assert "data." not in " ".join(messages.values())


@pytest.fixture
def outside(trial_folder):
    """Beside the served folder, with a link to it from within."""
    shutil.copytree(trial_folder, other := trial_folder.with_name("outside"))
    (trial_folder / "link").symlink_to(other)
    for name in ("people.csv", "mine.toml"):
        (trial_folder / f"linked-{name}").symlink_to(other / name)
    return other


@pytest.mark.parametrize("way", ["../outside/", "..\\outside\\", "link/", "linked-", "{outside}/", "~/"])
def test_no_path_or_link_leads_outside(statistician, trial_folder, outside, way, monkeypatch):
    monkeypatch.setenv("HOME", str(outside))
    way, plan = way.format(outside=outside), statistician.workspace.plan.text
    for section in ("[safety]\nadsl = 'people.csv'\nadae", "[[analyses]]\nlabel = 'All'\ndata.table"):
        statistician.type({"plan": f"{plan}{section} = '{way}people.csv'\n", "cut": FIRST})
        assert "leads outside the folder" in statistician.mistakes().messages[""]
    statistician.type({"plan": plan, "plan:data.adsl": f"{way}people.csv"})
    statistician.at("forecast").do("choose_file", name="data", text="people.csv").type({"cut": FIRST})
    assert "leads outside the folder" in str(statistician.mistakes())
    statistician.at("participants").do("choose_file", name="table", text="people.csv")
    assert (
        "give that file here" in statistician.type({"kind": "person", "use_plan": "true"}).mistakes().messages["adsl"]
    )
    statistician.at("cut").type({"plan": plan, "plan:data.table": f"{way}people.csv"})
    assert "onset_date" not in statistician.page()
    with pytest.raises(InputError):
        statistician.do("open_plan", text=f"{way}mine.toml")
    with pytest.raises(InputError):
        statistician.at("participants").do("choose_file", name="table", text=f"{way}people.csv")


@pytest.mark.parametrize("name", ["../outside/new", "link/new", "{outside}/new"])
def test_nothing_is_written_outside(statistician, outside, name):
    name = name.format(outside=outside)
    assert list(statistician.type({"cut": FIRST, "folder": name}).mistakes().messages) == ["folder"]
    with pytest.raises(InputError, match="leads outside"):
        statistician.do("name_plan", text=f"{name}.toml").do("save_plan")
    assert sorted(path.name for path in outside.iterdir()) == ["mine.toml", "people.csv"]


def test_a_link_within_the_record_and_a_path_on_record_are_not_followed(statistician, trial_folder, outside):
    cs.run(outside / "mine.toml", cut=FIRST, folder=trial_folder / "looks")
    plan = statistician.workspace.plan.text.replace("people.csv", "link/people.csv")
    (trial_folder / "old.toml").write_text(plan)
    cs.run(trial_folder / "old.toml", cut=SECOND, folder=trial_folder / "looks")
    assert "leads outside" in statistician.type({"folder": "looks"}).at("verify").mistakes().messages[""]
    (trial_folder / "looks/open").rename(outside / "open")
    (trial_folder / "looks/open").symlink_to(outside / "open")
    assert "leads outside" in statistician.at("cut").type({"cut": "2030-09-01"}).mistakes().messages["folder"]


def test_the_lists_hold_nothing_from_outside_or_from_the_record(statistician, trial_folder, outside):
    take(statistician, cut=FIRST)
    served = ServedFolder(trial_folder)
    assert (served.plans, served.tables, served.records) == (["mine.toml"], ["people.csv"], ["looks"])
    statistician.type({"plan:data.table": "looks/closed/results.json"})
    assert "among the results" in statistician.mistakes().messages[""]
    trial = TrialRecord(served, "looks")
    assert trial.report(f"open/results-{FIRST}.json").is_file()
    for name in ("closed/record.json", "../people.csv"):
        with pytest.raises(InputError, match="no report"):
            trial.report(name)


def test_a_file_chosen_from_the_folder_lapses_when_it_is_written_again(statistician, trial_folder, people):
    statistician.at("participants").do("choose_file", name="table", text="people.csv")
    assert "onset_date" in statistician.page()
    people.head(50).write_csv(trial_folder / "people.csv")
    assert "has changed" in statistician.mistakes().messages["table"]


def test_a_plan_that_changed_on_disk_is_overwritten_only_in_the_version_agreed_to(statistician, trial_folder):
    file = trial_folder / "mine.toml"
    statistician.type({"plan:data.lag": "7", "cut": FIRST})
    file.write_text(theirs := "ratio = 1\n" + file.read_text())
    assert "mine.toml has changed on disk" in statistician.page()
    seen = OnDisk.of(statistician.workspace.plan, statistician.uploads.served).checksum
    file.write_text(theirs := "# again\n" + theirs)
    for request in ({"action": "save_plan"}, {"action": "confirm"}, {"action": "save_plan", "over": seen}):
        with pytest.raises(InputError, match="not saved"):
            statistician.do(**request)
    assert file.read_text() == theirs
    seen = OnDisk.of(statistician.workspace.plan, statistician.uploads.served).checksum
    assert statistician.do("save_plan", over=seen).workspace.plan.text == file.read_text() != theirs


def test_a_new_plan_never_takes_an_existing_file_unasked(statistician):
    statistician.do("new_trial").type({"plan": 'target_ve = "50%"'}).do("name_plan", text="mine.toml")
    with pytest.raises(InputError, match="not saved"):
        statistician.do("save_plan")
    with pytest.raises(InputError, match="must end in"):
        statistician.do("name_plan", text="people.csv").do("save_plan")


def test_undo_after_a_save_can_be_saved(statistician, trial_folder):
    history = UndoHistory(statistician.workspace)
    history.record(1, statistician.type({"plan:data.lag": "7"}).workspace)
    history.record(2, statistician.do("save_plan").workspace)
    history.undo()
    saved(history.now, statistician.uploads.served)
    assert "lag" not in (trial_folder / "mine.toml").read_text()


@pytest.mark.parametrize(("edits", "kept"), [({}, "# theirs"), ({"plan:data.lag": "7"}, "lag = 7")])
def test_a_restart_keeps_unsaved_changes_and_otherwise_reads_the_disk(statistician, trial_folder, edits, kept):
    stored = json.loads(json.dumps(UndoHistory(statistician.type(edits).workspace).stored()))
    (trial_folder / "mine.toml").write_text("# theirs\n")
    assert kept in at_start(UndoHistory.restored(opening(), stored).now, ServedFolder(trial_folder)).plan.text


def test_a_folder_that_is_missing_or_is_no_one_trials_is_refused(cli, monkeypatch):
    assert "there is no folder 'nowhere'" in cli("serve nowhere --no-browser").refusal
    monkeypatch.setattr("casesplit.web.folder.MAX_FILES", 2)
    for name in "abc":
        Path(name).touch()
    assert "over 2 files" in cli("serve . --no-browser").refusal
