"""`run` and `verify`, on small synthetic trials."""

import datetime
import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import casesplit as cs
from casesplit.datacut import folder as folders
from casesplit.datacut import history
from casesplit.datacut.analysis import RecordedCut
from casesplit.datacut.synthetic import synthetic_trial

PLAN = """
target_ve = "60%"
looks = [60, 120]
[success]
rule = "spending"
[harm]
tail = 0.001
[enrolment]
participants = 3000
[data]
table = "people.csv"
vaccine = "Vaccine"
dose = "dose_date"
end = "end_date"
lag = 7
[report]
formats = []
"""
ENDPOINTS = """
[[endpoints]]
name = "Any"
weight = 0.5
passes = { Severe = 1 }
data = { onset = "onset_date" }
[[endpoints]]
name = "Severe"
weight = 0.5
passes = { Any = 1 }
null_ve = "0%"
looks = [25, 50]
data = { onset = "severe_date" }
"""
SAFETY = '[safety]\nadae = "events.csv"\nadsl = "people.csv"\narm = "arm"\npopulation = "dosed"\n'
FIRST, SECOND, THIRD = "2030-05-01", "2030-08-01", "2030-12-01"
SEVERE = pl.when(pl.col("age") % 2 == 0).then("onset_date")
PEOPLE = cs.synthetic(3000, ve=0.75, risk=0.08, seed=2).with_columns(severe_date=SEVERE)


def with_arms(people, arms):
    return people.with_columns(arm=pl.Series(arms))


class Trial:
    def __init__(self, path, people=PEOPLE, plan=PLAN + ENDPOINTS):
        path.mkdir(exist_ok=True)
        self.path, self.plan, self.folder = path, path / "plan.toml", path / "looks"
        self.plan.write_text(plan)
        self.give(people)

    def give(self, people):
        people.write_csv(self.path / "people.csv")

    def edit(self, old, new):
        assert old in self.plan.read_text()
        self.plan.write_text(self.plan.read_text().replace(old, new))

    def run(self, cut, **options):
        cs.run(self.plan, cut=cut, folder=self.folder, **options)
        return json.loads((self.folder / "closed/results.json").read_text())

    def early(self, cut, **options):
        """A cut that tests every endpoint, due or not."""
        return self.run(cut, endpoints=list(cs.read_plan(self.plan).endpoints), **options)

    def files(self, part=""):
        found = (file for file in (self.folder / part).rglob("*") if file.is_file() and file.name != ".lock")
        return {str(file.relative_to(self.folder)): file.read_bytes() for file in found}


@pytest.fixture
def trial(tmp_path):
    return Trial(tmp_path / "trial")


def looks_of(results, endpoint=0, keys=("vaccine_cases", "control_cases", "success", "decision")):
    return [tuple(look[key] for key in keys) for look in results["endpoints"][endpoint]["looks"]]


def alone(people, onset="onset_date", **options):
    return cs.cohort(
        people, **{"vaccine": "Vaccine", "dose": "dose_date", "end": "end_date", "lag": 7} | options, onset=onset
    )


def test_a_run_is_monitor_on_the_looks_that_cohort_derives(trial):
    trial.early(FIRST)
    results = trial.run(SECOND)
    tables = [
        alone(PEOPLE, onset).looks([FIRST, SECOND]).with_columns(endpoint=pl.lit(name))
        for name, onset in (("Any", "onset_date"), ("Severe", "severe_date"))
    ]
    expected = cs.monitor(cs.read_plan(trial.plan), pl.concat(tables)).to_dict()
    for found, wanted in zip(results["endpoints"], expected["endpoints"], strict=True):
        assert (found["decision"], found["adjusted_p_value"]) == (wanted["decision"], wanted["adjusted_p_value"])
        assert [look["success"] for look in found["looks"]] == [look["success"] for look in wanted["looks"]]
        assert [look["exposure_ratio"] for look in found["looks"]] == [
            look["exposure_ratio"] for look in wanted["looks"]
        ]
    assert cs.verify(trial.folder).agrees


