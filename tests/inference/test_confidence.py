import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import casesplit as cs
from casesplit.inference.confidence.methods import METHODS

EQUAL_TAILED = ["exact", "mid-p", "score", "wald", "katz"]
cases = st.integers(0, 300)
levels = st.sampled_from([0.5, 0.8, 0.95, 0.9666, 0.999999])
sizes = st.tuples(st.integers(300, 5000), st.integers(300, 5000))


@given(cases, cases, sizes, levels, st.sampled_from(EQUAL_TAILED))
def test_the_p_value_at_the_lower_limit_is_the_tail(vaccine, control, people, level, method):
    lower = cs.analyze(vaccine, control, participants=people, level=level, method=method).confidence.lower
    if lower > -1e5:
        at_limit = cs.analyze(vaccine, control, participants=people, method=method, null=f"{100 * lower!r}%")
        assert at_limit.p_value == pytest.approx((1 - level) / 2, rel=1e-6)


@given(cases, cases, sizes, st.sampled_from(list(METHODS)))
def test_swapping_the_arms_inverts_the_ratio(vaccine, control, people, method):
    one = cs.analyze(vaccine, control, participants=people, method=method).confidence
    other = cs.analyze(control, vaccine, participants=people[::-1], method=method).confidence
    assert 1 / (1 - one.lower) == pytest.approx(1 - other.upper, rel=1e-12, abs=1e-12)


@pytest.mark.parametrize("method", ["exact", "mid-p", "score"])
@pytest.mark.parametrize("control", [0, 1, 7, 60])
def test_more_vaccine_cases_never_raise_a_figure(method, control):
    result = cs.analyze(np.arange(1, 60) - (control > 0), control, participants=(900, 400), method=method)
    for values in (
        result.ve,
        result.confidence.lower,
        result.confidence.upper,
        result.credible.lower,
        result.credible.upper,
    ):
        assert (values[1:] <= values[:-1]).all()


@pytest.mark.parametrize(("total", "ratio"), [(1, 1), (12, 2), (94, 1), (164, 0.5)])
def test_the_exact_interval_covers_at_every_ve(total, ratio):
    vaccine = np.arange(total + 1)
    interval = cs.analyze(vaccine, total - vaccine, ratio=ratio).confidence
    ve = np.linspace(-3, 0.999, 800)[:, None]
    chances = stats.binom.pmf(vaccine, total, ratio * (1 - ve) / (1 + ratio * (1 - ve)))
    assert (chances * (interval.lower > ve)).sum(axis=1).max() <= 0.025
    assert (chances * (interval.upper < ve)).sum(axis=1).max() <= 0.025


@pytest.mark.parametrize(
    ("vaccine", "control", "n1", "n0"), [(7, 1, 34, 34), (3, 12, 40, 25), (1, 4, 1596, 521), (20, 21, 22, 90)]
)
def test_baptista_pike_against_a_grid_search(vaccine, control, n1, n0):
    counts, odds = np.arange(vaccine + control + 1), np.exp(np.linspace(-6, 7, 2601))
    chances = stats.nchypergeom_fisher.pmf(counts, n1 + n0, n1, vaccine + control, odds[:, None])
    own = chances[:, [vaccine]]
    kept = odds[(chances * (chances <= own)).sum(axis=1) - own[:, 0] / 2 >= 0.05]
    interval = cs.analyze(vaccine, control, participants=(n1, n0), method="odds-mid-p").confidence
    assert [1 - interval.upper, 1 - interval.lower] == pytest.approx([kept[0], kept[-1]], rel=0.006)


def test_koopman_when_everyone_is_a_case():
    interval = cs.analyze(10, 20, participants=(10, 20), method="score").confidence
    z2 = stats.norm.ppf(0.975) ** 2
    assert [1 - interval.upper, 1 - interval.lower] == pytest.approx([10 / (10 + z2), (20 + z2) / 20])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("vaccine", "control"), [(0, 30), (1, 0), (0, 0), (100, 100), (100, 3)])
def test_extreme_counts_never_give_zero_width(method, vaccine, control):
    interval = cs.analyze(vaccine, control, participants=(100, 100), method=method).confidence
    assert interval.lower < interval.upper
    assert (interval.lower == -math.inf) >= (control == 0)
    assert (interval.upper == 1) >= (vaccine == 0)


def test_no_vaccine_case():
    interval = cs.analyze(0, 30).confidence
    assert (round(interval.lower, 3), interval.upper) == (0.869, 1)


