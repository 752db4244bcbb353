"""Entry and exit, several rows for a person, seasons, and the figure that leads."""

import datetime
import math
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import casesplit as cs

ENTRIES = """id,arm,entry,exit,event
1,v,0,50,1
2,v,10,100,0
3,v,40,100,0
4,v,60,100,0
5,p,0,20,1
6,p,5,70,1
7,p,30,100,0
8,p,55,90,1
"""
NUMBERS = {"vaccine": "v", "start": "entry", "end": "exit", "time_unit": "days"}


@pytest.fixture
def run(cli):
    def on(text, options=""):
        Path("t.csv").write_text(text, "utf-8")
        return cli(f"cohort t.csv --json --vaccine v --start entry --end exit {options}")

    return on


def test_entry_and_exit_as_numbers(run):
    found = run(ENTRIES, "--timescale calendar").json
    assert found["cox"]["ve"] == pytest.approx(0.7306, abs=5e-5)
    assert (found["vaccine_time"], found["control_time"]) == (240, 190)
    assert run(ENTRIES).json == found
    assert run(ENTRIES.replace(",", ";").replace(";10;", ";9,5;")).json["vaccine_time"] == 240.5


def test_the_follow_up_clock_runs_from_each_entry():
    table = pl.read_csv(ENTRIES.encode())
    timed = table.select("arm", "event", time=pl.col("exit") - pl.col("entry"))
    assert cs.cohort(table, timescale="follow-up", **NUMBERS).cox == cs.cohort(timed, vaccine="v").cox


def test_dates_include_their_first_day():
    table, first = pl.read_csv(ENTRIES.encode()), pl.lit(datetime.date(2030, 1, 1))
    dated = table.with_columns(
        entry=first + pl.duration(days=pl.col("entry") + 1), exit=first + pl.duration(days="exit")
    )
    for lag in (0, 20):
        numbers, dates = (cs.cohort(each, lag=lag, **NUMBERS) for each in (table, dated))
        assert (dates.totals.tolist(), dates.cox) == (numbers.totals.tolist(), numbers.cox)
    assert cs.cohort(dated, day_count="elapsed", **NUMBERS).totals[1].tolist() == [236, 186]


@given(st.integers(0, 10**6), st.sampled_from(["calendar", "follow-up"]), st.sampled_from([0, 0.3]))
def test_splitting_and_shuffling_rows_changes_nothing(seed, timescale, lag):
    random = np.random.default_rng(seed)
    entry, length = random.normal(size=40), random.exponential(size=40) + 0.01
    people = {"id": range(40), "arm": ["v", "p"] * 20, "event": random.random(40) < 0.6, "age": random.random(40)}
    table = pl.DataFrame({**people, "entry": entry, "exit": entry + length})
    middle = entry + length * random.random(40)
    split = pl.concat([table.with_columns(exit=middle, event=False), table.with_columns(entry=middle)])
    options = {"timescale": timescale, "lag": lag, "covariates": "age", **NUMBERS}
    one, two = (cs.cohort(each, **options) for each in (table, split.sample(fraction=1, shuffle=True, seed=seed)))
    assert two.totals == pytest.approx(one.totals)
    assert vars(two.adjusted_cox) == pytest.approx(vars(one.adjusted_cox), nan_ok=True)
    assert two.incidence.at([0.4, 0.7]).risk == pytest.approx(one.incidence.at([0.4, 0.7]).risk, nan_ok=True)


def test_a_gap_is_not_at_risk(run):
    text = ENTRIES.replace("2,v,10,100,0", "2,v,10,15,0\n2,v,75,100,0")
    found, apart = run(text).json, run(text.replace("2,v,75", "9,v,75")).json
    assert (found["vaccine_time"], found["vaccine_participants"], found["cox"]) == (180, 4, apart["cox"])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (ENTRIES + "2,v,99,120,0\n", "", "rows 3 and 10 overlap in time, and both have the id '2'"),
        (ENTRIES + "2,v,10,100,0\n", "", "rows 3 and 10 overlap"),
        (ENTRIES + "2,v,0,5,0\n2,v,20,30,0\n", "", "rows 3 and 11 overlap"),
        (ENTRIES + "9,v,30,20,0\n", "", "row 10, column 'exit' is '20'; follow-up cannot end before it starts"),
        (ENTRIES + "9,v,,20,0\n", "", "row 10, column 'entry' is empty"),
        (ENTRIES + "9,v,0,2021-01-01,0\n", "", "it must be a number"),
        (ENTRIES + "1,v,50,70,1\n", "", "more than one case; say --episodes"),
        (ENTRIES, "--cut 2021-01-01", "a data cut needs dates"),
        (ENTRIES, "--by arm", "'arm' is the column of arms"),
        (ENTRIES, "--refractory 3", "give --episodes"),
        (ENTRIES, "--blackout 30", "give its start and its end"),
        (ENTRIES, "--blackout 30 20", "ends before it starts"),
        (ENTRIES, "--blackout soon 20", "neither a number nor a column"),
    ],
)
def test_refusals(run, text, options, message):
    assert message in run(text, options).refusal


def test_time_after_a_case_is_pointed_out(run):
    found = run(ENTRIES + "1,v,60,70,0\n").json
    assert (found["vaccine_time"], any("after a participant's case" in note for note in found["notes"])) == (250, True)


def test_a_day_that_ends_one_row_and_starts_the_next_counts_once(run):
    text = "id,arm,entry,exit,event\n1,v,2030-01-01,2030-01-10,0\n"
    text += "1,v,2030-01-10,2030-01-20,1\n2,p,2030-01-01,2030-01-20,1\n"
    assert run(text).json["vaccine_time"] == 20
    assert "overlap" in run(text.replace("v,2030-01-10", "v,2030-01-09")).refusal


