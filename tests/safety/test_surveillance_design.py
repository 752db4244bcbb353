import itertools
import json
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import casesplit as cs
from casesplit.charts.export import render
from casesplit.safety.signals.baseline import SignalBound
from casesplit.validation.check import REFERENCE

design = cs.safety.surveillance
split = partial(design, ratio=1)


def llr(own, cases, odds):
    best, null = own / cases, odds / (1 + odds)
    return stats.binom.logpmf(own, cases, best) - stats.binom.logpmf(own, cases, null) if best > null else 0


def slowly(looks, signals, pmf):
    """The chance of a first signal at each look. `pmf(size)` gives the chances of a step's new cases."""
    running, found = np.ones(1), []
    for look, size in zip(looks, np.diff(looks, prepend=0), strict=True):
        running = np.convolve(running, pmf(size))
        stopped = np.array([signals(own, look) for own in range(running.size)])
        found.append(running[stopped].sum())
        running[stopped] = 0
    return np.array(found)


def arrivals(trials, cases, seed=1):
    return np.random.default_rng(seed).exponential(size=(trials, cases)).cumsum(axis=1)


@settings(max_examples=25)
@given(
    cases=st.integers(16, 30),
    ratio=st.sampled_from([0.25, 0.5, 1, 1.3]),
    alpha=st.sampled_from([0.01, 0.05, 0.2]),
    least=st.integers(1, 5),
    start=st.sampled_from([0, 9]),
    group=st.sampled_from([1, 4]),
    null=st.sampled_from([1, 1.2]),
)
def test_a_split_has_the_least_critical_value_within_alpha(cases, ratio, alpha, least, start, group, null):
    found = design(
        max_cases=cases, ratio=ratio, alpha=alpha, min_cases=least, start=start, group_size=group, null_ratio=null
    )
    looks = [n for n in range(max(start, 1), cases + 1) if n % group == 0 or n == cases]
    values = {(k, n): llr(k, n, ratio * null) for n in looks for k in range(least, n + 1)}

    def chances(value, risk_ratio):
        share = ratio * risk_ratio / (1 + ratio * risk_ratio)
        return slowly(
            looks, lambda *at: values.get(at, 0) >= value, lambda n: stats.binom.pmf(np.arange(n + 1), n, share)
        )

    assert chances(found.critical_value, null).sum() == pytest.approx(found.alpha, rel=1e-10)
    assert found.alpha <= alpha
    if (lower := max(value for value in values.values() if value < found.critical_value)) > 1e-9:
        assert chances(lower - 1e-9, null).sum() > alpha
    signals = chances(found.critical_value, 2 * null)
    assert (found.power, found.expected_to_signal) == pytest.approx((signals.sum(), signals @ looks / signals.sum()))


def test_a_known_rate_in_groups():
    found = design(max_expected=9, group_size=[1, 2.5], min_cases=3, null_ratio=1.5)
    looks = [1, 3.5, 6, 8.5, 9]
    values = {(k, t): 1.5 * t - k + k * np.log(k / 1.5 / t) for t in looks for k in range(3, 400) if k > 1.5 * t}

    def chance(value, ratio):
        return slowly(
            looks, lambda *at: values.get(at, 0) >= value, lambda t: stats.poisson.pmf(range(70), t * ratio)
        ).sum()

    assert (found.alpha, found.power) == pytest.approx([chance(found.critical_value, ratio) for ratio in (1.5, 3)])
    assert found.alpha <= 0.05 < chance(max(v for v in values.values() if v < found.critical_value), 1.5)


@pytest.mark.parametrize(
    "options", [{"start": 2}, {"min_cases": 4, "null_ratio": 1.2}, {"rule": "optimal", "start": 1}]
)
def test_a_known_rate_against_simulation(options):
    found = design(max_expected=8, **options)
    bound = found.rule.bound
    for row in found.performance[:3]:
        times = arrivals(200_000, 30)[:, bound.counts - 1] / row.risk_ratio
        first = np.where(times <= bound.sizes, np.maximum(times, options.get("start", 0)), np.inf).min(axis=1)
        assert np.isfinite(first).mean() == pytest.approx(row.power, abs=0.004)
        first = first[np.isfinite(first)]
        assert first.mean() == pytest.approx(row.expected_to_signal, abs=4 * stats.sem(first))
    assert found.alpha <= 0.05


@pytest.mark.parametrize("options", [{}, {"group_size": 5}, {"start": 2}, {"rule": "optimal"}, {"historical_cases": 1}])
def test_a_historical_count_against_simulation(options):
    options = {"historical_cases": 12, **options}
    found, random = design(max_cases=15, **options), np.random.default_rng(2)
    history = (
        random.gamma(options["historical_cases"], size=200_000) + random.random(200_000) * arrivals(200_000, 1, 3).T
    )
    bound = found.rule.bound
    for row in found.performance[:3]:
        times = arrivals(200_000, 15) / (row.risk_ratio * history.T / options["historical_cases"])
        reached = times[:, bound.counts - 1] <= bound.sizes
        cases = np.maximum(bound.counts[reached.argmax(axis=1)], (times <= options.get("start", 0)).sum(axis=1))
        assert reached.any(axis=1).mean() == pytest.approx(row.power, abs=0.004)
        cases = cases[reached.any(axis=1)]
        assert cases.mean() == pytest.approx(row.expected_to_signal, abs=4 * stats.sem(cases))
    assert found.alpha <= 0.05


