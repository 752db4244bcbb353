"""A trial whose controls are later vaccinated. The values from R are in the validation."""

import math
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import casesplit as cs
from casesplit.cohorts.analyses import crossover as crossover_models

EIGHT = """id,entry,vaccinated_at,exit,event
1,0,0,100,0
2,0,0,70,1
3,0,50,100,0
4,0,50,80,1
5,0,,20,1
6,0,,40,1
7,0,90,100,0
8,0,0,30,1
"""
COLUMNS = {"start": "entry", "end": "exit", "vaccinated": "vaccinated", "event": "infected", "time_unit": "days"}
TRIAL = cs.synthetic(6000, shape="crossover", ve="90%", late_ve="30%", risk="40%")


def test_eight_people(cli):
    Path("t.csv").write_text(EIGHT)
    found = cli("cohort t.csv --start entry --end exit --vaccinated vaccinated_at --json").json
    assert found["ve"] == found["crossover"]["constant"]["ve"] == pytest.approx(-0.3509, abs=5e-5)
    assert found["confidence"]["lower"] == found["crossover"]["constant"]["lower"]
    assert found["disposition"]["analysed"] == {"vaccine": 3, "control": 5, "other": 0, "total": 8}


def test_dove(shared_data):
    pytest.importorskip("rdata")
    columns = {"start": "entry.time", "end": "event.time", "event": "event.status", "vaccinated": "vaccine.time"}
    result = cs.cohort(shared_data / "doveData.RData", **columns)
    constant = result.crossover.constant
    assert (constant.log_hazard_ratio, constant.se) == pytest.approx((-0.91552556, 0.04171859), abs=1e-8)
    assert result.disposition["analysed"]["vaccine"] == pytest.approx(20_000, abs=300)


@pytest.mark.parametrize("follow_up", [{"time": "exit"}, {"start": "entry", "end": "exit"}])
def test_ever_vaccinated_as_the_arm_is_a_question(follow_up):
    table = cs.synthetic(600, shape="crossover").select("entry", "exit", "infected", "vaccinated")
    table = table.with_columns(ever=(pl.col("vaccinated") <= pl.col("exit")).fill_null(False).cast(int))
    columns = {"arm": "ever", "vaccine": 1, "event": "infected", **follow_up}
    with pytest.raises(cs.InputError, match="'vaccinated' could be the time of a vaccination during follow-up"):
        cs.cohort(table, **columns)
    on_schedule = table.with_columns(vaccinated=pl.when(pl.col("ever") == 1).then("entry"))
    assert cs.cohort(cs.Source(table, ignore="vaccinated"), **columns).ve > 0
    assert "time" in follow_up or cs.cohort(on_schedule, **columns).ve > 0


def slow_log_likelihood(table, lag, intercept, slope):
    """Cox's definition with Breslow's ties, case by case."""
    entry, given, exit, ill = (table[key].cast(float).fill_null(np.inf).to_numpy() for key in table.columns)
    total = 0
    for case in np.flatnonzero(ill):
        since = exit[case] - given
        at_risk = (entry + lag < exit[case]) & (exit >= exit[case]) & ((since <= 0) | (since > lag))
        logs = np.where(since > 0, intercept + slope * np.maximum(since, 0), 0)
        total += logs[case] - np.log(np.exp(logs[at_risk]).sum()) if at_risk[case] else 0
    return total


@given(st.integers(0, 10**6), st.sampled_from([0, 0.125]))
def test_the_line_maximises_the_partial_likelihood(seed, lag):
    random = np.random.default_rng(seed)
    entry = random.random(80)
    given = entry + np.where(random.random(80) < 0.4, 0, random.exponential(size=80))
    columns = {"entry": entry, "vaccinated": given, "exit": entry + 2 * random.random(80)}
    table = pl.DataFrame({**columns, "infected": random.random(80) < 0.7})
    line = cs.cohort(table, lag=lag, **COLUMNS).crossover.linear
    top = np.array([line.intercept, line.slope])
    for step in 1e-4 * np.eye(2):
        below, above = (slow_log_likelihood(table, lag, *(top + way * step)) for way in (-1, 1))
        assert (above - below) / 2e-4 == pytest.approx(0, abs=1e-6)