def two_seasons():
    """Shaped like AReSVi's: the second season has a ratio of 1:2."""
    cells = [(1, "v", 10, 12469), (1, "p", 48, 12498), (2, "v", 20, 4991), (2, "p", 91, 10031)]
    frames = (
        pl.DataFrame({"id": np.arange(size) + 20_000 * (arm == "p"), "event": np.arange(size) < cases}).with_columns(
            season=season, arm=pl.lit(arm), time=1
        )
        for season, arm, cases, size in cells
    )
    return pl.concat(frames)


def test_the_stratified_figure_leads():
    table = two_seasons()
    for result in (
        cs.cohort(table, vaccine="v", season="season", level="97.5%"),
        cs.cohort(table.drop("id"), vaccine="v", strata="season", level="97.5%"),
        cs.cohort(table.drop("id", "time"), vaccine="v", strata="season", level="97.5%"),
    ):
        found = result.to_dict()
        limits = [found["ve"], found["confidence"]["lower"], found["confidence"]["upper"]]
        assert limits == pytest.approx([0.670, 0.479, 0.799], abs=5e-4)
        assert found["crude"]["ve"] == pytest.approx(0.722, abs=5e-4)
        assert (
            "67.0% (97.5% confidence interval 47.9% to 79.9%; exact method, stratified by season)" in result.summary()
        )
        assert result.to_frame()["ve"][0] == found["ve"]


def test_each_season_has_its_row():
    found = cs.cohort(two_seasons(), vaccine="v", season="season").to_dict()
    assert [(row["label"], row["vaccine_cases"], row["control_cases"]) for row in found["subgroups"]] == [
        ("1", 10, 48),
        ("2", 20, 91),
    ]
    assert found["vaccine_participants"] == 12469
    with pytest.raises(cs.InputError, match="several rows in one season"):
        cs.cohort(two_seasons().with_columns(season=1), vaccine="v", season="season")


def test_people_who_change_arm_are_compared_on_calendar_time():
    table = cs.synthetic(4000, shape="seasons", risk="30%")
    options = {"vaccine": "Vaccine", "start": "start_date", "end": "end_date", "event": "infected"}
    result = cs.cohort(table, **options)
    assert result.ve == result.cox.ve == pytest.approx(cs.cohort(table, season="season", **options).cox.ve)
    with pytest.raises(cs.InputError, match="only calendar time"):
        cs.cohort(table, timescale="follow-up", **options)


def test_follow_up_has_a_limit():
    table = cs.synthetic(2000, risk="40%")
    last = pl.min_horizontal("end_date", pl.col("dose_date") + pl.duration(days=100))
    shorter = table.with_columns(end_date=last, onset_date=pl.when(pl.col("onset_date") <= last).then("onset_date"))
    limited, expected = (
        cs.cohort(table, vaccine="Vaccine", follow_up_limit=100.9),
        cs.cohort(shorter, vaccine="Vaccine"),
    )
    assert (limited.totals.tolist(), limited.cox) == (expected.totals.tolist(), expected.cox)
    assert limited.blinded().equals(expected.blinded())


def test_only_concurrent_people_are_compared():
    table, first = cs.synthetic(2000, risk="40%"), datetime.date(2030, 2, 1)
    result = cs.cohort(table, vaccine="Vaccine", dosed_from=first)
    later = table.filter(pl.col("dose_date") >= first)
    assert result.totals.tolist() == cs.cohort(later, vaccine="Vaccine").totals.tolist()
    assert result.disposition["not_concurrent"]["total"] == len(table) - len(later)


def test_robust_poisson_on_risks_has_the_variance_of_two_binomials():
    event = np.repeat([1, 0, 1, 0], [15, 1342, 29, 1298])
    table = pl.DataFrame({"arm": np.repeat([1, 0], [1357, 1327]), "event": event, "time": 90 - 40 * event})
    model = cs.cohort(table, vaccine=1, poisson=True, offset="none").poisson
    assert model.se == pytest.approx(math.sqrt(1 / 15 - 1 / 1357 + 1 / 29 - 1 / 1327))
    assert [round(100 * value, 1) for value in (model.ve, model.lower, model.upper)] == [49.4, 6.1, 72.8]


def test_a_table_with_no_times_compares_risks():
    table = pl.DataFrame({"arm": np.repeat([1, 0], 10), "event": np.repeat([1, 0, 1, 0], [2, 8, 8, 2])})
    found = cs.cohort(table, vaccine=1).to_dict()
    assert [found["ve"], found["confidence"]["lower"], found["confidence"]["upper"]] == pytest.approx(
        [0.75, 0.279, 0.931], abs=5e-4
    )
    assert (found["vaccine_time"], found["cox"]["ve"]) == (None, None)


def test_the_test_of_interaction_keeps_its_size_and_finds_a_difference():
    def chance(seed, ratios=(0.5, 0.5, 0.5)):
        random = np.random.default_rng(seed)
        arm, group = random.integers(0, 2, 600), random.integers(0, 3, 600)
        time = random.exponential(1 / np.where(arm, np.take(ratios, group), 1) / (1 + group))
        table = {"arm": arm, "group": group, "time": np.minimum(time, 0.5), "event": time < 0.5}
        return cs.cohort(pl.DataFrame(table), vaccine=1, by="group").interactions["group"].p_value

    assert 2 <= sum(chance(seed) < 0.05 for seed in range(200)) <= 18
    assert chance(0, (0.5, 1.5, 0.1)) < 1e-4
    assert chance(0, (1e-9, 1, 1)) < 1e-4
