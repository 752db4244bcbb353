from functools import cache

import numpy as np
import pytest
import slow
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import casesplit as cs
from casesplit.sequential.bounds import Bounds

BETA = {"rule": "spending", "function": "hsd", "parameter": -2}
RULES = {
    "spending": {"futility": BETA},
    "binding": {"success": {"rule": "spending", "function": "pocock"}, "futility": {**BETA, "binding": True}},
    "predictive": {"futility": {"rule": "predictive", "below": 0.1, "binding": True}},
    "optimal": {"success": {"rule": "optimal"}},
    "counts": {
        "success": {"rule": "counts", "at_most": [12, 23, 37]},
        "futility": {"rule": "counts", "at_least": [21, 30, 38]},
    },
    "posterior": {"success": {"rule": "posterior"}, "futility": {"rule": "conditional-power", "below": 0.2}},
}


@cache
def planned(rule):
    return cs.design(cs.Plan(target_ve=0.7, ratio=3, looks=[30, 47, 68], **RULES[rule]))


@pytest.fixture(scope="module")
def pfizer():
    return cs.design(cs.read_plan(cs.example("pfizer.toml")))


def table(cases, ratios=None, final=False, share=0.58):
    cases = np.array(cases)
    vaccine = (cases * share).astype(int)
    columns = {"vaccine_cases": vaccine, "control_cases": cases - vaccine, "final": (cases == cases[-1]) & final}
    if ratios is not None:
        time = np.diff(cases, prepend=0)
        columns |= {"vaccine_time": np.cumsum(time * ratios[: cases.size]), "control_time": cases}
    return columns


schedules = st.sets(st.integers(1, 85), min_size=1, max_size=7).map(sorted)
exposures = st.none() | st.lists(st.floats(2.5, 3.5), min_size=7, max_size=7)


@pytest.mark.parametrize("rule", [rule for rule in RULES if rule != "posterior"])
@given(schedules, exposures, st.booleans())
def test_alpha_holds_whenever_the_looks_are_taken(rule, cases, ratios, final):
    run = cs.monitor(planned(rule), table(cases, ratios, final))
    periods = np.array(ratios or [3] * 7)[: run.tested]
    periods = np.append(periods, [run.ratios[run.tested - 1]] * (len(run.bounds) - run.tested))
    enumerated = slow.alpha(run.bounds, slow.share(0.3, periods), run.design.binding)
    assert enumerated == pytest.approx(run.alpha, abs=1e-12)
    assert enumerated <= 0.025