def test_a_plan_with_one_endpoint_runs_too(tmp_path):
    trial = Trial(tmp_path, plan=PLAN.replace("lag = 7", 'lag = 7\nonset = "onset_date"'))
    single = cs.monitor(cs.read_plan(trial.plan), alone(PEOPLE).looks(SECOND))
    results = trial.run(SECOND)
    assert looks_of(results, keys=["success"]) == [(single.bounds.success[0],)]
    assert (results["decision"], results["looks"]) == (single.decision, single.to_dict()["looks"])


def harmful(people):
    """The same arms, with every case in the vaccine's."""
    order = np.argsort(people["onset_date"].is_null().to_numpy(), kind="stable")
    arms = np.empty(people.height, dtype=object)
    arms[order] = people["arm"].sort(descending=True).to_numpy()
    return with_arms(people, arms.tolist())


@pytest.mark.parametrize("arms", [2, 3])
def test_nothing_open_depends_on_who_is_in_which_arm(cli, tmp_path, monkeypatch, arms):
    people, plan = PEOPLE, PLAN + ENDPOINTS
    if arms == 3:
        late = (pl.col("dose_date") > datetime.date(2030, 2, 1)) & (pl.col("age") % 3 == 0)
        people = people.with_columns(arm=pl.when(late).then(pl.lit("Second")).otherwise("arm"))
        plan = plan.replace('onset = "severe_date"', 'onset = "onset_date", vaccine = "Second"')
    seen, decisions = [], set()
    for number, table in enumerate([people, harmful(people), with_arms(people, people["arm"].shuffle(1))]):
        trial = Trial(tmp_path / str(number), table, plan)
        monkeypatch.chdir(trial.path)
        lines = [f"run plan.toml --folder looks --cut {cut}" for cut in (SECOND, f"{THIRD} --final --json")]
        seen.append(([cli(line) for line in [*lines, "run plan.toml --check", "verify looks"]], trial.files("open")))
        decisions.add(json.loads(trial.files()["closed/results.json"])["endpoints"][0]["decision"])
    assert decisions == {"success", "harm", "futility"}
    assert [outcome.status for outcome in seen[0][0]] == [0] * 4
    assert seen[0] == seen[1] == seen[2]


def test_the_closed_part_is_the_owners_alone(trial):
    trial.early(FIRST)
    closed = trial.folder / "closed"
    assert [path for path in (closed, *closed.rglob("*")) if path.stat().st_mode & 0o077] == []


def test_harm_is_checked_at_every_case_and_in_a_cut_for_safety(tmp_path):
    first = PEOPLE.filter(pl.col("onset_date") >= pl.col("dose_date") + pl.duration(days=7)).sort("onset_date").head(14)
    people = PEOPLE.with_columns(
        arm=pl.when(pl.col("id").is_in(first["id"].to_list())).then(pl.lit("Vaccine")).otherwise("arm")
    )
    results = Trial(tmp_path, people).run(THIRD, safety_only=True)
    own = results["endpoints"][0]
    assert own["looks"][0]["vaccine_cases"] < own["looks"][0]["control_cases"]
    assert own["decision"] == "harm"
    assert own["harm"]["date"] <= str(first["onset_date"].max())
    assert results["explanation"].startswith("The harm boundary is crossed")


def test_a_harm_bound_may_watch_another_endpoints_cases(tmp_path):
    people = PEOPLE.with_columns(severe_date=pl.when(pl.col("arm") == "Vaccine").then("onset_date"))
    trial = Trial(tmp_path, people)
    trial.edit('name = "Any"', 'name = "Any"\nharm = { watches = "other" }')
    with pytest.raises(cs.InputError, match="give its name as this one's harm_cases"):
        trial.run(THIRD)
    trial.edit('name = "Any"', 'name = "Any"\nharm_cases = "Severe"')
    own = trial.run(THIRD)["endpoints"][0]
    assert (own["decision"], own["harm"]["control"]) == ("harm", 0)


def test_a_cut_for_safety_spends_nothing(trial):
    results = trial.run(THIRD, safety_only=True)
    assert looks_of(results, keys=("alpha_spent", "decision")) == [(0, "continue")]
    with pytest.raises(cs.InputError, match="on record as a safety review only"):
        trial.run(THIRD)
    only = trial.run("2030-12-02", endpoints="Any")
    assert [own["decision"] for own in only["endpoints"]] == ["success", "continue"]


