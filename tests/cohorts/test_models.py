"""Each method against outside values, and against a slow second implementation."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import casesplit as cs
from casesplit.cohorts.estimation import Choices, Estimation
from casesplit.inference.settings import settings
from casesplit.survival.cox import TIES, log_rank
from casesplit.survival.intervals import Intervals

HVTN = "--arm trt --vaccine 1 --time HIVwk28preunblfu --event HIVwk28preunbl"
PFIZER = "--arm treat --vaccine 1 --time time --event status"


def timed(arm, time, event, **options):
    return cs.cohort(pl.DataFrame({"arm": arm, "time": time, "event": event}, strict=False), vaccine=1, **options)


@pytest.mark.parametrize(
    ("name", "columns", "ties", "cases", "expected"),
    [
        ("hvtn505", HVTN, "efron", (27, 21), (0.22459966, 0.29096046)),
        ("hvtn505", HVTN, "breslow", (27, 21), (0.22458488, 0.29096048)),
        ("pfizer_6month_reconstructed_ipd", PFIZER, "efron", (145, 1141), (-2.05416381, 0.08839526)),
        ("pfizer_6month_reconstructed_ipd", PFIZER, "breslow", (145, 1141), (-2.05377628, 0.08839524)),
    ],
)
def test_real_trials(cli, shared_data, name, columns, ties, cases, expected):
    found = cli(f"cohort {shared_data / name}.csv {columns} --ties {ties} --json").json
    assert (found["vaccine_cases"], found["control_cases"]) == cases
    assert (found["cox"]["log_hazard_ratio"], found["cox"]["se"]) == pytest.approx(expected, abs=1e-8)
    if name == "hvtn505":
        assert (found["vaccine_time"], found["control_time"]) == (391_608, 380_935)
        assert found["disposition"]["no_follow_up"]["total"] == 293


def slow_log_likelihood(log_ratio, sample, strata, dose, ties):
    """Cox's definition, person by person."""
    stop, start = sample.stop + dose, dose
    weight, total = np.exp(log_ratio * sample.vaccine), 0
    for stratum, time in set(zip(strata[sample.case], stop[sample.case], strict=True)):
        ill = (strata == stratum) & sample.case & (stop == time)
        at_risk = weight[(strata == stratum) & (start <= time) & (stop >= time)].sum()
        removed = np.arange(ill.sum()) * weight[ill].mean() * (ties == "efron")
        total += np.log(weight[ill]).sum() - np.log(at_risk - removed).sum()
    return total


@given(st.integers(0, 10**6), st.integers(2, 60), st.sampled_from(TIES), st.sampled_from(["days", "any", "calendar"]))
def test_cox_maximises_the_partial_likelihood(seed, size, ties, clock):
    random = np.random.default_rng(seed)
    time = random.exponential(size=size).round(seed % 4) if clock == "any" else random.integers(0, 9, size) * 1.0
    vaccine, case = random.random(size) < 0.5, random.random(size) < random.random()
    strata, dose = random.integers(0, 3, size), random.integers(0, 6, size) * float(clock == "calendar")
    sample = Intervals(vaccine, case, time, closed=True, origin=dose, stratum=strata)
    fit = Estimation(sample, Choices(ties=ties, calendar=clock == "calendar"), settings()).cox

    def height(log_ratio):
        return slow_log_likelihood(log_ratio, sample, strata, dose, ties)

    if math.isnan(fit.ve):
        assert height(-2) == pytest.approx(height(2))
    elif math.isinf(fit.log_hazard_ratio):
        limit = math.log1p(-(fit.lower if fit.ve == 1 else fit.upper))
        drop = height(math.copysign(40, fit.log_hazard_ratio)) - height(limit)
        assert 2 * drop == pytest.approx(stats.chi2.ppf(0.95, 1))
    else:
        below, top, above = (height(fit.log_hazard_ratio + step) for step in (-1e-3, 0, 1e-3))
        assert (above - below) / 2e-3 == pytest.approx(0, abs=1e-5)
        assert (2 * top - above - below) / 1e-6 == pytest.approx(fit.se**-2, rel=1e-4)
    assert math.isnan(fit.ve) or (fit.p_value < 0.025) == (fit.lower > 0.3)


@pytest.mark.parametrize("seed", range(4))
def test_curves_and_log_rank_match_scipy(seed):
    random = np.random.default_rng(seed)
    arm, event = random.integers(0, 2, (2, 300))
    time = random.exponential(50, 300).round(seed) + 1
    result = timed(arm, time, event)
    arms = [stats.CensoredData.right_censored(time[arm == code], event[arm == code] == 0) for code in (1, 0)]
    test = stats.logrank(*arms, alternative="less")
    assert (result.log_rank.chi_square, result.log_rank.p_value) == pytest.approx((test.statistic**2, test.pvalue))
    times = [20, 41, 70.5]
    for risks, data in zip(result.incidence.at(times).risk, arms, strict=True):
        assert risks == pytest.approx(stats.ecdf(data).cdf.evaluate(times))


def test_cox_with_no_vaccine_case_has_a_profile_limit():
    arm, event = [1] * 5000 + [0] * 5000, [0] * 9970 + [1] * 30
    time = [100] * 9970 + list(range(1, 31))
    found = timed(arm, time, event).to_dict()["cox"]
    ratio = optimize.brentq(lambda r: 2 * np.log1p(r * 5000 / (5000 - np.arange(30))).sum() - 3.841458820694, 0, 1)
    assert (found["log_hazard_ratio"], found["se"], found["ve"], found["upper"]) == (None, None, 1, 1)
    assert found["lower"] == pytest.approx(1 - ratio)
    swapped = timed([1 - code for code in arm], time, event).cox
    assert (swapped.ve, swapped.lower, swapped.upper) == pytest.approx((-math.inf, -math.inf, 1 - 1 / ratio))


