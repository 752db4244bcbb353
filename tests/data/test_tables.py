"""Small tables that a careless reader gets wrong, through the commands, each with its right result."""

import shutil
from pathlib import Path

import pytest

TABLES = Path(__file__).parent / "tables"


@pytest.fixture
def run(cli):
    def command(line):
        for word in line.split():
            if (TABLES / word).is_file():
                shutil.copy(TABLES / word, word)
        return cli(f"{line} --json")

    return command


def by_arm(found, measure):
    return found[f"vaccine_{measure}"], found[f"control_{measure}"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("monitor harm.toml looks-severe.csv", "--ignore 'Severe COVID vaccine' 'Severe COVID placebo'"),
        ("monitor pfizer.toml looks-endpoints.csv", "but the plan has one"),
        ("cohort withdraw.csv --vaccine Vaccine", "--end end_date HEADING"),
        ("cohort ipd-dup.csv --vaccine Vaccine", "'randno' could be the participants' ids"),
        ("safety events ae-n-events.csv", "has no arm sizes"),
        ("cohort onset-error.xlsx --vaccine Vaccine", "(cell D5) is the spreadsheet error #VALUE!"),
        ("cohort onset-error.xls --vaccine Vaccine", "(cell D5) is the spreadsheet error #VALUE!"),
        ("cohort onset-error.ods --vaccine Vaccine", "(cell D5) is the spreadsheet error"),
        ("monitor pfizer.toml looks-formula.xlsx", "(cell C2) is a formula with no stored value"),
        ("safety events stacked.csv --participants 15000 15000", "second table"),
        ("cohort ditto.csv --vaccine Vaccine", "row 2 has a quotation mark"),
        ("monitor pfizer.toml looks-total1.csv", "row 4, column 'look' is 'Overall'"),
        ("monitor pfizer.toml looks-total-blank.csv", "the sum of the rows above"),
        ("analyze pool-sub.csv --pool", "row 4 ('Europe') and row 7 ('Americas') are subtotals"),
        ("safety events repeated-event.csv", "the event is in several rows"),
        ("analyze units-people.csv", "units seem to differ"),
        ("analyze units2.csv", "different units"),
        ("monitor pfizer.toml looks-unit-switch.csv", "units seem to differ"),
        ("cohort sentinel0.csv --vaccine Vaccine", "'2099-12-31'; it is more than five years"),
        ("cohort empty-arm.csv --vaccine v --population pp", "the analysis set has no control participants"),
        ("cohort ongoing-unknown.csv --vaccine Vaccine --ongoing --cut 2031-06-30", "--confirm cut"),
    ],
)
def test_refused_with_the_cause(run, line, cause):
    assert cause in run(line).refusal


@pytest.mark.parametrize(
    "line",
    [
        "monitor harm.toml looks-severe.csv --ignore 'Severe COVID vaccine' 'Severe COVID placebo'",
        "cohort withdraw.csv --vaccine Vaccine --ignore withdrawal_date",
        "cohort ipd-dup.csv --vaccine Vaccine --ignore randno",
        "safety events ae-n-events.csv --participants 15000 15000",
        "monitor pfizer.toml looks-total-blank.csv --confirm vaccine_cases",
        "analyze pool-sub.csv --pool --without Europe Americas",
        "analyze pool-sub.csv --pool --confirm label",
        "analyze units-people.csv --confirm vaccine_time",
        "cohort sentinel0.csv --vaccine Vaccine --confirm end_date",
        "cohort ongoing-unknown.csv --vaccine Vaccine --ongoing --cut 2031-06-30 --confirm cut",
    ],
)
def test_the_way_out_works(run, line):
    assert run(line).json["columns"]


@pytest.mark.parametrize(
    ("name", "decision", "cases"),
    [
        ("fu", "continue", [62]),
        ("ratio", "continue", [62]),
        ("both", "success", [32, 65, 100]),
        ("new", "success", [32, 65, 100]),
        ("final", "success", [35, 155]),
    ],
)
def test_looks(run, name, decision, cases):
    found = run(f"monitor pfizer.toml looks-{name}.csv").json
    assert (found["decision"], [look["cases"] for look in found["looks"]]) == (decision, cases)


