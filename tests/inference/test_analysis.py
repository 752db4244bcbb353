import json
import math

import mpmath
import numpy as np
import pytest
from scipy import stats

import casesplit as cs


def test_far_tails_against_mpmath():
    result = cs.analyze(8, 162, prior="pfizer")
    with mpmath.workdps(60):
        tail = mpmath.betainc(163, "8.700102", 0, mpmath.mpf(10) / 17, regularized=True)
    assert result.prob_at_most_null == pytest.approx(float(tail), rel=1e-11, abs=0)
    assert result.p_value == pytest.approx(stats.binom.cdf(8, 170, 7 / 17), rel=1e-11, abs=0)


def test_pessimistic_follows_the_ratio_and_pfizer_does_not():
    assert cs.analyze(0, 0, ratio=2, prior="pfizer").prob_above_null == pytest.approx(0.69, abs=0.005)
    after = cs.analyze(0, 0, ratio=2).posterior
    assert (after.a + after.b, after.a / after.b) == pytest.approx((1.700102, 2 * 0.700102))


def test_no_cases_leave_the_prior():
    result = cs.analyze(0, 0).to_dict()
    assert (result["ve"], result["posterior_mean"], result["confidence"]["lower"]) == (None, None, None)
    assert result["credible"]["median"] == pytest.approx(0.40878, abs=5e-6)


def test_no_control_case():
    result = cs.analyze(1, 0)
    assert result.ve == -math.inf
    assert "no finite estimate" in result.summary()


def test_exposure_comes_from_the_best_source():
    assert cs.analyze(1, 2, time=(3, 1), participants=(20, 10), ratio=4).exposure_ratio == 3
    assert cs.analyze(1, 2, participants=(20, 10), ratio=4).exposure_ratio == 2
    assert "4 (as given)" in str(cs.analyze(1, 2, ratio=4))


def test_the_two_part_rule():
    assert cs.analyze(100, 200).meets_fda_rule
    assert not cs.analyze(101, 200).meets_fda_rule
    assert not cs.analyze(10, 20).meets_fda_rule
    assert cs.analyze(10, 100, min_estimate="90%", min_lower="80%").meets_fda_rule


def test_arrays_match_single_calls():
    vaccine, control, time = [8, 0, 8, 3, 0], [162, 5, 162, 0, 0], np.array([1.0, 2, 3, 4, 5])
    together = cs.analyze(vaccine, control, time=(time, 2), method="mid-p", thresholds=["50%"]).to_frame()
    for index in range(5):
        alone = cs.analyze(vaccine[index], control[index], time=(time[index], 2), method="mid-p", thresholds=[0.5])
        assert alone.to_frame().equals(together[index])


def test_credible_intervals_are_calibrated_on_their_prior():
    random = np.random.default_rng(1)
    share = random.beta(0.700102, 1, 40_000)
    vaccine = random.binomial(25, share)
    interval = cs.analyze(vaccine, 25 - vaccine, level=0.8).credible
    ve = 1 - share / (1 - share)
    assert [np.mean(ve < interval.lower), np.mean(ve > interval.upper)] == pytest.approx([0.1, 0.1], abs=0.005)


def test_a_table_gives_each_row_its_own_analysis():
    table = cs.analyze_table(cs.example("pfizer-subgroups.csv"), thresholds=[0.7])
    assert json.loads(table.to_json()) == table.to_dict()
    alone = cs.analyze(0, 5, time=(102, 106), thresholds=[0.7]).to_dict()
    del alone["notes"]
    assert table.to_dict()["rows"][4] == {"label": "75 and over", "group": "Older adults", **alone}


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        ((-1, 5), {}, "vaccine cases is -1"),
        (([1, 2], [5, 34.916]), {}, r"control cases\[1\] is 34.916"),
        ((True, 5), {}, "must be a number"),
        ((math.inf, 5), {}, "limit"),
        (([1, 2], [1, 2, 3]), {}, "shapes"),
        ((11, 5), {"participants": (10, 10)}, "11; that is more cases than the 10"),
        ((1, 5), {"time": (0, 1)}, "vaccine person-time is 0"),
        ((1, 5), {"time": (1, math.nan)}, "control person-time is nan"),
        ((1, 5), {"time": 3}, "two values"),
        ((0, 5), {"prior": "haldane"}, "no vaccine case.*improper"),
        ((1, 5), {"prior": "beta(-1, 1)"}, "a is -1"),
        ((1, 5), {"method": "katz"}, "needs the participants"),
        ((1, 5), {"method": "exakt"}, "did you mean exact"),
    ],
)
def test_bad_input(counts, options, message):
    with pytest.raises(cs.InputError, match=message):
        cs.analyze(*counts, **options)


def test_far_quantiles_keep_their_digits():
    # With no control case under a flat prior, the share is below s with probability s ** (vaccine + 1).
    vaccine = np.array([3, 10**10])
    after = cs.analyze(vaccine, 0, prior="uniform").posterior
    for chance in (0.025, 1e-14, np.array([1e-14, 0.5])):
        odds = 1 / np.expm1(-np.log1p(-chance) / (vaccine + 1))
        assert after.quantile(chance) == pytest.approx(1 - odds, rel=1e-10)


def test_the_rule_may_ask_for_a_perfect_estimate():
    assert cs.analyze([0, 1], 90, min_estimate="100%").meets_fda_rule.tolist() == [True, False]


def test_the_posterior_mean_exists_from_the_first_control_case():
    means = cs.analyze(2, [0, 1], prior="uniform", ratio=2).posterior.mean()
    assert means == pytest.approx([math.nan, 1 - stats.betaprime.mean(3, 2) / 2], nan_ok=True)
