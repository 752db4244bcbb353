"""Reading the three shapes, and accounting for every row."""

import datetime
from pathlib import Path

import pandas as pd
import polars as pl
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

import casesplit as cs

TIMED = "id,arm,time,event,region\n1,V,10,1,NA\n2,V,20,0,None\n3,P,5,1,NA\n4,P,8,1,None\n5,P,30,0,NA\n"
DATED = """id,arm,dose_date,onset_date,end_date
1,V,2021-01-01,2021-01-14,2021-03-01
2,V,2021-01-01,2021-01-15,2021-03-01
3,V,2021-01-01,,2021-01-20
4,V,2021-01-25,,2021-03-01
5,V,2021-02-02,,2021-03-01
6,P,2021-01-01,2021-01-31,2021-03-01
7,P,2021-01-01,2021-01-31,2021-01-31
8,P,2021-01-01,2021-02-01,2021-03-01
9,P,2021-01-10,2021-01-02,2021-03-01
"""


@pytest.fixture
def run(cli):
    def on(text, options=""):
        Path("t.csv").write_text(text, "utf-8")
        return cli(f"cohort t.csv --json {options if '--vaccine' in options else '--vaccine V ' + options}")

    return on


def totals(found):
    return [found[f"{arm}_{kind}"] for kind in ("cases", "time") for arm in ("vaccine", "control")]


def fates(found):
    return {reason: row["total"] for reason, row in found["disposition"].items() if row["total"]}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (TIMED, ""),
        (TIMED.replace("2,V", "2, v "), "--vaccine v"),
        (TIMED.replace("1,V", "1,1.0").replace("2,V", "2,1").replace("P", "0"), "--vaccine 1"),
        (TIMED.replace("V", "TRUE").replace("P", "FALSE"), "--vaccine 1.0"),
        (TIMED.replace("P", "None"), "--control None"),
        (TIMED.replace(",1,N", ",Yes,N").replace(",0,N", ",no,N"), ""),
        (TIMED.replace(",1,N", ",ill,N").replace("20,0", "20,lost"), "--case ill"),
        (TIMED.replace("2,V", "2,W"), "--vaccine V --vaccine W"),
        ("Title\n\n" + TIMED.replace(",", ";").replace(";10;", ";10,0;") + "\nA footnote\n", ""),
    ],
)
def test_spellings(run, text, options):
    assert totals(run(text, options).json) == [1, 2, 30, 43]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (TIMED, "--vaccine X", "has 'P', 'V', and no row is 'X'"),
        (TIMED, "--control v", "both vaccine and control"),
        (TIMED + "6,Q,3,0,NA\n", "", "has 'P', 'Q'; name the control with --control"),
        (
            TIMED + "2,P,3,0,NA\n",
            "",
            "is '2'; the id is duplicated, and each participant must have one row (2 rows: 3, 7)",
        ),
        (TIMED + "6,P,-3,0,NA\n", "", "row 7, column 'time' is '-3'; a follow-up time cannot be negative"),
        (TIMED + "6,P,inf,0,NA\n", "", "row 7, column 'time' is 'inf'"),
        (TIMED + "6,P,3,2,NA\n", "--exclude-missing", "row 7, column 'event' is '2'; the known codes"),
        (TIMED, "--case ill", "no row of 'event' is the case code 'ill'"),
        (TIMED.replace("event", "censored"), "--event censored", "may mark censoring"),
        (TIMED.replace("time", "days"), "", "'days' could be each participant's follow-up"),
        (TIMED, "--by id", "5 values among 5 participants"),
        (TIMED, "--by age", "has no column 'age'"),
        (TIMED, "--population time", "the flag of an analysis set is Y or N"),
        (TIMED, "--population region=EU", "no row is in the analysis set"),
        (
            TIMED,
            "--lag 25 --time-unit days",
            "the vaccine arm has no person-time (a case before counting began: 1; no time at risk: 1)",
        ),
        (TIMED, "--lag -1", "lag is -1"),
        (TIMED, "--windows 31", "follow-up runs from 0 to 30"),
        (TIMED, "--cut 2021-01-01", "a data cut needs dates"),
        (TIMED, "--timescale calendar", "calendar time needs dates"),
        (
            DATED + "10,P,2021-01-01,2021-02-02,2021-02-01\n",
            "",
            "row 11, column 'onset_date' is '2021-02-02'; the onset",
        ),
        (DATED + "10,P,2021-01-05,,2021-01-04\n", "", "follow-up cannot end before the dose"),
        (DATED + "10,P,2021-01-05,2021-02,2021-03-01\n", "", "it must be a date"),
        (DATED + "10,P,2021-01-05,,\n", "--cut 2021-02-01", "--ongoing"),
        (DATED, "--ongoing", "give --cut"),
        (DATED, "--lag 1.5", "whole number of days"),
        (DATED, "--cut-at-case 6", "only 5 counted cases"),
        (DATED, "--cut 01/02/2021", "ambiguous"),
        ("arm,dose_date,onset_date,end_date\nV,1/2/2021,,3/4/2021\nP,1/2/2021,,3/4/2021\n", "", "--dates day-first"),
    ],
)
def test_refusals(run, text, options, message):
    assert message in run(text, options).refusal


