"""Roles come from the user, CDISC or a synonym; what is named is trusted; and every question comes at once."""

import datetime
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import casesplit as cs
from casesplit.data.counts import read_counts
from casesplit.data.events import read_events
from casesplit.data.looks import read_endpoint_looks

DAY = datetime.date(2030, 1, 1)


def day(number):
    return None if number is None else DAY + datetime.timedelta(number)


def dates(*numbers):
    return pl.Series(list(map(day, numbers)), dtype=pl.Date)


PEOPLE = pl.DataFrame(
    {
        "id": list("abcd"),
        "arm": list("VVPP"),
        "dose_date": dates(0, 0, 0, 0),
        "onset_date": dates(None, 59, 19, None),
        "end_date": dates(99, 99, 99, 99),
    }
)
ADTTE = pl.DataFrame(
    {
        "USUBJID": list("abcd"),
        "TRTP": list("VVPP"),
        "STARTDT": dates(0, 0, 0, 0),
        "ADT": dates(99, 59, 19, 99),
        "AVAL": [100, 60, 20, 100],
        "CNSR": [1, 0, 0, 1],
    }
)


def totals(table, **options):
    """The cases and person-time, vaccine first."""
    found = cs.cohort(table, **{"vaccine": "V", **options}).to_dict()
    return [found[f"{arm}_{measure}"] for measure in ("cases", "time") for arm in ("vaccine", "control")]


def test_a_cdisc_name_comes_before_a_synonym_and_after_the_user():
    table = ADTTE.with_columns(ARM=pl.Series(list("VPVP")))
    assert totals(table) == [1, 1, 160, 120]
    assert totals(table, arm="ARM") == [1, 1, 120, 160]
    adsl = ADTTE.select("USUBJID", TRT01P="TRTP")
    assert totals(table.drop("TRTP"), adsl=adsl) == [1, 1, 160, 120]


def test_two_synonyms_for_one_role_are_a_question():
    with pytest.raises(cs.InputError, match="'end_date' and 'Exit date' could both be end_date"):
        totals(PEOPLE.with_columns(pl.col("end_date").alias("Exit date")))


@pytest.mark.parametrize("heading", ["consent_revoked_date", "visit_2", "birth_of_child", "date_de_sortie", "VACCDT"])
def test_no_heading_excuses_a_date_within_follow_up(heading):
    table = PEOPLE.with_columns(dates(9, None, None, None).alias(heading))
    with pytest.raises(cs.InputError, match=f"'{heading}' could be an earlier end") as refusal:
        totals(table)
    assert heading not in refusal.value.remedy
    result = cs.cohort(table, vaccine="V", end="end_date")
    assert f"Columns not used: '{heading}'." in result.notes()
    assert totals(table, end=["end_date", heading]) == [1, 1, 70, 120]


@pytest.mark.parametrize("order", [1, -1])
def test_follow_up_ends_at_the_earliest_of_several_columns(order):
    table = PEOPLE.with_columns(unblinded=dates(49, 49, 49, None))
    assert totals(table, end=["end_date", "unblinded"][::order]) == [0, 1, 100, 120]
    early = PEOPLE.with_columns(other_vaccine=dates(-5, None, 19, None))
    assert totals(early, end=["end_date", "other_vaccine"][::order]) == [1, 1, 60, 120]


def test_an_adtte_is_censored_at_a_date_in_adsl():
    adsl = ADTTE.select("USUBJID", UNBLDT=dates(49, 49, 49, None), RANDDT=dates(-10, -10, -10, -10))
    assert totals(ADTTE, adsl=adsl, end="UNBLDT") == [0, 1, 100, 120]
    assert totals(ADTTE, adsl=adsl, end="UNBLDT", dose="RANDDT") == [0, 1, 120, 140]


