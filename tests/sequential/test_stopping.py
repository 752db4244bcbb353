import numpy as np
import pytest
import slow
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from casesplit.sequential.bounds import Bounds
from casesplit.sequential.harm import alarm_chances, calibrated_tail, harm_bounds
from casesplit.sequential.recursion import futility_by_look, success_by_look
from casesplit.sequential.search import first_true
from casesplit.sequential.stopping import Stopping, average_success


@st.composite
def any_bounds(draw):
    cases = sorted(draw(st.sets(st.integers(1, 80), min_size=1, max_size=6)))
    success = [draw(st.integers(-1, total // 2)) for total in cases]
    return Bounds.of(cases, success, [draw(st.integers(0, total + 1)) for total in cases])


@given(any_bounds(), st.floats(-5, 1), st.lists(st.floats(0.3, 3), min_size=6, max_size=6))
def test_both_routes_match_the_slow_one_and_add_to_one(bounds, ve, ratios):
    ratios = np.array(ratios[: len(bounds)])
    shares = slow.share(ve, ratios)
    expected = slow.stops(bounds, shares)
    assert np.array([success_by_look(bounds, shares), futility_by_look(bounds, shares)]) == pytest.approx(
        expected, abs=1e-12
    )
    reweighed = np.array(Stopping(bounds, ratios).at(1 - ve))[:, 0]
    assert reweighed == pytest.approx(expected, abs=1e-12)
    assert reweighed.sum() == pytest.approx(1, abs=1e-12)


def test_the_largest_trial_does_not_underflow():
    ve = np.linspace(-3, 1, 401)
    success, futility = Stopping(Bounds.of([15_000, 20_000], [5000, 8000], [9000, 0]), 1).at(1 - ve)
    assert (success + futility).sum(axis=1) == pytest.approx(1, abs=1e-9)
    assert success[:, 0] == pytest.approx(stats.binom.cdf(5000, 15_000, slow.share(ve)), abs=1e-9)


@pytest.mark.parametrize("scale", [1, 12])
def test_averaging_over_a_belief_is_the_integral_of_power(scale):
    bounds = Bounds.of(*(scale * np.array([[40, 90, 150], [8, 25, 50], [19, 36, 0]])))
    belief = stats.beta(3, 6)
    integral = integrate.quad(
        lambda p: belief.pdf(p) * success_by_look(bounds, p).sum(), 0, 1, points=[0.2, 0.33, 0.4]
    )[0]
    final_counts = stats.betabinom.pmf(np.arange(150 * scale + 1), 150 * scale, 3, 6)
    assert average_success(bounds, lambda _: final_counts) == pytest.approx(integral, abs=1e-9)


@given(st.integers(-3, 40), st.integers(-5, 45))
def test_first_true_from_any_guess(answer, guess):
    assert first_true(lambda n: n >= answer, 0, 30, guess) == min(max(answer, 0), 31)


@pytest.mark.parametrize(
    ("first", "last", "share", "rate"), [(1, 15, 0.5, 0.05), (5, 60, 2 / 3, 0.1), (1, 3, 0.5, 0.01), (9, 9, 0.5, 0.05)]
)
def test_a_calibrated_harm_bound_is_the_most_sensitive_that_fits(first, last, share, rate):
    cases = np.arange(first, last + 1)
    tails = sorted({tail for n in cases for tail in stats.binom.sf(np.arange(n), n, share) if tail <= rate})
    fitting = [
        b for tail in [1e-30, *tails] if alarm_chances(cases, b := harm_bounds(cases, share, tail), share).sum() <= rate
    ]
    assert harm_bounds(cases, share, calibrated_tail(cases, share, rate)).tolist() == fitting[-1].tolist()


@given(any_bounds())
def test_a_belief_in_one_ve_averages_to_its_power(bounds):
    averaged = average_success(bounds, lambda total: stats.binom.pmf(np.arange(total + 1), total, 0.15))
    assert averaged == pytest.approx(slow.stops(bounds, 0.15)[0].sum(), abs=1e-12)


def test_long_steps_keep_their_far_tails():
    bounds = Bounds.of([3000, 6000], [600, 2000])
    assert success_by_look(bounds, 0.5) == pytest.approx(
        stats.binom.cdf([600, 2000], [3000, 6000], 0.5), rel=1e-9, abs=0
    )
    assert futility_by_look(Bounds.of([3000], [2399]), 0.5) == pytest.approx(
        stats.binom.sf(2399, 3000, 0.5), rel=1e-9, abs=0
    )