def test_the_vaccine_is_never_guessed():
    with pytest.raises(cs.InputError, match="'Placebo', 'Vaccine', and the vaccine arm is never guessed"):
        cs.cohort(cs.synthetic(20))


@pytest.mark.parametrize("row", ["6,,3,1,NA", "6,NA,3,1,NA", "6,P,,1,NA", "6,P,3,.,NA", "6,P,3,1,", ",P,3,1,NA"])
def test_missing_values(run, row):
    assert "row 7" in run(TIMED + row, "--by region --strata region").refusal
    found = run(TIMED + row, "--by region --strata region --exclude-missing").json
    assert (totals(found), fates(found)) == ([1, 2, 30, 43], {"missing_value": 1, "analysed": 5})
    assert [(part["label"], *totals(part)) for part in found["subgroups"]] == [
        ("NA", 1, 1, 10, 35),
        ("None", 0, 1, 20, 8),
    ]


def test_na_is_missing_among_numbers_and_a_label_among_words(run, cli):
    assert "row 2, column 'region' is 'NA'" in run(TIMED.replace("None", "7"), "--strata region").refusal
    assert len(run(TIMED.replace("None", "EU"), "--by region").json["subgroups"]) == 2
    assert "'NA' is taken as a label" in cli("cohort t.csv --vaccine V --strata region").out


def test_a_blanked_id_column_is_no_id_column():
    result = cs.cohort(cs.synthetic(50).with_columns(id=None), vaccine="Vaccine")
    assert "With no column of ids" in result.summary()


def test_rows_that_are_not_analysed_need_not_be_complete(run):
    text = "arm,time,event,pp\nV,9,0,Y\nP,5,1,y\nQ,,,\n,,,N\nP,2,1,N\n"
    found = run(text, "--control P --population pp").json
    assert fates(found) == {"another_arm": 1, "outside_population": 2, "analysed": 2}
    assert "row 7, column 'pp' is empty" in run(text + "V,1,1,\n", "--control P --population pp").refusal


def test_lag_and_cut_by_hand(run):
    found = run(DATED, "--lag 14 --cut 2021-01-31").json
    # Time counts from 15 January: 1 and 6 days in the vaccine arm, and 17 for each of three controls.
    assert totals(found) == [1, 2, 7, 51]
    # Participant 4's lag ends after the cut, which gives no person-time rather than a negative one.
    assert fates(found) == {"dosed_after_cut": 1, "case_before_lag": 2, "no_follow_up": 1, "analysed": 5}
    assert totals(run(DATED, "--lag 14 --cut 2021-01-31 --day-count elapsed").json) == [1, 2, 5, 48]
    ongoing = run(DATED.replace(",,2021-03-01", ",,"), "--lag 14 --cut 2021-01-31 --ongoing").json
    assert ongoing == found


def test_a_cut_at_a_case_keeps_its_whole_day(run, cli):
    found = run(DATED, "--lag 14 --cut-at-case 2").json
    assert (found["cut"], totals(found)) == ("2021-01-31", [1, 2, 7, 51])
    shown = " ".join(cli("cohort t.csv --vaccine V --lag 14 --cut-at-case 2").out.split())
    assert "the day of case 2, with 3 cases up to and including that day" in shown