def test_a_time_is_dated_by_the_dose():
    table = ADTTE.select(arm="TRTP", dosed="STARTDT", days="AVAL", event=1 - pl.col("CNSR"))
    assert totals(table, time="days", dose="dosed", cut=day(49)) == totals(ADTTE, cut=day(49)) == [0, 1, 100, 70]


def test_wide_exports_with_named_roles_get_no_question():
    random, people = np.random.default_rng(1), cs.synthetic(300, risk="40%")
    makers = [
        lambda: people["dose_date"] + pl.Series(random.integers(1, 90, 300)).cast(pl.Duration("ms")) * 86_400_000,
        lambda: pl.Series(random.integers(0, 400, 300)),
        lambda: pl.Series(random.choice(["days", "weeks", "", "UN-JAN-2030"], 300)),
        lambda: pl.Series([f"K{number}" for number in [*range(299), 0]]),
    ]
    names = {"id": "record_id", "arm": "rx", "dose_date": "vax_dt", "onset_date": "ill_dt", "end_date": "seen_dt"}
    core = people.select(*names).rename(names)
    roles = {"vaccine": "Vaccine", "arm": "rx", "dose": "vax_dt", "onset": "ill_dt", "end": "seen_dt"}
    redcap = core.with_columns(makers[number % 4]().alias(f"withdrawn_{number}") for number in range(35))
    assert totals(redcap, **roles) == totals(core, **roles)
    assert totals(redcap.rename({"record_id": "study_no"}), **roles) == totals(core, **roles)
    assert any("'withdrawn_34'" in note for note in cs.cohort(redcap, **roles).notes())
    adtte = cs.synthetic(300, risk="40%", shape="adtte")
    adsl = adtte.select("USUBJID", *(makers[number % 4]().alias(f"X{number}DT") for number in range(119)))
    assert totals(adtte, adsl=adsl, vaccine="Vaccine") == totals(adtte, vaccine="Vaccine")
    assert totals(adtte.join(adsl, "USUBJID"), vaccine="Vaccine") == totals(adtte, vaccine="Vaccine")


def test_all_questions_come_at_once_and_their_lines_can_be_pasted(cli):
    rows = ["arm,dose_date,onset_date,end_date,called,n people"]
    rows += ["V,01/02/2030,,01/06/2030,01/03/2030,90", "P,01/02/2030,01/04/2030,01/06/2030,,10"]
    Path("t.csv").write_text("\n".join(rows))
    refusal = cli("cohort t.csv").err
    assert "raises 4 questions" in refusal
    for question in ("--vaccine", "--dates day-first", "--weight HEADING", "--end end_date"):
        assert question in refusal
    pasted = shlex.split(refusal.splitlines()[0].partition("say ")[2])
    assert pasted == ["--ignore", "n people", "called"]
    assert cli(f"cohort t.csv --vaccine V --dates day-first {shlex.join(pasted)} --json").json["control_cases"] == 1
    with pytest.raises(cs.InputError) as several:
        read_counts({"a": [1], "b": [2]})
    assert [part.field for part in several.value.parts] == ["vaccine_cases", "control_cases"]


GROUPED = pl.DataFrame(
    {"arm": list("VVVPPP"), "time": [30, 60, 90] * 2, "event": [1, 1, 0] * 2, "count": [2, 3, 495, 20, 25, 455]}
)


