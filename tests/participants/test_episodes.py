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
    result = cs.cohort(table.reverse(), refractory=10, **ROWS)
    assert result.totals.tolist() == [[2, 1], [20, 40], [1, 1]]
    assert result.disposition["not_at_risk"]["total"] == 2
    assert result.episodes.at([21, 40]).mean.tolist() == [[1, 2], [0, 1], [-1, -1]]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"episodes": pl.col("episodes") / 2}, {}, "whole number of episodes"),
        ({"episodes": -pl.col("episodes")}, {}, "whole number of episodes"),
        ({"days": pl.col("days") * (pl.col("episodes") != 1)}, {}, "a case with no person-time"),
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