def test_an_event_flag_beside_dates(run):
    text = "arm,d,o,e,ill\nV,2021-01-01,,2021-01-10,0\nP,2021-01-01,2021-01-03,2021-01-05,1\n"
    assert totals(run(text, "--dose d --end e --event ill --ignore o").json) == [0, 1, 10, 5]
    assert "taken to be on its date in 'e'" in cs.cohort("t.csv", vaccine="V", dose="d", end="e", event="ill").summary()
    assert "'o' could be the dates of onset" in run(text.replace("ill", "event"), "--dose d --end e").refusal
    assert totals(run(text, "--dose d --end e --event ill --onset o").json) == [0, 1, 10, 3]
    assert "column 'o' is empty" in run(text.replace("10,0", "10,1"), "--dose d --end e --event ill --onset o").refusal
    assert "no case" in run(text.replace("05,1", "05,0"), "--dose d --end e --event ill --onset o").refusal


@given(st.integers(0, 10**6), st.integers(0, 60), st.integers(80, 400))
def test_dates_against_counting_day_by_day(seed, lag, cut_day):
    table = cs.synthetic(60, risk="70%", ve="30%", seed=seed)
    cut = datetime.date(2030, 1, 1) + datetime.timedelta(cut_day + lag)
    result = cs.cohort(table, vaccine="Vaccine", lag=lag, cut=cut)
    expected = [[0, 0], [0, 0], [0, 0]]
    for arm, dose, onset, end in table.select("arm", "dose_date", "onset_date", "end_date").iter_rows():
        days = range(dose.toordinal() + lag, min(onset or end, cut).toordinal() + 1)
        for row, value in enumerate((bool(onset) and onset.toordinal() in days, len(days), bool(days))):
            expected[row][arm == "Placebo"] += value
    assert result.totals.tolist() == expected
    assert sum(row["total"] for row in result.disposition.values()) == len(table)


def test_every_shape_and_format_agrees(tmp_path):
    dates, timed, adtte = (cs.synthetic(400, risk="40%", shape=shape) for shape in ("dates", "time", "adtte"))
    dates.write_excel(tmp_path / "t.xlsx")
    dates.write_parquet(tmp_path / "t.parquet")
    dates.write_csv(tmp_path / "t.csv", date_format="%d%b%Y")
    pyreadstat.write_xport(adtte, tmp_path / "t.xpt")
    frame = pd.DataFrame(dates.to_dict(as_series=False)).astype({"arm": "category", "onset_date": "datetime64[s]"})

    def figures(table, **options):
        return {**cs.cohort(table, vaccine="Vaccine", **options).to_dict(), "notes": None, "columns": None}

    expected = figures(dates, lag=7, cut="2030-09-01")
    for table in (adtte, frame, *tmp_path.iterdir()):
        assert figures(table, lag=7, cut="2030-09-01") == expected
    assert figures(timed, time="days", event="infected") == figures(dates)


def test_adam():
    full = cs.synthetic(400, risk="40%", shape="adtte").with_columns(pl.col("PPROTFL").replace("N", None))
    options = {"vaccine": "Vaccine", "population": "PPROTFL", "strata": "SEX"}
    expected = cs.cohort(full, **options)
    adsl = full.select("USUBJID", "SEX", "PPROTFL", TRT01P="TRTP").reverse()
    first = full.select("USUBJID", "PARAMCD", "AVAL", CNSR=pl.col("CNSR") * 3)
    adtte = pl.concat([first.with_columns(PARAMCD=pl.lit("OTHER"), AVAL=-pl.col("AVAL")), first])
    for named in ({}, {"time": "AVAL", "event": "CNSR"}):
        found = cs.cohort(adtte, adsl=adsl, param="ttcase", **options, **named)
        assert (found.cox, found.totals.tolist()) == (expected.cox, expected.totals.tolist())
    assert found.disposition["another_parameter"]["total"] == 400
    assert found.disposition["outside_population"]["total"] == full["PPROTFL"].null_count() > 0
    with pytest.raises(cs.InputError, match="'OTHER', 'TTCASE'; choose one with param"):
        cs.cohort(adtte, adsl=adsl, **options)
    with pytest.raises(cs.InputError, match="is 'SYN-001'; the table has no such participant"):
        cs.cohort(first, adsl=adsl.head(399), **options)
    with pytest.raises(cs.InputError, match="a data cut needs dates"):
        cs.cohort(full.with_columns(pl.col("AVAL") / 7), cut="2030-06-01", **options)


def test_cdisc_pilot(cli, shared_data):
    files = f"{shared_data}/cdiscpilot_adtte.xpt --adsl {shared_data}/cdiscpilot_adsl.xpt"
    found = cli(f"cohort {files} --vaccine 'Xanomeline High Dose' --control Placebo --by AGEGR1 RACE --json").json
    assert (found["vaccine_cases"], found["control_cases"]) == (61, 29)
    assert fates(found) == {"another_arm": 84, "analysed": 170}
    assert [part["label"] for part in found["subgroups"][:3]] == ["<65", "65-80", ">80"]
    assert [part["label"] for part in found["subgroups"][3:]] == [
        "BLACK OR AFRICAN AMERICAN",
        "WHITE",
    ]  # not a lone third