def test_waning_is_recovered_where_the_plain_split_would_mislead():
    table = cs.synthetic(150_000, shape="crossover", ve="80%", late_ve="20%", risk="20%")
    result = cs.cohort(table, windows=[100, 200], **COLUMNS).crossover
    truth = 0.8 - 0.6 * result.spline.time / 365.25
    assert np.abs(result.spline.ve - truth)[5:-25].max() < 0.06
    assert [row["ve"] for row in result.windows[:2]] == pytest.approx([0.72, 0.56], abs=0.04)
    assert result.test.z > 8
    steady = cs.cohort(cs.synthetic(150_000, shape="crossover", ve="60%", risk="20%"), **COLUMNS)
    assert steady.confidence.lower < 0.6 < steady.confidence.upper < steady.crude.ve


def test_the_line_and_the_constant_cover():
    hits = np.zeros(3)
    for seed in range(150):
        found = cs.cohort(cs.synthetic(1500, shape="crossover", ve="60%", risk="40%", sites=1, seed=seed), **COLUMNS)
        line = found.crossover.linear
        hits += (
            found.cox.lower < 0.6 < found.cox.upper,
            line.lower < 0.6 < line.upper,
            line.test.two_sided_p_value > 0.05,
        )
    assert (hits >= 135).all()


def test_grouping_the_times_of_vaccination_hardly_moves_the_spline(monkeypatch):
    exact = cs.cohort(TRIAL, **COLUMNS).crossover
    assert not exact.models.groups[2]
    monkeypatch.setattr(crossover_models, "MOST_SPLINE_CELLS", 0)
    grouped = cs.cohort(TRIAL, **COLUMNS).crossover
    assert "nearby times of vaccination form" in " ".join(grouped.notes())
    assert (np.abs(grouped.spline.ve - exact.spline.ve) < 0.03 * (exact.spline.upper - exact.spline.lower)).all()


def test_the_blinded_period_is_the_ordinary_analysis_up_to_unblinding():
    blinded = cs.cohort(TRIAL, vaccine="Vaccine", lag=14, unblinded=150, **COLUMNS).crossover.blinded
    cut = TRIAL.drop("vaccinated").with_columns(
        pl.col("infected") * (pl.col("exit") <= 150), pl.col("exit").clip(0, 150)
    )
    expected = cs.cohort(cut, vaccine="Vaccine", lag=14, **COLUMNS | {"vaccinated": None}).cox
    assert vars(blinded) == pytest.approx(vars(expected))


def test_lag_and_blackout_by_hand():
    table = pl.read_csv(EIGHT.encode()).with_columns(
        away=pl.Series([None] * 7 + [25]), back=pl.Series([None] * 7 + [35])
    )
    options = {"start": "entry", "end": "exit", "vaccinated": "vaccinated_at"}
    assert cs.cohort(table, **options).totals[:2].tolist() == [[3, 2], [290, 250]]
    assert cs.cohort(table, lag=10, time_unit="days", **options).totals[:2].tolist() == [[3, 2], [230, 200]]
    result = cs.cohort(table, blackout=["away", "back"], **options)
    assert result.totals[:2].tolist() == [[2, 2], [285, 250]]
    assert "Not counted: 1 case at a time when the participant was not at risk." in result.notes()
    assert cs.cohort(table, blackout=[0, 20], **options).disposition["not_at_risk"]["total"] == 1


def test_dates_give_the_same_crossover():
    def date(days):
        return (days + 20_000).cast(pl.Date)

    dated = TRIAL.with_columns(date(pl.col("entry", "vaccinated") + 1), date(pl.col("exit")))
    expected = cs.cohort(TRIAL, lag=7, blackout=[200, 210], **COLUMNS).crossover.fields()
    found = cs.cohort(dated, lag=7, blackout=["2025-04-23", "2025-05-02"], **COLUMNS).crossover.fields()
    by_dose = cs.cohort(
        dated, lag=7, blackout=["2025-04-23", "2025-05-02"], **COLUMNS | {"start": None, "dose": "entry"}
    )
    assert found["linear"].slope == by_dose.crossover.linear.slope == pytest.approx(expected["linear"].slope)
    assert vars(found["constant"]) == pytest.approx(vars(expected["constant"]))