def test_the_same_cut_again_gives_the_same_files(trial):
    trial.early(FIRST)
    trial.run(SECOND)
    before = trial.files()
    trial.run(SECOND)
    trial.early(FIRST)
    assert trial.files() == before
    with pytest.raises(cs.InputError, match="is before that of 2030-08-01"):
        trial.early("2030-06-01")
    trial.give(PEOPLE.head(2999))
    with pytest.raises(cs.InputError, match="an analysis is never rewritten"):
        trial.run(SECOND)


def without_cases(people, ids):
    kept = ~pl.col("id").is_in(ids)
    return people.with_columns(pl.when(kept).then(pl.col(name)) for name in ("onset_date", "severe_date"))


def early_cases(arm):
    counted = pl.col("onset_date") >= pl.col("dose_date") + pl.duration(days=7)
    return PEOPLE.filter(counted, pl.col("onset_date") <= datetime.date(2030, 5, 1), arm=arm)["id"].to_list()


def test_late_cases_enter_the_next_look_and_rewrite_nothing(trial):
    late, withdrawn = early_cases("Vaccine")[:4], early_cases("Placebo")[:1]
    trial.give(without_cases(PEOPLE, late))
    first = trial.early(FIRST)
    trial.give(without_cases(PEOPLE, withdrawn))
    second = trial.early("2030-06-01")
    assert looks_of(second)[:1] == looks_of(first)
    assert looks_of(second)[1][:2] == tuple(alone(without_cases(PEOPLE, withdrawn), cut="2030-06-01").totals[0])
    changes = {(case["change"], case["id"]) for case in second["changes"] if case["endpoint"] == "Any"}
    assert changes == {*(("added", id) for id in late), ("withdrawn", withdrawn[0])}
    assert any("4 cases added late and 1 case withdrawn" in note for note in second["notes"])
    checked = cs.verify(trial.folder)
    assert checked.agrees
    assert "The data of 2030-05-01 have since been replaced" in checked.summary()


def test_counts_that_fall_do_not_stop_the_trial(trial):
    first = trial.early(FIRST)
    trial.give(without_cases(PEOPLE, early_cases("Placebo")))
    fallen = trial.early("2030-05-02")
    assert looks_of(fallen)[:1] == looks_of(first)
    assert [look["not_tested"] for look in fallen["endpoints"][0]["looks"]] == [None, "held back"]
    trial.give(without_cases(PEOPLE, early_cases("Vaccine")))
    vaccine, _ = zip(*looks_of(trial.early("2030-06-10"), keys=("vaccine_cases", "cases")), strict=True)
    assert vaccine[2] < vaccine[0]


def test_a_cut_before_any_case(trial):
    assert [own["decision"] for own in trial.early("2030-01-09")["endpoints"]] == ["continue"] * 2
    assert trial.run(THIRD)["endpoints"][0]["decision"] == "success"


def test_a_changed_plan_needs_an_amendment_and_keeps_its_past(trial):
    trial.edit("looks = [60, 120]", "looks = [40, 60]")
    first = trial.early(FIRST)
    trial.edit('target_ve = "60%"', "target_ve = 0.6  # the same")
    shutil.copy(trial.path / "people.csv", trial.path / "june.csv")
    trial.edit("people.csv", "june.csv")
    trial.edit("looks = [40, 60]", "looks = [40, 150]")
    with pytest.raises(cs.InputError, match=r"has changed since the cut of 2030-05-01, in Any: looks; undo"):
        trial.run(SECOND)
    second = trial.run(SECOND, amend="Incidence is high")
    assert looks_of(first)[0][2] is not None
    keys = ("success", "futility", "decision", "alpha_spent", "repeated_p_value")
    assert looks_of(second, keys=keys)[:1] == looks_of(first, keys=keys)
    final = trial.early(THIRD)["endpoints"][0]
    assert max(look["alpha_spent"] or 0 for look in final["looks"]) <= final["alpha"]
    assert json.loads(trial.files()["open/results.json"])["amendments"][0]["reason"] == "Incidence is high"
    assert cs.verify(trial.folder).agrees


