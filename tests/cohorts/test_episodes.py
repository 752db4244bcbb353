"""Repeated episodes and strains. The values from R are in the validation."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import casesplit as cs

ROWS = {"vaccine": "Vaccine", "start": "start", "end": "end", "event": "episode", "episodes": True}
COUNTS = {"vaccine": "Vaccine", "time": "days", "count": "episodes"}


def counted(arm, episodes, days, **options):
    table = pl.DataFrame({"arm": np.where(arm, "Vaccine", "Placebo"), "episodes": episodes, "days": days})
    return cs.cohort(table, **COUNTS | options)


def test_rows_and_counts_give_one_negative_binomial_and_it_leads():
    rows, counts = (cs.synthetic(3000, shape=shape) for shape in ("episodes", "counts"))
    found, expected = cs.cohort(rows, **ROWS).to_dict(), cs.cohort(counts, **COUNTS).to_dict()
    model = found["negative_binomial"]
    assert model == pytest.approx(expected["negative_binomial"])
    assert (found["ve"], found["confidence"]["lower"], found["p_value"]) == (
        model["ve"],
        model["lower"],
        model["p_value"],
    )
    assert found["episodes"]["distribution"] == expected["episodes"]["distribution"]
    assert found["vaccine_participants"] == counts.filter(arm="Vaccine").height
    assert found["episodes"]["first_episode"]["control_cases"] == (counts.filter(arm="Placebo")["episodes"] > 0).sum()


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from([0.05, 1, 8]), st.sampled_from([1, 30]))
def test_the_negative_binomial_maximises_its_likelihood(seed, dispersion, rate):
    random = np.random.default_rng(seed)
    arm, days = np.arange(200) % 2, random.random(200) + 0.2
    episodes = random.poisson(rate * days * random.gamma(1 / dispersion, dispersion, 200))
    fit = counted(arm, episodes, days).negative_binomial

    def depth(constant, log_ratio, k):
        means = days * np.exp(constant + log_ratio * arm)
        counts = stats.nbinom(1 / k, 1 / (1 + k * means)) if k else stats.poisson(means)
        return -counts.logpmf(episodes).sum()

    ours = optimize.minimize_scalar(depth, args=(fit.log_rate_ratio, fit.dispersion))
    best = optimize.minimize(
        lambda x: depth(*x), [math.log(rate), 0, dispersion], bounds=[(-9, 9), (-9, 9), (1e-4, 99)]
    )
    assert ours.fun <= best.fun + 1e-7


def test_with_no_overdispersion_the_model_is_poissons():
    result = counted(np.arange(200) % 2, np.tile([2, 1, 3, 1], 50), np.ones(200))
    fit = result.negative_binomial
    assert (fit.dispersion, fit.ve, fit.se) == pytest.approx((0, 0.6, math.sqrt(1 / 100 + 1 / 250)))
    assert "no overdispersion" in " ".join(result.notes())


def test_with_no_vaccine_episode_the_limits_allow_for_the_spread():
    table = cs.synthetic(400, shape="episodes", ve="100%")
    result = cs.cohort(table, **ROWS)
    for model in (result.negative_binomial, result.andersen_gill):
        assert (model.ve, model.upper, model.method) == (1, 1, "profile likelihood")
        assert 0.9 < model.lower < 1 - 1.92 / result.totals[0, 1] * 0.9
    assert result.episodes.mean_cumulative.upper[0].min() > 0
    assert cs.cohort(table.with_columns(episode=0), **ROWS).to_dict()["negative_binomial"]["ve"] is None


def test_intervals_cover_where_the_plain_split_does_not():
    hits = np.zeros(4)
    for seed in range(150):
        result = cs.cohort(cs.synthetic(400, shape="episodes", ve="50%", risk="98%", sites=1, seed=seed), **ROWS)
        limits = result.confidence, result.andersen_gill, result.crude.confidence
        means = result.episodes.at(200)
        hits[:3] += [each.lower < 0.5 < each.upper for each in limits]
        hits[3] += abs(means.mean[1, 0] - 2 * means.mean[0, 0]) < 1.96 * math.hypot(means.se[1, 0], 2 * means.se[0, 0])
    assert (hits[[0, 1, 3]] >= 135).all()
    assert hits[2] < 120


def test_the_time_after_an_episode_by_hand():
    # The episodes at 15 and 20 fall within 10 of that at 10. They do not prolong the wait, so that at 22 counts.
    times = {"start": [0, 10, 15, 20, 22, 0], "end": [10, 15, 20, 22, 40, 40], "episode": [1, 1, 1, 1, 0, 1]}
    table = pl.DataFrame({"id": [1] * 5 + [2], "arm": ["Vaccine"] * 5 + ["Placebo"], **times})
    result = cs.cohort(table.reverse(), refractory=10, time_unit="days", **ROWS)
    assert result.totals.tolist() == [[2, 1], [20, 40], [1, 1]]
    assert result.disposition["not_at_risk"]["total"] == 2
    assert result.episodes.at([21, 40]).mean.tolist() == [[1, 2], [0, 1], [-1, -1]]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"episodes": pl.col("episodes") / 2}, {}, "whole number of episodes"),
        ({"episodes": -pl.col("episodes")}, {}, "whole number of episodes"),
        ({}, {"lag": 7}, "does not say when"),
        ({}, {"risk_at": 90}, "needs the time of each case"),
        ({}, {"count": None, "event": "episodes"}, "goes under count="),
        ({}, {"count": None, "event": "episodes", "episodes": True}, "start="),
    ],
)
def test_refusals(change, options, message):
    with pytest.raises(cs.InputError, match=message):
        cs.cohort(cs.synthetic(200, shape="counts").with_columns(**change), **COUNTS | options)


def test_each_strain_is_the_analysis_of_its_own_cases():
    table = cs.synthetic(4000, shape="strains", risk="30%")
    options = {"vaccine": "Vaccine", "lag": 7, "strata": "site", "covariates": "age"}
    result = cs.cohort(table, strain="strain", risk_at=200, **options)
    found = result.to_dict()
    assert [row["label"] for row in found["strains"]] == ["A", "B", "(untyped)"]
    assert sum(row["control_cases"] for row in found["strains"]) == found["control_cases"]
    assert (
        found["sieve"]["untyped_cases"] == found["strains"][2]["vaccine_cases"] + found["strains"][2]["control_cases"]
    )
    own = pl.col("strain").eq_missing("A")
    censored = table.with_columns(
        end_date=pl.coalesce("onset_date", "end_date"), onset_date=pl.when(own).then("onset_date")
    )
    alone = cs.cohort(censored, **options)
    assert found["strains"][0]["cox"] == pytest.approx(vars(alone.adjusted_cox))
    assert (found["strains"][0]["ve"], found["strains"][0]["lower"]) == pytest.approx(
        (alone.ve, alone.confidence.lower)
    )
    assert sum(each.risk for each in result.strains.at(200).values()) == pytest.approx(result.incidence.at(200).risk)


def test_the_exact_test_of_strains_is_fishers_and_leaves_out_the_untyped():
    strain = ["A"] * 9 + ["B"] * 2 + ["Unknown", "NA", None] + ["A"] * 3 + ["B"] * 8 + ["not typed"]
    table = pl.DataFrame({"arm": [0] * 14 + [1] * 12, "strain": strain, "time": range(1, 27), "event": 1})
    sieve = cs.cohort(table, vaccine=1, strain="strain").sieve
    assert (sieve.p_value, sieve.untyped_cases) == (pytest.approx(stats.fisher_exact([[9, 2], [3, 8]]).pvalue), 4)
    assert cs.cohort(table.with_columns(strain=None), vaccine=1, strain="strain").to_dict()["sieve"]["p_value"] is None


def onsets(rows):
    """The same follow-up as a row for each onset, with the person's entry and exit in each."""
    whole = rows.with_columns(
        onset=pl.when(pl.col("episode") == 1).then("end"),
        start=pl.min("start").over("id"),
        end=pl.max("end").over("id"),
    )
    return whole.filter((pl.col("episode") == 1) | pl.col("id").is_first_distinct()).drop("episode")


