"""What a leftover holds decides whether it is asked about: under other headings, and in both directions."""

import polars as pl
import pytest

import casesplit as cs
from casesplit.data.counts import read_counts
from casesplit.data.events import read_events
from casesplit.data.looks import read_looks

CASES = "vaccine_cases,control_cases"


@pytest.mark.parametrize(
    "text",
    [
        "x,Vaccine cases [N 20000],Placebo cases [N 10000]|All,80,100",
        "x,Vaccine cases (N: 20000),Placebo cases (N: 10000)|All,80,100",
        "x,Vaccine cases (20000 participants),Placebo cases (10000 participants)|All,80,100",
        "x,Vaccine cases,N,Placebo cases,N|All,80,20000,100,10000",
        f"{CASES},vaccine PY after dose 2,placebo PY after dose 2|80,100,2000,1000",
    ],
)
def test_sizes_are_read(saved, text):
    assert read_counts(saved(text)).split.ratio == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{CASES},v,p|15,47,800,1000", "'v', 'p' could be"),
        (f"{CASES},site_n_1,site_n_2|15,47,800,1000", "'site_n_1', 'site_n_2' could be"),
        (f"{CASES},Vaccine N after dose 2,Placebo N after dose 2|15,47,800,1000", "after dose 2' could be"),
        (f"{CASES},V1,V2|15,47,800 PY,1000 PY", "'V1', 'V2' could be"),
        (f"{CASES},PY|15,47,800/1000", "'PY' could be"),
        (f"{CASES},vaccine_participants,control_participants,V1,V2|8,9,900,900,200.5,100.2", "'V1', 'V2' could be"),
        ("x,Vaccine cases (20000),Placebo cases (10000)|All,80,100", "numbers in the headings"),
        (f"Vaccine N=20000 and placebo N=10000|{CASES}|80,100", "the numbers in the title"),
        (f"label,{CASES}|N,20000,10000|Symptomatic,80,100", "a denominator"),
        (f"{CASES},vaccine_time,control_time|8,162,15498,2222", "units seem to differ"),
        (f"{CASES},vaccine_time,control_time,exposure_ratio|8,162,9600,2222,1", "for the exposure ratio"),
    ],
)
def test_another_exposure_is_asked_about(saved, text, cause):
    with pytest.raises(cs.InputError, match=cause):
        read_counts(saved(text))


@pytest.mark.parametrize(
    "text",
    [
        f"{CASES},V1,V2,V3|8,162,95.1,90.3,97.6",
        f"{CASES},split|8,20,8/20",
        f"Vaccine N=18198 and placebo N=18325|{CASES}|8,162",
    ],
)
def test_leftovers_that_cannot_matter(saved, text):
    assert (read_counts(saved(text)).split.ratio == 1).all()
    if text.count("|") == 1:
        assert read_looks(saved(text), 1000, ratio=1, harm=True).harm is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{CASES},hosp_v,hosp_p|11,24,7,0", "harm rule"),
        (f"{CASES},Severe or critical vaccine,Severe or critical placebo|11,24,7,0", "harm rule"),
        (f"{CASES},severe|11,24,7 v 0", "harm rule"),
        (f"look,{CASES}|IA1,11,24|End of study,49,106", "final analysis"),
        (f"{CASES},letzte|11,24,nein|49,106,ja", "final analysis"),
        (f"{CASES},X|11,24,0|49,106,1", "final analysis"),
        (f"V1,{CASES}|Severe,1,20|Symptomatic,20,42", "the endpoint"),
        (f"outcome,{CASES}|Malaria,1,20|Fever,20,42", "the endpoint"),
        ("vaccine cases (neu),control cases (neu)|8,24|8,25|8,27", "only the new cases"),
        (f"{CASES},vaccine_time,control_time|8,24,100.5,101.2|16,46,230.1,235.3|24,70,330.6,336.5", "like a total"),
    ],
)
def test_looks_are_asked_about(saved, text, cause):
    with pytest.raises(cs.InputError, match=cause):
        read_looks(saved(text), 1000, ratio=1, harm=True)


@pytest.mark.parametrize(
    ("text", "cases", "final"),
    [
        ("vaccine cases (non-cumulative),control cases (non-cumulative)|8,24|8,25", 65, False),
        (f"look,{CASES}|IA1,11,24|Analyse finale,49,106", 155, True),
        (f"look,{CASES}|IA1,11,24|Final (cut early),49,106", 155, True),
        (f"look,{CASES}|DSMB 1,3,5|DSMB 2,8,6|Extra,11,11", 22, False),
        (f"{CASES},comment,outcome|11,24,one severe case,go on|20,42,final data pending,stop", 62, False),
    ],
)
def test_looks_are_read(saved, text, cases, final):
    looks = read_looks(saved(text), 1000, ratio=1, harm=True)
    assert (looks.cases[-1], looks.marked_final[-1]) == (cases, final)


def test_the_ways_out_of_a_question_work(saved):
    path = saved(f"look,{CASES}|IA1,11,24|End of study,49,106")
    assert read_looks(cs.Source(path, {"final": "look"}), 1000).marked_final.tolist() == [False, True]
    assert not read_looks(cs.Source(path, ignore="look"), 1000).marked_final.any()
    path = saved(f"Vaccine N=20000 and placebo N=10000|{CASES}|80,100")
    assert read_counts(cs.Source(path, confirm="title")).split.ratio == 1


@pytest.mark.parametrize(
    "rows", ["Men,5,50|Women,7,52|Young,4,60|Old,8,42", "A,3,20|C,4,21|B,2,30|D,3,31|Nord,5,50|Sud,7,52"]
)
def test_people_are_not_pooled_twice(saved, rows):
    with pytest.raises(cs.InputError, match="add up to the same cases"):
        cs.pool(saved(f"label,{CASES}|{rows}"))


def test_events_are_asked_about(saved):
    with pytest.raises(cs.InputError, match="like a subtotal"):
        read_events(saved(f"event,{CASES}|Myocarditis,3,0|Rash,2,1|Fever,1,1|Yhteensä,6,2"), (500, 500))
    with pytest.raises(cs.InputError, match="seems to count the people with the event"):
        read_events(saved("PT,Vaccine N,Vaccine events,Placebo N,Placebo events|A,30,28,3,2|B,420,400,61,60"))


PEOPLE = pl.DataFrame({"arm": ["V", "P"] * 3, "time": [90, 20, 30, 40, 80, 70], "event": [0, 1, 1, 1, 0, 0]})


@pytest.mark.parametrize("ids", [[7919, 83, 55012, 402, 99120, 31337], [f"Person {own}" for own in range(6)]])
def test_a_row_entered_twice_under_any_ids(ids):
    table = PEOPLE.with_columns(V1=pl.Series(ids))
    with pytest.raises(cs.InputError, match="'V1' could be the participants' ids"):
        cs.cohort(pl.concat([table, table[:1]]), vaccine="V")


def test_units_in_a_small_table():
    years = pl.when(pl.col("arm") == "V").then(pl.col("time") / 365.25).otherwise("time")
    with pytest.raises(cs.InputError, match="units seem to differ"):
        cs.cohort(PEOPLE.with_columns(time=years), vaccine="V")
    with pytest.raises(cs.InputError, match="'Einheit' could be the unit"):
        cs.cohort(PEOPLE.select("arm", "event", "time", Einheit=pl.Series(["Tage", "Tage", "Wochen"] * 2)), vaccine="V")
