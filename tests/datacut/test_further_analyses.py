"""`run` takes every analysis that `cohort` has, and gives the same figures in its results and its reports."""

import datetime
import html
import json

import polars as pl
import pytest

import casesplit as cs
from casesplit.core.result import unwrapped

START, CUT = datetime.date(2030, 1, 1), "2030-11-30"
INTERVALS = {"start": "entry", "end": "exit", "event": "infected"}
# Each shape of `synthetic`, with its keys of [data], its key in the JSON, and a title that its reports must have.
SHAPES = {
    "crossover": (
        INTERVALS | {"vaccinated": "vaccinated", "lag": 14, "blackout": ["2030-08-01", "2030-08-10"]},
        "crossover",
        "Efficacy by time since vaccination",
    ),
    "episodes": (
        {"start": "start", "end": "end", "event": "episode", "episodes": True, "refractory": 14},
        "episodes",
        "Mean cumulative episodes",
    ),
    "seasons": (
        {"start": "start_date", "end": "end_date", "event": "infected", "season": "season"},
        "subgroups",
        "season (interaction p",
    ),
    "strains": (
        {"end": "end_date", "strain": "strain", "waning": True, "risk_at": 180, "poisson": True, "covariates": "age"},
        "strains",
        "Cumulative incidence by strain",
    ),
    "clusters": ({"end": "end_date", "cluster": "site"}, "clusters", "Incidence in each cluster"),
}


def people(shape):
    """With dates for the days of those shapes that have none."""
    table = cs.synthetic(1500, shape=shape, ve=0.6, risk=0.3, sites=16, seed=5)
    days = {"crossover": ["entry", "vaccinated", "exit"], "episodes": ["start", "end"]}.get(shape, [])
    return table.with_columns((pl.lit(START) + pl.duration(days=pl.col(name))).alias(name) for name in days)


def plan_of(folder, shape, table=None, **data):
    (people(shape) if table is None else table).write_csv(folder / "people.csv")
    data = {"table": "people.csv", "vaccine": "Vaccine", **SHAPES[shape][0], **data}
    return cs.Plan(folder, null_ve="0%", target_ve="60%", looks=[50], data=data)


def closed(plan, name="cuts", cut=CUT, **options):
    cs.run(plan, cut=cut, folder=plan.folder / name, **{"formats": "none"} | options)
    return json.loads((plan.folder / name / "closed/results.json").read_text())["endpoints"][0]


@pytest.mark.parametrize("shape", SHAPES)
def test_the_figures_are_those_of_cohort(tmp_path, shape):
    plan, cut = plan_of(tmp_path, shape), "2031-06-30" if shape == "seasons" else CUT
    endpoint = closed(plan, cut=cut, formats="html")
    alone = cs.cohort(tmp_path / "people.csv", vaccine="Vaccine", null="0%", cut=cut, **SHAPES[shape][0])
    assert endpoint["decision"] == "success"
    limits = alone.ve, alone.confidence.lower, alone.confidence.upper
    assert [endpoint["estimate"][key] for key in ("ve", "lower", "upper")] == pytest.approx(limits)
    _, key, title = SHAPES[shape]
    expected = {name: value for name, value in alone.to_dict().items() if name in unwrapped(alone).further_fields()}
    assert key in expected
    assert {name: endpoint[name] for name in expected} == expected
    reports = list((tmp_path / "cuts/closed").glob("*-report-*.html"))
    assert reports
    assert all(title in html.unescape(report.read_text("utf-8")) for report in reports)
    assert title not in next((tmp_path / "cuts/open").glob("*.html")).read_text("utf-8")
    assert cs.verify(tmp_path / "cuts").agrees


def test_a_window_that_follow_up_has_not_reached_is_left_for_later(tmp_path):
    endpoint = closed(plan_of(tmp_path, "crossover", windows=[60, 900]))
    assert [window["end"] for window in endpoint["crossover"]["windows"]][:-1] == [60]


def test_a_review_of_safety_has_none_of_them(tmp_path):
    assert "strains" not in closed(plan_of(tmp_path, "strains"), safety_only=True)


def test_a_second_episode_is_no_change_to_the_first(tmp_path):
    plan = plan_of(tmp_path, "episodes").changed(looks=[100, 300])
    closed(plan, cut="2030-04-30")
    closed(plan)
    assert json.loads((tmp_path / "cuts/closed/results.json").read_text())["changes"] == []


@pytest.mark.parametrize("shape", ["crossover", "clusters"])
def test_a_rehearsal_reads_nothing_that_tells_the_arms(tmp_path, shape):
    with_arms = closed(plan_of(tmp_path, shape), "one", rehearse=True)
    blinded = people(shape).drop("arm", "vaccinated", strict=False)
    assert closed(plan_of(tmp_path, shape, blinded), "other", rehearse=True) == with_arms
    assert with_arms["estimate"]["lower"] < 0 < with_arms["estimate"]["upper"]
    assert shape in with_arms


def test_the_dates_of_a_crossover_must_cover_the_vaccine_arm(tmp_path):
    only_controls = people("crossover").with_columns(pl.when(pl.col("arm") == "Placebo").then("vaccinated"))
    with pytest.raises(cs.InputError, match="most of the vaccine arm never had the vaccine"):
        closed(plan_of(tmp_path, "crossover", only_controls))


def test_a_cluster_must_be_what_was_randomised(tmp_path):
    with pytest.raises(cs.InputError, match="a cluster of 'age' holds both arms"):
        closed(plan_of(tmp_path, "clusters", cluster="age"))