def test_mid_p_far_out():
    share = optimize.brentq(
        lambda p: stats.binom.sf(1, 5001, p) + stats.binom.pmf(1, 5001, p) / 2 - 0.025, 0, 0.1, xtol=1e-18
    )
    ratio = 1 - cs.analyze(1, 5000, method="mid-p").confidence.upper
    assert ratio == pytest.approx(share / (1 - share), rel=1e-9)
    assert ratio == pytest.approx(1.0002e-5, rel=1e-4)


@pytest.mark.parametrize("method", EQUAL_TAILED)
@pytest.mark.parametrize("null", [0.3, 0, -0.1])
def test_test_and_interval_agree(method, null):
    vaccine, control = np.meshgrid(np.arange(15), np.arange(40))  # holds 1 v 10
    result = cs.analyze(vaccine, control, participants=(500, 500), method=method, null=null)
    assert ((result.p_value < 0.025) == (result.confidence.lower > null)).all()


@pytest.mark.parametrize("method", ["exact", "mid-p", "score"])
@pytest.mark.parametrize("level", [0.01, 0.95, 1 - 1e-10])
def test_the_largest_counts(method, level):
    counts = np.array([0, 1, 1000, 10**10])
    interval = cs.analyze(counts[:, None], counts, method=method, level=level).confidence
    assert (interval.lower < interval.upper).all()


@pytest.mark.parametrize(("vaccine", "control"), [(8, 162), (0, 1), (1, 0), (30, 20)])
def test_the_score_method_for_rates_is_wilsons(vaccine, control):
    result, cases = cs.analyze(vaccine, control, ratio=2, method="score"), vaccine + control
    shares = stats.binomtest(vaccine, cases).proportion_ci(method="wilson")
    odds = 2 * (1 - np.array([result.confidence.upper, result.confidence.lower]))
    assert 1 - 1 / (1 + odds) == pytest.approx(shares)
    null = 1.4 / 2.4
    assert result.p_value == pytest.approx(stats.norm.cdf(vaccine, cases * null, math.sqrt(cases * null * (1 - null))))


def test_the_score_method_suits_each_row_of_a_mixed_table():
    people = {"vaccine_participants": [None, 40, None], "control_participants": [None, 30, None]}
    table = pl.DataFrame(
        {"vaccine_cases": [8, 8, 0], "control_cases": [20, 20, 0], "exposure_ratio": [1, None, 1], **people}
    )
    found = cs.analyze_table(table, method="score")
    alone = [cs.analyze(8, 20, participants=given, method="score").p_value for given in (None, (40, 30))]
    assert found.analysis.p_value == pytest.approx([*alone, math.nan], nan_ok=True)


@pytest.mark.parametrize(("vaccine", "control", "n1", "n0"), [(3, 12, 40, 25), (0, 6, 50, 50), (9, 11, 10, 12)])
def test_the_odds_ratios_p_value_is_a_hypergeometric_mid_p(vaccine, control, n1, n0):
    null = stats.nchypergeom_fisher(n1 + n0, n1, vaccine + control, 0.7)
    found = cs.analyze(vaccine, control, participants=(n1, n0), method="odds-mid-p").p_value
    assert found == pytest.approx(null.cdf(vaccine) - null.pmf(vaccine) / 2)


def test_the_odds_ratio_refuses_more_cases_than_it_can_list():
    with pytest.raises(cs.InputError, match="at most 1,000,000 cases"):
        cs.analyze(1, 10**6, participants=(10**7, 10**7), method="odds-mid-p").to_dict()


@pytest.mark.parametrize(("vaccine", "control"), [(8, 162), (30, 18), (9, 9), (0, 5)])
def test_the_two_sided_p_value_against_no_effect(vaccine, control):
    total = vaccine + control
    assert cs.analyze(vaccine, control).two_sided_p_no_effect == pytest.approx(stats.binomtest(vaccine, total).pvalue)
    tails = (stats.binomtest(vaccine, total, 2 / 3, side).pvalue for side in ("less", "greater"))
    unequal = cs.analyze(vaccine, control, ratio="2:1", null="50%").to_dict()
    assert unequal["two_sided_p_no_effect"] == pytest.approx(min(2 * min(tails), 1))
    pearson = stats.chi2_contingency([[vaccine, 400 - vaccine], [control, 250 - control]], correction=False)
    risks = cs.analyze(vaccine, control, participants=(400, 250), method="score")
    assert risks.two_sided_p_no_effect == pytest.approx(pearson.pvalue)