@pytest.mark.parametrize(
    "options",
    [{"historical_cases": 12}, {"historical_cases": 2, "null_ratio": 1.5}, {"historical_cases": 30, "group_size": 5}],
)
def test_the_false_alarms_of_a_fixed_calendar_period(options):
    """Against simulated histories, each of which has its own design."""
    options, mean = {"max_cases": 15, **options}, options["historical_cases"]
    histories = np.random.default_rng(4).poisson(mean, 200_000)
    histories = histories[histories > 0]
    times = arrivals(histories.size, 15) / options.get("null_ratio", 1)
    alarms = 0
    for count in np.unique(histories[histories < mean + 2 * mean**0.5]):  # a higher count all but never signals
        bound = design(**options | {"historical_cases": count}).rule.bound
        alarms += (times[histories == count][:, bound.counts - 1] * count / mean <= bound.sizes).any(axis=1).sum()
    found = design(**options)
    assert found.fixed_period_alpha == pytest.approx(alarms / histories.size, abs=0.0015)
    assert f"fixed calendar period, the type I error is {found.fixed_period_alpha:.4f}" in found.summary()


@pytest.mark.parametrize(("cases", "history"), [(20, 5), (20, 20), (100, 10), (30, 400)])
def test_the_conservative_boundary_keeps_within_alpha_for_a_fixed_period(cases, history):
    usual, cautious = (design(max_cases=cases, historical_cases=history, conservative=flag) for flag in (False, True))
    assert cautious.fixed_period_alpha < 0.05
    assert cautious.power < usual.power
    assert "with the conservative boundary" in cautious.summary()


def test_a_length_too_short_to_use_all_of_alpha():
    found = design(max_expected=0.3, min_cases=3)
    assert (found.alpha, found.critical_value) == pytest.approx((stats.poisson.sf(2, 0.3), 3 * np.log(10) - 2.7))
    assert "far below 0.05" in found.notes()[-1]


def test_a_historical_count_past_one_band_of_counts():
    """With a vast history the rate is known, so the two recursions must agree."""
    found = design(max_cases=500, historical_cases=10**6, risk_ratio=1.15)
    known = design(max_expected=found.rule.bound.sizes[-1], risk_ratio=1.15)
    assert (found.critical_value, found.power) == pytest.approx((known.critical_value, known.power), abs=0.003)


def test_the_known_difference_from_sequential_lies_wholly_in_the_last_case():
    for row in json.loads((REFERENCE / "surveillance.json").read_text("utf-8"))[-4:]:
        rule = design(
            **{key: row.get(key) for key in ("max_cases", "historical_cases", "min_cases", "conservative")}
        ).rule
        bound, history = rule.baseline.bound_at(rule.testing, row["critical_value"]), row["historical_cases"]
        *_, before, last = rule.baseline._states(bound)
        liberal = [
            state.given @ stats.nbinom.pmf(np.arange(state.given.size), history, history / (history + state.time))
            for state in (before, last)
        ]
        chances = rule.baseline.signals(bound, rule.testing, 1).chances
        assert chances[:-1].sum() + liberal[0] - liberal[1] == pytest.approx(row["exact_alpha"], abs=1e-10)
        assert chances.sum() > 0.05


@pytest.mark.parametrize("options", [{"ratio": 1}, {"ratio": 0.5, "group_size": 5}, {"historical_cases": 60}])
def test_the_length_is_the_least_with_the_power(options):
    found, step = design(power="85%", risk_ratio=3, **options), options.get("group_size", 1)
    assert found.power >= 0.85
    assert all(design(max_cases=n, risk_ratio=3, **options).power < 0.85 for n in range(10, found.length, step))


def test_the_length_for_a_known_rate():
    found = design(power="90%", rate="2 per 100,000")
    assert design(max_expected=found.length - 0.01).power < 0.9 <= found.power
    assert found.to_dict()["doses"] == pytest.approx(found.length * 50_000)


@pytest.mark.parametrize(
    "options",
    [
        {"max_cases": 50, "ratio": 1},
        {"max_cases": 100, "ratio": 1},
        {"max_cases": 120, "ratio": 0.5, "min_cases": 4, "alpha": 0.01},
        {"max_cases": 300, "ratio": 1, "risk_ratio": 1.5},
        {"max_expected": 10},
        {"max_cases": 20, "historical_cases": 20, "min_cases": 2},
        {"max_cases": 12, "historical_cases": 30, "conservative": True},
    ],
)
def test_the_optimal_rule_is_sooner_at_the_same_alpha_and_power(options):
    usual, best = design(**options), design(**options, rule="optimal")
    proven = best.to_dict()["lower_bound"]
    assert best.alpha <= usual.alpha
    assert best.power >= usual.power
    assert 0.95 * best.expected_to_signal < proven <= best.expected_to_signal < 0.93 * usual.expected_to_signal
    assert min(filter(None, best.rows().data["bound"])) >= options.get("min_cases", 1)