def test_rows_that_stand_for_several_people():
    each = GROUPED.select(pl.exclude("count").repeat_by("count").explode(empty_as_null=False))
    expected = cs.cohort(each, vaccine="V")
    assert totals(each) == [5, 45, 44_790, 43_050]
    for heading, weight in (("count", None), ("Freq", None), ("Anzahl", "Anzahl")):
        result = cs.cohort(GROUPED.rename({"count": heading}), vaccine="V", weight=weight)
        assert (result.ve, result.cox) == (expected.ve, expected.cox)
        assert f"as many people as '{heading}' says" in result.summary()
    for heading in ("Anzahl", "weight"):
        with pytest.raises(cs.InputError, match=f"'{heading}' could be the number of participants"):
            totals(GROUPED.rename({"count": heading}))
    with pytest.raises(cs.InputError, match="'count' could be the number of participants"):
        totals(GROUPED.with_columns(count=2 * pl.col("event")))
    with pytest.raises(cs.InputError, match="'count' could be the number of participants"):
        totals(GROUPED.with_row_index("id"))
    with pytest.raises(cs.InputError, match="'Anzahl' could be the number of participants"):
        totals(GROUPED.rename({"count": "Anzahl"}), arm="arm", time="time", event="event")
    with pytest.raises(cs.InputError, match="whole number"):
        totals(GROUPED.with_columns(w=1.5), weight="w")