@pytest.mark.parametrize("looks", ["[30, 60, 90, 150]", "[50]"])
def test_an_amendment_keeps_the_past_of_a_follower_and_of_every_alpha(trial, looks):
    trial.edit("looks = [25, 50]", 'follows = "Any"')
    trial.edit("severe_date", "onset_date")
    trial.edit("looks = [60, 120]", "looks = [30, 60]")
    trial.edit('rule = "spending"', 'rule = "spending"\nfunction = "pocock"')
    trial.early("2030-04-20")
    trial.early(FIRST)
    trial.edit("looks = [30, 60]", f"looks = {looks}")
    trial.edit("pocock", "obrien-fleming")
    trial.early("2030-06-01", amend="More cases")
    trial.run(THIRD, final=True)
    cuts = folders.Folder(trial.folder).record().cuts
    before, after = (history.trial_test(history.design_at(some[-1]), some) for some in (cuts[:2], cuts))
    for name, test in after.tests.items():
        for alpha in (0.0125, 0.025):
            past, run = before.tests[name].at_alpha(alpha), test.at_alpha(alpha)
            assert run.bounds.success[:2].tolist() == past.bounds.success[:2].tolist()
            assert past.alpha_spent[1] > 0
            assert run.tested == len(run.bounds)
            assert run.alpha <= alpha


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('null_ve = "0%"', 'null_ve = "-10%"', "the null of 'Severe' has changed"),
        ("[success]", "alpha = 0.05\n[success]", "alpha has changed"),
        ("passes = { Any = 1 }", "", "the sharing of alpha has changed"),
    ],
)
def test_what_an_amendment_cannot_change_after_a_look(trial, old, new, message):
    trial.run("2030-04-01", safety_only=True)
    shutil.copytree(trial.folder, trial.path / "unspent")
    trial.early(FIRST)
    trial.edit(old, new)
    with pytest.raises(cs.InputError, match=message):
        trial.run(SECOND, amend="Why not")
    assert cs.run(trial.plan, cut=SECOND, folder=trial.path / "unspent", amend="Agreed").cut.number == 2


def test_a_solved_design_is_taken_from_the_record(trial, monkeypatch):
    trial.edit("looks = [60, 120]", "looks = 3")
    first = trial.early(FIRST)
    monkeypatch.setattr("casesplit.designs.solve.fewest_cases", pytest.fail)
    assert looks_of(trial.early("2030-05-20"))[:1] == looks_of(first)


@pytest.mark.parametrize("fault", ["edit", "truncate", "delete", "roll back"])
def test_an_edit_to_the_record_is_detected(trial, fault):
    record = trial.folder / "closed/record.json"
    trial.early(FIRST)
    older = record.read_text()
    trial.run(SECOND)
    text = record.read_text()
    assert json.loads(text)["format"] == 2
    spoilt = {
        "edit": text.replace('"vaccine_cases": ', '"vaccine_cases": 1', 1),
        "truncate": text[:-99],
        "roll back": older,
    }
    record.write_text(spoilt[fault]) if fault in spoilt else record.unlink()
    before = trial.files()
    with pytest.raises(cs.InputError, match="from a backup"):
        trial.run(THIRD)
    assert not cs.verify(trial.folder).agrees
    assert trial.files() == before


@pytest.mark.parametrize("name", ["people.csv", "plan.toml", "looks/closed/results.json", "looks/open/results.json"])
def test_verify_finds_a_changed_file(trial, cli, name):
    trial.early(FIRST)
    assert cli(f"verify {trial.folder}").status == 0
    file = trial.path / name
    file.write_text(file.read_text().replace("2030-0", "2031-0", 1).replace("lag = 7", "lag = 8"))
    outcome = cli(f"verify {trial.folder}")
    assert outcome.status == 1
    assert "does not agree" in outcome.out
    assert "has no record" in cli("verify .").refusal