@pytest.mark.parametrize("rule", RULES)
@given(schedules, exposures, st.floats(0.4, 0.7))
def test_a_new_row_never_changes_the_past(rule, cases, ratios, share):
    def past(rows):
        run = cs.monitor(planned(rule), table(cases[:rows], ratios, share=share))
        bounds = [*zip(*run.bounds.listed(), strict=True)][: run.tested] + [None] * (rows - run.tested)
        return list(zip(bounds, run.decisions, strict=True))

    rows = max(len(cases) // 2, 1)
    assert past(len(cases))[:rows] == past(rows)


@pytest.mark.parametrize("rule", RULES)
def test_on_plan_the_bounds_are_the_designs(rule):
    assert cs.monitor(planned(rule), table([30])).bounds.listed() == planned(rule).bounds.listed()
    # Person-time a hair off the plan takes the route that recomputes, and must arrive at the same place.
    assert cs.monitor(planned(rule), table([30], [3 + 3e-11])).bounds.listed() == planned(rule).bounds.listed()


@pytest.mark.parametrize("cases", [[30, 31, 68], [30, 67, 68], [30, 47, 67], [30, 70, 75], [94]])
def test_the_final_look_spends_what_is_left(cases):
    run = cs.monitor(planned("spending"), table(cases, final=True))
    eased = Bounds.of(run.bounds.cases, run.bounds.success + (run.bounds.cases == run.bounds.cases[-1]))
    assert run.alpha <= 0.025 < slow.alpha(eased, slow.share(0.3, 3))


def test_rows_after_the_final_look_are_not_new_tests(pfizer):
    result = cs.monitor(pfizer, [(56, 110), (56, 200)]).to_dict()
    assert [(look["success"], look["decision"], look["overrun"]) for look in result["looks"]] == [
        (54, "futility", False),
        (None, "futility", True),
    ]
    assert result["conditional_power"] is None


def test_pfizer_as_it_was_run(pfizer):
    result = cs.monitor(pfizer, cs.example("pfizer-looks.csv")).to_dict()
    assert [(look["cases"], look["success"], look["decision"]) for look in result["looks"]] == [
        (94, 26, "success"),
        (170, 56, "success"),
    ]
    assert result["adjusted"]["p_value"] == pytest.approx(stats.binom.cdf(4, 94, 7 / 17), rel=1e-9, abs=0)


def test_extra_looks_push_thresholds_past_alpha_only_as_written(pfizer):
    assert cs.monitor(pfizer, table(range(10, 160, 5), share=0.33)).alpha <= 0.025
    run = cs.monitor(pfizer.plan.changed(as_written=True), table(range(10, 160, 5), share=0.33))
    assert run.alpha == pytest.approx(slow.alpha(run.bounds, 7 / 17))
    assert f"as they occurred, the type I error is {run.alpha:.4g}, which exceeds" in run.summary()


def test_a_posterior_bound_follows_the_person_time(pfizer):
    bound = cs.monitor(pfizer, table([120], [0.9], share=0.3)).bounds.success[0]
    chances = cs.analyze([bound, bound + 1], [120 - bound, 119 - bound], ratio=0.9, prior="pfizer").prob_above_null
    assert chances[0] > 0.995 >= chances[1]


def test_a_negative_null_is_kept():
    run = cs.monitor(cs.Plan(null_ve=-0.1, target_ve=0.5, looks=2), table([41, 90], share=0.3))
    assert 0.015 < slow.alpha(run.bounds, 1.1 / 2.1) <= 0.025


def test_only_non_binding_futility_can_be_passed():
    looks = [(25, 5), (26, 21)]
    assert cs.monitor(planned("spending"), looks).decisions == ["futility", "continue"]
    assert cs.monitor(planned("binding"), looks).decisions == ["futility", "futility"]
    assert cs.monitor(planned("spending"), looks[:1]).conditional_power > 0
    assert cs.monitor(planned("binding"), looks[:1]).continuation is None


@pytest.mark.parametrize(("vaccine", "control"), [(30, 64), (20, 42)])
def test_conditional_and_predictive_power_by_enumeration(pfizer, vaccine, control):
    run = cs.monitor(pfizer, [(vaccine, control)], at=["45%"])
    later = pfizer.bounds.cases > vaccine + control
    ahead = Bounds(
        pfizer.bounds.cases[later] - vaccine - control,
        pfizer.bounds.success[later] - vaccine,
        pfizer.bounds.futility[later] - vaccine,
    )

    def power(share):
        return slow.stops(ahead, share)[0].sum()

    belief = stats.beta(0.700102 + vaccine, 1 + control)
    assert run.conditional_power == pytest.approx(power(2 / 7))
    assert run.continuation.at_estimate == pytest.approx(power(vaccine / (vaccine + control)))
    assert run.to_dict()["conditional_power_at"] == [{"ve": 0.45, "power": pytest.approx(power(0.55 / 1.55))}]
    assert run.predictive_any == pytest.approx(
        integrate.fixed_quad(lambda p: belief.pdf(p) * [power(one) for one in p], 0.02, 0.75, n=60)[0], abs=1e-8
    )


def test_a_harm_bound_watches_its_own_cases(pfizer):
    plan = pfizer.plan.changed(futility=None, harm={"tail": 0.05, "min_cases": 5, "max_cases": 15})
    assert cs.monitor(plan, [(4, 0), (6, 2), (8, 2), (9, 2)]).decisions == ["continue", "continue", "continue", "harm"]
    severe = {"vaccine_cases": [6], "control_cases": [26], "vaccine_severe_cases": [5], "control_severe_cases": [0]}
    assert cs.monitor(plan, severe).summary().startswith("The harm boundary is crossed")
    assert cs.monitor(plan, {**severe, "control_severe_cases": [1]}).decision == "success"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"vaccine_cases": [5, 4]}, "row 2, column 'vaccine_cases' is '4'; it is less"),
        ({"vaccine_time": [2, 1], "control_time": [2, 3]}, "row 2, column 'vaccine_time'"),
        ({"vaccine_cases": [5, 5], "control_cases": [9, 9]}, "row 2.*repeats"),
        ({"date": ["2021-03-01", "2021-02-01"]}, "row 2, column 'date'"),
        ({"look": ["1", "Total"]}, "row 2.*cumulative already"),
        ({"final": ["no", "perhaps"]}, "row 2, column 'final'"),
        ({"control_cases": [9, 10**9]}, "row 2.*limit"),
    ],
)
def test_bad_looks(pfizer, change, message):
    with pytest.raises(cs.InputError, match=message):
        cs.monitor(pfizer, {"vaccine_cases": [5, 6], "control_cases": [9, 20], **change})