def test_codes_beside_continuous_times_are_no_frequencies():
    rows = np.arange(300)
    table = {"arm": ["V", "P"] * 150, "time": 1 + rows / 7, "event": rows % 3 == 0, "sex": rows // 10 % 3}
    assert totals(table) == totals(table | {"titre": 2 ** (rows % 11)}, time="time")


def test_frequencies_whose_thousands_have_points(saved):
    text = "arm;time;event;count|V;30,5;1;2|V;90;0;1.495|P;30,5;1;20|P;90;0;1.455"
    assert totals(saved(text)) == [2, 20, 134_611, 131_560]
    with pytest.raises(cs.InputError, match="'Anzahl' could be the number of participants"):
        totals(saved(text.replace("count", "Anzahl")))


def test_counts_of_episodes_need_no_follow_up_time():
    episodes = [1] * 6 + [0] * 18 + [2] * 8 + [0] * 16
    table = {"village": [f"{row // 6}" + "x" for row in range(48)], "arm": ["V"] * 24 + ["P"] * 24, "k": episodes}
    result = cs.cohort(table, vaccine="V", count="k", cluster="village")
    assert result.ve == pytest.approx(0.625)
    assert "followed for equally long" in result.summary()


def test_a_lag_is_in_days_unless_it_names_its_unit():
    months = pl.DataFrame({"TRTP": list("VVPP"), "AVAL": [9.0, 3.0, 3.0, 0.2], "CNSR": [1, 0, 0, 0]})
    lag = 7 / 30.4375
    expected = pytest.approx([1, 1, 12 - 2 * lag, 3 - lag])
    assert totals(months.with_columns(PARAM=pl.lit("Time to first case (months)")), lag=7) == expected
    assert totals(months.rename({"AVAL": "Monate"}), time="Monate", lag="1 week") == expected
    assert totals(months, lag=7, time_unit="months") == expected
    assert totals(months, lag="2 months", time_unit="months") == [1, 1, 8, 1]
    for table in (months, months.with_columns(PARAM=pl.lit("Case from 7 days after dose 2"))):
        with pytest.raises(cs.InputError, match="does not give the unit of 'AVAL'"):
            totals(table, lag=7)
    limited = cs.cohort(months, vaccine="V", follow_up_limit=4)
    assert limited.totals[:2].ravel() == pytest.approx(totals(months, follow_up_limit=121.75, time_unit="months"))
    assert "follow-up limit is taken to be in the same unit as 'AVAL'" in limited.summary()
    assert totals(PEOPLE, lag="2 weeks") == totals(PEOPLE, lag=14)
    plan = cs.Plan(target_ve="60%", data={"lag": "2 weeks", "end": ["a", "b"]})
    assert plan.primary.settings.lag == 14


@pytest.mark.parametrize("model", ["cox", "poisson"])
def test_a_model_may_lead(model):
    result = cs.cohort(cs.synthetic(600, risk="40%"), vaccine="Vaccine", covariates="age", method=model)
    fitted = result.adjusted_cox if model == "cox" else result.poisson
    assert (result.ve, result.confidence.lower) == pytest.approx((fitted.ve, fitted.lower))


@pytest.mark.parametrize(
    "text",
    [
        "x,BNT162b2 No. of Cases,BNT162b2 Surveillance Time (No. at Risk),Placebo No. of Cases,Placebo Surveillance "
        'Time (No. at Risk),VE (95% CI)|All,8,"2.214 (17,411)",162,"2.222 (17,511)",95.0 (90.0-97.9)',
        ",Vaccine,,Placebo,|,Cases,No. at risk (person-years),Cases,No. at risk (person-years)"
        "|All,8*,17 411 (2·214),162†,17 511 (2·222)",
        "x,Vaccine cases,Vaccine time (n2),Placebo cases,Placebo time (n2)|All,8,2.214 (17411),162,2.222 (17511)",
        "Gruppe;Cases;Person-time [N]|Vaccine;8;2,214 [17.411]|Placebo;162;2,222 [17.511]",
    ],
)
def test_a_journals_cells(saved, text):
    split = read_counts(saved(text)).split
    figures = np.ravel([split.vaccine, split.control, *split.time, *split.participants])
    assert figures.tolist() == [8, 162, 2.214, 2.222, 17_411, 17_511]


@pytest.mark.parametrize(
    "rows",
    [
        "Endpoint,Look|Any,1,26,54|,2,54,110|Severe,1,1,14|,2,4,26",
        "Critère,Look|Any,1,26,54|,2,54,110|Severe,1,1,14|,2,4,26",
        "Date,Endpoint|2030-01-01,Any,26,54|,Severe,1,14|2030-03-01,Any,54,110|,Severe,4,26",
    ],
)
def test_merged_labels_of_looks(saved, rows):
    path = saved(rows.replace("|", ",Vaccine cases,Placebo cases|", 1))
    looks = read_endpoint_looks(path, 1000, {"Any": 1, "Severe": 1})
    assert [each.cases.tolist() for each in looks.values()] == [[80, 164], [15, 30]]
    assert looks["Severe"].dates is None or not np.isnat(looks["Severe"].dates).any()


def test_a_term_may_hold_the_word_control(saved):
    rows = (
        "Fever,Placebo,10,500|Fever,XV-101,30,500|Poor glucose control,Placebo,5,500|Poor glucose control,XV-101,4,500"
    )
    table = read_events(saved(f"term,group,numAffected,numAtRisk|{rows}"))
    assert (table.labels[0], table.split.vaccine.tolist(), table.split.control.tolist()) == ("Fever", [30, 4], [10, 5])


def test_no_verdict_without_an_interval():
    counts = {"vaccine_cases": [0, 5], "control_cases": [43, 40], "vaccine_n": [1000] * 2, "control_n": [1000] * 2}
    rows = cs.analyze_table(counts, method="katz").to_dict()["rows"]
    assert [row["fda_rule"]["met"] for row in rows] == [None, True]


def test_a_header_with_spaces_over_rows_with_tabs(cli):
    Path("t.txt").write_text("week    observed expected\n203101\t2\t  1.5\n203102\t1\t  1.5\n203103\t3\t  1.5\n")
    shown = " ".join(cli("safety surveillance t.txt --max-expected 30 --counts new").out.split())
    assert "6 cases, against 4.5 expected" in shown


def test_a_windows_path_in_a_plan(cli):
    plan = 'target_ve = "70%"\nlooks = [30, 60]\n[data]\nvaccine = "Vaccine"\ntable = '
    Path("data").mkdir()
    cs.synthetic(300).write_csv("data/trial.csv")
    for path in (r'"C:\Users\me\people.csv"', r'"data\trial.csv"'):
        Path("plan.toml").write_text(plan + path)
        assert "a backslash starts an escape" in cli("run plan.toml --check").refusal
    Path("plan.toml").write_text(plan + r"'data\trial.csv'")
    assert cli("run plan.toml --check").status == 0
