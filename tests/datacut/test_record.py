"""The record only grows, only planned analyses spend alpha, and nothing outside closed/ tells of the result."""

import datetime
import json
import shutil
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest

import casesplit as cs
from casesplit.datacut import counting
from casesplit.datacut.analysis import RecordedCut

PLAN = """target_ve = "70%"
looks = [30, 60, 90]
[harm]
tail = 0.02
min_cases = 5
[report]
formats = []
[data]
table = "people.csv"
vaccine = "Vaccine"
"""
FOLLOWER = """[[endpoints]]
name = "Any"
data = { onset = "onset_date", end = "end_date" }
[[endpoints]]
name = "Severe"
null_ve = "0%"
harm = false
data = { onset = "severe_date", end = "end_date" }
follows = "Any"
"""
OWN_SCHEDULE = FOLLOWER.replace('follows = "Any"', "looks = [20, 40]")
MARCH, MAY, JULY = "2030-03-31", "2030-05-31", "2030-07-31"


def extract(*splits, severe=(), size=400, end="2030-12-31"):
    """Each split has the new cases, vaccine and control, of March, May and July. Severe ones are the first of them."""
    rows = []
    for side, arm in enumerate(["Vaccine", "Placebo"]):
        for number in range(size // 2):
            period, place = divmod(number, 50)
            # The pooled onsets depend only on the number of cases, and not on their split.
            before = splits[period][1] if not side and period < len(splits) else 0
            onset = datetime.date(2030, 3 + 2 * period, 1 + (before + place) // 4)
            ill, badly = (period < len(counts) and place < counts[period][side] for counts in (splits, severe))
            rows.append((f"{arm[0]}{number}", arm, onset if ill else None, onset if badly else None))
    schema = {"id": pl.String, "arm": pl.String, "onset_date": pl.Date, "severe_date": pl.Date}
    people = pl.DataFrame(rows, schema, orient="row").with_columns(dose_date=pl.lit("2030-01-01"), end_date=pl.lit(end))
    people = people.with_columns(
        pl.when(pl.col(name) <= pl.lit(end).str.to_date()).then(name) for name in list(schema)[2:]
    )
    (people if severe else people.drop("severe_date")).write_csv("people.csv")


@pytest.fixture(autouse=True)
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plan.toml").write_text(PLAN)


def edit(old, new):
    text = Path("plan.toml").read_text()
    assert old in text
    Path("plan.toml").write_text(text.replace(old, new) if old else text + new)


def read(name):
    return json.loads(Path("looks", name).read_text())


def take(cut, **options):
    cs.run("plan.toml", cut=cut, folder="looks", **options)
    return read("closed/results.json")


def looks(results, endpoint=0, keys=("vaccine_cases", "control_cases", "decision")):
    return [tuple(look[key] for key in keys) for look in results["endpoints"][endpoint]["looks"]]


def decisions(results):
    return [endpoint["decision"] for endpoint in results["endpoints"]]


# Which endpoints a cut tests


def test_a_cut_that_is_not_due_asks_before_anything_is_recorded(cli):
    extract((5, 15), (5, 10))
    question = cli(f"run plan.toml --cut {MARCH} --folder looks").refusal
    assert "Primary has 20 of the 30 cases" in question
    assert "--safety-only" in question
    assert "--endpoints Primary" in question
    assert not Path("looks").exists()
    assert "would be refused" in cs.run("plan.toml", cut=MARCH, check=True).notes()[0]
    assert looks(take(MARCH, endpoints="Primary"), keys=["not_tested"]) == [(None,)]
    assert looks(take(MAY), keys=["cases", "not_tested"])[1] == (35, None)
    with pytest.raises(cs.InputError, match="35 of the 60"):
        take(JULY)


def test_each_endpoint_is_tested_on_its_own_schedule():
    edit("", OWN_SCHEDULE)
    extract((12, 20), (5, 10), severe=[(4, 8), (3, 7)])
    take(MARCH)
    assert read("open/results.json")["tested"] == ["Any"]
    results = take(MAY)
    assert [looks(results, endpoint, ["not_tested"]) for endpoint in (0, 1)] == [
        [(None,), ("safety only",)],
        [("safety only",), (None,)],
    ]


def test_an_analysis_that_waited_for_its_conditions_is_still_due():
    edit("", "[conditions]\nfollow_up_months = 4\n")
    extract((3, 30))
    assert decisions(take(MARCH)) == ["continue"]
    assert decisions(take(MAY)) == ["success"]


@pytest.mark.parametrize(
    ("old", "new", "due", "then"),
    [
        ("", "", [[], [], ["Primary"]], "follow-up"),
        ("", "[conditions]\nfollow_up_months = 4\n", [["Primary"], [], ["Primary"]], "follow-up"),
        ("looks = [30, 60, 90]", 'count = "control"\nlooks = [20, 65]', [[], [], ["Primary"]], "look"),
    ],
)
def test_a_model_that_cannot_be_fitted_leaves_the_schedule_as_it_was(monkeypatch, old, new, due, then):
    def fails(*arguments, **keywords):
        return row_of(*arguments, **keywords).model_copy(update={"conditions_met": False})

    row_of = counting.row_of
    edit(old, new)
    extract((28, 42), (0, 0), (10, 25))
    with monkeypatch.context() as patch:
        patch.setattr(counting, "row_of", fails)
        take(MARCH)
    tested = []
    for cut in (MAY, "2030-06-15", JULY):
        with suppress(cs.InputError):
            take(cut)
        latest = read("closed/record.json")["cuts"][-1]
        tested.append(latest["looking"] if latest["date"] == cut else [])
    assert tested == due
    assert take("2030-08-31")["kind"] == then


def test_a_final_analysis_that_cannot_be_fitted_still_ends_the_open_schedule(monkeypatch):
    row_of = counting.row_of
    monkeypatch.setattr(
        counting, "row_of", lambda *a, **k: row_of(*a, **k).model_copy(update={"conditions_met": False})
    )
    extract((10, 40), (10, 40))
    assert cs.run("plan.toml", cut=MAY, folder="looks").cut.ended
    monkeypatch.setattr(counting, "row_of", row_of)
    assert decisions(take(JULY, endpoints="Primary")) == ["success"]


def test_nothing_is_asked_where_the_question_would_tell_of_the_arms(cli):
    edit("looks = [30, 60, 90]", 'count = "control"\nlooks = [20, 40]')
    seen = []
    for split, tested in (((2, 28), None), ((15, 15), "safety only")):
        shutil.rmtree("looks", ignore_errors=True)
        extract(split)
        seen.append((cli(f"run plan.toml --cut {MARCH} --folder looks"), read("open/results.json")))
        assert looks(read("closed/results.json"), keys=["not_tested"]) == [(tested,)]
    assert seen[0] == seen[1]
    assert seen[0][0].status == 0


@pytest.mark.parametrize("options", [{"final": True}, {"endpoints": "Severe"}])
def test_a_stopping_boundary_adds_no_analysis(options):
    edit("", OWN_SCHEDULE)
    extract((1, 29), (0, 10), severe=[(0, 9), (0, 10)])
    assert decisions(take(MARCH)) == ["success", "continue"]
    results = take(MAY, **options)
    assert results["endpoints"][1]["decision"] != "success"
    assert looks(results, 1, ["success"]) == [(None,), (None,)]
    assert "Severe could be tested only at a planned analysis" in results["explanation"]


@pytest.mark.parametrize(("first", "decision"), [((1, 29), "futility"), ((6, 24), "success")])
def test_a_stopping_boundary_makes_no_analysis_final(first, decision):
    """6 v 18 has p = 0.011, which is enough for a final analysis and not for the interim one."""
    edit("", OWN_SCHEDULE)
    extract(first, (5, 20), severe=[(1, 8), (5, 10)])
    take(MARCH)
    results = take(MAY, final=True)
    assert decisions(results) == ["success", decision]
    assert "24 of the 40 cases planned for Severe (60% information)" in results["explanation"]


def test_an_endpoints_own_futility_does_not_take_its_final_analysis():
    edit("", '[futility]\nrule = "conditional-power"\nbelow = 0.5\n')
    extract((14, 16), (0, 28))
    assert decisions(take(MARCH)) == ["futility"]
    assert looks(take(MAY, final=True)) == [(14, 16, "futility"), (14, 44, "success")]


@pytest.mark.parametrize(
    ("second", "look_back", "decision"), [(12, "true", "success"), (3, "true", "futility"), (12, "false", "futility")]
)
def test_a_claim_looks_back_only_to_an_analysis_whose_cases_stand(second, look_back, decision):
    edit("looks = [30, 60, 90]", f"looks = [40, 80]\nlook_back = {look_back}")
    edit("", FOLLOWER)
    extract((12, 28), severe=[(0, 12)])
    first = take(MARCH)
    extract((12, 28), (8, 40), severe=[(0, second), (8, 2)])
    results = take(MAY)
    assert decisions(results) == ["success", decision]
    assert results["endpoints"][1]["looks"][:1] == first["endpoints"][1]["looks"]
    assert results["endpoints"][1]["claimed_on"] == (MAY if decision == "success" else None)
    assert any("have been withdrawn" in note for note in results["notes"]) == (second == 3)
    assert cs.verify("looks").agrees


# Recorded decisions


def test_an_amendment_does_not_erase_harm():
    extract((24, 6), (10, 25))
    signal = take(MARCH)["endpoints"][0]["harm"]
    edit("[harm]\ntail = 0.02\nmin_cases = 5\n", "")
    results = take(MAY, amend="The harm rule is dropped")
    assert (results["decision"], results["endpoints"][0]["harm"]) == ("harm", signal)
    assert looks(results) == [(24, 6, "harm"), (34, 31, "harm")]
    assert cs.verify("looks").agrees


def test_harm_belongs_to_the_cut_that_showed_it():
    extract((15, 15))
    take(MARCH)
    extract((25, 5))
    results = take("2030-04-15", safety_only=True)
    assert [look["decision"] for look in results["looks"]] == ["continue", "harm"]


def test_an_amended_total_makes_the_next_cut_final_and_not_the_last():
    edit("", FOLLOWER)
    extract((12, 30), (3, 30), severe=[(2, 10), (0, 10)])
    first = take(MARCH)
    edit("looks = [30, 60, 90]", "looks = [42]")
    results = take(MAY, amend="Fewer cases")
    assert [looks(results, endpoint)[:1] for endpoint in (0, 1)] == [looks(first, 0), looks(first, 1)]
    assert (decisions(results), results["ended"]) == (["success", "success"], True)


def test_a_supporting_analysis_is_part_of_the_plan():
    extract((10, 20), (10, 20))
    take(MARCH)
    edit("", '[[analyses]]\nlabel = "From day 70"\ndata = { lag = 70 }\n')
    with pytest.raises(cs.InputError, match=r"has changed since the cut of 2030-03-31, in analyses"):
        take(MAY)


def test_a_final_analysis_with_a_case_fewer_decides():
    extract((17, 43))
    assert decisions(take(MARCH)) == ["continue"]
    extract((16, 43))
    results = take("2030-04-15", final=True)
    assert looks(results) == [(17, 43, "continue"), (16, 43, "success")]
    assert "ended early" in results["explanation"]


def test_a_stop_writes_the_final_report_and_later_cuts_are_follow_up():
    extract((5, 45), (6, 50))
    deciding = take(MARCH)["endpoints"][0]
    assert deciding["follow_up"] is None
    cuts = read("closed/record.json")["cuts"]
    assert (
        "was stopped at the cut of 2030-03-31. Reason: Efficacy."
        in take(MARCH, stop="Efficacy", formats="html")["explanation"]
    )
    assert "was stopped" in Path(f"looks/closed/final-report-{MARCH}.html").read_text()
    assert read("closed/record.json")["cuts"] == cuts
    assert "Efficacy" not in Path("looks/open/results.json").read_text()
    assert take(MARCH)["stop"] == {"cut": MARCH, "reason": "Efficacy"}

    results = take(MAY)
    (endpoint,) = results["endpoints"]
    assert read("open/results.json")["kind"] == "follow-up"
    assert endpoint["estimate"] == deciding["estimate"]
    plain = cs.cohort("people.csv", vaccine="Vaccine", cut=MAY).analysis
    latest = [endpoint["follow_up"][key] for key in ("vaccine_cases", "control_cases", "level", "ve", "lower")]
    assert latest == pytest.approx([11, 95, 0.95, plain.ve, plain.confidence.lower])
    assert results["explanation"].index("5 vaccine to 45 control") < results["explanation"].index(
        "11 vaccine to 95 control"
    )
    assert cs.verify("looks").agrees


def test_no_claim_is_made_after_a_stop():
    extract((10, 20), (0, 50), (0, 20))
    take(MARCH)
    with pytest.raises(cs.InputError, match="run it first without"):
        take(MAY, stop="Funding")
    take("2030-04-01", safety_only=True)
    with pytest.raises(cs.InputError, match="stopped at its latest cut, which is that of 2030-04-01"):
        take(MARCH, stop="Funding")
    assert take("2030-04-01", stop="Funding")["ended"]
    with pytest.raises(cs.InputError, match="cannot be changed"):
        take("2030-04-01", stop="Futility")
    results = take(JULY, final=True)
    assert (results["decision"], results["kind"], results["ended"]) == ("continue", "follow-up", True)
    assert "The trial ends without rejecting the null hypothesis" in results["explanation"]


# Extracts, folders and reports


@pytest.mark.parametrize(
    ("changed", "doubt"),
    [
        ({"size": 300}, "has 300 participants, and that of 2030-03-31 had 400"),
        ({"end": "2030-06-30"}, "31 days before the cut"),
    ],
)
def test_a_short_or_stale_extract_is_refused_until_confirmed(changed, doubt):
    extract((10, 20), (10, 20))
    take(MARCH)
    extract((10, 20), (10, 20), **changed)
    for options in ({}, {"safety_only": True}, {"check": True}):
        with pytest.raises(cs.InputError, match=doubt):
            take(JULY, **options)
    assert take(JULY, confirm_extract=True)["cuts"] == [MARCH, JULY]
    assert any(doubt in note for note in read("open/results.json")["notes"])
    assert take(JULY)["cuts"] == [MARCH, JULY]


@pytest.mark.parametrize("lost", [{"cut": MAY}, {"cut": MARCH, "stop": "Efficacy"}])
def test_an_old_backup_over_a_folder_is_refused(lost):
    extract((10, 20), (10, 20))
    take(MARCH)
    shutil.copytree("looks", "backup")
    take(**lost)
    shutil.copytree("backup", "looks", dirs_exist_ok=True)
    assert not cs.verify("looks").agrees
    with pytest.raises(cs.InputError, match="newer than its record"):
        take("2030-04-10", safety_only=True)


def test_a_filed_report_is_never_replaced(monkeypatch):
    def reports(cut, _):
        return {"open/open-report.html": b"pooled", "closed/closed-report.html": repr(cut.open.report).encode()}

    monkeypatch.setattr(RecordedCut, "reports", reports)
    extract((10, 20))
    take(MARCH, formats="html")
    Path("looks/closed/minutes-2030-04-02.html").write_text("The DSMB met.")
    filed = {path: path.read_bytes() for path in Path("looks").glob(f"*/*{MARCH}*")}
    edit("formats = []", "coded_arms = true")
    for _ in range(2):
        take(MARCH, formats="html")
    assert {path: path.read_bytes() for path in filed} == filed
    assert [path.name for path in Path("looks").glob("*/*revision*")] == [f"closed-report-{MARCH}-revision-2.html"]
    assert cs.verify("looks").agrees
    Path(f"looks/closed/closed-report-{MARCH}-revision-2.html").unlink()
    assert not cs.verify("looks").agrees


@pytest.mark.parametrize("answer", ['ignore = ["conmed_start_date"]', 'end = "end_date"'])
def test_saying_that_a_new_column_is_irrelevant_is_no_amendment(answer):
    extract((10, 20), (10, 20))
    take(MARCH)
    started = pl.when(pl.int_range(pl.len()) % 9 == 0).then(pl.lit("2030-02-10"))
    pl.read_csv("people.csv").with_columns(conmed_start_date=started).write_csv("people.csv")
    edit("", answer)
    assert take(MAY)["cuts"] == [MARCH, MAY]
    assert read("open/results.json")["amendments"] == []
    edit(answer, 'end = "conmed_start_date"' if "end" in answer else 'ignore = ["end_date"]')
    with pytest.raises(cs.InputError, match="the plan has changed"):
        take(JULY)


@pytest.mark.parametrize("key", ["onset", "population"])
def test_a_refusal_does_not_print_an_arm(cli, key):
    extract((10, 20))
    edit("", f'{key} = "arm"')
    refusal = cli("run plan.toml --check").refusal
    assert "'arm'" in refusal
    assert "Vaccine" not in refusal
    assert "Placebo" not in refusal


def test_the_listing_the_warnings_and_the_status_do_not_show_a_stop(cli):
    seen, decided = [], []
    for split in ((11, 19), (1, 29)):
        shutil.rmtree("looks", ignore_errors=True)
        Path("plan.toml").write_text(PLAN.replace("formats = []", 'titles = { "Table 6.1" = "\U000e0100ประสิทธิผล" }'))
        extract(split, (10, 20))
        first = cli(f"run plan.toml --cut {MARCH} --folder looks")
        decided += decisions(read("closed/results.json"))
        edit("", "[conditions]\nfollow_up_months = 4\n")
        second = cli(f"run plan.toml --cut {MAY} --folder looks --amend Longer --formats none")
        seen.append((first, second, sorted(Path("looks").rglob("*"))))
    assert not list(Path("looks/closed").glob("final-report*"))
    assert decided == ["continue", "success"]
    assert seen[0] == seen[1]
    assert (seen[0][0].status, seen[0][1].status) == (0, 0)