def test_a_record_may_change_its_line_ends_but_not_be_of_a_later_format(trial, monkeypatch):
    trial.early(FIRST)
    record = trial.folder / "closed/record.json"
    record.write_bytes(record.read_bytes().replace(b"\n", b"\r\n"))
    assert trial.early(FIRST)["cuts"] == [FIRST]
    monkeypatch.setattr("casesplit.datacut.record.FORMAT", 0)
    with pytest.raises(cs.InputError, match="has format 2, and this casesplit reads up to format 0"):
        trial.run(SECOND)


def test_a_trial_may_move_with_its_plan(trial, tmp_path):
    trial.early(FIRST)
    assert cs.verify(trial.path.rename(tmp_path / "moved") / "looks").agrees


@pytest.mark.parametrize("step", [0, 4, 5, 6, 9])
def test_a_full_disk_at_any_step_loses_no_look(trial, monkeypatch, step):
    trial.early(FIRST)
    before = trial.files()
    shutil.copytree(trial.folder, trial.path / "clean")
    cs.run(trial.plan, cut=SECOND, folder=trial.path / "clean")
    steps = iter(range(100))

    def failing(real):
        def call(*arguments, **keywords):
            if next(steps) == step:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return real(*arguments, **keywords)

        return call

    with monkeypatch.context() as patch:
        patch.setattr(folders, "_write_through", failing(folders._write_through))
        patch.setattr(Path, "replace", failing(Path.replace))
        with pytest.raises(cs.InputError, match="No space left") as refusal:
            trial.run(SECOND)
    assert (trial.files() == before) == ("nothing was changed" in str(refusal.value)) == (step <= 5)
    trial.run(SECOND)
    assert trial.files() == {name: (trial.path / "clean" / name).read_bytes() for name in trial.files()}


