"""Everything in a table is used, or cannot change the answer, or the user is asked: in other words and headings."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import casesplit as cs
from casesplit.data.counts import read_counts
from casesplit.data.events import read_events
from casesplit.data.looks import EXTRA, read_endpoint_looks, read_looks
from casesplit.data.preview import preview
from casesplit.data.roles import COUNT_FIELDS
from casesplit.data.totals import summed_runs

CASES = "vaccine_cases,control_cases"


@pytest.mark.parametrize(
    ("text", "ratio"),
    [
        (f"{CASES},Vaccine observation (years),Placebo observation (years)|8,20,800,1000", 0.8),
        (f"{CASES},FU days vaccine,FU days control|8,20,80000,100000", 0.8),
        (f"{CASES},PYAR_vax,PYAR_pbo|8,20,800,1000", 0.8),
        (f"{CASES},allocation ratio|8,20,2:1", 2),
        ("Group,Vaccine n,Vaccine N,Placebo n,Placebo N|All,8,200,20,100", 2),
        ('Group,"BNT162b2 (N=20,000)","Placebo (N=10,000)"|All,8,20', 2),
        ("Group,mRNA-1273 cases,mRNA-1273 N,Placebo cases,Placebo N|All,8,200,20,100", 2),
        ("Group,Vaccine,Placebo|All,8/200 (4.0%),20/100 (20.0%)", 2),
        ("Group,Vaccine,Placebo|All,8 of 200,20 of 100", 2),
        ("Group,Vaccine cases/person-years,Placebo cases/person-years|All,8/200.4,20/100.2", 2),
        ("Group,Vaccine n (N),Placebo n (N)|All,8 (200),20 (100)", 2),
        ("Group,Vaccine,Placebo|,(N=200),(N=100)|,n (%),n (%)|All,8 (4.0),20 (20.0)", 2),
        ("Title|,Vaccine (N=200),,Placebo (N=100),|Group,n,%,n,%|All,8,4,20,20", 2),
        (",Vaccine (N=200),Placebo (N=100)|Group,Vaccine cases,Placebo cases|All,8,20", 2),
        (",Cases,,Person-years,|Group,Vaccine,Placebo,Vaccine,Placebo|All,8,20,200,100", 2),
        ("Group,Cases,N|Vaccine,8,200|Placebo,20,100", 2),
        ("Study,Treatment,Events,Person-years,Year|A,Placebo,20,100,2020|,ChAdOx1,8,200,2020|,Total,28,300,2020", 2),
        ("Arm,n/N|Vaccine,8/200|Control,20/100", 2),
        # Leftovers that cannot matter.
        (f"label,{CASES},year,notes,VE,lower,upper|A,8,20,2020,see text,60,9.5,85", 1),
        (f"no,{CASES},total cases|1,8,20,28", 1),
        (f"{CASES},vaccine_time,control_time,n1,n2|8,20,5,5,300,100", 1),
        (f"{CASES},randomisation,Total N|8,20,1:1,3000", 1),
    ],
)
def test_counts_are_read(saved, text, ratio):
    split = read_counts(saved(text)).split
    assert (split.vaccine.tolist(), split.control.tolist(), split.ratio[0]) == ([8], [20], pytest.approx(ratio))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{CASES},n1,n2|8,20,2000,1000", "'n1', 'n2' could be"),
        *(
            (f"{CASES},{pair}|80,100,20000,10000", "could be the arms' person-time or participants")
            for pair in ("effectif_vaccin,effectif_placebo", "site,page", "lower,upper", "mean age v,mean age c")
        ),
        (f"{CASES},a,b|8,20,800 personnes-années,1 000 personnes-années", "'a', 'b' could be"),
        (f"{CASES},a,b|8,20,n = 2000,n = 1000|0,3,n = 0,n = 50", "'a', 'b' could be"),
        (f"{CASES},Tv,Tc|8,20,2.1,1.05", "'Tv', 'Tc' could be"),
        (f"{CASES},Geimpfte,Kontrollen|8,20,3000,1500", "could be"),
        (f"{CASES},vaccine denominator,placebo denominator|8,20,200,100", "could be"),
        (f"{CASES},vaccine follow-up,placebo follow-up|8,20,200,100", "could be"),
        (f"{CASES},vaccine n,control n,vaccine obs,control obs|8,20,200,200,150.5,190.1", "'vaccine obs'"),
        (f"{CASES},k|8,20,0.8", "'k' could be .* their ratio"),
        (f"{CASES},design|8,20,2:1", "'design' could be .* their ratio"),
        (f"{CASES},Vaccine rate,Placebo rate|8,20,2,10", "'Placebo rate' could be"),
        (f"{CASES},vaccine obs,control obs|8,20,#REF!,#REF!", "could be"),
        ("Group,Vaccine n (%),Placebo n (%)|All,8 (4.0),20 (20.0)", "no denominator"),
        ("Group,Vaccine (N=200) n (%),Placebo (N=100) n (%)|Old,8 (8.0),20 (40.0)", "another denominator"),
        ("Group,Vaccine cases (N=200),Placebo cases|All,8,20", "one arm only"),
        (",Vaccine (N=200),Placebo (N=100)|Cases,8,20|Person-years,150,80", "that is a denominator"),
        (f"{CASES},vaccine_time,control_time|8,20,26400,2200", "units seem to differ"),
        (f"{CASES},Vaccine person-years (thousands),Control person-years|8,20,2,2", "different units"),
        (f"{CASES},Vaccine months,Placebo months,vaccine n,control n|8,20,6,6,20000,10000", "an average"),
        (f"{CASES},Vaccine subjects,Placebo subjects|8,20,8,20", "people with a case"),
        ("arm,cases|Low,3|High,5|Placebo,20", "one vaccine arm"),
        ("arm,event|Vaccine,1|Vaccine,0|Placebo,1|Placebo,1", "is for cohort"),
        ("site,arm,cases|A,Vaccine,1|A,Placebo,x", "row 3, column 'control cases' is 'x'"),
        (f"label,{CASES}|A,8,20||label,{CASES}|B,1,2", "a second table starts"),
        (f"Site,Ill,Well|A,3,4||label,{CASES}|B,1,2", "second table"),
        (f"label,{CASES}|A,1,2|B,,|C,3,4", "row 3, column 'vaccine_cases' is empty"),
        (f"label,{CASES}|#REF!,1,2", "spreadsheet error"),
    ],
)
def test_counts_are_asked_about(saved, text, cause):
    with pytest.raises(cs.InputError, match=cause):
        read_counts(saved(text))


def test_both_ways_out(saved):
    path = saved(f"{CASES},n1,n2|8,20,2000,1000")
    assert read_counts(cs.Source(path, ignore=["N1", "n2"])).split.ratio == 1
    assert read_counts(cs.Source(path, {"vaccine_participants": "n1", "control_participants": "n2"})).split.ratio == 2
    with pytest.raises(cs.InputError, match="'n1' is both vaccine_time and control_time"):
        read_counts(cs.Source(path, {"vaccine_time": "n1", "control_time": "n1"}))


@pytest.mark.parametrize(
    "text",
    [
        f"label,{CASES}|Overall,9,30|Age,,|young,4,10|old,5,20|Sex,,|F,3,12|M,6,18",
        f"group,label,{CASES}|,Overall,9,30|Age,young,4,10|,old,5,20|Sex,F,3,12|,M,6,18",
        f"group,label,{CASES}|,Overall,9,30|Age,,,|,young,4,10|,old,5,20|Sex,,,|,F,3,12|,M,6,18",
        f",,{CASES}|,Overall,9,30|Age,young,4,10|,old,5,20|Sex,F,3,12|,M,6,18",
        f"Subgroup,,{CASES}|,Overall,9,30|Age,young,4,10|,old,5,20|Sex,F,3,12|,M,6,18",
        f",{CASES}|Overall,9,30|Age|young,4,10|old,5,20|Sex|F,3,12|M,6,18",
    ],
)
def test_groups_however_they_are_laid_out(saved, text):
    table = read_counts(saved(text))
    assert table.labels.to_list() == ["Overall", "young", "old", "F", "M"]
    assert table.groups.to_list() == ["", "Age", "Age", "Sex", "Sex"]


def test_the_n_of_a_heading_is_not_each_subgroups(saved):
    split = read_counts(saved("Age,Vaccine cases (N=200),Placebo cases (N=100)|young,1,4|old,2,5")).split
    assert split.ratio.tolist() == [2, 2]
    assert np.isnan(split.participants[0]).all()


@pytest.mark.parametrize(
    "text",
    [
        f"look,{CASES},vaccine to date,placebo to date|1,3,10,3,10|2,4,12,7,22",
        f"look,{CASES},V_run,P_run|1,3,10,3,10|2,4,12,7,22",
        "look,Placebo cases,Vaccine cases,Cum. placebo cases,Cum. vaccine cases|1,10,3,10,3|2,12,4,22,7",
        "look,Vaccine cases (since last look),Placebo cases (since last look)|1,3,10|2,4,12",
        "look,Additional vaccine cases,Additional control cases|1,3,10|2,4,12",
        f"look,{CASES},new vaccine cases,new control cases|1,3,10,3,10|2,7,22,4,12",
        ",This period,,Cumulative,|look,vaccine cases,control cases,vaccine cases,control cases|1,3,10,3,10"
        "|2,4,12,7,22",
        "look,arm,cases|1,Vaccine,3|1,Placebo,10|2,Vaccine,7|2,Placebo,22",
        "look,Vaccine cases since dose 2,Placebo cases since dose 2,vaccine_cases,control_cases|1,3,10,3,10"
        "|2,7,22,7,22",
        f"{CASES},total cases,information,month,Comment,DSMB met"
        "|3,10,13,0.08,4.5,final data pending review by the board,yes|7,22,29,0.18,6,,yes",
    ],
)
def test_looks_are_cumulative(saved, text):
    looks = read_looks(saved(text), 1000, ratio=1)
    assert (looks.vaccine.tolist(), looks.control.tolist(), looks.marked_final.any()) == ([3, 7], [10, 22], False)


@pytest.mark.parametrize("last", ["Final", "FINAL ANALYSIS", "FA", "Look 2 (final)"])
@pytest.mark.parametrize("text", ["look,{}|IA1,3,10|{},7,22", "n,{},Stage|1,3,10,Interim|2,7,22,{}"])
def test_a_look_labelled_final_is_final(saved, text, last):
    assert read_looks(saved(text.format(CASES, last)), 1000).marked_final.tolist() == [False, True]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{CASES},PT_A,PT_B|3,10,400,500|7,22,800,1000", "could be the arms' person-time"),
        (f"{CASES},r|3,10,0.81|7,22,0.8", "their ratio"),
        (f"{CASES},hospitalised vax,hospitalised pbo|3,10,2,0", "harm rule"),
        (f"{CASES},ICU_V,ICU_C|3,10,2,0", "harm rule"),
        (f"{CASES},is_last|3,10,no|7,22,yes", "final analysis"),
        (f"look,{CASES},status|1,3,10,ongoing|2,7,22,End of study", "final analysis"),
        (f"{CASES},running total|3,10,13|4,12,29", "only its new ones"),
        (f"{CASES},cumulative vaccine cases,cumulative control cases|3,10,5,20", "could both be"),
        ("new vaccine cases,new control cases,vaccine_time,control_time|3,10,5,5|4,12,6,6", "does not say whether"),
        (f"look,{CASES}|Look 1,3,10|Look 2,7,22|Gesamt,10,32", "sum of the rows above"),
        (f",{CASES}|IA1,3,10|IA2,7,22|All looks,10,32", "cumulative already"),
        (f"date,{CASES}|2021-01-01,3,10|2021-02-01,7,22|,10,32", "sum of the rows above"),
        (f"look,outcome,{CASES}|1,Severe,1,10|1,Any,7,22", "'outcome' could be the endpoint"),
        (f"{CASES},vaccine_time,control_time|3,10,430,100", "the plan's ratio"),
        (f"date,{CASES}|2021-01-01,3,10|2021-02-01,7,22|2099-12-31,9,30", "placeholder"),
        (f"{CASES},spending_time|3,10,0.5|7,22,0.4", "less than in an earlier row"),
        (f"{CASES},spending_time|3,10,50", "at most 1"),
        (f"{CASES},log_ratio,se|3,10,-1,0", "above 0"),
        (f"{CASES},planned_look|3,10,first", "or write extra"),
    ],
)
def test_looks_are_asked_about(saved, text, cause):
    with pytest.raises(cs.InputError, match=cause):
        read_looks(saved(text), 1000, ratio=1, harm=True)


@settings(max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(1, 4)), min_size=1, max_size=5), st.booleans(), st.booleans())
def test_plausible_looks_with_documented_columns_open(steps, labelled, timed):
    vaccine, control = np.cumsum(steps, axis=0).T
    table = {"vaccine_cases": vaccine, "control_cases": control}
    table |= {"look": np.arange(len(steps)) + 1} if labelled else {}
    table |= {"vaccine_time": control * 9.5, "control_time": control * 10.0} if timed else {}
    looks = read_looks(table, 1000, ratio=1, harm=True)
    assert (looks.vaccine.tolist(), looks.control.tolist()) == (vaccine.tolist(), control.tolist())


def test_participants_give_the_ratio_of_a_look(saved):
    looks = read_looks(saved("Vaccine n/N,Placebo n/N|15/1357,29/1327"), 1000, ratio=1)
    assert (np.ravel(looks.participants).tolist(), looks.ratio[0]) == ([1357, 1327], 1357 / 1327)


def test_the_further_columns_of_looks(saved):
    text = f"Outcome,{CASES},planned_look,Median follow-up (weeks)|Any,3,10,extra,13|Severe,0,2,1,|Any,7,22,1,26"
    looks = read_endpoint_looks(saved(text), 1000, {"Any": 1, "Severe": 1, "Death": 1})
    assert list(looks) == ["Any", "Severe"]
    assert looks["Any"].planned_look.tolist() == [EXTRA, 1]
    assert looks["Any"].follow_up == pytest.approx([2.99, 5.98], abs=0.01)


EVENTS = [("Rash", 30, 28), ("Protein total", 8, 1)]


@pytest.mark.parametrize(
    "text",
    [
        ",Vaccine (N=500),,,Placebo (N=500),,|PT,n,%,Events,n,%,Events|Rash,30,6,41,28,5.6,30"
        "|Protein total,8,1.6,8,1,0.2,1",
        "PT,Vaccine (N=500),Placebo (N=500)|Skin|Rash,30 (6.0%) [41],28 (5.6%) [30]|Tests"
        "|Protein total,8 (1.6%),1 (<1%)",
        "Reaction,Vaccine n/N,Placebo n/N|Rash,30/500,28/500|Protein total,8/500,1/500|Gesamt,38/500,29/500",
        "term,Vaccine (N=500),Placebo (N=500)|Any event,38,29|Rash,30,28|Protein total,8,1",
        "term,Vaccine (N=500),Placebo (N=500)|Rash,30,28|Protein total,8,1|,38,29",
        "term,Vaccine (N=500),Placebo (N=500)|Rash,30,28|Protein total,8,1|TOTAL,36,29",
        "term,arm,events,N|Rash,Vaccine,30,500|Rash,Placebo,28,500|Protein total,Vaccine,8,500"
        "|Protein total,Placebo,1,500",
        "term,Vaccine affected,Vaccine at risk,Vaccine events,Placebo affected,Placebo at risk,Placebo events"
        "|Rash,30,500,41,28,500,30|Protein total,8,500,8,1,500,1",
        "term,Vaccine patients,Vaccine episodes,Vaccine N,Placebo patients,Placebo episodes,Placebo N"
        "|Rash,30,41,500,28,30,500|Protein total,8,8,500,1,1,500",
    ],
)
def test_events_are_read(saved, text):
    table = read_events(saved(text))
    assert list(zip(table.labels, table.split.vaccine, table.split.control, strict=True)) == EVENTS
    assert np.array(table.split.participants).tolist() == [[500, 500]] * 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("term,Vaccine events,Placebo events,Vaccine ill,Placebo ill|Rash,41,30,30,28", "episodes"),
        ("term,Vaccine ill,Vaccine N,Placebo ill,Placebo N|Rash,41,500,30,500", "no column vaccine_cases"),
        (f"term,{CASES}|Skin,38,29|Rash,30,28|Itch,8,1|Fever,50,3", "like a subtotal"),
        (f"term,dose,{CASES}|Rash,1,3,2|rash,2,4,1", "in several rows"),
        (f"term,{CASES}|Rash,3,2|Myocarditis,,|Fever,4,1", "row 3, column 'vaccine_cases' is empty"),
    ],
)
def test_events_are_asked_about(saved, text, cause):
    with pytest.raises(cs.InputError, match=cause):
        read_events(saved(text), (500, 500))


def test_a_repeated_row_is_not_pooled(saved):
    with pytest.raises(cs.InputError, match=r"row 4 \('A'\) repeats row 2"):
        cs.pool(saved(f"label,{CASES}|A,3,20|B,2,31|A,3,20"))


def test_chance_sums_in_long_tables_are_not_subtotals():
    random = np.random.default_rng(1)
    flagged = 0
    for _ in range(100):
        means = random.lognormal(1, 1.5, random.integers(3, 300))
        flagged += bool(summed_runs([random.poisson(means), random.poisson(means)]))
    assert flagged <= 2


DATED = pl.DataFrame(
    {
        "arm": ["V", "P", "P", "V"],
        "dose_date": ["2021-01-05"] * 4,
        "onset_date": [None, "2021-03-02", None, "2021-04-01"],
        "end_date": ["2021-06-30"] * 4,
    }
)
TIMED = pl.DataFrame(
    {"arm": list("VP" * 6), "time": [90, 30, 90, 90, 45, 20, *[90] * 6], "event": [0, 1, 0, 0, 1, 1, *[0] * 6]}
)


def beside(table, **columns):
    return table.with_columns(pl.Series(name, values) for name, values in columns.items())


@pytest.mark.parametrize(
    "table",
    [
        beside(DATED, screened=["2021-01-05"] * 4, dob=["1950-02-03"] * 4, year=[2021] * 4, remark=[None] * 4),
        beside(DATED, severe_date=[None, "2021-03-09", None, None]),
        beside(DATED, withdrawn=[None, "2021-04-02", None, None]),
    ],
)
def test_dates_that_change_nothing(table):
    assert cs.cohort(table, vaccine="V").totals.tolist() == cs.cohort(DATED, vaccine="V").totals.tolist()


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (beside(DATED, Abbruch=["2021-01-20", None, None, None]), "'Abbruch' could be an earlier end"),
        (beside(DATED, dose2_date=["2021-01-26"] * 4), "'dose2_date' could be an earlier end"),
        (beside(DATED.rename({"onset_date": "dx_dt"}), event=[0, 1, 0, 1]), "'dx_dt' could be the dates of onset"),
        (beside(DATED, last_seen=["2021-02-01", "2021-06-30", "2021-03-01", "2021-03-01"]), "earlier end"),
        (
            beside(DATED.rename({"onset_date": "a"}), b=[None, "2021-03-04", None, "2021-04-03"], event=[0, 1, 0, 1]),
            "onset",
        ),
        (beside(DATED, dose_date=["2021-01-05", "1970-01-01", "2021-01-05", "2021-01-05"]), "placeholder"),
        (beside(DATED, withdrawal_date=["UN-JAN-2021", None, None, None]), "earlier end"),
        (beside(DATED, early_termination_visit=["2021-01-20", None, None, None]), "earlier end"),
        (beside(DATED, end_date=["2029-12-31", *["2021-06-30"] * 3]), "placeholder"),
        (beside(DATED, end_date=["2099-12-31"] * 4), "placeholder"),
        (beside(DATED, onset_date=[None, "#N/A", None, "2021-04-01"]), "spreadsheet error #N/A"),
        (beside(TIMED, Nr=[f"A-{number}" for number in [*range(11), 3]]), "ids, with a duplicate in rows 4 and 12"),
        (
            beside(TIMED, key=[48213, 99120, 10442, 73310, 55001, 61277, 20918, 33307, 84460, 17755, 92014, 99120]),
            "ids",
        ),
        (pl.concat([beside(TIMED, x=list(range(12)))] * 2), "ids"),
        (beside(TIMED, dropout_day=[10, *[None] * 11]), "earlier end"),
        (beside(TIMED, time=[9999, *TIMED["time"][1:]]), "code for unknown"),
        (beside(TIMED, time=[90, 13] * 6), "units seem to differ"),
        (pl.concat([TIMED, pl.DataFrame({"arm": ["V"], "time": [495], "event": [1]})]), "row of totals"),
        (TIMED.rename({"time": "Tage"}), "'Tage' could be each participant's follow-up"),
        (beside(TIMED, CNSR=TIMED["event"]), "says otherwise"),
    ],
)
def test_participants_are_asked_about(table, cause):
    with pytest.raises(cs.InputError, match=cause):
        cs.cohort(table, vaccine="V")


def test_a_withdrawal_far_down_a_long_table_is_found():
    table = pl.concat([DATED] * 1000)
    with pytest.raises(cs.InputError, match="'left' could be an earlier end"):
        cs.cohort(beside(table, left=[None] * 3996 + ["2021-02-01", None, None, None]), vaccine="V")


def test_ordinary_leftovers_are_not_ids():
    ages = [34, 61, 45, 45, 72, 19, 28, 53, 66, 38, 41, 59]
    table = beside(
        TIMED, years=ages, bmi=[age / 2 + 0.1 for age in ages], town=["S1", "S2"] * 6, born=[2020 - age for age in ages]
    )
    assert cs.cohort(table, vaccine="V").totals[0].tolist() == [1, 2]


@pytest.mark.parametrize("well", ["no", "N"])
def test_a_first_row_of_words_is_no_part_of_the_header(saved, well):
    path = saved(f"arm,event|Vaccine,{well}|Vaccine,yes|Placebo,yes|Placebo,{well}")
    assert cs.cohort(path, vaccine="Vaccine").totals[2].tolist() == [2, 2]


def test_spellings_of_a_group_are_one_group(saved):
    table = read_counts(saved(f"group,label,{CASES}|Age,a,1,2|AGE,b,3,4|Age.,c,5,7|Age,d,1,9"))
    assert table.groups.to_list() == ["Age"] * 4


def test_a_unit_beside_the_time_is_read():
    table = TIMED.select("arm", "event", time=pl.Series([14, 2] * 6), unit=pl.Series(["days", "weeks"] * 6))
    assert cs.cohort(table, vaccine="V").totals[1].tolist() == [84, 84]


def test_a_flag_removes_extra_records():
    adtte = cs.synthetic(60, risk="50%", shape="adtte")
    extra = pl.concat([adtte.with_columns(ANL01FL=pl.lit("Y")), adtte.head(9).with_columns(ANL01FL=None)])
    expected = cs.cohort(adtte, vaccine="Vaccine").totals.tolist()
    assert cs.cohort(extra, vaccine="Vaccine").totals.tolist() == expected
    assert cs.cohort(extra.with_columns(ANL02FL="ANL01FL"), vaccine="Vaccine").totals.tolist() == expected
    assert (
        cs.cohort(extra.rename({"ANL01FL": "USEFL"}), vaccine="Vaccine", population="USEFL").totals.tolist() == expected
    )
    with pytest.raises(cs.InputError, match="duplicated"):
        cs.cohort(extra.drop("ANL01FL"), vaccine="Vaccine")


def test_a_preview_needs_no_role(saved):
    seen = preview(
        saved("Title|Site,Vaccine cases,Vaccine events,Placebo cases,x||A,1,2,3,|B,4,5,6,7"), COUNT_FIELDS, 1
    )
    assert (seen.rows, seen.total) == ([["A", "1", "2", "3", ""]], 2)
    assert seen.roles["control_cases"] == "Placebo cases"
    assert seen.roles["vaccine_time"] is None
