"""What must hold for every rule, however the looks fall."""

import numpy as np
import pytest
import slow
from scipy import stats

import casesplit as cs
from casesplit.sequential.rules import FUTILITY_RULES, SUCCESS_RULES

NORMAL = {"rule": "spending", "calculation": "normal"}
SUCCESS = [
    {"rule": "spending", "function": "pocock", "min_estimate": 0.55},
    {"rule": "spending", "function": "given", "spent": [0.001, 0.01, 0.025]},
    {"rule": "spending", "at": [2, 3], "spending_time": [0.5, 0.8, 1]},
    NORMAL,
    {**NORMAL, "function": "pocock", "at": [1, 3]},
    {"rule": "classical", "function": "pocock"},
    {"rule": "classical", "function": "wang-tsiatis", "parameter": 0.25},
    {"rule": "classical", "function": "haybittle-peto"},
    {"rule": "nominal", "levels": [0.005, 0.01, 0.02]},
    {"rule": "sprt"},
    {"rule": "posterior"},
    {"rule": "posterior", "interim": 0.995},
    {"rule": "posterior", "prior": "pfizer", "interim": 0.995, "final": 0.986},
    {"rule": "counts", "at_most": [3, "none", 20]},
    {"rule": "optimal"},
]
FUTILITY = [
    {"rule": "spending"},
    {"rule": "predictive", "below": 0.1},
    {"rule": "conditional-power", "below": 0.2},
    {"rule": "confidence", "ve": 0.6},
    {"rule": "posterior", "ve": 0.4, "below": 0.1},
    {"rule": "counts", "at_least": [14, 25, "none"]},
    {"rule": "optimal"},
]


def test_these_are_all_the_rules():
    assert {rule["rule"] for rule in SUCCESS} == set(SUCCESS_RULES)
    assert {rule["rule"] for rule in FUTILITY} == set(FUTILITY_RULES)


def designs(success, count, random):
    """One without futility, and one with each of two futility rules, the second of them binding."""
    keys = {"target_ve": 0.8, "count": count, "success": success, "looks": [22, 44, 66]}
    fitting = [rule for rule in FUTILITY if (rule["rule"] == "optimal") == (success["rule"] == "optimal")]
    if success["rule"] == "sprt":
        keys, fitting = {**keys, "looks": "every", "cases": 66}, fitting[:-1]
    for futility in (None, random.choice(fitting), {**random.choice(fitting), "binding": True}):
        yield cs.design(cs.Plan(**keys, futility=futility))


def random_looks(design, random):
    size = random.integers(2, 9)
    cases = np.sort(random.choice(80, size, replace=False)) + 1
    new, share = np.diff(cases, prepend=0), random.uniform(0.15, 0.42)
    by_all = design.plan.count == "all"
    vaccine = (random.binomial(new, share) if by_all else random.negative_binomial(new, 1 - share)).cumsum()
    ratios = random.uniform(0.9, 1.1, size) if random.random() < 0.5 else np.ones(size)
    return {
        "vaccine_cases": vaccine,
        "control_cases": cases - vaccine * by_all,
        "vaccine_time": (new * ratios).cumsum(),
        "control_time": cases,
        "safety_only": random.random(size) < 0.1,
        "final": (cases == cases[-1]) & (random.random() < 0.5),
    }


def alpha_by_enumeration(run, binding):
    bounds, shares = run.bounds, slow.share(0.3, run.schedule.period_ratios)
    if bounds.count == "all":
        return slow.alpha(bounds, shares, binding)
    counts, alpha = np.arange(bounds.success.max() + 2), 0
    running = counts == 0
    for look, new in enumerate(np.diff(bounds.cases, prepend=0)):
        step = stats.nbinom.pmf(counts, new, 1 - shares[look]) if new else counts == 0
        running = np.convolve(running, step)[: counts.size]
        alpha += running[counts <= bounds.success[look]].sum()
        running = running * (counts > bounds.success[look]) * ((counts < bounds.futility[look]) | (not binding))
    return alpha


@pytest.mark.parametrize("count", ["all", "control"])
@pytest.mark.parametrize("success", SUCCESS, ids=lambda rule: "-".join(map(str, list(rule.values())[:2])))
def test_alpha_holds_the_past_stays_and_every_figure_agrees_with_the_decision(success, count):
    random = np.random.default_rng([SUCCESS.index(success), count == "all"])
    for design in designs(success, count, random):
        most = max(0.025, design.alpha * (1 + 1e-8))
        for _ in range(3):
            looks = random_looks(design, random)
            run = cs.monitor(design, looks)
            assert alpha_by_enumeration(run, design.binding) == pytest.approx(run.alpha, abs=1e-12)
            assert run.alpha <= most
            for alpha in (0.01, 0.04):
                assert run.at_alpha(alpha).alpha <= alpha * most / 0.025

            earlier = cs.monitor(design, {key: values[:-1] for key, values in looks.items()})
            rows = slice(earlier.tested)
            assert [side[rows] for side in earlier.bounds.listed()] == [side[rows] for side in run.bounds.listed()]
            assert earlier.nominal_alphas[rows] == pytest.approx(run.nominal_alphas[rows], nan_ok=True)
            assert earlier.successes.tolist() == (earlier.repeated.lower > 0.3).tolist()
            assert earlier.successes.tolist() == (earlier.p_values < earlier.nominal_alphas[rows]).tolist()
        own = 0.025 if design.plan.success.takes_alpha else most
        assert run.successes.tolist() == (run.repeated_p_values <= own).tolist()
