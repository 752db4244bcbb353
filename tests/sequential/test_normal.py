import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from casesplit.sequential import normal


def obrien_fleming(fractions):
    return 2 * stats.norm.sf(stats.norm.isf(0.0125) / np.sqrt(fractions))


def test_spending_levels_are_gsdesigns():
    fractions = np.array([0.2, 0.35, 0.6, 0.61, 1])
    gsdesign = [5.38871262945e-07, 1.51259553479e-04, 3.75609295251e-03, 3.20375841846e-03, 2.36700902841e-02]
    assert normal.spending_levels(fractions, obrien_fleming(fractions)) == pytest.approx(gsdesign, abs=1e-9)


@pytest.mark.parametrize(
    ("information", "delta", "rpact"),
    [
        ([1, 2, 3, 4, 5], 0.5, [0.00790699755] * 5),
        ([1, 2, 3, 4], 0, [2.57634490e-05, 2.09966938e-03, 9.70776629e-03, 2.14698780e-02]),
        ([0.3, 0.7, 1], 0.25, [0.00245768628, 0.01143392103, 0.01869391297]),
    ],
)
def test_classical_levels_are_rpacts(information, delta, rpact):
    assert normal.classical_levels(information, 0.025, delta) == pytest.approx(rpact, abs=1e-8)


def test_haybittle_peto_and_its_drift_are_rpacts():
    levels = normal.haybittle_peto_levels([1, 2, 3, 4], 0.025)
    assert levels == pytest.approx([0.00134989803] * 3 + [0.02369760413], abs=1e-8)
    assert normal.required_drift([1, 2, 3, 4], levels, 0.9) == pytest.approx(3.25818956557, abs=1e-7)


@pytest.mark.parametrize("drift", [0, 2.5, -1])
def test_crossing_is_the_multivariate_normal_integral(drift):
    cases, levels = np.array([30, 31, 68]), np.array([0.004, 0.006, 0.02])
    correlation = np.sqrt(np.minimum.outer(cases, cases) / np.maximum.outer(cases, cases))
    law = stats.multivariate_normal(drift * np.sqrt(cases / 68), correlation, seed=1)
    assert normal.crossing(cases, levels, drift).sum() == pytest.approx(1 - law.cdf(stats.norm.isf(levels)), abs=3e-5)


def test_a_look_that_spends_nothing_has_no_bound_and_changes_nothing():
    levels = normal.spending_levels([1, 2, 3, 4], [0, 0.01, 0.01, 0.025])
    assert levels[[0, 2]].tolist() == [0, 0]
    assert levels[[1, 3]] == pytest.approx(normal.spending_levels([2, 4], [0.01, 0.025]))
    assert normal.final_level([1, 2], [0.03], 0.025) == 0


@given(st.lists(st.integers(1, 200), min_size=1, max_size=12))
def test_the_levels_spend_what_was_asked_whatever_comes_later(steps):
    cases = np.cumsum(steps)
    spent = obrien_fleming(cases / cases[-1])
    levels = normal.spending_levels(cases, spent)
    assert normal.crossing(cases, levels).cumsum() == pytest.approx(spent, rel=1e-7, abs=1e-250)
    assert normal.spending_levels(cases[:3], spent[:3]) == pytest.approx(levels[:3], rel=1e-7, abs=1e-250)