TWO_DOSES = {
    "USUBJID": list("abcdef"),
    "TRTP": ["V", "V", "V", "P", "P", "P"],
    "PARAM": ["Time to first disease"] * 6,
    "STARTDT": ["2021-01-01"] * 6,
    "ADT": ["2021-01-20", "2021-03-01", "2021-04-30", "2021-01-25", "2021-02-20", "2021-04-30"],
    "AVAL": [20, 60, 120, 25, 51, 120],
    "CNSR": [0, 0, 1, 1, 0, 1],
}
SECOND_DOSE = {"USUBJID": list("abcdef"), "VAX02DT": ["2021-01-29"] * 6}


def test_a_case_or_a_censoring_between_two_doses_is_excluded_as_early():
    found = cs.cohort(TWO_DOSES, adsl=SECOND_DOSE, vaccine="V", dose="VAX02DT", lag=14).to_dict()
    # From 12 February: 18 and 78 days in the vaccine arm, and 9 and 78 in the control arm.
    assert totals(found) == [1, 1, 96, 87]
    assert {"case_before_lag": 1, "no_follow_up": 1, "analysed": 4}.items() <= fates(found).items()


def test_a_lag_from_an_adttes_own_origin_names_it_and_points_to_the_later_dose():
    screen = " ".join(str(cs.cohort(TWO_DOSES, adsl=SECOND_DOSE, vaccine="V", lag=14)).split())
    assert "from 14 days after the time origin (STARTDT)" in screen
    assert "and not after VAX02DT. To count from that dose, give dose='VAX02DT'" in screen
    assert screen.index("Check: Cases count from") < screen.index("At risk")
    already = {**SECOND_DOSE, "VAX02DT": TWO_DOSES["STARTDT"]}
    assert "that dose" not in str(cs.cohort(TWO_DOSES, adsl=already, vaccine="V", lag=14))
    assert "that dose" not in str(cs.cohort(TWO_DOSES, adsl=SECOND_DOSE, vaccine="V", dose="VAX02DT", lag=14))


def test_a_row_that_is_there_twice_is_asked_about_though_the_columns_are_named():
    people = cs.synthetic(300).rename({"id": "Subject No"})
    named = {"vaccine": "Vaccine", "dose": "dose_date", "onset": "onset_date", "end": "end_date"}
    assert fates(cs.cohort(people, **named).to_dict())["analysed"] > 290
    with pytest.raises(cs.InputError, match="'Subject No' could be the participants' ids, with a duplicate"):
        cs.cohort(pl.concat([people, people[56]]), **named)


def test_a_plain_file_with_ordinary_headings_is_read_and_its_per_protocol_flag_pointed_out():
    people = cs.synthetic(300)
    typed = people.rename({"arm": "Treatment", "end_date": "Last Contact", "prior_infection": "Per Protocol"})
    found = cs.cohort(typed, vaccine="Vaccine")
    assert totals(found.to_dict()) == totals(cs.cohort(people, vaccine="Vaccine").to_dict())
    assert "No analysis set was applied. To apply Per Protocol" in str(found)


def test_a_data_cut_and_its_check_say_when_cases_do_not_count_from_the_last_dose(tmp_path):
    pl.DataFrame(TWO_DOSES).write_csv(tmp_path / "adtte.csv")
    pl.DataFrame(SECOND_DOSE).write_csv(tmp_path / "adsl.csv")
    plan = 'target_ve = "60%"\nlooks = [3, 9]\n'
    plan += '[data]\ntable = "adtte.csv"\nadsl = "adsl.csv"\nvaccine = "V"\nlag = 14\n'
    doubt = 'and not after VAX02DT. To count from that dose, give data.dose = "VAX02DT".'
    (path := tmp_path / "plan.toml").write_text(plan)
    assert doubt in " ".join(cs.run(path, check=True).notes())
    assert doubt in " ".join(cs.run(path, cut="2021-04-30", folder=tmp_path / "cuts", formats="none").notes())
    path.write_text(plan + 'dose = "VAX02DT"\n')
    assert "that dose" not in " ".join(cs.run(path, check=True).notes())
