from itertools import product

import numpy as np
import pytest
import slow
from scipy import stats

import casesplit as cs

# Target, null, ratio, looks, cap; the best known mean of the expected cases, and its bound with a look at every case.
KNOWN = [
    (0.7, 0.3, 3, 3, 68, 40.86, 33.35),
    (0.6, 0.3, 1, 5, 163, 95.59, 84.04),
    (0.5, 0.3, 1, 5, 436, 257.99, 224.74),
    (0.3, 0, 2, 5, 395, 225.45, 194.32),
]


def optimal(success=None, **keys):
    found = cs.design(cs.Plan(success={"rule": "optimal", **(success or {})}, **keys))
    plan = found.plan
    assert slow.alpha(found.bounds, plan.null_share, plan.binding) <= plan.alpha
    assert slow.stops(found.bounds, plan.target_share)[0].sum() >= plan.power
    assert found.lower_bound <= found.mean_cases + 1e-9
    return found


@pytest.mark.parametrize(("target", "null", "ratio", "looks", "cap", "mean", "floor"), KNOWN)
def test_the_known_designs_are_matched(target, null, ratio, looks, cap, mean, floor):
    keys = {"target_ve": target, "null_ve": null, "ratio": ratio, "max_cases": cap}
    found, every = optimal(looks=looks, **keys), optimal(looks="every", **keys)
    assert (len(found.bounds), found.total <= cap) == (looks, True)
    assert round(found.mean_cases, 2) <= mean
    assert every.lower_bound == pytest.approx(floor, abs=0.02)
    assert every.mean_cases <= 1.05 * floor


@pytest.mark.parametrize(("target", "cap", "weight"), [(0.9, 26, 0.5), (0.85, 32, 0.2)])
def test_two_looks_against_every_possible_design(target, cap, weight):
    shares, best = np.array([[slow.share(0.3)], [slow.share(target)]]), np.inf
    for total, first in [(n, m) for n in range(cap - 9, cap + 1) for m in range(1, n)]:
        vaccine = np.arange(first + 1)
        reach = stats.binom.pmf(vaccine, first, shares)
        for final in range(total // 3):
            later = reach * stats.binom.cdf(final - vaccine, total - first, shares)
            for low, high in product(range(4), range(first // 2 + 2)):
                won = reach[:, :low].sum(axis=1)
                if low <= high and won[0] + later[0, low:].sum() <= 0.025 and won[1] + later[1, low:high].sum() >= 0.9:
                    best = min(best, first + (total - first) * reach[:, low:high].sum(axis=1) @ [weight, 1 - weight])
    assert optimal({"null_weight": weight}, target_ve=target, looks=2, max_cases=cap).mean_cases == pytest.approx(best)


def test_options_are_obeyed_and_the_search_repeats():
    keys = {"target_ve": 0.75, "looks": [15, 30, 45, 60], "futility": {"rule": "optimal", "at": [2], "binding": True}}
    found = optimal({"min_estimate": 0.62}, **keys)
    success, futility = found.bounds.listed()
    assert [bound is None for bound in futility] == [True, False, True, False]
    assert np.nanmin(found.rows().data["success_ve"]) >= 0.62
    assert optimal({"min_estimate": 0.62}, **keys).bounds.listed() == (success, futility)


@pytest.mark.parametrize(("target", "looks"), [(0.9, 5), (0.99, 5), (0.95, "every"), (0.7, 1)])
def test_the_default_cap_is_a_stated_margin(target, looks):
    found = optimal(target_ve=target, looks=looks)
    assert found.total <= np.ceil(1.1 * cs.design(cs.Plan(target_ve=target)).total)
    assert "10% more cases than a fixed design" in " ".join(found.notes())


def test_with_fixed_timing_a_generous_cap_costs_nothing():
    tight, loose = (optimal(target_ve=0.6, looks=3, timing=[0.33, 0.67, 1], max_cases=cap) for cap in (200, 500))
    assert loose.mean_cases <= 1.01 * tight.mean_cases < 105


def by_control_cases(bounds, share):
    """The chance of success and the expected cases in all, from scipy's negative binomial."""
    counts, running, before, success, cases = np.arange(400), np.eye(400)[0], 0, 0, 0
    for controls, low, high in zip(bounds.cases, bounds.success, bounds.futility, strict=True):
        cases += running.sum() * (controls - before) / (1 - share)
        running = np.convolve(running, stats.nbinom.pmf(counts, controls - before, 1 - share))[:400]
        success += running[counts <= low].sum()
        running, before = running * ((counts > low) & (counts < high)), controls
    return success, cases


@pytest.mark.parametrize("looks", [3, [20, 35, 55]])
def test_looks_that_count_control_cases(looks):
    keys = {"target_ve": 0.72, "count": "control", "looks": looks}
    found = cs.design(cs.Plan(success={"rule": "optimal"}, **keys))
    null, target = slow.share(0.3), slow.share(0.72)
    assert by_control_cases(found.bounds.without_futility(), null)[0] <= 0.025
    assert by_control_cases(found.bounds, target)[0] >= 0.9
    mean = np.mean([by_control_cases(found.bounds, share)[1] for share in (null, target)])
    assert found.mean_cases == pytest.approx(mean)
    assert 0.93 * mean < found.lower_bound <= mean


def test_interims_for_futility_alone_and_a_least_number_of_cases():
    found = optimal({"at": [3]}, target_ve=0.75, looks=3)
    assert found.bounds.success[:2].tolist() == [-1, -1]
    late = optimal(target_ve=0.75, looks=3, min_cases=45).bounds
    early = late.cases < 45
    assert (late.success[early] == -1).all()
    assert (late.futility[early] > late.cases[early]).all()


def test_the_power_includes_the_harm_bound():
    keys = {"target_ve": 0.4, "null_ve": 0, "looks": 2, "success": {"rule": "optimal"}}
    plain, watched = (cs.design(cs.Plan(**keys, harm=harm)) for harm in (None, {"tail": 0.1, "max_cases": 30}))
    assert watched.power_of(plain.bounds, 0.4) < 0.9 <= watched.power
    assert watched.meets_alpha
    assert watched.lower_bound <= watched.mean_cases


def test_a_design_is_found_where_few_exist():
    """Solidarity's own bounds show that one does."""
    keys = {"target_ve": 0.6, "count": "control", "looks": [40, 70, 100], "alpha": 0.0357, "power": 0.919}
    found = cs.design(cs.Plan(success={"rule": "optimal"}, **keys))
    assert (found.meets_alpha, found.meets_power) == (True, True)