def test_severe_cases_once_named(run):
    named = "--column 'vaccine_harm_cases=Severe COVID vaccine' 'control_harm_cases=Severe COVID placebo'"
    assert run(f"monitor harm.toml looks-severe.csv {named}").json["decision"] == "harm"


@pytest.mark.parametrize(
    ("name", "ve"),
    [
        ("N-in-heading.csv", 0.6),
        ("tworow.csv", 0.6),
        ("merged.xlsx", 0.6),
        ("nN.csv", 1 - (8 / 17411) / (162 / 17511)),
        ("row-per-arm.csv", 5 / 6),
        ("experimental.csv", 0.875),
        ("spaces.txt", 0.75),
        ("near-integer.csv", 1 - 7 / 29),
        ("chart-sheet.xlsx", 0.75),
    ],
)
def test_counts(run, name, ve):
    assert run(f"analyze {name}").json["rows"][0]["ve"] == pytest.approx(ve)


def test_a_chart_sheet_prints_nothing(capfd):
    from casesplit.data.counts import read_counts

    read_counts(TABLES / "chart-sheet.xlsx")
    assert capfd.readouterr().err == ""


def test_merged_groups(run):
    from casesplit.data.counts import read_counts

    assert read_counts(TABLES / "merged-group.xlsx").groups.to_list() == ["Age"] * 3 + ["Sex"] * 2
    assert run("analyze merged-group.xlsx --pool Age").status == 0


@pytest.mark.parametrize(
    ("line", "cases", "time"),
    [
        ("onset-unknown.csv --vaccine Vaccine --lag 14", (0, 1), (163, 206)),
        ("ongoing-unknown.csv --vaccine Vaccine --ongoing --cut 2021-06-30", (1, 1), (103, 234)),
        ("adtte-mixedunit.csv --vaccine 'BNT162b2 (30 mcg)'", (1, 7), (800, 7 * 780)),
        ("adtte-mixedunit.csv --vaccine 'BNT162b2 (30 mcg)' --lag 14", (1, 7), (800 - 280, 7 * 780 - 280)),
        *((f"six.{suffix} --vaccine v", (1, 2), (210, 150)) for suffix in ("csv", "dta", "sav", "rds", "json")),
        ("inch.csv --vaccine Vaccine", (1, 2), (260, 220)),
        ("space-quote.csv --vaccine Vaccine", (7, 6), (1000, 1020)),
    ],
)
def test_participants(run, line, cases, time):
    found = run(f"cohort {line}").json
    assert (by_arm(found, "cases"), by_arm(found, "time")) == (cases, time)


def test_participants_with_no_time(run):
    found = run("cohort no-time.csv --vaccine vaccine --event infected").json
    assert (by_arm(found, "cases"), by_arm(found, "participants")) == ((2, 8), (10, 10))
    limits = found["confidence"]["lower"], found["confidence"]["upper"]
    assert (found["ve"], *limits) == pytest.approx((0.75, 0.279, 0.931), abs=5e-4)


@pytest.mark.parametrize(
    ("line", "rows"),
    [
        ("ae-both.csv", [("Headache", 40, 38, 1500, False)]),
        ("ae-npct.csv", [("Fever", 420, 61, 15000, True)]),
        (
            "ae-total2.csv --participants 15000 15000",
            [("Myocarditis", 8, 1, 15000, True), ("Rash", 30, 30, 15000, False)],
        ),
    ],
)
def test_adverse_events(run, line, rows):
    keys = "label", "vaccine_cases", "control_cases", "control_participants", "flagged"
    assert [tuple(map(row.get, keys)) for row in run(f"safety events {line}").json["rows"]] == rows


def test_results_say_what_was_read(run):
    found = run("monitor pfizer.toml looks-fu.csv").json
    assert found["columns"]["vaccine_time"] == "vaccine_follow_up_years"
    assert any("vaccine_time from 'vaccine_follow_up_years'" in note for note in found["notes"])