def test_a_second_run_is_refused_and_a_killed_one_leaves_no_lock(trial):
    trial.early(FIRST)
    code = "import sys, filelock; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(flush=True); input()"
    arguments = [sys.executable, "-c", code, trial.folder / "closed/.lock"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with pytest.raises(cs.InputError, match="another run is using"):
            trial.run(SECOND)
        other.kill()
    assert trial.run(SECOND)["cuts"] == [FIRST, SECOND]


def test_check_writes_nothing_and_finds_what_run_would(trial):
    assert "in order" in cs.run(trial.plan, cut=FIRST, folder=trial.folder, check=True).summary()
    assert not trial.folder.exists()
    for old, new, message in [
        ("severe_date", "severe", "endpoint 'Severe': .*severe"),
        ('"Vaccine"', '"Vacine"', "nobody is in the arm 'Vacine'"),
        ("[success]", "analysis_at = 12\n[success]", "analysis_at, and no start_date"),
        ("[success]", "ratio = 3\n[success]", "the plan's ratio is 3"),
        ("people.csv", "nobody.csv", "no such file"),
        ("formats = []", 'baseline = ["arm"]', "gives each participant's arm"),
    ]:
        trial.plan.write_text((PLAN + ENDPOINTS).replace(old, new))
        with pytest.raises(cs.InputError, match=message):
            cs.run(trial.plan, check=True)


def test_a_rehearsal_reads_no_arm(tmp_path):
    people, events = synthetic_trial(2000)
    plan = PLAN.replace("lag = 7", 'lag = 7\narm = "arm"') + SAFETY + ENDPOINTS
    results = []
    for number, table in enumerate([people, harmful(people), people.drop("arm")]):
        trial = Trial(tmp_path / str(number), table, plan)
        events.write_csv(trial.path / "events.csv")
        results.append(trial.run(THIRD, rehearse=True))
    assert results[0] == results[1] == results[2]
    assert results[0]["rehearsal"]
    with pytest.raises(cs.InputError, match="holds a rehearsal"):
        trial.run("2030-12-20")


def test_each_arm_is_compared_with_its_concurrent_controls(tmp_path):
    opens = datetime.date(2030, 2, 15)
    late = (pl.col("dose_date") >= opens) & (pl.col("age") % 3 == 0)
    people = PEOPLE.with_columns(arm=pl.when(late).then(pl.lit("Second")).otherwise("arm"))
    arms = "".join(f'[[endpoints]]\nname = "{arm}"\ndata.vaccine = "{arm}"\n' for arm in ("Vaccine", "Second"))
    plan = "share_alpha = false" + PLAN.replace("lag = 7", 'lag = 7\nonset = "onset_date"') + arms
    stated = Trial(tmp_path / "stated", people, f'{plan}[[arms]]\nname = "Second"\nopens = {opens}\n')
    stated.give(people.filter(pl.col("dose_date") < opens))
    assert stated.run("2030-02-10")["endpoints"][1]["looks"] == []
    stated.give(people)
    expected = [
        alone(table, vaccine=arm, control="Placebo", cut=SECOND).totals[0].tolist()
        for arm, table in (("Vaccine", people), ("Second", people.filter(pl.col("dose_date") >= opens)))
    ]
    inferred = Trial(tmp_path / "inferred", people, plan).run(SECOND)
    for results in (stated.run(SECOND), inferred):
        assert [list(looks_of(results, place)[-1][:2]) for place in (0, 1)] == expected
        assert [own["alpha"] for own in results["endpoints"]] == [0.025, 0.025]
    assert any("the vaccine arm enrolled only from 2030-02-15" in note for note in inferred["notes"])


def test_adverse_events_have_concurrent_controls_too_and_a_rehearsal_hides_their_arms(tmp_path, monkeypatch):
    people, events = synthetic_trial(2000)
    trial = Trial(tmp_path, people, PLAN + SAFETY + '[[arms]]\nname = "Vaccine"\ncloses = 2030-02-01\n' + ENDPOINTS)
    events.write_csv(tmp_path / "events.csv")
    seen = []
    monkeypatch.setattr(RecordedCut, "reports", lambda cut, _: seen.append(cut.closed) or {})

    def records(folder, rehearsal):
        cs.run(trial.plan, cut="2030-06-01", folder=tmp_path / folder, safety_only=True, rehearse=rehearsal)
        return next(iter(seen[-1].sections["safety"].comparisons.values())).records

    early = people.filter(pl.col("dose_date") <= datetime.date(2030, 2, 1))["arm"]
    assert records("real", rehearsal=False).sizes == ((early == "Vaccine").sum(), (early == "Placebo").sum())
    drawn = records("one", rehearsal=True).arm.tolist()
    trial.give(harmful(people))
    assert records("two", rehearsal=True).arm.tolist() == drawn


def test_the_plans_cox_model_decides(tmp_path):
    trial = Trial(tmp_path)
    trial.edit('rule = "spending"', 'rule = "spending"\nstatistic = "cox"')
    trial.edit("lag = 7", 'lag = 7\nstrata = "age_group"')
    (look,) = trial.run(SECOND)["endpoints"][0]["looks"]
    assert look["repeated_ve"] == pytest.approx(alone(PEOPLE, cut=SECOND, strata="age_group").cox.ve)


def test_endpoints_from_an_adtte_with_several_parameters(tmp_path):
    rows = cs.synthetic(3000, ve=0.75, risk=0.08, seed=2, shape="adtte")
    severe = rows.filter(pl.col("AGE") > 20).with_columns(
        PARAMCD=pl.lit("SEVERE"), CNSR=pl.max_horizontal("CNSR", pl.col("AGE") % 2)
    )
    plan = (PLAN + ENDPOINTS).replace('dose = "dose_date"\nend = "end_date"\n', "")
    plan = plan.replace('onset = "onset_date"', 'param = "TTCASE"').replace('onset = "severe_date"', 'param = "SEVERE"')
    plan = plan.replace("formats = []", 'formats = []\nsite = "SITEID"\nbaseline = ["AGE"]')
    trial = Trial(tmp_path, pl.concat([severe, rows], how="vertical_relaxed"), plan)
    cut = cs.run(trial.plan, cut=SECOND, folder=trial.folder).cut
    assert cut.people["baseline: AGE"].to_list() == rows["AGE"].to_list()
    assert (cut.endpoints["Severe"]["reason"] == "no_record").sum() == rows.height - severe.height
    assert looks_of(trial.run(SECOND))[0][:2] == tuple(alone(PEOPLE, cut=SECOND).totals[0])
    assert cs.run(trial.plan, cut=SECOND, folder=tmp_path / "rehearsal", rehearse=True).cut.rehearsal


def test_only_the_files_given_are_read(trial, tmp_path):
    with pytest.raises(cs.InputError, match=r"names 'people\.csv', which was not given"):
        cs.run(trial.plan, check=True, files={})
    PEOPLE.head(2000).write_csv(tmp_path / "other.csv")
    assert cs.run(trial.plan, check=True, files={"people.csv": tmp_path / "other.csv"}).participants == 2000


def test_init_replaces_nothing(cli, tmp_path):
    (tmp_path / "t-events.csv").write_text("mine")
    assert "exists already" in cli("init t.toml --template trial").refusal
    assert [file.name for file in tmp_path.iterdir()] == ["t-events.csv"]


def test_an_endpoint_with_default_headings_leaves_the_others_columns_alone(tmp_path):
    rash = pl.when(pl.int_range(pl.len()) % 40 == 0).then(pl.col("dose_date") + pl.duration(days=10))
    people = PEOPLE.with_columns(rash_date=pl.when(pl.col("end_date") >= rash).then(rash))
    plan = PLAN + ENDPOINTS.replace('data = { onset = "onset_date" }\n', "").replace("severe_date", "rash_date")
    plan += '[[endpoints]]\nname = "Named"\nweight = 0\ndata = { onset = "onset_date", confirm = "cases" }\n'
    found = Trial(tmp_path / "a", people, plan.replace("{ Any = 1 }", "{ Named = 1 }")).run(FIRST)
    counts = [looks_of(found, endpoint, ("vaccine_cases", "control_cases")) for endpoint in (0, 2)]
    assert counts == [[tuple(alone(PEOPLE, cut=FIRST).totals[0])]] * 2


def test_a_later_version_verifies_a_folder_whatever_words_it_has(trial, monkeypatch):
    trial.early(FIRST)
    monkeypatch.setattr("casesplit.datacut.analysis.open_notes", lambda *_: ["A note that is new."])
    assert not cs.verify(trial.folder).agrees
    monkeypatch.setattr("casesplit.datacut.verify.__version__", "99.0")
    assert cs.verify(trial.folder).agrees


TWINS = '[[endpoints]]\nname = "Any"\n[[endpoints]]\nname = "Severe"\n'


@pytest.mark.parametrize("keys", ["", 'data.onset = "onset_date"', "data.lag = 7\nlooks = 2", 'data.by = "sex"'])
def test_two_endpoints_with_the_same_cases_and_null_are_a_question(tmp_path, keys):
    trial = Trial(tmp_path, PEOPLE.drop("severe_date"), PLAN + TWINS + keys)
    for options in ({"check": True}, {"cut": SECOND, "folder": trial.folder}):
        with pytest.raises(cs.InputError, match="'Any' and 'Severe' count the same cases") as caught:
            cs.run(trial.plan, **options)
        assert caught.value.field == "endpoints[2].data.onset"
    assert not trial.folder.exists()


@pytest.mark.parametrize("keys", ['null_ve = "40%"', "data.lag = 14", 'data.confirm = "cases"', 'data.onset = "copy"'])
def test_endpoints_that_differ_or_are_confirmed_are_no_question(tmp_path, keys):
    plan = PLAN.replace("lag = 7", 'lag = 7\nonset = "onset_date"') + TWINS + keys
    people = PEOPLE.drop("severe_date")
    trial = Trial(tmp_path, people.with_columns(copy="onset_date") if "copy" in keys else people, plan)
    assert "in order" in cs.run(trial.plan, check=True).summary()


def test_a_trial_on_record_with_the_same_cases_twice_goes_on(tmp_path, monkeypatch):
    trial = Trial(tmp_path, PEOPLE.drop("severe_date"), PLAN + TWINS)
    with monkeypatch.context() as earlier_version:
        earlier_version.setattr("casesplit.datacut.run.require_distinct_endpoints", lambda *_: None)
        cs.run(trial.plan, cut=SECOND, folder=trial.folder)
    assert cs.run(trial.plan, cut=THIRD, folder=trial.folder, final=True).cut.number == 2
    assert cs.verify(trial.folder).agrees