def test_it_says_what_cannot_be_identified():
    # Every control is vaccinated at time 10, before any case: the two groups then differ only by the slope.
    table = pl.DataFrame({"vaccinated": [0, 10] * 20, "exit": np.arange(40) // 2 + 11, "infected": [1, 1, 1, 0] * 10})
    result = cs.cohort(table.with_columns(entry=0), **COLUMNS)
    assert math.isnan(result.ve)
    assert math.isnan(result.crossover.linear.intercept)
    assert result.crossover.linear.slope == pytest.approx(result.crossover.linear.slope_se * result.crossover.test.z)
    assert (result.to_dict()["crossover"]["identified"], result.crossover.spline) == (False, None)
    assert "cannot identify VE itself" in " ".join(result.notes())
    with pytest.raises(cs.InputError, match="cannot identify VE"):
        cs.cohort(table.with_columns(entry=0, vaccinated=0), **COLUMNS)


def test_with_no_case_after_the_vaccine_the_limit_is_finite():
    spared = TRIAL.with_columns(pl.col("infected") * pl.col("vaccinated").is_null())
    result = cs.cohort(spared, **COLUMNS)
    assert (result.ve, result.confidence.upper, result.cox.method) == (1, 1, "profile likelihood")
    assert 0.98 < result.confidence.lower < 1
    assert "cannot identify how efficacy changes" in result.summary()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"vaccinated": pl.col("vaccinated").is_not_null().cast(int)}, {}, "like a flag"),
        (
            {"vaccinated": pl.when(arm="Placebo").then("vaccinated")},
            {"vaccine": "Vaccine"},
            "no time of vaccination",
        ),
        ({}, {"timescale": "follow-up"}, "only calendar time"),
        ({}, {"risk_at": 90}, "participants change arm"),
        ({}, {"poisson": True}, "only a Cox model"),
        ({}, {"windows": 900}, "follow-up runs from 0 to"),
    ],
)
def test_refusals(change, options, message):
    with pytest.raises(cs.InputError, match=message):
        cs.cohort(TRIAL.with_columns(**change), **COLUMNS | options)


def test_the_blinded_period_ends_with_the_last_crossover_for_those_who_never_cross():
    some = TRIAL.with_columns(pl.when((pl.col("arm") == "Vaccine") | (pl.col("site") > 1)).then("vaccinated"))
    last = some.filter(pl.col("vaccinated") + 14 < pl.col("exit"))["vaccinated"].max()
    found, expected = (cs.cohort(some, lag=14, **COLUMNS, **end).crossover for end in ({}, {"unblinded": last}))
    assert found.blinded == expected.blinded
    assert found.blinded != cs.cohort(some, lag=14, unblinded=10_000, **COLUMNS).crossover.blinded


@pytest.mark.parametrize("never", [math.inf, "Inf", "never"])
def test_never_may_be_written_out(never):
    times = pl.col("vaccinated").cast(pl.String if isinstance(never, str) else pl.Float64).fill_null(never)
    assert cs.cohort(TRIAL.with_columns(times), **COLUMNS).cox == cs.cohort(TRIAL, **COLUMNS).cox


@pytest.mark.parametrize("vaccinees_too", [True, False])
def test_a_crossover_is_known_by_its_cells_under_any_heading(vaccinees_too):
    times = pl.when((pl.col("arm") != "Vaccine") | vaccinees_too).then("vaccinated").alias("xt")
    table, columns = TRIAL.with_columns(times).drop("vaccinated").sort("arm"), COLUMNS | {"vaccinated": None}
    for rows in (table, table.reverse()):
        assert "they alone have times in 'xt'" in cs.cohort(rows, vaccine="Vaccine", **columns).summary()


def test_rows_split_at_vaccination_lead_with_the_cox_model_even_without_ids():
    when = pl.col("vaccinated").fill_null(10_000)
    before = TRIAL.select(
        "entry", arm=0, exit=pl.min_horizontal("exit", when), infected=pl.col("infected") * (pl.col("exit") <= when)
    )
    after = TRIAL.select("exit", "infected", entry=when, arm=1)
    rows = pl.concat([before, after], how="diagonal_relaxed").filter(pl.col("exit") > pl.col("entry"))
    found = cs.cohort(rows, vaccine=1, **COLUMNS | {"vaccinated": None})
    assert found.ve == pytest.approx(cs.cohort(TRIAL, **COLUMNS).ve)


def test_the_conclusion_says_when_nothing_can_be_identified():
    table = {"entry": [0] * 4, "exit": [30, 40, 50, 50], "vaccinated": [10] * 4, "infected": [1, 1, 0, 0]}
    assert "the data cannot identify efficacy" in cs.cohort(table, **COLUMNS).summary()