def dated(table):
    return table.with_columns((pl.col("^(start|end|onset)$") + 22_000).cast(pl.Int32).cast(pl.Date))


@pytest.mark.parametrize(
    "options", [{}, {"lag": 30, "refractory": 14}, {"cut": "2030-10-01", "strata": "site"}, {"follow_up_limit": 100}]
)
@pytest.mark.parametrize("first", ["start", "dose"])
def test_a_row_for_each_onset_is_the_same_as_intervals(first, options):
    rows, common = cs.synthetic(600, shape="episodes"), {"timescale": "follow-up", **options}
    expected = cs.cohort(dated(rows), **ROWS, **common).to_dict()
    table = dated(onsets(rows)).sample(fraction=1, shuffle=True, seed=1)
    columns = {first: "start", "onset": "onset", "end": "end"}
    found = cs.cohort(table, vaccine="Vaccine", episodes=True, **columns, **common).to_dict()
    for key in ("andersen_gill", "negative_binomial", "vaccine_time", "control_cases", "control_participants"):
        assert found[key] == pytest.approx(expected[key]), key
    assert found["cox"]["se"] == pytest.approx(expected["cox"]["se"])
    assert found["episodes"]["averted_per_1000"] == pytest.approx(expected["episodes"]["averted_per_1000"])
    assert sum(row["total"] for row in found["disposition"].values()) == len(table)