def test_cox_converges_from_far_away():
    sample = Intervals(
        np.arange(200_003) < 3, np.isin(np.arange(200_003), [0, 1, 3]), np.r_[1.0, 3, 5, 2, [5] * 199_999]
    )
    whole = Estimation(sample, Choices(), settings())
    sets, fit = whole.sets, whole.cox
    share = 1 / (1 + np.exp(-fit.log_hazard_ratio) * sets.at_risk[1] / sets.at_risk[0])
    assert share.sum() == pytest.approx(2)
    assert log_rank(sets).observed == 2


def test_round_off_does_not_break_a_tie():
    arm, event = [1, 0, 1, 0, 1, 0], [1, 1, 0, 1, 1, 0]
    exact = timed(arm, [3, 3, 3, 5, 7, 9], event).cox
    assert timed(arm, [0.1 + 0.2, 0.3, 0.7 - 0.4, 0.5, 0.7, 0.9], event).cox == exact


def test_a_case_at_time_zero_counts_with_all_who_were_at_risk():
    result = timed([1, 0, 1, 1, 0, 0], [0, 0, 0, 4, 2, 5], [1, 0, 0, 0, 1, 0])
    assert result.totals.tolist() == [[1, 1], [4, 7], [3, 3]]
    # Two tosses, at odds of 3:3 and 1:2, with one case in each arm.
    assert result.cox.log_hazard_ratio == pytest.approx(math.log(2) / 2)
    assert result.incidence.at(0).risk[:, 0] == pytest.approx([1 / 3, 0])
    # The Poisson model counts it too: the vaccine arm has one case in 4 days, and the control arm one in 7.
    assert timed([1, 0, 1, 0], [0, 2, 4, 5], [1, 1, 0, 0], poisson=True).poisson.ve == pytest.approx(1 - 7 / 4)


def test_risks_without_censoring_are_those_of_a_two_by_two_table():
    event = [1] * 10 + [0] * 990 + [1] * 40 + [0] * 760
    risks = timed([1] * 1000 + [0] * 800, [30 - 20 * ill for ill in event], event, risk_at=[5, 30]).risks
    katz = cs.analyze(10, 40, participants=(1000, 800), method="katz").confidence
    margin = 1.959963985 * math.sqrt(0.01 * 0.99 / 1000 + 0.05 * 0.95 / 800)
    assert [part[1] for part in vars(risks.ve).values()] == pytest.approx([0.8, katz.lower, katz.upper])
    assert [part[1] for part in vars(risks.reduction).values()] == pytest.approx([0.04, 0.04 - margin, 0.04 + margin])
    needed = [part[1] for part in vars(risks.number_needed).values()]
    assert needed == pytest.approx([25, 1 / (0.04 + margin), 1 / (0.04 - margin)])
    # By time 5 there is no case, and no interval has zero width.
    assert risks.reduction.lower[0] == pytest.approx(-stats.beta.ppf(0.975, 1, 1000))
    assert (risks.ve.lower[0], risks.ve.upper[0], risks.number_needed.upper[0]) == (-math.inf, 1, math.inf)


def test_risks_beyond_follow_up_are_refused():
    with pytest.raises(cs.InputError, match="risk_at is 6; both arms are followed only from time 0 to 5"):
        timed([1, 0], [5, 9], [0, 1], risk_at=6)


def test_waning_recovers_the_truth():
    table = cs.synthetic(300_000, ve="90%", late_ve="30%", shape="continuous")
    result = cs.cohort(table, vaccine="vaccine", time="days", event="infected", windows=[60, 200])
    curve, windows = result.waning.smooth, result.waning.to_frame()
    truth = 0.9 - 0.6 * curve.time / 365.25
    assert np.abs(curve.ve - truth)[10:-10].max() < 0.04
    assert result.waning.test.z > 8
    assert windows["ve"].to_list() == pytest.approx([0.85, 0.69, 0.47], abs=0.04)
    for key in ("vaccine_cases", "control_cases", "vaccine_time", "control_time"):
        assert windows[key].sum() == pytest.approx(result.to_dict()[key])


def test_the_test_of_constant_efficacy_keeps_its_size():
    def chance(seed):
        random = np.random.default_rng(seed)
        arm = random.integers(0, 2, 400)
        time = random.exponential(1 + arm)
        return timed(arm, np.minimum(time, 1), time < 1).waning.test.two_sided_p_value

    assert stats.kstest([chance(seed) for seed in range(200)], "uniform").pvalue > 0.01


def test_adjusting_for_what_is_redundant_changes_nothing():
    table = cs.synthetic(3000, shape="time", risk="20%", sites=4).with_columns(one=1, copy=pl.col("arm"))
    options = {"vaccine": "vaccine", "time": "days", "event": "infected", "strata": "site"}
    result = cs.cohort(table, covariates="one", factors="site", **options)
    assert vars(result.adjusted_cox) == pytest.approx(vars(result.cox), abs=1e-7)
    with pytest.raises(cs.InputError, match="'copy' is collinear with the arm"):
        cs.cohort(table, factors="copy", **options)
    with pytest.raises(cs.InputError, match=r"column 'sex' is .* factors"):
        cs.cohort(table, covariates="sex", **options)
