"""Subgroups, populations, further tables and charts."""

import datetime
import json
from pathlib import Path

import polars as pl
import pytest

import casesplit as cs
from casesplit.charts.export import render

TRIAL = cs.synthetic(3000, risk="15%", sites=4)
OPTIONS = {"vaccine": "Vaccine", "lag": 7, "strata": "site"}
COUNTS = ["vaccine_cases", "control_cases", "vaccine_time", "control_time"]


def test_everything_that_analyze_gives():
    found = cs.cohort(TRIAL, prior="jeffreys", level="90%", null="-10%", vaccine="Vaccine", lag=7).to_dict()
    cases, time = [found[key] for key in COUNTS[:2]], [found[key] for key in COUNTS[2:]]
    people = found["vaccine_participants"], found["control_participants"]
    expected = cs.analyze(*cases, time=time, participants=people, prior="jeffreys", level="90%", null="-10%").to_dict()
    del expected["two_sided_p_no_effect"]  # given for published counts alone
    assert set(expected.pop("notes")) <= set(found["notes"])
    assert {key: found[key] for key in expected} == expected


@pytest.mark.parametrize("timescale", ["follow-up", "calendar"])
def test_subgroups_and_populations_are_the_analyses_of_their_rows(timescale):
    options = {**OPTIONS, "timescale": timescale}
    found = cs.cohort(TRIAL, by="sex", population=["all", "prior_infection=N & sex=F"], **options).to_dict()
    women = TRIAL.filter(sex="F")
    for part, rows in ((found["subgroups"][0], women), (found["populations"][1], women.filter(prior_infection="N"))):
        alone = cs.cohort(rows, **options).to_dict()
        assert [part[key] for key in COUNTS] == [alone[key] for key in COUNTS]
        assert part["credible"] == pytest.approx(alone["credible"])
        assert part["cox"]["se"] == pytest.approx(alone["cox"]["se"])


def test_looks_are_the_analyses_at_their_dates():
    looks = cs.cohort(TRIAL, **OPTIONS).looks(["2030-08-01", datetime.date(2030, 5, 1)])
    assert (looks.columns, looks["date"].is_sorted()) == (["date", *COUNTS], True)
    for date, *counts in looks.iter_rows():
        assert counts == cs.cohort(TRIAL, cut=date, **OPTIONS).totals[:2].ravel().tolist()
    with pytest.raises(cs.InputError, match="after the data cut"):
        cs.cohort(TRIAL, cut="2030-06-01", **OPTIONS).looks("2030-08-01")


@pytest.mark.parametrize("cut", ["2030-03-01", "2030-09-01", None])
def test_the_blinded_table_holds_the_totals_and_nothing_of_the_arms(cut):
    result = cs.cohort(TRIAL, cut=cut, **OPTIONS)
    table = result.blinded()
    assert table.columns == ["enrolment_date", "start_date", "case_date", "end_date", "cut_date"]
    days = (pl.coalesce("case_date", "end_date", "cut_date") - pl.col("start_date")).dt.total_days()
    days = (days + 1).clip(0)
    assert [table["case_date"].count(), table.select(days.sum()).item()] == result.totals[:2].sum(axis=1).tolist()
    assert len(table) == len(TRIAL) - result.disposition["dosed_after_cut"]["total"]
    shuffled = TRIAL.sample(fraction=1, shuffle=True, seed=1).with_columns(arm=TRIAL["arm"])
    assert cs.cohort(shuffled, cut=cut, **OPTIONS).blinded().equals(table)


def test_forecast_reads_the_blinded_table_with_no_lag():
    result = cs.cohort(TRIAL, vaccine="Vaccine", cut="2030-03-01")
    forecast = cs.forecast(cs.Plan(target_ve=0.6), result.blinded(), participants=len(TRIAL))
    assert (forecast.cut, forecast.cases) == (datetime.date(2030, 3, 1), result.totals[0].sum())


def test_files_are_written_together_or_not_at_all(cli):
    assert cli("synthetic t.csv --participants 2000").status == 0
    before = Path("t.csv").read_bytes()
    command = "cohort t.csv --vaccine Vaccine --looks l.csv --look-dates 2030-06-01 --curves c.parquet"
    assert "folder" in cli(f"{command} --blinded b.csv --output none/o.csv").refusal
    assert "an input" in cli(f"{command} --blinded t.csv").refusal
    assert "twice" in cli(f"{command} --output l.csv").refusal
    assert "exists" in cli("synthetic t.csv").refusal
    assert ([path.name for path in Path().iterdir()], Path("t.csv").read_bytes()) == (["t.csv"], before)
    assert cli(f"{command} --blinded b.csv --output o.xlsx --by sex --waning --risk-at 90").status == 0
    assert sorted(path.name for path in Path().iterdir()) == ["b.csv", "c.parquet", "l.csv", "o.xlsx", "t.csv"]


@pytest.mark.parametrize(
    "table",
    [
        cs.synthetic(3000, risk="15%", shape="continuous"),
        cs.synthetic(3000, ve="100%", shape="time"),
        cs.synthetic(50, risk=1e-9, shape="time"),
        pl.DataFrame({"arm": ["Vaccine", "P"] * 2, "days": [1, 1, 1, 1], "infected": [1] * 4, "sex": list("FMFM")}),
    ],
    ids=["ordinary", "no vaccine case", "no case", "all ill at once"],
)
def test_every_display_works_and_names_nobody(table):
    result = cs.cohort(table, vaccine="Vaccine", time="days", event="infected", by="sex", waning=True, risk_at=1)
    charts = [render(cs.plot(result, name), ".svg").decode() for name in ("forest", "incidence", "waning")]
    shown = [str(result), result._repr_html_(), result.to_csv(), result.to_json(), *result.methods(), *charts]
    assert not any("SYN-" in text or "NaN" in text for text in shown)
    assert json.loads(result.to_json())["vaccine_cases"] == table.filter(arm="Vaccine")["infected"].sum()
    assert "Number at risk" in charts[1]


def test_a_chart_does_not_grow_with_the_trial():
    table = cs.synthetic(100_000, risk="30%", shape="continuous")
    chart = cs.plot(cs.cohort(table, vaccine="Vaccine", time="days", event="infected"))
    assert len(json.dumps(chart.to_dict(validate=False))) < 700_000


def test_synthetic_data_says_so_and_repeats():
    assert TRIAL.equals(cs.synthetic(3000, risk="15%", sites=4))
    assert TRIAL["study"].unique().to_list() == ["SYNTHETIC"]
    interval = cs.cohort(cs.synthetic(200_000, ve="60%"), vaccine="Vaccine", level="99.9%").confidence
    assert interval.lower < 0.6 < interval.upper


@pytest.mark.parametrize(
    "options", [{}, {"strata": "site"}, {"strata": "site", "prior": "sceptical", "thresholds": 0.5}]
)
def test_each_subgroup_has_the_figures_of_its_own_rows(options):
    table = cs.synthetic(3000, sites=4).with_columns(part=pl.int_range(3000) % 23)
    rows = cs.cohort(table, vaccine="Vaccine", by="part", **options).to_dict()["subgroups"]
    assert {0, 1} <= {row["vaccine_cases"] for row in rows}
    for row in rows:
        alone = cs.cohort(table.filter(pl.col("part") == int(row["label"])), vaccine="Vaccine", **options).to_dict()
        for key in ("ve", "credible", "confidence", "p_value", "posterior_mean", "prob_above_null", "fda_rule"):
            assert row[key] == pytest.approx(alone[key]), key