ONSETS = {"id": [1, 1, 2, 3], "arm": list("vvcc"), "start": [0] * 4, "onset": [10, 30, -5, None], "end": [50] * 4}
BY_ONSET = {"vaccine": "v", "episodes": True, "dose": "start", "onset": "onset", "end": "end"}


def test_time_after_an_onset_counts_even_if_the_onset_does_not():
    result = cs.cohort(dated(pl.DataFrame(ONSETS)), **BY_ONSET, lag=20)
    assert result.totals.tolist() == [[1, 0], [31, 62], [1, 2]]
    open_ended = dated(pl.DataFrame(ONSETS | {"end": [None, None, 50, None]}))
    assert cs.cohort(open_ended, **BY_ONSET, ongoing=True, cut="2030-06-04").totals[1].tolist() == [70, 121]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"end": [17, 37, 50, 50]}, "end follow-up at a different time"),
        ({"onset": [10, 10, 5, None]}, "two episodes at one time"),
        ({"start": [0, 10, 0, 0]}, "each row's start"),
        ({"onset": [None, None, 5, None]}, "overlap"),
        ({"end": [None, None, 50, 50]}, "'end' is empty"),
        ({"id": range(30), "arm": ["v", "c"] * 15, "start": 0, "onset": 9, "end": 50}, "no episode were left out"),
    ],
)
def test_onsets_that_would_need_a_guess_are_refused(change, said):
    with pytest.raises(cs.InputError, match=said):
        cs.cohort(dated(pl.DataFrame(ONSETS | change)), **BY_ONSET)


def test_plain_headings_of_intervals_need_no_option():
    rows = cs.synthetic(300, shape="episodes")
    found = cs.cohort(
        rows.rename({"start": "tstart", "end": "tstop"}), vaccine="Vaccine", event="episode", episodes=True
    )
    assert found.andersen_gill == cs.cohort(rows, **ROWS).andersen_gill


def test_a_strain_with_no_case_is_said_to_be_unused():
    table = {"arm": list("vvcc"), "time": [5, 9, 3, 9], "event": [1, 0, 1, 0], "type": ["A", "A", "B", "none"]}
    assert any("no case, in 1 row" in note for note in cs.cohort(table, vaccine="v", strain="type").notes())
