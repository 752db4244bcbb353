import math

import numpy as np
import pytest
from scipy import stats

import casesplit as cs


def test_the_fixed_keys(cli):
    printed = cli("prior pfizer --ratio 2 --json").json
    assert printed == cs.prior("pfizer", ratio=2).to_dict()
    assert (printed["mean"], round(printed["prob_above_null"], 2)) == (None, 0.69)
    assert printed["lower"] < printed["median"] < printed["upper"]
    assert printed["predicted"]["probabilities"] == pytest.approx(stats.betabinom.pmf(range(101), 100, 0.700102, 1))


def test_moments_against_closed_forms():
    flat, normal, beta = cs.prior("uniform_ve(-20%, 100%)"), cs.prior("normal(-1, 0.8)"), cs.prior("beta(2, 3.5)")
    assert (flat.ve.mean, flat.ve.sd, flat.log_ratio.sd) == pytest.approx((0.4, 1.2 / math.sqrt(12), 1))
    assert (normal.ve.sd, normal.log_ratio.mean) == pytest.approx((stats.lognorm.std(0.8, scale=math.exp(-1)), -1))
    assert beta.ve.sd == pytest.approx(stats.betaprime.std(2, 3.5))
    assert cs.prior("mixture(0.5 * beta(2, 3.5), 0.5 * beta(2, 3.5))").beta_shapes == pytest.approx((2, 3.5))


def test_moments_that_do_not_exist():
    heavy = cs.prior("mixture(0.5 * student_t(3, 1, 2), 0.5 * normal(-1, 1))")
    assert np.isnan([heavy.ve.mean, heavy.ve.sd, cs.prior("beta(1, 2)").ve.sd]).all()
    assert heavy.log_ratio.sd == pytest.approx(math.sqrt(7.5))
    assert math.isnan(cs.prior("student_t(1, 0, 1)").log_ratio.mean)


def test_achieved_quantiles_are_reported():
    reported = cs.prior("quantiles(10%=0, 90%=80%)").to_dict()["quantiles"]
    assert [row["achieved"] for row in reported] == pytest.approx([0, 0.8], abs=1e-9)


def test_a_bounded_prior_rules_out_harm():
    assert "harm (VE below 0%) is 0%" in cs.prior("uniform_ve").summary()


@pytest.mark.parametrize("command", ["prior haldane", "prior 'beta(0, 3)'", "explain --prior haldane"])
def test_an_improper_prior_is_explained(cli, command):
    assert "improper" in cli(command).refusal


def facts(result):
    return {fact: value for table in result.tables()[1:3] for fact, value in table.cells()}


def test_a_beta_prior_as_people_read_it():
    result, share = cs.prior("beta(2, 3.5)", ratio=2, level=0.8, cases=50), stats.beta(2, 3.5)
    assert list(vars(result.share).values()) == pytest.approx([*share.ppf([0.1, 0.5, 0.9]), share.mean(), share.std()])
    fewest, middle, most = stats.betabinom.ppf([0.1, 0.5, 0.9], 50, 2, 3.5).astype(int)
    assert facts(result) == {
        "Probability that VE > 30%": f"{share.cdf(1.4 / 2.4):.1%}",
        "Probability of harm (VE < 0%)": f"{share.sf(2 / 3):.2%}",
        "Median split of 50 cases": f"{middle} v {50 - middle}",
        "Central 80% of splits": f"{fewest} v {50 - fewest} to {most} v {50 - most}",
        "Shapes a, b": "2, 3.5",
        "Mean share": f"{2 / 5.5:.1%}, which corresponds to a VE of {1 - 2 / 3.5 / 2:.1%}",
        "Effective sample size (a + b)": "5.5",
        "Pseudo-count (a + b - 2)": "3.5",
    }
    assert f"exceeds 30% is {share.cdf(1.4 / 2.4):.0%}," in result.summary()
    assert result.tables()[2].title == "Parameters of the beta distribution"
    _, shares, log_ratios = result.rows().cells()
    assert (shares[1], log_ratios[1]) == (
        f"{share.median():.1%}",
        f"{math.log(stats.betaprime.median(2, 3.5) / 2):.4g}",
    )


def test_a_prior_weaker_than_the_flat_one_says_so():
    assert "negative pseudo-count" in cs.prior("jeffreys").notes()[-1]
    assert "negative pseudo-count" not in cs.prior("uniform").notes()[-1]
    assert cs.prior("jeffreys").rows().cells()[0][3:] == ["does not exist"] * 2


def test_a_mixture_lists_its_parts_and_matches_a_beta_by_its_moments():
    result = cs.prior("mixture(0.25 * beta(2, 6), 0.75 * beta(9, 3))", ratio=3, level=0.8)
    parts = [(2, 6), (9, 3)]
    for row, shapes in zip(result.to_dict()["parts"], parts, strict=True):
        assert [row["lower"], row["upper"]] == pytest.approx(1 - stats.betaprime.ppf([0.9, 0.1], *shapes) / 3)
    for order in (1, 2):
        mixed = np.dot([0.25, 0.75], [stats.beta.moment(order, *shapes) for shapes in parts])
        assert stats.beta.moment(order, *result.beta_shapes) == pytest.approx(mixed)
    assert [row[-1] for row in result.tables()[2].cells()] == ["8", "12"]


@pytest.mark.parametrize("df", [1.5, 2, 5])
def test_the_moments_of_a_t_prior(df):
    found = cs.prior(f"student_t({df}, -1, 3)").log_ratio
    assert (found.mean, found.sd) == pytest.approx((-1, stats.t.std(df, -1, 3) if df > 2 else math.nan), nan_ok=True)
