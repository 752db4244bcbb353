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
    assert "chance of harm is 0%" in cs.prior("uniform_ve").summary()


@pytest.mark.parametrize("command", ["prior haldane", "prior 'beta(0, 3)'", "explain --prior haldane"])
def test_an_improper_prior_is_explained(cli, command):
    assert "improper" in cli(command).refusal