def test_the_proven_limit_is_that_of_the_full_linear_programme():
    """Over every rule, random ones too: the variables are the chances of stopping and of going on at each split."""
    found = split(max_cases=16, risk_ratio=3, rule="optimal")
    states = [(n, k) for n in range(1, 17) for k in range(n + 1)]
    cases, own = np.array(states).T
    flow = np.hstack([np.eye(len(states))] * 2)
    for row, (n, k) in enumerate(states):
        for before, chance in (((n - 1, k - 1), 0.75), ((n - 1, k), 0.25)):
            if before in states:
                flow[row, len(states) + states.index(before)] = -chance
    arriving = np.append([0.25, 0.75], np.zeros(len(states) - 2))
    null, power = 0.5**cases / 0.75**own / 0.25 ** (cases - own), found.rule.maxsprt.target.power
    limits = np.hstack([[null, -np.ones(len(states))], np.zeros((2, len(states)))])
    least = (
        optimize.linprog(np.append(cases, 0 * cases), limits, [found.rule.maxsprt.alpha, -power], flow, arriving).fun
        / power
    )
    assert found.rule.proven == pytest.approx(least, rel=1e-3)
    assert found.rule.proven <= least + 1e-9


def test_the_optimal_rule_in_groups_is_the_best_of_all_bounds():
    found = split(max_cases=30, group_size=10, risk_ratio=3, rule="optimal")
    times = []
    for counts in itertools.product(range(6, 12), range(12, 22), range(17, 32)):
        other = replace(found.rule, bound=SignalBound(found.rule.bound.sizes, np.array(counts)))
        if other.alpha <= found.rule.maxsprt.alpha and other.target.power >= found.rule.maxsprt.target.power - 1e-12:
            times.append(other.target.expected_to_signal)
    assert found.expected_to_signal == pytest.approx(min(times), rel=1e-3)


def test_an_optimal_rule_uses_more_alpha_than_the_maxsprt_only_for_a_stated_power():
    options = {"max_cases": 20, "ratio": 1 / 1.1, "min_cases": 3}
    usual, matched = design(**options), design(**options, rule="optimal")
    assert (matched.alpha, matched.expected_to_signal) == (usual.alpha, usual.expected_to_signal)
    assert "No boundary was found that signals sooner" in matched.summary()
    assert "may use all of 0.05" in matched.notes()[-1]
    freer = design(**options, rule="optimal", power=usual.power)
    assert usual.alpha < freer.alpha <= 0.05
    assert freer.expected_to_signal < 0.93 * usual.expected_to_signal


def test_an_optimal_rule_takes_a_stated_power():
    found = split(max_cases=100, power="80%", rule="optimal")
    assert (found.length, found.power) == (100, pytest.approx(0.805, abs=0.005))


def test_the_json_and_the_charts(cli):
    found = cli("safety surveillance --max-cases 200 --ratio 1 --alpha 5% --json").json
    assert (found["critical_value"], found["decision"], found["rows"]) == (3.68065, None, [])
    assert [found["bounds"][look]["bound"] for look in (4, 5, 199)] == [None, 6, 120]
    for result in (split(max_cases=40, group_size=10), design(max_expected=5, start=1)):
        assert all(render(cs.plot(result, chart), ".svg") for chart in result.charts())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "needs a length"),
        ("--max-cases 200", "needs the ratio.*--ratio 1:1"),
        ("--max-expected 20 --conservative", "--conservative does not go with a known rate"),
        ("--max-cases 4 --ratio 1", "can never signal"),
        ("--max-cases 9 --historical-cases 9 --start 50", "can never signal"),
        ("--max-cases 20001 --ratio 1", "limit is 20,000"),
        ("--max-expected 1e6", "20,000"),
        ("--max-cases 1001 --historical-cases 5", "limit is 1,000"),
        ("--max-cases 5000 --ratio 1 --rule optimal", "limit for an optimal rule is 2,000"),
        ("--max-cases 20 --max-expected 20", "--max-cases does not go with a known rate"),
        ("--max-cases 20 --ratio 1 --min-cases 21", "above max_cases"),
        ("--max-cases 20 --ratio 1 --start 21", "above max_cases"),
        ("--max-cases 20 --ratio 1 --group-size 2.5", "whole number"),
        ("--max-expected 20 --group-size 0.0001", "20,000 analyses"),
        ("--max-cases 20 --alpha 5", "write 5%"),
        ("--max-cases 20 --risk-ratio 1.5 --null-ratio 2", "above the null"),
        ("--ratio 1 --power 90% --risk-ratio 1.01", "which is the limit"),
        ("--max-cases 30 --ratio 1 --power 90%", "not reached within 30 cases"),
        ("--max-cases 30 --ratio 1 --power 90% --rule optimal", "no boundary was found"),
        ("--historical-cases 3 --power 90%", "not reached"),
    ],
)
def test_refusals(cli, line, message):
    assert re.search(message, cli(f"safety surveillance {line}").refusal)
